"""Everything that a study reads, opened and checked before any long computation."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import xarray as xr

from gridcast.conventions import (
    FEWEST_YEARS,
    MONTH_NAMES,
    month_in_words,
    month_label,
    month_numbers,
)
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import Predictor, reduced_predictors
from gridcast.forecast.question import screen_of
from gridcast.grid.shapes import (
    Boundary,
    Zones,
    box_around,
    default_zones,
    load_boundary,
    load_zones,
)
from gridcast.io.fingerprint import fingerprint
from gridcast.plausibility.screen import Screen, blanked
from gridcast.seasons import Season
from gridcast.sources import freshness
from gridcast.sources.catalog import find_entry, load_catalog
from gridcast.sources.download import Downloader, UnavailableError
from gridcast.sources.fetch import check_extras, fetch_all
from gridcast.sources.geography import fetch_map, fetch_zones, zones_source
from gridcast.sources.predictors import Predictors
from gridcast.sources.records import Record, find_records
from gridcast.study.schema import Layer, Study, at
from gridcast.workflow.observed import Observed, load_observed
from gridcast.workflow.observed_cells import surroundings

log = logging.getLogger(__name__)

Stage = Literal["index", "hindcast", "forecast"]


@dataclass(frozen=True)
class Inputs:
    """A study's data, lazy, and the choices that the study left to the data.

    Seasonal totals lie on a monthly axis, blank in the other eleven months. Their issue month may
    come after the axis ends.
    """

    observations: xr.Dataset
    index_name: str
    calibration: tuple[int, int]
    seasons: tuple[Season, ...]
    issue: int
    leads: tuple[int, ...]
    predictors: dict[str, Predictor]
    boundary: Boundary | None
    zones: Zones | None
    notes: list[str]
    credits: list[dict[str, Any]]
    fingerprints: dict[str, str]
    """A hash of the files behind each key of the study, such as 'predictors.sst'."""
    records: list[Record]
    layers: dict[str, Layer]


def load_inputs(study: Study, offline: bool = False, stage: Stage = "forecast") -> Inputs:
    """Open a study's data, fetching what is not cached.

    The "index" stage opens no predictor. For "hindcast", a predictor that has ended moves the
    default issue month back; for "forecast" it is an error.
    """
    with Downloader(offline) as downloader:
        return _load(study, downloader, stage)


def fetch_inputs(study: Study) -> list[Path]:
    """Download or refresh all that can be had, and give the files; then report any failure."""
    records = list(find_records(study).values())
    ensembles = [record for record in records if record.is_ensemble]
    with Downloader(refresh=True) as downloader:
        if not downloader.offline:
            check_extras(study, records)
        boundary, _, files, _ = _shapes(study, downloader)
        layers = _layers(study, boundary, downloader)[0].values()
        files += [layer.path for layer in layers if layer.source and layer.path]
        try:
            fetch_all(study, [one for one in records if not one.is_ensemble], downloader)
        finally:
            if ensembles:  # their start month and window follow from the other sources
                downloader.refresh = False
                lenient = study.forecast.model_copy(update={"skip_unavailable": True})
                inputs = _load(study.model_copy(update={"forecast": lenient}), downloader)
                records = [*(one for one in records if not one.is_ensemble), *inputs.records]
    fetched = {record.key: record for record in records}
    for key in (record.key for record in ensembles):
        with at(study, key):
            if key not in fetched or fetched[key].failure:
                raise GridcastError("Not all of it could be fetched. The rest is up to date.")
    return list({*files, *(file for one in records if one.source.url for file in one.files)})


def _load(study: Study, downloader: Downloader, stage: Stage = "forecast") -> Inputs:
    found = find_records(study)
    sources = {key: one for key, one in found.items() if key.startswith("observations")}
    outside = [one for key, one in found.items() if key not in sources and stage != "index"]
    other_files = _other_files(study)
    if not downloader.offline:
        check_extras(study, [*sources.values(), *outside])
    boundary, zones, zone_files, zone_credits = _shapes(study, downloader)
    other_files |= {"region.zones": zone_files} if zone_files else {}
    fetch_all(study, sources.values(), downloader)
    observed = load_observed(study, sources, box_around(boundary.geometry) if boundary else None)
    opened = Predictors(study, downloader, (observed.first, observed.last))
    for record in outside:
        if not record.is_ensemble:
            opened.add(record)
    ensembles = [record for record in outside if record.is_ensemble]
    issue = _issue(study, observed, [*opened.records.values(), *ensembles], stage)
    seasons = _seasons(study, observed, issue)
    for record in ensembles:
        opened.add_ensemble(record, issue, surroundings(observed.data))
    leads = _leads(study, observed, seasons, issue)
    predictors = _screened(study, opened, opened.at_issue(issue, seasons, leads), issue)

    layers, layer_credits = (
        _layers(study, boundary, downloader) if stage == "forecast" else ({}, [])
    )
    other_files |= {f"exposure.{name}": [one.path] for name, one in layers.items() if one.path}

    notes = [*downloader.notes, *observed.notes, *opened.notes]
    used = [*observed.records, *opened.records.values()]
    for note in dict.fromkeys(notes):
        log.warning("%s", note)
    files = {one.key: one.files for one in (*sources.values(), *used)} | other_files
    return Inputs(
        observed.data,
        observed.index_name,
        observed.calibration,
        seasons,
        issue,
        leads,
        predictors,
        boundary,
        zones,
        list(dict.fromkeys([*notes, *(note for record in used for note in record.notes)])),
        [record.credit() for record in used if record.use is not None]
        + zone_credits
        + layer_credits,
        {key: fingerprint(paths) for key, paths in files.items()},
        used,
        layers,
    )


def _screened(
    study: Study, opened: Predictors, predictors: dict[str, Predictor], issue: int
) -> dict[str, Predictor]:
    """The predictors in boxes and in memory, once every month that they will serve is plausible."""
    named = [
        period[1] * 12 + 11 for period in (study.hindcast.years, study.hindcast.train) if period
    ]
    screen = Screen("", None, study.observations.confirmed, max([issue, *named]), issue)
    with at(study, "predictors"):
        reduced = reduced_predictors(predictors)
    for name, one in reduced.items():
        record, values = opened.records[name], one.values.compute(scheduler="threads")
        with at(study, record.key):
            found = screen_of(one, record.title, screen).examine(values)
        opened.notes += found.notes
        values = blanked(values, found).transpose(*record.values.dims, missing_dims="ignore")
        reduced[name] = replace(one, values=values)
    return {name: reduced[name] for name in predictors}


def _other_files(study: Study) -> dict[str, list[Path]]:
    """The files that hold no time series, which must exist."""
    region = study.region
    named = {
        "region.boundary": region.boundary,
        "region.zones": region.zones and region.zones.path,
        "region.weights": region.weights and region.weights.path,
        "bulletin.logo": study.bulletin.logo,
        "bulletin.commentary": study.bulletin.commentary,
    } | {f"seasons.{name}.mask": season.mask for name, season in study.seasons.items()}
    named |= {f"exposure.{name}": layer.path for name, layer in study.exposure.items()}
    files = {}
    for key, path in named.items():
        if isinstance(path, Path):
            if not path.exists():
                with at(study, key):
                    raise GridcastError(
                        f"{path} does not exist. Paths start at the study's folder."
                    )
            sidecars = [path.with_suffix(suffix) for suffix in (".dbf", ".prj")]
            files[key] = [path, *(file for file in sidecars if file.exists())]
    return files


def _shapes(
    study: Study, downloader: Downloader
) -> tuple[Boundary | None, Zones | None, list[Path], list[dict[str, Any]]]:
    """The boundary and the zones, with the files and the credit of zones from the catalog."""
    region = study.region
    with at(study, "region.boundary"):
        boundary = load_boundary(region.boundary) if region.boundary else None
    with at(study, "region.zones"):
        if source := zones_source(study):
            zones, files, credit = fetch_zones(study, boundary, source, downloader)
            return boundary, zones, files, [credit]
        if region.zones and region.zones.path:
            own = region.zones
            return boundary, load_zones(region.zones.path, own.name, group=own.group), [], []
    return boundary, default_zones(boundary), [], []


def _season_of_totals(observed: Observed) -> Season | None:
    if not (length := observed.data.attrs.get("season_months")):
        return None
    own = Season.ending("", observed.last % 12 + 1, int(length))
    months = dict.fromkeys(MONTH_NAMES[month - 1][:3].lower() for month in (own.first, own.last))
    return replace(own, name="-".join(months))


def _seasons(study: Study, observed: Observed, issue: int) -> tuple[Season, ...]:
    asked = tuple(one.season(name, issue) for name, one in study.seasons.items())
    if not (own := _season_of_totals(observed)):
        return asked
    if "seasons" not in study.model_fields_set:
        return (own,)
    for season in asked:
        if (season.length, season.last) != (own.length, own.last):
            with at(study, f"seasons.{season.name}"):
                raise GridcastError(
                    f"The observations are totals for {own.span}, so {season.span} cannot be "
                    "forecast. Remove this season."
                )
    return asked


def _layers(
    study: Study, boundary: Boundary | None, downloader: Downloader
) -> tuple[dict[str, Layer], list[dict[str, Any]]]:
    """The layers of [exposure], each with its file, and the credits of those from the catalog."""
    layers, credits = dict(study.exposure), []
    for name, layer in study.exposure.items():
        if layer.source:
            with at(study, f"exposure.{name}"):
                entry = find_entry(load_catalog(study.path.parent), layer.source, "map")
                try:
                    path = fetch_map(study, boundary, entry, downloader)
                except UnavailableError as error:
                    if not study.forecast.skip_unavailable:
                        raise
                    downloader.notes.append(f"Exposure of '{name}' is left out. {error}")
                    del layers[name]
                    continue
            known = {
                "variable": layer.variable or entry.variable,
                "units": layer.units or entry.units,
            }
            layers[name] = layer.model_copy(update=known | {"path": path})
            credit = {key: getattr(entry, key) for key in ("title", "citation", "licence")}
            credits.append(credit | {"role": name, "first": "", "last": "", "files": [entry.url]})
    return layers, credits


def _issue(
    study: Study,
    observed: Observed,
    predictors: list[Record],
    stage: Stage,
) -> int:
    totals, issue = _season_of_totals(observed), study.forecast.issue
    if issue is None and totals:
        return freshness.issue_for_totals(totals, observed.last, predictors)
    if issue is None:
        is_hindcast = stage == "hindcast"
        return freshness.issue_served(observed.last, predictors) if is_hindcast else observed.last
    with at(study, "forecast.issue"):
        if issue > observed.last and not totals:
            raise GridcastError(
                f"The observations end in {month_in_words(observed.last)}, before "
                f'{month_in_words(issue)}. Set issue = "{month_label(observed.last)}" or remove it.'
            )
        if (years := max((issue - observed.first + 1) // 12, 0)) < FEWEST_YEARS:
            raise GridcastError(
                f"The observations start in {month_in_words(observed.first)}, which leaves {years} "
                f"years before {month_in_words(issue)}, and {FEWEST_YEARS} are needed. "
                "Choose a later month."
            )
    return issue


def _leads(
    study: Study, observed: Observed, seasons: tuple[Season, ...], issue: int
) -> tuple[int, ...]:
    hindcast = study.hindcast
    first, last = month_numbers(observed.data["time"])[[0, -1]] // 12
    for key, years in (("years", hindcast.years), ("train", hindcast.train)):
        if years and (years[1] < first or years[0] > last):
            with at(study, f"hindcast.{key}"):
                raise GridcastError(
                    f"{years[0]}-{years[1]} does not overlap the observations, which cover "
                    f"{first}-{last}. Choose years among those."
                )
    if "season_months" in observed.data.attrs and "leads" not in hindcast.model_fields_set:
        return (seasons[0].upcoming(issue)[1],)
    return hindcast.leads

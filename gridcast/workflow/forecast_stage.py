"""The forecast stage: this issue's maps, areas and drivers, from model.nc."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from pyproj import CRS

from gridcast.conventions import NORMAL, Array, Arrays, normal_attrs, or_worse, variable_name
from gridcast.decisions.areas import exposure_table
from gridcast.decisions.chances import Draws, all_zones
from gridcast.decisions.triggers import stored_triggers
from gridcast.forecast.engine import Engine
from gridcast.forecast.explain import explain, row_totals
from gridcast.forecast.predict import QUANTILES, described, dims_of
from gridcast.forecast.rain import rain_attrs
from gridcast.forecast.steps import FILLS, Forecast, Laid
from gridcast.forecast.storage import Fit, read_fit, stored_runs
from gridcast.grid.area import area_sums
from gridcast.grid.tiles import task
from gridcast.io.cpt_writer import write_cpt
from gridcast.io.results import disk_errors, prepared, write_netcdf
from gridcast.io.text import file_stem, write_table
from gridcast.models.chain import HEADLINE
from gridcast.models.classifiers import importance
from gridcast.models.features import Features
from gridcast.models.pooled import POOLED
from gridcast.results import File
from gridcast.seasons import Season, SeasonLead
from gridcast.study.schema import at
from gridcast.verification.deterministic import ratio
from gridcast.workflow.folder import Folder, part_of
from gridcast.workflow.hindcast_stage import RECORD
from gridcast.workflow.index_stage import area_table
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.store import load


def forecast_name(season: Season, year: int) -> str:
    return f"{file_stem(season.name)}-{year}.nc"


def write_forecasts(job: Job, engine: Engine, folder: Folder, out: Path) -> None:
    groups = stored_runs(folder.path / File.MODEL)[1]
    areas, exposed, chances = [], [], {}
    with at(job.study, "forecast"):
        for run, year in job.forecasts.items():
            with read_fit(folder.path / File.MODEL, groups[run][0], job.settings.models) as fit:
                found = _forecast(job, engine, fit)
            _write_maps(job, engine, folder, fit, found, out)
            weights, categories = job.region.weights(run.season.name), job.target.categories
            ranks, case = found.maps["scenario_rank"], np.zeros(1, int)
            draws = Draws.of(found.maps, ranks, case, found.scored, categories)
            outlook = all_zones(draws, weights, job.rule.share)
            table = area_table(job, folder, run.season, np.array([year]))
            reached = np.where(found.scored, or_worse(found.maps["probability"], axis=2), np.nan)
            labels = {"lead": run.lead, "kind": "forecast"}
            judged, affected = area_sums(reached, weights)
            areas.append(table.others(judged, affected, job.settings.outputs, **labels))
            areas += table.headline(outlook, job.rule.share, **labels)
            chances[run.season.name, run.lead] = year, outlook.chance[:, 0, job.event]
            if job.layers:
                exposed.append(
                    exposure_table(draws, job.layers, categories, season=run.season.name, year=year)
                )
    write_table(areas, out / part_of("forecast"))
    write_table(stored_triggers(folder.path, job.scheme, job.rule, chances), out / File.TRIGGERS)
    if exposed:
        marked = (rows.assign(synthetic=job.labels["synthetic"]) for rows in exposed)
        write_table(marked, out / File.EXPOSURE)


@dataclass(frozen=True)
class _Found:
    """A forecast of some cells, and their part of its drivers."""

    cell: Array
    scored: Array
    maps: Arrays
    """The forecast's variables, with their axis of one year."""
    index: Array
    """(2, year): the weighted total of the index that came about, and of the weights."""
    importance: Array


def _of_tile(found: Forecast | None, laid: Laid) -> _Found | None:
    if found is None:
        return None
    cases = found.cases
    scored, weight = (one[np.isin(laid.cell, cases.cell)] for one in (laid.scored, laid.weight))
    rows, shares = importance(found.fit.states, len(scored))
    return _Found(
        cases.cell,
        scored,
        found.maps | {"scenario_rank": found.fit.ranks.T[None]},
        weight * scored @ np.array([np.nan_to_num(cases.index), np.isfinite(cases.index)]),
        row_totals(rows[scored], np.zeros(0), shares[scored]),
    )


def _forecast(job: Job, engine: Engine, fit: Fit) -> _Found:
    """The tiles' forecasts, joined on the flattened grid."""
    tiles = zip(engine.forecast(fit, job.forecasts[fit.run]), engine.cases[fit.run], strict=True)
    maps: Arrays = {}
    scored, index, weights = np.zeros(job.like.size, bool), np.zeros(()), np.zeros(0)
    for part in filter(
        None, compute_each([task(_of_tile, *pair) for pair in tiles], "Forecasting")
    ):
        for name, values in part.maps.items():
            if name not in maps:
                maps[name] = np.full(
                    (*values.shape[:-1], len(scored)), FILLS.get(name, np.nan), values.dtype
                )
            maps[name][..., part.cell] = values
        scored[part.cell], index = part.scored, index + part.index
        weights = row_totals(np.arange(len(part.importance)), weights, part.importance)
    return _Found(np.arange(len(scored)), scored, maps, index, weights)


def _write_maps(
    job: Job, engine: Engine, folder: Folder, fit: Fit, found: _Found, out: Path
) -> None:
    """Write one season's maps, their copy for CPT, and the drivers."""
    (season, lead), year = fit.run, job.forecasts[fit.run]
    arrays = {name: one.take(0, dims_of(name).index("year")) for name, one in found.maps.items()}
    record, number = load(folder.path / RECORD), list(job.runs).index(fit.run)
    maps = _maps(job, arrays) | _track_record(folder, fit.run)
    maps |= {name: (arrays[name], attrs) for name, attrs in rain_attrs(job.target).items()}
    if job.target.rain:
        attrs = {"long_name": "skill of the terciles shown in the cell", "units": "1"}
        maps["rain_skill_shown"] = record[f"rain_shown.{number}"], attrs
    header = job.header().assign_attrs(
        normal_attrs(arrays["normal"], job.region.whole(season.name) * found.scored),
        season=season.name,
        year=np.int32(year),
        lead=np.int32(lead),
        months=np.int32(season.length),
        model=HEADLINE,
        scheme=job.scheme.name,
        trained_to=np.int32(fit.last_year),
    )
    name, data = forecast_name(season, year), _with_maps(job, header, maps)
    write_netcdf(data, out / File.FORECASTS / name)
    if job.target.rain:
        write_cpt(data, (out / File.CPT / name).with_suffix(".tsv"))

    features = Features(engine.design_of(fit, year).get().table, fit.pooled.shared.features)
    regional, selected = ratio(*found.index), record[f"selected.{number}"]
    pooled, predictors = fit.pooled.shared.states[POOLED.name], engine.predictors
    drivers = explain(features, pooled, predictors, regional, year, selected, found.importance)
    drivers.attrs, path = header.attrs, out / File.DRIVERS / name
    path.parent.mkdir(exist_ok=True)
    with disk_errors(path):
        drivers.map_over_datasets(prepared).to_netcdf(path, engine="netcdf4")


def _maps(job: Job, found: Arrays) -> dict[str, tuple[Array, dict[str, Any]]]:
    """Each map of a forecast file, with its attributes."""

    def told(meaning: str) -> dict[str, Any]:
        return {"long_name": meaning, "units": "1"}

    settings, names = job.settings, job.target.categories.names
    probability, chance = (
        found["probability"][-1],
        or_worse(found["probability"], axis=1).astype("f4").clip(0, 1),
    )
    maps = {
        f"probability_{variable_name(name)}": (values, told(f"probability of the category {name}"))
        for name, values in zip(names, probability, strict=True)
    }
    for model, prefix in [(HEADLINE, ""), *((m, f"{variable_name(m)}_") for m in settings.outputs)]:
        row = settings.outputs.index(model)
        for name, values in zip(names[1:], chance[row], strict=True):
            meaning = told(f"probability of {name} drought or worse, by {model}")
            maps[f"{prefix}probability_{variable_name(name)}_or_worse"] = values, meaning
        maps[f"{prefix}expected"] = found["expected"][row], told(f"expected index, by {model}")
    likeliest = np.where(np.isnan(probability[0]), np.nan, probability.argmax(axis=0))
    maps["category"] = (
        likeliest,
        {
            "long_name": "likeliest category",
            "flag_values": np.arange(len(names), dtype="i1"),
            "flag_meanings": " ".join(map(variable_name, names)),
        },
    )
    for share, values in zip(QUANTILES, found["quantiles"], strict=True):
        maps[f"quantile_{round(100 * share)}"] = values, told(f"{share:.0%} quantile of the index")
    for threshold, values in zip(job.target.thresholds, found.get("below", ()), strict=True):
        name = variable_name(f"{threshold:g}".replace("-", "minus_"))
        meaning = told(f"probability that the index is {threshold:g} or below")
        maps[f"probability_below_{name}"] = values, meaning | {"threshold": threshold}
    return maps


def _track_record(folder: Folder, run: SeasonLead) -> dict[str, tuple[Array, dict[str, Any]]]:
    season, lead = run
    with (
        xr.open_dataset(folder.path / File.SKILL, engine="netcdf4") as every_skill,
        xr.open_dataset(folder.path / File.OBSERVED, engine="netcdf4") as every_season,
    ):
        skill = every_skill.sel(model=HEADLINE, season=season.name, lead=lead)
        observed = every_season.sel(season=season.name)
        return {
            "skill": (
                skill["rpss"].to_numpy(),
                {"long_name": skill["rpss"].long_name, "units": "1"},
            ),
            "skill_shown": (
                skill["significant"].to_numpy(),
                {"long_name": skill["significant"].long_name, "units": "1"},
            ),
            "flags": (observed["flags"].to_numpy(), described("flags")),
            "judged": (observed["scored"].to_numpy(), described("scored")),
        }


def _with_maps(
    job: Job, header: xr.Dataset, maps: dict[str, tuple[Array, dict[str, Any]]]
) -> xr.Dataset:
    like, shared = job.like, job.labels | {NORMAL: header.attrs[NORMAL]}
    if "lat" in like.dims:
        header = header.assign(crs=((), np.int32(0), CRS.from_epsg(4326).to_cf()))
        shared["grid_mapping"] = "crs"
    data = header.assign(
        {
            name: (like.dims, values.reshape(like.shape), own | shared)
            for name, (values, own) in maps.items()
        }
    )
    data["category"].encoding = {"dtype": "i1", "_FillValue": -1}
    return data

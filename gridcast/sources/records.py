"""A study's sources: their settings, their files, and the months in which they have values."""

import re
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr

from gridcast.conventions import (
    Array,
    month_label,
    month_number,
    month_numbers,
    space_dims,
    this_month,
)
from gridcast.errors import GridcastError, suggest
from gridcast.grid.boxes import Box, cut_box
from gridcast.io.files import find_files
from gridcast.io.open import open_data
from gridcast.sources.catalog import Entry, find_entry, load_catalog
from gridcast.study.schema import Observed, PredictorSource, Source, Study, at

_READER_KEYS = {
    "units",
    "season",
    "start",
    "places",
    "sheet",
    "date_order",
    "missing",
    "columns",
    "trace",
}


@dataclass
class Record:
    """One source of a study. `fetch` finds its files, and `hold` the months that it has."""

    key: str
    source: Entry
    """The study's keys, over those of the catalog."""
    wanted: range
    """The months that the study can use. No file outside them is downloaded."""
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    values: xr.DataArray = field(init=False, repr=False)
    months: Array = field(init=False, repr=False)
    cells: int = 0
    """The most cells that have a value in any one month."""
    missing: float = 0
    """The share of those cells' values that is absent between the first and the last month."""
    failure: GridcastError | None = None
    """Why some of it could not be fetched."""
    use: str | None = ""
    """What its credit adds to its title: which runs serve which seasons. None if none does."""

    @property
    def title(self) -> str:
        return self.source.title

    @property
    def name(self) -> str:
        """Its name in the study, or that of the source which it continues."""
        name = self.key.partition(".")[2]
        return name.partition(".")[0] if self.is_sequel else name

    @property
    def is_ensemble(self) -> bool:
        """Whether its files are a provider's models, which are fetched for the issue month."""
        return bool(self.source.url) and self.source.kind == "runs"

    @property
    def is_sequel(self) -> bool:
        return self.key.startswith("observations") and ".continued_by." in self.key

    def open(
        self, quantity: str | None = None, box: Box | None = None, usual_name: str | None = None
    ) -> xr.DataArray:
        """The source's values. `usual_name` serves where no variable is named."""
        source, levels = self.source, self.source.level or ()
        if self.is_ensemble:
            return cut_box(_as_models(self.files), box)
        options = source.model_dump(include=_READER_KEYS, exclude_none=True)
        if len(season := options.get("season", ())) == 1:
            options["season"] = season[0]
        options |= {"variable": source.variable or usual_name, "quantity": quantity, "box": box}
        if not (source.url and source.grib_level):
            level = levels[0] if len(levels) == 1 else levels or None
            data = open_data(self.files, level=level, **options)
            if "model" in data.dims:  # classic NetCDF keeps names as padded bytes
                data["model"] = np.strings.strip(data["model"].to_numpy().astype(str))
            data = _chosen_models(data, source.models) if source.models else data
        elif len(levels) > 1:
            data = xr.concat([open_data(f, **options) for f in self.files], "level", join="outer")
            data = data.assign_coords(level=list(levels)).transpose("time", ...)
        else:
            data = open_data(self.files, **options)
        if source.url and "time" in data.dims:  # a provider's value for this month is unfinished
            data = data.sel(time=slice(month_label(this_month() - 1)))
        return data

    def hold(self, values: xr.DataArray) -> Self:
        """Count the values by month. A time axis may run on long after they have ended."""
        axis = "issue" if "issue" in values.dims else "time"
        present = values.notnull()
        if extra := [dim for dim in values.dims if dim not in (axis, *space_dims(values))]:
            present = present.any(extra)
        counts = present.sum(space_dims(values)).to_numpy()
        if not counts.any():
            raise GridcastError(
                f"{self.title} has no value in the area and years asked for. "
                "Check the box, the boundary and the years."
            )
        months = month_numbers(values[axis])
        self.notes += values.attrs.get("notes", ())
        held = np.flatnonzero(counts)
        # The newest months may have come in from only a few stations so far.
        end = held[2 * counts[held] >= counts[held[-13:]].max()][-1]
        if end < held[-1]:
            self.notes.append(
                f"{self.title}: most cells have no value after {month_label(months[end])}, "
                "so that is taken as its last month."
            )
        self.months, self.cells = months[held[held <= end]], int(counts.max())
        self.values = values.isel(issue=held[held <= end]) if axis == "issue" else values
        self.missing = 1 - counts[held[0] : end + 1].mean() / counts.max()
        return self

    @property
    def first(self) -> int:
        return int(self.months[0])

    @property
    def last(self) -> int:
        return int(self.months[-1])

    @property
    def span(self) -> str:
        return f"{month_label(self.first)} to {month_label(self.last)}"

    @property
    def is_dynamical(self) -> bool:
        return "issue" in self.values.dims

    @property
    def is_yearly(self) -> bool:
        """Whether it holds one value a year."""
        return len(self.months) > 1 and len(np.unique(self.months % 12)) == 1

    @property
    def gaps(self) -> Array:
        """The months between its first and last in which no cell has a value."""
        steps = np.arange(self.first, self.last + 1)
        if self.is_yearly or self.is_dynamical:
            steps = steps[np.isin(steps % 12, self.months % 12)]
        return np.setdiff1d(steps, self.months)

    def years_between(self, first: int, last: int) -> int:
        """How many years' worth of values it has from one month to another."""
        within = self.months[(self.months >= first) & (self.months <= last)]
        if self.is_dynamical:
            return int(np.bincount(within % 12).max(initial=0))
        return len(within) // len(np.unique(self.months % 12))

    def credit(self) -> dict[str, object]:
        source = self.source
        return source.model_dump(include={"citation", "licence"}) | {
            "role": self.name,
            "title": f"{self.title}{self.use}",
            "files": [source.url] if source.url else [file.name for file in self.files],
            "first": month_label(self.first),
            "last": month_label(self.last),
        }


def _chosen_models(data: xr.DataArray, wanted: tuple[str, ...]) -> xr.DataArray:
    if "model" not in data.dims:
        raise GridcastError("It has no model axis to choose from. Remove models.")
    names = [str(name).lower() for name in data["model"].to_numpy()]
    if unknown := [name for name in wanted if name.lower() not in names]:
        raise GridcastError(f"It has no model '{unknown[0]}'. {suggest(unknown[0], names)}")
    return data.isel(model=np.isin(names, [name.lower() for name in wanted]))


def _as_models(files: list[Path]) -> xr.DataArray:
    """Each model's cached runs as one array, on the first model's grid."""
    first, *others = (xr.load_dataarray(file, engine="netcdf4") for file in files)
    grid = {axis: first[axis] for axis in ("lat", "lon")}
    alike = [
        one if all(one[axis].equals(grid[axis]) for axis in grid) else one.interp(grid)
        for one in others
    ]
    models = xr.concat([first, *alike], "model", join="outer", combine_attrs="drop")
    names = [file.stem for file in files]
    return models.assign_coords(model=names).assign_attrs(units=first.attrs["units"])


def find_records(study: Study) -> dict[str, Record]:
    """Every source by its key, checked as far as it can be without a download."""
    sources = {f"observations.{name}": one for name, one in study.observations.sources.items()}
    sources |= {f"predictors.{name}": one for name, one in study.predictors.items()}
    catalog, records = cache(partial(load_catalog, study.path.parent)), {}

    def add(key: str, source: Source) -> Entry:
        with at(study, key):
            kinds = ("series", "runs") if isinstance(source, PredictorSource) else ("series",)
            entry = _with_catalog(source, catalog() if source.source else {}, kinds)
            record = records[key] = Record(key, entry, _useful_months(study, key, entry))
            if entry.url:
                _check_request(entry, record.wanted)
            elif entry.path:
                record.files = find_files(list(entry.path))
            else:
                raise GridcastError(
                    f"'{source.source}' is a recipe for files that you download yourself. "
                    'Add their path, such as path = "data/*.nc".'
                )
        return entry

    for key, source in sources.items():
        sequels = add(key, source).continued_by
        for number, sequel in enumerate(sequels if isinstance(source, Observed) else (), start=1):
            add(f"{key}.continued_by.{number}", sequel)
    return records


def _with_catalog(source: Source, catalog: dict[str, Entry], kinds: tuple[str, ...]) -> Entry:
    keys = {key: getattr(source, key) for key in source.model_fields_set}
    if not source.source:
        title = ", ".join(path.name for path in source.path or ())
        return Entry.model_construct(title=title, licence="", citation="", **keys)
    entry = find_entry(catalog, source.source, *kinds).model_copy(update=keys)
    return entry.model_copy(update={"url": None}) if entry.path else entry


def _useful_months(study: Study, key: str, entry: Entry) -> range:
    first, last = entry.first or 0, entry.last or this_month() - 1
    if years := study.observations.years:
        before, after = (36, 12) if key.startswith("predictors") else (0, 0)
        first = max(first, month_number(years[0], 1) - before)
        last = min(last, month_number(years[1], 12) + after)
    return range(first, last + 1)


def _check_request(entry: Entry, months: range) -> None:
    if not months:
        raise GridcastError(
            f"'{entry.source}' has none of observations.years. Change the years or the source."
        )
    for model in (entry.models or ()) if entry.cds_dataset else ():
        if not re.fullmatch(r"\w+-\d+", model):
            raise GridcastError(f"Write '{model}' as a centre and its system, such as 'ecmwf-51'.")
    if entry.levels and not entry.level:
        raise GridcastError(
            f"'{entry.source}' has pressure levels. Add one or several, such as level = 850."
        )
    for level in entry.level or ():
        if level not in entry.levels and (entry.levels or entry.grib_level):
            choices = suggest("", (f"{one:g}" for one in entry.levels)) if entry.levels else ""
            raise GridcastError(
                f"'{entry.source}' has no level {level:g}. {choices or 'Remove level.'}"
            )

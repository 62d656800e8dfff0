"""The stations and outside predictors of a series run, from files or from Python."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, month_label, month_numbers, month_stamps
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import MONTHS_LATE, Predictor
from gridcast.grid.boxes import box_mean
from gridcast.indices.record import months_of
from gridcast.io.open import open_data
from gridcast.series.setups import GIVEN

log = logging.getLogger(__name__)

MOST_SERIES = 2000
MOST_YEARS = 300
MOST_PREDICTORS = 100

Means = dict[str, dict[int, Array]]
"""By predictor and by number of months, the mean that is known at each step."""

# West, east, south, north. The study's text names the places; their limits are ours.
SEAS = {
    "Caspian Sea": (47, 54, 37, 46),
    "Gulf of Aden": (43, 52, 10, 15),
    "Black Sea": (28, 41, 41, 46),
    "eastern Mediterranean": (25, 36, 31, 37),
    "Indian Ocean": (55, 90, -10, 5),
    "Arabian Sea": (55, 70, 10, 22),
    "western Persian Gulf": (48, 52, 25, 30),
}
_PLACES = SEAS | {
    "south Greenland": (-50, -40, 58, 65),
    "Azores": (-32, -22, 35, 42),
    "western Mediterranean": (0, 12, 36, 43),
    "Siberia": (80, 110, 45, 60),
    "Sudan": (25, 37, 10, 20),
    "eastern Persian Gulf": (52, 58, 23, 28),
}
PRESSURE_PAIRS = (
    ("south Greenland", "Azores"),
    ("south Greenland", "western Mediterranean"),
    ("south Greenland", "eastern Mediterranean"),
    ("south Greenland", "Black Sea"),
    ("Siberia", "Sudan"),
    ("Siberia", "eastern Persian Gulf"),
)


def as_stations(data: Any, index: str, years: tuple[int, int] | None) -> xr.Dataset:
    """The data as (time, place) on an unbroken axis, which spans the months that have values."""
    if isinstance(data, str | Path):
        data = open_data(data, quantity=None if index == GIVEN else "precipitation")
    if isinstance(data, pd.Series | pd.DataFrame):
        table = data.to_frame(data.name or "series") if isinstance(data, pd.Series) else data
        if words := list(table.select_dtypes(exclude="number")):
            raise GridcastError(
                f"The column '{words[0]}' does not hold numbers. Give one column to a station, "
                "indexed by date, or pass the file's path."
            )
        dates = (
            table.index.to_timestamp() if isinstance(table.index, pd.PeriodIndex) else table.index
        )
        data = xr.DataArray(table.to_numpy(float), [("time", dates), ("place", table.columns)])
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name="precipitation").assign_attrs(name=data.name)
    if not isinstance(data, xr.Dataset) or "precipitation" not in data:
        raise GridcastError("Give monthly rain, or a Dataset with the variable 'precipitation'.")
    data = data.squeeze([dim for dim in ("lat", "lon") if data.sizes.get(dim) == 1])
    if "season_months" in data["precipitation"].attrs:
        raise GridcastError("The data has one value a year. Give monthly values.")
    if others := set(data["precipitation"].dims) - {"time", "place"}:
        raise GridcastError(
            f"The data has the axes {sorted(map(str, others))}, not only time and place. "
            "Take a cell or an area's mean, or forecast the grid with 'gridcast run'."
        )
    if "place" not in data.dims:
        name = (
            data["place"].item() if "place" in data.coords else data.attrs.get("name") or "series"
        )
        data = data.drop_vars("place", errors="ignore").expand_dims(place=[name])
    if not data["place"].to_index().is_unique:
        raise GridcastError("Two series have the same name. Rename one.")

    months = months_of(data)
    if data.sizes["place"] > MOST_SERIES or np.ptp(months) >= 12 * MOST_YEARS:
        raise GridcastError(
            f"The limits are {MOST_SERIES:,} series and {MOST_YEARS} years. Split the data."
        )
    data = data.compute(scheduler="synchronous").assign_coords(time=month_stamps(months))
    wanted = data["precipitation"].notnull().any("place").to_numpy()
    if years is not None:
        wanted = wanted & (months // 12 >= years[0]) & (months // 12 <= years[1])
    if not wanted.any():
        within = " in {}-{}".format(*years) if years else ""
        raise GridcastError(f"The data has no values{within}. Check the file and the years.")
    return data.reindex(
        time=month_stamps(np.arange(months[wanted].min(), months[wanted].max() + 1))
    )


def read_stations(
    file: str, index: str, others: Mapping[str, str | None], lat: float | None, **reading: Any
) -> xr.Dataset:
    """The rain in `file`, with what else the index needs.

    `others` gives temperature, tmin, tmax or pet, each as a file or as a variable of `file`.
    """
    rain = open_data(file, quantity=None if index == GIVEN else "precipitation", **reading)
    shared = {k: value for k, value in reading.items() if k not in ("variable", "units", "trace")}
    given = {name: source for name, source in others.items() if source}
    if given and index not in ("spei", "spti"):
        raise GridcastError(
            f"The index '{index}' does not use --{next(iter(given))}. Leave it out."
        )
    if index == "spei" and lat is None and "lat" not in rain.coords and "pet" not in given:
        raise GridcastError(f"{file}: SPEI needs the latitude, and the file has none. Give --lat.")
    found = {}
    for name, source in given.items():
        path, variable = (
            (source, None) if Path(source).suffix or Path(source).exists() else (file, source)
        )
        layout = shared if path == file else shared | {"columns": None}
        found[name] = open_data(path, variable, "pet" if name == "pet" else "temperature", **layout)
    if index in ("spei", "spti") and not given:
        try:
            found["temperature"] = open_data(file, quantity="temperature", **shared)
            if found["temperature"].name == rain.name:
                raise GridcastError("It has one variable.")
        except GridcastError as error:
            raise GridcastError(
                f"{file}: {index.upper()} needs temperature, and none was found beside the rain. "
                "Name its file or column with --temperature, or with --tmin and --tmax."
            ) from error
    data = rain.to_dataset(name="precipitation").assign_attrs(name=Path(file).stem)
    data = data.assign({name: _at_stations(values, rain, name) for name, values in found.items()})
    return data if lat is None else data.assign_coords(lat=lat)


def _at_stations(values: xr.DataArray, rain: xr.DataArray, name: str) -> xr.DataArray:
    """Two files of one station need not call it the same; files of several must."""
    if values.sizes.get("place", 1) == rain.sizes.get("place", 1) == 1:
        alone = values.isel(place=0, missing_dims="ignore").reset_coords(drop=True)
        return alone.expand_dims(place=rain["place"].values) if "place" in rain.dims else alone
    if "place" not in values.dims or not values["place"].isin(rain.coords.get("place", [])).any():
        raise GridcastError(f"The {name} is for other stations than the rain. Use the same names.")
    return values.reset_coords(drop=True)


def read_predictors(
    files: Sequence[str], sst: str | None, slp: str | None
) -> dict[str, xr.DataArray]:
    """Each file under its own name, and the Aharchay study's signals from the two fields."""
    stems = [Path(file).stem for file in files]
    found = {
        stem if stems.count(stem) == 1 else file: open_data(file)
        for stem, file in zip(stems, files, strict=True)
    }
    return found | aharchay_signals(*(open_data(file) if file else None for file in (sst, slp)))


def aharchay_signals(
    sst: xr.DataArray | None = None, slp: xr.DataArray | None = None
) -> dict[str, xr.DataArray]:
    """Those of the study's sea temperatures and pressure differences that the fields cover."""
    wanted: list[tuple[xr.DataArray | None, str, dict[str, tuple[str, ...]]]] = [
        (sst, "sea temperature", {f"SST, {sea}": (sea,) for sea in SEAS}),
        (slp, "pressure", {"Pressure, {} less {}".format(*pair): pair for pair in PRESSURE_PAIRS}),
    ]
    found = {}
    for field, kind, named in wanted:
        if field is None:
            continue
        means = {place: _mean_over(field, place) for place in set().union(*named.values())}
        absent = []
        for name, places in named.items():
            parts = [mean for place in places if (mean := means[place]) is not None]
            if len(parts) < len(places):
                absent.append(name)
            else:
                found[name] = parts[0] - sum(parts[1:])
        if len(absent) == len(named):
            raise GridcastError(
                f"The {kind} field covers none of: {'; '.join(absent)}. Give a wider field."
            )
        if absent:
            log.warning("The %s field does not cover: %s.", kind, "; ".join(absent))
    return found


def _mean_over(field: xr.DataArray, place: str) -> xr.DataArray | None:
    if not {"lat", "lon"} <= set(field.dims):
        raise GridcastError(f"'{field.name}' is not a grid. Give it as a plain predictor.")
    try:
        mean = box_mean(field, _PLACES[place]).compute()
    except GridcastError:  # the box lies outside the field
        return None
    return mean if mean.notnull().any() else None


def as_series(
    predictors: Mapping[str, xr.DataArray | Predictor], delay: int, windows: tuple[int, ...]
) -> dict[str, Predictor]:
    """One loaded series to a name: each place of a table, and the mean of a grid."""
    found = {}
    for name, given in predictors.items():
        one = given if isinstance(given, Predictor) else Predictor(given, delay, windows)
        values = one.values
        if {"lat", "lon"} <= set(values.dims):
            log.info("The predictor '%s' is a grid, so its area mean is used.", name)
            values = box_mean(values)
        if set(values.dims) - {"place"} != {"time"}:
            raise GridcastError(
                f"The predictor '{name}' has the axes {list(values.dims)}. Give a monthly series."
            )
        values = values.compute(scheduler="synchronous")
        if values.sizes.get("place", 1) == 1:
            found[name] = replace(one, values=values.squeeze())
            continue
        for series in values.transpose("place", ...):
            found[f"{name}, {series['place'].item()}"] = replace(one, values=series)
    if len(found) > MOST_PREDICTORS:
        raise GridcastError(
            f"{len(found)} predictors are too many. Keep {MOST_PREDICTORS} at most."
        )
    return found


def aligned(
    predictors: Mapping[str, Predictor], months: Array, test_from: int, newest: Sequence[int]
) -> tuple[Means, list[str]]:
    """Each predictor's means as they were known in each of `months`, and notes on what is lost.

    The forecasts from the `newest` origins must be made like those that were tested. So a mean
    that they lack is left out in every year, and a predictor that is a little late is always late.
    `test_from` is the first month tested.
    """
    found, notes = {}, []
    for name, one in predictors.items():
        held = month_numbers(one.values["time"])[one.values.notnull().to_numpy()]
        if not held.size:
            notes.append(f"The predictor '{name}' has no values, so it is left out.")
            continue
        about = f"The predictor '{name}' ({month_label(held.min())} to {month_label(held.max())})"
        late = max(int(max(newest) - one.delay - held.max()), 0)
        late *= "season_months" not in one.values.attrs  # a year's value stands until the next
        delayed = replace(one, delay=one.delay + min(late, MONTHS_LATE))
        means = {window: points[0] for window, points in delayed.means(name, months)}
        origins, split = np.subtract(newest, months[0]), test_from - months[0]
        whole = {window: row for window, row in means.items() if np.isfinite(row[origins]).all()}
        if not np.isfinite(means[min(means)][split - 24 : split]).any():
            notes.append(f"{about} misses the last training years, so it is left out.")
        elif not whole:
            notes.append(
                f"{about} does not reach the forecast from {month_label(max(newest))}, so it is "
                "left out of every year. Update it, give a longer delay, or end the years sooner."
            )
        else:
            found[name] = whole
            if late:
                notes.append(f"{about} is late, so its delay is {delayed.delay} in every year.")
            if len(whole) < len(means):
                notes.append(f"{about} lacks a recent month, so its longer means are left out.")
    return found, notes

"""Opening data as people have it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, as_slice, cut_box
from gridcast.grid.regrid import unprojection
from gridcast.io.axes import date_axes, name_axes, select_level
from gridcast.io.files import Paths, find_files, naming, unpacked
from gridcast.io.monthly import (
    Steps,
    find_steps,
    on_calendar,
    season_in_text,
    settle_periods,
    to_months,
)
from gridcast.io.providers import Convention, find_convention
from gridcast.io.readers import read_file
from gridcast.io.record import Record, are_stations, is_small, side_by_side, take_sample
from gridcast.io.request import Request, meaning, select_places
from gridcast.io.screening import Reading, assumed_units, check_running, map_blocks
from gridcast.io.stamps import DAY, earlier, stamp_label
from gridcast.io.units import QUANTITIES, apply_conversion, find_quantity, parse_units
from gridcast.seasons import Season

_AXIS_ATTRS = {
    "lat": {"units": "degrees_north", "standard_name": "latitude"},
    "lon": {"units": "degrees_east", "standard_name": "longitude"},
}
_KEPT_ATTRS = ("synthetic", "long_name", "units", "season_months", "cell_methods", "unprojected")

Level = float | Sequence[float] | None


def open_data(
    path: Paths,
    variable: str | None = None,
    quantity: str | None = None,
    *,
    units: str | None = None,
    level: float | Sequence[float] | None = None,
    box: Box | None = None,
    season: str | Sequence[str | int] | None = None,
    start: str | None = None,
    places: str | Sequence[str] | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    missing: float | None = None,
    columns: Sequence[str] | None = None,
    trace: float | None = None,
) -> xr.DataArray:
    """Open a grid, a station table or a climate index as an unbroken monthly series.

    Reads NetCDF, Zarr, GRIB, GeoTIFF, CPT, PSL and CPC index text, NASA POWER, CSV and Excel.
    Grids are lazy; text and spreadsheets are in memory. Whatever had to be assumed is logged and
    listed in `attrs["notes"]`.

    Args:
        path: A file, a glob or a list of files.
        variable: The variable or column, where the file leaves doubt.
        quantity: Converts to standard units: "precipitation" and "pet" (mm a month),
            "temperature" (degC), "humidity" (%), "wind" (m/s), "radiation" (MJ m-2 d-1),
            "sunshine" (h/day) or "pressure" (hPa). Without it, values keep the file's units.
        units: The true units, where the file gives none or wrong ones.
        level: A pressure level in hPa, or several.
        box: West, east, south and north. Only that window is read.
        season: The months that a file with one value a year covers, such as "jun-sep".
        start: The first date of a file without dates: "1981-01" for months, "1981-01-01" for days.
        places: The stations to keep.
        sheet: The sheet of a workbook.
        date_order: "dmy" or "mdy", where dates such as 01/02/2024 leave doubt.
        missing: A number that stands for a missing value, besides the usual ones.
        columns: What each column of a table is, in place of its headings or where it has none,
            as in ["year", "month", "day", "rain (mm)", "skip"]. A last "..." keeps the rest.
        trace: A number that stands for a trace of rain, which counts as 0.

    Returns:
        An array (time, [level,] <space>), stamped on day 1, with latitude and longitude ascending.
        Seasonal values have one stamp a year, at the season's last month, and
        `attrs["season_months"]`. Dynamical forecasts are (issue, lead, [member,] <space>), where
        `lead` counts months from the start month to the last month covered.

    Example:
        >>> rain = gridcast.open_data("observations.nc", "pr", "precipitation")
        >>> gridcast.open_data("sst.nc", box=(190, 240, -10, 10))
    """
    files = find_files(path)
    source = f"{files[0]} and {len(files) - 1} more" if len(files) > 1 else str(files[0])
    with naming(source):
        if date_order not in (None, "dmy", "mdy"):
            raise GridcastError(f"`date_order` is 'dmy' or 'mdy', not '{date_order}'.")
        if not all(code is None or isinstance(code, Real) for code in (missing, trace)):
            raise GridcastError("`missing` and `trace` are numbers, as in `trace = -1`.")
        if trace is not None and trace == missing:
            raise GridcastError(f"{trace:g} is both `missing` and `trace`. Keep one of the two.")
        if isinstance(columns, str | Mapping):
            raise GridcastError('`columns` is a list, as in `columns = ["date", "rain"]`.')
        request = Request(
            Path(source).name,
            variable,
            find_quantity(quantity) if quantity else None,
            units=units,
            season=_season(season),
            start=start,
            places=[places] if isinstance(places, str) else places,
            sheet=sheet,
            date_order=date_order,
            missing=missing,
            columns=columns and [str(name) for name in columns],
            trace=trace,
        )
    pieces = {}
    for file in files:
        with naming(file):
            pieces[file] = date_axes(name_axes(read_file(unpacked(file), request)))
    if are_stations(list(pieces.values())):  # each has its own units and steps
        each = replace(request, places=None, one_of_several=True)
        for file, piece in pieces.items():
            with naming(file):
                pieces[file] = _monthly(Record({file: piece}, each), each)
        with naming(source):
            return _finished(_cut(side_by_side(pieces), request, level, box), request)
    with naming(source):
        return _finished(_monthly(Record(pieces, request), request, level, box), request)


def open_static(path: Paths, variable: str | None = None, box: Box | None = None) -> xr.DataArray:
    """Open a map without time, such as cropland, population, elevation or a mask: (lat, lon)."""
    file, *more = find_files(path)
    with naming(file):
        request = Request(file.name, variable, static=True)
        data = name_axes(read_file(unpacked(file), request))
        others = [dim for dim in data.dims if dim not in ("lat", "lon", "y", "x")]
        if data.ndim - len(others) != 2:
            raise GridcastError("It is not a map. Use a GeoTIFF or NetCDF grid.")
        if more or any(data.sizes[dim] > 1 for dim in others):
            raise GridcastError("It holds several maps. Use a file with one.")
        data = data.isel(dict.fromkeys(others, 0))
        record = Record({file: data.drop_vars({*data.coords} - {"lat", "lon", "y", "x"})}, request)
        cut, onto_degrees = unprojection(record.frame, box)
        cut = cut if onto_degrees else cut_box(cut, box)
        data = cut.copy(data=record.lazy(cut, np.arange(len(cut))))
        if not onto_degrees:
            return _finished(data, request)
        return _finished(onto_degrees(data), request).assign_attrs(unprojected="yes")


def _monthly(
    record: Record, request: Request, level: Level = None, box: Box | None = None
) -> xr.DataArray:
    """Settle the units on the whole record; then screen a window of it and gather its months."""
    frame, quantity = record.frame, request.quantity
    steps = find_steps(frame, request)
    convention = find_convention(frame, steps.step_days, bool(quantity) and not request.units)
    sample = take_sample(frame, record.dims, record.read)
    present = sample[~np.isnan(sample)]
    units = _settle_units(record, convention, present, steps, request)
    kinds = [quantity] if quantity else [QUANTITIES["pet"], QUANTITIES["radiation"]]
    conversion = next(filter(None, (parse_units(units or "mm", kind) for kind in kinds)), None)
    is_water = meaning(str(frame.name)) in ("precipitation", "pet") or units.lower() == "mm"
    running = bool(conversion and conversion.running)
    adds_up = bool(conversion and (quantity.per if quantity else is_water or running))
    total = adds_up and conversion is not None and conversion.per == "step"
    amounts = total and not running
    if adds_up and steps.step_days < 0.9 and (amounts or not request.units):
        rate = f"{units}/{DAY // round(1 / steps.step_days)}min" if amounts else units
        check_running(str(frame.name), rate, running, *_runs(record, steps))
    frame, steps = settle_periods(frame, steps, convention, running, request)
    reading = Reading(str(frame.name), quantity, units, steps.step_days) if quantity else None
    if reading:
        if not request.units:
            reading.check_labels(frame.attrs)
        reading.check(present, stated=bool(request.units), months=steps.months.size)

    cut, onto_degrees = unprojection(frame, box)
    if onto_degrees:
        request.note("the projected grid is averaged onto latitudes and longitudes.")
    cut = _cut(cut, request, level, None if onto_degrees else box)
    if is_small(record.frame):
        raw = xr.Variable(record.dims, sample.reshape(record.frame.shape))
        window = {dim: as_slice(at) for dim, at in record.window(cut).items()}
        data = cut.copy(data=raw.isel(window).to_numpy().reshape(cut.shape))
        if np.isnan(data.to_numpy()).all() and not request.one_of_several:
            raise GridcastError(f"'{data.name}' has no values here. Check the variable and box.")
    else:
        data = cut.copy(data=record.lazy(cut, steps.starts))
    _note_blanks(record, data, present, reading, steps, request)
    data = map_blocks(reading.screened, data) if reading else data
    data = data.drop_vars([f"{dim}_at" for dim in record.dims])
    data.attrs.pop("cell_methods", None)
    if units:
        data.attrs["units"] = units.removesuffix(" since 00:00")
    if not quantity and steps.days is not None:
        request.note(f"each month is the {'total' if total else 'mean'} of its steps.")
    if not quantity and is_water and (request.units or steps.days is not None):
        data.attrs["cell_methods"] = f"time: {'sum' if total else 'mean'}"  # for the indices
    data = to_months(data, steps, total)
    if not frame.attrs.get("in_memory") and data.chunks is None:
        data = data.chunk()
    if reading and steps.days is not None:  # in the file's calendar, so that days add up
        days = xr.DataArray(steps.days, dims="time")
        data = apply_conversion(data, reading.conversion, reading.quantity, days)
    data = on_calendar(onto_degrees(data) if onto_degrees else data, steps)
    if reading and steps.days is None:
        data = apply_conversion(data, reading.conversion, reading.quantity)
    return data


def _settle_units(
    record: Record, convention: Convention, sample: Array, steps: Steps, request: Request
) -> str:
    """As the user states them, else the provider, else the file; else those that are customary."""
    name, attrs = str(record.frame.name), record.frame.attrs
    if request.units:
        return request.units
    if "evidence" in attrs and not convention.units:  # of the stations that were not asked for too
        sample = record.pieces[0].cleaned(attrs["evidence"])
        sample = sample[~np.isnan(sample)]
    if convention.whole and (sample % 1).any():
        raise GridcastError(
            f"It is laid out like {convention.provider}, whose values are whole numbers of "
            f"{convention.units}, but '{name}' has decimals. State its `units`."
        )
    if convention.units != str(attrs.get("units", "")).strip() and convention.provider:
        request.note(f"{convention.provider} gives '{name}' in '{convention.units}'.")
    if convention.units or not request.quantity:
        return convention.units
    units = assumed_units(name, request.quantity, sample, steps.step_days, "plain" in attrs)
    request.note(f"'{name}' has no units and is taken as {units}. State `units` if not.")
    return units


def _runs(record: Record, steps: Steps) -> tuple[Array, Array]:
    """A sample of the steps in unbroken stretches, and which of them open a day."""
    moments, taken = record.frame["time"].to_numpy(), []

    def read(window: dict[str, Array]) -> Array:
        taken.append(window["time"])
        return record.read(window)

    first_years = record.frame[:20_000] if is_small(record.frame) else record.frame
    sample = take_sample(first_years, record.dims, read, round(2 / steps.step_days))
    at = np.concatenate(taken)[: len(sample)]
    follows = np.diff(at) == 1
    opens = np.diff(earlier(moments[at], 1) // DAY) != 0
    return np.diff(sample, axis=0)[follows], opens[follows]


def _note_blanks(
    record: Record,
    data: xr.DataArray,
    sample: Array,
    reading: Reading | None,
    steps: Steps,
    request: Request,
) -> None:
    """Say what was taken as missing: in the window if it is in memory, else in a sample."""
    whole = data.chunks is None
    if fills := sorted(set().union(*(piece.met for piece in record.pieces))):
        request.note(f"{', '.join(fills[:5])} is taken to mean missing.")
    if request.missing is not None:
        if whole:
            coded = np.isclose(record.read(record.window(data), clean=False), request.missing)
            coded = np.logical_or.reduceat(coded, steps.starts)
        else:
            stored = take_sample(record.frame, record.dims, partial(record.read, clean=False))
            coded = np.isclose(stored, request.missing)
        counted = "months" if whole else "sampled values"
        request.note(
            f"`missing = {request.missing:g}` is found in {coded.sum():,} of {coded.size:,} "
            f"{counted}, and blanks them. If it stands for a trace, state it as `trace`."
        )
    if reading is None:
        return
    values, (low, high) = data.to_numpy() if whole else sample, reading.limits
    if (wrong := np.argwhere((values < low) | (values > high))).size:
        example = f"{values[*wrong[0]]:.4g}"
        if whole:
            labels = [data[dim].to_numpy()[at] for dim, at in zip(data.dims, wrong[0], strict=True)]
            example += f" in {stamp_label(labels[0])}"
            example += "".join(map(", {} {}".format, data.dims[1:], labels[1:]))
        count = len(wrong) if whole else f"{len(wrong)} in a sample of the file"
        request.note(f"impossible values are taken as missing: {count}, such as {example}.")


def _cut(data: xr.DataArray, request: Request, level: Level, box: Box | None) -> xr.DataArray:
    if request.places:
        if "place" not in data.dims:
            raise GridcastError("It has no named places. Leave `places` out.")
        names = data["place"].to_numpy().astype(str).tolist()
        data = data.isel(place=select_places(request.places, names))
    return cut_box(select_level(data, level), box)


def _finished(data: xr.DataArray, request: Request) -> xr.DataArray:
    data = data.drop_vars([name for name in data.coords if str(name).endswith("_at")])
    data.attrs = {key: data.attrs[key] for key in _KEPT_ATTRS if key in data.attrs}
    if request.notes:
        data.attrs["notes"] = list(request.notes)
    for name in _AXIS_ATTRS.keys() & data.coords.keys():
        data[name].attrs = dict(_AXIS_ATTRS[name])
    return data


def _season(season: str | Sequence[str | int] | None) -> Season | None:
    if season is None:
        return None
    if isinstance(season, str):
        if named := season_in_text(season):
            return named
        season = season.split("-")
    if len(season) not in (1, 2):
        raise GridcastError('`season` is a first and a last month, as in "jun-sep".')
    return Season.between("", season[0], season[-1])

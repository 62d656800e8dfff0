"""Opening data as people have it."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label
from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, cut_box
from gridcast.io import quality
from gridcast.io.axes import date_axes, name_axes, select_level
from gridcast.io.files import Paths, find_files, unpacked
from gridcast.io.join import join_files
from gridcast.io.lazy import chunk_sizes
from gridcast.io.monthly import Steps, find_steps, on_calendar, season_in_text, to_months
from gridcast.io.readers.table import read_file
from gridcast.io.request import Request
from gridcast.io.stamps import stamp_label
from gridcast.io.units import QUANTITIES, apply_conversion, find_quantity, parse_units
from gridcast.io.variables import meaning, select_places
from gridcast.seasons import Season

_AXIS_ATTRS = {
    "lat": {"units": "degrees_north", "standard_name": "latitude"},
    "lon": {"units": "degrees_east", "standard_name": "longitude"},
}
_KEPT_ATTRS = ("long_name", "units", "season_months")
_MISSING_DAYS = 0.11
"""The share of a month that a mean of temperature, humidity, wind or pressure may lack: 3 days."""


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

    Returns:
        An array (time, [level,] <space>), stamped on day 1, with latitude and longitude ascending.
        Seasonal values have one stamp a year, at the season's last month, and
        `attrs["season_months"]`. Dynamical forecasts are (issue, lead, [member,] <space>), where
        `lead` counts months from the start month to the last month covered.
    """
    files = find_files(path)
    source = _source_name(files)
    with _naming(source):
        if date_order not in (None, "dmy", "mdy"):
            raise GridcastError(f"`date_order` is 'dmy' or 'mdy', not '{date_order}'.")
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
        )
    pieces = {}
    for file in files:
        with _naming(file):
            pieces[file] = date_axes(name_axes(read_file(unpacked(file), request)), request)
    with _naming(source):
        stored = join_files(pieces, request)
        window, seam = _cut(_select_places(select_level(stored, level), request.places), box)
        in_memory = bool(stored.attrs.get("in_memory"))
        whole = in_memory or (stored.size <= quality.SAMPLE_VALUES and len(files) <= 24)
        data = _monthly(window.compute() if in_memory else window, seam, whole, request)
    return _finished(data, request)


def open_static(path: Paths, variable: str | None = None, box: Box | None = None) -> xr.DataArray:
    """Open a map without time, such as cropland, population, elevation or a mask: (lat, lon)."""
    files = find_files(path)
    with _naming(_source_name(files)):
        request = Request(files[0].name, variable, static=True)
        data = name_axes(read_file(unpacked(files[0]), request))
        if "lat" not in data.dims or "lon" not in data.dims:
            raise GridcastError("It is not a map. Use a GeoTIFF or NetCDF grid.")
        others = [dim for dim in data.dims if dim not in ("lat", "lon")]
        if len(files) > 1 or any(data.sizes[dim] > 1 for dim in others):
            raise GridcastError("It holds several maps. Use a file with one.")
        data, seam = _cut(data.isel(dict.fromkeys(others, 0)).reset_coords(drop=True), box)
        whole = data.size <= quality.SAMPLE_VALUES
        sample = quality.take_sample(data, seam, whole)
        screen, _ = quality.find_fills(data, sample, whole, request)
        chunks = chunk_sizes(data, np.arange(len(data)), seam)
        data = data.chunk(chunks).transpose("lat", "lon")
    return _finished(_screened(data, screen), request)


def _monthly(data: xr.DataArray, seam: Array, whole: bool, request: Request) -> xr.DataArray:
    """Screen the file's own steps, gather them into months, and convert the units."""
    steps = find_steps(data, request)
    sample = quality.take_sample(data, seam, whole)
    screen, sample = quality.find_fills(data, sample, whole, request)
    if whole and not sample.size:
        raise GridcastError(f"'{data.name}' has no values here. Check the variable and the box.")
    if units := quality.settle_units(data, sample, steps, request):
        data = data.assign_attrs(units=units)
    quantity = request.quantity
    if quantity:
        conversion, screen = quality.check_units(units or "", quantity, sample, steps, screen)
        total = conversion.per == "step"
        _note_impossible(data, sample, whole, screen, request)
    else:
        total = _adds_up(data)
        if steps.days is not None:
            request.note(f"each month is the {'total' if total else 'mean'} of its steps.")
    if not data.attrs.get("in_memory"):
        data = data.chunk(chunk_sizes(data, steps.starts, seam))
    tolerance = _MISSING_DAYS if quantity and quantity.per is None else 0
    _note_partial_months(steps, len(data), tolerance, request)
    data = to_months(_screened(data, screen), steps, total, tolerance)
    if quantity and steps.days is not None:  # in the file's calendar, so that days add up
        data = apply_conversion(data, conversion, quantity, xr.DataArray(steps.days, dims="time"))
    data = on_calendar(data, steps)
    if quantity and steps.days is None:
        data = apply_conversion(data, conversion, quantity)
    return data


def _note_impossible(
    data: xr.DataArray, sample: Array, whole: bool, screen: quality.Screen, request: Request
) -> None:
    if not (wrong := sample[screen.is_impossible(sample)]).size:
        return
    example = f"{wrong[0]:.4g}"
    if whole:
        step, *cell = np.argwhere(data.to_numpy() == wrong[0])[0]
        example += f" in {stamp_label(data[data.dims[0]][step].item())}"
        for dim, at in zip(data.dims[1:], cell, strict=True):
            example += f", {dim} {data[dim].to_numpy()[at]}"
    request.note(
        f"impossible values are taken as missing: {'' if whole else 'at least '}{wrong.size}, "
        f"such as {example}."
    )


def _adds_up(data: xr.DataArray) -> bool:
    """Whether the steps are amounts of water, where the caller has not named the quantity."""
    units = str(data.attrs.get("units", ""))
    is_water = meaning(data.name) in ("precipitation", "pet") or units.lower() == "mm"
    conversion = parse_units(units or "mm", QUANTITIES["precipitation"])
    return is_water and conversion is not None and conversion.per == "step"


def _note_partial_months(steps: Steps, count: int, tolerance: float, request: Request) -> None:
    partial = np.diff([*steps.starts, count]) < steps.expected * (1 - tolerance)
    if partial.all():
        raise GridcastError(
            "None of its months is complete. Give a value for every day, dry days included."
        )
    if partial.any():
        first = ", ".join(map(month_label, steps.months[partial][:3]))
        more = f" and {partial.sum() - 3} more" if partial.sum() > 3 else ""
        request.note(f"months that lack days are missing: {first}{more}.")


def _screened(data: xr.DataArray, screen: quality.Screen) -> xr.DataArray:
    if data.chunks is None:
        return data.copy(data=screen(data.to_numpy()))
    return data.copy(data=data.data.map_blocks(screen, dtype=data.dtype, token="screen"))


def _cut(data: xr.DataArray, box: Box | None) -> tuple[xr.DataArray, Array]:
    """The window, and the columns at which it jumps to another part of the file."""
    if "lon" not in data.dims:
        return cut_box(data, box), np.array([], int)
    window = cut_box(data.assign_coords(column=("lon", np.arange(data.sizes["lon"]))), box)
    jumps = np.abs(np.diff(window["column"].to_numpy())) > data.sizes["lon"] / 2
    return window.drop_vars("column"), np.flatnonzero(jumps)[:1] + 1


def _select_places(data: xr.DataArray, places: Sequence[str] | None) -> xr.DataArray:
    if not places:
        return data
    if "place" not in data.dims:
        raise GridcastError("It has no named places. Leave `places` out.")
    return data.isel(place=select_places(places, data["place"].to_numpy().astype(str).tolist()))


def _finished(data: xr.DataArray, request: Request) -> xr.DataArray:
    data.attrs = {key: data.attrs[key] for key in _KEPT_ATTRS if key in data.attrs}
    if request.notes:
        data.attrs["notes"] = request.notes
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


def _source_name(files: Sequence[Path]) -> str:
    return f"{files[0]} and {len(files) - 1} more" if len(files) > 1 else str(files[0])


@contextmanager
def _naming(source: object) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except GridcastError as error:
        raise GridcastError(f"{source}: {error}") from error.__cause__
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise GridcastError(
            f"{source}: It cannot be read ({cause}). If it is damaged or cut short, "
            "download or copy it again."
        ) from error

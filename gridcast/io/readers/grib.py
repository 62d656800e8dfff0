"""GRIB 1 and 2. Messages are listed once and each is decoded only when its values are needed."""

import re
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError, require
from gridcast.io import stamps
from gridcast.io.request import Request, choose_variable

_LOCK = threading.Lock()
_NO_VALUE = 9.999e20
_BLOCK_VALUES = 500_000
_IN_ROWS = re.compile("regular_(ll|gg)|rotated_ll|lambert.*|polar_stereographic|mercator")
# NOAA's index files name fields in their own way.
_NOAA_NAMES = {"TMP": "t", "UGRD": "u", "VGRD": "v", "SPFH": "q", "HGT": "gh", "RH": "r"}
_GRIDS: dict[str, tuple[Array, Array]] = {}


@dataclass(frozen=True)
class _Message:
    name: str
    kind: str
    """The type of level and of time step, which tell apart fields with one name."""
    level: float
    member: int
    start: np.datetime64
    end: np.datetime64
    seasonal: bool
    hours: int
    grid: str
    offset: int
    attrs: dict[str, str]


def read_grib(path: Path, request: Request) -> xr.DataArray:
    """One field: analyses along `time`, or seasonal forecasts along `issue` and `lead`."""
    with _handles(path) as (eccodes, handles):
        messages = _one_field([_describe(eccodes, handle) for handle in handles], request)
    first = messages[0]
    if any(message.grid != first.grid for message in messages):
        raise GridcastError(f"Its '{first.name}' fields lie on different grids. Use one grid.")
    labels = _time_labels(messages)
    labels["member"] = np.array([message.member for message in messages])
    if first.kind.startswith("isobaric"):
        labels["level"] = np.array([message.level for message in messages])
    axes = {name: np.unique(values, return_inverse=True) for name, values in labels.items()}
    offsets = np.full([axis.size for axis, _ in axes.values()], -1)
    slots = tuple(positions for _, positions in axes.values())
    offsets[slots] = own = np.array([message.offset for message in messages])
    if (lost := np.flatnonzero(offsets[slots] != own)).size:
        raise GridcastError(
            f"It holds '{first.name}' twice for {messages[lost[0]].start}. Keep one of the two."
        )
    lat, lon = _GRIDS[first.grid]
    shape = (lat.size, lon.size) if lat.ndim == 1 else lat.shape
    limit = 8 * max(1, _BLOCK_VALUES // (shape[0] * shape[1]))
    chunks = dask.array.core.normalize_chunks("auto", offsets.shape, limit, offsets.dtype)
    values = dask.array.from_array(offsets, chunks)[..., None, None].map_blocks(
        _read, path.resolve(), shape, chunks=(*chunks, *shape), meta=np.empty(0, np.float32)
    )
    coords: dict[str, Any] = {
        name: (name, axis, {"units": "hPa"} if name == "level" else {"stamped": True})
        for name, (axis, _) in axes.items()
    }
    space = ("lat", "lon") if lat.ndim == 1 else ("y", "x")
    coords |= {"lat": (space[: lat.ndim], lat), "lon": (space[-lon.ndim :], lon)}
    data = xr.DataArray(values, coords, (*axes, *space), first.name, first.attrs)
    if first.kind.endswith("accum") and {message.hours for message in messages} == {24}:
        data.attrs["units"] += "/day"
    return data.isel(member=0, drop=True) if data.sizes["member"] == 1 else data


def read_map(path: Path, position: int) -> xr.DataArray:
    """The field at a position of a file, counting those that share a message, as (lat, lon)."""
    with _handles(path, shared=True) as (eccodes, handles):
        for handle in islice(handles, position, position + 1):
            lat, lon = _GRIDS[_grid(eccodes, handle)]
            values = _values(eccodes, handle).reshape(lat.size, lon.size)
            return xr.DataArray(values, {"lat": lat, "lon": lon})
    raise GridcastError(f"It has no field number {position + 1}.")


@contextmanager
def _handles(path: Path, shared: bool = False) -> Iterator[tuple[Any, Iterator[Any]]]:
    """ecCodes, and a file's messages one at a time; with `shared`, each of a message's fields."""
    eccodes = require("eccodes", "grib", "Reading GRIB")

    def each(file: Any) -> Generator[Any]:
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                yield handle
            finally:
                eccodes.codes_release(handle)

    with _LOCK, path.open("rb") as file, closing(each(file)) as handles:
        try:
            if shared:
                eccodes.codes_grib_multi_support_on()
            yield eccodes, handles
        except eccodes.CodesInternalError as error:
            raise GridcastError(
                f"It is damaged or cut short ({error}). Download it again."
            ) from error
        finally:
            eccodes.codes_grib_multi_support_reset_file(file)
            eccodes.codes_grib_multi_support_off()


def _grid(eccodes: Any, handle: Any) -> str:
    """A key to _GRIDS, which keeps coordinates since they are slow to decode."""
    if (key := eccodes.codes_get(handle, "md5GridSection")) not in _GRIDS:
        kind = eccodes.codes_get(handle, "gridType")
        if not _IN_ROWS.fullmatch(kind) or eccodes.codes_get(handle, "jPointsAreConsecutive"):
            raise GridcastError(
                f"Its grid ({kind}) is not in rows and columns. "
                "Regrid it first, for example with `cdo remapcon`."
            )
        lat, lon = (
            eccodes.codes_get_array(handle, name).reshape(-1, eccodes.codes_get(handle, "Ni"))
            for name in ("latitudes", "longitudes")
        )
        _GRIDS[key] = (lat[:, 0].copy(), lon[0].copy()) if "regular" in kind else (lat, lon)
    return key


def _values(eccodes: Any, handle: Any) -> Array:
    eccodes.codes_set(handle, "missingValue", _NO_VALUE)
    values = eccodes.codes_get_values(handle)
    return np.where(values == _NO_VALUE, np.nan, values).astype(np.float32)


def _describe(eccodes: Any, handle: Any) -> _Message:
    def get(key: str, kind: type = str, default: Any = None) -> Any:
        try:
            return eccodes.codes_get(handle, key, kind)
        except eccodes.CodesInternalError:
            if default is None:
                raise
            return default

    def moment(date: int, time: int) -> np.datetime64:
        day = np.datetime64(f"{date // 10000:04d}-{date // 100 % 100:02d}-{date % 100:02d}", "m")
        return day + time // 100 * 60 + time % 100

    date, time, levels = get("dataDate", int), get("dataTime", int), get("typeOfLevel")
    level, step = get("level", float, 0.0), get("stepType", str, "")
    return _Message(
        name=get("shortName"),
        kind=f"{levels}{'' if levels.startswith('isobaric') else f'{level:g}'}_{step}",
        level=level / 100 if levels == "isobaricInPa" else level,
        member=get("number", int, 0),
        # A lagged ensemble's members start on many days, and are indexed by the nominal start.
        start=moment(get("indexingDate", int, 0) or date, get("indexingTime", int, time)),
        end=moment(get("validityDate", int, date), get("validityTime", int, time)),
        seasonal=get("stream", str, "") in ("msmm", "mmsa"),
        hours=get("endStep", int, 0) - get("startStep", int, 0),
        grid=_grid(eccodes, handle),
        offset=get("offset", int),
        attrs={"units": get("units"), "long_name": get("name"), "GRIB_stepType": step}
        | {"GRIB_centre": get("centre"), "GRIB_dataType": get("dataType", str, "")},
    )


def _one_field(messages: list[_Message], request: Request) -> list[_Message]:
    fields: dict[tuple[str, str], list[_Message]] = {}
    for message in messages:
        fields.setdefault((message.name, message.kind), []).append(message)
    names = [name for name, _ in fields]
    labelled = {
        name if names.count(name) == 1 else f"{name}_{kind}": group
        for (name, kind), group in fields.items()
    }
    if (name := _NOAA_NAMES.get(request.variable or "")) in labelled:
        return labelled[name]
    return labelled[choose_variable(list(labelled), request, "field")]


def _time_labels(messages: list[_Message]) -> dict[str, Array]:
    start, end = np.array([(message.start, message.end) for message in messages]).T
    days = (end - start) / np.timedelta64(1, "D")
    if days.max() > 45 or messages[0].seasonal:
        leads = np.round(days / 30.44).astype(int) - 1
        return {"issue": stamps.from_datetimes(start), "lead": leads}
    # A mean over a day or a month is valid at its end, which may lie in the next month.
    return {"time": stamps.from_datetimes(start + (end - start) // 2 if days.min() >= 1 else end)}


def _read(offsets: Array, path: Path, shape: tuple[int, int]) -> Array:
    eccodes = require("eccodes", "grib", "Reading GRIB")
    values = np.full((offsets.size, *shape), np.nan, np.float32)
    with path.open("rb", buffering=0) as file:
        for slot in np.flatnonzero(offsets >= 0):
            file.seek(offsets.flat[slot])
            start = file.read(16)
            length = int.from_bytes(start[8:16] if start[7] == 2 else start[4:7])
            with _LOCK:
                handle = eccodes.codes_new_from_message(start + file.read(length - 16))
                try:
                    values[slot] = _values(eccodes, handle).reshape(shape)
                finally:
                    eccodes.codes_release(handle)
    return values.reshape(*offsets.shape[:-2], *shape)

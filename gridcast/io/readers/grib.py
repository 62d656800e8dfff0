"""GRIB 1 and 2. Messages are listed once and each is decoded only when its values are needed."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError, require
from gridcast.io import stamps
from gridcast.io.lazy import Key, deferred
from gridcast.io.request import Request
from gridcast.io.variables import choose_variable

_LOCK = threading.Lock()
_NO_VALUE = 9.999e20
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
    grid: str
    offset: int
    attrs: dict[str, str]


def read_grib(path: Path, request: Request) -> xr.DataArray:
    """One field: analyses along `time`, or seasonal forecasts along `issue` and `lead`."""
    eccodes = require("eccodes", "grib", "Reading GRIB")
    try:
        with _LOCK:
            messages = _one_field(list(_scan(eccodes, path)), request)
    except eccodes.CodesInternalError as error:
        raise GridcastError(f"It is damaged or cut short ({error}). Download it again.") from error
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
    shape = (lat.size, lon.size)
    read = partial(_read, str(path.resolve()), path.stat().st_mtime_ns, offsets, shape)
    values = deferred((*axes, "lat", "lon"), (*offsets.shape, *shape), read)
    coords: dict[str, Any] = {
        name: (name, axis, {"units": "hPa"} if name == "level" else {"stamped": True})
        for name, (axis, _) in axes.items()
    }
    data = xr.DataArray(values, {**coords, "lat": lat, "lon": lon}, name=first.name)
    data = data.isel(member=0, drop=True) if data.sizes["member"] == 1 else data
    return data.assign_attrs(first.attrs)


def _scan(eccodes: Any, path: Path) -> Iterator[_Message]:
    with path.open("rb") as file:
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                yield _describe(eccodes, handle)
            finally:
                eccodes.codes_release(handle)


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

    if (grid := get("md5GridSection")) not in _GRIDS:
        if get("gridType") not in ("regular_ll", "regular_gg") or get("jPointsAreConsecutive", int):
            raise GridcastError(
                f"Its grid ({get('gridType')}) is not rows of latitude and columns of longitude. "
                "Regrid it first, for example with `cdo remapcon`."
            )
        lat, lon = (eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes"))
        _GRIDS[grid] = lat[:: get("Ni", int)].copy(), lon[: get("Ni", int)].copy()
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
        grid=grid,
        offset=get("offset", int),
        attrs={"units": get("units"), "long_name": get("name"), "GRIB_stepType": step},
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
    return {"time": stamps.from_datetimes(np.where(days >= 1, start + (end - start) // 2, end))}


def _read(path: str, changed: int, offsets: Array, shape: tuple[int, int], key: Key) -> Array:
    eccodes = require("eccodes", "grib", "Reading GRIB")
    wanted, window = offsets[key[:-2]], key[-2:]
    values = np.full(wanted.shape + np.broadcast_to(0, shape)[window].shape, np.nan, np.float32)
    with Path(path).open("rb", buffering=0) as file:
        for slot in zip(*np.nonzero(wanted >= 0), strict=True):
            file.seek(wanted[slot])
            start = file.read(16)
            length = int.from_bytes(start[8:16] if start[7] == 2 else start[4:7])
            with _LOCK:
                handle = eccodes.codes_new_from_message(start + file.read(length - 16))
                try:
                    eccodes.codes_set(handle, "missingValue", _NO_VALUE)
                    field = eccodes.codes_get_values(handle).reshape(shape)[window]
                finally:
                    eccodes.codes_release(handle)
            values[slot] = np.where(field == _NO_VALUE, np.nan, field)
    return values

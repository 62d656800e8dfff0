"""GRIB 1 and 2. Fields are listed once, and cfgrib decodes each only when its values are needed."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError, require
from gridcast.io import stamps
from gridcast.io.axes import slots
from gridcast.io.request import Request, choose_variable

_LOCK = threading.Lock()
_BLOCK_VALUES = 500_000
_IN_ROWS = re.compile("regular_(ll|gg)|rotated_ll|lambert.*|polar_stereographic|mercator")
_KEYS = (
    "shortName", "typeOfLevel", "level:float", "stepType", "number", "dataDate", "dataTime",
    "indexingDate", "validityDate", "validityTime", "startStep:int", "md5GridSection",
)  # fmt: skip
# NOAA's index files name fields in their own way.
_NOAA_NAMES = {"TMP": "t", "UGRD": "u", "VGRD": "v", "SPFH": "q", "HGT": "gh", "RH": "r"}
_GRIDS: dict[str, dict[str, tuple[Any, Array]]] = {}


def read_grib(path: Path, request: Request) -> xr.DataArray:
    """One field: analyses along `time`, or seasonal forecasts along `issue` and `lead`."""
    with _stream(path) as stream:
        rows = [[at, *(field.get(key) for key in _KEYS)] for at, field in stream.items()]
        table = pd.DataFrame(rows, columns=["at", *(key.partition(":")[0] for key in _KEYS)])
        name, table = _one_field(table, request)
        first = stream[(positions := table["at"].tolist())[0]]
        attrs = {f"GRIB_{key}": first.get(key) for key in ("stepType", "centre", "dataType")}
        attrs |= {"units": first["units"], "long_name": first["name"]}
        grid, is_seasonal = _grid(first), first.get("stream") in ("msmm", "mmsa")
    if table["md5GridSection"].nunique() > 1:
        raise GridcastError(f"Its '{name}' fields lie on different grids. Use one grid.")
    # A lagged ensemble's members start on many days, and are indexed by the nominal start.
    lagged = table["indexingDate"].notna().all()
    start = (
        _moments(table["indexingDate"], 0) if lagged else _moments(table.dataDate, table.dataTime)
    )
    end = _moments(table["validityDate"], table["validityTime"])
    days = (end - start) / np.timedelta64(1, "D")
    if days.max() > 45 or is_seasonal:
        labels = {"issue": stamps.from_datetimes(start), "lead": np.round(days / 30.44) - 1}
    else:  # a mean over a day or a month is valid at its end, which may lie in the next month
        labels = {
            "time": stamps.from_datetimes(start + (end - start) / 2 if days.min() >= 1 else end)
        }
    if attrs["GRIB_stepType"] == "accum" and (days == 1).all() and not table["startStep"].any():
        attrs["units"] += "/day"
    if table["number"].nunique() > 1:
        labels["member"] = table["number"].to_numpy()
    if (levels := table["typeOfLevel"].iloc[0]).startswith("isobaric"):
        labels["level"] = table["level"].to_numpy() / (100 if levels == "isobaricInPa" else 1)
    order = slots(labels, name)
    space = xr.Coordinates(grid).sizes
    limit = order.dtype.itemsize * max(1, _BLOCK_VALUES // int(np.prod([*space.values()])))
    chunks = dask.array.core.normalize_chunks("auto", order.shape, limit, order.dtype)
    read = partial(_read, path.resolve(), positions, (*space.values(),))
    blocks = dask.array.from_array(order.to_numpy(), chunks)[..., None, None]
    values = blocks.map_blocks(read, chunks=(*chunks, *space.values()), meta=np.empty(0, "f4"))
    return xr.DataArray(values, {**order.coords, **grid}, (*labels, *space), name, attrs)


def read_map(path: Path, position: int) -> xr.DataArray:
    """The field at a position of a file, counting those that share a message, as (lat, lon)."""
    with _stream(path) as stream:
        for _, field in [*iter(stream.items())][position:]:
            grid = xr.Coordinates(_grid(field))
            return xr.DataArray(_values(field).reshape(*grid.sizes.values()), grid, [*grid.sizes])
    raise GridcastError(f"It has no field number {position + 1}.")


@contextmanager
def _stream(path: Path) -> Iterator[Any]:
    eccodes, cfgrib = (require(name, "grib", "Reading GRIB") for name in ("eccodes", "cfgrib"))
    try:
        with _LOCK:
            yield cfgrib.FileStream(str(path), errors="raise")
    except (eccodes.CodesInternalError, EOFError) as error:
        raise GridcastError(f"It is damaged or cut short ({error}). Download it again.") from error


def _grid(field: Any) -> dict[str, tuple[Any, Array]]:
    """A field's coordinates, which are kept since they are slow to decode."""
    if (key := field["md5GridSection"]) not in _GRIDS:
        if not _IN_ROWS.fullmatch(kind := field["gridType"]) or field["jPointsAreConsecutive"]:
            raise GridcastError(
                f"Its grid ({kind}) is not in rows and columns. "
                "Regrid it first, for example with `cdo remapcon`."
            )
        lat, lon = (
            np.reshape(field[key], (-1, field["Ni"])) for key in ("latitudes", "longitudes")
        )
        plain = {"lat": ("lat", lat[:, 0].copy()), "lon": ("lon", lon[0].copy())}
        maps = {"lat": (("y", "x"), lat), "lon": (("y", "x"), lon)}
        _GRIDS[key] = {**plain} if "regular" in kind else {**maps}
    return _GRIDS[key]


def _one_field(table: pd.DataFrame, request: Request) -> tuple[str, pd.DataFrame]:
    """Fields with one name are told apart by their kind of level and of time step."""
    heights = table["level"].map("{:g}".format).mask(table["typeOfLevel"].str.match("isobaric"), "")
    full = table["shortName"] + "_" + table["typeOfLevel"] + heights + "_" + table["stepType"]
    names = full.where(
        full.groupby(table["shortName"]).transform("nunique") > 1, table["shortName"]
    )
    if (name := _NOAA_NAMES.get(request.variable or "", "")) not in names.array:
        name = choose_variable(names.unique().tolist(), request, "field")
    return table["shortName"][names == name].iloc[0], table[names == name]


def _moments(dates: pd.Series, times: Any) -> Array:
    days = pd.to_datetime(dates.astype(int).astype(str), format="%Y%m%d").to_numpy("M8[m]")
    return days + np.asarray(times // 100 * 60 + times % 100, "m8[m]")


def _values(field: Any) -> Array:
    field["missingValue"] = 1e30
    values = np.asarray(field["values"], np.float32)
    return np.where(values > 1e29, np.nan, values)


def _read(path: Path, positions: list[Any], shape: tuple[int, ...], order: Array) -> Array:
    values = np.full((order.size, *shape), np.nan, np.float32)
    with _stream(path) as stream:
        for slot in np.flatnonzero(order >= 0):
            values[slot] = _values(stream[positions[order.flat[slot]]]).reshape(shape)
    return values.reshape(*order.shape[:-2], *shape)

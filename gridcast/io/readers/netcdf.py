"""NetCDF files and Zarr stores, which share the CF conventions."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.axes import axis_role, not_a_series
from gridcast.io.lazy import Key, deferred
from gridcast.io.request import Request
from gridcast.io.variables import choose_variable

# The C library is not thread-safe, and xarray may be writing with it at the same time.
_LOCK = NETCDF4_PYTHON_LOCK
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
_STALE = ("valid_range", "valid_min", "valid_max", "actual_range", "coordinates", "grid_mapping")
# Counts and errors that providers store beside the values.
_COMPANIONS = ("stn", "mae", "maea", "valid_yr_count", "crs", "spatial_ref", "area")


def read_netcdf(path: Path, request: Request) -> xr.DataArray:
    """One variable of a NetCDF file. The file is open only while something is read from it."""
    with _LOCK, netCDF4.Dataset(path) as file:
        if file.data_model.startswith("NETCDF3"):
            _check_whole(file, path)
        # The time of change is an argument so that dask tells a rewritten file from the old one.
        read = partial(_read_slices, str(path.resolve()), path.stat().st_mtime_ns)
        variables = {}
        for name, stored in file.variables.items():
            dtype = object if stored.dtype is str else stored.dtype
            variables[name] = deferred(stored.dimensions, stored.shape, partial(read, name), dtype)
            variables[name].attrs = stored.__dict__
            if isinstance(chunks := stored.chunking(), list):
                variables[name].encoding["chunks"] = chunks
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)

        def load(name: str) -> Array:
            return (
                _read_strings(path, name) if file[name].dtype is str else np.array(file[name][...])
            )

        return _choose(variables, load, file.__dict__, request)


def read_zarr(path: Path, request: Request) -> xr.DataArray:
    """One variable of a Zarr store."""
    store = xr.open_dataset(
        path.resolve(), engine="zarr", decode_cf=False, consolidated=False, cache=False
    )
    variables = {str(name): variable for name, variable in store.variables.items()}
    return _choose(variables, lambda name: variables[name].to_numpy(), store.attrs, request)


def _read_slices(path: str, changed: int, name: str, key: Key) -> Array:
    try:
        with _LOCK, netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            if file.data_model.startswith("NETCDF4"):  # one pass, so a cache would only take memory
                file[name].set_var_chunk_cache(size=2**20)
            return np.asarray(file[name][key])
    except (OSError, RuntimeError) as error:
        raise GridcastError(
            f"{path}: It is damaged or has gone ({error}). Download or copy it again."
        ) from error


def _read_strings(path: Path, name: str) -> Array:
    """Through a mapping of the file, which HDF5 takes for a different file.

    Reading strings through a second handle, as when the user also has the file open in xarray,
    makes the next opening crash the process (https://github.com/HDFGroup/hdf5/issues/5359).
    """
    with netCDF4.Dataset("mapped", memory=np.memmap(path, mode="r").data) as file:
        return np.array(file[name][...])


def _check_whole(file: Any, path: Path) -> None:
    """The library reads the lost end of a classic file as zeros, which would pass for drought."""

    def entry(name: str, value: Any) -> int:
        size = len(value.encode()) if isinstance(value, str) else np.asarray(value).nbytes
        return 12 + -(-len(name) // 4) * 4 + -(-size // 4) * 4

    least = 32 + sum(entry(name, "") - 4 for name in file.dimensions)
    for holder in (file, *file.variables.values()):
        least += sum(entry(*attribute) for attribute in holder.__dict__.items())
    for name, stored in file.variables.items():
        least += entry(name, "") + 16 + 4 * stored.ndim + int(stored.size) * stored.dtype.itemsize
    if (size := path.stat().st_size) < least:
        raise GridcastError(
            f"It is cut short: it has {size:,} bytes of at least {least:,}. Download it again."
        )


def _choose(
    variables: Mapping[str, xr.Variable],
    load: Callable[[str], Array],
    file_attrs: Mapping[str, Any],
    request: Request,
) -> xr.DataArray:
    name = choose_variable(_candidates(variables, request), request)
    stored = variables[name]
    coords = {}
    for other, variable in variables.items():
        dims = variable.dims[:-1] if variable.dtype == "S1" else variable.dims
        names_places = variable.attrs.get("cf_role") == "timeseries_id" or other == "station_name"
        if variable.size == 1 and axis_role(other, variable.attrs) == "issue":
            dims = tuple(dim for dim in dims if dim in stored.dims)  # CPC's start stands apart
        if other == name or not set(dims) <= set(stored.dims):
            continue
        if names_places or other in (*stored.dims, "area") or _is_axis(other, variable):
            values = _coordinate_values(load(other), variable.attrs)
            values = values if dims else values.reshape(())
            label = "place" if names_places and "place" not in variables else other
            coords[label] = xr.Variable(dims, values, _without(variable.attrs, _PACKING + _STALE))
    if "place" in coords and coords["place"].dims != ("place",):
        coords = {key: value for key, value in coords.items() if key not in coords["place"].dims}
    attrs = _without(stored.attrs, _PACKING + _STALE)
    if "season_months" in file_attrs:
        attrs.setdefault("season_months", file_attrs["season_months"])
    for other, coordinate in coords.items():
        bounds = coordinate.attrs.pop("bounds", f"{other}_bnds")
        is_time = (
            not request.static
            and other in stored.dims
            and axis_role(other, coordinate.attrs) == "time"
        )
        if is_time and bounds in variables and variables[bounds].shape == (coordinate.size, 2):
            units = {**coordinate.attrs, **variables[bounds].attrs}
            coords[other] = _dated_by_bounds(coordinate, load(bounds), units, attrs)
    if stored.dtype.kind in "iu" and "scale_factor" in stored.attrs:
        limits = np.iinfo(stored.dtype)
        # Files that declare a fill may pack their highest value into the highest integer.
        declared = any(key in stored.attrs for key in _PACKING[:2])
        ends = np.array([limits.min, limits.min + 1, -9999, -999, *[limits.max] * (not declared)])
        attrs["suspects"] = _unpack(ends, _without(stored.attrs, ("_Unsigned",))).tolist()
    for dim, length in zip(stored.dims, stored.encoding.get("chunks") or (), strict=False):
        if dim in coords and axis_role(dim, coords[dim].attrs) == "time":
            attrs["steps_stored_together"] = length
    dtype = np.float64 if stored.dtype == np.float64 else np.float32
    unpacked = deferred(stored.dims, stored.shape, partial(_read_unpacked, stored), dtype)
    return xr.DataArray(unpacked, coords, name=name).assign_attrs(attrs)


def _is_axis(name: str, variable: xr.Variable) -> bool:
    """Whether a variable that is no dimension still says where or when the values are."""
    role = axis_role(name, variable.attrs)
    if role in ("lat", "lon"):
        return variable.ndim <= 2
    if role == "time":
        return variable.ndim == 0 or " since " in str(variable.attrs.get("units"))
    return role is not None and (variable.ndim <= (role == "place") or variable.size == 1)


def _candidates(variables: Mapping[str, xr.Variable], request: Request) -> list[str]:
    names = [
        name
        for name, variable in variables.items()
        if variable.dtype.kind in "fiu"
        and variable.ndim
        and name not in variable.dims
        and not _is_axis(name, variable)
        and not name.endswith(("_bnds", "_bounds"))
    ]
    if request.variable is not None:
        return names
    names = [name for name in names if name not in _COMPANIONS] or names
    most = max((variables[name].ndim for name in names), default=0)
    return [name for name in names if variables[name].ndim == most]


def _coordinate_values(values: Array, attrs: Mapping[str, Any]) -> Array:
    if values.dtype == "S1":
        return np.char.strip(netCDF4.chartostring(values))
    if values.dtype.kind in "OST":
        return np.array(values.tolist()).astype(str)
    return _unpack(values, attrs) if "scale_factor" in attrs else values


def _dated_by_bounds(
    time: xr.Variable, bounds: Array, units: Mapping[str, Any], attrs: dict[str, Any]
) -> xr.Variable:
    """Models often stamp a month at its end, which is the next month's day 1; bounds settle it."""
    if "climatology" in time.attrs or not bounds.size or not (np.abs(bounds) < 1e19).all():
        return time
    edges = stamps.decode(bounds, units)
    own = stamps.decode(time.to_numpy(), time.attrs)
    if edges is None or own is None:
        return time
    months = round(float(np.median(edges[:, 1] - edges[:, 0])) / stamps.MONTH)
    if months > 12 and time.size == 1:
        raise not_a_series("it holds one map that stands for many years")
    if months > 12 or ((own < edges[:, 0] - stamps.MONTH) | (own > edges[:, 1] + stamps.DAY)).any():
        return time  # bounds left over from another axis
    if months > 1:
        attrs["season_months"] = months
        moments = (edges[:, 1] - 4 * stamps.DAY) // stamps.MONTH * stamps.MONTH
    else:
        moments = stamps.decode(bounds.mean(axis=1), units)
    return xr.Variable(time.dims, moments, {**time.attrs, "stamped": True})


def _read_unpacked(stored: xr.Variable, key: Key) -> Array:
    return _unpack(stored[key].to_numpy(), stored.attrs)


def _unpack(raw: Array, attrs: Mapping[str, Any]) -> Array:
    """Values with the declared fills masked. `valid_range` is too often wrong to be trusted."""
    fills = [fill for key in _PACKING[:2] for fill in np.atleast_1d(attrs.get(key, []))]
    precision = np.float64 if raw.dtype == np.float64 else np.float32
    signless = str(attrs.get("_Unsigned")).lower() == "true" and raw.dtype.kind == "i"
    values: Array = (raw.view(f"u{raw.itemsize}") if signless else raw).astype(precision)
    for fill in fills:
        with np.errstate(over="ignore"):
            number = np.float64(fill)
            values[(raw == number) | (raw == np.float32(number))] = np.nan
    if (scale := attrs.get("scale_factor", 1)) != 1:
        values *= scale
    if offset := attrs.get("add_offset", 0):
        values += offset
    return values


def _without(attrs: Mapping[Any, Any], keys: tuple[str, ...]) -> dict[Any, Any]:
    return {key: value for key, value in attrs.items() if key not in keys}

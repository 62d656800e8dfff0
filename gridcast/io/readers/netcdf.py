"""NetCDF files and Zarr stores, which share the CF conventions. xarray unpacks the values."""

import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import NetCDF4DataStore

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.axes import axis_role, not_a_series
from gridcast.io.request import Request, choose_variable, meaning

_FILL_KEYS = ("_FillValue", "missing_value")


def read_netcdf(path: Path, request: Request) -> xr.DataArray:
    """One variable of a NetCDF file. The file is open only while something is read from it."""
    store = NetCDF4DataStore.open(str(path.resolve()))
    try:
        file = store.ds
        if not file.variables and len(file.groups) == 1:  # as in IMERG
            _close(store)
            store = NetCDF4DataStore.open(str(path.resolve()), group=next(iter(file.groups)))
            file = store.ds
        with store.lock:
            if file.data_model.startswith("NETCDF3"):
                _check_whole(file, path)
            texts = [name for name, stored in file.variables.items() if stored.dtype is str]
            strings = {name: _read_strings(path, name) for name in texts}
        data = _choose(_opened(store, drop_variables=texts).assign(strings), request)
        data.attrs["close"] = partial(_close, store)
        return data
    finally:
        _close(store)


def read_zarr(path: Path, request: Request) -> xr.DataArray:
    """One variable of a Zarr store."""
    return _choose(_opened(path.resolve(), engine="zarr", consolidated=False), request)


def _opened(source: Any, **options: Any) -> xr.Dataset:
    """Times stay numbers, since xarray cannot read `months since` in most calendars."""
    options |= dict.fromkeys(("decode_times", "decode_timedelta", "decode_coords"), False)
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.open_dataset(source, cache=False, create_default_indexes=False, **options)


def _close(store: NetCDF4DataStore) -> None:
    with store.lock:  # the C library is not thread-safe
        store.close(needs_lock=False)


def _read_strings(path: Path, name: str) -> xr.Variable:
    """Through a mapping of the file, which HDF5 takes for a different file.

    Reading strings through a second handle, as when the user also has the file open in xarray,
    makes the next opening crash the process (https://github.com/HDFGroup/hdf5/issues/5359).
    """
    with netCDF4.Dataset("mapped", memory=np.memmap(path, mode="r").data) as file:
        return xr.Variable(file[name].dimensions, np.array(file[name][...]), file[name].__dict__)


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


def _choose(file: xr.Dataset, request: Request) -> xr.DataArray:
    variables = {str(name): variable for name, variable in file.variables.items()}
    name = choose_variable(_candidates(variables, request), request)
    stored = variables[name]
    attrs = {**stored.attrs, **_packing(stored), "about": f"{file.attrs} {list(variables)}"}
    if "season_months" in file.attrs:
        attrs.setdefault("season_months", file.attrs["season_months"])
    if "Units" in attrs:
        attrs.setdefault("units", attrs["Units"])
    mappings = (one.attrs for one in variables.values() if "grid_mapping_name" in one.attrs)
    mapping = getattr(variables.get(attrs.get("grid_mapping", "")), "attrs", next(mappings, {}))
    projection = mapping.get("grid_mapping_name", "latitude_longitude") != "latitude_longitude"
    if projection or "PROJ" in mapping.get("crs_wkt", ""):
        attrs["mapping"] = dict(mapping)
    coords, chunks = {}, stored.encoding.get("preferred_chunks", {})
    for other, variable in variables.items():
        role = axis_role(other, variable.attrs)
        if role == "issue" and variable.size == 1 and other not in stored.dims:
            variable = variable.squeeze()  # CPC's start is no axis of the values
        names_places = variable.attrs.get("cf_role") == "timeseries_id" or other == "station_name"
        is_label = names_places or other in (*stored.dims, "area") or _is_axis(other, variable)
        if other == name or not is_label or not set(variable.dims) <= set(stored.dims):
            continue
        if variable.ndim == 3:  # WRF repeats its latitudes at every step
            variable = variable[0]
        elif variable.dtype.kind in "OST":
            text = np.char.strip(np.array(variable.to_numpy().tolist()).astype(str))
            variable = xr.Variable(variable.dims, text, variable.attrs)
        elif variable.ndim < 2:
            variable = variable.compute()
        if role == "time" and other in stored.dims and not request.static:
            edges = variables.get(variable.attrs.get("bounds", f"{other}_bnds"))
            if edges is not None and edges.shape == (variable.size, 2):
                units = {**variable.attrs, **edges.attrs}
                variable = _dated_by_bounds(variable, edges.to_numpy(), units, attrs)
            attrs["steps_stored_together"] = chunks.get(other, 1)
        coords["place" if names_places and "place" not in variables else other] = variable
    if "place" in coords and coords["place"].dims != ("place",):
        coords = {key: value for key, value in coords.items() if key not in coords["place"].dims}
    return xr.DataArray(stored, xr.Coordinates(coords, indexes={}), name=name, attrs=attrs)


def _packing(stored: xr.Variable) -> dict[str, Any]:
    """The fills that unpacking may have missed, and the precision that the file has."""
    packing = stored.encoding
    raw = np.dtype(packing.get("dtype", stored.dtype))
    fills = [packing[key] for key in _FILL_KEYS if packing.get(key) is not None]
    found: dict[str, Any] = {"precision": np.float64 if raw == np.float64 else np.float32}
    if raw.kind in "iu" and "scale_factor" in packing:
        # Files that declare a fill may pack their highest value into the highest integer.
        ends = [np.iinfo(raw).min, np.iinfo(raw).min + 1, -9999, -999, np.iinfo(raw).max]
        unpacked = np.array(ends[: 4 if fills else 5], stored.dtype) * packing["scale_factor"]
        found["suspects"] = (unpacked + packing.get("add_offset", 0)).tolist()
    elif fills:  # given in another precision than the values, or as text
        found["declared"] = [fill for fill in np.hstack(fills).astype(float) if abs(fill) > 0]
    return found


def _is_axis(name: str, variable: xr.Variable) -> bool:
    """Whether a variable that is no dimension still says where or when the values are."""
    role = axis_role(name, variable.attrs)
    if role in ("lat", "lon"):
        return variable.ndim <= 3
    if role == "time":
        return not variable.ndim or name == "Times" or " since " in str(variable.attrs.get("units"))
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
    wanted = request.quantity.name if request.quantity else None
    main = [name for name in names if meaning(name) != "helper" and name not in ("crs", "area")]
    most = max((variables[name].ndim for name in main), default=0)
    return [one for one in main if variables[one].ndim == most or meaning(one) == wanted] or names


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

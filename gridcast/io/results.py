"""CF-compliant NetCDF results, written whole or a tile at a time."""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

_AXES = {
    "lat": {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"},
    "time": {"standard_name": "time", "long_name": "first day of the window's last month"},
    "year": {"long_name": "year in which the season ends"},
    "lead": {"long_name": "months from the issue month to the season's last month"},
    "month": {"long_name": "calendar month in which the window ends"},
}
_TIME = {"units": "days since 1800-01-01", "calendar": "proleptic_gregorian", "dtype": "f8"}


def prepared(data: xr.Dataset) -> xr.Dataset:
    """The data with CF's attributes and encodings on its axes."""
    data = data.copy()
    for name, coordinate in data.coords.items():
        coordinate.attrs = dict(_AXES.get(str(name), {"long_name": str(name)} | coordinate.attrs))
        coordinate.encoding = {"_FillValue": None} | (_TIME if name == "time" else {})
        if name in ("year", "lead", "month"):
            coordinate.encoding["dtype"] = "i4"
        if coordinate.dtype.kind in "OUT":
            # CDO refuses NetCDF-4 strings, and the NetCDF library can crash when a file that has
            # them is opened twice, as it often is in a notebook.
            coordinate.encoding = {"dtype": "S1", "char_dim_name": f"{name}_characters"}
    return data


def write_netcdf(data: xr.Dataset, path: Path) -> None:
    data = prepared(data)
    for variable in data.data_vars.values():
        if variable.ndim and variable.dtype.kind in "fi":
            variable.encoding |= {"zlib": True, "complevel": 1}
    path.parent.mkdir(exist_ok=True)
    with disk_errors(path):
        data.to_netcdf(path, engine="netcdf4")


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Report the NetCDF library's failures as the disk errors that they are."""
    try:
        yield
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        raise OSError(
            f"{path.name} could not be written ({error}). If the disk is full, make room and run "
            "again: finished work is kept."
        ) from error


@contextmanager
def safe_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back while xarray is at a file.

    Interrupted there, it can keep one of its locks, and then waits for ever to close the file.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    retries: list[threading.Timer] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        modules = (one.f_globals.get("__name__", "") for one, _ in traceback.walk_stack(frame))
        if not any(module.startswith("xarray.backends") for module in modules):
            raise KeyboardInterrupt
        retries.append(threading.Timer(0.01, _thread.interrupt_main))
        retries[-1].start()

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for retry in retries:
            retry.cancel()
    if retries:
        raise KeyboardInterrupt


class TileWriter:
    """A file whose variables arrive in parts. What never arrives is NaN, or zero for integers."""

    def __init__(self, file: Any, chunks: Mapping[str, int], labels: str, packed: bool) -> None:
        self._file, self._chunks, self._labels, self._packed = file, chunks, labels, packed

    def write(self, part: Mapping[Any, Any], window: Mapping[str, slice]) -> None:
        """Put variables, each an xarray object or the arguments of one, in a window of the file."""
        for name, given in part.items():
            values = xr.as_variable(given)
            if name not in self._file.variables:
                self._create(name, values)
            where = tuple(window.get(str(dim), slice(None)) for dim in values.dims)
            self._file[name][where] = values.to_numpy()

    def fill(self, name: str, values: Any, window: Mapping[str, slice]) -> None:
        """Put values in the blanks of a window of a variable that has been written."""
        variable = self._file[name]
        where = tuple(window.get(dim, slice(None)) for dim in variable.dimensions)
        variable[where] = np.fmax(np.ma.filled(variable[where], np.nan), values)

    def _create(self, name: str, values: xr.Variable) -> None:
        sizes = {dim: len(self._file.dimensions[dim]) for dim in values.dims}
        is_float = values.dtype.kind == "f"
        variable = self._file.createVariable(
            name,
            "f4" if is_float else values.dtype,
            values.dims,
            zlib=self._packed,
            complevel=1,
            chunksizes=[min(self._chunks.get(str(dim), n), n) for dim, n in sizes.items()],
            fill_value=np.float32("nan") if is_float else None,
            chunk_cache=1,  # chunks are written whole, so a cache would only hold memory
        )
        on_places = {"coordinates": self._labels} if self._labels and "place" in sizes else {}
        variable.setncatts(values.attrs | on_places)
        if not is_float:
            variable[...] = 0


@contextmanager
def tile_writer(
    path: Path, header: xr.Dataset, chunks: Mapping[str, int], packed: bool = True
) -> Iterator[TileWriter]:
    """Start a file with the coordinates and attributes of `header`."""
    write_netcdf(header, path)
    labels = " ".join(str(name) for name in header.coords if name not in header.dims)
    with disk_errors(path), netCDF4.Dataset(path, "a") as file:
        for dim, size in header.sizes.items():
            if dim not in file.dimensions:
                file.createDimension(str(dim), size)
        yield TileWriter(file, chunks, labels, packed)

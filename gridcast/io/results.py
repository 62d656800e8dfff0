"""CF-compliant NetCDF results."""

import _thread
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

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

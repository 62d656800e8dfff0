"""Reading and regridding, beside their peers: `python -m benchmarks.reading [PART ...]`.

All data is synthetic. The global files take about 1.5 GB of temporary disk space.
"""

import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dask
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.timing import cpu_seconds
from gridcast.grid.regrid import regrid
from gridcast.io.open import open_data

PAKISTAN = (60, 78, 23, 38)
RANDOM = np.random.default_rng(0)

# A process of its own, so that the peak belongs to this job alone. Linux only.
MEASURE = """
import re, sys
from pathlib import Path
from gridcast.io.open import open_data
def status(file, key): return int(re.search(key + r":\\s+(\\d+)", Path(file).read_text())[1])
open_data(sys.argv[1], box=(0, 1, 0, 1))[0].compute()
before = status("/proc/self/io", "rchar")
rain = open_data(sys.argv[1], quantity="precipitation", box=eval(sys.argv[2]))
eval(sys.argv[3]).compute(num_workers=2)
print(status("/proc/self/status", "VmHWM") * 1024 / 1e6)
print((status("/proc/self/io", "rchar") - before) / 1e6)
"""


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    own, peer = cpu_seconds(ours), cpu_seconds(theirs)
    print(f"  {name:44}{own:6.2f} s, peer {peer:5.2f} s, ratio {own / peer:4.1f}")


def long_table(stations: int, steps: int, step: str) -> pd.DataFrame:
    dates = pd.date_range("1901-01-01", periods=steps, freq=step).astype(str)
    return pd.DataFrame(
        {
            "station": np.repeat([f"Gauge {number}" for number in range(stations)], steps),
            "date": np.tile(dates, stations),
            "rain": RANDOM.gamma(0.3, {"MS": 100, "D": 10, "h": 0.5}[step], stations * steps).round(
                1
            ),
        }
    )


def tables(folder: Path) -> None:
    monthly, daily = long_table(1000, 1000, "MS"), long_table(50, 20_000, "D")
    days = pd.to_datetime(daily["date"]).dt
    parts = daily.assign(year=days.year, month=days.month, day=days.day).drop(columns="date")
    day_first = np.tile(days.date[:20_000].map(lambda day: f"{day:%d/%m/%Y}"), 50)
    european = {"sep": ";", "decimal": ","}
    cases = {
        "monthly, 1,000 stations": (monthly, {}),
        "monthly, with positions": (monthly.assign(lat=31.5, lon=74.25, tmax=30.5), {}),
        "daily, 50 stations": (daily, {}),
        "daily, year, month and day columns": (parts, {}),
        "daily, 31/01/1990 and decimal commas": (daily.assign(date=day_first), european),
        "hourly, one station": (long_table(1, 1_000_000, "h").drop(columns="station"), {}),
    }
    print("A million rows: CPU time against pandas.read_csv")
    for name, (table, options) in cases.items():
        table.to_csv(path := folder / "table.csv", index=False, **options)
        ours = partial(open_data, path, quantity="precipitation")
        compare(name, ours, partial(pd.read_csv, path, **options))


def write_globe(path: Path, compressed: bool) -> None:
    """80 years at 0.5 degrees, stored a map at a time as providers do."""
    with netCDF4.Dataset(path, "w") as file:
        axes = {
            "time": np.arange(960) + 0.5,
            "lat": np.arange(89.75, -90, -0.5),
            "lon": np.arange(0.25, 360, 0.5),
        }
        for name, values in axes.items():
            file.createDimension(name, values.size)
            file.createVariable(name, "f8", name)[:] = values
        file["time"].units = "months since 1946-01-01"
        layout = {"zlib": True, "complevel": 1, "chunksizes": (1, 360, 720)} if compressed else {}
        rain = file.createVariable("precip", "f4", tuple(axes), **layout)
        rain.units = "mm/day"
        values = RANDOM.gamma(1, 2, (360, 720)).round(1)
        values[:, 200:] = np.nan  # sea
        for month in range(960):
            rain[month] = values


def window(path: Path) -> xr.DataArray:
    return open_data(path, quantity="precipitation", box=PAKISTAN).compute()


def plain_window(path: Path) -> xr.DataArray:
    with xr.open_dataset(path, decode_times=False) as file:
        return file["precip"].sel(lon=slice(60, 78), lat=slice(38, 23)).load()


def grids(folder: Path) -> None:
    for compressed in (False, True):
        write_globe(path := folder / "globe.nc", compressed)
        kind = "compressed" if compressed else "plain"
        print(f"Global 0.5 degrees, 80 years, {kind}, {path.stat().st_size / 1e6:.0f} MB")
        for name, box, job in (
            ("Pakistan", PAKISTAN, "rain"),
            ("ten rows over all time, no box", None, "rain[:, 240:250]"),
        ):
            command = [sys.executable, "-c", MEASURE, str(path), str(box), job]
            peak, read = map(float, subprocess.check_output(command).split())
            print(f"  {name:44}peak {peak:4.0f} MB, {read:4.0f} MB read")
        compare(
            "Pakistan, against xarray's .sel", partial(window, path), partial(plain_window, path)
        )


def many_files(folder: Path) -> None:
    axes = {"lat": np.arange(-88.0, 89, 2), "lon": np.arange(0.0, 360, 2)}
    for month in pd.date_range("1990-01-01", periods=240, freq="MS"):
        values = RANDOM.normal(20, 5, (1, 89, 180)).astype("float32")
        field = xr.DataArray(values, {"time": [month], **axes}, name="sst")
        field.to_netcdf(folder / f"sst.{month:%Y%m}.nc")
    pattern = str(folder / "sst.*.nc")
    print("240 files of one month")
    compare(
        "against xarray.open_mfdataset",
        lambda: open_data(pattern).compute(),
        lambda: xr.open_mfdataset(pattern).compute(),
    )


def regridding(folder: Path) -> None:
    def grid(step: float, months: int) -> xr.DataArray:
        axes = {"lat": np.arange(20, 40, step), "lon": np.arange(60, 80, step)}
        values = RANDOM.gamma(1, 50, (months, *map(len, axes.values()))).astype("float32")
        return xr.DataArray(values, axes, ("time", "lat", "lon"))

    coarse, fine = grid(0.5, 960), grid(0.1, 1)
    print("80 years from 0.5 to 0.1 degrees")
    compare(
        "bilinear, against xarray's .interp",
        lambda: regrid(coarse, fine),
        lambda: coarse.interp(lat=fine.lat, lon=fine.lon),
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary, dask.config.set(scheduler="sync"):
        for part in (tables, grids, many_files, regridding):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(Path(temporary))

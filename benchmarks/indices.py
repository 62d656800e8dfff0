"""CPU time of the public index functions beside climate-indices, xclim and a scipy.stats loop.

The data is synthetic: 828 months of seasonal gamma rain, from desert to wet tropics. Slow peers run
on a sample of the cells, and their time is scaled up.
"""

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats

from benchmarks.timing import cpu_seconds
from gridcast.indices.evapotranspiration import pet
from gridcast.indices.standard import edi, spei, spi, spti

FIRST, LAST = 1948, 2016
GRIDS = ((479, 3), (100, 200))

# The same families as gridcast's search, with the same parameters held fixed.
SCIPY_FAMILIES = [
    *((getattr(stats, name), {"floc": 0}) for name in
      ("gamma", "weibull_min", "lognorm", "invgamma")),
    *((getattr(stats, name), {}) for name in
      ("fisk", "pearson3", "norm", "logistic", "laplace", "gumbel_r", "genextreme", "weibull_min",
       "lognorm", "beta", "johnsonsb", "johnsonsu")),
]  # fmt: skip

FIRST_CALL = """
import time, numpy, pandas, xarray
from gridcast.indices.standard import spei, spi
months = pandas.date_range("1981", periods=360, freq="MS")
rain = xarray.DataArray(numpy.random.default_rng(0).gamma(2, 30, 360), {"time": months})
start = time.process_time()
spi(rain), spei(rain, rain / 2)
print(time.process_time() - start)
"""

GLOBE = """
import resource, time, gridcast
rain, warmth = (gridcast.open_data("in.nc", q, q) for q in ("precipitation", "temperature"))
gridcast.spei(rain, gridcast.pet(warmth)).to_netcdf("out.nc")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"{time.process_time():.0f} s of CPU, at most {peak:.2f} GiB")
"""


def climate(lats: int, lons: int) -> tuple[xr.DataArray, xr.DataArray]:
    """Synthetic rain and temperature."""
    random = np.random.default_rng(lats)
    time = pd.date_range(f"{FIRST}-01", f"{LAST}-12", freq="MS")
    coords = {"time": time, "lat": np.linspace(5, 45, lats), "lon": np.linspace(60, 80, lons)}
    season = np.cos(2 * np.pi * (time.month.to_numpy() - 7) / 12)[:, None, None]
    size = (len(time), lats, lons)
    shape = random.uniform(0.5, 5, size[1:])
    rain = random.gamma(shape, (1 + 0.8 * season) * random.uniform(2, 50, size[1:]), size)
    warmth = 15 + 10 * season + random.normal(0, 1.5, size)
    return (
        xr.DataArray(rain, coords, attrs={"units": "mm"}),
        xr.DataArray(warmth, coords, attrs={"units": "degC"}),
    )


def report(job: str, ours: float, peer: str, theirs: float, note: str = "") -> None:
    print(f"  {job:18}{ours:8.3f} s  {peer:18}{theirs:10.3f} s {theirs / ours:8.1f}x  {note}")


def against(
    job: str, ours: Callable[[], xr.DataArray], name: str, peer: Callable[[], object]
) -> float:
    results = []
    theirs = cpu_seconds(lambda: results.append(peer()), 1)
    mine = ours().to_numpy()
    difference = np.nanmax(abs(mine - np.reshape(results.pop(), mine.shape)))
    if theirs < 2:
        theirs = cpu_seconds(peer, 5)
    seconds = cpu_seconds(ours, 5)
    report(job, seconds, name, theirs, f"largest difference {difference:.0e}")
    return seconds


def numpy_edi(rain: np.ndarray) -> np.ndarray:
    effective = signal.lfilter(np.cumsum(1 / np.arange(12, 0, -1))[::-1], 1, rain, axis=0)
    effective[:11] = np.nan
    by_year = effective.reshape(-1, 12, *rain.shape[1:])
    return (by_year - np.nanmean(by_year, axis=0)) / np.nanstd(by_year, axis=0, ddof=1)


def scipy_search(sample: np.ndarray) -> int:
    scores = []
    for family, fixed in SCIPY_FAMILIES:
        fitted = family.fit(sample, **fixed)
        free = len(fitted) - len(fixed)
        scores.append(free * np.log(len(sample)) + 2 * family.nnlf(fitted, sample))
    return int(np.nanargmin(scores))


def compare(lats: int, lons: int) -> None:
    import xclim.compute
    from climate_indices import compute, eto, indices

    rain, warmth = climate(lats, lons)
    demand, cells = pet(warmth), lats * lons
    years, monthly = (FIRST, FIRST, LAST), compute.Periodicity.monthly
    print(f"{cells} cells, {rain.sizes['time']} months")

    times = {}
    for ours, theirs in (("gamma", "gamma"), ("pearson3", "pearson")):
        peer = partial(indices.spi, rain.values, 6, indices.Distribution[theirs], *years, monthly)
        job = partial(spi, rain, 6, distribution=ours)
        times[ours] = against(f"SPI-6 {ours}", job, "climate-indices", peer)
    logistic = indices.Distribution.loglogistic
    peer = partial(indices.spei, rain.values, demand.values, 6, logistic, monthly, *years)
    times["spei"] = against("SPEI-6", partial(spei, rain, demand, 6), "climate-indices", peer)

    few = {"lat": slice(16), "lon": slice(3)}
    rate, balance = (x[few].assign_attrs(units="mm/month") for x in (rain, rain - demand))
    peer = partial(
        xclim.compute.standardized_precipitation_index, rate, None, 6, "gamma", "APP", {"floc": 0}
    )
    report("SPI-6 gamma", times["gamma"], "xclim", cpu_seconds(peer, 2) * cells / 48, "48 cells")
    peer = partial(
        xclim.compute.standardized_precipitation_evapotranspiration_index,
        balance, None, 6, "fisk", "APP", {"floc": -2000},
    )  # fmt: skip
    report("SPEI-6", times["spei"], "xclim", cpu_seconds(peer, 2) * cells / 48, "48 cells")

    latitude = np.broadcast_to(rain["lat"].values[:, None], (lats, lons))
    peer = partial(
        eto.eto_thornthwaite, warmth.values.copy(), latitude, FIRST, spatial_time_major=True
    )
    against("Thornthwaite PET", partial(pet, warmth), "climate-indices", peer)
    against("EDI-12", partial(edi, rain), "scipy and numpy", partial(numpy_edi, rain.values))
    totals = (rain / (10 + warmth))[:, 0, 0].rolling(time=6).sum().values.reshape(-1, 12)[1:]
    loop = cpu_seconds(lambda: [scipy_search(totals[:, month]) for month in (0, 4, 8)], 1)
    ours = cpu_seconds(partial(spti, rain, warmth, 6), 1)
    report("SPTI-6, 16 families", ours, "scipy.stats loop", loop * 4 * cells, "3 samples")


def stream_the_globe() -> None:
    """Peak memory of SPEI-6 from file to file, at 0.5 degrees for 75 years. Needs 3 GB of disk."""
    time = pd.date_range("1950", periods=900, freq="MS")
    coords = {"time": time, "lat": np.arange(-89.75, 90, 0.5), "lon": np.arange(0.25, 360, 0.5)}
    noise = dask.array.random.default_rng(0).random(
        (900, 360, 720), np.float32, chunks=(30, -1, -1)
    )
    variables = {
        "precipitation": (list(coords), 200 * noise**2, {"units": "mm"}),
        "temperature": (list(coords), 977 * noise % 30 + 270, {"units": "K"}),
    }
    with tempfile.TemporaryDirectory() as folder:
        by_month = {name: {"chunksizes": (1, 360, 720)} for name in variables}
        xr.Dataset(variables, coords).to_netcdf(f"{folder}/in.nc", encoding=by_month)
        subprocess.run([sys.executable, "-c", GLOBE], cwd=folder, check=True)


def main() -> None:
    if sys.argv[1:] == ["globe"]:
        return stream_the_globe()
    os.environ["CLIMATE_INDICES_LOG_LEVEL"] = "ERROR"
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for grid in GRIDS:
        compare(*grid)
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty}
        seconds = subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)
    print(f"Compiling SPI and SPEI on first use: {float(seconds):.1f} s")


if __name__ == "__main__":
    main()

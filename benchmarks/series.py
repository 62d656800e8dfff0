"""Verification, the ARIMA search and a whole station, each beside its peer. Inputs are synthetic.

python -m benchmarks.series [verify] [arima] [station]
"""

import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from typing import Any

import dask
import numpy as np
import xarray as xr

from benchmarks.timing import cpu_seconds
from gridcast.indices.standard import spi
from tests.series.stations import station
from tests.verification.hindcasts import STANDARD, hindcast_of


def _library_scores(hindcast: xr.Dataset) -> None:
    """Three scores by cell, without pooling, intervals or significance."""
    import xskillscore

    outcome = STANDARD.classify(hindcast["observed"])
    one_hot = xr.concat([outcome == k for k in range(4)], hindcast["category"])
    drought, chance = xr.broadcast(outcome > 0, (1 - hindcast["probability"].isel(category=0)))
    xskillscore.rps(one_hot, hindcast["probability"], None, "year", input_distributions="p")
    xskillscore.brier_score(drought, chance, dim="year")
    xskillscore.roc(drought, chance, np.linspace(0, 1, 11), dim="year")


def verify() -> None:
    from gridcast.verification.verify import verify

    models = {f"model {number}": number / 15 for number in range(9)} | {"esp": 0.3, "trend": 0.4}
    for cells in (36, 1440):
        hindcast = hindcast_of(models, {"place": cells}, years=60, seasons=2, leads=3)
        ours, peer = (cpu_seconds(partial(job, hindcast), 2) for job in (verify, _library_scores))
        print(f"verify, {cells} cells: {ours:.1f} s; xskillscore, three scores: {peer / ours:.1f}x")
    chunk = hindcast.isel(place=slice(360)).drop_vars("place").chunk()
    for copies in (4, 16):
        lazy = xr.concat([chunk + 1e-9 * copy for copy in range(copies)], "place")
        tracemalloc.start()
        verify(lazy)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"verify, {lazy.nbytes / 1e6:.0f} MB in {copies} chunks: peak {peak / 1e6:.0f} MB")


def _timed(job: Any) -> tuple[Any, float]:
    found = []
    seconds = cpu_seconds(lambda: found.append(job()), 1)
    return found[0], seconds


def arima() -> None:
    import pmdarima

    from gridcast.series.sarima import fit_sarima

    fit_sarima(np.random.default_rng(0).normal(size=40))  # compiles
    for years, scale in ((25, 0), (25, 1), (30, 6), (65, 3)):
        rain = station(years, seed=years + scale, pull=0.5)[0]
        y = (spi(rain, scale) if scale else rain).dropna("time").to_numpy()
        ours, seconds = _timed(partial(fit_sarima, y))
        peer, slower = _timed(partial(pmdarima.auto_arima, y, m=12, information_criterion="aicc"))
        print(
            f"{years} years of {f'SPI-{scale}' if scale else 'rain'}: {ours}, "
            f"AICc {ours.filtered(y).aicc:.1f}, {seconds:.1f} s; "
            f"pmdarima:{peer}, AICc {peer.aicc():.1f}, {slower / seconds:.1f}x"
        )


def whole_station() -> None:
    from gridcast.series.forecast import forecast_series

    for years, horizon in ((65, 6), (65, 36), (120, 6)):
        with tempfile.TemporaryDirectory() as out:
            job = partial(forecast_series, station(years)[0], horizon=horizon, out=out)
            print(f"Every model, {years} years, horizon {horizon}: {cpu_seconds(job, 1):.1f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {"verify": verify, "arima": arima, "station": whole_station}
    with dask.config.set(scheduler="synchronous"):
        for name in sys.argv[1:] or parts:
            parts[name]()

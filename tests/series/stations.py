"""Synthetic stations."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats


def station(years=30, seed=0, pull=0.0):
    """Monsoon rain from 1971, and an ocean index that shifts the next month's rain by `pull`."""
    random = np.random.default_rng(seed)
    time = pd.date_range("1971-01", periods=12 * years, freq="MS")
    ocean = signal.lfilter([0.8], [1, -0.6], random.normal(size=len(time) + 1))
    wetness = pull * ocean[:-1] + np.sqrt(1 - pull**2) * random.normal(size=len(time))
    usual = 15 + 90 * np.exp(-(((time.month.to_numpy() - 7.5) / 1.5) ** 2))
    rain = stats.gamma.ppf(stats.norm.cdf(wetness), 2) * usual / 2
    return xr.DataArray(rain, {"time": time}), xr.DataArray(ocean[1:], {"time": time})

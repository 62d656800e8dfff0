"""Automatic seasonal ARIMA: a full search of the orders, with statsmodels running the winner."""

import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import leastsq

from gridcast.conventions import Array
from gridcast.errors import GridcastError, require
from gridcast.kernels.arma import innovations, polynomial, root_limits

_HIGHEST = (5, 5, 2, 2)
"""p, q, P and Q, as in Hyndman and Khandakar (2008)."""
_STRONG_SEASON = 0.64
_SAMPLES_PER_PARAMETER = 10
_FINALISTS = 10
_EDGE = 0.98


@dataclass(frozen=True)
class _Trial:
    orders: tuple[int, ...]
    free: Array
    variance: float
    aicc: float


@dataclass(frozen=True)
class Sarima:
    """A fitted model. `parameters` are those of statsmodels' SARIMAX, without the variance."""

    order: tuple[int, int, int]
    seasonal_order: tuple[int, int, int, int]
    constant: bool
    parameters: Array

    def __str__(self) -> str:
        *seasonal, period = self.seasonal_order
        by_season = "({},{},{})[{}]".format(*seasonal, period) if any(seasonal) else ""
        return (
            "ARIMA({},{},{})".format(*self.order) + by_season + " with a constant" * self.constant
        )

    def filtered(self, values: Array) -> Any:
        """statsmodels' results for these values, which may have gaps: `aicc`, `summary()`, ..."""
        sarimax = require("statsmodels.tsa.statespace.sarimax", "series", "The model 'sarima'")
        trend = "c" if self.constant else "n"
        model = sarimax.SARIMAX(
            values, None, self.order, self.seasonal_order, trend, concentrate_scale=True
        )
        return model.filter(self.parameters, cov_type="none")

    def forecasts(self, values: Array, horizon: int) -> Array:
        """(origin, horizon) from every step of `values`, each using that step and earlier ones."""
        run = self.filtered(values).filter_results
        state, ahead = run.predicted_state[:, 1:], []
        for _ in range(horizon):
            ahead.append(run.design[0, :, 0] @ state)
            state = run.transition[:, :, 0] @ state + run.state_intercept[:, -1:]
        return np.array(ahead).T


def fit_sarima(values: Array, period: int = 12) -> Sarima:
    """The model with the lowest AICc among all orders up to (5, d, 5)(2, D, 2).

    The series is differenced by season if its mean cycle explains most of its variance, and then
    until the KPSS test finds it stationary. The search closes up any gaps.
    """
    y, d, seasonal_d = _stationary(np.asarray(values, float), period)
    scale = y.std()
    y, may_have_mean = y / scale, d + seasonal_d < 2
    centre = y.mean() if d + seasonal_d == 0 else 0.0
    highest = _HIGHEST if period > 1 else (*_HIGHEST[:2], 0, 0)

    # Each model starts from the best of those that it extends, so it can only fit better.
    trials: dict[tuple[int, ...], _Trial] = {}
    for orders in itertools.product(*(range(top + 1) for top in highest)):
        if sum(orders) * _SAMPLES_PER_PARAMETER > len(y):
            continue
        start, least = np.zeros(0), np.inf
        for part in np.flatnonzero(orders):
            smaller = trials[tuple(order - int(i == part) for i, order in enumerate(orders))]
            if smaller.variance < least:
                start = np.insert(smaller.free, sum(orders[: part + 1]) - 1, 0)
                least = smaller.variance
        trials[orders] = _fitted(y - centre, orders, period, [start, 0 * start], 1e-5)

    means = [[], [y.mean()]] if may_have_mean else [[]]
    finalists = sorted(filter(_sound, trials.values()), key=lambda trial: trial.aicc)[:_FINALISTS]
    polished = (
        _fitted(y, trial.orders, period, [np.r_[trial.free, mean]], 1e-9)
        for trial, mean in itertools.product(finalists, means)
    )
    best = min(polished, key=lambda trial: trial.aicc)

    *parts, mean = np.split(best.free, np.cumsum(best.orders))
    ar, ma, seasonal_ar, seasonal_ma = map(polynomial, parts, root_limits(period))
    intercept = mean * scale * ar.sum() * seasonal_ar.sum()
    terms = np.r_[-ar[1:], ma[1:], -seasonal_ar[1:], seasonal_ma[1:]]
    p, q, seasonal_p, seasonal_q = best.orders
    return Sarima(
        (p, d, q),
        (seasonal_p, seasonal_d, seasonal_q, period if period > 1 else 0),
        bool(mean.size),
        np.r_[intercept, terms],
    )


def _sound(trial: _Trial) -> bool:
    """False if seasonal AR and MA terms nearly cancel, and leave a notch at the annual cycle.

    An index has each calendar month's mean removed. Such a model fits that, and forecasts badly.
    """
    *_, ar, ma = np.split(trial.free, np.cumsum(trial.orders)[:-1])
    if not (ar.size and ma.size):
        return True
    *_, ar_limit, ma_limit = root_limits(12)
    ar, ma = polynomial(ar, ar_limit), polynomial(ma, ma_limit)
    return bool(ma.sum() > ar.sum() or np.abs(np.roots(ma)).max() < _EDGE * ma_limit)


def _stationary(y: Array, period: int) -> tuple[Array, int, int]:
    """The differenced values that are present, with d and D."""
    kpss = require("statsmodels.tsa.stattools", "series", "The model 'sarima'").kpss
    present = np.isfinite(y)
    if present.sum() < max(3 * period, _SAMPLES_PER_PARAMETER) or not np.ptp(y[present]):
        raise GridcastError("The series is constant or too short for ARIMA. Give a longer one.")
    phase = np.flatnonzero(present) % period
    cycle = np.bincount(phase, y[present]) / np.maximum(np.bincount(phase), 1)
    seasonal_d = int(cycle[phase].var() > _STRONG_SEASON * y[present].var())
    if seasonal_d:
        y = y[period:] - y[:-period]
    for d in range(3):
        known = np.diff(y, d)[np.isfinite(np.diff(y, d))]
        if known.std() < 1e-9 * np.abs(y[np.isfinite(y)]).max() or not known.any():
            raise GridcastError("The series has no noise for ARIMA to model. Leave 'sarima' out.")
        with warnings.catch_warnings(action="ignore"):  # of p-values beyond its table
            statistic, *_, critical = kpss(known, nlags=int(4 * (len(known) / 100) ** 0.25))
        if statistic < critical["5%"]:
            break
    return known, d, seasonal_d


def _fitted(
    y: Array, orders: tuple[int, ...], period: int, starts: list[Array], tolerance: float
) -> _Trial:
    """The likeliest model of these orders that is reached from any of the starts."""
    arguments, n, count = (y, np.array(orders), period), len(y), len(starts[0]) + 1

    def errors(free: Array) -> Array:
        # MINPACK's differences are relative to each parameter, which fails for one near zero.
        return innovations(free - 10, *arguments)

    def descended(start: Array) -> Array:
        if not start.size:
            return start
        limits = {
            "ftol": tolerance,
            "maxfev": 40 * count,
            "factor": 0.1,
            "diag": np.ones(count - 1),
        }
        return leastsq(errors, start + 10, full_output=True, **limits)[0] - 10

    def variance(free: Array) -> float:
        return float(np.nan_to_num(np.mean(innovations(free, *arguments) ** 2), nan=np.inf))

    free = min(map(descended, starts), key=variance)
    deviance = n * (np.log(2 * np.pi * variance(free)) + 1)
    return _Trial(orders, free, variance(free), deviance + 2 * count * n / (n - count - 1))

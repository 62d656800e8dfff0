"""Seasonal ARMA: the exact likelihood, in time linear in the longest lag, and the PACF."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import solve_toeplitz

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.kernels.compile import kernel

_LARGEST_AR_ROOT, _LARGEST_MA_ROOT = 0.9995, 0.992
"""Limits on inverse roots. With an MA root nearer to 1, terms that almost cancel fit noise."""


def partial_autocorrelation(values: ArrayLike, lags: int = 24) -> pd.Series:
    """By lag, from Yule and Walker's equations. Pairs with a gap add nothing to a covariance."""
    anomalies = np.nan_to_num(np.asarray(values, float) - np.nanmean(np.asarray(values, float)))
    if anomalies.ndim != 1 or lags < 1:
        raise GridcastError("Give one series, and one lag or more.")
    if len(anomalies) <= lags or not anomalies.any():
        raise GridcastError(f"The series is constant, or too short for {lags} lags. Give another.")
    sums = np.array([anomalies[lag:] @ anomalies[: -lag or None] for lag in range(lags + 1)])
    index = pd.RangeIndex(1, lags + 1, name="lag")
    return pd.Series([solve_toeplitz(sums[:k], sums[1 : k + 1])[-1] for k in index], index)


def root_limits(period: int) -> tuple[float, float, float, float]:
    """Those of the AR, MA, seasonal AR and seasonal MA polynomials."""
    return _LARGEST_AR_ROOT, _LARGEST_MA_ROOT, _LARGEST_AR_ROOT**period, _LARGEST_MA_ROOT**period


@kernel
def polynomial(free: Array, limit: float) -> Array:
    """1 + c1 B + ..., with inverse roots inside `limit` for any `free` values (Jones 1980)."""
    terms = np.zeros(len(free) + 1)
    terms[0] = 1.0
    for order in range(1, len(terms)):
        partial = 0.9999 * np.tanh(free[order - 1])
        for low in range(order // 2 + 1):
            first, second = terms[low], terms[order - low]
            terms[low], terms[order - low] = first + partial * second, second + partial * first
    for order in range(len(terms)):
        terms[order] *= limit**order
    return terms


@kernel
def _product(free: Array, seasonal_free: Array, period: int, limit: float) -> Array:
    short, seasonal = polynomial(free, limit), polynomial(seasonal_free, limit**period)
    terms = np.zeros(len(short) + period * (len(seasonal) - 1))
    for years in range(len(seasonal)):
        for months in range(len(short)):
            terms[years * period + months] += seasonal[years] * short[months]
    return terms


@kernel
def _autocovariances(ar: Array, ma: Array, lags: int) -> Array:
    """For unit noise: those of the pure autoregression, by Levinson's steps, then filtered."""
    p, q = len(ar) - 1, len(ma) - 1
    orders = np.zeros((p + 1, p + 1))
    for lag in range(p + 1):
        orders[p, lag] = ar[lag]
    pure = np.zeros(lags + q + 1)
    pure[0] = 1.0
    for order in range(p, 0, -1):
        partial = orders[order, order]
        pure[0] /= 1 - partial * partial
        for lag in range(order):
            mixed = orders[order, lag] - partial * orders[order, order - lag]
            orders[order - 1, lag] = mixed / (1 - partial * partial)
    for lag in range(1, len(pure)):
        order = min(lag, p)
        for back in range(1, order + 1):
            pure[lag] -= orders[order, back] * pure[lag - back]
    found = np.zeros(lags + 1)
    for apart in range(-q, q + 1):
        weight = 0.0
        for lag in range(q + 1 - abs(apart)):
            weight += ma[lag] * ma[lag + abs(apart)]
        for lag in range(lags + 1):
            found[lag] += weight * pure[abs(lag + apart)]
    return found


@kernel
def innovations(free: Array, y: Array, orders: Array, period: int) -> Array:
    """One-step errors, scaled so that the least sum of squares is the greatest likelihood.

    `free` holds the unconstrained AR, MA, seasonal AR and seasonal MA parameters, as many as
    `orders` says, and then the mean if there is one. The Kalman filter runs in the form of Morf,
    Sidhu and Kailath (1974), which updates two vectors in place of a covariance matrix.
    """
    a, b = orders[0], orders[0] + orders[1]
    c, d = b + orders[2], b + orders[2] + orders[3]
    ar = _product(free[:a], free[b:c], period, _LARGEST_AR_ROOT)
    ma = _product(free[a:b], free[c:d], period, _LARGEST_MA_ROOT)
    mean = free[d] if len(free) > d else 0.0
    size, n = max(len(ar) - 1, len(ma)), len(y)
    covariances = _autocovariances(ar, ma, size)

    # A step of time shifts the state by one, so it slides along a longer array instead.
    states, changes = np.zeros(n + size), np.zeros(n + size)
    gain, recursion = np.zeros(size), np.zeros(size)
    for lag in range(size):
        gain[lag] = changes[lag] = covariances[lag + 1]
    for lag in range(1, len(ar)):
        recursion[size - lag] = -ar[lag]
    errors, variance, log_variances = np.zeros(n), covariances[0], 0.0
    for t in range(n):
        error, lead = y[t] - mean - states[t], changes[t]
        errors[t] = error / np.sqrt(variance)
        log_variances += np.log(variance)
        state, change = states[t : t + size], changes[t : t + size]
        next_state = next_change = 0.0
        for lag in range(size):
            next_state += recursion[lag] * state[lag]
            next_change += recursion[lag] * change[lag]
        states[t + size], changes[t + size] = next_state, next_change
        state, change = states[t + 1 : t + 1 + size], changes[t + 1 : t + 1 + size]
        surprise, share = error / variance, lead / variance
        for lag in range(size):
            old_gain, old_change = gain[lag], change[lag]
            state[lag] += old_gain * surprise
            gain[lag] = old_gain - old_change * share
            change[lag] = old_change - old_gain * share
        variance -= lead * share
    scale = np.exp(log_variances / (2 * n))
    for t in range(n):
        errors[t] *= scale
    return errors

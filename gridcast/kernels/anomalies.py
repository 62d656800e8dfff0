"""Detrended, standardised anomalies of many yearly series at once."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel

# A spread this small beside the mean is rounding error.
_FLAT = 1e-6
# No one freak value may carry a forecast further than this many standard deviations would.
_LARGEST_ANOMALY = 4.0
REACH = 0.5
"""How many standard deviations a value may count for beyond the range of the fitted years."""


@kernel
def _fit_lines(values: Array, times: Array, fewest: int, clear: float, lines: Array) -> None:
    for row in range(values.shape[0]):
        count = sum_t = sum_tt = sum_x = sum_xx = sum_tx = 0.0
        for column in range(values.shape[1]):
            x: float = np.float64(values[row, column])
            present = 1.0 if x == x else 0.0
            x = x if x == x else 0.0
            t = times[column] * present
            count += present
            sum_t += t
            sum_tt += t * t
            sum_x += x
            sum_xx += x * x
            sum_tx += t * x
        if count < fewest:
            continue
        covariance = sum_tx - sum_t * sum_x / count
        slope = covariance / (sum_tt - sum_t * sum_t / count)
        variance = (sum_xx - sum_x * sum_x / count - slope * covariance) / count
        if slope * covariance < clear * clear * variance:
            slope, variance = 0.0, variance + slope * covariance / count
        if variance > _FLAT * _FLAT * sum_xx / count:
            level, spread = (sum_x - slope * sum_t) / count, np.sqrt(variance)
            low = high = 0.0
            for column in range(values.shape[1]):
                departure = values[row, column] - level - slope * times[column]
                low = departure if departure < low else low
                high = departure if departure > high else high
            lines[row, 0], lines[row, 1], lines[row, 2] = level, slope, 1.0 / spread
            lines[row, 3], lines[row, 4] = low - REACH * spread, high + REACH * spread


@kernel
def _apply_lines(values: Array, times: Array, lines: Array, out: Array) -> None:
    for row in range(values.shape[0]):
        level, slope, factor = lines[row, 0], lines[row, 1], lines[row, 2]
        low = max(lines[row, 3] * factor, -_LARGEST_ANOMALY) if factor else 0.0
        high = min(lines[row, 4] * factor, _LARGEST_ANOMALY) if factor else 0.0
        for column in range(values.shape[1]):
            anomaly = (values[row, column] - level - slope * times[column]) * factor
            anomaly = anomaly if anomaly == anomaly else 0.0
            out[row, column] = min(max(anomaly, low), high)


def _rows(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float32).reshape(-1, values.shape[-1])


def fit_lines(values: Array, years: Array, fewest: int, clear: float = 0.0) -> Array:
    """Level, slope, inverse spread and two bounds (..., 5) of series (..., year), skipping gaps.

    A constant series, or one with under `fewest` values, gets zeros and so has no anomalies.
    A slope of under `clear` standard errors is taken as zero.
    """
    rows = _rows(values)
    lines = np.zeros((len(rows), 5))
    _fit_lines(rows, years - 2000.0, fewest, float(clear), lines)
    return lines.reshape(*values.shape[:-1], 5)


def apply_lines(values: Array, years: Array, lines: Array) -> Array:
    """Bounded, standardised departures from fitted lines, with zero where a value is missing."""
    rows = _rows(values)
    out = np.empty_like(rows)
    _apply_lines(rows, years - 2000.0, np.ascontiguousarray(lines).reshape(-1, 5), out)
    return out.reshape(values.shape)

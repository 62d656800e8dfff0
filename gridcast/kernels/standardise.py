"""The compiled inner loops of the standardised indices.

Samples are columns of a C-ordered float64 array (year, sample). The loops run along its rows and
call no library function, so that the compiler turns them into vector instructions.
"""

import math
from statistics import NormalDist

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel

BOUND = 3.09
"""No probability-based index passes this in either direction: about one case in a thousand."""

_WIDEST_LOGIT = 7.0  # a little beyond the bound


def _normal_score_polynomial() -> tuple[float, ...]:
    """P such that the normal score of a logit y is y P(t), with t = 2 (y / 7)^2 - 1, to 1e-9."""

    def ratio(t: Array) -> Array:
        logits = _WIDEST_LOGIT * np.sqrt((t + 1) / 2)
        return np.array([NormalDist().inv_cdf(1 / (1 + math.exp(-y))) / y for y in logits])

    chebyshev = np.polynomial.chebyshev
    return tuple(chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, 19))[::-1].tolist())


_NORMAL_SCORE = _normal_score_polynomial()
_LOG_SERIES = tuple(2 / odd for odd in range(15, 0, -2))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_TWO = math.log(2)


@kernel
def _log(x: float) -> float:
    """The logarithm of a positive, finite number, to 1e-13."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for coefficient in _LOG_SERIES:
        total = total * (s * s) + coefficient
    return s * total + np.int32(exponent) * _LOG_TWO


@kernel
def _score_of_logit(logit: float) -> float:
    y = min(max(logit, -_WIDEST_LOGIT), _WIDEST_LOGIT)
    t = y * y * (2 / _WIDEST_LOGIT**2) - 1
    total = 0.0
    for coefficient in _NORMAL_SCORE:
        total = total * t + coefficient
    return min(max(y * total, -BOUND), BOUND)


@kernel
def window_totals(amounts: Array, weights: Array, stride: int, out: Array) -> None:
    """out[i] = sum of weights[k] amounts[i + k stride], on flat arrays; NaN unless finite.

    A running sum would be shorter, but would leave rounding dust where a window has no rain.
    """
    for start in range(0, out.size, 1024):
        part = out[start : start + 1024]
        for i in range(part.size):
            part[i] = 0.0
        for k in range(weights.size):
            month, weight = amounts[start + k * stride :], weights[k]
            for i in range(part.size):
                part[i] += weight * month[i]
        for i in range(part.size):
            part[i] = part[i] if abs(part[i]) < np.inf else np.nan


@kernel
def sort_columns(values: Array, out: Array, counts: Array) -> None:
    """Sort each column into `out`, with +inf for NaN, and add up the values present in `counts`.

    Batcher's merge exchange makes the same comparisons whatever the data, so all columns go at once.
    """
    rows, columns = values.shape
    for row in range(rows):
        for j in range(columns):
            value = values[row, j]
            counts[j] += 1.0 if value == value else 0.0
            out[row, j] = value if value == value else np.inf
    top = 1
    while 2 * top < rows:
        top *= 2
    p = top
    while p > 0:
        q, r, d = top, 0, p
        while d > 0:
            for row in range(rows - d):
                if row & p == r:
                    low, high = out[row], out[row + d]
                    for j in range(columns):
                        a, b = low[j], high[j]
                        low[j] = a if a < b else b
                        high[j] = b if a < b else a
            d, q, r = q - p, q // 2, p
        p //= 2


@kernel
def ranked_sums(ordered: Array, out: Array) -> None:
    """Add to out[0:3] the sums of x, i x and i (i - 1) x, for rank i from 0 and x above the least."""
    least, plain, first, second = ordered[0], out[0], out[1], out[2]
    for rank in range(ordered.shape[0]):
        row = ordered[rank]
        for j in range(row.size):
            excess = row[j] - least[j] if row[j] < np.inf else 0.0
            plain[j] += excess
            first[j] += rank * excess
            second[j] += rank * (rank - 1) * excess


@kernel
def logistic_scores(totals: Array, location: Array, scale: Array, shape: Array, out: Array) -> None:
    """Bounded normal scores under Hosking's generalised logistic, whose shape must not be 0."""
    for year in range(totals.shape[0]):
        row, scores = totals[year], out[year]
        for j in range(row.size):
            inside = 1 - shape[j] * (row[j] - location[j]) / scale[j]
            score = _score_of_logit(-_log(max(inside, 1e-300)) / shape[j])
            scores[j] = score if inside == inside else np.nan


@kernel
def normal_scores(probability: Array, out: Array) -> None:
    """Bounded standard normal quantiles, on flat arrays."""
    for i in range(out.size):
        p = min(max(probability[i], 1e-9), 1 - 1e-9)
        score = _score_of_logit(_log(p / (1 - p)))
        out[i] = score if probability[i] == probability[i] else np.nan


@kernel
def gamma_series(x: Array, shape: Array, largest: Array, out: Array) -> None:
    """1 + x / (a + 1) + x^2 / ((a + 1) (a + 2)) + ..., for x up to `largest` in each column.

    A column's years share the series' coefficients, so Horner's rule runs on all of them at once.
    """
    years, columns = x.shape
    padded = (years + 15) // 16 * 16
    ratio, total, terms = np.zeros(padded), np.zeros(padded), np.zeros(4096)
    for j in range(columns):
        count, term, peak = 0, 1.0, 1.0
        while count < terms.size and (term > 1e-10 * peak or count % 4 != 0):
            terms[count] = term
            count += 1
            term *= largest[j] / (shape[j] + count)
            peak = max(peak, term)
        for year in range(years):
            ratio[year] = x[year, j] / largest[j]
        for year in range(padded):
            total[year] = 0.0
        for n in range(count - 4, -1, -4):
            a, b, c, d = terms[n + 3], terms[n + 2], terms[n + 1], terms[n]
            for year in range(padded):
                t = ratio[year]
                total[year] = (((total[year] * t + a) * t + b) * t + c) * t + d
        for year in range(years):
            out[year, j] = total[year]

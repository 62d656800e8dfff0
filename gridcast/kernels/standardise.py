"""The compiled inner loops of the standardised indices: from totals to scores, and scores to index.

Samples are columns of a C-ordered float64 array (year, sample). The loops run along its rows and
call no library function, so that the compiler turns them into vector instructions.
"""

import functools
import math
from statistics import NormalDist
from typing import Any

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel

BOUND = 3.09
"""No probability-based index passes this in either direction: about one case in a thousand."""

LANES = 64
"""Columns worked on together. It is passed in, as loops of known length are not vectorised."""

LARGEST_SHAPE = 5e3
"""The gamma series is for shapes up to this."""

_MOST_TERMS = 1024
_WIDEST_LOGIT = 7.0  # a little beyond the bound


def _normal_score_polynomial() -> Array:
    """P such that the normal score of a logit y is y P(t), with t = 2 (y / 7)^2 - 1, to 1e-9."""

    def ratio(t: Any) -> Any:
        logits = _WIDEST_LOGIT * np.sqrt((t + 1) / 2)
        return np.array([NormalDist().inv_cdf(1 / (1 + math.exp(-y))) / y for y in logits])

    chebyshev = np.polynomial.chebyshev
    return chebyshev.cheb2poly(chebyshev.chebinterpolate(ratio, 19))[::-1].copy()


_NORMAL_SCORE = _normal_score_polynomial()
_LOG_SERIES = 2 / np.arange(13, 0, -2)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_TWO = math.log(2)


@kernel
def _log(x: float) -> float:
    """The logarithm of a positive, finite number, to 1e-12."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for k in range(len(_LOG_SERIES)):
        total = total * (s * s) + _LOG_SERIES[k]
    return s * total + np.int32(exponent) * _LOG_TWO


@kernel
def _score_of_logit(logit: float) -> float:
    y = min(max(logit, -_WIDEST_LOGIT), _WIDEST_LOGIT)
    t = y * y * (2 / _WIDEST_LOGIT**2) - 1
    # Odd and even powers are summed apart, so that neither waits for the other.
    odd, even, square = _NORMAL_SCORE[0], _NORMAL_SCORE[1], t * t
    for k in range(2, len(_NORMAL_SCORE), 2):
        odd, even = odd * square + _NORMAL_SCORE[k], even * square + _NORMAL_SCORE[k + 1]
    return min(max(y * (odd * t + even), -BOUND), BOUND)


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


@functools.cache
def sorting_network(rows: int) -> Array:
    """The pairs of rows that Batcher's merge exchange compares, whatever the data."""
    pairs: list[tuple[int, int]] = []
    top = p = (1 << (rows - 1).bit_length()) // 2
    while p > 0:
        q, r, d = top, 0, p
        while d > 0:
            pairs += [(row, row + d) for row in range(rows - d) if row & p == r]
            d, q, r = q - p, q // 2, p
        p //= 2
    return np.array(pairs, np.uint64).reshape(-1, 2)


@kernel
def sort_columns(values: Array, pairs: Array, out: Array, counts: Array, lanes: int) -> None:
    """Sort each column into `out`, with +inf for NaN, and add up the values present in `counts`."""
    rows, columns = values.shape
    block = np.zeros((rows, lanes))
    for start in range(0, columns, lanes):
        width, present = min(lanes, columns - start), counts[start:]
        for row in range(rows):
            source = values[row, start:]
            for j in range(width):
                value = source[j]
                present[j] += 1.0 if value == value else 0.0
                block[row, j] = value if value == value else np.inf
        for pair in range(len(pairs)):
            low, high = pairs[pair, 0], pairs[pair, 1]
            for j in range(lanes):
                a, b = block[low, j], block[high, j]
                block[low, j] = a if a < b else b
                block[high, j] = b if a < b else a
        for row in range(rows):
            target = out[row, start:]
            for j in range(width):
                target[j] = block[row, j]


@kernel
def ranked_sums(ordered: Array, out: Array) -> None:
    """Add to `out` the sums of x, i x and i (i - 1) x, i being rank and x excess over the least."""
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
    slope, power = np.empty(shape.size), np.empty(shape.size)
    for j in range(shape.size):
        slope[j], power[j] = shape[j] / scale[j], -1 / shape[j]
    for year in range(totals.shape[0]):
        row, scores = totals[year], out[year]
        for j in range(row.size):
            inside = 1 - slope[j] * (row[j] - location[j])
            score = _score_of_logit(power[j] * _log(max(inside, 1e-300)))
            scores[j] = score if inside == inside else np.nan


@kernel
def normal_scores(probability: Array, out: Array) -> None:
    """Bounded standard normal quantiles, on flat arrays."""
    for i in range(out.size):
        p = min(max(probability[i], 1e-9), 1 - 1e-9)
        score = _score_of_logit(_log(p / (1 - p)))
        out[i] = score if probability[i] == probability[i] else np.nan


@kernel
def gamma_series(x: Array, shape: Array, largest: Array, out: Array, lanes: int) -> None:
    """1 + x / (a + 1) + x^2 / ((a + 1) (a + 2)) + ..., for x up to `largest` in each column.

    A column's years share the coefficients. These end in zeros where a neighbour needs more,
    so no result depends on the neighbours.
    """
    years, columns = x.shape
    terms, ratio, total = np.empty((_MOST_TERMS, lanes)), np.zeros(lanes), np.zeros(lanes)
    for start in range(0, columns, lanes):
        width, a, top = min(lanes, columns - start), shape[start:], largest[start:]
        for j in range(width):
            terms[0, j] = 1.0
        count, running = 1, width
        while count < _MOST_TERMS and (running > 0 or count % 8 != 0):
            running = 0
            for j in range(width):
                term = terms[count - 1, j] * top[j] / (a[j] + count)
                running += term > 1e-5
                terms[count, j] = term if term > 1e-5 else 0.0
            count += 1
        for year in range(years):
            source, target = x[year, start:], out[year, start:]
            for j in range(width):
                ratio[j], total[j] = source[j] / top[j], 0.0
            for n in range(count, 0, -8):
                step = terms[n - 8 : n]
                for j in range(width):
                    partial = total[j]
                    for back in range(8):
                        partial = partial * ratio[j] + step[7 - back, j]
                    total[j] = partial
            for j in range(width):
                target[j] = total[j]


@kernel
def _climb(cuts: Array, levels: Array, means: Array, spreads: Array, at: Array, out: Array) -> None:
    top = len(levels) - 1
    for case in range(len(cuts)):
        step = 0
        for node in range(len(at)):
            score = means[case] + spreads[case] * at[node]
            while step <= top and cuts[case, step] < score:
                step += 1
            if score != score or cuts[case, 0] != cuts[case, 0]:
                out[case, node] = np.nan
            elif step == 0 or step > top:
                out[case, node] = levels[min(step, top)]
            else:
                below, above = cuts[case, step - 1], cuts[case, step]
                share = (score - below) / (above - below)
                out[case, node] = levels[step - 1] + share * (levels[step] - levels[step - 1])


def index_at(cuts: Array, levels: Array, means: Array, spreads: Array, at: Array) -> Array:
    """The index (..., node) at the scores `means + spreads * at`, with `at` ascending.

    `cuts` (..., level) holds the finite, ascending scores at which the index equals `levels`.
    """
    out = np.empty((means.size, len(at)))
    table = np.ascontiguousarray(cuts, float).reshape(-1, len(levels))
    flat = (np.array(np.broadcast_to(a, means.shape), float).ravel() for a in (means, spreads))
    _climb(table, np.array(levels, float), *flat, np.array(at, float), out)  # type: ignore[call-arg]
    return out.reshape(*means.shape, len(at))

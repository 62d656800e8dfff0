"""The climate of a season's unobserved months, and their normal scores under it.

Hosking's generalised normal distribution, fitted by L-moments (Hosking and Wallis 1997, A.8), with
a separate share of zeros for amounts that cannot be negative.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import erf, ndtr, ndtri

from gridcast.conventions import Array

CERTAIN = 8.0
"""The score that stands for a total that cannot happen, or cannot fail to."""
# Anything possible keeps a chance of about one in ten thousand.
_FARTHEST = 3.7
_LARGEST_SKEW = 0.7
_FEWEST_FOR_SHAPE = 8
_SHAPE_TOP = (2.0466534, -3.6544371, 1.8396733, -0.20360244)
_SHAPE_BOTTOM = (1.0, -2.0182173, 1.2420401, -0.21741801)


def fit_climate(totals: Array, nonnegative: bool) -> Array:
    """Location, scale, shape and share of zeros (cell, 4) of totals (cell, year)."""
    zeros = (totals <= 0) & nonnegative
    ordered = np.sort(np.where(zeros, np.nan, totals), axis=1)
    count = np.isfinite(ordered).sum(axis=1)
    ordered, rank = np.nan_to_num(ordered), np.arange(totals.shape[1])
    n = count.clip(min=3)
    mean = ordered.sum(axis=1) / count.clip(min=1)
    b1 = (ordered * rank).sum(axis=1) / (n * (n - 1))
    b2 = (ordered * rank * (rank - 1)).sum(axis=1) / (n * (n - 1) * (n - 2))
    # With only a few rainy years, take their amounts to be spread as an exponential's are.
    few = count < _FEWEST_FOR_SHAPE
    spread = np.maximum(np.where(few, abs(mean) / 2, 2 * b1 - mean), 1e-6 * (1 + abs(mean)))
    skew = np.where(few, 1 / 3, (6 * b2 - 6 * b1 + mean) / spread)
    skew = np.copysign(abs(skew).clip(1e-4, _LARGEST_SKEW), skew)
    shape = -skew * polyval(skew**2, _SHAPE_TOP) / polyval(skew**2, _SHAPE_BOTTOM)
    scale = spread * shape * np.exp(-(shape**2) / 2) / erf(shape / 2)
    location = mean + scale / shape * np.expm1(shape**2 / 2)
    zero_share = zeros.sum(axis=1) / np.isfinite(totals).sum(axis=1).clip(min=1)
    return np.stack([location, scale, shape, zero_share], axis=1)


def _scores(totals: Array, climate: Array, zero_part: float) -> Array:
    location, scale, shape, zeros = climate.T.reshape(4, -1, *[1] * (totals.ndim - 1))
    scores = -np.log((1 - shape * (totals - location) / scale).clip(min=1e-30)) / shape
    if (dry := climate[:, 3] > 0).any():
        share = zeros[dry] + (1 - zeros[dry]) * ndtr(scores[dry])
        scores[dry] = ndtri(np.where(totals[dry] <= 0, zero_part * zeros[dry], share))
    return scores.clip(-_FARTHEST, _FARTHEST)


def normal_scores(totals: Array, climate: Array) -> Array:
    """The score of each total (cell, ...). A zero takes the middle of its share."""
    return _scores(totals, climate, 0.5)


def needed_scores(needed: Array, climate: Array, nonnegative: bool) -> Array:
    """The score at or below which the unobserved months total no more than `needed`."""
    impossible = needed < 0 if nonnegative else np.isneginf(needed)
    return np.where(impossible, -CERTAIN, _scores(needed, climate, 1.0))

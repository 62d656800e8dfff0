"""The non-parametric distribution: ranks turned into normal scores, joined by straight lines."""

import numpy as np
from scipy import special

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.distributions import Sample
from gridcast.kernels.standardise import BOUND


@kernel
def _middle_ranks(ordered: Array, out: Array) -> None:
    """Ranks from 1 in sorted columns; tied values share the middle of theirs."""
    for j in range(ordered.shape[1]):
        first = 0
        for end in range(1, ordered.shape[0] + 1):
            if end == ordered.shape[0] or ordered[end, j] != ordered[first, j]:
                for row in range(first, end):
                    out[row, j] = (first + 1 + end) / 2
                first = end


@kernel
def _interpolate(x: Array, knots: Array, heights: Array, sizes: Array, out: Array) -> None:
    """Join each column's first `sizes` knots. Each tail runs on along its chord from the middle."""
    for j in range(x.shape[1]):
        last = int(sizes[j]) - 1
        for row in range(x.shape[0] if last > 0 else 0):
            value, low, high = x[row, j], 0, last
            if value <= knots[0, j]:
                high = last // 2 if knots[last // 2, j] > knots[0, j] else last
            elif value >= knots[last, j]:
                low = last // 2 if knots[last // 2, j] < knots[last, j] else 0
            else:
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if knots[middle, j] <= value else (low, middle)
            share = (value - knots[low, j]) / (knots[high, j] - knots[low, j])
            out[row, j] = heights[low, j] + share * (heights[high, j] - heights[low, j])


class Empirical:
    """Gringorten's (1963) plotting positions. The coefficients are the sorted sample itself."""

    positive = False

    def fit(self, sample: Sample) -> Array:
        return np.where(sample.varies & (sample.ordered < np.inf), sample.ordered, np.nan)

    def cdf(self, x: Array, fitted: Array) -> Array:
        return special.ndtr(self._along(x, fitted, inverse=False))

    def scores(self, x: Array, fitted: Array) -> Array:
        return np.clip(self._along(x, fitted, inverse=False), -BOUND, BOUND)

    def quantile(self, p: Array, fitted: Array) -> Array:
        return self._along(special.ndtri(p), fitted, inverse=True)

    def _along(self, x: Array, fitted: Array, inverse: bool) -> Array:
        values, sizes = np.ascontiguousarray(fitted), Sample(fitted).size
        ranks, out = np.empty(values.shape), np.full(x.shape, np.nan)
        _middle_ranks(values, ranks)
        scores = special.ndtri((ranks - 0.44) / (sizes + 0.12))
        knots, heights = (scores, values) if inverse else (values, scores)
        _interpolate(np.ascontiguousarray(x), knots, heights, sizes, out)
        return out

"""The distributions that an index uses on request: those among which BIC chooses, and ranks.

None needs an optimiser. They are fitted by closed-form maximum likelihood or by L-moments (Hosking
and Wallis 1997), and where the ends of the support are unknown, by the likeliest of a few trials.
Free maximum likelihood would put an end on the driest year, and score that year minus infinity.
"""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import special

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.distributions import (
    Estimate,
    Family,
    Gamma,
    Generalised,
    Normal,
    Sample,
    away_from_zero,
    gamma_cdf,
    gamma_quantile,
)
from gridcast.kernels.standardise import BOUND

_LOG_TWO, _LOG_THREE = np.log(2), np.log(3)
_NORMAL = Normal()


class LogNormal(Family):
    shapes, positive = 1, True

    def estimate(self, sample: Sample) -> Estimate:
        spread = sample.logs.deviation
        return 0.0, np.exp(sample.logs.mean), np.where(spread > 1e-9, spread, np.nan)

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.ndtr(np.log(np.maximum(u, 0)) / shapes[0])

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return np.exp(shapes[0] * special.ndtri(p))

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        log = np.log(u)
        return _NORMAL.unit_log_density(log / shapes[0]) - log - np.log(shapes[0])


class InverseGamma(Family):
    shapes, positive = 1, True

    def estimate(self, sample: Sample) -> Estimate:
        _, scale, shape = Gamma().estimate(Sample(1 / sample.values))
        return 0.0, 1 / scale, shape

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return 1 - gamma_cdf(1 / np.maximum(u, 0), *shapes)

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return 1 / gamma_quantile(1 - p, *shapes)

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return -(shapes[0] + 1) * np.log(u) - 1 / u - special.gammaln(shapes[0])


class Weibull(Family):
    shapes, positive = 1, True

    def estimate(self, sample: Sample) -> Estimate:
        return self.starting_at(0.0, sample)

    def starting_at(self, start: Array | float, sample: Sample) -> Estimate:
        mean, l_scale, _ = sample.l_moments
        shape = -_LOG_TWO / np.log1p(-l_scale / (mean - start))
        return start, (mean - start) / special.gamma(1 + 1 / shape), shape

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return -np.expm1(-(np.maximum(u, 0) ** shapes[0]))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return (-np.log1p(-p)) ** (1 / shapes[0])

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        log = np.log(u)
        return np.log(shapes[0]) + (shapes[0] - 1) * log - np.exp(shapes[0] * log)


class Laplace(Family):
    def estimate(self, sample: Sample) -> Estimate:
        median = sample.quantile(0.5)
        return median, sample.average(abs(sample.values - median))

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return 0.5 - 0.5 * np.sign(u) * np.expm1(-abs(u))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return -np.sign(p - 0.5) * np.log1p(-abs(2 * p - 1))

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return -abs(u) - _LOG_TWO


class Gumbel(Family):
    def estimate(self, sample: Sample) -> Estimate:
        mean, l_scale, _ = sample.l_moments
        return mean - np.euler_gamma * l_scale / _LOG_TWO, l_scale / _LOG_TWO

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return np.exp(-np.exp(-u))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return -np.log(-np.log(p))

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return -u - np.exp(-u)


class ExtremeValue(Generalised):
    base = Gumbel()

    def estimate(self, sample: Sample) -> Estimate:
        mean, l_scale, l_skew = sample.l_moments
        c = 2 / (3 + l_skew) - _LOG_TWO / _LOG_THREE
        shape = away_from_zero((7.8590 + 2.9554 * c) * c)
        spread = -l_scale / np.expm1(-shape * _LOG_TWO)
        gamma = special.gamma(1 + shape)
        return mean - spread * (1 / gamma - 1), spread * shape / gamma, shape


class LogNormal3(Generalised):
    base = _NORMAL

    def estimate(self, sample: Sample) -> Estimate:
        mean, l_scale, l_skew = sample.l_moments
        t = l_skew**2
        above = 2.0466534 + t * (-3.6544371 + t * (1.8396733 - 0.20360244 * t))
        below = 1 + t * (-2.0182173 + t * (1.2420401 - 0.21741801 * t))
        shape = away_from_zero(-l_skew * above / below)
        scale = l_scale * shape * np.exp(-(shape**2) / 2) / special.erf(shape / 2)
        return mean + scale * np.expm1(shape**2 / 2) / shape, scale, shape


class _Searched(Family):
    """A family fitted by taking, in each column, the likeliest of a few trial fits."""

    @abstractmethod
    def trials(self, sample: Sample) -> Iterator[Estimate]: ...

    def estimate(self, sample: Sample) -> Estimate:
        trials = np.array([np.broadcast_arrays(*trial) for trial in self.trials(sample)])
        best = np.argmax([self.log_likelihood(sample, trial) for trial in trials], axis=0)
        return tuple(np.take_along_axis(trials, best[None, None], axis=0)[0])


def _supports(sample: Sample) -> Iterator[tuple[Array, Array]]:
    """Trial starts and widths of a bounded support, reaching beyond the sample at both ends."""
    least, most = sample.quantile(0), sample.quantile(1)
    for below, above in product((0.02, 0.15, 1.0), (0.15, 1.0, 6.0)):
        yield least - below * sample.deviation, most - least + (below + above) * sample.deviation


class Weibull3(_Searched, Weibull):
    free, positive = 3, False

    def trials(self, sample: Sample) -> Iterator[Estimate]:
        least = sample.quantile(0)
        for gap in (0.01, 0.04, 0.12, 0.35, 1.0, 4.0):
            yield self.starting_at(least - gap * sample.deviation, sample)


class Beta4(_Searched):
    free, shapes = 4, 2

    def trials(self, sample: Sample) -> Iterator[Estimate]:
        for start, width in _supports(sample):
            mean = (sample.mean - start) / width
            total = mean * (1 - mean) * (width / sample.deviation) ** 2 - 1
            yield start, width, mean * total, (1 - mean) * total

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.betainc(*shapes, np.clip(u, 0, 1))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return special.betaincinv(*shapes, p)

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        a, b = shapes
        return (a - 1) * np.log(u) + (b - 1) * np.log(1 - u) - special.betaln(a, b)


def _to_normal(start: Array, width: Array, transformed: Array) -> Estimate:
    """Johnson's coefficients, such that gamma + delta `transformed` is standard."""
    sample = Sample(transformed)
    return start, width, -sample.mean / sample.deviation, 1 / sample.deviation


class JohnsonBounded(_Searched):
    free, shapes = 4, 2

    def trials(self, sample: Sample) -> Iterator[Estimate]:
        for start, width in _supports(sample):
            above = sample.values - start
            yield _to_normal(start, width, np.log(above / (width - above)))

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.ndtr(shapes[0] + shapes[1] * special.logit(np.clip(u, 0, 1)))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return special.expit((special.ndtri(p) - shapes[0]) / shapes[1])

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        low, high = np.log(u), np.log(1 - u)
        normal = _NORMAL.unit_log_density(shapes[0] + shapes[1] * (low - high))
        return normal + np.log(shapes[1]) - low - high


class JohnsonUnbounded(_Searched):
    free, shapes = 4, 2

    def trials(self, sample: Sample) -> Iterator[Estimate]:
        for share, spread in product((0.1, 0.3, 0.5, 0.8), (0.3, 1.0)):
            centre, width = sample.quantile(share), spread * sample.deviation
            yield _to_normal(centre, width, np.arcsinh((sample.values - centre) / width))

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.ndtr(shapes[0] + shapes[1] * np.arcsinh(u))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return np.sinh((special.ndtri(p) - shapes[0]) / shapes[1])

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        normal = _NORMAL.unit_log_density(shapes[0] + shapes[1] * np.arcsinh(u))
        return normal + np.log(shapes[1]) - 0.5 * np.log(1 + u * u)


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

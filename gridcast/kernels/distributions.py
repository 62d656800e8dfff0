"""The distributions that define the indices, fitted to many samples at once.

A sample is a column of an array (year, sample), with NaN for what is absent. Coefficients are an
array (coefficient, sample), with NaN where the fit failed. Callers silence floating-point warnings.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import special

from gridcast.conventions import Array
from gridcast.kernels import standardise
from gridcast.kernels.standardise import LANES, LARGEST_SHAPE

Estimate = tuple[Array | float, ...]


class Sample:
    """Columns of values, with the statistics that several fits share."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @cached_property
    def present(self) -> Array:
        return self.values == self.values

    @cached_property
    def size(self) -> Array:
        return self.present.sum(axis=0, dtype=np.int16).astype(float)

    def average(self, terms: Array) -> Array:
        """Each column's mean of `terms`, over the years that are present."""
        return (terms if self._whole else np.where(self.present, terms, 0)).sum(axis=0) / self.size

    @cached_property
    def _whole(self) -> bool:
        return bool(self.present.all())

    @cached_property
    def mean(self) -> Array:
        return self.average(self.values)

    @cached_property
    def deviation(self) -> Array:
        return np.sqrt(self.average((self.values - self.mean) ** 2))

    @cached_property
    def varies(self) -> Array:
        """Whether the values differ by more than rounding."""
        return self.deviation > 1e-9 * abs(self.mean)

    @cached_property
    def logs(self) -> "Sample":
        return Sample(np.log(self.values))

    @cached_property
    def ordered(self) -> Array:
        """Each column sorted, ending in +inf for each absent year."""
        ordered, self.size = np.empty(self.values.shape), np.zeros(self.values.shape[1])
        values, pairs = np.ascontiguousarray(self.values), standardise.sorting_network(len(ordered))
        standardise.sort_columns(values, pairs, ordered, self.size, LANES)
        return ordered

    def quantile(self, share: float) -> Array:
        """The value at this share of the way through each sorted column."""
        ordered = self.ordered
        rows = np.maximum(np.round(share * (self.size - 1)), 0).astype(int)
        return ordered[rows, np.arange(len(rows))]

    @cached_property
    def l_moments(self) -> tuple[Array, Array, Array]:
        """The mean, L-scale and L-skewness, from unbiased probability-weighted moments."""
        sums = np.zeros((3, self.values.shape[1]))
        standardise.ranked_sums(self.ordered, sums)
        n = self.size
        b0, b1, b2 = sums[0] / n, sums[1] / (n * (n - 1)), sums[2] / (n * (n - 1) * (n - 2))
        scale = 2 * b1 - b0
        skewness = (6 * b2 - 6 * b1 + b0) / scale
        # Samples with all values but one equal reach 1, which no distribution does.
        return b0 + self.ordered[0], scale, np.where(abs(skewness) < 1 - 1e-9, skewness, np.nan)


def normal_scores(probability: Array) -> Array:
    """Standard normal quantiles, held within the bound."""
    scores = np.empty(probability.shape)
    standardise.normal_scores(probability.ravel(), scores.ravel())
    return scores


def gamma_cdf(x: Array, shape: Array) -> Array:
    """The regularised incomplete gamma function, which levels off above 0.9999."""
    wide = shape > LARGEST_SHAPE
    a = np.where(wide, 1.0, shape)
    largest = a + 3.8 * np.sqrt(a) + 6
    held = np.ascontiguousarray(np.clip(x, 1e-300, largest))
    series = np.empty(held.shape)
    standardise.gamma_series(held, a, largest, series, LANES)
    cdf = np.log(held)
    cdf *= a
    cdf -= held
    cdf -= special.gammaln(a + 1)
    np.exp(cdf, out=cdf)
    cdf *= series
    # For larger shapes, Wilson and Hilferty's cube root is normal to 4e-5.
    if wide.any():
        a = shape[wide]
        cdf[:, wide] = special.ndtr((np.cbrt(x[:, wide] / a) - 1 + 1 / (9 * a)) * 3 * np.sqrt(a))
    return cdf


def gamma_quantile(p: Array, shape: Array) -> Array:
    """The inverse of `gamma_cdf`."""
    cube = shape * (1 - 1 / (9 * shape) + special.ndtri(p) / (3 * np.sqrt(shape))) ** 3
    exact = special.gammaincinv(np.minimum(shape, LARGEST_SHAPE), p)
    return np.where(shape > LARGEST_SHAPE, cube, exact)


class Family(ABC):
    """A family of distributions: a location, a scale and up to two shapes, in that order."""

    free = 2
    """How many coefficients are estimated, which is what BIC charges for."""
    shapes = 0
    positive = False
    """Whether it holds positive values only, its location being 0."""

    @abstractmethod
    def estimate(self, sample: Sample) -> Estimate: ...

    @abstractmethod
    def unit_cdf(self, u: Array, *shapes: Array) -> Array: ...

    @abstractmethod
    def unit_quantile(self, p: Array, *shapes: Array) -> Array: ...

    @abstractmethod
    def unit_log_density(self, u: Array, *shapes: Array) -> Array: ...

    def fit(self, sample: Sample) -> Array:
        fitted = np.array(np.broadcast_arrays(*self.estimate(sample)))
        sound = np.isfinite(fitted).all(axis=0) & (fitted[1] > 1e-9 * abs(fitted[0]))
        return np.where(sound, fitted, np.nan)

    def cdf(self, x: Array, fitted: Array) -> Array:
        return self.unit_cdf((x - fitted[0]) / fitted[1], *fitted[2 : 2 + self.shapes])

    def quantile(self, p: Array, fitted: Array) -> Array:
        return fitted[0] + fitted[1] * self.unit_quantile(p, *fitted[2 : 2 + self.shapes])

    def scores(self, x: Array, fitted: Array) -> Array:
        return normal_scores(self.cdf(x, fitted))

    def log_likelihood(self, sample: Sample, fitted: Array) -> Array:
        """-inf where the fit failed or leaves out one of the values."""
        u = (sample.values - fitted[0]) / fitted[1]
        density = sample.average(self.unit_log_density(u, *fitted[2 : 2 + self.shapes]))
        total = sample.size * (density - np.log(fitted[1]))
        return np.where(np.isfinite(total), total, -np.inf)


def away_from_zero(shape: Array, least: float = 1e-6) -> Array:
    """A shape that may be divided by; the limit at zero is then reached to within `least`."""
    return np.where(abs(shape) < least, least, shape)


class Normal(Family):
    def estimate(self, sample: Sample) -> Estimate:
        return sample.mean, sample.deviation

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.ndtr(u)

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return special.ndtri(p)

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return -0.5 * (u * u + np.log(2 * np.pi))


class ZScore(Normal):
    """EDI's anomaly in sample standard deviations. It is no probability, so its bound is wide."""

    bound = 10.0

    def estimate(self, sample: Sample) -> Estimate:
        return sample.mean, sample.deviation * np.sqrt(sample.size / (sample.size - 1))

    def scores(self, x: Array, fitted: Array) -> Array:
        return np.clip((x - fitted[0]) / fitted[1], -self.bound, self.bound)


class Gamma(Family):
    """Fitted by Thom's (1958) approximation to maximum likelihood."""

    shapes, positive = 1, True

    def estimate(self, sample: Sample) -> Estimate:
        gap = np.log(sample.mean) - sample.average(sample.logs.values)
        shape = np.where(gap > 1e-12, (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap), np.nan)
        return 0.0, sample.mean / shape, shape

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return gamma_cdf(u, *shapes)

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return gamma_quantile(p, *shapes)

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return (shapes[0] - 1) * np.log(u) - u - special.gammaln(shapes[0])


class Pearson3(Family):
    """Mean, standard deviation and skewness, by L-moments (Hosking and Wallis 1997, A.9)."""

    free, shapes = 3, 1

    def estimate(self, sample: Sample) -> Estimate:
        mean, l_scale, l_skew = sample.l_moments
        l_skew = away_from_zero(l_skew)
        z, w = 3 * np.pi * l_skew**2, 1 - abs(l_skew)
        a = np.where(
            abs(l_skew) < 1 / 3,
            (1 + 0.2906 * z) / (z * (1 + z * (0.1882 + 0.0442 * z))),
            w
            * (0.36067 + w * (-0.59567 + 0.25361 * w))
            / (1 + w * (-2.78861 + w * (2.56096 - 0.77045 * w))),
        )
        deviation = l_scale * np.sqrt(np.pi * a) / special.poch(a, 0.5)
        return mean, deviation, np.copysign(2 / np.sqrt(a), l_skew)

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        skew = shapes[0]
        cdf = gamma_cdf(4 / skew**2 + 2 * u / skew, 4 / skew**2)
        return np.where(skew > 0, cdf, 1 - cdf)

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        skew = shapes[0]
        a, tail = 4 / skew**2, np.where(skew > 0, p, 1 - p)
        return (gamma_quantile(tail, a) - a) * skew / 2

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        skew = away_from_zero(shapes[0], 1e-3)
        a = 4 / skew**2
        return Gamma().unit_log_density(a + 2 * u / skew, a) + 0.5 * np.log(a)


def _reduced_variate(u: Array, shape: Array) -> Array:
    """Hosking's y = -ln(1 - shape u) / shape, infinite beyond the end of the support."""
    return -np.log(np.maximum(1 - shape * u, 0)) / shape


class Logistic(Family):
    def estimate(self, sample: Sample) -> Estimate:
        return sample.l_moments[:2]

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return special.expit(u)

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return special.logit(p)

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        return -u - 2 * np.log1p(np.exp(-u))


class Generalised(Family):
    """Hosking's way of giving a shape to a family that has none."""

    free, shapes = 3, 1
    base: Family

    def unit_cdf(self, u: Array, *shapes: Array) -> Array:
        return self.base.unit_cdf(_reduced_variate(u, *shapes))

    def unit_quantile(self, p: Array, *shapes: Array) -> Array:
        return -np.expm1(-shapes[0] * self.base.unit_quantile(p)) / shapes[0]

    def unit_log_density(self, u: Array, *shapes: Array) -> Array:
        y = _reduced_variate(u, *shapes)
        return self.base.unit_log_density(y) + shapes[0] * y


class LogLogistic(Generalised):
    """Hosking's generalised logistic (xi, alpha, kappa), by L-moments."""

    base = Logistic()

    def estimate(self, sample: Sample) -> Estimate:
        mean, l_scale, l_skew = sample.l_moments
        shape = away_from_zero(-l_skew)
        ratio = np.sinc(shape)
        return mean - l_scale * (ratio - 1) / shape, l_scale * ratio, shape

    def scores(self, x: Array, fitted: Array) -> Array:
        scores = np.empty(x.shape)
        location, scale, shape = np.ascontiguousarray(fitted[:3])
        standardise.logistic_scores(np.ascontiguousarray(x), location, scale, shape, scores)
        return scores

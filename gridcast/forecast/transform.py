"""The normal scores of a season's unobserved months, and the reference that they depart from.

Their climate is Hosking's generalised normal distribution, fitted by L-moments (Hosking and Wallis
1997, A.8), with a separate share of zeros for amounts that cannot be negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.special import erf, ndtr, ndtri

from gridcast.conventions import Array, exact_shares
from gridcast.forecast.cases import Cases
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.kernels.standardise import index_at
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.features import Features
from gridcast.models.protocol import Normal

CERTAIN = 8.0
"""The score that stands for a total that cannot happen, or cannot fail to."""
# Anything possible keeps a chance of about one in ten thousand.
_FARTHEST = 3.7
# One freak season should not steer a regression.
_LARGEST_SCORE = 3.0
_LARGEST_SKEW = 0.7
_FEWEST_FOR_SHAPE = 8
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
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


def totals_at(scores: Array, climate: Array) -> Array:
    """The totals (cell, case) that have these scores."""
    location, scale, shape, zeros = climate.T[..., None]
    wet = (ndtr(scores) - zeros) / (1 - zeros).clip(1e-9)
    totals = location - scale * np.expm1(-shape * ndtri(wet.clip(1e-9, 1 - 1e-9))) / shape
    return np.where(wet <= 0, 0, totals)


def needed_scores(needed: Array, climate: Array, nonnegative: bool) -> Array:
    """The score at or below which the unobserved months total no more than `needed`."""
    impossible = needed < 0 if nonnegative else np.isneginf(needed)
    return np.where(impossible, -CERTAIN, _scores(needed, climate, 1.0))


@dataclass(frozen=True)
class Reference:
    """What the climate alone says of each cell. Every model forecasts a departure from this."""

    climate: Array
    level: Array
    """(cell, 2): the mean score of a year inside the calibration period, and outside it."""
    spread: Array
    floor: Array
    """The score that the rainless seasons reach between them."""

    @classmethod
    def of(cls, features: Features, cases: Cases) -> Self:
        totals = cases.remainder[:, features.near]
        climate, count = fit_climate(totals, cases.nonnegative), np.isfinite(totals).sum(axis=1)
        climate[count < FEWEST_VALUES] = np.nan
        level, spread = np.zeros((2, len(totals), 2))
        reference = cls(climate, level, spread, ndtri(climate[:, 3]))
        # A scale that was estimated from n years leaves a new year as wide as Student's t.
        n = np.ptp(features.fit.calibration) + 1 if cases.standard else count.clip(FEWEST_VALUES)
        spread[:] = np.reshape(np.sqrt((n + 1) / (n - 3)), (-1, 1))
        if cases.standard:
            # The calibration years are standard normal by definition. The mean of those that
            # train would mirror the held-out ones: wet whenever they were dry.
            level[:, 1] = np.nansum(reference.scores(cases, features.near), axis=1) / count.clip(1)
            spread[:, 0] = 1
        return reference

    def scores(self, cases: Cases, columns: Array) -> Array:
        """The normal scores (cell, column) that came about."""
        if cases.standard:
            scores = cases.index[:, columns]
        else:
            scores = normal_scores(cases.remainder[:, columns], self.climate)
        return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)

    def outcomes(self, cases: Cases, columns: Array, periods: Array) -> Array:
        """Those scores as departures from the reference of their `Features.periods`."""
        return (self.scores(cases, columns) - self.level[:, periods]) / self.spread[:, periods]

    def cuts(self, cases: Cases, levels: Array, columns: Array, periods: Array) -> Array:
        """The departures (cell, column, level) at or below which the index reaches each level."""
        needed = cases.ladder[:, None] - cases.known[:, columns, None]
        if cases.standard:
            unfitted = np.isnan(needed) | np.isnan(self.climate[:, :1, None])
            # Rainless seasons are tied, so a level that one of them reaches is reached by all.
            reached = np.maximum(levels, self.floor[:, None, None])
            scores = np.where(unfitted, np.nan, np.where(np.isneginf(needed), -CERTAIN, reached))
        else:
            scores = needed_scores(needed, self.climate, cases.nonnegative)
        return self._departures(scores, periods)

    def _departures(self, scores: Array, periods: Array) -> Array:
        departures = (scores - self.level[:, periods, None]) / self.spread[:, periods, None]
        return np.where(scores == -CERTAIN, scores, departures)

    def normal_shares(
        self, features: Features, cases: Cases, levels: Array, limits: Sequence[float]
    ) -> tuple[Array, Array]:
        """The shares (cell, period, category) and mean index when no month of a season is known."""
        unseen = Reference.of(features, cases.unseen) if cases.begun else self
        cuts = unseen.cuts(cases.unseen, levels, np.zeros(2, int), np.arange(2))
        standard = Normal(np.zeros(cuts.shape[:2]), np.ones(cuts.shape[:2]))
        shares = exact_shares(chance(cuts, levels, limits, standard))
        return shares, expected_index(cuts, levels, standard)

    def cut_at(
        self, rain: Cases, levels: Array, totals: Array, columns: Array, periods: Array
    ) -> Array:
        """The departures (cell, column) at or below which a season's rain is at most `totals`."""
        needed = (totals - rain.known[:, columns])[..., None]
        if not rain.standard:
            return self._departures(needed_scores(needed, self.climate, True), periods)[..., 0]
        ladder = rain.ladder.clip(min=0)[:, None]
        step = ((ladder <= needed).sum(axis=-1, keepdims=True) - 1).clip(0, len(levels) - 2)
        low, high = (np.take_along_axis(ladder, step + up, axis=-1) for up in (0, 1))
        scores = levels[step] + (needed - low) / (high - low).clip(1e-9) * np.diff(levels)[step]
        return self._departures(scores.clip(-_FARTHEST, _FARTHEST), periods)[..., 0]

    def total_at(
        self, rain: Cases, levels: Array, departures: Array, columns: Array, periods: Array
    ) -> Array:
        """The whole season's rain (cell, column) at these departures."""
        scores = self.level[:, periods] + self.spread[:, periods] * departures
        if not rain.standard:
            return rain.known[:, columns] + totals_at(scores, self.climate).clip(min=0)
        place = np.interp(np.nan_to_num(scores), levels, np.arange(len(levels)))
        step, ladder = place.astype(int).clip(max=len(levels) - 2), rain.ladder.clip(min=0)
        low, high = (np.take_along_axis(ladder, step + up, axis=1) for up in (0, 1))
        return low + (place - step) * (high - low) + 0 * scores


def about_mean(features: Features, scores: Array) -> Array:
    """The training years' scores as anomalies, with zero where they are missing."""
    years, near, anomalies = features.fit.train, features.fit.near, np.zeros(scores.shape)
    # Far years teach the links to the predictors, but not today's climate: each side of the near
    # years loses its own mean and trend.
    for side in (years < near[0], years > near[-1]):
        if side.sum() >= FEWEST_VALUES:
            lines = fit_lines(scores[:, side], years[side], FEWEST_VALUES)
            lines[:, 2] = lines[:, 2] > 0
            anomalies[:, side] = apply_lines(scores[:, side], years[side], lines)
    own = scores[:, np.isin(years, near)]
    mean = np.nansum(own, axis=1) / np.isfinite(own).sum(axis=1).clip(min=1)
    anomalies[:, np.isin(years, near)] = np.nan_to_num(own - mean[:, None])
    return anomalies


def chance(cuts: Array, levels: Array, limits: Sequence[float], forecast: Normal) -> Array:
    """The probability (..., limit) that the index is at or below each limit, among `levels`."""
    cut, (mean, variance) = cuts[..., np.searchsorted(levels, limits)], forecast
    return np.where(cut == -CERTAIN, 0, ndtr((cut - mean[..., None]) / variance[..., None] ** 0.5))


def index_quantiles(cuts: Array, levels: Array, forecast: Normal, scores: Array) -> Array:
    """The index (..., score) at so many of the forecast's standard deviations."""
    return index_at(cuts, levels, forecast.mean, np.sqrt(forecast.variance), scores)


def expected_index(cuts: Array, levels: Array, forecast: Normal) -> Array:
    return index_quantiles(cuts, levels, forecast, _NODES) @ (_WEIGHTS / _WEIGHTS.sum())

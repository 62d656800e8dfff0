"""What the models learn: the normal scores of each cell's unobserved months."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gridcast.conventions import Array
from gridcast.forecast.cases import Cases
from gridcast.forecast.frame import FEWEST_VALUES, Arrays, Frame
from gridcast.forecast.remainder import CERTAIN, fit_climate, needed_scores, normal_scores
from gridcast.kernels.anomalies import apply_lines, fit_lines

# One freak season should not steer a regression.
_LARGEST_SCORE = 3.0


@dataclass(frozen=True)
class Scores:
    """The training data of some cells in one fold."""

    anomalies: Array
    """(cell, training year): normal scores about their mean, and zero where missing."""
    present: Array
    """(cell, training year)"""
    local: Array
    """(cell, predictor, year): the cell's own standardised predictors, for every year."""
    overhead: int
    """How many of those, the last, are dynamical forecasts."""
    weight: Array


def _own_predictors(frame: Frame, cases: Cases) -> Array:
    return np.concatenate([cases.recent, frame.table.overhead(cases.lat, cases.lon)], axis=1)


def fit_reference(frame: Frame, cases: Cases, calibration: Array) -> Arrays:
    """What the climate alone says of each cell. Every model forecasts a departure from this.

    `level` and `spread` (cell, 2) are for years inside the calibration period, and outside it.
    """
    totals = cases.remainder[:, frame.near]
    climate, count = fit_climate(totals, cases.nonnegative), np.isfinite(totals).sum(axis=1)
    climate[count < FEWEST_VALUES] = np.nan
    level, spread = np.zeros((2, len(totals), 2))
    # A scale that was estimated from n years leaves a new year as wide as Student's t.
    n = np.ptp(calibration) + 1 if cases.standard else count.clip(min=FEWEST_VALUES)
    spread[:] = np.reshape(np.sqrt((n + 1) / (n - 3)), (-1, 1))
    if cases.standard:
        # The calibration years are standard normal by definition. The mean of those that train
        # would mirror the held-out ones: wet whenever they were dry.
        level[:, 1] = np.nansum(outcomes(cases, {}, frame.near), axis=1) / count.clip(min=1)
        spread[:, 0] = 1
    return {"climate": climate, "level": level, "spread": spread, "floor": ndtri(climate[:, 3])}


def period(years: Array, calibration: Array) -> Array:
    """0 for each year inside the calibration period, and 1 for each outside it."""
    return ((years < calibration[0]) | (years > calibration[1])).astype(int)


def departures(scores: Array, scaling: Arrays, periods: Array) -> Array:
    """Scores (cell, column, ...) as departures from the reference."""
    level, spread = (
        scaling[name][:, periods].reshape(*scores.shape[:2], *[1] * (scores.ndim - 2))
        for name in ("level", "spread")
    )
    return np.where(scores == -CERTAIN, scores, (scores - level) / spread)


def fit_scaling(frame: Frame, cases: Cases, calibration: Array) -> Arrays:
    """Each cell's reference, and the scaling of its own predictors, from the training years."""
    own = _own_predictors(frame, cases)[..., frame.train]
    lines = fit_lines(own, frame.fitted["train"], FEWEST_VALUES)
    return fit_reference(frame, cases, calibration) | {"lines": lines}


def local_anomalies(frame: Frame, cases: Cases, scaling: Arrays) -> Array:
    return apply_lines(_own_predictors(frame, cases), cases.years, scaling["lines"])


def outcomes(cases: Cases, scaling: Arrays, columns: Array) -> Array:
    """The normal scores (cell, column) that came about."""
    if cases.standard:
        scores = cases.index[:, columns]
    else:
        scores = normal_scores(cases.remainder[:, columns], scaling["climate"])
    return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def cuts(cases: Cases, scaling: Arrays, levels: Array, columns: Array) -> Array:
    """The scores (cell, column, level) at or below which the index reaches each level."""
    needed = cases.ladder[:, None] - cases.known[:, columns, None]
    if not cases.standard:
        return needed_scores(needed, scaling["climate"], cases.nonnegative)
    unfitted = np.isnan(needed) | np.isnan(scaling["climate"][:, :1, None])
    # Rainless seasons are tied, so a level that one of them reaches is reached by them all.
    reached = np.maximum(levels, scaling["floor"][:, None, None])
    return np.where(unfitted, np.nan, np.where(np.isneginf(needed), -CERTAIN, reached))


def training_scores(frame: Frame, cases: Cases, scaling: Arrays, weight: Array) -> Scores:
    scores = outcomes(cases, scaling, frame.train)
    present = np.isfinite(scores)
    years, near = frame.fitted["train"], frame.fitted["near"]
    anomalies = np.zeros(scores.shape)
    # Far years teach the links to the predictors, but not today's climate: each side of the near
    # years loses its own mean and trend.
    for side in (years < near[0], years > near[-1]):
        if side.sum() >= FEWEST_VALUES:
            lines = fit_lines(scores[:, side], years[side], FEWEST_VALUES)
            lines[:, 2] = lines[:, 2] > 0
            anomalies[:, side] = apply_lines(scores[:, side], years[side], lines)
    inside = np.isin(years, near)
    mean = np.nansum(scores[:, inside], axis=1) / present[:, inside].sum(axis=1).clip(min=1)
    anomalies[:, inside] = np.nan_to_num(scores[:, inside] - mean[:, None])
    local = local_anomalies(frame, cases, scaling)
    overhead = local.shape[1] - cases.recent.shape[1]
    return Scores(anomalies, present, local, overhead, weight / weight.sum())

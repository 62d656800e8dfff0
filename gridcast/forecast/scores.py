"""What the models learn: the normal scores of each cell's unobserved months."""

from dataclasses import dataclass

import numpy as np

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


def fit_scaling(frame: Frame, cases: Cases) -> Arrays:
    """Each cell's climate, and the scaling of its own predictors, from the training years."""
    totals = cases.remainder[:, frame.near]
    climate = fit_climate(totals, cases.nonnegative)
    climate[np.isfinite(totals).sum(axis=1) < FEWEST_VALUES] = np.nan
    own = _own_predictors(frame, cases)[..., frame.train]
    return {"climate": climate, "lines": fit_lines(own, frame.fitted["train"], FEWEST_VALUES)}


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
    return np.where(unfitted, np.nan, np.where(np.isneginf(needed), -CERTAIN, levels))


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

"""Bayesian ridge regression whose prior strengths are shared between cells.

Predictors come in groups, each with its own prior variance. Those variances are not tuned: a fixed
set of combinations is averaged, weighted by the evidence (marginal likelihood; MacKay 1992) that
a sample of cells gives for each. Every cell then has its own coefficients under that shared prior.
A cell's own recent conditions have one set of coefficients for the whole region.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.forecast.frame import Arrays, Frame
from gridcast.forecast.scores import Scores

_COMBINATIONS = 128
# Ranges of a group's log prior variance, as a share of the noise variance.
_TREND = (-6.0, -1.2)
_USUAL = (-7.0, -1.5)
_WEAK = (-7.0, -2.5)
_DYNAMICAL = (-5.0, 0.0)
_LOCAL_SPREADS = (0.04, 0.08, 0.3)
_OVERHEAD_SPREADS = (0.1, 0.3)
# The trend is held level beyond this many years from its training years.
_TREND_REACH = 10
_TREND_TERMS = 2


@dataclass(frozen=True)
class Regression:
    """Which groups of predictors a regression may use."""

    trend: bool = True
    recent: bool = True
    outside: bool = True

    def groups(self, frame: Frame) -> list[tuple[Array, tuple[float, float]]]:
        """Each group's features (feature, year), whose variances sum to about one, and prior."""
        groups = [(_trend_features(frame, frame.table.years) * self.trend, _TREND)]
        patterns = {
            kind: [values for block, values in frame.patterns if block.kind == kind]
            for kind in ("regional", "field", "dynamical")
        }
        if self.recent:
            groups += [(values, _USUAL) for values in patterns["regional"]]
        if self.outside:
            groups += _series_groups(frame)
            if fields := patterns["field"]:
                groups.append((np.concatenate(fields) / np.sqrt(len(fields)), _USUAL))
            groups += [(values, _DYNAMICAL) for values in patterns["dynamical"]]
        return groups

    def features(self, frame: Frame) -> Array:
        """All groups' features (feature, year), centred on the near years."""
        if self not in frame.memo:
            features = np.concatenate([values for values, _ in self.groups(frame)], dtype=float)
            frame.memo[self] = features - features[:, frame.near].mean(axis=1, keepdims=True)
        return frame.memo[self]

    def pool(self, frame: Frame, sample: Scores) -> Arrays:
        """Learn what the cells share: the map from scores to coefficients, and local weights."""
        features = self.features(frame)[:, frame.train]
        variances = _prior_variances(self.groups(frame))
        precision = features @ features.T + np.eye(len(features)) / variances[:, None]
        covariances = np.linalg.inv(precision)
        complexity = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=1)

        def projection(scores: Array) -> Array:
            moments = scores @ features.T
            unexplained = (scores**2).sum(axis=1) - (moments @ covariances * moments).sum(axis=2)
            misfit = np.log(unexplained + 1e-9) @ sample.weight * len(frame.train)
            evidence = -(complexity + misfit) / 2 * independent_cells(scores, sample.weight)
            return np.tensordot(softmax(evidence), covariances, 1) @ features

        local = sample.local[..., frame.train]
        first = projection(sample.anomalies)
        if not self.recent:
            return {"projection": first, "local": np.zeros(local.shape[1])}
        residual = sample.anomalies - sample.anomalies @ first.T @ features
        weights = _local_weights(local, residual, sample, self.outside)
        return {"projection": projection(sample.anomalies - weights @ local), "local": weights}

    def fit(self, frame: Frame, scores: Scores, shared: Arrays) -> Array:
        """Each cell's coefficients (cell, feature)."""
        own = shared["local"] @ scores.local[..., frame.train]
        return (scores.anomalies - own) @ shared["projection"].T

    def predict(self, frame: Frame, local: Array, shared: Arrays, coefficients: Array) -> Array:
        """The expected anomaly (cell, year) of every year in the table."""
        return coefficients @ self.features(frame) + shared["local"] @ local


REGRESSIONS = {
    "trend": Regression(recent=False, outside=False),
    "persistence": Regression(trend=False, outside=False),
    "regression": Regression(),
}


def trend_level(frame: Frame, coefficients: Array, years: Array) -> Array:
    """The mean (cell, 1) of each cell's fitted trend over `years`."""
    return coefficients[:, :_TREND_TERMS] @ _trend_features(frame, years).mean(axis=1)[:, None]


def independent_cells(scores: Array, weight: Array) -> float:
    """How many independent series (cell, year) is worth (Bretherton et al. 1999, less its bias)."""
    weighted = scores * np.sqrt(weight)[:, None]
    covariance = weighted @ weighted.T
    crowding = (covariance**2).sum() / max(np.trace(covariance) ** 2, 1e-30) - 1 / scores.shape[1]
    return float(np.clip(1 / max(crowding, 1e-9), 1, len(scores)))


def _trend_features(frame: Frame, years: Array) -> Array:
    near = frame.fitted["near"]
    time = (years.clip(near[0] - _TREND_REACH, near[-1] + _TREND_REACH) - near.mean()) / 20
    features = np.stack([0.7 * time, 0.3 * time**2])
    # Far training years have had their own trend removed, and take no part in this one.
    train = frame.fitted["train"]
    far = ((years < near[0]) | (years > near[-1])) & (years[:, None] == train).any(axis=1)
    centre = np.array([0, 0.3 * near.var() / 400])
    return np.where(far, centre[:, None], features)


def _series_groups(frame: Frame) -> list[tuple[Array, tuple[float, float]]]:
    rows: dict[str, list[int]] = {}
    for block in frame.table.blocks:
        if block.kind == "series":
            rows.setdefault(block.name, []).append(block.rows.start)
    if not rows:
        return []
    # Ten indices are expected to explain no more between them than two would.
    prior = (_USUAL[0], _USUAL[1] - np.log(max(len(rows) / 2, 1)))
    groups = [(frame.anomalies[own] / np.sqrt(len(own)), prior) for own in rows.values()]
    # El Nino and La Nina, like other opposite phases, need not have opposite effects.
    latest = frame.anomalies[[own[0] for own in rows.values()]]
    sizes = np.where(latest == 0, 0, (abs(latest) - 0.8) / 0.6)
    return [*groups, (sizes / np.sqrt(len(sizes)), _WEAK)]


@cache
def _latin_hypercube(axes: int) -> Array:
    steps = (np.arange(_COMBINATIONS) + 0.5) / _COMBINATIONS
    shuffle = np.random.RandomState(0).permutation  # its stream is frozen across NumPy versions
    return np.stack([shuffle(steps) for _ in range(axes)], axis=1)


def _prior_variances(groups: list[tuple[Array, tuple[float, float]]]) -> Array:
    """Combinations (combination, feature) that cover every group's range evenly."""
    low, high = np.array([prior for _, prior in groups]).T
    logs = low + (high - low) * _latin_hypercube(len(groups))
    return np.repeat(np.exp(logs), [len(values) for values, _ in groups], axis=1)


def _local_weights(local: Array, residual: Array, sample: Scores, outside: bool) -> Array:
    """One set of weights for all cells' own predictors, averaged over priors by evidence."""
    weight = sample.weight * independent_cells(residual, sample.weight)
    weighted = local * weight[:, None, None]
    gram = (weighted @ local.transpose(0, 2, 1)).sum(axis=0)
    moments = (weighted @ residual[..., None]).sum(axis=0)[:, 0]
    counts = (local.shape[1] - sample.overhead, sample.overhead)
    options = itertools.product(_LOCAL_SPREADS, _OVERHEAD_SPREADS if outside else (1e-9,))
    variances = np.array([np.repeat(option, counts) for option in options]) ** 2
    return averaged_ridge(gram, moments, variances)


def averaged_ridge(gram: Array, moments: Array, variances: Array) -> Array:
    """Ridge weights under unit noise, averaged by evidence over priors (option, weight)."""
    precision = gram + np.eye(len(gram)) / variances[:, None]
    weights = np.linalg.solve(precision, moments)
    complexity = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=1)
    return softmax((weights @ moments - complexity) / 2) @ weights

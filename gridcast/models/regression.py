"""Bayesian ridge regression whose prior strengths are shared between cells.

Predictors come in groups, each with its own prior variance. Those variances are not tuned: a fixed
set of combinations is averaged, weighted by the evidence (marginal likelihood; MacKay 1992) that
a sample of cells gives for each. Every cell then has its own coefficients under that shared prior.
A cell's own recent conditions have one set of coefficients for the whole region.
"""

import itertools
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.models.evidence import averaged_ridge, independent_cells
from gridcast.models.features import Features
from gridcast.models.protocol import Cells, Model, Normal, State, Trial

_COMBINATIONS = 128
# Ranges of a group's log prior variance, as a share of the noise variance.
_TREND = (-6.0, -1.2)
_USUAL = (-7.0, -1.5)
_WEAK = (-7.0, -2.5)
_DYNAMICAL = (-5.0, 0.0)
_LOCAL_SPREADS = (0.04, 0.08, 0.3)
_OVERHEAD_SPREADS = (0.1, 0.3)


@dataclass(frozen=True)
class Regression(Model):
    """A regression, and which groups of predictors it may use."""

    name: str = field()
    prior_weight: float = field()
    trend: bool = True
    recent: bool = True
    outside: bool = True

    def groups(self, features: Features) -> list[tuple[Array, tuple[float, float]]]:
        """Each group's terms (term, year), whose variances sum to about one, and prior."""
        groups = [(_trend_terms(features, features.table.years) * self.trend, _TREND)]
        patterns = {
            kind: [values for block, values in features.patterns if block.kind == kind]
            for kind in ("regional", "field", "dynamical")
        }
        if self.recent:
            groups += [(values, _USUAL) for values in patterns["regional"]]
        if self.outside:
            groups += _series_groups(features)
            if fields := patterns["field"]:
                groups.append((np.concatenate(fields) / np.sqrt(len(fields)), _USUAL))
            groups += [(values, _DYNAMICAL) for values in patterns["dynamical"]]
        return groups

    def terms(self, features: Features) -> Array:
        """All groups' terms (term, year), centred on the near years."""
        if self not in features.memo:
            terms = np.concatenate([values for values, _ in self.groups(features)], dtype=float)
            features.memo[self] = terms - terms[:, features.near].mean(axis=1, keepdims=True)
        return features.memo[self]

    def fit_shared(self, sample: Cells) -> State:
        """The map from scores to coefficients, and the weights of the cells' own predictors."""
        features = sample.features
        terms = self.terms(features)[:, features.train]
        variances = _prior_variances(self.groups(features))
        precision = terms @ terms.T + np.eye(len(terms)) / variances[:, None]
        covariances = np.linalg.inv(precision)
        complexity = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=1)

        def projection(scores: Array) -> Array:
            moments = scores @ terms.T
            unexplained = (scores**2).sum(axis=1) - (moments @ covariances * moments).sum(axis=2)
            misfit = np.log(unexplained + 1e-9) @ sample.weight * len(features.train)
            evidence = -(complexity + misfit) / 2 * independent_cells(scores, sample.weight)
            return np.tensordot(softmax(evidence), covariances, 1) @ terms

        local = sample.local[..., features.train]
        first = projection(sample.scores)
        if not self.recent:
            return {"projection": first, "local": np.zeros(local.shape[1])}
        residual = sample.scores - sample.scores @ first.T @ terms
        weights = _local_weights(local, residual, sample, self.outside)
        return {"projection": projection(sample.scores - weights @ local), "local": weights}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        features = cells.features
        local = shared["local"] @ cells.local[..., features.train]
        own = {"coefficients": (cells.scores - local) @ shared["projection"].T}
        first, last = features.fit.calibration
        standard = np.arange(first, last + 1) if cells.anchored else features.fit.near
        # The scores have unit variance over these years, so the fit explains a share of that.
        defining = features.near[np.isin(features.fit.near, standard)]
        defining = defining if 2 * len(defining) >= len(standard) else features.near
        own["variance"] = 1 - self.anomalies(cells, shared, own)[:, defining].var(axis=1)
        own["level"] = np.zeros((len(local), 2))
        if self.trend and cells.anchored:
            # Calibration years average zero, so among them a trend counts from their middle.
            centre = _trend_terms(features, features.fit.near).mean(axis=1)
            middle = _trend_terms(features, standard).mean(axis=1) - centre
            own["level"][:, 0] = -own["coefficients"][:, : len(middle)] @ middle
        return own

    def anomalies(self, cells: Cells, shared: State, own: State) -> Array:
        """The expected anomaly (cell, year) of every year in the table."""
        return own["coefficients"] @ self.terms(cells.features) + shared["local"] @ cells.local

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        level = own["level"][:, cells.features.periods[columns]]
        mean = self.anomalies(cells, shared, own)[:, columns] + level
        return {"mean": mean, "variance": np.outer(own["variance"], np.ones(len(columns)))}

    def calibrate(self, outputs: State, trial: Trial) -> State:
        return {}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        return Normal(**outputs)


class _Climate(Model):
    """Ensemble streamflow prediction's way: the unobserved months are drawn from their climate."""

    name = "esp"

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        return {}

    def calibrate(self, outputs: State, trial: Trial) -> State:
        return {}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        return Normal(np.zeros(trend.mean.shape), np.ones(trend.mean.shape))


ESP = _Climate()
TREND = Regression("trend", 0.03, recent=False, outside=False)
PERSISTENCE = Regression("persistence", 0.07, trend=False, outside=False)
REGRESSION = Regression("regression", 0.55)


def _trend_terms(features: Features, years: Array) -> Array:
    near, reach = features.fit.near, features.fit.trend_reach
    time = (years.clip(near[0] - reach, near[-1] + reach) - near.mean()) / 20
    terms = np.stack([0.7 * time, 0.3 * time**2])
    # Far training years have had their own trend removed, and take no part in this one.
    train = features.fit.train
    far = ((years < near[0]) | (years > near[-1])) & (years[:, None] == train).any(axis=1)
    centre = np.array([0, 0.3 * near.var() / 400])
    return np.where(far, centre[:, None], terms)


def _series_groups(features: Features) -> list[tuple[Array, tuple[float, float]]]:
    series = list(features.series.values())
    if not series:
        return []
    # Ten indices are expected to explain no more between them than two would.
    prior = (_USUAL[0], _USUAL[1] - np.log(max(len(series) / 2, 1)))
    groups = [(windows / np.sqrt(len(windows)), prior) for windows in series]
    # El Nino and La Nina, like other opposite phases, need not have opposite effects.
    latest = np.array([windows[0] for windows in series])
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


def _local_weights(local: Array, residual: Array, sample: Cells, outside: bool) -> Array:
    """One set of weights for all cells' own predictors, averaged over priors by evidence."""
    weight = sample.weight * independent_cells(residual, sample.weight)
    weighted = local * weight[:, None, None]
    gram = (weighted @ local.transpose(0, 2, 1)).sum(axis=0)
    moments = (weighted @ residual[..., None]).sum(axis=0)[:, 0]
    counts = (local.shape[1] - sample.overhead, sample.overhead)
    options = itertools.product(_LOCAL_SPREADS, _OVERHEAD_SPREADS if outside else (1e-9,))
    variances = np.array([np.repeat(option, counts) for option in options]) ** 2
    return averaged_ridge(gram, moments, variances)

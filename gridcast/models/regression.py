"""Bayesian ridge regression whose prior strengths are shared between cells.

Predictors come in groups, each with its own prior variance. Those variances are not tuned: a fixed
set of combinations is averaged, weighted by the evidence (marginal likelihood; MacKay 1992) that
a sample of cells gives for each. Every cell then has its own coefficients under that shared prior.
A cell's own recent conditions have one set of coefficients for the whole region.
"""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.kernels.rows import weighted_rows
from gridcast.models.evidence import independent_cells, whitening
from gridcast.models.features import Features
from gridcast.models.local import completed, consensus, regional_slopes
from gridcast.models.priors import BLEND, QUIET, TREND_RANGE, USUAL_RANGE, WEAK_RANGE
from gridcast.models.protocol import Cells, Model, Normal, State

_COMBINATIONS = 128


@dataclass(frozen=True)
class Regression(Model):
    """A regression, and which groups of predictors it may use."""

    name: str = field()
    prior_weight: float = field()
    trend: bool = True
    recent: bool = True
    outside: bool = True
    tried = False

    def groups(self, features: Features) -> list[tuple[Array, tuple[float, float]]]:
        """Each group's terms (term, year), whose variances sum to about one, and prior."""
        groups = [(_trend_terms(features, features.table.years) * self.trend, TREND_RANGE)]
        patterns = {
            kind: [values for block, values in features.patterns if block.kind == kind]
            for kind in ("regional", "field", "dynamical", "consensus")
        }
        if self.recent:
            groups += [(values, USUAL_RANGE) for values in patterns["regional"]]
        if self.outside:
            groups += _series_groups(features)
            if fields := patterns["field"]:
                groups.append((np.concatenate(fields) / np.sqrt(len(fields)), USUAL_RANGE))
            if models := patterns["dynamical"]:
                # However many there are, they are one source.
                prior = tuple(USUAL_RANGE - np.log(len(models)))
                groups.append((np.concatenate(models), prior))
            groups += [(values, USUAL_RANGE) for values in patterns["consensus"]]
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
        white = whitening(sample.scores, sample.weight, features.fit.train)
        plain = self.terms(features)[:, features.train]
        terms = plain @ white.T
        variances = _prior_variances(self.groups(features))
        precision = terms @ terms.T + np.eye(len(terms)) / variances[:, None]
        covariances = np.linalg.inv(precision)
        complexity = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=1)

        def projection(scores: Array) -> Array:
            scores = scores @ white.T
            moments = scores @ terms.T
            unexplained = (scores**2).sum(axis=1) - (moments @ covariances * moments).sum(axis=2)
            misfit = np.log(unexplained + 1e-9) @ sample.weight * len(features.train)
            evidence = -(complexity + misfit) / 2 * independent_cells(scores, sample.weight)
            return np.tensordot(softmax(evidence), covariances, 1) @ terms @ white

        first = projection(sample.scores)
        shared = {"projection": first, "local": np.zeros(sample.local.shape[1])}
        if not self.recent:
            return shared
        if self.outside:
            shared["consensus"] = consensus(sample)
        used = sample.local.shape[1] if self.outside else sample.recent
        local = _own(sample, shared)[:, :used, features.train] * sample.present[:, None]
        # The slopes come from what the other terms leave, of the predictors as of the scores.
        local_left, left = (one - one @ first.T @ plain for one in (local, sample.scores))
        shared["local"][:used] = slopes = regional_slopes(
            local_left, left, sample.weight, sample.recent
        )
        return shared | {"projection": projection(sample.scores - slopes @ local)}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        features = cells.features
        local = (
            weighted_rows(shared["local"], _own(cells, shared))[:, features.train] * cells.present
        )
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
        local = weighted_rows(shared["local"], _own(cells, shared))
        return own["coefficients"] @ self.terms(cells.features) + local

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        level = own["level"][:, cells.features.periods[columns]]
        mean = self.anomalies(cells, shared, own)[:, columns] + level
        return {"mean": mean, "variance": np.outer(own["variance"], np.ones(len(columns)))}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        return Normal(**outputs)


class _Climate(Model):
    """Ensemble streamflow prediction's way: the unobserved months are drawn from their climate."""

    name = "esp"
    prior_weight = 0.0
    tried = False

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        return {}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        return Normal(np.zeros(trend.mean.shape), np.ones(trend.mean.shape))


ESP = _Climate()
TREND = Regression("trend", 0.0, recent=False, outside=False)
PERSISTENCE = Regression("persistence", 0.0, trend=False, outside=False)
REGRESSION = Regression("regression", BLEND["regression"])


def _own(cells: Cells, shared: State) -> Array:
    return completed(cells, shared["consensus"]) if "consensus" in shared else cells.local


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
    prior = (USUAL_RANGE[0], USUAL_RANGE[1] - np.log(max(len(series) / 2, 1)))
    groups = [(windows / np.sqrt(len(windows)), prior) for windows in series]
    # El Nino and La Nina, like other opposite phases, need not have opposite effects.
    latest = np.array([windows[0] for windows in series])
    sizes = np.where(latest == 0, 0, (abs(latest) - 0.8) / 0.6)
    return [*groups, (sizes / np.sqrt(len(sizes)), WEAK_RANGE)]


@cache
def _latin_hypercube(axes: int) -> Array:
    steps = (np.arange(_COMBINATIONS) + 0.5) / _COMBINATIONS
    shuffle = np.random.RandomState(0).permutation  # its stream is frozen across NumPy versions
    return np.stack([shuffle(steps) for _ in range(axes)], axis=1)


def _prior_variances(groups: list[tuple[Array, tuple[float, float]]]) -> Array:
    """Combinations (combination, feature) that cover every group's range evenly."""
    low, high = np.array([prior for _, prior in groups]).T
    logs = low + (high - low) * _latin_hypercube(len(groups))
    logs[:, 1:] += np.log(np.resize(QUIET, _COMBINATIONS))[:, None]
    return np.repeat(np.exp(logs), [len(values) for values, _ in groups], axis=1)

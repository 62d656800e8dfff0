"""Turning the models' raw outputs into normal distributions that mean what they say.

Everything here is learned from forecasts that inner folds made of years they had not seen, pooled
over a sample of cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.forecast.frame import Arrays
from gridcast.forecast.regression import averaged_ridge, independent_cells
from gridcast.forecast.settings import HEADLINE

# The blend's weights before any evidence. The learners share theirs.
_PRIOR_WEIGHTS = {"regression": 0.55, "trend": 0.03, "persistence": 0.07, "esp": 0.1}
_LEARNERS_WEIGHT = 0.15
_PCR_WEIGHT = 0.1
# Inner folds overlap and cells are alike, so their evidence counts for only a part. Weights get
# less of it than slopes, since the blend's members differ little and sixty years cannot rank them.
_SLOPE_TRUST = 0.25
_WEIGHT_TRUST = 0.1
_SLOPE_SPREADS = np.array([0.04, 0.12, 0.4])
_LEAST_VARIANCE = 0.15
# The stated variance is worth as much as this many inner forecasts.
_VARIANCE_PRIOR = 200


@dataclass(frozen=True)
class Signals:
    """The models' outputs before calibration, for some cells and years."""

    means: Arrays
    """Each regression's expected score (cell, year)."""
    variances: Arrays
    """The variance (cell, year) that each leaves."""
    decisions: Arrays
    """Each learner's decision value (cell, year), and `strength`, that of the best predictor."""
    options: Arrays
    """For PCR and CCA, the departure from the trend (option, cell, year) by choice of modes."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several folds' signals, year after year."""
        groups = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(
            *(
                {name: np.concatenate([one[name] for one in group], axis=-1) for name in group[0]}
                for group in groups
            )
        )

    @property
    def learners(self) -> list[str]:
        return [name for name in self.decisions if name != "strength"]


def _blend_prior(signals: Signals) -> dict[str, float]:
    prior = {name: _LEARNERS_WEIGHT / len(signals.learners) for name in signals.learners}
    return _PRIOR_WEIGHTS | prior | ({"pcr": _PCR_WEIGHT} if "pcr" in signals.options else {})


def _relative_strength(signals: Signals, fitted: Arrays) -> Array:
    usual, spread = fitted["strength"]
    return ((signals.decisions["strength"] - usual) / spread).clip(-2, 2)


def _members(signals: Signals, fitted: Arrays) -> tuple[Arrays, Arrays]:
    """Every single model's mean and variance."""
    trend, left = signals.means["trend"], signals.variances["trend"]
    means = {"esp": np.zeros_like(trend)} | signals.means
    variances = {"esp": np.ones_like(trend)} | signals.variances
    for name in signals.learners:
        size, base, gain = fitted[f"{name}.slope"]
        # A cell whose best predictor is no better than chance gets no slope: it keeps the trend.
        slope = (base + gain * _relative_strength(signals, fitted)).clip(min=0)
        means[name] = trend + slope * (signals.decisions[name] / size).clip(-3, 3)
        variances[name] = left - slope**2
    for name, options in signals.options.items():
        option, explained = fitted[f"{name}.choice"]
        means[name], variances[name] = trend + options[int(option)], left - explained
    return means, variances


def _with_blend(signals: Signals, fitted: Arrays) -> tuple[Arrays, Arrays]:
    means, variances = _members(signals, fitted)
    for moments in (means, variances):
        members = np.stack([moments[name] for name in _blend_prior(signals)], axis=-1)
        moments[HEADLINE] = members @ fitted["weights"]
    return means, {name: variance.clip(min=_LEAST_VARIANCE) for name, variance in variances.items()}


def distributions(signals: Signals, fitted: Arrays) -> dict[str, tuple[Array, Array]]:
    """Each model's mean and standard deviation (cell, year) of the unobserved months' score."""
    means, variances = _with_blend(signals, fitted)
    return {
        name: (mean, np.sqrt(variances[name] * fitted.get(f"{name}.inflation", 1.0)))
        for name, mean in means.items()
    }


def calibrate(signals: Signals, outcome: Array, weight: Array) -> Arrays:
    """Learn slopes, modes, blend weights and spreads from inner forecasts and their outcomes."""
    known = np.isfinite(outcome) & np.isfinite(signals.means["trend"])
    share = np.where(known, weight[:, None], 0.0)
    share = share / max(share.sum(), 1e-30)

    def errors(mean: Array) -> Array:
        return np.where(known, outcome - mean, 0)

    def average(values: Array) -> Array:
        return (np.where(known, values, 0) * share).sum(axis=(-2, -1))

    def cases(values: Array) -> float:
        return independent_cells(np.where(known, values, 0), weight) * outcome.shape[1]

    residual = errors(signals.means["trend"])
    fitted: Arrays = {}
    if signals.learners:
        usual = average(signals.decisions["strength"])
        spread = np.sqrt(average((signals.decisions["strength"] - usual) ** 2))
        fitted["strength"] = np.array([usual, max(spread, 0.3)])
    for name in signals.learners:
        size = max(np.sqrt(average(signals.decisions[name] ** 2)), 1e-6)
        decision = signals.decisions[name] / size
        terms = np.stack([decision, decision * _relative_strength(signals, fitted)])
        count = _SLOPE_TRUST * cases(decision * residual - average(decision * residual))
        gram, moments = average(terms[:, None] * terms), average(terms * residual)
        priors = np.outer(_SLOPE_SPREADS, [1, 0.5]) ** 2
        slopes = averaged_ridge(gram * count, moments * count, priors).clip(min=0)
        fitted[f"{name}.slope"] = np.array([size, *slopes])
    for name, options in signals.options.items():
        gains = average(residual**2) - average((residual - options) ** 2)
        fitted[f"{name}.choice"] = np.array([gains.argmax(), gains.max()])

    means, _ = _members(signals, fitted)
    prior = _blend_prior(signals)
    misfit = np.log([average(errors(means[name]) ** 2) + 1e-9 for name in prior])
    count = cases(residual)
    fitted["weights"] = softmax(np.log(list(prior.values())) - _WEIGHT_TRUST * count * misfit / 2)

    means, variances = _with_blend(signals, fitted)
    for name in means.keys() - {"esp"}:
        ratio = average(errors(means[name]) ** 2 / variances[name])
        fitted[f"{name}.inflation"] = np.array(1 + (ratio - 1) * count / (count + _VARIANCE_PRIOR))
    return dict(sorted(fitted.items()))

"""Fitting, calibrating and blending models, one after another."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.models import priors
from gridcast.models.protocol import Cells, Model, Normal, State, Trial
from gridcast.models.regression import TREND

HEADLINE = "blend"

_LEAST_VARIANCE = 0.15

States = dict[str, State]
"""A state for each model, by its name."""


def _with_needs(models: Iterable[Model]) -> Iterator[Model]:
    for model in models:
        yield from _with_needs(model.needs)
        yield model


@dataclass(frozen=True)
class Chain:
    """The trend comes first, and every later model is shown what it leaves."""

    models: tuple[Model, ...]

    @classmethod
    def of(cls, models: Iterable[Model]) -> Self:
        return cls(tuple({model.name: model for model in _with_needs([TREND, *models])}.values()))

    def fit_shared(self, sample: Cells) -> States:
        sample = replace(sample, shared={TREND.name: TREND.fit_shared(sample)})
        sample = _less_trend(sample)
        for model in self.models[1:]:
            sample.shared[model.name] = model.fit_shared(sample)
        return sample.shared

    def fit_cells(self, cells: Cells, shared: States) -> States:
        cells = _less_trend(replace(cells, shared=shared))
        for model in self.models[1:]:
            own = model.fit_cells(cells, shared.get(model.name, {}))
            if any(np.shape(values)[:1] != cells.weight.shape for values in own.values()):
                raise GridcastError(
                    f"The model '{model.name}' must return, from fit_cells, arrays whose first "
                    "axis is the cell. Put what the cells share in fit_shared."
                )
            cells.own[model.name] = own
        return cells.own

    def predict(self, cells: Cells, shared: States, own: States, columns: Array) -> States:
        """Each model's outputs before calibration."""
        cells = replace(cells, shared=shared, own=own)
        return {
            model.name: model.predict(
                cells, shared.get(model.name, {}), own.get(model.name, {}), columns
            )
            for model in self.models
        }

    @property
    def tried(self) -> bool:
        return any(model.tried for model in self._members)

    def weigh(self, shared: States) -> States:
        """The calibration of models that need no inner folds: only their weights in the blend."""
        return self._weighed({model.name: model.support(shared) for model in self._members})

    def calibrate(self, folds: Sequence[States], outcome: Array, weight: Array) -> States:
        """Learn from inner folds' outputs every model's weight, and what the tried ones' mean."""
        outputs = {
            name: {key: np.concatenate([one[name][key] for one in folds], axis=-1) for key in keys}
            for name, keys in folds[0].items()
        }
        trial = Trial(outcome, Normal(**outputs[TREND.name]), weight)
        tried = [model for model in self._members if model.tried]
        own = {model.name: model.calibrate(outputs[model.name], trial) for model in tried}
        members, count = self._distributions(outputs, own), trial.cases(trial.residual)
        misfit = {name: trial.average(trial.errors(one.mean) ** 2) for name, one in members.items()}
        found = self._weighed(
            {
                name: -priors.TRIAL_TRUST * count * np.log(one + 1e-9) / 2
                for name, one in misfit.items()
            }
        )
        for name, state in own.items():
            mean, variance = members[name]
            ratio = trial.average(trial.errors(mean) ** 2 / np.maximum(variance, _LEAST_VARIANCE))
            inflation = 1 + (ratio - 1) * count / (count + priors.VARIANCE_CASES)
            found[name] = found.get(name, {}) | state | {"inflation": inflation}
        return found

    def _weighed(self, support: Mapping[str, Any]) -> States:
        blended = [model for model in self._members if model.prior_weight > 0]
        weights = softmax([np.log(one.prior_weight) + support[one.name] for one in blended])
        found = {one.name: {"weight": share} for one, share in zip(blended, weights, strict=True)}
        return found | {HEADLINE: {"least_variance": np.array(_LEAST_VARIANCE)}}

    def distributions(self, outputs: States, calibration: States) -> dict[str, Normal]:
        """Every model's calibrated forecast, and the blend's."""
        found, calibration = (
            self._distributions(outputs, calibration),
            defaultdict(dict, calibration),
        )
        weighted = [
            calibration[name]["weight"] * np.array(np.broadcast_arrays(*normal), float)
            for name, normal in found.items()
            if "weight" in calibration[name]
        ]
        found[HEADLINE] = Normal(*sum(weighted[1:], weighted[0]))
        least = calibration[HEADLINE]["least_variance"]
        return {
            name: Normal(mean, np.maximum(variance, least) * calibration[name].get("inflation", 1))
            for name, (mean, variance) in found.items()
        }

    @property
    def _members(self) -> list[Model]:
        return [model for model in self.models if model.forecasts]

    def _distributions(
        self, outputs: States, calibration: Mapping[str, State]
    ) -> dict[str, Normal]:
        trend = Normal(**outputs[TREND.name])
        return {
            model.name: model.distribution(
                outputs[model.name], calibration.get(model.name, {}), trend
            )
            for model in self._members
        }


def _less_trend(cells: Cells) -> Cells:
    """The cells with the trend fitted, and what it leaves as their residual."""
    shared, features = cells.shared[TREND.name], cells.features
    own, covered = TREND.fit_cells(cells, shared), np.searchsorted(features.train, features.covered)
    residual = cells.scores[:, covered] - TREND.anomalies(cells, shared, own)[:, features.covered]
    residual = np.where(cells.present[:, covered], residual, np.nan)
    return replace(cells, residual=residual, own={TREND.name: own})

"""What a model is, and what it is shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gridcast.conventions import Array
from gridcast.models import priors
from gridcast.models.evidence import averaged_ridge, independent_cells
from gridcast.models.features import Features

State = dict[str, Array]
"""Plain arrays by name. It is all that a model may remember, so that it can be stored."""

_LARGEST_SIGNAL = 3.0


class Normal(NamedTuple):
    """A forecast (cell, year) of the normal score of a season's unobserved months."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class Cells:
    """Some cells in one fold. The outcomes of held-out years are not in it.

    `features.train`, `.near` and `.covered` number the columns of the training years among all
    years. A cell's result must not depend on the cells beside it, except through `fit_shared`.
    """

    features: Features
    scores: Array
    """(cell, training year): normal scores about their mean, and zero where missing."""
    present: Array
    """(cell, training year)"""
    local: Array
    """(cell, predictor, year): the cell's own standardised predictors, for every year."""
    overhead: int
    """How many of those, the last, are dynamical forecasts."""
    lat: Array
    lon: Array
    weight: Array
    """Each cell's share of the area of these cells."""
    index: Array
    """(cell, covered year): the index that came about."""
    anchored: bool
    """Whether scores are standard over the calibration years, and not over the near ones."""
    residual: Array = field(default_factory=lambda: np.empty(0))
    """(cell, covered year): the scores less the trend, NaN where missing. What is left to learn."""
    shared: dict[str, State] = field(default_factory=dict)
    """What each model that has been fitted so far shares between cells."""
    own: dict[str, State] = field(default_factory=dict)
    """And what it keeps for each of these cells."""
    _made: dict[object, Array] = field(default_factory=dict, init=False, repr=False)

    def once(self, what: object, columns: Array, make: Callable[[], Array]) -> Array:
        """`make()`, for what several models need. They must not change it."""
        if (key := (what, columns.tobytes())) not in self._made:
            self._made[key] = make()
        return self._made[key]

    @property
    def recent(self) -> int:
        """How many of `local`, the first, are recent conditions."""
        return self.local.shape[1] - self.overhead


@dataclass(frozen=True)
class Trial:
    """The outcomes (cell, year) that inner folds forecast in a sample of cells, unseen."""

    outcome: Array
    trend: Normal
    weight: Array

    @cached_property
    def _known(self) -> Array:
        return np.isfinite(self.outcome) & np.isfinite(self.trend.mean)

    @cached_property
    def _share(self) -> Array:
        share = np.where(self._known, self.weight[:, None], 0.0)
        return share / max(share.sum(), 1e-30)

    @cached_property
    def residual(self) -> Array:
        return self.errors(self.trend.mean)

    def errors(self, mean: Array) -> Array:
        return np.where(self._known, self.outcome - mean, 0)

    def average(self, values: Array) -> Array:
        """The area-weighted mean over the last two axes."""
        return (np.where(self._known, values, 0) * self._share).sum(axis=(-2, -1))

    def cases(self, values: Array) -> float:
        """How many independent cases the values are worth."""
        known = np.where(self._known, values, 0)
        return independent_cells(known, self.weight) * self.outcome.shape[1]

    def slope(self, signal: Array) -> Array:
        """The shrunk slope, never negative, from a signal (cell, year) to the residual."""
        product = signal * self.residual
        count = priors.TRIAL_TRUST * self.cases(product - self.average(product))
        gram, moment = (count * self.average(one).reshape(1) for one in (signal**2, product))
        variances = np.square(priors.SIGNAL_SLOPES)[:, None]
        return averaged_ridge(gram[None], moment, variances)[0].clip(min=0)


class Model:
    """One way to forecast. Subclass it, and put an instance in `models`.

    Only `name` and `predict` are required. By default a model predicts a `signal`, any number that
    rises with wetness beyond the trend, and calibration learns how much of it to believe.
    """

    name: str
    prior_weight: float = 0.1
    """Its weight in the blend before any evidence, beside about 1 for the default models."""
    needs: tuple["Model", ...] = ()
    """Models that are fitted first, whose states it finds in `Cells.shared` and `Cells.own`."""
    forecasts: bool = True
    """False for a step that only serves other models."""
    tried: bool = True
    """Whether it is calibrated on inner folds. They are fitted only if some model is."""

    def fit_shared(self, sample: Cells) -> State:
        """Learn what all cells share, from a sample of them."""
        return {}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        """Learn each cell's own part, as arrays whose first axis is the cell."""
        return {}

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        """Outputs (..., cell, column) before calibration, for the years in `columns`."""
        raise NotImplementedError

    def support(self, shared: Mapping[str, State]) -> float:
        """The log of the factor by which its fit raises its weight, if no model is `tried`."""
        return 0.0

    def calibrate(self, outputs: State, trial: Trial) -> State:
        """Learn what outputs mean, from those that were made for the trial's years."""
        size = max(np.sqrt(trial.average(outputs["signal"] ** 2)), 1e-6)
        slope = trial.slope(outputs["signal"] / size)
        return {"size": np.array(size), "slope": slope, "bound": np.array(_LARGEST_SIGNAL)}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        """The forecast that outputs stand for."""
        slope, bound = calibration["slope"], calibration["bound"]
        signal = (outputs["signal"] / calibration["size"]).clip(-bound, bound)
        return Normal(trend.mean + slope * signal, trend.variance - slope**2)


class SelfCalibrated(Model):
    """A model whose own evidence has already shrunk its signal, so that it needs no inner folds.

    `fit_cells` gives `explained`, the variance of each cell's signal.
    """

    tried = False

    def signal(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        """The expected departure (cell, column) from the trend."""
        raise NotImplementedError

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        explained = np.outer(own["explained"], np.ones(len(columns)))
        return {"signal": self.signal(cells, shared, own, columns), "explained": explained}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        signal, explained = outputs.get("signal", 0), outputs.get("explained", 0)
        return Normal(trend.mean + signal, trend.variance - explained)

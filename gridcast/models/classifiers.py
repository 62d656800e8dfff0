"""Per-cell screening, selection and classification."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridcast.conventions import Array, Categories
from gridcast.models.learners import Learner, garson
from gridcast.models.ordered import fit_ordered, predict_ordered
from gridcast.models.protocol import Cells, Model, Normal, State, Trial
from gridcast.selection.select import choose, screen
from gridcast.selection.selectors import Selector

_EMPHASIS_POWER = 4


def _gather(pool: Array, local: Array, rows: Array) -> Array:
    """The predictors (cell, row, year) that `rows` numbers; -1 gives zeros."""
    values = pool[rows.clip(0, len(pool) - 1)]
    cell, position = np.nonzero(rows >= len(pool))
    values[cell, position] = local[cell, rows[cell, position] - len(pool)]
    values[rows < 0] = 0
    return values


@dataclass(frozen=True)
class Selection(Model):
    """Each cell's own predictors, for telling the wetter half of its years from the drier.

    Halves, because sixty years hold about ten droughts and thirty dry years; calibration turns a
    decision into every category's probability.
    """

    method: str | Selector
    candidates: int
    keep: int
    c: float
    name: str = "selection"
    forecasts = False

    def fit_cells(self, cells: Cells, shared: State) -> State:
        residual = cells.residual
        rows = self._rows(cells, residual, halves(residual))
        inputs = self._values(cells, rows, cells.features.covered)
        return {"rows": rows} | _emphasis(inputs, residual)

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        return {}

    def inputs(self, cells: Cells, columns: Array) -> Array:
        """What the learners are given, (cell, kept, column)."""
        own = cells.own[self.name]
        inputs = self._values(cells, own["rows"], columns)
        return inputs * own["emphasis"][..., None] if "emphasis" in own else inputs

    def _values(self, cells: Cells, rows: Array, columns: Array) -> Array:
        return np.ascontiguousarray(_gather(cells.features.pool, cells.local, rows)[..., columns])

    def _rows(self, cells: Cells, target: Array, labels: Array) -> Array:
        """The rows of the pool, then of the cell's own predictors, that each cell keeps."""
        pool = cells.features.training_pool
        local = np.ascontiguousarray(cells.local[..., cells.features.covered])
        target = np.ascontiguousarray(target, np.float32)
        listed = screen(pool, local, target, self.candidates)
        short_list = _gather(pool, local, listed)
        rank, selected = choose(short_list, target, labels, self.method, self.keep, self.c)
        best = np.argsort(np.where(selected, rank, np.inf), axis=1, kind="stable")[:, : self.keep]
        return np.take_along_axis(np.where(selected, listed, -1), best, axis=1)


def halves(residual: Array) -> Array:
    """1 for the wetter half of each cell's years and 0 for the drier, NaN where missing."""
    ordered = np.sort(residual, axis=1)
    middle = (np.isfinite(residual).sum(axis=1, keepdims=True) - 1) // 2
    wetter = residual > np.take_along_axis(ordered, middle, axis=1)
    return np.where(np.isnan(residual), np.nan, wetter).astype(np.float32)


def _emphasis(inputs: Array, target: Array) -> State:
    """The strength of each cell's best link, and for each predictor a factor by its own link.

    Selection always fills its places, so one real predictor arrives with five lucky ones. Scaled
    alike, those would make up most of every distance and kernel.
    """
    centred = np.nan_to_num(target)
    links = abs((inputs * centred[:, None]).sum(axis=2))
    links /= np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-6)
    strength = links.max(axis=1, keepdims=True)
    factors = (links / strength.clip(min=1e-6)) ** _EMPHASIS_POWER
    factors /= np.sqrt((factors**2).mean(axis=1, keepdims=True)).clip(min=1e-6)
    return {"strength": strength[:, 0], "emphasis": factors.astype(np.float32)}


class Classifier(Model):
    """A learner in each cell, on the predictors that were selected for that cell."""

    def __init__(
        self, name: str, learner: Learner, selection: Selection, weight: float, regresses: bool
    ) -> None:
        """A learner that `regresses` is given the residual itself in place of its halves."""
        self.name, self.learner, self.selection = name, learner, selection
        self.needs, self.prior_weight, self.regresses = (selection,), weight, regresses

    def fit_cells(self, cells: Cells, shared: State) -> State:
        target = cells.residual if self.regresses else halves(cells.residual)
        return self.learner.fit(self.selection.inputs(cells, cells.features.covered), target)

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        strength = cells.own[self.selection.name]["strength"]
        return {
            "signal": self.learner.decide(own, self.selection.inputs(cells, columns)),
            "strength": np.outer(strength, np.ones(len(columns))),
        }

    def calibrate(self, outputs: State, trial: Trial) -> State:
        usual = trial.average(outputs["strength"])
        spread = np.sqrt(trial.average((outputs["strength"] - usual) ** 2))
        found = {"strength": np.array([usual, max(spread, 0.3), 2]), "bound": np.array(3.0)}
        found["size"] = np.array(max(np.sqrt(trial.average(outputs["signal"] ** 2)), 1e-6))
        signal = outputs["signal"] / found["size"]
        terms = np.stack([signal, signal * _relative_strength(outputs, found)])
        return found | {"slopes": trial.slopes(terms, (1, 0.5))}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        base, gain = calibration["slopes"]
        # A cell whose best predictor is no better than chance gets no slope: it keeps the trend.
        slope = (base + gain * _relative_strength(outputs, calibration)).clip(min=0)
        return super().distribution(outputs, calibration | {"slope": slope}, trend)


def _relative_strength(outputs: State, calibration: State) -> Array:
    usual, spread, bound = calibration["strength"]
    return ((outputs["strength"] - usual) / spread).clip(-bound, bound)


@dataclass(frozen=True)
class RawSelection(Selection):
    """The papers' way: predictors that tell drought from none."""

    name: str = "raw-selection"
    limit: float = -1.0

    def fit_cells(self, cells: Cells, shared: State) -> State:
        drought = (cells.index <= self.limit) + 0 * cells.index
        return {"rows": self._rows(cells, cells.index, drought.astype(np.float32))}


class RawClassifier(Model):
    """The papers' way: learn the drought categories themselves, with no calibration."""

    forecasts = False

    def __init__(
        self, name: str, learner: Learner, selection: Selection, categories: Categories
    ) -> None:
        self.name, self.learner, self.selection = f"raw-{name}", learner, selection
        self.needs, self.replaces, self.categories = (selection,), name, categories

    def fit_cells(self, cells: Cells, shared: State) -> State:
        inputs = self.selection.inputs(cells, cells.features.covered)
        category = self.categories.classify(cells.index).astype(np.float32)
        return fit_ordered(self.learner, inputs, category, len(self.categories.names))

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        """Its own probabilities (cell, column, category)."""
        inputs = self.selection.inputs(cells, columns)
        return {"probability": predict_ordered(self.learner, own, inputs)}


def selected_rows(own: Mapping[str, State], cells: int) -> Array:
    """The rows (cell, kept) that the classifiers on show were given."""
    selection = own.get(RawSelection.name) or own.get(Selection.name)
    return selection["rows"] if selection else np.zeros((cells, 0), int)


def importance(own: Mapping[str, State], cells: int) -> tuple[Array, Array]:
    """The rows (cell, kept) that the networks were given, and how much each matters to them."""
    if "input_weights" not in own.get("ann", {}):
        return np.zeros((cells, 0), int), np.zeros((cells, 0))
    return own[Selection.name]["rows"], garson(own["ann"])

"""Selection and classification, cell by cell."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gridcast.conventions import Array, Categories
from gridcast.kernels.rows import row_ranks
from gridcast.models import priors
from gridcast.models.learners import Learner, garson
from gridcast.models.ordered import fit_ordered, predict_ordered
from gridcast.models.pooled import POOLED
from gridcast.models.protocol import Cells, Model, SelfCalibrated, State
from gridcast.selection.select import choose, screen
from gridcast.selection.selectors import Selector

# A decision may count for this many of its standard deviations.
_LARGEST_DECISION = 4.0


def _gather(shared: Array, local: Array, rows: Array) -> Array:
    """The predictors (cell, row, year) that `rows` numbers, the shared ones first; -1 is zeros."""
    values = shared[rows.clip(0, len(shared) - 1)]
    cell, position = np.nonzero(rows >= len(shared))
    values[cell, position] = local[cell, rows[cell, position] - len(shared)]
    values[rows < 0] = 0
    return values


@dataclass(frozen=True)
class Selection(Model):
    """Each cell's choice from a short list that the region's evidence has drawn up.

    On offer are each driver, as the average of what it may be; the drivers' likeliest candidates,
    singly; and the cell's recent conditions and dynamical forecasts. Each is scaled by the effect
    that it is expected to have in the cell, so a doubtful one weighs little in any distance.
    """

    method: str | Selector
    candidates: int
    keep: int
    c: float
    name: str = "selection"
    forecasts = False
    needs: tuple[Model, ...] = (POOLED,)

    def fit_cells(self, cells: Cells, shared: State) -> State:
        covered, pooled = cells.features.covered, cells.shared[POOLED.name]
        regional, local = self._offered(cells, covered)
        parts = POOLED.parts(cells, pooled, cells.own[POOLED.name], covered)
        expected = parts.sum(axis=1)
        expected -= expected.mean(axis=1, keepdims=True)
        links = np.hstack([expected @ regional.T, (local @ expected[..., None])[..., 0]])
        links = abs(links) / len(covered)
        drivers, own = np.split(parts.std(axis=2), [priors.DRIVERS], axis=1)
        singly = links[:, priors.DRIVERS : len(regional)] * self._likeliest(
            cells, pooled["probability"]
        )
        shares = _shares(links * np.hstack([drivers, singly, own]))

        listed = np.argsort(-shares, axis=1, kind="stable")[:, : self.candidates]
        shares = np.take_along_axis(shares, listed, axis=1)
        # However sure the region is, a cell has twice as many to choose from as it keeps.
        worthy = (shares >= priors.LEAST_SHARE) | (np.arange(shares.shape[1]) < 2 * self.keep)
        shares = shares.clip(min=priors.LEAST_SHARE)
        width = worthy.sum(axis=1).max()
        listed, shares = np.where(worthy, listed, -1)[:, :width], shares[:, :width]
        short_list = _gather(regional, local, listed) * np.sqrt(shares, dtype=np.float32)[..., None]
        best = self._chosen(short_list, cells.residual, _wetness(cells).round())
        places = np.where(best < 0, -1, np.take_along_axis(listed, best, axis=1))
        emphasis = np.sqrt(_shares(np.take_along_axis(shares, best, axis=1) * (places >= 0)))
        rows = np.where(places < 0, -1, self._origins(cells)[places])
        return {"places": places, "rows": rows, "emphasis": emphasis.astype(np.float32)}

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        return {}

    def inputs(self, cells: Cells, columns: Array) -> Array:
        """What the learners are given, (cell, kept, column)."""
        return cells.once(self.name, columns, lambda: self._inputs(cells, columns))

    def _inputs(self, cells: Cells, columns: Array) -> Array:
        own = cells.own[self.name]
        if "places" in own:
            inputs = _gather(*self._offered(cells, columns), own["places"])
        else:
            inputs = _gather(
                cells.features.pool[:, columns], cells.local[..., columns], own["rows"]
            )
        return inputs * own["emphasis"][..., None] if "emphasis" in own else inputs

    def _chosen(self, short_list: Array, target: Array, labels: Array) -> Array:
        """The positions (cell, kept) in each short list that are kept, best first, and then -1."""
        target = np.ascontiguousarray(target, np.float32)
        rank, selected = choose(short_list, target, labels, self.method, self.keep, self.c)
        best = np.argsort(np.where(selected, rank, np.inf), axis=1, kind="stable")[:, : self.keep]
        return np.where(np.take_along_axis(selected, best, axis=1), best, -1)

    def _likeliest(self, cells: Cells, values: Array) -> Array:
        """Of an array (driver, candidate, ...), the entries of the likeliest candidates."""
        order = np.argsort(-cells.shared[POOLED.name]["probability"], axis=None, kind="stable")
        return np.concatenate(values)[order[: self.candidates]]

    def _offered(self, cells: Cells, columns: Array) -> tuple[Array, Array]:
        """The regional (offer, column) and the cells' own (cell, offer, column), standardised."""
        pooled, covered = cells.shared[POOLED.name], cells.features.covered
        wanted, candidates = np.append(covered, columns), POOLED.candidates(cells, pooled)
        composites = (pooled["composite"][:, None] @ candidates)[:, 0]
        regional = np.concatenate([composites, self._likeliest(cells, candidates)])[:, wanted]
        local = POOLED.own_parts(cells, pooled)[..., wanted]

        def standardised(values: Array) -> Array:
            seen, asked = np.split(values, [len(covered)], axis=-1)
            spread = seen.std(axis=-1, keepdims=True)
            centred = asked - seen.mean(axis=-1, keepdims=True)
            return (centred / np.where(spread > 1e-12, spread, np.inf)).astype(np.float32)

        return standardised(regional), standardised(local)

    def _origins(self, cells: Cells) -> Array:
        """For each offer, the row of the pool or of the own predictors that it owes most to."""
        pooled = cells.shared[POOLED.name]
        slopes = abs(pooled["local"])
        forecasts = slopes * (np.arange(len(slopes)) >= cells.recent)
        own = len(cells.features.pool) + np.array([0, forecasts.argmax()])
        return np.concatenate([pooled["rows"][:, 0], self._likeliest(cells, pooled["rows"]), own])


def _shares(sizes: Array) -> Array:
    return sizes / sizes.sum(axis=1, keepdims=True).clip(min=1e-30)


def wetness(residual: Array) -> Array:
    """Each year's rank in its cell, from 0 for the driest to 1, and NaN where it is missing.

    It is the year's average class over every way to split the years into drier and wetter.
    """
    known = np.isfinite(residual)
    graded = row_ranks(residual) / (known.sum(axis=1, keepdims=True) - 1).clip(min=1)
    return np.where(known, graded, np.nan).astype(np.float32)


def _wetness(cells: Cells) -> Array:
    return cells.once(wetness, cells.features.covered, lambda: wetness(cells.residual))


class Classifier(SelfCalibrated):
    """A learner in each cell, on the predictors that were selected for that cell.

    It learns wetter from drier, since sixty years hold only about ten droughts. Its decision gives
    the forecast's sign and shape. The size is the slope of the pooled forecast on that decision:
    the outcomes themselves would flatter it, having chosen its predictors.
    """

    def __init__(
        self, name: str, learner: Learner, selection: Selection, weight: float, regresses: bool
    ) -> None:
        """A learner that `regresses` is given the residual itself in place of its wetness."""
        self.name, self.learner, self.selection = name, learner, selection
        self.needs, self.prior_weight, self.regresses = (selection,), weight, regresses

    def fit_cells(self, cells: Cells, shared: State) -> State:
        covered, pooled = cells.features.covered, POOLED.name
        inputs = self.selection.inputs(cells, covered)
        own = self.learner.fit(inputs, cells.residual if self.regresses else _wetness(cells))
        decision = self.learner.decide(own, inputs).astype(float)
        expected = POOLED.signal(cells, cells.shared[pooled], cells.own[pooled], covered)
        centre, spread = decision.mean(axis=1), decision.std(axis=1)
        spread = np.where(spread > 1e-6, spread, np.inf)
        size = (((decision - centre[:, None]) * expected).mean(axis=1) / spread).clip(min=0)
        bound = _LARGEST_DECISION * size
        return own | {
            "centre": centre,
            "slope": size / spread,
            "bound": bound,
            "explained": size**2,
        }

    def signal(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        decision = self.learner.decide(own, self.selection.inputs(cells, columns))
        centre, slope, bound = (own[name][:, None] for name in ("centre", "slope", "bound"))
        return (slope * (decision - centre)).clip(-bound, bound)

    def support(self, shared: Mapping[str, State]) -> float:
        return POOLED.support(shared)


@dataclass(frozen=True)
class RawSelection(Selection):
    """The papers' way: each cell screens every candidate, for those that tell drought from none."""

    name: str = "raw-selection"
    limit: float = -1.0
    needs: tuple[Model, ...] = ()

    def fit_cells(self, cells: Cells, shared: State) -> State:
        pool = cells.features.training_pool
        local = np.ascontiguousarray(cells.local[..., cells.features.covered])
        listed = screen(pool, local, np.ascontiguousarray(cells.index, np.float32), self.candidates)
        drought = ((cells.index <= self.limit) + 0 * cells.index).astype(np.float32)
        best = self._chosen(_gather(pool, local, listed), cells.index, drought)
        return {"rows": np.where(best < 0, -1, np.take_along_axis(listed, best, axis=1))}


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

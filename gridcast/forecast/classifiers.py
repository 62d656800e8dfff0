"""Per-cell screening, selection and classification."""

import numpy as np

from gridcast.conventions import Array
from gridcast.forecast.cell_learners import cell_learner
from gridcast.forecast.frame import Arrays, Frame, named, part
from gridcast.forecast.ordered import fit_ordered, predict_ordered
from gridcast.forecast.selection import choose, screen
from gridcast.forecast.settings import CALIBRATED_C, RAW_C, Settings

_EMPHASIS_POWER = 4


def _gather(pool: Array, local: Array, rows: Array) -> Array:
    """The predictors (cell, row, year) that `rows` numbers; -1 gives zeros."""
    values = pool[rows.clip(0, len(pool) - 1)]
    cell, position = np.nonzero(rows >= len(pool))
    values[cell, position] = local[cell, rows[cell, position] - len(pool)]
    values[rows < 0] = 0
    return values


def _select(
    frame: Frame, local: Array, target: Array, labels: Array, settings: Settings, c: float
) -> tuple[Array, Array]:
    """The rows that each cell keeps, and their values."""
    pool, local = frame.training_pool, np.ascontiguousarray(local[..., frame.covered])
    target = np.ascontiguousarray(target, np.float32)
    listed = screen(pool, local, target, settings.candidates)
    short_list = _gather(pool, local, listed)
    rank, selected = choose(short_list, target, labels, settings.method, settings.keep, c)
    best = np.argsort(np.where(selected, rank, np.inf), axis=1, kind="stable")[:, : settings.keep]
    rows = np.take_along_axis(np.where(selected, listed, -1), best, axis=1)
    return rows, _gather(pool, local, rows)


def _inputs(frame: Frame, local: Array, state: Arrays, columns: Array) -> Array:
    inputs = _gather(frame.pool[:, columns], local[..., columns], state["rows"])
    return inputs * state["emphasis"][..., None] if "emphasis" in state else inputs


def _emphasis(inputs: Array, target: Array) -> Arrays:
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


def fit_classifiers(frame: Frame, local: Array, residual: Array, settings: Settings) -> Arrays:
    """Teach each learner to tell the wetter half of `residual` (cell, year) from the drier.

    Halves, because sixty years hold about ten droughts and thirty dry years; calibration turns the
    decision into every category's probability.
    """
    ordered = np.sort(residual, axis=1)
    middle = (np.isfinite(residual).sum(axis=1, keepdims=True) - 1) // 2
    wetter = residual > np.take_along_axis(ordered, middle, axis=1)
    labels = np.where(np.isnan(residual), np.nan, wetter).astype(np.float32)
    rows, inputs = _select(frame, local, residual, labels, settings, settings.c or CALIBRATED_C)
    state = {"rows": rows} | _emphasis(inputs, residual)
    inputs *= state["emphasis"][..., None]
    for name in settings.learners:
        state |= named(name, cell_learner(name, settings.kernel).fit(inputs, labels))
    return state


def decisions(
    frame: Frame, local: Array, state: Arrays, columns: Array, settings: Settings
) -> Arrays:
    """Each learner's decision values (cell, column), positive for wet."""
    inputs = _inputs(frame, local, state, columns)
    return {
        name: cell_learner(name, settings.kernel).decide(part(state, name), inputs)
        for name in settings.learners
    }


def fit_raw(frame: Frame, local: Array, index: Array, settings: Settings) -> Arrays:
    """The papers' way: learn the drought categories themselves, with no calibration."""
    category = settings.categories.classify(index).astype(np.float32)
    drought = np.minimum(category, 1)
    rows, inputs = _select(frame, local, index, drought, settings, settings.c or RAW_C)
    state = {"rows": rows}
    for name in settings.learners:
        learner = cell_learner(name, settings.kernel)
        state |= named(name, fit_ordered(learner, inputs, category, len(settings.categories.names)))
    return state


def raw_probabilities(
    frame: Frame, local: Array, state: Arrays, columns: Array, settings: Settings
) -> Arrays:
    """Each learner's own probabilities (cell, column, category)."""
    inputs = _inputs(frame, local, state, columns)
    return {
        name: predict_ordered(cell_learner(name, settings.kernel), part(state, name), inputs)
        for name in settings.learners
    }

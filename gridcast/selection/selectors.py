"""The ways of choosing a few predictors for each cell, on bare arrays.

A selector takes standardised x (cell, predictor, year), a continuous target and its 0/1 labels
(cell, year), `keep` and the SVM's `c`. It returns a cost (cell, predictor), lowest for the best
predictor and infinite for one that cannot be used, and which predictors it selects.
"""

from collections.abc import Callable

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.gamma_test import all_subsets, gamma_lines, transinformation
from gridcast.kernels.rfe import eliminate
from gridcast.kernels.screening import short_list, standardise

Selector = Callable[[Array, Array, Array, int, float], tuple[Array, Array]]

COLLINEAR = 0.85
"""Two predictors whose correlation exceeds this in size are near-copies."""


def ranks(cost: Array) -> Array:
    """1 for the lowest cost along the last axis; ties go to the earlier predictor."""
    rank = np.empty(cost.shape, np.int32)
    order = np.argsort(cost, axis=-1, kind="stable")
    np.put_along_axis(rank, order, np.arange(1, cost.shape[-1] + 1, dtype=np.int32), axis=-1)
    return rank


def _svm_rfe(x: Array, target: Array, labels: Array, keep: int, c: float) -> tuple[Array, Array]:
    rank, _ = eliminate(x, labels, keep, c)
    cost = np.where(rank > 0, rank, np.inf)
    return cost, cost <= keep


def _correlation(
    x: Array, target: Array, labels: Array, keep: int, c: float
) -> tuple[Array, Array]:
    scores, rows = standardise(target[:, None], target), standardise(x, target)
    cost = np.where(rows.any(axis=2), -np.abs((rows * scores).sum(axis=2)), np.inf)
    listed = short_list(np.empty((0, x.shape[2])), rows, target, keep, COLLINEAR)
    selected = np.zeros(cost.shape, bool)
    cell, place = np.nonzero(listed >= 0)
    selected[cell, listed[cell, place]] = True
    return cost, selected


def _gamma_scores(x: Array, target: Array, subsets: Array) -> Array:
    """Each subset's V-ratio; infinite where the years are too few."""
    scores = np.where(np.isfinite(target), standardise(target[:, None], target)[:, 0], np.nan)
    return np.nan_to_num(gamma_lines(x, scores, subsets)[0], nan=np.inf)


def _gamma_singly(
    x: Array, target: Array, labels: Array, keep: int, c: float
) -> tuple[Array, Array]:
    cells, p, n = x.shape
    rows, targets = x.reshape(cells * p, 1, n), np.repeat(target, p, axis=0)
    cost = _gamma_scores(rows, targets, all_subsets(1)).reshape(cells, p)
    cost[~standardise(x, target).any(axis=2)] = np.inf
    return cost, (ranks(cost) <= keep) & np.isfinite(cost)


def _information_scores(x: Array, target: Array, subsets: Array) -> Array:
    """Transinformation less what chance alone gives, negated. Raw, it always favours them all."""
    from scipy.special import digamma  # kept out of start-up

    years = np.isfinite(target).sum(axis=1, keepdims=True)
    freedom = years - 1 - subsets.sum(axis=1)
    chance = (digamma(np.maximum(years - 1, 1) / 2) - digamma(np.maximum(freedom, 1) / 2)) / 2
    return np.where(freedom > 0, chance - transinformation(x, target), np.inf)


def _then_search(first: Selector, score: Callable[[Array, Array, Array], Array]) -> Selector:
    """A selector that takes the lowest-scoring subset of what `first` selects."""

    def search(x: Array, target: Array, labels: Array, keep: int, c: float) -> tuple[Array, Array]:
        subsets = all_subsets(keep)
        cost, offered = first(x, target, labels, keep, c)
        rows = np.lexsort((cost, ~offered))[:, :keep]
        scores = score(np.take_along_axis(x, rows[..., None], axis=1), target, subsets)
        # Offered rows come first, so the subsets made of them alone come first too.
        scores[np.arange(1, 2**keep) >= 2 ** offered.sum(axis=1, keepdims=True)] = np.inf
        best = subsets[scores.argmin(axis=1)] & np.isfinite(scores.min(axis=1, keepdims=True))
        selected = np.zeros_like(offered)
        np.put_along_axis(selected, rows, best, axis=1)
        return cost, selected

    return search


SELECTORS: dict[str, Selector] = {
    "svm-rfe": _svm_rfe,
    "gamma": _then_search(_gamma_singly, _gamma_scores),
    "svm-rfe+gamma": _then_search(_svm_rfe, _gamma_scores),
    "correlation": _correlation,
    "transinformation": _then_search(_correlation, _information_scores),
}

"""Scores of subsets of predictors: the Gamma test's noise variance, and transinformation."""

import numpy as np

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.kernels.neighbours import neighbour_gaps

NEIGHBOURS = 10
MOST_SEARCHED = 12
"""The most predictors whose subsets, 4,095 of them, are all tried."""

_LINES_AT_ONCE = 2048


def all_subsets(count: int) -> Array:
    """Every non-empty subset (subset, predictor). Row i holds the binary digits of i + 1."""
    if count > MOST_SEARCHED:
        raise GridcastError(
            f"A search of every subset takes at most {MOST_SEARCHED} predictors, not {count}. "
            "Keep fewer."
        )
    return (np.arange(1, 2**count)[:, None] >> np.arange(count) & 1).astype(bool)


def gamma_lines(
    x: Array, target: Array, subsets: Array, neighbours: int = NEIGHBOURS
) -> tuple[Array, Array]:
    """The intercept and slope (cell, subset) of gamma on delta, for x (cell, predictor, year)."""
    lines = np.empty((2, len(x), len(subsets)))
    batch = max(1, _LINES_AT_ONCE // len(subsets))
    for start in range(0, len(x), batch):
        cells = slice(start, start + batch)
        lines[:, cells] = fit_lines(*neighbour_gaps(x[cells], target[cells], subsets, neighbours))
    return lines[0], lines[1]


def fit_lines(delta: Array, gamma: Array) -> tuple[Array, Array]:
    """Least-squares intercepts and slopes along the last axis; level where delta is constant."""
    centre = delta.mean(axis=-1)
    offset = delta - centre[..., None]
    spread = np.einsum("...k,...k", offset, offset)
    slope = np.einsum("...k,...k", offset, gamma) / np.where(
        spread > 1e-12 * centre**2, spread, np.inf
    )
    return gamma.mean(axis=-1) - slope * centre, slope


def transinformation(x: Array, target: Array) -> Array:
    """The information (cell, subset), in nats, that each of `all_subsets` holds on the target.

    For jointly normal variables it is -log(1 - R2) / 2, with R2 that of the linear regression.
    """
    known = np.isfinite(target)[:, None]
    table = np.where(known, np.concatenate([x, target[:, None]], axis=1, dtype=float), 0)
    table -= known * table.sum(-1, keepdims=True) / np.maximum(known.sum(-1, keepdims=True), 1)
    table /= np.maximum(np.linalg.norm(table, axis=-1, keepdims=True), 1e-30)
    # Each predictor doubles the subsets: those without it, then those with it regressed out.
    left = np.einsum("cin,cjn->cij", table, table)[:, None]
    for _ in range(x.shape[1]):
        pivot, edge, rest = left[..., :1, :1], left[..., 1:, :1], left[..., 1:, 1:]
        explained = edge * edge.swapaxes(-1, -2) / np.where(pivot > 1e-10, pivot, np.inf)
        left = np.concatenate([rest, rest - explained], axis=1)
    unexplained = np.maximum(left[..., 0, 0], 1e-12)
    return np.log(unexplained[:, :1] / unexplained[:, 1:]) / 2

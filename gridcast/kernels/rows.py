"""Small operations on each cell's rows of years, which NumPy does slowly."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel


def weighted_rows(weights: Array, values: Array) -> Array:
    """`weights @ values`, for weights (..., row) and values (cell, row, year)."""
    flat = np.array(weights, float).reshape(-1, values.shape[1])
    out = np.zeros((len(values), len(flat), values.shape[2]))
    _weigh(flat, np.ascontiguousarray(values, np.float32), out)
    return out.reshape(len(values), *weights.shape[:-1], values.shape[2])


@kernel
def _weigh(weights: Array, values: Array, out: Array) -> None:
    for cell in range(len(values)):
        for part in range(len(weights)):
            for row in range(values.shape[1]):
                weight = weights[part, row]
                if weight != 0:
                    for year in range(values.shape[2]):
                        out[cell, part, year] += weight * values[cell, row, year]


def row_ranks(values: Array) -> Array:
    """Each value's rank from 0 in its row (cell, year). Ties keep their order, and NaN is last."""
    out = np.empty(values.shape, np.int32)
    _rank(np.ascontiguousarray(np.where(np.isnan(values), np.inf, values), float), out)
    return out


@kernel
def _rank(values: Array, out: Array) -> None:
    for cell in range(len(values)):
        row = values[cell]
        for year in range(len(row)):
            own, below = row[year], 0
            for other in range(len(row)):
                below += (row[other] < own) | ((row[other] == own) & (other < year))
            out[cell, year] = below

"""Means over a grid point's neighbourhood."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel


@kernel
def _smooth(values: Array, rows: Array, grids: Array, out: Array) -> None:
    for number in range(len(rows)):
        start, layers, height, width = grids[number]
        y, x = divmod((rows[number] - start) % (height * width), width)
        summed = out[number]
        for layer in range(layers):
            for down in range(-1 if y else 0, 2 if y + 1 < height else 1):
                for across in range(-1 if x else 0, 2 if x + 1 < width else 1):
                    near = values[rows[number] + (layer * height + down) * width + across]
                    weight = np.float32(1 / ((1 + abs(down)) * (1 + abs(across))))
                    for column in range(len(summed)):
                        summed[column] += weight * near[column]


def neighbourhood_sums(values: Array, rows: Array, grids: Array) -> Array:
    """Each of `rows` of `values` (row, year) plus its eight neighbours, under 1-2-1 weights.

    `grids` (row, 4) gives the first row of each one's field, how many maps from its own onward to
    add, and a map's height and width.
    """
    out = np.zeros((len(rows), values.shape[1]), np.float32)
    rows, grids = (np.ascontiguousarray(one, np.int64) for one in (rows, grids))
    _smooth(np.ascontiguousarray(values, np.float32), rows, grids, out)
    return out

"""Nearest neighbours by brute force, sixteen queries at a time: KNN votes and the Gamma test.

Of two neighbours at the same distance, the earlier year is the nearer.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    Lanes,
    counting,
    filled,
    helper,
    if_less,
    known_years,
    load,
    single,
    store,
    total,
    workspace,
)

_DISTANCE, _VALUE = range(2)
_AT_ONCE = 4


def neighbour_means(points: Array, values: Array, x: Array, count: int) -> Array:
    """The mean value (cell, m) of the `count` points nearest to each of x (cell, predictor, m).

    Points whose value is NaN are left out. A cell with fewer points uses them all.
    """
    cells, k, m = x.shape
    n = points.shape[2]
    queries, means = workspace(cells, k, m), workspace(cells, m)
    queries[..., :m] = x
    _means(single(points), single(values), queries, means, *_scratch(k, n, count))
    return means[:, :m]


def neighbour_gaps(x: Array, target: Array, subsets: Array, count: int) -> tuple[Array, Array]:
    """The Gamma test's delta and gamma (cell, subset, neighbour), NaN where years are too few.

    `subsets` (subset, predictor) marks the rows of x (cell, predictor, year) that each one uses.
    """
    cells, k, n = x.shape
    gaps = np.zeros((2, cells, len(subsets), count))
    masks = np.require(subsets, bool, ["C", "W"])
    _gaps(single(x), single(target), masks, gaps, *_scratch(k, n, count))
    gaps[:, np.isfinite(target).sum(axis=1) <= count] = np.nan
    return gaps[0], gaps[1]


def _scratch(k: int, n: int, count: int) -> tuple[Array, Array, Array, Array]:
    packed, nearest = workspace(k + 1, n + _AT_ONCE), workspace(count, 2, WIDTH)
    return packed, nearest, np.zeros(n, np.int64), np.arange(k)


@helper
def _pack(x: Array, values: Array, packed: Array, years: Array) -> int:
    """Copy the years that have a value, with the values as the last row, and count them."""
    n = known_years(values, years)
    for place in range(packed.shape[1]):
        for row in range(len(x)):
            # The padding lies infinitely far from any query.
            packed[row, place] = x[row, years[place]] if place < n else np.float32(np.inf)
        packed[len(x), place] = values[years[place]] if place < n else np.float32(0)
    return n


@helper
def _search(
    packed: Array, n: int, rows: Array, used: int, queries: Array, at: int, own: int, nearest: Array
) -> None:
    """Fill `nearest` for the queries from `at` on. They skip the points from `own` on, in turn."""
    last = len(packed) - 1
    for rank in range(len(nearest)):
        store(nearest, (rank, _DISTANCE), np.inf)
        store(nearest, (rank, _VALUE), 0.0)
    for first in range(0, n, _AT_ONCE):
        i, j, k, m = np.uintp(first), np.uintp(first + 1), np.uintp(first + 2), np.uintp(first + 3)
        itself = counting(packed) + (own - first)
        a = if_less(itself * itself, 0.5, np.inf, 0.0)
        b = if_less((itself - 1) * (itself - 1), 0.5, np.inf, 0.0)
        c = if_less((itself - 2) * (itself - 2), 0.5, np.inf, 0.0)
        d = if_less((itself - 3) * (itself - 3), 0.5, np.inf, 0.0)
        for place in range(used):
            row = np.uintp(rows[np.uintp(place)])
            query = load(queries, (row, at))
            a += (query - packed[row, i]) * (query - packed[row, i])
            b += (query - packed[row, j]) * (query - packed[row, j])
            c += (query - packed[row, k]) * (query - packed[row, k])
            d += (query - packed[row, m]) * (query - packed[row, m])
        # Four insertions share one pass down the list. `above_*` is what that insertion found one
        # rank up: if the newcomer is nearer than that, it has moved down to here.
        above_a = above_b = above_c = above_d = filled(packed, -np.inf)
        value_a = value_b = value_c = value_d = filled(packed, 0.0)
        new_a, new_b = packed[last, i], packed[last, j]
        new_c, new_d = packed[last, k], packed[last, m]
        for rank in range(len(nearest)):
            held, value = load(nearest, (rank, _DISTANCE)), load(nearest, (rank, _VALUE))
            held, value, above_a, value_a = _insert(a, new_a, held, value, above_a, value_a)
            held, value, above_b, value_b = _insert(b, new_b, held, value, above_b, value_b)
            held, value, above_c, value_c = _insert(c, new_c, held, value, above_c, value_c)
            held, value, above_d, value_d = _insert(d, new_d, held, value, above_d, value_d)
            store(nearest, (rank, _DISTANCE), held)
            store(nearest, (rank, _VALUE), value)


@helper
def _insert(
    new: Lanes, new_value: float, held: Lanes, value: Lanes, above: Lanes, above_value: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """One rank's distance and value after an insertion into the sorted list, and before it."""
    offered = if_less(new, above, above, new)
    offered_value = if_less(new, above, above_value, new_value)
    return if_less(new, held, offered, held), if_less(new, held, offered_value, value), held, value


@kernel
def _means(
    points: Array,
    values: Array,
    queries: Array,
    means: Array,
    packed: Array,
    nearest: Array,
    years: Array,
    rows: Array,
) -> None:
    for cell in range(len(points)):
        n = _pack(points[cell], values[cell], packed, years)
        count = n if n < len(nearest) else len(nearest)
        for at in range(0, means.shape[1], WIDTH):
            _search(packed, n, rows, len(rows), queries[cell], at, n + _AT_ONCE, nearest)
            summed = filled(means, 0.0)
            for rank in range(count):
                summed += load(nearest, (rank, _VALUE))
            store(means, (cell, at), summed / count)


@kernel
def _gaps(
    x: Array,
    target: Array,
    subsets: Array,
    gaps: Array,
    packed: Array,
    nearest: Array,
    years: Array,
    rows: Array,
) -> None:
    for cell in range(len(x)):
        n = _pack(x[cell], target[cell], packed, years)
        if n <= len(nearest):
            continue
        for subset in range(len(subsets)):
            used = np.intp(0)
            for row in range(len(rows)):
                if subsets[subset, row]:
                    rows[used] = row
                    used += 1
            for at in range(0, n, WIDTH):
                _search(packed, n, rows, used, packed, at, at, nearest)
                place, own = counting(packed) + at, load(packed, (len(rows), at))
                for rank in range(len(nearest)):
                    miss = load(nearest, (rank, _VALUE)) - own
                    delta = total(if_less(place, n, load(nearest, (rank, _DISTANCE)), 0.0)) / n
                    gamma = total(if_less(place, n, miss * miss, 0.0)) / (2 * n)
                    gaps[0, cell, subset, rank] += delta
                    gaps[1, cell, subset, rank] += gamma

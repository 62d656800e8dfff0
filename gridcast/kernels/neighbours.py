"""Nearest neighbours by brute force, sixteen queries at a time: KNN votes and the Gamma test.

Of two neighbours at the same distance, the earlier year is the nearer.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDE_REGISTERS,
    WIDTH,
    Lanes,
    counting,
    decay,
    filled,
    helper,
    if_less,
    known_years,
    load,
    plain,
    single,
    store,
    total,
    workspace,
)

_DISTANCE, _VALUE = range(2)
_PADDING = 4
_AT_ONCE = 4 if WIDE_REGISTERS else 2


def neighbour_means(
    points: Array, values: Array, x: Array, counts: Array, sharpness: Array
) -> Array:
    """The mean value (cell, m) of each cell's `counts` points nearest to x (cell, predictor, m).

    A point at distance d weighs exp(-sharpness d^2). Points whose value is NaN are left out. A cell
    with fewer points uses them all.
    """
    cells, k, m = x.shape
    n = points.shape[2]
    queries, means = workspace(cells, k, m), workspace(cells, m)
    queries[..., :m] = x
    votes = np.minimum(counts, n).astype(np.int64), single(sharpness)
    scratch = _scratch(k, n, votes[0].max(initial=1), 1)
    _means(single(points), single(values), *votes, queries, means, *scratch)
    return means[:, :m]


def neighbour_gaps(x: Array, target: Array, subsets: Array, count: int) -> tuple[Array, Array]:
    """The Gamma test's delta and gamma (cell, subset, neighbour), NaN where years are too few.

    `subsets` (subset, predictor) marks the rows of x (cell, predictor, year) that each one uses.
    """
    cells, k, n = x.shape
    gaps = np.zeros((2, cells, len(subsets), count))
    masks = np.require(subsets, bool, ["C", "W"])
    scratch = _scratch(k, n, count, k if len(subsets) > 1 else 1)
    _gaps(single(x), single(target), masks, gaps, *scratch)
    gaps[:, np.isfinite(target).sum(axis=1) <= count] = np.nan
    return gaps[0], gaps[1]


def _scratch(k: int, n: int, count: int, depth: int) -> tuple[Array, ...]:
    """`distances[level]` sums the first `level` predictors; the last level takes all the rest."""
    packed, distances = workspace(k + 1, n + _PADDING), workspace(depth + 1, n + _PADDING, WIDTH)
    return packed, distances, workspace(count, 2, WIDTH), np.zeros(n, np.int64)


@helper
def _pack(x: Array, values: Array, packed: Array, years: Array) -> int:
    """Copy the years that have a value, with the values as the last row, and count them."""
    n = known_years(values, years)
    for place in range(n):
        for row in range(len(x)):
            packed[row, place] = x[row, years[place]]
        packed[len(x), place] = values[years[place]]
    for row in range(len(x)):
        for place in range(n, n + _PADDING):
            packed[row, place] = 0.0
    return n


@helper
def _begin(distances: Array, n: int, own: int) -> None:
    """Start at zero, but put the padding, and point `own + lane` in each lane, out of reach."""
    for point in range(n + _PADDING):
        offset = counting(distances) + (own - point)
        store(
            distances,
            (0, point),
            if_less(offset * offset, 0.5 if point < n else np.inf, np.inf, 0.0),
        )


@helper
def _add_squares(
    packed: Array, n: int, queries: Array, row: int, at: int, distances: Array, level: int
) -> int:
    """Add a predictor to the distances from the queries that start at `at`; the level it is in."""
    query, into = load(queries, (row, at)), level + (level + 1 < len(distances))
    for point in range(n + _PADDING - 1):
        gap = query - packed[row, np.uintp(point)]
        store(distances, (into, point), load(distances, (level, point)) + gap * gap)
    return into


@helper
def _sort_nearest(packed: Array, n: int, distances: Array, nearest: Array) -> None:
    """List the least distances in order, with their points' values."""
    last = len(packed) - 1
    for rank in range(len(nearest)):
        store(nearest, (rank, _DISTANCE), np.inf)
    for first in range(0, n, _AT_ONCE):
        # Several insertions share one pass down the list, each carrying what it displaces.
        a, value_a = load(distances, first), filled(packed, packed[last, np.uintp(first)])
        b, value_b = load(distances, first + 1), filled(packed, packed[last, np.uintp(first + 1)])
        c, value_c = load(distances, first + 2), filled(packed, packed[last, np.uintp(first + 2)])
        d, value_d = load(distances, first + 3), filled(packed, packed[last, np.uintp(first + 3)])
        spare_a, spare_b, spare_c, spare_d = a, b, c, d
        for rank in range(first + _AT_ONCE if first + _AT_ONCE < len(nearest) else len(nearest)):
            held, value = load(nearest, (rank, _DISTANCE)), load(nearest, (rank, _VALUE))
            held, value, spare_a, value_a = _insert(a, held, value, spare_a, value_a)
            held, value, spare_b, value_b = _insert(b, held, value, spare_b, value_b)
            if WIDE_REGISTERS:
                held, value, spare_c, value_c = _insert(c, held, value, spare_c, value_c)
                held, value, spare_d, value_d = _insert(d, held, value, spare_d, value_d)
            store(nearest, (rank, _DISTANCE), held)
            store(nearest, (rank, _VALUE), value)


@helper
def _insert(
    new: Lanes, held: Lanes, value: Lanes, spare: Lanes, spare_value: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Swap a rank's distance and value with the spare ones, where the newcomer is nearer."""
    return (
        if_less(spare, held, spare, held),
        if_less(new, held, spare_value, value),
        if_less(held, spare, spare, held),
        if_less(new, held, value, spare_value),
    )


@kernel
def _means(
    points: Array,
    values: Array,
    counts: Array,
    sharpness: Array,
    queries: Array,
    means: Array,
    packed: Array,
    distances: Array,
    nearest: Array,
    years: Array,
) -> None:
    for cell in range(len(points)):
        n = _pack(points[cell], values[cell], packed, years)
        count = n if n < counts[cell] else counts[cell]
        _begin(distances, n, n)
        for at in range(0, means.shape[1], WIDTH):
            level = plain(0)
            for row in range(points.shape[1]):
                level = _add_squares(packed, n, queries[cell], row, at, distances, level)
            _sort_nearest(packed, n, distances[level], nearest)
            summed = weights = filled(means, 0.0)
            for rank in range(count):
                beyond = load(nearest, (rank, _DISTANCE)) - load(nearest, (0, _DISTANCE))
                weight = decay(beyond * sharpness[cell])
                summed += weight * load(nearest, (rank, _VALUE))
                weights += weight
            store(means, (cell, at), summed / weights)


@kernel
def _gaps(
    x: Array,
    target: Array,
    subsets: Array,
    gaps: Array,
    packed: Array,
    distances: Array,
    nearest: Array,
    years: Array,
) -> None:
    k = x.shape[1]
    for cell in range(len(x)):
        n = _pack(x[cell], target[cell], packed, years)
        for at in range(0, n, WIDTH):
            _begin(distances, n, at)
            place, own = counting(packed) + at, load(packed, (k, at))
            for subset in range(len(subsets)):
                # Sums over the last predictors are reused for as long as the subsets agree.
                level, reused = plain(0), subset > 0
                for row in range(k - 1, -1, -1):
                    reused = reused and subsets[subset, row] == subsets[subset - 1, row]
                    if subsets[subset, row] and reused:
                        level += 1
                    elif subsets[subset, row]:
                        level = _add_squares(packed, n, packed, row, at, distances, level)
                _sort_nearest(packed, n, distances[level], nearest)
                for rank in range(len(nearest)):
                    miss = load(nearest, (rank, _VALUE)) - own
                    delta = if_less(place, n, load(nearest, (rank, _DISTANCE)), 0.0)
                    gaps[0, cell, subset, rank] += total(delta) / n
                    gaps[1, cell, subset, rank] += total(if_less(place, n, miss * miss, 0.0)) / (
                        2 * n
                    )

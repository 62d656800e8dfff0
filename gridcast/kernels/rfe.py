"""Recursive feature elimination with a linear SVM (Guyon et al. 2002), by an active-set method.

The dual problem is to minimise b'Kb / 2 - y'b over signed multipliers b that sum to zero and lie
between 0 and yC. Multipliers off their bounds are the *members*; the inverse of their block of K,
bordered by the intercept, is kept up to date. One variable at a time moves downhill while the
members follow so as to stay optimal, which never makes that block singular.

Dropping a predictor x is one more such move: minimising over an extra unbounded variable with
column x and diagonal 1 turns K into K - xx'. So each step starts from the last one's solution and
ends, after a few moves, at the exact optimum.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    counting,
    filled,
    first_best,
    helper,
    if_less,
    known_years,
    load,
    plain,
    single,
    store,
    workspace,
)

# Rows of the solver's state: four over years, two over members, a spare, two over predictors.
# _FOLLOW is how far each member moves back for a unit step of the moving variable.
_VALUE, _GRADIENT, _LOW, _HIGH, _COLUMN, _FOLLOW, _SCRATCH, _WEIGHT, _HANDICAP = range(9)
_TOLERANCE = 1e-6
_NEGLIGIBLE = 1e-9
_MOVES_PER_YEAR = 50


def eliminate(x: Array, labels: Array, keep: int, c: float) -> tuple[Array, Array]:
    """Ranks (cell, predictor) and the last SVM, for x (cell, predictor, year) and 0/1/NaN labels.

    The `keep` survivors are ranked from 1 by their weights, the others by how long they lasted.
    The SVM (cell, predictor + 1) is its weights, then its intercept. Rows that are all zero, and
    cells with one class, get 0 throughout.
    """
    cells, p, n = x.shape
    rank, plane = np.zeros((cells, p), np.int32), np.zeros((cells, p + 1), np.float32)
    _eliminate(
        single(x),
        single(labels),
        int(keep),
        float(c),
        rank,
        plane,
        workspace(p + n + 1, n + 1, dtype=float),
        workspace(n, p, dtype=float),
        workspace(n + 2, n + 2, dtype=float),
        workspace(9, max(n + 2, p), dtype=float),
        np.zeros(n + 2, np.int64),
        np.arange(max(n + 2, p)),
    )
    return rank, plane


@helper
def _combine(
    matrix: Array, rows: Array, count: int, width: int, state: Array, factors: int, into: int
) -> None:
    """state[into] = the sum of the first `count` listed rows, each times its state[factors]."""
    for at in range(0, width, WIDTH):
        result = filled(state, 0.0)
        for k in range(count):
            result += load(matrix, (rows[np.uintp(k)], at)) * state[factors, np.uintp(k)]
        store(state, (into, at), result)


@helper
def _add_outer(matrix: Array, size: int, source: Array, row: int, factor: float) -> None:
    """Add `factor` times the outer product of source[row] with itself."""
    for at in range(0, size, WIDTH):
        scaled = load(source, (row, at)) * factor
        for k in range(size):
            store(matrix, (k, at), load(matrix, (k, at)) + scaled * source[row, np.uintp(k)])


@helper
def _restart(gram: Array, inverse: Array, state: Array, members: Array, year: int, n: int) -> None:
    """Make one year the only member, and shift the intercept to put it on the margin."""
    members[0], members[1] = n, year
    inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -gram[year, year], 1.0, 1.0, 0.0
    shift = state[_GRADIENT, year]
    for at in range(0, n, WIDTH):
        store(state, (_GRADIENT, at), load(state, (_GRADIENT, at)) - shift)


@helper
def _move(
    gram: Array,
    inverse: Array,
    state: Array,
    members: Array,
    every: Array,
    size: int,
    n: int,
    mover: int,
    slope: float,
) -> int:
    """Move one variable to its optimum or its bound, and return the new count of members.

    `mover` is a row of `gram`: a year, or, past row n, a predictor to drop.
    """
    is_year = mover < n
    diagonal = gram[mover, mover] if is_year else 1.0
    sign = -1.0 if slope > 0 else 1.0
    bound = _LOW if slope > 0 else _HIGH
    descent = abs(slope)
    for slot in range(size):
        state[_COLUMN, slot] = gram[mover, members[slot]]
    _combine(inverse, every, size, size, state, plain(_COLUMN), plain(_FOLLOW))
    while True:
        curvature = diagonal
        for slot in range(size):
            curvature -= state[_COLUMN, slot] * state[_FOLLOW, slot]
        step = descent / curvature if curvature > _NEGLIGIBLE * diagonal else np.inf
        room = abs(state[bound, mover] - state[_VALUE, mover]) if is_year else np.inf
        reaches_bound = room <= step
        step = room if reaches_bound else step
        blocker, stop = 0, 0.0
        for slot in range(1, size):
            pace, year = -sign * state[_FOLLOW, slot], np.uintp(members[slot])
            limit = state[_LOW + (pace > 0), year]
            room = abs(limit - state[_VALUE, year])
            if room < step * abs(pace) and abs(pace) > _NEGLIGIBLE:
                step, blocker, stop = room / abs(pace), slot, limit
        if not step < np.inf:
            return size

        _combine(gram, members, size, n, state, plain(_FOLLOW), plain(_SCRATCH))
        for at in range(0, n, WIDTH):
            rate = load(gram, (mover, at)) - load(state, (_SCRATCH, at))
            store(state, (_GRADIENT, at), load(state, (_GRADIENT, at)) + rate * (sign * step))
        for slot in range(1, size):
            year = np.uintp(members[slot])
            state[_VALUE, year] -= sign * step * state[_FOLLOW, slot]
            state[_GRADIENT, year] = 0.0
        if is_year:
            state[_VALUE, mover] += sign * step
        descent = descent - step * curvature if descent > step * curvature else 0.0
        if blocker == 0:
            break

        state[_VALUE, members[blocker]] = stop
        if size == 2:
            if is_year:
                _restart(gram, inverse, state, members, mover, n)
            return size
        # The member that met its bound leaves, and the last one takes its slot.
        pivot = 1 / inverse[blocker, blocker]
        share = state[_FOLLOW, blocker] * pivot
        for at in range(0, size, WIDTH):
            leaving = load(inverse, (blocker, at))
            store(state, (_SCRATCH, at), leaving)
            store(state, (_FOLLOW, at), load(state, (_FOLLOW, at)) - leaving * share)
        _add_outer(inverse, size, state, plain(_SCRATCH), -pivot)
        size -= 1
        for slot in range(size):
            inverse[blocker, slot] = inverse[slot, blocker] = inverse[size, slot]
        inverse[blocker, blocker] = inverse[size, size]
        members[blocker] = members[size]
        state[_COLUMN, blocker] = state[_COLUMN, size]
        state[_FOLLOW, blocker] = state[_FOLLOW, size]

    if reaches_bound:
        state[_VALUE, mover] = state[bound, mover]
        return size
    pivot = 1 / curvature
    _add_outer(inverse, size, state, plain(_FOLLOW), pivot)
    if not is_year:
        return size
    for slot in range(size):
        inverse[size, slot] = inverse[slot, size] = -state[_FOLLOW, slot] * pivot
    inverse[size, size] = pivot
    members[size] = mover
    state[_GRADIENT, mover] = 0.0
    return size + 1


@helper
def _worst_year(state: Array, n: int) -> int:
    """The year whose multiplier would lower the objective fastest, or -1 at the optimum."""
    best, place = filled(state, _TOLERANCE), filled(state, -1.0)
    for at in range(0, n, WIDTH):
        value, gradient = load(state, (_VALUE, at)), load(state, (_GRADIENT, at))
        rising = if_less(value, load(state, (_HIGH, at)), 0 - gradient, 0.0)
        falling = if_less(load(state, (_LOW, at)), value, gradient, 0.0)
        gain = if_less(gradient, 0.0, rising, falling)
        place = if_less(best, gain, counting(state) + at, place)
        best = if_less(best, gain, gain, best)
    return first_best(best, place)


@helper
def _first_decision(state: Array, n: int, c: float) -> float:
    """The first year's decision value. Where many intercepts are optimal, it takes the middle."""
    least, most = -np.inf, np.inf
    for year in range(n):
        value, shift = state[_VALUE, year], -state[_GRADIENT, year]
        if shift > least and state[_HIGH, year] - value > _NEGLIGIBLE * c:
            least = shift
        if shift < most and value - state[_LOW, year] > _NEGLIGIBLE * c:
            most = shift
    return state[_GRADIENT, 0] + (1.0 if state[_HIGH, 0] > 0 else -1.0) + (least + most) / 2


@helper
def _pose(
    x: Array, labels: Array, c: float, gram: Array, by_year: Array, state: Array, years: Array
) -> int:
    """Set up a cell's problem, and return its number of years, or 0 if it has one class.

    `gram` gets K, then the intercept's row of ones, then the predictors' rows.
    """
    n, p = known_years(labels, years), len(x)
    for at in range(0, state.shape[1], WIDTH):
        for row in range(len(state)):
            store(state, (row, at), 0.0)
    positives = 0
    for k in range(n):
        positive = labels[years[k]] > 0
        positives += positive
        state[_GRADIENT, k] = -1.0 if positive else 1.0
        state[_HIGH if positive else _LOW, k] = c if positive else -c
        gram[n, k] = 1.0
    if positives == 0 or positives == n:
        return 0
    for row in range(p):
        covariance, used = 0.0, False
        for k in range(n):
            value = gram[n + 1 + row, k] = by_year[k, row] = x[row, np.uintp(years[k])]
            covariance += value * (state[_GRADIENT, k] + 2 * positives / n - 1)
            used |= value != 0
        gram[n + 1 + row, n] = 0.0
        # Where the best classifier is a constant, every weight is zero and correlation decides.
        state[_HANDICAP, row] = _NEGLIGIBLE * abs(covariance) if used else np.inf
    for k in range(n):
        for at in range(0, n, WIDTH):
            product = filled(gram, 0.0)
            for row in range(p):
                product += load(gram, (n + 1 + row, at)) * by_year[k, np.uintp(row)]
            store(gram, (k, at), product)
        gram[k, n] = 1.0
    return n


@helper
def _start_at_bounds(gram: Array, state: Array, every: Array, n: int, c: float) -> None:
    """With a wide margin nearly every multiplier ends at its bound. If so, start them there."""
    positives = 0
    for year in range(n):
        positives += state[_HIGH, year] > 0
    pairs = min(positives, n - positives)
    rising = falling = pairs
    for year in range(n):
        if state[_HIGH, year] > 0:
            state[_VALUE, year], rising = c * (rising > 0), rising - 1
        else:
            state[_VALUE, year], falling = -c * (falling > 0), falling - 1
    _combine(gram, every, n, n, state, plain(_VALUE), plain(_SCRATCH))
    squared_weights = 0.0
    for year in range(n):
        squared_weights += state[_VALUE, year] * state[_SCRATCH, year]
    is_wide = squared_weights < pairs * c
    for year in range(n):
        state[_VALUE, year] *= is_wide
        state[_GRADIENT, year] += is_wide * state[_SCRATCH, year]


@kernel
def _eliminate(
    x: Array,
    labels: Array,
    keep: int,
    c: float,
    rank: Array,
    plane: Array,
    gram: Array,
    by_year: Array,
    inverse: Array,
    state: Array,
    members: Array,
    every: Array,
) -> None:
    p = x.shape[1]
    for cell in range(len(x)):
        n = _pose(x[cell], labels[cell], c, gram, by_year, state, members)
        if n == 0:
            continue
        left = 0
        for row in range(p):
            left += state[_HANDICAP, row] < np.inf
        _start_at_bounds(gram, state, every, n, c)
        _restart(gram, inverse, state, members, plain(0), n)
        size, offset = plain(2), 0.0
        while True:
            for _ in range(_MOVES_PER_YEAR * n):
                year = _worst_year(state, n)
                if year < 0:
                    break
                slope = state[_GRADIENT, year]
                size = _move(gram, inverse, state, members, every, size, n, year, slope)
            if left == 0:
                break
            _combine(by_year, every, n, p, state, plain(_VALUE), plain(_WEIGHT))
            weakest, least = 0, np.inf
            for row in range(p):
                strength = abs(state[_WEIGHT, row]) + state[_HANDICAP, row]
                if strength < least:
                    weakest, least = row, strength
            rank[cell, weakest] = left
            state[_HANDICAP, weakest] = np.inf
            if left > keep:
                mover, slope = n + 1 + weakest, state[_WEIGHT, weakest]
                size = _move(gram, inverse, state, members, every, size, n, mover, slope)
                _add_outer(gram, n, gram, mover, -1.0)
            else:
                plane[cell, weakest] = state[_WEIGHT, weakest]
                offset += state[_WEIGHT, weakest] * by_year[0, weakest]
            left -= 1
        plane[cell, p] = _first_decision(state, n, c) - offset

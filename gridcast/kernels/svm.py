"""Support vector classifiers for many cells, by sequential minimal optimisation.

Pairs are picked by the second-order rule of Fan, Chen and Lin (2005), and the stopping rule is
LIBSVM's, so decisions agree with scikit-learn's `SVC` to its own tolerance.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    counting,
    decay,
    filled,
    first_best,
    helper,
    if_less,
    largest,
    load,
    plain,
    single,
    store,
    total,
    workspace,
)

RADIAL = 0
"""The `degree` that stands for the RBF kernel. Others mean (gamma x'z + offset) ** degree."""

_VALUE, _RESIDUAL, _LOW, _HIGH, _DIAGONAL = range(5)
_TOLERANCE = 1e-3
_MOST_STEPS = 1_000_000


def fit_svm(
    x: Array, labels: Array, c: float, gamma: Array, degree: int, offset: float
) -> tuple[Array, Array]:
    """Signed multipliers (cell, year) and intercepts (cell), both zero for a cell of one class."""
    cells, k, n = x.shape
    multipliers, intercept = np.zeros((cells, n), np.float32), np.zeros(cells, np.float32)
    problem = single(x), single(labels), float(c), single(gamma), int(degree), float(offset)
    _fit(*problem, multipliers, intercept, workspace(k, n), workspace(n, n), workspace(5, n))
    return multipliers, intercept


def sum_kernels(
    support: Array, multipliers: Array, x: Array, gamma: Array, degree: int, offset: float
) -> Array:
    """Decision values (cell, m) without the intercept, for x (cell, predictor, m)."""
    cells, k, n = support.shape
    sums = np.empty((cells, x.shape[2]), np.float32)
    model = single(support), single(multipliers), single(gamma), int(degree), float(offset)
    _sum_kernels(*model, single(x), sums, workspace(k, n), workspace(1, n), workspace(n))
    return sums


@helper
def _stage(x: Array, keep: Array, points: Array) -> None:
    """Copy a cell into padded rows, with zeros in the years where `keep` is NaN."""
    for row in range(len(x)):
        for year in range(len(keep)):
            points[row, year] = x[row, year] if keep[year] == keep[year] else np.float32(0)


@helper
def _kernel_row(
    points: Array,
    x: Array,
    column: int,
    gamma: float,
    degree: int,
    offset: float,
    into: Array,
    line: int,
) -> None:
    """into[line] = the kernel between every point and x[:, column]."""
    for at in range(0, points.shape[1], WIDTH):
        result = filled(points, 0.0)
        if degree == RADIAL:
            for row in range(len(points)):
                gap = load(points, (row, at)) - x[np.uintp(row), np.uintp(column)]
                result += gap * gap
            result = decay(result * gamma)
        else:
            for row in range(len(points)):
                result += load(points, (row, at)) * x[np.uintp(row), np.uintp(column)]
            base = result = result * gamma + offset
            for _ in range(1, degree):
                result *= base
        store(into, (line, at), result)


@helper
def _solve(gram: Array, state: Array, c: float) -> float:
    """Optimise the multipliers in `state`, and return the intercept."""
    width = state.shape[1]
    up = down = 0
    slack = np.float32(1e-6 * c)
    step = top = bottom = np.float32(0)
    for _ in range(_MOST_STEPS):
        best, place = filled(state, -np.inf), filled(state, 0.0)
        for at in range(0, width, WIDTH):
            change = (load(gram, (up, at)) - load(gram, (down, at))) * step
            residual = load(state, (_RESIDUAL, at)) - change
            store(state, (_RESIDUAL, at), residual)
            rising = if_less(load(state, (_VALUE, at)), load(state, (_HIGH, at)), residual, -np.inf)
            place = if_less(best, rising, counting(state) + at, place)
            best = if_less(best, rising, rising, best)
        up, top = first_best(best, place), largest(best)

        best, widest = filled(state, 0.0), filled(state, -np.inf)
        for at in range(0, width, WIDTH):
            gap = top - load(state, (_RESIDUAL, at))
            gap = if_less(load(state, (_LOW, at)), load(state, (_VALUE, at)), gap, -np.inf)
            widest = if_less(widest, gap, gap, widest)
            bend = load(state, (_DIAGONAL, at)) + state[_DIAGONAL, up] - 2 * load(gram, (up, at))
            gain = if_less(0.0, gap, gap * gap / if_less(bend, 1e-12, 1e-12, bend), 0.0)
            place = if_less(best, gain, counting(state) + at, place)
            best = if_less(best, gain, gain, best)
        bottom = top - largest(widest)
        if not top - bottom > _TOLERANCE:
            break
        down = first_best(best, place)

        curvature = state[_DIAGONAL, up] + state[_DIAGONAL, down] - gram[up, down] - gram[up, down]
        step = (top - state[_RESIDUAL, down]) / curvature if curvature > 0 else np.float32(np.inf)
        above = state[_HIGH, up] - state[_VALUE, up]
        below = state[_VALUE, down] - state[_LOW, down]
        step = above if above < step else step
        step = below if below < step else step
        # A multiplier that only rounding kept off its bound would pin the intercept.
        reach = step + slack
        state[_VALUE, up] = state[_HIGH, up] if above <= reach else state[_VALUE, up] + step
        state[_VALUE, down] = state[_LOW, down] if below <= reach else state[_VALUE, down] - step
    return float(top + bottom) / 2


@kernel
def _fit(
    x: Array,
    labels: Array,
    c: float,
    gamma: Array,
    degree: int,
    offset: float,
    multipliers: Array,
    intercept: Array,
    points: Array,
    gram: Array,
    state: Array,
) -> None:
    n = x.shape[2]
    for cell in range(len(x)):
        _stage(x[cell], labels[cell], points)
        positives = negatives = 0
        for year in range(n):
            # A year without a label has no room between its bounds, so it takes no part.
            positive, negative = labels[cell, year] > 0, labels[cell, year] <= 0
            positives += positive
            negatives += negative
            _kernel_row(points, points, year, gamma[cell], degree, offset, gram, year)
            state[_VALUE, year] = 0.0
            state[_RESIDUAL, year] = 1.0 if positive else -1.0
            state[_LOW, year] = -c * negative
            state[_HIGH, year] = c * positive
            state[_DIAGONAL, year] = gram[year, year]
        for year in range(n, state.shape[1]):
            state[_RESIDUAL, year] = 0.0
        if positives > 0 and negatives > 0:
            intercept[cell] = _solve(gram, state, c)
            for year in range(n):
                multipliers[cell, year] = state[_VALUE, year]


@kernel
def _sum_kernels(
    support: Array,
    multipliers: Array,
    gamma: Array,
    degree: int,
    offset: float,
    x: Array,
    sums: Array,
    points: Array,
    similarity: Array,
    weights: Array,
) -> None:
    for cell in range(len(x)):
        _stage(support[cell], multipliers[cell], points)
        for year in range(multipliers.shape[1]):
            weights[year] = multipliers[cell, year]
        queries = x[cell]
        for query in range(x.shape[2]):
            _kernel_row(points, queries, query, gamma[cell], degree, offset, similarity, plain(0))
            result = filled(points, 0.0)
            for at in range(0, len(weights), WIDTH):
                result += load(similarity, (0, at)) * load(weights, at)
            sums[cell, query] = total(result)

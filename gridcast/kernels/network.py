"""A classifier with one tanh layer, regularised by the evidence (MacKay 1992).

Training minimises the cross-entropy plus alpha |w|^2 / 2 by Gauss-Newton steps. As in Foresee and
Hagan (1997), each step also re-estimates alpha from the same Hessian H: the effective number of
parameters is g = W - alpha tr(H^-1), and the evidence peaks where alpha = g / |w|^2. The output's
bias has a fixed, wide prior, so a cell without signal falls back on its base rate.

Each lane holds one cell. A cell's weights are, for each hidden unit, its input weights and its
bias; then the output weights; then the output's bias.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    Lanes,
    decay,
    filled,
    helper,
    if_less,
    largest,
    load,
    store,
    workspace,
)

BIAS_PRECISION = 0.01
_FIRST_ALPHA, _LEAST_ALPHA, _MOST_ALPHA = 0.1, 0.01, 100.0
_SETTLING_STEPS = 3  # the evidence means little until the weights are near an optimum
_HALVINGS = 6
_WEIGHTS, _TRIAL, _STEP, _PIVOT, _SCRATCH = range(5)
_ERROR, _CURVATURE, _WEIGHTED = range(3)


def fit_network(x: Array, labels: Array, hidden: int, steps: int) -> tuple[Array, Array, Array]:
    """Weights (cell, weight), alpha (cell) and the effective number of parameters (cell).

    A label is the chance of class 1, or NaN to skip the year.
    """
    cells, k, n = x.shape
    known = np.isfinite(labels)
    inputs = np.ones((cells, k + 1, n), np.float32)
    inputs[:, :k] = np.where(known[:, None], x, 0)
    count = hidden * (k + 2) + 1

    # The same start in every cell. A row's start depends only on how many used rows precede it.
    used = np.count_nonzero(inputs, axis=2) > 0
    place = np.where(np.arange(k + 1) == k, 0, used.cumsum(axis=1))
    draws = np.random.default_rng(0).uniform(-0.5, 0.5, (k + 1, hidden))
    start = np.zeros((cells, count), np.float32)
    first_layer = (draws[place] * used[..., None]).swapaxes(1, 2)
    start[:, : hidden * (k + 1)] = first_layer.reshape(cells, hidden * (k + 1))
    start[:, -hidden - 1 : -1] = 0.5 * (-1) ** np.arange(hidden)

    weights, evidence = _to_lanes(start), _to_lanes(np.zeros((cells, 2)))
    targets = _to_lanes(np.where(known, labels, -1))
    scratch = [
        workspace(*shape, WIDTH)
        for shape in ((5, count), (3, n), (count + 3, n), (count, count + 3))
    ]
    _train(_to_lanes(inputs), targets, int(hidden), int(steps), weights, evidence, *scratch)
    alpha, effective = _from_lanes(evidence, cells).T
    return _from_lanes(weights, cells), alpha, effective


def _to_lanes(values: Array) -> Array:
    """(cell, ...) as (group, ..., lane)."""
    groups = -(-len(values) // WIDTH)
    lanes = workspace(groups, *values.shape[1:], WIDTH)
    for group in range(groups):
        part = values[group * WIDTH : (group + 1) * WIDTH]
        lanes[group, ..., : len(part)] = part.transpose(*range(1, values.ndim), 0)
    return lanes


def _from_lanes(lanes: Array, cells: int) -> Array:
    return lanes.swapaxes(1, 2).reshape(-1, lanes.shape[1])[:cells]


@helper
def _cross_entropy(
    inputs: Array, targets: Array, hidden: int, vectors: Array, errors: Array, jacobian: Array
) -> Lanes:
    """The loss at the trial weights. Leaves each year's error, curvature and hidden outputs."""
    width, loss = len(inputs), filled(inputs, 0.0)
    outputs = hidden * width
    for unit in range(hidden):
        for year in range(len(targets)):
            summed = filled(inputs, 0.0)
            for row in range(width):
                summed += load(vectors, (_TRIAL, unit * width + row)) * load(inputs, (row, year))
            small = decay(2 * if_less(summed, 0.0, 0 - summed, summed))
            tanh = if_less(summed, 0.0, small - 1, 1 - small) / (1 + small)
            store(jacobian, (outputs + unit, year), tanh)
    for year in range(len(targets)):
        logit, target = load(vectors, (_TRIAL, outputs + hidden)), load(targets, year)
        for unit in range(outputs, outputs + hidden):
            logit += load(vectors, (_TRIAL, unit)) * load(jacobian, (unit, year))
        known = if_less(target, 0.0, 0.0, filled(inputs, 1.0))
        # Seen from the likelier class, whose chance is too near 1 to subtract from.
        side = if_less(logit, 0.0, -1.0, filled(inputs, 1.0))
        other = if_less(logit, 0.0, target, 1 - target)
        small = decay(side * logit)
        likelier = 1 / (1 + small)
        store(errors, (_ERROR, year), known * side * (small * likelier - other))
        store(errors, (_CURVATURE, year), known * small * likelier * likelier)
        # log(1 + small), by the series of the inverse hyperbolic tangent.
        ratio = small / (2 + small)
        s = ratio * ratio
        log = ratio * (2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11))))))
        loss += known * (log + other * side * logit)
    return loss


@helper
def _linearise(
    inputs: Array, hidden: int, vectors: Array, errors: Array, jacobian: Array, hessian: Array
) -> None:
    """The cross-entropy's Gauss-Newton Hessian (lower half), and its descent in vectors[_STEP]."""
    width, n = len(inputs), inputs.shape[1]
    outputs = hidden * width
    for year in range(n):
        store(jacobian, (outputs + hidden, year), 1.0)
        for unit in range(hidden):
            tanh = load(jacobian, (outputs + unit, year))
            slope = load(vectors, (_WEIGHTS, outputs + unit)) * (1 - tanh * tanh)
            for row in range(width):
                store(jacobian, (unit * width + row, year), slope * load(inputs, (row, year)))
    for i in range(len(hessian)):
        descent = filled(inputs, 0.0)
        for year in range(n):
            slope = load(jacobian, (i, year))
            descent += slope * load(errors, (_ERROR, year))
            store(errors, (_WEIGHTED, year), slope * load(errors, (_CURVATURE, year)))
        store(vectors, (_STEP, i), descent)
        for j in range(0, i + 1, 4):
            a = b = c = d = filled(inputs, 0.0)
            for year in range(n):
                weighted = load(errors, (_WEIGHTED, year))
                a += weighted * load(jacobian, (j, year))
                b += weighted * load(jacobian, (j + 1, year))
                c += weighted * load(jacobian, (j + 2, year))
                d += weighted * load(jacobian, (j + 3, year))
            store(hessian, (i, j), a)
            store(hessian, (i, j + 1), b)
            store(hessian, (i, j + 2), c)
            store(hessian, (i, j + 3), d)


@helper
def _newton(hessian: Array, vectors: Array, alpha: Lanes) -> Lanes:
    """Add the prior and solve for vectors[_STEP]. Returns the effective number of parameters."""
    count = len(hessian)
    last = count - 1
    # H = L D L', with L below the diagonal and 1 / D in vectors[_PIVOT].
    for i in range(count):
        prior = alpha if i < last else filled(vectors, BIAS_PRECISION)
        pivot = load(hessian, (i, i)) + prior
        step = load(vectors, (_STEP, i)) - prior * load(vectors, (_WEIGHTS, i))
        for j in range(i):
            entry = load(hessian, (i, j))
            for k in range(j):
                entry -= load(vectors, (_SCRATCH, k)) * load(hessian, (j, k))
            factor = entry * load(vectors, (_PIVOT, j))
            store(vectors, (_SCRATCH, j), entry)
            store(hessian, (i, j), factor)
            pivot -= entry * factor
            step -= factor * load(vectors, (_STEP, j))
        store(vectors, (_PIVOT, i), 1 / if_less(pivot, prior, prior, pivot))
        store(vectors, (_STEP, i), step)
    for i in range(last, -1, -1):
        step = load(vectors, (_STEP, i)) * load(vectors, (_PIVOT, i))
        for k in range(i + 1, count):
            step -= load(hessian, (k, i)) * load(vectors, (_STEP, k))
        store(vectors, (_STEP, i), step)

    effective = filled(vectors, 0.0)
    for j in range(last):
        store(vectors, (_SCRATCH, j), 1.0)
        variance = load(vectors, (_PIVOT, j))
        for i in range(j + 1, count):
            entry = filled(vectors, 0.0)
            for k in range(j, i):
                entry -= load(hessian, (i, k)) * load(vectors, (_SCRATCH, k))
            store(vectors, (_SCRATCH, i), entry)
            variance += entry * entry * load(vectors, (_PIVOT, i))
        effective += 1 - alpha * variance
    return effective


@kernel
def _train(
    inputs: Array,
    targets: Array,
    hidden: int,
    steps: int,
    weights: Array,
    evidence: Array,
    vectors: Array,
    errors: Array,
    jacobian: Array,
    hessian: Array,
) -> None:
    count = len(hessian)
    for group in range(len(inputs)):
        x, y = inputs[group], targets[group]
        for i in range(count):
            store(vectors, (_WEIGHTS, i), load(weights, (group, i)))
            store(vectors, (_STEP, i), 0.0)
        alpha, loss = filled(x, _FIRST_ALPHA), filled(x, np.inf)
        norm = bias = effective = filled(x, 0.0)
        for step in range(steps + 1):
            # Each lane halves its own step until its objective falls; its last resort is to stay.
            before = loss + 0.5 * (alpha * norm + BIAS_PRECISION * bias * bias)
            length = filled(x, 1.0)
            for halving in range(_HALVINGS + 1):
                norm = filled(x, 0.0)
                for i in range(count):
                    move = if_less(0.0, length, length * load(vectors, (_STEP, i)), 0.0)
                    trial = load(vectors, (_WEIGHTS, i)) + move
                    # Weights that decay for ever would become subnormal, which is very slow.
                    trial = if_less(trial * trial, 1e-12, 0.0, trial)
                    store(vectors, (_TRIAL, i), trial)
                    if i < count - 1:
                        norm += trial * trial
                loss = _cross_entropy(x, y, hidden, vectors, errors, jacobian)
                bias = load(vectors, (_TRIAL, count - 1))
                after = loss + 0.5 * (alpha * norm + BIAS_PRECISION * bias * bias)
                failed = if_less(after, before * 1.00001, 0.0, length)
                if largest(failed) == 0:
                    break
                length -= failed * (0.5 if halving < _HALVINGS - 1 else 1.0)
            for i in range(count):
                store(vectors, (_WEIGHTS, i), load(vectors, (_TRIAL, i)))
            if step == steps:
                break
            if step > _SETTLING_STEPS:
                alpha = effective / norm
                alpha = if_less(alpha, _MOST_ALPHA, alpha, _MOST_ALPHA)
                alpha = if_less(
                    0.0, norm, if_less(alpha, _LEAST_ALPHA, _LEAST_ALPHA, alpha), _MOST_ALPHA
                )
            _linearise(x, hidden, vectors, errors, jacobian, hessian)
            effective = _newton(hessian, vectors, alpha)
        for i in range(count):
            store(weights, (group, i), load(vectors, (_WEIGHTS, i)))
        store(evidence, (group, 0), alpha)
        store(evidence, (group, 1), effective)

"""The general regression neural network (Specht 1991)."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.estimators.standardised import StandardisedRegressor

_SPREADS = np.geomspace(0.03, 3, 16)
_PAIRS_AT_ONCE = 2**18


class GRNNRegressor(StandardisedRegressor):
    """The mean of the training targets, weighted by a Gaussian of the distance between inputs.

    `spread` is the Gaussian's width in standard deviations of the inputs. By default it is the one
    with the least leave-one-out error.
    """

    def __init__(self, spread: float | None = None) -> None:
        self.spread = spread

    def _fit(self, x: Array, y: Array) -> None:
        self.inputs_, self.targets_ = x, y
        if self.spread is not None:
            if not self.spread > 0:
                raise GridcastError(f"spread is {self.spread!r}. Give a number above 0.")
            self.spread_ = self.spread
            return
        errors = np.zeros(len(_SPREADS))
        for rows, distances in self._distances(x):
            distances[np.arange(len(rows)), rows] = np.inf
            errors += [((self._mean(distances, s) - y[rows]) ** 2).sum() for s in _SPREADS]
        self.spread_ = _SPREADS[errors.argmin()]

    def _distances(self, x: Array) -> Iterator[tuple[Array, Array]]:
        step = max(_PAIRS_AT_ONCE // len(self.inputs_), 1)
        for start in range(0, len(x), step):
            rows = np.arange(start, min(start + step, len(x)))
            yield rows, cdist(x[rows], self.inputs_, "sqeuclidean")

    def _mean(self, distances: Array, spread: float) -> Array:
        # Measured from the nearest sample, so that far from all of them the weights do not vanish.
        excess = (distances - distances.min(axis=1, keepdims=True)) / (2 * spread**2)
        weights = np.exp(-np.minimum(excess, 100))
        return weights @ self.targets_ / weights.sum(axis=1)

    def _predict(self, x: Array) -> Array:
        return np.concatenate([self._mean(part, self.spread_) for _, part in self._distances(x)])

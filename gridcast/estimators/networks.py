"""The neural networks that scikit-learn lacks, and the base that ANFIS shares with them."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path_gram
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gridcast.conventions import Array
from gridcast.errors import GridcastError

_SPREADS = np.geomspace(0.03, 3, 16)
_PAIRS_AT_ONCE = 2**18


def _spread(values: Array) -> Array:
    return np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1)


class StandardisedRegressor(RegressorMixin, BaseEstimator, ABC):
    """A regressor whose inputs and target have mean 0 and variance 1 while it learns."""

    @abstractmethod
    def _fit(self, x: Array, y: Array) -> None: ...

    @abstractmethod
    def _predict(self, x: Array) -> Array: ...

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        self.x_mean_, self.x_scale_ = x.mean(axis=0), _spread(x)
        self.y_mean_, self.y_scale_ = target.mean(), _spread(target.astype(float))
        self._fit((x - self.x_mean_) / self.x_scale_, (target - self.y_mean_) / self.y_scale_)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=float, reset=False)
        return self._predict((x - self.x_mean_) / self.x_scale_) * self.y_scale_ + self.y_mean_

    def _check_counts(self, **fewest: int) -> None:
        for name, least in fewest.items():
            if not isinstance(value := getattr(self, name), Integral) or int(value) < least:
                raise GridcastError(f"{name} is {value!r}. Give a whole number, {least} or more.")


class ELMRegressor(StandardisedRegressor):
    """The extreme learning machine (Huang, Zhu and Siew 2006), as Raza et al. (2022) use it.

    It is the median of `members` networks, each with one layer of `hidden` random sigmoid nodes.
    Only the output weights are learned, by LASSO. Each network takes the point of its LASSO path
    with the lowest AICc.
    """

    def __init__(self, hidden: int = 100, members: int = 20, random_state: int | None = 0) -> None:
        self.hidden = hidden
        self.members = members
        self.random_state = random_state

    def _fit(self, x: Array, y: Array) -> None:
        self._check_counts(hidden=1, members=1)
        random = check_random_state(self.random_state)
        # Each node's input then has a variance near one, where a sigmoid bends but is not flat.
        reach = np.sqrt(3 / x.shape[1])
        self.input_weights_ = random.uniform(-reach, reach, (self.members, x.shape[1], self.hidden))
        self.biases_ = random.uniform(-1, 1, (self.members, self.hidden))
        self.output_weights_ = np.empty((self.members, self.hidden))
        self.intercepts_ = np.empty(self.members)
        for member in range(self.members):
            nodes = self._nodes(x, member)
            centre = nodes.mean(axis=0)
            self.output_weights_[member] = weights = _lasso(nodes - centre, y)
            self.intercepts_[member] = -centre @ weights

    def _nodes(self, x: Array, member: int) -> Array:
        return expit(x @ self.input_weights_[member] + self.biases_[member])

    def _predict(self, x: Array) -> Array:
        outputs = [self._nodes(x, member) @ row for member, row in enumerate(self.output_weights_)]
        return np.median(outputs + self.intercepts_[:, None], axis=0)


def _lasso(x: Array, y: Array) -> Array:
    n = len(y)
    with warnings.catch_warnings():
        # Random nodes of few inputs are nearly collinear, which only ends the path early.
        warnings.simplefilter("ignore", ConvergenceWarning)
        *_, path = lars_path_gram(
            x.T @ y, x.T @ x, n_samples=n, method="lasso", max_iter=min(n // 2, x.shape[1])
        )
    errors = np.maximum(((y[:, None] - x @ path) ** 2).sum(axis=0), 1e-12)
    free = np.count_nonzero(path, axis=0) + 2
    return path[:, np.argmin(n * np.log(errors) + 2 * free * n / np.maximum(n - free - 1, 0.1))]


class GRNNRegressor(StandardisedRegressor):
    """The general regression neural network (Specht 1991).

    It is the mean of the training targets, weighted by a Gaussian of the distance between inputs.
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

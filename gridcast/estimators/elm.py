"""The extreme learning machine (Huang, Zhu and Siew 2006), as Raza et al. (2022) use it."""

import warnings

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lars_path_gram
from sklearn.utils import check_random_state

from gridcast.conventions import Array
from gridcast.estimators.standardised import StandardisedRegressor


class ELMRegressor(StandardisedRegressor):
    """The median of `members` networks, each with one layer of `hidden` random sigmoid nodes.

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

"""What ELM, ANFIS and GRNN share: checked inputs, and work in standard units."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gridcast.conventions import Array
from gridcast.errors import GridcastError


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

"""A user's own scikit-learn estimator, as an entry of `models`."""

import re
from collections.abc import Collection
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

from gridcast.conventions import Array, variable_name
from gridcast.errors import GridcastError

_FOLDS = 5
_NAME = re.compile(r"[^\W_][\w .+-]{0,59}")


def named_estimator(entry: object, taken: Collection[str] = ()) -> tuple[str, BaseEstimator]:
    """The name and a seeded copy of an estimator, or of a (name, estimator) pair.

    A bare estimator is named after its class, and a Pipeline after its last step's. `taken` holds
    the names of the built-in models and of earlier entries.
    """
    name, estimator = (
        entry if isinstance(entry, tuple | list) and len(entry) == 2 else (None, entry)
    )
    if isinstance(estimator, type):
        kind = estimator.__name__
        raise GridcastError(f"models holds the class {kind}. Give an instance: {kind}().")
    if not _predicts(estimator):
        raise GridcastError(
            f"models holds {estimator!r:.80}, which is no scikit-learn regressor or classifier. "
            "Give a model's name, an estimator, or a (name, estimator) pair."
        )
    if name is None:
        last = estimator
        while isinstance(last, Pipeline):
            last = last[-1]
        name = type(last).__name__.lower().lstrip("_")
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise GridcastError(
            f"{name!r:.80} cannot name a model. Use up to 60 letters, digits, spaces and hyphens, "
            "as in ('my-model', estimator)."
        )
    # Names become those of NetCDF variables and files, which lose punctuation and letter case.
    if variable_name(name).lower() in {variable_name(other).lower() for other in taken}:
        raise GridcastError(
            f"The name '{name}' is taken by another model. "
            f"Give yours its own, as in ('my-{name}', estimator)."
        )
    return name, seeded(estimator)


def seeded(estimator: BaseEstimator) -> BaseEstimator:
    """An unfitted copy, with `random_state=0` wherever it or a part of it has no seed."""
    try:
        copy = clone(estimator)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise GridcastError(
            f"{type(estimator).__name__} cannot be copied ({error}). Its __init__ must only store "
            "its arguments, each under its own name."
        ) from error
    unseeded = {
        name: 0
        for name, value in copy.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return copy.set_params(**unseeded)


def as_regressor(estimator: BaseEstimator) -> BaseEstimator:
    return _ByHalves(estimator) if is_classifier(estimator) else estimator


class _ByHalves(RegressorMixin, BaseEstimator):
    """A classifier of the drier and wetter halves, and a line from its probability to the value.

    The line is fitted to held-out predictions, so a classifier that only memorises gives the mean.
    """

    def __init__(self, classifier: BaseEstimator) -> None:
        self.classifier = classifier

    def fit(self, X: Array, y: Array) -> Self:
        wetter, held_out = (y > np.median(y)).astype(int), np.empty(len(y))
        if np.bincount(wetter, minlength=2).min() < _FOLDS:
            raise GridcastError("Too few values differ to make a drier and a wetter half.")
        # Unshuffled, so that neighbours in time, which share months, are mostly held out together.
        for train, test in StratifiedKFold(_FOLDS).split(X, wetter):
            held_out[test] = _wetness(clone(self.classifier).fit(X[train], wetter[train]), X[test])
        self.classifier_ = clone(self.classifier).fit(X, wetter)
        spread = held_out.var()
        self.slope_ = max(np.cov(held_out, y, ddof=0)[0, 1], 0) / spread if spread > 1e-12 else 0.0
        self.intercept_ = y.mean() - self.slope_ * held_out.mean()
        return self

    def predict(self, X: Array) -> Array:
        return self.intercept_ + self.slope_ * _wetness(self.classifier_, X)


def _wetness(classifier: Any, x: Array) -> Array:
    """The probability of the wetter half, or the nearest thing to it that a classifier gives."""
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(x)[:, 1]
    return getattr(classifier, "decision_function", classifier.predict)(x)


def _predicts(estimator: Any) -> bool:
    return (
        isinstance(estimator, BaseEstimator)
        and hasattr(estimator, "fit")
        and hasattr(estimator, "predict")
        and (is_regressor(estimator) or is_classifier(estimator))
    )

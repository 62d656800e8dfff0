"""A user's own scikit-learn estimator, as an entry of `models`."""

import re
from collections.abc import Collection
from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from gridcast.conventions import variable_name
from gridcast.errors import GridcastError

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


def _predicts(estimator: Any) -> bool:
    return (
        isinstance(estimator, BaseEstimator)
        and hasattr(estimator, "fit")
        and hasattr(estimator, "predict")
        and (is_regressor(estimator) or is_classifier(estimator))
    )

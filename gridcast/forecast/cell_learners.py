"""Every learner that can be fitted cell by cell: the kernels, and scikit-learn's cheaper models."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gridcast.conventions import Array
from gridcast.forecast.learners import LEARNERS, make_learner


@dataclass(frozen=True)
class EstimatorLearner:
    """A regressor of the labels, one to a cell.

    Its state is its training data, since an estimator could only be stored as a pickle. Fits are
    seeded, so fitting again at each prediction gives the same model.
    """

    name: str

    def fit(self, x: Array, labels: Array) -> dict[str, Array]:
        return {"x": x, "signs": 2 * labels - 1}

    def decide(self, state: dict[str, Array], x: Array) -> Array:
        from gridcast.estimators.table import make_estimator  # scikit-learn is slow to import

        decisions = np.zeros((len(x), x.shape[2]), np.float32)
        for cell, (inputs, signs) in enumerate(zip(state["x"], state["signs"], strict=True)):
            known, used = np.isfinite(signs), inputs.any(axis=1)
            if used.any() and len(np.unique(signs[known])) == 2:
                model = make_estimator(self.name).fit(inputs[used].T[known], signs[known])
                decisions[cell] = model.predict(x[cell, used].T)
        return decisions


def learner_names() -> tuple[str, ...]:
    from gridcast.estimators.table import CHEAP

    return (*LEARNERS, *(name for name in CHEAP if name != "regression"))


def cell_learner(name: str, kernel: str) -> Any:
    """The learner of this name. `kernel` is the SVM's."""
    if name not in LEARNERS:
        return EstimatorLearner(name)
    return make_learner(name, kernel=kernel) if name == "svm" else make_learner(name)

"""Two-class learners that fit many cells at once: SVM, ANN, KNN and any estimator.

Predictors are laid out (cell, predictor, year) and are standardised by the caller. A row of zeros
is an unused slot and changes nothing. A cell's result does not depend on the cells beside it.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gridcast.conventions import Array
from gridcast.errors import GridcastError, check_positive, suggest
from gridcast.kernels.neighbours import neighbour_means
from gridcast.kernels.network import fit_network
from gridcast.kernels.rfe import eliminate
from gridcast.kernels.svm import RADIAL, fit_svm, sum_kernels
from gridcast.models.protocol import State
from gridcast.selection.select import MOST_YEARS

SVM_KERNELS = ("rbf", "linear", "poly")


class Learner(Protocol):
    def fit(self, x: Array, labels: Array) -> State:
        """Learn from x (cell, predictor, year) and labels (cell, year), NaN to skip.

        A label is 0 or 1, or between them for a year that belongs partly to each class.
        """

    def decide(self, state: State, x: Array) -> Array:
        """Decision values (cell, m): positive for class 1, and 0 where a cell saw one class."""


def _has_both_classes(labels: Array) -> Array:
    return np.logical_and((labels > 0.5).any(axis=-1), (labels <= 0.5).any(axis=-1))


def _examples(x: Array, labels: Array) -> tuple[Array, Array]:
    """Float32 copies in which a year with anything missing has zero predictors and no label."""
    if x.ndim != 3 or labels.shape != (x.shape[0], x.shape[2]):
        raise GridcastError(
            f"Predictors {x.shape} and labels {labels.shape} do not match. "
            "Give (cell, predictor, year) and (cell, year)."
        )
    if not 0 < x.shape[2] <= MOST_YEARS:
        raise GridcastError(f"A learner takes 1 to {MOST_YEARS:,} years, not {x.shape[2]:,}.")
    x, labels = np.array(x, np.float32, order="C"), np.array(labels, np.float32, order="C")
    if not (finite := np.isfinite(x)).all():
        labels[~finite.all(axis=1)] = np.nan
    cell, year = np.nonzero(np.isnan(labels))
    x[cell, :, year] = 0
    return x, labels


def _queries(x: Array, cells: int, predictors: int) -> Array:
    if x.ndim != 3 or x.shape[:2] != (cells, predictors):
        raise GridcastError(
            f"The model was fitted to {cells} cells of {predictors} predictors, but was given "
            f"{x.shape}. Give (cell, predictor, year) for the same cells and predictors."
        )
    return x


def _known(decision: Array, x: Array) -> Array:
    """Decisions, with NaN where a predictor is missing."""
    finite = np.isfinite(x)
    return decision if finite.all() else np.where(finite.all(axis=1), decision, np.nan)


@dataclass(frozen=True)
class SupportVectorMachine:
    """The soft-margin SVM. Decisions are those of scikit-learn's `SVC` with the same settings.

    `gamma` defaults to `SVC`'s "scale", taken over the rows in use. `coef0` defaults to 1, so that
    the polynomial kernel includes the linear terms.
    """

    kernel: str = "rbf"
    c: float = 1.0
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0

    def __post_init__(self) -> None:
        if self.kernel not in SVM_KERNELS:
            hint = suggest(str(self.kernel), SVM_KERNELS)
            raise GridcastError(f"'{self.kernel}' is not an SVM kernel. {hint}")
        check_positive("c", self.c)
        check_positive("degree", self.degree, whole=True)
        if self.gamma is not None:
            check_positive("gamma", self.gamma)

    @property
    def _form(self) -> tuple[int, float]:
        forms = {"rbf": (RADIAL, 0.0), "linear": (1, 0.0), "poly": (self.degree, self.coef0)}
        return forms[self.kernel]

    def _gamma(self, x: Array, labels: Array) -> Array:
        if self.gamma:
            return np.full(len(x), self.gamma, np.float32)
        squares = np.einsum("ckn,ckn->ck", x, x)
        rows = np.maximum(np.count_nonzero(squares, axis=1), 1)
        size = rows * np.maximum(np.count_nonzero(~np.isnan(labels), axis=1), 1)
        mean = np.einsum("ckn->ck", x).sum(axis=1, dtype=float) / size
        variance = squares.sum(axis=1, dtype=float) / size - mean**2
        return (1 / np.where(variance > 0, rows * variance, 1)).astype(np.float32)

    def fit(self, x: Array, labels: Array) -> State:
        x, labels = _examples(x, labels.round())
        if self.kernel == "linear":
            # The exact solver is the faster one here, and its weights act as one support vector.
            _, plane = eliminate(x, labels, x.shape[1], self.c)
            x, intercept = plane[:, :-1, None].copy(), plane[:, -1]
            multipliers, gamma = np.ones((len(x), 1), np.float32), np.ones(len(x), np.float32)
        else:
            gamma = self._gamma(x, labels)
            multipliers, intercept = fit_svm(x, labels, self.c, gamma, *self._form)
        return {"support": x, "multipliers": multipliers, "intercept": intercept, "gamma": gamma}

    def decide(self, state: State, x: Array) -> Array:
        support = state["support"]
        x = _queries(x, *support.shape[:2])
        sums = sum_kernels(support, state["multipliers"], x, state["gamma"], *self._form)
        return _known(sums + state["intercept"][:, None], x)


@dataclass(frozen=True)
class NeuralNetwork:
    """One layer of `hidden` tanh units with Bayesian regularisation. Decisions are log-odds.

    The state also reports `alpha`, the weight decay that the evidence chose, and
    `effective_parameters`, the number of weights that the data determine.
    """

    hidden: int = 3
    steps: int = 30

    def __post_init__(self) -> None:
        check_positive("hidden", self.hidden, whole=True)
        check_positive("steps", self.steps, whole=True)

    def fit(self, x: Array, labels: Array) -> State:
        x, labels = _examples(x, labels)
        cells, k, _ = x.shape
        weights, alpha, effective = fit_network(x, labels, self.hidden, self.steps)
        weights = weights * _has_both_classes(labels)[:, None]
        first = weights[:, : self.hidden * (k + 1)].reshape(cells, self.hidden, k + 1)
        return {
            "input_weights": first[..., :k],
            "hidden_bias": first[..., k],
            "output_weights": weights[:, -self.hidden - 1 : -1],
            "output_bias": weights[:, -1],
            "alpha": alpha,
            "effective_parameters": effective,
        }

    def decide(self, state: State, x: Array) -> Array:
        weights = state["input_weights"]
        x = _queries(x, len(weights), weights.shape[2]).astype(np.float32, copy=False)
        # Term by term, because a matrix product may round differently in another batch.
        summed = state["hidden_bias"][..., None]
        for row in range(x.shape[1]):
            summed = summed + weights[:, :, row, None] * x[:, None, row]
        outputs = np.tanh(summed) * state["output_weights"][..., None]
        return _known(sum(outputs.swapaxes(0, 1), state["output_bias"][:, None]), x)


@dataclass(frozen=True)
class NearestNeighbours:
    """A vote of the nearest years. The decision is the share for class 1 less that for class 0.

    `share` of a cell's years vote, if that is more than `neighbours`. A vote at distance d counts
    exp(-`sharpness` d^2).
    """

    neighbours: int = 7
    share: float = 0.0
    sharpness: float = 0.0

    def __post_init__(self) -> None:
        check_positive("neighbours", self.neighbours, whole=True)
        if not (0 <= self.share <= 1 and 0 <= self.sharpness < np.inf):
            raise GridcastError("'share' must lie from 0 to 1, and 'sharpness' must be 0 or more.")

    def fit(self, x: Array, labels: Array) -> State:
        x, labels = _examples(x, labels)
        voters = np.maximum(self.share * np.isfinite(labels).sum(axis=1), self.neighbours)
        sharpness = np.full(len(x), self.sharpness, np.float32)
        return {
            "points": x,
            "labels": labels,
            "voters": voters.astype(np.int32),
            "sharpness": sharpness,
        }

    def decide(self, state: State, x: Array) -> Array:
        points, labels = state["points"], state["labels"]
        x = _queries(x, *points.shape[:2])
        share = neighbour_means(points, labels, x, state["voters"], state["sharpness"])
        return _known(np.where(_has_both_classes(labels)[:, None], 2 * share - 1, 0), x)


@dataclass(frozen=True)
class EstimatorLearner:
    """A scikit-learn estimator, one to a cell.

    Its state is its training data, since an estimator could only be stored as a pickle. Fits are
    seeded, so fitting again at each prediction gives the same model.
    """

    estimator: Any

    def fit(self, x: Array, labels: Array) -> State:
        from sklearn.base import is_regressor  # slow to import

        return {"x": x, "y": 2 * labels - 1 if is_regressor(self.estimator) else labels.round()}

    def decide(self, state: State, x: Array) -> Array:
        decisions, failures = np.zeros((len(x), x.shape[2]), np.float32), []
        cells = [
            (cell, inputs.any(axis=1), np.isfinite(y))
            for cell, (inputs, y) in enumerate(zip(state["x"], state["y"], strict=True))
            if inputs.any() and len(np.unique(y[np.isfinite(y)])) > 1
        ]
        for cell, used, known in cells:
            inputs, y = state["x"][cell, used].T[known], state["y"][cell, known]
            try:
                decisions[cell] = self._decided(inputs, y, x[cell, used].T)
            except ValueError as error:  # as when a cell has too few years for it
                failures.append(error)
        if failures and len(failures) == len(cells):
            raise GridcastError(
                f"{self.estimator!r:.80} cannot be fitted to a cell's {x.shape[1]} predictors: "
                f"{failures[0]} Change its settings, or `keep`."
            ) from failures[0]
        return np.nan_to_num(decisions)

    def _decided(self, inputs: Array, y: Array, queries: Array) -> Array:
        from sklearn.base import clone, is_regressor  # slow to import

        model = clone(self.estimator)
        if is_regressor(model):
            y = 2 * y - 1 if np.isin(y, (0, 1)).all() else y  # classes lie either side of zero
            return np.ravel(model.fit(inputs, y).predict(queries))
        model.fit(inputs, y)
        if hasattr(model, "predict_proba"):
            return 2 * model.predict_proba(queries)[:, 1] - 1
        if hasattr(model, "decision_function"):
            return model.decision_function(queries)
        return 2 * model.predict(queries) - 1


def garson(ann_state: State) -> Array:
    """Each predictor's share (cell, predictor) of a network's weights, after Garson (1991).

    The size of every output weight is divided among the predictors in proportion to the sizes of
    that unit's input weights. Shares sum to 1, or are all 0 where the network is a constant.
    """
    routes = _shares(np.abs(ann_state["input_weights"]))
    return _shares((routes * np.abs(ann_state["output_weights"])[..., None]).sum(axis=1))


def _shares(sizes: Array) -> Array:
    whole = sizes.sum(axis=-1, keepdims=True)
    return sizes / np.where(whole > 0, whole, 1)


LEARNERS: dict[str, type[Any]] = {
    "svm": SupportVectorMachine,
    "ann": NeuralNetwork,
    "knn": NearestNeighbours,
}


def make_learner(name: str, **settings: Any) -> Learner:
    """The learner of that name in `LEARNERS`, with any of its settings changed."""
    if name not in LEARNERS:
        raise GridcastError(f"'{name}' is not a learner. {suggest(name, LEARNERS)}")
    known = [field.name for field in dataclasses.fields(LEARNERS[name])]
    for setting in settings:
        if setting not in known:
            raise GridcastError(f"'{name}' has no setting '{setting}'. {suggest(setting, known)}")
    return LEARNERS[name](**settings)

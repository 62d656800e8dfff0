"""Every regressor by its name. Settings are fixed, at values usual for a few hundred samples."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import HuberRegressor, LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, NuSVR

from gridcast.errors import GridcastError, suggest
from gridcast.estimators.anfis import ANFISRegressor
from gridcast.estimators.networks import ELMRegressor, GRNNRegressor

_TUNING_SAMPLES = 300


class _QuicklyTunedProcess(GaussianProcessRegressor):
    """Learns from every sample, but tunes its kernel on the latest: each trial's cost is cubic."""

    def fit(self, X: Any, y: Any) -> Self:
        tuned = GaussianProcessRegressor(**self.get_params(deep=False))
        tuned.fit(X[-_TUNING_SAMPLES:], y[-_TUNING_SAMPLES:])
        settings = self.kernel, self.optimizer  # type: ignore[has-type]
        self.kernel, self.optimizer = tuned.kernel_, None
        try:
            return super().fit(X, y)
        finally:
            self.kernel, self.optimizer = settings


def _scaled(model: Callable[..., BaseEstimator], **usual: Any) -> Callable[..., BaseEstimator]:
    """A maker of `model` that sees inputs and target in standard units."""

    def make(**settings: Any) -> BaseEstimator:
        steps = make_pipeline(StandardScaler(), model(**usual | settings))
        return TransformedTargetRegressor(steps, transformer=StandardScaler(), check_inverse=False)

    return make


_MATERN = ConstantKernel(1, (1e-3, 1e2)) * Matern(3, (0.3, 1e2), nu=2.5) + WhiteKernel(
    0.5, (1e-4, 2)
)
_TREES = {"min_samples_leaf": 8, "random_state": 0}

ESTIMATORS: dict[str, Callable[..., BaseEstimator]] = {
    "elm": ELMRegressor,
    "mlp": _scaled(
        MLPRegressor,
        hidden_layer_sizes=(10, 5),
        activation="tanh",
        solver="lbfgs",
        alpha=10,
        random_state=0,
    ),
    "ga-anfis": partial(ANFISRegressor, optimiser="ga"),
    "pso-anfis": partial(ANFISRegressor, optimiser="pso"),
    "grnn": GRNNRegressor,
    "robust": _scaled(HuberRegressor),
    # A forest that may split on every input is bagged trees.
    "bagged-trees": partial(RandomForestRegressor, n_estimators=30, max_features=1.0, **_TREES),
    "boosted-trees": partial(GradientBoostingRegressor, learning_rate=0.05, **_TREES),
    "svr": _scaled(SVR, kernel="linear"),
    "nu-svr": _scaled(NuSVR),
    "nu-svr-linear": _scaled(NuSVR, kernel="linear"),
    "nu-svr-poly": _scaled(NuSVR, kernel="poly", coef0=1),
    "nu-svr-sigmoid": _scaled(NuSVR, kernel="sigmoid", gamma=0.05),
    "gpr": _scaled(_QuicklyTunedProcess, kernel=_MATERN),
    "regression": LinearRegression,
}


def make_estimator(name: str, **settings: Any) -> BaseEstimator:
    """A new scikit-learn regressor. `settings` replace those of the model itself."""
    if name not in ESTIMATORS:
        raise GridcastError(f"'{name}' is not an estimator. {suggest(str(name), ESTIMATORS)}")
    try:
        return ESTIMATORS[name](**settings)
    except TypeError as error:
        raise GridcastError(f"The settings of '{name}' are wrong: {error}.") from error

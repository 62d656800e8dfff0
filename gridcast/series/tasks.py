"""Each model's single values: of an index from every month, or of a season's rain once a year."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.estimators.table import make_estimator
from gridcast.folds import inner_folds
from gridcast.selection.gamma_test import gamma_test, subset_scores
from gridcast.selection.selectors import COLLINEAR
from gridcast.series.lags import LagRule, lagged
from gridcast.series.sarima import fit_sarima
from gridcast.series.window import Guess, Window
from gridcast.verification.deterministic import deterministic_scores

_FOLDS = 3

_KEPT = 6
_RANKINGS = {
    "Gamma test, collinear inputs replaced": ("gamma", COLLINEAR),
    "Gamma test": ("gamma", np.inf),
    "correlation, collinear inputs replaced": ("weakness", COLLINEAR),
}


Regressors = Callable[[str], BaseEstimator]


@contextmanager
def _refusals() -> Iterator[None]:
    """scikit-learn and statsmodels raise ValueError for data that a model cannot take."""
    try:
        yield
    except ValueError as error:
        raise GridcastError(str(error).strip().partition("\n")[0]) from error


def _trained(regressor: BaseEstimator, x: Array, y: Array) -> Callable[[Array], Array]:
    """The function that predicts from inputs (case, input)."""
    with _refusals():
        regressor.fit(x, y)
    return _refusals()(lambda inputs: np.ravel(regressor.predict(inputs)))


class MonthlyTask:
    """Forecasts from every month, by models that see only the index's own past.

    Learners are fitted one month ahead, and reach further by taking their own forecasts as lags.
    Every month with an index value is an origin. An older lag that is missing takes the training
    mean, so that one gap does not silence a model for years.
    """

    floor = -np.inf
    spacing = 1

    def __init__(self, window: Window, horizon: int, rule: LagRule, regressor: Regressors) -> None:
        self.window, self.rule, self._regressor = window, rule, regressor
        self.origins = np.flatnonzero(np.isfinite(window.values))
        self.horizons: Array = np.arange(1, horizon + 1)
        self.tables: dict[str, pd.DataFrame] = {}
        self.choices: dict[str, str] = {}
        self._training = window.values[: window.split]

    @cached_property
    def _lags(self) -> list[int]:
        lags, tables = self.rule.choose(self._training, len(self.window.weights))
        self.tables |= tables
        self.choices["lags"] = ", ".join(map(str, lags)) if self.rule.method else f"1 to {lags[-1]}"
        return lags

    def guess(self, name: str) -> Guess:
        values = self.window.values
        if name == "sarima":
            with _refusals():
                model = fit_sarima(self._training)
                forecast = model.forecasts(values, len(self.horizons))[self.origins]
            self.choices["sarima"] = str(model)
        elif name in ("persistence", "two-point-trend"):
            slope = np.nan_to_num(np.diff(values, prepend=np.nan)) * (name == "two-point-trend")
            forecast = (values[:, None] + slope[:, None] * self.horizons)[self.origins]
        else:
            return self._learned(name)
        # With so few parameters, errors in the training years are near enough to held-out ones.
        return Guess(forecast, forecast)

    def _learned(self, name: str) -> Guess:
        window, origins, columns = self.window, self.origins, np.array(self._lags) - 1
        history = lagged(window.values, range(1, max(self._lags) + 1))[origins]
        history = np.nan_to_num(history, nan=float(np.nanmean(self._training)))
        target = window.at(origins + 1)
        usable = (origins + 1 < window.split) & np.isfinite(target)
        usable &= origins >= origins[0] + columns.max()
        lowest, highest = np.nanmin(self._training), np.nanmax(self._training)
        slack = (highest - lowest) / 2  # keeps a model that feeds on itself from running away

        def rolled(train: Array, cases: Array | slice) -> Array:
            predict = _trained(self._regressor(name), history[train][:, columns], target[train])
            past, ahead = history[cases], []
            for _ in self.horizons:
                ahead.append(predict(past[:, columns]).clip(lowest - slack, highest + slack))
                past = np.c_[ahead[-1], past[:, :-1]]
            return np.array(ahead).T

        held_out = np.full((len(origins), len(self.horizons)), np.nan)
        gap = min(len(window.weights), 12)
        for block in np.array_split(np.flatnonzero(origins + 1 < window.split), _FOLDS):
            near = (origins >= origins[block[0]] - gap) & (origins <= origins[block[-1]] + gap)
            held_out[block] = rolled(usable & ~near, block)
        return Guess(rolled(usable, slice(None)), held_out)


def rank_inputs(x: pd.DataFrame, y: Array) -> pd.DataFrame:
    """Each input's own Gamma statistic, V-ratio and correlation with the target."""
    tests = [gamma_test(x[name].to_numpy(), y) for name in x]
    correlation = deterministic_scores(x.to_numpy().T, y)["r"]
    table = {
        "gamma": [test.intercept for test in tests],
        "v_ratio": [test.v_ratio for test in tests],
        "correlation": correlation,
        "weakness": -np.abs(correlation),
    }
    return pd.DataFrame(table, x.columns).dropna()


def best_inputs(x: pd.DataFrame, cost: pd.Series, collinear: float) -> list[str]:
    """The six cheapest inputs, passing over any that nearly copies a cheaper one."""
    alike = x.corr().abs() > collinear
    kept: list[str] = []
    for name in cost.sort_values(kind="stable").index:
        if len(kept) < _KEPT and not alike.loc[name, kept].any():
            kept.append(name)
    return kept


class SeasonalTask:
    """Forecasts of one season's rainfall, from inputs chosen as in the Aharchay study.

    Learners see the subset with the lowest Gamma, of the six inputs with the lowest singly.
    `inputs` is (step, input). The choice is made again in every inner fold, because on thirty
    seasons the search alone seems to explain a third of the variance.
    """

    floor = 0.0
    spacing = 12

    def __init__(
        self, window: Window, origins: Array, lead: int, inputs: pd.DataFrame, regressor: Regressors
    ) -> None:
        self._regressor = regressor
        self.window, self.origins, self.horizons = window, origins, np.array([lead])
        self.tables: dict[str, pd.DataFrame] = {}
        self.choices: dict[str, str] = {}
        self._target = window.at(origins + lead)
        self._train = np.flatnonzero((origins + lead < window.split) & np.isfinite(self._target))
        x = inputs.iloc[origins].reset_index(drop=True)
        x = x.loc[:, x.iloc[self._train].count() > len(self._train) / 2]
        self._x = x.fillna(x.iloc[self._train].mean())

    def guess(self, name: str) -> Guess:
        # Each origin's newest whole season ended twelve months before its target.
        latest = self.window.at(self.origins + self.horizons[0] - 12)
        if name == "sarima":
            with _refusals():
                model = fit_sarima(self._target[: self._train[-1] + 1], period=1)
                forecast = model.forecasts(latest, 1)[:, 0]
            self.choices["sarima"] = str(model)
        elif name in ("persistence", "two-point-trend"):
            slope = np.nan_to_num(np.diff(latest, prepend=np.nan)) * (name == "two-point-trend")
            forecast = np.nan_to_num(latest + slope, nan=self._target[self._train].mean())
        else:
            held_out = np.full(len(self.origins), np.nan)
            for train, test, chosen in self._folds:
                held_out[test] = self._predicted(self._regressor(name), train, chosen)[test]
            return Guess(
                self._predicted(self._regressor(name), self._train, self._chosen)[:, None],
                held_out[:, None],
            )
        forecast = np.maximum(forecast, 0)[:, None]
        return Guess(forecast, forecast)

    def _predicted(self, regressor: BaseEstimator, train: Array, inputs: list[str]) -> Array:
        x = self._x[inputs].to_numpy()
        return np.maximum(_trained(regressor, x[train], self._target[train])(x), 0)

    def _subsets(
        self, train: Array, cost: str = "gamma", collinear: float = COLLINEAR
    ) -> pd.DataFrame:
        x, y = self._x.iloc[train], self._target[train]
        if x.empty or not (kept := best_inputs(x, rank_inputs(x, y)[cost], collinear)):
            raise GridcastError(
                "No input varies through the training years. Give other predictors."
            )
        return subset_scores(x[kept], y)

    @cached_property
    def _folds(self) -> list[tuple[Array, Array, list[str]]]:
        folds = [map(np.array, (f.train, f.test)) for f in inner_folds(self._train, self._train)]
        return [
            (train, test, list(self._subsets(train)["inputs"].iloc[0])) for train, test in folds
        ]

    @cached_property
    def _chosen(self) -> list[str]:
        subsets = self._subsets(self._train)
        ranks = rank_inputs(self._x.iloc[self._train], self._target[self._train])
        self.tables["subsets"] = subsets.reset_index(drop=True).assign(
            chosen=np.arange(len(subsets)) == 0
        )
        self.tables["rankings"] = (
            ranks.drop(columns="weakness").sort_values("gamma").reset_index(names="input")
        )
        self.tables["selections"] = self._selections()
        self.choices["inputs"] = "; ".join(subsets["inputs"].iloc[0])
        return list(subsets["inputs"].iloc[0])

    def _selections(self) -> pd.DataFrame:
        """How nu-SVR fares under each way of choosing inputs. No forecast depends on this."""
        test, rows = self.origins >= self.window.split - 1, []
        searches = {
            "Gamma test": ("gamma", "idxmin"),
            "transinformation": ("transinformation", "idxmax"),
        }
        for ranking, search in itertools.product(_RANKINGS, searches):
            subsets, (score, best) = (
                self._subsets(self._train, *_RANKINGS[ranking]),
                searches[search],
            )
            inputs = subsets["inputs"][subsets[score].agg(best)]
            forecast = self._predicted(make_estimator("nu-svr"), self._train, list(inputs))
            fitted, tested = (
                float(deterministic_scores(forecast[cases], self._target[cases])["nse"])
                for cases in (self._train, test)
            )
            rows.append((ranking, search, inputs, fitted, tested))
        return pd.DataFrame(rows, columns=["ranking", "search", "inputs", "nse_fitted", "nse"])

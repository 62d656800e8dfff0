"""Forecasts from every month, by models that see only the index's own past."""

from functools import cached_property

import numpy as np
import pandas as pd

from gridcast.conventions import Array
from gridcast.estimators.table import make_estimator
from gridcast.series.lags import LagRule, lagged
from gridcast.series.outlook import Guess
from gridcast.series.sarima import fit_sarima
from gridcast.series.window import Window

_FOLDS = 3


class MonthlyTask:
    """Learners are fitted one month ahead, and reach further by taking their own forecasts as lags.

    Every month with an index value is an origin. An older lag that is missing takes the training
    mean, so that one gap does not silence a model for years.
    """

    floor = -np.inf
    spacing = 1

    def __init__(self, window: Window, horizon: int, rule: LagRule) -> None:
        self.window, self.rule = window, rule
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
            model = fit_sarima(self._training)
            self.choices["sarima"] = str(model)
            forecast = model.forecasts(values, len(self.horizons))[self.origins]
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
            model = make_estimator(name).fit(history[train][:, columns], target[train])
            past, ahead = history[cases], []
            for _ in self.horizons:
                ahead.append(model.predict(past[:, columns]).clip(lowest - slack, highest + slack))
                past = np.c_[ahead[-1], past[:, :-1]]
            return np.array(ahead).T

        held_out = np.full((len(origins), len(self.horizons)), np.nan)
        gap = min(len(window.weights), 12)
        for block in np.array_split(np.flatnonzero(origins + 1 < window.split), _FOLDS):
            near = (origins >= origins[block[0]] - gap) & (origins <= origins[block[-1]] + gap)
            held_out[block] = rolled(usable & ~near, block)
        return Guess(rolled(usable, slice(None)), held_out)

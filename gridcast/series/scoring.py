"""One comparison's forecasts as tables: the forecasts, their scores, and which scores differ."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gridcast.conventions import Array, Categories, exact_shares, month_stamps, variable_name
from gridcast.series.window import Guess, Window
from gridcast.verification.deterministic import deterministic_scores, ratio
from gridcast.verification.probabilistic import ranked_probability_score
from gridcast.verification.tally import REFERENCE
from gridcast.verification.uncertainty import adjusted_p_values, loss_difference_p_value

SIGNIFICANCE = 0.05
"""The false discovery rate among the pairs of models at one horizon."""

_SHORTEST_PATH = 12


@dataclass(frozen=True)
class Trial:
    """Each model's `summaries` (horizon, origin, mean|low|high|chances) from the test origins.

    Origins are `spacing` months apart, and `limits` are the categories' in the target's units.
    """

    window: Window
    origins: Array
    horizons: Array
    spacing: int
    summaries: dict[str, Array]
    categories: Categories
    limits: Array

    @cached_property
    def _observed(self) -> Array:
        return self.window.at(self.origins + self.horizons[:, None])

    @cached_property
    def _stacked(self) -> Array:
        """(mean|low|high|chances, model, horizon, origin)"""
        return np.moveaxis(np.array(list(self.summaries.values())), -1, 0)

    def _rows(self, **more: Array) -> pd.DataFrame:
        levels = {"model": list(self.summaries), "horizon": self.horizons, **more}
        return pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)

    def forecasts(self) -> pd.DataFrame:
        table, stacked = self._rows(origin=self.window.start + self.origins), self._stacked
        shares = exact_shares(stacked[3:], axis=0)
        table = table.assign(
            time=month_stamps(table["origin"] + table["horizon"]),
            origin=month_stamps(table["origin"]),
            observed=np.broadcast_to(self._observed, stacked.shape[1:]).ravel(),
            **{name: stacked[row].ravel() for row, name in enumerate(("forecast", "low", "high"))},
            **{
                f"probability_{variable_name(name)}": share.ravel()
                for name, share in zip(self.categories.names, shares, strict=True)
            },
        )
        return table.dropna(subset="forecast")

    def scores(self) -> pd.DataFrame:
        observed, (forecast, low, high), chances = (
            self._observed,
            self._stacked[:3],
            self._stacked[3:],
        )
        scored = np.isfinite(forecast + observed)
        happened = observed <= self.limits[:, None, None, None]
        usual = chances[:, [list(self.summaries).index(REFERENCE)]]

        def mean(values: Array) -> Array:
            return ratio(np.where(scored, values, 0).sum(axis=-1), scored.sum(axis=-1))

        rps, reference = (mean(ranked_probability_score(p, happened)) for p in (chances, usual))
        found = deterministic_scores(forecast, observed) | {
            "rpss": 1 - ratio(rps, reference),
            # Rainless months make exact ties, which rounding must not push outside.
            "coverage": mean((observed >= low - 1e-9) & (observed <= high + 1e-9)),
            "cases": scored.sum(axis=-1),
        }
        return self._rows().assign(**{name: values.ravel() for name, values in found.items()})

    def path_scores(self) -> pd.DataFrame:
        """Scores of the one forecast from the end of training, over all its months."""
        if len(self.horizons) < _SHORTEST_PATH or self.origins[0] != self.window.split - 1:
            return pd.DataFrame()
        found = deterministic_scores(self._stacked[0, :, :, 0], self._observed[:, 0])
        months = np.isfinite(self._observed[:, 0]).sum()
        return pd.DataFrame({"model": list(self.summaries), "months": months, **found})

    def differences(self) -> pd.DataFrame:
        """Every pair of models, by squared error. `better` is blank unless the test can tell."""
        names, losses = np.array(list(self.summaries)), (self._stacked[0] - self._observed) ** 2
        first, second = np.array(list(itertools.combinations(range(len(names)), 2))).T
        tables = []
        for column, horizon in enumerate(self.horizons):
            gaps = losses[first, column] - losses[second, column]
            overlap = -(-horizon // self.spacing)
            p_values = np.array([loss_difference_p_value(gap, overlap) for gap in gaps])
            adjusted = adjusted_p_values(p_values)
            mean = ratio(np.nansum(gaps, axis=1), np.isfinite(gaps).sum(axis=1))
            leader = names[np.where(mean < 0, first, second)]
            table = {
                "horizon": horizon,
                "model": names[first],
                "other": names[second],
                "mse_difference": mean,
                "p_value": p_values,
                "adjusted_p_value": adjusted,
                "better": np.where(adjusted <= SIGNIFICANCE, leader, ""),
            }
            tables.append(pd.DataFrame(table))
        return pd.concat(tables)


def training_scores(guesses: dict[str, Guess], truth: Array, horizons: Array) -> pd.DataFrame:
    """NSE in the training years, of the fitted model and of fits that left each case out."""
    tables = [
        pd.DataFrame(
            {
                "model": name,
                "horizon": horizons,
                "nse_fitted": deterministic_scores(guess.forecast.T, truth.T)["nse"],
                "nse_held_out": deterministic_scores(guess.held_out.T, truth.T)["nse"],
            }
        )
        for name, guess in guesses.items()
    ]
    return pd.concat(tables)

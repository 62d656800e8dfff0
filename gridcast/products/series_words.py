"""What a series report says of its models and their latest forecast."""

import numpy as np
import pandas as pd

from gridcast.conventions import Categories, month_in_words, month_number, this_month, variable_name
from gridcast.products.scales import chance, months, number
from gridcast.verification.tally import REFERENCE

_WIDE_GAP = 0.1  # in NSE
_NO_SKILL = "none"


class Contest:
    """One comparison's scores, and the differences between models that a test confirms."""

    def __init__(self, scores: pd.DataFrame, differences: pd.DataFrame) -> None:
        self.first = int(scores["horizon"].min())
        self.scores = scores.set_index(["horizon", "model"]).to_dict("index")
        self.testable = differences.query("horizon == @self.first")["p_value"].notna().any()
        self.beats = {
            (row.horizon, row.better, row.other if row.better == row.model else row.model)
            for row in differences[differences["better"] != ""].itertuples()
        }

    def against(self, model: str, other: str) -> str:
        """A test that cannot confirm a wide gap has not shown that there is none."""
        gap = self.scores[self.first, model]["nse"] - self.scores[self.first, other]["nse"]
        if model == other:
            return ""
        if {(self.first, model, other), (self.first, other, model)} & self.beats:
            return "better" if (self.first, model, other) in self.beats else "worse"
        if abs(gap) >= _WIDE_GAP:
            return f"{'better' if gap > 0 else 'worse'}, unconfirmed"
        return "no clear difference" if self.testable else "too few cases"

    def skill(self, model: str, horizon: int) -> str:
        if (horizon, model, REFERENCE) in self.beats:
            return "shown"
        own, usual = (self.scores[horizon, name] for name in (model, REFERENCE))
        return "unconfirmed" if own["nse"] - usual["nse"] >= _WIDE_GAP else _NO_SKILL

    def in_words(self, latest: pd.DataFrame, categories: Categories) -> str:
        """The best model, what it forecasts, and how far ahead that is worth anything."""
        errors = pd.Series(
            {name: self.scores[self.first, name]["rmse"] for name in latest["model"]}
        )
        if errors.isna().all():
            return "No forecast could be tested."
        best = str(errors.idxmin())
        text = f"{months(self.first)} ahead, the best model is {'ESP' if best == 'esp' else best}"
        if best != REFERENCE and errors.get(REFERENCE):
            gain = 100 * (1 - errors[best] / errors[REFERENCE])
            text += f", with an error {gain:.0f}% smaller than climatology's"
        rows = latest[latest["model"] == best].sort_values("horizon")
        row, names = rows.iloc[0], categories.names
        chances = np.array([row[f"probability_{variable_name(name)}"] for name in names])
        step = int((chances.cumsum() < 0.5).sum())  # the median's category
        state = names[step] + " drought" * ("drought" not in names[step]) if step else "no drought"
        value, low, high = (
            number(row[name], int(abs(row["high"]) < 10)) for name in ("forecast", "low", "high")
        )
        text += (
            f". For the window ending in {row['time']:%B %Y} it forecasts {state}, at {value} "
            f"(four times in five, {low} to {high}). The chance of drought is "
            f"{chance(chances[1:].sum())}."
        )
        horizons = rows["horizon"].to_numpy()
        skills = np.array([self.skill(best, horizon) for horizon in horizons])
        if (skills == _NO_SKILL).all():
            return f"{text} It has no skill: plan on the usual value instead."
        if "shown" not in skills:
            text += " The test cannot confirm that it beats climatology."
        if (lacking := horizons[skills == _NO_SKILL]).size:
            text += f" It has no skill {_runs(lacking)} months ahead."
        return text


def out_of_date(latest: pd.DataFrame) -> str:
    """A warning, if the months that were forecast have begun to pass."""
    origin, first, last = (
        month_number(stamp.year, stamp.month)
        for stamp in (latest["origin"].max(), latest["time"].min(), latest["time"].max())
    )
    if min(first + 1, last) >= this_month():
        return ""
    passed = "every month" if last < this_month() else "the first of the months"
    return f"The data ends in {month_in_words(origin)}, and {passed} forecast from it has passed."


def _runs(numbers: np.ndarray) -> str:
    """Such as '2, 5-12'."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join("\N{EN DASH}".join(map(str, np.unique(run[[0, -1]]))) for run in runs)

"""Verification of forecasts of the area in drought."""

import numpy as np
import pandas as pd

from gridcast.conventions import Categories
from gridcast.verification.deterministic import moment_scores, moment_terms, ratio
from gridcast.verification.probabilistic import interval_coverage

_CASE = ["zone", "season", "year", "category"]
_ROW = ["zone", "season", "lead", "model", "category"]


def verify_area(area: pd.DataFrame) -> pd.DataFrame:
    """Score the hindcast rows of area.csv against its observed rows.

    The quantity is the percentage of the zone in each drought category or worse. `coverage` is the
    share of years inside the 80% interval, by the randomised probability integral transform, since
    the area is often exactly zero. It is blank for models that have no interval.
    """
    area = area[area["category"] != Categories().names[0]]
    observed = area.loc[area["kind"] == "observed", [*_CASE, "or_worse"]]
    cases = area[area["kind"] == "hindcast"].merge(observed, on=_CASE, suffixes=("", "_observed"))
    numbers = cases.reindex(columns=["or_worse", "or_worse_observed", "below", "at"])
    forecast, outcome, below, at = numbers.to_numpy(float, na_value=np.nan).T
    covered = np.where(np.isfinite(outcome), interval_coverage(below, at), np.nan)
    terms = cases[_ROW].assign(
        **moment_terms(forecast, outcome), covered=covered, intervals=np.isfinite(covered)
    )
    totals = terms.groupby(_ROW, sort=False, observed=True, as_index=False).sum()
    sums = {name: totals[name].to_numpy(float) for name in totals.columns.difference(_ROW)}
    scores = moment_scores(sums)
    table = totals[_ROW].astype({"lead": int})
    return table.assign(
        years=sums["pairs"].astype(int),
        **{name: scores[name] for name in ("correlation", "nrmse", "bias")},
        coverage=ratio(sums["covered"], sums["intervals"]),
    )

"""How a forecast differs from the previous issue's forecast of the same season."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.products.results import Outlook, Results


@dataclass(frozen=True)
class Change:
    """The earlier issue month, its expected area by zone, and the change in chance by cell."""

    since: int
    before: pd.Series
    field: xr.DataArray | None


def change_since(results: Results, outlook: Outlook) -> Change | None:
    """None unless the earlier issue asked the same question of the same season."""
    previous = results.previous
    if previous is None or not same_question(previous, results):
        return None
    for earlier in previous.outlooks:
        if (earlier.season, earlier.year) == (outlook.season, outlook.year):
            now, then = results.chance(outlook), previous.chance(earlier)
            field = now - then if same_cells(now, then) else None
            return Change(previous.issue, previous.expected_area(earlier)["or_worse"], field)
    return None


def same_question(one: Results, other: Results) -> bool:
    """Whether drought means the same in both."""
    keys = ("index", "pet_method", "calibration", "categories", "synthetic")
    return all(one.run.get(key) == other.run.get(key) for key in keys)


def same_cells(one: xr.DataArray, other: xr.DataArray) -> bool:
    return set(one.dims) == set(other.dims) and all(
        np.array_equal(one[dim], other[dim]) for dim in one.dims
    )

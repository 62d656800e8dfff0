"""The area in drought as a distribution.

Droughts strike neighbouring cells together, so cells cannot be drawn one by one. Each training
year lends its map of ranks instead: in that year's scenario, a cell with a chance p of drought is
in drought if it was among its own driest p of years. This is a Schaake shuffle (Clark et al. 2004),
and it keeps each cell's probability.
"""

import numpy as np
from scipy import sparse

from gridcast.conventions import Array
from gridcast.grid.area import zone_totals
from gridcast.models.features import NEAR_YEARS

INTERVAL = (0.1, 0.9)
_SAME_PERCENT = 1e-6


def scenario_areas(chance: Array, ranks: Array, weights: sparse.sparray) -> Array:
    """The area in drought (zone, ..., scenario), from chances (..., cell) and `scenario_ranks`.

    Scenarios past the number of training years are NaN.
    """
    used = ranks[:, 0] < NEAR_YEARS
    positions = (ranks[used] + 0.5) / used.sum()
    areas = np.full((weights.shape[0], *chance.shape[:-1], NEAR_YEARS), np.nan)
    areas[..., used] = zone_totals(positions < chance[..., None, :], weights)
    return areas


def interval(percent: Array) -> tuple[Array, Array]:
    """The 80% interval of scenarios (..., scenario)."""
    ordered, count = np.sort(percent, axis=-1), np.isfinite(percent).sum(axis=-1, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, (share * count).astype(int), axis=-1)[..., 0]
        for share in INTERVAL
    )
    return low, high


def standing(percent: Array, observed: Array) -> tuple[Array, Array]:
    """The shares of scenarios below the observed area, and equal to it."""
    excess = percent - observed[..., None]
    count = np.isfinite(excess).sum(axis=-1)
    count = np.where(count > 0, count, np.nan)
    below, at = excess < -_SAME_PERCENT, abs(excess) <= _SAME_PERCENT
    return below.sum(axis=-1) / count, at.sum(axis=-1) / count

"""Adding tiles up into the rows of area.csv."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast.conventions import Array, Categories, exact_shares
from gridcast.forecast.frame import Arrays
from gridcast.forecast.scenarios import interval, or_worse, scenario_areas, standing, zone_totals
from gridcast.forecast.settings import HEADLINE
from gridcast.workflow.folder import WORK
from gridcast.workflow.region import Share

COLUMNS = (
    *("zone", "season", "year", "lead", "model", "category", "percent", "kind"),
    *("or_worse", "low", "high", "below", "at", "judged_km2", "unjudged_percent"),
)


def part_of(stage: str) -> Path:
    """Where a stage leaves its rows of area.csv."""
    return Path(WORK) / f"area-{stage}.csv"


class ZoneSums:
    """Arrays (zone, ...) that tiles add to, always in the same order."""

    def __init__(self, zones: int) -> None:
        self._zones = zones
        self.sums: Arrays = {}

    def add(self, rows: Array, sums: Arrays) -> None:
        for name, values in sums.items():
            if name not in self.sums:
                self.sums[name] = np.zeros((self._zones, *values.shape[1:]))
            self.sums[name][rows] += values


def observed_sums(index: Array, share: Share, categories: Categories) -> Arrays:
    """From the index (year, cell), blank where a cell is not judged."""
    reached = index[:, None] <= np.array(categories.limits)[:, None]
    return {
        "judged": zone_totals(np.isfinite(index), share.weights),
        "affected": zone_totals(reached, share.weights)[:, None],
    }


def forecast_sums(probability: Array, ranks: Sequence[Array], share: Share) -> Arrays:
    """From probabilities (model, year, category, cell), blank where a cell is not judged.

    The last model is the headline, and `ranks` holds each year's scenario ranks.
    """
    chance = or_worse(probability)
    scenarios = [
        scenario_areas(*year, share.weights) for year in zip(chance[-1], ranks, strict=True)
    ]
    return {
        "judged": zone_totals(np.isfinite(chance[-1, :, 0]), share.weights),
        "affected": zone_totals(chance, share.weights),
        "scenarios": np.stack(scenarios, axis=1),
    }


def percent_of(area: Array, judged: Array) -> Array:
    """Areas (zone, year, ...) as percentages of the judged area (zone, year)."""
    whole = np.where(judged > 0, judged, np.nan).reshape(*judged.shape, *[1] * (area.ndim - 2))
    return (100 * area / whole).clip(0, 100)


def area_rows(
    sums: Arrays,
    total: Array,
    zones: list[str],
    models: Sequence[str],
    years: Array,
    categories: Categories,
    observed: Array | None = None,
    **labels: Any,
) -> pd.DataFrame:
    """The table for one season and lead, from `ZoneSums` and each zone's `total` area.

    `observed` (zone, year, limit) is the percentage that came about. Zones other than the whole
    region get only the headline model's hindcast rows, which keeps the table small.
    """
    judged = sums["judged"]
    reached = percent_of(sums["affected"].swapaxes(1, 2), judged).swapaxes(1, 2)
    blank = np.full((*reached.shape[:-1], 1), np.nan)
    columns = {
        "percent": 100 * exact_shares(reached / 100).clip(0, 1),
        "or_worse": np.concatenate([100 + 0 * reached[..., :1], reached], axis=-1),
        "judged_km2": judged[:, None, :, None],
        "unjudged_percent": (100 - percent_of(judged[..., None], total[:, None] + 0 * judged))[
            :, None
        ],
    }
    if "scenarios" in sums:
        scenarios = percent_of(sums["scenarios"], judged)
        spread = dict(zip(("low", "high"), interval(scenarios), strict=True))
        if observed is not None:
            spread |= zip(("below", "at"), standing(scenarios, observed), strict=True)
        for name, values in spread.items():
            columns[name] = np.concatenate([blank, np.full_like(reached, np.nan)], axis=-1)
            columns[name][:, -1, :, 1:] = values
    wanted = np.ones(columns["percent"].shape, bool)
    if observed is not None:
        wanted[1:, np.array(models) != HEADLINE] = False
    # Rounding leaves crumbs where the true share is nothing.
    columns["unjudged_percent"] = columns["unjudged_percent"].round(9)
    axes = {"zone": zones, "model": models, "year": years, "category": categories.names}
    table = {
        name: np.array(values, object)[positions]
        for (name, values), positions in zip(axes.items(), np.nonzero(wanted), strict=True)
    }
    table |= {name: np.broadcast_to(v, wanted.shape)[wanted] for name, v in columns.items()}
    return pd.DataFrame(table | labels).astype({"year": int}).reindex(columns=list(COLUMNS))

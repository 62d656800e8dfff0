"""Adding tiles up into the rows of area.csv."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gridcast.conventions import Array, Arrays, Categories, or_worse
from gridcast.forecast.scenarios import interval, scenario_areas, standing
from gridcast.grid.area import area_shares, area_sums, percent_of, reaching

COLUMNS = (
    *("zone", "season", "year", "lead", "model", "category", "percent", "kind"),
    *("or_worse", "low", "high", "below", "at", "judged_km2", "unjudged_percent"),
)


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


def observed_sums(index: Array, weights: sparse.sparray, categories: Categories) -> Arrays:
    """From the index (year, cell), blank where a cell is not judged."""
    judged, affected = area_sums(reaching(index, categories), weights)
    return {"judged": judged, "affected": affected[:, :, None]}


def forecast_sums(probability: Array, ranks: Iterable[Array], weights: sparse.sparray) -> Arrays:
    """From probabilities (model, year, category, cell), blank where a cell is not judged.

    The last model is the headline, and `ranks` holds each year's scenario ranks.
    """
    chance = or_worse(probability, axis=-2)
    judged, affected = area_sums(chance, weights)
    scenarios = [scenario_areas(*year, weights) for year in zip(chance[-1], ranks, strict=True)]
    return {
        "judged": judged[:, -1],
        "affected": affected.swapaxes(1, 2),
        "scenarios": np.stack(scenarios, axis=1),
    }


@dataclass(frozen=True)
class AreaTable:
    """The rows of one season."""

    zones: list[str]
    total: Array
    """Each zone's area."""
    categories: Categories
    season: str

    def observed(self, sums: Arrays, years: Array) -> pd.DataFrame:
        rows = self._rows(self._columns(sums), years, ["observed"], kind="observed")
        return rows[rows["year"].isin(years[(sums["judged"] > 0).any(axis=0)])]

    def forecast(
        self,
        sums: Arrays,
        years: Array,
        models: Sequence[str],
        lead: int,
        seen: Arrays | None = None,
    ) -> pd.DataFrame:
        """A forecast's rows or, with the `observed_sums` of its years, a hindcast's.

        Zones other than the whole region get only the headline model's hindcast rows, which keeps
        the table small.
        """
        columns, scenarios = self._columns(sums), percent_of(sums["scenarios"], sums["judged"])
        spread = dict(zip(("low", "high"), interval(scenarios), strict=True))
        wanted = np.ones(columns["percent"].shape, bool)
        if seen:
            observed = percent_of(seen["affected"][:, :, 0], seen["judged"])
            spread |= zip(("below", "at"), standing(scenarios, observed), strict=True)
            wanted[1:, :, :-1] = False
        for name, values in spread.items():
            columns[name] = np.full(wanted.shape, np.nan)
            columns[name][:, :, -1, 1:] = values
        kind = "hindcast" if seen else "forecast"
        return self._rows(columns, years, models, wanted, lead=lead, kind=kind)

    def _columns(self, sums: Arrays) -> Arrays:
        """Each as (zone, year, model, category)."""
        found = area_shares(sums["affected"], sums["judged"], self.total)
        return {name: one if one.ndim == 4 else one[..., None, None] for name, one in found.items()}

    def _rows(
        self,
        columns: Arrays,
        years: Array,
        models: Sequence[str],
        wanted: Any = True,
        **labels: Any,
    ) -> pd.DataFrame:
        shape = columns["percent"].shape
        kept = np.broadcast_to(wanted, shape).swapaxes(1, 2)
        axes = {
            "zone": self.zones,
            "model": models,
            "year": years,
            "category": self.categories.names,
        }
        table = {
            name: np.array(values, object)[positions]
            for (name, values), positions in zip(axes.items(), np.nonzero(kept), strict=True)
        }
        table |= {
            name: np.broadcast_to(one, shape).swapaxes(1, 2)[kept] for name, one in columns.items()
        }
        rows = pd.DataFrame(table | labels | {"season": self.season})
        return rows.astype({"year": int}).reindex(columns=list(COLUMNS))

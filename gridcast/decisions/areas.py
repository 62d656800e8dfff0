"""The rows of area.csv and exposure.csv."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridcast.conventions import Array, Arrays, Categories
from gridcast.decisions.chances import Draws, ZoneOutlook, all_zones
from gridcast.grid.area import area_shares
from gridcast.grid.counts import Counts
from gridcast.models.chain import HEADLINE

COLUMNS = (
    *("zone", "season", "year", "lead", "model", "category", "percent", "kind"),
    *("or_worse", "low", "high", "below", "at", "judged_km2", "unjudged_percent"),
    *("chance", "normal_chance", "now", "recovery"),
)
_ZONES_A_TABLE = 500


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


def long_table(axes: Mapping[str, Sequence[Any] | Array], columns: Arrays) -> pd.DataFrame:
    """A row for each combination of the axes, from arrays that broadcast to them."""
    shape = tuple(map(len, axes.values()))
    positions = np.indices(shape).reshape(len(shape), -1)
    labels = {
        name: np.asarray(values, object if isinstance(values[0], str) else None)[position]
        for (name, values), position in zip(axes.items(), positions, strict=True)
    }
    return pd.DataFrame(
        labels | {name: np.broadcast_to(v, shape).ravel() for name, v in columns.items()}
    )


@dataclass(frozen=True)
class AreaTable:
    """The rows of one season."""

    zones: list[str]
    total: Array
    """Each zone's area."""
    categories: Categories
    season: str
    years: Array

    def observed(self, judged: Array, affected: Array) -> Iterator[pd.DataFrame]:
        """From `area_sums` (zone, year, ...). Years in which nothing is judged are left out."""
        for zones in self._slices():
            rows = self._rows(
                zones, judged[zones], affected[zones], model="observed", kind="observed"
            )
            yield rows[rows["year"].isin(self.years[(judged > 0).any(axis=0)])]

    def others(
        self, judged: Array, affected: Array, models: Sequence[str], **labels: Any
    ) -> pd.DataFrame:
        """The other models, from `area_sums` (zone, model, year, ...) of the first zones."""
        zones = slice(len(judged))
        return pd.concat(
            self._rows(zones, judged[:, row], affected[:, row], model=model, **labels)
            for row, model in enumerate(models)
            if model != HEADLINE
        )

    def headline(self, outlook: ZoneOutlook, share: float, **labels: Any) -> Iterator[pd.DataFrame]:
        extra = {
            name: getattr(outlook, name) for name in ("low", "high", "chance", "normal_chance")
        }
        if labels["kind"] == "hindcast":
            extra |= {"below": outlook.below, "at": outlook.at}
        else:
            extra |= outlook.today(share)
        limits = slice(len(self.categories.limits))
        for zones in self._slices():
            judged = outlook.judged[zones, :, 0]
            affected = np.nan_to_num(outlook.expected[zones, :, limits]) * judged[..., None] / 100
            own = {name: values[zones, :, limits] for name, values in extra.items()}
            yield self._rows(zones, judged, affected, own, model=HEADLINE, **labels)

    def _slices(self) -> list[slice]:
        starts = range(0, len(self.zones), _ZONES_A_TABLE)
        return [slice(start, start + _ZONES_A_TABLE) for start in starts]

    def _rows(
        self,
        zones: slice,
        judged: Array,
        affected: Array,
        by_limit: Arrays | None = None,
        **labels: Any,
    ) -> pd.DataFrame:
        shares = area_shares(affected, judged, self.total[zones])
        columns = {name: one if one.ndim == 3 else one[..., None] for name, one in shares.items()}
        for name, values in (by_limit or {}).items():
            columns[name] = np.insert(values, 0, np.nan, axis=-1)
        axes = {"zone": self.zones[zones], "year": self.years, "category": self.categories.names}
        rows = long_table(axes, columns).assign(season=self.season, **labels)  # type: ignore[arg-type]
        return rows.reindex(columns=list(COLUMNS))


def exposure_table(
    draws: Draws, layers: Mapping[str, Counts], categories: Categories, **labels: Any
) -> pd.DataFrame:
    """How much of each layer lies in each category or worse, by a forecast of one year."""
    tables, limits = [], slice(len(categories.limits))
    for name, counts in layers.items():
        outlook, total = all_zones(draws, counts.weights, 100), counts.total[:, None]
        judged = outlook.judged[:, 0, limits]
        columns = {"total": total}
        for column in ("expected", "low", "high"):
            percent = getattr(outlook, column)[:, 0, limits]
            columns[column] = np.where(total == 0, 0, percent * judged / 100)
        columns["unjudged"] = np.where(judged >= total * (1 - 1e-9), 0, total - judged)
        rows = long_table({"zone": counts.zones, "category": categories.names[1:]}, columns)
        tables.append(rows.assign(layer=name, units=counts.units, **labels))
    table = pd.concat(tables, ignore_index=True)
    return table[list(dict.fromkeys(["zone", *labels, "layer", *table]))]

"""The area of a zone in drought, as a distribution.

Droughts strike neighbouring cells together, so cells cannot be drawn one by one. Each training
year lends its map of ranks instead: in that year's scenario, a cell with a chance p of drought is
in drought if it was among its own driest p of years. This is a Schaake shuffle (Clark et al. 2004),
and it keeps each cell's probability.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from scipy import sparse

from gridcast.conventions import Array, Arrays, Categories, or_worse
from gridcast.grid.area import percent_of, reaching, zone_totals
from gridcast.kernels.scenarios import EDGE, EDGE_MEAN, NEAREST, SURE, add_scenarios
from gridcast.models.features import NEAR_YEARS

INTERVAL = (0.1, 0.9)
BELOW_NORMAL = "below-normal"
"""The event of rain in its lowest tercile. It follows the drought categories among the events."""
ZONES_AT_ONCE = 48
_SAME_PERCENT = 1e-6


def event_names(categories: Categories, has_rain: bool) -> list[str]:
    """The events of `Draws`, in their order."""
    return [*categories.names[1:], *[BELOW_NORMAL] * has_rain]


@dataclass(frozen=True)
class Draws:
    """Some cells' chances (case, event, cell), which are NaN where a cell is not judged."""

    chance: Array
    normal: Array
    happened: Array
    """1 or 0. For a live forecast, whether the event holds at the issue month."""
    ranks: Array
    """(fold, scenario, cell), as `CellFit.ranks`."""
    fold: Array

    @classmethod
    def of(
        cls, maps: Arrays, ranks: Array, fold: Array, scored: Array, categories: Categories
    ) -> Self:
        """From the variables (..., cell) of a hindcast, or those of a forecast with a year axis."""
        is_live = "normal" in maps
        chance = or_worse(maps["probability"][-1], axis=1)
        normal = or_worse(maps["normal"] if is_live else maps["probability"][0], axis=1)
        events = [
            (chance, normal, reaching(maps["current" if is_live else "observed"], categories))
        ]
        if "rain_probability" in maps:
            below = maps["rain_probability"][..., :1, :]
            tercile = np.nan * below[0] if is_live else maps["rain_tercile"][:, None]
            usual = 0 * below[0] + 1 / 3 if is_live else below[0]
            events.append((below[-1], usual, (tercile == 0) + 0 * tercile))
        joined = (np.where(scored, np.hstack(part), np.nan) for part in zip(*events, strict=True))
        return cls(*joined, ranks, fold)  # type: ignore[call-arg]


@dataclass(frozen=True)
class ZoneOutlook:
    """Arrays (zone, case, event). All but `judged` are percentages."""

    judged: Array
    """The weight of the cells that have a forecast."""
    expected: Array
    low: Array
    high: Array
    chance: Array
    """That at least the share of the zone is in the event."""
    normal_chance: Array
    observed: Array
    observed_judged: Array
    below: Array
    """The shares of scenarios, from 0 to 1, that are below `observed`, and equal to it."""
    at: Array

    @classmethod
    def joined(cls, parts: Sequence[Self], zones: Sequence[Array]) -> Self:
        """One outlook in the zones' own order, from batches of them."""
        order = np.argsort(np.concatenate(zones))
        return cls(
            *(np.concatenate([getattr(one, f.name) for one in parts])[order] for f in fields(cls))
        )

    def reaches(self, share: float) -> Array:
        """1 where at least that share of the zone was in the event, and NaN where it is unknown."""
        return (self.observed >= share - _SAME_PERCENT) + 0 * self.observed

    def today(self, share: float) -> Arrays:
        """For a live forecast: the share in drought now, and the chance that a drought ends."""
        ending = np.where(self.reaches(share) == 1, 100 - self.chance, np.nan)
        return {"now": self.observed, "recovery": ending}


def batches(weights: sparse.sparray) -> list[Array]:
    """The zones' rows a few at a time, neighbours together, so that a batch touches few tiles."""
    rows = sparse.csr_array(weights)
    first = np.append(rows.indices, 0)[rows.indptr[1:-1]]
    others = 1 + np.argsort(first, kind="stable")
    starts = range(0, len(others), ZONES_AT_ONCE)
    return [np.zeros(1, int), *(others[start : start + ZONES_AT_ONCE] for start in starts)]


def zone_outlook(parts: Iterable[tuple[Draws, sparse.sparray]], share: float) -> ZoneOutlook:
    """From one or more sets of cells, each with its weights (zone, cell) in the same few zones."""
    sums, scenarios = np.zeros(()), np.zeros(())
    for draws, weights in parts:
        zones, links = weights.shape[0], sparse.coo_array(weights)
        cells, column = np.unique(links.col, return_inverse=True)
        chance, normal, happened, ranks = (
            one[..., cells] for one in (draws.chance, draws.normal, draws.happened, draws.ranks)
        )
        if not scenarios.ndim:
            scenarios = np.zeros((2, zones, *chance.shape[:2], 4, NEAR_YEARS))
            counts = (draws.ranks < NEAR_YEARS).sum(axis=1).max(axis=1)
            used = np.arange(NEAR_YEARS) < counts[draws.fold, None, None]
        terms = np.array([np.isfinite(chance), chance, np.isfinite(happened), happened])
        sums = sums + zone_totals(terms, sparse.csc_array(weights)[:, cells])
        order = np.ascontiguousarray(ranks.transpose(2, 0, 1).argsort(kind="stable"), np.uint8)
        pairs = np.array([links.row, column], np.int64)
        for values, out in zip((chance, normal + 0 * chance), scenarios, strict=True):
            by_cell = np.ascontiguousarray(values.transpose(2, 0, 1), float)
            add_scenarios(by_cell, order, counts, draws.fold, pairs, links.data.astype(float), out)

    judged, affected, seen, came = sums.swapaxes(0, 1)
    forecast, usual = (
        _chance(one, judged * (share - _SAME_PERCENT) / 100, used) for one in scenarios
    )
    nearest = scenarios[0][..., SURE, :] + scenarios[0][..., NEAREST, :]
    percent, observed = np.where(used, percent_of(nearest, judged), np.nan), percent_of(came, seen)
    expected, (low, high) = percent_of(affected, judged), interval(percent)
    return ZoneOutlook(
        judged, expected, low, high, forecast, usual, observed, seen, *_standing(percent, observed)
    )


def _chance(areas: Array, needed: Array, used: Array) -> Array:
    """The percentage of scenarios whose area reaches `needed`. One on the edge counts partly."""
    sure, edge, short = areas[..., SURE, :], areas[..., EDGE, :], needed[..., None]
    partly = (sure + edge >= short) * areas[..., EDGE_MEAN, :] / edge.clip(min=1e-300)
    reached = np.where(sure >= short, 1, partly).sum(axis=-1) / used.sum(axis=-1)
    return np.where(needed > 0, 100 * reached, np.nan)


def interval(percent: Array) -> tuple[Array, Array]:
    """The 80% interval of scenarios (..., scenario)."""
    ordered, count = np.sort(percent, axis=-1), np.isfinite(percent).sum(axis=-1, keepdims=True)
    low, high = (
        np.take_along_axis(ordered, (share * count).astype(int), axis=-1)[..., 0]
        for share in INTERVAL
    )
    return low, high


def _standing(percent: Array, observed: Array) -> tuple[Array, Array]:
    excess = percent - observed[..., None]
    count = np.isfinite(excess).sum(axis=-1)
    count = np.where(count > 0, count, np.nan)
    below, at = excess < -_SAME_PERCENT, abs(excess) <= _SAME_PERCENT
    return below.sum(axis=-1) / count, at.sum(axis=-1) / count


def all_zones(draws: Draws, weights: sparse.sparray, share: float) -> ZoneOutlook:
    """The outlook of any number of zones, from cells that are all in memory."""
    rows, matrix = batches(weights), sparse.csr_array(weights)
    return ZoneOutlook.joined([zone_outlook([(draws, matrix[own])], share) for own in rows], rows)

"""What is forecast, and the cases that observations give for it."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import (
    FEWEST_YEARS,
    TERCILES,
    Array,
    Categories,
    by_cell,
    month_numbers,
    space_dims,
)
from gridcast.errors import GridcastError
from gridcast.forecast.cases import RECENT_WINDOWS, Cases
from gridcast.forecast.predictors import coordinate_by_point, window_sums
from gridcast.indices import fitting
from gridcast.indices.definitions import INDICES, Index, amount_of
from gridcast.indices.doubts import doubts, flagged_series
from gridcast.indices.flags import FLAG_DTYPE, Flag
from gridcast.indices.inputs import gather_dataset
from gridcast.indices.record import Record
from gridcast.indices.standardiser import Standardiser
from gridcast.seasons import Season, SeasonLead
from gridcast.verification.deterministic import ratio

LARGEST_THRESHOLD = 3.0
_RAIN = INDICES["spi"]


def season_years(observations: xr.Dataset, season: Season, ahead: int = 0) -> Array:
    """The years whose season ends inside the record, or up to `ahead` months after it."""
    months = month_numbers(observations["time"])
    years = np.arange(months.min() // 12, (months.max() + ahead) // 12 + 1)
    return years[(season.end(years) >= months.min()) & (season.end(years) <= months.max() + ahead)]


@dataclass(frozen=True)
class Target:
    """An index on a calibration period, and the levels of it that are asked about."""

    index: Index
    calibration: tuple[int, int]
    distribution: str | None = None
    pet: str | None = None
    seasonal_totals: bool = False
    """Whether the observations hold one total a year, stamped on its season's last month."""
    categories: Categories = field(default_factory=Categories)
    thresholds: tuple[float, ...] = ()
    rain: bool = False
    """Whether the season's rain is forecast beside the index."""
    amounts: tuple[float, ...] = ()
    """Totals of rain, in mm, whose chances are wanted."""

    def __post_init__(self) -> None:
        if max(map(abs, (*self.thresholds, *self.categories.limits))) > LARGEST_THRESHOLD:
            raise GridcastError(
                f"Thresholds and category limits must lie within ±{LARGEST_THRESHOLD:g}, "
                "since no record defines the index beyond that."
            )
        if self.amounts and not (self.rain and all(0 < one < np.inf for one in self.amounts)):
            raise GridcastError(
                "amounts are totals of rain above 0 mm, and need the forecast of rain to be on."
            )
        _ = self.is_normal

    @property
    def is_rain(self) -> bool:
        """Whether the index is the rain's own normal score."""
        return self.index == _RAIN

    @cached_property
    def of_rain(self) -> "Target":
        distribution = self.distribution if self.is_rain else None
        return Target(_RAIN, self.calibration, distribution, None, self.seasonal_totals, TERCILES)

    @property
    def is_normal(self) -> bool:
        """Whether the index is standard normal by construction. A z-score keeps rain's skew."""
        if self.index.is_ready_made:
            return False
        return fitting.distribution_for(self.index, self.distribution) != "z-score"

    @cached_property
    def levels(self) -> Array:
        """The index values at which each forecast's distribution is known exactly."""
        steps = np.linspace(-LARGEST_THRESHOLD, LARGEST_THRESHOLD, 25)
        return np.unique([*steps, *self.categories.limits, *self.thresholds])

    def scale(self, season: Season) -> int:
        """How many monthly values make up the season's index."""
        return 1 if self.seasonal_totals or self.index.is_ready_made else season.length


@dataclass(frozen=True)
class Scaled:
    """An index at one scale on some cells."""

    values: Array
    """(cell, time)"""
    flags: Array
    """(month, cell)"""
    fit: Array | None = None
    """(row, month, cell)"""


class Indexed:
    """A target's index on some cells' observations, which are read into memory."""

    def __init__(self, observations: xr.Dataset, target: Target) -> None:
        index, self.target = target.index, target
        # Single precision, whatever the source, so that every path gives the same numbers.
        inputs = gather_dataset(observations.compute(scheduler="synchronous"), index.inputs)
        self._inputs = {name: values.astype(np.float32) for name, values in inputs.items()}
        amount, _ = amount_of(self._inputs, index, target.calibration, target.pet)
        self._attrs = dict(amount.attrs)
        self._record, self._amounts = Record.of(amount), by_cell(amount)
        self._place = amount.isel(time=0).transpose(*space_dims(amount))
        self._scaled: dict[int, Scaled] = {}

    @cached_property
    def rain(self) -> Array | None:
        """(cell, time), if the index has rain in it."""
        return by_cell(self._inputs["precipitation"]) if self.target.index.has_rain else None

    def sums(self, values: Array, ends: Array, weights: Array) -> Array:
        """Totals (cell, end) of monthly values (cell, time)."""
        return window_sums(values, self._record.months, ends, weights)

    def plan(self, scale: int) -> Standardiser:
        target = self.target
        return Standardiser.of(
            self._record, target.index, scale, target.calibration, target.distribution
        )

    def attrs(self, scale: int) -> dict[str, Any]:
        """The attributes of the index's values."""
        is_given = self.target.index.is_ready_made
        return self._attrs if is_given else self.plan(scale).described(self._attrs)

    def at_scale(self, scale: int) -> Scaled:
        if scale not in self._scaled:
            is_given = self.target.index.is_ready_made
            self._scaled[scale] = self._as_given() if is_given else self._standardised(scale)
        return self._scaled[scale]

    def _as_given(self) -> Scaled:
        calendar = self._record.months % 12 == np.arange(12)[:, None]
        counts = calendar @ np.isfinite(self._amounts).T.astype(int)
        few = np.where(counts > 0, Flag.TOO_FEW_YEARS, Flag.NO_DATA)
        return Scaled(self._amounts, (few * (counts < FEWEST_YEARS)).astype(FLAG_DTYPE))

    def _standardised(self, scale: int) -> Scaled:
        plan, amounts = self.plan(scale), np.ascontiguousarray(self._amounts.T)
        fit = plan.fit(amounts)
        flags = doubts(fit[fitting.FLAG].astype(FLAG_DTYPE), self._flagged, plan)
        return Scaled(plan.score(amounts, fit=fit).T, flags, fit)

    @cached_property
    def _flagged(self) -> dict[str, Array]:
        series = flagged_series(self._inputs, self.target.index, self.target.pet, whole_record=True)
        return {name: by_cell(values).T for name, values in series.items()}

    def seasonal(self, season: Season, years: Array) -> tuple[Array, Array]:
        """The index (cell, year) of the window that ends with the season, and its flags."""
        scaled = self.at_scale(self.target.scale(season))
        index = self.sums(scaled.values, season.end(years), np.ones(1))
        return index, scaled.flags[season.last - 1]

    def cases(self, run: SeasonLead, years: Array, cells: Array) -> Cases:
        """The seasons of `years`. `cells` numbers the observations' cells. Empty ones go."""
        cases = self._cases(run, years, cells)
        if self.target.rain:
            own = self._of_rain
            totals = own._calibration_totals(
                own._amounts, run.season, np.ones(own.target.scale(run.season))
            )
            rain = _with_terciles(own._cases(run, years, cells), totals, own.target.levels)
            cases = replace(cases, needed=self._rain_needed(run, cases), rain=rain)
        return cases.take(np.flatnonzero(np.isfinite(self._amounts).any(axis=1)))

    @cached_property
    def _of_rain(self) -> "Indexed":
        if self.target.is_rain:  # the same amounts and fits, read at other levels
            own = copy(self)
            own.target = self.target.of_rain
            return own
        rain = xr.Dataset({"precipitation": self._inputs["precipitation"]})
        return Indexed(rain, self.target.of_rain)

    def _cases(self, run: SeasonLead, years: Array, cells: Array) -> Cases:
        (season, lead), target = run, self.target
        scale, issues = target.scale(season), season.issue(years, lead)
        weights, seen = target.index.weights(scale), max(scale - lead, 0)
        index, flag = self.seasonal(season, years)
        return Cases(
            years=years,
            known=self.sums(self._amounts, issues, weights[:seen]),
            remainder=self.sums(self._amounts, season.end(years), weights[seen:]),
            index=index,
            recent=np.stack(list(self._recent(issues)), axis=1),
            current=self.sums(self.at_scale(scale).values, issues, np.ones(1)).astype(np.float32),
            needed=np.zeros(index.shape, np.float32),
            usual=self._usual(self._amounts, season, weights),
            ladder=self._ladder(self.at_scale(scale).fit, season),
            flag=flag,
            cell=cells,
            lat=coordinate_by_point(self._place, "lat"),
            lon=coordinate_by_point(self._place, "lon"),
            nonnegative=target.index.never_negative,
            normal=target.is_normal,
            begun=seen > 0,
            months=season.length,
        )

    def _calibration_totals(self, values: Array, season: Season, weights: Array) -> Array:
        """The total (cell, calibration year) of the season's last months."""
        first, last = self.target.calibration
        return self.sums(values, season.end(np.arange(first, last + 1)), weights)

    def _usual(self, values: Array, season: Season, weights: Array) -> Array:
        totals = self._calibration_totals(values, season, weights)
        return ratio(np.nansum(totals, axis=1), np.isfinite(totals).sum(axis=1))

    def _rain_needed(self, run: SeasonLead, cases: Cases) -> Array:
        """Rain that falls in the usual months, with evaporation and temperature as usual."""
        assert self.rain is not None
        target, season = self.target, run.season
        scale = target.scale(season)
        weights = target.index.weights(scale)[max(scale - run.lead, 0) :]
        from_rain = self.rain if "pet" in target.index.inputs else self._amounts
        others = self._usual(self._amounts - from_rain, season, weights)
        # How many mm it takes to add one to the total.
        rate = ratio(
            self._usual(self.rain, season, weights**0), self._usual(from_rain, season, weights)
        )
        limit = cases.ladder[:, np.searchsorted(target.levels, target.categories.limits[0])]
        short = (limit - others)[:, None] - cases.known
        return (short * np.nan_to_num(rate, nan=1 / weights.mean())[:, None]).clip(min=0)

    @np.errstate(all="ignore")
    def _ladder(self, fit: Array | None, season: Season) -> Array:
        """The totals (cell, level) at which the index reaches each level."""
        levels, never_negative = self.target.levels, self.target.index.never_negative
        if fit is None:
            return np.tile(levels, (len(self._amounts), 1))
        return fitting.totals_at(levels, fit[:, season.last - 1], never_negative=never_negative).T

    def _recent(self, issues: Array) -> Iterator[Array]:
        """Rain and evaporative demand are kept apart, since heat persists and rain hardly does."""
        sources = [self._amounts] if self.rain is None else [self.rain]
        if self.rain is not None and "pet" in self.target.index.inputs:
            sources.append(self._amounts - self.rain)
        for source in sources:
            for window in RECENT_WINDOWS:
                totals = self.sums(source, issues, np.ones(window))
                # The cube root of rain is close to normal.
                yield (np.cbrt(totals) if source is self.rain else totals).astype(np.float32)


@np.errstate(all="ignore")
def _with_terciles(rain: Cases, totals: Array, levels: Array) -> Cases:
    """The rain's cases, with the fitted totals bent to meet the calibration years' own terciles.

    Exactly a third of those years is then in each. The bend dies out by one standard deviation.
    """
    ordered, count = np.sort(totals, axis=1), np.isfinite(totals).sum(axis=1, keepdims=True)
    place = (count - 1).clip(min=0) * np.array([1, 2]) / 3
    below, above = (
        np.take_along_axis(ordered, f(place).astype(int), 1) for f in (np.floor, np.ceil)
    )
    terciles, (low, high) = (
        below + place % 1 * (above - below),
        np.searchsorted(levels, TERCILES.limits[::-1]),
    )
    nodes, ladder = [-1, levels[low], levels[high], 1], rain.ladder.clip(min=0)
    reach = np.array([np.interp(levels, nodes, peak) for peak in np.eye(4)[1:3]])
    ladder = (ladder + (terciles - ladder[:, [low, high]]) @ reach).clip(min=0)
    ladder[:, [low, high]] = terciles + 0 * ladder[:, :1]
    ladder[:, :high] = np.minimum.accumulate(ladder[:, high::-1], axis=1)[:, :0:-1]
    ladder = np.where(np.isneginf(rain.ladder), -np.inf, np.maximum.accumulate(ladder, axis=1))
    return replace(rain, ladder=ladder, recent=rain.recent[:, :0])

"""The index being forecast, and the cases that observations give for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from gridcast.conventions import FEWEST_YEARS, Array, month_numbers, space_dims
from gridcast.forecast.cases import RECENT_WINDOWS, Cases
from gridcast.forecast.predictors import coordinate_by_point, window_sums
from gridcast.indices.definitions import index_named
from gridcast.indices.fitting import distribution_for
from gridcast.indices.flags import FLAG_DTYPE, Flag
from gridcast.indices.table import (
    amount_at,
    apply_index,
    fit_index,
    index_flags,
    monthly_amount,
    window_weights,
)
from gridcast.seasons import Season

READY_MADE = "index"
"""The name of an index that the user supplies already standardised."""

Run = tuple[Season, int]
"""A season and a lead."""


def by_cell(data: xr.DataArray) -> Array:
    """The values with the flattened cells first."""
    dims = space_dims(data)
    values = data.transpose(*dims, ...).to_numpy()
    return values.reshape(-1, *values.shape[len(dims) :])


def season_years(observations: xr.Dataset, season: Season, ahead: int = 0) -> Array:
    """The years whose season ends inside the record, or up to `ahead` months after it."""
    months = month_numbers(observations["time"])
    years = np.arange(months.min() // 12, (months.max() + ahead) // 12 + 1)
    return years[(season.end(years) >= months.min()) & (season.end(years) <= months.max() + ahead)]


@dataclass(frozen=True)
class FittedIndex:
    """An index at one scale on some cells."""

    values: xr.DataArray
    flags: xr.DataArray
    """(month, <space>)"""
    parameters: xr.Dataset | None = None

    def seasonal(self, season: Season, years: Array) -> Array:
        """The index (cell, year) of the window that ends with the season."""
        months = month_numbers(self.values["time"])
        return window_sums(by_cell(self.values), months, season.end(years), np.ones(1))

    def flag(self, month: int) -> Array:
        return by_cell(self.flags.sel(month=month))

    def ladder(self, levels: Array, month: int) -> Array:
        """The totals (cell, level) at which the index reaches each level."""
        if self.parameters is None:
            return np.tile(levels, (len(self.flag(month)), 1))
        return by_cell(amount_at(self.parameters, levels, month))


@dataclass(frozen=True)
class Target:
    index: str
    calibration: tuple[int, int]
    distribution: str | None = None
    pet: str | None = None
    seasonal_totals: bool = False
    """Whether the observations hold one total a year, stamped on its season's last month."""

    @property
    def is_normal(self) -> bool:
        """Whether the index is standard normal by construction. EDI keeps the skew of rain."""
        if self.index == READY_MADE:
            return False
        return distribution_for(index_named(self.index), self.distribution) != "z-score"

    def scale(self, season: Season) -> int:
        """How many monthly values make up the season's index."""
        return 1 if self.seasonal_totals or self.index == READY_MADE else season.length

    def amount(self, observations: xr.Dataset) -> xr.DataArray:
        if self.index == READY_MADE:
            return observations[READY_MADE]
        return monthly_amount(observations, self.index, self.calibration, self.pet)

    def fitted(self, observations: xr.Dataset, amount: xr.DataArray, scale: int) -> FittedIndex:
        if self.index == READY_MADE:
            month = xr.DataArray(np.arange(1, 13), dims="month")
            counts = xr.dot(amount.notnull() * 1, amount["time"].dt.month == month, dim="time")
            counts = counts.assign_coords(month=month)
            few = xr.where(counts > 0, int(Flag.TOO_FEW_YEARS), int(Flag.NO_DATA))
            return FittedIndex(amount, few.where(counts < FEWEST_YEARS, 0).astype(FLAG_DTYPE))
        parameters = fit_index(amount, self.index, scale, self.calibration, self.distribution)
        flags = index_flags(observations, parameters)
        return FittedIndex(apply_index(amount, parameters), flags, parameters)

    def cases(
        self, observations: xr.Dataset, cells: Array, runs: Mapping[Run, Array], levels: Array
    ) -> dict[Run, Cases]:
        """The cases of each run for its years, from observations in memory.

        `cells` numbers the observations' cells. Those that have no index are left out.
        """
        amount = self.amount(observations)
        months, amounts = month_numbers(amount["time"]), by_cell(amount)
        place = amount.isel(time=0).transpose(*space_dims(amount))
        lat, lon = (coordinate_by_point(place, axis) for axis in ("lat", "lon"))
        rain = by_cell(observations["precipitation"]) if self.index != READY_MADE else None
        scales = {self.scale(season) for season, _ in runs}
        indices = {scale: self.fitted(observations, amount, scale) for scale in scales}
        found = {}
        for (season, lead), years in runs.items():
            scale, issues = self.scale(season), season.issue(years, lead)
            fitted, seen = indices[scale], max(scale - lead, 0)
            weights = np.ones(1) if rain is None else window_weights(self.index, scale)
            cases = Cases(
                years=years,
                known=window_sums(amounts, months, issues, weights[:seen]),
                remainder=window_sums(amounts, months, season.end(years), weights[seen:]),
                index=fitted.seasonal(season, years),
                recent=np.stack(list(self._recent(amounts, rain, months, issues)), axis=1),
                ladder=fitted.ladder(levels, season.last),
                flag=fitted.flag(season.last),
                cell=cells,
                lat=lat,
                lon=lon,
                nonnegative=rain is not None and index_named(self.index).never_negative,
                normal=self.is_normal,
                begun=seen > 0,
            )
            found[season, lead] = cases.take(np.flatnonzero(np.isfinite(cases.index).any(axis=1)))
        return found

    def _recent(
        self, amounts: Array, rain: Array | None, months: Array, issues: Array
    ) -> Iterable[Array]:
        """Rain and evaporative demand are kept apart, since heat persists and rain hardly does."""
        sources = [amounts] if rain is None else [rain]
        if rain is not None and self.index == "spei":
            sources.append(amounts - rain)
        for source in sources:
            for window in RECENT_WINDOWS:
                totals = window_sums(source, months, issues, np.ones(window))
                # The cube root of rain is close to normal.
                yield (np.cbrt(totals) if source is rain else totals).astype(np.float32)

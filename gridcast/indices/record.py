"""A monthly time axis with its calibration years, and window totals along it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from gridcast.conventions import FEWEST_YEARS, Array, month_label, month_numbers
from gridcast.errors import GridcastError
from gridcast.kernels import standardise
from gridcast.kernels.distributions import Sample

Years = tuple[int, int]

_ONE_MONTH = np.ones(1)
_TILE_VALUES = 100_000  # a few arrays of this size stay in the processor's cache


def months_of(data: xr.DataArray | xr.Dataset) -> Array:
    """The month number of each time step, which must all differ."""
    if "time" not in data.dims or not data.sizes["time"]:
        found = ", ".join(map(str, data.dims)) or "none"
        raise GridcastError(
            f"An index needs monthly values along a dimension named 'time' (found: {found}). "
            "Rename the dimension, or read the file with gridcast.open_data."
        )
    try:
        months = month_numbers(data["time"])
    except (AttributeError, TypeError) as error:
        raise GridcastError(
            "The time coordinate does not hold dates. Give it dates, or read the file with "
            "gridcast.open_data."
        ) from error
    ordered = np.sort(months)
    if ordered[0] < 0 or ordered[-1] >= 12 * 10_000:
        raise GridcastError(
            "The time coordinate has missing dates, or years outside 0-9999. Drop those steps."
        )
    if (repeated := ordered[1:][np.diff(ordered) == 0]).size:
        raise GridcastError(
            f"{month_label(repeated[0])} has more than one time step, but an index needs monthly "
            "values. gridcast.open_data turns daily data into months."
        )
    return months


@dataclass(frozen=True)
class Record:
    """The months of a time axis, in any order and with any absent, laid out in whole years."""

    months: Array

    @classmethod
    def of(cls, data: xr.DataArray | xr.Dataset) -> Self:
        return cls(months_of(data))

    @cached_property
    def span(self) -> Years:
        return int(self.months.min() // 12), int(self.months.max() // 12)

    @cached_property
    def rows(self) -> Array | slice:
        """Where each time step lies among the months of the whole years."""
        rows = self.months - 12 * self.span[0]
        return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows

    def years_within(self, years: Years) -> int:
        """How often the commonest calendar month occurs in these years."""
        inside = (self.months // 12 >= years[0]) & (self.months // 12 <= years[1])
        return int(np.bincount(self.months[inside] % 12, minlength=1).max())

    def calibration(self, years: Years | None, fewest: int = FEWEST_YEARS) -> Years:
        """The calibration years, checked; by default the whole record."""
        try:
            first, last = map(int, self.span if years is None else years)
        except (TypeError, ValueError) as error:
            raise GridcastError(
                f"calibration must be a first and a last year, such as (1991, 2020), not {years!r}."
            ) from error
        record = "{}-{}".format(*self.span)
        if not self.span[0] <= first <= last <= self.span[1]:
            raise GridcastError(
                f"The calibration years {first}-{last} do not lie within the record, {record}. "
                "Choose a first and a last year inside it."
            )
        if (found := self.years_within((first, last))) < fewest:
            raise GridcastError(
                f"Found {found} years of data in {first}-{last}, but an index needs at least "
                f"{fewest}. Supply a longer record or widen the calibration years."
            )
        return first, last

    def year_rows(self, years: Years) -> slice:
        """The rows of these years in an array of window totals."""
        return slice(max(years[0] - self.span[0], 0), max(years[1] - self.span[0] + 1, 0))

    def spanned(self, scale: int) -> Array:
        """(year, month): whether the window ending there lies between the record's two ends."""
        ends = np.arange(12 * self.span[0], 12 * self.span[1] + 12).reshape(-1, 12)
        return (ends - scale + 1 >= self.months.min()) & (ends <= self.months.max())

    def totals(
        self, amounts: Array, weights: Array, less: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Weighted window totals of `amounts` - `less`, both (time, cell), a few cells at a time.

        Yields the cells and their totals (year, month x cell), valid until the next are asked for.
        """
        months, lead_in = 12 * (self.span[1] - self.span[0] + 1), len(weights) - 1
        step = max(_TILE_VALUES // months // 16, 1) * 16
        width = 0
        for start in range(0, amounts.shape[1], step):
            cells = slice(start, start + step)
            tile = amounts[:, cells]
            if tile.shape[1] != width:
                width = tile.shape[1]
                padded = np.full((lead_in + months, width), np.nan)
                totals = np.empty((months // 12, 12 * width))
            if less is not None and isinstance(self.rows, slice):
                np.subtract(tile, less[:, cells], out=padded[lead_in:][self.rows])
            else:
                padded[lead_in:][self.rows] = tile if less is None else tile - less[:, cells]
            standardise.window_totals(padded.ravel(), weights, width, totals.ravel())
            yield cells, totals

    def on_time_axis(self, values: Array) -> Array:
        """(year, month x cell) as (time, cell)."""
        return values.reshape(12 * len(values), -1)[self.rows]

    def normals(
        self, amounts: Array, years: Years, weights: Array = _ONE_MONTH, fewest: int = 1
    ) -> Array:
        """(month, cell): the mean window total in these years; NaN with under `fewest` windows."""
        normals = np.empty((12, amounts.shape[1]))
        for cells, totals in self.totals(amounts, weights):
            sample = Sample(totals[self.year_rows(years)])
            with np.errstate(invalid="ignore"):
                means = np.where(sample.size >= fewest, sample.mean, np.nan)
            normals[:, cells] = means.reshape(12, -1)
        return normals

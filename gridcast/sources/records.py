"""Which months a source really holds. A time axis may run on long after the values have ended."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label, month_numbers, space_dims
from gridcast.errors import GridcastError
from gridcast.sources.supply import Supply


@dataclass
class Record:
    """An opened source and the months in which it has values."""

    supply: Supply
    values: xr.DataArray
    months: Array
    cells: int
    """The most cells that have a value in any one month."""
    missing: float
    """The share of those cells' values that is absent between the first and the last month."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, supply: Supply, values: xr.DataArray) -> Self:
        """Read the values once, to count them by month."""
        axis = "issue" if "issue" in values.dims else "time"
        present = values.notnull()
        if extra := [dim for dim in values.dims if dim not in (axis, *space_dims(values))]:
            present = present.any(extra)
        counts = present.sum(space_dims(values)).to_numpy()
        if not counts.any():
            raise GridcastError(
                f"{supply.title} has no value in the area and years asked for. "
                "Check the box, the boundary and the years."
            )
        months, notes = month_numbers(values[axis]), list(values.attrs.get("notes", ()))
        held = np.flatnonzero(counts)
        # The newest months may have come in from only a few stations so far.
        end = held[2 * counts[held] >= counts[held[-13:]].max()][-1]
        if end < held[-1]:
            notes.append(
                f"{supply.title}: most cells have no value after {month_label(months[end])}, "
                "so that is taken as its last month."
            )
        missing = 1 - counts[held[0] : end + 1].mean() / counts.max()
        return cls(supply, values, months[held[held <= end]], int(counts.max()), missing, notes)

    @property
    def first(self) -> int:
        return int(self.months[0])

    @property
    def last(self) -> int:
        return int(self.months[-1])

    @property
    def span(self) -> str:
        return f"{month_label(self.first)} to {month_label(self.last)}"

    @property
    def is_dynamical(self) -> bool:
        return "issue" in self.values.dims

    @property
    def is_yearly(self) -> bool:
        """Whether it holds one value a year."""
        return len(self.months) > 1 and len(np.unique(self.months % 12)) == 1

    @property
    def gaps(self) -> Array:
        """The months between its first and last in which no cell has a value."""
        steps = np.arange(self.first, self.last + 1)
        if self.is_yearly or self.is_dynamical:
            steps = steps[np.isin(steps % 12, self.months % 12)]
        return np.setdiff1d(steps, self.months)

    def years_between(self, first: int, last: int) -> int:
        """How many years' worth of values it has from one month to another."""
        within = self.months[(self.months >= first) & (self.months <= last)]
        return len(within) // len(np.unique(self.months % 12))

    def credit(self) -> dict[str, object]:
        entry = self.supply.entry
        return {
            "role": self.supply.key.partition(".")[2].partition(".continued_by.")[0],
            "title": self.supply.title,
            "citation": entry.citation if entry else "",
            "licence": entry.licence if entry else "",
            "files": [self.supply.url] if self.supply.url else [f.name for f in self.supply.files],
            "first": month_label(self.first),
            "last": month_label(self.last),
        }

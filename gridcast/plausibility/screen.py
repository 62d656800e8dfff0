"""Stopping at what cannot be weather, and blanking lone values that cannot."""

import functools
import logging
import operator
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array
import numpy as np
import xarray as xr

from gridcast.conventions import (
    Array,
    month_in_words,
    month_label,
    month_numbers,
    parse_month,
    space_dims,
)
from gridcast.errors import GridcastError
from gridcast.grid.boxes import thin_months
from gridcast.grid.tiles import task
from gridcast.io.units import QUANTITIES
from gridcast.plausibility import months
from gridcast.plausibility.cells import Ranked, Tally, tally

log = logging.getLogger(__name__)

Months = Iterable[Any] | str
"""Months such as "2022-08", or dates in them."""

_VALUES_AT_ONCE = 2**20
_VALUES_IN_MEMORY = 2**26
_RECENT = 12  # months; an older copy or odd spell is one more year of little weight
_MOST_NAMED = 3


def quantity_of(name: str) -> str:
    """The quantity of an observed variable."""
    return "temperature" if name in ("tmin", "tmax") else name


def month_set(given: Months) -> frozenset[int]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    texts = (one if isinstance(one, str) else str(one)[:10] for one in listed)
    return frozenset(map(parse_month, texts))


@dataclass(frozen=True)
class Findings:
    blanks: dict[str, Array]
    """The position of each value to blank, along each dimension."""
    held: xr.DataArray
    """Whether each cell has any value."""
    notes: list[str]


@dataclass(frozen=True)
class Screen:
    """The check of one monthly variable, which messages call `name`.

    `quantity` is that of observations in the package's units, or "index"; a predictor has none.
    Months that are `confirmed`, or come after `until`, pass as they are. Copies and holes are
    looked for in the months up to `issue`, by default the newest.
    """

    name: str
    quantity: str | None = None
    confirmed: Collection[int] = ()
    until: int | None = None
    issue: int | None = None

    def __call__(self, values: xr.DataArray) -> xr.DataArray:
        """The values, blanked. Lazy ones stay so, and raise or warn when they are computed."""
        if values.chunks is None:
            return blanked(values, _told(self.examine(values)))
        return blanked(values, task(_told, self._findings(values)))

    def examine(self, values: xr.DataArray) -> Findings:
        """Read the values once, and raise if a month cannot be weather."""
        if values.chunks is None or values.size <= _VALUES_IN_MEMORY:
            return self._findings(values).compute(scheduler="threads")
        # Files hold whole months and the check needs whole series, so a large grid goes by disk.
        with tempfile.TemporaryFile() as file:
            copy = np.memmap(file, np.float32, "w+", shape=values.shape)
            dask.array.store(values.data, copy, lock=False, scheduler="threads")
            return self.examine(values.copy(data=copy))

    def doubts(self, values: xr.DataArray) -> list[int]:
        """Every month that would stop a run if it were the newest."""
        tallies, stamps, _, axis = self._tallies(values)
        found = functools.reduce(operator.add, dask.compute(*tallies))
        with np.errstate(all="ignore"):
            every = np.ones(len(found.least), bool)
            verdicts = list(months.broken(found, self.quantity, every))
            verdicts += months.repeated(found, self.quantity)
        wrong = np.any([self._thin(found, axis), *(at for _, at in verdicts)], axis=0)
        return (stamps.min() // 12 * 12 + np.flatnonzero(wrong)).tolist()

    def _thin(self, found: Tally, axis: str) -> Array:
        """Gauges report late, and models leave an ensemble; a field should be whole."""
        return thin_months(found.sums["present"]) & (self.quantity is None and axis == "time")

    def _findings(self, values: xr.DataArray) -> Any:
        return task(self._judge, *self._tallies(values), values.attrs.get("units"))

    def _tallies(self, values: xr.DataArray) -> tuple[list[Any], Array, xr.DataArray, str]:
        """The delayed tally of each band of cells, the months, a blank map, and the time axis."""
        axis = "issue" if "issue" in values.dims else "time"
        space = space_dims(values)
        values = values.transpose(axis, ..., *space)
        stamps = month_numbers(values[axis])
        like = xr.DataArray(np.broadcast_to(False, values.shape[1:]), dims=values.dims[1:])
        like = like.assign_coords(
            {
                name: one
                for name, one in values.coords.items()
                if axis not in one.dims and not one.chunks
            }
        )
        cells, data = np.arange(like.size).reshape(like.shape), values.data
        if self.quantity is None or not like.dims:
            points = np.prod([values.sizes[dim] for dim in space], dtype=int)
            parts = [(data, cells.reshape(-1, points))]
        else:
            step = max(_VALUES_AT_ONCE * len(cells) // values.size, 1)
            rows = [slice(start, start + step) for start in range(0, len(cells), step)]
            bands = [data[:, row] for row in rows]
            if values.chunks:  # unoptimised, or each band would read the file for itself
                sizes = dict.fromkeys(range(data.ndim), -1) | {1: step}
                bands = list(data.rechunk(sizes).to_delayed(optimize_graph=False).ravel())
            parts = [(band, cells[row]) for band, row in zip(bands, rows, strict=True)]
        tallies = [task(self._tally, part, numbers, stamps) for part, numbers in parts]
        return tallies, stamps, like, axis

    def _tally(self, values: Array, cells: Array, stamps: Array) -> Tally:
        steps = _steps(stamps)
        whole = np.full((steps.max() // 12 * 12 + 12, cells.size), np.nan, np.float32)
        with np.errstate(all="ignore"):
            whole[steps] = values.reshape(len(steps), -1)
            if self.until is not None:
                whole[steps[stamps > self.until]] = np.nan
            if known := QUANTITIES.get(self.quantity or ""):
                # Codes for a missing value are blanked where the index reads its inputs.
                fill = 1e15 if known.units == "mm" else 999
                whole[(whole < known.possible[0] - 1) | (whole >= fill)] = np.nan
            return tally(whole, cells, self.quantity)

    def _judge(
        self, tallies: list[Tally], stamps: Array, like: xr.DataArray, axis: str, units: str | None
    ) -> Findings:
        found = functools.reduce(operator.add, tallies)
        present = found.sums["present"]
        month = stamps.min() // 12 * 12 + np.arange(len(present))
        is_open = ~np.isin(month, list(self.confirmed))
        newest = month[(present > 0) & (month <= (self.issue or month))].max(initial=0)
        is_recent = (month > newest - _RECENT) & (month <= newest)
        with np.errstate(all="ignore"):
            verdicts = list(months.broken(found, self.quantity, is_recent))
            verdicts += [(why, at & is_recent) for why, at in months.repeated(found, self.quantity)]
            if verdicts := [(why, at & is_open) for why, at in verdicts if (at & is_open).any()]:
                raise self._complaint(verdicts, found, month, units)
        if (self._thin(found, axis) & is_open & (month == newest)).any():
            raise GridcastError(
                f"{self.name} has values at {present[month == newest][0]:,} points in "
                f"{month_in_words(newest)}, where it had {present[month < newest][-12:].max():,}. "
                "Fetch it again, or give it a longer `delay` to leave that month out. If no more "
                f"will come, {_to_confirm([newest])}"
            )
        is_lone = months.is_isolated(found.sums["rainless"], found)
        lone = np.concatenate([found.wild, found.parched[is_lone[found.parched[:, 0]]]])
        lone = np.unique(lone[is_open[lone[:, 0]]], axis=0)
        order = np.argsort(stamps)
        blanks = {axis: order[np.searchsorted(stamps[order], month[lone[:, 0]])]}
        cells = np.unravel_index(lone[:, 1], like.shape or (1,))
        blanks |= dict(zip(map(str, like.dims), cells, strict=False))
        held = like.copy(data=np.isin(np.arange(like.size), found.held).reshape(like.shape))
        if not len(lone):
            return Findings(blanks, held, [])
        latest = lone[::-1][:_MOST_NAMED]
        named = (f"{month_label(month[at])} at {cell_name(like, cell)}" for at, cell in latest)
        note = (
            f"{self.name}: {len(lone):,} lone value{'s' * (len(lone) > 1)} that cannot be weather "
            f"{'are' if len(lone) > 1 else 'is'} left out ({'; '.join(named)}"
            f"{'; ...' * (len(lone) > _MOST_NAMED)}). List a month as `confirmed` to keep it."
        )
        return Findings(blanks, held, [note])

    def _complaint(
        self, verdicts: list[tuple[str, Array]], found: Tally, month: Array, units: str | None
    ) -> GridcastError:
        wrong = np.flatnonzero(np.any([at for _, at in verdicts], axis=0))
        first, mean = wrong[0], found.sums["value"] / found.sums["present"]
        why = next(why for why, at in verdicts if at[first])
        others = mean.copy()
        others[wrong] = np.nan
        usual = Ranked(months.history(others)[:, first])
        unit = f" {units}" if units and units != "1" else ""
        value = f"{mean[first]:.4g}{unit}"
        if len(found.held) > 1:
            value += f" on average, and {found.least[first]:.4g} to {found.most[first]:.4g} by cell"
        when = month_in_words(month[first])
        text = (
            f"{self.name} in {when} ({month_label(month[first])}) is {why}: {value}. The usual "
            f"range for {when.split()[0]} is {usual.values[0]:.4g} to "
            f"{usual.values[usual.size - 1]:.4g}{unit}."
        )
        if len(wrong) > 1:
            more = ", ".join(month_label(one) for one in month[wrong[1:7]])
            text += f" Also in doubt: {more}{f' and {len(wrong) - 7} more' * (len(wrong) > 7)}."
        return GridcastError(
            f"{text} Look for a change of units, a copied month or a code for missing values (name "
            "that as `missing`), and correct or remove what is wrong. If it is truly weather, "
            + _to_confirm(month[wrong[:12]])
        )


def _steps(stamps: Array) -> Array:
    """Months since January of the first year."""
    return stamps - stamps.min() // 12 * 12


def _to_confirm(listed: Iterable[int]) -> str:
    labels = ", ".join(f'"{month_label(month)}"' for month in listed)
    return f"add confirmed = [{labels}] (under [observations] in a study, or as an option)."


def _told(findings: Findings) -> Findings:
    for note in findings.notes:
        log.warning("%s", note)
    return replace(findings, notes=[])


def cell_name(like: xr.DataArray, cell: int) -> str:
    """A cell of the flattened map `like`, as a place's name or as coordinates."""
    positions = zip(like.dims, np.unravel_index(cell, like.shape), strict=True)
    labels = {dim: like[dim].to_numpy()[at] for dim, at in positions}
    return ", ".join(
        f"{dim} {label:g}" if isinstance(label, np.number) else str(label)
        for dim, label in labels.items()
    )


def blanked(values: xr.DataArray, findings: Any) -> xr.DataArray:
    """`values` without the lone values of `findings`, which may be delayed if they are lazy."""
    if isinstance(findings, Findings) and not any(map(len, findings.blanks.values())):
        return values
    dims, data = tuple(map(str, values.dims)), values.data
    if values.chunks is None:
        whole = {0: {"array-location": [(0, size) for size in values.shape]}}
        return values.copy(data=_blank(data, findings, dims, whole))
    if isinstance(findings, Findings):
        findings = task(_as_is, findings)
    dtype = np.result_type(data.dtype, np.float32)
    return values.copy(data=data.map_blocks(_blank, findings, dims, meta=np.empty(0, dtype)))


def _as_is(findings: Findings) -> Findings:
    return findings


def _blank(
    block: Array, findings: Findings, dims: tuple[str, ...], block_info: Any = None
) -> Array:
    start, end = np.array(block_info[0]["array-location"]).T
    positions = np.column_stack([findings.blanks[dim] for dim in dims])
    positions = positions[((positions >= start) & (positions < end)).all(axis=1)] - start
    block = block.astype(np.result_type(block.dtype, np.float32), copy=bool(len(positions)))
    if len(positions):
        block[tuple(positions.T)] = np.nan
    return block

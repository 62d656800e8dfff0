"""Drought events, by the theory of runs (Yevjevich 1967)."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Categories
from gridcast.errors import GridcastError
from gridcast.grid.cells import cell_dims, map_cells
from gridcast.indices.record import Record

_TILE_CELLS = 1024


def _runs(values: Array, record: Record, threshold: float, onset: float) -> dict[str, Array]:
    """The events in (time, cell), by cell and then by date. Steps are positions along time."""
    months = record.months - record.months.min() + 1
    # A blank month at either end of each cell's row keeps the cells' runs apart.
    steps = np.zeros(months.max() + 2, int)
    steps[months] = np.arange(len(months))
    series = np.full((values.shape[1], len(steps)), np.nan)
    series[:, months] = values.T
    flat = series.ravel()
    dry = (flat <= threshold) | (flat < onset)
    edges = np.flatnonzero(dry[1:] != dry[:-1]) + 1
    start, stop = edges[::2], edges[1::2]
    run, inside = np.repeat(np.arange(len(start)), stop - start), np.flatnonzero(dry)
    peak = np.minimum.reduceat(flat, edges)[::2]
    at_peak = flat[inside] == peak[run]
    first_peak = inside[at_peak][np.unique(run[at_peak], return_index=True)[1]]
    events = {
        "cell": start // len(steps),
        "onset": steps[start % len(steps)],
        "end": steps[(stop - 1) % len(steps)],
        "duration": stop - start,
        "severity": -np.add.reduceat(flat, edges)[::2],
        "peak": peak,
        "peak_time": steps[first_peak % len(steps)],
        "complete": ~np.isnan(flat[start - 1] + flat[stop]),
    }
    return {name: column[peak <= threshold] for name, column in events.items()}


def drought_events(
    index: xr.DataArray,
    threshold: float = -1.0,
    *,
    onset: float | None = None,
    shortest: int = 1,
    categories: Categories | None = None,
) -> pd.DataFrame:
    """A table with one row for each run of months at or below `threshold`, in each cell.

    With `onset=0`, an event is the whole run of negative values that reaches the threshold, as in
    McKee et al. (1993). Runs of fewer than `shortest` months are dropped.

    The columns are the cell's coordinates; `onset` and `end`, its first and last month; `duration`
    in months; `severity`, minus the sum of the index; `intensity`, severity a month; `peak`, the
    lowest value, with its `peak_time` and `category`; and `complete`, which is False where a gap or
    an end of the record may hide more of the event. A table cannot be lazy, so dask input is
    computed, a chunk at a time.

    Example:
        >>> gridcast.drought_events(gridcast.spi(rain), shortest=3).nlargest(5, "severity")
    """
    if not isinstance(index, xr.DataArray):
        raise GridcastError("drought_events takes one index as a DataArray. Pick one variable.")
    onset = threshold if onset is None else onset
    if not threshold <= onset:
        raise GridcastError(
            f"onset ({onset}) must be at or above threshold ({threshold}). Try onset=0."
        )
    record, categories = Record.of(index), categories or Categories()
    dims = cell_dims([(index, ["time"])])
    shape = [index.sizes[dim] for dim in dims]
    numbers = xr.DataArray(np.arange(math.prod(shape)).reshape(shape), dims=dims)

    def tables(values: Array, cells: Array) -> Array:
        """Each tile's events, carried in the place of its first cell."""
        out = np.full(len(cells), None)
        for start in range(0, len(cells), _TILE_CELLS):
            runs = _runs(values[:, start : start + _TILE_CELLS], record, threshold, onset)
            out[start] = runs | {"cell": cells[start + runs["cell"]]}
        return out

    found = map_cells(tables, [(index, ["time"]), (numbers, [])], {}, object).to_numpy().ravel()
    runs = pd.concat(pd.DataFrame(part) for part in found if part is not None)
    runs = runs[runs["duration"] >= shortest].sort_values("cell", kind="stable", ignore_index=True)
    positions = np.unravel_index(runs.pop("cell"), shape or [1])
    for column, (dim, position) in enumerate(zip(dims, positions, strict=False)):
        runs.insert(column, dim, index[dim].to_numpy()[position])
    for name in ("onset", "end", "peak_time"):
        runs[name] = index["time"].to_numpy()[runs[name]]
    runs.insert(len(dims) + 4, "intensity", runs["severity"] / runs["duration"])
    codes = categories.classify(np.nan_to_num(runs["peak"].to_numpy())).astype(int)
    runs["category"] = pd.Categorical.from_codes(codes, categories.names, ordered=True)
    return runs

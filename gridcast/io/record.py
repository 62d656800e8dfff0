"""The files of one record, joined in order of time and read a window at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.grid.boxes import as_slice
from gridcast.io import stamps
from gridcast.io.axes import ORDER
from gridcast.io.files import naming
from gridcast.io.request import Request, meaning
from gridcast.io.screening import FILLS, among, find_fills

SAMPLE_VALUES = 2_000_000
CHUNK_VALUES = 4_000_000
BAND_VALUES = 32_000_000
"""The most values in a band of rows over all time. Compressed maps are unpacked whole for each
band, so bands are as tall as memory allows and are cut into chunks along time."""

Window = dict[str, Array]
"""Positions along each axis."""


@dataclass
class Piece:
    """One file. Its codes are judged on all of it, so they are the same for any window."""

    path: Path
    data: xr.DataArray
    dims: list[str]
    request: Request
    met: set[str] = field(default_factory=set)
    """The undeclared fills seen so far."""
    _fills: list[float] | None = None

    def stored(self, window: Window) -> Array:
        index = {dim: as_slice(at) for dim, at in window.items() if dim in self.data.dims}
        with naming(self.path):
            try:
                part = self.data.variable.isel(index).compute(scheduler="synchronous")
            except RuntimeError as error:  # as the NetCDF library reports damage
                raise OSError(error) from error
            finally:
                if close := self.data.attrs.get("close"):
                    close()  # a file that stayed open could not be replaced
        if "expver" in part.dims:  # ERA5's two streams, of which one has a value
            part = part.reduce(np.fmax.reduce, "expver")
        precision = self.data.attrs.get("precision", np.result_type(part.dtype, np.float32))
        return part.set_dims(self.dims).to_numpy().astype(precision, copy=False)

    def cleaned(self, values: Array) -> Array:
        """The values with traces as zero and fills missing."""
        request, attrs = self.request, self.data.attrs
        if request.trace is not None:
            values = np.where(np.isclose(values, request.trace, 2e-7, 0), 0, values)
        if request.missing is not None:
            values = np.where(np.isclose(values, request.missing, 2e-7, 0), np.nan, values)
        candidates = [*FILLS, *attrs.get("suspects", ())]
        declared = attrs.get("declared", [])
        if not (suspect := among(values, [*candidates, *declared])).any():
            return values
        kind = request.quantity.name if request.quantity else meaning(str(self.data.name))
        bound = -999.5 if kind in ("", "other", "helper") else 0
        fills = [*declared, *(code for code in FILLS if code < bound)]
        if not among(seen := values[suspect], fills).all():
            if self._fills is None:
                whole = is_small(self.data)
                sample = take_sample(self.data, self.dims, self.stored)
                sample = attrs.get("evidence", sample).ravel()
                self._fills = find_fills(sample, candidates, whole, kind == "precipitation")
            fills += self._fills
        suspect[suspect] = is_fill = among(seen, fills)
        self.met |= {f"{fill:g}" for fill in pd.unique(seen[is_fill])[:5] if fill not in declared}
        return np.where(suspect, np.nan, values)


class Record:
    """Files as one array, with sorted, distinct stamps on its first axis."""

    def __init__(self, files: Mapping[Path, xr.DataArray], request: Request) -> None:
        first, *others = runs = _on_common_axes(list(files.values()))
        labels = {*first.dims, *({"time", "issue", "lead"} & {*first.coords})}
        self.dims = dims = [dim for dim in ORDER if dim in labels]
        self.pieces = [Piece(*pair, dims, request) for pair in zip(files, runs, strict=True)]
        for piece, other in zip(self.pieces[1:], others, strict=True):
            check_alike(self.pieces[0].path, first, piece.path, other, dims)
        lengths = [run.sizes.get(dims[0], 1) for run in runs]
        if not sum(lengths):
            raise GridcastError("Its time axis is empty. Download or write the file again.")
        self.owner = np.repeat(np.arange(len(runs)), lengths)
        self.position = np.concatenate([np.arange(length) for length in lengths])
        coords = {str(n): c.variable for n, c in first.coords.items() if {*c.dims} <= {*dims[1:]}}
        coords |= {dim: coords[dim].set_dims(dim) for dim in dims[1:] if dim in coords}
        if request.static:
            coords[dims[0]] = first[dims[0]].variable
        else:
            moments = self._sorted_stamps(runs, request)
            coords[dims[0]] = xr.Variable(dims[0], moments, first[dims[0]].attrs)
        shape = (sum(lengths), *(first.sizes.get(dim, 1) for dim in dims[1:]))
        for dim, size in zip(dims, shape, strict=True):
            coords[f"{dim}_at"] = xr.Variable(dim, np.arange(size))
        empty = np.empty if "in_memory" in first.attrs else partial(dask.array.empty, chunks=-1)
        self.frame = xr.DataArray(empty(shape), coords, dims, first.name, first.attrs)
        """The labels without the values. Whatever is cut from it knows its `window`."""
        self.frame.attrs["files"] = len(runs)

    def _sorted_stamps(self, runs: list[xr.DataArray], request: Request) -> Array:
        axis = self.dims[0]
        if all(axis in run.coords for run in runs):
            if request.start and not runs[0][axis].attrs.get("started"):
                raise GridcastError("`start` is for files without dates, and this has them.")
            moments = np.concatenate([np.atleast_1d(run[axis]) for run in runs])
            if all(parts := [run[axis].attrs.get("part", 0) for run in runs]):
                # Files numbered within their month are its three dekads, or its six pentads.
                said = len(parts) <= 3 and "pentad" in str(self.pieces[0].path)
                moments += (
                    (np.array(parts) - 1) * (5 if max(parts) > 3 or said else 10) * stamps.DAY
                )
        elif request.start:
            moments = stamps.counted_from(request.start, np.arange(self.owner.size))
        else:
            raise GridcastError(
                f"Its {self.owner.size} steps have no dates. State the first, as in "
                '`start = "1981-01"` for months or `start = "1981-01-01"` for days.'
            )
        if (moments[1:] > moments[:-1]).all():
            return moments
        order = np.argsort(moments, kind="stable")
        moments, self.owner, self.position = moments[order], self.owner[order], self.position[order]
        if (repeats := np.flatnonzero(np.diff(moments) == 0)).size:
            names = (self.pieces[file].path.name for file in self.owner[repeats[0] :][:2])
            raise GridcastError(
                f"{stamps.stamp_label(moments[repeats[0]])} appears twice, in "
                f"{' and in '.join(dict.fromkeys(names))}. Keep one of them."
            )
        return moments

    def window(self, cut: xr.DataArray) -> Window:
        return {dim: np.atleast_1d(cut[f"{dim}_at"]) for dim in self.dims}

    def read(self, window: Window, clean: bool = True) -> Array:
        """The values in a window, along all of the record's axes."""
        owner, position = self.owner[window[self.dims[0]]], self.position[window[self.dims[0]]]
        parts = []
        for first, last in pairwise([0, *np.flatnonzero(np.diff(owner)) + 1, owner.size]):
            piece = self.pieces[owner[first]]
            values = piece.stored({**window, self.dims[0]: position[first:last]})
            parts.append(piece.cleaned(values) if clean else values)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def lazy(self, cut: xr.DataArray, breaks: Array) -> Any:
        """A dask array of a part of the frame, cut along time only at `breaks`."""
        window = self.window(cut)
        shape = tuple(at.size for at in window.values())
        dtype = self.pieces[0].data.attrs.get("precision", np.float32)
        chunks = _chunk_sizes(window, breaks, cut.attrs.get("steps_stored_together", 1))
        source = _Source(self, window, shape, np.dtype(dtype), len(shape))
        return dask.array.from_array(source, chunks, name=False, meta=np.empty(0, dtype)).squeeze(
            tuple(n for n, dim in enumerate(self.dims) if dim not in cut.dims)
        )


@dataclass(frozen=True)
class _Source:
    """A window of a record, as dask reads arrays."""

    record: Record
    window: Window
    shape: tuple[int, ...]
    dtype: np.dtype
    ndim: int

    def __getitem__(self, key: tuple[Any, ...]) -> Array:
        parts = {dim: at[k] for (dim, at), k in zip(self.window.items(), key, strict=True)}
        shape = [at.size for at in parts.values() if at.ndim]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        values = self.record.read({dim: np.atleast_1d(at) for dim, at in parts.items()})
        return values.reshape(shape).astype(self.dtype, copy=False)


def _chunk_sizes(window: Window, breaks: Array, together: int) -> tuple[Any, ...]:
    """Bands of whole rows, cut along time at `breaks`, and where longitudes jump in the file."""
    sizes: dict[str, Any] = {dim: 1 if dim == "level" else at.size for dim, at in window.items()}
    axis, values = next(iter(window)), int(np.prod(list(sizes.values())))
    steps = sizes[axis]
    if rows := next((dim for dim in ("lat", "y", "place") if dim in sizes and dim != axis), None):
        row_values = values // sizes[rows]
        # Days become months as they are read, so a band's size is counted in months.
        tallest = max(1, BAND_VALUES * steps // (row_values * breaks.size))
        sizes[rows] = -(-sizes[rows] // -(-sizes[rows] // tallest))
        values = row_values * sizes[rows]
    if "lon" in window:
        seam = np.flatnonzero(abs(np.diff(window["lon"])) > 1)[:1] + 1
        sizes["lon"] = tuple(np.diff([0, *seam, sizes["lon"]]).tolist())
    longest = max(1, min(together, BAND_VALUES * steps // values), CHUNK_VALUES * steps // values)
    starts = breaks[np.unique(breaks // longest, return_index=True)[1]]
    sizes[axis] = tuple(np.diff([*starts, steps]).tolist())
    return tuple(sizes.values())


def is_small(data: xr.DataArray) -> bool:
    """Whether all of it is cheap to read."""
    few = data.size <= SAMPLE_VALUES and data.attrs.get("files", 1) <= 24
    return few or bool(data.attrs.get("in_memory"))


def take_sample(
    data: xr.DataArray, dims: list[str], read: Callable[[Window], Array], run: int = 1
) -> Array:
    """All values, or a part that is cheap to read: stretches of `run` steps, or a few series."""
    whole = {dim: np.arange(data.sizes.get(dim, 1)) for dim in dims}
    axis, steps = dims[0], whole[dims[0]]
    if is_small(data):
        return read(whole).reshape(steps.size, -1)
    spread = np.arange(1, 13) * 0.618034 % 1  # the golden ratio never keeps to one season
    rows, columns = dims[-2:] if len(dims) > 2 else (dims[-1], dims[-1])
    if data.attrs.get("steps_stored_together", 1) > 24 and len(dims) > 2:
        # Each map of such a file is spread over all of it, so take patches over time.
        corners = np.c_[spread * whole[rows].size, np.arange(12) / 12 * whole[columns].size]
        patches = (
            {rows: whole[rows][y:][:4], columns: whole[columns][x:][:4]}
            for y, x in corners.astype(int)
        )
        parts = [read({**whole, axis: steps[:4000], **patch}) for patch in patches]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
    stride = int(np.sqrt(12 * run * data.size / steps.size / SAMPLE_VALUES)) + 1
    firsts = (spread[: 12 if stride < 4 else 4] * max(steps.size - run + 1, 1)).astype(int)
    thinned = {**whole, rows: whole[rows][::stride]} if len(dims) > 1 else whole
    parts = [read({**thinned, axis: steps[first : first + run]}) for first in np.unique(firsts)]
    return np.concatenate([part.reshape(len(part), -1)[:, ::stride] for part in parts])


def _on_common_axes(runs: list[xr.DataArray]) -> list[xr.DataArray]:
    """Hindcasts often have fewer members or leads than the forecast; what they lack is missing."""
    for dim in ("lead", "member"):
        if all(dim in run.dims and dim in run.coords for run in runs):
            every = np.unique(np.concatenate([run[dim] for run in runs]))
            runs = [
                r
                if len(r[dim]) == len(every)
                else r.assign_coords({dim: r[dim].to_numpy()}).reindex({dim: every})
                for r in runs
            ]
    return runs


def are_stations(tables: list[xr.DataArray]) -> bool:
    """Whether these are tables of different places, rather than periods of one record."""
    shapes = (("time",), ("time", "place"))
    if len(tables) < 2 or not all(t.attrs.get("in_memory") and t.dims in shapes for t in tables):
        return False
    if all("place" in table.dims for table in tables):
        return len({tuple(table["place"].to_numpy()) for table in tables}) > 1
    moments = np.concatenate([table["time"].to_numpy() for table in tables])
    return moments.size - np.unique(moments).size > min(map(len, tables)) / 2


def side_by_side(files: Mapping[Path, xr.DataArray]) -> xr.DataArray:
    """Monthly tables as one. A table of one place is named by its file."""
    tables = [
        t if "place" in t.dims else t.expand_dims(place=[path.stem], axis=1)
        for path, t in files.items()
    ]
    for path, table in zip(files, tables, strict=True):
        check_alike(next(iter(files)), tables[0], path, table, [])
    frames = pd.concat([table.to_pandas() for table in tables], axis=1, sort=True).T
    by_place = frames.groupby(level=0, sort=False)
    if not (clashes := by_place.count().stack().loc[lambda count: count > 1]).empty:
        place, month = clashes.index[0]
        raise GridcastError(f"{month:%Y-%m} at {place} appears in two files. Keep one of them.")
    values = by_place.first().T.asfreq("12MS" if tables[0].attrs.get("season_months") else "MS")
    coords: dict[str, Any] = {
        "time": values.index.to_numpy(),
        "place": values.columns.to_numpy(str),
    }
    for key in ("lat", "lon", "area"):
        if known := [
            t[key].broadcast_like(t["place"]).to_series() for t in tables if key in t.coords
        ]:
            coords[key] = "place", pd.concat(known).groupby(level=0).first().reindex(values.columns)
    return xr.DataArray(
        values.to_numpy(), coords, ("time", "place"), tables[0].name, tables[0].attrs
    )


def check_alike(
    first: Path, ours: xr.DataArray, other: Path, theirs: xr.DataArray, dims: list[str]
) -> None:
    def labels(data: xr.DataArray) -> dict[str, Any]:
        coords = data.coords.variables
        axes = [*dims[1:], *({"level"} & {*ours.coords} & {*theirs.coords})]
        return {
            "axes": [(dim, data.sizes[dim]) for dim in ORDER[3:] if dim in data.dims and dims],
            "variable": "" if data.attrs.get("plain") else data.name,
            **{key: data.attrs.get(key) for key in ("units", "season_months", "mapping")},
            **{f"`{dim}` values": coords[dim].to_numpy() for dim in axes if dim in coords},
            **{
                f"`{key}` values": at[0, :2].to_numpy() for key, at in coords.items() if at.ndim > 1
            },
        }

    others = labels(theirs)
    for key, value in labels(ours).items():
        if not isinstance(value, np.ndarray):
            alike, key = str(value) == str(others[key]), f"{key} ('{value}' and '{others[key]}')"
        elif value.dtype.kind == "f" and value.shape == np.shape(others.get(key, [])):
            alike = np.allclose(value, others[key], 0, 1e-4)
        else:
            alike = np.array_equal(value, others.get(key, []))
        if not alike:
            raise GridcastError(
                f"{first.name} and {other.name} differ in their {key}. "
                "Name only files of one record."
            )

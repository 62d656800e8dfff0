"""Putting the files of one record together, in order of time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.axes import ORDER
from gridcast.io.lazy import joined
from gridcast.io.request import Request


def join_files(files: Mapping[Path, xr.DataArray], request: Request) -> xr.DataArray:
    """One array with sorted, distinct stamps on its first axis, and the others in order."""
    pieces, names = list(files.values()), [path.name for path in files]
    if len(pieces) > 1 and _are_stations(pieces):
        pieces = [_side_by_side(files)]
    if all("lead" in piece.dims for piece in pieces):
        pieces = _on_common_axes(pieces)
    first = pieces[0]
    dims = [dim for dim in ORDER if dim in first.dims]
    axis = dims[0]
    for name, piece in zip(names[1:], pieces[1:], strict=False):
        if difference := _difference(first, piece, dims):
            raise _mismatch(names[0], name, difference)
    owner = np.repeat(np.arange(len(pieces)), [piece.sizes[axis] for piece in pieces])
    if not owner.size:
        raise GridcastError("Its time axis is empty. Download or write the file again.")
    if all(axis in piece.coords for piece in pieces):
        if request.start and not first[axis].attrs.get("started"):
            raise GridcastError("`start` is for files without dates, and this has them.")
        moments = np.concatenate([piece[axis].to_numpy() for piece in pieces])
    elif request.start:
        moments = stamps.counted_from(request.start, np.arange(owner.size))
    else:
        raise GridcastError(
            f"Its {owner.size} steps have no dates. State the first, as in "
            '`start = "1981-01"` for months or `start = "1981-01-01"` for days.'
        )
    order = np.argsort(moments, kind="stable")
    if (repeats := np.flatnonzero(np.diff(moments[order]) == 0)).size:
        pair = order[repeats[0] : repeats[0] + 2]
        where = " and in ".join(dict.fromkeys(names[file] for file in owner[pair]))
        raise GridcastError(
            f"{stamps.stamp_label(moments[pair[0]])} appears twice, in {where}. Keep one of them."
        )
    coords = {
        name: value.variable
        for name, value in first.coords.items()
        if set(value.dims) <= set(dims[1:])
    }
    coords[axis] = xr.Variable(axis, moments[order], first[axis].attrs)
    if first.attrs.get("in_memory") and len(pieces) == 1 and (np.diff(order) == 1).all():
        values = first.variable.transpose(*dims)
    else:
        values = joined([piece.variable for piece in pieces], dims, order)
    return xr.DataArray(values, coords, name=first.name).assign_attrs(first.attrs)


def _on_common_axes(runs: list[xr.DataArray]) -> list[xr.DataArray]:
    """Hindcasts often have fewer members or leads than the forecast; what they lack is missing."""
    for dim in ("lead", "member"):
        if all(dim in run.dims for run in runs):
            every = np.unique(np.concatenate([run[dim] for run in runs]))
            runs = [
                run if len(run[dim]) == len(every) else run.reindex({dim: every}) for run in runs
            ]
    return runs


def _are_stations(pieces: list[xr.DataArray]) -> bool:
    """Whether these are tables of different places, rather than periods of one record."""
    if not all(
        p.attrs.get("in_memory") and p.dims in (("time",), ("time", "place")) for p in pieces
    ):
        return False
    if all("place" in piece.dims for piece in pieces):
        return len({tuple(piece["place"].to_numpy()) for piece in pieces}) > 1
    moments = np.concatenate([piece["time"].to_numpy() for piece in pieces])
    return moments.size - np.unique(moments).size > min(map(len, pieces)) / 2


def _side_by_side(files: Mapping[Path, xr.DataArray]) -> xr.DataArray:
    """Tables as one, with every place at every time. A table of one place is named by its file."""
    tables = {
        path.name: piece if "place" in piece.dims else piece.expand_dims(place=[path.stem], axis=1)
        for path, piece in files.items()
    }
    (first_name, first), *_ = tables.items()
    times = np.unique(np.concatenate([table["time"] for table in tables.values()]))
    places = pd.Index(np.concatenate([table["place"] for table in tables.values()])).unique()
    values = np.full((times.size, places.size), np.nan)
    coords = {name: np.full(places.size, np.nan) for name in ("lat", "lon", "area")}
    for name, table in tables.items():
        if difference := _difference(first, table, []):
            raise _mismatch(first_name, name, difference)
        if (table["time"] % stamps.MONTH).any() != (times % stamps.MONTH).any():
            raise GridcastError(f"{name} is monthly and other files are daily. Use one kind.")
        columns = places.get_indexer(table["place"].to_numpy())
        slots = np.ix_(np.searchsorted(times, table["time"]), columns)
        if (clashes := np.argwhere(~np.isnan(values[slots] + table.to_numpy()))).size:
            step, place = clashes[0]
            raise GridcastError(
                f"{stamps.stamp_label(table['time'][step].item())} at {places[columns[place]]} "
                f"appears twice, once in {name}. Keep one of them."
            )
        values[slots] = np.fmax(values[slots], table.to_numpy())
        for key in coords.keys() & table.coords.keys():
            coords[key][columns] = table[key].to_numpy()
    known = {key: ("place", value) for key, value in coords.items() if np.isfinite(value).any()}
    axes = {"time": ("time", times, first["time"].attrs), "place": places.to_numpy(str), **known}
    return xr.DataArray(values, axes, ("time", "place"), first.name, first.attrs)


def _mismatch(first: str, other: str, difference: str) -> GridcastError:
    return GridcastError(
        f"{first} and {other} differ in their {difference}. Name only files of one record."
    )


def _difference(first: xr.DataArray, other: xr.DataArray, dims: list[str]) -> str | None:
    if {*first.dims} - {"expver"} != {*other.dims} - {"expver"}:
        return "axes"
    if first.name != other.name and not first.attrs.get("plain"):
        return f"variable ('{first.name}' and '{other.name}')"
    for attribute in ("units", "season_months"):
        ours, theirs = first.attrs.get(attribute), other.attrs.get(attribute)
        if ours != theirs:
            return f"{attribute} ('{ours}' and '{theirs}')"
    for name in dict.fromkeys([*dims[1:], *({"level"} & {*first.coords} & {*other.coords})]):
        ours, theirs = first[name].to_numpy(), other[name].to_numpy()
        if ours.shape != theirs.shape or not (
            np.allclose(ours, theirs, 0, 1e-4) if ours.dtype.kind == "f" else (ours == theirs).all()
        ):
            return f"`{name}` values"
    return None

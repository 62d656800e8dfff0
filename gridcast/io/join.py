"""Putting the files of one record together, in order of time."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.axes import ORDER
from gridcast.io.lazy import joined
from gridcast.io.request import Request


def join_files(files: Mapping[Path, xr.DataArray], request: Request) -> xr.DataArray:
    """One array with sorted, distinct stamps on its first axis, and the others in order."""
    pieces, names = list(files.values()), [path.name for path in files]
    first = pieces[0]
    dims = [dim for dim in ORDER if dim in first.dims]
    axis = dims[0]
    for name, piece in zip(names[1:], pieces[1:], strict=True):
        if difference := _difference(first, piece, dims):
            raise GridcastError(
                f"{names[0]} and {name} differ in their {difference}. "
                "Name only files of one record."
            )
    owner = np.repeat(np.arange(len(pieces)), [piece.sizes[axis] for piece in pieces])
    if not owner.size:
        raise GridcastError("Its time axis is empty. Download or write the file again.")
    if all(axis in piece.coords for piece in pieces):
        if request.start:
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
    values = joined([piece.variable for piece in pieces], dims, order)
    return xr.DataArray(values, coords, name=first.name).assign_attrs(first.attrs)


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

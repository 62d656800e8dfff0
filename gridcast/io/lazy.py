"""Arrays that stay on disk: reading by slices, joining files, and cutting into dask chunks."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from gridcast.conventions import Array

Key = tuple[slice, ...]

CHUNK_VALUES = 4_000_000
BAND_VALUES = 32_000_000
"""The most values in a band of rows over all time. Compressed maps are unpacked whole for each
band, so bands are as tall as memory allows and are cut into chunks along time."""


class _Slices(BackendArray):
    def __init__(self, read: Callable[[Key], Array], shape: Sequence[int], dtype: Any) -> None:
        self.read, self.shape, self.dtype = read, tuple(shape), np.dtype(dtype)

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self._read
        )

    def _read(self, key: tuple[Any, ...]) -> Array:
        slices = tuple(k if isinstance(k, slice) else slice(k, k + 1) for k in key)
        values = np.asarray(self.read(slices), dtype=self.dtype)
        return values[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]


def deferred(
    dims: Sequence[Any], shape: Sequence[int], read: Callable[[Key], Array], dtype: Any = np.float32
) -> xr.Variable:
    """A variable that calls `read` with a slice for each axis when values are needed.

    `read` travels to dask's workers, so it must pickle: use a partial of a plain function.
    """
    return xr.Variable(dims, indexing.LazilyIndexedArray(_Slices(read, shape, dtype)))


def with_leading_axis(variable: xr.Variable, name: str) -> xr.Variable:
    """The variable with a new first axis of length one, still unread."""
    read = partial(_read_with_leading_axis, variable)
    return deferred((name, *variable.dims), (1, *variable.shape), read, variable.dtype)


def _read_with_leading_axis(variable: xr.Variable, key: Key) -> Array:
    return variable[key[1:]].to_numpy()[None][key[0]]


def joined(pieces: Sequence[xr.Variable], dims: Sequence[str], order: Array) -> xr.Variable:
    """Pieces laid end to end along dims[0], put in `order`, and transposed to `dims`.

    An axis not in `dims` holds alternatives, of which one has a value (ERA5's `expver`).
    """
    lengths = [piece.sizes[dims[0]] for piece in pieces]
    owner = np.repeat(np.arange(len(pieces)), lengths)[order]
    position = np.concatenate([np.arange(length) for length in lengths])[order]
    shape = (order.size, *(pieces[0].sizes[dim] for dim in dims[1:]))
    read = partial(_read_joined, tuple(pieces), tuple(dims), owner, position)
    return deferred(dims, shape, read, np.result_type(*(piece.dtype for piece in pieces)))


def _read_joined(
    pieces: Sequence[xr.Variable], dims: Sequence[str], owner: Array, position: Array, key: Key
) -> Array:
    owner, position = owner[key[0]], position[key[0]]
    window = dict(zip(dims[1:], key[1:], strict=True))
    if not owner.size:
        return pieces[0].isel({dims[0]: slice(0), **window}).compute().transpose(*dims).to_numpy()
    parts = []
    for first, last in pairwise([0, *np.flatnonzero(np.diff(owner)) + 1, owner.size]):
        part = pieces[owner[first]].isel({dims[0]: position[first:last], **window})
        values = part.compute().transpose(*dims, ...).to_numpy()
        while values.ndim > len(dims):
            values = np.fmax.reduce(values, axis=-1)
        parts.append(values)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def chunk_sizes(data: xr.DataArray, breaks: Array, seam: Array) -> dict[Any, Any]:
    """Bands of whole rows, cut along time only at `breaks` and along longitude at the `seam`."""
    sizes: dict[Any, Any] = dict.fromkeys(data.dims, -1)
    values = data.size
    if "level" in data.dims:
        sizes["level"], values = 1, values // data.sizes["level"]
    if "lon" in data.dims:
        sizes["lon"] = tuple(np.diff([0, *seam, data.sizes["lon"]]).tolist())
    steps = data.shape[0]
    if rows := next((dim for dim in ("lat", "place") if dim in data.dims), None):
        row_values = values // data.sizes[rows]
        # Days become months as they are read, so a band's size is counted in months.
        tallest = max(1, BAND_VALUES * steps // (row_values * breaks.size))
        sizes[rows] = -(-data.sizes[rows] // -(-data.sizes[rows] // tallest))
        values = row_values * sizes[rows]
    together = min(data.attrs.get("steps_stored_together", 1), BAND_VALUES * steps // values)
    longest = max(1, together, CHUNK_VALUES * steps // values)
    starts = breaks[np.unique(breaks // longest, return_index=True)[1]]
    sizes[data.dims[0]] = tuple(np.diff([*starts, steps]).tolist())
    return sizes

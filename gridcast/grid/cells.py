"""Mapping a function of bare arrays over the cells of labelled, possibly lazy, data."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from gridcast.conventions import Array

CHUNK_VALUES = 2**22
"""Lazy input is cut so that one chunk of one array holds about this many values at most."""


def cell_dims(inputs: Sequence[tuple[xr.DataArray, Sequence[str]]]) -> list[Hashable]:
    """The dimensions that are no input's core, with <space> last."""
    dims = dict.fromkeys(dim for data, core in inputs for dim in data.dims if dim not in core)
    space = [dim for dim in ("lat", "lon", "place") if dim in dims]
    return [*(dim for dim in dims if dim not in space), *space]


def map_cells(
    function: Callable[..., Array],
    inputs: Sequence[tuple[xr.DataArray, Sequence[str]]],
    sizes: Mapping[str, int],
    dtype: DTypeLike,
    keep: Sequence[str] = (),
) -> xr.DataArray:
    """Apply `function` to every cell, chunk by chunk if any input is lazy.

    Each input comes with its core dimensions, such as ["time"]. Its other dimensions are cells:
    they are broadcast between the inputs, which must already be aligned. `function` receives one
    array (*core, cell) for each input, which it must not change, and returns (*sizes, cell).
    The result has the dimensions (*sizes, <space>), the cells' coordinates, and the first
    input's coordinates along the core dimensions named in `keep`.
    """
    cells = {dim: n for data, core in inputs for dim, n in data.sizes.items() if dim not in core}
    dims = cell_dims(inputs)
    variables = [
        data.variable.set_dims({dim: cells.get(dim) or data.sizes[dim] for dim in (*core, *dims)})
        for data, core in inputs
    ]

    def on_block(*blocks: Array) -> Array:
        shape = blocks[0].shape[len(inputs[0][1]) :]
        flat = (
            block.reshape(*block.shape[: len(core)], math.prod(shape))
            for block, (_, core) in zip(blocks, inputs, strict=True)
        )
        return function(*flat).astype(dtype, copy=False).reshape((*sizes.values(), *shape))

    if any(variable.chunks is not None for variable in variables):
        values = _map_blocks(on_block, variables, dims, sizes, dtype)
    else:
        values = on_block(*(variable.to_numpy() for variable in variables))
    coords = {
        name: coord
        for data, _ in reversed(inputs)
        for name, coord in data.coords.variables.items()
        if set(coord.dims) <= {*dims, *keep} and (name in keep or name not in sizes)
    }
    indexes = {
        name: index
        for data, _ in reversed(inputs)
        for name, index in data.xindexes.items()
        if name in coords
    }
    return xr.DataArray(values, xr.Coordinates(coords, indexes), (*sizes, *dims))


def _map_blocks(
    on_block: Callable[..., Array],
    variables: Sequence[xr.Variable],
    dims: Sequence[Hashable],
    sizes: Mapping[str, int],
    dtype: DTypeLike,
) -> Any:
    import dask.array  # kept out of eager calls

    lazy = next(variable for variable in variables if variable.chunks is not None)
    cores = [[dim for dim in variable.dims if dim not in dims] for variable in variables]
    depth = max(math.prod(v.shape[: len(core)]) for v, core in zip(variables, cores, strict=True))
    room = max(CHUNK_VALUES // max(depth, math.prod(sizes.values())), 1)
    # Chunks are only ever split along space, the slowest dimension first.
    chunks = {}
    for dim in reversed(dims):
        own = lazy.chunksizes[dim]
        chunks[dim] = tuple(min(room, n - start) for n in own for start in range(0, n, room))
        room = max(room // max(chunks[dim]), 1)
    arguments = []
    for number, (variable, core) in enumerate(zip(variables, cores, strict=True)):
        blocks = variable.chunk(chunks | dict.fromkeys(core, -1)).data
        arguments += [blocks, (*(f"{dim} {number}" for dim in core), *dims)]
    return dask.array.blockwise(
        on_block,
        (*sizes, *dims),
        *arguments,
        new_axes=dict(sizes),
        concatenate=True,
        meta=np.empty((0,) * (len(sizes) + len(dims)), dtype),
    )

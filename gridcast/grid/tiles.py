"""Tiles of a fixed size, so that results never depend on the input's chunks, and their tasks."""

import itertools
import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from gridcast.conventions import Array, space_dims

_COUNTDOWN = itertools.count(16**12 - 1, -1)


@dataclass(frozen=True)
class Tile:
    """A rectangle of a grid, or a run of places."""

    window: dict[str, slice]
    grid: tuple[int, ...]
    chunk: tuple[int, ...]
    """The shape of a whole tile, which one at the grid's edge falls short of."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window.values())

    @property
    def cells(self) -> Array:
        """The positions, ascending, of the tile's cells in the flattened grid."""
        axes = np.ix_(*(np.arange(part.start, part.stop) for part in self.window.values()))
        return np.ravel_multi_index(axes, self.grid).ravel()

    def positions(self, cells: Array | None = None) -> Array:
        """Where the tile's cells, or some of them, lie in a flattened whole tile."""
        every = np.arange(math.prod(self.chunk)).reshape(self.chunk)[tuple(map(slice, self.shape))]
        return every.ravel() if cells is None else every.ravel()[np.searchsorted(self.cells, cells)]

    def spread(self, values: Array, cells: Array, fill: Any = np.nan) -> Array:
        """Values (..., cell) of some of the tile's cells, laid out on the tile."""
        whole = np.full((*values.shape[:-1], math.prod(self.shape)), fill, values.dtype)
        whole[..., np.searchsorted(self.cells, cells)] = values
        return whole.reshape(*values.shape[:-1], *self.shape)


@dataclass(frozen=True)
class Tiling:
    sizes: dict[str, int]
    chunks: dict[str, int]
    """Cells along each axis of a whole tile."""

    @classmethod
    def of(cls, data: xr.Dataset | xr.DataArray, cells: int) -> Self:
        """Tiles of at most about `cells` cells, and as equal as can be."""
        sizes = {dim: data.sizes[dim] for dim in space_dims(data)}
        side = round(cells ** (1 / len(sizes)))
        return cls(sizes, {dim: math.ceil(n / math.ceil(n / side)) for dim, n in sizes.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.values())

    @property
    def layout(self) -> tuple[int, ...]:
        """The number of tiles along each axis."""
        return tuple(math.ceil(size / self.chunks[dim]) for dim, size in self.sizes.items())

    @property
    def tiles(self) -> list[Tile]:
        """Every tile, row by row."""
        parts = [
            [slice(start, min(start + side, size)) for start in range(0, size, side)]
            for size, side in zip(self.sizes.values(), self.chunks.values(), strict=True)
        ]
        return [
            Tile(
                dict(zip(self.sizes, window, strict=True)), self.shape, tuple(self.chunks.values())
            )
            for window in itertools.product(*parts)
        ]


def space_coordinates(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Just the coordinates that describe the cells."""
    dims = set(space_dims(data))
    own = {name: c.variable for name, c in data.coords.items() if c.dims and set(c.dims) <= dims}
    return xr.Dataset(coords=own).compute()


def with_places(observations: xr.Dataset, name: str) -> xr.Dataset:
    """A lone series as one place."""
    if space_dims(observations):
        return observations
    located = {
        axis: ("place", [observations[axis].item()])
        for axis in ("lat", "lon")
        if axis in observations.coords
    }
    lone = observations.drop_vars([*located, "place"], errors="ignore")
    return lone.expand_dims(place=[name]).assign_coords(located)


def blank_map(data: xr.Dataset) -> xr.DataArray:
    sizes = {dim: data.sizes[dim] for dim in space_dims(data)}
    blank = np.broadcast_to(np.float32(0), tuple(sizes.values()))
    return xr.DataArray(blank, space_coordinates(data).coords, list(sizes))


class _Call:
    """A function and its settled arguments. Not a dataclass, which dask would take apart."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any], gaps: list[int]) -> None:
        self.function, self.arguments, self.gaps = function, arguments, gaps
        self.__name__ = getattr(function, "__name__", "call")

    def __call__(self, *computed: Any) -> Any:
        filled = dict(enumerate(self.arguments)) | dict(zip(self.gaps, computed, strict=True))
        return self.function(*filled.values())


def is_lazy(argument: Any) -> bool:
    return any(map(dask.is_dask_collection, argument if isinstance(argument, list) else [argument]))


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call. Arguments that are dask collections, or lists of them, are computed first."""
    gaps = [position for position, argument in enumerate(arguments) if is_lazy(argument)]
    settled = [None if position in gaps else one for position, one in enumerate(arguments)]
    bound = _Call(function, settled, gaps)
    call = dask.delayed(bound, pure=False, traverse=False)
    # Dask breaks ties by key, last first. Tasks that were made together read the same things.
    key = f"{bound.__name__}-{next(_COUNTDOWN):012x}{uuid.uuid4().hex[:16]}"
    return call(*(arguments[position] for position in gaps), dask_key_name=key)

"""Cutting a grid into tiles of a fixed size, so that results never depend on the input's chunks."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from gridcast.conventions import Array, space_dims


@dataclass(frozen=True)
class Tile:
    """A rectangle of a grid, or a run of places."""

    window: dict[str, slice]
    grid: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window.values())

    @property
    def cells(self) -> Array:
        """The positions, ascending, of the tile's cells in the flattened grid."""
        axes = np.ix_(*(np.arange(part.start, part.stop) for part in self.window.values()))
        return np.ravel_multi_index(axes, self.grid).ravel()

    def spread(self, values: Array, cells: Array, fill: float = np.nan) -> Array:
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
            Tile(dict(zip(self.sizes, window, strict=True)), tuple(self.sizes.values()))
            for window in itertools.product(*parts)
        ]


def space_coordinates(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Just the coordinates that describe the cells."""
    dims = set(space_dims(data))
    own = {name: c.variable for name, c in data.coords.items() if c.dims and set(c.dims) <= dims}
    return xr.Dataset(coords=own).compute()

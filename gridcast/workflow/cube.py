"""A plain copy of the observations, from which any tile reads quickly.

Source files are usually compressed a month at a time, so reading each tile from them would unpack
the whole record again for every tile.
"""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import dask.array
import numpy as np
import xarray as xr

from gridcast.conventions import Array, space_dims
from gridcast.grid.tiles import Tile
from gridcast.io.atomic import atomic
from gridcast.progress import progress

_VALUES_AT_ONCE = 2**22


class _Target:
    """An array on disk that is mapped only while a part is written, so it holds no memory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __setitem__(self, where: tuple[slice, ...], values: Array) -> None:
        np.load(self.path, mmap_mode="r+")[where] = values


def _copy(values: xr.DataArray, path: Path) -> None:
    with atomic(path) as partial:
        # Written out, not sparse: a full disk is then an error here, and no crash in the map.
        with partial.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(len(values)):
                file.write(bytes(4 * values[0].size))
        source = values.data if values.chunks else values.chunk(time=120).data
        dask.array.store(source, _Target(partial), lock=False, scheduler="threads")  # type: ignore[arg-type]


@dataclass(frozen=True)
class Cube:
    folder: Path
    frame: xr.Dataset
    """The coordinates, attributes and any variables without time."""
    attrs: dict[str, dict[str, str]]
    """Those of each variable that is on disk."""

    @classmethod
    def of(cls, observations: xr.Dataset, home: Path, key: str) -> Self:
        """Copy the observations into `home`, unless an earlier run left them there under `key`."""
        folder, dims = home / key, ("time", *space_dims(observations))
        monthly = [str(name) for name, values in observations.items() if "time" in values.dims]
        for other in set(home.glob("*")) - {folder}:
            shutil.rmtree(other)
        if missing := [name for name in monthly if not (folder / f"{name}.npy").exists()]:
            with progress("Reading the observations", len(missing)) as advance:
                for name in missing:
                    _copy(observations[name].transpose(*dims), folder / f"{name}.npy")
                    advance()
        frame = observations.drop_vars(monthly).compute(scheduler="threads")
        return cls(folder, frame, {name: dict(observations[name].attrs) for name in monthly})

    def within(self, tile: Tile) -> Self:
        """What a task needs in order to read one tile."""
        return replace(self, frame=self.frame.isel(tile.window))

    def read(self, tile: Tile) -> xr.Dataset:
        """The observations of the tile that `within` was given."""
        dims, where = ("time", *tile.window), (slice(None), *tile.window.values())
        variables = {}
        for name, attrs in self.attrs.items():
            parts = [np.array(months[where]) for months in self.slabs(name)]
            variables[name] = (dims, np.concatenate(parts), attrs)
        return self.frame.assign(variables)

    def slabs(self, name: str) -> Iterator[Array]:
        """One variable a few months at a time, each mapped afresh so that memory stays flat."""
        path = self.folder / f"{name}.npy"
        shape = np.load(path, mmap_mode="r").shape
        step = max(_VALUES_AT_ONCE // math.prod(shape[1:]), 1)
        for start in range(0, shape[0], step):
            yield np.load(path, mmap_mode="r")[start : start + step]

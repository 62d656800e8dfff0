"""NetCDF files put together from chunks that tasks have already compressed.

The library would compress every chunk in the one process that writes, and slowly. The files are
ordinary NetCDF-4, shuffled and deflated, so any tool reads them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

import h5py
import netCDF4
import numpy as np
import xarray as xr
from isal import isal_zlib

from gridcast.conventions import Array, Arrays
from gridcast.grid.tiles import Tile
from gridcast.io.results import disk_errors, write_netcdf
from gridcast.kernels.shuffle import shuffle_into

Precision = Literal["exact", "fine", "chance"]
"""How floats are kept: as they are, to the nearest 2^-16, or from 0 to 1 in two bytes."""

_CHANCE_STEPS = 65_534
_CHANCE_SCALE = np.float32(1 / _CHANCE_STEPS)
_FINE_STEPS = np.float32(2**16)
_CHUNKS_AT_ONCE = 128


@dataclass(frozen=True)
class Part:
    """Some chunks of one variable."""

    dims: tuple[str, ...]
    chunk: Array
    dtype: str
    attrs: Arrays
    starts: Array
    """(chunk, dim): where each begins in the variable."""
    edges: Array
    """Where each begins and ends in `data`."""
    data: Array


Parts = dict[str, Part]


@dataclass(frozen=True)
class Chunks:
    """Parts, as a value that a store can hold."""

    parts: Parts


def as_stored(chances: Array) -> Array:
    """Probabilities as they will be read back."""
    return np.rint(chances * np.float32(_CHANCE_STEPS)) * _CHANCE_SCALE


def _coded(values: Array, precision: Precision) -> tuple[Array, dict[str, Any]]:
    if precision == "chance":
        steps = np.fmin(np.rint(values * np.float32(_CHANCE_STEPS)), _CHANCE_STEPS + 1)
        return steps.astype(np.uint16), {
            "_FillValue": np.uint16(_CHANCE_STEPS + 1),
            "scale_factor": _CHANCE_SCALE,
        }
    if precision == "fine":
        values = np.rint(values.astype(np.float32) * _FINE_STEPS) / _FINE_STEPS
    if values.dtype == bool:
        return values.view(np.int8), {"dtype": "bool"}  # xarray's way of reading it back
    return values, {"_FillValue": values.dtype.type("nan")} if values.dtype.kind == "f" else {}


@dataclass(frozen=True)
class Packer:
    """Packs arrays (..., cell) of some cells of a tile, each chunk of which spans the tile."""

    tile: Tile = field(default_factory=lambda: Tile({}, (), ()))
    cells: Array | None = None
    """By default all of the tile's. Without a tile, arrays have no axis of cells."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """A chunk's length along other axes; by default the whole."""

    def __call__(
        self,
        values: Array,
        dims: Sequence[str],
        attrs: Mapping[Any, Any],
        precision: Precision = "exact",
    ) -> Part:
        codes, coding = _coded(values if self.tile.window else values[..., None], precision)
        shape, positions = codes.shape[:-1], self.tile.positions(self.cells)
        chunk = [max(min(self.sizes.get(dim, n), n), 1) for dim, n in zip(dims, shape, strict=True)]
        blank = np.array([coding.get("_FillValue", 0)], codes.dtype).view(np.uint8)
        out = np.empty((codes.itemsize, math.prod(chunk), math.prod(self.tile.chunk)), np.uint8)
        out[:] = blank[:, None, None]
        starts, found = [], []
        for place in np.ndindex(*(-(-n // size) for n, size in zip(shape, chunk, strict=True))):
            start = np.multiply(place, chunk).astype(int)
            own = codes[tuple(map(slice, start, start + chunk))]
            if own.shape[:-1] != tuple(chunk):
                short = [(0, size - n) for size, n in zip(chunk, own.shape, strict=False)]
                own = np.pad(own, [*short, (0, 0)], constant_values=blank.view(codes.dtype))
            rows = np.ascontiguousarray(own).reshape(len(out[0]), -1, 1).view(np.uint8)
            shuffle_into(rows, positions, out)
            starts.append([*start, *(one.start for one in self.tile.window.values())])
            found.append(isal_zlib.compress(out, 1))
        described = {name: np.asarray(value) for name, value in {**attrs, **coding}.items()}
        whole = (*dims, *self.tile.window), np.array([*chunk, *self.tile.chunk])
        return Part(*whole, codes.dtype.str, described, *_joined(starts, found))

    def variable(
        self, one: xr.Variable, labels: Mapping[str, object], precision: Precision = "exact"
    ) -> Part:
        """A variable whose last axes are the tile's."""
        dims, values = one.dims[: one.ndim - len(self.tile.window)], one.to_numpy()
        values = values.astype("f4", copy=False) if values.dtype.kind == "f" else values
        flat = values.reshape(*values.shape[: len(dims)], -1) if self.tile.window else values
        return self(flat, list(map(str, dims)), {**one.attrs, **labels}, precision)


def _joined(starts: Sequence[Sequence[int]], chunks: Sequence[bytes]) -> tuple[Array, Array, Array]:
    edges = np.cumsum([0, *map(len, chunks)])
    return np.array(starts, int), edges, np.frombuffer(b"".join(chunks), np.uint8)


def stored_parts(path: Path, at: Mapping[str, int], group: str = "/") -> Iterator[Parts]:
    """The chunks that lie `at` these positions, of the variables that have those axes.

    They come as if they began at 0 there, and are never unpacked.
    """
    with netCDF4.Dataset(path) as file:
        variables = {
            name: (
                one.dimensions,
                one.dtype.str,
                {key: np.asarray(v) for key, v in one.__dict__.items()},
            )
            for name, one in (file if group == "/" else file[group]).variables.items()
            if set(at) <= set(one.dimensions) and one.filters()["zlib"]
        }
    with h5py.File(path) as file:
        wanted = {
            name: _places(file[group][name], dims, at) for name, (dims, *_) in variables.items()
        }
        for first in range(0, max(1, *map(len, wanted.values())), _CHUNKS_AT_ONCE):
            parts = {}
            for name, (dims, dtype, attrs) in variables.items():
                variable, own = file[group][name], wanted[name][first : first + _CHUNKS_AT_ONCE]
                chunks = [variable.id.read_direct_chunk(place)[1] for place in own]
                starts = [
                    [0 if dim in at else n for dim, n in zip(dims, one, strict=True)] for one in own
                ]
                parts[name] = Part(
                    dims, np.array(variable.chunks), dtype, attrs, *_joined(starts, chunks)
                )
            yield parts


def _places(variable: Any, dims: tuple[str, ...], at: Mapping[str, int]) -> list[tuple[int, ...]]:
    places: list[tuple[int, ...]] = []
    variable.id.chunk_iter(lambda chunk: places.append(chunk.chunk_offset))
    return [one for one in places if all(one[dims.index(dim)] == n for dim, n in at.items())]


class PackedFile:
    """A file that starts with the coordinates and attributes of `header`. Use it in a `with`."""

    def __init__(self, path: Path, header: xr.Dataset) -> None:
        write_netcdf(header, path)
        self._path, self._sizes, self._known = path, dict(header.sizes), set[str]()
        self._labels = " ".join(str(name) for name in header.coords if name not in header.dims)
        self._raw: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._raw is not None:
            self._raw, raw = None, self._raw
            raw.close()

    @contextmanager
    def netcdf(self) -> Iterator[Any]:
        """The file as netCDF4 opens it, for whatever is not a chunk."""
        self.__exit__()
        with disk_errors(self._path), netCDF4.Dataset(self._path, "a") as file:
            yield file

    def add(self, parts: Parts, at: Mapping[str, int] | None = None, group: str = "/") -> None:
        """Write chunks, moved `at` some axes. What never arrives is blank."""
        if new := {
            name: part for name, part in parts.items() if f"{group}/{name}" not in self._known
        }:
            with self.netcdf() as file:
                for name, part in new.items():
                    self._create(file if group == "/" else file[group], name, part)
                    self._known.add(f"{group}/{name}")
        self._raw = self._raw or h5py.File(self._path, "r+")
        for name, part in new.items():
            if "_FillValue" not in part.attrs:  # 0 fills the gaps, but does not mean missing
                del self._raw[group][name].attrs["_FillValue"]
        for name, part in parts.items():
            variable, shift = self._raw[group][name].id, [(at or {}).get(d, 0) for d in part.dims]
            for start, (first, last) in zip(part.starts, pairwise(part.edges), strict=True):
                variable.write_direct_chunk(tuple(start + shift), part.data[first:last])

    def _create(self, group: Any, name: str, part: Part) -> None:
        for dim, size in zip(part.dims, part.chunk, strict=True):
            if dim not in group.dimensions:
                group.createDimension(dim, self._sizes.get(dim, size * bool(len(part.starts))))
        attrs = {
            key: one.item() if one.dtype.kind == "U" else one for key, one in part.attrs.items()
        }
        fill = attrs.pop("_FillValue", 0)
        variable = group.createVariable(
            name,
            part.dtype,
            part.dims,
            zlib=True,
            complevel=1,
            chunksizes=part.chunk,
            fill_value=fill,
        )
        on_places = {"coordinates": self._labels} if self._labels and "place" in part.dims else {}
        variable.setncatts(attrs | on_places)

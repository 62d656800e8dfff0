"""A study's work on disk, each piece named by a hash of all that went into it."""

import hashlib
import math
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args, get_type_hints

import dask
import numpy as np
import xarray as xr

from gridcast.conventions import Arrays, space_dims
from gridcast.forecast.cases import Cases
from gridcast.forecast.design import Design
from gridcast.forecast.fitting import SharedFit
from gridcast.forecast.storage import Pooled
from gridcast.forecast.store import Store, flatten, rebuild
from gridcast.io.atomic import atomic
from gridcast.progress import progress
from gridcast.workflow.parallel import compute_all

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = ("gridcast", "numpy", "scipy", "numba", "xarray", "scikit-learn")
_VALUES_AT_ONCE = 2**22
_CELLS_A_CHUNK = 2304


def digest(*parts: object) -> str:
    """A hash of arrays, of containers of them, and of anything whose repr says all about it."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Cases):
            part = flatten(part)
        if isinstance(part, Mapping):
            part = tuple(sorted(part.items()))
        if type(part) is tuple:
            hashed.update(digest(*part).encode())
        elif isinstance(part, np.ndarray):
            # NaN has many bit patterns, and zero has two.
            same = np.where(np.isnan(part), np.nan, part + 0) if part.dtype.kind == "f" else part
            hashed.update(f"{part.dtype}{part.shape}".encode() + same.tobytes())
        else:
            hashed.update(f"{part.path.name if isinstance(part, OnDisk) else part!r};".encode())
    return hashed.hexdigest()[:32]


def cases_digest(tiles: Sequence["OnDisk[Cases]"], last_year: int) -> str:
    return digest(*(digest(held.get().until(last_year)) for held in tiles))


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@cache
def code_digest(drawing: bool = False) -> str:
    """A hash of the code that computes, or that draws: installs from git share a version number."""
    files = sorted(path for path in _PACKAGE.rglob("*.*") if "__pycache__" not in path.parts)
    chosen = (path for path in files if path.is_relative_to(_PACKAGE / "products") == drawing)
    content = b"".join(path.read_bytes() for path in chosen if path.is_file())
    return digest(versions(), hashlib.sha256(content).hexdigest())


def save(path: Path, arrays: Arrays) -> Path:
    with atomic(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)
    return path


def load(path: Path) -> Arrays:
    with np.load(path) as file:
        return dict(file)


@dataclass(frozen=True)
class OnDisk(Generic[T]):
    kind: type[T]
    path: Path

    def get(self) -> T:
        is_shared = self.kind in (Design, SharedFit, Pooled)
        return _read(self) if is_shared else _read.__wrapped__(self)

    def field(self, name: str, key: str | None = None) -> Any:
        """One field of the value, or one entry of a field that is a dictionary, read alone."""
        kind, prefix = get_type_hints(self.kind)[name], name
        if key is not None:
            kind, (prefix,) = get_args(kind)[1], flatten({key: 0}, f"{name}.")
        with np.load(self.path) as file:
            own = (one for one in file if f"{one}.".startswith(f"{prefix}."))
            return rebuild(kind, {one[len(prefix) + 1 :]: file[one] for one in own})


# A file's name says what it holds, so what a worker has read once can never be stale.
@lru_cache(maxsize=24)
def _read(held: OnDisk[Any]) -> Any:
    return rebuild(held.kind, load(held.path))


@dataclass(frozen=True)
class DiskStore(Store):
    """Keeps what is costly until its stage is done, so that a run that is cut short resumes."""

    folder: Path
    code: str
    """A hash of the code that makes the values."""

    def scratch(self, suffix: str) -> Path:
        """A new name for a file that lasts until the end of the run."""
        return self.folder / "scratch" / f"{uuid.uuid4().hex}{suffix}"

    def hold(self, value: T) -> OnDisk[T]:
        arrays = flatten(value)
        path = self.folder / "scratch" / f"{digest(arrays)}.npz"
        return OnDisk(type(value), path if path.exists() else save(path, arrays))

    def keep(self, kind: type[T], make: Callable[[], T], *sources: object) -> OnDisk[T]:
        path = self.folder / kind.__name__.lower() / f"{digest(self.code, *sources)}.npz"
        return OnDisk(kind, path if path.exists() else save(path, flatten(make())))

    def settle(self, tasks: Sequence[Any], label: str, here: bool = False) -> list[Any]:
        with dask.config.set({"scheduler": "threads"} if here else {}):
            return list(compute_all(tasks, label)) if tasks else []

    def drop(self, *kinds: type) -> None:
        for kind in kinds:
            shutil.rmtree(self.folder / kind.__name__.lower(), ignore_errors=True)

    def clear(self) -> None:
        _read.cache_clear()
        # All but the first are release 0.1.0's, which nothing reads.
        for name in ("scratch", "observations", "cases", "hindcast", "final", "training"):
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def copy(self, observations: xr.Dataset) -> xr.Dataset:
        """A copy from which any tile reads quickly.

        Source files are usually compressed a month at a time, so reading each tile from them would
        unpack the whole record again for every tile.
        """
        path, dims = self.scratch(".zarr"), space_dims(observations)
        monthly = [name for name, values in observations.items() if "time" in values.dims]
        months = max(_VALUES_AT_ONCE // math.prod(observations.sizes[dim] for dim in dims), 1)
        side = round(_CELLS_A_CHUNK ** (1 / len(dims)))
        chunks = (
            min(months, observations.sizes["time"]),
            *(min(side, observations.sizes[d]) for d in dims),
        )
        bare = (
            xr.Dataset(
                {
                    name: observations[name].variable.transpose("time", *dims).astype("f4")
                    for name in monthly
                }
            )
            .drop_attrs()
            .drop_encoding()
            .chunk({"time": months} | dict.fromkeys(dims, -1))
        )
        encoding = {name: {"chunks": chunks, "compressors": None} for name in monthly}
        with progress("Reading the observations", 1), dask.config.set(scheduler="threads"):
            bare.to_zarr(path, encoding=encoding, consolidated=False)
            rest = observations.drop_vars(monthly).compute()
        copied = xr.open_dataset(path, engine="zarr", consolidated=False, cache=False)
        return rest.assign(
            {name: copied[name].assign_attrs(observations[name].attrs) for name in monthly}
        )


def fields_of(values: xr.DataArray) -> Iterator[Any]:
    """The map of each month of a `copy`, read a few at a time."""
    step = values.encoding["chunks"][0]
    for start in range(0, values.sizes["time"], step):
        yield from values[start : start + step].to_numpy()

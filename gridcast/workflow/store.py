"""Finished pieces of work, each named by a hash of all that went into it."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from gridcast.forecast.frame import Arrays
from gridcast.io.atomic import atomic

_PACKAGE = Path(__file__).parents[1]


def digest(*parts: object) -> str:
    """A hash of arrays, mappings of arrays, and anything else whose repr says all about it."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Mapping):
            hashed.update(digest(*(x for item in sorted(part.items()) for x in item)).encode())
        elif isinstance(part, np.ndarray):
            # NaN has many bit patterns, and zero has two.
            same = np.where(np.isnan(part), np.nan, part + 0) if part.dtype.kind == "f" else part
            hashed.update(f"{part.dtype}{part.shape}".encode() + same.tobytes())
        else:
            hashed.update(f"{part!r};".encode())
    return hashed.hexdigest()[:32]


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("gridcast", "numpy", "scipy", "numba", "xarray")}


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


def load(path: Path, names: Collection[str] | None = None) -> Arrays:
    with np.load(path) as file:
        return {name: file[name] for name in names or file}


def kept(folder: Path, key: str, make: Callable[[], Arrays]) -> Path:
    """The file that holds `make()`, which is called only if no earlier run left that file."""
    path = folder / f"{key}.npz"
    return path if path.exists() else save(path, make())


def keep_only(folder: Path, paths: Collection[Path]) -> None:
    """Drop the pieces that the run no longer needs."""
    for path in set(folder.glob("*")) - set(paths):
        path.unlink()

"""Finding the files that a path stands for, and naming them in complaints."""

import glob
import gzip
import hashlib
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gridcast.errors import GridcastError, suggest
from gridcast.io.atomic import atomic
from gridcast.io.cache import cache_folder

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def find_files(paths: Paths) -> list[Path]:
    """The files of a path, a glob or a list of them. Globs sort 2 before 10."""
    if not isinstance(paths, str | os.PathLike):
        if not paths:
            raise GridcastError("The list of files is empty. Name at least one.")
        return list(dict.fromkeys(file for entry in paths for file in find_files(entry)))
    path = Path(paths).expanduser()
    if path.exists():
        return [path]
    if found := glob.glob(str(path), recursive=True):  # noqa: PTH207 (the pattern is absolute)
        return [Path(name) for name in sorted(found, key=_natural_order)]
    neighbours = sorted(entry.name for entry in path.parent.glob("*"))
    advice = suggest(path.name, neighbours) if neighbours else "Check the folder."
    raise GridcastError(f"{path}: There is no such file. {advice}")


def _natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def unpacked(path: Path) -> Path:
    """A gzipped file's contents, kept in the cache so that they are unpacked once."""
    if path.suffix.lower() != ".gz":
        return path
    folder = cache_folder() / "unpacked" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    status = path.stat()
    target = folder / f"{status.st_size}-{status.st_mtime_ns}" / path.stem
    if not target.exists():
        with gzip.open(path) as packed, atomic(target) as partial, partial.open("wb") as plain:
            shutil.copyfileobj(packed, plain, 2**20)
        for version in folder.iterdir():
            if version != target.parent:
                shutil.rmtree(version, ignore_errors=True)
    return target


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except GridcastError as error:
        raise GridcastError(f"{source}: {error}") from error.__cause__
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise GridcastError(
            f"{source}: It cannot be read ({cause}). If it is damaged or cut short, "
            "download or copy it again."
        ) from error

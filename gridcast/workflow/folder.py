"""The output folder: one run at a time, and only ever replacing what a run wrote."""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import filelock

from gridcast.errors import GridcastError
from gridcast.io.atomic import PARTIAL_PREFIX, atomic

log = logging.getLogger(__name__)

WORK = ".gridcast"
# The second copy outlives the work folder, which people delete to save space.
_LEDGERS = (f"{WORK}/ledger.json", "gridcast-files.json")
_LARGE_BYTES = 2**22
_PARTIAL = f"{PARTIAL_PREFIX}*"


def part_of(stage: str) -> Path:
    """Where a stage leaves its rows of area.csv."""
    return Path(WORK) / f"area-{stage}.csv"


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    """Stages write into a hidden staging folder, and their files move into place together.

    A ledger records each stage's key and the hashes of its files. A file whose hash is not in the
    ledger is the user's, or has been edited, and is neither replaced nor removed.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.work = self.path / WORK
        self._ledger: dict[str, Any] = {"stages": {}, "files": {}}
        self._hashes: dict[str, str] = {}
        self.spread: Callable[..., Iterable[str]] = map
        """Maps a function over files; a run has its workers do so."""

    @contextmanager
    def locked(self) -> Iterator[Self]:
        if self.path.exists() and not self.path.is_dir():
            raise GridcastError(f"{self.path} is a file. Give a folder for the output.")
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.work / "lock").acquire(timeout=0)
        except filelock.Timeout as error:
            raise GridcastError(
                f"Another run is writing to {self.path}. Wait for it, or choose another folder."
            ) from error
        with lock:
            self._ledger = self._read_ledger() or self._ledger
            for leftover in [*self.work.rglob(_PARTIAL), *self.path.glob(_PARTIAL)]:
                leftover.unlink()
            yield self

    def _read_ledger(self) -> dict[str, Any] | None:
        for name in _LEDGERS:
            with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
                stored = json.loads((self.path / name).read_bytes())
                return {part: dict(stored[part]) for part in ("stages", "files")}
        return None

    def facts(self) -> dict[str, Any]:
        """What run.json says, if a run wrote it and it can be read."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            facts = json.loads((self.path / "run.json").read_bytes())
            if {"format_version", "stages", "issue", "forecasts"} <= set(facts):
                return facts
        return {}

    def set_aside_unrecorded(self, names: Iterable[str]) -> None:
        """Clear the way where a run's results have no ledger: any of them may have been edited."""
        if "run.json" in self._ledger["files"] or not self.facts():
            return
        aside = self.path / f"set-aside-{datetime.now():%Y%m%d-%H%M%S}"
        aside.mkdir()
        for name in sorted(set(names), key=lambda name: name == "run.json"):
            if (self.path / name).exists():
                (self.path / name).rename(aside / name)
        log.warning("The list of files that runs wrote is gone. The old results are in %s.", aside)

    def owns(self, name: str) -> bool:
        """Whether the file is there, just as a run wrote it."""
        path = self.path / name
        if name not in self._ledger["files"] or not path.is_file():
            return False
        if name not in self._hashes:
            self._hashes[name] = _content(path)
        return self._hashes[name] in self._ledger["files"][name]

    def check_free(self, names: Iterable[str]) -> None:
        taken = [name for name in names if (self.path / name).exists() and not self.owns(name)]
        if taken:
            others = f" The same goes for {', '.join(taken[1:])}." * (len(taken) > 1)
            raise GridcastError(
                f"{self.path / taken[0]} was not written by a run in this folder, or has been "
                "edited since, so it will not be replaced or removed. Move it, or choose another "
                f"folder.{others}"
            )

    def key(self, stage: str) -> str | None:
        return self._ledger["stages"].get(stage, {}).get("key")

    def is_current(self, stage: str, key: str) -> bool:
        return self.key(stage) == key and all(map(self.owns, self.files(stage)))

    def holds(self, stage: str) -> bool:
        """Whether the stage has finished and its results are there, whatever their key."""
        shown = (name for name in self.files(stage) if not name.startswith(WORK))
        return self.key(stage) is not None and all((self.path / name).exists() for name in shown)

    @contextmanager
    def staged(
        self, stage: str, key: str, outdates: Callable[[Path], Sequence[str]] = lambda _: ()
    ) -> Iterator[Path]:
        """Yield an empty folder. Its files then replace those of the stage's previous run.

        If the key has changed, `outdates` looks at the new files and names the stages that they
        make untrue. Those are removed first, so the two are never seen together.
        """
        staging = self.work / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            self._install(stage, key, staging, () if key == self.key(stage) else outdates(staging))
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def files(self, stage: str) -> list[str]:
        return self._ledger["stages"].get(stage, {}).get("files", [])

    def _install(self, stage: str, key: str, staging: Path, untrue: Sequence[str]) -> None:
        paths = [path for path in sorted(staging.rglob("*")) if path.is_file()]
        large = [path for path in paths if path.stat().st_size > _LARGE_BYTES]
        hashes = dict(zip(large, self.spread(_content, large), strict=True))
        new = {p.relative_to(staging).as_posix(): hashes.get(p) or _content(p) for p in paths}
        self.check_free([*new, *(name for other in untrue for name in self.files(other))])
        for other in filter(self.files, untrue):
            self._replace(other, None, staging, {})
        self._replace(stage, key, staging, new)

    def _replace(self, stage: str, key: str | None, staging: Path, new: dict[str, str]) -> None:
        files, outdated = self._ledger["files"], set(self.files(stage)) - set(new)
        # Claim the files before moving them, so that a run killed half-way still knows its own.
        for name, content in new.items():
            files[name] = [*files.get(name, []), content]
        self._record(stage, None, [*new, *outdated])
        for name, content in new.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).replace(self.path / name)
            files[name], self._hashes[name] = [content], content
        for name in outdated:
            if self.owns(name) and (self.path / name).resolve().is_relative_to(self.path):
                (self.path / name).unlink()
                with suppress(OSError):  # unless it still holds something
                    (self.path / name).parent.rmdir()
            files.pop(name, None)
        self._record(stage, key, list(new))

    def _record(self, stage: str, key: str | None, names: list[str]) -> None:
        self._ledger["stages"][stage] = {"key": key, "files": names}
        for name in _LEDGERS:
            with atomic(self.path / name) as partial:
                partial.write_text(json.dumps(self._ledger, indent=1), encoding="utf-8")

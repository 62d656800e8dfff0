"""The output folder: one run at a time, and only ever replacing what a run wrote."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import filelock

from gridcast.errors import GridcastError
from gridcast.io.atomic import PARTIAL_PREFIX, atomic

WORK = ".gridcast"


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
            if (self.work / "ledger.json").exists():
                self._ledger = json.loads((self.work / "ledger.json").read_bytes())
            for leftover in list(self.work.rglob(f"{PARTIAL_PREFIX}*")):
                leftover.unlink()
            yield self

    def owns(self, name: str) -> bool:
        """Whether the file is there, just as a run wrote it."""
        path = self.path / name
        if name not in self._ledger["files"] or not path.is_file():
            return False
        if name not in self._hashes:
            self._hashes[name] = _content(path)
        return self._hashes[name] in self._ledger["files"][name]

    def check_free(self, names: Iterable[str]) -> None:
        for name in names:
            if (self.path / name).exists() and not self.owns(name):
                raise GridcastError(
                    f"{self.path / name} was not written by a run in this folder, or has been "
                    "edited since, so it will not be replaced. Move it, or choose another folder."
                )

    def key(self, stage: str) -> str | None:
        return self._ledger["stages"].get(stage, {}).get("key")

    def is_current(self, stage: str, key: str) -> bool:
        return self.key(stage) == key and all(map(self.owns, self._files(stage)))

    @contextmanager
    def staged(self, stage: str, key: str) -> Iterator[Path]:
        """Yield an empty folder. Its files then replace those of the stage's previous run."""
        staging = self.work / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            self._install(stage, key, staging)
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _files(self, stage: str) -> list[str]:
        return self._ledger["stages"].get(stage, {}).get("files", [])

    def _install(self, stage: str, key: str, staging: Path) -> None:
        new = {
            path.relative_to(staging).as_posix(): _content(path)
            for path in sorted(staging.rglob("*"))
            if path.is_file()
        }
        self.check_free(new)
        files, outdated = self._ledger["files"], set(self._files(stage)) - set(new)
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
            files.pop(name, None)
        self._record(stage, key, list(new))

    def _record(self, stage: str, key: str | None, names: list[str]) -> None:
        self._ledger["stages"][stage] = {"key": key, "files": names}
        with atomic(self.work / "ledger.json") as partial:
            partial.write_text(json.dumps(self._ledger, indent=1), encoding="utf-8")

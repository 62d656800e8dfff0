"""Hashes of input files' contents, which say whether a result is still up to date."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gridcast.io.atomic import atomic
from gridcast.io.cache import cache_folder

REMEMBERED_ABOVE = 20_000_000
"""Bytes. A larger file's hash is kept in the cache until the file changes."""


def fingerprint(paths: Iterable[Path]) -> str:
    """One hash of the contents of files and folders, wherever they lie."""
    whole = hashlib.sha256()
    for path in paths:
        files = sorted(file for file in path.rglob("*") if file.is_file()) or [path]
        for file in files:
            whole.update(f"{file.relative_to(path)}:{_hash(file)}".encode())
    return whole.hexdigest()[:16]


def _hash(path: Path) -> str:
    state = path.stat()
    identity = repr((str(path.resolve()), state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    memo = cache_folder() / "hashes" / hashlib.sha256(identity.encode()).hexdigest()
    with suppress(OSError):
        return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if state.st_size > REMEMBERED_ABOVE:
        with suppress(OSError), atomic(memo) as partial:  # the cache may be read-only
            partial.write_text(digest)
    return digest

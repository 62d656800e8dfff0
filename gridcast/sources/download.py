"""Fetching files into a shared cache. A file gets its cached name only once it is whole."""

import gzip
import logging
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import sleep
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from gridcast.errors import GridcastError
from gridcast.io.cache import cache_folder
from gridcast.sources.cache import beside, cached_path, recall, remember

log = logging.getLogger(__name__)

PAUSES: tuple[float, ...] = (1, 2, 4, 8, 16, 32)
"""Seconds between attempts. The count starts again whenever more of the file has arrived."""

LONGEST_PAUSE = 120
TIMEOUT = (15, 120)
RECHECK_SECONDS = 6 * 3600
_WEB_PAGE = "the server sent a web page in place of the data"

Result = TypeVar("Result")
Verify = Callable[[Path], object]
"""Raises GridcastError unless a file holds the expected data."""


class DownloadError(GridcastError):
    """A file could not be had."""


class AbsentError(DownloadError):
    """The server says that there is no such file."""


class _TransientError(Exception):
    def __init__(self, cause: str, pause: float = 0) -> None:
        super().__init__(cause)
        self.pause = pause


def progress_bar(*columns: Any) -> Progress:
    console = Console(stderr=True)
    shown = console.is_terminal or console.is_jupyter
    defaults = Progress.get_default_columns()
    return Progress(*defaults, *columns, console=console, transient=True, disable=not shown)


class Downloader:
    """The downloads of one run. It asks about each address at most once.

    With `offline` it uses the cache alone. With `refresh` it asks about growing files even if it
    has done so in the last six hours, and a failure to reach them is an error.
    """

    def __init__(self, offline: bool = False, refresh: bool = False) -> None:
        setting = os.environ.get("GRIDCAST_OFFLINE", "").lower()
        self.offline = offline or setting not in ("", "0", "false", "no")
        self.refresh = refresh
        self.notes: list[str] = []
        self._pauses = PAUSES
        self._started = time.time()
        self._absent: dict[str, AbsentError] = {}
        self._unreachable: set[str] = set()
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": "gridcast", "Accept-Encoding": "identity"})

    def __enter__(self) -> "Downloader":
        return self

    def __exit__(self, *details: object) -> None:
        self._session.close()

    def file(self, url: str, verify: Verify, settled: float = 0, quiet: bool = False) -> Path:
        """A whole file's cached copy. It is refreshed until `settled`, in seconds since 1970."""
        path = cached_path(url)
        if path.exists() and (self.offline or self.is_current(path, settled)):
            return path
        if url in self._absent:
            raise self._absent[url]

        def transfer() -> None:
            if path.exists() and self.is_current(path, settled):  # another process has just done it
                return
            try:
                self._persist(url, partial(self._transfer, url, path, verify, quiet), path)
            except AbsentError as error:
                self._absent[url] = error
                raise

        self.update(url, path, transfer)
        return path

    def part(self, url: str, start: int, end: int | None, verify: Callable[[bytes], None]) -> bytes:
        """The bytes from `start` up to `end`, or to the end of the file."""

        def attempt() -> bytes:
            wanted = f"bytes={start}-{'' if end is None else end - 1}"
            with self._get(url, {"Range": wanted}) as response:
                if _offset(response) != start:
                    raise _TransientError("the server did not send the byte range asked for")
                content = response.content
            try:
                verify(content)
            except GridcastError as error:
                raise _TransientError(str(error)) from None
            return content

        return self._persist(url, attempt)

    def is_current(self, path: Path, settled: float = float("inf")) -> bool:
        recently = self._started - (0 if self.refresh else RECHECK_SECONDS)
        return bool(recall(path).get("checked", 0) >= min(settled, recently))

    def mark_current(self, path: Path) -> None:
        remember(path, {})

    def update(self, url: str, path: Path, work: Callable[[], None]) -> None:
        """Work on a cached file under its lock. On failure an earlier copy serves, with a note."""
        if self.offline:
            raise DownloadError(
                f"{url} is not in the cache ({cache_folder()}), and this run is offline. Run "
                "`gridcast fetch STUDY` on a connected machine, with the same GRIDCAST_CACHE."
            )
        if has_fallback := path.exists() and not self.refresh:
            self._pauses = PAUSES[:1]  # a machine without a network should not wait for one
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(beside(path, "lock")):
                work()
        except (DownloadError, OSError) as error:  # the cache may be read-only
            if not has_fallback:
                raise
            log.debug("%s", error)
            self.notes.append(f"{url} could not be refreshed, so the cached copy is used.")
        finally:
            if has_fallback:
                self._pauses = PAUSES

    def _persist(self, url: str, attempt: Callable[[], Result], path: Path | None = None) -> Result:
        """Repeat an attempt, with growing pauses, while its failures might pass."""
        host, failures, furthest = urlsplit(url).netloc, 0, 0
        pauses = self._pauses
        cause = "the server does not answer"
        while host not in self._unreachable:
            try:
                return attempt()
            except (_TransientError, requests.RequestException) as error:
                cause = str(error) if isinstance(error, _TransientError) else _network_cause(error)
                if (received := _size(path and beside(path, "part"))) > furthest:
                    failures, furthest = 0, received
                if failures == len(pauses):
                    if isinstance(error, requests.ConnectionError):
                        self._unreachable.add(host)
                    break
                pause = min(max(pauses[failures], getattr(error, "pause", 0)), LONGEST_PAUSE)
                log.info("%s: %s. Trying again in %g s.", url, cause, pause)
                sleep(pause)
                failures += 1
        raise DownloadError(
            f"{_address(url)} could not be downloaded: {cause}. What has arrived is kept. Run "
            "`gridcast fetch STUDY` again later, or on a machine with a connection."
        )

    def _get(self, url: str, headers: dict[str, str]) -> requests.Response:
        response = self._session.get(_address(url), headers=headers, stream=True, timeout=TIMEOUT)
        if response.ok or response.status_code == 416:
            return response
        response.close()
        status = f"HTTP {response.status_code} {response.reason}"
        if response.status_code in (408, 429) or response.status_code >= 500:
            pause = response.headers.get("Retry-After", "")
            raise _TransientError(status, float(pause) if pause.isdecimal() else 0)
        raise (AbsentError if response.status_code in (404, 410) else DownloadError)(
            f"{_address(url)} gave {status}. If the file has moved, correct its url in a catalog "
            "of your own (`gridcast catalog` says where), or download it and give its path."
        )

    def _transfer(self, url: str, path: Path, verify: Verify, quiet: bool) -> None:
        part = beside(path, "part")
        kept, begun = recall(path), recall(part)
        headers = {}
        if mark := begun.get("Last-Modified") or begun.get("ETag"):
            headers = {"Range": f"bytes={_size(part)}-", "If-Range": mark}
        elif "ETag" in kept:
            headers = {"If-None-Match": kept["ETag"]}
        elif "Last-Modified" in kept:
            headers = {"If-Modified-Since": kept["Last-Modified"]}

        with self._get(url, headers) as response:
            marks = ("ETag", "Last-Modified")
            version = {name: response.headers[name] for name in marks if name in response.headers}
            if response.status_code == 304 or (version and version.items() <= kept.items()):
                part.unlink(missing_ok=True)
                return remember(path, kept)
            resumed = response.status_code != 200
            if resumed and (_offset(response) != _size(part) or version.items() - begun.items()):
                part.unlink(missing_ok=True)
                raise _TransientError("the download could not be resumed")
            if not resumed:
                if (
                    _size(part)
                    and not version
                    and "html" in response.headers.get("Content-Type", "")
                ):
                    raise _TransientError(_WEB_PAGE)  # before it costs what has arrived
                part.write_bytes(b"")
                # Offsets into an encoded stream are no offsets into the file.
                remember(part, {} if "Content-Encoding" in response.headers else version)
            _receive(response, part, url, quiet)
        try:
            _install(part, path, verify)
        finally:
            part.unlink(missing_ok=True)
            beside(part, "about").unlink(missing_ok=True)
        remember(path, version)


def _address(url: str) -> str:
    """The address that is really asked: the provider's, or its place under GRIDCAST_MIRROR."""
    mirror = os.environ.get("GRIDCAST_MIRROR")
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def _size(path: Path | None) -> int:
    return path.stat().st_size if path and path.exists() else 0


def _offset(response: requests.Response) -> int | None:
    found = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(found[1]) if found and response.status_code == 206 else None


def _network_cause(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate was not accepted (REQUESTS_CA_BUNDLE names your own)"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut"
    return f"the server does not answer ({type(error).__name__})"


def _receive(response: requests.Response, part: Path, url: str, quiet: bool) -> None:
    length = response.headers.get("Content-Length", "")
    coming = int(length) if length.isdecimal() else 0
    if coming > shutil.disk_usage(part.parent).free:
        raise DownloadError(
            f"{url} needs {coming / 1e6:,.0f} MB, more than is free in {cache_folder()}. "
            "Set GRIDCAST_CACHE to a folder on a larger disk."
        )
    with part.open("ab") as file:
        if quiet:
            return file.writelines(response.iter_content(2**16))
        log.info("Downloading %s%s", url, f" ({coming / 1e6:,.1f} MB)" if coming else "")
        with progress_bar(DownloadColumn(), TransferSpeedColumn()) as bar:
            total = file.tell() + coming if coming else None
            task = bar.add_task("Downloading", total=total, completed=file.tell())
            for block in response.iter_content(2**16):
                bar.advance(task, file.write(block))


def _install(part: Path, path: Path, verify: Verify) -> None:
    """Unpack and check what arrived, then give it its name."""
    with part.open("rb") as file:
        start = file.read(512)
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        raise _TransientError(_WEB_PAGE)
    candidate = path.parent / ".unchecked" / path.name  # readers may need the name for its date
    candidate.parent.mkdir(exist_ok=True)
    try:
        if start.startswith(b"\x1f\x8b"):
            with gzip.open(part) as packed, candidate.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        else:
            part.replace(candidate)
        verify(candidate)
        candidate.replace(path)
    except (GridcastError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        # Not tried again: the transfer was complete, and the file may be very large.
        raise DownloadError(
            f"The download is not the data expected, and was not kept "
            f"({str(error).replace(str(candidate), path.name)}). "
            "Try later; if it recurs, check the catalog's entry."
        ) from None
    finally:
        shutil.rmtree(candidate.parent)

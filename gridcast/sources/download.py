"""Fetching files into a shared cache. A file gets its cached name only once it is whole."""

import gzip
import hashlib
import json
import logging
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import requests
from filelock import FileLock
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from gridcast.errors import GridcastError
from gridcast.io.atomic import atomic
from gridcast.io.cache import cache_folder
from gridcast.progress import progress

log = logging.getLogger(__name__)

PATIENT = Retry(total=6, backoff_factor=1, retry_after_max=120)
BRIEF = PATIENT.new(total=1)
CONNECTIONS = 4
TIMEOUT = (15, 120)
RECHECK_SECONDS = 6 * 3600
WEB_PAGE = "the server sent a web page in place of the data"

Result = TypeVar("Result")
Verify = Callable[[Path], object]
"""Raises GridcastError unless a file holds the expected data."""


class UnavailableError(GridcastError):
    """A provider has not supplied what is needed."""


class AbsentError(UnavailableError):
    """The server answers, and has no such data."""


def not_cached(what: str) -> UnavailableError:
    return UnavailableError(
        f"{what} is not in the cache ({cache_folder()}), and this run is offline. Run "
        "`gridcast fetch STUDY` on a connected machine, with the same GRIDCAST_CACHE."
    )


def cached_path(url: str) -> Path:
    """Where an address is kept. Providers reuse file names, so the whole address counts."""
    parts = urlsplit(url)
    texts = (parts.netloc, Path(parts.path).name[-100:].removesuffix(".gz"))
    host, name = (re.sub(r"[^\w.-]", "_", text).strip(".") or "file" for text in texts)
    digest = hashlib.sha256(url.encode()).hexdigest()[:16]
    return cache_folder() / "downloads" / host / digest / name


def _beside(path: Path, kind: str) -> Path:
    """The hidden file that holds a cached file's lock, record or unfinished part."""
    return path.with_name(f".{kind}-{path.name}")


def _recall(path: Path) -> dict[str, Any]:
    """When a file was last checked, and the server's marks of its version."""
    record = _beside(path, "about")
    return json.loads(record.read_bytes()) if path.exists() and record.exists() else {}


def remember(path: Path, version: dict[str, Any]) -> None:
    with atomic(_beside(path, "about")) as record:
        record.write_text(json.dumps(version | {"checked": time.time()}))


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
        self._retry = PATIENT
        self._started = time.time()
        self._failed: dict[str, UnavailableError] = {}
        self._troubled: set[str] = set()
        self._unreachable: set[str] = set()
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": "gridcast", "Accept-Encoding": "identity"})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._session.close()

    def file(
        self,
        url: str,
        verify: Verify = Path.stat,
        settled: float = 0,
        quiet: bool = False,
        path: Path | None = None,
    ) -> Path:
        """A whole file's cached copy. It is refreshed until `settled`, in seconds since 1970."""
        path = path or cached_path(url)
        if path.exists() and (self.offline or self.is_current(path, settled)):
            return path

        def transfer(via: Downloader) -> None:
            if url in self._failed:
                raise self._failed[url]
            try:
                if not (path.exists() and self.is_current(path, settled)):  # by another process
                    via._persist(url, lambda: via._transfer(url, path, verify, quiet), path)
            except UnavailableError as error:
                self._failed[url] = error
                raise

        self.update(url, path, transfer)
        return path

    def part(self, url: str, start: int, end: int | None) -> bytes:
        """The bytes from `start` up to `end`, or to the end of the file."""

        def attempt() -> bytes:
            wanted = f"bytes={start}-{'' if end is None else end - 1}"
            with self._get(url, {"Range": wanted}) as response:
                if response.status_code == 416:
                    return b""
                if _offset(response) != start:
                    raise requests.HTTPError("the server did not send the byte range asked for")
                return response.content

        return self._persist(url, attempt)

    def text(self, url: str) -> str:
        """A page, such as a folder's listing. It is not kept."""
        return self._persist(url, lambda: self._get(url, {}).text)

    def hurried(self) -> Self:
        """The same downloads with one more try, where the cache can serve: nobody should wait."""
        hurried = copy(self)
        hurried._retry = self._retry if self.refresh else BRIEF
        return hurried

    def is_current(self, path: Path, settled: float = float("inf")) -> bool:
        recently = self._started - (0 if self.refresh else RECHECK_SECONDS)
        return bool(_recall(path).get("checked", 0) >= min(settled, recently))

    def update(self, url: str, path: Path, work: Callable[["Downloader"], None]) -> None:
        """Work on a cached file under its lock. On failure an earlier copy serves, with a note."""
        if self.offline:
            raise not_cached(url)
        has_fallback = path.exists() and not self.refresh
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(_beside(path, "lock")):
                work(self.hurried() if has_fallback else self)
        except (UnavailableError, OSError) as error:  # the cache may be read-only
            if not has_fallback:
                raise
            log.debug("%s", error)
            self.notes.append(f"{url} could not be refreshed, so the cached copy is used.")

    def _persist(self, url: str, attempt: Callable[[], Result], path: Path | None = None) -> Result:
        """Repeat an attempt. An adapter's retries would miss a body that is cut, or a web page."""
        host, part = urlsplit(url).netloc, _beside(path or cached_path(url), "part")
        first = BRIEF if host in self._troubled else self._retry
        retry, furthest, cause = first, 0, "the server does not answer"
        while host not in self._unreachable:
            try:
                return attempt()
            except requests.RequestException as error:
                cause = network_cause(error)
                if _size(part) > furthest:
                    retry, furthest = first, _size(part)
                if not retry.total:
                    if isinstance(error, requests.ConnectionError | requests.Timeout):
                        self._unreachable.add(host)
                    if first is PATIENT:
                        self._troubled.add(host)
                    break
                log.info("%s: %s. Trying again.", url, cause)
                retry = retry.increment()
                with suppress(InvalidHeader):
                    retry.sleep(getattr(error.response, "raw", None))
        raise UnavailableError(
            f"{address(url)} could not be downloaded: {cause}. What has arrived is kept. Run "
            "`gridcast fetch STUDY` again later, or on a machine with a connection."
        )

    def _get(self, url: str, headers: dict[str, str]) -> requests.Response:
        response = self._session.get(address(url), headers=headers, stream=True, timeout=TIMEOUT)
        if response.ok or response.status_code == 416:
            return response
        response.close()
        status = f"HTTP {response.status_code} {response.reason}"
        if response.status_code in (408, 429) or response.status_code >= 500:
            raise requests.HTTPError(status, response=response)
        message = (
            f"{address(url)} gave {status}. If the file has moved, correct its url in a catalog "
            "of your own (`gridcast catalog` says where), or download it and give its path."
        )
        if response.status_code in (404, 410):
            raise AbsentError(message)
        raise UnavailableError(message)

    def _transfer(self, url: str, path: Path, verify: Verify, quiet: bool) -> None:
        part = _beside(path, "part")
        kept, begun = _recall(path), _recall(part)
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
            if response.status_code == 200:
                is_page = not version and "html" in response.headers.get("Content-Type", "")
                if is_page and _size(part):
                    raise requests.HTTPError(WEB_PAGE)  # before it costs what has arrived
                part.write_bytes(b"")
                # Offsets into an encoded stream are no offsets into the file.
                remember(part, {} if "Content-Encoding" in response.headers else version)
            elif _offset(response) != _size(part) or version.items() - begun.items():
                part.unlink(missing_ok=True)
                raise requests.HTTPError("the download could not be resumed")
            _receive(response, part, url, quiet)
        try:
            _install(part, path, verify)
        finally:
            part.unlink(missing_ok=True)
            _beside(part, "about").unlink(missing_ok=True)
        remember(path, version)


def address(url: str) -> str:
    """The address that is really asked: the provider's, or its place under GRIDCAST_MIRROR."""
    mirror = os.environ.get("GRIDCAST_MIRROR")
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}" if mirror else url


def is_web_page(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def network_cause(error: requests.RequestException) -> str:
    if isinstance(error, requests.HTTPError):
        return str(error)
    if isinstance(error, requests.exceptions.SSLError):
        return "the server's certificate was not accepted (REQUESTS_CA_BUNDLE names your own)"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut"
    return f"the server does not answer ({type(error).__name__})"


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _offset(response: requests.Response) -> int | None:
    found = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(found[1]) if found and response.status_code == 206 else None


def _receive(response: requests.Response, part: Path, url: str, quiet: bool) -> None:
    length = response.headers.get("Content-Length", "")
    coming = int(length) if length.isdecimal() else 0
    if coming > shutil.disk_usage(part.parent).free:
        raise UnavailableError(
            f"{url} needs {coming / 1e6:,.0f} MB, more than is free in {cache_folder()}. "
            "Set GRIDCAST_CACHE to a folder on a larger disk."
        )
    with part.open("ab") as file:
        if quiet:
            return file.writelines(response.iter_content(2**16))
        size = f" ({coming / 1e6:,.1f} MB)" if coming else ""
        with progress(f"Downloading {Path(url).name}{size}", coming) as advance:
            for block in response.iter_content(2**16):
                advance(file.write(block))


def _install(part: Path, path: Path, verify: Verify) -> None:
    """Unpack and check what arrived, then give it its name."""
    with part.open("rb") as file:
        start = file.read(512)
    if is_web_page(start):
        raise requests.HTTPError(WEB_PAGE)
    candidate = _beside(path, "unchecked") / path.name  # readers may need the name for its date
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
        raise UnavailableError(
            f"The download is not the data expected, and was not kept "
            f"({str(error).replace(str(candidate), path.name)}). "
            "Try later; if it recurs, check the catalog's entry."
        ) from None
    finally:
        shutil.rmtree(candidate.parent)

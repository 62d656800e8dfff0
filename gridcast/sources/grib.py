"""One field of a monthly GRIB2 archive, fetched by byte range and gathered into one NetCDF file."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xarray as xr

from gridcast.conventions import month_label, month_numbers, month_stamps, parse_month
from gridcast.errors import GridcastError, suggest
from gridcast.io.atomic import atomic
from gridcast.io.readers.grib import read_map
from gridcast.progress import progress
from gridcast.sources.catalog import Entry
from gridcast.sources.download import (
    CONNECTIONS,
    AbsentError,
    Downloader,
    UnavailableError,
    cached_path,
    remember,
)

_LINE = re.compile(r"^[\d.]+:(\d+):d=(\d{6})\d*:([^:]*):([^:]*):(.*)\n", re.MULTILINE)
_PARTIAL_MEAN = re.compile(r"missing=0*[1-9]")


@dataclass(frozen=True)
class GribField:
    """A field as the archive's .idx files name it. `url` holds {year} and {month}."""

    url: str
    name: str
    level: str
    timing: str
    units: str
    coarsen: int = 1

    @property
    def path(self) -> Path:
        """The cached NetCDF file that holds every month fetched so far."""
        version = quote(f"{self.timing} {self.coarsen} {self.units}")
        return cached_path(f"{self.url}/{version}/{self.name}-{self.level}.nc")

    def address(self, month: int) -> str:
        return self.url.format(year=month // 12, month=f"{month % 12 + 1:02d}")


def grib_fields(source: Entry) -> list[GribField]:
    """The fields that a source cuts from an archive: one for each level."""
    if not (source.url and source.grib_level and source.variable and source.units):
        return []
    levels = (source.grib_level.replace("{level}", f"{one:g}") for one in source.level or (0,))
    keys = source.grib_timing, source.units, source.coarsen
    return [GribField(source.url, source.variable, level, *keys) for level in levels]


def fetch_field(field: GribField, months: range, downloader: Downloader) -> Path:
    """Bring the field's cached file up to date, asking only for the months that it lacks."""
    path = field.path
    if path.exists() and (downloader.offline or not _lacking(path, months)):
        return path

    def add_months(via: Downloader) -> None:
        lacking = _lacking(path, months)
        if not lacking or (len(lacking) < 12 and path.exists() and downloader.is_current(path)):
            return
        waiting = path.with_suffix(".months")
        waiting.mkdir(exist_ok=True)
        causes = _fetch_messages(field, lacking, waiting, via)
        causes += _gather(field, messages := sorted(waiting.glob("[0-9]*.grb")))
        for message in messages:
            message.unlink()
        if failures := [cause for cause in causes if not isinstance(cause, AbsentError)]:
            raise failures[0]
        if not path.exists():
            raise AbsentError(
                f"{field.name} at {field.level} is not on the server for "
                f"{month_label(lacking[0])} or the months after it. {causes[0]}"
            )
        remember(path, {})

    downloader.update(field.url, path, add_months)
    return path


def _lacking(path: Path, months: range) -> list[int]:
    if not path.exists():
        return list(months)
    with xr.open_dataset(path) as stored:
        return sorted(set(months) - set(month_numbers(stored.time).tolist()))


def index_address(url: str) -> str:
    return f"{url.rpartition('.')[0]}.idx"


def _fetch_messages(
    field: GribField, months: list[int], waiting: Path, downloader: Downloader
) -> list[UnavailableError]:
    """Keep each month's message in `waiting`, so that an interrupted fetch loses nothing.

    A month with a damaged index or a partial mean is absent, like one without a file, and is asked
    for again by the next run. Gives the reason for each month that has not come.
    """
    arrived = {message.name.partition("_")[0] for message in waiting.glob("[0-9]*.grb")}

    def cut(month: int) -> None:
        url = field.address(month)
        index = downloader.file(index_address(url), settled=float("inf"), quiet=True)
        start, end, position = _locate(field, index, month)
        content = downloader.part(url, start, end)
        length = int.from_bytes(content[8:16], "big")
        if not content.startswith(b"GRIB") or content[length - 4 : length] != b"7777":
            raise AbsentError(f"{url} does not match its index.")
        with atomic(waiting / f"{month_label(month)}_{position}.grb") as message:
            message.write_bytes(content[:length])

    def fetch(month: int) -> UnavailableError | None:
        try:
            if month_label(month) not in arrived:
                cut(month)
        except UnavailableError as error:
            return error
        return None

    causes: list[UnavailableError] = []
    label = f"Downloading {field.name} at {field.level}"
    with progress(label, len(months)) as advance, ThreadPoolExecutor(CONNECTIONS) as pool:
        for first in range(0, len(months), 24):
            batch = months[first : first + 24]
            causes += (own := list(filter(None, pool.map(fetch, batch))))
            advance(len(batch))
            has_moved = len(causes) == first + len(batch) and not field.path.exists()
            if has_moved or sum(not isinstance(one, AbsentError) for one in own) == len(batch):
                break
    return causes


def _locate(field: GribField, index: Path, month: int) -> tuple[int, int | None, int]:
    """The field's byte range, and its position in a message that holds several."""
    lines = _LINE.findall(index.read_text(encoding="latin-1"))
    stamp, wanted = month_label(month).replace("-", ""), f"{field.name}:{field.level}"
    rows = [
        row
        for row, (_, date, name, level, timing) in enumerate(lines)
        if (date, f"{name}:{level}") == (stamp, wanted)
        and re.search(field.timing, timing)
        and not _PARTIAL_MEAN.search(timing)
    ]
    if len(rows) != 1:
        others = {f"{name}:{level}" for _, _, name, level, _ in lines} - {wanted}
        raise AbsentError(
            f"{field.address(month)} holds {len(rows)} fields {wanted} that are whole means with "
            f"the catalog's timing, where one is needed. {suggest(wanted, sorted(others))}"
        )
    offsets = [int(line[0]) for line in lines]
    start = offsets[rows[0]]
    end = min((offset for offset in offsets if offset > start), default=None)
    return start, end, rows[0] - offsets.index(start)


def _gather(field: GribField, messages: list[Path]) -> list[UnavailableError]:
    """Add the messages' months to the cached file. One that cannot be decoded stays absent."""
    parts, size = [], field.coarsen
    causes: list[UnavailableError] = []
    for first in range(0, len(messages), 48):
        maps = {}
        for message in messages[first : first + 48]:
            month, _, position = message.stem.partition("_")
            try:
                maps[parse_month(month)] = read_map(message, int(position))
            except (GridcastError, ValueError) as error:
                causes.append(AbsentError(f"Its message for {month} cannot be decoded: {error}"))
        if maps:
            blocks = _joined(field, [*maps.values()]).coarsen(lat=size, lon=size, boundary="pad")
            parts.append(blocks.reduce(np.nanmean).assign_coords(time=month_stamps([*maps])))
    if not parts:
        return causes
    if field.path.exists():
        parts.append(xr.load_dataarray(field.path))
    data = _joined(field, parts).drop_duplicates("time").sortby("time").drop_attrs()
    data = data.rename(field.name).assign_attrs(units=field.units, level=field.level)
    with atomic(field.path) as partial:
        data.to_netcdf(partial)
    return causes


def _joined(field: GribField, parts: list[xr.DataArray]) -> xr.DataArray:
    try:
        return xr.concat(parts, "time", join="exact")
    except ValueError:
        raise UnavailableError(
            f"The grid of {field.name} at {field.level} changes within {field.url}. "
            f"If the archive was issued anew, delete {field.path} and fetch again."
        ) from None

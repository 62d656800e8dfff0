"""Bringing the files of a study's sources into the cache."""

import datetime
from collections.abc import Collection
from pathlib import Path

from gridcast.conventions import month_number, this_month
from gridcast.errors import GridcastError, require
from gridcast.io.open import open_data
from gridcast.sources import copernicus, runs
from gridcast.sources.download import AbsentError, Downloader, cached_path
from gridcast.sources.grib import fetch_field, grib_fields
from gridcast.sources.records import Record
from gridcast.study.schema import Study, at

MONTHS_TO_SETTLE = 4
"""A file is taken as final once it has been fetched this long after its last month."""


def whole_files(record: Record) -> dict[str, int | None]:
    """The address of each whole file, and its last month if it has one."""
    url = record.source.url
    if not url or record.source.grib_level or record.is_ensemble:
        return {}
    if "{" not in url:
        return {url: record.source.last}
    return {
        record.source.address(month): month if "{month}" in url else month_number(month // 12, 12)
        for month in record.wanted
    }


def uncached(record: Record) -> list[Path]:
    """The cached files that do not exist yet, among those that the server must have."""
    files, recent = whole_files(record), this_month() - MONTHS_TO_SETTLE
    due = [url for url, last in files.items() if len(files) == 1 or (last or 0) < recent]
    paths = [*map(cached_path, due), *(one.path for one in grib_fields(record.source))]
    paths += [runs.home(record.source)] * record.is_ensemble
    return [path for path in paths if not path.exists()]


def check_extras(study: Study, records: Collection[Record]) -> None:
    """Report what is not installed or set up, before anything is downloaded."""
    is_first_fetch = any(map(uncached, records))
    for record in records:
        with at(study, record.key):
            if grib_fields(record.source):
                require("eccodes", "grib", f"Fetching {record.title}")
            elif record.is_ensemble and record.source.cds_dataset:
                copernicus.account()
            elif record.files and is_first_fetch:
                try:
                    open_data(record.files[0])
                except GridcastError as error:  # any other complaint waits for the study's keys
                    if isinstance(error.__cause__, ImportError):
                        raise


def fetch(record: Record, downloader: Downloader) -> None:
    """Find a record's files, downloading what the cache lacks."""
    source = record.source
    files: list[Path] = []

    def verify(path: Path) -> None:
        open_data(path, source.variable, units=source.units)[-1].compute()

    for url, last in whole_files(record).items():
        may_be_absent = files and last and last >= this_month() - MONTHS_TO_SETTLE
        if may_be_absent and downloader.offline and not cached_path(url).exists():
            break
        try:
            files.append(downloader.file(url, verify, _settled(last)))
        except AbsentError:
            if not may_be_absent:
                raise
            break
    files += [fetch_field(one, record.wanted, downloader) for one in grib_fields(source)]
    record.files = files or record.files


def _settled(last: int | None) -> float:
    if last is None:
        return float("inf")
    year, month = divmod(last + MONTHS_TO_SETTLE, 12)
    return datetime.datetime(year, month + 1, 1, tzinfo=datetime.UTC).timestamp()


def fetch_all(study: Study, records: Collection[Record], downloader: Downloader) -> None:
    """Fetch every source. A run can do without a sequel; a refresh gets all that it can first."""
    failures = []
    for record in records:
        try:
            with at(study, record.key):
                fetch(record, downloader)
        except GridcastError as error:
            if downloader.refresh:
                failures.append(error)
            elif record.is_sequel:
                downloader.notes.append(f"{record.title} could not be fetched, and is not used.")
            else:
                raise
    if failures:
        fetched = len(records) - len(failures)
        raise GridcastError(f"{failures[0]} ({fetched} of {len(records)} sources are up to date.)")

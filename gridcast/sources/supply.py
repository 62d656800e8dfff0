"""From a study's sources to open data: the catalog's settings, the download, and the reader."""

import datetime
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from gridcast.conventions import month_label, month_number, this_month
from gridcast.errors import GridcastError, suggest
from gridcast.grid.boxes import Box
from gridcast.io.files import find_files
from gridcast.io.open import open_data
from gridcast.sources.cache import cached_path
from gridcast.sources.catalog import Entry, find_entry, load_catalog
from gridcast.sources.download import AbsentError, Downloader
from gridcast.sources.grib import GribField, fetch_field
from gridcast.study.schema import Source, Study, at

_READER_KEYS = {"season", "start", "places", "sheet", "date_order", "missing"}
_MONTHS_TO_SETTLE = 4
"""A file is taken as final once it has been fetched this long after its last month."""


@dataclass
class Supply:
    """One source of a study, with its catalog entry and, once fetched, its files."""

    key: str
    source: Source
    entry: Entry | None
    months: range
    """The months that the study can use. No file outside them is downloaded."""
    files: list[Path] = field(default_factory=list)

    @property
    def title(self) -> str:
        if self.entry:
            return self.entry.title
        return ", ".join(path.name for path in self.source.path or ())

    @property
    def url(self) -> str | None:
        """The address, unless the files are local."""
        is_local = self.source.path or not self.entry or self.entry.path
        return self.entry.url if self.entry and not is_local else None

    @property
    def is_sequel(self) -> bool:
        """Whether it only carries on another source."""
        return self.key.startswith("observations") and ".continued_by." in self.key

    def setting(self, name: str) -> Any:
        """The study's value of a key, or else the catalog's."""
        return getattr(self.source, name, None) or getattr(self.entry, name, None)

    def grib_fields(self) -> list[GribField]:
        """The fields to be cut from a GRIB2 archive: one for each level."""
        entry = self.entry
        if not (self.url and entry and entry.grib_level):
            return []
        levels = [f"{level:g}" for level in self.source.level or (0,)]
        name, units = self.setting("variable"), self.setting("units")
        return [
            GribField(self.url, name, level, entry.grib_timing, units, entry.coarsen)
            for level in (entry.grib_level.replace("{level}", level) for level in levels)
        ]

    def addresses(self) -> dict[str, int | None]:
        """The address of each whole file, and its last month if it has one."""
        if not (self.url and self.entry) or self.entry.grib_level:
            return {}
        if "{" not in self.url:
            return {self.url: self.entry.last}
        return {
            self.url.format(year=month // 12, month=f"{month % 12 + 1:02d}"): (
                month if "{month}" in self.url else month_number(month // 12, 12)
            )
            for month in self.months
        }

    def uncached(self) -> list[Path]:
        """The cached files that do not exist yet, among those that the server must have."""
        addresses = self.addresses().items()
        recent = this_month() - _MONTHS_TO_SETTLE
        due = [url for url, last in addresses if len(addresses) == 1 or (last or 0) < recent]
        paths = [*map(cached_path, due), *(one.path for one in self.grib_fields())]
        return [path for path in paths if not path.exists()]

    def fetch(self, downloader: Downloader) -> None:
        """Find the files, downloading what the cache lacks."""
        if fields := self.grib_fields():
            self.files = [fetch_field(one, self.months, downloader) for one in fields]
        elif addresses := self.addresses():
            self.files = []
            for url, last in addresses.items():
                may_be_absent = self.files and last and last >= this_month() - _MONTHS_TO_SETTLE
                if may_be_absent and downloader.offline and not cached_path(url).exists():
                    break
                try:
                    self.files.append(downloader.file(url, self._verify, _settled(last)))
                except AbsentError:
                    if not may_be_absent:
                        raise
                    break

    def _verify(self, path: Path) -> None:
        variable, units = (getattr(self.entry, name) for name in ("variable", "units"))
        data = open_data(path, variable, units=units)
        data[-1].compute()

    def open(
        self, quantity: str | None = None, box: Box | None = None, usual_name: str | None = None
    ) -> xr.DataArray:
        """The source's values. `usual_name` serves where no variable is named."""
        options = self.source.model_dump(include=_READER_KEYS, exclude_none=True)
        if len(season := options.get("season", ())) == 1:
            options["season"] = season[0]
        options |= {"units": self.setting("units"), "box": box}
        variable, levels = self.setting("variable") or usual_name, self.source.level
        if not self.grib_fields():
            level = levels[0] if levels and len(levels) == 1 else levels
            data = open_data(self.files, variable, quantity, level=level, **options)
        elif levels and len(levels) > 1:
            fields = [open_data(file, variable, quantity, **options) for file in self.files]
            data = xr.concat(fields, "level", join="outer").assign_coords(level=list(levels))
            data = data.transpose("time", ...)
        else:
            data = open_data(self.files, variable, quantity, **options)
        if self.url and "time" in data.dims:  # a provider's value for this month is unfinished
            data = data.sel(time=slice(month_label(this_month() - 1)))
        return data


def _settled(last: int | None) -> float:
    if last is None:
        return float("inf")
    year, month = divmod(last + _MONTHS_TO_SETTLE, 12)
    return datetime.datetime(year, month + 1, 1, tzinfo=datetime.UTC).timestamp()


def find_supplies(study: Study) -> dict[str, Supply]:
    """Every source by its key, checked as far as it can be without a download."""
    sources: dict[str, Source] = {}
    for name, source in study.observations.sources.items():
        sources[f"observations.{name}"] = source
        for number, sequel in enumerate(getattr(source, "continued_by", ()), start=1):
            sources[f"observations.{name}.continued_by.{number}"] = sequel
    sources |= {f"predictors.{name}": source for name, source in study.predictors.items()}
    named = any(source.source for source in sources.values())
    catalog = load_catalog(study.path.parent) if named else {}
    supplies = {}
    for key, source in sources.items():
        with at(study, key):
            entry = find_entry(catalog, source.source) if source.source else None
            supply = supplies[key] = Supply(key, source, entry, _useful_months(study, key, entry))
            if supply.url and entry:
                _check_request(source, entry, supply.months)
            elif paths := supply.setting("path"):
                supply.files = find_files(list(paths))
            else:
                raise GridcastError(
                    f"'{source.source}' is a recipe for files that you download yourself. "
                    'Add their path, such as path = "data/*.nc".'
                )
    return supplies


def _useful_months(study: Study, key: str, entry: Entry | None) -> range:
    first = entry.first if entry and entry.first else 0
    last = entry.last if entry and entry.last else this_month() - 1
    if years := study.observations.years:
        before, after = (36, 12) if key.startswith("predictors") else (0, 0)
        first = max(first, month_number(years[0], 1) - before)
        last = min(last, month_number(years[1], 12) + after)
    return range(first, last + 1)


def _check_request(source: Source, entry: Entry, months: range) -> None:
    if not months:
        raise GridcastError(
            f"'{source.source}' has none of observations.years. Change the years or the source."
        )
    if entry.levels and not source.level:
        raise GridcastError(
            f"'{source.source}' has pressure levels. Add one or several, such as level = 850."
        )
    for level in source.level or ():
        if level not in entry.levels and (entry.levels or entry.grib_level):
            choices = suggest("", (f"{one:g}" for one in entry.levels)) if entry.levels else ""
            raise GridcastError(
                f"'{source.source}' has no level {level:g}. {choices or 'Remove level.'}"
            )


def fetch_supplies(study: Study, supplies: dict[str, Supply], downloader: Downloader) -> None:
    """Fetch every source. A run can do without a sequel; a refresh gets all that it can first."""
    failures = []
    for key, supply in supplies.items():
        try:
            with at(study, key):
                supply.fetch(downloader)
        except GridcastError as error:
            if downloader.refresh:
                failures.append(error)
            elif supply.is_sequel:
                supply.files = []
                downloader.notes.append(f"{supply.title} could not be fetched, and is not used.")
            else:
                raise
    if failures:
        fetched = len(supplies) - len(failures)
        raise GridcastError(f"{failures[0]} ({fetched} of {len(supplies)} sources are up to date.)")

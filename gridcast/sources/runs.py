"""Dynamical models' runs of one start month. Each model's years are kept in one small file."""

import logging
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
import xarray as xr
from filelock import FileLock

from gridcast.conventions import (
    FEWEST_YEARS,
    month_in_words,
    month_label,
    month_numbers,
    this_month,
)
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import MONTHS_LATE
from gridcast.grid.boxes import Box
from gridcast.grid.shapes import bundled
from gridcast.io.atomic import atomic
from gridcast.io.open import open_data
from gridcast.progress import progress
from gridcast.sources import copernicus
from gridcast.sources.catalog import Entry
from gridcast.sources.download import (
    CONNECTIONS,
    AbsentError,
    Downloader,
    UnavailableError,
    cached_path,
    not_cached,
)
from gridcast.sources.records import Record
from gridcast.study.values import MODEL_NAME

log = logging.getLogger(__name__)


def home(source: Entry) -> Path:
    """The cache's folder for a source. A model's runs stay there when the server's folder moves."""
    return cached_path(f"{source.url}/{source.variable}/{source.units}/{source.sea}/runs")


def fetch_runs(record: Record, issue: int, window: Box | None, downloader: Downloader) -> list[str]:
    """Find the newest start that the issue may use and a model has. Gives the models without it."""
    due, failures = issue + 1 - (record.source.delay or 0), []
    for start in range(min(due, this_month()), due - MONTHS_LATE - 1, -1):
        runs = _Runs(record.source, record.wanted, window, start)
        ready = {}
        for model in (models := runs.models(downloader)):
            try:
                runs.update(model, downloader)
            except UnavailableError as error:
                log.debug("%s", error)
                failures += [] if isinstance(error, AbsentError) else [error]
            except OSError as error:  # the cache may be read-only
                failures.append(UnavailableError(f"The cache cannot be written: {error}."))
            if runs.is_ready(model):
                ready[model] = runs.path(model)
        if ready:
            record.files, record.failure = list(ready.values()), next(iter(failures), None)
            if failures:
                log.info("%s", failures[0])
                downloader.notes.append(f"Not all of {record.title} could be fetched.")
            return [model for model in models if model not in ready]
    if downloader.offline:
        raise not_cached(f"{record.title} for {month_in_words(due)}")
    raise next(iter(failures), None) or AbsentError(
        f"{record.title} has no run from {month_label(due - MONTHS_LATE)} to {month_label(due)} "
        f"with {FEWEST_YEARS} years of hindcasts. `gridcast check --live` tries its addresses."
    )


@dataclass(frozen=True)
class _Runs:
    source: Entry
    wanted: range
    window: Box | None
    start: int

    @property
    def folder(self) -> Path:
        window = "_".join(f"{edge:g}" for edge in self.window) if self.window else "globe"
        return home(self.source) / window / f"{self.start % 12 + 1:02d}"

    @property
    def releases(self) -> range:
        """The months whose release may hold the start, newest first. Each holds all past years."""
        latest = this_month() - (this_month() - self.start) % 12
        return range(latest, self.start - 1, -12)[:2]

    def path(self, model: str) -> Path:
        return self.folder / f"{model}.nc"

    def models(self, downloader: Downloader) -> list[str]:
        """The study's choice; or those in the catalog, in the cache or in the server's listing."""
        known = {model.lower(): model for model in self.source.known_models}
        if self.source.models:
            return sorted({known.get(model.lower(), model) for model in self.source.models})
        cached = [path.stem for path in self.folder.glob("[!.]*.nc") if self.is_ready(path.stem)]
        listed = []
        if not downloader.offline and not self.source.cds_dataset:
            url = self.source.address(self.releases[0], model="\0").partition("\0")[0]
            with suppress(UnavailableError):
                page = (downloader.hurried() if cached else downloader).text(url)
                listed = re.findall(rf'href="({MODEL_NAME})/"', page)
        return sorted({*known.values(), *cached, *listed})

    def _held(self, model: str) -> tuple[list[int], bool]:
        """The starts in the cache, and whether every year up to this one has been asked for."""
        if not self.path(model).exists():
            return [], False
        with xr.open_dataarray(self.path(model), engine="netcdf4") as held:
            asked = held.attrs["asked_from"], held.attrs["asked_to"]
            is_whole = asked[0] <= self.wanted.start and asked[1] >= self.start
            return month_numbers(held["issue"]).tolist(), is_whole

    def is_ready(self, model: str) -> bool:
        starts = self._held(model)[0]
        return self.start in starts and len(starts) > FEWEST_YEARS

    def update(self, model: str, downloader: Downloader) -> None:
        """Add the years that the cache lacks. Whatever arrives is kept, even if the rest fails."""
        path = self.path(model)
        if downloader.offline or (self._held(model)[1] and self.is_ready(model)):
            return
        waiting = path.with_name(f".waiting-{model}")
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".lock-{model}")):
            held, parts, asked = self._held(model)[0], [], (0, 0)
            via = downloader.hurried() if self.is_ready(model) else downloader
            is_whole = True
            try:
                for file in self._download(model, held, waiting, via):
                    try:
                        parts.append(self._cut(file))
                    except GridcastError as error:
                        log.warning("%s is damaged, and is passed over: %s", file.name, error)
                        file.unlink()
                        is_whole = False
                asked = (
                    (self.wanted.start, self.start)
                    if is_whole and (parts or self.start in held)
                    else asked
                )
            finally:
                _add(path, parts, asked)
            shutil.rmtree(waiting, ignore_errors=True)

    def _download(
        self, model: str, held: list[int], waiting: Path, downloader: Downloader
    ) -> Iterator[Path]:
        """The files of the start and then, if it is out, of the other years."""
        source, first = self.source, self.wanted.start + (self.start - self.wanted.start) % 12
        starts = range(first, min(self.releases[0], self.wanted.stop) + 1, 12)
        others = [start for start in starts if start not in (*held, self.start)]
        if source.cds_dataset:
            if self.start not in held:
                yield copernicus.retrieve(source, model, [self.start], self.window, waiting)
            with suppress(AbsentError):
                if others:
                    yield copernicus.retrieve(source, model, others, self.window, waiting)
            return

        def file(start: int, release: int) -> Path | None:
            url = source.address(start, model=model, release=release // 12)
            try:
                return downloader.file(url, quiet=True, path=waiting / Path(url).name)
            except UnavailableError as error:
                failures.extend([] if isinstance(error, AbsentError) else [error])
                return None

        failures: list[UnavailableError] = []
        release = self.releases[0]
        if self.start not in held:
            for release in self.releases:
                if forecast := file(self.start, release):
                    yield forecast
                    break
            else:
                others = []
        label = f"Downloading {model}'s hindcasts"
        if others:
            with progress(label, len(others)) as advance, ThreadPoolExecutor(CONNECTIONS) as pool:
                for hindcast in pool.map(lambda start: file(start, release), others):
                    yield from [hindcast] if hindcast else []
                    advance()
        if failures:
            raise failures[0]

    def _cut(self, file: Path) -> xr.DataArray:
        """A file's ensemble mean in the window."""
        source = self.source
        variable = None if source.cds_dataset else source.variable
        runs = open_data(file, variable, source.quantity, units=source.units, box=self.window)
        if "issue" not in runs.dims or (month_numbers(runs["issue"]) % 12 != self.start % 12).any():
            raise GridcastError("It is no run of the month asked for.")
        runs = runs.compute(scheduler="synchronous")
        attrs = {"units": runs.attrs.get("units", "")}
        if "member" in runs.dims:
            with xr.set_options(use_numbagg=False):
                runs = runs.mean("member")
        if runs.isnull().all():
            raise GridcastError("It has no values.")
        if source.sea:
            lon, lat = np.meshgrid((runs["lon"] + 180) % 360 - 180, runs["lat"])
            on_land = shapely.contains_xy(bundled("land")[1][0], lon, lat)
            runs = runs.where(xr.DataArray(~on_land, dims=("lat", "lon")))
        return runs.astype(np.float32).drop_attrs(deep=False).assign_attrs(attrs)


def _add(path: Path, parts: list[xr.DataArray], asked: tuple[int, int]) -> None:
    if path.exists():
        stored = xr.load_dataarray(path, engine="netcdf4")
        if not parts and not any(asked):
            return
        parts = [*parts, stored]
    if parts:
        if any(part.shape[-2:] != parts[0].shape[-2:] for part in parts):
            raise UnavailableError(f"The grid of {path.stem} changes. Delete {path}, and fetch.")
        runs = xr.concat(parts, "issue", join="outer").drop_duplicates("issue").sortby("issue")
        with atomic(path) as partial:
            runs.assign_attrs(asked_from=asked[0], asked_to=asked[1]).to_netcdf(partial)

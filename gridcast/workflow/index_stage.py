"""The index stage: the index at every scale, today's conditions and the history of drought."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Categories, month_numbers
from gridcast.forecast.frame import Arrays
from gridcast.forecast.layout import described
from gridcast.forecast.predictors import window_sums
from gridcast.forecast.scenarios import zone_totals
from gridcast.forecast.target import READY_MADE, FittedIndex, Target, by_cell
from gridcast.grid.shapes import write_shapes
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tile, Tiling
from gridcast.indices.events import drought_events
from gridcast.indices.flags import judged
from gridcast.indices.standard import departure
from gridcast.io.results import tile_writer
from gridcast.io.text import write_table
from gridcast.seasons import Season
from gridcast.workflow.areas import ZoneSums, area_rows, observed_sums, part_of, percent_of
from gridcast.workflow.cube import Cube
from gridcast.workflow.folder import WORK
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.region import Share
from gridcast.workflow.store import save

HISTORY = Path(WORK) / "history.npz"
"""For the later stages: each season's zone totals, and the percentages that were in drought."""
MOST_CELLS_FOR_EVENTS = 20_000
_CELLS_PER_TILE = 2304
_RAIN_WINDOWS = (1, 3, 6)
_CONDITION_SCALES = (3, 6)


@dataclass(frozen=True)
class _Request:
    target: Target
    scales: tuple[int, ...]
    also: tuple[str, ...]
    seasons: tuple[Season, ...]
    years: Array
    issue: int
    categories: Categories
    keep_doubtful: bool
    bounded: bool
    events: bool


@dataclass(frozen=True)
class _Found:
    files: dict[str, dict[str, xr.Variable]]
    sums: dict[str | None, Arrays]
    events: pd.DataFrame | None


class _TileIndices:
    """Every index of one tile, each computed once."""

    def __init__(self, observations: xr.Dataset, request: _Request) -> None:
        self.observations, self.request, self.name = observations, request, request.target.index
        self.months = month_numbers(observations["time"])
        self._amounts: dict[str, xr.DataArray] = {}
        self._fitted: dict[tuple[str, int], FittedIndex] = {}

    def fitted(self, name: str, scale: int) -> FittedIndex:
        target = self.request.target
        target = target if name == self.name else replace(target, index=name, distribution=None)
        if name not in self._amounts:
            self._amounts[name] = target.amount(self.observations)
        if (name, scale) not in self._fitted:
            self._fitted[name, scale] = target.fitted(self.observations, self._amounts[name], scale)
        return self._fitted[name, scale]

    def listed(self) -> dict[str, tuple[str, int]]:
        """The variables of index.nc, each with its index and scale."""
        request, names = self.request, (self.name, *self.request.also)
        if self.name == READY_MADE:
            return {READY_MADE: (READY_MADE, 1)}
        if request.target.seasonal_totals:
            return {f"{name}_{request.seasons[0].length}": (name, 1) for name in names}
        return {f"{name}_{scale}": (name, scale) for name in names for scale in request.scales}

    def values(self, name: str, scale: int) -> xr.DataArray:
        if name == "departure":
            rain = self.observations["precipitation"]
            return departure(rain, scale, self.request.target.calibration)
        return self.fitted(name, scale).values

    def now(self, values: xr.DataArray) -> xr.Variable:
        return values.isel(time=int(np.searchsorted(self.months, self.request.issue))).variable

    def counted(self, flag: Array) -> Array:
        return judged(flag) | self.request.keep_doubtful


def _conditions(indices: _TileIndices, share: Share) -> tuple[dict[str, xr.Variable], Arrays]:
    """Maps at the issue month, and the zones' rain beside its normal."""
    request, month = indices.request, indices.request.issue % 12 + 1
    if request.target.seasonal_totals:
        return {}, {}
    if indices.name == READY_MADE:
        return {READY_MADE: indices.now(indices.values(READY_MADE, 1))}, {}
    maps = {
        f"{name}_{scale}": indices.now(indices.values(name, scale))
        for name in (indices.name, "spi")
        for scale in _CONDITION_SCALES
    }
    rain, (first, last) = by_cell(indices.observations["precipitation"]), request.target.calibration
    ends = np.append(np.arange(first, last + 1) * 12 + month - 1, request.issue)
    rows = []
    for window in _RAIN_WINDOWS:
        totals = window_sums(rain, indices.months, ends, np.ones(window))
        count = np.isfinite(totals[:, :-1]).sum(axis=1)
        known = np.isfinite(totals[:, -1]) & (count > 0)
        normal = np.nansum(totals[:, :-1], axis=1) / count.clip(min=1)
        fitted = indices.fitted(indices.name, window)
        index = indices.now(fitted.values).to_numpy().ravel()
        index = np.where(indices.counted(fitted.flag(month)), index, np.nan)
        in_drought = index <= request.categories.limits[0]
        rows.append([known, totals[:, -1] * known, normal * known, np.isfinite(index), in_drought])
    return maps, {"conditions": zone_totals(np.array(rows, float), share.weights)}


def _tile(cube: Cube, tile: Tile, request: _Request, shares: dict[str | None, Share]) -> _Found:
    indices = _TileIndices(cube.read(tile), request)
    listed, space = indices.listed(), tuple(tile.window)
    maps, today = _conditions(indices, shares[None])
    sums: dict[str | None, Arrays] = {None: today}
    seasonal: dict[str, list[Array]] = {"observed": [], "flags": [], "scored": [], "weight": []}
    # A cell with rain is part of the region even if it lacks what else the index needs.
    target = indices.observations[READY_MADE if indices.name == READY_MADE else "precipitation"]
    has_target = by_cell(target.notnull().any("time"))
    for season in request.seasons:
        fitted, share = (
            indices.fitted(indices.name, request.target.scale(season)),
            shares[season.name],
        )
        index, flag = fitted.seasonal(season, request.years).T, fitted.flag(season.last)
        belongs = request.bounded | has_target
        weight = share.weights[[0]].toarray()[0] * belongs
        counted = indices.counted(flag) & np.isfinite(index).any(axis=0)
        sums[season.name] = observed_sums(
            np.where(counted, index, np.nan), share, request.categories
        )
        sums[season.name]["total"] = zone_totals(belongs, share.weights)
        for name, values in zip(seasonal, (index, flag, counted.astype("i1"), weight), strict=True):
            seasonal[name].append(values.reshape(*values.shape[:-1], *tile.shape))
    files = {
        "index.nc": {
            name: indices.values(*one).variable.transpose("time", ...)
            for name, one in listed.items()
        },
        "flags.nc": {
            name: indices.fitted(*one)
            .flags.assign_attrs(described("flags"))
            .variable.transpose("month", ...)
            for name, one in listed.items()
            if one[0] != "departure"
        },
        "conditions.nc": maps,
        "observed.nc": {
            name: xr.Variable(
                ("season", *["year"] * (name == "observed"), *space), np.array(v), described(name)
            )
            for name, v in seasonal.items()
        },
    }
    events = None
    if request.events:
        longest = indices.values(indices.name, max(scale for _, scale in listed.values()))
        events = drought_events(
            longest, request.categories.limits[0], categories=request.categories
        )
    return _Found(files, sums, events)


def write_index(job: Job, cube: Cube, out: Path) -> None:
    study, inputs, region = job.study, job.inputs, job.region
    names = [season.name for season in inputs.seasons]
    request = _Request(
        job.target,
        tuple(sorted(set(study.index.scales))),
        tuple(name for name in study.index.also if name != job.target.index),
        inputs.seasons,
        np.unique(np.concatenate([job.years(season) for season in inputs.seasons])),
        inputs.issue,
        job.settings.categories,
        study.region.keep_doubtful_cells,
        region.bounded,
        job.like.size <= MOST_CELLS_FOR_EVENTS and not job.target.seasonal_totals,
    )
    tiling = Tiling.of(job.like, _CELLS_PER_TILE)
    shares = [
        {name: region.share(name, tile.cells) for name in (None, *names)} for tile in tiling.tiles
    ]
    tasks = [
        task(_tile, cube.within(t), t, request, s)
        for t, s in zip(tiling.tiles, shares, strict=True)
    ]
    headers = {
        "index.nc": job.header(time=job.observations["time"].variable),
        "flags.nc": job.header(month=np.arange(1, 13)),
        "conditions.nc": job.header(),
        "observed.nc": job.header(season=names, year=request.years),
    }
    sums, events = {name: ZoneSums(len(region.zones)) for name in (None, *names)}, []
    with ExitStack() as stack:
        # Index values hardly compress, and packing them would take longer than computing them.
        writers = {
            name: stack.enter_context(
                tile_writer(out / name, header, tiling.chunks | {"time": 24}, name != "index.nc")
            )
            for name, header in headers.items()
        }
        results = compute_each(tasks, "Computing the index")
        for tile, share, found in zip(tiling.tiles, shares, results, strict=True):
            for name, variables in found.files.items():
                for variable in variables.values():
                    variable.attrs |= job.labels
                writers[name].write(variables, tile.window)
            for season, own in found.sums.items():
                sums[season].add(share[season].rows, own)
            events.append(found.events)
    if not found.files["conditions.nc"]:
        (out / "conditions.nc").unlink()
    if request.events:
        write_table(pd.concat(events), out / "events.csv")
    if sums[None].sums:
        write_table(
            _conditions_table(sums[None].sums["conditions"], region.zones), out / "conditions.csv"
        )
    if inputs.boundary or inputs.zones:
        write_shapes(out / "region.geojson", inputs.boundary, inputs.zones)
    _write_history(job, [sums[name].sums for name in names], request.years, out)


def _conditions_table(sums: Array, zones: list[str]) -> pd.DataFrame:
    known, rain, normal, judged_area, in_drought = sums.reshape(-1, 5).T
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {
            "rain_mm": rain / known,
            "normal_mm": normal / known,
            "departure_percent": np.where(normal > 0, 100 * (rain / normal - 1), np.nan),
            "drought_percent": 100 * in_drought / judged_area,
        }
    rows = pd.MultiIndex.from_product([zones, _RAIN_WINDOWS], names=["zone", "months"])
    return pd.DataFrame(columns, rows).reset_index()


def _write_history(job: Job, by_season: list[Arrays], years: Array, out: Path) -> None:
    tables, history = [], {"years": years}
    for number, (season, sums) in enumerate(zip(job.inputs.seasons, by_season, strict=True)):
        total = history[f"total.{number}"] = sums["total"] + job.region.unseen(season.name)
        history[f"percent.{number}"] = percent_of(sums["affected"][:, 0], sums["judged"])
        categories, zones = job.settings.categories, job.region.zones
        labels: dict[str, Any] = {"season": season.name, "kind": "observed"}
        rows = area_rows(sums, total, zones, ["observed"], years, categories, **labels)
        tables.append(rows[rows["year"].isin(years[(sums["judged"] > 0).any(axis=0)])])
    write_table(pd.concat(tables), out / part_of("index"))
    save(out / HISTORY, history)

"""The index stage: the index at every scale, today's conditions and the history of drought."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Arrays, month_numbers
from gridcast.decisions.areas import AreaTable, ZoneSums, observed_sums
from gridcast.forecast.predict import described
from gridcast.forecast.target import Indexed, Target
from gridcast.grid.area import zone_totals
from gridcast.grid.region import Region
from gridcast.grid.shapes import write_shapes
from gridcast.grid.tiles import Tile, Tiling, task
from gridcast.indices.definitions import index_named
from gridcast.indices.events import drought_events
from gridcast.indices.flags import judged
from gridcast.indices.standard import departure
from gridcast.io.results import tile_writer
from gridcast.io.text import write_table
from gridcast.results import File
from gridcast.seasons import Season
from gridcast.workflow.folder import WORK, Folder, part_of
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.store import load, save

MOST_CELLS_FOR_EVENTS = 20_000
_TOTALS = Path(WORK) / "totals.npz"
_CELLS_PER_TILE = 2304
_RAIN_WINDOWS = (1, 3, 6)
_CONDITION_SCALES = (3, 6)


def area_table(job: Job, folder: Folder, season: Season) -> AreaTable:
    """The table of a season, with the zones' whole areas as this stage found them."""
    total = load(folder.path / _TOTALS)[str(job.inputs.seasons.index(season))]
    return AreaTable(job.region.zones, total, job.target.categories, season.name)


@dataclass(frozen=True)
class _Request:
    target: Target
    scales: tuple[int, ...]
    also: tuple[str, ...]
    seasons: tuple[Season, ...]
    years: Array
    issue: int
    events: bool

    @property
    def listed(self) -> dict[str, tuple[str, int]]:
        """The variables of index.nc, each with its index and scale."""
        index = self.target.index
        names = (index.name, *self.also)
        if index.is_ready_made:
            return {index.name: (index.name, 1)}
        if self.target.seasonal_totals:
            return {f"{name}_{self.seasons[0].length}": (name, 1) for name in names}
        return {f"{name}_{scale}": (name, scale) for name in names for scale in self.scales}


@dataclass(frozen=True)
class _Found:
    files: dict[File, dict[str, xr.Variable]]
    sums: dict[str | None, Arrays]
    events: pd.DataFrame | None


class _TileIndices:
    """Every index of one tile, each computed once."""

    def __init__(self, observations: xr.Dataset, tile: Tile, target: Target) -> None:
        self.observations, self.tile, self.target = observations.load(), tile, target
        self.own = Indexed(self.observations, target)
        self._indices = {target.index.name: self.own}

    def indexed(self, name: str) -> Indexed:
        if name not in self._indices:
            other = replace(self.target, index=index_named(name), distribution=None)
            self._indices[name] = Indexed(self.observations, other)
        return self._indices[name]

    def mapped(self, values: Array, *dims: str, **attrs: object) -> xr.Variable:
        """Values (*dims, cell) on the tile's axes."""
        shaped = values.reshape(*values.shape[:-1], *self.tile.shape)
        return xr.Variable((*dims, *self.tile.window), shaped, attrs)

    def values(self, name: str, scale: int) -> xr.Variable:
        """(time, <space>)"""
        if name == "departure":
            rain = self.observations["precipitation"]
            return departure(rain, scale, self.target.calibration).variable
        indexed = self.indexed(name)
        return self.mapped(indexed.at_scale(scale).values.T, "time", **indexed.attrs(scale))


def _conditions(
    indices: _TileIndices, request: _Request, region: Region
) -> tuple[dict[str, xr.Variable], Arrays]:
    """Maps at the issue month, and the zones' rain beside its normal."""
    target, own, month = request.target, indices.own, request.issue % 12
    now = int(np.searchsorted(month_numbers(indices.observations["time"]), request.issue))
    if target.seasonal_totals:
        return {}, {}
    if own.rain is None:
        return {name: indices.values(*one)[now] for name, one in request.listed.items()}, {}
    maps = {
        f"{name}_{scale}": indices.values(name, scale)[now]
        for name in (target.index.name, "spi")
        for scale in _CONDITION_SCALES
    }
    first, last = target.calibration
    ends, rows = np.append(np.arange(first, last + 1) * 12 + month, request.issue), []
    for window in _RAIN_WINDOWS:
        totals, scaled = own.sums(own.rain, ends, np.ones(window)), own.at_scale(window)
        count = np.isfinite(totals[:, :-1]).sum(axis=1)
        known = np.isfinite(totals[:, -1]) & (count > 0)
        normal = np.nansum(totals[:, :-1], axis=1) / count.clip(min=1)
        counted = judged(scaled.flags[month]) | region.keeps_doubtful
        index = np.where(counted, scaled.values[:, now], np.nan)
        in_drought = index <= target.categories.limits[0]
        rows.append([known, totals[:, -1] * known, normal * known, np.isfinite(index), in_drought])
    return maps, {"conditions": zone_totals(np.array(rows, float), region.weights(None))}


def _tile(observations: xr.Dataset, tile: Tile, request: _Request, region: Region) -> _Found:
    target, listed = request.target, request.listed
    indices = _TileIndices(observations, tile, target)
    maps, today = _conditions(indices, request, region)
    sums: dict[str | None, Arrays] = {None: today}
    seasonal: dict[str, list[Array]] = {"observed": [], "flags": [], "scored": [], "weight": []}
    # A cell with rain is part of the region even if it lacks what else the index needs.
    has_data = indices.observations[target.index.inputs[0]].notnull().any("time")
    belongs = region.bounded | has_data.to_numpy().ravel()
    for season in request.seasons:
        (index, flag), weights = (
            indices.own.seasonal(season, request.years),
            region.weights(season.name),
        )
        counted = (judged(flag) | region.keeps_doubtful) & np.isfinite(index).any(axis=1)
        sums[season.name] = observed_sums(
            np.where(counted, index.T, np.nan), weights, target.categories
        )
        sums[season.name]["total"] = zone_totals(belongs, weights)
        found = index.T, flag, counted.astype("i1"), region.whole(season.name) * belongs
        for name, values in zip(seasonal, found, strict=True):
            seasonal[name].append(values)
    files = {
        File.INDEX: {name: indices.values(*one) for name, one in listed.items()},
        File.FLAGS: {
            name: indices.mapped(
                indices.indexed(index).at_scale(scale).flags, "month", **described("flags")
            )
            for name, (index, scale) in listed.items()
            if index != "departure"
        },
        File.CONDITIONS: maps,
        File.OBSERVED: {
            name: indices.mapped(
                np.array(one), "season", *["year"] * (name == "observed"), **described(name)
            )
            for name, one in seasonal.items()
        },
    }
    events = None
    if request.events:
        longest = indices.values(target.index.name, max(scale for _, scale in listed.values()))
        coords = indices.observations[target.index.inputs[0]].coords
        limit = target.categories.limits[0]
        events = drought_events(xr.DataArray(longest, coords), limit, categories=target.categories)
    return _Found(files, sums, events)


def write_index(job: Job, observations: xr.Dataset, out: Path) -> None:
    study, inputs, region = job.study, job.inputs, job.region
    names = [season.name for season in inputs.seasons]
    request = _Request(
        job.target,
        tuple(sorted(set(study.index.scales))),
        tuple(name for name in study.index.also if name != job.target.index.name),
        inputs.seasons,
        np.unique(np.concatenate([job.years(season) for season in inputs.seasons])),
        inputs.issue,
        job.like.size <= MOST_CELLS_FOR_EVENTS and not job.target.seasonal_totals,
    )
    tiling = Tiling.of(job.like, _CELLS_PER_TILE)
    parts = {number: region.within(tile.cells) for number, tile in enumerate(tiling.tiles)}
    tasks = [
        task(_tile, observations.isel(tile.window), tile, request, parts[number])
        for number, tile in enumerate(tiling.tiles)
    ]
    headers = {
        File.INDEX: job.header(time=job.observations["time"].variable),
        File.FLAGS: job.header(month=np.arange(1, 13)),
        File.CONDITIONS: job.header(),
        File.OBSERVED: job.header(season=names, year=request.years),
    }
    sums, events = {name: ZoneSums(len(region.zones)) for name in (None, *names)}, []
    with ExitStack() as stack:
        # Index values hardly compress, and packing them would take longer than computing them.
        writers = {
            name: stack.enter_context(
                tile_writer(out / name, header, tiling.chunks | {"time": 24}, name != File.INDEX)
            )
            for name, header in headers.items()
        }
        results = compute_each(tasks, "Computing the index")
        for tile, part, found in zip(tiling.tiles, parts.values(), results, strict=True):
            for name, variables in found.files.items():
                for variable in variables.values():
                    variable.attrs |= job.labels
                writers[name].write(variables, tile.window)
            for season, own in found.sums.items():
                sums[season].add(part.rows, own)
            events.append(found.events)
    if not found.files[File.CONDITIONS]:
        (out / File.CONDITIONS).unlink()
    if request.events:
        write_table(pd.concat(events), out / File.EVENTS)
    if sums[None].sums:
        table = _conditions_table(sums[None].sums["conditions"], region.zones)
        write_table(table, out / File.CONDITIONS_TABLE)
    if inputs.boundary or inputs.zones:
        write_shapes(out / File.REGION, inputs.boundary, inputs.zones)
    by_season = {name: sums[name].sums for name in names}
    for name, own in by_season.items():
        own["total"] += region.unseen(name)
    tables = (
        AreaTable(region.zones, own["total"], job.target.categories, name).observed(
            own, request.years
        )
        for name, own in by_season.items()
    )
    write_table(pd.concat(tables), out / part_of("index"))
    save(out / _TOTALS, {str(n): own["total"] for n, own in enumerate(by_season.values())})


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

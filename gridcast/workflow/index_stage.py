"""The index stage: the index at every scale, today's conditions and the history of drought."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Arrays, month_numbers
from gridcast.decisions.areas import AreaTable, ZoneSums
from gridcast.forecast.predict import described
from gridcast.forecast.target import Indexed, Target
from gridcast.grid.area import area_sums, reaching, zone_totals
from gridcast.grid.region import Region
from gridcast.grid.shapes import write_shapes
from gridcast.grid.tiles import Tile, Tiling, task
from gridcast.indices.definitions import index_named
from gridcast.indices.events import drought_events
from gridcast.indices.flags import judged
from gridcast.indices.standard import departure
from gridcast.io.packed import Chunks, PackedFile, Packer, Precision
from gridcast.io.text import join_tables, write_table
from gridcast.results import File
from gridcast.seasons import Season
from gridcast.verification.deterministic import ratio
from gridcast.workflow.folder import WORK, Folder, part_of
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import alone, compute_all, compute_each
from gridcast.workflow.store import DiskStore, OnDisk, load, save

MOST_CELLS_FOR_EVENTS = 20_000
_TOTALS = Path(WORK) / "totals.npz"
_CELLS_PER_TILE = 2304
_MONTHS_A_CHUNK = 24
_RAIN_WINDOWS = (1, 3, 6)
_CONDITION_SCALES = (3, 6)


def area_table(job: Job, folder: Folder, season: Season, years: Array) -> AreaTable:
    """The table of a season, with the zones' whole areas as this stage found them."""
    total = load(folder.path / _TOTALS)[str(job.inputs.seasons.index(season))]
    return AreaTable(job.region.zones, total, job.target.categories, season.name, years)


@dataclass(frozen=True)
class _Request:
    target: Target
    scales: tuple[int, ...]
    also: tuple[str, ...]
    seasons: tuple[Season, ...]
    years: Array
    issue: int
    events: bool
    labels: dict[str, object]
    store: DiskStore

    @property
    def windows(self) -> list[int]:
        """The scales at which today's conditions are given by zone."""
        return sorted({*_RAIN_WINDOWS, *self.scales})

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
    files: dict[File, OnDisk[Chunks]]
    sums: dict[str | None, Arrays]
    events: Path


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
    """Maps at the issue month with their ranks, and each zone's rain and index then."""
    target, own, month = request.target, indices.own, request.issue % 12
    if target.seasonal_totals:
        return {}, {}
    now = int(np.searchsorted(month_numbers(indices.observations["time"]), request.issue))
    same_month, shown, maps = slice(now % 12, now + 1, 12), request.listed, {}
    if own.rain is not None:
        names = (target.index.name, "spi")
        shown |= {f"{name}_{n}": (name, n) for name in names for n in _CONDITION_SCALES}
    for name, one in shown.items():
        record = indices.values(*one)[same_month]
        rank, _ = _ranked(record.to_numpy())
        attrs = {"long_name": "rank in the record of this month, 1 for the driest", "units": "1"}
        maps[name], windows = record[-1], (now + 1 - one[1]) // 12 + 1
        maps[f"{name}_rank"] = xr.Variable(record.dims[1:], rank, attrs | {"rank_of": windows})
    if own.rain is None:
        return maps, {}
    first, last = target.calibration
    ends, rows, records = np.append(np.arange(first, last + 1) * 12 + month, request.issue), [], []
    for window in request.windows:
        totals, scaled = own.sums(own.rain, ends, np.ones(window)), own.at_scale(window)
        count = np.isfinite(totals[:, :-1]).sum(axis=1)
        known = np.isfinite(totals[:, -1]) & (count > 0)
        normal = np.nansum(totals[:, :-1], axis=1) / count.clip(min=1)
        counted = judged(scaled.flags[month]) | region.keeps_doubtful
        index = np.where(counted, scaled.values[:, same_month].T, np.nan)
        in_drought = index[-1] <= target.categories.limits[0]
        rows.append([known, totals[:, -1] * known, normal * known, in_drought])
        records.append([index, np.isfinite(index)])
    found = {"conditions": rows, "record": records}
    return maps, {
        name: zone_totals(np.array(one, float), region.weights(None)) for name, one in found.items()
    }


def _ranked(record: Array) -> tuple[Array, Array]:
    """The rank of the last of a record (year, ...), 1 for the lowest, and its number of years."""
    return 1 + (record < record[-1]).sum(axis=0) + 0 * record[-1], np.isfinite(record).sum(axis=0)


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
        reached = reaching(np.where(counted, index.T, np.nan), target.categories)
        sums[season.name] = dict(
            zip(("judged", "affected"), area_sums(reached, weights), strict=True)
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
    events = request.store.scratch(".csv")
    if request.events:
        longest = indices.values(target.index.name, max(scale for _, scale in listed.values()))
        coords = indices.observations[target.index.inputs[0]].coords
        record, categories = xr.DataArray(longest, coords), target.categories
        write_table(drought_events(record, categories.limits[0], categories=categories), events)
    pack = Packer(tile, None, {"time": _MONTHS_A_CHUNK, "season": 1})
    held: dict[File, OnDisk[Chunks]] = {}
    for file, variables in files.items():
        precision: Precision = "fine" if file == File.INDEX else "exact"
        parts = {
            name: pack.variable(one, request.labels, precision) for name, one in variables.items()
        }
        held |= {file: request.store.hold(Chunks(parts))} if parts else {}
    return _Found(held, sums, events)


def _write(path: Path, header: xr.Dataset, tiles: Sequence[OnDisk[Chunks]]) -> None:
    with PackedFile(path, header) as file:
        for held in tiles:
            file.add(held.get().parts)
    for held in tiles:
        held.path.unlink(missing_ok=True)


def write_index(job: Job, observations: xr.Dataset, store: DiskStore, out: Path) -> None:
    study, inputs, region = job.study, job.inputs, job.region
    names = [season.name for season in inputs.seasons]
    request = _Request(
        job.target,
        tuple(sorted({*study.index.scales, *(one.length for one in inputs.seasons if one.ahead)})),
        tuple(name for name in study.index.also if name != job.target.index.name),
        inputs.seasons,
        np.unique(np.concatenate([job.years(season) for season in inputs.seasons])),
        inputs.issue,
        job.like.size <= MOST_CELLS_FOR_EVENTS and not job.target.seasonal_totals,
        job.labels,
        store,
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
    sums, found = {name: ZoneSums(len(region.zones)) for name in (None, *names)}, []
    for part, own in zip(parts.values(), compute_each(tasks, "Computing the index"), strict=True):
        for season, totals in own.sums.items():
            sums[season].add(part.rows, totals)
        found.append(replace(own, sums={}))
    writes = [
        task(alone, _write, out / file, headers[file], [own.files[file] for own in found])
        for file in found[0].files
    ]
    compute_all(writes, "Writing the index")
    if request.events:
        join_tables([own.events for own in found], out / File.EVENTS)
    if sums[None].sums:
        table = _conditions_table(sums[None].sums, region.zones, request.windows)
        write_table(table, out / File.CONDITIONS_TABLE)
    if inputs.boundary or inputs.zones:
        write_shapes(out / File.REGION, inputs.boundary, inputs.zones)
    by_season = {name: sums[name].sums for name in names}
    for name, own in by_season.items():
        own["total"] += region.unseen(name)
    tables = (
        AreaTable(region.zones, own["total"], job.target.categories, name, request.years).observed(
            own["judged"], own["affected"]
        )
        for name, own in by_season.items()
    )
    write_table(chain.from_iterable(tables), out / part_of("index"))
    save(out / _TOTALS, {str(n): own["total"] for n, own in enumerate(by_season.values())})


def _conditions_table(sums: Arrays, zones: list[str], windows: list[int]) -> pd.DataFrame:
    known, rain, normal, in_drought = sums["conditions"].reshape(-1, 4).T
    total, judged_area = sums["record"].reshape(len(known), 2, -1).transpose(1, 2, 0)
    index = ratio(total, judged_area)
    rank, years = _ranked(index)
    columns = {
        "rain_mm": ratio(rain, known),
        "normal_mm": ratio(normal, known),
        "departure_percent": 100 * (ratio(rain, normal) - 1),
        "drought_percent": 100 * ratio(in_drought, judged_area[-1]),
        "index": index[-1],
        "rank": rank,
        "years": years,
    }
    rows = pd.MultiIndex.from_product([zones, windows], names=["zone", "months"])
    return pd.DataFrame(columns, rows).reset_index()

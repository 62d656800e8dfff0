"""The hindcast stage: forecasts of past years, their areas, and their scores."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Arrays, Categories
from gridcast.decisions.areas import ZoneSums, forecast_sums, observed_sums
from gridcast.forecast.engine import ByTile, Engine
from gridcast.forecast.explain import row_totals
from gridcast.forecast.predict import DIMS, described, labels
from gridcast.forecast.steps import Hindcast, Laid, hindcast_maps
from gridcast.forecast.store import Held
from gridcast.grid.region import Region
from gridcast.grid.tiles import Tile, task
from gridcast.io.results import TileWriter, tile_writer
from gridcast.io.text import write_table
from gridcast.results import File
from gridcast.seasons import SeasonLead
from gridcast.study.schema import at
from gridcast.verification.verify import skill_table, verify, verify_area
from gridcast.workflow.folder import WORK, Folder, part_of
from gridcast.workflow.index_stage import area_table
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.store import save

SELECTED = Path(WORK) / "selected.npz"
"""For the forecast stage: how often each row of each run's pool was kept."""
_TRAINING_SCORES = ("rpss", "heidke", "peirce", "hit_rate", "false_alarm_rate", "roc_area")


def write_hindcast(
    job: Job, engine: Engine, folder: Folder, ends: Mapping[SeasonLead, int], out: Path
) -> None:
    """`ends` gives the last year of each run's record."""
    with at(job.study, "hindcast"):
        tiles = engine.hindcast(job.scheme, ends)
    areas, selected = _write_file(job, engine, folder, tiles, out / File.HINDCAST)
    skill = _write_skill(job, engine, out / File.HINDCAST, out / File.SKILL)
    if job.settings.raw:
        with TemporaryDirectory(dir=out) as scratch:
            forecasts, scores = Path(scratch) / "forecasts.nc", Path(scratch) / "scores.nc"
            _write_file(job, engine, folder, engine.training(job.scheme, ends), forecasts)
            training = _write_skill(job, engine, forecasts, scores)
        keys = ["model", "season", "lead"]
        skill = skill.merge(
            training[[*keys, *_TRAINING_SCORES]], "left", keys, suffixes=("", "_training")
        )
    marks = {name: job.labels[name] for name in ("raw", "synthetic")}
    write_table(skill.assign(**marks), out / File.SKILL_TABLE)
    write_table(
        pd.concat(one[one["kind"] == "hindcast"] for one in areas), out / part_of("hindcast")
    )
    write_table(pd.concat(map(verify_area, areas)), out / File.AREA_SKILL)
    save(out / SELECTED, selected)


def _window(data: xr.Dataset, run: SeasonLead) -> dict[str, slice]:
    """Where a season and lead lie in a file."""
    places = {"season": run.season.name, "lead": run.lead}
    starts = {dim: data.get_index(dim).get_loc(value) for dim, value in places.items()}
    return {dim: slice(start, start + 1) for dim, start in starts.items()}


@dataclass(frozen=True)
class _Summed:
    """A tile's maps on the file's years, its sums in the zones `rows`, and its selections."""

    maps: Arrays
    rows: Array
    forecast: Arrays
    observed: Arrays
    selected: Array


def _summed(
    held: Held[Hindcast],
    laid: Laid,
    tile: Tile,
    years: Array,
    region: Region,
    job: tuple[str, Categories],
) -> _Summed:
    found, (season, categories) = held.get(), job
    weights = region.weights(season)[:, np.searchsorted(tile.cells, found.cell)]
    probability, observed = (
        np.where(laid.scored, one, np.nan) for one in (found.probability, found.observed)
    )
    return _Summed(
        hindcast_maps(held, tile, years),
        region.rows,
        forecast_sums(probability, found.ranks[found.fold], weights),
        observed_sums(observed, weights, categories),
        found.selected[..., laid.scored].ravel(),
    )


def _write_file(
    job: Job, engine: Engine, folder: Folder, tiles: ByTile, path: Path
) -> tuple[list[pd.DataFrame], Arrays]:
    """Write hindcast.nc. Return each run's areas, forecast and observed, and its selections."""
    scored = {run: next(filter(None, own)).get().years for run, own in tiles.items()}
    years, categories = np.unique(np.concatenate(list(scored.values()))), job.target.categories
    regions = [job.region.within(tile.cells) for tile in engine.tiles]
    tasks = [
        task(_summed, held, laid, tile, years, region, (run.season.name, categories))
        for run, own in tiles.items()
        for held, laid, tile, region in zip(
            own, engine.cases[run], engine.tiles, regions, strict=True
        )
        if held
    ]
    header, tables, selected = _header(job, years), [], {}
    results = compute_each(tasks, "Writing the hindcast")
    chunks = engine.tiling.chunks | {"season": 1, "lead": 1}
    # Probabilities hardly compress, and packing them would keep every worker waiting.
    with tile_writer(path, header, chunks, packed=False) as writer, closing(results):
        _write_observed(job, engine, folder, writer, years)
        for number, (run, own) in enumerate(tiles.items()):
            forecast, observed = (ZoneSums(len(job.region.zones)) for _ in range(2))
            counts = np.zeros(0)
            filled = (tile for tile, held in zip(engine.tiles, own, strict=True) if held)
            for tile, found in zip(filled, results, strict=False):
                _write_tile(job, writer, found.maps, tile.window | _window(header, run))
                forecast.add(found.rows, found.forecast)
                observed.add(found.rows, found.observed)
                counts = row_totals(found.selected, counts)
            selected[str(number)], table = counts, area_table(job, folder, run.season)
            rows = table.forecast(
                forecast.sums, scored[run], job.settings.outputs, run.lead, observed.sums
            )
            tables.append(pd.concat([rows, table.observed(observed.sums, scored[run])]))
    return tables, selected


def _header(job: Job, years: Array) -> xr.Dataset:
    names, scheme = labels(job.target, job.settings), job.scheme
    header = job.header(
        model=names["model"],
        season=[season.name for season in job.inputs.seasons],
        lead=sorted({lead for _, lead in job.runs}, reverse=True),
        year=years,
        category=names["category"],
    )
    sizes = {"block": np.int32(scheme.block), "gap": np.int32(scheme.gap)}
    return header.assign_attrs(sizes, scheme=scheme.name)


def _write_observed(
    job: Job, engine: Engine, folder: Folder, writer: TileWriter, years: Array
) -> None:
    with xr.open_dataset(folder.path / File.OBSERVED, engine="netcdf4") as whole:
        for tile in engine.tiling.tiles:
            part = whole[["observed", "scored", "weight"]].isel(tile.window).sel(year=years)
            if job.scheme.name == "forward":  # whose index is defined anew as the years pass
                part["observed"] = xr.full_like(part["observed"], np.nan)
            writer.write({name: values.variable for name, values in part.items()}, tile.window)


def _write_tile(job: Job, writer: TileWriter, maps: Arrays, window: dict[str, slice]) -> None:
    space = [dim for dim in window if dim not in ("season", "lead")]
    for name in ("probability", "expected"):
        axes = ("model", "season", "lead", *DIMS[name][1:], *space)
        writer.write(
            {name: (axes, maps[name][:, None, None], described(name) | job.labels)}, window
        )
    if job.scheme.name == "forward":
        writer.fill("observed", maps["observed"][None], window)


def _verified(hindcast: xr.Dataset, chunks: dict[str, int]) -> xr.Dataset:
    return verify(hindcast.chunk(chunks), scheduler="synchronous")


def _write_skill(job: Job, engine: Engine, hindcast: Path, path: Path) -> pd.DataFrame:
    """Verify each season and lead on its own, so that few sets of maps are in memory."""
    tables, writer = [], None
    with ExitStack() as stack:
        whole = stack.enter_context(xr.open_dataset(hindcast, engine="netcdf4"))
        windows = [_window(whole, run) for run in job.runs]
        chunks = {dim: 2 * size for dim, size in engine.tiling.chunks.items()}
        tasks = [task(_verified, whole.isel(window), chunks) for window in windows]
        for window, skill in zip(windows, compute_each(tasks, "Verifying", 1), strict=True):
            if writer is None:
                axes = skill.coords.to_dataset().drop_vars(list(window)).assign_attrs(skill.attrs)
                header = axes.assign_coords({dim: whole[dim] for dim in window})
                writer = stack.enter_context(tile_writer(path, header, dict.fromkeys(window, 1)))
            labelled = {name: one.assign_attrs(job.labels).variable for name, one in skill.items()}
            writer.write(labelled, window)
            tables.append(skill_table(skill))
    return pd.concat(tables)

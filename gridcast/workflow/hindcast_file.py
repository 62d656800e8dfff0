"""Joining the tiles of a hindcast into hindcast.nc and its rows of area.csv."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.forecast.explain import row_totals
from gridcast.forecast.frame import Arrays, pool_owners
from gridcast.forecast.hindcasts import on_years
from gridcast.forecast.layout import CELLS_PER_TILE, HINDCAST_DIMS, described, labels
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tile, Tiling
from gridcast.io.results import tile_writer
from gridcast.workflow.areas import ZoneSums, area_rows, forecast_sums
from gridcast.workflow.fits import Fitted, Plan
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.problems import load_problem
from gridcast.workflow.region import Share
from gridcast.workflow.store import load


def window_of(data: xr.Dataset, run: Run) -> dict[str, slice]:
    """Where a season and lead lie in a file."""
    places = {"season": run[0].name, "lead": run[1]}
    starts = {dim: data.get_index(dim).get_loc(value) for dim, value in places.items()}
    return {dim: slice(start, start + 1) for dim, start in starts.items()}


def _scored_years(plan: Plan) -> Array:
    return np.concatenate([fold.test for fold in plan.folds])


def _laid_out(
    path: Path, tile: Tile, years: Array, scored: Array, share: Share, pool_size: int
) -> tuple[Arrays, Array, Arrays, Array]:
    """A tile's maps on the file's years, its zones, its sums in them, and its selections."""
    found = load(path)
    maps = {
        name: tile.spread(on_years(found, name, years), found["cell"]) for name in HINDCAST_DIMS
    }
    own = np.searchsorted(tile.cells, found["cell"])
    probability = np.where(scored[own], found["probability"], np.nan)
    ranks = [found["ranks"][fold] for fold in found["fold"]]
    sums = forecast_sums(probability, ranks, Share(share.rows, share.weights[:, own]))
    return maps, share.rows, sums, row_totals(found["selected"][..., scored[own]], pool_size)


def _tasks(job: Job, run: Run, plan: Plan, fitted: Fitted, years: Array) -> Iterator[Any]:
    pool_size = len(pool_owners(load_problem(plan.posed.problem).table))
    for (tile, _), path in zip(plan.posed.tiles, fitted.tiles, strict=True):
        share, scored = job.region.share(run[0].name, tile.cells), plan.posed.scored[tile.cells]
        yield task(_laid_out, path, tile, years, scored, share, pool_size)


def _header(job: Job, years: Array) -> xr.Dataset:
    names, scheme = labels(job.settings), job.scheme
    header = job.header(
        model=names["model"],
        season=[season.name for season in job.inputs.seasons],
        lead=sorted({lead for _, lead in job.runs}, reverse=True),
        year=years,
        category=names["category"],
    )
    sizes = {"block": np.int32(scheme.block), "gap": np.int32(scheme.gap)}
    return header.assign_attrs(sizes, scheme=scheme.name)


def _rows(job: Job, run: Run, plan: Plan, sums: Arrays) -> pd.DataFrame:
    posed, years = plan.posed, _scored_years(plan)
    return area_rows(
        sums,
        posed.total,
        job.region.zones,
        job.settings.outputs,
        years,
        job.settings.categories,
        posed.observed[:, np.searchsorted(posed.years, years)],
        season=run[0].name,
        lead=run[1],
        kind="hindcast",
    )


def write_hindcast_file(
    job: Job, plans: Mapping[Run, Plan], fitted: Mapping[Run, Fitted], observed: Path, path: Path
) -> tuple[pd.DataFrame, Arrays]:
    """Write the file. Return its rows of area.csv, and each run's selections by its number."""
    years = np.unique(np.concatenate([_scored_years(plan) for plan in plans.values()]))
    header, tables, selected = _header(job, years), [], {}
    tasks = [one for run in plans for one in _tasks(job, run, plans[run], fitted[run], years)]
    results = compute_each(tasks, "Writing the hindcast")
    tiling = Tiling.of(job.like, CELLS_PER_TILE)
    chunks = tiling.chunks | {"season": 1, "lead": 1}
    # Probabilities hardly compress, and packing them would keep every worker waiting.
    with tile_writer(path, header, chunks, packed=False) as writer, closing(results):
        for number, (run, plan) in enumerate(plans.items()):
            zones, counts = ZoneSums(len(job.region.zones)), np.zeros(())
            for (tile, _), (maps, rows, sums, own) in zip(plan.posed.tiles, results, strict=False):
                for name, (_, *dims) in HINDCAST_DIMS.items():
                    axes = ("model", "season", "lead", *dims, *tile.window)
                    variable = axes, maps[name][:, None, None], described(name) | job.labels
                    writer.write({name: variable}, tile.window | window_of(header, run))
                zones.add(rows, sums)
                counts = counts + own
            selected[str(number)] = counts
            tables.append(_rows(job, run, plan, zones.sums))
        with xr.open_dataset(observed, engine="netcdf4") as whole:
            for tile in tiling.tiles:
                part = whole[["observed", "scored", "weight"]].isel(tile.window).sel(year=years)
                writer.write({name: values.variable for name, values in part.items()}, tile.window)
    return pd.concat(tables), selected

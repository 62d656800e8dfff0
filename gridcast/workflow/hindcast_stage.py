"""The hindcast stage: forecasts of past years, their areas, and their scores."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.folds import Fold
from gridcast.forecast.explain import row_totals
from gridcast.forecast.frame import NEAR_YEARS, Arrays, pool_owners
from gridcast.forecast.hindcasts import on_years
from gridcast.forecast.layout import CELLS_PER_TILE, HINDCAST_DIMS, described, labels
from gridcast.forecast.outlook import hindcast_cells
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tile, Tiling
from gridcast.io.text import read_result_table, write_table
from gridcast.verification.area import verify_area
from gridcast.verification.verify import skill_table, verify
from gridcast.workflow.areas import ZoneSums, area_rows, forecast_sums, part_of
from gridcast.workflow.folder import WORK, Folder
from gridcast.workflow.job import Job
from gridcast.workflow.netcdf import tile_writer
from gridcast.workflow.parallel import compute_all, compute_each
from gridcast.workflow.problems import Posed, cases_digest, load_cases, load_problem, shared_fit
from gridcast.workflow.progress import progress
from gridcast.workflow.region import Share
from gridcast.workflow.sources import at
from gridcast.workflow.store import digest, keep_only, kept, load, save

SELECTED = Path(WORK) / "selected.npz"
"""For the forecast stage: how often each row of each run's pool was kept."""
_TRAINING_SCORES = ("rpss", "heidke", "peirce", "hit_rate", "false_alarm_rate", "roc_area")


@dataclass(frozen=True)
class _Finished:
    """One season and lead, as a file for each tile."""

    years: Array
    pool_size: int
    files: list[Path]


def _tile(
    problem: Problem,
    path: Path,
    folds: list[Fold],
    fits: list[Path],
    settings: Settings,
    folder: Path,
) -> Path:
    cases = load_cases(path, int(problem.table.years[-1]))

    def forecasts() -> Arrays:
        found = hindcast_cells(problem, cases, folds, [load(fit) for fit in fits], settings)
        return found | {"cell": cases.cell}

    return kept(folder, digest([fit.name for fit in fits], cases_digest(cases)), forecasts)


def _compute(
    job: Job, posed: dict[Run, Posed], ends: Mapping[Run, int], home: Path, resubstitute: bool
) -> dict[Run, _Finished]:
    """Run every fold; or, to `resubstitute`, forecast the scored years having trained on them."""
    planned, fit_tasks, tile_tasks = {}, [], []
    for run, one in posed.items():
        problem = load_problem(one.problem, ends[run])
        with at(job.study, "hindcast"):
            folds = problem.folds(job.scheme)
        if resubstitute:
            years = (
                folds[0].train if job.scheme.name == "split" else tuple(problem.observed.tolist())
            )
            folds = [
                Fold(years, tuple(problem.table.covered(np.array(years), 1)[-NEAR_YEARS:].tolist()))
            ]
        key, shared = (
            digest(problem.arrays, job.settings),
            task(load_problem, one.problem, ends[run]),
        )
        fits = [task(shared_fit, shared, fold, job.settings, key, home) for fold in folds]
        tile_tasks += [
            task(_tile, shared, path, folds, fits, job.settings, home) for _, path in one.tiles
        ]
        fit_tasks += fits
        planned[run] = (
            np.concatenate([fold.test for fold in folds]),
            len(pool_owners(problem.table)),
        )
    label = "Scoring the training years" if resubstitute else "Hindcasting"
    files = compute_all([*tile_tasks, *fit_tasks], label)
    keep_only(home, files)
    remaining = iter(files)
    return {
        run: _Finished(*planned[run], [next(remaining) for _ in posed[run].tiles]) for run in posed
    }


def _laid_out(
    path: Path, tile: Tile, years: Array, scored: Array, share: Share, pool_size: int
) -> tuple[Arrays, Arrays, Array]:
    """A tile's maps on the file's years, its zone sums, and its selections."""
    found = load(path)
    maps = {
        name: tile.spread(on_years(found, name, years), found["cell"]) for name in HINDCAST_DIMS
    }
    own = np.searchsorted(tile.cells, found["cell"])
    probability = np.where(scored[own], found["probability"], np.nan)
    ranks = [found["ranks"][fold] for fold in found["fold"]]
    sums = forecast_sums(probability, ranks, Share(share.rows, share.weights[:, own]))
    return maps, sums, row_totals(found["selected"][..., scored[own]], pool_size)


def _window(header: xr.Dataset, run: Run) -> dict[str, slice]:
    places = {"season": run[0].name, "lead": run[1]}
    starts = {dim: header.get_index(dim).get_loc(value) for dim, value in places.items()}
    return {dim: slice(start, start + 1) for dim, start in starts.items()}


def _write_forecasts(
    job: Job, folder: Folder, posed: dict[Run, Posed], finished: dict[Run, _Finished], path: Path
) -> tuple[pd.DataFrame, Arrays]:
    """Write hindcast.nc, and return its rows of area.csv and each run's selections."""
    years, names = (
        np.unique(np.concatenate([one.years for one in finished.values()])),
        labels(job.settings),
    )
    header = job.header(
        model=names["model"],
        season=[season.name for season in job.inputs.seasons],
        lead=sorted({lead for _, lead in posed}, reverse=True),
        year=years,
        category=names["category"],
    ).assign_attrs(
        scheme=job.scheme.name, block=np.int32(job.scheme.block), gap=np.int32(job.scheme.gap)
    )
    tiling, tables, selected = Tiling.of(job.like, CELLS_PER_TILE), [], {}
    pieces = [
        (run, tile, file, job.region.share(run[0].name, tile.cells))
        for run, one in posed.items()
        for (tile, _), file in zip(one.tiles, finished[run].files, strict=True)
    ]
    tasks = [
        task(
            _laid_out,
            file,
            tile,
            years,
            posed[run].scored[tile.cells],
            share,
            finished[run].pool_size,
        )
        for run, tile, file, share in pieces
    ]
    with tile_writer(path, header, tiling.chunks | {"season": 1, "lead": 1}) as writer:
        results = zip(pieces, compute_each(tasks, "Writing the hindcast"), strict=True)
        for number, (run, tiles) in enumerate(groupby(results, key=lambda result: result[0][0])):
            sums, counts, one = ZoneSums(len(job.region.zones)), 0, posed[run]
            for (_, tile, _, share), (maps, own_sums, own_counts) in tiles:
                variables = {
                    name: (
                        ("model", "season", "lead", *dims[1:], *tile.window),
                        maps[name][:, None, None],
                        described(name) | job.labels,
                    )
                    for name, dims in HINDCAST_DIMS.items()
                }
                writer.write(variables, tile.window | _window(header, run))
                sums.add(share.rows, own_sums)
                counts = counts + own_counts
            selected[str(number)] = np.asarray(counts)
            observed = one.observed[:, np.searchsorted(one.years, finished[run].years)]
            tables.append(
                area_rows(
                    sums.sums,
                    one.total,
                    job.region.zones,
                    names["model"],
                    finished[run].years,
                    job.settings.categories,
                    observed,
                    season=run[0].name,
                    lead=run[1],
                    kind="hindcast",
                )
            )
        with xr.open_dataset(folder.path / "observed.nc", engine="netcdf4") as whole:
            for tile in tiling.tiles:
                part = whole[["observed", "scored", "weight"]].isel(tile.window).sel(year=years)
                writer.write({name: values.variable for name, values in part.items()}, tile.window)
    return pd.concat(tables), selected


def _write_skill(job: Job, runs: list[Run], hindcast: Path, path: Path) -> pd.DataFrame:
    """Verify one season and lead at a time, so that only one set of maps is in memory."""
    chunks, tables = Tiling.of(job.like, CELLS_PER_TILE).chunks | {"season": 1, "lead": 1}, []
    with ExitStack() as stack:
        whole = stack.enter_context(xr.open_dataset(hindcast, engine="netcdf4"))
        advance, writer = stack.enter_context(progress("Verifying", len(runs))), None
        for run in runs:
            window = _window(whole, run)
            skill = verify(whole.isel(window).chunk(chunks))
            if writer is None:
                axes = skill.coords.to_dataset().drop_vars(list(window)).assign_attrs(skill.attrs)
                header = axes.assign_coords({dim: whole[dim] for dim in window})
                writer = stack.enter_context(tile_writer(path, header, dict.fromkeys(window, 1)))
            writer.write(
                {name: v.assign_attrs(job.labels).variable for name, v in skill.items()}, window
            )
            tables.append(skill_table(skill))
            advance()
    return pd.concat(tables)


def write_hindcast(
    job: Job, folder: Folder, posed: dict[Run, Posed], ends: Mapping[Run, int], out: Path
) -> None:
    """`ends` gives the last year of each run's record."""
    finished = _compute(job, posed, ends, folder.work / "hindcast", resubstitute=False)
    areas, selected = _write_forecasts(job, folder, posed, finished, out / "hindcast.nc")
    skill = _write_skill(job, list(posed), out / "hindcast.nc", out / "skill.nc")
    if job.settings.raw:
        finished = _compute(job, posed, ends, folder.work / "training", resubstitute=True)
        with TemporaryDirectory(dir=out) as scratch:
            forecasts, scores = Path(scratch) / "forecasts.nc", Path(scratch) / "scores.nc"
            _write_forecasts(job, folder, posed, finished, forecasts)
            training = _write_skill(job, list(posed), forecasts, scores)
        keys = ["model", "season", "lead"]
        skill = skill.merge(
            training[[*keys, *_TRAINING_SCORES]], "left", keys, suffixes=("", "_training")
        )
    marks = {name: job.labels[name] for name in ("raw", "synthetic")}
    write_table(skill.assign(**marks), out / "skill.csv")
    write_table(areas, out / part_of("hindcast"))
    observed = read_result_table(folder.path / part_of("index"))
    write_table(verify_area(pd.concat([observed, areas])), out / "area_skill.csv")
    save(out / SELECTED, selected)

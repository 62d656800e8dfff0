"""Laying out every season and lead on disk, so that a task needs only file names."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.forecast.cases import Cases
from gridcast.forecast.layout import CELLS_PER_TILE
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.problem import Problem, sample_cases, sample_of
from gridcast.forecast.target import Run, Target
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tile, Tiling
from gridcast.indices.flags import Flag
from gridcast.progress import progress
from gridcast.study.schema import at
from gridcast.workflow.cube import Cube
from gridcast.workflow.folder import Folder
from gridcast.workflow.index_stage import HISTORY
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_all
from gridcast.workflow.store import digest, keep_only, load, save


@dataclass(frozen=True)
class Posed:
    """One season and lead: its problem and its tiles' cases as files, and what the index found."""

    problem: Path
    tiles: list[tuple[Tile, Path]]
    """The tiles that have cells to forecast."""
    scored: Array
    """Whether each cell of the grid counts in scores and affected area."""
    total: Array
    """Each zone's area."""
    years: Array
    observed: Array
    """(zone, year, limit): the percentage in drought in `years`."""


def load_problem(path: Path, until: int | None = None) -> Problem:
    problem = Problem.from_arrays(load(path))
    return problem if until is None else problem.until(until)


def load_cases(path: Path, until: int | None = None) -> Cases:
    cases = Cases.from_arrays(load(path))
    return cases if until is None else cases.until(until)


def cases_digest(cases: Cases) -> str:
    # A gap in some later month changes the flags, and nothing that is learned.
    return digest(cases.arrays | {"flag": cases.flag & ~int(Flag.GAPS)})


def _write_cases(
    cube: Cube,
    tile: Tile,
    inside: Array,
    target: Target,
    runs: dict[Run, Array],
    levels: Array,
    stem: Path,
) -> list[tuple[Path, Array]]:
    """Each run's file and cells."""
    paths = [stem.with_name(f"{stem.name}-{number}.npz") for number in range(len(runs))]
    if not all(path.exists() for path in paths):
        found = target.cases(cube.read(tile), tile.cells, runs, levels)
        for path, cases in zip(paths, found.values(), strict=True):
            save(path, cases.take(np.isin(cases.cell, inside)).arrays)
    return [(path, load(path, ["cell"])["cell"]) for path in paths]


def read_predictors(job: Job) -> dict[str, Predictor]:
    """The predictors in memory. They are small once they are in boxes."""
    with progress("Reading the predictors", len(job.predictors)) as advance:
        found = {}
        for name, one in job.predictors.items():
            found[name] = replace(one, values=one.values.compute(scheduler="threads"))
            advance()
    return found


def pose(
    job: Job, folder: Folder, cube: Cube, predictors: dict[str, Predictor]
) -> dict[Run, Posed]:
    home, inside, levels = folder.work / "cases", job.region.inside, job.settings.levels
    key = job.key("index", list(job.runs), levels)
    tiles = [tile for tile in Tiling.of(job.like, CELLS_PER_TILE).tiles if inside[tile.cells].any()]
    tasks = [
        task(
            _write_cases,
            cube.within(tile),
            tile,
            tile.cells[inside[tile.cells]],
            job.target,
            job.runs,
            levels,
            home / f"{key}-{number}",
        )
        for number, tile in enumerate(tiles)
    ]
    written = compute_all(tasks, "Laying out the seasons")
    history = load(folder.path / HISTORY)
    with xr.open_dataset(folder.path / "observed.nc", engine="netcdf4") as observed:
        scored = observed["scored"].to_numpy().reshape(len(job.inputs.seasons), -1) > 0
    posed = {}
    for (season, lead), files in zip(job.runs, zip(*written, strict=True), strict=True):
        number, weight = job.inputs.seasons.index(season), job.region.whole(season.name)
        with at(job.study, f"seasons.{season.name}"):
            cells = sample_of(np.flatnonzero(scored[number] & (weight > 0)))
        sample = sample_cases(
            (load_cases(path) for path, own in files if np.isin(own, cells).any()), cells
        )
        problem = Problem.posed(
            season, lead, job.target.calibration, predictors, sample, weight[cells]
        )
        posed[season, lead] = Posed(
            save(home / f"problem-{digest(problem.arrays)}.npz", problem.arrays),
            [(tile, path) for tile, (path, own) in zip(tiles, files, strict=True) if len(own)],
            scored[number],
            history[f"total.{number}"],
            history["years"],
            history[f"percent.{number}"],
        )
    in_use = [path for files in written for path, _ in files]
    keep_only(home, [*in_use, *(one.problem for one in posed.values())])
    return posed

"""The hindcast stage: forecasts of past years, their areas, and their scores."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.folds import Fold
from gridcast.forecast.frame import NEAR_YEARS
from gridcast.forecast.layout import CELLS_PER_TILE
from gridcast.forecast.outlook import hindcast_cells
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.grid.tiles import Tiling
from gridcast.io.results import tile_writer
from gridcast.io.text import read_result_table, write_table
from gridcast.study.schema import at
from gridcast.verification.verify import skill_table, verify, verify_area
from gridcast.workflow.areas import part_of
from gridcast.workflow.fits import Plan, fit_all
from gridcast.workflow.folder import WORK, Folder
from gridcast.workflow.hindcast_file import window_of, write_hindcast_file
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.problems import Posed, load_problem
from gridcast.workflow.store import save

SELECTED = Path(WORK) / "selected.npz"
"""For the forecast stage: how often each row of each run's pool was kept."""
_TRAINING_SCORES = ("rpss", "heidke", "peirce", "hit_rate", "false_alarm_rate", "roc_area")


def write_hindcast(
    job: Job, folder: Folder, posed: Mapping[Run, Posed], ends: Mapping[Run, int], out: Path
) -> None:
    """`ends` gives the last year of each run's record."""
    with at(job.study, "hindcast"):
        plans = {
            run: Plan(one, ends[run], load_problem(one.problem, ends[run]).folds(job.scheme))
            for run, one in posed.items()
        }
    fitted = fit_all(plans, hindcast_cells, job.settings, folder.work / "hindcast", "Hindcasting")
    observed, hindcast = folder.path / "observed.nc", out / "hindcast.nc"
    areas, selected = write_hindcast_file(job, plans, fitted, observed, hindcast)
    skill = _write_skill(job, hindcast, out / "skill.nc")
    if job.settings.raw:
        keys = ["model", "season", "lead"]
        training = _training_skill(job, folder, plans, out)[[*keys, *_TRAINING_SCORES]]
        skill = skill.merge(training, "left", keys, suffixes=("", "_training"))
    marks = {name: job.labels[name] for name in ("raw", "synthetic")}
    write_table(skill.assign(**marks), out / "skill.csv")
    write_table(areas, out / part_of("hindcast"))
    history = read_result_table(folder.path / part_of("index"))
    write_table(verify_area(pd.concat([history, areas])), out / "area_skill.csv")
    save(out / SELECTED, selected)


def _verified(hindcast: xr.Dataset, chunks: dict[str, int]) -> xr.Dataset:
    return verify(hindcast.chunk(chunks), scheduler="synchronous")


def _write_skill(job: Job, hindcast: Path, path: Path) -> pd.DataFrame:
    """Verify each season and lead on its own, so that few sets of maps are in memory."""
    tables, writer = [], None
    with ExitStack() as stack:
        whole = stack.enter_context(xr.open_dataset(hindcast, engine="netcdf4"))
        windows = [window_of(whole, run) for run in job.runs]
        chunks = {dim: 2 * n for dim, n in Tiling.of(job.like, CELLS_PER_TILE).chunks.items()}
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


def _training_skill(job: Job, folder: Folder, plans: Mapping[Run, Plan], out: Path) -> pd.DataFrame:
    """The scores of models on the very years that they were trained on."""
    seen = {}
    for run, plan in plans.items():
        problem = load_problem(plan.posed.problem, plan.until)
        train = np.array(plan.folds[0].train) if job.scheme.name == "split" else problem.observed
        test = problem.table.covered(train, 1)[-NEAR_YEARS:]
        seen[run] = Plan(
            plan.posed, plan.until, [Fold(tuple(train.tolist()), tuple(test.tolist()))]
        )
    home, label = folder.work / "training", "Scoring the training years"
    fitted = fit_all(seen, hindcast_cells, job.settings, home, label)
    with TemporaryDirectory(dir=out) as scratch:
        forecasts = Path(scratch) / "forecasts.nc"
        write_hindcast_file(job, seen, fitted, folder.path / "observed.nc", forecasts)
        return _write_skill(job, forecasts, Path(scratch) / "scores.nc")

"""The final fit, and knowing when a stored one can be used again."""

import logging
from collections.abc import Iterator
from pathlib import Path

from gridcast.forecast.model import Model, final_cells, read_models, remembered, write_models
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.workflow.folder import Folder
from gridcast.workflow.job import Job
from gridcast.workflow.netcdf import prepared
from gridcast.workflow.parallel import compute_all
from gridcast.workflow.problems import Posed, cases_digest, load_cases, load_problem, shared_fit
from gridcast.workflow.sources import at
from gridcast.workflow.store import digest, keep_only, kept, load

log = logging.getLogger(__name__)

MODEL = "model.nc"


def _training_digest(job: Job, posed: Posed, last_year: int) -> str:
    """A hash of all that a model trained up to `last_year` learns from."""
    cases = [cases_digest(load_cases(path, last_year)) for _, path in posed.tiles]
    return digest(load_problem(posed.problem, last_year).arrays, cases, job.settings, job.target)


def reusable(job: Job, folder: Folder, posed: dict[Run, Posed]) -> dict[Run, int] | None:
    """If model.nc can make this issue's forecasts, the year at which its record ended, by run."""
    if not (folder.path / MODEL).exists():
        return None
    tree, models = read_models(folder.path / MODEL)
    tree.close()
    stored = {(model.season, model.lead): model for model in models}
    for run, year in job.forecasts.items():
        model = stored.get(run)
        if model is None:
            reason = f"it has no model for {run[0].name} at lead {run[1]}"
        elif model.last_year >= year:
            reason = f"it has learned from {run[0].name} {year}"
        elif model.labels.get("training") != _training_digest(job, posed[run], model.last_year):
            reason = "the settings, or the data that it learned from, have changed"
        else:
            continue
        log.info("%s cannot be used again: %s.", MODEL, reason)
        return None
    log.info("Using the stored %s, without retraining.", MODEL)
    return {run: model.labels["record_end"] for run, model in stored.items()}


def _tile(problem: Problem, path: Path, fit: Path, settings: Settings, folder: Path) -> Path:
    cases = load_cases(path, int(problem.table.years[-1]))
    key = digest(fit.name, cases_digest(cases))
    return kept(folder, key, lambda: final_cells(problem, cases, load(fit), settings))


def write_model(
    job: Job, folder: Folder, posed: dict[Run, Posed], ends: dict[Run, int], out: Path
) -> None:
    home, tasks, last_years = folder.work / "final", [], {}
    for run, one in posed.items():
        whole = load_problem(one.problem)
        with at(job.study, "forecast"):
            fold = whole.final_fold(job.inputs.issue)
        last_years[run] = fold.train[-1]
        key = digest(whole.until(fold.train[-1]).arrays, job.settings)
        problem = task(load_problem, one.problem, fold.train[-1])
        fit = task(shared_fit, problem, fold, job.settings, key, home)
        tasks += [
            fit,
            *(task(_tile, problem, path, fit, job.settings, home) for _, path in one.tiles),
        ]
    files = compute_all(tasks, "Fitting the final models")
    keep_only(home, files)

    def models() -> Iterator[Model]:
        remaining = iter(files)
        for run, one in posed.items():
            shared = remembered(load_problem(one.problem), load(next(remaining)))
            tiles = [next(remaining) for _ in one.tiles]
            labels = {
                "predictors": list(job.predictors),
                "delays": [predictor.delay for predictor in job.predictors.values()],
                "training": _training_digest(job, one, last_years[run]),
                "record_end": ends[run],
            }
            yield Model(*run, job.target, job.settings, shared, map(load, tiles), labels)

    write_models(out / MODEL, prepared(job.header()), models())

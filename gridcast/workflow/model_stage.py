"""The final fit, and knowing when a stored one can be used again."""

import logging
from itertools import starmap
from pathlib import Path

from gridcast.folds import Fold
from gridcast.forecast.cases import Cases
from gridcast.forecast.frame import Arrays
from gridcast.forecast.model import Model, final_cells, read_models, remembered, write_models
from gridcast.forecast.predictors import how_read, run_ages
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import Run
from gridcast.study.schema import at
from gridcast.workflow.fits import Plan, fit_all
from gridcast.workflow.folder import Folder
from gridcast.workflow.job import Job
from gridcast.workflow.problems import Posed, cases_digest, load_cases, load_problem
from gridcast.workflow.store import digest, load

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


def _final_tile(
    problem: Problem, cases: Cases, folds: list[Fold], shared: list[Arrays], settings: Settings
) -> Arrays:
    return final_cells(problem, cases, shared[0], settings)


def write_model(
    job: Job, folder: Folder, posed: dict[Run, Posed], ends: dict[Run, int], out: Path
) -> None:
    plans = {}
    for run, one in posed.items():
        with at(job.study, "forecast"):
            fold = load_problem(one.problem).final_fold(job.inputs.issue)
        plans[run] = Plan(one, fold.train[-1], [fold])
    label = "Fitting the final models"
    fitted = fit_all(plans, _final_tile, job.settings, folder.work / "final", label)

    def model(run: Run, plan: Plan) -> Model:
        shared = remembered(load_problem(plan.posed.problem), load(fitted[run].shared[0]))
        labels = {
            "predictors": how_read(job.predictors),
            "run_ages": run_ages(job.predictors, *run),
            "training": _training_digest(job, plan.posed, plan.until),
            "record_end": ends[run],
        }
        return Model(*run, job.target, job.settings, shared, map(load, fitted[run].tiles), labels)

    write_models(out / MODEL, job.header(), starmap(model, plans.items()))

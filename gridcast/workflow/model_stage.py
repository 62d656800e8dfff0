"""The final fit, and knowing when a stored one can be used again."""

import logging
from collections.abc import Mapping
from pathlib import Path

from gridcast.forecast.engine import Engine
from gridcast.forecast.predictors import how_read, run_ages
from gridcast.forecast.steps import Laid
from gridcast.forecast.storage import FORMAT_VERSION, Fit, open_fits, stored_labels, write_fits
from gridcast.grid.tiles import task
from gridcast.results import File
from gridcast.seasons import SeasonLead
from gridcast.study.schema import at
from gridcast.workflow.folder import Folder
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_all
from gridcast.workflow.store import digest

log = logging.getLogger(__name__)


def _cases_digest(laid: Laid, last_year: int) -> str:
    return digest(laid.cases.get().until(last_year))


def _training_digests(job: Job, engine: Engine, ends: Mapping[SeasonLead, int]) -> list[str]:
    """For each run, a hash of all that a fit learns from if it is trained up to that year."""
    tasks = [
        task(_cases_digest, laid, end) for run, end in ends.items() for laid in engine.cases[run]
    ]
    cases, count = compute_all(tasks, "Comparing the training data"), len(engine.tiles)
    return [
        digest(design, *cases[number * count :][:count], job.settings, job.target, job.own_code)
        for number, design in enumerate(engine.designs(ends).values())
    ]


def reusable(job: Job, engine: Engine, folder: Folder) -> dict[SeasonLead, int] | None:
    """If model.nc can make this issue's forecasts, the year at which its record ended, by run."""
    if not (folder.path / File.MODEL).exists():
        return None
    tree, groups = open_fits(folder.path / File.MODEL)
    with tree:
        stored = {run: stored_labels(group) for run, group in groups.items()}
    if reason := _obstacle(job, engine, stored, tree.attrs["format_version"]):
        log.info("%s cannot be used again: %s.", File.MODEL, reason)
        return None
    log.info("Using the stored %s, without retraining.", File.MODEL)
    return {run: labels["record_end"] for run, labels in stored.items()}


def _obstacle(job: Job, engine: Engine, stored: Mapping[SeasonLead, dict], version: int) -> str:
    if version != FORMAT_VERSION:
        return "an earlier release fitted it, and its track record cannot be made again"
    for run, year in job.forecasts.items():
        if "training" not in stored.get(run, {}):
            return f"it has no model of this study for {run}"
        if stored[run]["trained_to"] >= year:
            return f"it has learned from {run.season.name} {year}"
    now = _training_digests(job, engine, {run: stored[run]["trained_to"] for run in job.forecasts})
    if now != [stored[run]["training"] for run in job.forecasts]:
        return "the settings, or the data that it learned from, have changed"
    return ""


def write_model(job: Job, engine: Engine, ends: Mapping[SeasonLead, int], out: Path) -> None:
    with at(job.study, "forecast"):
        pooled, tiles = engine.fit(job.inputs.issue)
    last = {run: int(one.get().shared.features.train[-1]) for run, one in pooled.items()}
    fits = []
    for run, training in zip(last, _training_digests(job, engine, last), strict=True):
        labels = {
            "predictors": how_read(job.predictors),
            "run_ages": run_ages(job.predictors, *run),
            "training": training,
            "trained_to": last[run],
            "record_end": ends[run],
        }
        fit = Fit(run, job.target, job.settings, pooled[run].get(), labels)
        fits.append((fit, (part.get() for part in tiles[run] if part)))
    write_fits(out / File.MODEL, job.header(), fits)

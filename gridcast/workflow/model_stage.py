"""The final fit, and knowing when a stored one can be used again."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from gridcast.forecast.engine import Engine
from gridcast.forecast.predictors import how_read, run_ages
from gridcast.forecast.storage import FORMAT_VERSION, Fit, FitWriter, stored_runs
from gridcast.grid.tiles import task
from gridcast.results import File
from gridcast.seasons import SeasonLead
from gridcast.study.schema import at
from gridcast.workflow.folder import Folder
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import alone, compute_all

log = logging.getLogger(__name__)

Digests = Callable[[Mapping[SeasonLead, int]], dict[SeasonLead, str]]
"""For each run, a hash of all that a fit learns from if it is trained up to that year."""


def reusable(job: Job, folder: Folder, digests: Digests) -> dict[SeasonLead, int] | None:
    """If model.nc can make this issue's forecasts, the year at which its record ended, by run."""
    if not (folder.path / File.MODEL).exists():
        return None
    version, groups = stored_runs(folder.path / File.MODEL)
    stored = {run: labels for run, (_, labels) in groups.items()}
    if reason := _obstacle(job, stored, version, digests):
        log.info("%s cannot be used again: %s.", File.MODEL, reason)
        return None
    log.info("Using the stored %s, without retraining.", File.MODEL)
    return {run: labels["record_end"] for run, labels in stored.items()}


def _obstacle(job: Job, stored: Mapping[SeasonLead, dict], version: int, digests: Digests) -> str:
    if version != FORMAT_VERSION:
        return "an earlier release fitted it, and its track record cannot be made again"
    for run, year in job.forecasts.items():
        if "training" not in stored.get(run, {}):
            return f"it has no model of this study for {run}"
        if stored[run]["trained_to"] >= year:
            return f"it has learned from {run.season.name} {year}"
    now = digests({run: stored[run]["trained_to"] for run in job.forecasts})
    if any(now[run] != stored[run]["training"] for run in job.forecasts):
        return "the settings, or the data that it learned from, have changed"
    return ""


def write_model(
    job: Job,
    engine: Engine,
    folder: Folder,
    ends: Mapping[SeasonLead, int],
    digests: Digests,
    out: Path,
) -> None:
    """Fit the runs that the folder's model.nc does not hold already."""
    last = {run: run.season.upcoming(job.inputs.issue)[0] - 1 for run in job.runs}
    labels = {
        run: {
            "predictors": how_read(job.predictors),
            "run_ages": run_ages(job.predictors, *run),
            "training": training,
            "trained_to": last[run],
            "record_end": ends[run],
            "code": job.code,
        }
        for run, training in digests(last).items()
    }
    old = stored_runs(folder.path / File.MODEL)[1] if folder.owns(File.MODEL) else {}
    same = {run: group for run, (group, own) in old.items() if own == labels.get(run)}
    with at(job.study, "forecast"):
        pooled, tiles = engine.fit(job.inputs.issue, [run for run in job.runs if run not in same])
    fits = {
        run: (
            partial(Fit, run, job.target, job.settings, labels=labels[run]),
            pooled[run],
            tiles[run],
        )
        for run in pooled
    }
    sources = [same.get(run) or fits[run] for run in job.runs]
    writing = task(
        alone, _write, job.header(), tuple(sources), folder.path / File.MODEL, out / File.MODEL
    )
    compute_all([writing], "Writing the models")


def _write(header: xr.Dataset, sources: tuple[Any, ...], old: Path, path: Path) -> None:
    """Each source is a group of the `old` file, or a new fit's maker and its parts."""
    with FitWriter(path, header) as writer:
        for source in sources:
            if isinstance(source, str):
                writer.copy(old, source)
            else:
                make, pooled, tiles = source
                held = list(filter(None, tiles))
                count = sum(len(one.field("cell")) for one in held)
                writer.write(make(pooled.get()), (one.get() for one in held), count)

"""Running a study, stage by stage, doing only what is not already done."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import dask
import xarray as xr

from gridcast.conventions import month_label, month_numbers
from gridcast.errors import GridcastError, suggest
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.target import Run
from gridcast.io.results import safe_interrupts
from gridcast.products.publish import publish
from gridcast.progress import progress
from gridcast.results import Outcome
from gridcast.study.load import load_study
from gridcast.study.schema import Study
from gridcast.workflow.archive import archive_bulletin, archive_forecast, previous_issue
from gridcast.workflow.cube import Cube
from gridcast.workflow.folder import Folder
from gridcast.workflow.forecast_stage import forecast_name, write_forecasts
from gridcast.workflow.hindcast_stage import write_hindcast
from gridcast.workflow.index_stage import write_index
from gridcast.workflow.inputs import load_inputs
from gridcast.workflow.job import STAGES, Job
from gridcast.workflow.manifest import continues, keeps_areas, write_manifest
from gridcast.workflow.model_stage import MODEL, reusable, write_model
from gridcast.workflow.parallel import LostWorkerError, map_in_processes, parallel, preload
from gridcast.workflow.problems import Posed, load_problem, pose, read_predictors
from gridcast.workflow.revisions import noted, revisions
from gridcast.workflow.store import code_digest, digest

log = logging.getLogger(__name__)

_FILES = {
    "index": ["index.nc", "flags.nc", "observed.nc", "conditions.nc", "area.csv", "run.json"],
    "hindcast": ["hindcast.nc", "skill.nc", "skill.csv", "area_skill.csv"],
    "forecast": [],
    "bulletin": ["bulletin.html"],
}
_OTHER_FILES = (
    *("events.csv", "conditions.csv", "region.geojson", MODEL),
    *("forecast", "drivers", "maps", "review"),
)


def run(
    study: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    stage: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    offline: bool = False,
) -> Outcome:
    """Run a study file, or a ready study by name, and write its results into the folder `out`.

    `stage` stops after "index", "hindcast", "forecast" or "bulletin". The last two use a stored
    model.nc where it still fits the study; a whole run trains on any new years. Work goes to
    `scheduler`, to `workers` processes, to an existing dask client or to the study's [cluster]:
    the first that is given. `offline` uses only what has been fetched.
    """
    if stage not in (None, *STAGES):
        raise GridcastError(f"'{stage}' is not a stage. {suggest(str(stage), STAGES)}")
    last = stage or "bulletin"
    loaded = load_study(os.fspath(study))
    wanted = STAGES[: STAGES.index(last) + 1]

    def attempt() -> None:
        with safe_interrupts(), ExitStack() as stack:
            if workers is not None and not scheduler:
                stack.enter_context(parallel(workers))
                preload(*["gridcast.products.atlas"] * (last == "bulletin"), "dask.array")
            job = _checked_job(loaded, last, offline)
            folder = stack.enter_context(Folder(Path(out)).locked())
            folder.set_aside_unrecorded(chain(*_FILES.values(), _OTHER_FILES))
            folder.check_free(name for one in wanted for name in _FILES[one])
            job.size.check_disk(folder.path)
            if scheduler or workers is None:  # a queue is asked for jobs only once all is in order
                stack.enter_context(parallel(None, scheduler, loaded.cluster))
            _Runner(job, folder, wanted, retrain=stage is None).run()

    try:
        attempt()
    except LostWorkerError:
        log.warning("A worker was killed. Carrying on with new ones.")
        attempt()
    return Outcome(Path(out).expanduser())


def _checked_job(study: Study, stage: Any, offline: bool) -> Job:
    with dask.config.set(scheduler="threads"), xr.set_options(use_numbagg=False):
        inputs = load_inputs(study, offline, "forecast" if stage == "bulletin" else stage)
        return Job(study, inputs, stage)


class _Runner:
    """The order of the stages. What they share is read only if one of them has work to do."""

    def __init__(self, job: Job, folder: Folder, wanted: tuple[str, ...], retrain: bool) -> None:
        self.job, self.folder, self.wanted = job, folder, wanted
        self.may_reuse = "forecast" in wanted and not retrain
        self.history = folder.work / "revisions"

    def run(self) -> None:
        job, folder = self.job, self.folder
        if not folder.is_current("index", job.key("index")):
            with folder.staged("index", job.key("index"), self._outdated_by_index) as out:
                write_index(job, self.cube, out)
            self._describe("index")
        if "hindcast" in self.wanted and not self._is_current("hindcast"):
            key = self._key("hindcast", bool(self.reused))
            with folder.staged("hindcast", key, self._outdated_by_hindcast) as out:
                write_hindcast(job, folder, self.posed, self.ends, out)
            self._describe("index", "hindcast")
        if "forecast" in self.wanted:
            self._forecast()
        self._describe(*self.wanted[:3])
        if "forecast" in self.wanted:
            filed = archive_forecast(folder)
        if "bulletin" in self.wanted:
            self._publish()
            archive_bulletin(folder, filed)

    def _describe(self, *current: str) -> None:
        """Bring run.json and area.csv into line, after each stage in case the next one fails."""
        notes = noted(self.history, self._identities)
        with self.folder.staged("manifest", "") as out:
            write_manifest(self.job, self.folder, list(current), notes, out)

    def _outdated_by_index(self, new: Path) -> Sequence[str]:
        later = ("review", "bulletin", "forecast", "hindcast")
        is_true = any(map(self.folder.holds, later)) and continues(self.folder, new)
        return () if is_true else self._outdated(*later)

    def _outdated_by_hindcast(self, new: Path) -> Sequence[str]:
        keys = [self._key("forecast", reused) for reused in (False, True)]
        return () if self.folder.key("forecast") in keys else self._outdated("bulletin", "forecast")

    def _outdated_by_forecast(self, new: Path) -> Sequence[str]:
        is_same = self.folder.holds("forecast") and keeps_areas(self.folder, new, "forecast")
        return () if is_same else self._outdated("bulletin")

    def _outdated(self, *stages: str) -> Sequence[str]:
        """Say which of the stages that are about to be removed this run will not make again."""
        lost = [one for one in stages[::-1] if self.folder.holds(one) and one not in self.wanted]
        if lost:
            log.warning(
                "Removing what no longer matches the study or its data: the %s. Issued forecasts "
                "stay in archive/; `gridcast run` brings the rest up to date.",
                ", the ".join(lost),
            )
        return stages

    def _key(self, stage: str, reused: bool) -> str:
        return self.job.key(stage, reused)

    def _is_current(self, stage: str) -> bool:
        """Results that rest on a stored model will do, unless the run is to retrain."""
        options = (False, True) if self.may_reuse else (False,)
        return any(self.folder.is_current(stage, self._key(stage, reused)) for reused in options)

    def _forecast(self) -> None:
        job, folder = self.job, self.folder
        has_model = folder.owns(MODEL) or (self.may_reuse and (folder.path / MODEL).exists())
        if self._is_current("forecast") and has_model:
            return
        folder.check_free(f"forecast/{forecast_name(s, y)}" for (s, _), y in job.forecasts.items())
        if not self.reused and not folder.is_current("model", job.key("model")):
            folder.check_free([MODEL])
            with folder.staged("model", job.key("model")) as out:
                write_model(job, folder, self.posed, self.ends, out)
        key = self._key("forecast", bool(self.reused))
        with folder.staged("forecast", key, self._outdated_by_forecast) as out:
            write_forecasts(job, folder, self.posed, self.predictors, out)

    def _publish(self) -> None:
        folder, inputs = self.folder, self.job.inputs
        previous = previous_issue(folder, month_label(inputs.issue))
        facts = (folder.path / "run.json").read_bytes()
        key = digest(
            code_digest(True), folder.key("forecast"), facts, previous, inputs.fingerprints
        )
        if not folder.is_current("bulletin", key):
            with progress("Drawing", 1), folder.staged("bulletin", key) as out:
                publish(folder.path, out, previous, spread=map_in_processes)

    @cached_property
    def _identities(self) -> dict[str, str]:
        """For each input, what must be the same for two runs' values to be comparable."""
        study, size = self.job.study, self.job.like.shape
        sources = {name: (one, "") for name, one in study.observations.sources.items()} | {
            f"'{name}' predictor": (study.predictors[name], str(one.values.indexes.get("model")))
            for name, one in self.job.inputs.predictors.items()
        }
        return {
            name: digest(name, source.model_dump(exclude={"path"}), size, models)
            for name, (source, models) in sources.items()
        }

    @cached_property
    def cube(self) -> Cube:
        job = self.job
        cube = Cube.of(job.observations, self.folder.work / "observations", job.key("index"))
        for name in cube.attrs.keys() & self._identities.keys():
            fields = (field for slab in cube.slabs(name) for field in slab)
            revisions(self.history, name, self._identities[name], job.months, fields)
        return cube

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        predictors = read_predictors(self.job)
        for name, predictor in predictors.items():
            axis, label = "issue" if predictor.is_dynamical else "time", f"'{name}' predictor"
            values = predictor.values.transpose(axis, ...)
            months = month_numbers(values[axis])
            revisions(self.history, label, self._identities[label], months, values.to_numpy())
        return predictors

    @cached_property
    def posed(self) -> dict[Run, Posed]:
        return pose(self.job, self.folder, self.cube, self.predictors)

    @cached_property
    def reused(self) -> dict[Run, int] | None:
        return reusable(self.job, self.folder, self.posed) if self.may_reuse else None

    @cached_property
    def ends(self) -> dict[Run, int]:
        """The last year of each run's hindcast.

        The record stops at the issue month, unless the study names later years to score or train
        on. A stored model keeps the track record that it was made with.
        """
        scheme, ends = self.job.scheme, {}
        named = [period[1] for period in (scheme.years, scheme.train) if period]
        for run, one in self.posed.items():
            ended = run[0].upcoming(self.job.inputs.issue)[0] - 1
            latest = min(int(load_problem(one.problem).observed[-1]), max([ended, *named]))
            ends[run] = min(latest, (self.reused or {}).get(run, latest))
        return ends

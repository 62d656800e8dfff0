"""Running a study, stage by stage, doing only what is not already done."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import dask
import xarray as xr

from gridcast.conventions import month_label, month_numbers
from gridcast.errors import GridcastError, suggest
from gridcast.forecast.engine import Engine
from gridcast.forecast.fitting import CellFit, SharedFit
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.storage import Pooled
from gridcast.grid.tiles import task
from gridcast.io.results import safe_interrupts
from gridcast.products.publish import publish
from gridcast.progress import progress
from gridcast.results import FILES, File, Outcome
from gridcast.seasons import SeasonLead
from gridcast.study.load import load_study
from gridcast.study.schema import Study
from gridcast.workflow.archive import archive_bulletin, archive_forecast, previous_issue
from gridcast.workflow.folder import Folder
from gridcast.workflow.forecast_stage import forecast_name, write_forecasts
from gridcast.workflow.hindcast_stage import HindcastStage
from gridcast.workflow.hindcast_tasks import Digest
from gridcast.workflow.index_stage import write_index
from gridcast.workflow.inputs import load_inputs
from gridcast.workflow.job import STAGES, Job
from gridcast.workflow.manifest import continues, keeps_areas, write_manifest
from gridcast.workflow.model_stage import reusable, write_model
from gridcast.workflow.parallel import (
    LostWorkerError,
    compute_all,
    map_alone,
    map_each,
    parallel,
    preload,
)
from gridcast.workflow.revisions import noted, revisions
from gridcast.workflow.store import DiskStore, cases_digest, code_digest, digest, fields_of

log = logging.getLogger(__name__)


def run(
    study: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    stage: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    offline: bool = False,
    models: Any = None,
) -> Outcome:
    """Run a study file, or a ready study by name, and write its results into the folder `out`.

    `stage` stops after "index", "hindcast", "forecast" or "bulletin". The last two use a stored
    model.nc where it still fits the study; a whole run trains on any new years. Work goes to
    `scheduler`, to `workers` processes, to an existing dask client or to the study's [cluster]:
    the first that is given. `offline` uses only what has been fetched. `models` replace the
    study's, and may include your own: see `Model`.

    Example:
        >>> gridcast.run("study.toml", "out").forecast("rabi")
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
            job = _checked_job(loaded, last, offline, models)
            folder = stack.enter_context(Folder(Path(out)).locked())
            folder.set_aside_unrecorded(FILES)
            folder.check_free(file for file in FILES if file.always and file.stage in wanted)
            job.size.check_disk(folder.path)
            if scheduler or workers is None:  # a queue is asked for jobs only once all is in order
                stack.enter_context(parallel(None, scheduler, loaded.cluster))
            runner = _Runner(job, folder, wanted, retrain=stage is None)
            stack.callback(runner.store.clear)
            runner.run()

    try:
        attempt()
    except LostWorkerError:
        log.warning("A worker was killed. Carrying on with new ones.")
        attempt()
    return Outcome(Path(out).expanduser())


def review(
    out: str | os.PathLike[str], study: str | os.PathLike[str] | None = None, **options: Any
) -> Path:
    """Set the forecasts archived in `out` beside what happened, and return the review's folder.

    With a `study`, the index is first brought up to date; `options` are those of `run`.
    """
    from gridcast.products.review import review as draw_review  # matplotlib is slow to import

    outcome = run(study, out, stage="index", **options) if study else Outcome(Path(out))
    with (
        safe_interrupts(),
        Folder(outcome.folder).locked() as folder,
        folder.staged("review", "") as staging,
    ):
        draw_review(folder.path, staging)
    return folder.path / File.REVIEW


def _checked_job(study: Study, stage: Any, offline: bool, models: Any) -> Job:
    with dask.config.set(scheduler="threads"), xr.set_options(use_numbagg=False):
        inputs = load_inputs(study, offline, "forecast" if stage == "bulletin" else stage)
        return Job(study, inputs, stage, models)


class _Runner:
    """The order of the stages. What they share is read only if one of them has work to do."""

    def __init__(self, job: Job, folder: Folder, wanted: tuple[str, ...], retrain: bool) -> None:
        self.job, self.folder, self.wanted = job, folder, wanted
        folder.spread = map_each
        self.may_reuse = "forecast" in wanted and not retrain
        self.history = folder.work / "revisions"
        self.store = DiskStore(folder.work, job.code)
        self._digests: dict[tuple[SeasonLead, int], str] = {}

    def run(self) -> None:
        job, folder = self.job, self.folder
        if "forecast" in self.wanted and not self._is_current("forecast"):
            _ = job.layers  # a bad layer is refused before any long work
        if not folder.is_current("index", job.key("index")):
            with folder.staged("index", job.key("index"), self._outdated_by_index) as out:
                write_index(job, self.observations, self.store, out)
            self._describe("index")
        if "hindcast" in self.wanted and not self._is_current("hindcast"):
            key = self._key("hindcast", bool(self.reused))
            with folder.staged("hindcast", key, self._outdated_by_hindcast) as out:
                HindcastStage(job, self.engine, folder, self.ends, self.digests(self.ends)).write(
                    out
                )
            self.store.drop(SharedFit, Digest)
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
        has_model = folder.owns(File.MODEL) or (
            self.may_reuse and (folder.path / File.MODEL).exists()
        )
        if self._is_current("forecast") and has_model:
            return
        folder.check_free(f"forecast/{forecast_name(s, y)}" for (s, _), y in job.forecasts.items())
        if not self.reused and not folder.is_current("model", job.key("model")):
            folder.check_free([File.MODEL])
            with folder.staged("model", job.key("model")) as out:
                write_model(job, self.engine, folder, self.ends, self.digests, out)
            self.store.drop(Pooled, CellFit)
        key = self._key("forecast", bool(self.reused))
        with folder.staged("forecast", key, self._outdated_by_forecast) as out:
            write_forecasts(job, self.engine, folder, out)

    def _publish(self) -> None:
        folder, inputs = self.folder, self.job.inputs
        previous = previous_issue(folder, month_label(inputs.issue))
        facts = (folder.path / File.RUN).read_bytes()
        key = digest(
            code_digest(True), folder.key("forecast"), facts, previous, inputs.fingerprints
        )
        if not folder.is_current("bulletin", key):
            with progress("Drawing", 1), folder.staged("bulletin", key) as out:
                publish(folder.path, out, previous, spread=map_alone)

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
    def observations(self) -> xr.Dataset:
        copy = self.store.copy(self.job.observations)
        for name, identity in self._identities.items():
            if name in copy and "time" in copy[name].dims:
                revisions(self.history, name, identity, self.job.months, fields_of(copy[name]))
        return copy

    @cached_property
    def engine(self) -> Engine:
        job = self.job
        predictors = {name: self._read(name, one) for name, one in job.predictors.items()}
        question = job.target, job.settings, job.region, job.runs
        return Engine(self.observations, predictors, *question, self.store)

    def _read(self, name: str, predictor: Predictor) -> Predictor:
        """A predictor in memory. It is small once it is in boxes."""
        values, label = predictor.values.compute(scheduler="threads"), f"'{name}' predictor"
        axis = "issue" if predictor.is_dynamical else "time"
        fields = values.transpose(axis, ...).to_numpy()
        revisions(self.history, label, self._identities[label], month_numbers(values[axis]), fields)
        return replace(predictor, values=values)

    def digests(self, ends: Mapping[SeasonLead, int]) -> dict[SeasonLead, str]:
        """For each run, a hash of all that a fit learns from if it is trained up to that year."""
        job, engine = self.job, self.engine
        if new := {run: end for run, end in ends.items() if (run, end) not in self._digests}:
            tasks = [
                task(cases_digest, [one.cases for one in engine.cases[run]], end)
                for run, end in new.items()
            ]
            found = compute_all(tasks, "Looking for changes")
            for (run, design), cases in zip(engine.designs(new).items(), found, strict=True):
                self._digests[run, new[run]] = digest(
                    design, cases, job.settings, job.target, job.own_code
                )
        return {run: self._digests[run, end] for run, end in ends.items()}

    @cached_property
    def reused(self) -> dict[SeasonLead, int] | None:
        return reusable(self.job, self.folder, self.digests) if self.may_reuse else None

    @cached_property
    def ends(self) -> dict[SeasonLead, int]:
        """The last year of each run's hindcast.

        The record stops at the issue month, unless the study names later years to score or train
        on. A stored model keeps the track record that it was made with.
        """
        job, ends = self.job, {}
        named = [period[1] for period in (job.scheme.years, job.scheme.train) if period]
        for run in job.runs:
            ended = run.season.upcoming(job.inputs.issue)[0] - 1
            latest = min(int(job.years(run.season)[-1]), max([ended, *named]))
            ends[run] = min(latest, (self.reused or {}).get(run, latest))
        return ends

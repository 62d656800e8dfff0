"""The hindcast stage: forecasts of past years, their scores, and what they say of each zone.

A season and lead whose data have not changed is carried over from the folder's files as it is.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array, Arrays
from gridcast.forecast.engine import Engine, Lessons, scored_years
from gridcast.forecast.predict import labels
from gridcast.grid.tiles import task
from gridcast.io.text import read_result_table, write_table
from gridcast.models.chain import HEADLINE
from gridcast.results import File, pick
from gridcast.seasons import SeasonLead
from gridcast.study.schema import at
from gridcast.workflow.folder import WORK, Folder, part_of
from gridcast.workflow.hindcast_tasks import (
    YEARS_A_CHUNK,
    Assembly,
    Digest,
    Digester,
    Scores,
    Zoning,
    score,
    sum_zones,
)
from gridcast.workflow.index_stage import area_table
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import alone, compute_all
from gridcast.workflow.store import OnDisk, digest, load, save

RECORD = Path(WORK) / "record.npz"
"""By each run's number: its key and years, its selections, and where rain has shown skill."""
_TRAINING_SCORES = ("rpss", "heidke", "peirce", "hit_rate", "false_alarm_rate", "roc_area")

_Tiles = dict[SeasonLead, list[OnDisk[Digest]]]


@dataclass(frozen=True)
class HindcastStage:
    job: Job
    engine: Engine
    folder: Folder
    ends: Mapping[SeasonLead, int]
    """The last year of each run's record."""
    data: Mapping[SeasonLead, str]
    """A hash of all that each run learns from."""

    def write(self, out: Path) -> None:
        job, carried = self.job, self._carried()
        with at(job.study, "hindcast"):
            lessons = self.engine.lessons(job.scheme, self._ends(set(job.runs) - set(carried)))
            if not self._only_adds_years(lessons, carried):
                lessons, carried = (
                    lessons | self.engine.lessons(job.scheme, self._ends(set(carried))),
                    {},
                )
            years = {run: scored_years(own) for run, own in lessons.items()}
            digester = self._digester(
                [*years.values(), *(self._old[f"years.{n}"] for n in carried.values())]
            )
            tiles = self._tiles(lessons, digester, "Hindcasting")
        scores = self._scores(tiles, digester, ["index", *["rain"] * job.target.rain])
        tables = self._tables(scores)
        (out / WORK).mkdir(exist_ok=True)

        zoning = [
            task(
                sum_zones,
                own,
                self._zoning(run, years[run], scores),
                digester,
                out / self._part(run),
            )
            for run, own in tiles.items()
        ]
        files = self._files(tiles, scores["index"], digester, list(carried), out)
        for run, found in zip(
            tiles, compute_all([*zoning, *files], "Writing the hindcast"), strict=False
        ):
            for file, rows in found.items():
                tables.setdefault(file, {})[run] = rows
        for run, number in carried.items():
            shutil.copyfile(
                self.folder.path / part_of(f"hindcast-{number:03}"), out / self._part(run)
            )
        self._write_tables(tables, list(carried), out)
        save(out / RECORD, self._record(scores, years, carried))

    def _ends(self, runs: set[SeasonLead]) -> dict[SeasonLead, int]:
        return {run: end for run, end in self.ends.items() if run in runs}

    def _part(self, run: SeasonLead) -> Path:
        return part_of(f"hindcast-{list(self.job.runs).index(run):03}")

    @cached_property
    def _keys(self) -> dict[SeasonLead, str]:
        job, prints = self.job, self.job.inputs.fingerprints
        # The forward scheme defines the index on other years too, so it reads more than the cases.
        read = ("region", "seasons", *["observations"] * (job.scheme.name == "forward"))
        files = {name: one for name, one in prints.items() if name.startswith(read)}
        choices = job.scheme, job.rule, job.study.region, job.study.seasons, job.labels
        whole = digest(job.code, files, repr(choices), self.engine.tiling, *job.region.zones)
        return {run: digest(whole, run, self.data[run]) for run in job.runs}

    @cached_property
    def _old(self) -> Arrays:
        """The record of the folder's hindcast, if all its files are as they were written."""
        key, path = self.folder.key("hindcast"), self.folder.path / RECORD
        return (
            load(path) if key and self.folder.is_current("hindcast", key) and path.exists() else {}
        )

    def _carried(self) -> dict[SeasonLead, int]:
        """The runs that the folder has already, each with its number there."""
        numbers = {str(key): int(name[4:]) for name, key in self._old.items() if name[:4] == "key."}
        return {run: numbers[key] for run, key in self._keys.items() if key in numbers}

    def _only_adds_years(self, lessons: Lessons, carried: Mapping[SeasonLead, int]) -> bool:
        """Whether the carried runs' chunks fit the new files' axis of years."""
        if not carried:
            return True
        before = np.unique(
            np.concatenate([one for n, one in self._old.items() if n.startswith("years.")])
        )
        parts = [
            *map(scored_years, lessons.values()),
            *(self._old[f"years.{n}"] for n in carried.values()),
        ]
        now = np.unique(np.concatenate(parts))
        return np.array_equal(now[: len(before)], before) and (
            len(now) == len(before) or len(before) >= YEARS_A_CHUNK
        )

    def _digester(self, years: list[Array]) -> Digester:
        job, axis = self.job, tuple(np.unique(np.concatenate(years)).tolist())
        return Digester(axis, job.target, job.settings.outputs, job.scheme, job.labels)

    def _tiles(self, lessons: Lessons, digester: Digester, label: str) -> _Tiles:
        found = self.engine.hindcast(lessons, self.ends, digester, label)
        return {run: list(filter(None, own)) for run, own in found.items()}

    def _scores(
        self, tiles: _Tiles, digester: Digester, kinds: list[str]
    ) -> dict[str, dict[SeasonLead, Scores]]:
        like = self.job.like.assign_attrs(self._header.attrs)
        tasks = [
            task(score, own, kind, run, digester, like, self.engine.store)
            for kind in kinds
            for run, own in tiles.items()
        ]
        found = iter(compute_all(tasks, "Verifying"))
        return {kind: {run: next(found) for run in tiles} for kind in kinds}

    def _tables(
        self, scores: Mapping[str, Mapping[SeasonLead, Scores]]
    ) -> dict[File, dict[SeasonLead, pd.DataFrame]]:
        """Each new run's rows of skill.csv and rain_skill.csv."""
        job, skill = self.job, {run: one.table for run, one in scores["index"].items()}
        if job.settings.raw and skill:
            lessons = self.engine.training_lessons(job.scheme, self._ends(set(skill)))
            digester = self._digester(list(map(scored_years, lessons.values())))
            tiles, keys = (
                self._tiles(lessons, digester, "Scoring the training years"),
                ["model", "season", "lead"],
            )
            for run, seen in self._scores(tiles, digester, ["index"])["index"].items():
                training = seen.table[[*keys, *_TRAINING_SCORES]]
                skill[run] = skill[run].merge(training, "left", keys, suffixes=("", "_training"))
        raw, synthetic = job.labels["raw"], job.labels["synthetic"]
        tables = {file: {} for file in (File.AREA_SKILL, File.TRIGGER_YEARS, File.ZONE_SKILL)}  # type: ignore[var-annotated]
        tables[File.SKILL_TABLE] = {
            run: one.assign(raw=raw, synthetic=synthetic) for run, one in skill.items()
        }
        if job.target.rain:
            tables[File.RAIN_SKILL] = {
                run: one.table.assign(synthetic=synthetic) for run, one in scores["rain"].items()
            }
        return tables

    def _zoning(
        self, run: SeasonLead, years: Array, scores: Mapping[str, Mapping[SeasonLead, Scores]]
    ) -> Zoning:
        job = self.job
        of_cells = scores["rain" if job.event == len(job.target.categories.limits) else "index"][
            run
        ]
        shown = bool(pick(of_cells.table, model=HEADLINE)["skill_shown"].any())
        weights = sparse.csr_array(job.region.weights(run.season.name))
        return Zoning(
            run,
            area_table(job, self.folder, run.season, years),
            weights,
            job.rule,
            job.event,
            shown,
        )

    @cached_property
    def _header(self) -> xr.Dataset:
        job, scheme = self.job, self.job.scheme
        return job.header(
            season=[season.name for season in job.inputs.seasons],
            lead=sorted({lead for _, lead in job.runs}, reverse=True),
        ).assign_attrs(scheme=scheme.name, block=np.int32(scheme.block), gap=np.int32(scheme.gap))

    def _files(
        self,
        tiles: _Tiles,
        scores: Mapping[SeasonLead, Scores],
        digester: Digester,
        carried: list[SeasonLead],
        out: Path,
    ) -> list[object]:
        """A task for each NetCDF file."""
        names, folder = labels(self.job.target, self.job.settings), self.folder.path
        header = self._header.assign_coords(year=list(digester.years))
        axes = {File.HINDCAST: {dim: names[dim] for dim in ("model", "category")}}
        if self.job.target.rain:
            axes[File.RAIN_HINDCAST] = {
                "tercile": names["tercile"],
                "baseline": names["rain_model"][:-1],
            }
        tasks = [
            task(
                alone,
                Assembly(file, header.assign_coords(own), folder, carried).write_hindcast,
                tiles,
                out,
            )
            for file, own in axes.items()
        ]
        if scores:
            skill = next(iter(scores.values())).axes
        else:
            with xr.open_dataset(folder / File.SKILL, engine="netcdf4") as old:
                skill = old.drop_dims(["season", "lead"]).load()
        skill = skill.assign_coords(self._header.coords).assign_attrs(self._header.attrs)
        made = {run: one.chunks for run, one in scores.items()}
        return [
            *tasks,
            task(alone, Assembly(File.SKILL, skill, folder, carried).write_skill, made, out),
        ]

    def _write_tables(
        self,
        tables: dict[File, dict[SeasonLead, pd.DataFrame]],
        carried: list[SeasonLead],
        out: Path,
    ) -> None:
        for file, by_run in tables.items():
            if carried:
                old = read_result_table(self.folder.path / file)
                by_run |= {run: pick(old, season=run.season.name, lead=run.lead) for run in carried}
            write_table([by_run[run] for run in self.job.runs], out / file)

    def _record(
        self,
        scores: Mapping[str, Mapping[SeasonLead, Scores]],
        years: Mapping[SeasonLead, Array],
        carried: Mapping[SeasonLead, int],
    ) -> Arrays:
        record: Arrays = {}
        for number, run in enumerate(self.job.runs):
            if run in carried:
                old = (name.partition(".") for name in self._old)
                own = {
                    what: self._old[f"{what}.{n}"] for what, _, n in old if int(n) == carried[run]
                }
            else:
                own = {"key": np.array(self._keys[run]), "years": years[run]}
                own["selected"] = scores["index"][run].selected
                own |= {"rain_shown": scores["rain"][run].shown} if "rain" in scores else {}
            record |= {f"{what}.{number}": values for what, values in own.items()}
        return record

"""A study and its inputs, as the arguments that the science code takes."""

from datetime import UTC, datetime
from functools import cached_property
from json import dumps
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label, month_numbers, space_dims
from gridcast.errors import GridcastError
from gridcast.folds import Scheme
from gridcast.forecast.layout import yes_or_no
from gridcast.forecast.predictors import Predictor, count_candidates, reduced_predictors
from gridcast.forecast.settings import DEFAULT_MODELS, Settings
from gridcast.forecast.target import READY_MADE, Run, Target, season_years
from gridcast.grid.tiles import space_coordinates
from gridcast.indices.definitions import index_named
from gridcast.indices.evapotranspiration import choose_pet_method
from gridcast.indices.fitting import distribution_for
from gridcast.seasons import Season
from gridcast.study.schema import Study, at
from gridcast.workflow.inputs import Inputs
from gridcast.workflow.region import Region
from gridcast.workflow.size import MOST_GRID_CELLS, Size
from gridcast.workflow.store import code_digest, digest, versions

STAGES = ("index", "hindcast", "forecast", "bulletin")
_INDEX_TABLES = {"title", "synthetic", "region", "observations", "index", "seasons"}


class Job:
    """Creating one makes every check that needs no long computation."""

    def __init__(self, study: Study, inputs: Inputs, stage: str = "forecast") -> None:
        self.study, self.inputs, self.stage = study, inputs, stage
        self.observations = _with_places(inputs.observations, study.title)
        totals = "season_months" in inputs.observations.attrs
        index, forecast, hindcast = study.index, study.forecast, study.hindcast
        self.target = Target(
            inputs.index_name, inputs.calibration, index.distribution, index.pet, totals
        )
        with at(study, "index"):
            wanted = {self.target.index, *index.also}
            self.pet_method = (
                choose_pet_method(set(self.observations), index.pet) if "spei" in wanted else None
            )
            if self.target.index != READY_MADE:
                distribution_for(index_named(self.target.index), index.distribution)
            elif index.also:
                raise GridcastError("A ready-made index gives no other. Remove also.")
        with at(study, "forecast"):
            self.settings = Settings(
                models=forecast.models or DEFAULT_MODELS,
                kernel=forecast.kernel,
                raw=forecast.raw,
                thresholds=tuple(sorted(set(forecast.thresholds))),
                categories=index.categories,
                **study.selection.model_dump(),
            )
        self.scheme = Scheme(
            hindcast.scheme, hindcast.block, hindcast.gap, hindcast.years, hindcast.train
        )
        self.size.check()

    @cached_property
    def predictors(self) -> dict[str, Predictor]:
        with at(self.study, "predictors"):
            return reduced_predictors(self.inputs.predictors)

    @cached_property
    def space(self) -> xr.Dataset:
        return space_coordinates(self.observations)

    @cached_property
    def like(self) -> xr.DataArray:
        """A blank map."""
        sizes = {dim: self.observations.sizes[dim] for dim in space_dims(self.observations)}
        blank = np.broadcast_to(np.float32(0), tuple(sizes.values()))
        return xr.DataArray(blank, self.space.coords, list(sizes))

    @cached_property
    def region(self) -> Region:
        return Region.of(self.study, self.inputs, self.like)

    @cached_property
    def months(self) -> Array:
        return month_numbers(self.observations["time"])

    @cached_property
    def forecasts(self) -> dict[Run, int]:
        """The year that each season's coming forecast is for, by its season and lead."""
        coming = {season: season.upcoming(self.inputs.issue) for season in self.inputs.seasons}
        return {(season, lead): year for season, (year, lead) in coming.items()}

    @cached_property
    def runs(self) -> dict[Run, Array]:
        """Every season and lead that is hindcast, with the years that its cases span."""
        asked = [(season, lead) for season in self.inputs.seasons for lead in self.inputs.leads]
        runs = {}
        for run in sorted({*asked, *self.forecasts}, key=self._position):
            years = self.years(run[0])
            runs[run] = np.arange(years[0], max(years[-1], self.forecasts.get(run, 0)) + 1)
        return runs

    def _position(self, run: Run) -> tuple[int, int]:
        return self.inputs.seasons.index(run[0]), -run[1]

    def years(self, season: Season) -> Array:
        return season_years(self.observations, season)

    @cached_property
    def size(self) -> Size:
        folds, scored = 0, 0
        if self.stage != "index":
            for season in self.inputs.seasons:
                with at(self.study, "hindcast"):
                    planned = self.scheme.folds(self.years(season), self.years(season))
                folds, scored = len(planned), sum(len(fold.test) for fold in planned)
        too_large = self.like.size > MOST_GRID_CELLS
        index = self.study.index
        return Size(
            grid_cells=self.like.size,
            cells=self.like.size if too_large else int(self.region.inside.sum()),
            zones=0 if too_large else len(self.region.zones),
            months=len(self.months),
            fields=len(self.observations) + len(index.scales) * (1 + len(index.also)),
            runs=len(self.runs) if folds else 0,
            folds=folds,
            years=scored,
            models=len(self.settings.outputs),
            candidates=count_candidates(self.predictors.values()),
        )

    def key(self, stage: str, *more: object) -> str:
        """A hash of everything that a stage's results depend on."""
        tables = (
            _INDEX_TABLES if stage == "index" else set(Study.model_fields) - {"cluster", "bulletin"}
        )
        files = {
            name: fingerprint
            for name, fingerprint in self.inputs.fingerprints.items()
            if name.split(".")[0] in tables
        }
        study = {name: repr(getattr(self.study, name)) for name in tables}
        delays = [] if stage == "index" else [one.delay for one in self.predictors.values()]
        runs = [] if stage == "index" else list(self.runs)
        return digest(
            code_digest(), study, files, self.target, self.inputs.issue, delays, runs, *more
        )

    @cached_property
    def labels(self) -> dict[str, Any]:
        """Attributes that go on every variable too, so that a map of one is labelled."""
        return self.settings.categories.attrs | {
            "synthetic": yes_or_no(self.study.synthetic),
            "raw": yes_or_no(self.settings.raw),
        }

    def header(self, **coords: Any) -> xr.Dataset:
        """The start of a result file: its coordinates, and where it came from."""
        synthetic = " (synthetic data)" * (
            self.study.synthetic and "synthetic" not in self.study.title.lower()
        )
        attrs = {
            "Conventions": "CF-1.8",
            "title": self.study.title + synthetic,
            "source": f"gridcast {versions()['gridcast']}",
            "history": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} written by gridcast",
            "index": self.target.index,
            "calibration": np.array(self.target.calibration, np.int32),
            "issue": month_label(self.inputs.issue),
            "study": self.study.text,
            "versions": dumps(versions()),
            "input_fingerprints": dumps(self.inputs.fingerprints),
        }
        if self.pet_method:
            attrs["pet_method"] = self.pet_method
        return self.space.assign_coords(coords).assign_attrs(attrs | self.labels)


def _with_places(observations: xr.Dataset, name: str) -> xr.Dataset:
    """A lone series as one place."""
    if space_dims(observations):
        return observations
    located = {
        axis: ("place", [observations[axis].item()])
        for axis in ("lat", "lon")
        if axis in observations.coords
    }
    return observations.drop_vars(located).expand_dims(place=[name]).assign_coords(located)

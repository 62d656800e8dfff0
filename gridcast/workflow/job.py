"""A study and its inputs, as the arguments that the science code takes."""

import logging
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from json import dumps
from typing import Any

import dask
import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label, month_numbers, yes_or_no
from gridcast.decisions.triggers import Rule
from gridcast.errors import GridcastError
from gridcast.folds import Scheme
from gridcast.forecast.predictors import Predictor, count_candidates, reduced_predictors
from gridcast.forecast.question import as_models
from gridcast.forecast.target import Target, season_years
from gridcast.grid.counts import Counts, zone_counts
from gridcast.grid.region import Region
from gridcast.grid.regrid import regrid
from gridcast.grid.shapes import region_shape
from gridcast.grid.tiles import blank_map, space_coordinates, with_places
from gridcast.grid.zones import cell_mask
from gridcast.indices.definitions import INDICES, READY_MADE
from gridcast.indices.evapotranspiration import choose_pet_method
from gridcast.io.layers import open_layer
from gridcast.io.open import open_static
from gridcast.models.settings import DEFAULT_MODELS, Settings
from gridcast.seasons import Season, SeasonLead
from gridcast.study.schema import Study, at
from gridcast.workflow.inputs import Inputs
from gridcast.workflow.size import MOST_GRID_CELLS, Size
from gridcast.workflow.store import code_digest, digest, versions

log = logging.getLogger(__name__)

STAGES = ("index", "hindcast", "forecast", "bulletin")
_INDEX_TABLES = {"title", "synthetic", "region", "observations", "index", "seasons"}
_POLYGON_FILES = (".geojson", ".json", ".shp", ".gpkg", ".zip")


class Job:
    """Creating one makes every check that needs no long computation."""

    def __init__(
        self, study: Study, inputs: Inputs, stage: str = "forecast", models: Any = None
    ) -> None:
        """`models` replace the study's."""
        self.study, self.inputs, self.stage = study, inputs, stage
        self.observations = with_places(inputs.observations, study.title)
        index, forecast, hindcast = study.index, study.forecast, study.hindcast
        with at(study, "index"):
            self.target = Target(
                INDICES.get(inputs.index_name, READY_MADE),
                inputs.calibration,
                index.distribution,
                index.pet,
                "season_months" in inputs.observations.attrs,
                index.categories,
                tuple(sorted(set(forecast.thresholds))),
                forecast.rain and inputs.index_name in INDICES,
                tuple(sorted(forecast.amounts)),
            )
            wanted = [self.target.index, *(INDICES[name] for name in index.also if name in INDICES)]
            evaporates = any("pet" in one.inputs for one in wanted)
            self.pet_method = (
                choose_pet_method(set(self.observations), index.pet) if evaporates else None
            )
            if self.target.index.is_ready_made and index.also:
                raise GridcastError("A ready-made index gives no other. Remove also.")
        with at(study, "forecast"):
            self.settings = Settings(
                models=forecast.models or DEFAULT_MODELS if models is None else as_models(models),
                kernel=forecast.kernel,
                raw=forecast.raw,
                **study.selection.model_dump(),
            )
        with at(study, "triggers"):
            self.rule = Rule(**study.triggers.model_dump())
            self.event = self.rule.event(self.target.categories, self.target.rain)
        # No hash can vouch for a caller's own code, so nothing that it made is used twice.
        self.own_code = uuid.uuid4().hex if self.settings.given else ""
        self.code = code_digest() + self.own_code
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
        return blank_map(self.observations)

    @cached_property
    def region(self) -> Region:
        study, density, masks = self.study, None, {}
        if raster := study.region.weights:
            with at(study, "region.weights"):
                density = self._on_cells(open_static(raster.path, raster.variable).fillna(0))
        for name, season in study.seasons.items():
            with at(study, f"seasons.{name}.mask"):
                if season.mask and season.mask.suffix.lower() in _POLYGON_FILES:
                    masks[name] = cell_mask(self.like, season.mask)
                elif season.mask:  # a raster marks its cells with any value above zero
                    masks[name] = self._on_cells((open_static(season.mask) > 0) * 1.0).fillna(0)
        with at(study, "region"):
            return Region.of(
                self.like,
                self.inputs.boundary,
                self.inputs.zones,
                density=density,
                density_name=str(raster.path) if raster else "",
                masks=masks,
                keep_doubtful=study.region.keep_doubtful_cells,
                cut=bool(study.region.box),
            )

    @cached_property
    def layers(self) -> dict[str, Counts]:
        study, boundary, found = self.study, self.inputs.boundary, {}
        if boundary and study.region.box and self.inputs.layers:
            boundary = replace(boundary, geometry=region_shape(boundary, study.region.box))
        for name, layer in self.inputs.layers.items():
            assert layer.path
            with at(study, f"exposure.{name}"), dask.config.set(scheduler="threads"):
                values, zones = open_layer(layer.path, layer.variable), self.inputs.zones
                try:
                    found[name] = zone_counts(values, self.like, boundary, zones, layer.units)
                except GridcastError as error:
                    if not (layer.source and study.forecast.skip_unavailable):
                        raise
                    self.inputs.notes.append(f"Exposure of '{name}' is left out. {error}")
                    log.warning("%s", self.inputs.notes[-1])
        return found

    def _on_cells(self, raster: xr.DataArray) -> xr.DataArray:
        return regrid(raster, self.like, conservative=True).compute()

    @cached_property
    def months(self) -> Array:
        return month_numbers(self.observations["time"])

    @cached_property
    def forecasts(self) -> dict[SeasonLead, int]:
        """The year that each season's coming forecast is for, by its season and lead."""
        coming = {season: season.upcoming(self.inputs.issue) for season in self.inputs.seasons}
        return {SeasonLead(season, lead): year for season, (year, lead) in coming.items()}

    @cached_property
    def runs(self) -> dict[SeasonLead, Array]:
        """Every season and lead that is hindcast, with the years that its cases span."""
        asked = [
            SeasonLead(season, lead)
            for season in self.inputs.seasons
            for lead in season.leads(self.inputs.leads)
        ]
        runs = {}
        for run in sorted({*asked, *self.forecasts}, key=self._position):
            years = self.years(run[0])
            runs[run] = np.arange(years[0], max(years[-1], self.forecasts.get(run, 0)) + 1)
        return runs

    def _position(self, run: SeasonLead) -> tuple[int, int]:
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
                folds = max(folds, len(planned))
                scored = max(scored, sum(len(fold.test) for fold in planned))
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
        later = {"index": Study.model_fields.keys() - _INDEX_TABLES, "forecast": set()}
        tables = (
            Study.model_fields.keys() - {"cluster", "bulletin"} - later.get(stage, {"exposure"})
        )
        files = {
            name: fingerprint
            for name, fingerprint in self.inputs.fingerprints.items()
            if name.split(".")[0] in tables
        }
        study = {name: repr(getattr(self.study, name)) for name in tables}
        target = (
            replace(self.target, thresholds=(), rain=False, amounts=())
            if stage == "index"
            else self.target
        )
        delays = [] if stage == "index" else [one.delay for one in self.predictors.values()]
        runs = [] if stage == "index" else [*self.runs, self.settings.outputs, self.own_code]
        return digest(code_digest(), study, files, target, self.inputs.issue, delays, runs, *more)

    @cached_property
    def labels(self) -> dict[str, Any]:
        """Attributes that go on every variable too, so that a map of one is labelled."""
        return self.target.categories.attrs | {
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
            "index": self.target.index.name,
            "calibration": np.array(self.target.calibration, np.int32),
            "issue": month_label(self.inputs.issue),
            "study": self.study.text,
            "versions": dumps(versions()),
            "input_fingerprints": dumps(self.inputs.fingerprints),
        }
        if self.pet_method:
            attrs["pet_method"] = self.pet_method
        return self.space.assign_coords(coords).assign_attrs(attrs | self.labels)

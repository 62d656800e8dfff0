"""Fitting, storing and using the models of one season and lead from Python."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from gridcast.conventions import month_label, month_numbers, parse_month
from gridcast.errors import GridcastError
from gridcast.forecast import question
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import fit_shared
from gridcast.forecast.frame import Arrays
from gridcast.forecast.layout import FORECAST_DIMS, labels, yes_or_no
from gridcast.forecast.model import (
    Model,
    final_cells,
    forecast_cells,
    joined,
    own_part,
    read_models,
    remembered,
    write_models,
)
from gridcast.forecast.predictors import as_fitted, as_published, check_reach, how_read, run_ages
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import season_years
from gridcast.forecast.tiled import Tiled
from gridcast.grid.tasks import task
from gridcast.grid.tiles import space_coordinates
from gridcast.indices.flags import Flag
from gridcast.io.atomic import atomic
from gridcast.seasons import Season


class Forecaster:
    """Every model of one season and lead: the baselines, the classifiers and their blend.

    `index` is "spei", "spi", "edi" or "spti"; by default SPEI where the observations allow it.
    `calibration` defaults to the whole record. `settings` are `models`, `method`, `candidates`,
    `keep`, `c`, `kernel`, `raw`, `thresholds` and `categories`, as in a study file.
    """

    def __init__(
        self,
        season: Season | str = "rabi",
        lead: int = 6,
        *,
        index: str | None = None,
        calibration: tuple[int, int] | None = None,
        **settings: Any,
    ) -> None:
        self.season, self.lead = question.as_season(season), question.as_lead(lead)
        self.index, self.calibration = index, calibration
        self.settings = question.as_settings(settings)
        self._model: Model | None = None
        self._header = xr.Dataset()

    def __repr__(self) -> str:
        state = f"fitted to {self._model.last_year}" if self._model else "not fitted"
        return f"<Forecaster {self.season.name} at lead {self.lead}, {state}>"

    def fit(
        self,
        observations: question.Observations,
        predictors: question.Predictors = None,
        issue: str | None = None,
        *,
        confirmed: question.Months = (),
    ) -> Self:
        """Learn from every season that had ended by `issue`, such as "2020-10"; by default, all.

        `observations` is precipitation, or a Dataset with `precipitation` and what PET needs, or
        one with a ready-made `index`. `predictors` maps names to DataArrays or `Predictor`s.
        A month that cannot be weather is an error unless it is `confirmed`, such as ["2022-08"].
        """
        screen = question.screen_for(confirmed)
        data, settings = question.as_observations(observations, screen), self.settings
        target = question.as_target(data, self.index, self.calibration)
        last = parse_month(issue) if issue else int(month_numbers(data["time"]).max())
        outside = question.as_predictors(predictors, replace(screen, until=last))
        years = season_years(data, self.season)
        read = how_read(outside)
        if (issued := self.season.issue(self.season.upcoming(last)[0], self.lead)) <= last:
            outside = as_published(outside, issued)
        check_reach(outside, [(self.season, self.lead)])
        run = Tiled(data, outside, target, (self.season, self.lead), years, settings.levels)
        problem = run.problem()
        shared = task(_fit_final, problem, last, settings)
        parts = [task(_fit_tile, problem, cases, shared, settings) for cases in run.cases]
        shared, parts = dask.compute(shared, parts)
        cells = joined(part for part in parts if part)
        facts = {"predictors": read, "run_ages": run_ages(outside, *run.run)}
        self._model = Model(*run.run, target, settings, shared, cells, facts)
        self._header = space_coordinates(data)
        self._header.attrs["synthetic"] = data.attrs.get("synthetic", "no")
        self._header.attrs["confirmed"] = " ".join(map(month_label, sorted(screen.confirmed)))
        return self

    def predict(
        self,
        observations: question.Observations,
        predictors: question.Predictors = None,
        year: int | None = None,
        *,
        confirmed: question.Months = (),
    ) -> xr.Dataset:
        """Forecast the season of `year`; by default, the latest whose issue month has passed.

        Pass the whole record, as for `fit`, up to the issue month; later months are ignored.
        The result has `probability` (model, category), `expected` (model), the blend's `quantiles`
        and `below` (threshold), and `flags`. It is lazy if an input is. `confirmed` adds to the
        months that were confirmed for the fit.
        """
        issued = question.newest_issue(observations, self.season, self.lead, year)
        screen = question.screen_for(confirmed, issued, self._header.attrs.get("confirmed", ""))
        model, data = self._fitted(), question.as_observations(observations, screen)
        outside = question.as_predictors(predictors, screen)
        years = season_years(data, self.season, ahead=self.lead)
        year = int(years[-1]) if year is None else year
        self._check(data, how_read(outside), year, int(years[-1]))
        outside = as_fitted(outside, model.labels.get("run_ages"), self.season, self.lead)
        years = np.arange(min(years[0], model.shared["frame.train"][0]), year + 1)
        run = Tiled(
            data, outside, model.target, (self.season, self.lead), years, self.settings.levels
        )
        problem, cells = run.problem(model.shared["sample.cell"]), model.cells
        assert isinstance(cells, xr.Dataset)
        parts = [
            task(
                _predict_tile,
                problem,
                cases,
                replace(model, cells=own_part(cells, tile.cells)),
                year,
            )
            for tile, cases in zip(run.tiling.tiles, run.cases, strict=True)
        ]
        names = labels(self.settings)
        found = {
            name: run.gathered(parts, name, {dim: len(names[dim]) for dim in dims})
            for name, dims in FORECAST_DIMS.items()
            if all(len(names[dim]) for dim in dims)
        }
        result = xr.Dataset(found | {"flags": run.gathered(parts, "flags", {}, int(Flag.NO_DATA))})
        attrs = self.settings.categories.attrs | {
            "season": self.season.name,
            "year": year,
            "lead": self.lead,
            "issue": month_label(self.season.issue(year, self.lead)),
            "raw": yes_or_no(self.settings.raw),
            "synthetic": self._header.attrs.get("synthetic", "no"),
        }
        for variable in result.data_vars.values():
            variable.attrs |= attrs
        coords = {dim: values for dim, values in names.items() if dim in result.dims}
        return run.finished(result.assign_coords(coords).assign_attrs(attrs))

    def _check(self, data: xr.Dataset, predictors: dict[str, Any], year: int, latest: int) -> None:
        model, name = self._fitted(), self.season.name
        if year <= model.last_year:
            raise GridcastError(
                f"The model has learned from seasons up to {name} {model.last_year}, so it cannot "
                f"forecast {name} {year}. Fit with an earlier `issue`, or use gridcast.hindcast."
            )
        if year > latest:
            raise GridcastError(
                f"{name} {year} at lead {self.lead} needs observations up to "
                f"{month_label(self.season.issue(year, self.lead))}. Update them."
            )
        if predictors != model.labels["predictors"]:
            raise GridcastError(
                f"The model was fitted to the predictors {model.labels['predictors']}, "
                f"not {predictors}. Pass those, or fit again."
            )
        for dim, own in self._header.indexes.items():
            if dim not in data.indexes or not own.equals(data.indexes[dim]):
                raise GridcastError(
                    f"The observations' {dim} differs from the model's. Use the same cells, in the "
                    "same order, or fit again."
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted models as plain arrays in a NetCDF file."""
        with atomic(Path(path)) as partial:
            write_models(partial, self._header, [self._fitted()])

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], season: str | None = None, lead: int | None = None
    ) -> Self:
        """Read what `save` wrote, or one season and lead of a study's model.nc."""
        tree, models = read_models(Path(path))
        with tree:
            fitting = [
                m for m in models if season in (None, m.season.name) and lead in (None, m.lead)
            ]
            if len(fitting) != 1:
                held = ", ".join(f"{model.season.name} at lead {model.lead}" for model in models)
                raise GridcastError(f"{path} holds {held}. Choose one with `season` and `lead`.")
            (model,) = fitting
            assert isinstance(model.cells, xr.Dataset)
            model.cells.load()
            header = tree.to_dataset().load()
        forecaster = cls(model.season, model.lead, index=model.target.index)
        forecaster.calibration, forecaster.settings = model.target.calibration, model.settings
        forecaster._model, forecaster._header = model, header
        return forecaster

    def _fitted(self) -> Model:
        if self._model is None:
            raise GridcastError("This Forecaster has not been fitted. Call fit or load first.")
        return self._model


def _fit_final(problem: Problem, issue: int, settings: Settings) -> Arrays:
    return remembered(problem, fit_shared(problem, problem.final_fold(issue), settings))


def _fit_tile(problem: Problem, cases: Cases, shared: Arrays, settings: Settings) -> Arrays:
    return final_cells(problem, cases, shared, settings) if len(cases.cell) else {}


def _predict_tile(problem: Problem, cases: Cases, model: Model, year: int) -> Arrays:
    assert isinstance(model.cells, xr.Dataset)
    if not model.cells.sizes["cell"]:
        return {}
    cases = cases.take(np.isin(cases.cell, model.cells["cell"]))
    found = forecast_cells(problem, cases, model.shared, model.cells, year, model.settings)
    return found | {"cell": cases.cell, "flags": cases.flag}

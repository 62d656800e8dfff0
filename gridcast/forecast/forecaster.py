"""Hindcasts and forecasts from Python."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from gridcast.arguments import explained
from gridcast.conventions import (
    Array,
    month_label,
    month_numbers,
    parse_month,
    space_dims,
    yes_or_no,
)
from gridcast.errors import GridcastError
from gridcast.folds import Scheme
from gridcast.forecast import question
from gridcast.forecast.engine import Engine
from gridcast.forecast.predictors import (
    Predictor,
    as_fitted,
    as_published,
    check_reach,
    how_read,
    run_ages,
)
from gridcast.forecast.steps import FILLS
from gridcast.forecast.storage import Fit, FitWriter, read_fit, stored_runs
from gridcast.forecast.target import Target, season_years
from gridcast.grid.region import Region
from gridcast.grid.tiles import blank_map, space_coordinates, with_places
from gridcast.indices.definitions import Index
from gridcast.io.atomic import atomic
from gridcast.seasons import DEFAULT_SEASONS, Season, SeasonLead


def _engine(
    data: xr.Dataset,
    predictors: Mapping[str, Predictor],
    target: Target,
    options: question.Options,
    runs: Mapping[SeasonLead, Array],
) -> Engine:
    placed = with_places(data, "series")
    return Engine(placed, predictors, target, options.settings, options.region(placed), runs)


def _finished(result: xr.Dataset, data: xr.Dataset, engine: Engine, **attrs: Any) -> xr.Dataset:
    """The result with its labels, on the data's own axes, and lazy only if an input is."""
    attrs |= engine.target.categories.attrs | {"raw": yes_or_no(engine.settings.raw)}
    if not space_dims(data):
        result = result.squeeze("place", drop=True)
    inputs = (data, *(one.values for one in engine.predictors.values()))
    result = result.assign_attrs(attrs)
    return result if any(map(dask.is_dask_collection, inputs)) else result.compute()


def hindcast(
    observations: question.Observations,
    predictors: question.Predictors = None,
    *,
    seasons: Iterable[Season | str] | Season | str = DEFAULT_SEASONS,
    leads: Iterable[int] | int | None = None,
    scheme: str = "blocks",
    years: tuple[int, int] | None = None,
    block: int = 5,
    gap: int = 1,
    train: tuple[int, int] | None = None,
    confirmed: question.Months = (),
    **options: Any,
) -> xr.Dataset:
    """Forecasts of past years, each made without that year's block or the gap around it.

    `observations` is precipitation, or a Dataset with `precipitation` and what PET needs, or one
    with a ready-made `index`. `predictors` maps names to monthly DataArrays or `Predictor`s.
    `options` are those of `Forecaster`, and `confirmed` is as in its `fit`. Scaling, screening,
    selection, calibration and the blend's weights are all learned again in every fold.

    `leads` are 6 and 3 by default, and a rolling season's own.

    The result is laid out like hindcast.nc, for `verify`. It is lazy if an input is. Years that the
    scheme cannot score are NaN.

    Example:
        >>> past = gridcast.hindcast(rain, {"nino34": nino34}, seasons="rabi", leads=6)
        >>> gridcast.skill_table(gridcast.verify(past))
    """
    chosen, held_out = question.Options.of(options), Scheme(scheme, block, gap, years, train)
    screen = question.screen_for(
        confirmed, years[1] * 12 + 11 if years and scheme == "forward" else None
    )
    data = question.as_observations(observations, screen, chosen.index)
    outside = question.as_predictors(predictors, screen)
    asked = question.each(seasons, question.as_season)
    usual = [lead for one in asked for lead in one.leads((6, 3))]
    leads = question.each(usual if leads is None else leads, question.as_lead)
    runs = {SeasonLead(one, lead): season_years(data, one) for one in asked for lead in leads}
    check_reach(outside, list(runs))
    engine = _engine(data, outside, chosen.target(data), chosen, runs)
    ends = {run: record[-1] for run, record in runs.items()}
    tiles = engine.hindcast(engine.lessons(held_out, ends), ends)

    def of_run(run: SeasonLead) -> xr.Dataset:
        first, last = years or (-np.inf, np.inf)
        return engine.hindcast_array(
            run, tiles[run], runs[run][(runs[run] >= first) & (runs[run] <= last)]
        )

    def of_season(season: Season) -> xr.Dataset:
        by_lead = xr.concat([of_run(SeasonLead(season, lead)) for lead in leads], "lead", "all")
        common = by_lead[["scored", "weight"]].isel(lead=0)
        for name in {"observed", "rain_total", "rain_tercile"} & set(by_lead):
            common[name] = reduce(xr.DataArray.fillna, by_lead[name])
        return by_lead.assign(common).expand_dims(season=[season.name])

    result = xr.concat(
        map(of_season, asked), "season", join="outer", fill_value=FILLS
    ).assign_coords(lead=leads)
    facts = {"index": engine.target.index.name, "scheme": scheme, "block": block, "gap": gap}
    result = result.transpose(
        "model", "rain_model", "season", "lead", "year", ..., missing_dims="ignore"
    )
    return _finished(result, data, engine, **facts, synthetic=data.attrs.get("synthetic", "no"))


@explained
class Forecaster:
    """Every model of one season and lead: the baselines, the classifiers and their blend.

    `lead` is 6 by default, or a rolling season's own. The options are those of a study file:

    - The index: `index` ("spei", "spi", "edi", "spti" or an `Index`; by default SPEI where the
      observations allow it), `calibration` (by default the whole record), `distribution`, `pet`,
      `categories` and `thresholds`.
    - The rain: `rain` (on by default) and `amounts`.
    - The region: `boundary`, `weights` (a DataArray on the cells) and `keep_doubtful_cells`.
    - The models: `models`, `method`, `candidates`, `keep`, `c`, `kernel` and `raw`.

    Example:
        >>> forecaster = gridcast.Forecaster("rabi", lead=6).fit(rain, {"sst": sst})
        >>> forecaster.predict(rain, {"sst": sst})["probability"].sel(model="blend")
    """

    def __init__(
        self, season: Season | str = "rabi", lead: int | None = None, **options: Any
    ) -> None:
        self.season = question.as_season(season)
        self.lead = question.as_lead(self.season.ahead or 6 if lead is None else lead)
        self.options = question.Options.of(options)
        self._fit: Fit | None = None
        self._header = xr.Dataset()

    def __repr__(self) -> str:
        state = f"fitted to {self._fit.last_year}" if self._fit else "not fitted"
        return f"<Forecaster {SeasonLead(self.season, self.lead)}, {state}>"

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
        screen, run = question.screen_for(confirmed), SeasonLead(self.season, self.lead)
        data = question.as_observations(observations, screen, self.options.index)
        last = parse_month(issue) if issue else int(month_numbers(data["time"]).max())
        outside = question.as_predictors(predictors, replace(screen, until=last))
        read = how_read(outside)
        if (issued := self.season.issue(self.season.upcoming(last)[0], self.lead)) <= last:
            outside = as_published(outside, issued)
        check_reach(outside, [run])
        target, years = self.options.target(data), season_years(data, self.season)
        pooled, tiles = _engine(data, outside, target, self.options, {run: years}).fit(last, [run])
        shared, parts = dask.compute(pooled[run], tiles[run])
        labels = {"predictors": read, "run_ages": run_ages(outside, *run)}
        fit = Fit(run, target, self.options.settings, shared.get(), labels)
        self._fit = fit.with_cells(part.get() for part in parts if part)
        self._header = space_coordinates(data).assign_attrs(
            synthetic=data.attrs.get("synthetic", "no"),
            confirmed=" ".join(map(month_label, sorted(screen.confirmed))),
        )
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
        and `below` (threshold), the `normal` chances, `flags`, and a study's maps of rain, such
        as `rain_below`. It is lazy if an input is.
        `confirmed` adds to the months that were confirmed for the fit.
        """
        fit = self._fitted()
        issued = question.newest_issue(observations, self.season, self.lead, year)
        ahead = self.lead
        if fit.target.seasonal_totals:  # they end with the season before, long before the issue
            ahead, year = 12, year or max((issued + self.lead) // 12, fit.last_year + 1)
            issued = self.season.issue(year, self.lead)
        screen = question.screen_for(confirmed, issued, self._header.attrs.get("confirmed", ""))
        data = question.as_observations(observations, screen, fit.target.index)
        outside = question.as_predictors(predictors, screen)
        years = season_years(data, self.season, ahead)
        year = int(years[-1]) if year is None else year
        self._check(data, how_read(outside), year, int(years[-1]))
        outside = as_fitted(outside, fit.labels.get("run_ages"), *fit.run)
        years = np.arange(min(years[0], fit.pooled.shared.features.train[0]), year + 1)
        placed = with_places(data, "series")
        region = Region.of(blank_map(placed))
        engine = Engine(placed, outside, fit.target, fit.settings, region, {fit.run: years})
        result = engine.forecast_array(fit.run, engine.forecast(fit, year))
        result = _finished(
            result,
            data,
            engine,
            season=self.season.name,
            year=year,
            lead=self.lead,
            months=self.season.length,
            issue=month_label(issued),
            synthetic=self._header.attrs.get("synthetic", "no"),
        )
        for variable in result.data_vars.values():
            variable.attrs |= result.attrs
        return result

    def _check(self, data: xr.Dataset, predictors: dict[str, Any], year: int, latest: int) -> None:
        fit, name = self._fitted(), self.season.name
        if year <= fit.last_year:
            raise GridcastError(
                f"The model has learned from seasons up to {name} {fit.last_year}, so it cannot "
                f"forecast {name} {year}. Fit with an earlier `issue`, or use gridcast.hindcast."
            )
        if year > latest:
            raise GridcastError(
                f"{name} {year} at lead {self.lead} needs observations up to "
                f"{month_label(self.season.issue(year, self.lead))}. Update them."
            )
        if predictors != fit.labels["predictors"]:
            raise GridcastError(
                f"The model was fitted to the predictors {fit.labels['predictors']}, "
                f"not {predictors}. Pass those, or fit again."
            )
        for dim, own in self._header.indexes.items():
            is_lone = len(own) == 1 and not space_dims(data)
            if not is_lone and (dim not in data.indexes or not own.equals(data.indexes[dim])):
                raise GridcastError(
                    f"The observations' {dim} differs from the model's. Use the same cells, in the "
                    "same order, or fit again."
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted models as plain arrays in a NetCDF file."""
        fit = self._fitted()
        cells: Any = fit.cell_fit()
        with atomic(Path(path)) as partial, FitWriter(partial, self._header) as writer:
            writer.write(fit, [cells], len(cells.cell))

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        season: str | None = None,
        lead: int | None = None,
        *,
        models: Sequence[Any] = (),
        index: Index | None = None,
    ) -> Self:
        """Read what `save` wrote, or one season and lead of a study's model.nc.

        A file holds no code, so any `models` or `index` of your own are given again.
        """
        groups = stored_runs(Path(path))[1]
        fitting = [r for r in groups if season in (None, r.season.name) and lead in (None, r.lead)]
        if len(fitting) != 1:
            held = ", ".join(map(str, groups))
            raise GridcastError(f"{path} holds {held}. Choose one with `season` and `lead`.")
        with read_fit(Path(path), groups[fitting[0]][0], models, index) as fit:
            fit.cells.load()
        header = xr.load_dataset(path, engine="netcdf4")
        forecaster = cls(*fit.run)
        forecaster.options = question.Options.like(fit.target, fit.settings)
        forecaster._fit, forecaster._header = fit, header
        return forecaster

    def stored(self) -> tuple[Fit, xr.Dataset]:
        """The fit, and the cells' coordinates with the data's labels. For gridcast's own use."""
        return self._fitted(), self._header

    def _fitted(self) -> Fit:
        if self._fit is None:
            raise GridcastError("This Forecaster has not been fitted. Call fit or load first.")
        return self._fit

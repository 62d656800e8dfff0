"""Hindcasts from Python."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.folds import Fold, Scheme
from gridcast.forecast import question
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import fit_shared
from gridcast.forecast.frame import Arrays
from gridcast.forecast.layout import HINDCAST_DIMS, labels, yes_or_no
from gridcast.forecast.outlook import hindcast_cells
from gridcast.forecast.predictors import check_reach
from gridcast.forecast.problem import Problem
from gridcast.forecast.settings import Settings
from gridcast.forecast.target import season_years
from gridcast.forecast.tiled import Tiled
from gridcast.grid.tasks import task
from gridcast.indices.flags import judged
from gridcast.seasons import DEFAULT_SEASONS, Season


def hindcast(
    observations: question.Observations,
    predictors: question.Predictors = None,
    *,
    seasons: Iterable[Season | str] | Season | str = DEFAULT_SEASONS,
    leads: Iterable[int] | int = (6, 3),
    index: str | None = None,
    calibration: tuple[int, int] | None = None,
    scheme: str = "blocks",
    years: tuple[int, int] | None = None,
    block: int = 5,
    gap: int = 1,
    train: tuple[int, int] | None = None,
    confirmed: question.Months = (),
    **settings: Any,
) -> xr.Dataset:
    """Forecasts of past years, each made without that year's block or the gap around it.

    `observations` is precipitation, or a Dataset with `precipitation` and what PET needs, or one
    with a ready-made `index`. `predictors` maps names to monthly DataArrays or `Predictor`s.
    `confirmed` is as in `Forecaster.fit`.
    `settings` are those of `Forecaster`. Scaling, screening, selection, calibration and the blend's
    weights are all learned again in every fold.

    The result is laid out like hindcast.nc, for `verify`. It is lazy if an input is. Years that the
    scheme cannot score are NaN.
    """
    until = years[1] * 12 + 11 if years and scheme == "forward" else None
    screen = question.screen_for(confirmed, until)
    data = question.as_observations(observations, screen)
    outside = question.as_predictors(predictors, screen)
    target, chosen = question.as_target(data, index, calibration), question.as_settings(settings)
    held_out = Scheme(scheme, block, gap, years, train)
    seasons = [seasons] if isinstance(seasons, Season | str) else seasons
    leads = [question.as_lead(lead) for lead in np.atleast_1d(leads)]  # type: ignore[arg-type]
    parts, asked = [], [question.as_season(season) for season in seasons]
    check_reach(outside, [(season, lead) for season in asked for lead in leads])
    for season in asked:
        record = season_years(data, season)
        scored = record[(record >= years[0]) & (record <= years[1])] if years else record
        runs = [Tiled(data, outside, target, (season, n), record, chosen.levels) for n in leads]
        by_lead = [_one_run(run, held_out, scored, chosen) for run in runs]
        joined = xr.concat(
            by_lead, "lead", data_vars=list(HINDCAST_DIMS), compat="override", coords="minimal"
        )
        parts.append(joined.assign_coords(lead=leads).expand_dims(season=[season.name]))
    result = xr.concat(parts, "season", join="outer").transpose("model", "season", "lead", ...)
    names = labels(chosen)
    result = result.assign_coords(model=names["model"], category=names["category"]).assign_attrs(
        chosen.categories.attrs,
        index=target.index,
        scheme=scheme,
        block=block,
        gap=gap,
        raw=yes_or_no(chosen.raw),
        synthetic=data.attrs.get("synthetic", "no"),
    )
    return runs[0].finished(result)


def _one_run(run: Tiled, scheme: Scheme, years: Array, settings: Settings) -> xr.Dataset:
    problem = run.problem()
    plan = task(_fit_folds, problem, scheme, settings)
    parts = [task(_tile, problem, cases, plan, years, settings) for cases in run.cases]
    sizes = {name: len(values) for name, values in labels(settings).items()} | {"year": len(years)}
    found = {
        name: run.gathered(parts, name, {dim: sizes[dim] for dim in dims})
        for name, dims in (HINDCAST_DIMS | {"observed": ("year",)}).items()
    }
    return xr.Dataset(found | {"scored": run.gathered(parts, "scored", {}, 0)}, {"year": years})


def _fit_folds(
    problem: Problem, scheme: Scheme, settings: Settings
) -> tuple[list[Fold], list[Arrays]]:
    folds = problem.folds(scheme)
    return folds, [fit_shared(problem, fold, settings) for fold in folds]


def _tile(
    problem: Problem,
    cases: Cases,
    plan: tuple[list[Fold], list[Arrays]],
    years: Array,
    settings: Settings,
) -> Arrays:
    if not len(cases.cell):
        return {}
    found = hindcast_cells(problem, cases, *plan, settings)
    return {name: on_years(found, name, years) for name in HINDCAST_DIMS} | {
        "observed": cases.index[:, np.searchsorted(cases.years, years)].T,
        "scored": judged(cases.flag),
        "cell": cases.cell,
    }


def on_years(found: Arrays, name: str, years: Array) -> Array:
    """One array of `hindcast_cells` on a longer axis of years."""
    values = found[name]
    whole = np.full((len(values), len(years), *values.shape[2:]), np.nan, np.float32)
    whole[:, np.searchsorted(years, found["years"])] = values
    return whole

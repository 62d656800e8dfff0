"""Verification of a hindcast: by cell, pooled, and of the area in drought."""

import uuid
from collections.abc import Iterable
from numbers import Real
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import TERCILES, Categories, space_dims
from gridcast.errors import GridcastError
from gridcast.verification import probabilistic, uncertainty
from gridcast.verification.deterministic import (
    Rule,
    doubled_odds,
    moment_scores,
    moment_terms,
    ratio,
)
from gridcast.verification.pooled import pooled_scores
from gridcast.verification.tally import (
    Arrays,
    Question,
    added,
    stacked,
    tally,
)

_RUN = ("model", "season", "lead")
_CELLS_AT_ONCE = 1024
_VALUES_WITHOUT_DASK = 2**20  # so few are scored in less time than it takes to plan their tasks
_TABLE_DIMS = {
    "reliability_probability": ("event", "bin"),
    "reliability_frequency": ("event", "bin"),
    "reliability_count": ("event", "bin"),
    "roc_hit_rate": ("event", "cut"),
    "roc_false_alarm_rate": ("event", "cut"),
    "confusion": ("observed_category", "forecast_category"),
    "years": (),
    **dict.fromkeys(uncertainty.VERDICTS, ()),
    "pooled": ("score", "estimate"),
}
_LONG_NAMES = {
    "rpss": "ranked probability skill score against climatology",
    "rpss_esp": "ranked probability skill score against ESP",
    "rpss_trend": "ranked probability skill score against ESP with the trend",
    "rpss_error": "standard error of the ranked probability skill score",
    "rps": "ranked probability score",
    "bss": "Brier skill score against climatology",
    "brier": "Brier score",
    "ignorance": "ignorance in bits",
    "correlation": "correlation of the expected and the observed index, both less climatology",
    "rmse": "root mean square error of the expected index",
    "nrmse": "root mean square error over the observed standard deviation",
    "bias": "expected minus observed index",
    "heidke": "Heidke skill score",
    "peirce": "Peirce skill score",
    "gerrity": "Gerrity skill score",
    "p_value": "chance of so good a score from forecasts unrelated to the outcome",
    "significant": "skill shown in the cell",
    "skill_shown": "skill shown over the region, against climatology",
    "skill_shown_esp": "skill shown over the region, against ESP",
    "skill_shown_trend": "skill shown over the region, against ESP with the trend",
    "cases": "number of years scored in the cell",
    "pooled": "area-weighted score with its interval",
}

_CASE = ["zone", "season", "year", "category"]
_ROW = ["zone", "season", "lead", "model", "category"]


def verify(
    hindcast: xr.Dataset,
    weights: xr.DataArray | None = None,
    *,
    rain: bool = False,
    warn_at: Rule | None = None,
    scheduler: str | None = None,
) -> xr.Dataset:
    """Score a hindcast by cell, and pooled over the region with intervals.

    `hindcast` holds `probability` (model, season, lead, year, category, <space>) and the `observed`
    index, and may hold `expected`, `scored` and `weight`. Model, season, lead and space may be
    absent. It is read once, a chunk at a time, and the result is in memory. `scheduler`
    replaces dask's current one. With `rain`, or given rain_hindcast.nc, it scores the terciles.

    `weights` replace the hindcast's own; without either, cells count by the cosine of latitude.

    Heidke, Peirce, Gerrity and the hit rates need one category from each forecast, and the
    likeliest is nearly always "none". So a forecast names the worst category whose chance, of that
    or worse, reaches `warn_at`: by default where the odds of drought are twice the usual, which is
    27% for the standard categories. Pass "likeliest" for the likeliest category.

    Example:
        >>> skill = gridcast.verify(outcome.open("hindcast"))
        >>> gridcast.skill_table(skill)[["model", "season", "lead", "rpss", "skill_shown"]]
    """
    if rain or "tercile" in hindcast.get("probability", hindcast).dims:
        hindcast = _of_terciles(hindcast)
    categories = Categories.from_attrs(hindcast.attrs)
    data = _arranged(hindcast, weights, categories)
    question = question_for(categories, data["model"].values, hindcast.attrs.get("scheme"), warn_at)

    results = _in_chunks(data, question, scheduler) if data.chunks else _at_once(data, question)
    like = data["expected"].isel(year=0, drop=True)
    like.attrs = hindcast.attrs
    return _assembled(
        [maps for maps, _ in results], [pooled for _, pooled in results], question, like
    )


def _at_once(data: xr.Dataset, question: Question) -> list[tuple[Arrays, Any]]:
    """The maps and the pooled scores of each season and lead, from arrays in memory."""
    probability, expected, observed, weight = (data.variables[name].data for name in data.data_vars)
    tallies = (
        tally(probability[run], expected[run], observed[run[0]], weight[run[0], ...], question)
        for run in np.ndindex(probability.shape[:2])
    )
    return [(maps, pooled_scores(sums, question)) for maps, sums in tallies]


def _in_chunks(
    data: xr.Dataset, question: Question, scheduler: str | None
) -> list[tuple[Arrays, Any]]:
    """The same from lazy arrays."""
    blocks = {name: data[name].data.to_delayed(optimize_graph=False) for name in data.data_vars}
    layout = blocks["weight"].shape[1:]
    pairs = list(np.ndindex(data.sizes["season"], data.sizes["lead"]))
    jobs = []
    for season, lead in pairs:
        tallies = [
            dask.delayed(_tally_block, nout=2)(*arguments, question)
            for arguments in zip(
                blocks["probability"][season, lead].ravel(),
                blocks["expected"][season, lead].ravel(),
                np.ravel(blocks["observed"][season]),
                np.ravel(blocks["weight"][season]),
                strict=True,
            )
        ]
        totals = dask.delayed(pooled_scores)(_tree_sum([sums for _, sums in tallies]), question)
        jobs.append(([maps for maps, _ in tallies], totals))
    results = dask.compute(*jobs, scheduler=scheduler)
    return [(_joined(parts, layout), pooled) for parts, pooled in results]


def question_for(
    categories: Categories,
    models: Iterable[object],
    scheme: str | None,
    warn_at: Rule | None = None,
) -> Question:
    if warn_at is None:
        warn_at = doubled_odds(1 - categories.shares[0])
    elif str(warn_at) != "likeliest" and not (isinstance(warn_at, Real) and 0 < warn_at < 1):
        raise GridcastError(f"warn_at is {warn_at!r}. Give a probability, or 'likeliest'.")
    return Question(categories, tuple(map(str, models)), warn_at, scheme == "blocks")


def skill_of_run(
    maps: Arrays, by_year: Arrays, question: Question, like: xr.DataArray
) -> xr.Dataset:
    """What `verify` gives for one run, from tallies. `like` is a map with its season and lead."""
    shaped = {name: values.reshape(-1, *like.shape) for name, values in maps.items()}
    like = like.expand_dims(["season", "lead"]).expand_dims(model=list(question.models))
    return _assembled([shaped], [pooled_scores(by_year, question)], question, like)


def _assembled(
    by_cell: list[Arrays],
    pooled: list[tuple[list[str], Arrays]],
    question: Question,
    like: xr.DataArray,
) -> xr.Dataset:
    """The scores of every pair of `like`'s seasons and leads."""

    def by_run(arrays: Arrays, dims: dict[str, tuple[str, ...]]) -> dict[str, Any]:
        shape = like.sizes["season"], like.sizes["lead"]
        return {
            name: (
                ("season", "lead", "model", *dims[name]),
                values.reshape(shape + values.shape[1:]),
            )
            for name, values in arrays.items()
        }

    maps, tables = stacked(by_cell), stacked([found for _, found in pooled])
    scores = dict(zip(pooled[0][0], np.moveaxis(tables["pooled"], (-2, -1), (0, 1)), strict=True))
    tables |= uncertainty.regional(scores, maps["p_value"])
    maps["significant"] = uncertainty.by_cell(maps, maps.pop("gain"), tables["skill_shown"])
    variables = by_run(maps, dict.fromkeys(maps, space_dims(like))) | by_run(tables, _TABLE_DIMS)
    skill = xr.Dataset(variables, like.coords).assign_coords(score=pooled[0][0])
    return _described(skill, like.attrs, question)


def skill_table(skill: xr.Dataset) -> pd.DataFrame:
    """The pooled scores, one row for each model, season and lead that was scored."""
    if "pooled" not in skill.data_vars:
        raise GridcastError("This is not a skill dataset. Pass what gridcast.verify returns.")
    if "skill_shown" not in skill:  # skill.nc of release 0.1.0, opened with xarray
        skill = skill.assign(uncertainty.stored_verdicts(skill))
    columns = {
        "years": skill["years"],
        "cells": (skill["cases"] > 0).sum(space_dims(skill)),
        "cells_with_skill": skill["significant"].sum(space_dims(skill)),
        **{name: skill[name] > 0 for name in uncertainty.VERDICTS},
    }
    table = xr.Dataset(columns).reset_coords(drop=True).to_dataframe(_RUN).reset_index()
    table.insert(len(_RUN), "scheme", skill.attrs.get("scheme", ""))
    names = [f"{score}{end}" for score in skill["score"].values for end in ("", "_low", "_high")]
    pooled = skill["pooled"].transpose(*_RUN, "score", "estimate").values.reshape(len(table), -1)
    table = table.join(pd.DataFrame(pooled, columns=names))
    return table[table["years"] > 0].reset_index(drop=True)


def _of_terciles(hindcast: xr.Dataset) -> xr.Dataset:
    """The terciles of rain as a hindcast whose categories run from above normal to below."""
    if "baseline_probability" in hindcast:
        blend = hindcast["probability"].expand_dims(baseline=["blend"])
        by_model = xr.concat([hindcast["baseline_probability"], blend], "baseline")
        probability, tercile = by_model.rename(baseline="model"), hindcast["observed_tercile"]
    elif "rain_tercile" in hindcast:
        probability = hindcast["rain_probability"].rename(rain_model="model")
        tercile = hindcast["rain_tercile"]
    else:
        raise GridcastError("The hindcast has no terciles of rain. Make it with `rain` on.")
    variables = {"probability": probability.rename(tercile="category"), "observed": tercile - 1}
    variables |= {name: hindcast[name] for name in ("scored", "weight") if name in hindcast}
    return xr.Dataset(variables, attrs=hindcast.attrs | TERCILES.attrs)


def _arranged(
    hindcast: xr.Dataset, weights: xr.DataArray | None, categories: Categories
) -> xr.Dataset:
    """The four arrays that are scored, with every dimension in order; large ones chunked alike."""
    for name, dims in (("probability", {"year", "category"}), ("observed", {"year"})):
        if name not in hindcast or not dims <= set(hindcast[name].dims):
            raise GridcastError(
                f"A hindcast needs the variable '{name}' with the dimensions {sorted(dims)}. "
                "Pass what gridcast.hindcast returns, or hindcast.nc."
            )
    space = space_dims(hindcast)
    if extra := set(hindcast["probability"].dims) - {*_RUN, "year", "category", *space}:
        raise GridcastError(f"The hindcast has the unknown dimension '{extra.pop()}'. Select one.")
    if not hindcast["probability"].size:
        raise GridcastError("The hindcast is empty. Check the years and cells that were selected.")
    if hindcast.sizes["category"] != len(categories.names):
        raise GridcastError(
            f"The hindcast has {hindcast.sizes['category']} categories, but its attributes name "
            f"{len(categories.names)}. Add those of gridcast.Categories(...).attrs."
        )
    listed = tuple(hindcast["category"].values)
    if listed != categories.names and set(listed) == set(categories.names):
        hindcast = hindcast.sel(category=list(categories.names))
    for dim, unnamed in zip(_RUN, ("forecast", "all", 0), strict=True):
        if dim not in hindcast.dims:
            hindcast = hindcast.assign_coords({dim: np.array(hindcast.get(dim, unnamed), ndmin=1)})

    whole = {"season": 1, "lead": 1, "model": -1, "category": -1, "year": -1}
    probability = hindcast["probability"]
    across = _space_chunks(probability, space)
    small = probability.chunks is None and probability.size <= _VALUES_WITHOUT_DASK

    def arranged(values: xr.DataArray, *dims: str) -> xr.Variable:
        sizes = {dim: hindcast.sizes[dim] for dim in (*dims, *space)}
        if small:
            return values.variable.set_dims(sizes).compute()
        if values.chunks is None:
            # A name of its own spares dask from hashing the values.
            own = {dim: size for dim, size in (whole | across).items() if dim in values.dims}
            values = values.chunk(own, token=uuid.uuid4().hex)
        return values.variable.set_dims(sizes).chunk({dim: (whole | across)[dim] for dim in sizes})

    observed = hindcast["observed"]
    if "scored" in hindcast:
        observed = observed.where(hindcast["scored"] > 0)
    expected = hindcast.get("expected", xr.DataArray(np.float32("nan")))
    variables = {
        "probability": arranged(probability, *whole),
        "expected": arranged(expected, "season", "lead", "model", "year"),
        "observed": arranged(observed, "season", "year"),
        "weight": arranged(_weights(hindcast, weights), "season"),
    }
    return xr.Dataset(variables, coords=hindcast.coords)


def _space_chunks(probability: xr.DataArray, space: tuple[str, ...]) -> dict[str, Any]:
    """The data's own chunks over space, or else rows of about a thousand cells."""
    if probability.chunks is not None:
        return {dim: probability.chunksizes.get(dim, -1) for dim in space}
    chunks, room = {}, _CELLS_AT_ONCE
    for dim in reversed(space):
        chunks[dim] = min(probability.sizes.get(dim, 1), room)
        room //= chunks[dim]
    return chunks


def _weights(hindcast: xr.Dataset, weights: xr.DataArray | None) -> xr.DataArray:
    if weights is None:
        weights = hindcast.get("weight")
    if weights is None:
        on_grid = "lat" in hindcast.indexes
        return xr.DataArray(np.cos(np.deg2rad(hindcast["lat"])) if on_grid else 1.0)
    try:
        if not set(weights.dims) <= {"season", *space_dims(hindcast)}:
            raise KeyError(weights.dims)
        shared = weights.indexes.keys() & hindcast.indexes.keys()
        weights = weights.sel({dim: hindcast.indexes[dim] for dim in shared})
        xr.align(weights, hindcast, join="exact", copy=False)
    except (KeyError, ValueError) as error:
        raise GridcastError(
            "The weights do not cover the hindcast's cells. Put them on its own coordinates."
        ) from error
    return weights.where(weights > 0, 0)


def _tally_block(*arguments: Any) -> tuple[Arrays, Arrays]:
    probability, expected, observed, weight, question = arguments
    return tally(probability[0, 0], expected[0, 0], observed[0], weight[0, ...], question)


def _tree_sum(parts: list[Any]) -> Any:
    """Add delayed sums two at a time, so that few are held at once."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return dask.delayed(added)([_tree_sum(parts[:half]), _tree_sum(parts[half:])])


def _joined(parts: list[Arrays], layout: tuple[int, ...]) -> Arrays:
    """Chunks of maps, listed row by row, as whole maps."""
    order = np.arange(len(parts)).reshape(layout).tolist()

    def nested(name: str, item: Any) -> Any:
        return [nested(name, one) for one in item] if isinstance(item, list) else parts[item][name]

    return {name: np.block(nested(name, order)) for name in parts[0]}


def _described(skill: xr.Dataset, attrs: dict[Any, Any], question: Question) -> xr.Dataset:
    names = list(question.categories.names)
    skill = skill.transpose("score", *_RUN, ...).assign_coords(
        estimate=["value", "low", "high"],
        event=names[1:],
        bin=probabilistic.RELIABILITY_BINS,
        cut=probabilistic.ROC_CUTS,
        observed_category=names,
        forecast_category=names,
    )
    space = space_dims(skill)
    for name, variable in skill.variables.items():
        if name not in space and not variable.attrs:
            variable.attrs["long_name"] = _LONG_NAMES.get(str(name), str(name).replace("_", " "))
    rule = question.rule
    return skill.assign_attrs(
        attrs | question.categories.attrs,
        decision_rule="the likeliest category"
        if rule == "likeliest"
        else f"the worst category whose chance, of that or worse, is at least {rule:.1%}",
        confidence=uncertainty.CONFIDENCE,
        least_skill=uncertainty.LEAST_SKILL,
        false_discovery_rate=uncertainty.FALSE_DISCOVERY_RATE,
    )


def verify_area(area: pd.DataFrame) -> pd.DataFrame:
    """Score the hindcast rows of area.csv against its observed rows.

    The quantity is the percentage of the zone in each drought category or worse. `coverage` is the
    share of years inside the 80% interval, by the randomised probability integral transform, since
    the area is often exactly zero. It is blank for models that have no interval.
    """
    area = area[area["category"] != Categories().names[0]]
    observed = area.loc[area["kind"] == "observed", [*_CASE, "or_worse"]]
    cases = area[area["kind"] == "hindcast"].merge(observed, on=_CASE, suffixes=("", "_observed"))
    numbers = cases.reindex(columns=["or_worse", "or_worse_observed", "below", "at"])
    forecast, outcome, below, at = numbers.to_numpy(float, na_value=np.nan).T
    covered = np.where(np.isfinite(outcome), probabilistic.interval_coverage(below, at), np.nan)
    terms = cases[_ROW].assign(
        **moment_terms(forecast, outcome), covered=covered, intervals=np.isfinite(covered)
    )
    totals = terms.groupby(_ROW, sort=False, observed=True, as_index=False).sum()
    sums = {name: totals[name].to_numpy(float) for name in totals.columns.difference(_ROW)}
    scores = moment_scores(sums)
    table = totals[_ROW].astype({"lead": int})
    return table.assign(
        years=sums["pairs"].astype(int),
        **{name: scores[name] for name in ("correlation", "nrmse", "bias")},
        coverage=ratio(sums["covered"], sums["intervals"]),
    )

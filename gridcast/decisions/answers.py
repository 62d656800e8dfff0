"""Zones' chances, triggers and exposure, from the hindcasts and forecasts of Python."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array, Categories, space_dims
from gridcast.decisions.areas import exposure_table
from gridcast.decisions.chances import Draws, all_zones, event_names
from gridcast.decisions.triggers import Rule, ZoneRecord, of_run, stored_records
from gridcast.errors import GridcastError
from gridcast.folds import Scheme
from gridcast.forecast.predict import DIMS
from gridcast.grid.counts import zone_counts
from gridcast.grid.shapes import Boundary, Zones, read_region
from gridcast.grid.tiles import blank_map, with_places
from gridcast.grid.zones import zone_weights
from gridcast.indices.flags import judged
from gridcast.io.layers import open_layer
from gridcast.results import File, Results
from gridcast.verification.verify import verify

Outline = Boundary | str | Path | None
Parts = Zones | str | Path | None

_MEANINGS = {
    "chance": "chance that at least the share of the zone is in this category or worse",
    "normal_chance": "the same chance in a normal year",
    "expected": "expected share of the zone in this category or worse",
    "low": "10% quantile of that share",
    "high": "90% quantile of that share",
    "observed": "the share that came about",
    "now": "the share in this category or worse at the issue month",
    "recovery": "chance that a drought of the issue month is over when the season ends",
}


def _checked(result: Any, live: bool | None = None) -> xr.Dataset:
    """A hindcast, or with `live` a forecast, in memory and with an axis of space."""
    fits = isinstance(result, xr.Dataset) and "scenario_rank" in result
    if not fits or live not in (None, "year" not in result.dims):
        makers = {None: "gridcast.hindcast or Forecaster.predict", True: "Forecaster.predict"}
        raise GridcastError(
            f"Give what {makers.get(live, 'gridcast.hindcast')} returns, which has the scenarios. "
            "A study's own figures are in its area.csv, triggers.csv and exposure.csv."
        )
    return with_places(result.compute(), "series")


def _runs(result: xr.Dataset) -> Iterator[tuple[str, int, xr.Dataset]]:
    """Each season and lead, on the years that were forecast."""
    if "year" not in result.dims:
        yield result.attrs["season"], result.attrs["lead"], result
        return
    for season, lead in product(*(np.atleast_1d(result[dim]) for dim in ("season", "lead"))):
        one = result.sel(
            {dim: at for dim, at in (("season", season), ("lead", lead)) if dim in result.dims}
        )
        made = one["probability"].notnull().any(set(one["probability"].dims) - {"year"})
        yield str(season), int(lead), one.isel(year=made.to_numpy())


def _draws(run: xr.Dataset) -> Draws:
    if "year" not in run.dims:
        run = run.expand_dims("year").assign(scored=judged(run["flags"]))

    def flat(name: str) -> Array:
        dims, space = DIMS.get(name, ("year",) * (name != "scored")), space_dims(run)
        values = run[name].transpose(*dims, *space).to_numpy()
        return values.reshape(*values.shape[: len(dims)], -1)

    names = ("probability", "normal", "observed", "current", "rain_probability", "rain_tercile")
    maps, ranks = {name: flat(name) for name in names if name in run}, flat("scenario_rank")
    categories = Categories.from_attrs(run.attrs)
    return Draws.of(maps, ranks, np.arange(len(ranks)), flat("scored") > 0, categories)


def drought_chance(
    result: xr.Dataset,
    boundary: Outline = None,
    zones: Parts = None,
    *,
    name_field: str | None = None,
    share: float = 50,
) -> xr.Dataset:
    """Each zone's percentage chance that at least `share` percent of it is in a category or worse.

    `result` is what `hindcast` or `Forecaster.predict` returns; `boundary`, `zones` and
    `name_field` are as in `affected_area`. Beside `chance` are `normal_chance`, and the `expected`
    share with its 80% interval, `low` to `high`. A hindcast has the `observed` share, and a
    forecast `now` and `recovery`. The last category is "below-normal" rain.

    Example:
        >>> gridcast.drought_chance(forecast, "pakistan")["chance"].sel(category="moderate")
    """
    result, share = _checked(result), Rule(share=share).share
    weights = zone_weights(blank_map(result), *read_region(boundary, zones, name_field))
    names = event_names(Categories.from_attrs(result.attrs), "rain_probability" in result)
    parts = []
    for season, lead, run in _runs(result):
        outlook = all_zones(_draws(run), weights.matrix, share)
        arrays = dict(vars(outlook))
        if "year" not in run.dims:
            del arrays["observed"]
            arrays |= outlook.today(share)
        variables = {
            name: (("zone", "year", "category"), arrays[name], {"long_name": text, "units": "%"})
            for name, text in _MEANINGS.items()
            if name in arrays
        }
        found = xr.Dataset(variables, {"zone": weights.names, "category": names}, {"share": share})
        if "year" not in run.dims:
            return found.isel(year=0)
        parts.append(
            found.assign_coords(year=run["year"].values).expand_dims(season=[season], lead=[lead])
        )
    return xr.merge(parts, join="outer", compat="no_conflicts").transpose("zone", ...)


def triggers(
    hindcast: xr.Dataset | str | os.PathLike[str],
    forecast: xr.Dataset | None = None,
    *,
    boundary: Outline = None,
    zones: Parts = None,
    name_field: str | None = None,
    category: str | None = None,
    share: float | None = None,
    one_year_in: float | Sequence[float] | None = None,
    cost_loss: float | Sequence[float] | None = None,
    threshold: float | Sequence[float] | None = None,
) -> pd.DataFrame:
    """The table of triggers.csv, for every combination of the options that are given as lists.

    `hindcast` is what `gridcast.hindcast` returns, with any `forecast` to act on; or a study's
    folder, which brings its own zones, event, defaults and forecast. The options are those of
    `[triggers]`. `threshold`, a percentage chance, takes the place of `one_year_in`.

    Example:
        >>> gridcast.triggers("out", threshold=[30, 40, 50], cost_loss=[0.1, 0.3])
    """
    if one_year_in is not None and threshold is not None:
        raise GridcastError("threshold takes the place of one_year_in. Keep one of them.")
    if isinstance(hindcast, str | os.PathLike):
        if any(one is not None for one in (forecast, boundary, zones, name_field)):
            raise GridcastError(
                "A study's folder brings its own forecast and zones. Leave those arguments out."
            )
        usual, records = _stored_records(Results(hindcast), category, share)
    else:
        usual = Rule(category, Rule.share if share is None else share)
        shapes = read_region(boundary, zones, name_field)
        records = list(_records(_checked(hindcast, False), forecast, usual, shapes))
    given = {"one_year_in": one_year_in, "cost_loss": cost_loss, "threshold": threshold}
    sweep = {
        n: [getattr(usual, n)] if v is None else np.ravel(v).tolist() for n, v in given.items()
    }
    if one_year_in is not None:
        sweep["threshold"] = [None]
    rules = [Rule(usual.category, usual.share, *values) for values in product(*sweep.values())]
    if not rules:
        raise GridcastError("A list of options is empty. Give at least one value.")
    tables = (
        of_run(record.triggers(rule, now, shown), *run).assign(
            one_year_in=np.nan if rule.threshold else rule.one_year_in, cost_loss=rule.cost_loss
        )
        for rule in rules
        for run, record, now, shown in records
    )
    return pd.concat(tables, ignore_index=True)


_Record = tuple[tuple[str, int], ZoneRecord, Array | None, Array]


def _records(
    hindcast: xr.Dataset, forecast: xr.Dataset | None, rule: Rule, shapes: tuple[Any, Any]
) -> Iterator[_Record]:
    attrs, weights = hindcast.attrs, zone_weights(blank_map(hindcast), *shapes)
    event = rule.event(categories := Categories.from_attrs(attrs), "rain_tercile" in hindcast)
    scheme, live = Scheme(attrs["scheme"], attrs["block"], attrs["gap"]), {}
    if forecast is not None:
        chances = drought_chance(_checked(forecast, True), *shapes, share=rule.share)["chance"]
        same = list(chances["zone"].values) == weights.names and event < chances.sizes["category"]
        if not same or Categories.from_attrs(forecast.attrs) != categories:
            raise GridcastError("The forecast has other cells or categories than the hindcast.")
        live[forecast.attrs["season"], forecast.attrs["lead"]] = chances.values[:, event]
    runs = {(season, lead): run for season, lead, run in _runs(hindcast)}
    if live.keys() - runs.keys():
        raise GridcastError(
            "The hindcast lacks {} at lead {}. Hindcast that too.".format(*live.popitem()[0])
        )
    for key, run in runs.items():
        outlook = all_zones(_draws(run), weights.matrix, rule.share)
        record = ZoneRecord.of(
            outlook, weights.names, run["year"].values, scheme, event, rule.share
        )
        scored = run.sel(model=["climatology", "blend"])
        skill = verify(scored, rain=event == len(categories.limits)).sel(model="blend")
        shown = record.skill(skill["skill_shown"].any().item())["skill_shown"].to_numpy()
        if forecast is not None and key in live:
            record = record.before(forecast.attrs["year"])
        yield key, record, live.get(key), shown[: len(weights.names)]


def _stored_records(
    results: Results, category: str | None, share: float | None
) -> tuple[Rule, list[_Record]]:
    results.path(File.TRIGGER_YEARS)
    facts = results.facts
    rule = Rule(**{one.name: facts["triggers"][one.name] for one in fields(Rule)})
    if category not in (None, rule.category) or share not in (None, rule.share):
        raise GridcastError(
            f"The study's event is {rule.category} in {rule.share:g}% of a zone. For another, "
            "change [triggers] and run it again."
        )
    scheme, issued = Scheme(facts["scheme"], facts["block"], facts["gap"]), {}
    if results.holds(File.TRIGGERS):
        chances = results.table(File.TRIGGERS).groupby(["season", "lead"])["chance"]
        issued = {run: own.to_numpy() for run, own in chances}
    years = {(one["season"], one["lead"]): one["year"] for one in facts["forecasts"]}
    return rule, [
        (run, record.before(years.get(run, np.inf)), issued.get(run), shown)
        for run, record, shown in stored_records(results.folder, scheme)
    ]


def exposure(
    forecast: xr.Dataset,
    layers: Mapping[str, xr.DataArray | str | Path],
    boundary: Outline = None,
    zones: Parts = None,
    *,
    name_field: str | None = None,
) -> pd.DataFrame:
    """The table of exposure.csv: how many people, hectares or the like lie in drought, by zone.

    `forecast` is what `Forecaster.predict` returns. A layer is a map on any grid, its file, or a
    DataArray by `place`. It holds a count in each pixel, unless its `units` are "%" or "fraction"
    of the land, or a density such as "people/km2". This is exposure, and says nothing of harm.

    Example:
        >>> gridcast.exposure(forecast, {"people": "population.tif"}, "pakistan")
    """
    forecast, shapes, counts = (
        _checked(forecast, True),
        read_region(boundary, zones, name_field),
        {},
    )
    if not (isinstance(layers, Mapping) and layers):
        raise GridcastError("Give each layer a name, as in {'people': 'population.tif'}.")
    for name, layer in layers.items():
        try:
            values = layer if isinstance(layer, xr.DataArray) else open_layer(layer)
            counts[name] = zone_counts(values, blank_map(forecast), *shapes)
        except GridcastError as error:
            raise GridcastError(f"The layer '{name}': {error}") from error
    labels = {name: forecast.attrs[name] for name in ("season", "year")}
    return exposure_table(_draws(forecast), counts, Categories.from_attrs(forecast.attrs), **labels)

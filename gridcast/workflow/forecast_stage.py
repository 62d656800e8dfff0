"""The forecast stage: this issue's maps, areas and drivers, from model.nc."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS

from gridcast.conventions import NORMAL, Array, Arrays, normal_attrs, or_worse, variable_name
from gridcast.decisions.areas import ZoneSums, forecast_sums
from gridcast.forecast.engine import Engine
from gridcast.forecast.explain import explain, row_totals
from gridcast.forecast.predict import DIMS, QUANTILES, described
from gridcast.forecast.steps import Forecast, Laid
from gridcast.forecast.storage import Fit, open_fits, read_fit
from gridcast.grid.region import Region
from gridcast.grid.tiles import Tile, task
from gridcast.io.results import disk_errors, prepared, write_netcdf
from gridcast.io.text import file_stem, write_table
from gridcast.models.chain import HEADLINE
from gridcast.models.classifiers import importance
from gridcast.models.features import Features
from gridcast.results import File
from gridcast.seasons import Season, SeasonLead
from gridcast.study.schema import at
from gridcast.workflow.folder import Folder, part_of
from gridcast.workflow.hindcast_stage import SELECTED
from gridcast.workflow.index_stage import area_table
from gridcast.workflow.job import Job
from gridcast.workflow.parallel import compute_each
from gridcast.workflow.store import load


def forecast_name(season: Season, year: int) -> str:
    return f"{file_stem(season.name)}-{year}.nc"


def write_forecasts(job: Job, engine: Engine, folder: Folder, out: Path) -> None:
    tree, groups = open_fits(folder.path / File.MODEL)
    with tree, at(job.study, "forecast"):
        fits = {run: read_fit(groups[run], job.settings.models) for run in job.forecasts}
        tables = [_write_forecast(job, engine, folder, fit, out) for fit in fits.values()]
    write_table(pd.concat(tables), out / part_of("forecast"))


@dataclass(frozen=True)
class _Summed:
    """A tile's forecast of its cells, its sums in the zones `rows`, and its part of the drivers."""

    cell: Array
    maps: Arrays
    rows: Array
    sums: Arrays
    index: Array
    """(2, year): the weighted total of the index that came about, and of the weights."""
    importance: tuple[Array, Array]


def _summed(
    found: Forecast | None, laid: Laid, tile: Tile, region: Region, season: str
) -> _Summed | None:
    if found is None:
        return None
    cases, prediction = found.cases, found.prediction
    scored, weight = (one[np.isin(laid.cell, cases.cell)] for one in (laid.scored, laid.weight))
    weights = region.weights(season)[:, np.searchsorted(tile.cells, cases.cell)]
    rows, shares = importance(found.fit.states, len(scored))
    return _Summed(
        cases.cell,
        {
            name: getattr(prediction, name).take(0, dims.index("year"))
            for name, dims in DIMS.items()
        },
        region.rows,
        forecast_sums(
            np.where(scored, prediction.probability, np.nan), [found.fit.ranks.T], weights
        ),
        weight * scored @ np.array([np.nan_to_num(cases.index), np.isfinite(cases.index)]),
        (rows[scored], shares[scored]),
    )


def _write_forecast(job: Job, engine: Engine, folder: Folder, fit: Fit, out: Path) -> pd.DataFrame:
    """Write one season's maps and drivers, and return its rows of area.csv."""
    (season, lead), year = fit.run, job.forecasts[fit.run]
    tasks = [
        task(_summed, found, laid, tile, job.region.within(tile.cells), season.name)
        for found, laid, tile in zip(
            engine.forecast(fit, year), engine.cases[fit.run], engine.tiles, strict=True
        )
    ]
    found: Arrays = {}
    zones, index, weights = ZoneSums(len(job.region.zones)), np.zeros(()), np.zeros(0)
    for part in filter(None, compute_each(tasks, "Forecasting")):
        for name, values in part.maps.items():
            if name not in found:
                found[name] = np.full((*values.shape[:-1], job.like.size), np.nan, np.float32)
            found[name][..., part.cell] = values
        zones.add(part.rows, part.sums)
        index, weights = (
            index + part.index,
            row_totals(part.importance[0], weights, part.importance[1]),
        )

    maps = _maps(job, found) | _track_record(folder, fit.run)
    judged = job.region.whole(season.name) * maps["judged"][0].ravel()
    header = job.header().assign_attrs(
        normal_attrs(found["normal"], judged),
        season=season.name,
        year=np.int32(year),
        lead=np.int32(lead),
        model=HEADLINE,
        scheme=job.scheme.name,
        trained_to=np.int32(fit.last_year),
    )
    name = forecast_name(season, year)
    write_netcdf(_with_maps(job, header, maps), out / File.FORECASTS / name)

    features = Features(engine.design_of(fit, year).get().table, fit.pooled.shared.features)
    selected = load(folder.path / SELECTED)[str(list(job.runs).index(fit.run))]
    regional = index[0] / np.where(index[1] > 0, index[1], np.nan)
    drivers = explain(features, engine.predictors, regional, year, selected, weights)
    drivers.attrs, path = header.attrs, out / File.DRIVERS / name
    path.parent.mkdir(exist_ok=True)
    with disk_errors(path):
        drivers.map_over_datasets(prepared).to_netcdf(path, engine="netcdf4")
    table = area_table(job, folder, season)
    return table.forecast(zones.sums, np.array([year]), job.settings.outputs, lead)


def _maps(job: Job, found: Arrays) -> dict[str, tuple[Array, dict[str, Any]]]:
    """Each map of a forecast file, with its attributes."""

    def told(meaning: str) -> dict[str, Any]:
        return {"long_name": meaning, "units": "1"}

    settings, names = job.settings, job.target.categories.names
    probability, chance = (
        found["probability"][-1],
        or_worse(found["probability"], axis=1).astype("f4").clip(0, 1),
    )
    maps = {
        f"probability_{variable_name(name)}": (values, told(f"probability of the category {name}"))
        for name, values in zip(names, probability, strict=True)
    }
    for model, prefix in [(HEADLINE, ""), *((m, f"{variable_name(m)}_") for m in settings.outputs)]:
        row = settings.outputs.index(model)
        for name, values in zip(names[1:], chance[row], strict=True):
            meaning = told(f"probability of {name} drought or worse, by {model}")
            maps[f"{prefix}probability_{variable_name(name)}_or_worse"] = values, meaning
        maps[f"{prefix}expected"] = found["expected"][row], told(f"expected index, by {model}")
    likeliest = np.where(np.isnan(probability[0]), np.nan, probability.argmax(axis=0))
    maps["category"] = (
        likeliest,
        {
            "long_name": "likeliest category",
            "flag_values": np.arange(len(names), dtype="i1"),
            "flag_meanings": " ".join(map(variable_name, names)),
        },
    )
    for share, values in zip(QUANTILES, found["quantiles"], strict=True):
        maps[f"quantile_{round(100 * share)}"] = values, told(f"{share:.0%} quantile of the index")
    for threshold, values in zip(job.target.thresholds, found["below"], strict=True):
        name = variable_name(f"{threshold:g}".replace("-", "minus_"))
        meaning = told(f"probability that the index is {threshold:g} or below")
        maps[f"probability_below_{name}"] = values, meaning | {"threshold": threshold}
    return maps


def _track_record(folder: Folder, run: SeasonLead) -> dict[str, tuple[Array, dict[str, Any]]]:
    season, lead = run
    with (
        xr.open_dataset(folder.path / File.SKILL, engine="netcdf4") as every_skill,
        xr.open_dataset(folder.path / File.OBSERVED, engine="netcdf4") as every_season,
    ):
        skill = every_skill.sel(model=HEADLINE, season=season.name, lead=lead)
        observed = every_season.sel(season=season.name)
        return {
            "skill": (
                skill["rpss"].to_numpy(),
                {"long_name": skill["rpss"].long_name, "units": "1"},
            ),
            "skill_shown": (
                skill["significant"].to_numpy(),
                {"long_name": skill["significant"].long_name, "units": "1"},
            ),
            "flags": (observed["flags"].to_numpy(), described("flags")),
            "judged": (observed["scored"].to_numpy(), described("scored")),
        }


def _with_maps(
    job: Job, header: xr.Dataset, maps: dict[str, tuple[Array, dict[str, Any]]]
) -> xr.Dataset:
    like, shared = job.like, job.labels | {NORMAL: header.attrs[NORMAL]}
    if "lat" in like.dims:
        header = header.assign(crs=((), np.int32(0), CRS.from_epsg(4326).to_cf()))
        shared["grid_mapping"] = "crs"
    data = header.assign(
        {
            name: (like.dims, values.reshape(like.shape), own | shared)
            for name, (values, own) in maps.items()
        }
    )
    data["category"].encoding = {"dtype": "i1", "_FillValue": -1}
    return data

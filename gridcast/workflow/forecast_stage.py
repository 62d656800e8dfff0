"""The forecast stage: this issue's maps, areas and drivers, from model.nc."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pyproj import CRS
from scipy import sparse

from gridcast.conventions import NORMAL, Array, normal_attrs, variable_name
from gridcast.forecast.explain import explain, row_totals
from gridcast.forecast.fitting import frame_of
from gridcast.forecast.frame import Arrays, part, pool_owners
from gridcast.forecast.importance import garson
from gridcast.forecast.layout import FORECAST_DIMS, described, labels
from gridcast.forecast.model import Model, arrays_of, forecast_cells, own_part, read_models
from gridcast.forecast.outlook import QUANTILES
from gridcast.forecast.predictors import Predictor
from gridcast.forecast.scenarios import or_worse
from gridcast.forecast.settings import HEADLINE
from gridcast.forecast.target import Run
from gridcast.grid.tasks import task
from gridcast.io.results import disk_errors, prepared, write_netcdf
from gridcast.io.text import file_stem, write_table
from gridcast.seasons import Season
from gridcast.study.schema import at
from gridcast.workflow.areas import ZoneSums, area_rows, forecast_sums, part_of
from gridcast.workflow.folder import Folder
from gridcast.workflow.hindcast_stage import SELECTED
from gridcast.workflow.job import Job
from gridcast.workflow.model_stage import MODEL
from gridcast.workflow.parallel import compute_all
from gridcast.workflow.problems import Posed, load_cases, load_problem
from gridcast.workflow.region import Share
from gridcast.workflow.store import load


def forecast_name(season: Season, year: int) -> str:
    return f"{file_stem(season.name)}-{year}.nc"


def write_forecasts(
    job: Job, folder: Folder, posed: dict[Run, Posed], predictors: dict[str, Predictor], out: Path
) -> None:
    tree, models = read_models(folder.path / MODEL)
    stored, selections = {(m.season, m.lead): m for m in models}, load(folder.path / SELECTED)
    with tree, at(job.study, "forecast"):
        tasks = []
        for run, year in job.forecasts.items():
            selected = selections[str(list(posed).index(run))]
            weights = job.region.weights(run[0].name)
            arguments = (posed[run], stored[run], year, weights, predictors, selected)
            tasks.append(task(_forecast, *arguments))
        results = compute_all(tasks, "Forecasting")
    tables = []
    for (run, year), (found, sums, drivers) in zip(job.forecasts.items(), results, strict=True):
        (season, lead), name = run, forecast_name(run[0], year)
        header = job.header().assign_attrs(
            season=season.name,
            year=np.int32(year),
            lead=np.int32(lead),
            model=HEADLINE,
            scheme=job.scheme.name,
            trained_to=np.int32(stored[run].last_year),
        )
        maps = _maps(job, found) | _track_record(folder, run)
        weight = job.region.whole(season.name) * posed[run].scored
        header.attrs |= normal_attrs(found["normal"], weight)
        write_netcdf(_with_maps(job, header, maps), out / "forecast" / name)
        drivers.attrs = header.attrs
        (out / "drivers").mkdir(exist_ok=True)
        with disk_errors(out / "drivers" / name):
            drivers.map_over_datasets(prepared).to_netcdf(out / "drivers" / name, engine="netcdf4")
        axes = job.region.zones, job.settings.outputs, np.array([year]), job.settings.categories
        tables.append(
            area_rows(sums, posed[run].total, *axes, season=season.name, lead=lead, kind="forecast")
        )
    write_table(pd.concat(tables), out / part_of("forecast"))


def _forecast(
    posed: Posed,
    model: Model,
    year: int,
    weights: sparse.csc_array,
    predictors: dict[str, Predictor],
    selected: Array,
) -> tuple[Arrays, Arrays, xr.DataTree]:
    """The forecast on the flattened grid, its zone sums, and its drivers."""
    assert isinstance(model.cells, xr.Dataset)
    problem, names = load_problem(posed.problem), labels(model.settings)
    found = {
        name: np.full((*(len(names[dim]) for dim in dims), weights.shape[1]), np.nan, np.float32)
        for name, dims in FORECAST_DIMS.items()
    }
    zones, pool_size = ZoneSums(weights.shape[0]), len(pool_owners(problem.table))
    weight = weights[[0]].toarray()[0] * posed.scored
    index, importance = np.zeros((2, len(problem.table.years))), np.zeros(pool_size + 1)
    for tile, path in posed.tiles:
        cases, own = load_cases(path), own_part(model.cells, tile.cells).load()
        forecast = forecast_cells(problem, cases, model.shared, own, year, model.settings)
        for name, values in forecast.items():
            found[name][..., cases.cell] = values
        state, scored = arrays_of(own), posed.scored[cases.cell]
        share = Share.of(weights, cases.cell)
        probability = np.where(scored, forecast["probability"][:, None], np.nan)
        zones.add(share.rows, forecast_sums(probability, [state["ranks"].T], share))
        known = np.isfinite(cases.index)
        index += weight[cases.cell] @ np.array([np.nan_to_num(cases.index), known])
        if network := part(state, "learners.ann"):
            rows = state["learners.rows"][scored]
            importance += row_totals(rows, pool_size, garson(network)[scored])
    regional = index[0] / np.where(index[1] > 0, index[1], np.nan)
    frame = frame_of(problem, model.shared)
    return found, zones.sums, explain(frame, predictors, regional, year, selected, importance)


def _maps(job: Job, found: Arrays) -> dict[str, tuple[Array, dict[str, Any]]]:
    """Each map of a forecast file, with its attributes."""

    def told(meaning: str) -> dict[str, Any]:
        return {"long_name": meaning, "units": "1"}

    settings, names = job.settings, job.settings.categories.names
    probability, chance = (
        found["probability"][-1],
        or_worse(found["probability"]).astype("f4").clip(0, 1),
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
    for threshold, values in zip(settings.thresholds, found["below"], strict=True):
        name = variable_name(f"{threshold:g}".replace("-", "minus_"))
        meaning = told(f"probability that the index is {threshold:g} or below")
        maps[f"probability_below_{name}"] = values, meaning | {"threshold": threshold}
    return maps


def _track_record(folder: Folder, run: Run) -> dict[str, tuple[Array, dict[str, Any]]]:
    season, lead = run
    with (
        xr.open_dataset(folder.path / "skill.nc", engine="netcdf4") as every_skill,
        xr.open_dataset(folder.path / "observed.nc", engine="netcdf4") as every_season,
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

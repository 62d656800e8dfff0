"""Forecasting stations and basins, with every model compared on the same cases."""

import itertools
import logging
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import dask
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from gridcast.conventions import FEWEST_YEARS, Categories, month_stamps
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import Predictor
from gridcast.indices.record import months_of
from gridcast.indices.table import monthly_amount
from gridcast.io.open import open_data
from gridcast.seasons import Season
from gridcast.series import signals
from gridcast.series.comparison import Comparison, Tables, compare
from gridcast.series.result import SeriesForecast
from gridcast.series.setups import GIVEN, Setup

log = logging.getLogger(__name__)

MOST_SERIES = 2000
MOST_YEARS = 300

Data: TypeAlias = xr.DataArray | xr.Dataset | pd.Series | pd.DataFrame | str | Path


def forecast_series(
    data: Data,
    index: str | None = None,
    scale: int | Sequence[int] | None = None,
    test_from: int | None = None,
    *,
    preset: str | None = None,
    models: str | Sequence[str] | None = None,
    horizon: int | None = None,
    lags: int | str | Sequence[int | str] | None = None,
    seasons: Season | str | Sequence[Season | str] | None = None,
    years: tuple[int, int] | None = None,
    predictors: Mapping[str, xr.DataArray | Predictor] | None = None,
    delay: int = 0,
    categories: Categories | None = None,
    out: str | Path | None = None,
) -> SeriesForecast:
    """Forecast one station or many, and compare the models on the years from `test_from`.

    The index and every model are fitted once, on the years before `test_from`. Inputs then roll
    forward month by month, so nothing after a forecast's origin reaches it. The last origin is the
    record's last month. Stations run in parallel on dask's current scheduler.

    Args:
        data: Monthly rain in mm: a file, an array (time[, place]), or pandas data by date. For SPEI
            and SPTI, a Dataset of `precipitation` with `temperature`, `tmin` and `tmax`, or `pet`.
        index: "spi" (the default), "spei", "edi", "spti", or "given" if `data` is an index already.
        scale: Months in the index's window, one or several. The default is 6, and 12 for EDI.
        test_from: The first test year. By default the last fifth of the years is tested.
        preset: "raza", "jodhpur", "godavari" or "aharchay". Other arguments override it.
        models: By default all. Persistence, climatology, ESP and the blend always run.
        horizon: Every month ahead up to this, at most 36, is forecast. The default is 6.
        lags: The learners' inputs: 12 (lags 1-12), "pacf:5", "subset:10" or "subset" (the default).
        seasons: Forecast these seasons' rainfall, such as "dec-may", once a year in place of an
            index. `horizon` is then the one lead, by default the season's length.
        years: The first and last year to use.
        predictors: Monthly series by name, for the blend, and for the learners of a season.
        delay: Months by which the predictors arrive late, unless a `Predictor` has its own.
        categories: Drought categories, if not the standard ones.
        out: A folder for the tables and the report.
    """
    setup = Setup.of(
        preset,
        index=index,
        scales=scale,
        seasons=seasons,
        models=models,
        horizon=horizon,
        lags=lags,
    )
    observations = _observations(data, setup.index, years)
    months = months_of(observations)
    first, last = int(months[0] // 12), int(months[-1] // 12)
    if test_from is None:
        test_from = setup.first_test_year(first, last)
    if test_from not in range(first + FEWEST_YEARS, last + 1):
        raise GridcastError(
            f"The record, {first}-{last}, cannot be tested from {test_from!r}: that takes "
            f"{FEWEST_YEARS} years before it and one from it. Change the first test year, or "
            "give a longer record."
        )
    test_from = int(test_from)
    amounts = observations["precipitation"]
    if setup.index != GIVEN:
        amounts = monthly_amount(observations, setup.index, (first, test_from - 1))

    outside = signals.as_series(predictors or {}, delay, (6,) if setup.seasons else (1, 3, 6))
    known = signals.aligned(outside, months, 12 * test_from - months[0])
    targets: Sequence[Any] = setup.seasons or [*itertools.product(setup.scales, setup.lags)]
    categories = categories or Categories()
    jobs = [
        Comparison(str(name), values, int(months[0]), target, setup, test_from, known, categories)
        for name, values in zip(
            observations["place"].values,
            amounts.transpose("place", "time").to_numpy().astype(float),
            strict=True,
        )
        for target in targets
    ]
    results = _compare_all(jobs)
    tables = {
        name: pd.concat([found[name] for found in results if name in found], ignore_index=True)
        for name in dict.fromkeys(itertools.chain(*results))
    }
    attrs = {
        "preset": preset,
        "years": (first, last),
        "test_from": test_from,
        "predictors": list(known),
        "pet_method": amounts.attrs.get("pet_method"),
        "synthetic": any(
            one.attrs.get("synthetic") == "yes" for one in (observations, *observations.values())
        ),
    }
    result = SeriesForecast(tables, categories, attrs)
    _tell_problems(result)
    if out is not None:
        result.write(out)
    return result


def _compare_all(jobs: list[Comparison]) -> Sequence[Tables]:
    if len(jobs) == 1:
        return [compare(jobs[0])]
    # Each job sets and restores these too, which in overlapping threads could leave them changed.
    with warnings.catch_warnings(), threadpool_limits(1):
        return dask.compute(*(dask.delayed(partial(compare, job))() for job in jobs))


def _tell_problems(result: SeriesForecast) -> None:
    problems = result.problems.drop_duplicates(["series", "model", "problem"])
    lines = [
        f"{row.series}, {row.target}{'' if row.model == 'all' else f', {row.model}'}: {row.problem}"
        for row in problems.itertuples()
    ]
    if "scores" not in result.tables:
        raise GridcastError(" ".join(lines[-3:]))
    for line in lines:
        log.warning("%s", line)


def _observations(data: Any, index: str, years: tuple[int, int] | None) -> xr.Dataset:
    """The data as (time, place) on an unbroken axis, which spans the months that have values."""
    if isinstance(data, str | Path):
        data = open_data(data, quantity=None if index == GIVEN else "precipitation")
    if isinstance(data, pd.Series | pd.DataFrame):
        table = data.to_frame(data.name or "series") if isinstance(data, pd.Series) else data
        if words := list(table.select_dtypes(exclude="number")):
            raise GridcastError(
                f"The column '{words[0]}' does not hold numbers. Give one column to a station, "
                "indexed by date, or pass the file's path."
            )
        dates = (
            table.index.to_timestamp() if isinstance(table.index, pd.PeriodIndex) else table.index
        )
        data = xr.DataArray(table.to_numpy(float), [("time", dates), ("place", table.columns)])
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name="precipitation").assign_attrs(name=data.name)
    if not isinstance(data, xr.Dataset) or "precipitation" not in data:
        raise GridcastError("Give monthly rain, or a Dataset with the variable 'precipitation'.")
    data = data.squeeze([dim for dim in ("lat", "lon") if data.sizes.get(dim) == 1])
    if "season_months" in data["precipitation"].attrs:
        raise GridcastError("The data has one value a year. Give monthly values.")
    if others := set(data["precipitation"].dims) - {"time", "place"}:
        raise GridcastError(
            f"The data has the axes {sorted(map(str, others))}, not only time and place. "
            "Take a cell or an area's mean, or forecast the grid with 'gridcast run'."
        )
    if "place" not in data.dims:
        name = (
            data["place"].item() if "place" in data.coords else data.attrs.get("name") or "series"
        )
        data = data.drop_vars("place", errors="ignore").expand_dims(place=[name])
    if not data["place"].to_index().is_unique:
        raise GridcastError("Two series have the same name. Rename one.")

    months = months_of(data)
    if data.sizes["place"] > MOST_SERIES or np.ptp(months) >= 12 * MOST_YEARS:
        raise GridcastError(
            f"The limits are {MOST_SERIES:,} series and {MOST_YEARS} years. Split the data."
        )
    data = data.compute(scheduler="synchronous").assign_coords(time=month_stamps(months))
    wanted = data["precipitation"].notnull().any("place").to_numpy()
    if years is not None:
        wanted = wanted & (months // 12 >= years[0]) & (months // 12 <= years[1])
    if not wanted.any():
        within = " in {}-{}".format(*years) if years else ""
        raise GridcastError(f"The data has no values{within}. Check the file and the years.")
    return data.reindex(
        time=month_stamps(np.arange(months[wanted].min(), months[wanted].max() + 1))
    )

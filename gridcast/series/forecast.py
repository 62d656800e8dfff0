"""Forecasting stations and basins, with every model compared on the same cases."""

import itertools
import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import dask
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from gridcast.conventions import FEWEST_YEARS, Categories
from gridcast.errors import GridcastError
from gridcast.forecast import question
from gridcast.forecast.predictors import Predictor
from gridcast.indices.record import months_of
from gridcast.indices.table import monthly_amount
from gridcast.io.text import write_table
from gridcast.seasons import Season
from gridcast.series import inputs
from gridcast.series.comparison import EVERY, KEYS, Comparison, Tables, compare
from gridcast.series.scoring import SIGNIFICANCE
from gridcast.series.screening import screened
from gridcast.series.setups import GIVEN, Setup

_OPTIONAL_TABLES = (
    "blend",
    "choices",
    "path_scores",
    "rankings",
    "selections",
    "sensitivity",
    "subsets",
)

_PROBLEM_COLUMNS = [*KEYS, "model", "problem"]

log = logging.getLogger(__name__)

Data: TypeAlias = xr.DataArray | xr.Dataset | pd.Series | pd.DataFrame | str | Path


@dataclass(frozen=True, repr=False)
class SeriesForecast:
    """Tables by name. In each, the columns `series`, `target` and `setup` name the comparison."""

    tables: dict[str, pd.DataFrame]
    categories: Categories
    attrs: dict[str, Any]

    @property
    def forecasts(self) -> pd.DataFrame:
        """By model, horizon and origin: the value, its 80% interval and each category's chance."""
        return self.tables["forecasts"]

    @property
    def scores(self) -> pd.DataFrame:
        """Test-period scores by model and horizon."""
        return self.tables["scores"]

    @property
    def differences(self) -> pd.DataFrame:
        """For each pair of models, whether one's squared error is significantly less."""
        return self.tables["differences"]

    @property
    def problems(self) -> pd.DataFrame:
        """Gaps, faults and late predictors, and the series and models that were not forecast."""
        return self.tables.get("problems", pd.DataFrame(columns=_PROBLEM_COLUMNS))

    def write(self, folder: str | Path) -> Path:
        """Write each table as a CSV file, and report.html, whose path is returned."""
        from gridcast.products.series_report import write_report  # matplotlib loads slowly

        folder = Path(folder).expanduser()
        for name, table in (self.tables | {"problems": self.problems}).items():
            if "inputs" in table:
                table = table.assign(inputs=["; ".join(map(str, one)) for one in table["inputs"]])
            write_table(table, folder / f"{name}.csv")
        for name in set(_OPTIONAL_TABLES) - self.tables.keys():
            _remove_stale(folder / f"{name}.csv")
        attrs = self.attrs | {"significance": SIGNIFICANCE}
        return write_report(self.tables, KEYS, self.categories, attrs, folder / "report.html")

    def __repr__(self) -> str:
        return f"<SeriesForecast: NSE at the shortest horizon>\n{self.summary().round(3)}"

    def summary(self) -> pd.DataFrame:
        """Each model's NSE at the shortest horizon, by target, averaged over the series."""
        shortest = self.scores.groupby(KEYS)["horizon"].transform("min")
        scores = self.scores[self.scores["horizon"] == shortest]
        columns = KEYS[1:] if scores["setup"].nunique() > 1 else "target"
        return scores.pivot_table("nse", "model", columns, sort=False)


def _remove_stale(path: Path) -> None:
    """Remove an earlier run's table, but no other file that has its name."""
    if path.is_file() and path.read_bytes().startswith(",".join(KEYS).encode()):
        path.unlink()


def forecast_series(
    data: Data,
    index: str | None = None,
    scale: int | Sequence[int] | None = None,
    test_from: int | None = None,
    *,
    preset: str | None = None,
    models: str | Sequence[Any] | None = None,
    horizon: int | None = None,
    lags: int | str | Sequence[int | str] | None = None,
    seasons: Season | str | Sequence[Season | str] | None = None,
    years: tuple[int, int] | None = None,
    predictors: Mapping[str, xr.DataArray | Predictor] | None = None,
    delay: int = 0,
    categories: Categories | None = None,
    confirmed: question.Months = (),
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
        models: By default all. Persistence, climatology, ESP and the blend always run. An entry is
            a name, a scikit-learn regressor, classifier or Pipeline, or a (name, estimator) pair.
        horizon: Every month ahead up to this, at most 36, is forecast. The default is 6.
        lags: The learners' inputs: 12 (lags 1-12), "pacf:5", "subset:10" or "subset" (the default).
        seasons: Forecast these seasons' rainfall, such as "dec-may", once a year in place of an
            index. `horizon` is then the one lead, by default the season's length.
        years: The first and last year to use.
        predictors: Monthly series by name, for the blend, and for the learners of a season.
        delay: Months by which the predictors arrive late, unless a `Predictor` has its own.
        categories: Drought categories, if not the standard ones.
        confirmed: Months, such as "2022-08", that are truly as extreme as they look.
        out: A folder for the tables and the report.

    Example:
        >>> result = gridcast.forecast_series(rain, "spi", scale=6, models="regression")
        >>> result.scores.query("horizon == 1")[["series", "model", "nse"]]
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
    observations = inputs.as_stations(data, setup.index, years)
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
    screen = question.screen_for(confirmed)
    observations, refused, notes = screened(observations, screen, setup.index == GIVEN)
    amounts = observations["precipitation"]
    if setup.index != GIVEN:
        amounts = monthly_amount(observations, setup.index, (first, test_from - 1))

    outside = inputs.as_series(predictors or {}, delay, (6,) if setup.seasons else (1, 3, 6))
    for name, one in outside.items():  # one series has no lone values to blank
        until = int(months[-1]) - one.delay
        replace(screen, name=f"The predictor '{name}'", until=until).examine(one.values)
    newest = [
        months[-1] - (months[-1] - season.issue(0, setup.horizon or season.length)) % 12
        for season in setup.seasons or ()
    ]
    known, late = inputs.aligned(outside, months, 12 * test_from, newest or [months[-1]])
    notes += [(EVERY, note) for note in late]
    targets: Sequence[Any] = setup.seasons or [*itertools.product(setup.scales, setup.lags)]
    categories = categories or Categories()
    jobs = [
        Comparison(str(name), values, int(months[0]), target, setup, test_from, known, categories)
        for name, values in zip(
            observations["place"].values,
            amounts.where(np.isfinite(amounts)).transpose("place", "time").to_numpy().astype(float),
            strict=True,
        )
        if str(name) not in refused
        for target in targets
    ]
    notes += [(name, f"Not forecast. {why}") for name, why in refused.items()]
    results = [*_compare_all(jobs)]
    if notes:
        rows = [(name, EVERY, EVERY, EVERY, note) for name, note in notes]
        results.insert(0, {"problems": pd.DataFrame(rows, columns=_PROBLEM_COLUMNS)})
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
        f"{', '.join(name for name in names if name != EVERY)}: {problem}".removeprefix(": ")
        for *names, problem in problems.drop(columns="setup").itertuples(index=False)
    ]
    if "scores" not in result.tables:
        raise GridcastError(" ".join(lines[-3:]))
    for line in lines:
        log.warning("%s", line)

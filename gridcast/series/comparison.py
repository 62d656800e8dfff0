"""Every model on one station and target. What cannot be forecast is listed, and stops nothing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from gridcast.conventions import FEWEST_YEARS, Array, Categories, month_label, month_stamps
from gridcast.errors import GridcastError
from gridcast.indices.definitions import index_named, window_weights
from gridcast.indices.parameters import as_fit
from gridcast.indices.table import amount_at, fit_index
from gridcast.seasons import Season
from gridcast.series import blend
from gridcast.series.inputs import Means
from gridcast.series.lags import LagRule
from gridcast.series.scoring import Trial, training_scores
from gridcast.series.setups import GIVEN, Setup
from gridcast.series.tasks import MonthlyTask, SeasonalTask
from gridcast.series.window import Guess, Window, climatology, completed, dressed

KEYS = ["series", "target", "setup"]
"""The columns that name a comparison in every table."""

EVERY = "all"
"""In the table of problems, any series, target or model."""

_USUAL_HORIZON = 6
_ENSEMBLES = ("climatology", "esp", "blend")
_OWN_RAIN_MONTHS = (1, 3, 6, 12)

Task = MonthlyTask | SeasonalTask
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Comparison:
    """A station's monthly `amounts`, from the month numbered `start`, and what to forecast of them:
    a season's total, or the index at a scale with a rule for its lags."""

    series: str
    amounts: Array
    start: int
    target: Season | tuple[int, LagRule]
    setup: Setup
    test_from: int
    predictors: Means
    categories: Categories

    @property
    def keys(self) -> dict[str, str]:
        if isinstance(self.target, Season):
            names = f"{self.target.name} rain (mm)", "Gamma test"
        else:
            index, (scale, rule) = self.setup.index, self.target
            names = "index" if index == GIVEN else f"{index.upper()}-{scale}", f"lags {rule}"
        return dict(zip(KEYS, (self.series, *names), strict=True))


def compare(job: Comparison) -> Tables:
    """The tables of one comparison, each led by its keys."""
    problems: list[tuple[str, str]] = []
    tables: Tables = {}
    # The libraries warn of iteration limits, which are part of each model's definition here.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1), _reported(EVERY, problems):
        tables = _compared(job, problems)
    tables["problems"] = pd.DataFrame(problems, columns=["model", "problem"])
    return {
        name: table.assign(**job.keys)[[*KEYS, *table]]
        for name, table in tables.items()
        if len(table)
    }


@contextmanager
def _reported(model: str, problems: list[tuple[str, str]]) -> Iterator[None]:
    try:
        yield
    except (GridcastError, np.linalg.LinAlgError) as error:
        problems.append((model, f"Not forecast. {error}"))


def _compared(job: Comparison, problems: list[tuple[str, str]]) -> Tables:
    task, limits = _task(job, problems)
    window, origins, horizons = task.window, task.origins, task.horizons
    ends = origins[:, None] + horizons
    truth = np.where(ends < window.split, window.at(ends), np.nan)
    tested = origins >= window.split - 1
    if not np.isfinite(window.at(ends[tested])).any():
        raise GridcastError(f"It has no values from {job.test_from} on. Test from an earlier year.")

    guesses, summaries = {}, {}
    for name in (name for name in job.setup.models if name not in _ENSEMBLES):
        with _reported(name, problems):
            guess = task.guess(name)
            if not np.isfinite(guess.forecast).all():
                raise GridcastError("It gave values that are not numbers.")
            guess = replace(guess, held_out=guess.held_out + 0 * truth)
            pairs = zip(guess.forecast[tested].T, (truth - guess.held_out).T, strict=True)
            summaries[name] = np.array([dressed(*pair, limits, task.floor) for pair in pairs])
            guesses[name] = guess
    for name, method in (("climatology", climatology), ("esp", completed)):
        summaries[name] = np.array([method(window, origins[tested], h, limits) for h in horizons])
    tables = {}
    with _reported("blend", problems):
        summaries["blend"], tables["blend"] = _blended(task, job, guesses, truth, limits)

    trial = Trial(
        window, origins[tested], horizons, task.spacing, summaries, job.categories, limits
    )
    steps = window.steps[(origins[0] + horizons[0]) % task.spacing :: task.spacing]
    observed = {"time": month_stamps(window.start + steps), "observed": window.values[steps]}
    return tables | task.tables | {
        "forecasts": trial.forecasts(),
        "scores": trial.scores().merge(training_scores(guesses, truth, horizons), how="left"),
        "differences": trial.differences(),
        "path_scores": trial.path_scores(),
        "observed": pd.DataFrame(observed).assign(training=steps < window.split),
        "choices": pd.DataFrame(task.choices.items(), columns=["choice", "value"]),
    }  # fmt: skip


def _blended(
    task: Task, job: Comparison, guesses: dict[str, Guess], truth: Array, limits: Array
) -> tuple[Array, pd.DataFrame]:
    learners = [guesses[name] for name in guesses if name not in ("persistence", "two-point-trend")]
    known, summaries, rows = blend.signals(task.window, job.predictors), [], []
    for column, horizon in enumerate(task.horizons):
        learned = blend.consensus(learners, truth[:, column], column) if learners else None
        summary, shares = blend.blend(task.window, task.origins, horizon, limits, known, learned)
        summaries.append(summary)
        rows += [(horizon, *share) for share in shares.items()]
    return np.array(summaries), pd.DataFrame(
        rows, columns=["horizon", "signal", "variance_explained"]
    )


def _task(job: Comparison, problems: list[tuple[str, str]]) -> tuple[Task, Array]:
    """What is to be forecast, and the categories' limits in its units."""
    split = 12 * job.test_from - job.start
    _check_training(job.amounts[:split])
    present = np.flatnonzero(np.isfinite(job.amounts))
    job = replace(job, amounts=job.amounts[: max(present[-1] + 1, split)])
    if len(gaps := np.setdiff1d(np.arange(present[0], present[-1]), present)):
        missing = f"{len(gaps)} missing, the first in {month_label(job.start + gaps[0])}"
        problems.append((EVERY, f"Windows that lack a month are left out ({missing})."))
    if isinstance(job.target, Season):
        return _seasonal_task(job, job.target)

    (scale, rule), name = job.target, job.setup.index
    window = Window(job.amounts, job.start, split, np.ones(1), never_negative=False)
    if name != GIVEN:
        fit = as_fit(_fitted_index(job, scale)).to_numpy()
        never_negative = index_named(name).never_negative
        window = Window(
            job.amounts, job.start, split, window_weights(name, scale), never_negative, fit
        )
    blank = [month for month in range(12) if np.isnan(window.values[month:split:12]).all()]
    if len(blank) > 6:
        raise GridcastError("Its index cannot be fitted: it is too dry, or has too many gaps.")
    if blank:
        problems.append((EVERY, f"The index cannot be fitted in {len(blank)} calendar months."))
    task = MonthlyTask(window, job.setup.horizon or _USUAL_HORIZON, rule, job.setup.regressor)
    return task, np.array(job.categories.limits)


def _seasonal_task(job: Comparison, season: Season) -> tuple[Task, Array]:
    lead = job.setup.horizon or season.length
    split = season.issue(job.test_from, lead) + 1 - job.start
    window = Window(job.amounts, job.start, split, np.ones(season.length), never_negative=True)
    origins = window.steps[(split - 1) % 12 :: 12]
    origins = origins[np.isfinite(window.observed_part(origins, lead))]
    inputs = {
        name if len(means) == 1 else f"{name}, {months} months": row[: len(job.amounts)]
        for name, means in job.predictors.items()
        for months, row in means.items()
    } or {
        f"rain in the last {months} month{'s' * (months > 1)}": window.sums(
            window.steps, np.ones(months)
        )
        for months in _OWN_RAIN_MONTHS
    }
    limits = amount_at(_fitted_index(job, season.length), job.categories.limits, season.last)
    if limits.isnull().any():
        raise GridcastError("The season is too dry, or has too many gaps, to have categories.")
    task = SeasonalTask(window, origins, lead, pd.DataFrame(inputs), job.setup.regressor)
    return task, limits.to_numpy()


def _check_training(amounts: Array) -> None:
    present = amounts[np.isfinite(amounts)]
    if len(present) < 12 * FEWEST_YEARS:
        raise GridcastError(
            f"It has {len(present) // 12} years of values before the test period, and needs "
            f"{FEWEST_YEARS}. Test from a later year, or give a longer record."
        )
    if not np.ptp(present):
        raise GridcastError("It is constant through the training years. Check the data.")


def _fitted_index(job: Comparison, scale: int) -> xr.Dataset:
    """The index's parameters, from the station's own years before the test period."""
    first = int(np.isfinite(job.amounts).argmax())
    months = np.arange(job.start + first, 12 * job.test_from)
    amount = xr.DataArray(job.amounts[months - job.start], {"time": month_stamps(months)})
    return fit_index(amount, job.setup.index, scale)

"""Fitting every model in one fold: first what the cells share, then each cell's own part.

A fit reads outcomes only through a `Frame`'s training columns, which is what keeps held-out years
out of it. Fits are flat dictionaries of plain arrays, so that they can be stored as they are.
"""

from dataclasses import replace

import numpy as np

from gridcast.conventions import Array
from gridcast.folds import Fold, inner_folds
from gridcast.forecast.calibration import Signals, calibrate
from gridcast.forecast.cases import Cases
from gridcast.forecast.classifiers import decisions, fit_classifiers, fit_raw
from gridcast.forecast.frame import Arrays, Frame, fit_frame, named, part
from gridcast.forecast.patterns import OPTIONS, pattern_coefficients
from gridcast.forecast.problem import Problem
from gridcast.forecast.regression import REGRESSIONS, trend_level
from gridcast.forecast.scores import (
    Scores,
    departures,
    fit_scaling,
    local_anomalies,
    outcomes,
    period,
    training_scores,
)
from gridcast.forecast.settings import Settings


def frame_of(problem: Problem, shared: Arrays) -> Frame:
    return Frame(problem.table, part(shared, "frame"))


def fit_shared(problem: Problem, fold: Fold, settings: Settings) -> Arrays:
    """Learn all that is pooled over cells, calibration included, from a fold's training years."""
    frame, shared = _pool(problem, fold, settings)
    sample, inner_settings = problem.sample, replace(settings, raw=False)
    forecasts, outcome = [], []
    for inner in inner_folds(np.array(fold.train), frame.fitted["covered"]):
        inner_frame, inner_shared = _pool(problem, inner, inner_settings)
        state = fit_cells(inner_frame, sample, inner_shared, inner_settings)
        columns = inner_frame.columns(inner.test)
        forecasts.append(signals(inner_frame, sample, inner_shared, state, columns, settings))
        scaling, periods = part(state, "scaling"), period(np.array(inner.test), shared["reference"])
        outcome.append(departures(outcomes(sample, scaling, columns), scaling, periods))
    calibration = calibrate(Signals.joined(forecasts), np.hstack(outcome), problem.weight)
    return shared | named("calibration", calibration)


def _pool(problem: Problem, fold: Fold, settings: Settings) -> tuple[Frame, Arrays]:
    frame = Frame(problem.table, fit_frame(problem.table, fold, bool(settings.pattern_models)))
    scaling = fit_scaling(frame, problem.sample, np.array(problem.calibration))
    scores = training_scores(frame, problem.sample, scaling, problem.weight)
    shared = named("frame", frame.fitted) | {"reference": np.array(problem.calibration)}
    for name, regression in REGRESSIONS.items():
        shared |= named(name, regression.pool(frame, scores))
    residual = np.nan_to_num(_about_trend(frame, scores, shared))
    for name in settings.pattern_models:
        shared[f"{name}.options"] = OPTIONS[name](frame, residual, scores.weight)
    return frame, shared


def _about_trend(frame: Frame, scores: Scores, shared: Arrays) -> Array:
    """Departures from the trend (cell, covered year), with NaN where a season is missing."""
    trend, pooled = REGRESSIONS["trend"], part(shared, "trend")
    fitted = trend.predict(frame, scores.local, pooled, trend.fit(frame, scores, pooled))
    covered = np.searchsorted(frame.train, frame.covered)
    residual = scores.anomalies[:, covered] - fitted[:, frame.covered]
    return np.where(scores.present[:, covered], residual, np.nan)


def fit_cells(frame: Frame, cases: Cases, shared: Arrays, settings: Settings) -> Arrays:
    """Each cell's own part of every model, as arrays whose first axis is the cell."""
    scaling = fit_scaling(frame, cases, shared["reference"])
    scores = training_scores(frame, cases, scaling, np.ones(len(cases.cell)))
    state = named("scaling", scaling)
    first, last = shared["reference"]
    reference = np.arange(first, last + 1) if cases.standard else frame.fitted["near"]
    # The scores have unit variance over these years, so the fit explains a share of that.
    defining = frame.near[np.isin(frame.fitted["near"], reference)]
    defining = defining if 2 * len(defining) >= len(reference) else frame.near
    for name, regression in REGRESSIONS.items():
        coefficients = regression.fit(frame, scores, part(shared, name))
        fitted = regression.predict(frame, scores.local, part(shared, name), coefficients)
        state[f"{name}.coefficients"] = coefficients
        state[f"{name}.variance"] = 1 - fitted[:, defining].var(axis=1)
        state[f"{name}.level"] = np.zeros((len(coefficients), 2))
        if regression.trend and cases.standard:
            # Calibration years average zero, so among them a trend counts from their middle.
            state[f"{name}.level"][:, :1] = -trend_level(frame, coefficients, reference)
    residual = _about_trend(frame, scores, shared)
    if settings.pattern_models:
        state["patterns"] = pattern_coefficients(frame, np.nan_to_num(residual))
    if settings.learners:
        state |= named("learners", fit_classifiers(frame, scores.local, residual, settings))
    if settings.learners and settings.raw:
        state |= named("raw", fit_raw(frame, scores.local, cases.index[:, frame.covered], settings))
    return state


def signals(
    frame: Frame, cases: Cases, shared: Arrays, state: Arrays, columns: Array, settings: Settings
) -> Signals:
    """The uncalibrated outputs for the years in `columns`."""
    local = local_anomalies(frame, cases, part(state, "scaling"))
    every_year, periods = np.ones(len(columns)), period(cases.years[columns], shared["reference"])
    means, variances, decided = {}, {}, {}
    for name, regression in REGRESSIONS.items():
        own = part(state, name)
        fitted = regression.predict(frame, local, part(shared, name), own["coefficients"])
        means[name] = fitted[:, columns] + own["level"][:, periods]
        variances[name] = np.outer(own["variance"], every_year)
    if settings.learners:
        own = part(state, "learners")
        decided = decisions(frame, local, own, columns, settings)
        decided["strength"] = np.outer(own["strength"], every_year)
    options = {
        name: state["patterns"] @ (shared[f"{name}.options"] @ frame.joint[:, columns])
        for name in settings.pattern_models
    }
    return Signals(means, variances, decided, options)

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
from gridcast.forecast.frame import FEWEST_VALUES, Arrays, Frame, fit_frame, named, part
from gridcast.forecast.patterns import OPTIONS, pattern_coefficients
from gridcast.forecast.problem import Problem
from gridcast.forecast.regression import REGRESSIONS, trend_level
from gridcast.forecast.scores import (
    Scores,
    fit_scaling,
    local_anomalies,
    outcomes,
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
        outcome.append(outcomes(sample, part(state, "scaling"), columns))
    calibration = calibrate(Signals.joined(forecasts), np.hstack(outcome), problem.weight)
    return shared | named("calibration", calibration)


def _pool(problem: Problem, fold: Fold, settings: Settings) -> tuple[Frame, Arrays]:
    frame = Frame(problem.table, fit_frame(problem.table, fold, bool(settings.pattern_models)))
    scaling = fit_scaling(frame, problem.sample)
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
    scaling = fit_scaling(frame, cases)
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
        anchored = regression.trend and cases.standard
        level = _level(frame, cases, scaling, coefficients, reference) if anchored else 0
        state[f"{name}.level"] = np.zeros((len(coefficients), 1)) + level
    residual = _about_trend(frame, scores, shared)
    if settings.pattern_models:
        state["patterns"] = pattern_coefficients(frame, np.nan_to_num(residual))
    if settings.learners:
        state |= named("learners", fit_classifiers(frame, scores.local, residual, settings))
    if settings.learners and settings.raw:
        state |= named("raw", fit_raw(frame, scores.local, cases.index[:, frame.covered], settings))
    return state


def _level(
    frame: Frame, cases: Cases, scaling: Arrays, coefficients: Array, reference: Array
) -> Array:
    """The mean index (cell, 1) of the near years, given that the calibration years average zero.

    The plain mean will not do. Where most training years are calibration years, it mirrors the
    held-out ones: wet whenever they were dry.
    """

    def mean(years: Array) -> Array:
        scores = outcomes(cases, scaling, frame.columns(years))
        counts = np.isfinite(scores).sum(axis=1, keepdims=True)
        return np.nansum(scores, axis=1, keepdims=True) / counts.clip(min=1)

    seen = np.intersect1d(reference, frame.fitted["train"])
    by_trend, measured = -trend_level(frame, coefficients, reference), mean(frame.fitted["near"])
    if len(seen) >= FEWEST_VALUES:
        measured += by_trend + trend_level(frame, coefficients, seen) - mean(seen)
    # Calibration years are normal by definition, whatever the years before them were like.
    unseen = np.isin(frame.fitted["test"], reference).mean() * (1 - len(seen) / len(reference))
    return unseen * by_trend + (1 - unseen) * measured


def signals(
    frame: Frame, cases: Cases, shared: Arrays, state: Arrays, columns: Array, settings: Settings
) -> Signals:
    """The uncalibrated outputs for the years in `columns`."""
    local = local_anomalies(frame, cases, part(state, "scaling"))
    every_year = np.ones(len(columns))
    means, variances, decided = {}, {}, {}
    for name, regression in REGRESSIONS.items():
        own = part(state, name)
        fitted = regression.predict(frame, local, part(shared, name), own["coefficients"])
        means[name] = fitted[:, columns] + own["level"]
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

"""Forecasts of the index from fitted models, with the observed months carried through exactly."""

import numpy as np
from scipy.special import ndtr, ndtri

from gridcast.conventions import Array, Categories, exact_shares
from gridcast.folds import Fold
from gridcast.forecast.calibration import distributions
from gridcast.forecast.cases import Cases
from gridcast.forecast.classifiers import raw_probabilities
from gridcast.forecast.fitting import fit_cells, frame_of, signals
from gridcast.forecast.frame import NEAR_YEARS, Arrays, Frame, part
from gridcast.forecast.problem import Problem
from gridcast.forecast.remainder import CERTAIN
from gridcast.forecast.scores import (
    cuts,
    departures,
    fit_reference,
    local_anomalies,
    outcomes,
    period,
)
from gridcast.forecast.settings import HEADLINE, Settings
from gridcast.kernels.standardise import index_at

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()


def _category_means(categories: Categories) -> Array:
    """The mean of a standard normal index within each category."""
    edges = np.array([np.inf, *categories.limits, -np.inf])
    return np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / categories.shares


def _chance(cut: Array, mean: Array, spread: Array) -> Array:
    return np.where(cut == -CERTAIN, 0, ndtr((cut - mean[..., None]) / spread[..., None]))


def fit_climatology(frame: Frame, cases: Cases, shared: Arrays, settings: Settings) -> Arrays:
    """The forecast that knows no month of the season, inside and outside the calibration years."""
    cases, levels = cases.unseen, settings.levels
    reference = fit_reference(frame, cases, shared["reference"])
    table = departures(cuts(cases, reference, levels, np.zeros(2, int)), reference, np.arange(2))
    at_limits = table[..., np.searchsorted(levels, settings.categories.limits)]
    normal = np.zeros(table.shape[:2]), np.ones(table.shape[:2])
    return {
        "climatology.probability": exact_shares(_chance(at_limits, *normal)),
        "climatology.expected": index_at(table, levels, *normal, _NODES) @ _NODE_WEIGHTS,
    }


def predict(
    frame: Frame, cases: Cases, shared: Arrays, state: Arrays, years: Array, settings: Settings
) -> Arrays:
    """Forecasts of `years`, with the cell as the last axis.

    `probability` (model, year, category) and `expected` (model, year) are for every model;
    `quantiles` (year, quantile) and `below` (year, threshold) are the blend's. `normal`
    (year, category) is how often each category comes in the calibration years.
    """
    columns, levels, scaling = frame.columns(years), settings.levels, part(state, "scaling")
    periods = period(years, shared["reference"])
    table = departures(cuts(cases, scaling, levels, columns), scaling, periods)
    at_limits = table[..., np.searchsorted(levels, settings.categories.limits)]
    outputs = signals(frame, cases, shared, state, columns, settings)
    normals = distributions(outputs, part(shared, "calibration"))

    blank = 0 * at_limits[..., :1]
    probability = {"climatology": blank + state["climatology.probability"][:, periods]}
    expected = {"climatology": blank[..., 0] + state["climatology.expected"][:, periods]}
    for name in set(settings.outputs) - {"climatology"}:
        probability[name] = exact_shares(_chance(at_limits, *normals[name]))
        expected[name] = index_at(table, levels, *normals[name], _NODES) @ _NODE_WEIGHTS
    if settings.raw and settings.learners:
        local = local_anomalies(frame, cases, scaling)
        raw = raw_probabilities(frame, local, part(state, "raw"), columns, settings)
        for name, shares in raw.items():
            probability[name] = blank + shares
            expected[name] = probability[name] @ _category_means(settings.categories)

    at_thresholds = table[..., np.searchsorted(levels, settings.thresholds)]
    results = {
        "probability": np.stack([probability[name] for name in settings.outputs], axis=1),
        "expected": np.stack([expected[name] for name in settings.outputs], axis=1),
        "quantiles": index_at(table, levels, *normals[HEADLINE], ndtri(QUANTILES)),
        "below": _chance(at_thresholds, *normals[HEADLINE]),
        "normal": blank + state["climatology.probability"][:, :1],
    }
    return {name: np.moveaxis(values, 0, -1).astype(np.float32) for name, values in results.items()}


def scenario_ranks(frame: Frame, cases: Cases, shared: Arrays, state: Arrays) -> Array:
    """How each near training year (scenario, cell) ranks in its cell by surprise, driest first.

    A year's ranks are a map of which cells turned out dry together. Rows past the number of years
    hold `NEAR_YEARS`, which no rank reaches.
    """
    fitted = signals(frame, cases, shared, state, frame.near, Settings(models=())).means
    scaling, periods = part(state, "scaling"), period(frame.fitted["near"], shared["reference"])
    surprise = departures(outcomes(cases, scaling, frame.near), scaling, periods) - fitted["trend"]
    ranks = np.full((NEAR_YEARS, len(surprise)), NEAR_YEARS, np.uint8)
    ranks[: len(frame.near)] = np.nan_to_num(surprise).argsort(kind="stable").argsort().T
    return ranks


def hindcast_cells(
    problem: Problem, cases: Cases, folds: list[Fold], fits: list[Arrays], settings: Settings
) -> Arrays:
    """Fit and forecast some cells in every fold.

    Besides `probability` and `expected` for `years` and `cell`, gives each year's `fold`, and for
    each fold the scenario `ranks` and the `selected` rows (fold, kept, cell) of the pool.
    """
    forecasts, ranks, selected = [], [], []
    for fold, shared in zip(folds, fits, strict=True):
        frame = frame_of(problem, shared)
        state = fit_cells(frame, cases, shared, settings)
        state |= fit_climatology(frame, cases, shared, settings)
        forecasts.append(predict(frame, cases, shared, state, np.array(fold.test), settings))
        ranks.append(scenario_ranks(frame, cases, shared, state))
        rows = state.get(
            "raw.rows", state.get("learners.rows", np.zeros((len(cases.cell), 0), int))
        )
        selected.append(rows.T)
    return {
        "cell": cases.cell,
        "years": np.concatenate([fold.test for fold in folds]),
        "fold": np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds]),
        "probability": np.concatenate([one["probability"] for one in forecasts], axis=1),
        "expected": np.concatenate([one["expected"] for one in forecasts], axis=1),
        "ranks": np.array(ranks),
        "selected": np.array(selected),
    }

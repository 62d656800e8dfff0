"""Forecasts of the index from fitted models, with the observed months carried through exactly."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from gridcast.conventions import TERCILES, Array, Arrays, Categories, exact_shares
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import CellFit, SharedFit, as_cells, shown_chain
from gridcast.forecast.rain import RAIN_MODELS, predict_rain, rain_attrs, rain_forecast
from gridcast.forecast.target import Target
from gridcast.forecast.transform import chance, expected_index, index_quantiles
from gridcast.indices.flags import flag_attrs
from gridcast.models.chain import HEADLINE
from gridcast.models.features import NEAR_YEARS, Features
from gridcast.models.settings import Settings

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)

_MEANINGS = {
    "probability": "probability of exactly this category",
    "expected": "expected index",
    "quantiles": "quantile of the index, by the blend",
    "below": "probability that the index is at or below the threshold, by the blend",
    "normal": "probability of exactly this category in a normal year",
    "observed": "observed index of the season",
    "current": "index of the issue month, at the season's scale",
    "scenario_rank": "rank of each training year in the cell, driest first",
    "rain_probability": "probability of rain in this tercile",
    "rain_total": "observed rain of the season",
    "rain_tercile": "observed tercile of the season's rain, from 0 for the driest",
    "scored": "whether the cell counts in scores and affected area",
    "weight": "weight of the cell in the region: its area, times any mask or density",
}

DIMS = {
    "probability": ("model", "year", "category"),
    "expected": ("model", "year"),
    "quantiles": ("year", "quantile"),
    "below": ("year", "threshold"),
    "normal": ("year", "category"),
    "scenario_rank": ("year", "scenario"),
    "rain_probability": ("rain_model", "year", "tercile"),
}
"""The axes of each variable, before the cell. All others have only the year."""

_RAIN_RECORD = (
    "rain_probability",
    "rain_total",
    "rain_tercile",
    "rain_quantile_10",
    "rain_quantile_90",
)


def dims_of(name: str) -> tuple[str, ...]:
    return DIMS.get(name, ("year",))


def hindcast_variables(target: Target) -> list[str]:
    return ["probability", "expected", "observed", *(_RAIN_RECORD if target.rain else ())]


def forecast_variables(target: Target) -> list[str]:
    index = ["probability", "expected", "quantiles", *["below"] * bool(target.thresholds)]
    rain = [*rain_attrs(target), "rain_probability"] if target.rain else []
    return [*index, "normal", "current", *rain]


def described(name: str, target: Target | None = None) -> dict[str, Any]:
    """The attributes of a result variable."""
    if target and name in (of_rain := rain_attrs(target)):
        return of_rain[name]
    units = "mm" if name == "rain_total" else "1"
    return flag_attrs() if name == "flags" else {"long_name": _MEANINGS[name], "units": units}


def labels(target: Target, settings: Settings) -> dict[str, Any]:
    """The coordinates of the results' axes, other than space and time."""
    return {
        "model": list(settings.outputs),
        "category": list(target.categories.names),
        "quantile": np.array(QUANTILES),
        "threshold": np.array(target.thresholds, float),
        "scenario": np.arange(NEAR_YEARS),
        "rain_model": list(RAIN_MODELS),
        "tercile": list(TERCILES.names[::-1]),
    }


def _category_means(categories: Categories) -> Array:
    """The mean of a standard normal index within each category."""
    edges = np.array([np.inf, *categories.limits, -np.inf])
    return np.diff(np.exp(-(edges**2) / 2)) / np.sqrt(2 * np.pi) / categories.shares


def predict(
    features: Features,
    cases: Cases,
    fit: tuple[SharedFit, CellFit],
    years: Array,
    target: Target,
    settings: Settings,
) -> Arrays:
    """Every variable of some years, laid out as `dims_of` says."""
    (shared, own), levels, columns = fit, target.levels, features.columns(years)
    periods, cells = features.periods[columns], as_cells(features, cases, own.reference, own.lines)
    cuts = own.reference.cuts(cases, levels, columns, periods)
    outputs = shown_chain(target, settings).predict(cells, shared.states, own.states, columns)
    normals = settings.chain.distributions(outputs, shared.calibration)

    blank = 0 * cuts[..., :1]
    probability = {"climatology": blank + own.normal[:, periods]}
    expected = {"climatology": blank[..., 0] + own.normal_index[:, periods]}
    for name in normals.keys() & settings.outputs:
        reached = chance(cuts, levels, target.categories.limits, normals[name])
        probability[name] = exact_shares(reached)
        expected[name] = expected_index(cuts, levels, normals[name])
    for raw in settings.raw_classifiers(target.categories):
        probability[raw.replaces] = blank + outputs[raw.name]["probability"]
        expected[raw.replaces] = probability[raw.replaces] @ _category_means(target.categories)

    found = {
        "probability": np.stack([probability[name] for name in settings.outputs], axis=1),
        "expected": np.stack([expected[name] for name in settings.outputs], axis=1),
        "quantiles": index_quantiles(cuts, levels, normals[HEADLINE], ndtri(QUANTILES)),
        "below": chance(cuts, levels, target.thresholds, normals[HEADLINE]),
        "normal": blank + own.normal[:, :1],
        "observed": cases.index[:, columns],
        "current": cases.current[:, columns],
    }
    if own.rain and shared.rain:
        rain = rain_forecast(cells, shared.rain, own.rain, columns, normals)
        found |= predict_rain(cases, own.rain, columns, periods, rain, target)
    return {name: np.moveaxis(values, 0, -1).astype(np.float32) for name, values in found.items()}

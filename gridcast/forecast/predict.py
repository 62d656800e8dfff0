"""Forecasts of the index from fitted models, with the observed months carried through exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from gridcast.conventions import Array, Categories, exact_shares
from gridcast.forecast.cases import Cases
from gridcast.forecast.fitting import CellFit, SharedFit, as_cells, shown_chain
from gridcast.forecast.target import Target
from gridcast.forecast.transform import chance, expected_index, index_quantiles
from gridcast.indices.flags import flag_attrs
from gridcast.models.chain import HEADLINE
from gridcast.models.features import Features
from gridcast.models.settings import Settings

QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)

_MEANINGS = {
    "probability": "probability of exactly this category",
    "expected": "expected index",
    "quantiles": "quantile of the index, by the blend",
    "below": "probability that the index is at or below the threshold, by the blend",
    "normal": "probability of exactly this category in a normal year",
    "observed": "observed index of the season",
    "scored": "whether the cell counts in scores and affected area",
    "weight": "weight of the cell in the region: its area, times any mask or density",
}

DIMS = {
    "probability": ("model", "year", "category"),
    "expected": ("model", "year"),
    "quantiles": ("year", "quantile"),
    "below": ("year", "threshold"),
    "normal": ("year", "category"),
}
"""The axes of each array of a `Prediction`, before the cell."""


def described(name: str) -> dict[str, Any]:
    """The attributes of a result variable."""
    return flag_attrs() if name == "flags" else {"long_name": _MEANINGS[name], "units": "1"}


def labels(target: Target, settings: Settings) -> dict[str, Any]:
    """The coordinates of the results' axes, other than space and time."""
    return {
        "model": list(settings.outputs),
        "category": list(target.categories.names),
        "quantile": np.array(QUANTILES),
        "threshold": np.array(target.thresholds, float),
    }


@dataclass(frozen=True)
class Prediction:
    """Forecasts of some years in some cells, laid out as `DIMS` says."""

    probability: Array
    expected: Array
    quantiles: Array
    below: Array
    normal: Array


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
) -> Prediction:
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

    found = (
        np.stack([probability[name] for name in settings.outputs], axis=1),
        np.stack([expected[name] for name in settings.outputs], axis=1),
        index_quantiles(cuts, levels, normals[HEADLINE], ndtri(QUANTILES)),
        chance(cuts, levels, target.thresholds, normals[HEADLINE]),
        blank + own.normal[:, :1],
    )
    return Prediction(*(np.moveaxis(values, 0, -1).astype(np.float32) for values in found))

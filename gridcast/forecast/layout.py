"""The names, axes and meanings of forecast results."""

from typing import Any

import numpy as np

from gridcast.forecast.outlook import QUANTILES
from gridcast.forecast.settings import Settings
from gridcast.indices.flags import flag_attrs

CELLS_PER_TILE = 256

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

FORECAST_DIMS = {
    "probability": ("model", "category"),
    "expected": ("model",),
    "quantiles": ("quantile",),
    "below": ("threshold",),
    "normal": ("category",),
}
HINDCAST_DIMS = {"probability": ("model", "year", "category"), "expected": ("model", "year")}


def described(name: str) -> dict[str, Any]:
    """The attributes of a result variable."""
    return flag_attrs() if name == "flags" else {"long_name": _MEANINGS[name], "units": "1"}


def labels(settings: Settings) -> dict[str, Any]:
    """The coordinates of the results' axes, other than space and time."""
    return {
        "model": list(settings.outputs),
        "category": list(settings.categories.names),
        "quantile": np.array(QUANTILES),
        "threshold": np.array(settings.thresholds, float),
    }


def yes_or_no(switch: bool) -> str:
    return "yes" if switch else "no"

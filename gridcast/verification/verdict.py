"""Whether skill is shown. It is decided here, and pages, maps and the console only repeat it."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.verification.uncertainty import FALSE_DISCOVERY_RATE, adjusted_p_values

LEAST_SKILL = 0.02
"""The smallest RPSS that counts. It takes a correlation of about 0.2 to reach it."""

VERDICTS = {"skill_shown": "rpss", "skill_shown_esp": "rpss_esp", "skill_shown_trend": "rpss_trend"}
"""Each verdict, and the score that it rests on."""


def regional(scores: Mapping[str, Array]) -> dict[str, Array]:
    """The verdicts on one model, from its pooled scores as (value, low, high)."""
    shown = {
        name: (scores[score][0] >= LEAST_SKILL) & (scores[score][1] > 0)
        for name, score in VERDICTS.items()
    }
    # A poor reference is easily beaten, so quoting one set of chances must not do as well.
    shown["skill_shown"] &= scores["rpss_constant"][0] > 0
    return {name: np.array(verdict, np.int8) for name, verdict in shown.items()}


def stored_verdicts(skill: xr.Dataset) -> dict[str, xr.Variable]:
    """The verdicts on scores that were stored without them, or without `rpss_constant`."""
    count = skill["reliability_count"]
    share = (skill["reliability_frequency"] * count).sum("bin") / count.sum("bin")
    pooled = skill["pooled"].transpose("score", "estimate", ...)
    scores = {str(score["score"].item()): score.to_numpy() for score in pooled}
    constant = 1 - pooled.sel(score="rps") / (share * (1 - share)).sum("event")
    shown = regional(scores | {"rpss_constant": constant.to_numpy()})
    return {name: xr.Variable(pooled.dims[2:], verdict) for name, verdict in shown.items()}


def by_cell(maps: Mapping[str, Array], gain: Array, shown: Array) -> Array:
    """The cells (..., <space>) in which a region's skill lies; none unless it is `shown` (...).

    They are those that pass a test of their own, and the surest few whose weighted `gain` makes up
    the region's. A weak signal that is everywhere would pass in no single cell.
    """
    p_value, rpss, error, gains = (
        values.reshape(*shown.shape, -1)
        for values in (maps["p_value"], maps["rpss"], maps["rpss_error"], np.nan_to_num(gain))
    )
    # A forecast can follow the outcome and still gain next to nothing, if it is too confident.
    passed = (adjusted_p_values(p_value) <= FALSE_DISCOVERY_RATE) & (rpss > error)
    useful = rpss >= LEAST_SKILL
    order = np.argsort(p_value, axis=-1, kind="stable")
    ordered = np.take_along_axis(gains * useful, order, -1).astype(float)
    needed = np.empty(useful.shape, bool)
    short = ordered.cumsum(axis=-1) - ordered < gains.sum(axis=-1, keepdims=True, dtype=float)
    np.put_along_axis(needed, order, short, -1)
    return (useful & (passed | needed) & (shown[..., None] > 0)).astype(np.int8).reshape(gain.shape)

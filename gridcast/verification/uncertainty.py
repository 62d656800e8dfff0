"""How far a score can be trusted: resampling, tests, and the verdict on whether skill is shown.

The verdict is reached here. Pages, maps and the console only repeat it.
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import xarray as xr
from scipy import special

from gridcast.conventions import Array
from gridcast.verification.deterministic import ratio

RESAMPLES = 1000
CONFIDENCE = 0.95
FALSE_DISCOVERY_RATE = 0.1
"""Twice the usual level of a single test, as Wilks (2016) advises for correlated fields."""

_CELLS_LEVEL = 0.01

FEWEST_TO_JUDGE = 8
"""With fewer cases than this, no interval or p-value is given."""

LEAST_SKILL = 0.02
"""The smallest RPSS that counts. It takes a correlation of about 0.2 to reach it."""

VERDICTS = {"skill_shown": "rpss", "skill_shown_esp": "rpss_esp", "skill_shown_trend": "rpss_trend"}
"""Each verdict, and the score that it rests on."""


def _block(years: int) -> int:
    return int(np.ceil(years ** (1 / 3)))


@lru_cache(maxsize=8)
def block_draws(years: int) -> Array:
    """How often each year is drawn, (1 + RESAMPLES, year). The first row is the record itself.

    Years are drawn in circular blocks whose length is the cube root of their number.
    """
    block = _block(years)
    starts = np.random.default_rng(0).integers(years, size=(RESAMPLES, -(-years // block), 1))
    drawn = (starts + np.arange(block)).reshape(RESAMPLES, -1)[:, :years] % years
    counts = np.ones((1 + RESAMPLES, years), order="F")
    flat = drawn + years * np.arange(RESAMPLES)[:, None]
    counts[1:] = np.bincount(flat.ravel(), minlength=RESAMPLES * years).reshape(RESAMPLES, years)
    counts.flags.writeable = False
    return counts


def value_and_interval(scores: Array, years: int) -> Array:
    """(score, value|low|high) from (score, draw), where the draws are those of `block_draws`.

    Plain percentiles are too narrow when blocks are few, so they are moved out to Student's t.
    """
    if years < FEWEST_TO_JUDGE:
        return np.hstack([scores[:, :1], np.full((len(scores), 2), np.nan)])
    blocks = years / _block(years)
    t = special.stdtrit(blocks - 1, np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2)
    tails = special.ndtr(t * np.sqrt(blocks / (blocks - 1)))
    ordered = np.sort(scores[:, 1:], axis=1)
    defined = np.isfinite(ordered).sum(axis=1, keepdims=True)
    limits = np.take_along_axis(ordered, np.rint(tails * (defined - 1)).astype(int), axis=1)
    return np.hstack([scores[:, :1], np.where(defined >= RESAMPLES / 2, limits, np.nan)])


def _widening(squares: Array, lagged: Array) -> Array:
    """By how much persistence from one year to the next multiplies the variance of a sum."""
    return 1 + 2 * np.fmax(ratio(lagged, squares), 0)


def skill_error(residuals: Array, reference: Array) -> Array:
    """The standard error of a skill score by the delta method, given the reference's summed loss.

    `residuals` are the sums of `add_residuals`, for the loss on the reference's.
    """
    _, squares, lagged = residuals
    return ratio(np.sqrt(squares * _widening(squares, lagged)), reference)


def skill_p_value(residuals: Array, second: Array, third: Array, years: Array) -> Array:
    """The chance of so large a gain in RPS over climatology from forecasts that know nothing.

    If outcomes follow the reference whatever was forecast, the mean, variance and skewness of each
    year's gain are known exactly. A t-test would estimate them from a handful of droughts, and
    finds skill wherever a timid forecast happened to meet none. Persistence widens the variance.

    `residuals` are the sums of `add_residuals` for the gain less that mean, and `second` and
    `third` the moments of its sum.
    """
    total, squares, lagged = residuals
    varies = second > 1e-9
    second = np.where(varies, second, 1)
    z = total / np.sqrt(second * _widening(squares, lagged))
    # A gamma distribution carries the skewness; ignoring a negative one errs on the safe side.
    shape = 4 / np.maximum(third / second**1.5, 0.02) ** 2
    p_value = special.gammaincc(shape, np.maximum(shape + z * np.sqrt(shape), 0))
    return np.where(years >= FEWEST_TO_JUDGE, np.where(varies, p_value, 1), np.nan)


def adjusted_p_values(p_values: Array) -> Array:
    """The least false discovery rate at which each test along the last axis passes.

    Benjamini and Hochberg (1995). Missing p-values are not counted as tests.
    """
    order = np.argsort(p_values, axis=-1)
    tests = np.isfinite(p_values).sum(axis=-1, keepdims=True)
    rates = np.take_along_axis(p_values, order, -1) * tests / np.arange(1, order.shape[-1] + 1)
    adjusted = np.empty_like(rates)
    np.put_along_axis(adjusted, order, np.fmin.accumulate(rates[..., ::-1], -1)[..., ::-1], -1)
    return adjusted


def loss_difference_p_value(difference: Array, overlap: int) -> float:
    """Two-sided test that two forecasts' losses are equal on average (Diebold and Mariano 1995).

    `overlap` is the number of successive errors that share unforeseen months. The variance comes
    from the series' slowest cosines, fewer the longer the overlap, and their number is the degrees
    of freedom of Student's t (Lazarus et al. 2018). This keeps its size in short records.
    """
    difference = difference[np.isfinite(difference)]
    n = len(difference)
    cosines = int(min(0.4 * n ** (2 / 3), n / overlap))
    if n < FEWEST_TO_JUDGE or cosines < 1:
        return np.nan
    if np.abs(difference).max() < 1e-12:
        return 1.0
    waves = np.cos(np.pi * np.outer(np.arange(1, cosines + 1), np.arange(n) + 0.5) / n)
    error = np.sqrt(2 * np.mean((waves @ difference) ** 2)) / n
    return float(2 * special.stdtr(cosines, -abs(difference.mean()) / max(error, 1e-300)))


def regional(scores: Mapping[str, Array], p_values: Array) -> dict[str, Array]:
    """The verdicts (...), from pooled scores (value|low|high, ...) and p-values (..., <space>)."""
    sure = {name: scores[score][1] > 0 for name, score in VERDICTS.items()}
    # A few droughts make a wide interval, even where chance could never have given the score.
    # Twice the cells' median p-value is one for the region, however they move together.
    cells = p_values.reshape(*np.shape(sure["skill_shown"]), -1)
    passed, tested = (2 * cells <= _CELLS_LEVEL).sum(axis=-1), np.isfinite(cells).sum(axis=-1)
    sure["skill_shown"] = sure["skill_shown"] | (2 * passed > tested)
    shown = {
        name: (scores[score][0] >= LEAST_SKILL) & sure[name] for name, score in VERDICTS.items()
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
    p_values = skill["p_value"].transpose(*pooled.dims[2:], ...).to_numpy()
    shown = regional(scores | {"rpss_constant": constant.to_numpy()}, p_values)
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

"""The blend: ESP whose unobserved months are shifted by whatever has earned it in training.

The normal score of the unobserved months' total is regressed on groups of signals: recent
conditions, a trend, each outside predictor, and the learners' forecast. Each group is shrunk by its
own evidence, so one that knows nothing drops out and leaves ESP.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import ndtri, softmax

from gridcast.conventions import Array
from gridcast.series.inputs import Means
from gridcast.series.window import Guess, Window, by_calendar_month, completed

_MEMBERS = ndtri(np.arange(1, 200) / 200)[:, None]
_EXPLAINED = np.r_[0, np.geomspace(0.001, 1, 13)]
"""The shares of variance that a group might explain."""
_PRIOR = np.log(np.r_[0.5, np.full(13, 0.5 / 13)])
_RECENT_MONTHS = (1, 3, 12)
_BEST_LEARNERS = 3


def normal_scores(values: Array, split: int) -> Array:
    """Each step's rank among its calendar month's values before `split`, as a normal deviate."""
    scores = np.full(len(values), np.nan)
    for steps, sample in by_calendar_month(np.arange(len(values)), values[:split]):
        ranks = sum(np.searchsorted(sample, values[steps], side) for side in ("left", "right"))
        scores[steps] = ndtri((ranks + 1) / (2 * len(sample) + 2)) + 0 * values[steps]
    return scores


def signals(window: Window, predictors: Means) -> dict[str, Array]:
    """Named groups (step, signal) of what is known at each step, in standard units."""
    steps, split = window.steps, window.split
    recent = [window.sums(steps, np.ones(months)) for months in _RECENT_MONTHS]
    groups = {"recent conditions": recent}
    for name, means in predictors.items():
        groups[f"predictor {name}"] = [row[: len(steps)] for row in means.values()]
    scored = {
        name: np.array([normal_scores(row, split) for row in rows]).T
        for name, rows in groups.items()
    }
    # Much of a fitted trend is a slow swing, so forecasts keep only half of its last level.
    trend = np.where(steps < split - 1, steps / split - 0.5, 0.25) * np.sqrt(12)
    return scored | {"trend": trend[:, None]}


def consensus(guesses: Sequence[Guess], truth: Array, column: int) -> Array:
    """The mean of the learners that erred least on held-out training cases, by origin."""
    errors = [np.nanmean((guess.held_out[:, column] - truth) ** 2) for guess in guesses]
    best = [guesses[rank] for rank in np.argsort(errors)[:_BEST_LEARNERS]]
    held_out: Array = np.mean([guess.held_out[:, column] for guess in best], axis=0)
    forecast: Array = np.mean([guess.forecast[:, column] for guess in best], axis=0)
    return np.where(np.isfinite(held_out), held_out, forecast)


def blend(
    window: Window,
    origins: Array,
    horizon: int,
    limits: Array,
    known: Mapping[str, Array],
    learned: Array | None,
) -> tuple[Array, dict[str, float]]:
    """The summary from each test origin, and the share of variance credited to each group.

    `origins` are those of training and test alike, `known` is from `signals`, and `learned` holds
    the learners' forecast from each origin.
    """
    target = normal_scores(window.remainders(horizon), window.split)[origins]
    groups = {name: group[origins] for name, group in known.items()}
    seasonal = len(np.unique(origins % 12)) > 1
    if seasonal:
        angle = 2 * np.pi * origins[:, None] / 12
        waves = np.sqrt(2) * np.hstack([f(k * angle) for k in (1, 2) for f in (np.cos, np.sin)])
        for name, group in list(groups.items()):
            by_season = group[:, :, None] * waves[:, None]
            groups[f"{name}, by season"] = by_season.reshape(len(origins), -1)
    if learned is not None:
        mean, low, high = completed(window, origins, horizon, limits[:0]).T
        typical = np.nanmean((high - low)[np.isfinite(target)]) or 1
        groups["learners"] = ((learned - mean) / np.maximum(high - low, typical) * 2.56)[:, None]

    # Successive remainders share months, so there are fewer independent cases than origins.
    overlap = min(horizon, len(window.weights)) if seasonal else 1
    parts = _shrunken_parts([np.nan_to_num(group) for group in groups.values()], target, overlap)
    shift, training = np.sum(parts, axis=0), np.isfinite(target)
    total = np.mean(target[training] ** 2) or 1
    shares = [np.mean(part[training] * shift[training]) / total for part in parts]
    spread = np.sqrt(max(1 - sum(shares), 0.05))
    tested = origins >= window.split - 1

    def draw(cases: Array, sample: Array) -> Array:
        amounts = _quantiles(sample, shift[tested][cases] + spread * _MEMBERS)
        return np.maximum(amounts, 0) if window.never_negative else amounts

    found = completed(window, origins[tested], horizon, limits, draw)
    return found, dict(zip(groups, shares, strict=True))


def _shrunken_parts(groups: list[Array], target: Array, overlap: int) -> list[Array]:
    """Each group's part of a Bayesian ridge regression, averaged over priors by their evidence."""
    training = np.isfinite(target)
    residual = target[training]
    bases = [np.linalg.svd(group[training], full_matrices=False) for group in groups]
    parts = [np.zeros(len(target)) for _ in groups]
    for _ in range(3):
        for index, (left, singular, right) in enumerate(bases):
            noise = overlap * max(np.mean(residual**2), 1e-3)
            residual = residual + parts[index][training]
            along = left.T @ residual
            priors = _EXPLAINED[:, None] / len(singular)
            variances = noise + priors * singular**2
            evidence = _PRIOR - (np.log(variances) + along**2 / variances).sum(axis=1) / 2
            slopes = softmax(evidence) @ (priors * singular / variances) * along
            parts[index] = groups[index] @ (right.T @ slopes)
            residual = residual - parts[index][training]
    return parts


def _quantiles(sample: Array, deviates: Array) -> Array:
    """The sorted sample's values at normal deviates, continued in a line beyond its extremes."""
    places = ndtri(np.arange(1, len(sample) + 1) / (len(sample) + 1))
    values = np.interp(deviates, places, sample)
    quarter = max(len(sample) // 4, 1)
    for end, inner, beyond in ((0, quarter, np.minimum), (-1, -1 - quarter, np.maximum)):
        slope = (sample[end] - sample[inner]) / (places[end] - places[inner])
        values += slope * beyond(deviates - places[end], 0)
    return values

"""Scores of probabilities. An event is a drought category "or worse"."""

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.scoring import RELIABILITY_STEPS, ROC_STEPS
from gridcast.verification.deterministic import ratio

RELIABILITY_BINS = np.linspace(0, 1, RELIABILITY_STEPS + 1)
"""Centres of the bins of a reliability diagram."""

ROC_CUTS = np.r_[0, ((np.arange(ROC_STEPS + 1) + 0.5) / ROC_STEPS) ** 2]
"""Probabilities at which a pooled ROC curve is drawn: closest near zero, where droughts' lie."""


def ranked_probability_score(or_worse: Array, happened: Array) -> Array:
    """The sum of the events' Brier scores, along the first axis (Epstein 1969)."""
    return ((or_worse - happened) ** 2).sum(axis=0)


def pooled_roc_area(others: Array, events: Array, draws: Array) -> Array:
    """The ROC area of each draw (year, draw), from weights (year, bin) without and with the event.

    The area is bilinear in the years, so one table of year against year serves every draw.
    """
    pairs = (events.sum(axis=1) @ draws) * (others.sum(axis=1) @ draws)
    if others.shape[1] == 1:  # every case is tied
        return ratio(pairs / 2, pairs)
    wins = events @ (others.cumsum(axis=1) - others / 2).T
    return ratio(np.einsum("yd,yd->d", wins @ draws, draws), pairs)


def roc_curve(histogram: Array) -> Array:
    """The share of the weight, by bin on the last axis, that lies at or above each cut."""
    below = np.insert(histogram.cumsum(axis=-1), 0, 0, axis=-1)
    return 1 - ratio(below, below[..., -1:])


def brier_parts(count: Array, promised: Array, happened: Array) -> dict[str, Array]:
    """Murphy's (1973) reliability and resolution, from sums by bin on the first axis."""
    total, inverse = count.sum(axis=0), 1 / np.maximum(count, 1e-300)
    usual = count * ratio(happened.sum(axis=0), total)
    return {
        name: ratio(np.einsum("b...,b...,b...->...", gap, gap, inverse), total)
        for name, gap in (("reliability", happened - promised), ("resolution", happened - usual))
    }


def interval_coverage(below: Array, at: Array, level: float = 0.8) -> Array:
    """The chance that the randomised PIT falls in the central interval.

    The PIT is uniform between `below`, the forecast probability of less than was observed, and
    `below + at`. Taking the chance in place of a random draw gives the same mean without the noise.
    """
    low, high = (1 - level) / 2, (1 + level) / 2
    width = np.maximum(at, 1e-9)
    return np.clip((high - below) / width, 0, 1) - np.clip((low - below) / width, 0, 1)

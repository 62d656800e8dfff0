"""Scores of probabilities. An event is a drought category "or worse"."""

import numpy as np

from gridcast.conventions import Array
from gridcast.verification.deterministic import ratio

TICKS = 1_000_000
"""Probabilities are ranked and binned in millionths, so that rounding error breaks no tie."""

RELIABILITY_BINS = np.linspace(0, 1, 11)
"""Centres of the bins of a reliability diagram."""

_ROC_STEPS = 250
ROC_CUTS = np.r_[0, ((np.arange(_ROC_STEPS + 1) + 0.5) / _ROC_STEPS) ** 2]
"""Probabilities at which a pooled ROC curve is drawn: closest near zero, where droughts' lie."""


def ranked_probability_score(or_worse: Array, happened: Array) -> Array:
    """The sum of the events' Brier scores, along the first axis (Epstein 1969)."""
    return ((or_worse - happened) ** 2).sum(axis=0)


def rebased(or_worse: Array, reference: Array, usual: Array) -> Array:
    """The chances whose odds stand to the `usual` ones as `or_worse` stands to its `reference`.

    Ranking by these gives no credit for knowing that drought is commoner in some cells, or in some
    periods, than in others (Hamill and Juras 2006).
    """
    raised = usual * (1 - reference) * or_worse
    lowered = (1 - usual) * reference * (1 - or_worse)
    return np.where(raised + lowered > 0, ratio(raised, raised + lowered), usual)


def ignorance(probability: Array) -> Array:
    """Bits of surprise at outcomes that were given this probability, at most about 20."""
    return -np.log2(np.maximum(probability, 1 / TICKS))


def in_ticks(probability: Array) -> Array:
    return np.clip(probability * TICKS + 0.5, 0, TICKS).astype(np.int32)


def reliability_bin(ticks: Array) -> Array:
    width = TICKS // (len(RELIABILITY_BINS) - 1)
    return (ticks + width // 2) // width


def roc_bin(ticks: Array) -> Array:
    return (np.sqrt(ticks * (_ROC_STEPS**2 / TICKS)) + 0.5).astype(np.int32)


def roc_area(ticks: Array, happened: Array, valid: Array) -> Array:
    """How often an event was given a higher probability than a non-event, along the first axis.

    This is Mann and Whitney's rank sum. Ties count one half: the cases are sorted once with events
    last among equals and once with events first.
    """
    happened = happened & valid
    doubled = 2 * np.where(valid, ticks, TICKS + 1)
    events_last = np.sort((doubled + happened).T.copy()) & 1
    events_first = 1 - (np.sort((doubled + ~happened).T.copy()) & 1)
    rank_sum = (events_last + events_first) @ np.arange(len(ticks), dtype=float) / 2
    events = happened.sum(axis=0)
    return ratio(rank_sum - events * (events - 1) / 2, events * (valid.sum(axis=0) - events))


def pooled_roc_area(others: Array, events: Array, draws: Array) -> Array:
    """The ROC area of each draw of years, from weights (year, bin) without and with the event.

    The area is bilinear in the years, so one table of year against year serves every draw.
    """
    wins = events @ (others.cumsum(axis=1) - others / 2).T
    pairs = (draws @ events.sum(axis=1)) * (draws @ others.sum(axis=1))
    return ratio(((draws @ wins) * draws).sum(axis=1), pairs)


def roc_curve(histogram: Array) -> Array:
    """The share of the weight, by bin on the last axis, that lies at or above each cut."""
    below = np.insert(histogram.cumsum(axis=-1), 0, 0, axis=-1)
    return 1 - ratio(below, below[..., -1:])


def brier_parts(count: Array, promised: Array, happened: Array) -> dict[str, Array]:
    """Murphy's (1973) reliability and resolution, from sums by bin on the last axis."""
    total = count.sum(axis=-1, keepdims=True)
    usual = count * ratio(happened.sum(axis=-1, keepdims=True), total)
    return {
        name: ratio(np.nansum(ratio((happened - other) ** 2, count), axis=-1), total[..., 0])
        for name, other in (("reliability", promised), ("resolution", usual))
    }


def interval_coverage(below: Array, at: Array, level: float = 0.8) -> Array:
    """The chance that the randomised PIT falls in the central interval.

    The PIT is uniform between `below`, the forecast probability of less than was observed, and
    `below + at`. Taking the chance in place of a random draw gives the same mean without the noise.
    """
    low, high = (1 - level) / 2, (1 + level) / 2
    width = np.maximum(at, 1e-9)
    return np.clip((high - below) / width, 0, 1) - np.clip((low - below) / width, 0, 1)

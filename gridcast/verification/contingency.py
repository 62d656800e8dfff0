"""Scores of forecasts that name one category. Tables are (..., observed, forecast)."""

from typing import Literal

import numpy as np

from gridcast.conventions import Array, exact_shares
from gridcast.verification.deterministic import ratio

Rule = float | Literal["likeliest"]


def doubled_odds(probability: float) -> float:
    """The probability whose odds are twice those given."""
    return 2 * probability / (1 + probability)


def called_category(or_worse: Array, rule: Rule) -> Array:
    """The category that a forecast (event, ...) names: the worst whose chance reaches `rule`."""
    if rule == "likeliest":
        return exact_shares(or_worse, axis=0).argmax(axis=0)
    return (or_worse >= rule).sum(axis=0)


def table_scores(table: Array) -> dict[str, Array]:
    """Heidke's, Peirce's and Gerrity's scores, and the rates for drought of any category.

    Gerrity's score is the mean of Peirce's over the splits into "this or worse" and the rest.
    A split with no observation on one side is left out. See Wilks (2019), section 9.2.
    """
    shares = ratio(table, table.sum(axis=(-2, -1), keepdims=True))
    observed, forecast = shares.sum(axis=-1), shares.sum(axis=-2)
    correct = np.trace(shares, axis1=-2, axis2=-1)
    chance = (observed * forecast).sum(axis=-1)

    def called(rows: slice, split: int) -> Array:
        part = shares[..., rows, :]
        return ratio(part[..., split:].sum(axis=(-2, -1)), part.sum(axis=(-2, -1)))

    splits = range(1, table.shape[-1])
    hits = np.array([called(slice(split, None), split) for split in splits])
    false_alarms = np.array([called(slice(split), split) for split in splits])
    gains = hits - false_alarms
    return {
        "heidke": ratio(correct - chance, 1 - chance),
        "peirce": ratio(correct - chance, 1 - (observed**2).sum(axis=-1)),
        "gerrity": ratio(np.nansum(gains, axis=0), np.isfinite(gains).sum(axis=0)),
        "hit_rate": hits[0],
        "false_alarm_rate": false_alarms[0],
        "false_alarm_ratio": ratio(shares[..., 0, 1:].sum(axis=-1), forecast[..., 1:].sum(axis=-1)),
        "proportion_correct": correct,
    }

"""Forecasts as ensembles, and the mean, interval and probabilities that they give."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridcast.conventions import Array
from gridcast.series.window import Window, by_calendar_month

INTERVAL = (0.1, 0.9)


@dataclass(frozen=True)
class Guess:
    """A model's single values (origin, horizon): from its one fit to the training years, and,
    inside those years, from fits that left the case out."""

    forecast: Array
    held_out: Array


def summary(members: Array, limits: Array) -> Array:
    """(case, mean|low|high|chance of each limit or below) of members (member, case).

    Weibull's positions are those at which one more member falls inside as often as promised.
    """
    interval = np.quantile(members, INTERVAL, axis=0, method="weibull")
    chances = (members <= limits[:, None, None]).mean(axis=1) + 0 * members[0]
    return np.vstack([members.mean(axis=0), interval, chances]).T


def completed(
    window: Window,
    origins: Array,
    horizon: int,
    limits: Array,
    draw: Callable[[Array, Array], Array] = lambda _, sample: sample[:, None],
) -> Array:
    """The summary of each origin's observed months plus an ensemble of the remaining ones.

    By default that is each training year's, which makes this ESP. `draw` takes some origins'
    positions and their sorted training remainders, and returns (member, origin).
    """
    found = np.full((len(origins), 3 + len(limits)), np.nan)
    observed = window.observed_part(origins, horizon)
    for cases, sample in by_calendar_month(origins, window.remainders(horizon)):
        members = window.score(observed[cases] + draw(cases, sample), origins[cases] + horizon)
        found[cases] = summary(members, limits)
    return found


def climatology(window: Window, origins: Array, horizon: int, limits: Array) -> Array:
    """The summary of the training years' values for each target's calendar month."""
    found = np.full((len(origins), 3 + len(limits)), np.nan)
    for cases, sample in by_calendar_month(origins + horizon, window.values[: window.split]):
        found[cases] = summary(sample[:, None], limits)
    return found


def dressed(forecast: Array, errors: Array, limits: Array, floor: float) -> Array:
    """The summary of single values, each surrounded by the errors made in the training years."""
    errors = errors[np.isfinite(errors)]
    found = summary(np.maximum(forecast + errors[:, None], floor), limits)
    found[:, 0] = forecast
    return found

"""A window's total, part of which has been observed, and ensembles that complete it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridcast.conventions import Array
from gridcast.forecast.predictors import window_sums
from gridcast.indices.fitting import score_totals

INTERVAL = (0.1, 0.9)


@dataclass(frozen=True)
class Window:
    """One station's monthly amounts. Times are steps from the month numbered `start`.

    Steps before `split` train. `fit` (row, calendar month) turns a total into an index; without it
    the total itself is forecast.
    """

    amounts: Array
    start: int
    split: int
    weights: Array
    never_negative: bool
    fit: Array | None = None

    @property
    def steps(self) -> Array:
        return np.arange(len(self.amounts))

    @cached_property
    def values(self) -> Array:
        """The observed value of the window that ends at each step."""
        return self.score(self.sums(self.steps, self.weights), self.steps)

    def at(self, steps: Array) -> Array:
        """The observed values at any steps, NaN outside the record."""
        return window_sums(self.values, self.steps, steps.ravel(), np.ones(1)).reshape(steps.shape)

    def sums(self, ends: Array, weights: Array) -> Array:
        return window_sums(self.amounts, self.steps, ends, weights)

    def score(self, totals: Array, ends: Array) -> Array:
        """The values of totals (..., case) whose windows end at `ends`."""
        if self.fit is None:
            return totals
        fit = self.fit[:, (self.start + ends) % 12]
        with np.errstate(all="ignore"):
            scores = score_totals(np.atleast_2d(totals), fit, never_negative=self.never_negative)
        return scores.reshape(totals.shape)

    def observed_part(self, origins: Array, horizon: int) -> Array:
        """What the months up to each origin add to the window that ends `horizon` months on."""
        return self.sums(origins, self.weights[:-horizon])

    def remainders(self, horizon: int) -> Array:
        """From every step, what the window's unobserved months went on to add; NaN unless they
        all lie in the training years."""
        ends = self.steps + horizon
        return np.where(ends < self.split, self.sums(ends, self.weights[-horizon:]), np.nan)


def by_calendar_month(origins: Array, training: Array) -> Iterator[tuple[Array, Array]]:
    """Which origins fall in each calendar month, and that month's sorted `training` values."""
    for month in np.unique(origins % 12):
        sample = training[month::12]
        if (sample := np.sort(sample[np.isfinite(sample)])).size > 1:
            yield np.flatnonzero(origins % 12 == month), sample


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

"""Probabilities of ordered categories from a two-class learner.

As in Frank and Hall (2001), one classifier answers "this category or worse?" for each limit. Its
decisions become probabilities through Platt's (1999) sigmoid, fitted to decisions for years that
it was not trained on. Nothing here allows for the selection of the predictors, so these
probabilities are overconfident when the same years chose them.
"""

import numpy as np

from gridcast.conventions import Array, exact_shares
from gridcast.models.learners import Learner
from gridcast.models.protocol import State

_FOLDS = 3
_NEWTON_STEPS = 12
_OWN = ("sigmoid_slope", "sigmoid_offset", "years")


def fit_ordered(learner: Learner, x: Array, category: Array, n_categories: int) -> State:
    """Fit to x (cell, predictor, year) and categories (cell, year), 0 the mildest, NaN to skip.

    The arrays have the axes (cell, limit, ...).
    """
    states = []
    for limit in range(1, n_categories):
        labels = np.where(np.isnan(category), np.nan, category >= limit).astype(np.float32)
        slope, offset = _fit_sigmoid(_held_out_decisions(learner, x, labels), labels)
        own = slope, offset, np.isfinite(labels).sum(axis=1).astype(np.float32)
        states.append(learner.fit(x, labels) | dict(zip(_OWN, own, strict=True)))
    return {name: np.stack([state[name] for state in states], axis=1) for name in states[0]}


def predict_ordered(learner: Learner, state: State, x: Array) -> Array:
    """Probabilities (cell, m, category) that sum to 1, none of them 0."""
    slope, offset, years = (state[name][:, None] for name in _OWN)
    decisions = [
        learner.decide({name: values[:, limit] for name, values in state.items()}, x)
        for limit in range(slope.shape[2])
    ]
    or_worse = _sigmoid(slope * np.stack(decisions, axis=-1) + offset)
    shares = exact_shares(np.minimum.accumulate(or_worse, axis=-1))
    # One imagined year, spread over the categories, keeps an unseen one possible.
    years = years[..., :1]
    return (years * shares + 1 / shares.shape[-1]) / (years + 1)


def _sigmoid(logit: Array) -> Array:
    return (1 + np.tanh(logit / 2)) / 2


def _held_out_decisions(learner: Learner, x: Array, labels: Array) -> Array:
    """Each year's decision by a model that did not see it; 0 where a class has under two years."""
    positive, negative = labels > 0, labels <= 0
    fold = np.where(positive, positive.cumsum(axis=1), negative.cumsum(axis=1)) % _FOLDS
    decisions = np.zeros(labels.shape)
    for held in range(_FOLDS):
        state = learner.fit(x, np.where(fold == held, np.nan, labels))
        decisions = np.where(fold == held, learner.decide(state, x), decisions)
    enough = np.minimum(positive.sum(axis=1), negative.sum(axis=1)) >= 2
    return np.where(enough[:, None] & (positive | negative), decisions, 0)


def _fit_sigmoid(decisions: Array, labels: Array) -> tuple[Array, Array]:
    """Slope and offset (cell). A classifier that ranks years backwards gets the base rate."""
    known = np.isfinite(labels)
    years, positives = known.sum(axis=1), (labels > 0).sum(axis=1)
    # Platt's softened labels keep the fit finite when the classes separate.
    high, low = (positives + 1) / (positives + 2), 1 / (years - positives + 2)
    soft = known * np.where(labels > 0, high[:, None], low[:, None])
    rate = (positives + 0.5) / (years + 1)
    base = np.log(rate / (1 - rate))

    centre = decisions.sum(axis=1) / np.maximum(years, 1)
    centred = known * (decisions - centre[:, None])
    slope, offset = np.zeros(len(labels)), base.copy()
    for _ in range(_NEWTON_STEPS):
        chance = known * _sigmoid(slope[:, None] * centred + offset[:, None])
        weight, miss = chance * (1 - chance), soft - chance
        # A weak prior on the slope holds it at 0 where the decisions hardly vary.
        a, b = (weight * centred**2).sum(axis=1) + 0.01, (weight * centred).sum(axis=1)
        d = weight.sum(axis=1) + 0.01
        along, across = (miss * centred).sum(axis=1) - 0.01 * slope, miss.sum(axis=1)
        turn, shift = np.array([d * along - b * across, a * across - b * along]) / (a * d - b * b)
        # No year's log-odds moves by more than 2 in a step, or Newton's method may diverge.
        reach = np.abs(turn[:, None] * centred + shift[:, None]).max(axis=1)
        slope += turn / np.maximum(reach / 2, 1)
        offset += shift / np.maximum(reach / 2, 1)
    useful = slope > 0
    slope, offset = np.where(useful, slope, 0), np.where(useful, offset - slope * centre, base)
    return slope.astype(np.float32), offset.astype(np.float32)

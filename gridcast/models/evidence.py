"""Weighing the evidence of cells, and of years, that move together."""

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array

_MOST_CARRIED = 0.7


def independent_cells(scores: Array, weight: Array) -> float:
    """How many independent series (cell, year) is worth (Bretherton et al. 1999, less its bias)."""
    weighted = scores * np.sqrt(weight)[:, None]
    covariance = weighted @ weighted.T
    crowding = (covariance**2).sum() / max(np.trace(covariance) ** 2, 1e-30) - 1 / scores.shape[1]
    return float(np.clip(1 / max(crowding, 1e-9), 1, len(scores)))


def averaged_ridge(gram: Array, moments: Array, variances: Array) -> Array:
    """Ridge weights under unit noise, averaged by evidence over priors (option, weight)."""
    precision = gram + np.eye(len(gram)) / variances[:, None]
    weights = np.linalg.solve(precision, moments)
    complexity = np.linalg.slogdet(precision)[1] + np.log(variances).sum(axis=1)
    return softmax((weights @ moments - complexity) / 2) @ weights


def whitening(scores: Array, weight: Array, years: Array) -> Array:
    """A matrix (year, year) that takes out of each year what the one before foretold.

    Wet and dry years come in runs, and two slow series agree by chance more often than two fast
    ones. The carry-over is the one that `scores` (cell, year) show beyond their trend and beyond
    chance.
    """
    time = np.linalg.qr(np.vander(years - years.mean(), 2))[0]
    left, follows = scores - scores @ time @ time.T, np.diff(years) == 1
    lagged = (left[:, 1:] * left[:, :-1]) @ follows
    # Taking out a line biases the correlation downwards.
    seen = weight @ lagged / max(weight @ (left**2).sum(axis=1), 1e-9) + 2 / len(years)
    doubt = 1 / (len(years) * independent_cells(left, weight))
    carried = follows * np.clip(seen - doubt / max(seen, 1e-9), 0, _MOST_CARRIED)
    fresh = np.sqrt(1 - np.append(0, carried) ** 2)
    return (np.eye(len(years)) - np.diag(carried, -1)) / fresh[:, None]

"""Weighing the evidence of cells that move together."""

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array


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

"""Principal-component regression and canonical correlation analysis, in the manner of IRI's CPT.

Both regress each cell on the predictors' leading joint components. They differ in which
directions among those components they keep, so each choice of modes is one projection matrix.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.forecast.frame import JOINT_PATTERNS, Frame, leading_patterns

_MOST_TARGET_MODES = 3


def pcr_options(frame: Frame, residual: Array, weight: Array) -> Array:
    """Projections (option, component, component) that keep the first 1 to 5 components."""
    return np.array([np.diag(row) for row in np.tri(JOINT_PATTERNS)])


def cca_options(frame: Frame, residual: Array, weight: Array) -> Array:
    """Projections onto the canonical variates, for each number of predictor and target modes."""
    weighted = residual * np.sqrt(weight)[:, None]
    modes = leading_patterns(weighted, _MOST_TARGET_MODES) @ weighted
    modes /= np.linalg.norm(modes, axis=1, keepdims=True).clip(min=1e-9)
    links = frame.joint[:, frame.covered] @ modes.T
    # Every pair of a number of predictor modes and a number of target modes.
    masks = np.tri(JOINT_PATTERNS)[:, None, :, None] * np.tri(_MOST_TARGET_MODES)[:, None]
    kept = (links * masks).reshape(-1, *links.shape)
    return kept @ np.linalg.pinv(kept, rcond=1e-9)


OPTIONS = {"pcr": pcr_options, "cca": cca_options}


def pattern_coefficients(frame: Frame, residual: Array) -> Array:
    """Least-squares coefficients (cell, component); the components are orthonormal."""
    return residual @ frame.joint[:, frame.covered].T / len(frame.covered)

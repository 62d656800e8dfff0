"""Principal-component regression and canonical correlation analysis, in the manner of IRI's CPT.

Both regress each cell on the predictors' leading joint components. They differ in which
directions among those components they keep, so each choice of modes is one projection matrix.
Where CPT takes the best choice, these average over the choices, and over degrees of shrinkage, by
their evidence: the best of many looks good even on noise.
"""

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.models import priors
from gridcast.models.evidence import independent_cells
from gridcast.models.features import JOINT_PATTERNS, leading_patterns
from gridcast.models.protocol import Cells, SelfCalibrated, State

_MOST_TARGET_MODES = 3


class PrincipalComponents(SelfCalibrated):
    name = "pcr"
    prior_weight = priors.BLEND["pcr"]

    def options(self, sample: Cells) -> tuple[Array, Array]:
        """Projections (option, component, component) that keep the first 1 to 5 components, and
        how many components each looked at.
        """
        masks = np.tri(JOINT_PATTERNS)
        return np.array([np.diag(row) for row in masks]), masks.sum(axis=1)

    def fit_shared(self, sample: Cells) -> State:
        options, looked_at = self.options(sample)
        residual, coefficients = np.nan_to_num(sample.residual), _least_squares(sample)
        years, ranks = residual.shape[1], np.trace(options, axis1=1, axis2=2).round().clip(min=1)
        cases = independent_cells(residual, sample.weight)
        shares = (coefficients @ options * coefficients).sum(axis=2)
        shares /= (residual**2).mean(axis=1).clip(min=1e-9)
        gains = years * np.array(priors.PATTERN_SIZES)[:, None] / ranks
        believed = gains / (1 + gains)
        misfit = years * np.log((1 - believed[..., None] * shares).clip(min=1e-4)) @ sample.weight
        # Directions that were fitted to these cells cost what their parameters do.
        chosen = ranks * (looked_at - ranks).clip(min=0) * np.log1p(cases * gains)
        posterior = softmax(-(cases * (misfit + ranks * np.log1p(gains)) + chosen) / 2)
        return {"projection": np.tensordot((posterior * believed).sum(axis=0), options, 1)}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        own = {"coefficients": _least_squares(cells)}
        fitted = self.signal(cells, shared, own, cells.features.covered)
        return own | {"explained": fitted.var(axis=1)}

    def signal(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        return own["coefficients"] @ (shared["projection"] @ cells.features.joint[:, columns])


class CanonicalCorrelation(PrincipalComponents):
    name = "cca"
    prior_weight = 0.0  # it is too like `pcr` to add anything

    def options(self, sample: Cells) -> tuple[Array, Array]:
        """Projections onto the canonical variates, by number of predictor and target modes."""
        weighted = np.nan_to_num(sample.residual) * np.sqrt(sample.weight)[:, None]
        modes = leading_patterns(weighted, _MOST_TARGET_MODES) @ weighted
        modes /= np.linalg.norm(modes, axis=1, keepdims=True).clip(min=1e-9)
        links = sample.features.joint[:, sample.features.covered] @ modes.T
        masks = np.tri(JOINT_PATTERNS)[:, None, :, None] * np.tri(_MOST_TARGET_MODES)[:, None]
        kept = (links * masks).reshape(-1, *links.shape)
        looked_at = np.repeat(np.arange(JOINT_PATTERNS) + 1, _MOST_TARGET_MODES)
        return kept @ np.linalg.pinv(kept, rcond=1e-9), looked_at


def _least_squares(cells: Cells) -> Array:
    """Coefficients (cell, component); the components are orthonormal."""
    components = cells.features.joint[:, cells.features.covered]
    return np.nan_to_num(cells.residual) @ components.T / components.shape[1]

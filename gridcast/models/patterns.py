"""Principal-component regression and canonical correlation analysis, in the manner of IRI's CPT.

Both regress each cell on the predictors' leading joint components. They differ in which
directions among those components they keep, so each choice of modes is one projection matrix.
"""

import numpy as np

from gridcast.conventions import Array
from gridcast.models.features import JOINT_PATTERNS, leading_patterns
from gridcast.models.protocol import Cells, Model, Normal, State, Trial

_MOST_TARGET_MODES = 3


class PrincipalComponents(Model):
    name = "pcr"

    def fit_shared(self, sample: Cells) -> State:
        """Projections (option, component, component) that keep the first 1 to 5 components."""
        return {"options": np.array([np.diag(row) for row in np.tri(JOINT_PATTERNS)])}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        """Least-squares coefficients (cell, component); the components are orthonormal."""
        components = cells.features.joint[:, cells.features.covered]
        return {"coefficients": np.nan_to_num(cells.residual) @ components.T / components.shape[1]}

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        kept = shared["options"] @ cells.features.joint[:, columns]
        return {"options": own["coefficients"] @ kept}

    def calibrate(self, outputs: State, trial: Trial) -> State:
        left = trial.average((trial.residual - outputs["options"]) ** 2)
        gains = trial.average(trial.residual**2) - left
        return {"choice": np.array([gains.argmax(), gains.max()])}

    def distribution(self, outputs: State, calibration: State, trend: Normal) -> Normal:
        option, explained = calibration["choice"]
        return Normal(trend.mean + outputs["options"][int(option)], trend.variance - explained)


class CanonicalCorrelation(PrincipalComponents):
    name = "cca"
    prior_weight = 0.0  # it is too like `pcr` to add anything

    def fit_shared(self, sample: Cells) -> State:
        """Projections onto the canonical variates, by number of predictor and target modes."""
        weighted = np.nan_to_num(sample.residual) * np.sqrt(sample.weight)[:, None]
        modes = leading_patterns(weighted, _MOST_TARGET_MODES) @ weighted
        modes /= np.linalg.norm(modes, axis=1, keepdims=True).clip(min=1e-9)
        links = sample.features.joint[:, sample.features.covered] @ modes.T
        masks = np.tri(JOINT_PATTERNS)[:, None, :, None] * np.tri(_MOST_TARGET_MODES)[:, None]
        kept = (links * masks).reshape(-1, *links.shape)
        return {"options": kept @ np.linalg.pinv(kept, rcond=1e-9)}

"""A cell's own predictors: its recent conditions, and the dynamical forecasts over it.

They have one set of slopes for the whole region, so every cell's years count towards each slope.
"""

import itertools

import numpy as np
from scipy.special import softmax

from gridcast.conventions import Array
from gridcast.models import priors
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.protocol import Cells


def consensus(sample: Cells) -> Array:
    """Each dynamical forecast's correlation with what they all agree on. It needs no outcomes."""
    forecasts = sample.local[:, sample.recent :, sample.features.covered]
    # Each pair is judged on the years that both have.
    common = _gram((forecasts != 0).astype(float), sample.weight).clip(min=FEWEST_VALUES)
    variances, mixes = np.linalg.eigh(_gram(forecasts, sample.weight) / common)
    leading = (mixes[:, -1:] * np.sqrt(variances[-1:].clip(min=0))).ravel()
    return leading if leading.sum() >= 0 else -leading


def completed(cells: Cells, agreed: Array) -> Array:
    """The own predictors (cell, predictor, year), with missing forecasts inferred from the rest."""
    forecasts = cells.local[:, cells.recent :]
    present = forecasts != 0
    if present.all():
        return cells.local
    common = agreed @ forecasts / (agreed**2 @ present + max(1 - np.mean(agreed**2), 0.1))
    filled = np.where(present, forecasts, agreed[:, None] * common[:, None])
    return np.concatenate([cells.local[:, : cells.recent], filled], axis=1, dtype=np.float32)


def regional_slopes(local: Array, target: Array, weight: Array, recent: int) -> Array:
    """Slopes from `local` (cell, predictor, year) to `target`, averaged over priors by evidence.

    The first `recent` predictors are recent conditions, and the rest dynamical forecasts.
    """
    gram = _gram(local, weight)
    moments = weight @ (local @ target[..., None])[..., 0]
    # Cells move together, so a year is worth as many cases as the scatter between years shows.
    errors = target - np.linalg.solve(gram + np.eye(len(gram)), moments) @ local
    by_year = np.einsum("c,ckn,cn->kn", weight, local, errors)
    most = len(target) / max(float(weight @ target.var(axis=1)), 0.3)
    cases = np.clip(np.trace(gram) / max((by_year**2).sum(), 1e-9), 1, most)

    means, covariances = _priors(gram / target.shape[1], recent)
    widened = np.eye(len(gram)) + cases * gram @ covariances
    surprise = cases * (moments - means @ gram)
    moves = (covariances @ np.linalg.solve(widened, surprise[..., None]))[..., 0]
    fits = (moves * surprise + means * (cases * moments + surprise)).sum(axis=1)
    return softmax((fits - np.linalg.slogdet(widened)[1]) / 2) @ (means + moves)


def _gram(values: Array, weight: Array) -> Array:
    return np.tensordot(weight, values @ values.swapaxes(1, 2), 1)


def _priors(covariance: Array, recent: int) -> tuple[Array, Array]:
    """Means (option, slope) and covariances of the slopes, given the predictors' covariance."""
    variances, mixes = np.linalg.eigh(covariance[recent:, recent:])
    variances = variances.clip(min=1e-3)
    leading = (mixes[:, -1:] / np.sqrt(variances[-1:].clip(min=1))).ravel()
    leading = leading if leading.sum() >= 0 else -leading
    choices = (
        priors.RECENT_SLOPES,
        priors.DYNAMICAL_SLOPES,
        priors.DYNAMICAL_MEANS,
        priors.AGREEMENT,
    )
    means, covariances = [], []
    for own, together, mean, power in itertools.product(*choices):
        trust = together**2 * variances**power / max((variances ** (power + 1)).sum(), 1)
        means.append(np.append(np.zeros(recent), mean * leading))
        covariances.append(np.eye(len(covariance)) * own**2)
        covariances[-1][recent:, recent:] = mixes * trust @ mixes.T
    return np.array(means), np.array(covariances)

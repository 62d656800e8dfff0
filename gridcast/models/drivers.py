"""Finding the few predictors that drive a whole region.

Each driver is one of many candidates, or absent. The evidence for a candidate is the Bayes factor
of a regression of the region's leading patterns on it, and the forecast is the average over all
candidates by their probability. The next driver is sought in what is left, as in the sum of single
effects (Wang et al. 2020).
"""

import numpy as np
from scipy.special import expit, logit

from gridcast.conventions import Array
from gridcast.models import priors
from gridcast.models.protocol import State

_REMEMBERED = 256
"""A driver is the average of this many of its likeliest candidates. The rest count as no driver."""


def target_patterns(weighted: Array) -> tuple[Array, Array]:
    """Unit series (pattern, year) of the leading patterns of (cell, year), and their variances
    relative to the first. Patterns that the cells do not have are zero.
    """
    variances, series = np.linalg.eigh(weighted.T @ weighted)
    variances, series = (one.T[::-1][: priors.TARGET_PATTERNS] for one in (variances, series))
    relative = variances / max(variances[0], 1e-30)
    real = relative > 1e-4
    return series * real[:, None], relative * real


def single_driver(weighted: Array, candidates: Array, chance: Array, exists: float) -> State:
    """The posterior of one driver of area-weighted cells (cell, year) among `candidates`.

    `exists` is the prior chance of there being one, and `chance` that of each candidate if so.
    Its effect on any cell's series y is `y @ patterns.T @ slopes @ candidates[kept]`.
    """
    years = weighted.shape[1]
    patterns, relative = target_patterns(weighted)
    sizes = [size * relative**power for size in priors.DRIVER_SIZES for power in priors.FADING]
    gains = years * np.array(sizes, np.float32)
    believed = gains / (1 + gains)
    squares = np.einsum("pn,pn->p", candidates, candidates).clip(min=1e-9)
    moments = patterns.astype(np.float32) @ candidates.T
    unexplained = (1 - believed @ (moments**2 / squares)).clip(min=1e-4)
    # A mean and a trend have been taken from the years.
    evidence = np.log(unexplained) * np.float32(1 - years / 2)
    evidence -= np.log1p(gains).sum(axis=1, keepdims=True) / 2
    top = evidence.max()
    posterior = np.exp(evidence - top) * chance.astype(np.float32)
    total = posterior.sum(dtype=float)
    log_factor = top + np.log(total / len(gains))
    scale = expit(log_factor + logit(exists)) / total

    probability = posterior.sum(axis=0) * scale
    kept = np.argpartition(-probability, min(_REMEMBERED, len(probability)) - 1)[:_REMEMBERED]
    kept = kept[np.argsort(-probability[kept], kind="stable")]
    return {
        "kept": kept,
        "probability": probability[kept],
        "patterns": patterns,
        "slopes": scale * (believed.T @ posterior[:, kept]) * moments[:, kept] / squares[kept],
        "exists": total * scale,
        "log_factor": np.logaddexp(np.log1p(-exists), np.log(exists) + log_factor),
    }


def find_drivers(
    target: Array, weight: Array, candidates: Array, chance: Array, white: Array
) -> State:
    """The arrays of `single_driver` by driver, each sought in what those before it leave.

    `white` makes the years independent. `composite` weighs the kept candidates into the one series
    that carries most of a driver's effect.
    """
    left = target * np.sqrt(weight)[:, None] @ white.T
    candidates = candidates @ white.T.astype(np.float32)
    drivers, exists = [], 1.0
    for _ in range(priors.DRIVERS):
        driver = single_driver(left, candidates, chance, exists * priors.DRIVER_CHANCE)
        effect = left @ driver["patterns"].T @ driver["slopes"]
        fitted = effect @ candidates[driver["kept"]]
        composite = target_patterns(fitted)[0][0] @ fitted.T @ effect
        composite /= max(abs(composite).sum(), 1e-300)
        drivers.append(driver | {"patterns": driver["patterns"] @ white, "composite": composite})
        left, exists = left - fitted, max(float(driver["exists"]), 1e-9)
    return {name: np.stack([one[name] for one in drivers]) for name in drivers[0]}

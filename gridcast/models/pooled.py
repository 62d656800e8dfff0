"""Pooled selection: the few predictors that drive a whole region.

Each driver is one of many candidates, or absent. The evidence for a candidate is the Bayes factor
of a regression of the region's leading patterns on it, and the forecast is the average over all
candidates by their probability. The next driver is sought in what is left, as in the sum of single
effects (Wang et al. 2020).
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from gridcast.conventions import Array
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.models import priors
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.local import completed, consensus, regional_slopes
from gridcast.models.offers import Offers, offers
from gridcast.models.protocol import Cells, SelfCalibrated, State

_REMEMBERED = 128
"""A driver is the average of this many of its likeliest candidates. The rest count as no driver."""


def target_patterns(weighted: Array) -> tuple[Array, Array]:
    """Unit series (pattern, year) of the leading patterns of (cell, year), and their variances
    relative to the first. Patterns that the cells do not have are zero.
    """
    variances, series = np.linalg.eigh(weighted.T @ weighted)
    variances, series = variances[::-1], series[:, ::-1].T
    relative = variances / max(variances[0], 1e-30)
    real = relative > 1e-4
    return (series * real[:, None])[: priors.TARGET_PATTERNS], (relative * real)[
        : priors.TARGET_PATTERNS
    ]


def single_driver(target: Array, weight: Array, candidates: Array, chance: Array) -> State:
    """The posterior of one driver of `target` (cell, year) among standardised `candidates`.

    Its effect is `target @ patterns.T @ slopes @ candidates[kept]`.
    """
    years = target.shape[1]
    patterns, relative = target_patterns(target * np.sqrt(weight)[:, None])
    gains = years * np.array(
        [size * relative**power for size in priors.DRIVER_SIZES for power in priors.FADING]
    )
    believed = (gains / (1 + gains)).astype(np.float32)
    squares = np.einsum("pn,pn->p", candidates, candidates).clip(min=1e-9)
    moments = patterns.astype(np.float32) @ candidates.T
    unexplained = (1 - believed @ (moments**2 / squares)).clip(min=1e-4)
    # A mean and a trend have been taken from the years.
    evidence = np.log(unexplained) * np.float32(1 - years / 2)
    evidence -= (np.log1p(gains).sum(axis=1, keepdims=True) / 2).astype(np.float32)
    top = evidence.max()
    posterior = np.exp(evidence - top) * chance.astype(np.float32)
    log_factor = top + np.log(posterior.sum(dtype=float) / len(gains))
    posterior *= expit(log_factor + logit(priors.DRIVER_CHANCE)) / posterior.sum(dtype=float)

    probability = posterior.sum(axis=0)
    kept = np.argpartition(-probability, min(_REMEMBERED, len(probability)) - 1)[:_REMEMBERED]
    kept = kept[np.argsort(-probability[kept], kind="stable")]
    return {
        "kept": kept,
        "probability": probability[kept],
        "patterns": patterns,
        "slopes": believed.T @ posterior[:, kept] * moments[:, kept] / squares[kept],
        "log_factor": log_factor,
    }


class Pooled(SelfCalibrated):
    """The region's drivers, and each cell's own predictors."""

    name = "pooled"
    prior_weight = priors.BLEND["pooled"]

    def fit_shared(self, sample: Cells) -> State:
        """Arrays by driver, except `consensus` and `local`, which are of the own predictors."""
        features, weight = sample.features, sample.weight
        offered, chance = offers(features)
        values = offered.values(features.training_pool)
        lines = fit_lines(values, features.fit.covered, FEWEST_VALUES)
        candidates = apply_lines(values, features.fit.covered, lines)

        agreed, target = consensus(sample), np.nan_to_num(sample.residual)
        local = (
            completed(sample, agreed)[..., features.covered] * np.isfinite(sample.residual)[:, None]
        )
        # Own predictors and drivers may be rivals for one signal, and whichever came first would
        # take it all. So drivers are sought with half of the own predictors' part taken out.
        first = regional_slopes(local, target, weight, sample.recent) / 2
        left, drivers = target - first @ local, []
        for _ in range(priors.DRIVERS):
            driver = single_driver(left, weight, candidates, chance)
            kept = driver.pop("kept")
            effect = left @ driver["patterns"].T @ driver["slopes"]
            fitted = effect @ candidates[kept] * np.sqrt(weight)[:, None]
            driver["composite"] = (
                target_patterns(fitted)[0][0] @ fitted.T * np.sqrt(weight) @ effect
            )
            drivers.append(driver | offered.take(kept)._asdict() | {"lines": lines[kept]})
            left = left - effect @ candidates[kept]
        slopes = regional_slopes(local, left + first @ local, weight, sample.recent)
        shared = {name: np.stack([one[name] for one in drivers]) for name in drivers[0]}
        return shared | {"consensus": agreed, "first": first, "local": slopes}

    def fit_cells(self, cells: Cells, shared: State) -> State:
        covered, present = cells.features.covered, np.isfinite(cells.residual)
        local = shared["first"] @ completed(cells, shared["consensus"])[..., covered]
        left, loadings = np.where(present, cells.residual - local, 0), []
        series = shared["slopes"] @ self.candidates(cells, shared)[..., covered]
        for patterns, forecasts in zip(shared["patterns"], series, strict=True):
            loadings.append(left @ patterns.T)
            left = left - loadings[-1] @ forecasts
        own = {"loadings": np.stack(loadings, axis=1)}
        return own | {"explained": self.signal(cells, shared, own, covered).var(axis=1)}

    def candidates(self, cells: Cells, shared: State) -> Array:
        """The standardised values (driver, candidate, year) of what each driver may be."""
        flat = Offers(*(np.concatenate(shared[name]) for name in Offers._fields))
        values = flat.values(cells.features.pool).reshape(*shared["rows"].shape, -1)
        return apply_lines(values, cells.features.table.years, shared["lines"])

    def parts(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        """The effect (cell, part, column) of each driver, of recent conditions, and of the
        dynamical forecasts over the cell.
        """
        series = shared["slopes"] @ self.candidates(cells, shared)[..., columns].astype(float)
        drivers = (own["loadings"].swapaxes(0, 1) @ series).swapaxes(0, 1)
        return np.concatenate([drivers, self.own_parts(cells, shared, columns)], axis=1)

    def own_parts(self, cells: Cells, shared: State, columns: Array) -> Array:
        is_recent = np.arange(len(shared["local"])) < cells.recent
        slopes = shared["local"] * [is_recent, ~is_recent]
        return slopes @ completed(cells, shared["consensus"])[..., columns]

    def signal(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        return self.parts(cells, shared, own, columns).sum(axis=1)

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        """A fit of format 1 sought no drivers."""
        return super().predict(cells, shared, own, columns) if shared else {}

    def support(self, shared: Mapping[str, State]) -> float:
        """A share of the log Bayes factor of there being drivers, each of which may be absent."""
        chance, factors = priors.DRIVER_CHANCE, shared[self.name]["log_factor"]
        return (
            priors.DRIVER_TRUST * np.logaddexp(np.log(1 - chance), np.log(chance) + factors).sum()
        )


POOLED = Pooled()

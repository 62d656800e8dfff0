"""Pooled selection: a regression on whatever the whole region's evidence points to."""

from collections.abc import Mapping

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.anomalies import apply_lines, fit_lines
from gridcast.kernels.rows import weighted_rows
from gridcast.models import priors
from gridcast.models.candidates import FEWEST_VALUES
from gridcast.models.drivers import find_drivers
from gridcast.models.evidence import whitening
from gridcast.models.local import completed, consensus, regional_slopes
from gridcast.models.offers import Offers, offers
from gridcast.models.protocol import Cells, SelfCalibrated, State


def _loadings(left: Array, patterns: Array, forecasts: Array) -> tuple[Array, Array]:
    """Each cell's part (cell, driver, pattern) in the patterns that the drivers forecast, and what
    those forecasts leave.
    """
    loadings = []
    for own, forecast in zip(patterns, forecasts, strict=True):
        loadings.append(left @ own.T)
        left = left - loadings[-1] @ forecast
    return np.stack(loadings, axis=1), left


class Pooled(SelfCalibrated):
    """The region's drivers, and each cell's own predictors."""

    name = "pooled"
    prior_weight = priors.BLEND["pooled"]

    def fit_shared(self, sample: Cells) -> State:
        """Arrays by driver; and of the own predictors, `consensus`, `first` and `local`."""
        features, weight, years = sample.features, sample.weight, sample.features.fit.covered
        offered, chance = offers(features)
        values = offered.values(features.training_pool)
        lines = fit_lines(values, years, FEWEST_VALUES)
        candidates = apply_lines(values, years, lines)

        agreed, target = consensus(sample), np.nan_to_num(sample.residual)
        present = np.isfinite(sample.residual)[:, None]
        local = completed(sample, agreed)[..., features.covered] * present
        # Own predictors and drivers may be rivals for one signal, and whichever came first would
        # take it all. So drivers are sought with half of the own predictors' part taken out.
        first = regional_slopes(local, target, weight, sample.recent) / 2
        left = target - first @ local
        shared = find_drivers(left, weight, candidates, chance, whitening(left, weight, years))
        kept = shared.pop("kept")
        _, left = _loadings(left, shared["patterns"], shared["slopes"] @ candidates[kept])
        slopes = regional_slopes(local, left + first @ local, weight, sample.recent)
        own = {"consensus": agreed, "first": first, "local": slopes}
        return shared | offered.take(kept)._asdict() | {"lines": lines[kept]} | own

    def fit_cells(self, cells: Cells, shared: State) -> State:
        covered = cells.features.covered
        local = weighted_rows(shared["first"], completed(cells, shared["consensus"]))[:, covered]
        series = shared["slopes"] @ self.candidates(cells, shared)[..., covered]
        loadings, _ = _loadings(np.nan_to_num(cells.residual - local), shared["patterns"], series)
        own = {"loadings": loadings}
        return own | {"explained": self.signal(cells, shared, own, covered).var(axis=1)}

    def candidates(self, cells: Cells, shared: State) -> Array:
        """The standardised values (driver, candidate, year) of what each driver may be."""
        features, key = cells.features, (self.name, shared["lines"].tobytes())
        if key not in features.memo:
            flat = Offers(*(np.concatenate(shared[name]) for name in Offers._fields))
            values = flat.values(features.pool).reshape(*shared["rows"].shape, -1)
            features.memo[key] = apply_lines(values, features.table.years, shared["lines"])
        return features.memo[key]

    def parts(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        """The effect (cell, part, column) of each driver, of recent conditions, and of the
        dynamical forecasts over the cell.
        """

        def make() -> Array:
            series = shared["slopes"] @ self.candidates(cells, shared)[..., columns].astype(float)
            drivers = (own["loadings"].swapaxes(0, 1) @ series).swapaxes(0, 1)
            return np.concatenate([drivers, self.own_parts(cells, shared)[..., columns]], axis=1)

        return cells.once((self.name, "parts"), columns, make)

    def own_parts(self, cells: Cells, shared: State) -> Array:
        """The last two of those, in every year."""
        is_recent = np.arange(len(shared["local"])) < cells.recent
        slopes = shared["local"] * [is_recent, ~is_recent]
        return weighted_rows(slopes, completed(cells, shared["consensus"]))

    def signal(self, cells: Cells, shared: State, own: State, columns: Array) -> Array:
        return cells.once(
            self.name, columns, lambda: self.parts(cells, shared, own, columns).sum(1)
        )

    def predict(self, cells: Cells, shared: State, own: State, columns: Array) -> State:
        """A fit of format 1 sought no drivers."""
        return super().predict(cells, shared, own, columns) if shared else {}

    def support(self, shared: Mapping[str, State]) -> float:
        return priors.DRIVER_TRUST * shared[self.name]["log_factor"].sum()


POOLED = Pooled()

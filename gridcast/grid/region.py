"""How much each cell counts in each zone and season."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones
from gridcast.grid.zones import zone_weights

_GLOBE = xr.DataArray(
    np.zeros((18, 36)), {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(-175.0, 180, 10)}
)
_MOST_WITHOUT_WEIGHTS = 0.05


@dataclass(frozen=True)
class Region:
    zones: list[str]
    """The first is the whole region."""
    rows: Array
    """Which of the zones the weights are for."""
    inside: Array
    """Whether each cell touches the region or a zone. Only these are forecast."""
    bounded: bool
    """Whether a boundary defines the region; if not, it is every cell with data."""
    keeps_doubtful: bool
    """Whether cells that are frozen or too dry count like the others."""
    beyond: Array
    """The weight of each zone that lies outside the grid, and so can never be judged."""
    _weights: dict[str | None, sparse.csc_array]

    @classmethod
    def of(
        cls,
        like: xr.DataArray,
        boundary: Boundary | None = None,
        zones: Zones | None = None,
        *,
        density: xr.DataArray | None = None,
        density_name: str = "The map of weights",
        masks: Mapping[str, xr.DataArray] | None = None,
        keep_doubtful: bool = False,
        cut: bool = False,
    ) -> Self:
        """`density` weights every cell, and `masks` the cells of each season that has one.

        Unless the grid was `cut` on purpose, any of the boundary beyond it counts as unjudged.
        """
        weights = plain = zone_weights(like, boundary, zones)
        areas, beyond = plain.matrix.sum(axis=1), np.zeros(len(plain.names))
        if boundary and "lat" in like.dims and not cut:
            whole = zone_weights(_GLOBE, boundary, zones).matrix.sum(axis=1)
            beyond = np.where(whole - areas < 1e-4 * whole, 0, whole - areas)
        if density is not None:
            weights = zone_weights(like, boundary, zones, density)
            blank = density.transpose(*like.dims).isnull().to_numpy().ravel()
            if (
                boundary
                and (lacking := (plain.matrix @ blank)[0] / areas[0]) > _MOST_WITHOUT_WEIGHTS
            ):
                raise GridcastError(
                    f"{density_name} does not reach {lacking:.0%} of the region, which would "
                    "count for nothing. Use a map that covers it, or a smaller region."
                )
            beyond *= weights.matrix.sum(axis=1) / areas.clip(min=1e-12)
        by_season: dict[str | None, sparse.csc_array] = {None: weights.matrix.tocsc()}
        for name, mask in (masks or {}).items():
            cover = sparse.diags_array(mask.transpose(*space_dims(like)).to_numpy().ravel())
            by_season[name] = (weights.matrix @ cover).tocsc()
        rows, inside = np.arange(len(plain.names)), plain.matrix.sum(axis=0) > 0
        return cls(
            plain.names, rows, inside, boundary is not None, keep_doubtful, beyond, by_season
        )

    def within(self, cells: Array) -> Self:
        """The region of just these cells, with the rows of the zones that they touch."""
        own = {season: weights[:, cells] for season, weights in self._weights.items()}
        rows = np.union1d([0], own[None].indices).astype(int)
        weights = {season: weights[rows] for season, weights in own.items()}
        return replace(
            self,
            zones=[],
            beyond=self.beyond[rows],
            rows=self.rows[rows],
            inside=self.inside[cells],
            _weights=weights,
        )

    def weights(self, season: str | None) -> sparse.csc_array:
        """(zone, cell) under a season's mask."""
        return self._weights.get(season, self._weights[None])

    def whole(self, season: str | None) -> Array:
        """Each cell's weight in the whole region."""
        return self.weights(season)[[0]].toarray()[0]

    def unseen(self, season: str) -> Array:
        """`beyond`, taking a season's mask to cover as much of it as of the rest."""
        masked, whole = (self.weights(name).sum(axis=1) for name in (season, None))
        return self.beyond * np.divide(masked, whole, np.ones(len(whole)), where=whole > 0)

"""How much each cell counts in each zone and season."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.regrid import regrid
from gridcast.grid.zones import cell_mask, zone_weights
from gridcast.io.open import open_static
from gridcast.study.schema import Study, at
from gridcast.workflow.inputs import Inputs

_POLYGON_FILES = (".geojson", ".json", ".shp", ".gpkg", ".zip")
_MOST_WITHOUT_WEIGHTS = 0.05
_GLOBE = xr.DataArray(
    np.zeros((18, 36)), {"lat": np.arange(-85.0, 90, 10), "lon": np.arange(-175.0, 180, 10)}
)


@dataclass(frozen=True)
class Share:
    """The weights (zone, cell) of some cells in the zones `rows` that they touch."""

    rows: Array
    weights: sparse.csr_array

    @classmethod
    def of(cls, weights: sparse.csc_array, cells: Array) -> Self:
        own = weights[:, cells]
        rows = np.union1d([0], own.indices)
        return cls(rows, own.tocsr()[rows])


@dataclass(frozen=True)
class Region:
    zones: list[str]
    inside: Array
    """Whether each cell touches the region or a zone. Only these are forecast."""
    bounded: bool
    """Whether a boundary defines the region; if not, it is every cell with data."""
    beyond: Array
    """The weight of each zone that lies outside the grid, and so can never be judged."""
    _weights: dict[str | None, sparse.csc_array]

    @classmethod
    def of(cls, study: Study, inputs: Inputs, like: xr.DataArray) -> Self:
        with at(study, "region"):
            plain = zone_weights(like, inputs.boundary, inputs.zones)
        weights, beyond = plain.matrix, np.zeros(len(plain.names))
        if inputs.boundary and "lat" in like.dims and not study.region.box:
            whole = zone_weights(_GLOBE, inputs.boundary, inputs.zones).matrix.sum(axis=1)
            beyond = whole - weights.sum(axis=1)
            beyond[beyond < 1e-4 * whole] = 0  # rounding
        if raster := study.region.weights:
            with at(study, "region.weights"):
                density = _raster(raster.path, raster.variable, like)
                weights = zone_weights(like, inputs.boundary, inputs.zones, density).matrix
                area = plain.matrix[[0]].toarray()[0]
                lacking = area @ density.transpose(*like.dims).isnull().data.ravel() / area.sum()
                if inputs.boundary and lacking > _MOST_WITHOUT_WEIGHTS:
                    raise GridcastError(
                        f"{raster.path.name} does not reach {lacking:.0%} of the region, which "
                        "would count for nothing. Use a map that covers it, or a smaller region."
                    )
            beyond = beyond * weights.sum(axis=1) / plain.matrix.sum(axis=1).clip(min=1e-12)
        by_season: dict[str | None, sparse.csc_array] = {None: weights.tocsc()}
        for name, season in study.seasons.items():
            if season.mask:
                with at(study, f"seasons.{name}.mask"):
                    cover = _cover(season.mask, like).transpose(*space_dims(like)).to_numpy()
                by_season[name] = (weights @ sparse.diags_array(cover.ravel())).tocsc()
        inside = plain.matrix.sum(axis=0) > 0
        return cls(plain.names, inside, inputs.boundary is not None, beyond, by_season)

    def weights(self, season: str | None) -> sparse.csc_array:
        """(zone, cell) under a season's mask; the first zone is the whole region."""
        return self._weights.get(season, self._weights[None])

    def unseen(self, season: str) -> Array:
        """`beyond`, taking a season's mask to cover as much of it as of the rest."""
        masked, whole = (self.weights(name).sum(axis=1) for name in (season, None))
        return self.beyond * np.divide(masked, whole, np.ones(len(whole)), where=whole > 0)

    def share(self, season: str | None, cells: Array) -> Share:
        return Share.of(self.weights(season), cells)

    def whole(self, season: str | None) -> Array:
        """Each cell's weight in the whole region."""
        return self.weights(season)[[0]].toarray()[0]


def _raster(path: Path, variable: str | None, like: xr.DataArray) -> xr.DataArray:
    return regrid(open_static(path, variable).fillna(0), like, conservative=True).compute()


def _cover(path: Path, like: xr.DataArray) -> xr.DataArray:
    if path.suffix.lower() in _POLYGON_FILES:
        return cell_mask(like, path)
    # A raster marks its cells with any value above zero.
    marked = (open_static(path) > 0).astype(float)
    return regrid(marked, like, conservative=True).fillna(0).compute()

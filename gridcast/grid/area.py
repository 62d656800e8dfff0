"""The share of a region, and of each zone, that is in drought."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy import sparse

from gridcast.conventions import Array, Arrays, Categories, exact_shares, or_worse, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones, read_region
from gridcast.grid.zones import zone_weights

_MEANINGS = {
    "percent": ("share of the judged area in this category", "%"),
    "or_worse": ("share of the judged area in this category or worse", "%"),
    "judged_km2": ("area that has a value, times any density", "km2"),
    "unjudged_percent": ("share of the zone that has no value", "%"),
}


def affected_area(
    index_or_probability: xr.DataArray,
    boundary: Boundary | str | Path | None = None,
    zones: Zones | str | Path | None = None,
    *,
    name_field: str | None = None,
    density: xr.DataArray | None = None,
    categories: Categories | None = None,
) -> xr.Dataset:
    """The percentage of each zone in each drought category. Lazy if the input is.

    Give a standardised index, or probabilities with a `category` dimension, which give the
    expected area. `boundary` is a country or a polygon file; `zones` is a polygon file whose field
    `name_field` names them. `density` turns area into cropland or people.

    The result has `percent` (exactly that category) and `or_worse`. Both are shares of
    `judged_km2`, the part of the zone whose cells have a value. `unjudged_percent` is the share of
    the zone's cells, by area, that have none; without a boundary that includes any sea on the grid.

    Example:
        >>> area = gridcast.affected_area(gridcast.spi(rain), "pakistan")
        >>> area["or_worse"].sel(zone="Sindh", category="moderate")
    """
    data = index_or_probability
    boundary, zones = read_region(boundary, zones, name_field)
    weights = zone_weights(data, boundary, zones, density)

    if "category" in data.dims:
        if "category" not in data.coords:
            raise GridcastError("Probabilities need a `category` coordinate, from none to worst.")
        names, core = data["category"].to_numpy(), ["category"]
    else:
        categories = categories or Categories.from_attrs(data.attrs)
        names, core = np.array(categories.names), []
    dims, total = space_dims(data), weights.matrix.sum(axis=1)

    def shares(block: Array) -> tuple[Array, ...]:
        flat = block.reshape(*block.shape[: block.ndim - len(dims)], -1)
        reached = (
            or_worse(flat, axis=-2) if categories is None or core else reaching(flat, categories)
        )
        judged, affected = area_sums(reached, weights.matrix)
        found = area_shares(affected, judged, total).values()
        return tuple(np.moveaxis(one, 0, judged.ndim - 1) for one in found)

    if data.chunks:
        data = data.chunk({dim: -1 if dim in (*dims, *core) else "auto" for dim in data.dims})
    found = xr.apply_ufunc(
        shares,
        data,
        input_core_dims=[[*core, *dims]],
        output_core_dims=[["zone", "category"]] * 2 + [["zone"]] * 2,
        exclude_dims=set(core),
        dask="parallelized",
        output_dtypes=[np.float64] * 4,
        dask_gufunc_kwargs={"output_sizes": {"zone": len(total), "category": len(names)}},
    )
    return xr.Dataset(
        {
            name: values.drop_attrs(deep=False).assign_attrs(long_name=meaning, units=units)
            for values, (name, (meaning, units)) in zip(found, _MEANINGS.items(), strict=True)
        },
        {"zone": weights.names, "category": names},
        {"boundary_source": boundary.source} if boundary else {},
    ).transpose("zone", ...)


def zone_totals(values: Array, weights: sparse.sparray) -> Array:
    """Sums (zone, ...) of values (..., cell) under weights (zone, cell). NaN counts for nothing."""
    flat = np.nan_to_num(values.reshape(prod(values.shape[:-1]), -1).T.astype(float))
    return (weights @ flat).reshape(-1, *values.shape[:-1])


def reaching(index: Array, categories: Categories) -> Array:
    """Whether an index (..., cell) reaches each limit, as (..., limit, cell); NaN where it is."""
    index = index[..., None, :]
    return (index <= np.array(categories.limits)[:, None]) + 0 * index


def area_sums(reached: Array, weights: sparse.sparray) -> tuple[Array, Array]:
    """The judged area (zone, ...) and that in drought (zone, ..., limit), of (..., limit, cell)."""
    known: Any = np.isfinite(reached).all(axis=-2)
    return zone_totals(known, weights), zone_totals(reached * known[..., None, :], weights)


def percent_of(area: Array, whole: Array) -> Array:
    """Areas as percentages of a whole whose axes are their first ones."""
    whole = np.where(whole > 0, whole, np.nan)
    return (100 * area / whole.reshape(*whole.shape, *[1] * (area.ndim - whole.ndim))).clip(0, 100)


def area_shares(affected: Array, judged: Array, total: Array) -> Arrays:
    """The variables of `affected_area`, from `area_sums` and each zone's `total` area."""
    reached = percent_of(affected, judged)
    return {
        "percent": exact_shares(reached, whole=100).clip(0, 100),
        "or_worse": np.concatenate([100 + 0 * reached[..., :1], reached], axis=-1),
        "judged_km2": judged,
        # Rounding leaves crumbs where the true share is nothing.
        "unjudged_percent": (100 - percent_of(judged, total)).round(9),
    }

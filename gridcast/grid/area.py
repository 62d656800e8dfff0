"""The share of a region, and of each zone, that is in drought."""

from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array, Categories, space_dims
from gridcast.errors import GridcastError
from gridcast.grid.shapes import Boundary, Zones, default_zones, load_boundary, load_zones
from gridcast.grid.zones import ZoneWeights, zone_weights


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
    """
    data = index_or_probability
    if isinstance(boundary, str | Path):
        boundary = load_boundary(boundary)
    if isinstance(zones, str | Path):
        zones = load_zones(zones, name_field)
    weights = zone_weights(data, boundary, zones or default_zones(boundary), density)

    if "category" in data.dims:
        if "category" not in data.coords:
            raise GridcastError("Probabilities need a `category` coordinate, from none to worst.")
        valid = data.notnull().all("category")
        amounts = zone_sums(data.where(valid, 0), weights)
    else:
        categories = categories or Categories.from_attrs(data.attrs)
        valid = data.notnull()
        number = sum(data <= limit for limit in categories.limits)
        each = [zone_sums(valid & (number == n), weights) for n in range(len(categories.names))]
        amounts = xr.concat(each, "category").assign_coords(category=list(categories.names))

    judged = zone_sums(valid, weights)
    total = xr.DataArray(weights.matrix.sum(axis=1), dims="zone")
    percent = (100 * amounts / judged.where(judged > 0)).transpose("zone", ..., "category")
    worst_first = {"category": slice(None, None, -1)}
    or_worse = percent.isel(worst_first).cumsum("category", skipna=False).isel(worst_first)
    unjudged = (100 * (1 - judged / total.where(total > 0))).clip(0, 100)
    described = {
        "percent": (percent, "share of the judged area in this category", "%"),
        "or_worse": (or_worse, "share of the judged area in this category or worse", "%"),
        "judged_km2": (judged, "area that has a value, times any density", "km2"),
        "unjudged_percent": (unjudged, "share of the zone that has no value", "%"),
    }
    return xr.Dataset(
        {
            name: values.drop_attrs().assign_attrs(long_name=meaning, units=units)
            for name, (values, meaning, units) in described.items()
        },
        attrs={"boundary_source": boundary.source} if boundary else {},
    ).transpose("zone", ...)


def zone_sums(values: xr.DataArray, weights: ZoneWeights) -> xr.DataArray:
    """The weighted sum over each zone of values that are all finite."""
    dims = space_dims(values)

    def summed(block: Array) -> Array:
        others = block.shape[: block.ndim - len(dims)]
        flat = block.reshape(-1, weights.matrix.shape[1])
        return (weights.matrix @ flat.T).T.reshape(*others, len(weights.names))

    if values.chunks:
        values = values.chunk({dim: -1 if dim in dims else "auto" for dim in values.dims})
    return xr.apply_ufunc(
        summed,
        values,
        input_core_dims=[dims],
        output_core_dims=[["zone"]],
        dask="parallelized",
        output_dtypes=[np.float64],
        dask_gufunc_kwargs={"output_sizes": {"zone": len(weights.names)}},
    ).assign_coords(zone=weights.names)

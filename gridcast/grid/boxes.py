"""Boxes of longitude and latitude, in any longitude convention and across the date line."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError

Box = Sequence[float]
"""West, east, south and north, in degrees."""

_SLACK = 1e-4  # degrees; coordinates stored as float32 miss an edge by up to 3e-5
_LEAST_COVER = 0.95


def cut_box(data: xr.DataArray, box: Box | None) -> xr.DataArray:
    """The cells or places whose centres lie in the box, as one block with ascending axes.

    Longitudes come back counted from the box's west edge, so (170, -170, ...) gives 170 to 190.
    A box that falls between the centres of a grid gets the cell that it lies in. Without a box
    every cell is kept, and a region stored in two pieces either side of the seam is joined.
    """
    if "lat" in data.dims and "lon" in data.dims:
        return _cut_grid(data, box)
    if box is None:
        return data
    if "lat" not in data.coords or "lon" not in data.coords:
        raise GridcastError("A box needs latitudes and longitudes, and there are none. Remove it.")
    west, east, south, north = _edges(box)
    lat, lon = data["lat"].to_numpy(), _counted_from(data["lon"].to_numpy(), west)
    inside = _between(lat, south, north) & _between(lon, west, east)
    if not inside.any():
        raise _outside(data, box)
    return data.isel(place=inside) if "place" in data.dims else data


def box_mean(data: xr.DataArray, box: Box | None = None) -> xr.DataArray:
    """The mean over a box of the cells that have a value, weighted by their area.

    A month that lacks over a twentieth of the usual area is missing: the mean of the rest would
    pass for an anomaly.

    Example:
        >>> gridcast.box_mean(sst, (190, 240, -5, 5))  # Niño 3.4
    """
    data = cut_box(data, box)
    if "place" in data.dims:
        weights = data.coords.get("area", xr.ones_like(data["place"], dtype=float))
    elif "lat" in data.dims:
        heights = np.diff(np.sin(np.deg2rad(cell_edges(data["lat"].to_numpy()).clip(-90, 90))))
        widths = np.diff(cell_edges(data["lon"].to_numpy()))
        weights = xr.DataArray(np.outer(heights, widths), dims=("lat", "lon"))
    else:
        return data
    mean = data.weighted(weights).mean(weights.dims, keep_attrs=True).rename(data.name)
    if (axis := next((dim for dim in ("time", "issue") if dim in mean.dims), None)) is None:
        return mean
    cover = data.weighted(weights).sum_of_weights(weights.dims).fillna(0)
    is_thin = xr.apply_ufunc(
        thin_months,
        cover.chunk({axis: -1}) if cover.chunks else cover,
        input_core_dims=[[axis]],
        output_core_dims=[[axis]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[bool],
    )
    return mean.where(~is_thin)


def thin_months(cover: Array) -> Array:
    """Which months cover clearly less than four in five of the sixty before them did."""
    held = pd.Series(cover[cover > 0])
    is_thin = np.zeros(len(cover), bool)
    is_thin[cover > 0] = held < _LEAST_COVER * held.rolling(60, 1).quantile(0.2).shift()
    return is_thin


def cell_edges(centres: Array, lone_width: float = 1.0) -> Array:
    """The edges of cells with these ascending centres: half-way between neighbours."""
    centres = centres.astype(np.float64)
    if centres.size == 1:
        return centres + np.array([-0.5, 0.5]) * lone_width
    middles = (centres[1:] + centres[:-1]) / 2
    return np.r_[2 * centres[0] - middles[0], middles, 2 * centres[-1] - middles[-1]]


def _cut_grid(data: xr.DataArray, box: Box | None) -> xr.DataArray:
    lat, lon = data["lat"].to_numpy(), data["lon"].to_numpy()
    rows = np.argsort(lat, kind="stable")
    if box is None:
        lon = _counted_from(lon, _western_end(lon))
        columns = _ascending(lon)
    else:
        west, east, south, north = _edges(box)
        rows = rows[_covering(lat[rows], south, north)]
        # Count from the far side of the globe, so that the box's neighbours stay next to it.
        lon = _counted_from(lon, min(west, (west + east) / 2 - 180))
        columns = _ascending(lon)
        columns = columns[_covering(lon[columns], west, east)]
        if not rows.size or not columns.size:
            raise _outside(data, box)
    cut = data.isel(lat=as_slice(rows), lon=as_slice(columns))
    return cut.assign_coords(lon=("lon", lon[columns], data["lon"].attrs))


def _edges(box: Box) -> tuple[float, float, float, float]:
    if len(box) != 4 or not -90 <= box[2] <= box[3] <= 90 or not np.all(np.abs(box) <= 720):
        raise GridcastError(
            f"{list(box)} is not a box. Write [west, east, south, north] in degrees, "
            "with south below north."
        )
    west, east, south, north = map(float, box)
    return west, east if east >= west else west + (east - west) % 360, south, north


def _counted_from(lon: Array, west: float) -> Array:
    turns = np.floor((lon.astype(np.float64) - west + _SLACK) / 360)
    return (lon - 360 * turns).astype(np.result_type(lon, np.int16))


def _western_end(lon: Array) -> float:
    """The longitude just east of the widest hole in the grid."""
    ordered = np.sort(lon).astype(np.float64)
    holes = np.diff(ordered, prepend=ordered[-1] - 360)
    if holes.max() <= 1.5 * max(holes[0], np.median(holes)):
        return float(ordered[0])
    end = float(ordered[holes.argmax()])
    return end - 360 if end > 180 else end


def _ascending(lon: Array) -> Array:
    """Positions in order, without the repeat that grids from 0 to 360 inclusive have."""
    order = np.argsort(lon, kind="stable")
    return order[np.diff(lon[order], prepend=-np.inf) > _SLACK]


def _between(values: Array, low: float, high: float) -> Array:
    return (values >= low - _SLACK) & (values <= high + _SLACK)


def _covering(centres: Array, low: float, high: float) -> Array:
    inside = np.flatnonzero(_between(centres, low, high))
    if inside.size or centres.size == 1:
        return inside
    distance = np.abs(centres - (low + high) / 2)
    nearest = np.array([distance.argmin()])
    return nearest[distance[nearest] <= (np.median(np.diff(centres)) + high - low) / 2]


def as_slice(positions: Array) -> slice | Array:
    """Slices keep dask's chunks and numpy's views, where a list of positions would not."""
    for step in (1, -1):
        if (np.diff(positions) == step).all():
            stop = int(positions[-1]) + step
            return slice(int(positions[0]), stop if stop >= 0 else None, step)
    return positions


def _outside(data: xr.DataArray, box: Box) -> GridcastError:
    lat, lon = data["lat"].to_numpy(), data["lon"].to_numpy()
    return GridcastError(
        f"The box {list(box)} holds none of the data, which covers longitudes "
        f"{np.nanmin(lon):g} to {np.nanmax(lon):g} and latitudes {np.nanmin(lat):g} to "
        f"{np.nanmax(lat):g}. Write the box as [west, east, south, north]."
    )

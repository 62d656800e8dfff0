"""Cloud-optimised GeoTIFF files of gridded fields."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import rasterio
import xarray as xr

from gridcast.conventions import Array
from gridcast.grid.zones import Axis, grid_axes
from gridcast.io.atomic import atomic

NODATA = -9999.0


def write_geotiff(field: xr.DataArray, path: Path, about: str, tags: Mapping[str, object]) -> Path:
    """Write one band in WGS 84, north up, with longitudes from -180 unless it crosses 180.

    A GeoTIFF's cells are even, so a Gaussian or other uneven axis takes the nearest cell.
    """
    lat, lon = grid_axes(field)
    (rows, south, height), (columns, west, width) = _even(lat, field["lat"]), _even(lon)
    if np.isclose(width * columns.size, 360) and west > -180 + width:
        beyond = int((west + width * (np.arange(columns.size) + 0.5) >= 180).sum())
        columns, west = np.roll(columns, beyond), west - beyond * width
    elif west + width / 2 >= 180:
        west -= 360
    values = (
        field.transpose("lat", "lon").to_numpy().astype(np.float32)[np.ix_(rows[::-1], columns)]
    )
    corner = rasterio.Affine(width, 0, west, 0, -height, south + height * rows.size)
    with (
        atomic(path) as partial,
        rasterio.open(
            partial, "w", driver="COG", width=columns.size, height=rows.size, count=1,
            dtype="float32", crs="EPSG:4326", transform=corner, nodata=NODATA,
            compress="deflate", predictor="yes", overview_resampling="nearest",
        ) as raster,
    ):  # fmt: skip
        raster.write(np.where(np.isnan(values), np.float32(NODATA), values), 1)
        raster.set_band_description(1, about)
        raster.update_tags(TIFFTAG_IMAGEDESCRIPTION=about, **tags)
    return path


def _even(axis: Axis, centres: xr.DataArray | None = None) -> tuple[Array, float, float]:
    """The cell under each even step, the first edge and the step."""
    edges = axis.edges.copy()
    if centres is not None and centres.size > 2:  # undo the clipping of edges at the poles
        edges[[0, -1]] = 2 * centres.to_numpy()[axis.order[[0, -1]]] - edges[[1, -2]]
    step = (edges[-1] - edges[0]) / axis.order.size
    middles = edges[0] + step * (np.arange(axis.order.size) + 0.5)
    return axis.order[np.searchsorted(edges, middles) - 1], float(edges[0]), float(step)

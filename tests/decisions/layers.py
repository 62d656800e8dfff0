"""Small maps, zones and files for the tests of decisions."""

import json

import numpy as np
import rasterio
import shapely
import xarray as xr
from rasterio.transform import from_origin

from gridcast.grid.shapes import Zones

# The grid of `weather` runs from 64.5 to 67.5 east, and from 24.5 to 26.5 north.
ZONES = Zones(
    ["west", "east", "village"],
    [
        shapely.box(64.5, 24.5, 66, 26.5),
        shapely.box(66, 24.5, 67.5, 26.5),
        shapely.box(65.1, 25.1, 65.2, 25.2),
    ],
    "synthetic",
)


def raster(values, west=64.5, south=24.5, step=0.5, **attrs):
    rows, columns = np.shape(values)
    lat, lon = (edge + step * (np.arange(n) + 0.5) for edge, n in ((south, rows), (west, columns)))
    return xr.DataArray(np.array(values, float), {"lat": lat, "lon": lon}, attrs=attrs)


def write_geotiff(path, values, west=64.5, north=26.5, step=0.5, crs=4326, nodata=-99999):
    height, width = np.shape(values)
    grid = {"crs": crs, "transform": from_origin(west, north, step, step), "nodata": nodata}
    with rasterio.open(path, "w", "GTiff", width, height, 1, dtype="float32", **grid) as file:
        file.write(np.array(values, "f4"), 1)
    return path


def write_zones(path):
    features = [
        {"properties": {"name": name}, "geometry": shape.__geo_interface__}
        for name, shape in zip(ZONES.names, ZONES.geometries, strict=True)
    ]
    path.write_text(json.dumps({"features": features}))
    return f'[region]\nzones = {{ path = "{path.name}", name = "name" }}\n'

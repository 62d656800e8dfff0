"""GeoTIFFs: a file for each step, or a band for each. Projected ones are warped on reading."""

import re
import warnings
from pathlib import Path
from typing import cast

import numpy as np
import rasterio
import rioxarray
import xarray as xr
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning
from rasterio.vrt import WarpedVRT

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.request import Request, choose_variable

_YEAR = r"(?<!\d)((?:1[89]|2[01])\d\d)"
_DATE = re.compile(rf"{_YEAR}[-_.mM]?(0[1-9]|1[0-2])(?:[-_.]?(0[1-9]|[12]\d|3[01]))?(?!\d)")
_PART_OF_MONTH = re.compile(rf"{_YEAR}[-_.]?(0[1-9]|1[0-2])[-_.](?:dk?|p)?([1-6])$")
_DAY_OF_YEAR = re.compile(rf"{_YEAR}[-_.]?(?:doy)?([0-3]\d\d)(?!\d)")


def read_geotiff(path: Path, request: Request) -> xr.DataArray:
    """The bands along `time`, dated by their descriptions or by the file's name."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with rasterio.open(path.resolve()) as file:
            data = _on_degrees(file, request)
            labels, units = file.descriptions, file.units[0] or file.tags().get("units")
            if _last_block_end(file) > path.stat().st_size:
                raise GridcastError("It is cut short. Download it again.")
    coords = {"lat": data["y"].to_numpy(), "lon": data["x"].to_numpy()}
    variable = data.rename(band="time", y="lat", x="lon").variable
    marks = {"units": units, "unprojected": data.attrs.get("unprojected")}
    data = xr.DataArray(variable, coords, name=request.variable or "value")
    data.attrs = {"plain": True} | {key: mark for key, mark in marks.items() if mark}
    if request.static:
        names = [label or str(band) for band, label in enumerate(labels, start=1)]
        return (
            data if len(names) == 1 else data[names.index(choose_variable(names, request, "band"))]
        )
    if len(labels) == 1 and not request.start and (part := _PART_OF_MONTH.search(path.stem)):
        # Whether parts are dekads or pentads shows only once all the files are named.
        month = stamps.stamp(int(part[1]), int(part[2]))
        return data.assign_coords(time=("time", [month], {"stamped": True, "part": int(part[3])}))
    if request.start or (times := _dates(labels, path.stem, request)) is None:
        return data
    return data.assign_coords(time=("time", times, {"stamped": True}))


def _on_degrees(file: rasterio.DatasetReader, request: Request) -> xr.DataArray:
    def opened(source: object) -> xr.DataArray:
        # Without a lock, each thread or process opens the file for itself.
        data = rioxarray.open_rasterio(source, mask_and_scale=True, cache=False, lock=False)
        return cast(xr.DataArray, data)

    if file.transform.is_identity or (file.crs is None and np.abs(file.bounds).max() > 361):
        raise GridcastError("It does not say where on Earth it lies. Give it a coordinate system.")
    if (file.crs is None or file.crs.is_geographic) and file.transform.is_rectilinear:
        return opened(file.name)
    request.note("the projected grid is averaged onto latitudes and longitudes.")
    # Corners that the projection does not reach must be missing, not zero.
    with WarpedVRT(
        file, crs="EPSG:4326", resampling=Resampling.average, dtype="float32", nodata=np.nan
    ) as warped:
        return opened(warped).assign_attrs(unprojected="yes")


def _last_block_end(file: rasterio.DatasetReader) -> int:
    rows, columns = file.block_shapes[-1]
    block = f"{(file.width - 1) // columns}_{(file.height - 1) // rows}"
    items = (f"BLOCK_OFFSET_{block}", f"BLOCK_SIZE_{block}")
    return sum(int(file.get_tag_item(item, "TIFF", bidx=file.count) or 0) for item in items)


def _dates(labels: tuple[str | None, ...], stem: str, request: Request) -> Array | None:
    for texts in (labels, (stem,)):
        found = [_DATE.findall(text or "") for text in texts]
        if all(found) and len(found) == len(labels):
            return np.array([stamps.stamp(*(int(p or 1) for p in dates[0])) for dates in found])
    if len(labels) == 1 and (day := _DAY_OF_YEAR.search(stem)):
        return stamps.counted_from(f"{day[1]}-01-01", np.array([int(day[2]) - 1]))
    years = re.findall(rf"{_YEAR}(?!\d)", stem)
    if len(years) == 1 and len(labels) == 12:
        request.note("the 12 bands are taken as January to December of the year in the name.")
        return stamps.stamp(int(years[0]), np.arange(1, 13))
    if len(years) == 1 and len(labels) == 1 and request.season:
        return np.array([stamps.stamp(int(years[0]), request.season.last)])
    return None

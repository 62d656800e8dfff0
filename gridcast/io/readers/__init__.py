"""The formats that `open_data` reads. A new one is a module and an entry in FORMATS.

A reader takes a path and the request, and returns one variable with the file's own axes and units.
Its `attrs["about"]` is whatever the file says of its origin, by which providers are known.
"""

import pkgutil
import re
from pathlib import Path

import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io.request import Request

FORMATS = {
    rb"CDF[\x01\x02\x05]|\x89HDF": "netcdf:read_netcdf",
    rb"GRIB": "grib:read_grib",
    rb"II[*+]\x00|MM\x00[*+]": "geotiff:read_geotiff",
    rb"PK\x03\x04": "tables:read_workbook",
    rb"\W*(xmlns:|cpt:)": "cpt:read_cpt",
    rb"\W*\d{4}[ \t]+\d{4}\s*[\r\n]\s*\d{4}\s": "tables:read_psl",
    rb"": "tables:read_delimited",
}
"""How a file begins, and its reader. Names mislead: `.dat` and `.nc` are put on anything."""


def read_file(path: Path, request: Request) -> xr.DataArray:
    """Read a file, or a Zarr folder, with the reader for its format."""
    if path.is_dir():
        if not any((path / name).exists() for name in ("zarr.json", ".zgroup")):
            raise GridcastError(f"It is a folder. Name its files, as in '{path / '*.nc'}'.")
        reader = "netcdf:read_zarr"
    else:
        with path.open("rb") as file:
            start = file.read(256)
        if not start:
            raise GridcastError("It is empty. Download or save it again.")
        if re.match(rb"\W*<(!doctype|html|\?xml)", start, re.IGNORECASE):
            raise GridcastError("It is a web page, not data. Download the file itself again.")
        reader = next(name for begins, name in FORMATS.items() if re.match(begins, start))
    if request.columns and not reader.endswith(("workbook", "delimited")):
        raise GridcastError("`columns` is for tables, and this is none. Leave it out.")
    data = pkgutil.resolve_name(f"{__name__}.{reader}")(path, request)
    data.attrs["about"] = f"{path.name}\n{data.attrs.get('about', '')}"
    return data

"""An index's fitted parameters as a Dataset, and as a NetCDF file."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.indices import fitting
from gridcast.indices.flags import FLAG_DTYPE, flag_attrs
from gridcast.io.atomic import atomic

FORMAT_VERSION = 1

_ROWS = ("flag", "years", "family", "zero_share")  # in the order of fitting's rows
_ATTRS = ("format_version", "index", "scale", "distribution", "calibration")
MONTHS = xr.Coordinates(
    {"month": ("month", np.arange(1, 13), {"long_name": "window's last month"})}
)


def as_parameters(fit: xr.DataArray, attrs: dict[str, Any]) -> xr.Dataset:
    """A fit (row, month, <space>) with a name for each row."""
    rows, dims = fit.data, fit.dims[1:]
    family = {
        "long_name": "fitted distribution",
        "flag_values": np.arange(len(fitting.FAMILIES), dtype=np.int8),
        "flag_meanings": " ".join(fitting.FAMILIES),
    }
    variables = {
        "flag": (dims, rows[fitting.FLAG].astype(FLAG_DTYPE), flag_attrs()),
        "years": (dims, rows[fitting.YEARS].astype(np.int16), {"long_name": "windows fitted"}),
        "family": (dims, rows[fitting.FAMILY].astype(np.int8), family),
        "zero_share": (dims, rows[fitting.ZERO_SHARE], {"long_name": "share of zero totals"}),
        "coefficients": (
            ("coefficient", *dims),
            rows[fitting.COEFFICIENTS :],
            {"long_name": "location, scale and shapes; or the sorted totals, if empirical"},
        ),
    }
    attrs = {"format_version": FORMAT_VERSION, **attrs}
    return xr.Dataset(variables, fit.coords, attrs).assign_coords(MONTHS)


def as_fit(parameters: xr.Dataset) -> xr.DataArray:
    """The parameters as one array (row, month, <space>)."""
    flag = parameters["flag"]
    rows = [parameters.variables[name].set_dims(("coefficient", *flag.dims)) for name in _ROWS]
    rows.append(parameters.variables["coefficients"].transpose("coefficient", *flag.dims))
    return xr.DataArray(xr.Variable.concat(rows, "coefficient"), flag.coords)


def check_parameters(
    parameters: xr.Dataset,
    name: str | None = None,
    scale: int | None = None,
    source: str = "The parameters",
) -> None:
    """Refuse anything but this version's parameters, of the index and scale that are asked for."""
    variables = {*_ROWS, "coefficients"}
    if not (
        isinstance(parameters, xr.Dataset)
        and set(_ATTRS) <= parameters.attrs.keys()
        and variables <= parameters.keys()
    ):
        raise GridcastError(f"{source} did not come from gridcast.fit_index. Fit the index again.")
    attrs = parameters.attrs
    if attrs["format_version"] != FORMAT_VERSION:
        raise GridcastError(
            f"{source} have format version {attrs['format_version']}, but this gridcast reads "
            f"version {FORMAT_VERSION}. Upgrade gridcast, or fit the index again."
        )
    if name not in (None, attrs["index"]):
        raise GridcastError(
            f"{source} were fitted for {attrs['index'].upper()}, not {str(name).upper()}. "
            "Fit this index first."
        )
    if scale not in (None, attrs["scale"]):
        raise GridcastError(
            f"{source} were fitted at scale {attrs['scale']} and cannot be applied at scale "
            f"{scale}. Pass scale={attrs['scale']}, or fit again at scale {scale}."
        )
    if "month" not in parameters.dims or parameters["month"].values.tolist() != [*range(1, 13)]:
        raise GridcastError(f"{source} lack some calendar months. Keep all twelve, in order.")


def save_parameters(parameters: xr.Dataset, path: str | Path) -> None:
    """Write what `fit_index` returned to a NetCDF file, with its index, scale, method and years."""
    check_parameters(parameters)
    try:
        with atomic(Path(path).expanduser()) as partial:
            parameters.drop_encoding().to_netcdf(partial, engine="netcdf4")
    except OSError as error:
        raise GridcastError(
            f"{path}: cannot be written ({error.strerror}). Choose another path."
        ) from error


def load_parameters(path: str | Path, scale: int | None = None) -> xr.Dataset:
    """Read what `save_parameters` wrote. If `scale` is given, the file must have that scale."""
    try:
        parameters = xr.load_dataset(Path(path).expanduser(), engine="netcdf4")
    except OSError as error:
        raise GridcastError(
            f"{path}: cannot be read ({error.strerror}). Give a file that save_parameters wrote."
        ) from error
    check_parameters(parameters, scale=scale, source=f"{path}: these parameters")
    return parameters

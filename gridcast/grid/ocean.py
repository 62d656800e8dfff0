"""Climate indices as plain box means, so that nothing in them is fitted over years."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.grid.boxes import Box, box_mean, cell_edges

OCEAN_INDICES: dict[str, tuple[Box | None, ...]] = {
    "nino34": ((190, 240, -5, 5),),
    "dmi": ((50, 70, -10, 10), (90, 110, -10, 0)),
    "wpg": ((160, 210, -5, 5), (130, 150, 0, 10)),  # the boxes of Hoell and Funk (2013)
}
"""Each index's box of sea surface temperature, and the box whose mean is subtracted."""

_LEAST_COVER = 0.5


def box_difference(fields: Sequence[tuple[xr.DataArray, Box | None]]) -> xr.DataArray:
    """The mean of a field that was cut to its box, less that of a second if there is one."""
    means = []
    for field, box in fields:
        if box and "lat" in field.dims and _cover(field, box) < _LEAST_COVER:
            raise GridcastError(
                f"The field covers less than half of the box {list(box)}. Use a wider field."
            )
        means.append(box_mean(field))
    difference = means[0] - means[1] if len(means) > 1 else means[0]
    return difference.assign_attrs(fields[0][0].attrs)


def _cover(field: xr.DataArray, box: Box) -> float:
    west, east, south, north = box
    sides = {"lon": (east - west) % 360 or 360, "lat": north - south}
    spans = [
        np.ptp(cell_edges(field[axis].to_numpy(), side)) / side for axis, side in sides.items()
    ]
    return float(np.prod(np.minimum(spans, 1)))

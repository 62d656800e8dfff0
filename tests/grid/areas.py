import xarray as xr

from gridcast.grid.shapes import Zones
from gridcast.grid.zones import zone_weights


def sphere_area(geometry):
    """A shape's km2, as the sum of its parts in the four quarters of the globe."""
    globe = xr.DataArray(0, [("lat", [-45, 45]), ("lon", [-90, 90])])
    return zone_weights(globe, zones=Zones(["shape"], [geometry], "")).matrix[[1]].sum()

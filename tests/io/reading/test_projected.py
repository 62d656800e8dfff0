"""Rotated and projected grids. Each field is its cells' own latitude plus their longitude."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from gridcast.errors import GridcastError
from gridcast.io import record
from gridcast.io.open import open_data, open_static

TIME = pd.date_range("2001-01-01", periods=3, freq="MS")
ROTATED = {
    "grid_mapping_name": "rotated_latitude_longitude",
    "grid_north_pole_latitude": 60.0,
    "grid_north_pole_longitude": -110.0,
}
LAMBERT = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [25.0, 60.0],
    "longitude_of_central_meridian": 60.0,
    "latitude_of_projection_origin": 30.0,
}
GRIDS = {
    "rotated": (ROTATED, ("rlat", "rlon"), "degrees", 0.1, 1),
    "metres": (LAMBERT, ("y", "x"), "m", 11_000, 1),
    "km": (LAMBERT, ("y", "x"), "km", 11, 1000),
    "date line": (LAMBERT | {"longitude_of_central_meridian": 179.0}, ("y", "x"), "km", 11, 1000),
}


def projected(kind, mapping=True, degrees=True):
    crs, dims, units, step, scale = GRIDS[kind]
    y, x = np.arange(-10, 10.0) * step, np.arange(-5, 25.0) * step
    to_degrees = pyproj.Transformer.from_crs(pyproj.CRS.from_cf(crs), 4326, always_xy=True)
    lon, lat = to_degrees.transform(*np.meshgrid(x * scale, y * scale))
    axes = {dim: (dim, at, {"units": units}) for dim, at in zip(dims, (y, x), strict=True)}
    values = np.tile(lat + lon % 360, (3, 1, 1))
    file = xr.Dataset({"pr": (("time", *dims), values, {"units": "mm"})}, {"time": TIME, **axes})
    if mapping:
        file["crs"], file["pr"].attrs["grid_mapping"] = ((), 0, crs), "crs"
    return file.assign_coords(lat=(dims, lat), lon=(dims, lon)) if degrees else file


def assert_in_place(data):
    assert data.dims[-2:] == ("lat", "lon")
    error = abs(data - data.lat - data.lon % 360).values
    assert np.nanmax(error) < 0.15 and np.nanmean(error) < 0.03
    assert 540 < np.isfinite(error).sum() / len(np.atleast_1d(data.coords.get("time", 0))) < 720


@pytest.mark.parametrize("kind", GRIDS)
@pytest.mark.parametrize("given", [{"mapping": False}, {"degrees": False}, {}], ids=str)
def test_cells_land_where_they_belong_in_any_box(saved, kind, given, monkeypatch):
    path = saved(projected(kind, **given))
    whole = open_data(path, quantity="precipitation")
    assert_in_place(whole)
    monkeypatch.setattr(record, "SAMPLE_VALUES", 100)
    box = (*whole.lon.values[[8, 14]], *whole.lat.values[[5, 9]])
    assert_allclose(open_data(path, quantity="precipitation", box=box), whole[:, 5:10, 8:15])


def test_wrf_and_a_fixed_map(saved):
    file = projected("km", mapping=False).drop_vars(["y", "x", "time"])
    file = file.rename(y="south_north", x="west_east", time="Time", lat="XLAT", lon="XLONG")
    file = file.assign_coords({name: file[name].expand_dims(Time=3) for name in ("XLAT", "XLONG")})
    file["Times"] = "Time", TIME.strftime("%Y-%m-%d_%H:%M:%S").to_numpy("S19")
    opened = open_data(saved(file))
    assert_in_place(opened)
    assert (opened.time == TIME).all()
    with pytest.raises(GridcastError, match="since the run began"):
        open_data(saved(file.rename(pr="RAINNC")), quantity="precipitation")
    assert_in_place(open_static(saved(projected("rotated").isel(time=0, drop=True))))


@pytest.mark.parametrize(
    ("kind", "cause"), [("km", "in km"), ("metres", "in m"), ("rotated", "rot")]
)
def test_axes_with_no_projection_are_refused(saved, kind, cause):
    with pytest.raises(GridcastError, match=f"axes are {cause}.* no projection"):
        open_data(saved(projected(kind, mapping=False, degrees=False)))


def test_files_of_different_grids_and_a_box_elsewhere_are_refused(saved):
    first, second = (
        projected(kind, mapping=False).drop_vars(["y", "x"]) for kind in ("km", "date line")
    )
    with pytest.raises(GridcastError, match="differ in their"):
        open_data([saved(first.isel(time=[0])), saved(second.isel(time=[1]))])
    with pytest.raises(GridcastError, match="holds none of the data"):
        open_data(saved(first), box=(0, 10, 0, 10))


def test_a_mapping_that_regridding_left_behind_is_ignored(grid, saved):
    file = grid().assign_attrs(grid_mapping="pole").to_dataset().assign(pole=((), 0, ROTATED))
    xr.testing.assert_equal(open_data(saved(file)), grid())


def test_stations_are_placed_by_degrees_and_not_by_metres(grid, saved):
    data = grid().isel(lon=0, drop=True).drop_vars("lat").rename(lat="station")
    at = {"lat": [1.0, 2, 3], "lon": [4.0, 5, 6], "y": [1e5, 2e5, 3e5], "x": [4e5, 5e5, 6e5]}
    opened = open_data(saved(data.assign_coords({key: ("station", at[key]) for key in at})))
    assert opened.lat.values.tolist() == at["lat"]

import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gridcast.errors import GridcastError
from gridcast.grid.boxes import box_mean
from gridcast.grid.regrid import regrid


def field(step, west=0, east=360, south=-90, north=90):
    lat, lon = np.arange(south + step / 2, north, step), np.arange(west + step / 2, east, step)
    values = np.random.default_rng(0).gamma(1, 50, (3, lat.size, lon.size))
    coords = {
        "time": np.arange("2000-01", "2000-04", dtype="datetime64[M]").astype("datetime64[ns]"),
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    return xr.DataArray(values, coords, name="pr", attrs={"units": "mm"})


STEPS = st.sampled_from([4, 5, 6, 9, 15, 30])


@given(STEPS, STEPS, st.sampled_from([0, -180, -7]))
def test_conservative_regridding_keeps_the_global_mean(source, target, west):
    data = field(source)
    result = regrid(data, field(target, west, west + 360), conservative=True)
    assert_allclose(box_mean(result), box_mean(data))


@pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")
def test_conservative_regridding_matches_cdo(tmp_path):
    data, like = field(2.5), field(4, -20, 40, 20, 60)
    data[:, 50:52, :3] = np.nan
    data.to_netcdf(tmp_path / "in.nc", encoding={"pr": {"_FillValue": -999.0}})
    like.to_netcdf(tmp_path / "like.nc")
    subprocess.run(["cdo", "-s", "remapcon,like.nc", "in.nc", "out.nc"], cwd=tmp_path, check=True)
    assert_allclose(regrid(data, like, True), xr.load_dataarray(tmp_path / "out.nc"), rtol=1e-6)


def test_bilinear_matches_scipy_on_a_grid_and_at_places():
    data, like = field(5), field(1, 60, 80, 20, 40).isel(lat=slice(None, None, -1))
    assert_allclose(regrid(data, like), data.interp(lat=like.lat, lon=like.lon))
    places = xr.Dataset(coords={"lat": ("place", [31.5, -8]), "lon": ("place", [74.3, 115])})
    assert_allclose(regrid(data, places), data.interp(lat=places.lat, lon=places.lon))
    nearest = data.sel(lat=[32.5], lon=[72.5]).values.ravel()
    assert_array_equal(regrid(data, places, conservative=True)[:, 0], nearest)


@pytest.mark.parametrize("conservative", [True, False])
def test_the_same_grid_is_unchanged_and_missing_is_never_zero(conservative):
    data = field(2, 60, 80, 20, 40)
    data[0, 4, 4] = np.nan
    result = regrid(data, field(2, 50, 80, 20, 40), conservative)
    assert np.isnan(result.values[..., :5]).all()
    assert_allclose(result[..., 5:], data)
    assert result.attrs == data.attrs


@pytest.mark.parametrize("conservative", [True, False])
def test_chunks_change_nothing(conservative, no_compute):
    data, like = field(5), field(3, -30, 30)
    with no_compute():
        lazy = regrid(data.chunk(time=1, lat=7, lon=20).T, like, conservative)
    assert len(lazy.chunksizes["lat"]) > 1
    assert_allclose(lazy, regrid(data, like, conservative))


def test_places_are_matched_by_name():
    data = xr.DataArray([1.0, 2], {"place": ["a", "b"]})
    assert_array_equal(regrid(data, xr.Dataset(coords={"place": ["b", "c"]})), [2, np.nan])


def test_regions_that_do_not_overlap():
    with pytest.raises(GridcastError, match="does not overlap"):
        regrid(field(2, 0, 20), field(2, 60, 80), True)

"""What other programs make of the files."""

import shutil
import subprocess

import numpy as np
import pytest
import rasterio
import xarray as xr

from gridcast.products.geotiff import NODATA, write_geotiff

HEADLINE = "probability_moderate_or_worse"


def sampled(path, field, turn=lambda lon: lon):
    lon, lat = (axis.ravel() for axis in np.meshgrid(field["lon"], field["lat"]))
    with rasterio.open(path) as raster:
        values = np.ravel(list(raster.sample(zip(turn(lon), lat, strict=True))))
    return values.reshape(field.sizes["lat"], -1)


@pytest.fixture
def forecast(demo_results, demo_run):
    return demo_results / demo_run["forecasts"][0]["file"]


def test_geotiffs_are_cloud_optimised_labelled_and_equal_to_the_forecast(demo_results, forecast):
    paths = list((demo_results / "maps").glob("*.tif"))
    assert len(paths) > 12
    for path in paths:
        with rasterio.open(path) as raster:
            assert (raster.crs.to_epsg(), raster.nodata) == (4326, NODATA)
            assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
            assert raster.tags()["synthetic"] == "yes"
            assert raster.descriptions[0].startswith("Synthetic data")
    fields = xr.load_dataset(forecast)
    wanted = fields[HEADLINE].where(fields["judged"] == 1, NODATA)
    path = demo_results / "maps" / f"{forecast.stem}-moderate_or_worse.tif"
    np.testing.assert_array_equal(sampled(path, wanted), wanted)


@pytest.mark.parametrize(
    ("lat", "lon", "start"),
    [
        (np.arange(90, -91, -30), np.arange(0, 360, 30), -195),
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(12)[0])), [290, 300], -180),
        ([-17, -16], [178, 179, -180, -179], 0),
        ([5], [10, 11], -180),
    ],
)
def test_any_grid_lands_in_place(tmp_path, lat, lon, start):
    values = np.arange(len(lat) * len(lon), dtype=float).reshape(len(lat), -1)
    field = xr.DataArray(values, {"lat": lat, "lon": lon})
    path = write_geotiff(field.T, tmp_path / "map.tif", "test", {})
    np.testing.assert_array_equal(sampled(path, field, lambda x: (x - start) % 360 + start), values)


def test_gdal_opens_the_forecast_file(forecast):
    field = xr.load_dataset(forecast)[HEADLINE]
    with rasterio.open(source := f"NETCDF:{forecast}:{HEADLINE}") as raster:
        assert raster.crs.to_epsg() == 4326
    np.testing.assert_array_equal(sampled(source, field), field)


def test_cdo_opens_the_forecast_file(forecast):
    cdo = shutil.which("cdo") or pytest.skip("cdo is not on PATH")
    command = [cdo, "-s", "output", "-fldmax", f"-selname,{HEADLINE}", forecast]
    largest = float(subprocess.run(command, capture_output=True, check=True).stdout)
    assert largest == pytest.approx(np.nanmax(xr.load_dataset(forecast)[HEADLINE]), rel=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_the_forecast_file_passes_the_cf_checker(forecast):
    checks = pytest.importorskip("compliance_checker.suite").CheckSuite()
    checks.load_all_available_checkers()
    with checks.load_dataset(str(forecast)) as dataset:
        groups, errors = checks.run_all(dataset, ["cf:1.8"])["cf:1.8"]
    assert groups and not errors
    assert [group.msgs for group in groups if group.value[0] < group.value[1]] == []

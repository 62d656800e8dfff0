"""GeoTIFF and GRIB."""

import pickle

import numpy as np
import pandas as pd
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer

from gridcast.errors import GridcastError
from gridcast.io.open import open_data, open_static

MAPS = np.arange(10, 82, dtype="float32").reshape(12, 2, 3)


def write_tiff(path, values, crs="EPSG:4326", corner=(70, 32), size=1, labels=None, **options):
    count, height, width = values.shape
    transform = rasterio.Affine(size, 0, corner[0], 0, -size, corner[1])
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, values.dtype, **options
    ) as file:
        if labels:
            file.descriptions = labels
        file.write(values)
    return path


def test_a_file_a_month_with_an_undeclared_fill(tmp_path):
    values = MAPS[:3].copy()
    values[1, 0, 0] = -9999
    for month in range(3):
        write_tiff(tmp_path / f"chirps-v3.0.2010.{month + 1:02d}.tif", values[month : month + 1])
    rain = pickle.loads(pickle.dumps(open_data(tmp_path / "*.tif", quantity="precipitation")))
    assert_array_equal(rain.time, pd.date_range("2010-01-01", periods=3, freq="MS"))
    assert (rain.lat.values.tolist(), rain.lon[0]) == ([30.5, 31.5], 70.5)
    assert_array_equal(rain, np.where(values < 0, np.nan, values)[:, ::-1])


def test_bands_are_dated_by_labels_the_year_or_start(tmp_path):
    labels = [f"2010{month:02d}01_precipitation" for month in range(1, 13)]
    expected = open_data(write_tiff(tmp_path / "labelled.tif", MAPS, labels=labels))
    assert expected.time[-1] == np.datetime64("2010-12-01")
    assert open_data(write_tiff(tmp_path / "rain_2010.tif", MAPS)).equals(expected)
    bare = write_tiff(tmp_path / "stack.tif", MAPS)
    with pytest.raises(GridcastError, match="12 steps have no dates"):
        open_data(bare)
    assert open_data(bare, start="2010-01").equals(expected)


@pytest.mark.parametrize("parts", [3, 6])
def test_dekads_and_pentads_are_numbered_within_their_month(tmp_path, parts):
    for n in range(11):
        write_tiff(
            tmp_path / f"chirps-v2.0.2001.{n // parts + 1:02d}.{n % parts + 1}.tif", MAPS[[n]]
        )
    rain = open_data(tmp_path / "*.tif", quantity="precipitation")
    assert_array_equal(rain[0], MAPS[:parts].sum(axis=0)[::-1])
    assert rain[-1].isnull().all()


def test_days_of_the_year_in_names(tmp_path):
    for day in range(1, 32):
        write_tiff(tmp_path / f"rain_2001{day:03d}.tif", MAPS[:1] / 10)
    assert open_data(tmp_path / "*.tif", quantity="precipitation")[0, -1, 0] == 31


@pytest.mark.parametrize(
    "name", ["3B-MO-GIS.MS.MRG.3IMERG.20210101-S000000-E235959.01.V07A", "TerraClimate_pet_202101"]
)
def test_scaled_integers_ask_for_their_scale(tmp_path, name):
    with pytest.raises(GridcastError, match=r"0\.1 mm"):
        open_data(write_tiff(tmp_path / f"{name}.tif", MAPS[:1]), quantity="pet")


def test_daily_bands(tmp_path):
    path = write_tiff(tmp_path / "days.tif", np.ones((59, 2, 2), "float32"))
    rain = open_data(path, quantity="precipitation", start="2001-01-01")
    assert rain[:, 0, 0].values.tolist() == [31, 28]


def test_a_projected_raster_lands_where_it_belongs(tmp_path):
    centres = np.arange(500, 60_000, 1000)
    x, y = np.meshgrid(200_000 + centres, 3_500_000 - centres)
    _, lat = Transformer.from_crs(32643, 4326, always_xy=True).transform(x, y)
    path = write_tiff(
        tmp_path / "utm_2010-01.tif", lat[None].astype("float32"), 32643, (2e5, 3.5e6), 1000
    )
    opened = pickle.loads(pickle.dumps(open_data(path)))[0].compute()
    assert np.nanmax(abs(opened - opened.lat).values) < 0.01
    assert np.isnan(opened.values).any() and np.nanmin(opened.values) > 30


def test_a_static_raster(tmp_path):
    path = write_tiff(tmp_path / "crops.tif", MAPS[:1].astype("uint8"), nodata=10)
    assert_array_equal(open_static(path, box=(70, 72, 30, 32)), [[13, 14], [np.nan, 11]])


def test_a_truncated_geotiff(tmp_path):
    path = write_tiff(tmp_path / "2010.01.tif", np.ones((1, 200, 200), "float32"))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(GridcastError, match="cut short"):
        open_data(path)


def message(date, values, **keys):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    grid = {
        "Ni": 3, "Nj": 2, "iDirectionIncrementInDegrees": 120, "jDirectionIncrementInDegrees": 10,
        "latitudeOfFirstGridPointInDegrees": 10, "latitudeOfLastGridPointInDegrees": 0,
        "longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 240,
    }  # fmt: skip
    usual = {"dataDate": date, "dataTime": 0, "level": 850, "bitmapPresent": 1, "bitsPerValue": 16}
    for key, value in {**grid, **usual, **keys}.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999).ravel().astype(float))
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return encoded


def test_grib_months_in_one_file_or_many(tmp_path):
    values = MAPS[:2] + 260
    values[0, 0, 0] = np.nan
    mean = {"productDefinitionTemplateNumber": 8, "stepType": "avg"}
    parts = [
        message(20100201, values[1], **mean, endStep=28 * 24),
        message(20100101, values[0], **mean, endStep=31 * 24),
    ]
    for name, content in {"a.grb": parts[0], "b.grb": parts[1], "all": b"".join(parts)}.items():
        (tmp_path / name).write_bytes(content)
    opened = pickle.loads(pickle.dumps(open_data(tmp_path / "*.grb", quantity="temperature")))
    assert_array_equal(opened.time, pd.to_datetime(["2010-01-01", "2010-02-01"]))
    assert_allclose(opened, values[:, ::-1] - 273.15, atol=1e-3)
    assert open_data(tmp_path / "all", quantity="temperature", level=850).equals(opened)
    (tmp_path / "all").write_bytes(b"".join(parts)[:-9])
    with pytest.raises(GridcastError, match="cut short"):
        open_data(tmp_path / "all")


def test_grib_fields_and_levels(tmp_path):
    fields = [("t", 850), ("u", 850), ("u", 200)]
    path = tmp_path / "pgb.grb"
    path.write_bytes(
        b"".join(
            message(20100101, MAPS[n], shortName=name, level=level)
            for n, (name, level) in enumerate(fields)
        )
    )
    with pytest.raises(GridcastError, match="several fields: t, u"):
        open_data(path)
    wind = open_data(path, "UGRD", level=200, box=(-130, 10, 5, 15))
    assert_allclose(wind[0, 0], MAPS[2, 0, [2, 0]])


def test_grib_forecasts(tmp_path):
    path = tmp_path / "seas5.grib"
    keys = {"productDefinitionTemplateNumber": 1}
    path.write_bytes(
        b"".join(
            message(20100501, MAPS[2 * lead + member], **keys, number=member, step=24 * days)
            for lead, days in enumerate((31, 61, 92))
            for member in (0, 1)
        )
    )
    opened = open_data(path)
    assert opened.dims == ("issue", "lead", "member", "lat", "lon")
    assert_allclose(opened.sel(issue="2010-05-01", lead=2, member=1), MAPS[5, ::-1])


def test_era5_land_in_grib(tmp_path):
    total = {"productDefinitionTemplateNumber": 8, "centre": "ecmf", "paramId": 228228}
    days = [
        message(20100100 + day, MAPS[0] / 10, **total, startStep=0, endStep=24)
        for day in range(1, 32)
    ]
    (tmp_path / "days.grib").write_bytes(b"".join(days))
    rain = open_data(tmp_path / "days.grib", quantity="precipitation")
    assert_allclose(rain[0], MAPS[0, ::-1] * 3.1, rtol=1e-3)


def test_a_rotated_grid_in_grib(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("rotated_ll_pl_grib2")
    eccodes.codes_set(handle, "latitudeOfSouthernPoleInDegrees", -80)
    eccodes.codes_set(handle, "bitsPerValue", 16)
    eccodes.codes_set_values(handle, eccodes.codes_get_array(handle, "latitudes"))
    (tmp_path / "rotated.grib").write_bytes(eccodes.codes_get_message(handle))
    eccodes.codes_release(handle)
    opened = open_data(tmp_path / "rotated.grib")[0]
    assert np.nanmean(abs(opened - opened.lat).values) < 0.5


def test_grib_fields_that_share_a_message(tmp_path):
    u, v = (message(20100101, MAPS[n], shortName=name) for n, name in enumerate("uv"))
    at = 16
    while v[at + 4] != 4:  # the second field repeats the sections from its product's on
        at += int.from_bytes(v[at : at + 4])
    body = u[16:-4] + v[at:]
    (tmp_path / "winds.grb").write_bytes(u[:8] + (16 + len(body)).to_bytes(8) + body)
    assert_allclose(open_data(tmp_path / "winds.grb", "VGRD")[0], MAPS[1, ::-1])

"""Fitting once and applying later."""

import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridcast
from gridcast import GridcastError

YEARS = (1981, 2010)


def test_saved_parameters_score_a_few_new_months(weather, name, tmp_path):
    parameters = gridcast.fit_index(weather.isel(time=slice(360)), name, 3)
    gridcast.save_parameters(parameters, tmp_path / "fit.nc")
    loaded = gridcast.load_parameters(tmp_path / "fit.nc")
    xr.testing.assert_identical(loaded, parameters)
    assert loaded.attrs["format_version"] == 1
    whole = gridcast.apply_index(weather, gridcast.fit_index(weather, name, 3, YEARS))
    recent = gridcast.apply_index(weather.isel(time=slice(-4, None)), loaded)
    xr.testing.assert_allclose(recent[2:], whole[-2:])
    assert recent.attrs["calibration"] == list(YEARS)


def test_parameters_serve_part_of_their_grid(weather):
    parameters = gridcast.fit_index(weather, "spei", 3, distribution="empirical")
    whole = gridcast.apply_index(weather, parameters)
    for part in ({"lat": [2, 0]}, {"lat": 1, "lon": 2}):
        assert_allclose(gridcast.apply_index(weather.isel(part), parameters), whole.isel(part))
    with pytest.raises(GridcastError, match="differ along 'lat'"):
        gridcast.apply_index(weather, parameters.isel(lat=[0, 1]))
    with pytest.raises(GridcastError, match="vary along lat, lon"):
        gridcast.apply_index(weather["precipitation"].isel(lat=0, lon=0, drop=True), parameters)


def test_another_scale_or_index_is_refused(rain, tmp_path):
    parameters = gridcast.fit_index(rain, "spi", 3)
    gridcast.save_parameters(parameters, tmp_path / "fit.nc")
    assert_allclose(gridcast.spi(rain, 3, parameters=parameters), gridcast.spi(rain, 3))
    for call in (
        lambda: gridcast.spi(rain, 6, parameters=parameters),
        lambda: gridcast.apply_index(rain, parameters, scale=6),
        lambda: gridcast.load_parameters(tmp_path / "fit.nc", scale=6),
    ):
        with pytest.raises(GridcastError, match="at scale 3 and cannot be applied at scale 6"):
            call()
    with pytest.raises(GridcastError, match="for SPI, not EDI"):
        gridcast.edi(rain, 3, parameters=parameters)
    with pytest.raises(GridcastError, match="calibration"):
        gridcast.spi(rain, 3, YEARS, parameters=parameters)


def test_pet_is_estimated_as_it_was_fitted(weather, rain):
    warmth = weather["temperature"]
    parameters = gridcast.fit_index(weather, "spei", 3, YEARS)
    expected = gridcast.apply_index(weather, parameters)
    richer = weather.assign(tmin=warmth - 5, tmax=warmth + 8)
    xr.testing.assert_identical(gridcast.apply_index(richer, parameters), expected)
    demand = gridcast.pet(warmth, heat_index=parameters["heat_index"])
    assert_allclose(gridcast.spei(rain, demand, 3, parameters=parameters), expected)
    with pytest.raises(GridcastError, match="another heat index"):
        gridcast.spei(rain, gridcast.pet(warmth), 3, parameters=parameters)
    calm = (0 * rain).drop_attrs()
    windy = gridcast.fit_index(richer.assign(wind=calm + 3, humidity=calm + 50), "spei")
    with pytest.raises(GridcastError, match="Supply wind, humidity"):
        gridcast.apply_index(richer, windy)


def test_wrong_files_are_named(rain, tmp_path):
    rain.to_netcdf(tmp_path / "rain.nc")
    (tmp_path / "text.nc").write_text("rain")
    newer = gridcast.fit_index(rain, "spi").assign_attrs(format_version=2)
    newer.to_netcdf(tmp_path / "newer.nc")
    causes = {
        "rain": "fit_index",
        "text": "cannot be read",
        "absent": "No such",
        "newer": "version 2",
    }
    for stem, cause in causes.items():
        with pytest.raises(GridcastError, match=f"{stem}.nc.*{cause}"):
            gridcast.load_parameters(tmp_path / f"{stem}.nc")

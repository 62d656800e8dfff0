import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gridcast
from gridcast import GridcastError
from gridcast.indices.evapotranspiration import choose_pet_method
from gridcast.kernels import evaporation

METHODS = ["thornthwaite", "hargreaves", "hargreaves-rain", "penman-monteith"]


@pytest.fixture
def inputs(weather):
    warmth = weather["temperature"]
    ones = xr.ones_like(warmth).drop_attrs()
    return {
        **weather,
        "tmin": warmth - 6,
        "tmax": warmth + 6,
        "wind": 3 * ones,
        "humidity": 50 * ones,
        "sunshine": 8 * ones,
    }


def test_fao_56_examples_8_and_9():
    assert_allclose(evaporation.sun(np.array(-20.0), np.array(246)), (32.2, 11.7), atol=0.05)


def test_fao_56_example_17_bangkok_in_april(series):
    result = gridcast.pet(
        tmin=series([24.6, 25.6], "2001-03"),
        tmax=series([33.8, 34.8], "2001-03"),
        humidity=series([100 * 2.85 / 4.42] * 2, "2001-03"),
        wind=series([2, 2], "2001-03"),
        sunshine=series([8.5, 8.5], "2001-03"),
        lat=13.73,
        elevation=2,
    )
    assert float(result[1]) / 30 == pytest.approx(5.72, abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_thornthwaite_is_near_that_of_climate_indices(weather):
    from climate_indices import eto

    warmth = weather["temperature"][:, 1, 0]
    assert_allclose(
        gridcast.pet(warmth), eto.eto_thornthwaite(warmth.values.copy(), 30.0, 1981), rtol=0.01
    )


@pytest.mark.parametrize(("dtype", "calendar"), [("f8", "standard"), ("f4", "360_day")])
def test_thornthwaite_matches_its_formula_with_frost_gaps_and_months_in_any_order(dtype, calendar):
    random = np.random.default_rng(0)
    time = xr.date_range("1999-03", periods=70, freq="MS", calendar=calendar)
    values = random.normal([-9, 2, 12, 28], 5, (70, 4)).astype(dtype)
    values[random.random(values.shape) < 0.05] = np.nan
    coords = {"time": time, "lat": ("place", [80, -50, 30, 30])}
    warmth = xr.DataArray(values, coords, ("time", "place")).isel(time=random.permutation(70)[:66])

    dates, exact = warmth["time"].dt, warmth.astype(float)
    means = exact.where((dates.year >= 2000) & (dates.year <= 2003)).groupby("time.month").mean()
    heat = ((means.clip(0) / 5) ** 1.514).sum("month").clip(1)
    exponent = 6.75e-7 * heat**3 - 7.71e-5 * heat**2 + 0.01792 * heat + 0.49239
    leap = dates.days_in_year == 366
    usual = pd.to_datetime({"year": 2001 - leap.values, "month": dates.month.values, "day": 1}).dt
    middle = (usual.day_of_year + np.round(usual.days_in_month / 2 - 1)).to_numpy()
    daylight = evaporation.thornthwaite_daylight(warmth["lat"].values, middle[:, None])
    wanted = 16 * (10 * exact.clip(0) / heat) ** exponent * daylight / 12 * dates.days_in_month / 30
    found = gridcast.pet(warmth, calibration=(2000, 2003))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, wanted, rtol=1e-12 if dtype == "f8" else 1e-7)


def test_hargreaves_by_hand(series):
    low, high, rain = (series([value], "2001-09") for value in (10, 26, 100))
    top = 0.408 * 30 * evaporation.sun(np.array(-20.0), np.array(258))[0]
    assert_allclose(gridcast.pet(tmin=low, tmax=high, lat=-20), 0.0023 * top * 35.8 * 4)
    wet = gridcast.pet(tmin=low, tmax=high, precipitation=rain, lat=-20, method="hargreaves-rain")
    assert_allclose(wet, 0.0013 * top * 35 * 14.77**0.76)


@pytest.mark.parametrize(
    ("given", "method"),
    [
        ("temperature wind radiation", "thornthwaite"),
        ("temperature tmin tmax precipitation wind", "hargreaves"),
        ("tmin tmax sunshine", "penman-monteith"),
        ("tmin tmax wind humidity", "penman-monteith"),
        ("tmin tmax radiation pet", "supplied"),
    ],
)
def test_the_default_is_the_best_that_the_inputs_allow(given, method):
    assert choose_pet_method(given.split()) == method


@pytest.mark.parametrize("method", METHODS)
def test_no_method_looks_ahead(inputs, method):
    options = {"method": method, "calibration": (1981, 2000)}
    whole = gridcast.pet(**inputs, **options)
    assert whole.attrs["pet_method"] == method
    assert_array_equal(
        gridcast.pet(**{k: v[:300] for k, v in inputs.items()}, **options), whole[:300]
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", METHODS)
def test_poles_and_ice_give_sane_values_and_gaps_stay_gaps(inputs, method, no_compute):
    for name in ("temperature", "tmin", "tmax"):
        inputs[name] = inputs[name] - xr.DataArray([0, 26.5, 27, 60], dims="lon")
        inputs[name][7] = np.nan
    polar = {
        name: data.assign_coords(lat=[-90, 70, 90]).chunk(time=99) for name, data in inputs.items()
    }
    with no_compute():
        result = gridcast.pet(**polar, method=method)
    result = result.compute()
    assert result[7].isnull().all()
    assert (result.drop_isel(time=7) >= 0).all()
    assert np.nanmax(result) < 400


def test_wind_is_brought_down_to_two_metres(inputs):
    expected = gridcast.pet(**inputs | {"wind": inputs["wind"] * 0.748})
    assert_allclose(gridcast.pet(**inputs, wind_height=10), expected, rtol=1e-3)
    tall = inputs | {"wind": inputs["wind"].assign_coords(height=10.0)}
    assert_allclose(gridcast.pet(**tall), expected, rtol=1e-3)


def test_mistakes(weather):
    warmth = weather["temperature"]
    for call, message in (
        (lambda: gridcast.pet(warmth.drop_vars("lat")), "needs the latitude"),
        (lambda: gridcast.pet(warmth, lat=120), "between -90 and 90"),
        (lambda: gridcast.pet(warmth, method="Hargreaves"), "needs tmin and tmax"),
        (lambda: gridcast.pet(warmth, method="hargraves"), "Did you mean 'hargreaves'"),
        (lambda: gridcast.pet(warmth[:6]), "twelve calendar months"),
        (lambda: gridcast.pet(tmin=warmth + 5, tmax=warmth), "wrong way round"),
    ):
        with pytest.raises(GridcastError, match=message):
            call()

"""Deserts, mountains, gaps and mistakes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gridcast
from gridcast import Flag, GridcastError
from gridcast.indices.flags import count_flags, judged
from gridcast.indices.table import amount_at, index_flags, mask_doubtful
from gridcast.kernels.standardise import BOUND

YEARS = (1981, 2010)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def fitted(weather, name, scale=3, years=YEARS, **options):
    parameters = gridcast.fit_index(weather, name, scale, years, **options)
    return gridcast.apply_index(weather, parameters), index_flags(weather, parameters)


@pytest.mark.parametrize("distribution", [None, "pearson3", "empirical", "bic", "bic-monthly"])
def test_months_far_outside_the_calibration_range_reach_the_bound(rain, distribution):
    rain += 200
    rain[-2], rain[-1] = 1e6, 1e-3
    options = {"distribution": distribution}
    for index in (
        gridcast.spi(rain, 1, YEARS, **options),
        gridcast.spei(rain, 0 * rain + 250, 1, YEARS, **options),
    ):
        assert (index[-2] == BOUND).all()
        assert (index[-1] >= -BOUND).all()
        assert (index[-1] <= -2).all()
    assert (gridcast.edi(rain, 1, YEARS)[-2] == 10).all()


@pytest.mark.parametrize("years", [YEARS, None])
def test_three_rainless_months_where_rain_is_usual(weather, name, years):
    weather["precipitation"][-6:-3] = 0
    index = fitted(weather, name, years=years)[0][-4]
    assert np.isfinite(index).all()
    assert (index < 0).all()


def test_a_month_that_is_often_rainless_is_not_wet_and_cannot_show_drought(weather, rain):
    rain[: 24 * 12 : 12] = 0
    index, flags = fitted(weather, "spi", 1, None)
    assert_allclose(index[0], stats.norm.ppf(0.3), atol=1e-6)
    assert (flags[0] == Flag.TOO_DRY).all()
    assert not flags[1:].any()
    assert_array_equal(
        mask_doubtful(index, flags).isnull().any(["lat", "lon"]), index.time.dt.month == 1
    )


@pytest.mark.parametrize("name", ["spi", "edi", "spti"])
def test_a_month_that_never_has_rain_is_blank_with_a_reason(weather, rain, name):
    rain[5::12] = 0
    index, flags = fitted(weather, name, 1)
    assert index[5::12].isnull().all()
    assert index[6::12].notnull().all()
    assert (flags[5] == Flag.TOO_DRY | Flag.RAINLESS).all()
    assert fitted(weather, name, 3)[0][2:].notnull().all()


def test_a_rainless_season_has_a_spei_but_is_not_judged(weather, rain):
    rain[5::12] *= 1e-3
    index, flags = fitted(weather, "spei", 1)
    assert index.notnull().all()
    assert (flags[5] == Flag.RAINLESS).all()
    assert_array_equal(judged(flags).all(["lat", "lon"]), np.arange(12) != 5)


def test_a_cold_desert_month_without_rain_or_pet_is_not_judged(weather, rain):
    weather["temperature"][::12] = -8
    rain[::24] = 0
    assert (fitted(weather, "spei", 1)[1][0] == Flag.TOO_DRY).all()


@pytest.mark.parametrize("distribution", [None, "pearson3", "empirical", "bic"])
@pytest.mark.parametrize("name", ["spi", "spei"])
def test_a_failed_fit_is_flagged_and_leaves_other_cells_alone(weather, name, distribution):
    weather["pet"] = 0 * weather["precipitation"] + 10.3
    before, _ = fitted(weather, name, distribution=distribution)
    weather["precipitation"][:, 1, 1] = 33.3
    after, flags = fitted(weather, name, distribution=distribution)
    assert after[:, 1, 1].isnull().all()
    assert count_flags(flags[0]) == {"failed_fit": 1}
    after[:, 1, 1] = before[:, 1, 1]
    assert_array_equal(after, before)


def test_later_years_move_neither_parameters_nor_earlier_values(weather, name):
    weather["temperature"] = weather["temperature"] / 6
    changed = weather.where(weather.time.dt.year <= YEARS[1], weather * 10)
    parameters = gridcast.fit_index(weather, name, 6, YEARS)
    assert ("heat_index" in parameters) == (name == "spei")
    for other in (changed, weather.isel(time=slice(361))):
        xr.testing.assert_identical(gridcast.fit_index(other, name, 6, YEARS), parameters)
        assert_array_equal(fitted(other, name)[0][:360], fitted(weather, name)[0][:360])


def test_later_heat_moves_an_earlier_spei_only_by_request(weather, rain, caplog):
    warmth = weather["temperature"]
    hotter = warmth.copy(data=warmth + 5 * (warmth["time.year"] > YEARS[1]))
    one, other = (
        gridcast.spei(rain, gridcast.pet(heat, calibration=YEARS), 6, YEARS)
        for heat in (warmth, hotter)
    )
    assert_array_equal(one[:360], other[:360])

    assert not caplog.text
    leaky = gridcast.pet(hotter)
    saved = gridcast.fit_index(rain - gridcast.pet(warmth, calibration=YEARS), "spei", 6, YEARS)
    for call in (
        lambda: gridcast.spei(rain, leaky, 6, YEARS),
        lambda: gridcast.spei(rain, leaky, 6, parameters=saved),
        lambda: gridcast.fit_index(weather.assign(pet=leaky), "spei", 6, YEARS),
    ):
        caplog.clear()
        call()
        assert "calibration=(1981, 2010)" in caplog.text
    assert gridcast.spei(rain[:-14], leaky).notnull().any()  # the whole record, by request


def test_a_cell_frozen_all_year_has_no_pet_and_a_finite_spei(weather):
    weather["temperature"][:, 2, 3] -= 40
    assert (gridcast.pet(weather["temperature"])[:, 2, 3] == 0).all()
    index, flags = fitted(weather, "spei")
    assert index[2:].notnull().all()
    assert count_flags(flags[0]) == {"frozen": 1}
    assert not judged(flags)[:, 2, 3].any()
    own = weather.assign(pet=gridcast.pet(weather["temperature"])).drop_vars("temperature")
    assert_array_equal(fitted(own, "spei")[1], flags)


def test_spti_is_blank_at_minus_ten_and_below(weather):
    weather["temperature"][::12, 0, 0] = -10
    weather["temperature"][-12, 0, 1] = -15
    index, flags = fitted(weather, "spti", 2)
    assert index[13::12, 0, 0].isnull().all()
    assert index[2::12].notnull().all()
    assert flags[1, 0, 0] == Flag.NO_DATA | Flag.TOO_COLD
    assert flags[1, 0, 1] == Flag.TOO_COLD
    assert not flags[2].any()


def test_sea_short_and_gappy_cells(weather, rain, name):
    rain[:, 0, 0] = np.nan
    rain[:200, 0, 1] = np.nan
    rain[100, 0, 2] = np.nan
    rain[400, 0, 3] = np.nan
    index, flags = fitted(weather, name)
    assert_array_equal(
        flags[5, 0], [Flag.NO_DATA, Flag.TOO_FEW_YEARS | Flag.GAPS, Flag.GAPS, Flag.GAPS]
    )
    assert_array_equal(judged(flags)[5, 0], [False, False, True, True])
    assert index[:, 0, :2].isnull().all()
    assert np.flatnonzero(index[:, 0, 2].isnull()).tolist() == [0, 1, 100, 101, 102]


@pytest.mark.parametrize("value", [-999, -9.99, np.inf, 9.96921e36])
def test_fill_values_are_missing_and_never_drought(rain, value):
    expected = gridcast.spi(rain.where(rain.time != rain.time[50]), 3)
    rain[50] = value
    xr.testing.assert_allclose(gridcast.spi(rain, 3), expected)
    xr.testing.assert_allclose(gridcast.spi(rain.chunk(time=99), 3), expected)
    assert (rain[50] == value).all()


def test_rain_rounded_below_zero_is_no_rain(rain):
    rain[50] = 0
    expected = gridcast.spi(rain, 1)
    rain[50] = -1e-4
    assert_array_equal(gridcast.spi(rain, 1), expected)


def test_an_absent_month_blanks_every_window_over_it(rain):
    index = gridcast.spi(rain.drop_isel(time=100), 3)
    assert np.flatnonzero(index[:, 0, 0].isnull()).tolist() == [0, 1, 100, 101]
    assert_array_equal(
        index, gridcast.spi(rain.where(rain.time != rain.time[100]), 3).drop_isel(time=100)
    )


def test_seasonal_totals_leave_other_months_blank(rain):
    totals = rain.where(rain.time.dt.month == 9)[8:-3]
    index, flags = fitted(totals.to_dataset(), "spi", 1, None)
    assert_array_equal(index[::12], gridcast.spi(rain, 1)[8::12])
    assert_array_equal(flags[:, 0, 0], np.where(np.arange(12) == 8, 0, Flag.NO_DATA))
    assert amount_at(gridcast.fit_index(totals, "spi", 1), [-1], 8).isnull().all()


def test_twenty_years_are_enough_at_any_scale_to_48(rain):
    assert gridcast.spi(rain[5:245], 48)[47:].notnull().all()


@pytest.mark.parametrize(("units", "shift"), [("K", 0), ("degC", 273.15)])
def test_kelvin_and_celsius_mixed_up_are_refused(weather, units, shift):
    wrong = (weather["temperature"] + shift).assign_attrs(units=units)
    for data in (wrong, wrong.chunk(lat=1)):
        with pytest.raises(GridcastError, match=r"run from [\d.]+ to [\d.]+"):
            gridcast.pet(data).compute()


def test_february_has_its_true_length(series):
    rate = series(np.ones(480), units="mm/day")
    total = gridcast.effective_precipitation(rate, 1)["ep"]
    assert total.sel(time=["2000-02-01", "2001-02-01"]).values.tolist() == [29, 28]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: gridcast.spi(r[:36]), "Found 3 years .* at least 20"),
        (lambda r: gridcast.spi(r, 6, (2001, 2005)), "Found 5 years"),
        (lambda r: gridcast.spei(r, r[:36]), "Found 3 years"),
        (lambda r: gridcast.spi(r[:240], 72), "15 windows of 72"),
        (lambda r: gridcast.spi(r, 6, (1961, 2010)), "within the record, 1981-2020"),
        (lambda r: gridcast.spi(r, 6, 1991), "first and a last year"),
        (lambda r: gridcast.spi(r, 0), "from 1 to 72"),
        (lambda r: gridcast.spi(r, 2.5), "whole number"),
        (lambda r: gridcast.spi(r, distribution="gama"), "Did you mean 'gamma'"),
        (lambda r: gridcast.spei(r, r, distribution="gamma"), "no negative values"),
        (lambda r: gridcast.fit_index(r, "edi", distribution="gamma"), "z-score"),
        (lambda r: gridcast.fit_index(r, "spie"), "not a drought index"),
        (lambda r: gridcast.fit_index(r.to_dataset(), "spei"), "needs temperature"),
        (lambda r: gridcast.fit_index(r.to_dataset(), "spti"), "needs temperature"),
        (lambda r: gridcast.fit_index(r.to_dataset(name="pr"), "spi"), "named 'precipitation'"),
        (lambda r: gridcast.spi(r.values), "DataArray, not ndarray"),
        (lambda r: gridcast.spei(r, None), "needs pet"),
        (lambda r: gridcast.spi(r.rename(time="t")), "named 'time'"),
        (lambda r: gridcast.spi(r.drop_vars("time")), "does not hold dates"),
        (
            lambda r: gridcast.spi(r.assign_coords(time=r.time.shift(time=1).values)),
            "missing dates",
        ),
        (lambda r: gridcast.spi(r.assign_coords(time=pd.date_range("2000", periods=480))), "daily"),
        (lambda r: gridcast.spi(r.assign_attrs(units="furlongs")), "furlongs"),
        (lambda r: gridcast.spei(r[:240], r[240:]), "no month in common"),
        (lambda r: gridcast.spei(r, r.assign_coords(lon=r.lon + 1)), "differ along 'lon'"),
        (lambda r: gridcast.spei(r, r.rename(lon="x")), "same names"),
    ],
)
def test_mistakes_are_refused_before_anything_is_computed(rain, no_compute, call, message):
    with pytest.raises(GridcastError, match=message):
        call(rain)
    if "ndarray" not in message:
        with no_compute(), pytest.raises(GridcastError, match=message):
            call(rain.chunk())

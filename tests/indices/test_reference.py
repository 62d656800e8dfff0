"""Agreement with R's SPEI package, climate-indices and published tables."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridcast
from gridcast.kernels.standardise import BOUND

SCALES = (1, 3, 6, 12)
WICHITA = 37.6475


@pytest.fixture
def table(real_data):
    return lambda name: pd.read_csv(real_data / "reference" / f"{name}.csv")


@pytest.fixture
def wichita(table, series):
    return {name: series(values, "1980-01") for name, values in table("wichita_inputs").items()}


def assert_same_index(ours, theirs, tolerance=1e-5):
    assert_allclose(ours, np.clip(theirs, -BOUND, BOUND), atol=tolerance, rtol=0)


def spei_of_balance(balance, scale, years=None):
    return gridcast.apply_index(balance, gridcast.fit_index(balance, "spei", scale, years))


@pytest.mark.parametrize(("period", "years"), [("full", None), ("ref1980_2000", (1980, 2000))])
def test_wichita(table, wichita, period, years):
    rain, demand = wichita["PRCP"], gridcast.pet(wichita["TMED"], lat=WICHITA)
    assert_allclose(demand, table("wichita_pet")["thornthwaite"], atol=1e-6)
    for scale in SCALES:
        expected = table(f"wichita_spei_{period}")[f"spei_{scale}"]
        assert_same_index(gridcast.spei(rain, demand, scale, years), expected)
        # climate-indices gives a rainless window the top of its share, and gridcast the middle.
        wet = (rain.to_numpy() > 0) | (scale > 1)
        expected = table(f"wichita_spi_climate_indices_{period}")[f"spi_{scale}"]
        assert_same_index(gridcast.spi(rain, scale, years)[wet], expected[wet])


@pytest.mark.parametrize(("period", "years"), [("full", None), ("ref1900_1970", (1900, 1970))])
def test_eleven_climates(table, series, period, years):
    inputs, expected = table("balance_inputs").iloc[:, 2:], table(f"balance_spei_{period}")
    for scale in SCALES:
        theirs = expected.pivot(index=["year", "month"], columns="station", values=f"spei_{scale}")
        ours = spei_of_balance(series(inputs, "1900-01"), scale, years)
        assert_same_index(ours, theirs[inputs.columns])


def test_pyrenees_grid(table, series):
    grid = table("cruts4_spei12").pivot(index=["year", "month"], columns=["lat", "lon"])
    assert_same_index(spei_of_balance(series(grid["balance"], "1900-01"), 12), grid["spei_12"])


def test_log_logistic_parameters(table, series):
    ours = gridcast.fit_index(series(table("wichita_spei_full")["balance"], "1980-01"), "spei", 3)
    theirs = table("wichita_spei_params").query("reference == 'full' and scale == 3")
    assert_allclose(ours["coefficients"].T, theirs[["xi", "alpha", "kappa"]], rtol=1e-7)


def test_l_moment_spi_of_r_is_close(table, wichita):
    theirs = table("wichita_spi_r_full")["spi_6"]
    assert_same_index(gridcast.spi(wichita["PRCP"], 6), theirs, tolerance=0.3)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize(
    ("method", "column"), [("hargreaves", "hargreaves"), ("hargreaves-rain", "hargreaves_precip")]
)
def test_hargreaves(table, wichita, method, column, calendar):
    tmin, tmax, rain = (wichita[n].convert_calendar(calendar) for n in ("TMIN", "TMAX", "PRCP"))
    ours = gridcast.pet(tmin=tmin, tmax=tmax, precipitation=rain, lat=WICHITA, method=method)
    theirs = table("wichita_pet" if calendar == "standard" else "wichita_pet_noleap")[column]
    assert_allclose(ours, theirs, rtol=0.01)


def test_penman_monteith_at_wichita(table, wichita):
    ours = gridcast.pet(
        tmin=wichita["TMIN"],
        tmax=wichita["TMAX"],
        wind=wichita["AWND"],
        sunshine=wichita["TSUN"],
        elevation=402.6,
        lat=WICHITA,
    )
    theirs = table("wichita_pet")["penman_fao_sun"]
    assert (ours.isnull() == theirs.isna().to_numpy()).all()
    # R takes the soil's heat from the following month, which a forecast cannot know.
    assert abs(ours.to_numpy() - theirs).median() < 1.5
    assert np.nansum(ours) == pytest.approx(theirs.sum(), rel=0.01)


@pytest.mark.parametrize(("name", "column"), [("radiation", "Rs"), ("sunshine", "tsun")])
def test_penman_monteith_at_cabinda(table, series, name, column):
    rows = table("cabinda_fao56")
    names = {"tmin": "Tmin", "tmax": "Tmax", "humidity": "RH", "wind": "U2", name: column}
    inputs = {key: series(rows[label], "2001-01") for key, label in names.items()}
    ours = gridcast.pet(**inputs, lat=-5.33, elevation=20)
    assert_allclose(ours, rows["ET0_published"], rtol=0.06)
    assert_allclose(ours, rows["penman_fao_rs"], rtol=0.02)


def test_bahawalnagar_is_reproduced_without_leap_days(real_data):
    station = pd.read_excel(real_data / "stations" / "bahawalnagar.xlsx")
    theirs = pd.read_excel(real_data / "stations" / "bahawalnagar_r_spei12.xlsx")["SPEI_12months"]
    for calendar, tolerance in (("noleap", 2e-3), ("standard", 0.05)):
        time = xr.date_range("1992", periods=360, freq="MS", calendar=calendar)
        rain, tmin, tmax = (
            xr.DataArray(station[name].to_numpy(), {"time": time})
            for name in ("prec", "Tmin", "Tmax")
        )
        ours = gridcast.spei(rain, gridcast.pet(tmin=tmin, tmax=tmax, lat=29.98), 12)
        assert_same_index(ours, theirs, tolerance)

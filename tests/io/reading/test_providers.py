"""Providers' conventions, and labels that outlive what they described. All values are synthetic."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gridcast
from gridcast.errors import GridcastError
from gridcast.io import record
from gridcast.io.open import open_data

RAIN = {"quantity": "precipitation"}
MONTHS = pd.date_range("1991-01-01", periods=360, freq="MS")
DAYS = pd.date_range("2001-01-01", "2001-12-31")
HOURS = pd.date_range("2001-01-01", "2001-04-01", freq="h")
ACCUMULATED = {"units": "m", "GRIB_stepType": "accum"}


def showers(time, size):
    random = np.random.default_rng(3)
    return pd.Series(random.gamma(1, size, len(time)) * (random.random(len(time)) < 0.3), time)


DAILY = showers(DAYS, 4).round(1)
TOTALS = DAILY.resample("MS").sum()
HOURLY = showers(HOURS, 2e-4)  # metres in the hour that ends at each stamp
HOURLY["2001-02-01 00:00"] = 0.01
BY_HOUR_ENDING = HOURLY.shift(-1).resample("MS").sum()[:3] * 1000
RUNNING = HOURLY.groupby((HOURS - pd.Timedelta("1h")).date).cumsum()


def field(series, name, step=0.25, **attrs):
    values = np.tile(series.to_numpy()[:, None, None], (1, 2, 2))
    axes = {"time": series.index, "latitude": [30 + step, 30], "longitude": [70, 70 + step]}
    return xr.DataArray(values, axes, name=name, attrs=attrs)


def cell(data):
    return data.values.reshape(len(data), -1)[:, 0]


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(record, "SAMPLE_VALUES", 1000)
        monkeypatch.setattr(record, "CHUNK_VALUES", 1000)


@pytest.mark.parametrize(
    ("name", "quantity", "stored", "attrs", "expected"),
    [
        ("pev", "pet", -0.004, {"units": "m", "GRIB_stepType": "avgad"}, [124, 112]),
        ("pev", "pet", -0.004, {"units": "m", "long_name": "Potential evaporation"}, [124, 112]),
        ("mper", "pet", -4 / 86400, {"units": "kg m**-2 s**-1", "GRIB_paramId": 1}, [124, 112]),
        ("tp", "precipitation", 0.002, {"units": "m", "GRIB_stepType": "avgas"}, [62, 56]),
        ("tp", "precipitation", 0.05, {"units": "m", "cell_methods": "time: sum"}, [50, 50]),
        ("ssrd", "radiation", 2e7, {"units": "J m**-2", "GRIB_stepType": "avgad"}, [20, 20]),
        ("PotEvap_tavg", "pet", 2.45e6 / 86400, {"units": "W m-2"}, [31, 28]),
    ],
)
def test_monthly_conventions(saved, name, quantity, stored, attrs, expected):
    data = field(pd.Series(stored, MONTHS), name, **attrs)
    assert_allclose(cell(open_data(saved(data), quantity=quantity))[:2], expected)


def test_evaporation_whose_sign_was_lost_or_turned_is_refused(saved, advised):
    bare = field(pd.Series(-1.0 - np.arange(360) % 2 / 9, MONTHS), "pet", units="mm/day")
    assert cell(advised(saved(bare), "cannot be pet", quantity="pet"))[0] == 31
    turned = field(pd.Series(0.001, MONTHS), "pev", units="m", GRIB_stepType="avgad")
    assert cell(advised(saved(turned), "cannot be pet", quantity="pet"))[0] == 31


@pytest.mark.parametrize("attrs", [{"units": "m"}, ACCUMULATED])
@pytest.mark.parametrize("size", [0.002, 0.08])
def test_monthly_metres_of_unknown_origin_ask_whatever_their_size(saved, advised, attrs, size):
    path = saved(field(pd.Series(size, MONTHS), "tp", **attrs))
    assert_allclose(advised(path, "monthly means", 1, **RAIN), size * 1000)


def test_era5_hours_end_at_their_stamp(saved, any_size):
    path = saved(field(HOURLY, "tp", **ACCUMULATED))
    assert_allclose(cell(open_data(path, **RAIN)), BY_HOUR_ENDING)
    assert_allclose(cell(open_data(path)), BY_HOUR_ENDING / 1000)
    as_downloaded = open_data(saved(field(HOURLY[:-1], "tp", **ACCUMULATED)), **RAIN)
    assert_allclose(cell(as_downloaded), BY_HOUR_ENDING, rtol=0.02)
    assert "no last step for 2001-03" in as_downloaded.attrs["notes"][-1]


@pytest.mark.parametrize("every", [3, 6])
def test_some_of_era5s_hours_stand_for_the_rest(saved, every):
    some = field(pd.Series(1e-4, HOURS[:-1:every]), "tp", **ACCUMULATED)
    assert_allclose(cell(open_data(saved(some), **RAIN)), [74.4, 67.2, 74.4])


@pytest.mark.parametrize("every", [1, 6])
def test_era5_land_totals_run_from_midnight(saved, advised, any_size, every):
    native = saved(field(RUNNING[::every], "tp", 0.1, **ACCUMULATED))
    assert_allclose(cell(open_data(native, **RAIN)), BY_HOUR_ENDING)
    regridded = saved(field(RUNNING[::every], "tp", 0.5, **ACCUMULATED))
    assert_allclose(cell(advised(regridded, "only grows", **RAIN)), BY_HOUR_ENDING)
    for options in ({}, {"units": "m", **RAIN}):
        with pytest.raises(GridcastError, match="only grows"):
            open_data(regridded, **options)


def test_hours_that_truly_grow_through_each_day(saved, advised):
    ramp = pd.Series((HOURS[:-1].hour - 1) % 24 / 276, HOURS[:-1])
    rain = advised(saved(field(ramp, "rain", units="mm")), "only grows", 1, **RAIN)
    assert_allclose(cell(rain), [31, 28, 31])


def test_era5_land_evaporation_and_era5_on_its_grid(saved, advised):
    path = saved(field(-RUNNING, "pev", 0.1, **ACCUMULATED))
    assert_allclose(cell(open_data(path, quantity="pet")), BY_HOUR_ENDING)
    path = saved(field(HOURLY, "tp", 0.1, **ACCUMULATED))
    assert_allclose(
        cell(advised(path, "no running total", **RAIN))[2], BY_HOUR_ENDING.iloc[2], 0.02
    )


def test_one_step_a_day_of_era5_asks(saved, advised):
    path = saved(field(RUNNING[::24], "tp", 0.1, **ACCUMULATED))
    assert_allclose(cell(advised(path, "one step a day", 2, **RAIN)), BY_HOUR_ENDING)


@pytest.mark.parametrize(
    ("scale", "attrs"),
    [
        (0.1, {"units": "mm/day", "cell_methods": "time: sum"}),
        (0.1, {"units": "mm/day", "time_step": "day"}),
        (0.1, {"units": "mm/day", "long_name": "daily precipitation analysis"}),
        (1, {"units": "mm/day"}),
        (10, {"units": "mm d-1"}),
        (1, {"units": "kg m-2 s-1"}),
    ],
)
def test_days_summed_under_the_label_of_a_rate(saved, advised, scale, attrs):
    per_day = 86400 if "kg" in attrs["units"] else 1
    summed = field(TOTALS * scale / per_day, "rain", **attrs)
    assert_allclose(cell(advised(saved(summed), "sums that kept", **RAIN)), TOTALS * scale)
    years = field(pd.Series(np.tile(TOTALS, 30), MONTHS) * scale / per_day, "rain", **attrs)
    for array in (years, years.chunk(time=1)):
        with pytest.raises(GridcastError, match="sums that kept"):
            gridcast.spi(array, 3).compute()


def test_the_indices_know_the_conventions_too(saved):
    rain, pet = (showers(MONTHS, 50) + 20 + n for n in (0, 40))
    expected = gridcast.spei(field(rain, "pr"), field(pet, "pet"), 3)
    era5 = {"units": "m", "GRIB_stepType": "avgad"}
    per_day = 1e-3 / MONTHS.days_in_month
    tp, pev = field(rain * per_day, "tp", **era5), field(-pet * per_day, "pev", **era5)
    assert_allclose(gridcast.spei(tp, pev, 3), expected, atol=1e-6)
    assert_allclose(
        gridcast.spei(open_data(saved(tp)), open_data(saved(pev)), 3), expected, atol=1e-6
    )
    totals = open_data(saved(field(rain / 1000, "tp", **era5)), units="m")
    assert_allclose(gridcast.spei(totals, open_data(saved(pev)), 3), expected, atol=1e-6)


def ghcn(**changes):
    table = pd.DataFrame({"STATION": "XX1", "DATE": DAYS, "LATITUDE": 9.5, "LONGITUDE": 78.5})
    table = table.assign(
        ELEVATION=20, NAME="TOWN, XX", PRCP=(DAILY.values * 10).round().astype(int)
    )
    return table.assign(
        **{"PRCP_ATTRIBUTES": ",,S", "TMIN": 240, "TMIN_ATTRIBUTES": ",,S"} | changes
    )


def test_ghcn_is_in_tenths_and_its_failed_values_are_missing(saved):
    path = saved(ghcn().to_csv(index=False, quoting=1))
    assert_allclose(cell(open_data(path, **RAIN)), TOTALS)
    assert_allclose(open_data(path, "tmin", "temperature"), 24)
    assert_allclose(open_data(path, "tmin", "temperature", units="0.1 degC"), 24)
    flagged = ghcn(PRCP_ATTRIBUTES=np.where(DAYS == "2001-02-03", ",O,S", "T,,S"))
    assert np.flatnonzero(np.isnan(cell(open_data(saved(flagged.to_csv()), **RAIN)))) == [1]
    by_element = {"ID": "XX1", "DATE": DAYS.strftime("%Y%m%d"), "ELEMENT": "PRCP"}
    by_element |= {"DATA_VALUE": ghcn().PRCP, "M_FLAG": "", "Q_FLAG": "", "OBS_TIME": "0700"}
    path = saved(pd.DataFrame(by_element).to_csv(index=False))
    assert_allclose(cell(open_data(path, **RAIN)), TOTALS)


def test_ncei_exports_that_are_not_in_tenths(saved, advised):
    inches = ghcn(PRCP=DAILY.values / 25.4)
    with pytest.raises(GridcastError, match="has decimals"):
        open_data(saved(inches.to_csv(index=False)), **RAIN)
    ordered = saved(inches[["STATION", "NAME", "DATE", "PRCP"]].to_csv(index=False))
    assert_allclose(cell(advised(ordered, "chosen on ordering", 1, **RAIN)), TOTALS)
    assert_allclose(cell(open_data(saved(inches.assign(FRSHTT=0).to_csv()), **RAIN)), TOTALS)


@pytest.mark.parametrize(
    ("column", "values", "quantity"),
    [
        ("rain", DAILY * 100 // 1, "precipitation"),
        ("rain", DAILY / 25.4, "precipitation"),
        ("rain", TOTALS * 20 // 1, "precipitation"),
        ("rain", TOTALS[:3] / 25.4, "precipitation"),
        ("temp", DAILY + 240, "temperature"),
        ("temp", DAILY + 70, "temperature"),
    ],
)
def test_values_never_choose_units(saved, column, values, quantity):
    path = saved(values.rename(column).rename_axis("date").to_csv())
    with pytest.raises(GridcastError, match="does not give the units"):
        open_data(path, quantity=quantity)


def test_hours_of_sunshine_in_a_monthly_table(saved, advised):
    path = saved(pd.Series(8.0, MONTHS, name="sunshine (hours)").to_csv())
    assert_array_equal(advised(path, "too little for a month", quantity="sunshine"), 8)


def test_daymet_counts_days_and_drops_the_last_of_a_leap_year(saved):
    rows = [(year, day, 1.0, 300.0) for year in (2003.0, 2004.0) for day in np.arange(1.0, 366)]
    table = pd.DataFrame(rows, columns=["year", "yday", "prcp (mm/day)", "srad (W/m^2)"])
    path = saved("Latitude: 35.5  Longitude: -90.5\n\n" + table.to_csv(index=False))
    rain = open_data(path, **RAIN)
    assert_allclose(rain, rain.time.dt.days_in_month)
    assert (rain.size, rain.lon) == (24, -90.5)
    with pytest.raises(GridcastError, match="mean over daylight"):
        open_data(path, quantity="radiation")


def test_imerg_keeps_its_rates_in_a_group_beside_helpers(saved):
    rate = field(pd.Series(0.1, MONTHS[:2]), "precipitation", Units="mm/hr").transpose()
    helpers = ("precipitationQualityIndex", "randomError", "probabilityLiquidPrecipitation")
    file = rate.to_dataset().assign(dict.fromkeys(helpers, rate * 5))
    assert_allclose(cell(open_data(saved(file, group="Grid"), **RAIN)), [74.4, 67.2])


@pytest.mark.parametrize(
    ("file", "name", "units", "hours", "beside"),
    [
        ("mswep.nc", "precipitation", "mm/3h", 3, None),
        ("mswep.nc", "precipitation", "mm 3h-1", 3, None),
        ("mswep.nc", "precipitation", "", 3, None),
        ("APHRO_MA_025deg.nc", "precip", "", 24, "rstn"),
        ("RF25_ind2001_rfp25.nc", "RAINFALL", "", 24, None),
        ("TerraClimate_ppt.nc", "ppt", "mm", 24, "station_influence"),
    ],
)
def test_other_providers(saved, file, name, units, hours, beside):
    data = field(pd.Series(1.0, HOURS[:-1:hours]), name, units=units).to_dataset()
    data = data.assign({beside: data[name].expand_dims(n=2)} if beside else {})
    rain = open_data(saved(data, file), **RAIN)
    assert_allclose(cell(rain), np.array([744, 672, 744]) / hours)


def test_gldas(saved):
    rate = field(pd.Series(1 / 86400, MONTHS[:2]), "Rainf_f_tavg", units="kg m-2 s-1")
    file = xr.Dataset({"Rainf_f_tavg": rate, "Rainf_tavg": rate / 2, "Snowf_tavg": rate / 2})
    file["Qs_acc"] = xr.ones_like(rate).assign_attrs(units="kg m-2")
    path = saved(file.assign_attrs(title="GLDAS2.1 LIS land surface model output"))
    assert_allclose(cell(open_data(path, "Rainf_f_tavg", **RAIN)), [31, 28])
    assert_allclose(cell(open_data(path, "Qs_acc", **RAIN)), [248, 224])
    with pytest.raises(GridcastError, match="leaves out snow"):
        open_data(path, "Rainf_tavg", **RAIN)


@pytest.mark.parametrize("name", ["rain_days", "precip_error", "stn", "pr_anomaly"])
def test_a_helper_is_never_taken_for_the_quantity(saved, name):
    helper = field(TOTALS, name, units="mm")
    with pytest.raises(GridcastError, match="is named like"):
        open_data(saved(helper), **RAIN)
    file = xr.Dataset({name: helper.expand_dims(n=3), "rr": helper + 1})
    assert open_data(saved(file), **RAIN).name == "rr"

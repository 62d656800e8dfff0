"""Dynamical forecasts, and CPT's text format."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from gridcast.errors import GridcastError
from gridcast.io.open import open_data

STARTS = pd.to_datetime(["2000-01-01", "2001-01-01"])
NMME_STARTS = ("S", [480.0, 492.0], {"units": "months since 1960-01-01", "calendar": "360"})


def forecast(units, **axes):
    axes = {**axes, "latitude": [1.0, 0.0], "longitude": [5.0, 6.0]}
    coords = xr.Coordinates(axes)
    values = np.ones([coords.sizes[name] for name in axes], "float32")
    return xr.DataArray(values, coords, list(axes), "prec", {"units": units})


@pytest.mark.parametrize(
    "axes",
    [
        {"S": NMME_STARTS, "M": [1, 2], "L": ("L", [0.5, 1.5, 2.5], {"units": "months"})},
        {"number": [0, 1], "forecast_reference_time": STARTS, "forecastMonth": [1, 2, 3]},
        {"number": [0, 1], "time": STARTS, "step": pd.to_timedelta([31, 60, 91], "D")},
        {"issue": STARTS, "lead": [0, 1, 2], "member": [1, 2]},
    ],
    ids=["nmme", "seas5", "seas5 through cfgrib", "own"],
)
def test_layouts_agree_and_rates_use_the_target_months(saved, axes):
    rain = open_data(saved(forecast("mm/day", **axes)), quantity="precipitation")
    assert rain.dims == ("issue", "lead", "member", "lat", "lon")
    assert_array_equal(rain.issue, STARTS)
    assert rain.lead.values.tolist() == [0, 1, 2]
    assert rain[:, :, 0, 0, 0].values.tolist() == [[31, 29, 31], [31, 28, 31]]


def test_a_file_for_each_start(saved, tmp_path):
    data = forecast("mm", time=STARTS, step=pd.to_timedelta([31, 60], "D"))
    data[1] = 2
    for year in (1, 0):
        one = data[year]
        saved(one.assign_coords(valid_time=one.time + one.step), f"{year}.nc")
    assert open_data(tmp_path / "*.nc")[:, :, 0, 0].values.tolist() == [[1, 1], [2, 2]]


def cpc_run(start, leads):
    """As CPC's NMME files: target months, and a start that is no axis of the values."""
    since = {"units": "months since 1960-01-01 12:00:00"}
    data = forecast("mm/s", target=("target", np.arange(start, start + leads, dtype="f4"), since))
    run = (data / 86400).assign_attrs(data.attrs).to_dataset(name="fcst")
    return run.assign_coords(initial_time=("initial_time", [np.float32(start)], since))


def test_cpc_runs_of_several_starts_and_lengths(saved):
    files = [saved(cpc_run(774, 3), "july.nc"), saved(cpc_run(769, 2), "february.nc")]
    rain = open_data(files, quantity="precipitation")
    assert_array_equal(rain.issue, pd.to_datetime(["2024-02-01", "2024-07-01"]))
    assert rain.lead.values.tolist() == [0, 1, 2]
    assert_allclose(rain[:, :, 0, 0], [[29, 31, np.nan], [31, 31, 30]], rtol=1e-6)


@pytest.mark.parametrize("leads", [1, 2])
def test_a_lagged_ensemble_is_dated_by_its_nominal_start(tmp_path, leads):
    eccodes = pytest.importorskip("eccodes")
    with (tmp_path / "lagged.grib").open("wb") as file:
        for member, (day, early) in enumerate([(20151217, 15), (20160101, 0)]):
            for month, days in enumerate([31, 60][:leads], start=1):
                handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
                keys = {"localDefinitionNumber": 12, "stream": "msmm", "type": "fcmean"}
                keys |= {"dataDate": day, "dataTime": 0, "indexingDate": 20160101}
                keys |= {"indexingTime": 0, "number": member, "step": (days + early) * 24}
                for key, value in keys.items():
                    eccodes.codes_set(handle, key, value)
                size = eccodes.codes_get_size(handle, "values")
                eccodes.codes_set_values(handle, np.full(size, 10.0 * month + member))
                eccodes.codes_write(handle, file)
                eccodes.codes_release(handle)
    data = open_data(tmp_path / "lagged.grib")
    assert_array_equal(data.issue, pd.to_datetime(["2016-01-01"]))
    assert data.lead.values.tolist() == [0, 1][:leads]
    assert data[0, :, :, 0, 0].values.tolist() == [[10, 11], [20, 21]][:leads]


def test_a_seasonal_lead_counts_to_the_last_month(saved):
    data = forecast("mm/day", S=NMME_STARTS, L=("L", [2.5], {"pointwidth": 3.0}))
    rain = open_data(saved(data), quantity="precipitation")
    assert (rain.lead.item(), rain.attrs["season_months"]) == (3, 3)
    assert rain[:, 0, 0, 0].values.tolist() == [90, 89]


def test_forecasts_that_cannot_be_dated_by_month_are_refused(saved):
    daily = forecast("mm", time=STARTS, step=pd.to_timedelta([1, 2, 3], "D"))
    for data, message in [
        (daily, "not whole months"),
        (forecast("mm", issue=STARTS, lead_time=[1, 2]), "may be the start month or the next"),
        (forecast("mm", time=STARTS, number=[1, 2]), "no axes for a forecast's start"),
        (forecast("mm", issue=STARTS + pd.Timedelta("20D"), lead=[0, 1]), "after the first"),
    ]:
        with pytest.raises(GridcastError, match=message):
            open_data(saved(data))


def cpt_grid(periods, units="mm", start=False, value=100):
    lines = ["xmlns:cpt=http://iri.columbia.edu/CPT/v10/", "cpt:nfields=1"]
    lines.append("\t".join(["cpt:T", *periods]))
    for number, period in enumerate(periods):
        tags = f"cpt:T={period}" + (f", cpt:S={period[:4]}-10-01T00:00" if start else "")
        if not number:
            tags += f", cpt:nrow=2, cpt:ncol=2, cpt:row=Y, cpt:col=X, cpt:units={units}"
            tags = f"cpt:field=prcp, {tags}, cpt:missing=-1."
        lines += [
            tags,
            "\t70.0\t71.0",
            f"31.0\t {value + number} \t-1.00",
            f"30.0\t{value}\t{value}",
        ]
    return "\n".join(lines) + "\n"


def test_cpt_grid_across_new_year(saved):
    rain = open_data(saved(cpt_grid(["1990-11/1991-04", "1991-11/04"])), quantity="precipitation")
    assert_array_equal(rain.time, pd.to_datetime(["1991-04-01", "1992-04-01"]))
    assert rain.attrs["season_months"] == 6
    assert_array_equal(rain.sel(lat=31), [[100, np.nan], [101, np.nan]])


def test_cpt_forecast(saved):
    rain = open_data(saved(cpt_grid(["1990-11/1991-04", "1991-11/1992-04"], start=True)))
    assert rain.dims == ("issue", "lead", "lat", "lon")
    assert_array_equal(rain.issue, pd.to_datetime(["1990-10-01", "1991-10-01"]))
    assert (rain.lead.item(), rain.attrs["season_months"]) == (6, 6)


@pytest.mark.parametrize(("value", "total"), [(2, 244), (400, 400)])
def test_cpt_totals_labelled_as_rates(saved, value, total):
    path = saved(cpt_grid(["1990-06/09", "1991-06/09"], "mm/day", value=value))
    rain = open_data(path, quantity="precipitation")
    assert rain[0, 0, 0] == total
    assert ("notes" in rain.attrs) == (value == total)


@pytest.mark.parametrize(("units", "value"), [("mm/month", 40), ("mm/day", 20)])
def test_cpt_seasons_that_may_be_totals_or_rates_ask(saved, advised, units, value):
    path = saved(cpt_grid(["1990-06/09", "1991-06/09"], units, value=value))
    assert advised(path, "leaves on totals", quantity="precipitation")[0, 0, 0] == value


def test_cpt_stations(saved):
    text = (
        "xmlns:cpt=http://iri.columbia.edu/CPT/v10/\ncpt:nfields=1\n"
        "cpt:field=prcp, cpt:nrow=2, cpt:ncol=2, cpt:row=T, cpt:col=station, cpt:units=inches, "
        "cpt:missing=-99.99\n\tA\tB\ncpt:X\t70\t71\ncpt:Y\t30\t31\n"
        "1960-06\t1\t-99.9900\n1961-06\t2\t3\n"
    )
    rain = open_data(saved(text), quantity="precipitation")
    assert_allclose(rain, [[25.4, np.nan], [50.8, 76.2]])
    assert (rain.sel(place="B").lat, rain.attrs["season_months"]) == (31, 1)


@pytest.mark.parametrize("lost", [6, 14, len("cpt:T=1991-06/09\n\t70.0\t71.0\n") + 30])
def test_a_truncated_cpt_file(saved, lost):
    with pytest.raises(GridcastError, match="cut short"):
        open_data(saved(cpt_grid(["1990-06/09", "1991-06/09"])[:-lost]))

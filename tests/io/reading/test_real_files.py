"""Providers' own files: each opens with the right dates, units and range, or is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gridcast.errors import GridcastError
from gridcast.io.open import open_data, open_static

RAIN = {"quantity": "precipitation"}
HEAT = {"quantity": "temperature"}

# File, options, first and last month, units, and the lowest and highest value.
OPENS = [
    ("formats/chirps/chirps-v2*", RAIN, "2010-01", "2010-03", "mm", 6, 67),
    ("formats/cpt/GHCN*", RAIN, "1960-06", "1995-06", "mm", 0.2 * 25.4, 16.6 * 25.4),
    ("formats/cpt/*HCST*", RAIN, "1980-05", "2021-05", "mm", 17.31, 2140),
    ("formats/cpt/*OBS*", RAIN, "1979-09", "2020-09", "mm", 4.498, 3419),
    ("formats/cpt/UCSB*", RAIN, "1992-09", "2021-09", "mm", 255.7, 766.7),
    ("formats/cru/*pet*", {}, "1901-01", "2019-12", "mm/day", 0, 5.8),
    ("formats/cru/*pre*", RAIN, "1901-01", "2019-12", "mm", 0, 351.7),
    ("formats/cru/*tmp*", HEAT, "1901-01", "2019-12", "degC", -40.6, 32.7),
    ("formats/era5/*avgad*", RAIN, "2005-01", "2024-12", "mm", 0, 66.7 * 31),
    ("formats/era5/*avgua*", HEAT, "2005-01", "2024-12", "degC", 5.066, 34.79),
    ("formats/era5/legacy*", {}, "1979-01", "2022-04", "(0 - 1)", 0, 0.9964),
    ("formats/ncei/*", HEAT, "2015-11", "2015-12", "degC", -1.8, 30.83),
    ("formats/ncep_r1/air_*", HEAT, "2022-01", "2022-02", "degC", -84.68, 37.37),
    ("formats/ncep_r1/hgt_*", {}, "2022-01", "2022-02", "m", -223.3, 31893),
    ("formats/ncep_r1/pres*", {"quantity": "pressure"}, "2022-01", "2022-02", "hPa", 498.9, 1086),
    ("formats/ncep_r1/shum*", {}, "2022-01", "2022-02", "grams/kg", 0, 27.82),
    ("formats/ncep_r1/uwnd*", {"quantity": "wind"}, "2022-01", "2022-02", "m/s", -37.46, 82.81),
    ("formats/ncep_r1/vwnd*", {}, "2022-01", "2022-02", "m/s", -54.35, 45.08),
    ("formats/psl_other/ersst*", HEAT, "1854-01", "2025-07", "degC", 10.9, 21.33),
    ("formats/psl_other/gpcp*", RAIN, "2019-01", "2025-01", "mm", 0, 29.3065 * 31),
    ("observations/pakistan_jjas.nc", RAIN, "1982-09", "2019-09", "mm", 0, 2837.7),
    ("predictors/HadISST*", HEAT, "1991-01", "2021-12", "degC", 12.98, 31.25),
    ("predictors/kaplan*", {}, "1856-01", "2014-10", "degC", -3.286, 6.461),
    ("predictors/ncep_hgt*", {"level": 500}, "1981-01", "2010-12", "m", 4855.5, 5969.2),
    ("predictors/ncep_slp_indo*", {}, "1963-01", "2024-05", "millibars", 968.4, 1053),
    ("predictors/ncep_slp_land*", {}, "1951-01", "2005-12", "Pa", 97531, 105347),
    ("predictors/ncep_uwnd*", {}, "1963-01", "2024-05", "m/s", -13.6875, 15.75),
    ("predictors/ncep_vwnd*", {}, "1963-01", "2024-05", "m/s", -13.25, 12.375),
    ("predictors/indices/ao*", {}, "1950-01", "2025-12", None, -4.266, 3.495),
    ("predictors/indices/dmi*", {}, "1870-01", "2025-12", None, -1.634, 1.279),
    ("predictors/indices/*pdo*", {}, "1854-01", "2026-12", None, -4.21, 3.84),
    ("predictors/indices/nao*", {}, "1948-01", "2024-12", None, -3.14, 3.06),
    ("predictors/indices/nina34*", {}, "1948-01", "2026-12", None, 24.25, 29.42),
    ("predictors/indices/nino34*", {}, "1870-01", "2025-12", None, -2.49, 2.57),
    ("predictors/indices/oni*", {}, "1950-02", "2025-04", None, -2.03, 2.64),
    ("predictors/indices/pacwarm*", {}, "1948-01", "2024-12", None, -1.068, 0.659),
    ("predictors/indices/soi*", {}, "1948-01", "2026-12", None, -6, 4.8),
    ("stations/POWER*", RAIN, "1984-01", "2022-12", "mm", 0, 371.8),
    ("stations/Rainfall*", RAIN, "1901-01", "2016-12", "mm", 0.1058, 154.1),
    ("stations/Sub_Division*", RAIN, "1901-01", "2017-12", "mm", 0, 2362.8),
    ("stations/Tempreture*", HEAT, "1901-01", "2016-12", "degC", 5.913, 30.31),
    ("stations/bahawalnagar.xlsx", RAIN, "1992-01", "2021-12", "mm", 0, 263.1),
    ("stations/iran*", RAIN, "1990-01", "2024-04", "mm", 0, 1035.41),
]


@pytest.mark.parametrize("case", OPENS, ids=lambda case: case[0])
def test_opens(real_data, case):
    pattern, options, first, last, units, low, high = case
    data = open_data(real_data / pattern, **options)
    dates = data[data.dims[0]].dt.strftime("%Y-%m-%d").values
    assert (dates[0], dates[-1], data.attrs.get("units")) == (f"{first}-01", f"{last}-01", units)
    values = data.values
    assert_allclose([np.nanmin(values), np.nanmax(values)], [low, high], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "reason", "is_map"),
    [
        ("formats/ncep_r1/air.sig995.mon.ltm.nc", "long-term means", False),
        ("formats/psl_other/hadcrut4_air.mon.ltm.nc", "long-term means", False),
        ("formats/ncep_r1/hgt.sfc.nc", "one map", True),
        ("formats/ncep_r1/lsmask.19294.nc", "one mask", True),
        ("formats/psl_other/oisst_lsmask.nc", "one mask", True),
        ("formats/chirps/CHIRPS5km.tif", "no dates", False),
        ("stations/bahawalnagar_r_spei12.xlsx", "not a time series", False),
    ],
)
def test_refused(real_data, name, reason, is_map):
    with pytest.raises(GridcastError, match=reason):
        open_data(real_data / name)
    if is_map:
        assert np.isfinite(open_static(real_data / name).values).all()


def test_undated_files_open_with_a_start(real_data):
    days = open_data(real_data / "formats/chirps/CHIRPS5km.tif", **RAIN, start="1983-01-01")
    assert days.sizes["time"] == 8
    path = real_data / "stations/bahawalnagar_r_spei12.xlsx"
    spei = open_data(path, start="1992-01")
    assert_allclose(spei, pd.read_excel(path)["SPEI_12months"])


def test_a_wide_table_matches_the_same_data_in_netcdf(real_data):
    table = open_data(real_data / "stations/Sub_Division_IMD_2017.csv", **RAIN)
    grid = open_data(real_data / "observations/india_subdivisions.nc", **RAIN)
    assert_allclose(table.sel(place=grid.place), grid, rtol=1e-6)


def test_cpc_runs_of_two_starts(real_data):
    rain = open_data(real_data / "formats/nmme/CFSv2*", **RAIN)
    assert rain.issue.dt.strftime("%Y-%m").values.tolist() == ["2024-04", "2024-07"]
    assert rain.lead.values.tolist() == list(range(9))
    assert_allclose(rain.sel(issue="2024-07-01", lead=0, lat=30, lon=70), 16.9, atol=0.05)


@pytest.mark.parametrize(
    ("name", "starts"), [("*ukmo*", ["2016-01", "2016-02"]), ("ncep*", ["2021-09"])]
)
def test_lagged_copernicus_systems(real_data, name, starts):
    heat = open_data(real_data / "formats/c3s" / name, **HEAT)
    assert heat.issue.dt.strftime("%Y-%m").values.tolist() == starts
    assert heat.lead.values.tolist() == [0, 1, 2]
    assert heat.notnull().all()


FIRST_MONTHS, FIRST_DAYS = [106.9, 40.9, 20.8], [18.5, 43.0, 17.0]
FAULTS = [
    ("era5_pev.nc", {"quantity": "pet"}, [121.6, 116.3, 164.0]),
    ("era5_land_hourly.nc", RAIN, [29.5, 26.4, 33.6]),
    ("summed_days.nc", "sums that kept", FIRST_DAYS),
    ("unit_by_column.csv", RAIN, FIRST_MONTHS),
    ("unit_by_row.csv", RAIN, FIRST_MONTHS),
    ("water_years.csv", RAIN, [58.3, 30.7, 44.6]),
    ("ghcn_daily.csv", RAIN, FIRST_DAYS),
    ("ghcn_daily.csv", {"variable": "tmin", **HEAT}, [24.0, 24.9, 25.4]),
    ("station_named_rain.csv", {"places": "Lahore", **RAIN}, FIRST_MONTHS),
    ("portuguese.txt", "known name", [18.5, np.nan, 17.0]),
    ("trace_code.csv", "stands for a trace", FIRST_DAYS),
    ("no_header.txt", "no headings", FIRST_DAYS),
    ("day_of_year.csv", RAIN, FIRST_DAYS),
    ("dekads/*.tif", RAIN, [100.4, 32.2, 65.6]),
    ("long_month_names.csv", RAIN, FIRST_MONTHS),
    ("column_named_index.csv", {}, [2.84, 0.20, -0.61]),
    ("excel_windows.csv", RAIN, FIRST_MONTHS),
    ("rotated_pole.nc", RAIN, FIRST_MONTHS),
]


@pytest.mark.parametrize(("name", "how", "right"), FAULTS, ids=[case[0] for case in FAULTS])
def test_files_that_invite_a_misreading(real_data, advised, name, how, right):
    path = real_data / "faults" / name
    data = advised(path, how, **RAIN) if isinstance(how, str) else open_data(path, **how)
    for series in data.values[:3].reshape(3, -1).T:
        assert_allclose(series, right, atol=0.06)

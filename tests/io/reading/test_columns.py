"""Every column of a table is accounted for, and `columns` and `trace` are the way out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gridcast.errors import GridcastError
from gridcast.io.open import open_data

RAIN = {"quantity": "precipitation"}
TIME = pd.date_range("1990-10-01", periods=36, freq="MS", name="date")
MM = pd.Series(np.random.default_rng(1).gamma(2, 30, 36).round(1), TIME, name="rain")
DAYS = pd.date_range("2001-01-01", "2001-04-30", name="date")
DAILY = pd.Series(np.random.default_rng(2).gamma(0.3, 12, DAYS.size).round(1), DAYS, name="rain")
TOTALS = DAILY.resample("MS").sum()
WATER_YEAR = TIME.year + (TIME.month > 9)


def csv(columns, **options):
    return pd.DataFrame({name: np.asarray(v) for name, v in columns.items()}).to_csv(
        index=False, **options
    )


def by_row(series, units, factor):
    tables = [
        pd.DataFrame({"station": "A", "rain": series, "unit": "mm"}),
        pd.DataFrame({"station": "B", "rain": series / factor, "unit": units}),
    ]
    return pd.concat(tables).to_csv()


@pytest.mark.parametrize(
    "text",
    [
        csv({"date": TIME, "A (mm)": MM, "B (in)": MM / 25.4}),
        csv({"date": TIME, "A_cm": MM / 10, "B_mm": MM}),
        csv({"date": TIME, "A [mm]": MM, "B [mm/day]": MM / TIME.days_in_month}),
        csv({"date": TIME, "A": MM, "B": MM / 25.4}).replace("B\n", "B\n,mm,in\n"),
        "Rain in mm\n" + csv({"date": TIME, "A": MM, "B (inches)": MM / 25.4}),
        by_row(MM, "inches", 25.4),
        by_row(MM, "0.1 mm", 0.1),
        by_row(MM, "mm/day", TIME.days_in_month),
    ],
)
def test_units_hold_for_each_column_and_row(saved, text):
    path = saved(text)
    rain = open_data(path, **RAIN)
    assert rain.place.values.tolist() == ["A", "B"]
    assert_allclose(rain, np.c_[MM, MM])
    assert_allclose(open_data(path, places="B", **RAIN)[:, 0], MM)


def test_units_that_change_within_a_station_and_between_files(saved, tmp_path):
    late = np.arange(DAYS.size) > 40
    changed = {"rain": DAILY.where(~late, DAILY / 25.4), "rain_unit": np.where(late, "in", "mm")}
    heat = {"tmax": np.where(late, 86, 30), "tmax_unit": np.where(late, "F", "C")}
    path = saved(csv({"date": DAYS, **changed, **heat}))
    assert_allclose(open_data(path, **RAIN), TOTALS)
    assert_allclose(open_data(path, "tmax", "temperature"), 30)
    saved(MM.rename("rain (mm)").to_csv(), "A.txt")
    saved((MM / 25.4).rename("rain (in)").to_csv(), "B.txt")
    assert_allclose(open_data(tmp_path / "*.txt", **RAIN), np.c_[MM, MM])


def test_a_fill_is_not_converted_and_a_column_without_units_asks(saved):
    inches = (MM / 25.4).where(TIME[1] != TIME, -99.9)
    path = saved(csv({"date": TIME, "A": MM, "B (in)": inches}))
    with pytest.raises(GridcastError, match=r"column 'A'.* no units"):
        open_data(path, **RAIN)
    assert_allclose(open_data(path, units="mm", **RAIN), np.c_[MM, MM.where(inches > 0)])


@pytest.mark.parametrize("name", ["water_year", "WY", "Water Year"])
def test_water_years_from_october(saved, name):
    long = pd.DataFrame({name: WATER_YEAR, "month": TIME.strftime("%b"), "rain": MM.values})
    wide = long.pivot(index=name, columns="month", values="rain")[long.month[:12]]
    for text in (long.to_csv(index=False), wide.to_csv(), long.assign(year=TIME.year).to_csv()):
        rain = open_data(saved(text), **RAIN)
        assert_array_equal(rain.time, TIME)
        assert_array_equal(rain, MM)


@pytest.mark.parametrize(("name", "shift"), [("year", 0), ("hydro_year", -3), ("water_year", -6)])
def test_other_years_that_begin_in_another_month_ask(saved, advised, name, shift):
    time = TIME.shift(shift)
    path = saved(csv({name: WATER_YEAR, "month": time.month, "rain": MM}))
    assert_array_equal(advised(path, "calendar year", **RAIN).time, time)
    by_start = [f"year from {time[0]:%b}", "month", "rain"]
    assert_array_equal(open_data(path, columns=by_start).time, time.shift(12))


def test_years_that_name_both_their_halves(saved):
    years = [f"{year - 1}/{year % 100}" for year in WATER_YEAR]
    path = saved(csv({"Year": years, "Month": TIME.strftime("%b"), "rain": MM}))
    assert_array_equal(open_data(path).time, TIME)


@pytest.mark.parametrize(
    "name",
    ["Rainawari", "Rain Forest", "Precy", "Tempe", "Sun City", "Wind River", "Basin", "Long", "Tag",
     "Normal", "Max", "Total Wreck", "Min Buri", "State", "Alt", "May", "Snow Lake",
     "Flagstaff", "Days Creek", "Data", "Week", "Grass Range"],
)  # fmt: skip
def test_no_station_is_dropped_for_its_name(saved, name):
    others = {"Lahore": MM, name: MM[::-1], "Quetta": MM + 1}
    rain = open_data(saved(csv({"date": TIME, **others})), **RAIN)
    assert rain.place.values.tolist() == list(others)
    assert_array_equal(rain.sel(place=name), MM[::-1])


def test_a_station_called_rain_asks_and_a_mean_is_no_station(saved, advised):
    path = saved(csv({"date": TIME, "Ulm": MM, "Rain": MM + 1, "Hof": MM + 2}))
    assert advised(path, "or a place", 1, **RAIN).sizes["place"] == 3
    rain = open_data(saved(csv({"date": TIME, "A": MM, "B": MM + 8, "Mean": MM + 4})), **RAIN)
    assert rain.sizes["place"] == 2 and "leaving out Mean" in rain.attrs["notes"][0]


@pytest.mark.parametrize(
    "extra",
    [
        {"flag": DAYS.day % 2},
        {"qc": DAYS.day % 3, "source": "gauge"},
        {"yday": DAYS.day_of_year},
        {"day_number": DAYS.day_of_year, "week": DAYS.day_of_year // 7},
        {"water_year": DAYS.year, "id": np.arange(DAYS.size)},
        {"quality_code": DAYS.day % 4, "n_obs": DAYS.day % 3 + 22},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["value", "rain"])
def test_flags_and_day_numbers_are_no_places(saved, name, extra):
    rain = open_data(
        saved(pd.DataFrame({"date": DAYS, name: DAILY.values, **extra}).to_csv(index=False)), **RAIN
    )
    assert rain.dims == ("time",)
    assert_allclose(rain, TOTALS)


@pytest.mark.parametrize(
    "heading", ["{:%B} rainfall (mm)", "rain_{:%b}", "{:%b}_mm", "Total {:%b}"]
)
def test_month_columns_with_more_words(saved, heading):
    year = pd.date_range("2001-01-01", periods=12, freq="MS")
    months = {heading.format(month): MM.values[[n, n + 12]] for n, month in enumerate(year)}
    heat = {f"tmax_{month:%b}": [30, 30] for month in year} if "rain" in heading else {}
    labels = {"Code": [1, 2], "Year": [2001, 2001], "District": ["North", "South"]}
    rain = open_data(saved(csv(labels | months | heat)), **RAIN)
    assert_array_equal(rain.sel(place=["North", "South"]).T, MM[:24].values.reshape(2, 12))


@pytest.mark.parametrize("name", ["index", "Index", "id", "zone", "area"])
def test_the_values_may_be_named_like_a_label(saved, name):
    values = (MM - 60).round(1) / 30
    assert_allclose(open_data(saved(values.rename(name).to_csv())), values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("place", ["São Tomé", "Ñuñoa", "Köln–Süd"])
def test_what_excel_saves(saved, encoding, place):
    table = pd.DataFrame({"station": place, "rain (mm)": MM, "temperature (°C)": 21.5})
    path = saved(table.to_csv(sep=";", decimal=",", lineterminator="\r\n"), encoding=encoding)
    assert_array_equal(open_data(path, **RAIN).sel(place=place), MM)
    assert_array_equal(open_data(path, quantity="temperature"), 21.5)


def test_headings_in_another_language_and_an_absent_row(saved, advised):
    days = DAILY.groupby([DAYS.year, DAYS.month, DAYS.day]).sum().unstack(fill_value=888)
    table = days.add_prefix("Dia").rename_axis(["Anos", "Meses"]).reset_index().drop(index=1)
    table.insert(0, "Postos", "VILA"), table.insert(3, "Total", TOTALS.values[[0, 2, 3]])
    path, expected = (
        saved(table.to_csv(index=False, sep=";")),
        TOTALS.where([True, False, True, True]),
    )
    assert_allclose(advised(path, "known name", **RAIN)[:, 0], expected)
    for rest in (["rain", *["skip"] * 31], ["skip", *range(1, 32)], ["..."]):
        rain = open_data(path, columns=["station", "year", "month", *rest], **RAIN)
        assert_allclose(rain[:, 0], expected)
    with pytest.raises(GridcastError, match="`columns = "):
        open_data(path, start="2001-01")


@pytest.mark.parametrize("separator", ["\t", " ", ","])
def test_a_table_without_headings(saved, advised, separator):
    parts = {"y": DAYS.year, "m": DAYS.month, "d": DAYS.day, "r": DAILY, "x": DAILY * 0 + 31.5}
    path = saved(csv({**parts, "n": DAILY * 0 + 18}, header=False, sep=separator))
    assert_allclose(advised(path, "no headings", **RAIN), TOTALS)
    columns = ["year", "month", "day", "rain", "tmax", "tmin"]
    assert_array_equal(open_data(path, "tmin", "temperature", columns=columns), 18)
    with pytest.raises(GridcastError, match="5 names, and the table has 6"):
        open_data(path, columns=columns[:5])


def test_columns_keep_the_units_of_a_heading_and_serve_workbooks(saved, tmp_path):
    table = pd.DataFrame({"Tahun": TIME.year, "Bulan": TIME.month, "Hujan (cm)": MM.values / 10})
    table.to_excel(tmp_path / "hujan.xlsx", index=False)
    for path in (saved(table.to_csv(index=False)), tmp_path / "hujan.xlsx"):
        assert_allclose(open_data(path, columns=["year", "month", "rain"], **RAIN), MM)
    with pytest.raises(GridcastError, match="`columns` is for tables"):
        open_data(saved(MM.to_xarray()), columns=["date", "rain"])


@pytest.mark.parametrize("code", [-1, -0.1, 8888])
def test_a_code_for_a_trace(saved, advised, code):
    path = saved(DAILY.where(DAILY > 0, code).to_csv())
    assert_allclose(advised(path, "stands for a trace", **RAIN), TOTALS)
    coded = DAILY.where(~DAYS.isin(pd.to_datetime(["2001-02-01", "2001-02-09"])), code)
    blanked = open_data(saved(coded.to_csv()), missing=code, **RAIN)
    assert any("in 1 of 4 months" in note for note in blanked.attrs["notes"])


@pytest.mark.parametrize("in_month", [False, True])
def test_a_column_of_dekads(saved, in_month):
    counted = {"month": np.arange(36) // 3 + 1, "dekad": np.arange(36) % 3 + 1}
    parts = counted if in_month else {"dekad": np.arange(1, 37)}
    rain = open_data(saved(csv({"year": [2001] * 36, **parts, "rain": MM})), **RAIN)
    assert_allclose(rain, MM.values.reshape(12, 3).sum(axis=1))


@pytest.mark.parametrize(
    "months",
    [
        "Ene Feb Mar Abr May Jun Jul Ago Sep Oct Nov Dic",
        "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez",
        "Oca Şub Mrt Nis Mys Haz Tem Ağu Eyl Eki Kas Ara",
    ],
)
def test_months_across_in_another_language_are_never_left_out(saved, advised, months):
    table = pd.DataFrame(MM.values.reshape(3, 12), [1991, 1992, 1993], months.split())
    assert_array_equal(advised(saved(table.to_csv(index_label="Año")), "known head", **RAIN), MM)


def test_months_down_in_another_language(saved, advised):
    path = saved(csv({"Tahun": TIME.year, "Bulan": TIME.month, "Hujan": MM}))
    assert_array_equal(advised(path, "known headings", **RAIN), MM)
    spanish = "Enero Febrero Marzo Abril Mayo Junio Julio Agosto Sept Octubre Nov Diciembre"
    names = np.array(spanish.split())
    path = saved(csv({"año": TIME.year, "mes": names[TIME.month - 1], "lluvia": MM}))
    assert_array_equal(open_data(path, **RAIN).time, TIME)


@pytest.mark.parametrize("title", ["Units: inches", "Rain in inches; temperature in F"])
def test_a_title_gives_each_quantity_its_units(saved, title):
    text = f"{title}\nElevation (m)\n" + csv({"date": TIME, "rain": MM / 25.4, "tmax": MM * 0 + 70})
    assert_allclose(open_data(saved(text), **RAIN), MM)


def test_blank_rows_and_totals_under_stations_whose_dates_run_across(saved):
    table = pd.DataFrame([MM, MM + 1, MM * 2 + 1], pd.Index(["A", "B", "Total"], name="station"))
    rain = open_data(saved(table.to_csv().replace("\nB", "\n\nB")), **RAIN)
    assert_allclose(rain, np.c_[MM, MM + 1])


def test_a_station_without_values_does_not_stop_the_others(saved, tmp_path):
    saved(DAILY.to_csv(), "A.txt"), saved((DAILY * np.nan).to_csv(), "B.txt")
    assert_allclose(open_data(tmp_path / "*.txt", **RAIN), np.c_[TOTALS, TOTALS * np.nan])


def test_a_code_for_a_trace_in_a_grid(saved, advised):
    coded = DAILY.where(DAILY > 0, -1).rename_axis("time").to_xarray().assign_attrs(units="mm")
    assert_allclose(advised(saved(coded), "seems a code", **RAIN), TOTALS)

"""Station tables and index text, as people save and type them."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gridcast.errors import GridcastError
from gridcast.io.open import open_data

TIME = pd.date_range("1990-01-01", periods=36, freq="MS")
RAIN = np.random.default_rng(1).gamma(1, 60, 36).round(1)
RAIN[7] = 1234.5
LONG = pd.DataFrame({"date": TIME, "rain": RAIN})
TEXT = LONG.to_csv(index=False)
WIDE = pd.DataFrame(
    RAIN.reshape(3, 12), pd.Index([1990, 1991, 1992], name="Year"), TIME[:12].strftime("%b")
)
PARTS = pd.DataFrame({"Year": TIME.year, "Month": TIME.month, "Rain": RAIN})
DAYS = pd.date_range("2000-01-01", "2000-03-31")
DAILY = pd.DataFrame({"date": DAYS, "rain": np.arange(91.0) % 20})
DAILY_TOTALS = DAILY.groupby(DAYS.month).rain.sum().values


def csv(table, **options):
    return table.to_csv(index=False, **options)


def changed(line, text):
    lines = TEXT.splitlines()
    lines[line - 1] = text
    return "\n".join(lines) + "\n"


def rain_in(path, **options):
    return open_data(path, quantity="precipitation", **options)


SAME = {
    "semicolons and decimal commas": csv(LONG, sep=";", decimal=","),
    "quoted decimal commas": csv(LONG, decimal=","),
    "tabs": csv(LONG, sep="\t"),
    "bars": csv(LONG, sep="|"),
    "aligned": LONG.to_string(index=False),
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "capitals and spaces": TEXT.upper().replace(",", " , "),
    "no last line end": TEXT.rstrip(),
    "no header": TEXT.partition("\n")[2],
    "pandas index": LONG.to_csv(),
    "unnamed dates": TEXT.removeprefix("date"),
    "unknown words": TEXT.replace("date,rain", "tareekh,barish"),
    "titles": "Rain, Lahore; monthly\nDate,2024-03-05\nYear,all\nStation,41640\n\n" + TEXT,
    "title padded by a spreadsheet": "Rain 1990-1992,\n,\n" + TEXT + ",\n,\n",
    "empty rows": TEXT.replace("\n", "\n\n"),
    "row of units": TEXT.replace("rain\n", "rain\n,(mm)\n"),
    "total and source": TEXT + "Total,3000.1\n\nSource: a made-up gauge",
    "repeated header": TEXT.replace("1991-01-01", "date,rain\n1991-01-01"),
    "trailing commas": TEXT.replace("\n", ",\n").replace("rain,", "rain"),
    "thousands": TEXT.replace("1234.5", '"1,234.5"'),
    "european thousands": csv(LONG, sep=";", decimal=",").replace("1234,5", "1.234,5"),
    "newest first": csv(LONG[::-1]),
    "year and month": csv(PARTS),
    "MM for month": csv(PARTS.rename(columns={"Year": "YYYY", "Month": "MM"})),
    "month names": csv(PARTS.assign(Month=TIME.strftime("%B"))),
    "merged years": csv(PARTS.assign(Year=PARTS.Year.astype(str).where(PARTS.Month == 1))),
    "wide": WIDE.to_csv(),
    "wide with totals": WIDE.assign(Annual=1, JJAS=2).to_csv() + "Mean" + ",1" * 14 + "\n",
    "wide with numbered months": WIDE.set_axis(range(1, 13), axis=1).to_csv(),
    "wide without header": WIDE.to_csv(header=False),
    "years across": WIDE.T.rename_axis("Month").to_csv(),
    "spreadsheet days": csv(LONG.assign(date=(TIME - pd.Timestamp("1899-12-30")).days)),
    "month ends": csv(LONG.assign(date=TIME + pd.offsets.MonthEnd()), date_format="%m/%d/%Y"),
    **{
        spelling: csv(LONG, date_format=spelling)
        for spelling in (
            "%Y-%m", "%Y/%m/%d", "%Y%m", "%Y%m%d", "%Y.%m", "%m/%Y", "%d.%m.%Y", "%m/%d/%y",
            "%b-%y", "%B %Y", "%d %b %Y", "%b %d, %Y", "%YM%m", "%Y-%m-%dT00:00:00+05:00",
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_series(saved, form):
    rain = rain_in(saved(SAME[form]))
    assert_array_equal(rain.time, TIME)
    assert_array_equal(rain, RAIN)


FAULTS = {
    "line 4, column 'rain' .1990-03., the rain is -5": changed(4, "1990-03-01,-5"),
    "twice: in line 3.*1990-02.* and in line 4": changed(4, "1990-02-01,5"),
    "twice: in line 3.* and in line 4.*1990-02-15": changed(4, "1990-02-15,5"),
    "line 4.*'12..3' is not a number": changed(4, "1990-03-01,12..3"),
    "line 4.*'12,3' has another decimal mark": changed(4, '1990-03-01,"12,3"'),
    "Line 4 has more cells": changed(4, "1990-03-01,12,3"),
    "line 4, '1990-13-01' is not a date": changed(4, "1990-13-01,1"),
    "line 4, '1990-02-30' is not a date": changed(4, "1990-02-30,1"),
    "line 4, there are values but no date": changed(4, ",1"),
    "spelled in two ways, as '01/03/1990' in line 4": changed(4, "01/03/1990,1"),
    "mark in line 4 is never closed": changed(4, '1990-03-01,"1'),
    "cut short: line 37, the last, stops at '1992-1'": TEXT[: TEXT.index("1992-12") + 6],
    "cut short: line 37": TEXT[:-3],
    "cut short: line 4": WIDE.to_csv()[:-30],
    "'01/02/2024' in line 3 may have the day or the month first": (
        "date,rain\n01/01/2024,30\n01/02/2024,40\n01/03/2024,50\n"
    ),
    "line 2 has the day first, but .* line 3": "date,rain\n31/01/2024,30\n02/29/2024,40\n",
    "year of '15-01-01' in line 2 is in doubt": csv(DAILY, date_format="15-%m-%d"),
    "line 3.*'1,234' may be a decimal": 'date,rain\n1990-01,850\n1990-02,"1,234"\n',
    "line 3.*'1.234' may be a decimal": "date;rain\n1990-01;850\n1990-02;1.234\n",
    "run from Oct to Sep": WIDE.iloc[:, np.arange(-3, 9)].to_csv(),
    "Line 2 has fewer values": WIDE.to_csv(sep=" ").replace(" 1234.5", ""),
    "none of its columns .n, rain. holds dates": "n,rain\n1,30\n2,40\n",
    "'mm x 10' are not known units": TEXT.replace("rain", "rain (mm x 10)"),
    "named like temperature": TEXT.replace("rain", "tmax"),
    "does not give the units": csv(LONG.assign(rain=RAIN.clip(0, 200) / 25.4)),
    "None of its months is complete": csv(DAILY[DAILY.rain > 0]),
    "has no values": csv(LONG.assign(rain=np.nan)),
    "holds no table": "date,rain\n",
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_name_the_file_and_the_place(saved, message):
    with pytest.raises(GridcastError, match=f"table0.csv: .*{message}"):
        rain_in(saved(FAULTS[message]))


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "-", "***", "-99.9", "-999", "9999", "inf"])
def test_missing_rain_is_never_zero(saved, cell):
    rain = rain_in(saved(changed(4, f"1990-03-01,{cell}")))
    assert np.flatnonzero(np.isnan(rain.values)).tolist() == [2]


def test_traces_and_a_stated_missing_value(saved):
    assert rain_in(saved(changed(4, "1990-03-01,Trace")))[2] == 0
    assert np.isnan(rain_in(saved(changed(4, "1990-03-01,-100")), missing=-100)[2])


def test_the_order_of_dates_can_be_stated(saved):
    path = saved("date,rain\n01/01/2024,30\n02/01/2024,40\n03/01/2024,50\n")
    assert rain_in(path, date_order="mdy").values.tolist() == [30, 40, 50]


def test_rain_without_units_is_taken_as_mm_and_says_so(saved, caplog):
    notes = rain_in(saved(TEXT)).attrs["notes"]
    assert "taken as mm" in notes[0] and notes == caplog.messages


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("rain", "Rain (cm)"),
        TEXT.replace("rain", "precip_cm"),
        TEXT.replace("rain\n", "rain\n,cm\n"),
        csv(LONG.assign(units="cm")),
        "Monthly rainfall in cm\n" + WIDE.to_csv(),
    ],
)
def test_units_wherever_a_table_states_them(saved, text):
    assert_allclose(rain_in(saved(text.replace("1234.5", "123.4")))[:7], RAIN[:7] * 10)


BY_DAY = DAILY.assign(Year=2000, Month=DAYS.month, Day=DAYS.day).drop(columns="date")


@pytest.mark.parametrize(
    "text",
    [
        csv(DAILY),
        csv(DAILY, date_format="%d/%m/%Y"),
        csv(DAILY, date_format="%m/%d/%Y 8:30 AM"),
        csv(BY_DAY),
        csv(DAILY.assign(year=2000, doy=DAYS.day_of_year).drop(columns="date")),
        BY_DAY.pivot(index=["Year", "Month"], columns="Day", values="rain").to_csv(na_rep="-99"),
        BY_DAY.assign(Month=DAYS.strftime("%b"))
        .pivot(index=["Year", "Day"], columns="Month", values="rain")[["Jan", "Feb", "Mar"]]
        .to_csv(),
    ],
)
def test_daily_layouts(saved, text):
    assert_array_equal(rain_in(saved(text)), DAILY_TOTALS)


def two_stations(column="Station", names=("Lahore", "Multan")):
    tables = [LONG.assign(**{column: name}, rain=RAIN + n) for n, name in enumerate(names)]
    return pd.concat(tables, ignore_index=True)[[column, "date", "rain"]]


BOTH = np.c_[RAIN, RAIN + 1]
BY_STATION = two_stations().pivot(index="date", columns="Station", values="rain")


@pytest.mark.parametrize(
    "text",
    [
        csv(two_stations()),
        csv(two_stations("shehr")),
        csv(two_stations().sort_values("date", kind="stable")),
        csv(two_stations()).replace("Lahore,1990", "LAHORE ,1990"),
        csv(two_stations()).replace("Multan,1990-01-01", "Multan,1990-01-15"),
        BY_STATION.to_csv(),
        BY_STATION.T.to_csv(date_format="%Y-%m"),
        pd.concat({"Lahore": WIDE, "Multan": WIDE + 1}, names=["District"]).to_csv(),
    ],
)
def test_many_stations(saved, text):
    rain = rain_in(saved(text))
    assert list(rain.place.values) == ["Lahore", "Multan"]
    assert_array_equal(rain, BOTH)


def test_station_codes_and_positions(saved):
    table = two_stations("station_id", ["007", "041"])
    rain = rain_in(saved(csv(table.assign(lat=np.repeat([31.5, 30.2], 36), lon=71, name="Same"))))
    assert list(rain.place.values) == ["Same (007)", "Same (041)"]
    assert rain.lat.values.tolist() == [31.5, 30.2]
    text = BY_STATION.to_csv().replace("Multan\n", "Multan\nLON,74.3,71.4\nLAT,31.5,30.2\n")
    assert rain_in(saved(text)).lon.values.tolist() == [74.3, 71.4]


def test_a_fault_at_another_station_does_not_block_the_one_asked_for(saved):
    path = saved(csv(two_stations()).replace("Lahore,1990-02", "Lahore,1990-01"))
    with pytest.raises(GridcastError, match="Lahore, 1990-01"):
        rain_in(path)
    assert_array_equal(rain_in(path, places="multan")[:, 0], RAIN + 1)


def test_a_file_for_each_station_or_each_period(saved, tmp_path):
    saved(TEXT, "Lahore.txt"), saved(csv(LONG.assign(rain=RAIN + 1)[2:]), "Multan.txt")
    rain = rain_in(tmp_path / "*.txt")
    assert list(rain.place.values) == ["Lahore", "Multan"]
    assert_array_equal(rain[2:], BOTH[2:])
    assert_array_equal(rain_in([saved(csv(LONG[12:])), saved(csv(LONG[:12]))]), RAIN)


def test_choosing_a_column(saved):
    path = saved(csv(LONG.assign(**{"Tmax (°F)": 86, "rain days": 3})))
    assert rain_in(path).name == "rain"
    assert open_data(path, "tmax", "temperature")[0] == pytest.approx(30)
    with pytest.raises(GridcastError, match="several columns"):
        open_data(path)


def test_a_table_without_dates_and_one_of_seasons(saved):
    assert_array_equal(rain_in(saved(csv(LONG[["rain"]])), start="1990-01").time, TIME)
    rain = rain_in(saved("year,rain\n1990,200\n1991,300\n"), season="nov-apr")
    assert_array_equal(rain.time, pd.to_datetime(["1990-04-01", "1991-04-01"]))


def test_a_seasons_column_of_a_wide_table(saved):
    path = saved(WIDE.assign(JJAS=[300, 400, 500]).to_csv())
    rain = rain_in(path, variable="jjas")
    assert (rain.values.tolist(), rain.attrs["season_months"]) == ([300, 400, 500], 4)
    assert rain.time[0] == np.datetime64("1990-09-01")
    with pytest.raises(GridcastError, match="no column 'Lahore'"):
        rain_in(path, variable="Lahore")


def test_workbooks(tmp_path):
    path = tmp_path / "gauges.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes")
        LONG.to_excel(book, sheet_name="Lahore", index=False, startrow=2, startcol=1)
        (WIDE + 1).to_excel(book, sheet_name="Multan")
    with pytest.raises(GridcastError, match="several sheets: Lahore, Multan"):
        rain_in(path)
    assert_array_equal(rain_in(path, sheet="lahore"), RAIN)
    assert_allclose(rain_in(path, sheet="Multan"), RAIN + 1)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(GridcastError, match="cut short"):
        rain_in(path)


def test_nasa_power(saved):
    head = (
        "-BEGIN HEADER-\nDates (month/day/year): 01/01/2000 through 03/31/2000\n"
        "Location: Latitude  31.55   Longitude 74.33\nParameter(s):\n"
        "T2M     MERRA-2 Temperature at 2 Meters (C)\n"
        "PRECTOTCORR     MERRA-2 Precipitation Corrected (mm/day)\n-END HEADER-\n"
    )
    daily = pd.DataFrame(
        {"YEAR": 2000, "DOY": DAYS.day_of_year, "T2M": 9, "PRECTOTCORR": DAILY.rain}
    )
    rain = rain_in(saved(head + csv(daily)))
    assert_allclose(rain, DAILY_TOTALS)
    assert (rain.lat, rain.lon) == (31.55, 74.33)
    monthly = f"PARAMETER,YEAR,{','.join(WIDE.columns)},ANN\nT2M,2000{',9' * 13}\n"
    monthly += f"PRECTOTCORR,2000,1,1,-999{',1' * 10}\n"
    assert_array_equal(rain_in(saved(head + monthly))[:4], [31, 29, np.nan, 30])


PSL = f" 1990 1991\n 1990{' 0.5' * 12}\n 1991{' -1.5' * 10} -9.90-9.90\n -9.9\n Some index\n"


def test_psl_text(saved):
    index = open_data(saved(PSL, "soi.data"))
    assert_array_equal(index.time, TIME[:24])
    assert_array_equal(index, [0.5] * 12 + [-1.5] * 10 + [np.nan] * 2)
    for cut in (PSL.index(" 1991 -1"), PSL.index("-9.90")):
        with pytest.raises(GridcastError, match="cut short"):
            open_data(saved(PSL[:cut]))


def test_psl_csv_that_declares_the_wrong_missing_value(saved):
    text = "Date, AO  missing value -999 https://example.org/\n1950-01-01, -0.06\n"
    index = open_data(saved(text + "1950-02-01, 0.6\n1950-03-01,-9999.000\n"))
    assert index.name == "AO"
    assert_array_equal(index, [-0.06, 0.6, np.nan])


def test_a_centred_mean_is_stamped_on_its_last_month(saved):
    text = " SEAS  YR   TOTAL   ANOM\n  OND 1950  25.1  -0.6\n  NDJ 1950  25.4  -0.8\n"
    oni = open_data(saved(text + "  DJF 1951  25.6  -0.9\n"))
    assert_array_equal(oni.time, pd.date_range("1950-12-01", periods=3, freq="MS"))
    assert oni.values.tolist() == [-0.6, -0.8, -0.9]


@given(st.sampled_from(list(SAME.values())), st.data())
def test_damaged_text_opens_or_is_refused_but_never_crashes(tmp_path_factory, text, data):
    at = data.draw(st.integers(0, len(text)))
    damage = data.draw(st.text(',;"\n\t -./09aé', max_size=4))
    path = tmp_path_factory.mktemp("damaged") / "rain.csv"
    path.write_text(text[:at] + damage + text[at + data.draw(st.integers(0, 400)) :], "utf-8")
    with suppress(GridcastError):
        assert not (rain_in(path) < 0).any()

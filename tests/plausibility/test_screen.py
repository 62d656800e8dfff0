"""What cannot be weather stops or is blanked, and what is weather passes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plausibility import false_stops, newest_months, records, stops
from gridcast import GridcastError
from gridcast.conventions import parse_month
from gridcast.grid.boxes import box_mean
from gridcast.plausibility import screen
from gridcast.plausibility.screen import Screen, month_set
from tests.weather import weather

OBSERVED, PREDICTORS = weather(0.3, shape=(4, 6))
GRIDS = {
    "precipitation": 2 * OBSERVED["precipitation"],
    "temperature": OBSERVED["temperature"],
    "pet": 5 * OBSERVED["temperature"] + 40,
    "index": xr.DataArray(
        np.random.default_rng(1).normal(size=OBSERVED["temperature"].shape), OBSERVED.coords
    ),
    None: PREDICTORS["field"] / 4,
}
LAYOUTS = {
    "grid": lambda grid: grid,
    "places": lambda grid: (
        grid.stack(place=["lat", "lon"], create_index=False).drop_vars(["lat", "lon"]).T
    ),
    "series": lambda grid: grid.isel(lat=0, lon=0, drop=True),
}
NEWEST, LAST_THREE, EARLY = slice("2015-12", None), slice("2015-10", None), slice(*["1980-12"] * 2)


def changed(values, when, change, **where):
    values = values.copy(deep=True)
    values.loc[{"time": when, **where}] = change(values.loc[{"time": when, **where}])
    return values


def stuck(part):
    return part * 0 + part.isel(time=0, drop=True)


FAULTS = {
    "rain in mm/day": ("precipitation", LAST_THREE, lambda v: v / 30, "2015-10"),
    "rain in inches": ("precipitation", LAST_THREE, lambda v: v / 25.4, "2015-10"),
    "rain in mm/day for years": ("precipitation", slice("2006", None), lambda v: v / 30, "2006-01"),
    "no rain for three months": ("precipitation", LAST_THREE, lambda v: v * 0, "2015-10"),
    "rain in tenths": ("precipitation", LAST_THREE, lambda v: v * 10, "2015-1"),
    "9,000 mm": ("precipitation", EARLY, lambda v: v * 0 + 9000, "1980-12"),
    "9,000 mm twice": ("precipitation", ["1975-12", "1980-12"], lambda v: v * 0 + 9e3, "1975-12"),
    "stuck rain": ("precipitation", slice("2015-08", None), stuck, "2015-"),
    "degF": ("temperature", LAST_THREE, lambda v: v * 1.8 + 32, "2015-10"),
    "kelvin": ("temperature", NEWEST, lambda v: v + 273.15, "2015-12"),
    "tenths of a degree": ("temperature", EARLY, lambda v: v * 10, "1980-12"),
    "zero for no temperature": ("temperature", slice("2015-07", "2015-07"), lambda v: v * 0, "-07"),
    "PET in mm/day": ("pet", LAST_THREE, lambda v: v / 30, "2015-10"),
    "an index's fill": ("index", NEWEST, lambda v: v * 0 - 9.99, "2015-12"),
    "an absolute value": (None, NEWEST, lambda v: v + 27.8, "2015-12"),
    "a fill": (None, NEWEST, lambda v: v * 0 - 9.99, "2015-12"),
    "a year of fills": (None, slice("2015", None), lambda v: v * 0 - 99, "2015-01"),
    "an early fill": (None, EARLY, lambda v: v * 0 + 99.9, "1980-12"),
    "a stuck predictor": (None, slice("2015-08", None), stuck, "2015-"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_month_stops_unless_it_is_confirmed(fault, layout):
    quantity, when, change, month = FAULTS[fault]
    clean = LAYOUTS[layout](GRIDS[quantity])
    when = pd.to_datetime(when) if isinstance(when, list) else when
    values = changed(clean, when, change)
    assert Screen("x.nc", quantity)(clean) is clean
    with pytest.raises(GridcastError, match=rf"x\.nc in .*{month}.*usual range.*confirmed = \["):
        Screen("x.nc", quantity)(values)
    confirmed = month_set(values["time"].sel(time=when).to_numpy())
    assert Screen("x.nc", quantity, confirmed)(values) is values


@pytest.mark.parametrize("back", [1, 12])
@pytest.mark.parametrize("quantity", GRIDS)
def test_a_map_that_is_a_copy_stops(quantity, back):
    values = GRIDS[quantity].copy(deep=True)
    values[-1] = values[-1 - back].to_numpy()
    with pytest.raises(GridcastError, match=r"2015-12\) is a copy of the"):
        Screen("", quantity)(values)


@pytest.mark.parametrize(
    ("quantity", "when", "change", "words"),
    [
        ("precipitation", NEWEST, lambda v: v * 0, "rainless in many cells"),
        ("precipitation", LAST_THREE, lambda v: v / 30, "almost rainless in many cells"),
        ("temperature", NEWEST, lambda v: v * 1.8 + 32, "beyond what weather"),
        (None, NEWEST, lambda v: v * np.nan, "has values at 16 points in December 2015"),
    ],
)
def test_half_a_map_is_enough_to_stop(quantity, when, change, words):
    grid = GRIDS[quantity] * (3 if quantity == "precipitation" else 1)
    with pytest.raises(GridcastError, match=words):
        Screen("", quantity)(changed(grid, when, change, lat=grid["lat"][:3]))


def test_a_field_of_zeros_stops():
    with pytest.raises(GridcastError, match="the same in every cell"):
        Screen("", None)(changed(GRIDS[None], NEWEST, lambda v: v * 0))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("when", [EARLY, NEWEST])
@pytest.mark.parametrize(
    ("quantity", "value"), [("precipitation", 9000), ("temperature", 55), (None, 27.8)]
)
def test_a_lone_value_is_blanked_and_counted(quantity, value, when, lazy, caplog, no_compute):
    grid = GRIDS[quantity].transpose("lon", "time", "lat")
    cell = {"lat": grid["lat"][2].item(), "lon": grid["lon"][3].item()}
    values = changed(grid, when, lambda v: v * 0 + value, **cell)
    with no_compute():
        found = Screen("x.nc", quantity)(values.chunk(time=100, lon=2) if lazy else values)
    xr.testing.assert_identical(found.compute(), changed(grid, when, lambda v: v * np.nan, **cell))
    assert caplog.text.count("1 lone value") == 1
    assert f"{when.start} at lat {cell['lat']:g}, lon {cell['lon']:g}" in caplog.text


def test_one_gauge_that_reports_zeros_is_left_without_its_newest_month():
    grid = 3 * GRIDS["precipitation"]
    found = Screen("", "precipitation")(changed(grid, LAST_THREE, lambda v: v * 0, lat=25, lon=65))
    assert np.argwhere(found.isnull().to_numpy()).tolist() == [[len(grid) - 1, 0, 0]]


def test_a_large_grid_gives_the_same_in_bands_and_by_disk(monkeypatch):
    values = changed(GRIDS["precipitation"], EARLY, lambda v: v + 9000, lat=27, lon=66)
    monkeypatch.setattr(screen, "_VALUES_AT_ONCE", 10)
    monkeypatch.setattr(screen, "_VALUES_IN_MEMORY", 10)
    blanks = Screen("", "precipitation").examine(values.chunk(time=50)).blanks
    assert {dim: at.tolist() for dim, at in blanks.items()} == {
        "time": [119],
        "lat": [2],
        "lon": [1],
    }


def test_a_steep_trend_and_a_frozen_sea_that_thaws_are_weather():
    time = xr.date_range("1850", periods=12 * 175, freq="MS")
    random = np.random.default_rng(0)
    warming = 2 * np.linspace(0, 1, len(time)) ** 4 + random.normal(0, 0.08, len(time))
    assert not stops(xr.DataArray(warming, {"time": time}), None)
    sea = changed(GRIDS[None], slice("2005"), lambda v: v * 0 - 1.8, lat=[0, 5])
    assert Screen("", None)(sea) is sea


@given(st.integers(240, 539), st.floats(0, 20), st.sampled_from(list(GRIDS)))
def test_later_months_change_no_earlier_verdict(cut, factor, quantity):
    values = GRIDS[quantity].copy(deep=True)
    values[100, 1, 1], values[cut - 1, 2, 2] = 9000 if quantity == "precipitation" else 800, 60
    rewritten = values.copy(deep=True)
    rewritten[cut:] = rewritten[cut:] * factor + factor
    later = Screen("", quantity, month_set(values["time"][cut:].to_numpy()))
    one, other = (later(record)[:cut] for record in (values, rewritten))
    assert one[100, 1, 1].isnull()
    xr.testing.assert_identical(one, other)


@pytest.mark.parametrize("lazy", [False, True])
def test_the_mean_of_part_of_a_box_is_missing(lazy, no_compute):
    field = (PREDICTORS["field"] + PREDICTORS["field"]["lat"]).where(lambda f: f["lon"] > 0)
    holed = changed(field, EARLY, lambda v: v * np.nan, lat=[0, 5])
    with no_compute():
        mean = box_mean(holed.chunk(time=50) if lazy else holed)
    xr.testing.assert_allclose(mean, changed(box_mean(field), EARLY, lambda v: v * np.nan))


def test_no_real_month_stops_a_run(real_data):
    extremes = {"pakistan_national pr": ["2010-07", "2022-08"], "bali pr": ["1997-10", "1997-12"]}
    replayed = 0
    for name, quantity, values in records(real_data):
        assert not false_stops(values, quantity), name
        replayed += len(newest_months(values))
        for month in extremes.pop(name, ()):
            assert not stops(values.sel(time=slice(month)), quantity)
            assert not stops(values, quantity, parse_month(month))
    assert replayed > 30_000 and not extremes


@pytest.mark.parametrize(("layout", "stopped"), [("series", False), ("grid", True)])
def test_an_old_dry_spell_stops_a_region_but_not_a_gauge(layout, stopped):
    rain = changed(GRIDS["precipitation"], slice("1999-10", "1999-12"), lambda v: v * 0)
    assert stops(LAYOUTS[layout](rain), "precipitation") == stopped

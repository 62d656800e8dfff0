"""A cell's values do not depend on the box, the years or the other stations that are read."""

from unittest import mock

import numpy as np
import pandas as pd
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gridcast.errors import GridcastError
from gridcast.io import record
from gridcast.io.open import open_data

TIME = pd.date_range("2001-01-01", periods=36, freq="MS", name="date")
ODD = st.lists(
    st.sampled_from([99.9, 99.99, 999.0, 999.9, 9999.0, -99.9, -999.0, 1e20]), max_size=8
)
LABELS = [
    ("pr", {"units": "mm"}, 1),
    ("pr", {"units": "mm/day"}, 1 / 30),
    ("tp", {"units": "m", "GRIB_stepType": "avgad"}, 1 / 30_000),
    ("tp", {"units": "m"}, 1 / 1000),
]


def desert_to_monsoon(seed, odd, scale=1):
    """Four places and three years of very different wetness, with numbers that may be codes."""
    random = np.random.default_rng(seed)
    wetness = np.outer(np.repeat(random.permutation([0.1, 1, 2]), 12), [2, 20, 100, 300])
    values = (random.gamma(2, 0.5, (36, 4)) * wetness).round(1) * scale
    values.flat[random.choice(values.size, len(odd), replace=False)] = odd
    return values


def rain_or_refusal(path, **options):
    try:
        return open_data(path, quantity="precipitation", **options).compute()
    except GridcastError as error:
        return str(error)


@settings(max_examples=40)
@given(st.integers(0, 999), ODD, st.sampled_from(LABELS), st.integers(0, 3), st.booleans())
def test_grids(tmp_path_factory, seed, odd, label, column, large):
    name, attrs, scale = label
    axes = {"time": TIME.values, "lat": [30.0], "lon": [60.0, 61, 62, 63]}
    data = xr.DataArray(desert_to_monsoon(seed, odd, scale)[:, None], axes, name=name, attrs=attrs)
    folder = tmp_path_factory.mktemp("years")
    for year, part in data.groupby("time.year"):
        part.to_netcdf(folder / f"{year}.nc")
    with mock.patch.object(record, "SAMPLE_VALUES", 40 if large else 10_000):
        whole = rain_or_refusal(folder / "*.nc")
        boxed = rain_or_refusal(folder / "*.nc", box=(60 + column, 60 + column, 29, 31))
        one_year = rain_or_refusal(folder / "2002.nc")
    if isinstance(whole, str):
        assert boxed == whole
        return
    assert_array_equal(boxed[:, 0, 0], whole[:, 0, column])
    if not isinstance(one_year, str):  # a year's values may contradict a unit, but choose none
        assert_array_equal(one_year, whole[12:24])


@settings(max_examples=40)
@given(st.integers(0, 999), ODD, st.sampled_from(["A", "B", "C", "D"]), st.booleans())
def test_stations(tmp_path_factory, seed, odd, place, long):
    table = pd.DataFrame(desert_to_monsoon(seed, odd), TIME, pd.Index([*"ABCD"], name="station"))
    folder = tmp_path_factory.mktemp("stations")
    (table.stack().rename("rain") if long else table).to_csv(folder / "all.csv")
    whole = open_data(folder / "all.csv", quantity="precipitation")
    alone = open_data(folder / "all.csv", quantity="precipitation", places=place)
    assert_array_equal(alone[:, 0], whole.sel(place=place))
    for name in table:
        table[name].rename("rain (mm)").to_csv(folder / f"{name}.txt")
    whole = open_data(folder / "*.txt", quantity="precipitation")
    alone = open_data(folder / f"{place}.txt", quantity="precipitation")
    assert_array_equal(alone, whole.sel(place=place))

"""What holds for every index, whatever form its input takes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gridcast
from gridcast.indices.definitions import window_weights
from gridcast.indices.fitting import DISTRIBUTIONS
from gridcast.indices.table import amount_at, index_flags, monthly_amount

YEARS = (1981, 2010)
examples = settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])


def index_of(name, weather, scale=3):
    rain, warmth = weather["precipitation"], weather["temperature"]
    if name == "spei":
        return gridcast.spei(rain, gridcast.pet(warmth, calibration=YEARS), scale, YEARS)
    return getattr(gridcast, name)(rain, *([warmth] if name == "spti" else []), scale, YEARS)


@examples
@given(scale=st.integers(1, 48), seed=st.integers(0, 99))
def test_more_rain_never_lowers_an_index(weather, name, scale, seed):
    random, rain = np.random.default_rng(seed), weather["precipitation"]
    rain = rain.where(random.random(rain.shape) > 0.3, 0)
    extra = (
        random.gamma(0.2, 100, rain.shape) * (rain.time.dt.year > YEARS[1]).values[:, None, None]
    )
    drier, wetter = (
        index_of(name, weather.assign(precipitation=r), scale) for r in (rain, rain + extra)
    )
    assert not (wetter < drier - 1e-7).any()
    assert (wetter > drier).any()


@examples
@given(scale=st.integers(1, 48))
def test_mean_zero_and_spread_one_over_the_calibration_years(weather, name, scale):
    by_month = index_of(name, weather, scale).to_numpy()[:360].reshape(30, 12, -1)
    assert abs(np.nanmean(by_month, axis=(0, 2))).max() < 0.05
    assert abs(np.nanstd(by_month, axis=(0, 2)) - 1).max() < 0.07


@examples
@given(order=st.permutations(["time", "lat", "lon"]), flipped=st.sampled_from(["time", "lat"]))
def test_axis_order_and_direction_change_nothing(weather, name, order, flipped):
    turned = weather.transpose(*order).isel({flipped: slice(None, None, -1)})
    xr.testing.assert_allclose(
        index_of(name, turned).sortby(flipped), index_of(name, weather), atol=1e-9
    )


@examples
@given(
    rain=st.sampled_from([("mm/day", 1, 1), ("kg m-2 s-1", 86400, 1), ("inches", 25.4, 0)]),
    heat=st.sampled_from([("K", 1, 273.15), ("degF", 1.8, 32)]),
)
def test_units_change_nothing(weather, name, rain, heat):
    per = rain[1] * weather.time.dt.days_in_month ** rain[2]
    other = weather.assign(
        precipitation=(weather["precipitation"] / per).assign_attrs(units=rain[0]),
        temperature=(weather["temperature"] * heat[1] + heat[2]).assign_attrs(units=heat[0]),
    )
    assert_allclose(index_of(name, other), index_of(name, weather), atol=1e-6)


def test_a_series_places_and_members_match_the_grid(weather, name):
    grid = index_of(name, weather)
    assert grid.name == f"{name}_3"
    xr.testing.assert_allclose(index_of(name, weather.isel(lat=1, lon=2)), grid[:, 1, 2], atol=1e-9)
    places = weather.stack(place=["lat", "lon"]).reset_index("place")
    assert_allclose(index_of(name, places), grid.values.reshape(480, -1), atol=1e-9)
    assert_allclose(index_of(name, weather.expand_dims(member=2))[:, 1], grid, atol=1e-9)


def test_a_wide_grid_matches_its_cells(weather, name):
    wide = weather.isel(lon=np.arange(100) % 4).assign_coords(lon=np.arange(100.0))
    assert_allclose(index_of(name, wide), np.tile(index_of(name, weather), 25), atol=1e-9)


def test_single_precision_stays_single(weather, name):
    single = index_of(name, weather.astype(np.float32))
    assert single.dtype == np.float32
    assert_allclose(single, index_of(name, weather), atol=1e-4)


def test_whole_numbers_are_not_wrapped(rain):
    whole, demand = (
        rain.astype(np.uint16),
        rain[::-1].assign_coords(time=rain.time).astype(np.uint16),
    )
    assert_array_equal(gridcast.spei(whole, demand), gridcast.spei(whole * 1.0, demand * 1.0))


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_other_calendars_keep_their_months(rain, calendar):
    time = xr.date_range("1981-01-01", periods=480, freq="MS", calendar=calendar)
    index = gridcast.spi(rain.assign_coords(time=time), 3, YEARS)
    assert_array_equal(index, gridcast.spi(rain, 3, YEARS))
    assert_array_equal(index.time, time)


def test_rain_and_pet_are_matched_by_month_and_place(weather, rain):
    demand = gridcast.pet(weather["temperature"], calibration=YEARS)
    expected = gridcast.spei(rain, demand, 3, YEARS)
    early = rain.assign_coords(time=rain.time + pd.Timedelta(hours=6))
    other = demand.assign_coords(time=rain.time + pd.Timedelta(days=15), lon=rain.lon + 1e-6)
    index = gridcast.spei(early, other[:-5, ::-1].T, 3, YEARS)
    assert_array_equal(index[:-5], expected[:-5])
    assert index[-5:].isnull().all()
    assert_array_equal(index.time, early.time)
    assert_allclose(gridcast.spei(rain[:, 1, 2], demand, 3, YEARS), expected[:, 1, 2], atol=1e-9)


@pytest.mark.parametrize("chunks", [{"time": 50}, {"lat": 1, "lon": 3}, {"time": 200, "lon": 1}])
def test_dask_input_stays_lazy_and_gives_the_same(weather, name, chunks, no_compute):
    def everything(data):
        parameters = gridcast.fit_index(data, name, 3, YEARS)
        return xr.Dataset(
            {
                "direct": index_of(name, data),
                "applied": gridcast.apply_index(data, parameters),
                "flags": index_flags(data, parameters),
                "limits": amount_at(parameters, [-1, -2], 4),
                "departure": gridcast.departure(data["precipitation"]),
                "prn": gridcast.effective_precipitation(data["precipitation"])["prn"],
            }
        )

    with no_compute():
        lazy = everything(weather.chunk(chunks))
    assert all(variable.chunks for variable in lazy.values())
    eager = everything(weather)
    xr.testing.assert_allclose(lazy.compute(), eager, atol=1e-9)
    assert_allclose(eager["direct"], eager["applied"], atol=1e-9)


def test_large_chunks_are_split(no_compute):
    import dask.array

    time = pd.date_range("1950", periods=900, freq="MS")
    values = dask.array.ones((900, 360, 720), chunks=(100, -1, -1))
    with no_compute():
        index = gridcast.spi(xr.DataArray(values, {"time": time}, ["time", "lat", "lon"]))
    assert np.prod(index.data.chunksize) < 5e6


CASES = [
    *(("spi", one) for one in DISTRIBUTIONS if one != "z-score"),
    *(("spei", one) for one in ("bic", "empirical", "log-logistic", "pearson3")),
    ("edi", None),
    ("spti", None),
]


@pytest.mark.parametrize(("name", "distribution"), CASES)
def test_amount_at_inverts_the_index(weather, name, distribution):
    rain, random = weather["precipitation"], np.random.default_rng(5)
    dry_years = random.random((40, 1, 3, 4)) < np.linspace(0, 0.6, 12).reshape(3, 4)
    rain.values[np.repeat(dry_years, 12, axis=1).reshape(rain.shape)] = 0
    amount = monthly_amount(weather, name, YEARS)
    parameters = gridcast.fit_index(amount, name, 2, YEARS, distribution)
    index, weights = gridcast.apply_index(amount, parameters)[3::12], window_weights(name, 2)
    totals = (weights[0] * amount.shift(time=1) + weights[1] * amount)[3::12]
    limits = amount_at(parameters, np.linspace(-2.97, 2.97, 40), 4)
    assert limits.notnull().all()
    xr.testing.assert_equal(
        limits.level >= index, (limits >= totals).transpose("level", *index.dims)
    )
    assert np.isneginf(limits).any() == (name != "spei")

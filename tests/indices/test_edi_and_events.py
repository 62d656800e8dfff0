import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gridcast
from gridcast.indices.definitions import window_weights


def test_effective_weights():
    assert_allclose(window_weights("edi", 3), [0.3333, 0.8333, 1.8333], atol=5e-5)
    assert window_weights("edi", 12)[-1] == pytest.approx(3.1032, abs=5e-5)


def test_edi_follows_byun_and_wilhite(rain):
    station = rain[:, 0, 0].to_series()
    ep = sum(station.rolling(months).mean() for months in range(1, 13))
    by_month = ep.groupby(ep.index.month)
    dep = ep - by_month.transform("mean")
    prn = dep / sum(1 / months for months in range(1, 13))
    steps = gridcast.effective_precipitation(rain).isel(lat=0, lon=0)
    for name, expected in {"ep": ep, "dep": dep, "prn": prn}.items():
        assert_allclose(steps[name], expected, atol=1e-8)
    assert_allclose(gridcast.edi(rain)[:, 0, 0], prn / prn.groupby(ep.index.month).transform("std"))


def test_spti_standardises_sums_of_de_martonnes_ratio(weather, rain):
    ratio = rain / (10 + weather["temperature"])
    expected = gridcast.spi(ratio, 6, distribution="bic")
    assert_allclose(gridcast.spti(rain, weather["temperature"]), expected)


def test_departure_from_normal(series):
    values = np.tile([0.0] + [40.0] * 11, 31)
    values[-12], values[-3:] = 5, [60, 0, 30]
    assert_allclose(gridcast.departure(series(values), 1, (1981, 2010))[-3:], [50, -100, -25])
    assert gridcast.departure(series(values), 3, (1981, 2010))[-1] == -25
    assert gridcast.departure(series(values), 1, (1981, 2010))[::12].isnull().all()


def test_a_season_across_new_year_sums_its_own_months(series):
    percent = gridcast.departure(series(np.arange(1, 253)), 6)[3::12]
    sums = 81 + 72 * np.arange(20)
    assert_allclose(percent, [np.nan, *(100 * (sums / sums.mean() - 1))])


def test_events(series):
    index = series([0.5, -0.5, -1, -2.2, -1.3, -0.2, 1, -1.6, np.nan, -1.1, 0, -0.4, 0.3])
    events = gridcast.drought_events(index)
    assert events.iloc[0].to_dict() == {
        "onset": pd.Timestamp("1981-03"),
        "end": pd.Timestamp("1981-05"),
        "duration": 3,
        "severity": pytest.approx(4.5),
        "intensity": pytest.approx(1.5),
        "peak": -2.2,
        "peak_time": pd.Timestamp("1981-04"),
        "complete": True,
        "category": "extreme",
    }
    assert events["complete"].tolist() == [True, False, False]
    assert gridcast.drought_events(index, onset=0)["duration"].tolist() == [5, 1, 1]
    assert len(gridcast.drought_events(index, shortest=2)) == 1
    assert len(gridcast.drought_events(index.drop_isel(time=3))) == 4
    assert list(gridcast.drought_events(index, -3)) == list(events)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([-2.0, -1.0, -0.5, 1.0, np.nan]), min_size=1, max_size=30))
def test_events_match_a_plain_loop(series, values):
    runs = [list(run) for dry, run in itertools.groupby(values, lambda v: v <= -1) if dry]
    events = gridcast.drought_events(series(np.transpose([values, values])))
    expected = [[place, len(run), -sum(run), min(run)] for place in (0, 1) for run in runs]
    assert events[["place", "duration", "severity", "peak"]].to_numpy().tolist() == expected


def test_events_on_a_lazy_grid(rain):
    index = gridcast.spi(rain)
    events = gridcast.drought_events(index)
    pd.testing.assert_frame_equal(gridcast.drought_events(index.T.chunk(lon=3, time=99)), events)
    cell = events.query("lat == 30 and lon == 74")
    assert cell["duration"].sum() == (index.sel(lat=30, lon=74) <= -1).sum()

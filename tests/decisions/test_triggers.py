"""Thresholds, the trigger table and economic value."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridcast
from gridcast.decisions.triggers import Rule, ZoneRecord, acting_threshold, economic_value
from gridcast.folds import Scheme
from tests.weather import weather

CHANCES = [10, 60, 20, 5, 45, 30, 15, 70, 25, 12, 8, 55, 18, 35, 22, 65, 14, 28, 40, 9]
DROUGHTS = (2002, 2004, 2008, 2014, 2016)


def record(scheme="blocks", chances=CHANCES, gap=1):
    years = np.arange(2001, 2001 + len(chances))
    chance, happened = np.array([chances], float), np.isin(years, DROUGHTS)[None] * 1.0
    return ZoneRecord(["all"], years, chance, 0 * chance + 16, happened, Scheme(scheme, 5, gap))


def row(record, now=50.0, shown=True, **rule):
    return record.triggers(Rule(**rule), np.array([now]), np.array([shown])).iloc[0]


@pytest.mark.parametrize(
    ("hits", "misses", "false_alarms", "cost", "value"),
    [
        (5, 0, 0, 0.2, 1),
        (5, 0, 15, 0.2, 0),  # always acting, which at this cost is the best blind policy
        (0, 5, 0, 0.5, 0),  # never acting, likewise
        (3, 2, 1, 0.2, (4 - 2.8) / (4 - 1)),
        (3, 2, 1, 0.5, (5 - 4) / (5 - 2.5)),
        (0, 5, 4, 0.2, (4 - 5.8) / (4 - 1)),
        (0, 0, 4, 0.2, np.nan),
    ],
)
def test_value_by_hand(hits, misses, false_alarms, cost, value):
    counts = np.array([hits, misses, false_alarms, 20.0])
    np.testing.assert_allclose(economic_value(*counts, cost), value, atol=1e-12)


@given(*[st.integers(1, 30)] * 4, st.floats(0.01, 0.99))
def test_value_is_richardsons_formula_in_rates(hits, misses, false_alarms, quiet, cost):
    years = hits + misses + false_alarms + quiet
    base, h, f = (
        (hits + misses) / years,
        hits / (hits + misses),
        false_alarms / (false_alarms + quiet),
    )
    blind = min(cost, base)
    value = (blind - f * cost * (1 - base) + h * base * (1 - cost) - base) / (blind - base * cost)
    found = economic_value(*np.array([hits, misses, false_alarms, years], float), cost)
    assert found == pytest.approx(value)


def test_a_fixed_threshold_by_hand():
    found = row(record(), threshold=50)
    assert found["years_fired"] == "2002 2008 2012 2016"
    assert found[["years", "hits", "misses", "false_alarms"]].tolist() == [20, 3, 2, 1]
    assert found["value"] == pytest.approx(0.4)
    assert found["value_low"] < 0.4 < found["value_high"]
    assert found["act"] and not row(record(), now=49.9, threshold=50)["act"]


def test_one_year_in_five_by_hand():
    # The blocks leave 14, 13, 13 and 14 years, of which the highest three act.
    assert record().thresholds(Rule())[0].tolist() == [55] * 10 + [45] * 5 + [55] * 5
    found = row(record())
    assert (found["threshold"], found["act"]) == (55, False)
    assert found["years_fired"] == "2002 2008 2012 2016"


@pytest.mark.parametrize("scheme", ["forward", "split"])
def test_other_schemes_wait_for_eight_earlier_years(scheme):
    # 2001-2009, of which two act; then 2001-2014, of which three do.
    wanted = [np.nan] * 10 + [60] * 5 + [55] * 5
    np.testing.assert_array_equal(record(scheme).thresholds(Rule())[0], wanted)
    found = row(record(scheme))
    assert found[["years", "hits", "misses", "false_alarms"]].tolist() == [10, 1, 1, 0]


@pytest.mark.parametrize(("scheme", "last"), [("blocks", 16), ("forward", 20), ("split", 20)])
@pytest.mark.parametrize("gap", [0, 1])
def test_a_threshold_ignores_its_block_and_the_years_beside_it(scheme, last, gap):
    def threshold(hidden):
        chances = np.array(CHANCES, float)
        chances[hidden] = 90 + np.arange(20)[hidden] / 10
        return record(scheme, chances, gap).thresholds(Rule())[0, 12]

    assert threshold(slice(9, last)) == threshold(slice(0))
    assert threshold(slice(8, last)) != threshold(slice(0))


@given(st.lists(st.integers(0, 12), min_size=8, max_size=40), st.floats(1.1, 20))
def test_a_threshold_acts_as_often_as_it_may_and_no_more(chances, one_year_in):
    chances = np.array(chances, float)
    threshold = acting_threshold(chances, one_year_in)
    allowed = min(round(len(chances) / one_year_in), len(chances) - 1)
    assert threshold > 0 and (chances >= threshold).sum() <= allowed
    assert (chances >= chances[chances < threshold].max()).sum() > allowed


def test_years_without_a_forecast_or_an_outcome_are_not_counted():
    gappy = record(chances=[np.nan, np.nan, *CHANCES[2:]])
    gappy = replace(gappy, happened=np.where(gappy.years == 2012, np.nan, gappy.happened))
    found = row(gappy, now=np.nan, threshold=50)
    assert found[["years", "hits", "misses", "false_alarms"]].tolist() == [17, 2, 2, 0]
    assert found.isna()["act"]


def test_value_without_skill_is_called_chance():
    lucky = record(chances=[90 * (year in DROUGHTS) for year in range(2001, 2021)])
    assert row(lucky, threshold=50)[["value", "verdict"]].tolist() == [1, "has saved money"]
    assert row(lucky, shown=False, threshold=50)["verdict"] == "no better than chance"


def triggers_of_places(signal):
    observations, predictors = weather(signal, years=60, shape=(6, 8), together=0)
    rain = observations["precipitation"].stack(place=["lat", "lon"]).reset_index("place", drop=True)
    rain = rain.assign_coords(place=[f"gauge {number}" for number in range(48)])
    past = gridcast.hindcast(rain, predictors, seasons="rabi", leads=6, block=10, models=[])
    return gridcast.triggers(past).query("zone != 'all'")


def test_on_noise_triggers_have_no_value_and_say_so():
    table = triggers_of_places(0)
    assert table["value"].mean() < 0.02
    assert set(table["verdict"]) == {"no better than chance"}


def test_under_a_signal_they_have_value_and_act_one_year_in_five():
    table = triggers_of_places(0.6)
    assert table["value"].mean() > 0.3 and table["skill_shown"].mean() > 0.8
    acted = (table["hits"] + table["false_alarms"]) / table["years"]
    assert acted.mean() == pytest.approx(0.2, abs=0.04)

"""Nothing after the issue month, or from the held-out block, reaches rain, chances or triggers."""

import numpy as np
import pytest
import xarray as xr

import gridcast
from gridcast import Forecaster, Season
from gridcast.decisions.answers import _records
from gridcast.decisions.triggers import Rule
from tests.decisions.layers import ZONES, raster
from tests.forecast.test_honesty import CALIBRATION, rewritten
from tests.weather import weather

RAIN = ["rain_probability", "rain_quantile_10", "rain_quantile_90"]


def changed(first, last):
    observations, predictors = weather(0.5)
    ocean = rewritten(predictors["ocean"], first, last)
    return rewritten(observations, first, last), {"ocean": ocean}


def answers(past):
    chances = gridcast.drought_chance(past, zones=ZONES).drop_vars("observed")
    return chances.assign(past[RAIN])


@pytest.mark.parametrize(
    ("months", "lead", "last", "options"),
    [
        (6, 6, "2011-04", {}),
        (6, 3, "2011-04", {"index": "spi"}),
        (12, 3, "2010-04", {"gap": 0}),
        (24, 3, "2010-04", {"gap": 0}),
        (24, 12, "2010-04", {"gap": 0, "index": "spi"}),
        (24, 3, "2015-12", {"gap": 0, "scheme": "forward"}),
    ],
)
def test_what_follows_the_issue_month_changes_no_hindcast(months, lead, last, options):
    options = options | {"years": (2008, 2010), "calibration": CALIBRATION, "models": []}

    def of_2008(first):
        season = Season.ending("window", "apr", months)
        past = gridcast.hindcast(*changed(first, last), seasons=season, leads=lead, **options)
        return answers(past).sel(year=2008)

    before, issue = of_2008("2016-01"), np.datetime64("2008-04") - lead
    assert before["chance"].notnull().all() and before["rain_probability"].notnull().all()
    xr.testing.assert_identical(of_2008(issue + 1), before)
    assert (of_2008(issue)["rain_quantile_10"] != before["rain_quantile_10"]).all()


@pytest.mark.parametrize(("months", "gap"), [(6, 1), (12, 1), (24, 0)])
def test_the_rest_of_the_block_teaches_nothing(months, gap):
    options = {"years": (2004, 2008), "calibration": CALIBRATION, "models": [], "gap": gap}

    def of_2008(first, last):
        season = Season.ending("window", "apr", months)
        past = gridcast.hindcast(*changed(first, last), seasons=season, leads=3, **options)
        return answers(past).sel(year=2008)

    xr.testing.assert_identical(of_2008("2002-05", "2006-04"), of_2008("2016-01", "2016-01"))


def test_a_forward_threshold_is_what_could_have_been_set_at_the_time():
    def threshold(first):
        options = {"seasons": "rabi", "leads": 3, "scheme": "forward", "models": []}
        past = gridcast.hindcast(*changed(first, "2015-12"), **options)
        ((_, record, *_),) = _records(past, None, Rule(), (None, ZONES))
        return record.thresholds(Rule())[:, record.years == 2008]

    before = threshold("2016-01")
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(threshold("2006-05"), before)
    assert (threshold("1995-01") != before).any()


@pytest.mark.parametrize("months", [3, 12, 24])
def test_a_rolling_forecast_is_the_same_whatever_came_later(months):
    season = Season.rolling("coming", months, 3, "2008-01")

    def issued(observations, predictors):
        forecaster = Forecaster(season, calibration=CALIBRATION, models=[], amounts=[150])
        forecaster.fit(observations, predictors, issue="2008-01")
        forecast = forecaster.predict(observations, predictors, 2008)
        exposed = gridcast.exposure(forecast, {"people": raster(np.ones((4, 6)))}, zones=ZONES)
        return forecast, gridcast.drought_chance(forecast, zones=ZONES), exposed.to_xarray()

    observations, predictors = changed("2008-02", "2015-12")
    then = observations.sel(time=slice("2008-01")), predictors
    for found, wanted in zip(issued(observations, predictors), issued(*then), strict=True):
        xr.testing.assert_identical(found, wanted)

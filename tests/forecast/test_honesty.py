"""Nothing from a forecast's held-out years, or after its issue month, may reach it."""

import numpy as np
import pytest
import xarray as xr

import gridcast
from tests.weather import weather, write_study

CALIBRATION = (1971, 2000)
FORECASTS = ["probability", "expected"]


def rewritten(data, first, last):
    """The data with other values from month `first` to month `last`."""
    inside = (data["time"] >= np.datetime64(first)) & (data["time"] <= np.datetime64(last))
    with xr.set_options(keep_attrs=True):
        return data.where(~inside, data.roll(time=84) * 0.7)


def forecast_of_2008(observations, predictors, **options):
    options = {"years": (2008, 2010), "calibration": CALIBRATION, "seasons": "rabi"} | options
    found = gridcast.hindcast(observations, predictors, **options)[FORECASTS].sel(year=2008)
    assert found["probability"].notnull().all()
    return found


@pytest.mark.parametrize(
    ("lead", "first", "last", "options"),
    [
        (6, "2007-11", "2011-04", {}),
        (3, "2008-02", "2011-04", {"method": "gamma", "index": "spi"}),
        (3, "2008-02", "2011-04", {"raw": True, "index": "edi"}),
        (12, "2007-05", "2010-04", {"gap": 0}),
        (4, "2008-01", "2015-12", {"scheme": "forward"}),
        (7, "2007-10", "2015-12", {"scheme": "split", "index": "spti"}),
    ],
)
def test_rewriting_what_follows_the_issue_month_changes_no_model(lead, first, last, options):
    observations, predictors = weather(0.5)
    before = forecast_of_2008(observations, predictors, leads=lead, **options)

    def after(start):
        changed = {name: rewritten(one, start, last) for name, one in predictors.items()}
        return forecast_of_2008(
            rewritten(observations, start, last), changed, leads=lead, **options
        )

    xr.testing.assert_identical(after(first), before)
    # The test can fail: the issue month itself does reach the forecast.
    moved = abs(after(np.datetime64(first) - 1) - before)["expected"].sel(model="blend")
    assert moved.min() > 0


@pytest.mark.parametrize(
    "options",
    [
        {"calibration": (1991, 2015)},
        {"calibration": None, "index": "spti", "years": None},
        {"calibration": (1981, 2010), "index": "edi", "gap": 0, "block": 1},
    ],
)
@pytest.mark.parametrize(("lead", "first"), [(6, "2001-11"), (3, "2002-02"), (12, "2001-05")])
def test_forward_is_a_true_replay_even_in_the_calibration_years(options, lead, first):
    observations, predictors = weather(0.5)
    options = {"seasons": "rabi", "scheme": "forward", "years": (2000, 2003)} | options

    def replay(observations, predictors):
        found = gridcast.hindcast(observations, predictors, leads=lead, models="knn", **options)
        return found[FORECASTS].sel(year=slice(2000, 2002))

    before = replay(observations, predictors)
    assert before["probability"].notnull().all()
    later = rewritten(observations, first, "2015-12")
    # A cell that dries up, or closes, later on must not change which cells teach the others.
    later["precipitation"].loc[first:, 25, 65] = np.nan
    changed = {name: rewritten(one, first, "2015-12") for name, one in predictors.items()}
    xr.testing.assert_identical(replay(later, changed), before)


def test_a_forward_study_scores_the_index_as_it_was_then_defined(tmp_path):
    observations, predictors = weather(0.5, shape=(2, 2))
    rain = observations["precipitation"]
    extra = '[forecast]\nmodels = ["regression"]\n[hindcast]\nscheme = "forward"\nleads = [6, 3]'
    study = write_study(tmp_path, rain.to_dataset(), predictors, extra)
    stored = gridcast.run(study, tmp_path / "out", stage="hindcast").open("hindcast")
    then = gridcast.spi(rain, calibration=(1971, 2000)).sel(time="2003-04-01")
    np.testing.assert_allclose(stored["observed"].sel(season="rabi", year=2003), then, atol=1e-4)
    direct = gridcast.hindcast(rain, predictors, models="regression", scheme="forward")
    same = direct.sel(year=stored["year"]), stored.sel(lead=[6, 3])
    np.testing.assert_allclose(*(one["probability"] for one in same), atol=1e-5)


def test_the_gap_year_before_a_block_teaches_nothing():
    observations, predictors = weather(0.5)
    changed = rewritten(observations, "2006-11", "2007-04")
    xr.testing.assert_identical(
        forecast_of_2008(changed, predictors, leads=6),
        forecast_of_2008(observations, predictors, leads=6),
    )


def test_a_delayed_predictor_is_not_read_early():
    observations, predictors = weather(0.5)

    def forecast(ocean):
        late = {"ocean": gridcast.Predictor(ocean, delay=2)}
        return forecast_of_2008(observations, late, leads=6, models="regression")

    before = forecast(predictors["ocean"])
    assert forecast(rewritten(predictors["ocean"], "2007-09", "2007-10")).identical(before)
    assert not forecast(rewritten(predictors["ocean"], "2007-08", "2007-10")).identical(before)


def pooled(hindcast, score):
    return gridcast.verify(hindcast)["pooled"].sel(score=score, estimate="value")


def test_thousands_of_noise_predictors_earn_no_skill():
    observations, _ = weather(years=60, shape=(8, 8), together=0)
    noise = np.random.default_rng(1).normal(size=(720, 1000))
    noise = xr.DataArray(noise, {"time": observations["time"]}, ("time", "place"))
    hindcast = gridcast.hindcast(
        observations["precipitation"], {"noise": noise}, seasons="rabi", block=10
    )
    skill = pooled(hindcast, "rpss_esp")
    assert skill.max() < 0.01
    assert skill.drop_sel(model="climatology").min() > -0.01


def test_a_planted_signal_is_found_by_every_model():
    observations, predictors = weather(0.6, years=60)
    hindcast = gridcast.hindcast(observations, predictors, seasons="rabi", leads=6, block=10)
    skill = pooled(hindcast, "rpss_trend").squeeze()
    # Noise earns under 0.01.
    assert skill.drop_sel(model=["climatology", "esp", "trend", "persistence"]).min() > 0.12


def test_intervals_of_the_index_hold_what_they_say():
    observations, predictors = weather(0.4, years=70, shape=(8, 8), together=0.1)
    forecaster = gridcast.Forecaster("kharif", 3, models="regression")
    forecaster.fit(observations, predictors, issue="2025-10")
    pet = gridcast.pet(temperature=observations["temperature"])
    index = gridcast.spei(observations["precipitation"], pet)
    inside = []
    for year in range(2026, 2041):
        low, high = forecaster.predict(observations, predictors, year)["quantiles"].sel(
            quantile=[0.1, 0.9]
        )
        outcome = index.sel(time=f"{year}-10-01")
        inside.append(((outcome > low) & (outcome < high)).to_numpy())
    assert 0.73 < np.mean(inside) < 0.87

"""Noise is never said to have skill, whatever the index and its calibration years."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridcast
from benchmarks.noise import false_claims, noise_study
from gridcast.products import words
from gridcast.products.view import View
from tests.verification.hindcasts import hindcast_of
from tests.weather import weather, write_study

EVE = {"seasons": "rabi", "leads": 6, "models": "regression"}


def table_of(observations, predictors=None, **options):
    hindcast = gridcast.hindcast(observations, predictors, **EVE | options)
    return hindcast, gridcast.skill_table(gridcast.verify(hindcast)).set_index("model")


def test_noise_studies_claim_nothing():
    studies = (noise_study(number, seed=1, side=10, models="regression") for number in range(24))
    claims = false_claims(pd.concat(studies, ignore_index=True))
    assert claims.groupby("study")["skill_shown"].any().mean() <= 0.05
    blend = claims[claims["model"] == "blend"]
    assert blend.filter(regex="roc_area|correlation").mean().max() <= 0.1


def test_the_calibration_years_earn_the_trend_nothing():
    rain = weather(years=44, shape=(16, 16), together=0, first=1981)[0]["precipitation"]
    _, table = table_of(rain, calibration=(1991, 2020))
    assert not table.filter(like="skill_shown").any(axis=None)
    assert (table["roc_area_low"] <= 0.5).all() and (table["roc_area_high"] >= 0.5).all()
    assert not (table["correlation_low"] > 0).any()


@pytest.mark.parametrize("kind", ["edi", "narrow", "rainless"])
def test_climatology_has_the_real_shares_of_the_index(kind):
    rain = weather(years=50, shape=(8, 8), together=0)[0]["precipitation"]
    data, options = rain.copy(data=rain.to_numpy() ** 2 / 100), {"index": "edi"}
    if kind == "narrow":
        data, options = (0.6 * gridcast.spi(rain, 1)).to_dataset(name="index"), {}
    elif kind == "rainless":
        data = rain.where(rain > rain.groupby("time.month").quantile(0.24).sel(month=4), 0)
        options = {"seasons": gridcast.Season.between("april", 4, 4), "leads": 1}
    hindcast, table = table_of(data, **options)
    happened = (hindcast["observed"] <= -1).sum().item() / hindcast["observed"].count().item()
    said = 1 - hindcast["probability"].sel(model="climatology", category="none").mean().item()
    assert abs(happened - 0.159) > 0.04 and said == pytest.approx(happened, abs=0.025)
    assert table["rpss"].max() < 0.01 and not table["cells_with_skill"].any()


def test_rounding_is_no_claim():
    _, table = table_of(weather(shape=(4, 4))[0]["precipitation"])
    assert table.loc["esp", ["rpss", "rpss_low", "rpss_high"]].tolist() == [0, 0, 0]
    assert table.loc[["esp", "climatology"], "correlation"].isna().all()
    flat = hindcast_of({"mine": 0.5}, {"place": 3})
    flat["expected"] = 1e-16 * flat["observed"].broadcast_like(flat["expected"])
    assert np.isnan(gridcast.skill_table(gridcast.verify(flat))["correlation"]).all()


def test_a_sure_but_trifling_gain_is_not_skill():
    skill = gridcast.verify(hindcast_of({"mine": 0.15}, {"place": 3000}))
    row = gridcast.skill_table(skill).iloc[0]
    assert row["rpss_low"] > 0 and not row["skill_shown"] and not skill["significant"].any()


def test_a_weak_signal_that_is_everywhere_is_not_hatched_away():
    skill = gridcast.verify(hindcast_of({"mine": 0.3}, {"place": 500}))
    assert skill["skill_shown"].all() and skill["significant"].mean() > 0.25


def test_knowing_only_how_often_drought_comes_is_not_skill():
    hindcast = hindcast_of({"mine": 0.01}, {"place": 200}).drop_vars("expected")
    hindcast["observed"] *= 0.5
    shares = xr.DataArray([0.97, 0.028, 0.001, 0.001], dims="category")
    hindcast["probability"] = 0 * hindcast["probability"] + shares
    row = gridcast.skill_table(gridcast.verify(hindcast)).iloc[0]
    assert row["rpss_low"] > 0.2 and not row["skill_shown"]


def test_pages_maps_and_the_console_state_the_real_normal_and_one_verdict(tmp_path):
    observations, _ = weather(years=50, shape=(5, 5), together=0)
    rain = observations["precipitation"]
    skewed = rain.copy(data=rain.to_numpy() ** 2 / 100).to_dataset()
    extra = '[index]\nname = "edi"\n[forecast]\nmodels = ["regression"]\nissue = "2020-10"'
    study = write_study(tmp_path, skewed, {}, f"{extra}\n[hindcast]\nleads = [6]")
    outcome = gridcast.run(study, tmp_path / "out", stage="forecast")
    assert not outcome.skill["skill_shown"].any()
    assert not outcome.forecast("rabi")["skill_shown"].any()
    with View(outcome.folder) as results:
        outlook = results.outlooks[0]
        normal = results.normal(outlook)
        assert normal == pytest.approx(
            results.observed_area(outlook.season)["all"].mean() / 100, abs=0.03
        )
        assert normal < 0.13 and f"Normal is {normal:.0%}" in words.likely(results, outlook)
        assert words.trust(results, outlook).startswith("No skill")
    assert f"normal {normal:.0%}). No skill is shown." in repr(outcome)


def test_no_predictor_pushes_a_forecast_far_beyond_its_training_range():
    from gridcast.kernels.anomalies import REACH, apply_lines, fit_lines

    years, values = np.arange(1980, 2020), np.random.default_rng(0).uniform(size=(3, 40))
    lines = fit_lines(values, years, 12)
    seen = apply_lines(values, years, lines)
    freak = apply_lines(np.tile([-9.99, 27.8], (3, 1)), np.array([2020, 2021]), lines)
    np.testing.assert_allclose(freak, np.c_[seen.min(1) - REACH, seen.max(1) + REACH], 1e-5)

"""The season's rain, beside the drought forecast."""

import numpy as np
import pytest
import xarray as xr

import gridcast
from gridcast import Forecaster
from tests.weather import weather

CALIBRATION = (1971, 2010)


def issued(index, lead, **options):
    observations, predictors = weather(0.5, years=60)
    forecaster = Forecaster(
        "rabi", lead, index=index, calibration=CALIBRATION, models=[], **options
    )
    forecaster.fit(observations, predictors, issue="2011-10")
    return observations, [
        forecaster.predict(observations, predictors, y) for y in range(2012, 2031, 2)
    ]


@pytest.mark.parametrize("lead", [6, 3, 1])
@pytest.mark.parametrize("index", ["spi", "spei", "edi"])
def test_the_rain_needed_brings_the_index_to_exactly_minus_one(index, lead):
    observations, forecasts = issued(index, lead)
    forecast = max(forecasts, key=lambda one: one["rain_needed"].max())
    rain = observations["precipitation"].copy()
    pet = gridcast.pet(observations["temperature"], calibration=CALIBRATION)
    end = int(np.flatnonzero(rain["time"] == np.datetime64(f"{forecast.attrs['year']}-04-01"))[0])
    rest = slice(end - lead + 1, end + 1)

    def usual(values):
        ends = [12 * (year - 1971) + 3 for year in range(1971, 2011)]
        return np.mean([values[e - lead + 1 : e + 1] for e in ends if e >= lead - 1], axis=0)

    rain[rest] = usual(rain) / usual(rain).sum(axis=0) * forecast["rain_needed"].values
    pet[rest] = usual(pet)
    came = getattr(gridcast, index)(*[rain, pet][: 1 + (index == "spei")], 6, CALIBRATION)[end]
    needy = forecast["rain_needed"].values > 0
    assert needy.any() and (came.values[~needy] > -1).all()
    np.testing.assert_allclose(came.values[needy], -1, atol=1e-4)


@pytest.mark.parametrize("lead", [6, 3])
def test_under_spi_the_chance_of_that_rain_is_the_chance_of_no_drought(lead):
    for forecast in issued("spi", lead)[1]:
        none = forecast["probability"].sel(model="blend", category="none")
        np.testing.assert_allclose(forecast["rain_needed_chance"], none, atol=1e-4)


@pytest.mark.parametrize("lead", [6, 2])
def test_quantiles_terciles_and_amounts_tell_one_story(lead):
    observations, (first, *_) = issued("spei", lead)
    totals = observations["precipitation"].rolling(time=6).sum()[3::12].sel(time=slice("2010"))
    cell = {"lat": 0, "lon": 0}
    tercile, median = totals[cell].quantile(1 / 3).item(), first["rain_quantile_50"][cell].item()
    amounts = [round(tercile, 2), round(median, 2)]
    again = issued("spei", lead, amounts=amounts)[1][0][cell]
    chances = [again[f"rain_below_{amount:g}_mm".replace(".", "_")] for amount in amounts]
    np.testing.assert_allclose(chances, [again["rain_below"], 0.5], atol=2e-3)
    np.testing.assert_allclose(first["rain_normal"], totals.mean("time"), rtol=1e-5)
    np.testing.assert_allclose(
        first["rain_below"] + first["rain_near"] + first["rain_above"], 1, 1e-5
    )
    assert (first["rain_observed"] <= first["rain_quantile_10"]).all()
    assert (first["rain_quantile_10"] < first["rain_quantile_90"]).all()


def test_terciles_are_thirds_are_found_and_their_range_holds_four_seasons_in_five():
    past = gridcast.hindcast(
        *weather(0.6, years=61, shape=(5, 5), together=0), seasons="rabi", block=10, models=[]
    )
    counts = [(past["rain_tercile"] == number).sum("year") for number in range(3)]
    assert (xr.concat(counts, "tercile") == 20).all()
    total, low, high = (past[f"rain_{name}"] for name in ("total", "quantile_10", "quantile_90"))
    inside = ((low <= total) & (total <= high)).where(total.notnull())
    np.testing.assert_allclose(inside.mean(["season", "year", "lat", "lon"]), 0.8, atol=0.07)
    table = gridcast.skill_table(gridcast.verify(past, rain=True)).query("model == 'blend'")
    assert table["skill_shown"].all() and (table["rpss_esp"] > 0.03).all()


def test_heat_that_can_be_foreseen_is_not_taken_for_rain():
    observations, predictors = weather(0, years=60, shape=(6, 6), together=0)
    observations["temperature"] += 2 * predictors["ocean"] + np.linspace(0, 2, 720)[
        :, None, None
    ] * xr.ones_like(observations["temperature"])
    past = gridcast.hindcast(observations, predictors, seasons="rabi", leads=6, block=10, models=[])
    index, rain = (
        gridcast.skill_table(gridcast.verify(past, rain=rain)).query("model == 'blend'").iloc[0]
        for rain in (False, True)
    )
    assert index["skill_shown"] and abs(rain["rpss"]) < 0.015 and not rain["skill_shown"]


def test_a_dry_season_has_millimetres_but_no_terciles():
    observations, predictors = weather(0.5)
    rain = observations["precipitation"].copy()
    rain[:, 0, 0] *= 0.04
    forecast = (
        Forecaster(models=[]).fit(rain, predictors, issue="2014-10").predict(rain, predictors)
    )
    assert forecast["rain_dry"].values.ravel().tolist() == [1, 0, 0, 0, 0, 0]
    assert (forecast["rain_below"].isnull() == forecast["rain_dry"]).all()
    assert forecast["rain_quantile_50"].notnull().all()
    assert "rain_below" not in Forecaster(models=[], rain=False).fit(rain, issue="2014-10").predict(
        rain
    )

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.neighbors import KNeighborsRegressor

from gridcast.conventions import Categories
from gridcast.errors import GridcastError
from gridcast.estimators.table import ESTIMATORS
from gridcast.forecast.predictors import Predictor
from gridcast.indices.standard import edi, spi
from gridcast.io.open import open_data
from gridcast.series.forecast import forecast_series
from gridcast.series.setups import Setup
from tests.series.stations import station

RAIN, OCEAN = station()
QUICK = {"models": "regression", "horizon": 1}
PREDICTED = ["forecast", "low", "high", "probability_none", "probability_severe"]


def nse(result, horizon=1):
    return result.scores[result.scores["horizon"] == horizon].set_index("model")["nse"]


def test_the_default_models_are_the_documented_eighteen():
    names = (
        "elm mlp sarima ga-anfis pso-anfis grnn robust bagged-trees boosted-trees svr nu-svr gpr "
        "regression two-point-trend persistence climatology esp blend"
    )
    assert sorted(Setup.of(None).models) == sorted(names.split())


@pytest.fixture
def small_estimators(monkeypatch):
    smaller = {"elm": {"members": 1}, "mlp": {"max_iter": 10}, "gpr": {"optimizer": None}}
    smaller |= {f"{search}-anfis": {"iterations": 3} for search in ("ga", "pso")}
    smaller |= {f"{kind}-trees": {"n_estimators": 3} for kind in ("bagged", "boosted")}
    for name, settings in smaller.items():
        monkeypatch.setitem(ESTIMATORS, name, lambda make=ESTIMATORS[name], s=settings: make(**s))
    monkeypatch.setattr("gridcast.series.sarima._HIGHEST", (1, 2, 1, 0))


@pytest.mark.parametrize(
    ("origin", "settings"),
    [
        ("1994-12", {"scale": 3, "horizon": 4}),
        ("1997-05", {"index": "spei", "horizon": 2, "models": "regression,sarima"}),
        ("1994-12", {"index": "spti", "lags": "pacf:3", **QUICK}),
        ("1994-11", {"seasons": "dec-may"}),
        ("1996-08", {"seasons": "jun-nov", "horizon": 3, "models": "nu-svr"}),
    ],
)
def test_nothing_after_the_origin_reaches_a_forecast(small_estimators, origin, settings):
    later = RAIN["time"] > np.datetime64(f"{origin}-01")
    warmth = 20 + 5 * np.sin(RAIN["time"].dt.month / 2) + station(seed=5)[1]
    data = xr.Dataset({"precipitation": RAIN, "temperature": warmth}, {"lat": 30.0})
    tables = []
    for change in (0, 1):
        result = forecast_series(
            data + change * later * 9,
            test_from=1995,
            predictors={"ocean": OCEAN - change * later * 3},
            confirmed=RAIN["time"][later].to_numpy(),
            **settings,
        )
        assert result.problems.empty
        tables.append(result.forecasts.set_index("origin")[PREDICTED])
    before = tables[0].index <= origin
    assert before.any() and not np.allclose(tables[0][~before], tables[1][~before])
    pd.testing.assert_frame_equal(tables[0][before], tables[1][before], rtol=1e-9)


@pytest.mark.parametrize(("name", "index", "scale"), [("spi", spi, 3), ("edi", edi, 12)])
def test_esp_is_the_observed_months_with_each_training_years_rest(name, index, scale):
    result = forecast_series(RAIN, name, scale, 1995, models="esp", horizon=2)
    row = result.forecasts.query("model == 'esp' and horizon == 2 and time >= '1997-08'").iloc[0]
    scenarios = RAIN.expand_dims(place=24, axis=1).copy()
    for member, year in enumerate(range(1971, 1995)):
        scenarios.loc["1997-07":"1997-08", member] = RAIN.loc[f"{year}-07" : f"{year}-08"].values
    members = index(scenarios, scale, calibration=(1971, 1994)).sel(time="1997-08-01")
    observed = index(RAIN, scale, calibration=(1971, 1994)).sel(time="1997-08-01")
    assert row["forecast"] == pytest.approx(members.mean().item(), abs=1e-6)
    assert row["probability_none"] == pytest.approx((members > -1).mean().item())
    assert row["observed"] == pytest.approx(observed.item(), abs=1e-6)


def test_on_noise_the_blend_is_esp_and_beats_the_lags():
    result = forecast_series(station(120)[0], "spi", 3, 2031, models="regression", horizon=3)
    skill, scores = nse(result), result.scores.set_index(["model", "horizon"])
    assert abs(skill["blend"] - skill["esp"]) < 0.01
    assert skill["blend"] > skill["regression"] + 0.1
    assert nse(result, 3)["blend"] < 0.01
    assert scores["coverage"].between(0.73, 0.87).all()
    pairs = result.differences.query("horizon == 1").set_index(["model", "other"])["better"]
    assert pairs["regression", "esp"] == "esp" and pairs["esp", "blend"] == ""
    chances = result.forecasts.filter(like="probability")
    assert (chances >= 0).all(axis=None) and np.allclose(chances.sum(axis=1), 1)
    assert result.forecasts["time"].max() == pd.Timestamp("2091-03")


def test_the_blend_uses_a_predictor_only_as_far_as_it_is_known():
    rain, ocean = station(50, pull=0.8)
    run = {"scale": 1, "test_from": 2006, **QUICK}
    timely = forecast_series(rain, predictors={"ocean": ocean}, **run)
    late = forecast_series(rain, predictors={"ocean": ocean}, delay=12, **run)
    assert nse(timely)["blend"] > 0.5 > 0.25 > nse(late)["blend"]
    assert 0.72 < timely.scores.set_index("model").loc["blend", "coverage"] < 0.88


def test_the_blend_follows_a_learner_that_knows_more():
    chaos = [0.3]
    for _ in range(359):
        chaos.append(4 * chaos[-1] * (1 - chaos[-1]))
    given = pd.Series(chaos, RAIN["time"].to_index().to_period())
    skill = nse(forecast_series(given, "given", models="grnn", lags=1, horizon=1))
    assert skill["grnn"] > 0.95 and skill["blend"] > 0.7 and skill["esp"] < 0.05


def test_learners_reach_further_by_taking_their_own_forecasts():
    wave = RAIN.copy(data=np.sin(np.arange(360) / 3))
    result = forecast_series(wave, "given", models="regression,two-point-trend", lags=2, horizon=36)
    assert nse(result, 36)["regression"] == pytest.approx(1)
    assert result.tables["path_scores"].set_index("model").loc["regression", "rmse"] < 1e-6
    row = result.forecasts.query("model == 'two-point-trend' and horizon == 2").iloc[-1]
    assert row["forecast"] == pytest.approx(3 * wave.values[-1] - 2 * wave.values[-2])


def test_a_gap_a_constant_series_and_a_failing_model_stop_nothing_else(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, "grnn", lambda: KNeighborsRegressor(10_000))
    rain = RAIN.to_series()
    table = pd.DataFrame({"whole": rain, "gappy": rain, "flat": 5.0, "short": rain["1990":]})
    table.loc[["1980-03-01", "1997-07-01"], "gappy"] = np.nan
    result = forecast_series(table, "spi", 3, 1995, models="grnn,regression", horizon=1, lags=12)
    said = result.problems.set_index(["series", "model"])["problem"]
    assert "constant" in said["flat", "all"] and "5 years" in said["short", "all"]
    assert "2 missing" in said["gappy", "all"] and "n_neighbors" in said["whole", "grnn"]
    cases = result.scores.groupby("series")["cases"].unique()
    assert cases.map(list).to_dict() == {"whole": [72], "gappy": [68]}
    alone = forecast_series(rain, "spi", 3, 1995, lags=12, **QUICK)
    np.testing.assert_allclose(result.scores.query("series == 'whole'")["nse"], alone.scores["nse"])


def four_stations():
    return pd.DataFrame({name: station(seed=n)[0].to_series() for n, name in enumerate("abcd")})


@pytest.mark.parametrize(
    ("broken", "value", "forecast"),
    [(["b"], 1600, "acd"), (["b", "c"], 9000, "ad"), (["b"], 9000, "abcd")],
)
def test_a_bad_month_is_reported_and_the_other_stations_go_on(broken, value, forecast, tmp_path):
    table = four_stations()
    clean = forecast_series(table, scale=3, **QUICK).forecasts
    table.loc["2000-01-01", broken] = value
    result = forecast_series(table, scale=3, out=tmp_path if value < 9000 else None, **QUICK)
    said = result.problems[result.problems["target"] == "all"]
    assert list(said["series"]) == broken and said["problem"].str.contains("2000-01").all()
    assert "".join(result.scores["series"].unique()) == forecast
    ours, theirs = (one.query("series == 'd'")[PREDICTED] for one in (result.forecasts, clean))
    np.testing.assert_array_equal(ours, theirs)
    assert value == 9000 or "January 2000" in (tmp_path / "report.html").read_text("utf-8")


def test_a_bad_month_at_every_station_stops_the_run_until_it_is_confirmed():
    table = four_stations()
    table.loc["2000-01-01"] = 9000
    with pytest.raises(GridcastError, match="January 2000"):
        forecast_series(table, **QUICK)
    assert forecast_series(table, confirmed="2000-01", **QUICK).problems.empty


def test_a_predictor_that_stops_is_never_taken_as_normal():
    rain, ocean = station(pull=0.8)

    def run(predictor=None, **settings):
        given = None if predictor is None else {"ocean": predictor}
        result = forecast_series(rain, predictors=given, **QUICK | settings)
        return result.forecasts[PREDICTED], " ".join(result.problems["problem"])

    holed = ocean.where(ocean["time"] != ocean["time"][-3])
    for (ours, said), (expected, nothing), words in (
        (run(ocean[:-3]), run(), "left out of every year"),
        (run(ocean[:-2]), run(ocean, delay=2), "delay is 2"),
        (run(holed), run(Predictor(holed, windows=(1,))), "lacks a recent month"),
    ):
        pd.testing.assert_frame_equal(ours, expected)
        assert words in said and not nothing
    assert not run(ocean[:-6], seasons="jun-sep", horizon=4)[1]  # its last origin is May


def test_a_season_is_forecast_from_the_predictor_that_matters():
    rain, _ = station(70)
    signals = {f"noise {seed}": station(70, seed)[1] for seed in range(1, 8)}
    driver = signals.pop("noise 1")
    before = driver.rolling(time=6).mean().where(driver["time"].dt.month == 5).to_series().ffill()
    rain = rain * np.exp(1.5 * before.fillna(0).to_numpy())
    signals |= {"driver": driver, "copy": 1.01 * driver + 0.05 * signals["noise 2"]}
    dry = Categories(("none", "dry"), (-0.5,))
    result = forecast_series(
        rain,
        preset="aharchay",
        seasons="jun-nov",
        predictors=signals,
        categories=dry,
        confirmed=rain["time"].to_numpy(),
    )
    subsets = result.tables["subsets"]
    assert len(subsets) == 63 and len({"driver", "copy"} & set(subsets["inputs"][0])) == 1
    assert len(result.tables["selections"]) == 6 and "probability_dry" in result.forecasts
    skill = nse(result, 6)
    assert min(skill["regression"], skill["blend"]) > 0.4 > 0.05 > skill["esp"]
    naive = result.forecasts.query("model == 'persistence'").set_index("time")
    assert naive.loc["2035-11-01", "forecast"] == pytest.approx(
        rain.loc["2034-06":"2034-11"].sum().item()
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"models": "arima"}, "Did you mean 'sarima'"),
        ({"preset": "jodpur"}, "Did you mean 'jodhpur'"),
        ({"horizon": 37}, "1 to 36"),
        ({"test_from": 1980}, "20 years"),
        ({"test_from": 2001}, "1971-2000"),
        ({"lags": "subset:30"}, "up to 16"),
        ({"scale": 0}, "scale"),
        ({"index": "spti"}, "temperature"),
        ({"seasons": "dec-mai"}, "not a month"),
        ({"years": (1900, 1910)}, "no values in 1900-1910"),
        ({"data": RAIN * 0 + 3}, "constant"),
        ({"data": RAIN.expand_dims(lat=[1, 2], lon=[1, 2])}, "gridcast run"),
        ({"data": RAIN.to_series().reset_index(drop=True)}, "dates"),
        ({"data": RAIN.to_series().to_frame("rain").assign(station="Ahar")}, "numbers"),
        ({"predictors": {"ocean": OCEAN}, "delay": -1}, "delay"),
    ],
)
def test_bad_input_is_named(settings, words):
    with pytest.raises(GridcastError, match=words):
        forecast_series(**{"data": RAIN} | settings)


def test_esp_and_the_blend_on_real_rain(real_data):
    file = real_data / "observations/india_subdivisions.nc"
    rain = open_data(file, quantity="precipitation", places="West Rajasthan")
    result = forecast_series(rain, "spi", 3, 2004, years=(1951, 2016), lags=10, **QUICK)
    skill = nse(result)
    expected = {"persistence": 0.24, "regression": 0.44, "esp": 0.62}
    assert skill[list(expected)].to_dict() == pytest.approx(expected, abs=0.01)
    assert skill["blend"] > skill["esp"] - 0.02

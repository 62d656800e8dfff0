import shutil
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gridcast
from gridcast import Forecaster, GridcastError
from tests.weather import weather

QUICK = {"seasons": "rabi", "leads": 3, "years": (2006, 2015), "block": 10}


@pytest.fixture(scope="module")
def records():
    return weather(0.5)


@pytest.fixture(scope="module")
def fitted(records):
    return Forecaster("rabi", 3, thresholds=[-1, 0.3]).fit(*records, issue="2012-12")


def test_a_forecast_is_a_proper_distribution(fitted, records):
    forecast = fitted.predict(*records)
    assert forecast.attrs["issue"] == "2015-01"
    np.testing.assert_allclose(forecast["probability"].sum("category"), 1, atol=1e-6)
    assert (forecast["probability"] >= 0).all()
    assert (forecast["quantiles"].diff("quantile") > 0).all()
    drought = 1 - forecast["probability"].sel(model="blend", category="none")
    np.testing.assert_allclose(forecast["below"].sel(threshold=-1), drought, atol=1e-6)
    median, mean = forecast["quantiles"].sel(quantile=0.5), forecast["expected"].sel(model="blend")
    np.testing.assert_allclose(median, mean, atol=0.15)


def test_saving_and_loading_changes_nothing(fitted, records, tmp_path):
    fitted.save(tmp_path / "model.nc")
    loaded = Forecaster.load(tmp_path / "model.nc")
    xr.testing.assert_identical(loaded.predict(*records), fitted.predict(*records))


def test_a_model_of_format_1_still_gives_its_forecast():
    stored = Path(__file__).parent / "format-1"
    with xr.open_datatree(stored / "case.nc") as case:
        case.load()
    predictors = {name: case[name][name] for name in ("ocean", "field")}
    forecast = Forecaster.load(stored / "model.nc").predict(
        case["observed"].to_dataset(), predictors
    )
    before = case["forecast"].to_dataset()
    xr.testing.assert_allclose(forecast[list(before)], before, atol=1e-4)


def test_what_cannot_be_forecast_is_refused(fitted, records, tmp_path):
    observations, predictors = records
    ended = predictors | {"ocean": predictors["ocean"].sel(time=slice("2014-06"))}
    late = predictors | {"ocean": gridcast.Predictor(predictors["ocean"], delay=2)}
    for arguments, message in [
        ((observations, predictors, 2010), "learned from seasons up to rabi 2012"),
        ((observations, predictors, 2016), "needs observations up to 2016-01"),
        ((observations, {"ocean": predictors["ocean"]}), "fitted to the predictors"),
        ((observations, late), "fitted to the predictors .*'delay': 0.* not .*'delay': 2"),
        ((observations, ended), "'ocean' lacks values .* issue month 2015-01"),
        ((observations.isel(lat=[0]), predictors), "lat differs"),
        ((observations * 1.1, predictors), "do not give the index"),
    ]:
        with pytest.raises(GridcastError, match=message):
            fitted.predict(*arguments)
    with pytest.raises(GridcastError, match="Did you mean 'svm'"):
        Forecaster(models=["svmm"])
    with pytest.raises(GridcastError, match="Did you mean 'keep'"):
        Forecaster(kep=3)
    observations.to_netcdf(tmp_path / "other.nc")
    with pytest.raises(GridcastError, match="not a gridcast model"):
        Forecaster.load(tmp_path / "other.nc")


@pytest.mark.parametrize("name", ["raw-edi", "linear-gamma", "baselines"])
def test_other_settings_of_format_1_give_their_forecasts_also_once_saved_again(name, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "format-1/variants.zip", tmp_path)
    data, before = (xr.load_dataset(tmp_path / f"{n}.nc") for n in ("inputs", f"{name}-forecast"))
    Forecaster.load(tmp_path / f"{name}.nc").save(tmp_path / "again.nc")
    for path in (tmp_path / f"{name}.nc", tmp_path / "again.nc"):
        forecast = Forecaster.load(path).predict(data.drop_vars("ocean"), {"ocean": data["ocean"]})
        xr.testing.assert_allclose(forecast[list(before)], before, atol=1e-5)


def test_rain_already_fallen_rules_drought_out_for_every_model(records):
    rain = records[0]["precipitation"].copy()
    rain.loc["2014-12-01"] = 5000
    forecaster = Forecaster("rabi", 3, calibration=(1971, 2010))
    forecaster.fit(rain, records[1], "2012-12", confirmed="2014-12")
    none = forecaster.predict(rain, records[1])["probability"].sel(category="none")
    assert (none.drop_sel(model="climatology") == 1).all()


def test_esp_is_the_observed_months_plus_other_years_remainders():
    rain = weather(years=71, shape=(4, 4), together=0)[0]["precipitation"]
    forecast = Forecaster("kharif", 3, models=()).fit(rain, issue="2040-12").predict(rain)
    by_year = rain.to_numpy().reshape(71, 12, -1)
    members = by_year[-1, 4:7].sum(axis=0) + by_year[:-1, 7:10].sum(axis=1)
    fits = [stats.gamma.fit(cell, floc=0) for cell in by_year[:, 4:10].sum(axis=1).T]
    limits = [stats.gamma.ppf(stats.norm.cdf(-1), *fit) for fit in fits]
    ours = 1 - forecast["probability"].sel(model="esp", category="none").to_numpy().ravel()
    assert np.ptp(ours) > 0.3
    np.testing.assert_allclose(ours, (members <= limits).mean(axis=0), atol=0.08)


def test_edi_is_not_taken_for_a_normal_index():
    rain = weather(years=60, shape=(5, 5), together=0)[0]["precipitation"]
    rain = rain.copy(data=rain.to_numpy() ** 2 / 100)
    options = {"seasons": "rabi", "leads": 6, "block": 20, "models": ()}
    hindcast = gridcast.hindcast(rain, index="edi", **options)
    happened = (hindcast["observed"].to_numpy() <= -1).mean()
    said = 1 - np.nanmean(hindcast["probability"].sel(model="blend", category="none"))
    assert happened < 0.1
    assert said == pytest.approx(happened, abs=0.03)


def test_bad_cells_are_blank_and_stop_nothing(records):
    observations = records[0].copy(deep=True)
    rain = observations["precipitation"]
    rain[:, 0, 0], rain[:, 0, 1], rain[:470, 0, 2] = np.nan, 0, np.nan
    rain.loc["2014-12-01", 26, 65] = np.nan
    hindcast = gridcast.hindcast(rain, records[1], **QUICK).squeeze()
    known = hindcast["probability"].notnull().all(["model", "category"])
    assert not known.isel(lat=0).any()
    assert known.isel(lat=1).sum("year").values.tolist() == [9, 10, 10]


def test_chunks_axis_order_and_workers_change_nothing(no_compute):
    observations, predictors = weather(0.5, shape=(3, 18))
    with dask.config.set(scheduler="synchronous"):
        eager = gridcast.hindcast(observations, predictors, **QUICK)
    turned = observations.transpose("lon", "time", "lat").chunk(time=100, lon=5)
    with no_compute():
        lazy_predictors = {name: one.chunk(time=77) for name, one in reversed(predictors.items())}
        lazy = gridcast.hindcast(turned, lazy_predictors, **QUICK)
    assert lazy["probability"].chunks
    xr.testing.assert_identical(lazy.compute(num_workers=3), eager)


def test_a_lone_series_with_its_own_categories(records):
    categories = gridcast.Categories.from_limits({"dry": -0.5, "very dry": -1.3})
    rain = records[0]["precipitation"].isel(lat=0, lon=0, drop=True)
    hindcast = gridcast.hindcast(rain, categories=categories, **QUICK)
    assert hindcast["probability"].dims == ("model", "season", "lead", "year", "category")
    assert hindcast["category"].values.tolist() == ["none", "dry", "very dry"]
    index = gridcast.spi(rain).sel(time="2010-04-01")
    assert hindcast["observed"].sel(year=2010).item() == pytest.approx(index.item(), abs=1e-5)


def test_a_ready_made_index_is_forecast_from_its_own_past():
    index = gridcast.spi(weather(years=60, shape=(5, 5), together=0)[0]["precipitation"])
    hindcast = gridcast.hindcast(
        index.to_dataset(name="index"), seasons="rabi", leads=2, block=20, models=()
    )
    skill = gridcast.verify(hindcast)["pooled"].sel(score="rpss", estimate="value")
    assert abs(skill.sel(model="esp")) < 0.06
    assert skill.sel(model="blend") > 0.15


def test_library_regressors_run_cell_by_cell(records):
    hindcast = gridcast.hindcast(*records, models=["grnn", "svr"], **QUICK)
    expected = hindcast["expected"]
    assert expected.notnull().all()
    assert not expected.sel(model="grnn", drop=True).equals(expected.sel(model="trend", drop=True))


def ensemble(rain, noise):
    """Forecasts started each October of the next seven months' rain, with five members."""
    starts = pd.date_range("1971-10-01", "2029-10-01", freq="YS-OCT")
    truth = np.log(np.stack([rain.sel(time=slice(start, None))[:7] for start in starts]))
    members = truth[:, :, None] + noise * np.random.default_rng(3).normal(
        size=(len(starts), 7, 5, *rain.shape[1:])
    )
    coords = {"issue": starts, "lead": np.arange(7), "lat": rain["lat"], "lon": rain["lon"]}
    return xr.DataArray(members, coords, ("issue", "lead", "member", "lat", "lon"))


def test_a_dynamical_forecast_adds_skill_only_once_it_has_been_issued():
    rain = weather(years=60, shape=(4, 4), together=0.2)[0]["precipitation"]
    hindcast = gridcast.hindcast(
        rain,
        {"model": ensemble(rain, 1.5)},
        seasons="rabi",
        leads=[8, 7, 6, 3],
        block=20,
        models="regression",
    )
    skill = gridcast.verify(hindcast)["pooled"].sel(
        score="rpss_esp", estimate="value", model="blend"
    )
    assert skill.sel(lead=8) < 0.02
    assert skill.sel(lead=[7, 6, 3]).min() > 0.1

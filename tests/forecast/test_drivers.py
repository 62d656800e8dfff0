"""Pooled selection's parts against independent forms, and what it finds in synthetic worlds."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal, special, stats

import gridcast
from gridcast.kernels.smoothing import neighbourhood_sums
from gridcast.models import classifiers, priors
from gridcast.models.drivers import single_driver
from gridcast.models.evidence import whitening
from gridcast.models.local import regional_slopes
from tests.weather import weather, write_study

seeds = st.integers(0, 10_000)
EVE = {"seasons": "rabi", "leads": 6, "block": 10}
SELECTING = ["svm", "ann", "knn", "pooled", "blend"]


@given(seeds)
def test_neighbourhood_sums_match_a_convolution(seed):
    random = np.random.default_rng(seed)
    layers, height, width = random.integers(1, 5, 3)
    maps = random.normal(size=(layers, height, width, 7)).astype(np.float32)
    values = np.concatenate([np.full((3, 7), 99), maps.reshape(-1, 7), np.full((9, 7), 99)])
    rows = 3 + np.arange(height * width)
    found = neighbourhood_sums(values, rows, np.tile([3, layers, height, width], (len(rows), 1)))
    weights = np.outer([0.5, 1, 0.5], [0.5, 1, 0.5])[..., None]
    expected = ndimage.convolve(maps.sum(axis=0), weights, mode="constant")
    np.testing.assert_allclose(found, expected.reshape(-1, 7), atol=1e-4)


@given(seeds)
def test_one_series_gets_the_posterior_of_gaussian_regression(seed):
    random, years = np.random.default_rng(seed), 30
    x = stats.zscore(random.normal(size=(5, years)), axis=1)
    y, chance = 0.6 * x[0] + random.normal(size=years), random.dirichlet(np.ones(5))

    def evidence(covariance):
        """With the noise's size integrated out, on two degrees of freedom fewer."""
        misfit = y @ np.linalg.solve(covariance, y)
        return -(np.linalg.slogdet(covariance)[1] + (years - 2) * np.log(misfit)) / 2

    logs, slopes = np.zeros((2, 5, len(priors.DRIVER_SIZES)))
    for row, column in np.ndindex(logs.shape):
        size = priors.DRIVER_SIZES[column]
        covariance = np.eye(years) + size * np.outer(x[row], x[row])
        logs[row, column] = evidence(covariance) + np.log(0.3 * chance[row] / logs.shape[1])
        slopes[row, column] = size * x[row] @ np.linalg.solve(covariance, y)
    posterior = special.softmax(np.append(logs, evidence(np.eye(years)) + np.log(0.7)))
    posterior = posterior[:-1].reshape(logs.shape)

    found = single_driver(y[None], x.astype(np.float32), chance, 0.3)
    order = found["kept"]
    np.testing.assert_allclose(found["probability"], posterior.sum(axis=1)[order], atol=1e-4)
    effect = y @ found["patterns"].T @ found["slopes"]
    np.testing.assert_allclose(effect, (posterior * slopes).sum(axis=1)[order], atol=1e-4)


def test_whitening_removes_runs_and_leaves_independent_years_alone():
    noise, weight = np.random.default_rng(0).normal(size=(40, 60)), np.full(40, 1 / 40)
    years = np.delete(np.arange(61), 30)
    assert abs(whitening(noise + 0.1 * years, weight, years) - np.eye(60)).max() < 0.05
    slow = signal.lfilter([1], [1, -0.5], noise)
    white = whitening(slow, weight, years)
    left = slow @ white.T
    assert abs((left[:, 1:] * left[:, :-1]).mean() / left.var()) < 0.08
    assert white[30, 29] == 0  # nothing carries over a gap


def test_copies_of_a_cell_add_no_evidence_to_a_regional_slope():
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 1, 30))
    y = 0.3 * x[:, 0] + random.normal(size=(30, 30))

    def slope(cells):
        return regional_slopes(x[cells], y[cells], np.full(len(cells), 1 / len(cells)), 1).item()

    assert slope([0] * 30) == pytest.approx(slope([0]), abs=0.03)
    assert slope(list(range(30))) == pytest.approx(np.polyfit(x.ravel(), y.ravel(), 1)[0], abs=0.01)


def gains(observations, predictors, **options):
    hindcast = gridcast.hindcast(observations, predictors, **EVE | options)
    pooled = gridcast.verify(hindcast)["pooled"]
    return pooled.sel(score="rpss_trend", estimate="value").squeeze().to_series()


def hidden_box(strength):
    """Rabi rain that follows one box of a field in the autumn before, and no pattern of it."""
    rain, random = weather(years=60, shape=(4, 4))[0]["precipitation"], np.random.default_rng(1)
    field = ndimage.gaussian_filter(random.normal(size=(len(rain), 20, 40)), (1, 2, 2))
    autumn = stats.zscore(field[:, 4:7, 30:33].reshape(60, 12, -1)[:, 7:10].mean(axis=(1, 2)))
    in_rabi = rain["time"].dt.month.isin([11, 12, 1, 2, 3, 4]).to_numpy()
    # A season's weather has a spread of about 0.2 in the logarithm of rain.
    shift = 0.2 * strength / np.sqrt(1 - strength**2) * np.roll(autumn.repeat(12), 10) * in_rabi
    axes = {"time": rain["time"], "lat": np.arange(20) * 2.0, "lon": np.arange(40) * 2.0}
    rain = rain.copy(data=rain.to_numpy() * np.exp(shift)[:, None, None])
    return rain.to_dataset(), {"field": xr.DataArray(field, axes)}


def test_a_remote_box_is_found_among_thousands_of_candidates():
    observations, predictors = hidden_box(0.6)
    box = predictors["field"][:, 4:7, 30:33].mean(["lat", "lon"])
    found, told = gains(observations, predictors), gains(observations, {"box": box})
    assert found[SELECTING].min() > 0.5 * told["regression"] > 0.05
    assert found["regression"] < 0.02
    assert found["blend"] > found.max() - 0.03
    assert gains(observations, predictors, method="gamma")[SELECTING].min() > 0.04


def test_each_cell_chooses_from_its_own_short_list_and_learns_from_its_own_years(monkeypatch):
    observations, predictors = hidden_box(0.6)
    seen, choose = [], classifiers.choose

    def watched(x, *rest):
        seen.append((x.any(axis=2), *choose(x, *rest)))
        return seen[-1][1:]

    monkeypatch.setattr(classifiers, "choose", watched)
    gridcast.hindcast(observations, predictors, keep=3, **EVE)
    for listed, _, selected in seen:
        assert (listed.sum(axis=1) > 3).all() and (selected.sum(axis=1) == 3).all()
    assert any(len(np.unique(selected, axis=0)) > 1 for *_, selected in seen)

    # Taught the wrong labels, a classifier gains nothing from the pooled forecast.
    wetness = classifiers.wetness
    monkeypatch.setattr(classifiers, "wetness", lambda residual: 1 - wetness(residual))
    found = gains(observations, predictors)
    assert abs(found[["svm", "ann", "knn"]]).max() < 0.01 < 0.05 < found["pooled"]


@pytest.mark.parametrize("strength", [0.6, 0])
def test_the_drivers_map_points_to_the_box_or_to_nothing(strength, tmp_path):
    observations, predictors = hidden_box(strength)
    extra = '[seasons]\nrabi = { first = "nov", last = "apr" }\n[hindcast]\nleads = [6]\nblock = 20'
    extra += '\n[forecast]\nissue = "2030-10"\nmodels = ["pooled"]'
    study = write_study(tmp_path, observations, predictors, extra)
    outcome = gridcast.run(study, tmp_path / "out", stage="forecast")
    with xr.open_datatree(outcome.folder / "drivers" / "rabi-2031.nc") as drivers:
        whole, prior = (drivers[name].loc["field"].item() for name in ("probability", "prior"))
        chance = drivers["field"]["probability"].to_numpy()
    if strength:
        assert whole > 0.95 and chance[4:7, 30:33].max() > 0.8
        chance[2:9, 28:35] = 0
    else:
        assert whole < prior + 0.1
    assert chance.max() < 0.2  # the faintest dot on a map


def forecasts(truth, errors, seed):
    """Made-up October runs (model, issue, lead, lat, lon) that see `truth` (year, lat, lon)."""
    noise = np.random.default_rng(seed).normal(size=(len(errors), *truth.shape))
    seen = [truth.to_numpy() / error + one for error, one in zip(errors, noise, strict=True)]
    starts = np.array([f"{year - 1}-10" for year in truth["year"].to_numpy()], "datetime64[ns]")
    axes = {"model": [f"m{n}" for n in range(len(errors))], "issue": starts, "lead": [6]}
    axes |= {"lat": truth["lat"], "lon": truth["lon"]}
    return xr.DataArray(20 + np.array(seen)[:, :, None], axes, attrs={"season_months": 6})


def seasonal(monthly):
    total = monthly.rolling(time=6).sum().isel(time=slice(15, None, 12))
    total = total.assign_coords(time=total["time"].dt.year).rename(time="year")
    return (total - total.mean("year")) / total.std("year")


def test_many_models_help_whether_apart_or_as_one_predictor_and_a_useless_one_does_no_harm():
    rain = weather(years=36, shape=(5, 5))[0]["precipitation"]
    models = forecasts(seasonal(rain), [2, 2, 2, 2, np.inf], 1)

    def blend(*numbers):
        return gains(rain, {f"m{n}": models.isel(model=n, drop=True) for n in numbers})["blend"]

    one, four, five = blend(0), blend(0, 1, 2, 3), blend(0, 1, 2, 3, 4)
    assert four > 2 * one > 0.1
    assert five == pytest.approx(four, abs=0.02)
    assert gains(rain, {"all": models})["blend"] == pytest.approx(five, abs=0.02)
    models[0, 30:] = models[1, :5] = np.nan
    assert gains(rain, {"all": models})["blend"] > blend(2, 3, 4)


def test_rain_and_temperature_forecasts_both_serve_spei():
    observations, _ = weather(years=36, shape=(5, 5))
    heat = np.random.default_rng(2).normal(size=(37, 5, 5)).repeat(12, axis=0)[2:-10]
    observations["temperature"].values += 1.5 * heat
    rain, warmth = (
        {name: forecasts(seasonal(observations[name]), [1, 1], seed)}
        for seed, name in enumerate(("precipitation", "temperature"))
    )
    alone = [gains(observations, one)["blend"] for one in (rain, warmth)]
    assert min(alone) > 0.03
    assert gains(observations, rain | warmth)["blend"] > max(alone) + 0.6 * min(alone)

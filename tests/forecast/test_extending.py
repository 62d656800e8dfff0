"""Adding a model, an index or a selector from one file, without editing the package."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC

import gridcast
from gridcast import Forecaster, GridcastError
from tests.weather import weather, write_study

QUICK = {"seasons": "rabi", "leads": 6, "block": 20}


def documented_model():
    """The class that docs/architecture.md shows."""
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)\n```", page, re.S)[1], names)
    return names["RegionalSlope"]()


def gains(hindcast):
    pooled = gridcast.verify(hindcast)["pooled"]
    return pooled.sel(score="rpss_trend", estimate="value").squeeze().to_series()


@pytest.fixture(scope="module")
def planted():
    return weather(0.6, years=60)


def test_a_model_that_pools_over_cells_is_calibrated_blended_and_stored(planted, tmp_path):
    model = documented_model()
    hindcast = gridcast.hindcast(*planted, models=[model], **QUICK)
    assert gains(hindcast)["regional-slope"] > 0.08
    without = gridcast.hindcast(*planted, models=[], **QUICK)
    assert not np.allclose(
        *(h["expected"].sel(model="blend")[..., 5:, 0, 0] for h in (hindcast, without))
    )
    assert (
        abs(
            gains(
                gridcast.hindcast(
                    *weather(years=60, shape=(6, 6), together=0), models=[model], **QUICK
                )
            )["regional-slope"]
        )
        < 0.01
    )

    fitted = Forecaster(models=[model]).fit(*planted, issue="2029-10")
    fitted.save(tmp_path / "model.nc")
    loaded = Forecaster.load(tmp_path / "model.nc", models=[model])
    xr.testing.assert_identical(loaded.predict(*planted), fitted.predict(*planted))


def test_an_index_with_a_new_input(tmp_path):
    observations, predictors = weather(0.6, years=60)
    soil = observations["precipitation"].rolling(time=3).mean().drop_attrs() / 400
    data = observations.assign(soil=soil)
    index = gridcast.Index("ssi", "Soil index", "gamma", ("soil",), lambda inputs: inputs["soil"])
    hindcast = gridcast.hindcast(data, predictors, index=index, models="regression", **QUICK)
    expected = gridcast.spi(soil * 400).sel(time="2010-04-01")
    np.testing.assert_allclose(hindcast["observed"].sel(year=2010)[0], expected, atol=1e-4)
    assert hindcast.attrs["index"] == "ssi" and gains(hindcast)["blend"] > 0.1

    fitted = Forecaster(index=index, models=[]).fit(soil, issue="2029-10")
    fitted.save(tmp_path / "model.nc")
    with pytest.raises(GridcastError, match="index="):
        Forecaster.load(tmp_path / "model.nc")
    assert (
        Forecaster.load(tmp_path / "model.nc", index=index)
        .predict(soil)
        .identical(fitted.predict(soil))
    )
    with pytest.raises(GridcastError, match="soil"):
        gridcast.hindcast(observations, index=index, **QUICK)


def test_a_selector(planted, tmp_path):
    calls = []

    def widest_gap(x, target, labels, keep, c):
        """Keep the predictors whose means differ most between the two classes."""
        calls.append(len(x))
        cost = -abs(np.nansum(x * (labels[:, None] - 0.5), axis=2))
        return cost, cost.argsort(axis=1).argsort(axis=1) < keep

    hindcast = gridcast.hindcast(*planted, models="svm", method=widest_gap, keep=2, **QUICK)
    assert calls and gains(hindcast)["svm"] > 0.04
    target = xr.DataArray(np.arange(30.0), dims="year")
    candidates = xr.concat([np.sin(target), target, target % 2], "predictor")
    assert gridcast.select(candidates, target, widest_gap, keep=1)["selected"].values.tolist() == [
        False,
        True,
        False,
    ]
    Forecaster(models="svm", method=widest_gap).fit(*planted, issue="2029-10").save(
        tmp_path / "m.nc"
    )
    assert Forecaster.load(tmp_path / "m.nc").predict(*planted)["expected"].notnull().all()


def test_scikit_learn_estimators_find_the_signal_and_repeat_exactly(planted):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    forest = RandomForestClassifier(8, min_samples_leaf=8)
    models = [Ridge(), ("mine", pipeline), LinearSVC(), SVR(), ("a forest", forest)]
    data = planted[0].isel(lat=[0], lon=[0, 1]), planted[1]
    hindcast = gridcast.hindcast(*data, models=models, **QUICK)
    names = ["ridge", "mine", "linearsvc", "svr", "a forest"]
    assert hindcast["model"].values.tolist()[4:] == [*names, "blend"]
    assert gains(hindcast)[names].min() > 0
    again = gridcast.hindcast(*data, models=models[-1:], **QUICK)
    assert (
        again["probability"]
        .sel(model="a forest")
        .equals(hindcast["probability"].sel(model="a forest"))
    )
    assert not hasattr(forest, "estimators_")


def test_a_stored_estimator_is_no_pickle_and_is_given_again(planted, tmp_path):
    fitted = Forecaster(models=["knn", ("mine", Ridge(3))]).fit(*planted, issue="2029-10")
    fitted.save(tmp_path / "model.nc")
    assert b"sklearn" not in (tmp_path / "model.nc").read_bytes()
    with pytest.raises(GridcastError, match=r"'mine'.*models=\[...\]"):
        Forecaster.load(tmp_path / "model.nc")
    loaded = Forecaster.load(tmp_path / "model.nc", models=[("mine", Ridge(3))])
    xr.testing.assert_identical(loaded.predict(*planted), fitted.predict(*planted))


def test_a_study_takes_estimators_and_never_reuses_what_other_code_made(planted, tmp_path):
    extra = '[seasons]\nrabi = { first = "nov", last = "apr" }\n[hindcast]\nleads = [6]\nblock = 20'
    study = write_study(tmp_path, *planted, '[forecast]\nissue = "2030-10"\n' + extra)

    def run(alpha, **options):
        return gridcast.run(study, tmp_path / "out", models=[("my model", Ridge(alpha))], **options)

    outcome = run(1)
    first = outcome.forecast("rabi")["my_model_expected"]
    assert "my model" in set(outcome.skill["model"]) & set(outcome.area["model"])
    assert "my model" in (tmp_path / "out/bulletin.html").read_text(encoding="utf-8").lower()
    assert not first.equals(run(300, stage="forecast").forecast("rabi")["my_model_expected"])
    for path in (tmp_path / "out").rglob("*.npz"):
        assert all(name.endswith(".npy") for name in zipfile.ZipFile(path).namelist())
        dict(np.load(path, allow_pickle=False))


def test_trees_run_on_a_grid_on_request(planted):
    cell = planted[0].isel(lat=[0], lon=[0])
    forecast = Forecaster(models="bagged-trees").fit(cell, planted[1], issue="2029-10")
    assert forecast.predict(cell, planted[1])["expected"].sel(model="bagged-trees").notnull()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Forecaster(kernel="nope"), "kernel"),
        (lambda: Forecaster(c=0), "'c'"),
        (lambda: gridcast.Season("x", 13, 0), "1 to 12"),
        (lambda: Forecaster(models=[Ridge]), "instance"),
        (lambda: Forecaster(models=[Ridge(), Ridge(2)]), "taken"),
        (lambda: Forecaster(models=[gridcast.Model()]), "name"),
        (lambda: gridcast.hindcast(weather()[0], list(weather()[1].values())), "Give each a name"),
        (
            lambda: gridcast.hindcast(*weather(), models=make_pipeline(PCA(9), Ridge()), **QUICK),
            "cannot be fitted",
        ),
    ],
)
def test_bad_models_and_settings_are_refused(make, words):
    with pytest.raises(GridcastError, match=words):
        make()

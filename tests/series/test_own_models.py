"""A user's scikit-learn estimator among the models of `forecast_series`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

from gridcast import GridcastError, forecast_series
from gridcast.estimators.given import as_regressor
from tests.series.stations import station

RAIN, OCEAN = station(40)


@pytest.mark.parametrize("target", [{"horizon": 2}, {"seasons": "jun-sep"}])
def test_an_own_regressor_is_treated_exactly_as_ours(target):
    ours, own = (
        forecast_series(RAIN, models=entry, **target).tables
        for entry in ("regression", ("mine", LinearRegression()))
    )
    for name, table in ours.items():
        pd.testing.assert_frame_equal(own[name].replace("mine", "regression"), table)
    assert "learners" in set(own["blend"]["signal"])


def test_classifiers_and_pipelines_are_scored_and_reported(tmp_path):
    models = [make_pipeline(StandardScaler(), LogisticRegression()), SVC(), SVR(), "regression"]
    nse = forecast_series(RAIN, models=models, horizon=1, out=tmp_path).summary()["SPI-6"]
    assert (nse[["logisticregression", "svc", "svr"]] > nse["regression"] - 0.15).all()
    assert nse["regression"] > 0.4
    assert "logisticregression" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_classifier_that_only_memorises_forecasts_about_the_mean():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(400, 3)), random.normal(5, 1, 400)
    assert np.abs(as_regressor(DecisionTreeClassifier()).fit(x, y).predict(x) - 5).max() < 0.2


def test_the_test_years_never_reach_a_classifier():
    changed = RAIN.where(RAIN["time"].dt.year < 2005, 3 * RAIN)
    one, other = (
        forecast_series(rain, test_from=2001, models=LogisticRegression(), horizon=1).forecasts
        for rain in (RAIN, changed)
    )
    before = one["origin"] < "2005"
    pd.testing.assert_frame_equal(*(t[before].drop(columns="observed") for t in (one, other)))
    assert not one["forecast"].equals(other["forecast"])


def test_an_unseeded_estimator_repeats_and_is_left_unfitted():
    forest = RandomForestRegressor(3)
    one, other = (forecast_series(RAIN, models=forest, horizon=1).scores for _ in range(2))
    pd.testing.assert_frame_equal(one, other)
    assert not hasattr(forest, "estimators_")


@pytest.mark.parametrize("models", [[Ridge(), Ridge(2)], [SVR(), "svr"], [("esp", Ridge())]])
def test_names_may_not_clash(models):
    with pytest.raises(GridcastError, match="is taken"):
        forecast_series(RAIN, models=models)


def test_a_programming_error_is_raised_and_not_listed():
    class Broken(Ridge):
        def predict(self, X):
            return self.no_such_attribute

    with pytest.raises(AttributeError, match="no_such_attribute"):
        forecast_series(RAIN, models=[Broken()], horizon=1)

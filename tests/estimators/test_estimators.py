import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.utils.estimator_checks import check_estimator
from statsmodels.nonparametric.kernel_regression import KernelReg

from gridcast.errors import GridcastError
from gridcast.estimators.anfis import OPTIMISERS, ANFISRegressor, fuzzy_c_means
from gridcast.estimators.networks import ELMRegressor, GRNNRegressor
from gridcast.estimators.table import ESTIMATORS, make_estimator

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)


@pytest.mark.parametrize(
    "estimator",
    [
        ELMRegressor(hidden=20, members=2),
        ANFISRegressor(optimiser="ga", population=4, iterations=2),
        ANFISRegressor(optimiser="pso", population=4, iterations=2),
        GRNNRegressor(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_learns_in_any_units(name):
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3))
    y = 200 + 50 * (x[:, 0] + 0.5 * x[:, 1] + 0.2 * random.normal(size=300))
    x = x * [1000, 0.01, 1] + 7
    assert make_estimator(name).fit(x[:150], y[:150]).score(x[150:], y[150:]) > 0.7


def fuzzy_system(x):
    centres, widths = np.array([[-1.2, -1], [1.2, -0.5], [0, 1.2]]), np.array([0.7, 0.9, 0.6])
    outputs = np.c_[np.ones(len(x)), x] @ np.array([[1, 2, -1], [-2, -1, 0.5], [0, 1, 2]]).T
    firing = np.exp(-((x[:, None] - centres) ** 2).sum(axis=2) / (2 * widths**2))
    return (firing * outputs).sum(axis=1) / firing.sum(axis=1)


@pytest.mark.parametrize("optimiser", OPTIMISERS)
def test_both_trainers_recover_a_known_fuzzy_system(optimiser):
    x, unseen = np.random.default_rng(0).uniform(-2, 2, (2, 400, 2))
    truth = fuzzy_system(unseen)
    trained = ANFISRegressor(optimiser=optimiser, iterations=200).fit(x, fuzzy_system(x))
    untrained = ANFISRegressor(iterations=0, population=2).fit(x, fuzzy_system(x))
    assert trained.score(unseen, truth) > 0.999 > 0.99 > untrained.score(unseen, truth)
    slopes = trained.consequents_[:, 1:] * trained.y_scale_ / trained.x_scale_
    np.testing.assert_allclose(sorted(slopes.tolist()), [[-1, 0.5], [1, 2], [2, -1]], atol=0.15)


@pytest.mark.parametrize("search", OPTIMISERS.values())
def test_searches_find_a_minimum_outside_their_first_population(search):
    random = np.random.RandomState(0)
    best = search(lambda p: ((p - 3) ** 2).sum(axis=1), random.normal(size=(30, 5)), 100, random)
    np.testing.assert_allclose(best, 3, atol=0.02)


def test_fuzzy_c_means_separates_clusters():
    random = np.random.RandomState(0)
    x = random.normal(size=(90, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 30, axis=0)
    found = fuzzy_c_means(x, 3, random).argmax(axis=0).reshape(3, 30)
    assert (found == found[:, :1]).all() and set(found[:, 0]) == {0, 1, 2}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_grnn_is_kernel_regression():
    x = np.random.default_rng(0).normal(size=(80, 2)) * [1, 5]
    y = np.sin(x[:, 0]) + x[:, 1] / 5
    expected, _ = KernelReg(y, x, "cc", reg_type="lc", bw=0.4 * x.std(axis=0)).fit(x[:9] + 0.1)
    np.testing.assert_allclose(GRNNRegressor(0.4).fit(x, y).predict(x[:9] + 0.1), expected)
    assert np.isfinite(GRNNRegressor().fit(x, y).predict([[1e4, 1e4]])).all()


def test_elm_has_sparse_lasso_weights_and_learns_a_curve():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 4))
    y = x[:, 0] * x[:, 1] + 0.5 * random.normal(size=400)
    elm = ELMRegressor(members=3).fit(x[:300], y[:300])
    assert elm.score(x[300:], y[300:]) > 0.5 > LinearRegression().fit(x, y).score(x, y)
    assert (elm.output_weights_ == 0).mean() > 0.5

    small = ELMRegressor(hidden=6, members=1).fit(x, x[:, 0] + y)
    nodes = small._nodes((x - small.x_mean_) / small.x_scale_, 0)
    target = (x[:, 0] + y - small.y_mean_) / small.y_scale_
    residual = target - nodes @ small.output_weights_[0] - small.intercepts_[0]
    penalty = max(np.abs(nodes.T @ residual).max() / 400, 1e-12)
    expected = Lasso(penalty, tol=1e-12, max_iter=100_000).fit(nodes, target).coef_
    np.testing.assert_allclose(small.output_weights_[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("grn", {}, "Did you mean 'grnn'"),
        ("elm", {"nodes": 3}, "nodes"),
        ("elm", {"members": 0}, "members"),
        ("ga-anfis", {"optimiser": "psa"}, "'pso'"),
        ("grnn", {"spread": 0}, "spread"),
    ],
)
def test_wrong_settings_are_named(name, settings, words):
    with pytest.raises(GridcastError, match=words):
        make_estimator(name, **settings).fit(np.eye(5), np.arange(5))

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from benchmarks.kernels import driest, synthetic
from gridcast.errors import GridcastError
from gridcast.kernels.network import BIAS_PRECISION
from gridcast.models.learners import garson, make_learner

every_learner = pytest.mark.parametrize(
    "learner",
    [
        *(make_learner("svm", kernel=kernel) for kernel in ("rbf", "linear", "poly")),
        make_learner("ann"),
        make_learner("knn"),
    ],
    ids=["rbf", "linear", "poly", "ann", "knn"],
)


def cells(count=6, n=66, share=0.3, k=6):
    """Training predictors, labels, and 40 further years of predictors."""
    x, target = synthetic(np.random.default_rng(0), "planted", k, n + 40, count)
    return x[..., :n], driest(target[:, :n], share).astype(np.float32), x[..., n:]


def decisions(learner, x, labels, new):
    return learner.decide(learner.fit(x, labels), new)


@pytest.mark.parametrize("c", [0.05, 1.0, 3.0])
@pytest.mark.parametrize(("n", "share"), [(25, 0.16), (64, 0.5), (110, 0.16)])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_svm_matches_scikit_learn(kernel, n, share, c):
    x, labels, new = cells(n=n, share=share)
    ours = decisions(make_learner("svm", kernel=kernel, c=c), x, labels, new)
    peer = SVC(kernel=kernel, C=c, coef0=1, tol=1e-4)
    for cell in range(len(x)):
        expected = peer.fit(x[cell].T, labels[cell]).decision_function(new[cell].T)
        np.testing.assert_allclose(ours[cell], expected, atol=0.01, rtol=0.01)


def test_svm_settings_reach_the_kernel():
    x, labels, new = cells(1)
    settings = {"kernel": "poly", "gamma": 0.3, "degree": 2, "coef0": 0.0}
    expected = SVC(**settings).fit(x[0].T, labels[0]).decision_function(new[0].T)
    ours = decisions(make_learner("svm", **settings), x, labels, new)
    np.testing.assert_allclose(ours[0], expected, atol=0.01)


@pytest.mark.parametrize("neighbours", [1, 4, 7, 66])
def test_knn_matches_scikit_learn(neighbours):
    x, labels, new = cells()
    ours = decisions(make_learner("knn", neighbours=neighbours), x, labels, new)
    for cell in range(len(x)):
        peer = KNeighborsClassifier(neighbours).fit(x[cell].T, labels[cell])
        np.testing.assert_allclose(
            (ours[cell] + 1) / 2, peer.predict_proba(new[cell].T)[:, 1], atol=1e-4
        )
        np.testing.assert_array_equal(ours[cell] > 0, peer.predict(new[cell].T))


def test_weighted_knn_on_graded_labels_matches_scikit_learn():
    x, labels, new = cells()
    labels = 0.6 * labels + 0.4 * np.random.default_rng(1).uniform(size=labels.shape)
    labels[0, :26] = np.nan
    ours = decisions(make_learner("knn", share=0.5, sharpness=0.3), x, labels, new)
    for cell, known in enumerate(np.isfinite(labels)):
        peer = KNeighborsRegressor(known.sum() // 2, weights=lambda d: np.exp(-0.3 * d**2))
        peer.fit(x[cell].T[known], labels[cell, known])
        np.testing.assert_allclose((ours[cell] + 1) / 2, peer.predict(new[cell].T), atol=1e-4)


@pytest.mark.parametrize("doubt", [0, 0.2])
@pytest.mark.parametrize("cell", range(4))
def test_ann_ends_at_the_posterior_mode_with_the_decay_that_the_evidence_asks_for(cell, doubt):
    x, labels, _ = cells(4, share=0.5)
    labels = abs(labels - doubt * np.random.default_rng(1).uniform(size=labels.shape))
    learner = make_learner("ann", steps=400)
    state = learner.fit(x, labels)
    names = "input_weights", "hidden_bias", "output_weights", "output_bias"
    weights = np.concatenate([state[name][cell].ravel() for name in names], dtype=float)

    def logits(w):
        return w[21:24] @ np.tanh(w[:18].reshape(3, 6) @ x[cell] + w[18:21, None]) + w[24]

    np.testing.assert_allclose(learner.decide(state, x)[cell], logits(weights), atol=1e-4)
    alpha, chance = state["alpha"][cell], expit(logits(weights))
    jacobian, prior = approx_fprime(weights, logits), np.append(np.full(24, alpha), BIAS_PRECISION)
    assert np.abs((chance - labels[cell]) @ jacobian + prior * weights).max() < 0.05
    hessian = jacobian.T * chance * (1 - chance) @ jacobian + np.diag(prior)
    effective = 24 - alpha * np.linalg.inv(hessian).diagonal()[:24].sum()
    assert state["effective_parameters"][cell] == pytest.approx(effective, rel=0.02)
    assert alpha == pytest.approx(effective / (weights[:24] ** 2).sum(), rel=0.02)


def test_ann_learns_a_curved_boundary_and_garson_names_its_cause():
    x = np.random.default_rng(0).normal(size=(20, 3, 300))
    labels = np.abs(x[:, 1]) > 0.7
    learner = make_learner("ann")
    state = learner.fit(x[..., :100], labels[:, :100])
    assert ((learner.decide(state, x[..., 100:]) > 0) == labels[:, 100:]).mean() > 0.9
    assert np.median(garson(state)[:, 1]) > 0.7


def test_ann_shrinks_harder_on_noise():
    x, labels, _ = cells(48, share=0.5)
    signal, noise = (make_learner("ann").fit(x, y) for y in (labels, labels[::-1]))
    assert np.median(noise["alpha"]) > 2 * np.median(signal["alpha"])


def test_garson_by_hand():
    weights = np.array([[[1.0, -3.0], [2.0, 2.0]], [[0, 0], [0, 0]]])
    state = {"input_weights": weights, "output_weights": np.array([[-4.0, 2.0], [0, 0]])}
    np.testing.assert_allclose(garson(state), [[2 / 6, 4 / 6], [0, 0]])


@every_learner
def test_a_cell_is_unaffected_by_its_batch(learner):
    x, labels, new = cells(21)
    labels[3, :30] = labels[7] = x[9, 2] = x[12, 0, 5] = np.nan
    x[10] *= 1e18
    with np.errstate(all="ignore"):
        together = decisions(learner, x, labels, new)
        for cell in range(21):
            alone = decisions(learner, x[[cell]], labels[[cell]], new[[cell]])
            np.testing.assert_array_equal(alone[0], together[cell])


@every_learner
def test_missing_years_and_unused_rows_change_nothing(learner):
    x, labels, new = cells()
    expected = decisions(learner, x[..., 9:], labels[:, 9:], new)
    labels[:, :7], x[..., :7], x[:, 0, 7:9] = np.nan, 1e6, np.nan
    x, new = (np.insert(values, [2, 6], 0, axis=1) for values in (x, new))
    np.testing.assert_allclose(decisions(learner, x, labels, new), expected, atol=0.02)


@every_learner
def test_one_class_or_no_years_give_no_decision(learner):
    x, labels, new = cells(4)
    labels[0], labels[1], labels[2] = 0, 1, np.nan
    state = learner.fit(x, labels)
    assert all(len(values) == 4 and np.isfinite(values[3]).all() for values in state.values())
    result = learner.decide(state, new)
    assert not result[:3].any()
    assert result[3].any()


@every_learner
def test_without_predictors_the_commoner_class_wins(learner):
    x, labels, new = cells(2, share=0.1)
    assert (decisions(learner, 0 * x, labels, 0 * new) < 0).all()


@every_learner
def test_a_missing_predictor_gives_no_number(learner):
    x, labels, new = cells(1)
    new[0, 1, 3] = np.nan
    assert np.flatnonzero(np.isnan(decisions(learner, x, labels, new))).tolist() == [3]


@every_learner
def test_arrays_of_the_wrong_shape_are_refused(learner):
    x, labels, new = cells()
    with pytest.raises(GridcastError, match="do not match"):
        learner.fit(x, labels[:, 1:])
    with pytest.raises(GridcastError, match="6 cells of 6 predictors"):
        decisions(learner, x, labels, new[:, 1:])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("svn", {}, "Did you mean 'svm'"),
        ("svm", {"kernel": "polynomial"}, "not an SVM kernel"),
        ("svm", {"c": 0}, "above zero"),
        ("knn", {"neighbors": 3}, "Did you mean 'neighbours'"),
        ("ann", {"hidden": 2.5}, "whole number"),
    ],
)
def test_bad_settings_are_explained(name, settings, message):
    with pytest.raises(GridcastError, match=message):
        make_learner(name, **settings)

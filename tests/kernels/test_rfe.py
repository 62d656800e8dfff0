import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from sklearn.feature_selection import RFE
from sklearn.svm import SVC

from benchmarks.kernels import driest, synthetic
from gridcast.kernels.rfe import eliminate


@pytest.mark.parametrize("share", [0.16, 0.5])
@pytest.mark.parametrize("kind", ["noise", "planted", "correlated"])
def test_the_order_of_elimination_is_that_of_a_converged_scikit_learn(kind, share):
    x, target = synthetic(np.random.default_rng(0), kind, 30, cells=4)
    labels = driest(target, share)
    for c in 0.05, 1.0:
        rank, _ = eliminate(x, labels, 6, c)
        peer = RFE(SVC(kernel="linear", C=c, tol=1e-6), n_features_to_select=6)
        for cell in range(len(x)):
            expected = peer.fit(x[cell].T, labels[cell]).ranking_
            np.testing.assert_array_equal(np.maximum(rank[cell] - 5, 1), expected)


def test_most_cells_get_the_subset_of_scikit_learn_at_its_default_tolerance():
    x, target = synthetic(np.random.default_rng(1), "planted", 60, cells=40)
    labels = driest(target, 0.16)
    rank, _ = eliminate(x, labels, 6, 1.0)
    peer = RFE(SVC(kernel="linear"), n_features_to_select=6)
    theirs = [peer.fit(rows.T, y).support_ for rows, y in zip(x, labels, strict=True)]
    assert ((rank <= 6) == theirs).all(axis=1).mean() >= 0.85


@given(
    seed=st.integers(0, 1000),
    p=st.integers(1, 40),
    n=st.integers(4, 80),
    keep=st.integers(1, 8),
    c=st.sampled_from([0.01, 1.0, 30.0]),
    form=st.sampled_from(["plain", "binary", "repeated years", "repeated rows"]),
)
def test_the_last_svm_is_optimal_even_on_degenerate_data(seed, p, n, keep, c, form):
    x, target = synthetic(np.random.default_rng(seed), "planted", p, n, 1)
    x = {
        "plain": x,
        "binary": np.sign(x),
        "repeated years": x[..., np.arange(n) // 2],
        "repeated rows": x[:, np.arange(p) // 2],
    }[form]
    labels = driest(target, 0.3)
    (rank,), (plane,) = eliminate(x, labels, keep, c)
    assert sorted(rank) == list(range(1, p + 1))
    assert not plane[:-1][rank > keep].any()

    # Multipliers must exist that are C inside the margin, 0 outside, and give these weights.
    rows = np.vstack([x[0] * (rank <= keep)[:, None], np.ones(n)]) * (2.0 * labels - 1)
    margin = plane @ rows
    on = np.abs(margin - 1) < 1e-4
    missing = np.append(plane[:-1], 0) - c * rows[:, ~on & (margin < 1)].sum(axis=1)
    if on.any():
        missing = lsq_linear(rows[:, on], missing, (0, c), method="bvls").fun
    assert np.abs(missing).max() < 1e-4 * max(c, 1)


def test_correlation_decides_where_the_best_classifier_is_a_constant():
    labels = np.array([[1, 1, 0, 0, 0, 0, 0, 0]])
    x = np.array([[[1, 0, 5, -5, 3, -3, 1, -1], [0, 0, 5, -5, -3, 3, 1, -1]]], float)
    for order in [0, 1], [1, 0]:
        rank, plane = eliminate(x[:, order], labels, 2, 1.0)
        np.testing.assert_allclose(plane[0], [0, 0, -1], atol=1e-6)
        assert rank[0, order.index(0)] == 1

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from gridcast.errors import GridcastError
from gridcast.kernels.gamma_test import all_subsets, gamma_lines
from gridcast.kernels.neighbours import neighbour_gaps
from gridcast.selection.gamma_test import gamma_test, m_test, subset_scores


def test_the_worked_example():
    x = [(3, 4, 4), (2, 1, 3), (1, 0, 1), (1, 1, 1)]
    result = gamma_test(x, [54, 30, 3, 28], neighbours=3, standardise=False)
    np.testing.assert_allclose(result.delta, [4.5, 9.75, 22.75])
    np.testing.assert_allclose(result.gamma, [228.75, 267.25, 806.75])
    assert result.slope == pytest.approx(33.540949, abs=1e-6)
    assert result.intercept == pytest.approx(20.578298, abs=1e-6)
    assert result.v_ratio == pytest.approx(20.578298 / np.var([54, 30, 3, 28]))


def test_the_noise_on_a_sine_is_recovered_and_the_m_test_settles_on_it():
    rng = np.random.default_rng(0)
    x = rng.permutation(np.linspace(-2 * np.pi, 2 * np.pi, 500))
    y = np.sin(x) + rng.normal(0, 0.075**0.5, 500)
    whole, growing = gamma_test(x, y), m_test(x, y)
    assert 0.063 < whole.intercept < 0.088
    assert growing.index[[0, -1]].tolist() == [11, 500]
    assert growing["gamma"].iloc[-1] == whole.intercept
    assert growing["gamma"].loc[300:].between(0.06, 0.09).all()


@given(seed=st.integers(0, 1000), k=st.integers(1, 4), n=st.integers(14, 70))
def test_subsets_in_any_order_match_a_tree(seed, k, n):
    rng = np.random.default_rng(seed)
    x, target = rng.normal(size=(2, k, n)).astype(np.float32), rng.normal(size=(2, n))
    target[1, rng.choice(n, 3)] = np.nan
    subsets = rng.permutation(all_subsets(k))
    intercept, slope = gamma_lines(x, target, subsets)
    for cell, subset in np.ndindex(intercept.shape):
        known = np.isfinite(target[cell])
        points, y = x[cell][np.ix_(subsets[subset], known)].T, target[cell, known]
        distance, index = cKDTree(points).query(points, 11)
        gamma = ((y[index[:, 1:]] - y[:, None]) ** 2).mean(axis=0) / 2
        line = np.polyfit((distance[:, 1:] ** 2).mean(axis=0), gamma, 1)
        np.testing.assert_allclose([slope[cell, subset], intercept[cell, subset]], line, atol=1e-4)


def test_a_point_is_left_out_by_index_and_ties_go_to_the_earlier_year():
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 3, (2, 40)), rng.normal(size=40)
    distance = ((x[:, :, None] - x[:, None]) ** 2).sum(axis=0) + np.diag(np.full(40, np.inf))
    index = np.argsort(distance, axis=1, kind="stable")[:, :10]
    _, gamma = neighbour_gaps(x[None], y[None], np.ones((1, 2), bool), 10)
    np.testing.assert_allclose(gamma[0, 0], ((y[index] - y[:, None]) ** 2).mean(0) / 2, rtol=1e-5)


def test_the_table_finds_a_curved_relation_that_transinformation_misses():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(300, 3)) * [1, 1000, 1], columns=["nao", "slp", "sst"])
    y = x["nao"] ** 2 + x["sst"] + 0.1 * rng.normal(size=300)
    table = subset_scores(x, y[::-1])
    assert len(table) == 7
    assert table.index[0] in ("101", "111")
    assert table.loc["101", "inputs"] == ("nao", "sst")
    assert table.loc["101", "v_ratio"] < 0.1 < table.loc["001", "v_ratio"]
    for row in table.itertuples():
        inputs = x[list(row.inputs)]
        joint = np.corrcoef(np.column_stack([inputs, y]).T)
        information = np.log(np.linalg.det(joint[:-1, :-1]) / np.linalg.det(joint)) / 2
        assert row.transinformation == pytest.approx(information)
        assert row.gamma == pytest.approx(gamma_test(inputs, y).intercept, abs=1e-5)


def test_units_and_incomplete_samples_change_nothing():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    clean = gamma_test(x[2:], y[2:]).v_ratio
    x[0, 1] = y[1] = np.nan
    assert gamma_test(x * [1e-6, 100] + 1e5, 3 * y + 1e6).v_ratio == pytest.approx(clean, rel=1e-3)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((10, 2)), np.ones(10), "11 to 50,000 complete samples, not 10"),
        (np.ones((2, 30)), np.ones(30), "one row of inputs"),
        (["wet"] * 30, np.ones(30), "numbers only"),
        (np.ones((30, 13)), np.ones(30), "at most 12"),
    ],
)
def test_bad_input_is_explained(x, y, message):
    with pytest.raises(GridcastError, match=message):
        subset_scores(x, y)

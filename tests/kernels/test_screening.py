import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from benchmarks.kernels import standardised
from gridcast.kernels.screening import standardise
from gridcast.selection.select import screen


def greedy(rows, target, count):
    known = np.isfinite(target)
    usable = np.flatnonzero(np.ptp(rows[:, known], axis=1) > 0)
    r = np.abs(np.atleast_2d(np.corrcoef(np.vstack([rows[usable], target])[:, known])))
    listed = []
    for row in np.argsort(-r[-1, :-1]):
        if len(listed) < count and not (r[row, listed] > 0.85).any():
            listed.append(row)
    return [*usable[listed], *[-1] * (count - len(listed))]


def field(rng, *shape):
    """Rows of which each resembles the one before."""
    steps = rng.normal(size=shape)
    for row in range(1, shape[-2]):
        steps[..., row, :] += 0.95 * steps[..., row - 1, :]
    return standardised(steps)


@given(
    seed=st.integers(0, 1000),
    shared=st.sampled_from([0, 1, 17, 128, 300]),
    own=st.integers(0, 5),
    n=st.integers(20, 70),
    count=st.integers(1, 60),
)
def test_the_list_is_that_of_a_plain_greedy_search(seed, shared, own, n, count):
    rng = np.random.default_rng(seed)
    pool, local = field(rng, shared, n), field(rng, 5, own, n)
    pool[3::11] = local[0] = 0
    target = 50 + 3 * rng.normal(size=(5, n))
    target[1:3][rng.random((2, n)) < 0.3] = np.nan
    listed = screen(pool, local, target, count)
    for cell in range(5):
        rows = np.vstack([pool, local[cell]])
        assert list(listed[cell]) == greedy(rows, target[cell], min(count, len(rows)))


def test_a_cell_gets_the_same_list_alone():
    rng = np.random.default_rng(0)
    pool, local, target = field(rng, 3000, 40), field(rng, 9, 3, 40), rng.normal(size=(9, 40))
    target[2, :5] = target[4] = np.nan
    target[6] = 1
    together = screen(pool, local, target, 60)
    assert (together[[4, 6]] == -1).all()
    for cell in range(9):
        np.testing.assert_array_equal(
            screen(pool, local[[cell]], target[[cell]], 60)[0], together[cell]
        )


def test_years_without_a_target_play_no_part():
    rng = np.random.default_rng(0)
    pool, target = field(rng, 500, 40), rng.normal(size=(3, 40))
    target[:, :6] = np.nan
    local = np.empty((3, 0, 40))
    before = screen(pool, local, target, 30)
    pool[:, :6] = 3 * rng.normal(size=(500, 6))
    np.testing.assert_array_equal(screen(pool, local, target, 30), before)


def test_standardising_matches_scikit_learn_and_blanks_useless_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1, 6, 30)) * np.array([1, 1e-9, 1, 1, 1, 1])[:, None]
    target = np.where(np.arange(30) < 27, 1.0, np.nan)[None]
    x[0, 2] += 1e7
    x[0, 3, 4] = x[0, 4, :20] = np.nan
    x[0, 5] = 0.1
    result = standardise(x, target)[0]
    expected = np.nan_to_num(StandardScaler().fit_transform(x[0, :4, :27].T).T)
    np.testing.assert_allclose(result[:4, :27], expected, atol=1e-6)
    assert not result[4:].any()
    assert not result[:, 27:].any()

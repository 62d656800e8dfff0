import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcast.kernels.rows import row_ranks, weighted_rows


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 9), st.integers(1, 5), st.integers(1, 70))
def test_rows_agree_with_numpy(cells, rows, years):
    random = np.random.default_rng(years)
    values = random.integers(-4, 5, (cells, rows, years)).astype("f4")
    for weights in (random.normal(size=rows), random.integers(0, 3, (2, rows))):
        np.testing.assert_allclose(weighted_rows(weights, values), weights @ values, atol=1e-12)
    tied = np.where(values[:, 0] == 2, np.nan, values[:, 0])
    np.testing.assert_array_equal(row_ranks(tied), tied.argsort(kind="stable").argsort())

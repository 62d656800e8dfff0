import numba
import numpy as np

from gridcast.kernels.lanes import (
    WIDTH,
    counting,
    decay,
    first_best,
    largest,
    load,
    store,
    total,
    workspace,
)


def test_workspace_is_padded_aligned_and_zero():
    space = workspace(3, 17, dtype=float)
    assert space.shape == (3, 32)
    assert space.ctypes.data % 64 == 0
    assert not space.any()


def test_decay_is_the_exponential():
    @numba.njit
    def apply(values):
        for at in range(0, len(values), WIDTH):
            store(values, at, decay(load(values, at)))

    x = np.linspace(0, 80, 1600, dtype=np.float32)
    result = x.copy()
    apply(result)
    np.testing.assert_allclose(result, np.exp(-np.minimum(x, 40).astype(float)), rtol=2e-6)


def test_reductions_across_lanes():
    @numba.njit
    def reduce(values):
        lanes = load(values, 0)
        return total(lanes), largest(lanes), first_best(lanes, 100 + counting(values))

    for values in np.random.default_rng(0).integers(-5, 5, (50, WIDTH)).astype(float):
        assert reduce(values) == (values.sum(), values.max(), 100 + values.argmax())

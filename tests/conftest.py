import os
from pathlib import Path

import dask
import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real observations and reference values, which the project cannot ship."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GRIDCAST_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("real data is absent; set GRIDCAST_TEST_DATA to its folder")
    return folder


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails the test."""

    def refuse(*args, **kwargs):
        raise AssertionError("lazy code computed")

    return lambda: dask.config.set(scheduler=refuse)

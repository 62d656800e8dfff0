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
        give_up = pytest.fail if os.environ.get("GRIDCAST_REQUIRE_DATA") else pytest.skip
        give_up("real data is absent; set GRIDCAST_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def offline(tmp_path_factory):
    """No test may reach a real host, or touch the user's cache of downloads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRIDCAST_OFFLINE", "1")
        patch.setenv("GRIDCAST_CACHE", str(tmp_path_factory.mktemp("downloads")))
        yield


@pytest.fixture(scope="session")
def demo_results(tmp_path_factory):
    """The folder of a finished small demo. Copy it before changing it."""
    from gridcast.cli import main

    folder = tmp_path_factory.mktemp("demo")
    assert main(["demo", "--small", "--out", str(folder), "--workers", "1"]) == 0
    return folder


@pytest.fixture
def no_compute():
    """A context in which any dask computation fails the test."""

    def refuse(*args, **kwargs):
        raise AssertionError("lazy code computed")

    return lambda: dask.config.set(scheduler=refuse)

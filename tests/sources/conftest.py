import datetime
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

from gridcast.conventions import month_stamps, parse_month
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs
from tests.sources.providers import Server


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    """No test sees the user's cache or catalogs, or any host but that of the `server` fixture."""
    monkeypatch.setenv("GRIDCAST_OFFLINE", "1")
    monkeypatch.setenv("GRIDCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("CDSAPI_RC", str(tmp_path / "cdsapirc"))
    monkeypatch.delenv("CDSAPI_URL", raising=False)
    monkeypatch.delenv("CDSAPI_KEY", raising=False)
    monkeypatch.delenv("GRIDCAST_CATALOGS", raising=False)


@pytest.fixture
def server(own_settings, monkeypatch):
    """The mirror of every provider. `server.pauses` lists the waits, which take no time."""
    server = Server()
    server.pauses = []
    monkeypatch.setenv("GRIDCAST_MIRROR", server.address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GRIDCAST_OFFLINE", "0")
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=server.pauses.append))
    yield server
    server.stop()


@pytest.fixture
def set_month(monkeypatch):
    """Sets today's month, and makes every growing file due for a new look."""

    def set_month(label):
        today = datetime.datetime.strptime(label, "%Y-%m")
        clock = SimpleNamespace(datetime=SimpleNamespace(now=lambda zone: today), UTC=None)
        monkeypatch.setattr("gridcast.conventions.datetime", clock)
        monkeypatch.setattr("gridcast.sources.download.RECHECK_SECONDS", 0)
        return parse_month(label)

    return set_month


@pytest.fixture
def write(tmp_path):
    """Writes a random monthly grid, or a series if `lat` is None, and returns its values."""

    def write(
        name, first="1981-01", last="2022-10", units="mm", lat=(30, 31), lon=(70, 71, 72), edit=None
    ):
        time = month_stamps(np.arange(parse_month(first), parse_month(last) + 1))
        coords = {"time": time} | ({} if lat is None else {"lat": list(lat), "lon": list(lon)})
        shape = [len(axis) for axis in coords.values()]
        values = np.random.default_rng(list(name.encode())).gamma(
            4, 10 if units == "mm" else 3, shape
        )
        data = xr.DataArray(values.astype("f4"), coords, name=name, attrs={"units": units})
        data = edit(data).assign_attrs(units=units) if edit else data
        data.to_netcdf(tmp_path / f"{name}.nc")
        return data

    return write


@pytest.fixture
def load(tmp_path):
    """Loads the inputs of a study, whose rain is rain.nc unless it says otherwise."""

    def load(text="", **options):
        if "[observations]" not in text:
            text = f'[observations]\nprecipitation = "rain.nc"\n{text}'
        (tmp_path / "study.toml").write_text(text)
        return load_inputs(load_study(tmp_path / "study.toml"), **options)

    return load

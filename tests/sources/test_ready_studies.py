"""The ready studies against a mirror on loopback that misbehaves."""

import json

import numpy as np
import pytest
import xarray as xr

from gridcast.cli import main
from gridcast.conventions import month_label, month_number, month_numbers, this_month
from gridcast.errors import GridcastError
from gridcast.sources import download
from gridcast.sources.catalog import load_catalog
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs
from tests.sources.providers import historical_files, live_files


def misbehave(server, files):
    server.files = files
    for number, url in enumerate(files):
        if number % 97 < 7:
            server.faults[url] = [["cut", 429, "page"], ["page", "cut", 503]][number % 2][:]


def assert_forecasts(out, run):
    for forecast in run["forecasts"]:
        drought = xr.load_dataset(out / forecast["file"]).probability_moderate_or_worse
        assert drought.count() > 10
        assert 0 <= drought.min() < drought.max() <= 1


def test_pakistan(server, tmp_path, monkeypatch):
    first = this_month() - 21 * 12  # a shorter archive keeps the test quick
    names = [name for name in load_catalog() if name.startswith("core-")]
    entries = (f'[{name}]\nfirst = "{month_label(first)}"\n' for name in names)
    (tmp_path / "shorter.toml").write_text("".join(entries))
    monkeypatch.setenv("GRIDCAST_CATALOGS", str(tmp_path))
    misbehave(server, live_files(first))
    assert main(["fetch", "pakistan"]) == 0
    assert {404, 429, 503} < {status for _, status, _ in server.log}

    server.log.clear()
    monkeypatch.setattr(download, "RECHECK_SECONDS", 0)
    inputs = load_inputs(load_study("pakistan"))
    assert sorted(status for _, status, _ in server.log) == [304] * 5 + [404]
    assert inputs.issue == this_month() - 1 == month_numbers(inputs.observations.time)[-1]
    rain = inputs.observations.precipitation
    assert rain.notnull().all()
    assert np.diff(rain.lat)[0] == 3, "the finest grid is kept"
    assert (
        0.8 < rain.sel(time=slice("2013", None)).mean() / rain.sel(time=slice("2012")).mean() < 1.2
    )
    assert 15 < inputs.observations.temperature.mean() < 30
    assert sum("Later months come from" in note for note in inputs.notes) == 2
    delays = {name: predictor.delay for name, predictor in inputs.predictors.items()}
    assert (delays["humidity"], delays["sst"], delays["nino34"]) == (1, 0, 0)
    assert 1e5 < inputs.predictors["pressure"].values.mean() < 1.03e5
    assert all(credit["citation"] and credit["licence"] for credit in inputs.credits)

    server.log.clear()
    out = tmp_path / "out"
    assert main(["forecast", "pakistan", "--out", str(out), "--offline"]) == 0
    assert server.log == []
    run = json.loads((out / "run.json").read_text())
    assert run["issue"] == month_label(this_month() - 1)
    assert [one["over"] for one in run["forecasts"]] == [False, False]
    assert any("Later months come from" in note for note in run["notes"])
    assert_forecasts(out, run)


def test_pakistan_ncep(server, tmp_path):
    misbehave(server, historical_files())
    url = load_catalog()["ncep-r1-air"].url
    server.faults[url] = [404]
    with pytest.raises(GridcastError, match=r"at predictors\.temperature: .*air.* HTTP 404"):
        load_inputs(load_study("pakistan-ncep"))

    inputs = load_inputs(load_study("pakistan-ncep"))
    months = month_numbers(inputs.observations.time)
    assert (months[0], months[-1]) == (month_number(1948, 1), month_number(2016, 12))
    assert inputs.observations.temperature.notnull().all()
    humidity = inputs.predictors["humidity"].values
    assert humidity.dims == ("time", "lat", "lon")
    assert 55 < humidity.mean() < 75, "850 hPa, not 500"

    out = tmp_path / "out"
    assert main(["forecast", "pakistan-ncep", "--out", str(out)]) == 0
    run = json.loads((out / "run.json").read_text())
    assert [(one["year"], one["over"]) for one in run["forecasts"]] == [(2017, True)] * 2
    assert_forecasts(out, run)

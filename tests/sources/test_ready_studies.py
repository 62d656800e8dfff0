"""The ready studies against a mirror on loopback that misbehaves."""

import html
import json

import numpy as np
import pytest
import xarray as xr

from gridcast.cli import main
from gridcast.conventions import month_label, month_number, month_numbers
from gridcast.sources.catalog import load_catalog
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs
from tests.sources.providers import core_files, historical_files, live_files, nmme_release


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


YEARS = range(2004, 2027)
CORE = ("humidity", "temperature", "eastward_wind", "northward_wind", "pressure")


@pytest.fixture
def shorter(tmp_path, monkeypatch):
    """Shorter archives keep the tests quick."""
    names = [name for name in load_catalog() if name.startswith(("core-", "nmme-"))]
    (tmp_path / "shorter.toml").write_text("".join(f'[{n}]\nfirst = "2004-01"\n' for n in names))
    monkeypatch.setenv("GRIDCAST_CATALOGS", str(tmp_path))


@pytest.fixture(scope="module")
def core():
    return core_files(month_number(2004, 1), month_number(2026, 6))


def published(core, now):
    """CORe runs a month behind the rest."""
    return {
        url: content
        for url, content in core.items()
        if month_number(int(url[-10:-6]), int(url[-6:-4])) < now - 1
    }


def test_pakistan_is_fetched_through_faults(server, shorter, core, set_month):
    set_month("2026-07")
    now = month_number(2026, 7)
    nmme = nmme_release(now, {"CFSv2": YEARS})
    misbehave(server, live_files(now) | published(core, now) | nmme)
    assert main(["fetch", "pakistan"]) == 0
    assert {404, 429, 503} < {status for _, status, _ in server.log}

    server.log.clear()
    inputs = load_inputs(load_study("pakistan"), offline=True)
    assert server.log == []
    assert inputs.issue == now - 1 == month_numbers(inputs.observations.time)[-1]
    rain = inputs.observations.precipitation
    assert rain.notnull().all()
    assert np.diff(rain.lat)[0] == 3, "the finest grid is kept"
    assert (
        0.8 < rain.sel(time=slice("2013", None)).mean() / rain.sel(time=slice("2012")).mean() < 1.2
    )
    assert 15 < inputs.observations.temperature.mean() < 30
    assert sum("Later months come from" in note for note in inputs.notes) == 2
    delays = {name: predictor.delay for name, predictor in inputs.predictors.items()}
    assert (delays["humidity"], delays["sst"], delays["nino34"], delays["nmme"]) == (1, 0, 0, 0)
    assert inputs.predictors["nmme"].values.sizes["issue"] == len(YEARS)
    assert 1e5 < inputs.predictors["pressure"].values.mean() < 1.03e5
    assert all(credit["citation"] and credit["licence"] for credit in inputs.credits)


def test_pakistan_goes_out_in_three_months_of_trouble(
    server, shorter, core, set_month, tmp_path, capsys
):
    set_month("2026-07")
    may, out = month_number(2026, 5), tmp_path / "out"
    observed = {now: live_files(now) for now in range(may, may + 3)}

    def issue(now, command="forecast"):
        set_month(month_label(now))
        status, console = main([command, "pakistan", "--out", str(out)]), capsys.readouterr().err
        assert status == 0, console
        run = json.loads((out / "run.json").read_text())
        assert run["issue"] == month_label(now - 1)
        assert [one["over"] for one in run["forecasts"]] == [False, False]
        assert_forecasts(out, run)
        notes = [note for note in run["notes"] if note.startswith("The predictor")]
        assert all(note in console for note in notes)
        return " ".join(notes), {credit["role"]: credit["title"] for credit in run["credits"]}

    # May: CORe's host is dead. Of the catalog's models three have gone and one is late.
    models = {"CFSv2": YEARS, "CanESM5": YEARS, "NASA_GEOS5v2": YEARS[:-1], "NEW_1.0": YEARS}
    server.files = observed[may] | published(core, may) | nmme_release(may, models)
    server.dead.add("storage.googleapis.com")
    notes, credits = issue(may, "run")
    assert notes.count("could not be fetched") == 5 and not set(CORE[2:]) & set(credits)
    assert "without GEM5.2_NEMO, NASA_GEOS5v2, NCAR_CCSM4, NCAR_CESM1" in notes
    assert credits["nmme"] == "NMME rain forecasts (CFSv2, CanESM5, NEW_1.0), run of May 2026"
    bulletin = html.unescape((out / "bulletin.html").read_text())
    assert "'pressure' (CORe sea level pressure) could not be fetched" in bulletin
    assert credits["nmme"] in bulletin and "Conventional Observation" not in bulletin

    # June: the host is back, with March's index cut short and a partial mean in 2015.
    server.dead.clear()
    models["NASA_GEOS5v2"] = YEARS
    server.files |= observed[may + 1] | published(core, may + 1) | nmme_release(may + 1, models)
    march, partial = (next(url for url in core if f"{m}.idx" in url) for m in (202603, 201507))
    server.files[march] = core[march][:100]
    server.files[partial] = core[partial].replace(b"missing=0", b"missing=200")
    notes, credits = issue(may + 1)
    assert set(CORE) < set(credits)
    assert "'pressure' lacks March 2026, so its means over more than 1 month are left out" in notes
    assert "NASA_GEOS5v2, NEW_1.0), run of June 2026" in credits["nmme"]

    # July: the index has been repaired, and NMME is not out yet.
    server.files |= observed[may + 2] | published(core, may + 2)
    server.files[partial] = core[partial].replace(b"missing=0", b"missing=200")
    notes, credits = issue(may + 2)
    assert "lacks March" not in notes
    assert "no run of July 2026, so the forecast uses that of June 2026" in notes

    assert [path.name for path in sorted((out / "archive").iterdir())] == [
        "2026-04", "2026-05", "2026-06",
    ]  # fmt: skip
    assert len(server.sent) > 1500
    again = [url for (url, _), count in server.sent.items() for _ in range(count - 1)]
    # Only the message that both winds share comes twice: each field cuts it out for itself.
    assert all(url.endswith(".grb") for url in again) and len(again) == len(set(again))


def test_pakistan_ncep(server, tmp_path):
    misbehave(server, historical_files())
    url = load_catalog()["ncep-r1-air"].url
    server.faults[url] = [404]
    assert "temperature" not in load_inputs(load_study("pakistan-ncep")).predictors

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

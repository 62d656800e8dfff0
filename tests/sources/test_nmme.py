"""NMME from a server on loopback that is laid out like CPC's."""

import numpy as np
import pytest

from gridcast.cli import main
from gridcast.conventions import month_label, month_numbers, parse_month
from gridcast.errors import GridcastError
from gridcast.io.cache import cache_folder
from tests.sources.providers import GLOBE, nmme_file, nmme_release, nmme_url

MAY = parse_month("2017-05")
YEARS = range(1996, 2018)
NMME = '[predictors]\nnmme = { source = "nmme-prate" }\n'


@pytest.fixture(autouse=True)
def may(set_month, write):
    set_month("2017-05")
    write("rain", last="2017-04")


def models(inputs):
    return list(inputs.predictors["nmme"].values["model"])


def fetched(server):
    return [url for url, status, _ in server.log if status == 200 and url.endswith(".nc")]


def test_every_model_with_a_forecast_and_hindcasts_is_one_predictor(server, load):
    held = {"CFSv2": YEARS, "NEW": [1994, *YEARS[1:]], "CanESM5": [2017], "LATE": YEARS[:-1]}
    server.files = nmme_release(MAY, held)
    inputs = load(NMME)
    runs = inputs.predictors["nmme"].values
    assert runs.dims == ("model", "issue", "lead", "lat", "lon")
    assert models(inputs) == ["CFSv2", "NEW"]
    assert list(runs["lead"]) == list(range(9))
    assert set(month_numbers(runs["issue"]) % 12) == {4}
    absent = runs.isnull().all(["lead", "lat", "lon"])
    assert [list(row.issue.dt.year[row]) for row in absent] == [[1994], [1996]]
    assert float(runs.sel(lead=0).mean()) == pytest.approx(3e-5 * 86400 * 31, rel=0.01)
    assert "goes without CanESM5, GEM5.2_NEMO, LATE," in inputs.notes[0]
    assert not any("LATE" in url for url in fetched(server))


def test_only_the_window_is_kept_and_a_late_model_costs_only_its_own_files(server, load):
    server.files = nmme_release(MAY, {"CFSv2": YEARS, "CanESM5": YEARS[:-1]})
    runs = load(NMME).predictors["nmme"].values
    assert (list(runs.lat), list(runs.lon)) == ([25, 30, 35, 40], [65, 70, 75, 80])
    kept = sum(file.stat().st_size for file in cache_folder().rglob("*") if file.is_file())
    assert kept < 0.02 * sum(size for *_, size in server.log)
    server.log.clear()
    server.files = nmme_release(MAY, {"CFSv2": YEARS, "CanESM5": YEARS})
    assert models(load(NMME)) == ["CFSv2", "CanESM5"]
    assert not any("CFSv2" in url for url, *_ in server.log)
    server.log.clear()
    assert models(load(NMME, offline=True)) == ["CFSv2", "CanESM5"]
    assert server.log == []


def test_next_year_needs_one_more_file_and_past_issues_need_none(server, load, write, set_month):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    load(NMME)
    server.log.clear()
    server.files = nmme_release(set_month("2018-05"), {"CFSv2": [*YEARS, 2018]})
    write("rain", last="2018-04")
    assert load(NMME).credits[-1]["title"].endswith("run of May 2018")
    assert load(NMME + '[forecast]\nissue = "2012-04"').credits[-1]["title"].endswith("May 2012")
    assert fetched(server) == [nmme_url(MAY + 12, "CFSv2", 2018)]


def test_a_past_issue_is_served_by_the_latest_folder_of_its_month(server, load, set_month):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    set_month("2018-05")  # whose folder is not out yet
    assert models(load(NMME + '[forecast]\nissue = "2012-04"')) == ["CFSv2"]


def test_the_previous_run_serves_until_the_new_one_is_out(server, load):
    server.files = nmme_release(MAY - 1, {"CFSv2": YEARS})
    assert any("uses that of April 2017" in note for note in load(NMME).notes)
    server.files |= nmme_release(MAY, {"CFSv2": YEARS})
    assert load(NMME).credits[-1]["title"].endswith("run of May 2017")


def test_a_run_after_the_issue_is_never_asked_for(server, load, set_month):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    server.files |= nmme_release(set_month("2017-06"), {"CFSv2": YEARS})
    assert load(NMME).credits[-1]["title"].endswith("run of May 2017")
    assert not any("jun2017" in url for url, *_ in server.log)


def test_a_damaged_or_misdated_file_is_a_missing_year(server, load):
    server.files = whole = nmme_release(MAY, {"CFSv2": YEARS.start - 3 + np.arange(25)})
    cut, misdated = (nmme_url(MAY, "CFSv2", year) for year in (2000, 2001))
    later = nmme_file(parse_month("2001-06"), np.full((9, *map(len, GLOBE)), 3e-5))
    server.files = whole | {cut: whole[cut][:50_000], misdated: later}
    assert load(NMME).predictors["nmme"].values.sizes["issue"] == 23
    server.files = whole
    assert load(NMME).predictors["nmme"].values.sizes["issue"] == 25


def test_a_year_that_fails_costs_no_other(server, load):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    server.faults[nmme_url(MAY, "CFSv2", 2005)] = [403]
    assert "Not all of NMME rain forecasts could be fetched." in load(NMME).notes
    assert load(NMME).predictors["nmme"].values.sizes["issue"] == len(YEARS)
    assert set(server.sent.values()) == {1}


def test_a_dead_host_leaves_the_cached_run_and_then_none(server, load, write, set_month, tmp_path):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    load(NMME)
    server.dead.add("ftp.cpc.ncep.noaa.gov")
    write("rain", last=month_label(set_month("2017-06") - 1))
    notes = " ".join(load(NMME).notes)
    assert "Not all of NMME rain forecasts could be fetched" in notes and "that of May" in notes
    assert main(["fetch", str(tmp_path / "study.toml")]) == 2

    write("rain", last=month_label(set_month("2017-08") - 1))
    with pytest.raises(GridcastError, match="does not answer"):
        load(NMME)
    inputs = load(NMME + "[forecast]\nskip_unavailable = true")
    assert (inputs.predictors, len(inputs.credits)) == ({}, 1)
    assert "made without it" in inputs.notes[0]


def test_a_cache_that_cannot_be_written_still_serves(server, load, monkeypatch):
    server.files = nmme_release(MAY, {"CFSv2": YEARS})
    load(NMME)

    def refuse(path):
        raise PermissionError(path)

    monkeypatch.setattr("gridcast.sources.runs.FileLock", refuse)
    assert models(load(NMME)) == ["CFSv2"]


def test_a_study_may_choose_models_and_needs_no_listing(server, load):
    release = nmme_release(MAY, {"CFSv2": YEARS, "CanESM5": YEARS})
    server.files = {url: content for url, content in release.items() if url.endswith(".nc")}
    assert models(load(NMME.replace(" }", ', models = "canesm5" }'))) == ["CanESM5"]
    assert models(load(NMME)) == ["CFSv2", "CanESM5"]


def test_sea_temperature_has_no_land_and_gives_the_ocean_indices(server, load):
    server.files = nmme_release(MAY, {"CFSv2": YEARS}, "tmpsfc", "K", 295)
    text = '[predictors]\nsst.source = "nmme-sst"\nn = { source = "nmme-sst", compute = "nino34" }'
    sst, nino = (one.values for one in load(text).predictors.values())
    assert sst.sel(lat=0, lon=20).isnull().all() and sst.sel(lat=0, lon=200).notnull().all()
    assert nino.dims == ("model", "issue", "lead")
    assert float(nino.mean()) == pytest.approx(295 - 273.15, abs=0.5)
    assert set(server.sent.values()) == {1}


def test_seasonal_totals_are_issued_no_later_than_now(server, load, write):
    write("totals", last="2016-12", edit=lambda data: data[8::12])
    server.files = nmme_release(MAY, {"CFSv2": range(1995, 2018)})
    inputs = load(
        '[observations]\nprecipitation = { path = "totals.nc", season = "jun-sep" }\n' + NMME
    )
    assert (inputs.issue, inputs.leads, models(inputs)) == (MAY - 1, (5,), ["CFSv2"])


def test_cpcs_real_file(real_data, server, load, write, set_month):
    july, real = set_month("2024-07"), real_data / "formats/nmme/CFSv2.prate.202407.ENSMEAN.fcst.nc"
    write("rain", last="2024-06")
    content, stamps = real.read_bytes(), np.arange(774, 783, dtype=">f4")
    for year in range(2003, 2025):  # the same values, dated earlier
        earlier = (stamps - 12 * (2024 - year)).astype(">f4")
        dated = content.replace(stamps.tobytes(), earlier.tobytes())
        head, _, tail = dated.rpartition(stamps[:1].tobytes())
        server.files[nmme_url(july, "CFSv2", year)] = head + earlier[:1].tobytes() + tail
    runs = load(NMME).predictors["nmme"].values
    july_rain = runs.sel(model="CFSv2", issue="2024-07-01", lead=0, lat=30, lon=70)
    assert float(july_rain) == pytest.approx(16.9, abs=0.05)

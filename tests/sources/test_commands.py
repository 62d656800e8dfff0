import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridcast.cli import main
from gridcast.io.cache import cache_folder
from gridcast.seasons import DEFAULT_SEASONS
from gridcast.sources.catalog import load_catalog
from gridcast.sources.records import find_records
from gridcast.study.load import load_study
from gridcast.workflow.gauges import compare_gauges
from tests.sources.providers import nmme_url


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(arguments) == status
        return " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize(
    "arguments, lon, lat",
    [
        (["Kenya"], 37, 0),
        (["kenya", "SOM", "ethiopia"], 42, 5),
        (["fiji"], 178, -17),
        (["russia"], 100, 60),
        (["Ivory Coast"], -5, 7),
        (["--box", "-10", "5", "-35", "-20"], 0, -30),
        (["pakistan-ncep"], 70, 30),
    ],
)
def test_init_writes_a_study_whose_predictors_surround_the_region(run, arguments, lon, lat):
    run("init", *arguments)
    west, east, south, north = find_records(load_study("study.toml"))[
        "predictors.pressure"
    ].source.box
    assert 30 < (lon - west) % 360 < east - west - 30
    assert south + 20 < lat < north - 20


def test_init_overwrites_nothing(run, tmp_path):
    (tmp_path / "study.toml").write_text("mine")
    assert "exists already" in run("init", "kenya", status=2)
    assert (tmp_path / "study.toml").read_text() == "mine"
    assert "Did you mean 'Kenya'" in run("init", "kenia", "--out", "new.toml", status=2)
    assert "west, east, south" in run(
        "init", "--box", "0", "9", "40", "30", "--out", "new.toml", status=2
    )


def test_catalog_lists_and_describes(run):
    assert (
        "ncep-r1-rhum NCEP/NCAR Reanalysis 1 relative humidity 1948-01 to 2026-02 about 200 MB"
        in run("catalog")
    )
    described = run("catalog", "PRECL")
    assert "mm/day" in described and "not tried against the live server" in described
    assert "[observations]" in run("catalog", "pakistan")
    assert "Did you mean 'chirps'" in run("catalog", "chrips", status=2)


def test_check_downloads_nothing(run, server):
    shown = run("check", "pakistan")
    assert "In all about 2.3 GB" in shown and "gridcast fetch pakistan" in shown
    assert server.log == []


def test_check_live_finds_a_moved_file_with_a_few_bytes(run, server, set_month):
    now = set_month("2026-07")
    run("init", "kenya")
    assert "answers" not in run("check", "study.toml", "--live", status=2)
    asked = {url for url, *_ in server.log}
    assert {url.split("/")[2] for url in asked} == {
        "downloads.psl.noaa.gov",
        "storage.googleapis.com",
        "ftp.cpc.ncep.noaa.gov",
        "www.geoboundaries.org",
        "data.worldpop.org",
        "glad.geog.umd.edu",
    }
    assert nmme_url(now - 1, "CFSv2", 1991) in asked
    server.files = {url: b"DATA" * 100_000 for url in asked if "NCAR_CESM1" not in url}
    server.log.clear()
    assert "Every source answers" in run("check", "study.toml", "--live")
    assert len(server.log) == len(asked) and max(size for *_, size in server.log) <= 256

    catalog = load_catalog()
    del server.files[catalog["ghcn-cams"].url]
    server.faults[catalog["ersst"].url] = ["page"]
    server.dead.add("www.geoboundaries.org")
    shown = run("check", "study.toml", "--live", status=2)
    assert "observations.temperature HTTP 404" in shown
    assert "predictors.sst the server sent a web page" in shown
    assert "region.zones the server does not answer" in shown
    assert "observations.precipitation answers, 0.4 MB" in shown
    assert server.pauses == [] and not cache_folder().exists()


def test_check_live_respects_offline(run):
    assert "GRIDCAST_OFFLINE is set" in run("check", "pakistan", "--live", status=2)


@pytest.mark.parametrize("command", [["fetch"], ["run", "--out", "out"]])
def test_a_missing_extra_is_reported_before_any_download(run, server, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "eccodes", None)
    assert "'grib' extra" in run(command[0], "pakistan", *command[1:], status=2)
    pd.DataFrame({"date": ["2000-01"], "soi": [1]}).to_excel("soi.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    Path("study.toml").write_text(
        '[observations]\nprecipitation.source = "precl"\n[predictors]\nsoi = "soi.xlsx"'
    )
    assert "'excel' extra" in run(command[0], "study.toml", *command[1:], status=2)
    assert server.log == []


def test_check_tells_what_was_understood(run, write, load):
    write("rain", edit=lambda rain: rain.drop_sel(time="1999-03-01"))
    write("soi", last="2022-09", lat=None, units="1")
    load('[predictors]\n"[red]soi" = "soi.nc"')
    shown = run("check", "study.toml")
    for fact in (
        "SPI, calibrated on 1991-2020",
        "Issue month October 2022",
        "at lead 6; it is already over",
        "6 cells of 1 degrees",
        "1981-01 to 2022-10; no values in 1 month (1999-03)",
        "Predictor [red]soi",
        "delay of 1",
    ):
        assert fact in shown


def test_check_compares_gauges_with_their_cells(run, write, load, tmp_path):
    rain = write("rain")
    load()
    series = {("Twin", 30.2, 70.9): 2 * rain[:, 0, 1], ("Far", 5.0, 5.0): rain[:, 0, 0]}
    tables = [
        pd.DataFrame({"station": name, "lat": lat, "lon": lon, "date": rain.time, "rain": values})
        for (name, lat, lon), values in series.items()
    ]
    pd.concat(tables).to_csv(tmp_path / "gauges.csv", index=False)
    shown = run("check", "study.toml", "--gauges", "gauges.csv")
    assert "correlate at 1.00, the grid has 50% of the gauge's rain, and it finds 100%" in shown
    assert "Far rabi 0 - - - -" in shown
    tables[0][["date", "rain"]].to_csv(tmp_path / "gauges.csv", index=False)
    assert "Add lat and lon" in run("check", "study.toml", "--gauges", "gauges.csv", status=2)


def test_unrelated_gauges_agree_by_chance_even_with_many_rainless_years(write):
    def arid(rain):
        return rain.where(rain > 75, 0)

    grid = {"lat": np.arange(10.0), "lon": np.arange(10.0)}
    rain, other = write("rain", edit=arid, **grid), write("other", edit=arid, **grid)
    cells = other.stack(place=["lat", "lon"], create_index=False)
    gauges = xr.DataArray(cells.assign_coords(place=np.arange(100)))
    table = compare_gauges(rain, gauges, DEFAULT_SEASONS)
    assert table["dry_found"].mean() == pytest.approx(0.2, abs=0.02)
    assert abs(table["correlation"].mean()) < 0.05

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridcast.cli import main
from gridcast.seasons import DEFAULT_SEASONS
from gridcast.sources.records import find_records
from gridcast.study.load import load_study
from gridcast.workflow.gauges import compare_gauges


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
    assert "In all about 1.7 GB" in shown and "gridcast fetch pakistan" in shown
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

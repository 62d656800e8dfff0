import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import LocalCluster
from matplotlib.figure import Figure

from gridcast.cli import main
from gridcast.io.text import read_result_table
from gridcast.products import series_report as plots
from gridcast.series.forecast import forecast_series
from gridcast.series.inputs import aharchay_signals
from tests.series.stations import station

NAMES = ["=Ahar <b>$x^{", "Kalat"]
QUICK = ["--models", "regression", "--horizon", "1", "--test-from", "1995"]


@pytest.fixture
def table(tmp_path):
    rows = [
        pd.DataFrame({"date": rain["time"], "station": name, "rain": rain, "tmean": 20 + ocean})
        for name, (rain, ocean) in zip(NAMES, (station(), station(seed=1)), strict=True)
    ]
    pd.concat(rows).to_csv(tmp_path / "stations.csv", index=False)
    return str(tmp_path / "stations.csv")


@pytest.fixture
def no_charts(monkeypatch):
    monkeypatch.setattr("gridcast.products.series_report.MOST_DETAILED", 0)


def test_the_command_writes_tables_and_a_self_contained_report(table, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "rankings.csv").write_text("series,target,setup,input\n")
    (out / "selections.csv").write_text("my own\n")
    options = ["--index", "SPTI", "--scale", "3", "--models", "robust", "--horizon", "12"]
    assert main(["series", table, *options, "--place", NAMES[0], "--out", str(out)]) == 0
    scores = read_result_table(out / "scores.csv")
    wanted = (
        "series model horizon nse rmse nrmse mae mape mare bias r r2 nnse kge willmott coverage"
    )
    assert set(wanted.split()) <= set(scores) and set(scores["series"]) == {NAMES[0]}
    assert len(scores) == 5 * 12 and "\n=" not in (out / "scores.csv").read_text()
    assert not (out / "rankings.csv").exists() and (out / "selections.csv").exists()
    page = (out / "report.html").read_text()
    sources = re.findall(r'src="(.{10})', page)
    assert len(sources) == 8 and set(sources) == {"data:image"}
    assert "Ahar &lt;b&gt;" in page and "Ahar <b>" not in page and "significantly" in page


@pytest.mark.parametrize(
    ("preset", "options", "targets", "tables"),
    [
        ("raza", ["--scale", "3"], {"SPTI-3"}, ["path_scores"]),
        ("jodhpur", [], {"EDI-12"}, ["sensitivity"]),
        ("godavari", [], {"SPI-3", "SPI-6"}, ["subsets", "sensitivity"]),
        ("aharchay", [], {"wet season rain (mm)", "dry season rain (mm)"}, ["selections"]),
    ],
)
def test_presets(table, tmp_path, no_charts, preset, options, targets, tables):
    options = [*options, "--preset", preset, "--models", "regression", "--place", "Kalat"]
    assert main(["series", table, *options, "--out", str(tmp_path)]) == 0
    assert set(read_result_table(tmp_path / "scores.csv")["target"]) == targets
    assert read_result_table(tmp_path / "problems.csv").empty
    assert all((tmp_path / f"{name}.csv").exists() for name in tables)


def test_the_report_of_a_season_says_that_its_data_is_synthetic(tmp_path):
    rain = station()[0].assign_attrs(synthetic="yes")
    forecast_series(rain, seasons="jul-sep", models="nu-svr", test_from=2000, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Synthetic data" in page and "too few cases" in page and "Transinformation" in page


def test_a_cluster_gives_the_same_scores_as_one_worker(table, tmp_path, no_charts):
    command = ["series", table, *QUICK, "--out"]
    assert main([*command, str(tmp_path / "one"), "--workers", "1"]) == 0
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": True}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        assert (
            main([*command, str(tmp_path / "far"), "--scheduler", cluster.scheduler_address]) == 0
        )
    one, far = ((tmp_path / name / "scores.csv").read_text() for name in ("one", "far"))
    assert one == far and "Kalat" in one


def test_spei_takes_temperature_and_latitude_from_the_same_file(tmp_path, no_charts):
    rain, ocean = station()
    data = xr.Dataset(
        {"pr": rain.assign_attrs(units="mm"), "tas": (20 + ocean).assign_attrs(units="degC")}
    )
    data = data.expand_dims(place=["Ahar"]).assign_coords(lat=("place", [38.4]))
    data.to_netcdf(file := tmp_path / "ahar.nc")
    assert main(["series", str(file), "--index", "spei", *QUICK, "--out", str(tmp_path)]) == 0
    assert "thornthwaite" in (tmp_path / "report.html").read_text()


def test_a_missing_temperature_is_one_message(tmp_path, capsys):
    station()[0].to_series().rename("rain").to_csv(tmp_path / "rain.csv")
    assert (
        main(["series", str(tmp_path / "rain.csv"), "--preset", "raza", "--out", str(tmp_path)])
        == 2
    )
    assert re.search("rain.csv: SPTI needs temperature.*--tmin", capsys.readouterr().err)


def test_the_aharchay_signals_are_box_means_and_their_differences():
    axes = {"time": station()[0]["time"][:3], "lat": np.arange(-10, 70.0), "lon": np.arange(360.0)}
    field = xr.DataArray(np.ones((3, 80, 360)) * axes["lat"][:, None], axes)
    found = aharchay_signals(field.sel(lat=slice(None, 8)), field)
    assert len(found) == 7 and found["SST, Indian Ocean"].values == pytest.approx(-2.5, abs=0.1)
    assert found["Pressure, south Greenland less Azores"].values == pytest.approx(23, abs=0.3)


def test_the_taylor_diagram_puts_a_model_at_its_error_from_the_observations():
    observed, noise = np.random.default_rng(0).normal(size=(2, 50))
    ax = Figure().add_subplot()
    assert plots.plot_taylor(3 * observed, {"mine": 7 + noise - observed}, ax=ax) is ax
    x, y = ax.lines[-1].get_xydata()[0]
    assert x < 0 and np.hypot(x - 1, y) == pytest.approx(
        (noise - 4 * observed).std() / observed.std() / 3
    )


def test_normal_values_lie_on_the_diagonal_of_a_qq_plot():
    ax = plots.plot_qq(np.random.default_rng(0).normal(size=2000), ax=Figure().add_subplot())
    np.testing.assert_allclose(*ax.lines[0].get_xydata()[50:-50].T, atol=0.15)

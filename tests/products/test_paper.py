from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot

import gridcast
from gridcast import GridcastError
from gridcast.products import maps
from tests.weather import weather

OBSERVED, PREDICTORS = weather(0.8)
RAIN = OBSERVED["precipitation"]


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def words(figure):
    return " ".join(text.get_text() for text in figure.artists)


def test_each_panel_maps_its_own_model_category_and_year(demo_results, monkeypatch):
    painted = []
    monkeypatch.setattr(maps.Layer, "paint", lambda layer, *_, **__: painted.append(layer.values))
    figure = gridcast.plot_side_by_side(demo_results, "Kharif", 2018, lead=3)
    outcome = gridcast.Outcome(demo_results)
    with outcome.open("hindcast") as past:
        past = past.sel(season="kharif", lead=3, year=2018).load()
    for row, limit in enumerate((-1, -1.5, -2)):
        seen, *chances = painted[4 * row : 4 * row + 4]
        np.testing.assert_array_equal(seen == 1, past["observed"] <= limit)
        expected = past["probability"].isel(category=slice(row + 1, None))
        expected = expected.sum("category", skipna=False).sel(model=["svm", "ann", "knn"])
        np.testing.assert_allclose(chances, expected, atol=1e-6)

    said = words(figure)
    assert "Kharif 2018" in said and "Synthetic data" in said and "Raw" not in said
    rows = "season == 'kharif' and year == 2018 and zone == 'all' and category == 'moderate'"
    area = outcome.area.query(f"{rows} and model == 'observed'")["or_worse"].item()
    rpss = outcome.skill.query("season == 'kharif' and lead == 3").set_index("model")["rpss"]
    assert f"{area:.0f}% of the area" in said
    assert f"RPSS {rpss['knn']:.2f}" in said and f"ESP scores {rpss['esp']:.2f}" in said


@pytest.mark.parametrize("cells", ["grid", "places", "series", "index"])
def test_a_raw_hindcast_of_the_demo_says_both(demo_results, cells):
    rain = gridcast.open_data(demo_results / "synthetic-inputs/observations.nc", "pr").load()
    rain = {
        "grid": rain[:, 2:4, 3:5],
        "places": rain[:, 3, 3:5].drop_vars("lat").rename(lon="place"),
        "series": rain[:, 3, 3].reset_coords(drop=True),
        "index": gridcast.spi(rain[:, 2:4, 3:5]).to_dataset(name="index"),
    }[cells]
    past = gridcast.hindcast(rain, seasons="rabi", leads=6, scheme="split", raw=True, models="svm")
    figure = gridcast.plot_side_by_side(past, models=["svm", "blend"])
    figure.canvas.draw()
    assert len(figure.axes) == 9
    assert "Synthetic data" in words(figure) and "Raw, uncalibrated" in words(figure)
    with pytest.raises(GridcastError, match="1990 was not hindcast"):
        gridcast.plot_side_by_side(past, year=1990, models="svm")
    with pytest.raises(GridcastError, match="no model 'ann'"):
        gridcast.plot_side_by_side(past)


def noise(**axes):
    axes = {"time": RAIN["time"].values} | axes
    shape = [len(axis) for axis in axes.values()]
    return xr.DataArray(np.random.default_rng(1).normal(size=shape), axes)


def rabi_rain():
    """Each month's coming Rabi total: a predictor that knows the answer."""
    total = np.log(RAIN.mean(["lat", "lon"])).rolling(time=6).mean().shift(time=-6)
    return ((total - total.mean()) / total.std()).fillna(0)


@pytest.mark.parametrize("raw", [False, True])
def test_the_table_names_the_month_level_and_point_of_a_planted_signal(raw, tmp_path):
    field = noise(level=[500, 850], lat=[-10.0, 0, 10], lon=[180.0, 200, 220, 240])
    field["level"].attrs["units"] = "hPa"
    known = rabi_rain().where(RAIN["time.month"] == 10, 0).shift(time=-1, fill_value=0)
    point = {"level": 850, "lat": -10, "lon": 220}
    field.loc[point] = field.loc[point].where(RAIN["time.month"] != 9, known)
    given = {"rhum": gridcast.Predictor(field, delay=1), "a": noise(), "z": noise() ** 2}
    forecaster = gridcast.Forecaster("rabi", models="svm", raw=raw, method="correlation")
    table = gridcast.selected_predictors(forecaster.fit(RAIN, given))
    best = table.query("rank == 1")
    assert set(zip(best["lat"], best["lon"], strict=True)) == set(RAIN[0].to_series().index)
    named = best[["predictor", "window", "level", "where", "name", "raw"]].drop_duplicates()
    assert named.values.tolist() == [
        ["Humidity", "September", "850 hPa", "10°S 140°W", "rhum", "yes" if raw else "no"]
    ]
    if not raw:
        np.testing.assert_allclose(table.groupby(["lat", "lon"])["weight"].sum(), 1, atol=1e-5)
    forecaster.save(tmp_path / "model.nc")
    pd.testing.assert_frame_equal(gridcast.selected_predictors(tmp_path / "model.nc"), table)


def test_the_table_names_a_dynamical_model_over_the_cell():
    starts = RAIN["time"][RAIN["time.month"] == 11].values
    runs = xr.DataArray(
        np.random.default_rng(2).normal(size=(2, len(starts), 1, 2, 3)),
        {"model": ["poor", "good"], "issue": starts, "lead": [5], **RAIN[0].indexes},
    )
    truth = RAIN.rolling(time=6).mean().shift(time=-5).sel(time=starts)
    runs.loc[{"model": "good", "lead": 5}] = truth.fillna(truth.mean()).values / 20
    forecaster = gridcast.Forecaster("rabi", models="svm", raw=True, method="correlation")
    table = gridcast.selected_predictors(forecaster.fit(RAIN, {"ours": runs}))
    own = table.query("where == 'over this cell' and rank <= 2")
    assert len(own) == 6 and set(own["predictor"]) == {"Ours, good"}


def test_the_table_of_a_study_and_of_places(demo_results):
    table = gridcast.selected_predictors(demo_results)
    assert set(table["season"]) == {"rabi", "kharif", "coming"}
    assert set(table["synthetic"]) == {"yes"}
    places = RAIN[:, 0].drop_vars("lat").rename(lon="place").assign_coords(place=[*"abc"])
    table = gridcast.selected_predictors(gridcast.Forecaster(models="knn").fit(places))
    assert set(table["place"]) == {*"abc"} and set(table["predictor"]) == {"Recent conditions"}
    with pytest.raises(GridcastError, match="Add 'svm'"):
        gridcast.selected_predictors(gridcast.Forecaster(models="regression").fit(places))
    with pytest.raises(GridcastError, match="Fit it again"):
        gridcast.selected_predictors(Path(__file__).parents[1] / "forecast/format-1/model.nc")

"""What a finished run holds."""

import json

import netCDF4
import numpy as np
import pytest
import xarray as xr

import gridcast
from gridcast.cli import main
from tests.weather import weather, write_study


@pytest.fixture(scope="module")
def demo(demo_results):
    return gridcast.Outcome(demo_results)


def test_the_demo_writes_every_file_and_marks_it_synthetic(demo):
    for name in ("skill.csv", "area.csv", "bulletin.html", "archive/2025-10/bulletin.html"):
        assert (demo.folder / name).stat().st_size
    for path in [*demo.folder.glob("*.nc"), *demo.folder.glob("[fd]*/*.nc")]:
        with xr.open_dataset(path) as data:
            assert data.attrs["synthetic"] == "yes"
            assert "[observations]" in data.attrs["study"]
            assert "observations.precipitation" in json.loads(data.attrs["input_fingerprints"])
    assert "synthetic" in repr(demo)
    assert list(demo.open("index")) == [f"spei_{scale}" for scale in range(1, 7)]
    dims = ("model", "season", "lead", "year", "category", "lat", "lon")
    assert demo.open("hindcast")["probability"].dims == dims


def test_no_result_holds_netcdf4_strings(demo):
    for path in demo.folder.rglob("*.nc"):
        with netCDF4.Dataset(path) as file:
            assert not [name for name, one in file.variables.items() if one.dtype is str]


def test_every_lead_that_is_forecast_has_a_track_record(demo):
    scored = set(zip(demo.skill["season"], demo.skill["lead"], strict=True))
    assert {(one["season"], one["lead"]) for one in demo.facts["forecasts"]} == {
        ("rabi", 6),
        ("kharif", 12),
        ("coming", 3),
    }
    assert {("rabi", 6), ("kharif", 12), ("kharif", 3)} <= scored


def rows(demo, **wanted):
    return demo.area[(demo.area[list(wanted)] == list(wanted.values())).all(axis=1)]


def test_areas_equal_those_of_the_maps(demo):
    forecast = demo.forecast("rabi")
    names = demo.facts["categories"]["names"]
    probability = forecast[[f"probability_{name}" for name in names]].to_dataarray("category")
    probability = probability.assign_coords(category=names).where(forecast["judged"] > 0)
    observed = demo.open("index")["spei_6"].sel(time="2002-04-01").where(forecast["judged"] > 0)
    for values, wanted in [
        (probability, {"kind": "forecast", "model": "blend"}),
        (observed, {"model": "observed", "year": 2002}),
    ]:
        expected = gridcast.affected_area(values, "pakistan")["percent"].to_series()
        found = rows(demo, season="rabi", **wanted).set_index(["zone", "category"])["percent"]
        np.testing.assert_allclose(found[expected.index], expected, atol=1e-3)


def test_the_drivers_add_up(demo):
    with xr.open_datatree(demo.folder / "drivers" / "rabi-2026.nc") as drivers:
        assert drivers["selected"].sum() == pytest.approx(1)
        assert drivers["importance"].sum() == pytest.approx(1)
        assert drivers["sst"]["selected"].sum() <= drivers["selected"].sel(predictor="sst")
        assert set(drivers["analogue_year"].values) < set(range(1986, 2026))


def test_the_command_and_python_agree_and_the_planted_place_is_found(tmp_path):
    observations, predictors = weather(0.6, shape=(2, 18))
    predictors = {"field": predictors["field"]}
    extra = (
        '[forecast]\nissue = "2015-10"\nthresholds = [-0.8]\n[hindcast]\nleads = [6]\nblock = 15'
    )
    study = write_study(
        tmp_path,
        observations,
        predictors,
        '[seasons]\nrabi = { first = "nov", last = "apr" }\n' + extra,
    )
    outcome = gridcast.run(study, tmp_path / "out", stage="forecast")
    stored = outcome.open("hindcast")["probability"]
    direct = gridcast.hindcast(
        observations,
        predictors,
        seasons="rabi",
        leads=6,
        block=15,
        calibration=tuple(outcome.facts["calibration"]),
        years=tuple(outcome.facts["years"]),
    )
    np.testing.assert_allclose(direct["probability"], stored, atol=1e-5)

    forecast = gridcast.Forecaster.load(outcome.folder / "model.nc").predict(
        observations, predictors
    )
    below = outcome.forecast("rabi")["probability_below_minus_0_8"]
    np.testing.assert_allclose(forecast["below"].squeeze(), below, atol=1e-5)
    with xr.open_datatree(outcome.folder / "drivers" / "rabi-2016.nc") as drivers:
        field = drivers["field"].to_dataset().load()
    planted = {"lat": slice(1, 3), "lon": slice(2, 4)}
    assert field["correlation_significant"].isel(planted).all()
    assert field["correlation_significant"].sum() <= 6
    assert (field["composite"].isel(planted) < -0.5).all()
    assert field["selected"].isel(planted).mean() > 2 * field["selected"].mean()


def test_raw_classifiers_show_training_beside_validation_scores(tmp_path):
    extra = '[forecast]\nraw = true\nissue = "2015-10"\n[hindcast]\nleads = [6]\nblock = 15'
    outcome = gridcast.run(
        write_study(tmp_path, *weather(), extra), tmp_path / "out", stage="hindcast"
    )
    raw = outcome.skill[outcome.skill["model"].isin(["svm", "knn"])]
    assert (raw["rpss_training"] > raw["rpss"] + 0.2).all()
    assert outcome.open("hindcast").attrs["raw"] == "yes"


def test_masks_other_indices_and_names_that_are_not_safe(tmp_path):
    observations, _ = weather()
    observations["precipitation"][:, 1, 2] = 0
    box = [[64.5, 24.5], [65.5, 24.5], [65.5, 26.5], [64.5, 26.5], [64.5, 24.5]]
    (tmp_path / "west.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [box]}))
    extra = """
    [index]
    scales = [3, 24]
    also = ["spi", "departure"]
    [seasons]
    "=wet/../<b>" = { first = "jul", last = "sep", mask = "west.geojson" }
    dry = { first = "dec", last = "mar" }
    [hindcast]
    leads = [1]
    block = 15
    """
    outcome = gridcast.run(
        write_study(tmp_path, observations, {}, extra), tmp_path / "out", stage="forecast"
    )
    assert {"spei_24", "spi_3", "departure_3"} < set(outcome.open("index"))
    area = outcome.area.groupby("season")[["judged_km2", "unjudged_percent"]].median()
    assert area["judged_km2"]["=wet/../<b>"] / area["judged_km2"]["dry"] == pytest.approx(
        0.4, abs=0.01
    )
    assert area["unjudged_percent"]["dry"] == pytest.approx(100 / 6, abs=0.1)
    assert outcome.facts["flags"]["dry"]["rainless"] == 1
    assert len(list((outcome.folder / "forecast").glob("*.nc"))) == 2
    assert ",=wet" not in (outcome.folder / "area.csv").read_text()
    assert "<b>" not in outcome._repr_html_()


@pytest.mark.parametrize(
    ("years", "extra", "message"),
    [
        (45, "[forecast]\nmodles = []", "Did you mean 'models'"),
        (45, '[forecast]\nmodels = ["svmm"]', "Did you mean 'svm'"),
        (45, '[selection]\nmethod = "gama"', "Did you mean 'gamma'"),
        (45, '[index]\ndistribution = "bell"', "bell"),
        (45, '[index]\npet = "hargreaves"', "tmin"),
        (45, 'lost = { path = "lost.nc" }', "lost.nc"),
        (23, "", "20 are needed"),
    ],
)
def test_a_mistake_gives_one_message_before_any_work(tmp_path, capsys, years, extra, message):
    study = write_study(tmp_path, *weather(years=years), extra)
    assert main(["run", str(study), "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert "study.toml" in line
    assert not (tmp_path / "out").exists()


def test_a_job_past_the_limit_is_refused_with_its_estimate(tmp_path, monkeypatch):
    monkeypatch.setattr("gridcast.workflow.size.MOST_FORECAST_CELLS", 5)
    with pytest.raises(gridcast.GridcastError, match=r"6 cells to forecast.*CPU-min"):
        gridcast.run(write_study(tmp_path, *weather()), tmp_path / "out")

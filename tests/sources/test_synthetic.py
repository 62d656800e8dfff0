import numpy as np
import pytest
import xarray as xr

from gridcast.demo.climate import SyntheticClimate
from gridcast.demo.synthetic import write_demo
from gridcast.errors import GridcastError
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs


def test_the_demo_is_seeded_and_marked_synthetic(tmp_path):
    paths = [
        write_demo(tmp_path / str(n), small=True, seed=seed) for n, seed in enumerate((0, 0, 1))
    ]
    first, again, other = (load_inputs(load_study(path)).fingerprints for path in paths)
    assert first == again != other
    assert load_study(paths[0]).synthetic
    marks = [xr.load_dataset(file).attrs["synthetic"] for file in paths[0].parent.glob("*.nc")]
    assert marks == ["yes"] * 5


def test_the_climate_resembles_pakistans(tmp_path):
    data = xr.load_dataset(write_demo(tmp_path, resolution=0.25).with_name("observations.nc"))
    assert 1350 < data.pr[0].count() < 1500
    normal = data.groupby("time.month").mean()
    lahore, quetta, desert, north = (
        normal.sel(lat=lat, lon=lon, method="nearest")
        for lat, lon in ((31.5, 74.2), (30.2, 67), (28.8, 63), (36.3, 75))
    )
    assert lahore.pr.idxmax() in (7, 8) and quetta.pr.idxmax() in (1, 2, 3)
    assert desert.pr.sum() < 120 and lahore.pr.sum() > 3 * desert.pr.sum()
    assert north.tas.min() < -10 and lahore.tas.max() > 30
    assert (
        0.5
        < data.tas.sel(time=slice("2005", "2024")).mean() - data.tas.sel(time=slice("1980")).mean()
        < 1.3
    )


def test_the_planted_signal_is_of_realistic_strength():
    climate = SyntheticClimate(np.arange(1500 * 12 + 10, 2000 * 12 + 10), seed=3)
    winters = climate.rain(np.array([31.0]), np.array([67.0])).reshape(-1, 12)[1:, :6].sum(axis=1)
    octobers = climate.sea_surface(np.array([0.0]), np.array([215.0])).ravel()[11:-1:12]
    assert 0.3 < np.corrcoef(np.diff(octobers), np.diff(winters))[0, 1] < 0.65


def test_the_demos_models_serve_both_seasons(tmp_path):
    inputs = load_inputs(load_study(write_demo(tmp_path, small=True)))
    credit = next(one["title"] for one in inputs.credits if one["role"] == "models")
    assert credit == "models.nc (synthetic-a, synthetic-b), run of November 2025"
    assert inputs.notes == []


def test_a_synthetic_model_has_modest_skill_and_cannot_see_past_its_start():
    climate = SyntheticClimate(np.arange(1500 * 12 + 10, 2000 * 12 + 10), seed=3)
    here, starts = (np.array([31.0]), np.array([67.0])), climate.months[12::12]
    winters = climate.rain(*here).reshape(-1, 12)[1:, :6].sum(axis=1)
    runs = climate.model_rain(*here, starts, 6, 0)
    assert 0.25 < np.corrcoef(runs.sum(axis=1).ravel(), winters)[0, 1] < 0.65
    for driver in (climate._winter_driver, climate._monsoon_driver):
        driver[climate.months >= starts[200]] = 9
    np.testing.assert_array_equal(climate.model_rain(*here, starts, 6, 0)[:201], runs[:201])


def test_too_fine_a_demo_is_refused(tmp_path):
    with pytest.raises(GridcastError, match=r"Choose 0\.02 to 4"):
        write_demo(tmp_path, resolution=0.001)

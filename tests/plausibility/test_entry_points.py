"""Studies and the Python interface both screen what they are given."""

import json
import re

import numpy as np
import pytest
import xarray as xr

import gridcast
from gridcast import GridcastError
from gridcast.cli import main
from gridcast.study.load import load_study
from gridcast.workflow.inputs import load_inputs
from tests.weather import weather, write_study

QUICK = {"models": ["regression"]}
SETTINGS = """
[index]
scales = [3]
[seasons]
rains = { first = "nov", last = "apr" }
[forecast]
models = ["regression"]
[hindcast]
leads = [4]
block = 15
"""


@pytest.fixture
def data():
    return weather(0.5, shape=(2, 4))


def rain_in_mm_a_day(observed, predictors):
    observed["precipitation"][-3:] /= 30


def degrees_fahrenheit(observed, predictors):
    observed["temperature"][-3:] = observed["temperature"][-3:] * 1.8 + 32


def kelvin(observed, predictors):
    observed["temperature"][-3:] += 273.15


def absolute_ocean(observed, predictors):
    predictors["ocean"][-1] = 27.8


def half_a_field(observed, predictors):
    predictors["field"][-1, :2] = np.nan


FAULTS = [
    (rain_in_mm_a_day, "observed.nc", "October 2015"),
    (degrees_fahrenheit, "observed.nc", "2015"),
    (kelvin, "observed.nc", "October 2015"),
    (absolute_ocean, "ocean.nc", "December 2015"),
    (half_a_field, "field.nc", "December 2015"),
]


@pytest.mark.parametrize("mean", [False, True])
@pytest.mark.parametrize(("fault", "file", "month"), FAULTS)
def test_a_study_stops_before_it_writes_anything(data, tmp_path, capsys, fault, file, month, mean):
    fault(*data)
    study = write_study(tmp_path, *data, SETTINGS)
    if mean:
        study.write_text(study.read_text().replace('"field.nc"', '"field.nc", mean = true'))
    assert main(["run", str(study), "--out", str(tmp_path / "out")]) == 2
    assert re.search(rf"gridcast: .*{file}.*{month}", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("fault", "file", "month"), FAULTS)
def test_python_stops_too(data, fault, file, month):
    fitted = gridcast.Forecaster("rabi", 4, **QUICK).fit(*data)
    fault(*data)
    for call in (fitted.predict, gridcast.Forecaster(**QUICK).fit, gridcast.hindcast):
        with pytest.raises(GridcastError, match=month):
            call(*data)


def test_a_lazy_forecast_stops_when_it_is_computed(data, no_compute):
    fitted = gridcast.Forecaster("rabi", 4, **QUICK).fit(*data)
    rain_in_mm_a_day(*data)
    with no_compute():
        forecast = fitted.predict(data[0].chunk(time=100), data[1])
    with pytest.raises(GridcastError, match="October 2015"):
        forecast.compute()


def test_months_after_the_issue_month_do_not_stop_a_forecast(data):
    fitted = gridcast.Forecaster("rabi", 4, calibration=(1971, 2000), **QUICK).fit(
        *data, issue="2013-12"
    )
    clean = fitted.predict(*data, year=2014)
    for fault, _, _ in FAULTS:
        fault(*data)
    xr.testing.assert_identical(fitted.predict(*data, year=2014), clean)


def test_confirmed_months_pass_and_stay_with_the_model(data, tmp_path):
    data[0]["precipitation"].loc["1999-12"] = 2500 + data[0]["precipitation"].loc["1999-12"]
    gridcast.Forecaster("rabi", 4, **QUICK).fit(*data, confirmed="1999-12").save(tmp_path / "m.nc")
    assert gridcast.Forecaster.load(tmp_path / "m.nc").predict(*data)["expected"].notnull().all()
    found = gridcast.hindcast(*data, seasons="rabi", leads=4, confirmed=["1999-12"], **QUICK)
    assert (found["observed"].sel(year=2000) > 2).all()
    study = write_study(tmp_path, *data)
    with pytest.raises(GridcastError, match=r'confirmed = \["1999-12"\]') as stop:
        load_inputs(load_study(str(study)))
    advice = re.search(r"confirmed = \[.*?\]", str(stop.value))[0]
    study.write_text(study.read_text().replace("[observations]", f"[observations]\n{advice}"))
    rain = load_inputs(load_study(str(study))).observations["precipitation"]
    assert (rain.sel(time="1999-12") > 2500).all()


def test_a_lone_value_gives_the_forecast_that_a_gap_would(data, tmp_path):
    outcomes = []
    for name, value in (("gap", np.nan), ("broken", 9000)):
        data[0]["precipitation"].loc["1999-12", 25, 66] = value
        data[1]["field"][-1, 1, 2] = value
        study = write_study(tmp_path / name, *data, SETTINGS)
        outcomes.append(gridcast.run(study, tmp_path / name / "out", stage="forecast", workers=1))
    xr.testing.assert_equal(*(outcome.forecast("rains") for outcome in outcomes))
    assert sum("1 lone value" in note for note in outcomes[1].facts["notes"]) == 2


def study_with_temperature(folder, rain, temperature):
    study = write_study(folder, rain.to_dataset(), {}, SETTINGS)
    temperature.to_netcdf(folder / "heat.nc")
    text = study.read_text().replace("[predictors]", 'temperature = "heat.nc"')
    study.write_text(text)
    return study


@pytest.mark.parametrize("stage", ["index", "forecast"])
def test_cells_beyond_the_temperatures_are_counted_and_named(data, tmp_path, caplog, stage):
    rain, heat = data[0]["precipitation"], data[0]["temperature"].isel(lon=slice(3))
    study = study_with_temperature(tmp_path, rain, heat)
    outcome = gridcast.run(study, tmp_path / "out", stage=stage, workers=1)
    assert "2 of the 8 cells with rain have no temperature" in caplog.text
    assert "lat 25, lon 68; lat 26, lon 68" in caplog.text
    np.testing.assert_allclose(outcome.area["unjudged_percent"], 25)
    assert "25% of the region cannot be judged" in repr(outcome)


def test_places_spelt_otherwise_are_matched_or_named(data, tmp_path, caplog):
    def places(values, names):
        values = values.isel(lat=0, drop=True).rename(lon="place").assign_coords(place=names)
        return values.assign_coords(lat=("place", [30.0] * 4), lon=("place", [70.0] * 4))

    rain = places(data[0]["precipitation"], ["Quetta", "Dera Bugti", "Zhob", "Sibi"])
    heat = places(data[0]["temperature"], ["QUETTA", "DeraBugti", "Zhob", "Sibbi"])
    study = study_with_temperature(tmp_path, rain, heat)
    outcome = gridcast.run(study, tmp_path / "out", stage="index", workers=1)
    assert "1 of the 4 places with rain has no temperature, and cannot be judged: Sibi." in (
        caplog.text
    )
    whole = outcome.area[outcome.area["zone"] == "all"]
    np.testing.assert_allclose(whole["unjudged_percent"], 25)


@pytest.mark.parametrize(
    ("variable", "months", "change"),
    [
        ("pr", slice("2022-10", None), lambda rain: rain / 30.4),
        ("pr", slice("2022-10", None), lambda rain: rain * 0),
        ("tas", slice("2022-10", None), lambda heat: heat * 1.8 + 32),
        ("pr", slice("1999-12", "1999-12"), lambda rain: rain * 0 + 9000),
    ],
)
def test_pakistans_record_stops_when_it_is_broken(real_data, tmp_path, variable, months, change):
    record = xr.load_dataset(real_data / "observations/pakistan_national.nc")[["pr", "tas"]]
    record[variable].loc[{"time": months}] = change(record[variable].loc[{"time": months}])
    study = write_study(tmp_path, record.rename(pr="precipitation", tas="temperature"), {})
    with pytest.raises(GridcastError, match=rf"observed\.nc in .*{months.start[:4]}.*usual range"):
        load_inputs(load_study(str(study)))


@pytest.mark.parametrize("value", [27.8, -9.99])
def test_a_real_nino_index_stops_when_its_last_value_is_broken(real_data, value):
    rain = gridcast.open_data(real_data / "observations/bali.nc", "pr", "precipitation")
    nino = gridcast.open_data(real_data / "predictors/indices/nino34.long.anom.csv")
    nino.loc["2023-04"] = value
    with pytest.raises(GridcastError, match="'nino34' in April 2023"):
        gridcast.Forecaster("kharif", 6).fit(rain, {"nino34": nino}, issue="2023-04")


def test_screening_a_field_does_not_coarsen_it_twice(data):
    field = data[1]["ocean"].expand_dims(lat=np.arange(69.0), lon=np.arange(69.0))
    once = gridcast.Predictor(field).reduced()
    assert once.reduced().values.shape == once.values.shape == (35, 35, 540)


def test_a_series_forecast_stops_too(data, tmp_path, capsys):
    rain_in_mm_a_day(*data)
    data[0]["precipitation"].isel(lat=0, lon=0, drop=True).to_netcdf(tmp_path / "rain.nc")
    command = ["series", str(tmp_path / "rain.nc"), "--out", str(tmp_path), "--models", "esp"]
    assert main(command) == 2
    assert "October 2015" in capsys.readouterr().err
    assert main([*command, "--confirmed", "2015-10", "2015-11", "2015-12"]) == 0


def study_in_a_box(folder, observed, north, more=""):
    ring = [[64.5, 24.5], [68.5, 24.5], [68.5, north], [64.5, north], [64.5, 24.5]]
    (folder / "box.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    return write_study(
        folder, observed, {}, f'{SETTINGS}[region]\nboundary = "box.geojson"\n{more}'
    )


@pytest.mark.parametrize("north", [26.5, 28.5])
def test_the_part_of_a_boundary_beyond_the_grid_is_unjudged(data, tmp_path, north):
    study = study_in_a_box(tmp_path, data[0], north)
    outcome = gridcast.run(study, tmp_path / "out", stage="forecast", workers=1)
    south, edge, top = np.sin(np.radians([24.5, 26.5, north]))
    beyond = 100 * (top - edge) / (top - south)
    np.testing.assert_allclose(outcome.area["unjudged_percent"], beyond, atol=0.01)


def test_weights_that_miss_part_of_the_boundary_are_refused(data, tmp_path):
    crops = data[0]["precipitation"].isel(time=0, lon=slice(2), drop=True)
    crops.to_netcdf(tmp_path / "crops.nc")
    study = study_in_a_box(tmp_path, data[0], 26.5, 'weights = "crops.nc"')
    with pytest.raises(GridcastError, match=r"crops\.nc does not reach 50% of the region"):
        gridcast.run(study, tmp_path / "out", stage="index", workers=1)


@pytest.mark.parametrize(
    ("long_name", "key", "height"),
    [("10 metre wind speed", "", 10), ("wind", ", height = 10", 10), ("wind in 1 m/s", "", 2)],
)
def test_a_study_knows_the_height_of_its_wind(data, tmp_path, long_name, key, height):
    heat = data[0]["temperature"]
    given = {
        "tmin": (heat - 6).assign_attrs(units="degC"),
        "tmax": (heat + 6).assign_attrs(units="degC"),
        "humidity": (2 * heat).assign_attrs(units="%"),
        "wind": (heat / 5).assign_attrs(units="m/s", long_name=long_name),
    }
    study = write_study(tmp_path, data[0].assign(given), {})
    study.write_text(study.read_text().replace('"wind" }', f'"wind"{key} }}'))
    read = load_inputs(load_study(str(study))).observations
    found = gridcast.pet(**{name: read[name] for name in given})
    np.testing.assert_allclose(found, gridcast.pet(**given, wind_height=height), rtol=1e-4)

"""Which run of a model an issue month may use, and what is said of it."""

import json

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import gridcast
from gridcast.conventions import month_numbers, month_stamps, parse_month
from gridcast.errors import GridcastError
from gridcast.forecast.predictors import Predictor, candidate_table
from gridcast.seasons import Season

KHARIF = Season("kharif", 5, 10)
STUDY = """
[seasons]
kharif = { first = "may", last = "oct" }
[predictors]
m = "model.nc"
[forecast]
issue = "2017-04"
models = "regression"
[hindcast]
leads = 6
block = 12
"""


def runs_of(rain, months, last="2017-12", leads=6):
    """Runs that know the answer, started in these calendar months."""
    time = month_numbers(rain.time)
    starts = time[np.isin(time % 12 + 1, months) & (time <= parse_month(last))]
    values = rain.to_numpy()[starts[:, None] - time[0] + np.arange(leads)]
    coords = {"issue": month_stamps(starts), "lead": ("lead", range(leads), {"units": "months"})}
    coords |= {"lat": rain.lat, "lon": rain.lon}
    return xr.DataArray(values, coords, tuple(coords), "model_rain", {"units": "mm"})


def blind(runs, month):
    """The runs, with those of one calendar month replaced by noise."""
    noise = np.random.default_rng(month).gamma(4, 10, runs.shape).astype("f4")
    return runs.where(runs.issue.dt.month != month, noise)


@pytest.fixture
def rain(write):
    return write("rain")


@pytest.fixture
def outlook(rain, tmp_path):
    def outlook(runs):
        runs.to_netcdf(tmp_path / "model.nc")
        (tmp_path / "study.toml").write_text(f'[observations]\nprecipitation = "rain.nc"{STUDY}')
        out = tmp_path / "out"
        gridcast.run(tmp_path / "study.toml", out, stage="forecast")
        hindcast = xr.load_dataset(out / "hindcast.nc")
        chance = 1 - hindcast.probability.sel(model="blend").isel(category=0).squeeze()
        forecast = xr.load_dataset(out / "forecast/kharif-2017.nc").probability_moderate_or_worse
        facts = json.loads((out / "run.json").read_text())
        return float(xr.corr(chance, -hindcast.observed)), forecast, facts

    return outlook


def test_with_rain_to_april_the_may_run_is_used_and_the_june_run_never_is(rain, outlook):
    truth = rain.sel(time=slice("2017-05", "2017-10")).sum("time")
    knowing = runs_of(rain, [4, 5, 6])
    skill, forecast, facts = outlook(blind(blind(knowing, 4), 6))
    assert skill > 0.6
    assert xr.corr(forecast, -truth) > 0.6
    assert facts["credits"][-1]["title"] == "model.nc, run of May 2017"
    assert facts["notes"] == []

    runs = blind(blind(knowing, 4), 5)
    skill, with_june, _ = outlook(runs)
    assert skill < 0.2
    _, without, _ = outlook(runs.sel(issue=runs.issue.dt.month < 6))
    np.testing.assert_array_equal(with_june, without)


def test_before_the_run_is_out_forecast_and_hindcasts_use_the_previous_one(rain, outlook):
    runs = blind(runs_of(rain, [4, 5], last="2017-04"), 4)
    skill, late, facts = outlook(runs)
    assert skill < 0.2, "the hindcasts may not claim the May runs' skill"
    assert "no run of May 2017, so the forecast uses that of April 2017" in facts["notes"][0]
    _, april_only, _ = outlook(runs.sel(issue=runs.issue.dt.month == 4))
    np.testing.assert_array_equal(late, april_only)


@pytest.mark.parametrize(
    "months, last, message",
    [
        ([6], "2017-12", "contributes nothing.*kharif at lead 6.*runs for June"),
        ([5], "2016-12", "ended in May 2016.*add its newer run"),
        (range(1, 13), "2017-01", "ended in January 2017"),
    ],
)
def test_a_model_that_cannot_serve_is_refused(rain, load, tmp_path, months, last, message):
    runs_of(rain, list(months), last).to_netcdf(tmp_path / "model.nc")
    with pytest.raises(GridcastError, match=rf"predictors\.m: .*{message}"):
        load(STUDY)


@pytest.mark.parametrize(
    "month, last, issue",
    [
        (5, "2020", "2020-05"),
        (6, "2020", "2020-05"),
        (5, "2019", "2019-05"),
        (4, "2019", "2019-05"),
    ],
)
def test_seasonal_totals_are_issued_when_the_model_has_a_run(
    rain, write, load, tmp_path, month, last, issue
):
    runs_of(rain, [month], f"{last}-12").to_netcdf(tmp_path / "model.nc")
    write("totals", last="2019-12", edit=lambda data: data[8::12])
    text = '[observations]\nprecipitation = { path = "totals.nc", season = "jun-sep" }\n'
    inputs = load(text + '[predictors]\nm = "model.nc"')
    assert inputs.issue == parse_month(issue)
    assert inputs.credits[-1]["title"].endswith(last)


def test_a_run_without_hindcasts_is_passed_over(rain, load, tmp_path):
    runs = runs_of(rain, [4, 5])
    runs[(runs.issue.dt.month == 4) | (runs.issue.dt.year == 2017)].to_netcdf(tmp_path / "model.nc")
    assert (
        "no run of May 2017 with hindcasts, so the forecast uses that of April"
        in (load(STUDY).notes[0])
    )


def test_a_model_is_credited_only_where_it_reaches(rain, load, tmp_path):
    runs_of(rain, [5]).to_netcdf(tmp_path / "model.nc")
    text = '[predictors]\nm = "model.nc"\n[forecast]\nissue = "2017-%s"\n[hindcast]\nleads = 6'
    april, march = load(text % "04"), load(text % "03")
    assert april.credits[-1]["title"] == "model.nc, run of May 2017, for kharif only"
    assert "cannot reach rabi at lead 12, rabi at lead 6" in april.notes[0]
    assert [credit["role"] for credit in march.credits] == ["precipitation"]
    assert "kharif at lead 7" in march.notes[0]


def test_a_users_file_of_several_models_keeps_the_current_ones(rain, load, tmp_path):
    runs = runs_of(rain, [5])
    year = runs.issue.dt.year
    models = {"whole": runs, "short": runs.where(year > 1995) + 300}
    models |= {"late": runs.where(year < 2017), "new": runs.where(year > 2014)}
    names = [name.ljust(8).encode() for name in models]  # as Fortran writes them
    stacked = xr.concat(models.values(), "model").assign_coords(model=names)
    stacked.to_netcdf(tmp_path / "model.nc")
    inputs = load(STUDY)
    assert inputs.credits[-1]["title"] == "model.nc (whole, short), run of May 2017"
    assert "goes without late, new" in inputs.notes[0]


def test_a_models_bias_and_absent_years_do_not_disturb_another(rain, outlook):
    runs = runs_of(rain, [5])
    short = runs.where(runs.issue.dt.year > 1995).where(runs.lead < 4)

    def with_bias(bias):
        return outlook(xr.concat([runs, short + bias], "model").assign_coords(model=["a", "b"]))

    (skill, plain, _), (_, biased, _) = with_bias(0), with_bias(300)
    assert skill > 0.6
    np.testing.assert_allclose(plain, biased, atol=1e-4)


def test_each_model_is_averaged_over_the_leads_that_it_has(rain):
    runs = runs_of(rain, [5])
    both = xr.concat([runs, runs.where(runs.lead < 4)], "model").transpose(..., "model")
    table = candidate_table({"m": Predictor(both).reduced()}, KHARIF, 6, np.arange(1981, 2018))
    overhead = table.overhead(np.array([31.0]), np.array([72.0]))[0]
    np.testing.assert_allclose(overhead[0], runs[:, :, 1, 2].mean("lead"), rtol=1e-5)
    np.testing.assert_allclose(overhead[1], runs[:, :4, 1, 2].mean("lead"), rtol=1e-5)


@settings(max_examples=200)
@given(
    season=st.builds(Season, st.just("s"), st.integers(1, 12), st.integers(1, 12)),
    lead=st.integers(1, 12),
    months=st.sets(st.integers(0, 11), min_size=1),
    leads=st.integers(1, 12),
    delay=st.integers(0, 2),
)
def test_the_run_is_the_newest_that_had_started_and_reaches_the_season(
    season, lead, months, leads, delay
):
    starts = np.array([m for m in range(1990 * 12, 2010 * 12) if m % 12 in months])
    targets = starts[:, None] + np.arange(leads)
    coords = {"what": [0, 1], "issue": month_stamps(starts), "lead": np.arange(leads)}
    runs = xr.DataArray([starts[:, None] + 0 * targets, targets], coords, tuple(coords))
    table = candidate_table({"m": Predictor(runs, delay).reduced()}, season, lead, np.array([2005]))

    end = season.end(2005)
    unobserved = set(range(max(end - season.length, end - lead) + 1, end + 1))
    usable = [
        (start, np.mean(sorted(unobserved & set(row))))
        for start, row in zip(starts, targets, strict=True)
        if start <= end - lead + 1 - delay and unobserved & set(row)
    ]
    np.testing.assert_allclose(table.values[:, 0], max(usable, default=(np.nan, np.nan)), atol=0.01)


def test_python_refuses_a_predictor_that_contributes_nothing(rain, caplog):
    options = {"seasons": "kharif", "models": "regression", "block": 20}
    with pytest.raises(GridcastError, match="'m' contributes nothing"):
        gridcast.hindcast(rain, {"m": runs_of(rain, [6])}, leads=6, **options)
    with pytest.raises(GridcastError, match="'m' is blank or never changes"):
        gridcast.hindcast(rain, {"m": 0 * rain}, leads=6, **options)
    gridcast.hindcast(rain, {"m": runs_of(rain, [6])}, leads=[6, 5], **options)
    assert "cannot reach kharif at lead 6." in caplog.text


def test_a_fitted_model_keeps_to_the_runs_that_it_learned_from(rain, caplog):
    record, runs = rain.sel(time=slice("2017-04")), runs_of(rain, [4, 5])
    early = runs.sel(issue=slice("2017-04"))
    model = gridcast.Forecaster("kharif", 6, models="regression").fit(record, {"m": early})
    assert "no run of May 2017" in caplog.text
    before = model.predict(record, {"m": early})
    xr.testing.assert_equal(model.predict(record, {"m": runs}), before)
    with pytest.raises(GridcastError, match="fitted to the April runs"):
        model.predict(record, {"m": runs_of(rain, [5])})
    del model._fit.labels["run_ages"]  # as 0.1.0 stored it, which would have used April's
    xr.testing.assert_equal(model.predict(record, {"m": runs}), before)

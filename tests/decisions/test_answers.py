"""Chances, triggers and exposure from end to end, in a study and in Python."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridcast
from gridcast import Forecaster, GridcastError, Season
from gridcast.cli import main
from gridcast.results import pick
from gridcast.sources.catalog import load_catalog
from tests.decisions.layers import ZONES, raster, write_geotiff, write_zones
from tests.sources.conftest import own_settings, server  # noqa: F401
from tests.weather import weather, write_study

CALIBRATION = (1971, 2010)
OPTIONS = {"models": "regression", "calibration": CALIBRATION}
PEOPLE = np.arange(24.0).reshape(4, 6)
RABI = 'rabi = { first = "nov", last = "apr" }'
NAMES = [f"gauge {number}" for number in range(6)]


def study(folder, observations, predictors, extra="", seasons=RABI, forecast='issue = "2015-01"'):
    text = f"""
        [index]
        calibration = [1971, 2010]
        [seasons]
        {seasons}
        [forecast]
        models = ["regression"]
        {forecast}
        [hindcast]
        leads = [3]
        block = 10
        years = [1974, 2013]
        {extra}"""
    return write_study(folder, observations, {"ocean": predictors["ocean"]}, text)


def run(path):
    return gridcast.run(path, path.parent / "out", stage="forecast", workers=1)


def rain_and_ocean():
    """The record ends in January 2015, after a dry half year in the west."""
    observations, predictors = weather(0.6)
    rain = observations[["precipitation"]].sel(time=slice("2015-01"))
    rain["precipitation"].loc["2014-08":, :, :66] *= 0.5
    return rain, {"ocean": predictors["ocean"]}


def as_places(data):
    return (
        data.stack(place=["lat", "lon"]).reset_index("place", drop=True).assign_coords(place=NAMES)
    )


@pytest.fixture(scope="module", params=["grid", "places", "series", "totals"])
def both(request, tmp_path_factory):
    """A study's results, and the same hindcast and forecast from Python with zones and layers."""
    kind, folder = request.param, tmp_path_factory.mktemp(request.param)
    (rain, ocean), season, zones, extra = rain_and_ocean(), Season("rabi", 11, 4), None, ""
    if kind in ("grid", "totals"):
        zones, extra = ZONES, write_zones(folder / "zones.geojson")
        layer = write_geotiff(folder / "people.tif", PEOPLE)
    else:
        rain = as_places(rain)
        rain = rain.isel(place=0, drop=True) if kind == "series" else rain
        rows = (f"{name},46" for name in NAMES) if kind == "places" else ["Test,276", "series,276"]
        (layer := folder / "people.csv").write_text("\n".join(["place,people", *rows]))
    if kind == "totals":
        season, rain = (
            Season("rabi", 2, 4),
            rain.rolling(time=3).sum().isel(time=slice(3, None, 12)),
        )
        rain["precipitation"].attrs = {"units": "mm", "season_months": 3}
    extra += f'[exposure]\npeople = "{layer.name}"'
    months = f"rabi = {{ first = {season.first}, last = 4 }}"
    results = run(study(folder, rain, ocean, extra, months))
    hindcast = {"seasons": season, "leads": 3, "block": 10, "years": (1974, 2013)}
    past = gridcast.hindcast(rain, ocean, **hindcast, **OPTIONS)
    forecast = Forecaster(season, 3, **OPTIONS).fit(rain, ocean).predict(rain, ocean)
    return results, past, forecast, zones, layer


def same_rows(stored, direct):
    """A study names its one series, and Python does not."""
    columns = [name for name in stored if name in direct and name not in ("zone", "years_fired")]
    text = io.StringIO(direct[columns].to_csv(index=False))
    pd.testing.assert_frame_equal(stored[columns], pd.read_csv(text), False, atol=2e-3, rtol=1e-4)


def test_a_study_and_python_agree_on_rain(both):
    results, past, forecast, *_ = both
    maps, stored = results.forecast("rabi"), results.open("rain_hindcast")
    for name in (name for name in maps if name.startswith("rain_") and "skill" not in name):
        assert maps[name].notnull().all()
        np.testing.assert_allclose(maps[name].squeeze(), forecast[name], 1e-4, 1e-5, err_msg=name)
    direct = past["rain_probability"].sel(rain_model="blend").squeeze()
    np.testing.assert_allclose(stored["probability"].squeeze(), direct, atol=1e-5)


def test_a_study_and_python_agree_on_chances(both):
    results, past, forecast, zones, _ = both
    for kind, result in (("hindcast", past), ("forecast", forecast)):
        rows = pick(results.area, kind=kind, model="blend", category="moderate")
        direct = gridcast.drought_chance(result, zones=zones).sel(category="moderate")
        assert rows["chance"].notna().all()
        for name in {"chance", "normal_chance", "low", "high", "now", "recovery"} & set(direct):
            np.testing.assert_allclose(rows[name], direct[name].values.ravel(), atol=2e-3)


def test_a_study_and_python_agree_on_triggers(both):
    results, past, forecast, zones, _ = both
    stored = results.table("triggers.csv")
    assert (stored["years"] == 40).all() and stored["act"].notna().all()
    for direct in (gridcast.triggers(past, forecast, zones=zones), gridcast.triggers(results)):
        same_rows(stored, direct)
        assert stored["years_fired"].fillna("").tolist() == direct["years_fired"].tolist()


def test_a_study_and_python_agree_on_exposure(both):
    results, _, forecast, zones, layer = both
    stored = results.table("exposure.csv")
    same_rows(stored, gridcast.exposure(forecast, {"people": layer}, zones=zones))
    chance = results.forecast("rabi")["probability_moderate_or_worse"].values
    in_cells = PEOPLE[::-1].reshape(2, 2, 3, 2).sum(axis=(1, 3)) if zones else 276 / chance.size
    wanted = 276, (chance * in_cells).sum()
    assert tuple(stored.loc[0, ["total", "expected"]]) == pytest.approx(wanted, 1e-4)


def test_cpts_file_reads_back(both):
    results, _, forecast, *_ = both
    maps, text = results.forecast("rabi"), results.path("cpt/rabi-2015.tsv").read_text()
    head, *blocks = text.split("cpt:field=")
    assert head.split() == ["xmlns:cpt=http://iri.columbia.edu/CPT/v10/", "cpt:ncats=3"]
    for number, (block, name) in enumerate(zip(blocks, ("below", "near", "above"), strict=True)):
        assert f"cpt:C={number + 1}," in block and "/2015-04" in block
        # As a field of amounts, it is read by the reader of CPT's own files.
        path = results.folder / "one.tsv"
        path.write_text(f"{head}cpt:field={block.replace(f'cpt:C={number + 1}, ', '')}")
        back = gridcast.open_data(path).squeeze()
        np.testing.assert_allclose(back, 100 * maps[f"rain_{name}"].squeeze(), 1e-5)
    assert gridcast.write_cpt(forecast, path).read_text().count("cpt:field=") == 3


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """A study of three windows, with a trigger at a 50% chance of below-normal rain."""
    folder = tmp_path_factory.mktemp("windows")
    seasons = f"{RABI}\nyear = {{ months = 12, ahead = 3 }}\nlong = {{ months = 24, ahead = 3 }}"
    extra = write_zones(folder / "zones.geojson") + '[exposure]\npeople = "people.tif"\n'
    write_geotiff(folder / "people.tif", PEOPLE)
    extra += '[triggers]\ncategory = "Below normal"\nthreshold = 50'
    return run(study(folder, *rain_and_ocean(), extra, seasons))


def village(values):
    return values.sel(lat=25, lon=65)


def test_a_trigger_on_a_fifty_percent_chance_of_below_normal_rain(grid):
    stored = village(grid.open("rain_hindcast")).sel(season="rabi", lead=3)
    fired, came = stored["probability"][:, 0] >= 0.5, stored["observed_tercile"] == 0
    found = pick(grid.table("triggers.csv"), zone="village", season="rabi").iloc[0]
    assert found["years_fired"].split() == [str(year) for year in stored["year"][fired].values]
    counts = [(fired & came).sum(), (~fired & came).sum(), (fired & ~came).sum()]
    assert found[["hits", "misses", "false_alarms"]].tolist() == counts
    now = 100 * village(grid.forecast("rabi")["rain_below"]).item()
    assert (found["chance"], found["act"]) == (pytest.approx(now, abs=1e-3), True)


@pytest.mark.parametrize(("season", "months"), [("rabi", 6), ("year", 12), ("long", 24)])
def test_now_and_recovery_follow_the_index_of_the_window(grid, season, months):
    index = gridcast.spi(rain_and_ocean()[0]["precipitation"], months, CALIBRATION)
    observed = grid.open("hindcast")["observed"].sel(season=season, year=2000)
    np.testing.assert_allclose(observed, index.sel(time="2000-04-01"), atol=1e-4)
    rows = pick(grid.area, kind="forecast", season=season, model="blend", category="moderate")
    rows, dry = rows.set_index("zone"), index[-1] <= -1
    share = dry.weighted(np.cos(np.radians(dry["lat"]))).mean()
    assert rows["now"]["all"] == pytest.approx(100 * share.item(), abs=0.01)
    ends = 100 * village(grid.forecast(season)["probability_none"]).item()
    wanted = ends if village(dry) else np.nan
    assert rows["recovery"]["village"] == pytest.approx(wanted, abs=1e-3, nan_ok=True)
    assert season != "rabi" or village(dry)


@pytest.mark.parametrize("months", [1, 6, 12, 24])
def test_conditions_are_ranked_in_the_record(grid, months):
    totals = rain_and_ocean()[0]["precipitation"].rolling(time=months).sum()[::12].dropna("time")
    rank = (totals <= totals[-1]).sum("time")
    np.testing.assert_array_equal(grid.open("conditions")[f"spi_{months}_rank"], rank)
    found = pick(grid.table("conditions.csv"), zone="village", months=months).iloc[0]
    assert (found["rank"], found["years"]) == (village(rank), len(totals))
    assert grid.open("conditions")[f"spi_{months}_rank"].attrs["rank_of"] == len(totals)


def test_the_summary_has_a_line_for_triggers_and_one_for_exposure(grid):
    lines = repr(grid).splitlines()
    (met,) = (line for line in lines if line.startswith("Triggers met: "))
    acting = pick(grid.table("triggers.csv"), season="rabi", act=True)["zone"].tolist()
    assert acting == ["west", "village"] and "rabi, in west, village;" in met
    expected = pick(grid.table("exposure.csv"), zone="all", season="rabi")["expected"].iloc[0]
    (exposed,) = (line for line in lines if line.startswith("Expected in moderate drought"))
    assert f"rabi, people {float(f'{expected:.2g}'):g} of 280;" in exposed


def test_a_sweep_gives_every_combination(grid):
    table = gridcast.triggers(grid.folder, threshold=[30, 50, 70], cost_loss=[0.1, 0.3])
    own = pick(table, zone="all", season="rabi")
    assert len(own) == 6 and own["value"].nunique() == 6
    assert pick(own, cost_loss=0.1)["misses"].is_monotonic_increasing
    rarely, often = gridcast.triggers(grid, one_year_in=[10, 3]).query("zone == 'all'")[::3].iloc
    assert rarely["threshold"] > often["threshold"]


def test_a_trigger_on_spi_12_in_a_district():
    (rain, ocean), season = rain_and_ocean(), Season.rolling("year", 12, 3, "2015-01")
    past = gridcast.hindcast(rain, ocean, seasons=season, block=10, **OPTIONS)
    forecast = Forecaster(season, **OPTIONS).fit(rain, ocean).predict(rain, ocean)
    assert past["lead"].values.tolist() == [forecast.attrs["lead"]] == [3]
    found = pick(gridcast.triggers(past, forecast, zones=ZONES), zone="village").iloc[0]
    aprils = village(gridcast.spi(rain["precipitation"], 12, CALIBRATION))[3::12]
    assert found["hits"] + found["misses"] == (aprils <= -1).sum()
    assert found["value"] > 0.4 and found["skill_shown"]


def test_a_rolling_outlook_keeps_its_name_as_its_months_move(tmp_path):
    (rain, ocean), seasons = rain_and_ocean(), "coming = { months = 3, ahead = 3 }"
    for issue, year, last in (("2013-09", 2013, "2013-12-01"), ("2013-10", 2014, "2014-01-01")):
        results = run(study(tmp_path, rain, ocean, "", seasons, f'issue = "{issue}"'))
        maps = results.forecast("coming")
        assert [maps.attrs[name] for name in ("year", "lead", "months")] == [year, 3, 3]
        assert results.skill["lead"].unique().tolist() == [3]
        totals = rain["precipitation"].rolling(time=3).sum().sel(time=slice("2010"))
        usual = totals.groupby("time.month").mean().sel(month=pd.Timestamp(last).month)
        np.testing.assert_allclose(maps["rain_normal"], usual, 1e-5)
        gridcast.run(tmp_path / "study.toml", tmp_path / "out", workers=1)
    for issue, month in (("2013-09", 12), ("2013-10", 1)):
        kept = gridcast.Outcome(tmp_path / "out" / "archive" / issue)
        assert (
            kept.seasons["coming"].last == month and kept.forecast("coming").attrs["issue"] == issue
        )
    run(study(tmp_path, rain, ocean, "", seasons, 'issue = "2014-02"'))
    assert main(["review", "--out", str(tmp_path / "out")]) == 0
    (table,) = (tmp_path / "out" / "review").glob("*.csv")
    followed = set(pd.read_csv(table)[["season", "year", "issue"]].itertuples(False, None))
    assert {("coming", 2013, "2013-09"), ("coming", 2014, "2013-10")} <= followed


def test_a_past_issues_trigger_rests_on_the_years_before_it(tmp_path):
    rain, ocean = rain_and_ocean()
    results = run(study(tmp_path, rain, ocean, forecast='issue = "2011-01"'))
    past = gridcast.hindcast(rain, ocean, seasons="rabi", leads=3, years=(1974, 2013), **OPTIONS)
    forecaster = Forecaster("rabi", 3, **OPTIONS).fit(rain, ocean, issue="2011-01")
    direct = gridcast.triggers(past, forecaster.predict(rain, ocean, 2011))
    for table in (results.table("triggers.csv"), gridcast.triggers(results), direct):
        assert table["years"].tolist() == [2011 - 1974]


@pytest.mark.parametrize("ready_made", [True, False])
def test_without_rain_there_are_still_triggers(tmp_path, ready_made):
    data, ocean = rain_and_ocean()
    if ready_made:
        data = gridcast.spi(data["precipitation"], 6).to_dataset(name="index")
    forecast = 'issue = "2015-01"' + "\nrain = false" * (not ready_made)
    results = run(study(tmp_path, data, ocean, forecast=forecast))
    assert not [name for name in results.forecast("rabi") if name.startswith("rain")]
    assert not any(map(results.holds, ("cpt", "rain_hindcast.nc", "rain_skill.csv")))
    assert results.table("triggers.csv")["act"].notna().all()
    with pytest.raises(GridcastError, match="terciles of rain"):
        gridcast.write_cpt(results.forecast("rabi"), tmp_path / "rain.tsv")


def test_worldpop_is_fetched_counted_and_credited(server, tmp_path, capsys):  # noqa: F811
    region = '[region]\nboundary = "pakistan"\nbox = [64.5, 67.5, 24.5, 26.5]\n'
    extra, forecast = (
        region + '[exposure]\npeople = { source = "worldpop" }',
        "skip_unavailable = true",
    )
    path = study(tmp_path, *rain_and_ocean(), extra, forecast=forecast)
    results = run(path)
    assert "Exposure of 'people' is left out" in " ".join(results.facts["notes"])
    assert not results.holds("exposure.csv")

    values = np.pad([[1000.0]], ((0, 3), (0, 5)), constant_values=-99999)
    url = load_catalog()["worldpop"].address(0, ISO="PAK", iso="pak")
    server.files[url] = write_geotiff(tmp_path / "served.tif", values).read_bytes()
    assert main(["check", str(path), "--live"]) == main(["fetch", str(path)]) == 0
    assert "exposure.people" in capsys.readouterr().out
    assert main(["check", str(path)]) == 0
    assert "1,000 people in the region" in capsys.readouterr().out
    results = run(path)
    assert results.table("exposure.csv").loc[0, ["total", "units"]].tolist() == [1000, "people"]
    assert "WorldPop" in results.facts["credits"][-1]["citation"]


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("table", "text", "message"),
    [
        ("extra", '[triggers]\ncategory = "sever"', "Did you mean 'severe'"),
        ("extra", "[triggers]\nshare = 0", "triggers.share"),
        ("extra", "[triggers]\nshare = 101", "triggers.share"),
        ("extra", "[triggers]\none_year_in = 1", "triggers.one_year_in"),
        ("extra", "[triggers]\ncost_loss = 20", "triggers.cost_loss"),
        ("extra", "[triggers]\nthreshold = 150", "triggers.threshold"),
        ("extra", "[triggers]\nthreshold = 50\none_year_in = 4", "Keep one"),
        ("extra", '[exposure]\npeople = "absent.tif"', "does not exist"),
        ("extra", '[exposure]\npeople = "elsewhere.tif"', "misses 100% of the region"),
        ("extra", '[exposure]\npeople = "negative.tif"', "negative values, such as -3"),
        ("extra", '[exposure]\npeople = "observed.nc"', "several maps"),
        ("extra", '[exposure]\npeople = { units = "%" }', "either a path or a source"),
        ("extra", '[exposure]\npeople = { source = "worldpp" }', "Did you mean 'worldpop'"),
        ("forecast", "amounts = [-5]", "forecast.amounts"),
        ("forecast", "amounts = [5]\nrain = false", "amounts need the forecast of rain"),
        ("forecast", 'rain = false\n[triggers]\ncategory = "below-normal"', "leave `rain` on"),
        ("seasons", "long = { months = 25, ahead = 3 }", "seasons.long.months"),
        ("seasons", "far = { months = 3, ahead = 13 }", "seasons.far.ahead"),
        ("seasons", "coming = { months = 3 }", "ahead = 3"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(
    tmp_path, capsys, command, table, text, message
):
    path = study(tmp_path, *rain_and_ocean(), **{table: text})
    write_geotiff(tmp_path / "elsewhere.tif", PEOPLE, west=10)
    write_geotiff(tmp_path / "negative.tif", PEOPLE - 3)
    out = ["--out", str(tmp_path / "out"), "--workers", "1"] * (command == "run")
    assert main([command, str(path), *out]) == 2
    said = " ".join(capsys.readouterr().err.split())
    assert said.count(message) == 1 and "study.toml" in said and "Traceback" not in said
    assert not (tmp_path / "out" / "index.nc").exists()


def test_mistakes_in_python_are_named(grid):
    rain, _ = rain_and_ocean()
    past = gridcast.hindcast(rain, seasons="rabi", leads=6, block=20, gap=0, models=[])
    forecast = Forecaster("rabi", 3, models=[]).fit(rain).predict(rain)
    for call, message in [
        (lambda: gridcast.triggers(past, cost_loss=1), "cost_loss is 1"),
        (lambda: gridcast.triggers(past, threshold=[]), "empty"),
        (lambda: gridcast.triggers(past, threshold="50"), "threshold is '50'"),
        (lambda: gridcast.triggers(past, threshold=50, one_year_in=4), "Keep one"),
        (lambda: gridcast.triggers(past, forecast), "lacks rabi at lead 3"),
        (lambda: gridcast.triggers(forecast), "gridcast.hindcast"),
        (lambda: gridcast.triggers(grid, share=30), "run it again"),
        (lambda: gridcast.triggers(grid, zones=ZONES), "its own forecast and zones"),
        (lambda: gridcast.drought_chance(forecast, share=0), "share is 0"),
        (lambda: gridcast.drought_chance(grid.forecast("rabi")), "area.csv"),
        (lambda: gridcast.exposure(past, {"people": raster(PEOPLE)}), "Forecaster.predict"),
        (lambda: gridcast.exposure(forecast, raster(PEOPLE)), "Give each layer a name"),
        (lambda: gridcast.exposure(forecast, {"goats": raster(-PEOPLE)}), "'goats'.*negative"),
        (lambda: Season.rolling("long", 25, 3, "2015-01"), "1 to 24 months"),
    ]:
        with pytest.raises(GridcastError, match=message):
            call()


def test_the_demo_shows_it_all(demo_results):
    demo = gridcast.Outcome(demo_results)
    table = demo.table("exposure.csv")
    assert set(table["layer"]) == {"people", "cropland"} and set(table["synthetic"]) == {"yes"}
    assert {"rain_below", "rain_below_100_mm", "rain_needed"} <= set(demo.forecast("coming"))
    assert demo.table("triggers.csv")["act"].count() == 3 * demo.area["zone"].nunique()
    with xr.open_dataset(demo_results / "synthetic-inputs" / "layers.nc") as layers:
        assert all(one.long_name.startswith("synthetic") for one in layers.values())

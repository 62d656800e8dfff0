"""The recipes' code blocks and the docstrings' examples run as written, and no link is dead."""

import doctest
import inspect
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import rioxarray  # noqa: F401
import shapely
import xarray as xr
from matplotlib import pyplot

import gridcast
from gridcast.cli import main
from gridcast.conventions import month_number
from gridcast.sources.catalog import load_catalog
from tests.decisions.layers import write_geotiff
from tests.sources.conftest import own_settings, server, set_month  # noqa: F401
from tests.sources.providers import core_files, live_files, nmme_release

ROOT = Path(__file__).parents[1]
RECIPES = ROOT / "docs" / "recipes"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)
MADE = {
    "own-files": ["out/bulletin.html", "stations/bulletin.html", "series/report.html", "spi.csv"],
    "forum": ["forum/cpt/jun-sep-2011.tsv", "forum/rain_skill.csv", "terciles.png"],
    "triggers": ["action/brief.html", "action/exposure.csv", "quetta.png"],
    "own-model": ["rabi.nc", "mine.png"],
    "cluster": ["out/hindcast.nc"],
    "paper": ["2018.png", "predictors.csv"],
}


def follow(recipe):
    """A TOML block is added to the file that its first line names."""
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall((RECIPES / f"{recipe}.md").read_text("utf-8")):
        if language == "toml":
            with Path(code.splitlines()[0].removeprefix("# ")).open("a", encoding="utf-8") as file:
                file.write(code)
        elif language == "python":
            exec(compile(code, recipe, "exec"), names)
        else:
            for program, *arguments in (shlex.split(line) for line in code.splitlines()):
                assert (program, main(arguments)) == ("gridcast", 0), arguments
                yield arguments


def write_cpt(path, totals, start=""):
    lines = ["xmlns:cpt=http://iri.columbia.edu/CPT/v10/", "cpt:nfields=1"]
    for year, field in totals.items():
        tags = f"cpt:field=synthetic_rain, cpt:T={year}-06/09, {start.format(year)}cpt:nrow=3, "
        lines += [tags + "cpt:ncol=3, cpt:row=Y, cpt:col=X, cpt:units=mm", "\t36\t39\t42"]
        lines += ["\t".join(map(str, [12 - 3 * n, *row.round()])) for n, row in enumerate(field)]
    path.write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def users_files(tmp_path_factory):
    """Synthetic stand-ins for the files that recipes and examples name."""
    folder = tmp_path_factory.mktemp("files")
    gridcast.write_demo(folder, small=True, resolution=4).unlink()
    observed = xr.load_dataset(folder / "observations.nc")
    observed["pr"].to_netcdf(folder / "rain.nc")
    observed["tas"].to_netcdf(folder / "temperature.nc")
    gauges = observed["pr"].sel(lat=30, lon=[66, 70]).rename("rain (mm)").to_dataframe()
    gauges = gauges.reset_index().rename(columns={"time": "date"})
    gauges.insert(0, "station", gauges["lon"].map({66: "Quetta", 70: "Multan"}))
    gauges.to_csv(folder / "gauges.csv", index=False)

    boxes = {"Quetta": shapely.box(65, 28, 68, 31), "Multan": shapely.box(70, 29, 73, 31)}
    features = [
        {"type": "Feature", "properties": {"DISTRICT": name}, "geometry": box.__geo_interface__}
        for name, box in boxes.items()
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (folder / "districts.geojson").write_text(json.dumps(collection))
    people = xr.DataArray(np.full((20, 20), 1e5), {"y": 40.0 - np.r_[:20], "x": 60.0 + np.r_[:20]})
    people.rio.write_crs(4326).rio.to_raster(folder / "population.tif")

    random = np.random.default_rng(0)
    totals = {year: random.gamma(20, 20, (3, 3)) for year in range(1981, 2012)}
    runs = {year: field + random.gamma(9, 20, (3, 3)) for year, field in totals.items()}
    start = "cpt:S={}-05-01T00:00, "
    write_cpt(folder / "forecast.tsv", {2011: runs.pop(2011)}, start)
    write_cpt(folder / "hindcasts.tsv", runs, start)
    write_cpt(folder / "observed.tsv", {year: totals[year] for year in runs})
    return folder


@pytest.fixture
def desk(users_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(users_files, tmp_path / "desk"))
    yield
    pyplot.close("all")


def test_every_recipe_is_followed_here():
    assert {page.stem for page in RECIPES.glob("*.md")} == {*MADE, "outlook"}


@pytest.mark.parametrize("recipe", MADE)
def test_a_recipe(recipe, desk):
    list(follow(recipe))
    assert [name for name in MADE[recipe] if not Path(name).is_file()] == []


def test_this_months_outlook(desk, server, set_month, monkeypatch):  # noqa: F811
    """Against a mirror on loopback, with shorter archives. Then a season passes."""
    names = [name for name in load_catalog() if name.startswith(("core-", "nmme-"))]
    Path("catalogs").mkdir()
    Path("catalogs/short.toml").write_text("".join(f'[{n}]\nfirst = "2004-01"\n' for n in names))
    monkeypatch.setenv("GRIDCAST_CATALOGS", str(Path("catalogs").resolve()))
    march, may = month_number(2026, 3), set_month("2026-05")
    now, later = live_files(march), live_files(may)
    server.files = now | core_files(month_number(2004, 1), march - 1)
    for month in (march - 1, march):
        server.files |= nmme_release(month, {"CFSv2": range(2004, 2027)})
    layer = write_geotiff(Path("layer.tif"), [[50] * 5] * 4, west=60, north=38, step=4).read_bytes()
    for name in ("worldpop", "cropland"):
        server.files[load_catalog()[name].address(0, ISO="PAK", iso="pak")] = layer
    set_month("2026-03")
    for command, *_ in follow("outlook"):
        if command == "run":
            server.files |= later | nmme_release(may, {"CFSv2": range(2004, 2027)})
            set_month("2026-05")
    made = ["outlook/brief.html", "kharif.png", "outlook/review/review.html", "study.toml"]
    made.append("outlook/exposure.csv")
    assert [name for name in made if not Path(name).is_file()] == []


EXAMPLES = {
    name: examples
    for name in gridcast.__all__
    if (examples := doctest.DocTestParser().get_examples(inspect.getdoc(getattr(gridcast, name))))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example(name, desk, demo_results):
    rain, temperature, sst = (
        gridcast.open_data(f"{stem}.nc").load() for stem in ("rain", "temperature", "sst")
    )
    names = {"gridcast": gridcast, "Index": gridcast.Index, "sst": sst, "temperature": temperature}
    names |= {"rain": rain, "nino34": gridcast.box_mean(sst, (190, 240, -5, 5))}
    code = "".join(example.source for example in EXAMPLES[name])
    if name == "forecast_series":
        names["rain"] = rain.sel(lat=30, lon=70)
    if name == "run":
        quick = 'forecast.models = "regression"\nseasons.rabi = { first = 11, last = 4 }\n'
        Path("study.toml").write_text(f'{quick}observations.precipitation = "gauges.csv"')
    else:
        names["outcome"] = gridcast.Outcome(shutil.copytree(demo_results, "out"))
    if "(forecast" in code:
        names["forecast"] = gridcast.Forecaster(models="regression").fit(rain).predict(rain)
    exec(compile(code, name, "exec"), names)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_link_is_dead(page):
    dead = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", page.read_text("utf-8"))):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    assert dead == []

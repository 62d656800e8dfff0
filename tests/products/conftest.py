import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import gridcast
from gridcast.conventions import month_label, this_month
from tests.weather import weather, write_study

NATION = """
[region]
zones = { path = "districts.geojson", name = "DISTRICT", group = "PROVINCE" }
[index]
scales = [3, 6]
[seasons]
coming = { months = 3, ahead = 3 }
rabi = { first = "nov", last = "apr" }
kharif = { first = "may", last = "oct" }
[forecast]
models = ["regression"]
[hindcast]
leads = [3]
block = 15
[exposure]
people = { path = "people.nc" }
livestock = { path = "people.nc" }
[bulletin]
organisation = "National Drought Monitoring Centre"
commentary = "notes.md"
"""
COMMENTARY = (
    "# Our view\n\n**Store** fodder <script>alert(1)</script> [now](javascript:alert(1)).\n\n"
)
COMMENTARY += "Reservoirs are low, and sowing may be late in the rain-fed districts. " * 30

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, error, dialog or other request."""
    context, faults = browser.new_context(offline=True), []

    def opened(path, today=None, fragment=""):
        page = context.new_page()
        if today:
            page.clock.set_fixed_time(today)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        own = (path.parent.as_uri(), "data:")
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    context.close()
    assert not faults


@pytest.fixture
def demo_copy(demo_results, tmp_path):
    ignored = shutil.ignore_patterns(
        "maps", "synthetic-inputs", "index.nc", "hindcast.nc", "model.nc"
    )
    return shutil.copytree(demo_results, tmp_path / "demo", ignore=ignored)


@pytest.fixture(scope="session")
def nation(tmp_path_factory):
    """150 districts in five provinces, issued four months ago and again now, in a dry spell."""
    root = tmp_path_factory.mktemp("nation")
    features = [
        {
            "type": "Feature",
            "properties": {
                "DISTRICT": f"Dera Ghāzi {15 * y + x}",
                "PROVINCE": f"Province {y // 2}",
            },
            "geometry": shapely.geometry.mapping(
                shapely.box(64.5 + 0.4 * x, 24.5 + y / 2, 64.9 + 0.4 * x, 25 + y / 2)
            ),
        }
        for y, x in np.ndindex(10, 15)
    ]
    collection = {"type": "FeatureCollection", "features": features}
    (root / "districts.geojson").write_text(json.dumps(collection))
    (root / "notes.md").write_text(COMMENTARY, encoding="utf-8-sig")
    observations, predictors = weather(0.7, shape=(5, 6), first=this_month() // 12 - 44)
    people = xr.full_like(observations["temperature"].isel(time=0, drop=True), 1e6)
    people.rename("people").drop_attrs().to_netcdf(root / "people.nc")
    latest = observations["time"] >= pd.Timestamp(month_label(this_month() - 3))
    ocean = predictors["ocean"].where(~latest, -1.5)
    observations["precipitation"] *= np.where(latest, 0.7, 1)[:, None, None]
    for back, stage in ((4, "forecast"), (1, None)):
        record = observations.sel(time=slice(month_label(this_month() - back)))
        study = write_study(root, record, {"ocean": ocean}, NATION)
        gridcast.run(study, root / "out", stage=stage, workers=1)
    return root / "out"


@pytest.fixture(scope="session")
def demo_run(demo_results):
    return json.loads((demo_results / "run.json").read_bytes())

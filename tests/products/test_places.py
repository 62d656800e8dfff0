"""Two issues and a review for stations whose names are awkward in every way."""

import datetime
import pickle
import shutil
import warnings
from types import SimpleNamespace
from unittest import mock

import pytest
from PIL import Image

import gridcast
from gridcast.io.text import read_result_table
from gridcast.products import view
from gridcast.products.publish import publish
from gridcast.products.review import review
from tests.weather import weather, write_study

NAMES = ["کوئٹہ", "Türbat", "</script><script>alert(1)</script>", "=1+1", "a/../b", r"$\x$"]
SETTINGS = """
[index]
calibration = [1971, 2000]
scales = [6]
[seasons]
"ربیع/<i>" = { first = "nov", last = "apr" }
[forecast]
models = ["regression"]
[hindcast]
leads = [6]
block = 15
[bulletin]
title = "<u>Outlook</u>"
organisation = "محکمہ موسمیات"
logo = "logo.png"
"""


def sent_away(function, jobs):
    """As a process pool would: each job and its result are copied, and the order is not kept."""
    for job in reversed(jobs):
        copied, argument = pickle.loads(pickle.dumps((function, job)))
        yield pickle.loads(pickle.dumps(copied(argument)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Issues of October 2012 and January 2013, drawn in February 2013, and later reviewed."""
    root = tmp_path_factory.mktemp("places")
    Image.new("RGB", (2000, 1000), "green").save(root / "logo.png")
    observations = weather()[0].stack(place=("lat", "lon")).reset_index("place")
    observations = observations.assign_coords(place=NAMES)

    def run(month, stage):
        study = write_study(root, observations.sel(time=slice(month)), {}, SETTINGS)
        gridcast.run(study, root / "out", stage=stage, workers=1)

    run("2012-10", "forecast")
    run("2013-01", "forecast")
    described = shutil.copytree(root / "out", root / "then") / "run.json"
    described.write_bytes(described.read_bytes().replace(b'"over": true', b'"over": false'))
    then = SimpleNamespace(date=SimpleNamespace(today=lambda: datetime.date(2013, 2, 5)))
    with warnings.catch_warnings(), mock.patch.object(view, "datetime", then):
        warnings.filterwarnings("error", "Glyph")
        publish(root / "then", root / "drawn", root / "out" / "archive" / "2012-10", sent_away)
    run("2013-06", "index")
    review(root / "out", root / "drawn")
    return root


def test_names_stay_text(folder, visit):
    page = visit(folder / "drawn" / "bulletin.html")
    assert set(page.locator("#zones-1 tbody th").all_inner_texts()[1:]) == set(NAMES)
    assert (
        page.inner_text("h1") == page.title().removesuffix(" (synthetic data)") == "<u>Outlook</u>"
    )
    assert "محکمہ موسمیات" in page.inner_text("header")
    assert page.locator("header img").evaluate("logo => logo.naturalWidth") == 480
    assert page.inner_text("#season").startswith("ربیع/<i> 2013")
    page.locator("#map [data-cell='2']").click()
    assert page.inner_text("#cell h3") == NAMES[2]
    for name in NAMES:
        page.locator("#zones-1").get_by_role("link", name=name).click()
        page.locator("#zone h3").get_by_text(name).wait_for(timeout=2000)

    page = visit(folder / "drawn" / "review" / "review.html")
    assert set(page.locator("#review-1 tbody th").all_inner_texts()[1:]) == set(NAMES)
    table = folder / "drawn" / "review" / "review.csv"
    assert "\n=" not in table.read_text(encoding="utf-8")
    assert set(read_result_table(table)["zone"]) == {"all", *NAMES}
    assert {path.parent.name for path in (folder / "drawn").rglob("*.png")} == {"maps", "review"}


def test_the_change_is_from_the_previous_issue(folder, visit):
    before, after = (
        read_result_table(folder / "out" / "archive" / issue / "area.csv")
        .query("zone == 'all' and model == 'blend' and category == 'moderate'")["or_worse"]
        .item()
        for issue in ("2012-10", "2013-01")
    )
    page = visit(folder / "drawn" / "bulletin.html")
    assert f"from {before:.0f}% to {after:.0f}%" in page.inner_text("#summary")
    assert page.locator("img[alt*='change since']").count() == 1


def test_a_saved_page_knows_when_its_season_has_ended(folder, visit):
    for today, over in (("2013-04-20", False), ("2013-05-02", True)):
        text = visit(folder / "drawn" / "bulletin.html", today).inner_text("main")
        assert ("no longer a current outlook" in text) == over
        assert "Past forecast" not in text

"""A current issue for 150 districts, on a phone and on paper."""

import re
import shutil

import pytest
import xarray as xr

import gridcast
from gridcast.conventions import month_label, this_month
from gridcast.io.text import read_result_table
from gridcast.products.review import review
from tests.products.test_bulletin import numbers, table
from tests.series.stations import station

# The smallest text on the page, in CSS pixels. A picture's is 8 pt in 3.4 inches, or 7 in 5.4.
SMALLEST = """() => {
  document.querySelectorAll("details").forEach(part => part.open = true);
  return Math.min(...[...document.querySelectorAll("body *")].filter(part => part.checkVisibility())
    .map(part => {
      if (part.matches("figure img")) return part.width / 72 * (part.closest(".wide") ? 7 / 5.4 : 8 / 3.4);
      const written = [...part.childNodes].some(node => node.nodeType == 3 && node.data.trim());
      return written ? parseFloat(getComputedStyle(part).fontSize) * (part.getScreenCTM?.()?.a ?? 1) : 99;
    }));
}"""  # noqa: E501
LINK = "#zone=Dera%20Gh%C4%81zi%2037"


def coming(folder, name, query):
    rows = read_result_table(folder / name).query(f"season == 'coming' and {query}")
    return rows.set_index("zone")


def number_of_coming(page):
    return 1 + [text.split()[0] for text in page.locator(".kicker").all_inner_texts()].index(
        "Coming"
    )


@pytest.mark.parametrize("name", ["bulletin", "brief", "review", "series"])
def test_text_is_legible_on_a_phone_and_on_paper(nation, visit, tmp_path, name):
    path = nation / f"{name}.html"
    if name == "review":
        path = review(nation, tmp_path)[-1]
    elif name == "series":
        path = gridcast.forecast_series(station()[0], models="regression").write(tmp_path)
    page = visit(path, fragment=LINK)
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate(SMALLEST) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    assert page.evaluate(SMALLEST) * 72 / 96 >= 7
    assert page.evaluate("document.documentElement.scrollWidth") == 688
    assert path.stat().st_size < 5e6


def test_the_brief_is_two_pages_with_every_part(nation, visit):
    page = visit(nation / "brief.html")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 2
    text = page.inner_text("main")
    parts = "Districts to watch", "Triggers", "People: ", "Since ", "trust", "Store fodder"
    assert all(part in text for part in parts) and "Continued in the full bulletin" in text
    assert "current outlook" not in text and "Drought is " in text


def test_commentary_is_markdown_in_which_html_stays_text(nation, visit):
    section = visit(nation / "bulletin.html").locator("#commentary")
    assert section.locator("h3, strong").all_inner_texts() == ["Our view", "Store"]
    assert "<script>alert(1)</script>" in section.inner_text()
    assert section.locator("a, script").count() == 0


def test_new_commentary_redraws_the_pages_and_is_filed_beside_the_old(nation, tmp_path):
    root = shutil.copytree(nation.parent, tmp_path / "copy")
    (root / "notes.md").write_text("Rain has come.")
    gridcast.run(root / "study.toml", root / "out", stage="bulletin", workers=1)
    issue = root / "out" / "archive" / month_label(this_month() - 1)
    for name in ("bulletin.html", "brief.html", "commentary.md"):
        assert "Rain has come." in (issue / "revision-2" / name).read_text(encoding="utf-8")
        assert "Reservoirs" in (issue / name).read_text(encoding="utf-8")


def test_a_search_a_click_and_a_link_give_one_view(nation, visit):
    page = visit(nation / "bulletin.html")
    page.fill("#search", "province 1")
    assert page.locator("#matches a").count() == 30
    page.fill("#search", "dera ghazi 37")
    page.press("#search", "Enter")
    view = page.locator("#zone:visible").inner_text()
    assert page.url.endswith(LINK) and view.startswith("Dera Ghāzi 37, Province 1")
    assert visit(nation / "bulletin.html", fragment=LINK).inner_text("#zone") == view
    page = visit(nation / "bulletin.html")
    page.locator("#zone-map path", has_text="Ghāzi 37").click()
    assert page.locator("#zone:visible").inner_text() == view

    own, name = view[view.index("Coming") :], "Dera Ghāzi 37"
    area = coming(nation, "area.csv", "kind == 'forecast' and category == 'moderate'")
    chance = area.query("model == 'blend'").loc[name, "chance"]
    trigger = coming(nation, "triggers.csv", "lead == 3").loc[name]
    assert re.search(r"Chance of drought\s+(\d+)%", own)[1] == f"{chance:.0f}"
    assert re.search(r"Its record\s+(\d+) hit", own)[1] == str(trigger["hits"])
    assert all(part in own for part in ("People exposed", "Points since", "Conditions now"))
    years = page.locator("#zone .years").nth(2 * number_of_coming(page) - 1)
    assert years.locator("i[style*='#2f7fbf']").count() == trigger["hits"]


def test_a_scrolled_table_of_provinces_sorts_from_its_top(nation, visit):
    page = visit(nation / "bulletin.html")
    assert page.locator("#zones-1 .group").count() == 5
    assert re.search(r"\w+ 20\d\d", page.inner_text("#zones-1 thead"))  # so on each printed page
    page.locator("#zones-1").evaluate("table => table.parentElement.scrollTop = 2000")
    page.locator("#zones-1").get_by_role("button", name="Chance of drought").click()
    assert page.locator("#zones-1").evaluate("table => table.parentElement.scrollTop") == 0
    chances = numbers(table(page, "zones-1")["Chance of drought"]).tolist()[1:]
    assert chances == sorted(chances, reverse=True) and len(chances) == 150


def test_the_change_follows_a_rolling_season_and_adds_up(nation, visit):
    page = visit(nation / "bulletin.html")
    own = "kind == 'forecast' and model == 'blend' and category == 'moderate'"
    earlier = nation / "archive" / month_label(this_month() - 4)
    before, after = (coming(folder, "area.csv", own)["chance"] for folder in (earlier, nation))
    shown = table(page, f"zones-{number_of_coming(page)}").filter(like="Points since").squeeze()
    assert numbers(shown).to_dict() == (after.round() - before.round()).to_dict()
    assert page.inner_text("#summary").count("The window has moved on") == 1


def test_a_rolling_forecast_is_reviewed_against_its_own_months(nation, tmp_path):
    review(nation, tmp_path)
    row = coming(tmp_path, "review/review.csv", "zone == 'Dera Ghāzi 0'").iloc[0]
    with xr.open_dataset(nation / "index.nc") as index:
        dry = index["spei_3"].sel(time=month_label(this_month() - 1)).squeeze().load() <= -1
    assert row["issue"] == month_label(this_month() - 4)
    assert row["observed"] == pytest.approx(100 * dry[0, 0].item())
    whole = coming(tmp_path, "review/review.csv", "zone == 'all'")["observed"].item()
    assert 0 < whole == pytest.approx(100 * dry.mean().item(), abs=1)


def test_one_district_prints_alone(nation, visit):
    page = visit(nation / "bulletin.html", fragment=LINK)
    page.evaluate("() => { window.print = () => {}; }")
    page.get_by_role("button", name="Print it").click()
    page.emulate_media(media="print")
    assert page.locator("#zone").is_visible() and not page.locator("#zones-1").is_visible()

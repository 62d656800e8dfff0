"""The demo's bulletin, in a real browser."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from gridcast.io.text import read_result_table
from gridcast.products import scales
from gridcast.products.publish import publish

ROWS = "rows => rows.map(row => [...row.cells].map((c, n) => (n ? c : c.firstChild).textContent))"


def table(page, name):
    headings, *rows = page.locator(f"#{name} tr:not(.title, .group)").evaluate_all(ROWS)
    frame = pd.DataFrame(rows, columns=[heading.replace("\xa0", " ") for heading in headings])
    return frame.set_index(headings[0]).rename({"Whole region": "all"})


def numbers(column):
    return column.str.replace("−", "-").str.strip("<>%").astype(float)


@pytest.fixture
def page(visit, demo_results):
    return visit(demo_results / "bulletin.html")


def test_the_tables_and_summary_equal_the_stored_files(page, demo_results, demo_run):
    area, skill = (read_result_table(demo_results / f"{name}.csv") for name in ("area", "skill"))
    for number, forecast in enumerate(demo_run["forecasts"], start=1):
        own = f"season == '{forecast['season']}'"
        rows = area.query(f"kind == 'forecast' and model == 'blend' and {own}")
        moderate = rows.query("category == 'moderate'").set_index("zone")
        shown = table(page, f"zones-{number}").loc[moderate.index]
        assert len(shown) == 8
        assert (numbers(shown["Expected area"]) == moderate["or_worse"].round()).all()
        for heading, name in (("Chance of drought", "chance"), ("Normal", "normal_chance")):
            assert (numbers(shown[heading]) == moderate[name].round().clip(1, 99)).all()
        assert (numbers(shown["In drought now"]) == moderate["now"].round()).all()

        seen = area.query(f"kind == 'observed' and {own} and category == 'moderate'")
        recent = seen.query("zone == 'all'").nlargest(10, "year")["or_worse"].mean()
        summary = page.locator(".lead").nth(number - 1).inner_text()
        assert f"in {moderate.loc['all', 'or_worse']:.0f}% of the area" in summary
        assert f"averaged {recent:.0f}%" in summary
        rpss = skill.query(f"model == 'blend' and {own} and lead == {forecast['lead']}")[
            "rpss"
        ].item()
        assert numbers(table(page, f"models-{number}")["Skill (RPSS)"])["Blend (issued)"] == round(
            rpss, 2
        )

    rain = read_result_table(demo_results / "conditions.csv").query("months == 3").set_index("zone")
    shown = numbers(table(page, "rain")["Rain against normal, 3 months"])[rain.index]
    assert (shown == rain["departure_percent"].round()).all()


def test_tables_sort_both_ways_under_the_whole_region(page):
    page.locator("#zones-1").get_by_role("button", name="Zone").press("Enter")
    names = table(page, "zones-1").index.tolist()
    assert names == ["all", *sorted(names[1:])]
    for falling in (True, False):
        page.locator("#rain").get_by_role("button", name="against normal, 3").click()
        values = numbers(table(page, "rain")["Rain against normal, 3 months"]).tolist()[1:]
        assert values == sorted(values, reverse=falling)


def test_a_clicked_cell_shows_the_chosen_season_and_model(page, demo_results, demo_run):
    def colours():
        return page.locator("#map [data-cell]").evaluate_all(
            "c => c.map(p => p.getAttribute('fill'))"
        )

    seen = set()
    for season, label, model in ((0, "Blend", "blend"), (1, "PCR", "pcr"), (1, "ESP", "esp")):
        page.select_option("#season", index=season)
        page.select_option("#model", label)
        box = page.locator("#map").bounding_box()
        page.locator("#map").click(position={"x": 0.4 * box["width"], "y": 0.66 * box["height"]})
        lat, lon = (float(part[:-2]) for part in page.inner_text("#cell h3").split(", "))
        assert 26 < lat < 30 and 65 < lon < 69  # eastern Balochistan
        forecast = demo_run["forecasts"][season]
        with xr.open_dataset(demo_results / forecast["file"]) as fields:
            cell = fields.sel(lat=lat, lon=lon).load()
        with xr.open_dataset(demo_results / "skill.nc") as skill:
            where = {"season": forecast["season"], "lead": forecast["lead"], "lat": lat, "lon": lon}
            rpss = skill["rpss"].sel(model=model, **where).item()
        moderate, *_, expected, shown_rpss = page.locator("#cell td").all_inner_texts()
        assert moderate == f"{cell[f'{model}_probability_moderate_or_worse'].item():.0%}"
        stored = [cell[f"{model}_expected"].item(), rpss]
        assert numbers(pd.Series([expected, shown_rpss])).tolist() == pytest.approx(
            stored, abs=0.005
        )
        seen.add(tuple(colours()))
    page.select_option("#view", "Skill of past forecasts (RPSS)")
    page.select_option("#model", "Persistence")
    assert len(seen) > 1 and tuple(colours()) not in seen
    page.locator("#map").press("ArrowUp")
    assert float(page.inner_text("#cell h3").split("°")[0]) > lat


def test_models_sort_in_their_true_order(page):
    for falling in (True, False):
        page.locator("#models-1").get_by_role("button", name="Skill (RPSS)").click()
        values = numbers(table(page, "models-1")["Skill (RPSS)"]).tolist()
        assert values == sorted(values, reverse=falling) and len(set(values)) > 2


@pytest.mark.parametrize(("view", "category"), enumerate(["moderate", "severe", "extreme"]))
def test_the_explorer_has_the_colours_of_the_static_map(
    page, demo_results, demo_run, view, category
):
    page.select_option("#season", index=1)
    page.select_option("#view", index=view)
    fills = page.locator("#map [data-cell]").evaluate_all("c => c.map(p => p.getAttribute('fill'))")
    places = page.evaluate("JSON.parse(document.getElementById('explorer-data').text).degrees")
    lat, lon = (xr.DataArray(axis) for axis in np.transpose(places))
    cells = xr.load_dataset(demo_results / demo_run["forecasts"][1]["file"]).sel(lat=lat, lon=lon)
    scale = scales.probability_scale(scales.normal_chance(cells.attrs, category))
    wanted = np.array(scale.colours)[scale.classes(cells[f"probability_{category}_or_worse"])]
    assert fills == np.where(cells["judged"], wanted, scales.NOT_JUDGED).tolist()


def test_controls_and_map_agree_after_going_back(page, demo_results):
    page.select_option("#season", index=1)
    page.goto((demo_results / "brief.html").as_uri())
    page.go_back()
    assert page.inner_text("#map-title").startswith(page.input_value("#season"))


def test_a_tap_on_a_phone_shows_its_figures(page):
    page.set_viewport_size({"width": 360, "height": 560})
    page.locator("#map").evaluate("map => map.scrollIntoView({block: 'end'})")
    page.locator("#map").click(position={"x": 140, "y": 220})
    box = page.locator("#cell table").bounding_box()
    assert box["y"] >= 0 and box["y"] + box["height"] <= 560


def test_it_says_what_it_is_in_plain_words(page):
    assert "Synthetic data" in page.inner_text(".banner")
    assert "not a current outlook" in page.locator(".notice").first.inner_text()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert "_" not in page.inner_text("main") and "RPSS" not in page.inner_text("#summary")
    page.emulate_media(media="print")
    assert page.locator("#zones-1").is_visible() and not page.locator("#explore").is_visible()


def test_a_page_that_would_be_too_large_keeps_its_main_pictures(
    demo_results, tmp_path, monkeypatch
):
    limit = (demo_results / "bulletin.html").stat().st_size - 300_000
    monkeypatch.setattr("gridcast.products.bulletin._LARGEST_PAGE", limit)
    publish(demo_results, tmp_path)
    text = (tmp_path / "bulletin.html").read_text(encoding="utf-8")
    assert len(text) < limit + 200 and "some pictures are only in the folder" in text
    assert ": chance of moderate drought" in text and ": rain" in text

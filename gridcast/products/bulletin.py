"""bulletin.html: one page that works offline, on a phone and in print."""

import datetime
import io
import mimetypes
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

from gridcast.conventions import WHOLE_REGION, month_in_words, month_label
from gridcast.errors import GridcastError
from gridcast.products import atlas, tables, words
from gridcast.products.changes import Change, change_since
from gridcast.products.explorer import explorer_data
from gridcast.products.page import TEMPLATES, Picture, data_uri, render_page
from gridcast.products.results import Outlook, Results, pick
from gridcast.products.scales import number

_LOGO_PIXELS = (900, 240)
_LARGEST_SVG_KB = 500


def write_bulletin(results: Results, path: Path, pictures: dict[str, Picture]) -> Path:
    run = results.run
    conditions = ["conditions", *(f"conditions-{name}" for name in atlas.condition_names(results))]
    seasons = [_season(results, outlook, pictures) for outlook in results.outlooks]
    limits = zip(results.categories.names[1:], results.categories.limits, strict=True)
    return render_page(
        TEMPLATES / "bulletin.html",
        path,
        title=run["bulletin"].get("title") or f"Drought outlook: {run['title']}",
        synthetic=run["synthetic"],
        **letterhead(results),
        seasons=seasons,
        all_over=all(outlook.over for outlook in results.outlooks),
        scheme=words.scheme(results),
        now=_conditions_in_words(results),
        condition_pictures=[pictures[stem] for stem in conditions if stem in pictures],
        beside_spi=run["index"] == "spei" and "spi_3" in results.conditions,
        rain=tables.conditions_table(results),
        previous=results.previous and month_in_words(results.previous.issue),
        explorer=None if results.single else explorer_data(results),
        credit="" if results.single else results.ground.credit,
        single=results.single,
        index=results.index,
        limits=[(name, number(limit, 2).rstrip("0").rstrip(".")) for name, limit in limits],
        normal=words.normal(results),
    )


def letterhead(results: Results) -> dict[str, Any]:
    """What the top and the foot of every page show."""
    run, made = results.run, datetime.date.fromisoformat(results.run["made"])
    logo = run["bulletin"].get("logo")
    return {
        "run": run,
        "organisation": run["bulletin"].get("organisation"),
        "logo": logo and _logo(results.folder / logo),
        "made": f"{made.day} {month_in_words(made.year * 12 + made.month - 1)}",
        "last_month": month_in_words(results.issue),
    }


def _logo(path: Path) -> str:
    """The logo as a data URI. A browser runs no script in an SVG file shown as an image."""
    if mimetypes.guess_type(path)[0] == "image/svg+xml":
        if path.stat().st_size > 1000 * _LARGEST_SVG_KB:
            raise GridcastError(f"The logo {path} is over {_LARGEST_SVG_KB} kB. Save it as PNG.")
        return data_uri(path.read_bytes(), "image/svg+xml")
    try:
        with Image.open(path) as image:
            image.thumbnail(_LOGO_PIXELS)
            image.convert("RGBA").save(buffer := io.BytesIO(), "png")
    except (UnidentifiedImageError, Image.DecompressionBombError) as error:
        raise GridcastError(f"The logo {path} cannot be read. Give PNG, JPEG or SVG.") from error
    return data_uri(buffer.getvalue(), "image/png")


def _season(results: Results, outlook: Outlook, pictures: dict[str, Picture]) -> dict[str, Any]:
    def shown(*parts: str) -> list[Picture]:
        stems = (f"{outlook.stem}-{part}" for part in parts)
        return [pictures[stem] for stem in stems if stem in pictures]

    chances = map(atlas.or_worse_stem, results.categories.names[1:3])
    years = [f"{year} ({number(index, 1, '+')})" for year, index in results.analogues(outlook)]
    change = change_since(results, outlook)
    return {
        "name": outlook.name,
        "over": outlook.over,
        "ends": month_label(outlook.end),
        "timing": words.timing(outlook),
        "verdict": words.verdict(results, outlook),
        "likely": words.likely(results, outlook),
        "trust": words.trust(results, outlook),
        "headline": shown(next(chances)),
        "maps": shown(*chances, "expected"),
        "table": tables.outlook_table(results, outlook, change),
        "change": change and _change_in_words(results, outlook, change),
        "change_maps": shown("change"),
        "record": shown("history", "hindcast", "models", "reliability_roc", "skill_by_lead"),
        "models": tables.models_table(results, outlook),
        "coverage": _coverage_in_words(results, outlook),
        "drivers": shown("selection", "skill", "predictors"),
        "analogues": years and words.listed(years),
        "flags": results.run["flags"].get(outlook.season.name, {}),
    }


def _conditions_in_words(results: Results) -> str:
    table = results.table("conditions.csv")
    if table.empty:
        return ""
    rows = pick(table, zone=WHOLE_REGION).dropna(subset="departure_percent")
    if rows.empty:
        return ""
    row = rows.loc[rows["months"].idxmax()]
    departure, months = row["departure_percent"], int(row["months"])
    side = f"{abs(departure):.0f}% {'above' if departure > 0 else 'below'} normal"
    text = (
        f"Rain in the {f'{months} months to' if months > 1 else 'month of'} "
        f"{month_in_words(results.issue)} was {side if abs(departure) >= 0.5 else 'normal'}."
    )
    if not results.single and row["drought_percent"] >= 0:
        text += (
            f" By {results.index}-{months}, {words.event(words.isolated(results.drought))} then "
            f"covered {words.percent(row['drought_percent'])} of the {results.whole}."
        )
    return text


def _change_in_words(results: Results, outlook: Outlook, change: Change) -> str:
    now = results.expected_area(outlook)["or_worse"]
    what = "chance of" if results.single else f"expected share of the {results.whole} in"
    before, after = change.before.get(WHOLE_REGION, float("nan")), now[WHOLE_REGION]
    moved = f"{'rose' if after > before else 'fell'} from {words.percent(before)} to"
    moved = "stayed at" if words.percent(before) == words.percent(after) else moved
    event = words.event(words.isolated(results.drought))
    text = f"the {what} {event} {moved} {words.percent(after)}."
    shifts = (now - change.before).drop(WHOLE_REGION).dropna()
    if len(shifts) > 1 and shifts.abs().max() >= 1:
        zone = str(shifts.abs().idxmax())
        text += (
            f" It moved most in {words.isolated(zone)}, by {number(shifts[zone], 0, '+')} points."
        )
    return text


def _coverage_in_words(results: Results, outlook: Outlook) -> str:
    table = results.table("area_skill.csv")
    if table.empty or results.single:
        return ""
    rows = pick(table, zone=WHOLE_REGION, season=outlook.season.name, lead=outlook.lead)
    rows = pick(rows, model=results.headline, category=results.drought).dropna(subset="coverage")
    return "".join(
        f"In {row.years} hindcasts, the 80% range held the observed share "
        f"{100 * row.coverage:.0f}% of the time."
        for row in rows.itertuples()
    )

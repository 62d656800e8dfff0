"""bulletin.html and brief.html: single files that work offline, on a phone and in print."""

import datetime
import io
import mimetypes
import textwrap
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup
from PIL import Image, UnidentifiedImageError

from gridcast.conventions import month_in_words, month_label
from gridcast.errors import GridcastError
from gridcast.products import advice, atlas, tables, words
from gridcast.products.explorer import explorer_data
from gridcast.products.finder import finder_data
from gridcast.products.page import Picture, data_uri, render_page
from gridcast.products.scales import number
from gridcast.products.view import View
from gridcast.results import File

_LOGO_PIXELS = (900, 240)
_LARGEST_SVG_KB = 500
_LARGEST_PAGE = 4_900_000  # bytes, to go by e-mail
_UNTITLED = "Drought outlook"

# What two pages hold.
_BRIEF_OUTLOOKS, _BRIEF_ROWS = 3, 15
_BRIEF_LINES, _LETTERS_A_LINE = 9, 100


def write_pages(results: View, folder: Path, pictures: dict[str, Picture]) -> list[Path]:
    run, commentary = results.facts, results.facts["bulletin"].get("commentary") or ""
    facts = [tables.ZoneFacts(results, outlook) for outlook in results.outlooks]
    seasons = [_season(results, own, pictures) for own in facts]
    shared: dict[str, Any] = letterhead(results, _UNTITLED) | {
        "all_over": all(outlook.over for outlook in results.outlooks),
        "meaning": words.meaning(results),
        "now": advice.conditions(results),
        "trigger_rule": advice.trigger_rule(results),
        "previous": results.previous and month_in_words(results.previous.issue),
        "credit": "" if results.single else results.ground.credit,
        "part": results.part,
        "has_zones": not results.single and len(results.zone_names) > 1,
    }
    shared["title"] = run["bulletin"].get("title") or shared["title"]
    conditions = ["conditions", *(f"conditions-{name}" for name in atlas.condition_names(results))]
    limits = zip(results.categories.names[1:], results.categories.limits, strict=True)
    page = partial(
        render_page,
        "bulletin.html",
        folder / File.BULLETIN,
        **shared,
        seasons=seasons,
        commentary=_from_markdown(commentary),
        scheme=words.scheme(results),
        condition_pictures=[pictures[stem] for stem in conditions if stem in pictures],
        beside_spi=run["index"] == "spei" and "spi_6" in results.conditions,
        rain=tables.conditions_table(results),
        finder=finder_data(results, facts),
        explorer=None if results.single else explorer_data(results),
        index=results.index,
        limits=[(name, number(limit, 2).rstrip("0").rstrip(".")) for name, limit in limits],
        label=results.predictor_label,
    )
    bulletin = page(abridged=False)
    if (excess := bulletin.stat().st_size - _LARGEST_PAGE) > 0:
        _shed_pictures(seasons, excess)
        page(abridged=True)
    few = facts[:_BRIEF_OUTLOOKS]
    brief = render_page(
        "brief.html",
        folder / File.BRIEF,
        **shared,
        seasons=seasons[: len(few)],
        others=len(facts) - len(few),
        watch=[own.watch_table(_BRIEF_ROWS // len(few)) for own in few],
        commentary=_from_markdown(_opening(commentary)),
    )
    return [bulletin, brief]


def _shed_pictures(seasons: list[dict[str, Any]], excess: int) -> None:
    """Leave out the pictures that matter least, from the farthest outlook first."""
    for part, season in product(("drivers", "record", "maps"), seasons[::-1]):
        while season[part] and excess > 0:
            excess -= len(season[part].pop().uri)


def _from_markdown(text: str) -> Markup:
    """HTML in it stays text, and its headings come below the page's own."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")
    tokens = parser.parse(text)
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _opening(text: str) -> str:
    """As much of the commentary as the brief has room for."""
    kept, room = [], float(_BRIEF_LINES)
    for line in text.strip().splitlines():
        needed = -(-len(line) // _LETTERS_A_LINE) + line.startswith("#") or 0.4
        if needed > room:
            kept.append(textwrap.shorten(line, int(room * _LETTERS_A_LINE) + 1, placeholder="…"))
            return "\n".join([*kept, "", "*Continued in the full bulletin.*"])
        kept.append(line)
        room -= needed
    return "\n".join(kept)


def letterhead(results: View, kind: str) -> dict[str, Any]:
    """What the top and the foot of every page show."""
    run, made = results.facts, datetime.date.fromisoformat(results.facts["made"])
    logo = run["bulletin"].get("logo")
    return {
        "run": run,
        "title": kind if run["title"] == _UNTITLED else f"{kind}: {run['title']}",
        "synthetic": run["synthetic"],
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


def _season(results: View, facts: tables.ZoneFacts, pictures: dict[str, Picture]) -> dict[str, Any]:
    outlook, change = facts.outlook, facts.change
    prefix = f"{outlook.stem}-"
    own = {
        stem.removeprefix(prefix): one for stem, one in pictures.items() if stem.startswith(prefix)
    }

    def take(*parts: str) -> list[Picture]:
        return [own.pop(part) for part in parts if part in own]

    chances = map(atlas.or_worse_stem, results.categories.names[1:3])
    years = [f"{year} ({number(index, 1, '+')})" for year, index in results.analogues(outlook)]
    return {
        "name": outlook.name,
        "over": outlook.over,
        "ends": month_label(outlook.end),
        "timing": words.timing(outlook),
        "verdict": words.verdict(results, outlook),
        "likely": words.likely(results, outlook),
        "rain": advice.rain(results, outlook),
        "exposure": advice.exposure(results, outlook),
        "triggers": advice.triggers(results, outlook),
        "change": change and advice.change(results, outlook, change),
        "trust": words.trust(results, outlook),
        "short_trust": words.trust(results, outlook, whence=False),
        "table": facts.table(),
        "models": tables.models_table(results, outlook),
        "checks": advice.checks(results, outlook),
        "analogues": years and words.listed(years),
        "flags": results.facts["flags"].get(outlook.season.name, {}),
        "headline": take(next(chances)),
        "terciles": take("terciles"),
        "maps": take(*chances, "change", "history"),
        "record": take("skill", "hindcast", "expected"),
        "drivers": [own[part] for part in sorted(own, reverse=True) if part != "composites"],
    }

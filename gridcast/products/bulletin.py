"""bulletin.html: one page that works offline, on a phone and in print, with an interactive map."""

import base64
import datetime
import io
import mimetypes
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import xarray as xr
from PIL import Image, UnidentifiedImageError

from gridcast.conventions import WHOLE_REGION, Array, month_in_words, month_label, variable_name
from gridcast.errors import GridcastError
from gridcast.products import atlas, painting, scales, style, tables, words
from gridcast.products.ground import Ground, rings
from gridcast.products.page import TEMPLATES, Picture, data_uri, render_page
from gridcast.products.scales import number
from gridcast.products.view import Change, Outlook, View, change_since
from gridcast.results import File, pick

_LOGO_PIXELS = (900, 240)
_LARGEST_SVG_KB = 500

WIDTH = 1000
MISSING = -32768
_MOST_NUMBERS = 500_000  # about 1.3 MB of the page
_MOST_CELLS = 6000
_MOST_POINTS = 20_000  # of one outline


def write_bulletin(results: View, path: Path, pictures: dict[str, Picture]) -> Path:
    run = results.facts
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


def letterhead(results: View) -> dict[str, Any]:
    """What the top and the foot of every page show."""
    run, made = results.facts, datetime.date.fromisoformat(results.facts["made"])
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


def _season(results: View, outlook: Outlook, pictures: dict[str, Picture]) -> dict[str, Any]:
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
        "flags": results.facts["flags"].get(outlook.season.name, {}),
    }


def _conditions_in_words(results: View) -> str:
    table = results.table(File.CONDITIONS_TABLE, optional=True)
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


def _change_in_words(results: View, outlook: Outlook, change: Change) -> str:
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


def _coverage_in_words(results: View, outlook: Outlook) -> str:
    table = results.table(File.AREA_SKILL, optional=True)
    if table.empty or results.single:
        return ""
    rows = pick(table, zone=WHOLE_REGION, season=outlook.season.name, lead=outlook.lead)
    rows = pick(rows, model=results.headline, category=results.drought).dropna(subset="coverage")
    return "".join(
        f"In {row.years} hindcasts, the 80% range held the observed share "
        f"{100 * row.coverage:.0f}% of the time."
        for row in rows.itertuples()
    )


def explorer_data(results: View) -> dict[str, Any]:
    """Each cell's shape and figures. A large grid is thinned evenly, and the page says so."""
    ground, categories = results.ground, results.categories
    models = sorted(results.facts["models"], key=lambda model: model != results.headline)
    per_cell = len(results.outlooks) * len(models) * (len(categories.limits) + 3)
    chosen, step = _chosen_cells(ground, min(_MOST_CELLS, _MOST_NUMBERS // per_cell))
    return {
        "missing": MISSING,
        "step": step,
        "cells": len(chosen),
        "colours": {"none": scales.NO_DATA, "unjudged": scales.NOT_JUDGED},
        "models": [style.model_label(model) for model in models],
        "outlooks": [_figures(results, outlook, models, chosen) for outlook in results.outlooks],
        **_geometry(ground, chosen, step),
    }


def _views(results: View, outlook: Outlook) -> list[dict[str, Any]]:
    """What can be mapped, each with its key."""
    chances = [
        (words.event(name), scales.probability_scale(results.normal(outlook, name)))
        for name in results.categories.names[1:]
    ]
    views = [(f"Chance of {name}", "chance", scale) for name, scale in chances] + [
        (f"Expected {results.index}", "number", scales.index_scale(results.categories, fine=True)),
        ("Skill of past forecasts (RPSS)", "number", scales.skill_scale()),
    ]
    return [
        {
            "name": name,
            "kind": kind,
            "edges": [round(100 * edge, 6) for edge in scale.edges],
            "colours": scale.colours,
            "ticks": scale.tick_labels,
            "normal": scale.normal and scales.chance(scale.normal),
        }
        for name, kind, scale in views
    ]


def _chosen_cells(ground: Ground, most: int) -> tuple[Array, int]:
    valid = np.isfinite(ground.flat(ground.like))
    if ground.kind != "grid":
        step = -(-valid.size // most)
        return np.arange(valid.size)[::step], step
    numbers = ground.on_grid(np.arange(valid.size))
    step = max(int(np.sqrt(valid.sum() / most)), 1)
    while valid[numbers[::step, ::step]].sum() > most:
        step += 1
    chosen = numbers[::step, ::step].ravel()
    return chosen[valid[chosen]], step


def _figures(results: View, outlook: Outlook, models: list[str], chosen: Array) -> dict[str, Any]:
    """Hundredths as 16-bit integers: by model, then each view and whether skill is shown."""

    def hundredths(field: xr.DataArray) -> Array:
        values = np.rint(100 * results.ground.flat(field)[chosen].astype(float))
        return np.where(np.isnan(values), MISSING, values.clip(-32000, 32000)).astype("<i2")

    skill = results.skill_maps[["rpss", "significant"]].sel(
        season=outlook.season.name, lead=outlook.lead
    )
    rows: list[Array] = []
    for model in models:
        fields = [results.chance(outlook, name, model) for name in results.categories.names[1:]]
        fields.append(outlook.fields[f"{variable_name(model)}_expected"])
        fields += [skill[name].sel(model=model) for name in ("rpss", "significant")]
        rows += map(hundredths, fields)
    rows.append(hundredths(outlook.fields["judged"]))
    return {
        "name": outlook.name + " (over)" * outlook.over,
        "views": _views(results, outlook),
        "figures": base64.b64encode(np.concatenate(rows).tobytes()).decode(),
    }


def _geometry(ground: Ground, chosen: Array, step: int) -> dict[str, Any]:
    """Paths in the SVG's own units, and a name for each cell."""
    if ground.kind == "list":
        return {"kind": "list", "names": [ground.names[cell] for cell in chosen]}
    west, east, south, north = ground.extent
    height = round(WIDTH * ground.aspect)

    def placed(lon: Array, lat: Array) -> Array:
        across, down = (lon - west) / (east - west), (north - lat) / (north - south)
        return np.column_stack([WIDTH * across, height * down]).round(1)

    def path(shapes: Array, most: int = _MOST_POINTS) -> str:
        tolerance = (east - west) / WIDTH / 2
        while shapely.get_num_coordinates(shapes).sum() > most:
            shapes, tolerance = (
                shapely.simplify(shapes, tolerance, preserve_topology=False),
                2 * tolerance,
            )
        points, starts = rings(shapes)
        pairs = zip(placed(*points.T).tolist(), starts, strict=True)
        return "".join(f"{'M' if start else ' '}{x:g} {y:g}" for (x, y), start in pairs)

    drawn: dict[str, Any] = {
        "kind": ground.kind,
        "height": height,
        "land": path(ground.land),
        "borders": not ground.own_borders,
        "outline": path(ground.outline),
        "region": "" if ground.region is ground.outline else path(ground.region),
        "zones": path(ground.zone_shapes),
        "sea": painting.SEA,
        "earth": scales.NO_DATA if ground.kind == "grid" and not ground.boundary else painting.LAND,
    }
    if ground.kind != "grid":
        drawn["names"] = [ground.names[cell] for cell in chosen]
    if ground.kind == "zones":
        shapes = ground.zone_shapes[np.array(ground.zone_of_place)[chosen]]
        share = max(2 * _MOST_POINTS // len(shapes), 12)
        return drawn | {"paths": [path(np.array([shape]), share) for shape in shapes]}
    lon, lat = (axis[chosen] for axis in ground.points)
    if ground.kind == "points":
        return drawn | {"points": placed(lon, lat).tolist()}
    rows, columns = np.divmod(chosen, ground.lon.order.size)
    rows, columns = np.argsort(ground.lat.order)[rows], np.argsort(ground.lon.order)[columns]
    x, y = ground.lon.edges, ground.lat.edges
    corner = placed(x[columns], y.take(rows + step, mode="clip"))
    opposite = placed(x.take(columns + step, mode="clip"), y[rows])
    return drawn | {
        "boxes": np.column_stack([corner, opposite]).tolist(),
        "degrees": np.column_stack([lat, 180 - (180 - lon) % 360]).round(3).tolist(),
    }

"""The bulletin's tables. Each figure is read from a stored file, and only rounded here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridcast.conventions import WHOLE_REGION, month_in_words
from gridcast.products import scales, style, words
from gridcast.products.scales import number
from gridcast.products.view import Change, Outlook, View
from gridcast.results import File, pick

MOST_ROWS = 600


@dataclass(frozen=True)
class Cell:
    text: str
    value: str = ""
    colour: str = ""


@dataclass(frozen=True)
class PageTable:
    """Named rows of cells. The row named `total` stays on top when the rest are sorted."""

    caption: str
    headings: list[str]
    rows: Sequence[tuple[str, Sequence[Cell]]]
    total: bool = False


Columns = dict[str, list[Cell]]


def cells(
    values: Any, written: Callable[[float], str], scale: scales.Scale | None = None
) -> list[Cell]:
    """One column. A `scale` of probability adds the map's colour to each percentage."""
    numbers = np.asarray(values, dtype=float)
    classes = scale.classes(numbers / 100) if scale else np.full(numbers.size, -1)
    return [
        Cell(
            written(value),
            f"{value:.6g}" if np.isfinite(value) else "",
            scale.colours[step] if scale and step >= 0 else "",
        )
        for value, step in zip(numbers, classes, strict=True)
    ]


def ranges(low: Any, high: Any) -> list[Cell]:
    """A column of ranges in percent, which sorts by the upper end."""
    return [
        Cell(words.span(bottom, top), f"{top:.6g}" if np.isfinite(top) else "")
        for bottom, top in zip(np.asarray(low, float), np.asarray(high, float), strict=True)
    ]


def by_zone(results: View, caption: str, zones: Sequence[str], columns: Columns) -> PageTable:
    kind = "Place" if results.places_are_zones else "Zone"
    names = ["Whole region" if zone == WHOLE_REGION else zone for zone in zones]
    if results.single:
        names = [results.ground.names[0] or names[0]]
    if len(results.zone_names) > len(zones) == MOST_ROWS + 1:
        caption += f" Only {MOST_ROWS} rows are shown; the CSV files hold them all."
    columns = {name: column for name, column in columns.items() if any(c.value for c in column)}
    rows = list(zip(names, zip(*columns.values(), strict=True), strict=False))
    return PageTable(caption, [kind, *columns], rows, total=len(zones) > 1)


def ranked(results: View, values: pd.Series) -> list[str]:
    """The whole region, then the zones from the largest value down."""
    others = values.drop(WHOLE_REGION, errors="ignore").sort_values(ascending=False, kind="stable")
    return [WHOLE_REGION, *([] if results.single else others.index[:MOST_ROWS])]


def outlook_table(results: View, outlook: Outlook, change: Change | None) -> PageTable:
    area = results.expected_area(outlook)
    area = area.reindex(zones := ranked(results, area["or_worse"]))
    normal = results.normal(outlook)
    scale, drought = scales.probability_scale(normal), words.isolated(results.drought)
    recent = results.recent_area(outlook.season)
    columns: Columns
    if results.places_are_zones:
        caption = f"The chance of drought in {outlook.name}, against a normal "
        caption += f"{scales.chance(normal)} for {drought} or worse."
        written: Callable[[float], str] = lambda value: scales.chance(value / 100)  # noqa: E731
        columns = {f"Chance, {drought} or worse": cells(area["or_worse"], written, scale)}
    else:
        caption = (
            f"{words.capital(words.event(drought))} in {outlook.name}, as a share of each zone's "
            f"{results.whole}. The expected figure is also the zone's average chance. "
            "Four seasons in five should fall inside the range."
        )
        written = words.percent
        columns = {
            _expected(results): cells(area["or_worse"], written, scale),
            "80% range": ranges(area["low"], area["high"]),
            "Chance in its cells": ranges(*_chance_range(results, outlook, zones)),
        }
    for worse in results.categories.names[2:3]:
        values = results.expected_area(outlook, worse)["or_worse"].reindex(zones)
        columns[f"{words.capital(words.isolated(worse))} or worse"] = cells(values, written)
    columns[f"Last {len(recent)} seasons"] = cells(recent.mean().reindex(zones), words.percent)
    caption += " The last seasons' figure is their observed average." * bool(len(recent))
    if change:
        heading = f"Points since {month_in_words(change.since)}"
        difference = area["or_worse"] - change.before.reindex(zones)
        columns[heading] = cells(difference, lambda value: number(value, 0, "+"))
    if not results.places_are_zones:
        if len(record := results.table(File.AREA_SKILL, optional=True)):
            record = pick(record, season=outlook.season.name, lead=outlook.lead)
            record = pick(record, model=results.headline, category=results.drought)
            values = record.set_index("zone")["correlation"].reindex(zones)
            columns["Hindcast correlation"] = cells(values, lambda value: number(value, 2))
        if (area["unjudged_percent"] >= 0.5).any():
            columns["Not judged"] = cells(area["unjudged_percent"], words.percent)
    return by_zone(results, caption, zones, columns)


def conditions_table(results: View) -> PageTable | None:
    table = results.table(File.CONDITIONS_TABLE, optional=True)
    if table.empty or table["rain_mm"].isna().all():
        return None
    windows = {int(months): rows.set_index("zone") for months, rows in table.groupby("months")}
    longest = windows[max(windows)]
    zones, columns = ranked(results, -longest["departure_percent"]), {}
    for months, rows in windows.items():
        name, rows = f"{months}\N{NO-BREAK SPACE}month{'s' * (months > 1)}", rows.reindex(zones)
        columns[f"Rain, {name}, mm"] = cells(rows["rain_mm"], _millimetres)
        columns[f"Departure, {name}"] = cells(rows["departure_percent"], _departure)
    if not results.places_are_zones:
        share = longest["drought_percent"].reindex(zones)
        columns[f"In drought, {results.index}-{max(windows)}"] = cells(share, words.percent)
    first, last = results.facts["calibration"]
    caption = (
        f"Rain up to the end of {month_in_words(results.issue)}, and its departure from the "
        f"{first}\N{EN DASH}{last} mean. Where little rain is usual, a shower is a large departure."
    )
    return by_zone(results, caption, zones, columns)


def models_table(results: View, outlook: Outlook) -> PageTable:
    scores = results.scores(outlook)
    order = sorted(scores.index, key=lambda m: (m != results.headline, m in style.BASELINES))
    scores = scores.loc[order]
    rows = pick(results.forecast_rows(outlook), zone=WHOLE_REGION, category=results.drought)
    said = rows.set_index("model")["or_worse"].reindex(order)
    columns = {
        "Chance" if results.single else _expected(results): cells(said, words.percent),
        "Skill (RPSS)": cells(scores["rpss"], _score),
        "95% interval": [
            Cell(f"{_score(low)} to {_score(high)}", f"{low:.6g}")
            for low, high in zip(scores["rpss_low"], scores["rpss_high"], strict=True)
        ],
        "Skill shown": [Cell(*["yes" if shown else "no"] * 2) for shown in scores["skill_shown"]],
        "Against ESP": cells(scores["rpss_esp"], _score),
        "Against ESP with trend": cells(scores["rpss_trend"], _score),
        "ROC area": cells(scores["roc_area"], _score),
    }
    names = [style.model_label(m) + " (baseline)" * (m in style.BASELINES) for m in order]
    caption = f"What each model says of {outlook.name}, and its record at this lead."
    body = list(zip(names, zip(*columns.values(), strict=True), strict=True))
    return PageTable(caption, ["Model", *columns], body, total=results.headline in order)


def _chance_range(results: View, outlook: Outlook, zones: list[str]) -> tuple[Any, Any]:
    """The lowest and highest chance, in percent, among the judged cells that touch each zone."""
    field = results.chance(outlook).where(outlook.fields["judged"] == 1)
    values, weights = 100 * results.ground.flat(field).astype(float), results.weights
    touching = np.split(weights.matrix.indices, weights.matrix.indptr[1:-1])
    inside = dict(zip(weights.names, touching, strict=True))
    found = [values[inside.get(zone, [])] for zone in zones]
    low, high = ([end.reduce(v, initial=np.nan) for v in found] for end in (np.fmin, np.fmax))
    return low, high


def _expected(results: View) -> str:
    return "Expected area" if results.whole == "area" else "Expected share"


def _score(value: float) -> str:
    return number(value, 2)


def _millimetres(value: float) -> str:
    return number(value, int(value < 9.95))


def _departure(value: float) -> str:
    return number(value, 0, "+") + "%" * bool(np.isfinite(value))

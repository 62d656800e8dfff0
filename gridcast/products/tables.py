"""The bulletin's tables. Each figure is read from a stored file, and only rounded here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridcast.conventions import WHOLE_REGION, month_in_words
from gridcast.products import advice, scales, style, words
from gridcast.products.scales import number
from gridcast.products.view import Outlook, View, change_since
from gridcast.results import File, pick

MOST_ROWS = 600


class Cell(NamedTuple):
    text: str
    value: str = ""
    """What it sorts by. A cell without one is blank."""
    colour: str = ""


class Row(NamedTuple):
    name: str
    cells: Sequence[Cell]
    group: str = ""
    link: str = ""


@dataclass(frozen=True)
class PageTable:
    """Its `title` heads each printed page. With `total`, the first row stays on top when sorted."""

    title: str
    caption: str
    headings: list[str]
    rows: Sequence[Row]
    total: bool = False


Columns = dict[str, list[Cell]]
_BLANK = Cell(number(np.nan))


def cells(values: Any, written: Callable[[float], str]) -> list[Cell]:
    numbers = np.asarray(values, dtype=float).tolist()
    cell = cache(lambda value: Cell(written(value), f"{value:.6g}"))
    return [_BLANK if math.isnan(value) else cell(value) for value in numbers]


def ranges(low: Any, high: Any, written: Callable[..., str] = words.span) -> list[Cell]:
    """A column that sorts by the upper end."""
    return [
        Cell(written(bottom, top), f"{top:.6g}") if np.isfinite(top) else _BLANK
        for bottom, top in zip(np.asarray(low, float), np.asarray(high, float), strict=True)
    ]


def named(numbers: Any, texts: Sequence[str]) -> list[Cell]:
    return cells(numbers, lambda value: texts[int(value)])


def zone_label(results: View, zone: str) -> str:
    whole = results.ground.names[0] if results.single else ""
    return (whole or "Whole region") if zone == WHOLE_REGION else zone


def filled(columns: Columns) -> Columns:
    return {name: column for name, column in columns.items() if any(c.value for c in column)}


def by_zone(
    results: View, title: str, caption: str, zones: Sequence[str], columns: Columns
) -> PageTable:
    """The rows of `zones`, from columns that hold all of `zone_names`. Groups stay together."""
    if len(results.zone_names) > len(zones) == MOST_ROWS + 1:
        caption += f" Only {MOST_ROWS} rows are shown; the CSV files hold them all."
    columns, position = filled(columns), {name: n for n, name in enumerate(results.zone_names)}
    rows = [
        Row(
            zone_label(results, zone),
            [column[position[zone]] for column in columns.values()],
            results.groups.get(zone, "Others" * bool(results.groups and zone != WHOLE_REGION)),
            zone,
        )
        for zone in zones
    ]
    total = zones[0] == WHOLE_REGION and len(zones) > 1
    if total:
        groups = list(dict.fromkeys(row.group for row in rows))
        rows.sort(key=lambda row: groups.index(row.group))
    return PageTable(title, caption, [results.part.title(), *columns], rows, total)


def ranked(results: View, values: pd.Series, most: int = MOST_ROWS) -> list[str]:
    """The whole region, then the zones from the largest value down."""
    others = values.drop(WHOLE_REGION, errors="ignore").sort_values(ascending=False, kind="stable")
    return [WHOLE_REGION, *([] if results.single else others.index[:most])]


class ZoneFacts:
    """All that is said of each zone in one outlook. `main` heads the tables; a zone's own view
    adds `more`."""

    def __init__(self, results: View, outlook: Outlook) -> None:
        self.results, self.outlook = results, outlook
        self.zones, self.change = results.zones(outlook), change_since(results, outlook)
        self.triggers = results.by_zone(File.TRIGGERS, outlook)
        self.main: Columns = {}
        self.more: Columns = {}
        self._add_chances()
        if self.triggers is not None:
            self._add_triggers(self.triggers)
        for layer, rows in results.exposure(outlook).items():
            heading = f"{words.capital(advice.layer_name(layer, rows))} exposed"
            place = self.more if any(name.endswith(" exposed") for name in self.main) else self.main
            place[heading] = cells(rows["expected"], words.count)
            self.more[f"{heading}, likely range"] = ranges(rows["low"], rows["high"], words.counts)
        self._add_areas()
        if outlook.has_rain:
            self._add_rain()

    def table(self) -> PageTable:
        zones = ranked(self.results, self.zones["headline"])
        title = f"{self.outlook.name}: {words.window(self.outlook)}"
        caption = advice.zone_chance(self.results)
        return by_zone(self.results, title, caption, zones, self.main | self._short_areas)

    def watch_table(self, most: int) -> PageTable | None:
        """The zones whose trigger is met with skill, then those most at risk above normal."""
        zones, urgent = self.zones.drop(WHOLE_REGION), False
        if self.triggers is not None:
            urgent = self.triggers[["act", "skill_shown"]].eq(True).all(axis=1)[zones.index]
        urgency = (zones["headline"] + 100 * urgent)[(zones["lean"] > scales.NORMAL_LEAN) | urgent]
        if not (names := ranked(self.results, urgency, most)[1:]):
            return None
        title = self.outlook.name + f": the first {most} of {len(urgency)}" * (len(urgency) > most)
        return by_zone(self.results, title, advice.zone_chance(self.results), names, self.main)

    def _add_chances(self) -> None:
        results, zones = self.results, self.zones
        is_chance = results.has_zone_chances or results.places_are_zones
        headline = cells(zones["headline"], _chance if is_chance else words.percent)
        self.main["Chance of drought" if is_chance else _expected(results)] = [
            cell._replace(colour=scales.LEAN_COLOURS[lean]) if lean >= 0 else cell
            for cell, lean in zip(headline, zones["lean"], strict=True)
        ]
        self.main["Normal"] = cells(zones["normal"], _chance)
        if self.change:
            points = zones["headline"].round() - self.change.before["chance"].round()
            heading = f"Points since {month_in_words(self.change.since)}"
            self.main[heading] = cells(points, lambda value: number(value, 0, "+"))
        skill = results.by_zone(File.ZONE_SKILL, self.outlook)  # of the trigger's event
        if skill is not None and results.trigger_category == results.drought:
            self.main["Skill shown"] = named(skill["skill_shown"], ("no", "yes"))

    def _add_triggers(self, rows: pd.DataFrame) -> None:
        state = 2 * rows["act"].astype(float) + rows["skill_shown"].astype(float)
        self.main["Trigger"] = named(state, ("not met*", "not met", "met*", "MET"))
        self.more["Trigger's chance now"] = cells(rows["chance"], _chance)
        self.more["It is met from"] = cells(rows["threshold"], _chance)
        self.more["Its record"] = [
            Cell(text := f"{advice.tally(row)}: {row.verdict}", text) if row.years > 0 else _BLANK
            for row in rows.itertuples()
        ]
        self.more["Its saving, as a share of a perfect forecast's"] = cells(
            100 * rows["value"], words.percent
        )

    def _add_areas(self) -> None:
        results, zones, short = self.results, self.zones, {}
        written = _chance if results.places_are_zones else words.percent
        if results.has_zone_chances:
            short[_expected(results)] = cells(zones["or_worse"], written)
        if not results.places_are_zones:
            heading = f"{results.whole.capitalize()} in drought, likely range"
            self.more[heading] = ranges(zones["low"], zones["high"])
        for worse in results.categories.names[2:3]:
            values = results.expected_area(self.outlook, worse)["or_worse"].reindex(zones.index)
            heading = "Chance of" if results.places_are_zones else f"{_expected(results)} in"
            self.more[f"{heading} {words.event(words.isolated(worse))}"] = cells(values, written)
        if "now" in zones:
            now = short["In drought now"] = cells(zones["now"], words.percent)
            if results.places_are_zones:
                first = 0 if results.single else 1  # of several places, the whole has a share
                now[first:] = named(zones["now"][first:] / 100, ("no", "yes"))
            short["Chance that it ends"] = cells(zones["recovery"], _chance)
        if not results.places_are_zones and (zones["unjudged_percent"] >= 0.5).any():
            short["Not judged"] = cells(zones["unjudged_percent"], written)
        self._short_areas: Columns = short
        self.more = short | self.more

    def _add_rain(self) -> None:
        def mean(name: str) -> pd.Series:
            return self.results.zone_means(self.outlook.fields[f"rain_{name}"])

        for name in ("below", "near", "above"):
            self.more[f"Chance of {name}-normal rain"] = cells(100 * mean(name), _chance)
        self.more["Middle forecast of rain, mm"] = cells(mean("quantile_50"), _millimetres)
        self.more["Normal rain, mm"] = cells(mean("normal"), _millimetres)
        self.more["Rain still needed to avoid drought, mm"] = cells(mean("needed"), _millimetres)
        self.more["Chance of getting it"] = cells(100 * mean("needed_chance"), _chance)


def conditions_columns(results: View) -> Columns:
    """Rain over up to three windows, and the longest one's drought and rank."""
    table = results.table(File.CONDITIONS_TABLE, optional=True)
    if table.empty or table["rain_mm"].isna().all():
        return {}
    lengths, columns = sorted(table["months"].unique()), {}
    for length in sorted({*lengths[:1], *lengths[-1:], *{3, 6}.intersection(lengths)}):
        rows = pick(table, months=length).set_index("zone").reindex(results.zone_names)
        name = words.months(length).replace(" ", "\N{NO-BREAK SPACE}")
        if length in lengths[-1:]:
            columns[f"Rain, {name}, mm"] = cells(rows["rain_mm"], _millimetres)
        columns[f"Rain against normal, {name}"] = cells(rows["departure_percent"], _departure)
    if not results.places_are_zones:
        columns[f"In drought, {name}"] = cells(rows["drought_percent"], words.percent)
    if "rank" in rows:
        columns[f"Rank, {name} (1 is the driest)"] = ranges(
            rows["years"], rows["rank"], lambda years, rank: f"{rank:.0f} of {years:.0f}"
        )
    return columns


def conditions_table(results: View) -> PageTable | None:
    if not (columns := conditions_columns(results)):
        return None
    longest = [column for name, column in columns.items() if "against" in name][-1]
    deficit = pd.Series([-float(cell.value or "nan") for cell in longest], results.zone_names)
    first, last = results.facts["calibration"]
    caption = (
        f"Normal is the {first}\N{EN DASH}{last} mean. Where little rain is usual, a shower is a "
        "large departure from it."
    )
    title = f"Rain to the end of {month_in_words(results.issue)}"
    return by_zone(results, title, caption, ranked(results, deficit), columns)


def models_table(results: View, outlook: Outlook) -> PageTable:
    scores = results.scores(outlook).sort_values("rpss", ascending=False, kind="stable")
    rows = pick(results.regional_rows(outlook), kind="forecast", category=results.drought)
    said = rows.set_index("model")["or_worse"].reindex(scores.index)
    columns = {
        "Chance" if results.single else _expected(results): cells(said, words.percent),
        "Skill (RPSS)": cells(scores["rpss"], _score),
        "95% interval": ranges(
            scores["rpss_low"], scores["rpss_high"], lambda *ends: " to ".join(map(_score, ends))
        ),
        "Skill shown": named(scores["skill_shown"], ("no", "yes")),
        "Against ESP": cells(scores["rpss_esp"], _score),
        "Against ESP with trend": cells(scores["rpss_trend"], _score),
        "ROC area": cells(scores["roc_area"], _score),
    }
    roles = dict.fromkeys(style.BASELINES, " (baseline)") | {results.headline: " (issued)"}
    names = [style.model_label(model) + roles.get(model, "") for model in scores.index]
    body = list(map(Row, names, zip(*columns.values(), strict=True)))
    title = f"{outlook.name}: each model, {words.months(outlook.lead)} before the season's end"
    return PageTable(title, "", ["Model", *columns], body)


def _chance(percentage: float) -> str:
    return scales.chance(percentage / 100)


def _expected(results: View) -> str:
    return "Expected area" if results.whole == "area" else "Expected share"


def _score(value: float) -> str:
    return number(value, 2)


def _millimetres(value: float) -> str:
    return number(value, int(value < 9.95))


def _departure(value: float) -> str:
    return number(value, 0, "+") + "%"

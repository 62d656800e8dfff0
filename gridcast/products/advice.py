"""Sentences on what a reader may act on: rain, exposure, triggers, and what has changed."""

from typing import Any

import numpy as np
import pandas as pd

from gridcast.conventions import WHOLE_REGION, month_in_words
from gridcast.products import words
from gridcast.products.maps import tercile_layer
from gridcast.products.scales import chance, number
from gridcast.products.view import Change, Outlook, View
from gridcast.products.words import count, isolated, percent
from gridcast.results import File, pick

_MOST_LAYERS = 3


def conditions(results: View) -> str:
    """The rain of the last six months, or of the window nearest to that."""
    table = results.table(File.CONDITIONS_TABLE, optional=True)
    if table.empty:
        return ""
    rows = pick(table, zone=WHOLE_REGION).dropna(subset="departure_percent")
    if rows.empty:
        return ""
    row = rows.loc[(rows["months"] - 6).abs().idxmin()]
    departure, window = row["departure_percent"], words.months(int(row["months"]))
    side = f"{abs(departure):.0f}% {'above' if departure > 0 else 'below'} normal"
    text = (
        f"Rain in the {window} to the end of {month_in_words(results.issue)} was "
        f"{side if abs(departure) >= 0.5 else 'normal'}"
    )
    if not results.single and row["drought_percent"] >= 0:
        text += f", and {percent(row['drought_percent'])} of the {results.whole} was in drought"
    if row.get("rank", np.nan) <= row.get("years", 0) / 5:
        drier = int(row["rank"]) - 1
        were = "none was" if not drier else "only one was" if drier == 1 else f"only {drier} were"
        text += f". Of {row['years']:.0f} years on record, {were} drier"
    return f"{text}."


def rain(results: View, outlook: Outlook) -> str:
    if not outlook.has_rain:
        return ""
    fields, verb = outlook.fields, "was" if outlook.over else "is"
    skill = (
        "" if _rain_skill(results, outlook).get("skill_shown") else " No skill is shown for rain."
    )
    if results.single:
        value = {str(n)[5:]: fields[n].item() for n in fields if str(n).startswith("rain_")}
        if np.isnan(value["below"]):
            return "The season is too dry for a forecast of rain." * (value["dry"] == 1)
        text = (
            f"About {value['quantile_50']:.0f} mm {verb} forecast (likely range "
            f"{value['quantile_10']:.0f} to {value['quantile_90']:.0f} mm), against a normal "
            f"{value['normal']:.0f} mm. The chance that it falls below normal, in the driest third "
            f"of seasons, {verb} {chance(value['below'])}."
        )
        return text + skill
    layer = tercile_layer(fields)
    captions = np.array([*layer.scale.captions, "dry", "missing"])[layer.classed(results.ground)[0]]
    weights = results.weights.matrix[[0]].toarray()[0] * (captions != "missing")
    below, above, dry = (
        percent(100 * weights[captions == name].sum() / (weights.sum() or np.nan))
        for name in ("below normal", "above normal", "dry")
    )
    if below == above == "0%":
        text = f"The rain {'leaned' if outlook.over else 'leans'} neither below nor above normal."
    else:
        sides = {"below normal (the driest third of seasons)": below, "above normal": above}
        first, *rest = (f"{side} in {share}" for side, share in sides.items() if share != "0%")
        leaning = ", and ".join([f"{first} of the {results.whole}", *rest])
        text = f"It {'leaned' if outlook.over else 'leans'} {leaning}."
    return text + f" In {dry} it is the dry season." * (dry != "0%") + skill


def rain_skill_line(results: View, outlook: Outlook) -> str:
    own, esp = _rain_skill(results, outlook), _rain_skill(results, outlook, "esp")
    if not own:
        return "No skill is shown: there is no hindcast."
    opening = "Skill" if own["skill_shown"] else "No skill shown"
    return f"{opening} for rain: {words.score(own)}; baseline: ESP {number(esp['rpss'], 2)}."


def _rain_skill(results: View, outlook: Outlook, model: str = "") -> dict[str, Any]:
    rows = results.own_rows(File.RAIN_SKILL, outlook)
    found = [] if rows is None else pick(rows, model=model or results.headline).to_dict("records")
    return found[0] if found else {}


def layer_name(layer: str, rows: pd.DataFrame) -> str:
    """A layer's name, with its unit if it has one."""
    name, units = layer.replace("_", " "), rows["units"].dropna().astype(str).unique()
    unit = next((one for one in units if one.lower() not in ("1", "count", name.lower())), "")
    return isolated(name) + f" ({unit.replace('km2', 'km²')})" * bool(unit)


def exposure(results: View, outlook: Outlook) -> str:
    parts = []
    for layer, rows in list(results.exposure(outlook).items())[:_MOST_LAYERS]:
        row = rows.loc[WHOLE_REGION]
        spread = f"likely range {words.counts(row['low'], row['high'])}"
        usual = count(results.normal(outlook) * (row["total"] - np.nan_to_num(row["unjudged"])))
        parts.append(
            f"{words.capital(layer_name(layer, rows))}: {count(row['expected'])} of "
            f"{count(row['total'])} ({spread}; normal is {usual})."
        )
    return " ".join(parts)


def zone_chance(results: View) -> str:
    """What the headline of a table of zones means."""
    if results.has_zone_chances:
        return (
            f"A {results.part} is in drought when at least {results.rule['share']:g}% of it is. "
            "Colours set its chance against its own normal."
        )
    if results.places_are_zones:
        return "Colours set each chance against the normal one."
    return f"The share of each {results.part}'s {results.whole} that is expected to be in drought."


def trigger_rule(results: View) -> str:
    if not (rule := results.rule) or not results.holds(File.TRIGGERS):
        return ""
    category = results.trigger_category
    what = words.event(isolated(category)) if category else "below-normal rain"
    if not results.places_are_zones:
        what += f" in at least {rule['share']:g}% of a {results.part}"
    level = f"is as high as it gets one year in {rule['one_year_in']:g}"
    level = f"reaches {rule['threshold']:g}%" if rule.get("threshold") else level
    return (
        f"A trigger is a rule for acting early. It is met when the chance of {what} {level}. "
        "A star (*) marks one that has shown no skill, and so is no better than chance."
    )


def triggers(results: View, outlook: Outlook) -> str:
    if (rows := results.by_zone(File.TRIGGERS, outlook)) is None:
        return ""
    alone = results.single or len(rows) == 1
    rows = (rows[:1] if alone else rows[1:]).dropna(subset="act")
    if rows.empty:
        return "None could be set."
    met = rows[rows["act"].eq(True)].sort_values("chance", ascending=False, kind="stable")
    sound = met[met["skill_shown"].eq(True)]
    if alone:
        doubt = "" if rows["skill_shown"].all() else " It is no better than chance."
        return f"The trigger is {'met' if len(met) else 'not met'}.{doubt}"
    among = f"{len(met) or 'none'} of {len(rows):,} {results.part}s"
    if met.empty:
        return f"Met in {among}."
    if len(sound) in (0, len(met)):
        doubt = " No skill is shown there, so the trigger is no better than chance." * sound.empty
        return f"Met in {among}: {words.some(list(met.index))}.{doubt}"
    return (
        f"Met in {among}. Skill is shown in {words.some(list(sound.index))}; in the other "
        f"{len(met) - len(sound)}, the trigger is no better than chance."
    )


def tally(row: Any) -> str:
    counts = {"hit": row.hits, "miss": row.misses, "false alarm": row.false_alarms}
    plural = {"hit": "hits", "miss": "misses", "false alarm": "false alarms"}
    return ", ".join(f"{n:.0f} {name if n == 1 else plural[name]}" for name, n in counts.items())


def change(results: View, outlook: Outlook, earlier: Change) -> str:
    """Differences are of the rounded figures, as in the tables."""
    now = results.zones(outlook)
    before, after = (rows.loc[WHOLE_REGION, "or_worse"] for rows in (earlier.before, now))
    if np.isnan(before + after):
        return ""
    what = "chance of" if results.single else f"expected share of the {results.whole} in"
    moved = f"{'rose' if after > before else 'fell'} from {percent(before)} to"
    moved = "stayed at" if percent(before) == percent(after) else moved
    text = f"Since {month_in_words(earlier.since)}, the {what} drought {moved} {percent(after)}."
    if earlier.earlier.end != outlook.end:
        text += f" The window has moved on: it was {words.window(earlier.earlier)}."
    shifts = (now["headline"].round() - earlier.before["chance"].round())[1:].dropna()
    if len(shifts) > 1 and shifts.abs().max() >= 1:
        zone = str(shifts.abs().idxmax())
        points = f"{number(shifts[zone], 0, '+')} point{'s' * int(abs(shifts[zone]) != 1)}"
        text += f" {isolated(zone)} moved most, by {points}."
    return text


def checks(results: View, outlook: Outlook) -> str:
    """How the ranges, the zones' chances and the rain did in the hindcasts."""
    said = []
    if not results.single and (rows := results.own_rows(File.AREA_SKILL, outlook)) is not None:
        rows = pick(rows, zone=WHOLE_REGION, model=results.headline, category=results.drought)
        said += [
            f"In {row.years} hindcasts, the likely range held the observed share "
            f"{100 * row.coverage:.0f}% of the time."
            for row in rows.dropna(subset="coverage").itertuples()
        ]
    if (rows := results.own_rows(File.ZONE_SKILL, outlook)) is not None:
        said += [
            f"The triggers' chances, pooled, show {'' if row.skill_shown else 'no '}skill: "
            f"Brier skill score {number(row.bss, 2)} (the normal chance scores 0), "
            f"reliability slope {number(row.reliability_slope, 2)} (1 is ideal)."
            for row in rows.dropna(subset="reliability_slope").itertuples()
        ]
    return " ".join([*said, *[rain_skill_line(results, outlook)] * outlook.has_rain])

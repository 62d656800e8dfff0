"""The plain sentences of a bulletin: what is likely, where, and how far to trust it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import logit

from gridcast.conventions import WHOLE_REGION, month_in_words
from gridcast.products.scales import chance, number
from gridcast.products.style import season_title
from gridcast.products.view import Outlook, View
from gridcast.verification.uncertainty import LEAST_SKILL

_NOTABLE = np.log(1.3)  # a change of odds smaller than this is called close to normal
_MARKED = np.log(3)
_COMPASS = (
    ("south-west", "south", "south-east"),
    ("west", "centre", "east"),
    ("north-west", "north", "north-east"),
)
_SCHEMES = {
    "blocks": "each made without its own block of {block} years, from earlier and later years",
    "forward": "each made from earlier years only",
    "split": "all made from one fixed training period",
}


def percent(value: float) -> str:
    return f"{number(value)}%" if np.isfinite(value) else number(value)


def span(low: float, high: float) -> str:
    """A range of percentages."""
    if not np.isfinite(low + high):
        return number(np.nan)
    return percent(low) if round(low) == round(high) else f"{low:.0f}\N{EN DASH}{percent(high)}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def isolated(name: str) -> str:
    """A name that cannot reorder the sentence around it, as right-to-left script would."""
    return name if name.isascii() else f"\N{FIRST STRONG ISOLATE}{name}\N{POP DIRECTIONAL ISOLATE}"


def event(category: str) -> str:
    """'moderate drought or worse'."""
    return f"{category}{'' if 'drought' in category.lower() else ' drought'} or worse"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def verdict(results: View, outlook: Outlook) -> str:
    """The forecast in a few words."""
    shift = _shift(results.normal(outlook), _regional(results, outlook)["or_worse"] / 100)
    if np.isnan(shift):
        return "No forecast could be made"
    if abs(shift) < _NOTABLE:
        verb, overall = "was" if outlook.over else "is", "" if results.single else " overall"
        return f"The chance of drought {verb} close to normal{overall}"
    degree = f"{'much ' if abs(shift) > _MARKED else ''}{'more' if shift > 0 else 'less'}"
    if not _has_skill(results, outlook):
        leaning = f"{'leaned' if outlook.over else 'leans'} {'to' if shift > 0 else 'away from'}"
        return f"The forecast {leaning} drought, but has shown no skill"
    return f"Drought {'was forecast to be' if outlook.over else 'is'} {degree} likely than normal"


def likely(results: View, outlook: Outlook) -> str:
    """How much drought is expected and where, beside normal and beside recent years."""
    row, verb = _regional(results, outlook), "was" if outlook.over else "is"
    if np.isnan(row["or_worse"]):
        return "No cell has the data that a forecast needs."
    drought, normal = event(isolated(results.drought)), chance(results.normal(outlook))
    recent = results.recent_area(outlook.season)[WHOLE_REGION].dropna()
    years = f"the {len(recent)} seasons of {recent.index.min()}\N{EN DASH}{recent.index.max()}"
    if results.single:
        text = f"The chance of {drought} {verb} {chance(row['or_worse'] / 100)}, against a normal "
        past = f" It came in {int((recent > 50).sum()) or 'none'} of {years}."
        return f"{text}{normal}.{past if len(recent) > 1 else ''}"
    text = (
        f"{capital(drought)} {verb} expected in {percent(row['or_worse'])} of the {results.whole}"
    )
    if np.isfinite(row["low"]):
        text += f" (80% range: {span(row['low'], row['high'])})"
    text += f". Normal is {normal}"
    text += f", and {years} averaged {percent(recent.mean())}." if len(recent) > 1 else "."
    if row["unjudged_percent"] >= 5:
        text += f" This leaves out the {percent(row['unjudged_percent'])} that cannot be judged."
    return f"{text} {_where(results, outlook, verb)}".strip()


def trust(results: View, outlook: Outlook) -> str:
    """Whether this region's hindcasts showed skill, and what it came from."""
    scores = results.scores(outlook)
    if results.headline not in scores.index or np.isnan(scores.loc[results.headline, "rpss"]):
        return "This forecast could not be tested on past years, so no skill is shown."
    own = scores.loc[results.headline]
    tested = f"In {own['years']:.0f} past seasons, forecasts made this far ahead"
    if own["skill_shown"]:
        grade = "slight" if own["rpss"] < 0.05 else "modest" if own["rpss_low"] < 0.15 else "good"
        text = f"{tested} had {grade} skill ({_score(own)}). "
        return text + _sources(results, outlook, scores) + _extent(results, outlook)
    if own["rpss_high"] < 0 and own["rpss"] <= -LEAST_SKILL:
        return (
            f"No skill. {tested} did worse than quoting the normal chances ({_score(own)}). "
            "Plan on the normal chances instead."
        )
    return (
        f"No skill is shown. {tested} were not clearly and usefully better than quoting the normal "
        f"chances ({_score(own)}). Give little weight to any departure from normal."
    )


def _extent(results: View, outlook: Outlook) -> str:
    """How much of the map is hatched, where that is more than a little."""
    judged, shown = (results.ground.flat(outlook.fields[n]) == 1 for n in ("judged", "skill_shown"))
    share = shown[judged].mean() if judged.any() else 1
    if share > 0.9:
        return ""
    where = "cells" if results.ground.kind == "grid" else "places"
    return f" It lies mainly in the {percent(100 * share)} of {where} that are not hatched."


def normal(results: View) -> str:
    """The normal chance of drought, by season where the seasons differ."""
    chances = {
        season_title(one.season.name): chance(results.normal(one)) for one in results.outlooks
    }
    if len(set(chances.values())) == 1:
        return chances.popitem()[1]
    return listed([f"{value} in {isolated(name)}" for name, value in chances.items()])


def _has_skill(results: View, outlook: Outlook) -> bool:
    return bool(results.scores(outlook)["skill_shown"].get(results.headline, False))


def skill_line(results: View, outlook: Outlook) -> str:
    """The track record in one line, for the foot of a map."""
    scores = results.scores(outlook)
    if results.headline not in scores.index:
        return "No skill is shown: there is no hindcast."
    own = scores.loc[results.headline]
    opening = "Skill" if own["skill_shown"] else "No skill shown"
    esp, trend = (number(scores["rpss"].get(name, np.nan), 2) for name in ("esp", "trend"))
    return (
        f"{opening} in {own['years']:.0f} hindcasts ({results.facts['scheme']} scheme): "
        f"{_score(own, 'RPSS')}; baselines: ESP {esp}, with trend {trend}."
    )


def scheme(results: View) -> str:
    run = results.facts
    first, last = run["years"]
    return (
        f"Trust rests on this region's own hindcasts for {first}\N{EN DASH}{last}, "
        f"{_SCHEMES[run['scheme']].format(block=run['block'])} (the {run['scheme']} scheme). "
        "A skill score of 0 is no better than the normal chances, and 1 is perfect."
    )


def timing(outlook: Outlook) -> str:
    """The season's months, and how many of them were known."""
    season, first = outlook.season, outlook.end - outlook.season.length + 1
    months = " to ".join(dict.fromkeys(map(month_in_words, (first, outlook.end))))
    months = months.replace(f" {outlook.year} to", " to")
    if seen := season.observed_months(outlook.lead):
        return f"{months}, with {seen} of its {season.length} months observed"
    return months


def _score(row: pd.Series, name: str = "skill score") -> str:
    # A bound near zero keeps enough decimals to show which side it is on.
    decimals = 3 if min(abs(row["rpss_low"]), abs(row["rpss_high"])) < 0.005 else 2
    value, low, high = (number(row[f"rpss{end}"], decimals) for end in ("", "_low", "_high"))
    return f"{name} {value}, 95% interval {low} to {high}"


def _sources(results: View, outlook: Outlook, scores: pd.DataFrame) -> str:
    """Credit goes to a source only if verification shows skill in what it adds."""
    carried = outlook.season.observed_months(outlook.lead)
    # Without outside predictors, a model still has the region's own recent months.
    models = "the predictors" if results.has_predictors(outlook) else "recent conditions"
    gains = {
        "the months already observed": carried and scores.loc["esp", "skill_shown"],
        "the long-term trend": scores.loc["trend", "skill_shown_esp"],
        models: scores.loc[results.headline, "skill_shown_trend"],
    }
    shown = [source for source, adds in gains.items() if adds]
    if not shown:
        sources = listed(list(gains)[0 if carried else 1 :]).replace(" and ", " or ")
        return f"It cannot be traced with confidence to {sources} alone."
    text = f"The skill comes from {listed(shown)}"
    if scores.loc[results.headline, "rpss_trend_high"] < 0:
        text += f"; {models} made it worse"
    elif models not in shown:
        text += f"; {models} add nothing that can be told from chance"
    if "the long-term trend" in shown and results.facts["scheme"] == "blocks":
        text += ". The trend was learned partly from later years, which may flatter it"
    return f"{text}."


def _regional(results: View, outlook: Outlook) -> pd.Series:
    numbers = ["or_worse", "low", "high", "unjudged_percent"]
    return results.expected_area(outlook).reindex([WHOLE_REGION])[numbers].astype(float).iloc[0]


def _shift(usual: float, probability: float) -> float:
    return float(logit(probability) - logit(usual))


def _where(results: View, outlook: Outlook, verb: str) -> str:
    zones = results.expected_area(outlook)["or_worse"].drop(WHOLE_REGION).dropna() / 100
    if len(zones) < 2:
        zones = _by_compass(results, outlook)
    if len(zones) < 2:
        return ""
    usual = results.normal(outlook)
    raised = zones[[_shift(usual, value) >= _NOTABLE for value in zones]].nlargest(3)
    if raised.empty:
        return f"In no part of the region {verb} the chance well above normal."
    names = [f"{isolated(str(name))} ({chance(value)})" for name, value in raised.items()]
    return f"The chance {verb} highest in {listed(names)}."


def _by_compass(results: View, outlook: Outlook) -> pd.Series:
    """The mean chance in each ninth of a grid without zones, leaving out slivers."""
    ground = results.ground
    if ground.kind != "grid":
        return pd.Series()
    values = ground.flat(results.chance(outlook).where(outlook.fields["judged"] == 1))
    weights = results.weights.matrix[[0]].toarray()[0]
    kept = np.isfinite(values) & (weights > 0)
    column, row = (
        np.digitize(axis[kept], np.linspace(axis[kept].min(), axis[kept].max(), 4)[1:-1])
        for axis in ground.points
    )
    area, total = (
        np.bincount(3 * row + column, part[kept], 9) for part in (weights, weights * values)
    )
    large = area > 0.03 * area.sum()
    names = [f"the {name}" for name in np.ravel(_COMPASS)[large]]
    return pd.Series(total[large] / area[large], names)

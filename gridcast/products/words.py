"""The plain sentences of a bulletin: what is likely, where, and how far to trust it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gridcast.conventions import WHOLE_REGION, month_in_words
from gridcast.products.scales import NORMAL_LEAN, chance, leans, number, with_minus
from gridcast.products.scales import months as months
from gridcast.products.style import season_title
from gridcast.products.view import RECENT_YEARS, Outlook, View
from gridcast.results import pick
from gridcast.verification.uncertainty import LEAST_SKILL

LEANS = ("much less likely", "less likely", "near normal", "more likely", *["much more likely"] * 3)
MEANINGS = {"spi": "rain alone", "spei": "rain less evaporative demand", "spti": "rain and heat"}
_MOST_NAMED = 3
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


def count(value: float) -> str:
    """A count to two or three figures, such as '1.2 million'."""
    if not np.isfinite(value):
        return number(value)
    value = float(f"{value:.{3 if value >= 1e8 else 2}g}")
    return f"{value / 1e6:,g}\N{NO-BREAK SPACE}million" if value >= 1e6 else number(value)


def counts(low: float, high: float) -> str:
    low = round(low, -4) if high >= 1e6 else low  # '20 to 11 million' would be misread
    return " to ".join(dict.fromkeys((count(low), count(high))))


def some(names: Sequence[str]) -> str:
    """The first few names, and how many more."""
    more = len(names) - _MOST_NAMED
    return listed([*map(isolated, names[:_MOST_NAMED]), *[f"{more} more"] * (more > 0)])


def meaning(results: View) -> str:
    """What the page means by its first terms."""
    limit = with_minus(f"{results.categories.limits[0]:g}")
    measure = MEANINGS.get(results.facts["index"], "dryness")
    index = "the index" if results.index == "Index" else f"{results.index}, an index of {measure},"
    return (
        f"Drought here is {event(isolated(results.drought))}: a season so dry for its place that "
        f"{index} is {limit} or below. Its normal chance, with no forecast, is {normal(results)}. "
        "A likely range holds four times in five. A forecast shows skill if, tried on past years, "
        "it clearly beat the normal chance."
    )


def verdict(results: View, outlook: Outlook) -> str:
    """The forecast in a few words, which follow the map's key."""
    expected, recent = _regional(results, outlook)["or_worse"], _recent(results, outlook)
    if np.isnan(expected):
        return "No forecast could be made"
    lean = int(leans(expected, 100 * results.normal(outlook)))
    if lean == NORMAL_LEAN:
        verb, overall = "was" if outlook.over else "is", "" if results.single else " overall"
        return f"The chance of drought {verb} close to normal{overall}"
    drier = lean > NORMAL_LEAN
    if not has_skill(results, outlook):
        leaning = f"{'leaned' if outlook.over else 'leans'} {'to' if drier else 'away from'}"
        return f"The forecast {leaning} drought, but has shown no skill"
    text = f"Drought {'was forecast to be' if outlook.over else 'is'} {LEANS[lean]} than normal"
    if (
        len(recent) == RECENT_YEARS
        and (round(expected) - round(recent.mean())) * (drier - 0.5) <= 0
    ):
        text += f", but no {'more' if drier else 'less'} than in recent years"
    return text


def likely(results: View, outlook: Outlook) -> str:
    """How much drought is expected and where, beside normal and beside recent years."""
    row, verb = _regional(results, outlook), "was" if outlook.over else "is"
    if np.isnan(row["or_worse"]):
        return "No place has the data that a forecast needs."
    normal, recent = chance(results.normal(outlook)), _recent(results, outlook)
    years = f"the last {len(recent)} seasons"
    if results.single:
        text = f"The chance of drought {verb} {chance(row['or_worse'] / 100)}, against a normal "
        past = f" It came in {int((recent > 50).sum()) or 'none'} of {years}."
        return f"{text}{normal}.{past if len(recent) > 1 else ''}"
    text = f"Drought {verb} expected in {percent(row['or_worse'])} of the {results.whole}"
    if np.isfinite(row["low"]):
        text += f" (likely range {span(row['low'], row['high'])})"
    text += f". Normal is {normal}"
    text += f", and {years} averaged {percent(recent.mean())}." if len(recent) > 1 else "."
    if row["unjudged_percent"] >= 5:
        text += f" This leaves out the {percent(row['unjudged_percent'])} that cannot be judged."
    return f"{text} {_where(results, outlook, verb)}".strip()


def trust(results: View, outlook: Outlook, whence: bool = True) -> str:
    """Whether this region's hindcasts showed skill, and what it came from."""
    scores = results.scores(outlook)
    if results.headline not in scores.index or np.isnan(scores.loc[results.headline, "rpss"]):
        return "This forecast could not be tested on past years, so no skill is shown."
    own = scores.loc[results.headline]
    tested = f"In {own['years']:.0f} past seasons, forecasts made this far ahead"
    if own["skill_shown"]:
        grade = "slight" if own["rpss"] < 0.05 else "modest" if own["rpss_low"] < 0.15 else "good"
        text = f"{tested} beat the normal chance: they had {grade} skill."
        if whence:
            text += f" {_sources(results, outlook, scores)}{_extent(results, outlook)}"
        return text
    if own["rpss_high"] < 0 and own["rpss"] <= -LEAST_SKILL:
        return f"No skill. {tested} did worse than the normal chance. Plan on that instead."
    return (
        f"No skill is shown. {tested} did not clearly beat the normal chance, so give little "
        "weight to any departure from it."
    )


def _extent(results: View, outlook: Outlook) -> str:
    """How much of the map is hatched, where that is more than a little."""
    judged, shown = (results.ground.flat(outlook.fields[n]) == 1 for n in ("judged", "skill_shown"))
    share = shown[judged].mean() if judged.any() else 1
    if share > 0.9:
        return ""
    return f" It lies mainly in the {percent(100 * share)} of the map that is not hatched."


def normal(results: View) -> str:
    """The normal chance of drought, by season where the seasons differ."""
    chances = {
        season_title(one.season.name): chance(results.normal(one)) for one in results.outlooks
    }
    if len(set(chances.values())) == 1:
        return chances.popitem()[1]
    return listed([f"{value} in {isolated(name)}" for name, value in chances.items()])


def has_skill(results: View, outlook: Outlook) -> bool:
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
        f"{score(own)}; baselines: ESP {esp}, with trend {trend}."
    )


def scheme(results: View) -> str:
    run = results.facts
    first, last = run["years"]
    return (
        "A hindcast is a forecast for a past season, made as if it were unknown. "
        f"These are for {first}\N{EN DASH}{last}, "
        f"{_SCHEMES[run['scheme']].format(block=run['block'])} (the {run['scheme']} scheme). "
        "A skill score (RPSS) of 0 is no better than the normal chances, and 1 is perfect."
    )


def window(outlook: Outlook) -> str:
    first = outlook.end - outlook.season.length + 1
    months = " to ".join(dict.fromkeys(map(month_in_words, (first, outlook.end))))
    return months.replace(f" {outlook.year} to", " to")


def timing(outlook: Outlook) -> str:
    """The season's months, and how many of them were known."""
    seen, length = outlook.season.observed_months(outlook.lead), outlook.season.length
    return window(outlook) + f", with {seen} of its {length} months observed" * bool(seen)


def score(row: Any) -> str:
    # A bound near zero keeps enough decimals to show which side it is on.
    decimals = 3 if min(abs(row["rpss_low"]), abs(row["rpss_high"])) < 0.005 else 2
    value, low, high = (number(row[f"rpss{end}"], decimals) for end in ("", "_low", "_high"))
    return f"RPSS {value}, 95% interval {low} to {high}"


def _sources(results: View, outlook: Outlook, scores: pd.DataFrame) -> str:
    """Credit goes to a source only if verification shows skill in what it adds."""
    carried = outlook.season.observed_months(outlook.lead)
    # Without outside predictors, a model still has the region's own recent months.
    models = "climate signals" if results.has_predictors(outlook) else "recent conditions"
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


def _recent(results: View, outlook: Outlook) -> pd.Series:
    rows = pick(results.regional_rows(outlook), kind="observed", category=results.drought)
    return rows["or_worse"].dropna().tail(RECENT_YEARS)


def _where(results: View, outlook: Outlook, verb: str) -> str:
    zones = results.zones(outlook).drop(WHOLE_REGION)
    chances, lean = zones["headline"], zones["lean"].to_numpy()
    if chances.count() < 2:
        chances = 100 * _by_compass(results, outlook)
        lean = leans(chances, 100 * results.normal(outlook))
    if chances.count() < 2:
        return ""
    raised = chances[lean > NORMAL_LEAN].sort_values(ascending=False, kind="stable")
    if raised.empty:
        return f"In no part of the region {verb} the chance well above normal."
    return f"The chance {verb} above normal in {some(list(raised.index))}."


def _by_compass(results: View, outlook: Outlook) -> pd.Series:
    """The mean chance in each ninth of a grid without zones, leaving out slivers."""
    ground = results.ground
    if ground.kind != "grid":
        return pd.Series(dtype=float)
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

"""Archived forecasts beside what then happened."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import WHOLE_REGION, month_in_words, month_label, parse_month
from gridcast.errors import GridcastError
from gridcast.io.text import write_table
from gridcast.products import atlas, scales, style, tables, words
from gridcast.products.bulletin import letterhead
from gridcast.products.ground import same_cells
from gridcast.products.maps import Layer
from gridcast.products.page import TEMPLATES, render_page
from gridcast.products.sheet import Press
from gridcast.products.view import Outlook, View, same_question
from gridcast.results import ARCHIVE, File
from gridcast.verification.deterministic import doubled_odds

log = logging.getLogger(__name__)

_MOST_SHOWN = 12
# Numbered as 2 x drought + warning.
_OUTCOMES = {
    "correct_none": ("rightly quiet", scales.NEUTRAL),
    "false_alarm": ("false alarm", "#f5c242"),
    "miss": ("miss", "#8f1d14"),
    "hit": ("hit", "#2f7fbf"),
}


def review(folder: Path, into: Path | None = None) -> list[Path]:
    """Write review/ under `into`, by default `folder`: a page, its maps and review.csv.

    Every archived forecast whose season has since been observed is reviewed, as first issued.
    The page shows the latest twelve.
    """
    folder = Path(folder)
    out = Path(into or folder) / File.REVIEW
    entries: list[dict[str, Any]] = []
    frames, skipped = [], []
    with View(folder) as results, results.open(File.OBSERVED, cache=False) as record:
        press = Press(results, out)
        for described in sorted(folder.glob(f"{ARCHIVE}/*/{File.RUN}"), reverse=True):
            with View(described.parent) as issued:
                for outlook in issued.outlooks:
                    if reason := _obstacle(results, record, issued, outlook):
                        skipped.append(f"{outlook.name}, issue {issued.facts['issue']}: {reason}")
                        continue
                    seen = record.sel(season=outlook.season.name, year=outlook.year)
                    outcome = _outcome(results, issued, outlook, seen)
                    frames.append(_by_zone(results, issued, outlook, outcome, seen["weight"]))
                    if len(entries) < _MOST_SHOWN:
                        _draw(press, issued, outlook, outcome, seen["observed"])
                        entries.append(_entry(press, issued, outlook, frames[-1], seen["observed"]))
        if not entries:
            raise GridcastError(
                f"{folder} holds no forecast that can be reviewed yet"
                f"{': ' + '; '.join(skipped[:4]) if skipped else ''}. Run the study again into the "
                "same folder once the observations reach the end of a season that was forecast."
            )
        for reason in skipped:
            log.info("Not reviewed: %s", reason)
        write_table(pd.concat(frames), out / "review.csv")
        render_page(
            TEMPLATES / "review.html",
            out / "review.html",
            title=f"Forecast review: {results.facts['title']}",
            synthetic=results.facts["synthetic"],
            **letterhead(results),
            entries=entries,
            older=len(frames) - len(entries),
            skipped=skipped,
            event=words.event(results.drought),
        )
    return [*press.written, out / "review.csv", out / "review.html"]


def _obstacle(results: View, record: xr.Dataset, issued: View, outlook: Outlook) -> str:
    """Why a forecast cannot be reviewed, if it cannot."""
    season = outlook.season
    if not same_question(issued, results) or results.seasons.get(season.name) != season:
        return "the study's index, calibration, categories or season have changed since"
    observed = record["observed"].sel(season=season.name, drop=True)
    if (
        outlook.year not in observed["year"]
        or np.isnan(observed.sel(year=outlook.year).values).all()
    ):
        return f"it needs observations to {month_in_words(outlook.end)}"
    if not same_cells(observed.sel(year=outlook.year), issued.chance(outlook)):
        return "the study's cells have changed since"
    return ""


def _outcome(results: View, issued: View, outlook: Outlook, seen: xr.Dataset) -> xr.Dataset:
    """Each cell's numbered outcome, and whether it counts."""
    said, index = issued.chance(outlook), seen["observed"]
    drought = index <= results.categories.limits[0]
    warned = said >= doubled_odds(issued.normal(outlook))
    return xr.Dataset(
        {
            "number": (2 * drought + warned).where(said.notnull() & index.notnull()),
            "judged": (outlook.fields["judged"] == 1) & (seen["scored"] == 1),
        }
    )


def _stem(issued: View, outlook: Outlook) -> str:
    return f"{outlook.stem}-from-{month_label(issued.issue)}"


def _draw(
    press: Press, issued: View, outlook: Outlook, outcome: xr.Dataset, index: xr.DataArray
) -> None:
    results, judged = press.results, outcome["judged"]
    if results.single:
        return
    stem, name = _stem(issued, outlook), outlook.drawn_name
    made = f"Forecast from data to {month_in_words(issued.issue)}"
    made += f". {style.RAW}" * (issued.facts["raw"] and not results.facts["raw"])
    event = atlas.drawn_event(results, results.drought)
    normal = issued.normal(outlook)
    scale = scales.probability_scale(normal, f"Chance of {event}")
    layer = Layer(issued.chance(outlook), scale, outlook.fields["skill_shown"], judged)
    press.map(f"{stem}-forecast", layer, f"{name}: what was forecast", made)
    layer = Layer(index, scales.index_scale(results.categories, results.index), None, judged)
    subtitle = f"{results.index} of {outlook.season.span}"
    press.map(f"{stem}-observed", layer, f"{name}: what happened", subtitle)
    warned = f"A warning is a chance of {scales.chance(doubled_odds(normal))} or more"
    scale = scales.named_scale(warned, dict(_OUTCOMES.values()))
    layer = Layer(outcome["number"], scale, None, judged)
    press.map(f"{stem}-outcome", layer, f"{name}: hits, misses and false alarms", made)


def _entry(
    press: Press, issued: View, outlook: Outlook, frame: pd.DataFrame, index: xr.DataArray
) -> dict[str, Any]:
    results, stem = press.results, _stem(issued, outlook)
    return {
        "name": outlook.name,
        "since": month_in_words(issued.issue),
        "raw": issued.facts["raw"],
        "late": parse_month(issued.facts["made"]) > outlook.end,
        "summary": _in_words(results, frame.loc[WHOLE_REGION], index),
        "normal": scales.chance(issued.normal(outlook)),
        "warning": scales.chance(doubled_odds(issued.normal(outlook))),
        "pictures": [shown for key, shown in press.pictures.items() if key.startswith(stem)],
        "table": None if results.single else _table(results, frame),
    }


def _by_zone(
    results: View, issued: View, outlook: Outlook, outcome: xr.Dataset, weight: xr.DataArray
) -> pd.DataFrame:
    """The issued and observed areas, the percentage in each outcome, and Brier scores."""
    ground, overlaps = results.ground, results.weights.matrix
    outcomes = ground.flat(outcome["number"].where(outcome["judged"]))
    region, said = overlaps[[0]].toarray()[0], issued.chance(outlook)
    # The stored weight over the plain overlap is the run's density times its season mask.
    factor = np.full(region.size, 0.0 if results.facts.get("weights") else 1.0)
    np.divide(ground.flat(weight), region, out=factor, where=region > 0)
    factor[np.isnan(outcomes)] = 0
    happened = outcomes >= 2
    terms = {name: 100 * (outcomes == number) for number, name in enumerate(_OUTCOMES)} | {
        "brier": np.nan_to_num(ground.flat(said) - happened) ** 2,
        "brier_normal": (issued.normal(outlook) - happened) ** 2,
    }
    sums = pd.DataFrame(
        {name: overlaps @ (factor * values) for name, values in terms.items()},
        results.weights.names,
    ).div(overlaps @ factor, axis=0)
    expected = issued.expected_area(outlook).reindex(sums.index)
    observed = results.observed_area(outlook.season).reindex([outlook.year], columns=sums.index)
    return pd.DataFrame(
        {
            "zone": sums.index,
            "season": outlook.season.name,
            "year": outlook.year,
            "issue": issued.facts["issue"],
            "lead": outlook.lead,
            "expected": expected["or_worse"],
            "low": expected["low"],
            "high": expected["high"],
            "observed": observed.iloc[0],
            **sums[[*list(_OUTCOMES)[::-1], "brier", "brier_normal"]],
        }
    )


def _in_words(results: View, row: pd.Series, index: xr.DataArray) -> str:
    event, percent = words.event(words.isolated(results.drought)), words.percent
    if results.single:
        outcome = max(_OUTCOMES, key=lambda name: row[name])
        verdict = f"{'' if outcome == 'correct_none' else 'a '}{_OUTCOMES[outcome][0]}"
        return (
            f"The forecast gave {event} a chance of {scales.chance(row['expected'] / 100)}. The "
            f"season's {results.index} was {scales.number(index.item(), 2)}, so it was {verdict}."
        )
    text = (
        f"{words.capital(event)} was expected in {percent(row['expected'])} of the "
        f"{results.whole} (80% range: {words.span(row['low'], row['high'])}), "
        f"and came in {percent(row['observed'])}."
    )
    drought, warned = row["hit"] + row["miss"], row["hit"] + row["false_alarm"]
    if drought > 0:
        text += f" Warnings covered {percent(100 * row['hit'] / drought)} of the drought."
    if warned > 0:
        false = percent(100 * row["false_alarm"] / warned)
        return f"{text} Of the warnings, {false} were false alarms."
    return f"{text} No warning was given."


def _table(results: View, frame: pd.DataFrame) -> tables.PageTable:
    frame = frame.loc[zones := tables.ranked(results, frame["observed"])]

    def percents(name: str) -> list[tables.Cell]:
        return tables.cells(frame[name], words.percent)

    if results.places_are_zones:
        shares = frame[list(_OUTCOMES)].to_numpy()
        names = [label for label, _ in _OUTCOMES.values()]
        said = [names[row.argmax()] if np.isfinite(row).all() else "" for row in shares[1:]]
        outcomes = [tables.Cell(text, text) for text in ("", *said)]
        columns = {"Chance given": percents("expected"), "Outcome": outcomes}
        return tables.by_zone(results, "What came of each place's forecast.", zones, columns)
    columns = {
        "Expected": percents("expected"),
        "80% range": tables.ranges(frame["low"], frame["high"]),
        "Observed": percents("observed"),
        "Hits": percents("hit"),
        "Misses": percents("miss"),
        "False alarms": percents("false_alarm"),
        "Rightly quiet": percents("correct_none"),
    }
    for heading, name in (
        ("Brier score", "brier"),
        ("Brier score of the normal chance", "brier_normal"),
    ):
        columns[heading] = tables.cells(frame[name], lambda value: scales.number(value, 3))
    caption = f"Shares of each zone's {results.whole}. A lower Brier score is better."
    return tables.by_zone(results, caption, zones, columns)

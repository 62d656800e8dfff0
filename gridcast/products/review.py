"""Archived forecasts beside what then happened."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import (
    WHOLE_REGION,
    month_in_words,
    month_label,
    month_numbers,
    parse_month,
)
from gridcast.errors import GridcastError
from gridcast.indices.flags import judged
from gridcast.io.text import write_table
from gridcast.products import atlas, scales, style, tables, words
from gridcast.products.bulletin import letterhead
from gridcast.products.ground import same_cells
from gridcast.products.maps import Layer
from gridcast.products.page import render_page
from gridcast.products.sheet import Press
from gridcast.products.view import Outlook, View, rolls_into, same_question
from gridcast.results import ARCHIVE, File
from gridcast.verification.deterministic import doubled_odds
from gridcast.verification.uncertainty import FEWEST_TO_JUDGE, LEAST_SKILL

log = logging.getLogger(__name__)

_MOST_SHOWN = 12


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
                    if isinstance(seen := _seen(results, record, issued, outlook), str):
                        skipped.append(f"{outlook.name}, issue {issued.facts['issue']}: {seen}")
                        continue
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
            "review.html",
            out / "review.html",
            **letterhead(results, "Forecast review"),
            verdict=_verdict(pd.concat(frame.loc[[WHOLE_REGION]] for frame in frames)),
            entries=entries,
            older=len(frames) - len(entries),
            skipped=skipped,
            event=words.event(results.drought),
        )
    return [*press.written, out / "review.csv", out / "review.html"]


def _seen(results: View, record: xr.Dataset, issued: View, outlook: Outlook) -> xr.Dataset | str:
    """What observed.nc holds of a forecast's own months, or else why it cannot be reviewed."""
    season, today = outlook.season, results.seasons.get(outlook.season.name)
    if not same_question(issued, results) or not (today == season or rolls_into(season, today)):
        return "the study's index, calibration, categories or season have changed since"
    seen = record.sel(season=season.name).reindex(year=[outlook.year]).isel(year=0)
    if today != season:
        seen = seen.assign(_moved_window(results, outlook))
    if seen["observed"].isnull().all():
        return f"it needs observations to {month_in_words(outlook.end)}"
    if not same_cells(seen["observed"], issued.chance(outlook)):
        return "the study's cells have changed since"
    return seen


def _moved_window(results: View, outlook: Outlook) -> dict[str, xr.Variable]:
    """The months that a rolling season had then, which observed.nc has since left behind."""
    with results.open(File.INDEX) as indices, results.open(File.FLAGS) as flags:
        name = f"{results.facts['index']}_{outlook.season.length}"
        name = name if name in indices else results.facts["index"]
        index = indices[name].assign_coords(time=month_numbers(indices["time"]))
        counted = judged(flags[name].sel(month=outlook.season.last)).variable
        return {
            "observed": index.reindex(time=[outlook.end]).isel(time=0).variable.load(),
            "scored": counted | results.facts.get("keep_doubtful_cells", False),
        }


def _verdict(rows: pd.DataFrame) -> tuple[str, str]:
    """Whether the forecasts, all together, beat the normal chance: a heading and the reason."""
    rows = rows.dropna(subset="brier")
    if rows.empty:
        return "These forecasts cannot be scored", "No place that was forecast could be judged."
    gain, many = 1 - rows["brier"].sum() / rows["brier_normal"].sum(), len(rows) > 1
    did = "beat" if gain >= LEAST_SKILL else "did worse than" if -gain >= LEAST_SKILL else ""
    error = f"{words.percent(100 * abs(gain))} {'smaller' if gain > 0 else 'larger'}"
    text = (
        f"{'Their' if many else 'Its'} error (the Brier score) was {error} than that of always "
        "quoting the normal chance of drought."
    )
    if many:
        text += f" {(rows['brier'] < rows['brier_normal']).sum()} of the {len(rows)} did better."
    if (seasons := len(rows.groupby(["season", "year"]))) < FEWEST_TO_JUDGE:
        text += f" {'One season proves' if seasons == 1 else f'{seasons} seasons prove'} little:"
        text += " the bulletin's track record is the better guide."
    return f"The forecast{'s' * many} {did or 'did about as well as'} the normal chance", text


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
    scale = scales.named_scale(warned, dict(scales.OUTCOMES.values()))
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
        "pictures": [shown for key, shown in press.pictures.items() if key.startswith(f"{stem}-")],
        "table": None if results.single else _table(results, outlook, frame),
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
    terms = {name: 100 * (outcomes == number) for number, name in enumerate(scales.OUTCOMES)} | {
        "brier": np.nan_to_num(ground.flat(said) - happened) ** 2,
        "brier_normal": (issued.normal(outlook) - happened) ** 2,
    }
    sums = pd.DataFrame(
        {name: overlaps @ (factor * values) for name, values in terms.items()},
        results.weights.names,
    ).div(overlaps @ factor, axis=0)
    expected = issued.expected_area(outlook).reindex(sums.index)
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
            "observed": sums["hit"] + sums["miss"],
            **sums[[*list(scales.OUTCOMES)[::-1], "brier", "brier_normal"]],
        }
    )


def _in_words(results: View, row: pd.Series, index: xr.DataArray) -> str:
    event, percent = words.event(words.isolated(results.drought)), words.percent
    if results.single:
        outcome = max(scales.OUTCOMES, key=lambda name: row[name])
        verdict = f"{'' if outcome == 'correct_none' else 'a '}{scales.OUTCOMES[outcome][0]}"
        return (
            f"The forecast gave {event} a chance of {scales.chance(row['expected'] / 100)}. The "
            f"season's {results.index} was {scales.number(index.item(), 2)}, so it was {verdict}."
        )
    text = (
        f"{words.capital(event)} was expected in {percent(row['expected'])} of the "
        f"{results.whole} (likely range {words.span(row['low'], row['high'])}), "
        f"and came in {percent(row['observed'])}."
    )
    drought, warned = row["hit"] + row["miss"], row["hit"] + row["false_alarm"]
    if drought > 0:
        text += f" Warnings covered {percent(100 * row['hit'] / drought)} of the drought."
    if warned > 0:
        false = percent(100 * row["false_alarm"] / warned)
        return f"{text} Of the warnings, {false} were false alarms."
    return f"{text} No warning was given."


def _table(results: View, outlook: Outlook, frame: pd.DataFrame) -> tables.PageTable:
    frame = frame.reindex(results.zone_names)
    zones, title = (
        tables.ranked(results, frame["observed"]),
        f"{outlook.name}: {words.window(outlook)}",
    )

    def percents(name: str) -> list[tables.Cell]:
        return tables.cells(frame[name], words.percent)

    if results.places_are_zones:
        shares = frame[list(scales.OUTCOMES)].to_numpy()
        names = [label for label, _ in scales.OUTCOMES.values()]
        said = [names[row.argmax()] if np.isfinite(row).all() else "" for row in shares[1:]]
        outcomes = [tables.Cell(text, text) for text in ("", *said)]
        columns = {"Chance given": percents("expected"), "Outcome": outcomes}
        return tables.by_zone(results, title, "What came of each place's forecast.", zones, columns)
    columns = {
        "Expected": percents("expected"),
        "Likely range": tables.ranges(frame["low"], frame["high"]),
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
    caption = f"Shares of each {results.part}'s {results.whole}. A lower Brier score is better."
    return tables.by_zone(results, title, caption, zones, columns)

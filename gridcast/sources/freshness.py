"""The issue month, and what to do about predictors that have not reached it."""

from collections.abc import Iterable, Mapping

from gridcast.conventions import FEWEST_YEARS, month_in_words, month_label
from gridcast.errors import GridcastError
from gridcast.seasons import Season
from gridcast.sources.records import Record

MONTHS_LATE = 2
"""How far a predictor may run behind its stated delay before it counts as having ended."""


def stated_delay(record: Record) -> int:
    return record.source.delay or 0


def newest_issue(record: Record) -> int:
    """The last issue month for which a predictor is on time."""
    waits = 11 if record.is_yearly or record.is_dynamical else 0
    return record.last + stated_delay(record) + waits


def delay_at(record: Record, issue: int) -> int:
    """The delay that lets a predictor serve this issue month. Hindcasts get the same one."""
    stated = stated_delay(record)
    if record.is_yearly or record.is_dynamical:
        if issue > newest_issue(record):
            raise _ended(record, record.last, issue)
        return stated
    known = record.months[record.months <= issue - stated]
    if not known.size:
        raise GridcastError(
            f"{record.title} runs from {record.span}, which is after the issue month, "
            f"{month_label(issue)}. Remove it, or use a longer record."
        )
    delay = issue - int(known[-1])
    discontinued = record.source.last == known[-1]
    if delay > stated + (0 if discontinued else MONTHS_LATE):
        raise _ended(record, int(known[-1]), issue)
    return delay


def delay_notes(raised: Mapping[str, int], issue: int) -> list[str]:
    """What to tell of the predictors whose delays are longer than the study says."""
    return [
        f"Values end in {month_in_words(issue - delay)} for "
        f"{', '.join(name for name in raised if raised[name] == delay)}, so a delay of {delay} "
        f"month{'s' * (delay > 1)} applies, in the hindcasts too."
        for delay in sorted(set(raised.values()))
    ]


def _ended(record: Record, last: int, issue: int) -> GridcastError:
    entry, late = record.source, issue - last
    successor = entry.successor
    ways = [f'use source = "{successor}" in its place' if successor else "use a current source"]
    if late <= 12 and not entry.last and not record.is_yearly:
        ways.append(f"add delay = {late} if it is only late")
    ways += ["remove it", f'or set issue = "{month_label(last)}" under [forecast] to look back']
    state = "ended in" if last == record.last else "has a gap after"
    return GridcastError(
        f"{record.title} {state} {month_in_words(last)}, so it cannot serve a forecast "
        f"issued from {month_in_words(issue)}. To go on, {', '.join(ways)}."
    )


def check_overlap(record: Record, first: int, last: int) -> None:
    """Refuse a predictor that shares too few years with the observations."""
    years = record.years_between(first - 12 * record.is_yearly, last)
    if years < FEWEST_YEARS:
        shared = f"overlap by {years} years" if years else "do not overlap"
        raise GridcastError(
            f"{record.title} runs from {record.span} and the observations from "
            f"{month_label(first)} to {month_label(last)}. They {shared}, and {FEWEST_YEARS} years "
            "are needed. Use a longer record, or remove this predictor."
        )


def issue_for_totals(season: Season, last: int, predictors: Iterable[Record]) -> int:
    """The default issue month where only each season's total is observed, to month `last`.

    It is the eve of the next season, or the latest month before it that the predictors reach. If
    they stop short of the last observed season's end, it is the last eve that they reach.
    """
    eve = last + 12 - season.length
    for record in predictors:
        if record.is_yearly or record.is_dynamical:
            reach = int(record.months[record.months <= eve].max(initial=record.first))
            reach = reach if reach >= last else newest_issue(record)
        else:
            reach = newest_issue(record)
        eve = min(eve, reach)
    if eve < last:
        eve -= (eve - last + season.length) % 12
    return eve

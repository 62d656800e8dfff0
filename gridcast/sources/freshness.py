"""The issue month, and what to do about predictors that have not reached it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from gridcast.conventions import FEWEST_YEARS, month_in_words, month_label, this_month
from gridcast.forecast.predictors import MONTHS_LATE, Predictor
from gridcast.seasons import Season
from gridcast.sources.download import UnavailableError
from gridcast.sources.records import Record


def as_stated(record: Record) -> Predictor:
    source = record.source
    return Predictor(record.values, source.delay or 0, source.windows, source.patterns)


def newest_issue(record: Record) -> int:
    """The last issue month for which a predictor is on time."""
    if record.is_ensemble:  # it is fetched to suit the issue month
        return this_month() - 1
    waits = 11 if record.is_yearly else 0
    if record.is_dynamical:  # until the next run is due
        waits = int(((record.months - record.last - 1) % 12).min()) - 1
    return record.last + (record.source.delay or 0) + waits


def at_issue(record: Record, issue: int) -> Predictor:
    """The predictor with the delay and windows that this issue month allows, for hindcasts too."""
    stated = as_stated(record)
    known = record.months[record.months <= issue - stated.delay + record.is_dynamical]
    if not known.size:
        raise UnavailableError(
            f"{record.title} runs from {record.span}, which is after the issue month, "
            f"{month_label(issue)}. Remove it, or use a longer record."
        )
    last = int(known[-1])
    if record.is_dynamical:
        if stated.starts.size and not stated.published(issue):
            raise ended(record, last, issue)
        return stated.published(issue) or stated
    if record.is_yearly:
        if issue > newest_issue(record):
            raise ended(record, record.last, issue)
        return stated
    most_late = 0 if record.source.last == last else MONTHS_LATE
    for delay in range(stated.delay, stated.delay + most_late + 1):
        whole = [n for n in stated.windows if np.isin(issue - delay - np.arange(n), known).all()]
        if whole:
            return replace(stated, delay=delay, windows=tuple(whole))
    if issue - last <= stated.delay + most_late:
        last = int(record.gaps[record.gaps < last].max(initial=record.first)) - 1
    raise ended(record, last, issue)


def delay_notes(raised: Mapping[str, int], issue: int) -> list[str]:
    """What to tell of the predictors whose delays are longer than the study says."""
    return [
        f"Values end in {month_in_words(issue - delay)} for "
        f"{', '.join(name for name in raised if raised[name] == delay)}, so a delay of {delay} "
        f"month{'s' * (delay > 1)} applies, in the hindcasts too."
        for delay in sorted(set(raised.values()))
    ]


def ended(record: Record, last: int, issue: int) -> UnavailableError:
    entry, late = record.source, issue - last
    successor = entry.successor
    ways = [f'use source = "{successor}" in its place' if successor else "use a current source"]
    if late <= 12 and not entry.last and not (record.is_yearly or record.is_dynamical):
        ways.append(f"add delay = {late} if it is only late")
    if record.is_dynamical:
        ways.insert(0, "add its newer run")
    ways += ["remove it", f'or set issue = "{month_label(last)}" under [forecast] to look back']
    state = "ended in" if last == record.last else "has a gap after"
    return UnavailableError(
        f"{record.title} {state} {month_in_words(last)}, so it cannot serve a forecast "
        f"issued from {month_in_words(issue)}. To go on, {', '.join(ways)}."
    )


def check_overlap(record: Record, first: int, last: int) -> None:
    """Refuse a predictor that shares too few years with the observations."""
    years = record.years_between(first - 12 * record.is_yearly, last)
    if years < FEWEST_YEARS:
        shared = f"overlap by {years} years" if years else "do not overlap"
        raise UnavailableError(
            f"{record.title} runs from {record.span} and the observations from "
            f"{month_label(first)} to {month_label(last)}. They {shared}, and {FEWEST_YEARS} years "
            "are needed. Use a longer record, or remove this predictor."
        )


def issue_served(last: int, predictors: list[Record]) -> int:
    """Month `last`; or, if a predictor has ended by then, the last month that all are on time."""
    ends = [newest_issue(record) for record in predictors]
    for record, end in zip(predictors, ends, strict=True):
        is_monthly = record.is_ensemble or len(np.unique(record.months % 12)) == 12
        if end < last - MONTHS_LATE * is_monthly:
            return min(ends)
    return last


def issue_for_totals(season: Season, last: int, predictors: Iterable[Record]) -> int:
    """The default issue month where only each season's total is observed, to month `last`.

    It is the eve of the next season, or the latest month before it that the predictors reach. If
    they stop short of the last observed season's end, it is the last eve that they reach.
    """
    eve = last + 12 - season.length
    for record in predictors:
        reach = newest_issue(record)
        if not record.is_ensemble and (record.is_yearly or record.is_dynamical):
            known = record.months[record.months <= eve + record.is_dynamical]
            if (newest := int(known.max(initial=record.first))) >= last:
                reach = newest
            elif record.is_dynamical:  # its last run was for a season that is over
                reach = min(reach, last - 1)
        eve = min(eve, reach)
    if eve < last:
        eve -= (eve - last + season.length) % 12
    return eve

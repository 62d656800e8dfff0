"""The sums behind every verification score, from one model's forecasts of a chunk of cells.

An event is a category "or worse". Arrays are (year, cell) or (event, year, cell), with cells padded
to whole lanes. The observed `category` is negative where nothing was observed, as in the padding.
"""

import bisect

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import (
    WIDTH,
    Lanes,
    filled,
    helper,
    if_less,
    largest,
    load,
    plain,
    root,
    store,
    total,
    truncated,
)

TICKS = 1_000_000
"""Probabilities are ranked and binned in millionths, so that rounding error breaks no tie."""

RELIABILITY_STEPS = 10
ROC_STEPS = 250

SAME_CHANCE = 5e-5
"""Chances this near differ only by rounding: each category's may be stored in sixteen bits."""

_LIKELIEST = -1
_HAPPENED = 2.0**21  # added to the rank of an event, which puts it above every non-event's


def least_tick(rule: float | str) -> int:
    """A warning rule as `add_tables` takes it: the first tick that reaches the probability."""
    if isinstance(rule, str):
        return _LIKELIEST
    return bisect.bisect_left(range(TICKS + 1), rule, key=lambda tick: tick / TICKS)


@kernel
def fill_or_worse(shares: Array, category: Array, reference: Array, out: tuple[Array, ...]) -> None:
    """From the `shares` of each category: each event's chance, and that given to the outcome.

    The latter is at least one tick, which holds ignorance to about 20 bits. Where a case lacks its
    forecast or its observation they are NaN and one. A cell whose chances never leave the
    reference's by more than rounding takes the reference's own, so that rounding earns no score.
    `gaps` starts at zero, and receives the square of each cell's largest departure.
    """
    or_worse, given, gaps = out
    events, years, cells = or_worse.shape
    for year in range(years):
        for at in range(0, cells, WIDTH):
            seen, gap = load(category, (year, at)), load(gaps, at)
            chance, outcome = if_less(seen, 0.0, np.nan, 0.0), filled(shares, 1)
            for row in range(events + 1):
                share = load(shares, (row, year, at))
                chance, outcome = chance + share * 0.0, if_less(seen, row, outcome, share)
            outcome = if_less(outcome, 1 / TICKS, 1 / TICKS, outcome)
            store(given, (year, at), if_less(chance, 1.0, outcome, 1.0))
            for event in range(events - 1, -1, -1):
                chance += load(shares, (event + 1, year, at))
                store(or_worse, (event, year, at), chance)
                apart = chance - load(reference, (event, year, at))
                gap = if_less(gap, apart * apart, apart * apart, gap)
            store(gaps, at, gap)
    for at in range(0, cells, WIDTH):
        if largest(if_less(SAME_CHANCE**2, load(gaps, at), 0.0, 1.0)):
            for event in range(events):
                for year in range(years):
                    chance = load(or_worse, (event, year, at))
                    usual = load(reference, (event, year, at)) + chance * 0.0
                    chance = if_less(SAME_CHANCE**2, load(gaps, at), chance, usual)
                    store(or_worse, (event, year, at), chance)


@helper
def _add(sums: tuple[Array, Array], term: int, at: int, weight: Lanes, value: Lanes) -> None:
    by_cell, this_year = sums
    store(by_cell, (term, at), load(by_cell, (term, at)) + value)
    store(this_year, term, load(this_year, term) + weight * value)


@kernel
def add_terms(
    or_worse: Array, expected: Array, truth: tuple[Array, ...], out: tuple[Array, ...]
) -> None:
    """Sum each case's terms by cell (term, cell), and weighted by area by year (term, year).

    The terms are: cases; the six of `moment_terms`; the second and third moments of the gain in RPS
    if outcomes follow the reference; and pairs of the model's loss and another's: RPS beside the
    reference, RPS beside each rival, and each event's Brier score. `losses` receives each case's
    RPS, the reference's, the gain less its mean if outcomes follow the reference, and a one.
    """
    category, observed, reference, rivals, weights = truth
    by_cell, by_year, losses = out
    events, years, cells = or_worse.shape
    first_brier = 11 + 2 * len(rivals)
    this_year = np.zeros((len(by_year), WIDTH))
    sums, zero = (by_cell, this_year), filled(weights, 0)
    for year in range(years):
        for at in range(0, cells, WIDTH):
            weight, seen = load(weights, at), load(category, (year, at))
            x, y = load(expected, (year, at)), load(observed, (year, at))
            paired = if_less((x + y) * 0.0, 1.0, 1.0, 0.0)
            x, y = if_less(0.0, paired, x, 0.0), if_less(0.0, paired, y, 0.0)
            valid = if_less(load(or_worse, (0, year, at)), np.inf, 1.0, 0.0)

            rps = reference_rps = start = zero
            for event in range(events):
                chance = if_less(0.0, valid, load(or_worse, (event, year, at)), 0.0)
                usual = if_less(0.0, valid, load(reference, (event, year, at)), 0.0)
                happened = if_less(event, seen, valid, 0.0)
                brier = (chance - happened) * (chance - happened)
                reference_brier = (usual - happened) * (usual - happened)
                _add(sums, first_brier + 2 * event, at, weight, brier)
                _add(sums, first_brier + 2 * event + 1, at, weight, reference_brier)
                rps, reference_rps = rps + brier, reference_rps + reference_brier
                start -= 2 * usual * (chance - usual)

            # The gain had each category come about, from none to the worst.
            gain, actual, reached, second, third = start, start, valid, zero, zero
            for event in range(events):
                usual = if_less(0.0, valid, load(reference, (event, year, at)), 0.0)
                square = (reached - usual) * gain * gain
                second, third, reached = second + square, third + square * gain, usual
                gain += 2 * if_less(0.0, valid, load(or_worse, (event, year, at)) - usual, 0.0)
                actual = if_less(event, seen, gain, actual)
            square = reached * gain * gain
            second, third = second + square, third + square * gain

            terms = valid, paired, x, y, x * x, y * y, x * y, second, third, rps, reference_rps
            for term in range(len(terms)):
                _add(sums, term, at, weight, terms[term])
            for rival in range(len(rivals)):
                other = load(rivals, (rival, year, at))
                _add(sums, 11 + 2 * rival, at, weight, if_less(other, np.inf, rps, 0.0))
                _add(sums, 12 + 2 * rival, at, weight, if_less(other, np.inf, other * valid, 0.0))
            store(losses, (0, year, at), rps)
            store(losses, (1, year, at), reference_rps)
            store(losses, (2, year, at), actual)
            store(losses, (3, year, at), valid)
        for term in range(len(by_year)):
            by_year[term, year] = total(load(this_year, term))
            store(this_year, term, 0.0)


@kernel
def add_residuals(values: Array, base: Array, out: Array) -> None:
    """By cell: the sums of `values`, and of their residuals' squares and year-to-year products.

    The residuals are what is left once the multiple of `base` that has the same sum is taken off.
    """
    years, cells = values.shape
    for at in range(0, cells, WIDTH):
        top = bottom = squares = lagged = before = filled(values, 0)
        for year in range(years):
            top, bottom = top + load(values, (year, at)), bottom + load(base, (year, at))
        multiple = top / bottom
        for year in range(years):
            residual = load(values, (year, at)) - load(base, (year, at)) * multiple
            squares, lagged = squares + residual * residual, lagged + residual * before
            before = residual
        store(out, (0, at), top)
        store(out, (1, at), squares)
        store(out, (2, at), lagged)


@helper
def _in_ticks(chance: Lanes) -> Lanes:
    ticks = chance * TICKS + 0.5
    return truncated(if_less(0.0, ticks, if_less(ticks, TICKS, ticks, TICKS), 0.0))


@helper
def _rebased(chance: Lanes, reference: Lanes, usual: float) -> Lanes:
    """The chances whose odds stand to the `usual` ones as `chance` stands to its `reference`.

    Ranking by these gives no credit for knowing that drought is commoner in some cells, or in some
    periods, than in others (Hamill and Juras 2006).
    """
    raised = usual * (1 - reference) * chance
    whole = raised + (1 - usual) * reference * (1 - chance)
    return if_less(0.0, whole, raised / whole, usual)


def table_shapes(events: int) -> dict[str, tuple[int, ...]]:
    """A year's tables, in the order of `add_tables`. All but the count are weighted by area.

    `binned` and `promised` are (event, happened, bin). `roc` is (event, 3, bin): the weights
    without the event, with it, and by which the reference expects it more often than is nominal.
    """
    return {
        "count": (),
        "promised squared": (events,),
        "confusion": (events + 1, events + 1),
        "binned": (events, 2, RELIABILITY_STEPS + 1),
        "promised": (events, 2, RELIABILITY_STEPS + 1),
        "roc": (events, 3, ROC_STEPS + 1),
    }


@helper
def _enter(entries: Array, number: int, place: Lanes, amount: Lanes) -> None:
    store(entries, (number, 0), place)
    store(entries, (number, 1), amount)


@kernel
def add_tables(
    or_worse: Array,
    truth: tuple[Array, ...],
    rule: tuple[Array, bool, int],
    out: tuple[Array, ...],
) -> None:
    """Count cases into tables, and note each case's rank for `fill_roc_areas`.

    `rule` is the nominal chances, whether the reference ever leaves them, and the `least_tick`.
    Each row of `tables` is a year, and holds the flattened tables of `table_shapes`. `ranks`
    (event, cell, year) and `confusion` (observed x forecast, cell) cover the commoner events only.
    """
    category, _, reference, _, weights = truth
    nominal, varied, warn_at = rule
    confusion, ranks, tables = out
    events, years, cells = or_worse.shape
    common, width = len(ranks), TICKS // RELIABILITY_STEPS
    bins, steps = RELIABILITY_STEPS + 1, ROC_STEPS + 1
    binned = 1 + events + (events + 1) ** 2
    promised = binned + events * 2 * bins
    roc = promised + events * 2 * bins
    # Places and amounts are found for sixteen cases at once, and then added one by one.
    entries, ranked = np.zeros((4 * events + 1, 2, WIDTH)), np.zeros(WIDTH)
    for year in range(years):
        for at in range(0, cells, WIDTH):
            valid = if_less(load(or_worse, (0, year, at)), np.inf, 1.0, 0.0)
            weight, seen = load(weights, at) * valid, load(category, (year, at)) * valid
            tables[year, 0] += total(if_less(0.0, weight, 1.0, 0.0))
            likeliest = called = filled(weights, 0)
            most, reached = filled(weights, -np.inf), filled(weights, TICKS)
            for event in range(events):
                chance = if_less(0.0, valid, load(or_worse, (event, year, at)), 0.0)
                rank = ticks = _in_ticks(chance)
                excess, happened = filled(weights, 0), if_less(event, seen, 1.0, 0.0)
                if varied:
                    usual = if_less(0.0, valid, load(reference, (event, year, at)), 0.0)
                    rank = _in_ticks(_rebased(chance, usual, nominal[event]))
                    excess = usual - nominal[event]
                tables[year, 1 + event] += total(weight * chance * chance)
                place = (2 * event + happened) * bins + (ticks + (width / 2 + 0.5)) * (1 / width)
                _enter(entries, 3 * event + 1, binned + place, weight)
                _enter(entries, 3 * event + 2, promised + place, weight * chance)
                place = roc + 3 * event * steps + root(rank * (ROC_STEPS**2 / TICKS)) + 0.5
                _enter(entries, 3 * event + 3, place + happened * steps, weight)
                _enter(entries, 3 * events + 1 + event, place + 2 * steps, weight * excess)
                if event < common:
                    store(ranked, 0, if_less(0.0, valid, rank + happened * _HAPPENED, np.inf))
                    for lane in range(WIDTH):
                        ranks[event, np.uintp(at + lane), year] = ranked[lane]
                called += if_less(ticks, warn_at, 0.0, 1.0)
                likeliest = if_less(most, reached - ticks, event, likeliest)
                most, reached = if_less(most, reached - ticks, reached - ticks, most), ticks
            if warn_at == _LIKELIEST:
                called = if_less(most, reached, events, likeliest)
            _enter(entries, plain(0), 1 + events + seen * (events + 1) + called, weight)
            for lane in range(WIDTH):
                for entry in range((4 if varied else 3) * events + 1):
                    index = np.uint32(np.int32(entries[entry, 0, lane]))
                    tables[year, index] += entries[entry, 1, lane]

            pair = if_less(seen, common, seen, common) * (common + 1)
            pair += if_less(called, common, called, common)
            for row in range(len(confusion)):
                found = if_less(pair, row, 0.0, if_less(row, pair, 0.0, valid))
                store(confusion, (row, at), load(confusion, (row, at)) + found)


@kernel
def fill_roc_areas(ranks: Array, years: int, areas: Array) -> None:
    """How often an event was given a higher chance than a non-event. Ties count one half.

    Each row of `ranks` is as `add_tables` leaves it, and infinite where it is padded.
    """
    listed = np.zeros(years + 1, np.float32)
    for row in range(len(ranks)):
        wins, events, cases = filled(ranks, 0), 0, 0
        for year in range(years):
            rank = listed[np.uintp(events)] = ranks[row, year]
            events += (rank >= _HAPPENED) & (rank < np.inf)
            cases += rank < np.inf
        for event in range(events):
            rank = listed[event] - _HAPPENED
            for at in range(0, years, WIDTH):
                other = load(ranks, (row, at))
                wins += if_less(other, rank, 1.0, if_less(rank, other, 0.0, 0.5))
        areas[row] = total(wins) / (events * (cases - events))

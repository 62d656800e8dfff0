"""The sums behind every verification score, from one model's forecasts of a chunk of cells.

An event is a category "or worse". Arrays are (year, cell) or (event, year, cell), with cells padded
to whole lanes. The observed `category` is negative where nothing was observed, as in the padding.
"""

import bisect
import math

import numpy as np

from gridcast.conventions import Array
from gridcast.kernels.compile import kernel
from gridcast.kernels.lanes import WIDTH, Lanes, filled, helper, if_less, load, store, total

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
def fill_or_worse(
    probability: Array, live: Array, category: Array, reference: Array, out: tuple[Array, ...]
) -> None:
    """From some `live` cells of (category, year, cell): each event's chance, and the outcome's.

    Where a case lacks its forecast or its observation these are NaN and one. A cell whose chances
    never leave the reference's by more than rounding is marked as the `same`, and takes the
    reference's own, so that rounding earns no score.
    """
    or_worse, given, same = out
    events, years, cells = or_worse.shape
    shares, gaps = np.zeros((events + 1, cells)), np.zeros(cells)
    for year in range(years):
        for row in range(events + 1):
            for cell in range(len(live)):
                shares[row, cell] = probability[row, year, live[cell]]
        for at in range(0, cells, WIDTH):
            seen, gap = load(category, (year, at)), load(gaps, at)
            blank, outcome = if_less(seen, 0.0, np.nan, 0.0), filled(shares, 1)
            for row in range(events + 1):
                blank += load(shares, (row, at)) * 0.0
                outcome = if_less(seen, row, outcome, load(shares, (row, at)))
            store(given, (year, at), if_less(blank, 1.0, outcome, 1.0))
            chance = blank
            for event in range(events - 1, -1, -1):
                chance += load(shares, (event + 1, at))
                store(or_worse, (event, year, at), chance)
                apart = chance - load(reference, (event, year, at))
                gap = if_less(gap, apart * apart, apart * apart, gap)
            store(gaps, at, gap)
    anywhere = False
    for cell in range(len(live)):
        same[cell] = gaps[cell] <= SAME_CHANCE**2
        anywhere |= same[cell]
    for event in range(events if anywhere else 0):
        for year in range(years):
            for at in range(0, cells, WIDTH):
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
def _in_ticks(chance: float) -> int:
    ticks = chance * TICKS + 0.5
    return np.int32(min(ticks, float(TICKS)) if ticks > 0 else 0.0)  # type: ignore[return-value]


@helper
def _rebased(chance: float, reference: float, usual: float) -> float:
    """The chance whose odds stand to the `usual` ones as `chance` stands to its `reference`.

    Ranking by these gives no credit for knowing that drought is commoner in some cells, or in some
    periods, than in others (Hamill and Juras 2006).
    """
    raised = usual * (1 - reference) * chance
    lowered = (1 - usual) * reference * (1 - chance)
    return raised / (raised + lowered) if raised + lowered > 0 else usual


@helper
def _name_categories(ticks: Array, warn_at: int, called: Array, most: Array) -> None:
    """The category that each forecast names, from its events' ticks and a last row of zeros."""
    for cell in range(len(called)):
        called[cell], most[cell] = 0, TICKS - ticks[0, cell]
    for event in range(len(ticks) - 1):
        if warn_at != _LIKELIEST:
            for cell in range(len(called)):
                called[cell] += ticks[event, cell] >= warn_at
            continue
        for cell in range(len(called)):
            share = ticks[event, cell] - ticks[event + 1, cell]
            if share > most[cell]:
                called[cell], most[cell] = event + 1, share


@helper
def _roc_area(ranks: Array, row: int, years: int) -> float:
    """How often an event was given a higher chance than a non-event. Ties count one half."""
    wins, events, others = filled(ranks, 0), 0, 0
    for year in range(years):
        others += ranks[row, year] < _HAPPENED
        rank = ranks[row, year] - _HAPPENED
        if 0 <= rank <= TICKS:
            events += 1
            for at in range(0, years, WIDTH):
                other = load(ranks, (row, at))
                wins += if_less(other, rank, 1.0, if_less(rank, other, 0.0, 0.5))
    return total(wins) / (events * others)


@kernel
def add_tables(
    or_worse: Array,
    truth: tuple[Array, ...],
    rule: tuple[Array, bool, int],
    by_cell: tuple[Array, ...],
    by_year: tuple[Array, ...],
) -> None:
    """Count cases into zeroed tables: by cell for the commoner events, and by year for all.

    `rule` is the nominal chances, whether the reference ever leaves them, and the `least_tick`.
    `roc` (year, event, 3, bin) gets the weights without each event, those with it, and those by
    which the reference expects it more often than is nominal. `ranks` (event and cell, year) is
    room to work in, infinite where it is padded.
    """
    category, _, reference, _, weights = truth
    nominal, varied, warn_at = rule
    cell_confusion, areas, ranks = by_cell
    count, confusion, binned, promised, promised_squared, roc = by_year
    events, years, cells = or_worse.shape
    common, width = len(areas), TICKS // RELIABILITY_STEPS
    ticks, ranked = np.zeros((events + 1, cells), np.int32), np.zeros((events, cells), np.int32)
    coarse, fine = np.zeros((events, cells), np.uint32), np.zeros((events, cells), np.uint32)
    called, most = np.zeros(cells, np.uint32), np.zeros(cells, np.int32)
    curves = np.zeros((events, 3, ROC_STEPS + 1))
    for year in range(years):
        for event in range(events):
            for cell in range(cells):
                ticks[event, cell] = ranked[event, cell] = _in_ticks(or_worse[event, year, cell])
            for cell in range(cells if varied else 0):
                chance, usual = or_worse[event, year, cell], reference[event, year, cell]
                ranked[event, cell] = _in_ticks(_rebased(chance, usual, nominal[event]))
            for cell in range(cells):
                coarse[event, cell] = np.int32((ticks[event, cell] + width / 2 + 0.5) / width)
            for cell in range(cells):
                steps = math.sqrt(ranked[event, cell] * (ROC_STEPS**2 / TICKS))
                fine[event, cell] = np.int32(steps + 0.5)
        _name_categories(ticks, warn_at, called, most)

        for cell in range(cells):
            if math.isnan(or_worse[0, year, cell]):
                for event in range(common):
                    ranks[event * cells + cell, year] = np.inf
                continue
            weight, seen = weights[cell], np.uintp(category[year, cell])
            count[year] += weight > 0
            confusion[year, seen, called[cell]] += weight
            last = np.uintp(common)
            cell_confusion[min(seen, last), min(called[cell], last), cell] += 1
            for event in range(events):
                happened = np.uintp(category[year, cell] > event)
                chance = or_worse[event, year, cell]
                binned[year, event, happened, coarse[event, cell]] += weight
                promised[year, event, happened, coarse[event, cell]] += weight * chance
                promised_squared[year, event] += weight * chance * chance
                curves[event, happened, fine[event, cell]] += weight
                if varied:
                    excess = reference[event, year, cell] - nominal[event]
                    curves[event, 2, fine[event, cell]] += weight * excess
                if event < common:
                    ranks[event * cells + cell, year] = ranked[event, cell] + happened * _HAPPENED
        for event in range(events):
            for kind in range(3 if varied else 2):
                for place in range(ROC_STEPS + 1):
                    roc[year, event, kind, place] = curves[event, kind, place]
                    curves[event, kind, place] = 0
    for event in range(common):
        for cell in range(cells):
            areas[event, cell] = _roc_area(ranks, event * cells + cell, years)

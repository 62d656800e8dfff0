"""Whole months that cannot be weather, judged by the region's earlier years.

The limits lie beyond every month of the real records that benchmarks/plausibility.py replays.
"""

from collections.abc import Iterator

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array
from gridcast.plausibility.cells import Ranked, Tally, centre_and_spread, earlier, third_in_a_row

Verdicts = Iterator[tuple[str, Array]]
"""What is wrong, in words that follow "is", and the months of which it holds."""

_ISOLATED_SHARE = 0.05
_MANY_CELLS = 10
_NINES = (9, 9.9, 9.99, 9.999, 99, 99.9, 99.99, 999, 999.9, 9999)
# By the months in a total: the mm that every year must have had, and the chance, under a gamma
# distribution, below which the total is not believed.
_DRY_SPELLS = {1: (20, 1e-9), 2: (5, 1e-7), 3: (1, 1e-5)}
_REPEAT_CHANCE = 1e-7


def history(series: Array) -> Array:
    """(other year, month): each month's earlier years; early on, the others of the first years."""
    years = series.reshape(-1, 12)
    number = np.arange(len(years))
    other, own = number[:, None, None], number[None, :, None]
    is_early = np.isfinite(years).cumsum(axis=0) <= FEWEST_YEARS + 1
    known = (other != own) & ((other < own) | is_early[:, None])
    return np.where(known, years[:, None], np.nan).reshape(len(years), -1)


def is_isolated(count: Array, tally: Tally) -> Array:
    """Whether so many cells are too few to speak for the month."""
    few = np.maximum(_ISOLATED_SHARE * tally.sums["present"], 1)
    return (count <= few) & (len(tally.held) > 1)


def broken(tally: Tally, quantity: str | None, is_recent: Array) -> Verdicts:
    """The faults that would spoil a fit, or a forecast made from the recent months."""
    sums, is_rain = tally.sums, quantity == "precipitation"
    wild = sums["wild"]
    yield "beyond what weather can do", (wild > 0) & ~is_isolated(wild, tally)
    # A month with few of its cells says little of the region.
    speaks = 2 * sums["sound"] > np.fmax(Ranked(history(1.0 * sums["sound"])).at(0.5), 0)
    signal = np.where(speaks, sums["signal"] / sums["normal"], np.nan)
    if is_rain:
        normal = Ranked(history(np.where(speaks, sums["normal"] / sums["sound"], np.nan)))
        # Where a calendar month often reads zero, that may be a coarse record's rounding.
        rainless = 1 - sums["telling"] / sums["present"]
        rounding = rainless * np.fmin.accumulate(tally.finest) / 2
        rounding = np.where(Ranked(history(rainless)).mean() > 0.02, rounding, 0)
        rain = signal * normal.at(0.5) + rounding
        yield "several times the wettest on record", rain > 3 * Ranked(history(rain)).at(1) + 200
        for why, spell in _spells(rain):
            # A gauge does have the odd such spell, and an old one hardly moves a fit.
            lasts = np.convolve(spell, np.ones(13), "same") > 5
            yield why, spell & (is_recent | lasts | (len(tally.held) >= _MANY_CELLS))
        many = np.maximum(sums["present"] / 4, _MANY_CELLS)
        yield "rainless in many cells where rain never fails", sums["rainless"] >= many
        is_spell = _whole_spell(sums["dry_spell"] >= many, 3)
        yield "almost rainless in many cells where rain never fails", is_spell
    else:
        yield "far outside its history", _far(signal, 7 if quantity == "temperature" else 4)
        yield "a code for a missing value, it seems", _coded(tally)
    is_flat = (tally.least == tally.most) & (sums["present"] >= _MANY_CELLS)
    is_new = Ranked(history(np.where(sums["present"] > 0, is_flat, np.nan))).at(0.9) == 0
    yield "the same in every cell", is_flat & is_new & ~(is_rain & (tally.most < 1))


def _spells(rain: Array) -> Verdicts:
    from scipy.special import gammainc  # kept out of start-up

    usual = Ranked(history(rain))
    relative = rain / np.maximum(usual.mean(), 0.1)
    for length, (sure, chance) in _DRY_SPELLS.items():
        total = np.sum([earlier(rain, back) for back in range(length)], axis=0)
        shares = np.array([earlier(relative, back) for back in range(length)])
        past = Ranked(history(total))
        scale = (past.mean(2) - past.mean() ** 2) / past.mean()
        is_dry = (total < past.at(0) / 4) & (past.at(0) > sure) & (shares.max(axis=0) < 0.15)
        is_dry &= gammainc(past.mean() / scale, (total + 0.1) / scale) < chance
        yield "far drier than any drought on record", _whole_spell(is_dry, length)
    is_wet = (total > 2 * past.at(1) + 50) & (shares.min(axis=0) > 3.5)
    yield "several times the usual, month after month", _whole_spell(is_wet, length)
    is_spell = third_in_a_row((rain == 0) & (usual.at(0) > 0))
    yield "without any rain, for the first time on record", _whole_spell(is_spell, 3)


def _whole_spell(ends: Array, length: int) -> Array:
    return np.any([np.roll(ends, -back) for back in range(length)], axis=0)


def _far(departure: Array, least: float) -> Array:
    """Six of the region's spreads from usual, `least` of its cells', and well past its record."""
    past = history(departure).reshape(-1, len(departure) // 12, 12).transpose(0, 2, 1)
    centre, spread = centre_and_spread(past)
    highest, lowest = (end.reduce(past - centre, axis=(0, 1)) for end in (np.fmax, np.fmin))
    now = departure.reshape(-1, 12).T - centre
    beyond = np.maximum(now - highest, lowest - now)
    return ((abs(now) > np.maximum(6 * spread, least)) & (beyond > 2.5 * spread)).T.ravel()


def _coded(tally: Tally) -> Array:
    """Nines, in every cell, well outside all that the other years hold."""
    value = np.where(tally.least == tally.most, tally.least, np.nan)
    is_nines = np.isclose(abs(value)[:, None], _NINES, rtol=1e-6).any(axis=1)
    low, high = (
        end.reduce(history(np.where(is_nines, np.nan, own)).reshape(len(own) // 12, -1, 12), (0, 2))
        for end, own in ((np.fmin, tally.least), (np.fmax, tally.most))
    )
    beyond = np.maximum(low.repeat(12) - value, value - high.repeat(12))
    return is_nines & (beyond > 0.2 * (high - low).repeat(12))


def repeated(tally: Tally, quantity: str | None) -> Verdicts:
    """Copies of an earlier month, in more cells or for longer than rounding explains."""
    telling = tally.sums["telling"]
    sources = {"as_last_month": "the month before"}
    if len(tally.held) >= _MANY_CELLS:  # one series may rightly be filled with its normals
        sources["as_last_year"] = "the year before"
    for name, source in sources.items():
        same = tally.sums[name]
        is_copy = (same > 0) & (same >= 0.95 * telling)
        start = np.maximum.accumulate(np.where(is_copy, 0, np.arange(len(same))))
        equal, compared = same.cumsum(), telling.cumsum()
        by_chance = (equal[start] + 2) / (compared[start] + 2)
        # The cells of a smooth field are rounded alike, so they count as only a few.
        evidence = same.clip(max=20 if quantity == "precipitation" else 4).cumsum()
        is_rare = by_chance ** (evidence - evidence[start]) < _REPEAT_CHANCE
        has_varied = ((telling > 0) & ~is_copy).cumsum() > 24  # normals may stand in for a record
        yield f"a copy of {source}", is_rare & has_varied

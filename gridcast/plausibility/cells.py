"""Each cell's values beside its own first twenty years, and what they add up to in each month.

The first years are the yardstick because every forecast comes after them: no later month can change
which earlier values are blanked.
"""

from dataclasses import dataclass

import numpy as np

from gridcast.conventions import FEWEST_YEARS, Array

FEWEST_TO_JUDGE = 15
"""Years of a calendar month without which nothing is said of it."""

_WILD_SPREADS = 8
# The least spread that is assumed, in the package's units, so that a steady climate may still have
# a heat wave. An index may stand at 8.2, where some programs put a probability of zero.
_LEAST_SPREAD = {
    "temperature": 1.5,
    "pet": 20.0,
    "humidity": 6.0,
    "wind": 1.0,
    "radiation": 2.0,
    "sunshine": 1.2,
    "index": 1.1,
}
# A cyclone can bring a desert 1,000 mm, and a wet place several times its wettest usual month.
_WILD_TIMES, _WILD_MM = 4, 1000
_SURE_RAIN_MM, _DRY_SHARE = 40, 0.15


@dataclass(frozen=True)
class Tally:
    """What some cells hold. Tallies of different cells add up."""

    sums: dict[str, Array]
    """By month."""
    least: Array
    most: Array
    finest: Array
    """The least value above zero."""
    wild: Array
    """(month, cell) positions of values that cannot be weather."""
    parched: Array
    """The same, for the third month or later without rain where rain never fails."""
    held: Array
    """The cells that have any value."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            {name: values + other.sums[name] for name, values in self.sums.items()},
            np.fmin(self.least, other.least),
            np.fmax(self.most, other.most),
            np.fmin(self.finest, other.finest),
            np.concatenate([self.wild, other.wild]),
            np.concatenate([self.parched, other.parched]),
            np.concatenate([self.held, other.held]),
        )


class Ranked:
    """Samples along the first axis, of unequal size. Statistics of a small one are NaN."""

    def __init__(self, values: Array) -> None:
        self.values = np.sort(values, axis=0)
        self.size = np.isfinite(values).sum(axis=0)

    def at(self, share: float) -> Array:
        rank = np.rint(share * (self.size - 1)).astype(int).clip(min=0)
        found = np.take_along_axis(self.values, rank[None], axis=0)[0]
        return np.where(self.size >= FEWEST_TO_JUDGE, found, np.nan)

    def mean(self, power: int = 1) -> Array:
        return np.nansum(self.values**power, axis=0) / self.size.clip(min=1)


def earlier(values: Array, steps: int) -> Array:
    """What stood `steps` months before each month."""
    moved = np.roll(values, steps, axis=0)
    moved[:steps] = False if values.dtype == bool else np.nan
    return moved


def third_in_a_row(holds: Array) -> Array:
    return holds & earlier(holds, 1) & earlier(holds, 2)


def centre_and_spread(years: Array) -> tuple[Array, Array]:
    """Each calendar month's median and standard deviation, from (year, month, ...), robustly.

    A month's spread is never less than that of all months together.
    """
    by_month = Ranked(years)
    centre = by_month.at(0.5)
    pooled = Ranked((years - centre).reshape(len(years) * 12, *years.shape[2:]))
    own = (by_month.at(0.75) - by_month.at(0.25)) / 1.35
    return centre, np.fmax(own, (pooled.at(0.95) - pooled.at(0.05)) / 3.29)


def tally(values: Array, cells: Array, quantity: str | None) -> Tally:
    """Judge `values` (month, cell), which cover whole years. `cells` numbers them.

    Without a quantity they are a predictor's, and `cells` is (level or lead, point).
    """
    held = np.isfinite(values).any(axis=0)
    group = np.indices(cells.shape)[0].ravel()[held]
    values, cells = values[:, held], cells.ravel()[held]
    present = np.isfinite(values)
    years = np.where(present, values, np.nan).reshape(len(values) // 12, 12, len(cells))
    is_early = present.reshape(years.shape)
    is_early = is_early & (is_early.cumsum(axis=0, dtype=np.int16) <= FEWEST_YEARS)
    rows = slice(np.flatnonzero(is_early.any(axis=(1, 2))).max(initial=0) + 1)
    early = np.where(is_early[rows], years[rows], np.nan)
    if quantity == "precipitation":
        wild, dry, signal, normal = _rain(years, early)
    else:
        wild, signal = _departures(years, early, quantity, group)
        dry, normal = np.zeros_like(wild), np.ones(1, np.float32)
    values, wild, dry = (one.reshape(present.shape) for one in (years, wild, dry))
    sound = present & ~wild & np.isfinite(signal + normal).reshape(present.shape)
    telling = present & (values != 0)
    rainless = dry & ~telling

    def total(terms: Array, where: Array = sound) -> Array:
        terms = np.broadcast_to(terms, years.shape).reshape(present.shape)
        return terms.sum(axis=1, where=where, dtype=np.float64)

    def positions(found: Array) -> Array:
        month, cell = np.nonzero(found)
        return np.column_stack([month, cells[cell]])

    counted = {
        "present": present,
        "sound": sound,
        "wild": wild,
        "rainless": rainless,
        "dry_spell": third_in_a_row(dry),
        "telling": telling,
        "as_last_month": telling & (values == earlier(values, 1)),
        "as_last_year": telling & (values == earlier(values, 12)),
    }
    sums = {name: np.count_nonzero(found, axis=1) for name, found in counted.items()}
    sums |= {"value": total(years, present), "signal": total(signal), "normal": total(normal)}
    return Tally(
        sums,
        np.fmin.reduce(values, axis=1, initial=np.nan),
        np.fmax.reduce(values, axis=1, initial=np.nan),
        np.fmin.reduce(values, axis=1, initial=np.nan, where=values > 0),
        positions(wild),
        positions(third_in_a_row(rainless)),
        cells,
    )


def _rain(years: Array, early: Array) -> tuple[Array, Array, Array, Array]:
    usual = Ranked(early)
    low, high = usual.at(0.1), usual.at(0.9)
    most = _WILD_TIMES * np.fmax.reduce(high, axis=0) + _WILD_MM
    dry = years < np.where(low >= _SURE_RAIN_MM, _DRY_SHARE * low, -np.inf)
    normal = np.nansum(np.minimum(early, 2 * high), axis=0) / usual.size.clip(min=1)
    return years > most, dry, years, np.where(np.isnan(high), np.nan, normal).astype(np.float32)


def _departures(
    years: Array, early: Array, quantity: str | None, group: Array
) -> tuple[Array, Array]:
    """Which values are wild, and each one's distance from the usual in spreads."""
    if quantity is None and _is_like_rain(early):
        years, early = np.cbrt(years), np.cbrt(early)
    centre, spread = centre_and_spread(early)
    if quantity:
        spread = np.maximum(spread, _LEAST_SPREAD[quantity])
    else:  # a point under ice or in a desert hardly varies, until one year it does
        typical = np.bincount(group, np.fmax.reduce(spread, axis=0, initial=0))
        typical = (typical / np.bincount(group).clip(min=1))[group]
        spread = np.where(spread < typical / 10, 3 * typical, np.maximum(spread, typical))
    departure = (years - centre) / np.where(spread > 0, spread, np.nan).astype(np.float32)
    wild, before = np.zeros(years.shape, bool), np.zeros_like(departure[0])
    for year, now in enumerate(departure):  # a trend may go far, but it does not jump
        wild[year] = (abs(now) > _WILD_SPREADS) & (abs(now - before) > _WILD_SPREADS - 1)
        before = np.where(wild[year] | np.isnan(now), before, now)
    return wild, departure


def _is_like_rain(early: Array) -> bool:
    """Whether the values are bounded by zero and often near it, and so have a long upper tail."""
    known = early[np.isfinite(early)]
    if not known.size:
        return False
    lowest, low, high = np.quantile(known[:: known.size // 100_000 + 1], [0.01, 0.1, 0.9])
    return bool(lowest >= -0.001 * high and low < 0.25 * high)

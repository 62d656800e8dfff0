"""Telling readings from codes and impossible values, and refusing units that values contradict.

Files and arrays go through the same rules. Values may stop a read; they never choose a unit.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io.units import (
    MEAN_MONTH_DAYS,
    Conversion,
    Quantity,
    factor,
    find_conversion,
)

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
FILLS = (
    *_NINES, *(-nines for nines in _NINES),
    -99, -888, -8888, -1000, -32768, -32767, 29999, 32766, 32767, 65535, -2147483647, 1e10, -1e10,
)  # fmt: skip
"""Numbers that stand for "missing" in files that do not say so, or that name another."""

HUGE = 1e15
_WETTEST_DAY = 2000  # mm; the record is 1,825, on Réunion
_CUSTOMARY = {"temperature": "degC", "humidity": "%", "sunshine": "hours"}


def among(values: Array, codes: Sequence[float]) -> Array:
    """Where values are huge, or equal a code to within the rounding of float32 and unpacking."""
    ordered = np.unique([*codes, HUGE])
    least = float(np.abs(ordered).min()) * 0.999
    found = np.ascontiguousarray((values >= least) | (values <= -least))
    if (at := np.flatnonzero(found)).size:
        large = values.flat[at]
        nearest = ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, large)]
        found.flat[at] = (abs(large) > HUGE) | (abs(large - nearest) <= 2e-7 * abs(nearest))
    return found


def find_fills(sample: Array, candidates: Sequence[float], whole: bool, water: bool) -> list[float]:
    """The candidates that do not belong with a file's other values, or with a sample of them.

    999.9 is a fill among temperatures and a reading among pressures: a fill lies well outside the
    other values, or is commoner than all its neighbours together.
    """
    suspect = among(sample, candidates)
    seen, ordinary = sample[suspect], sample[~suspect & ~np.isnan(sample)]
    low, high = (float(ordinary.min()), float(ordinary.max())) if ordinary.size else (0.0, 0.0)
    margin = 0.25 if whole and ordinary.size >= 100 else 2
    above = high + margin * max(high - low, abs(high) / 2)
    above = max(above, 100) if water else above  # any desert may see one storm of 99.9 mm

    def is_common(code: float) -> bool:
        count = np.count_nonzero(np.isclose(seen, code, 2e-7, 0)) if code in FILLS else 0
        return bool(count > 2 and count > np.count_nonzero(abs(ordinary / code - 1) < 0.1))

    below = min(0, low - (high - low) / 10)
    return [code for code in candidates if not below <= code <= above or is_common(code)]


@dataclass(frozen=True)
class Reading:
    """What a series' numbers stand for, and so which of them are possible."""

    name: str
    quantity: Quantity
    units: str
    step_days: float = MEAN_MONTH_DAYS

    @cached_property
    def conversion(self) -> Conversion:
        return find_conversion(self.units, self.quantity)

    @property
    def scale(self) -> float:
        """What makes a value standard, with a step's amount as if it held for a month."""
        months = self.step_days / MEAN_MONTH_DAYS
        scale = factor(self.conversion, self.quantity, self.step_days, months)
        return scale / months if self.quantity.per == "month" else scale

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest possible value, in the series' own units."""
        low, high = self.quantity.possible
        if self.step_days < 20 and self.quantity.per:  # a day can far outdo a month's mean
            peak = _WETTEST_DAY * MEAN_MONTH_DAYS / 9500 / min(self.step_days, 1) ** 0.5
            low, high = low * 5, high * peak
        if low == 0:  # packing and spectral models dip below zero: 1 mm a month, 0.1 mm a step
            steps = MEAN_MONTH_DAYS / self.step_days if self.quantity.per == "month" else 1
            low = -max(0.999, 0.1 * steps)
        ends = [(end - self.conversion.offset) / self.scale for end in (low, high)]
        return min(ends), max(ends)

    def screened(self, values: Array, limits: tuple[float, float] | None = None) -> Array:
        """The values with the impossible ones missing; the same array if all are in order."""
        low, high = limits or self.limits
        floor = 0 if self.quantity.possible[0] == 0 and self.scale > 0 else low
        least, most = (end.reduce(values, None, initial=np.nan) for end in (np.fmin, np.fmax))
        if not (least < floor or most > high):
            return values
        return np.where((values < low) | (values > high), np.nan, np.maximum(values, floor))

    def check(self, sample: Array, stated: bool = False, months: int = 12) -> None:
        """Refuse units that these readings cannot be in, or, unless `stated`, are unlikely to."""
        if not sample.size:
            return
        low, high = self.limits
        wrong = (sample < low) | (sample > high)
        bad = sample[wrong]
        mean = sample.mean(where=~wrong, dtype=float) * self.scale if bad.size < sample.size else 0
        water, name = self.quantity.per == "month", self.quantity.name
        many = bad.size > max(2, sample.size / 10)  # more than bad readings explain
        in_all = self.quantity.per == "day" and self.conversion.per == "step"
        turned = self.units[1:] if self.units.startswith("-") else f"-{self.units}"
        cause = ""
        if many and not np.ptp(bad) and not wrong.all():
            cause = (
                f"and {bad[0]:g} seems a code. State `trace = {bad[0]:g}` or `missing = {bad[0]:g}`"
            )
        elif many or wrong.all() or (water and not -10 < mean < self.quantity.possible[1] / 3):
            sign = f', or `units = "{turned}"` to turn the sign' * (name == "pet")
            fix = f"State the true `units` (such as {self.quantity.examples}{sign}), or use a "
            fix = (
                self._if_sums
                if self._may_be_sums and mean >= 0
                else f"{fix}variable that is no anomaly"
            )
            cause = f"which cannot be {name} in those units. {fix}"
        elif self._may_be_sums and not stated:
            # Few slopes on Earth are so wet all year; but a few months may all be the monsoon's.
            soaked = np.mean(sample * self.scale > 1500) > 0.02 or mean > 700
            if soaked if months >= 12 and self.step_days < 40 else mean > 1400:
                cause = f"which would be {mean:,.0f} mm a month on average. {self._if_sums}"
        elif in_all and not stated and self.step_days > 20 and sample.max() <= high / 30:
            cause = f'too little for a month. State `units = "{self.units}/day"` if it is a day\'s'
        if cause:
            raise GridcastError(
                f"The units of '{self.name}' are given as '{self.units}', but the values run from "
                f"{sample.min():.4g} to {sample.max():.4g}, {cause}."
            )

    @property
    def _may_be_sums(self) -> bool:
        return self.quantity.per == "month" and self.conversion.per == "day" and self.step_days > 2

    @property
    def _if_sums(self) -> str:
        depth = self.conversion.scale  # of a day's amount, in mm
        amount = {1.0: "mm", 1e3: "m", -1e3: "-m"}.get(depth, f"{depth:g} * mm")
        return (
            f'If they are sums that kept the label of a rate, state `units = "{amount}"`; '
            f'if they are rates, `units = "{self.units}"`'
        )

    def check_labels(self, attrs: dict) -> None:
        """Refuse a rate on months whose other labels say that they were made from days."""
        methods, title = (str(attrs.get(key, "")).lower() for key in ("cell_methods", "long_name"))
        daily = attrs.get("time_step") == "day" or "daily" in title
        daily &= not re.search("mean|aver|month", f"{methods} {title}")
        summed = re.findall(r"time: (\w+)", methods)[-1:] == ["sum"]
        if self._may_be_sums and (summed or daily):
            label = f"'{methods}'" if summed else "daily"
            raise GridcastError(
                f"'{self.name}' is in '{self.units}' but is also labelled {label}, as when days "
                f"have been added into months. {self._if_sums}."
            )


def check_running(name: str, units: str, running: bool, changes: Array, opens: Array) -> None:
    """Refuse totals since midnight that are taken for amounts, and the reverse.

    `changes` are from one step to the next, and `opens` says which lead into a new day.
    """
    if not (largest := np.fmax.reduce(abs(changes), None, initial=0)):
        return
    signs = np.sign(changes) * (abs(changes) > largest / 100) * (-1 if units[0] == "-" else 1)
    rises, falls = ((signs[~opens] == sign).sum() for sign in (1, -1))
    grows = falls <= rises / 10 and (signs[opens] < 0).sum() > 1
    amount = re.sub(r"( since 00:00|/hour|/\d+min)$", "", units)
    if running and falls > max(2, rises / 2):
        raise GridcastError(
            f"'{name}' falls within a day, so it is no running total as ERA5-Land's is. "
            f'State `units = "{amount}/hour"` if each value is the amount of one hour.'
        )
    if not running and grows and rises > 2:
        raise GridcastError(
            f"'{name}' only grows through each day, as ERA5-Land's running totals do. If that is "
            f'what it is, state `units = "{amount} since 00:00"`; if not, `units = "{units}"`.'
        )


def assumed_units(
    name: str, quantity: Quantity, sample: Array, step_days: float, plain: bool
) -> str:
    """The customary units of a series that states none, if nothing else is plausible.

    `plain` formats, such as tables, have no place for units, and mm is their custom.
    """
    units = "mm" if plain and quantity.per == "month" else _CUSTOMARY.get(quantity.name)
    doubt = not units
    if sample.size and units == "mm":
        monthly, most = sample.mean() * MEAN_MONTH_DAYS / step_days, sample.max()
        small = monthly < 15 and most < (50 if step_days > 20 else 12)  # inches, or mm/day
        large = most >= 100 and monthly > (300 if step_days > 20 else 150)
        doubt = small or monthly > 1200 or (large and not (sample % 1).any())  # tenths of a mm
    elif sample.size and units in ("degC", "%"):
        low, high = np.quantile(sample[:: sample.size // 10_000 + 1], [0.01, 0.99])
        doubt = not (low > -70 and high < 52 if units == "degC" else 5 < high <= 105)
    if doubt:
        span = f" (from {sample.min():.4g} to {sample.max():.4g})" if sample.size else ""
        tenths = f", or 0.1 {quantity.units} for tenths" * bool(units)
        raise GridcastError(
            f"It does not give the units of '{name}', and its values{span} leave them in doubt. "
            f"State the `units`, such as {quantity.examples}{tenths}."
        )
    return str(units)


def map_blocks(function: Callable[[Array], Array], data: xr.DataArray) -> xr.DataArray:
    if data.chunks is None:
        return data.copy(False, function(data.to_numpy()))
    return data.copy(False, data.data.map_blocks(function, meta=np.empty(0, data.dtype)))

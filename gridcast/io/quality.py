"""Telling measurements from fill values, and checking that units fit the values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io.monthly import Steps
from gridcast.io.request import Request
from gridcast.io.units import (
    MEAN_MONTH_DAYS,
    Conversion,
    Quantity,
    factor,
    find_conversion,
    impossible_values,
)

_NINES = (99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999, 9999999)
FILLS = (
    *_NINES, *(-nines for nines in _NINES),
    -99, -888, -8888, -1000, -32768, -32767, 32766, 32767, 65535, -2147483647, 1e10, -1e10,
)  # fmt: skip
"""Numbers that stand for "missing" in files that do not say so, or that name another."""

_HUGE = 1e15
SAMPLE_VALUES = 2_000_000
_WETTEST_DAY = 2000  # mm; the record is 1,825, on Réunion
_ROUNDING = 0.1  # mm; packing and spectral models leave rain this far below zero


@dataclass(frozen=True)
class Screen:
    """Blanks fill values and impossible values. Limits are in the file's units."""

    fills: tuple[float, ...] = ()
    low: float = -_HUGE
    high: float = _HUGE
    floor: float | None = None

    def is_fill(self, values: Array) -> Array:
        least = min([_HUGE, *map(abs, self.fills)]) * 0.999
        found = np.ascontiguousarray((values >= least) | (values <= -least))
        if (at := np.flatnonzero(found)).size:
            large = values.flat[at]
            found.flat[at] = (np.abs(large) > _HUGE) | _among(large, (*self.fills, _HUGE))
        return found

    def is_impossible(self, values: Array) -> Array:
        return (values < self.low) | (values > self.high)

    def __call__(self, values: Array) -> Array:
        screened = values.copy() if self.floor is None else np.maximum(values, self.floor)
        screened[self.is_fill(values) | self.is_impossible(values)] = np.nan
        return screened


def _among(values: Array, fills: Sequence[float]) -> Array:
    """Equality to within the rounding of float32 and of unpacking."""
    ordered = np.unique(np.array(fills, dtype=np.float64))
    nearest = ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)]
    return np.abs(values - nearest) <= 2e-7 * np.abs(nearest)


def take_sample(data: xr.DataArray, seam: Array, whole: bool) -> Array:
    """The values that are present: all of them, or a part that is cheap to read."""
    if seam.size:  # in one piece, the whole globe between the two sides would be read
        sides = (data.isel(lon=side) for side in (slice(seam[0]), slice(seam[0], None)))
        return np.concatenate([take_sample(side, seam[1:], whole) for side in sides])
    spread = np.arange(1, 13) * 0.618034 % 1  # the golden ratio never keeps to one season
    if whole:
        values = data.to_numpy()
    elif data.attrs.get("steps_stored_together", 1) > 24 and "lat" in data.dims:
        # Each map of such a file is spread over all of it, so take patches over time.
        rows, columns = (spread * data.sizes["lat"]), np.arange(0.5, 12) / 12 * data.sizes["lon"]
        patches = (
            data[:4000].isel(lat=slice(int(row), int(row) + 4), lon=slice(int(at), int(at) + 4))
            for row, at in zip(rows, columns, strict=True)
        )
        values = np.concatenate([patch.to_numpy().ravel() for patch in patches])
    else:
        stride = int(np.sqrt(12 * data[0].size / SAMPLE_VALUES)) + 1
        thinned = data.isel(lat=slice(None, None, stride), missing_dims="ignore")
        positions = np.unique((spread[: 12 if stride < 4 else 4] * len(data)).astype(int))
        values = np.stack([thinned[at].to_numpy().ravel()[::stride] for at in positions])
    return values[~np.isnan(values)]


def find_fills(
    data: xr.DataArray, sample: Array, whole: bool, request: Request
) -> tuple[Screen, Array]:
    """A screen for the usual fill values that do not belong with the data, and the sample without.

    999.9 is a fill among temperatures and a reading among pressures, so the data decides: a fill
    lies well outside the other values, or is commoner than all its neighbours together.
    """
    stated = () if request.missing is None else (float(request.missing),)
    candidates = np.array([*FILLS, *data.attrs.get("suspects", ())], dtype=np.float64)
    suspect = Screen((*candidates, *stated)).is_fill(sample)
    seen = sample[suspect]
    ordinary = sample[~suspect] if seen.size else sample
    low, high = (float(ordinary.min()), float(ordinary.max())) if ordinary.size else (0.0, 0.0)
    margin = 0.25 if whole and ordinary.size >= 100 else 2
    above = high + margin * max(high - low, abs(high) / 2)
    outside = (candidates < min(0, low - (high - low) / 10)) | (candidates > above)
    for at in np.flatnonzero(~outside[: len(FILLS)]) if seen.size > 2 else ():
        if (count := np.count_nonzero(_among(seen, [FILLS[at]]))) > 2:
            outside[at] = count > np.count_nonzero(np.abs(ordinary / FILLS[at] - 1) < 0.1)
    screen = Screen((*candidates[outside].tolist(), *stated))
    found = screen.is_fill(seen)
    if unstated := [f"{fill:g}" for fill in np.unique(seen[found]) if fill not in stated]:
        request.note(f"{', '.join(dict.fromkeys(unstated[:5]))} is taken to mean missing.")
    return screen, np.r_[ordinary, seen[~found]] if found.any() else sample


def settle_units(data: xr.DataArray, sample: Array, steps: Steps, request: Request) -> str | None:
    """The units: as stated, else as the file gives them, else the only ones that fit."""
    if request.units:
        return request.units
    units = str(data.attrs.get("units", "")).strip()
    if units == "m" and data.name == "tp" and steps.days is None and "time" in data.dims:
        # ERA5's monthly means are per day. Totals that a user made from them are 30 times larger.
        averaged = str(data.attrs.get("GRIB_stepType")).startswith("avg")
        limit = (0.04 if averaged else 0.02) * (steps.season_months or 1)
        per_day = not sample.size or sample.mean() < limit
        request.note(f"'tp' in 'm' is read as metres {'a day' if per_day else 'in all'}.")
        return "m/day" if per_day else units
    quantity = request.quantity
    if units.lower() not in ("", "unknown", "none", "unitless") or quantity is None:
        return units or None
    assumed = (
        _only_fit(quantity, sample, steps, bool(data.attrs.get("plain"))) if sample.size else ""
    )
    if not assumed:
        span = f", which run from {sample.min():.4g} to {sample.max():.4g}" if sample.size else ""
        raise GridcastError(
            f"It does not give the units of '{data.name}', and they cannot be told from the "
            f"values{span}. State the `units`, such as {quantity.examples}."
        )
    request.note(f"'{data.name}' has no units and is taken as {assumed}. State `units` if not.")
    return assumed


def _only_fit(quantity: Quantity, sample: Array, steps: Steps, plain: bool) -> str:
    """`plain` formats, such as tables, have no place for units, and mm is their custom."""
    low, high = np.quantile(sample[:: sample.size // 10_000 + 1], [0.01, 0.99])
    if quantity.name == "temperature":
        return "degC" if low > -70 and high < 52 else "K" if low > 180 and high < 335 else ""
    if quantity.name == "humidity":
        return "%" if 5 < high <= 105 else ""
    if quantity.name == "sunshine":
        return "hours"
    if quantity.per == "month" and plain:
        # Inches and mm/day never reach what even a desert's wettest day or month does in mm.
        too_small = sample.size * steps.step_days > 700 and sample.max() < (
            25 if steps.days is None else 8
        )
        monthly = sample.mean() * MEAN_MONTH_DAYS / steps.step_days
        return "" if (too_small and monthly < 15) or monthly > 1200 else "mm"
    return ""


def check_units(
    units: str, quantity: Quantity, sample: Array, steps: Steps, screen: Screen
) -> tuple[Conversion, Screen]:
    """The conversion, once the values are seen to fit it, and a screen with its limits."""
    conversion = find_conversion(units, quantity)
    if quantity.per == "day" and conversion.per == "step" and steps.days is None:
        # "Hours" of sunshine in a monthly file may be a day's or the month's; the size tells.
        daily = not sample.size or np.median(sample) * conversion.scale <= quantity.possible[1]
        conversion = replace(conversion, per="day" if daily else "step")
    low, high = quantity.possible
    months = steps.season_months or 1
    scale = factor(conversion, quantity, MEAN_MONTH_DAYS * months, months)
    typical = scale * (steps.expected.mean() if conversion.per == "step" else 1)
    if quantity.per == "month":
        low, high = low * months, high * months
    usual = Screen((), (low - conversion.offset) / typical, (high - conversion.offset) / typical)
    limits = usual
    if steps.days is not None and quantity.per:  # a day or an hour can far outdo a month's mean
        limits = replace(usual, low=usual.low * 5, high=usual.high * _peak(steps))
    if low == 0:
        usual = replace(usual, low=-_ROUNDING * steps.expected.mean() / typical)
        limits = replace(limits, low=usual.low, floor=0)
    # One in ten is more than bad readings explain; rain is judged by its mean too, being skewed.
    wrong = limits.is_impossible(sample)
    if sample.size and (
        (wrong.mean() > 0.1 and wrong.sum() > 2)
        or wrong.all()
        or (quantity.per == "month" and sample.mean(where=~wrong) > usual.high / 3)
    ):
        raise impossible_values(sample, units, quantity)
    return conversion, replace(limits, fills=screen.fills)


def _peak(steps: Steps) -> float:
    """How many times the highest monthly rate a single short step may reach."""
    return _WETTEST_DAY * MEAN_MONTH_DAYS / 9500 / min(steps.step_days, 1) ** 0.5

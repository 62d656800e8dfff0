"""From a file's own time steps to an unbroken run of months, or of seasons."""

import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr

from gridcast.conventions import MONTH_NAMES, Array, month_in_words, month_label, month_stamps
from gridcast.errors import GridcastError
from gridcast.io.axes import not_a_series
from gridcast.io.providers import Convention
from gridcast.io.request import Request
from gridcast.io.stamps import DAY, MONTH, YEARS, calendar_days, earlier, stamp_label
from gridcast.io.units import MEAN_MONTH_DAYS
from gridcast.seasons import Season

_MISSING_DAYS = 0.11
"""The share of a month that a mean of temperature, humidity, wind or pressure may lack: 3 days."""
_INITIALS = "jfmamjjasond" * 2
_MONTH_WORD = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTH_NAMES) + "|sept"


@dataclass(frozen=True)
class Steps:
    """How a file's steps fall into months."""

    months: Array
    """The months that have a step; for seasons, their last months."""
    starts: Array
    """The position of each month's first step."""
    expected: Array
    """How many steps make each month whole."""
    days: Array | None = None
    """Each month's length in the file's calendar, where steps are shorter than a month."""
    lengths: Array | None = None
    """Each step's length in days, where they differ within a month."""
    season_months: int | None = None
    spare: Array | float = 0
    """How many steps each month may lack."""

    @property
    def step_days(self) -> float:
        return MEAN_MONTH_DAYS * (self.season_months or 1) / float(self.expected.mean())


def find_steps(data: xr.DataArray, request: Request) -> Steps:
    """Work out from sorted, distinct stamps whether they are seasons, months, days or hours."""
    axis = data[data.dims[0]]
    moments = axis.to_numpy()
    months, starts, counts = np.unique(moments // MONTH, return_index=True, return_counts=True)
    if months[0] < YEARS[0] * 12 or months[-1] >= (YEARS[1] + 1) * 12:
        raise not_a_series(
            f"its dates run from {stamp_label(moments[0])} to {stamp_label(moments[-1])}, "
            f"outside the years {YEARS[0]} to {YEARS[1]}"
        )
    if (counts > 1).mean() > 0.5:
        steps = _within_months(moments, months, starts, axis.attrs.get("calendar", "standard"))
    elif counts.max() > 1:
        raise GridcastError(
            f"{month_in_words(months[counts.argmax()])} appears twice. Keep one of the two."
        )
    elif axis.name == "issue":
        length = request.season.length if request.season else data.attrs.get("season_months")
        return Steps(months, starts, counts, season_months=length)
    elif (np.diff(months) % 12 == 0).all():
        return _yearly(data, Steps(months, starts, counts), request)
    else:
        steps = Steps(months, starts, counts)
    if request.season:
        raise GridcastError("`season` is for files with one value a year, and this has more.")
    return steps


def _within_months(moments: Array, months: Array, starts: Array, calendar: str) -> Steps:
    days = calendar_days(months, calendar)
    gaps = np.diff(moments)[np.diff(moments // MONTH) == 0]
    sizes, counts = np.unique(gaps, return_counts=True)
    step = int(sizes[counts.argmax()])
    if DAY % step == 0:
        if (repeated := np.flatnonzero(np.diff(moments // step) == 0)).size:
            raise GridcastError(
                f"{stamp_label(moments[repeated[0]])} has more values than the other days. "
                "Keep one value for each step."
            )
        return Steps(months, starts, days * (DAY // step), days)
    span = 10 if step > 7 * DAY else 5  # dekads and pentads; a month's last takes the odd days
    part = np.minimum(moments % MONTH // (span * DAY), 30 // span - 1)
    if step in (5 * DAY, 10 * DAY) and np.diff(moments // MONTH * 6 + part).all():
        last = calendar_days(moments // MONTH, calendar) - 30 + span
        lengths = np.where(part == 30 // span - 1, last, span)
        return Steps(months, starts, np.full(months.size, 30 // span), days, lengths)
    raise GridcastError(
        f"Its steps of {step / DAY:g} days do not add up to months. "
        "Use daily, pentad, dekad or monthly values, with a row for every step."
    )


def _yearly(data: xr.DataArray, steps: Steps, request: Request) -> Steps:
    season = request.season
    if season is None and "season_months" in data.attrs:
        length = int(data.attrs["season_months"])
        return Steps(steps.months, steps.starts, steps.expected, season_months=length)
    if season is None and steps.months.size == 1:
        return steps
    if season is None:
        season = season_in_text(f"{data.name} {data.attrs.get('long_name', '')}")
        if season is None:
            raise GridcastError(
                "It has one value a year and does not say which months that covers. "
                'State them, as in `season = "jun-sep"`.'
            )
        request.note(f"going by its name, '{data.name}' covers {season.span} of each year.")
    # A stamp inside the season belongs to that season; any other names the year in which it ends.
    ahead = (season.last - 1 - steps.months) % 12
    last = np.where(ahead < season.length, steps.months + ahead, season.end(steps.months // 12))
    if season.first > season.last:
        request.note(f"the first season is taken to end in {month_in_words(last[0])}.")
    return Steps(last, steps.starts, steps.expected, season_months=season.length)


def settle_periods(
    frame: xr.DataArray, steps: Steps, convention: Convention, running: bool, request: Request
) -> tuple[xr.DataArray, Steps]:
    """The steps dated by when they begin, and how many of them each month may lack."""
    if running and "time" in frame.dims:  # the total at 00:00 closes the day before
        frame = frame.isel(time=frame["time"].to_numpy() % DAY == 0)
    if running and (steps.step_days > 1.1 or len(frame) < 28):
        raise GridcastError("Totals since 00:00 need each day's value at 00:00. Download those.")
    if running or convention.closing:
        moments = earlier(frame["time"].to_numpy(), DAY if running else 60)
        frame = frame.assign_coords(time=("time", moments, frame["time"].attrs))
        frame = frame[int(moments[0] // MONTH < moments[1] // MONTH) :]
        steps = find_steps(frame, request)
    lacking = steps.expected - np.diff([*steps.starts, len(frame)])
    spare = np.zeros(lacking.size)
    if convention.short_leap_years:
        spare[(steps.months % 48 == 11) & (lacking == 1)] = 1
    elif convention.closing and not running:
        spare[-1] = lacking[-1] == 1
    if spare.any():
        request.note(
            f"{convention.provider} gives no last step for {_listed(steps.months[spare > 0])}; "
            "the month's mean stands for it."
        )
    if request.quantity and request.quantity.per is None:
        spare = steps.expected * _MISSING_DAYS
    if (short := lacking > spare).all() and not request.one_of_several:
        raise GridcastError(
            "None of its months is complete. Give a value for every day, dry days included."
        )
    if short.any():
        request.note(f"months that lack days are missing: {_listed(steps.months[short])}.")
    return frame, replace(steps, spare=spare)


def _listed(months: Array) -> str:
    more = f" and {months.size - 3} more" if months.size > 3 else ""
    return ", ".join(map(month_label, months[:3])) + more


def season_in_text(text: str) -> Season | None:
    """The season that a text names, as in 'June-September', 'jun to sep' or 'pr_JJAS'."""
    pair = rf"(?<![a-z])({_MONTH_WORD})(?:\W+|_| to )({_MONTH_WORD})(?![a-z-])"
    if months := re.search(pair, text, re.IGNORECASE):
        return Season.between("", months[1], months[2])
    for word in re.findall("[a-z]{3,12}", text.lower()):
        if (first := _INITIALS.find(word)) >= 0:
            return Season("", first + 1, (first + len(word) - 1) % 12 + 1)
    return None


def to_months(data: xr.DataArray, steps: Steps, total: bool) -> xr.DataArray:
    """Each month's total or mean; missing if it lacks more steps than it can spare."""
    if steps.days is None:
        return data
    reduce = partial(_reduce, steps=steps, total=total)
    if data.chunks is None:
        values = reduce(data.to_numpy())
    else:
        counts = np.diff(np.searchsorted(steps.starts, np.cumsum([0, *data.chunks[0]])))
        chunks = (tuple(counts.tolist()), *data.chunks[1:])
        values = data.data.map_blocks(reduce, chunks=chunks, meta=np.empty(0, data.dtype))
    coords = data.drop_vars("time").coords
    return xr.DataArray(values, coords, data.dims, data.name, data.attrs)


def _reduce(block: Array, steps: Steps, total: bool, block_info: dict | None = None) -> Array:
    first = block_info[0]["array-location"][0][0] if block_info else 0
    inside = slice(*np.searchsorted(steps.starts, [first, first + len(block)]))
    starts = steps.starts[inside] - first
    column = (-1, *[1] * (block.ndim - 1))
    present = ~np.isnan(block)
    values = np.where(present, block, 0)
    count = divisor = _sums(present, starts)
    if steps.lengths is not None and not total:
        weights = steps.lengths[first : first + len(block)].reshape(column)
        values, divisor = values * weights, _sums(present * weights, starts)
    whole = steps.expected[inside].reshape(column) if total else 1
    result = _sums(values, starts) * (whole / np.maximum(divisor, 1))
    result[count < (steps.expected - steps.spare)[inside].reshape(column)] = np.nan
    return result.astype(block.dtype)


def _sums(values: Array, starts: Array) -> Array:
    if values[0].size < 500:
        return np.add.reduceat(values, starts, dtype=np.float64)
    # For whole maps `reduceat` is several times slower than this, as it strides through memory.
    return np.stack([part.sum(axis=0, dtype=np.float64) for part in np.split(values, starts[1:])])


def on_calendar(data: xr.DataArray, steps: Steps) -> xr.DataArray:
    """The data dated on day 1, with the months or seasons that it lacks put in as missing."""
    axis = str(data.dims[0])
    data = data.assign_coords({axis: month_stamps(steps.months)})
    data.attrs = {key: value for key, value in data.attrs.items() if key != "season_months"}
    if steps.season_months:
        data.attrs["season_months"] = int(steps.season_months)
    every = np.arange(steps.months[0], steps.months[-1] + 1, 12 if steps.season_months else 1)
    if axis == "issue" or every.size == steps.months.size:
        return data
    return data.reindex(time=month_stamps(every))

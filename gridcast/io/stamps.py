"""Moments in any calendar, as integers that sort and that keep their month's name.

A stamp is a month number times MONTH, plus the minutes since that month began.
"""

import re
from collections.abc import Mapping
from typing import Any

import cftime
import numpy as np
import pandas as pd

from gridcast.conventions import Array, month_label, month_number, parse_month
from gridcast.errors import GridcastError
from gridcast.io.units import days_in

DAY = 24 * 60
MONTH = 32 * DAY
YEARS = (1678, 2261)
"""The years that a datetime64[ns] axis can hold."""

_CALENDARS = {"360": "360_day", "365": "noleap", "365_day": "noleap", "366_day": "all_leap"}


def stamp(year: Any, month: Any, day: Any = 1, minute: Any = 0) -> Any:
    """The stamp of a date, or of arrays of them."""
    return month_number(year, month) * MONTH + (day - 1) * DAY + minute


def stamp_label(value: int) -> str:
    """'2010-03' for the start of a month, otherwise '2010-03-15'."""
    month, minutes = divmod(int(value), MONTH)
    return month_label(month) + (f"-{minutes // DAY + 1:02d}" if minutes else "")


def from_datetimes(times: Array) -> Array:
    """Stamps of numpy dates."""
    days, minutes = np.divmod(times.astype("datetime64[m]").view(np.int64), DAY)
    codes, distinct = pd.factorize(days.ravel())  # finding months is slow, so once for each day
    months = distinct.astype("datetime64[D]").astype("datetime64[M]")
    into = distinct - months.astype("datetime64[D]").view(np.int64)
    midnights = (months.view(np.int64) + 1970 * 12) * MONTH + into * DAY
    return midnights[codes].reshape(times.shape) + minutes


def earlier(moments: Array, minutes: int) -> Array:
    """Stamps so many minutes before these, up to a day."""
    months, into = np.divmod(moments, MONTH)
    unused = np.where(into < minutes, MONTH - days_in(months - 1) * DAY, 0)
    return moments - minutes - unused


def counted_from(start: str, steps: Array) -> Array:
    """Stamps so many months after '1981-01', or so many days after '1981-01-01'."""
    month = parse_month(start)
    if not (day := re.fullmatch(r"\d{4}\D\d+\D(\d+)", start.strip())):
        return (month + steps) * MONTH
    return from_datetimes(np.datetime64(month_label(month), "D") + int(day[1]) - 1 + steps)


def calendar_name(attrs: Mapping[Any, Any]) -> str:
    """The CF calendar of a time axis, under one name for each."""
    name = str(attrs.get("calendar", "standard")).lower()
    return _CALENDARS.get(name, name)


def calendar_days(months: Array, calendar: str) -> Array:
    """The length of each numbered month in a file's own calendar."""
    if calendar == "360_day":
        return np.full(months.shape, 30)
    like_year = {"noleap": 2001, "all_leap": 2000}.get(calendar)
    return days_in(months if like_year is None else like_year * 12 + months % 12)


def decode(values: Array, attrs: Mapping[Any, Any]) -> Array | None:
    """Stamps of a file's time axis, or None if its values are no dates."""
    if values.dtype.kind in "OSU":
        try:
            values = np.char.replace(values.astype(str), "_", "T").astype("datetime64[m]")  # WRF
        except ValueError:
            return None
    if values.dtype.kind == "M":
        return from_datetimes(values)
    values = values.astype(np.float64)
    if not (np.abs(values) < 1e19).all():
        raise GridcastError("Its time axis has missing values. Download or write the file again.")
    units = str(attrs.get("units", "")).strip()
    if since := re.match(r"(month|year)s? since (\d+)(?:-(\d+))?", units, re.IGNORECASE):
        months = np.floor(values * (12 if since[1].lower() == "year" else 1) + 1e-3)
        return stamp(int(since[2]), int(since[3] or 1)) + months.astype(np.int64) * MONTH
    return _decode_cf(values, units, attrs) if " since " in units else from_digits(values)


def from_digits(values: Array) -> Array | None:
    """Stamps of numbers such as 1981, 1981.042, 198101 and 19810131; None for other numbers."""
    whole = np.floor(values).astype(np.int64)
    for size in (1, 100, 10_000):
        year = whole // size
        if not ((year >= YEARS[0]) & (year <= YEARS[1])).all():
            continue
        if size == 1:  # years with fractions are rounded, often to two decimals
            return stamp(year, np.minimum((values - whole) * 12 + 0.1, 11).astype(np.int64) + 1)
        month, day = whole * 100 // size % 100, whole % 100 if size > 100 else np.int64(1)
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            minute = np.round((values - whole) * DAY).astype(np.int64)
            return stamp(year, month, day, minute)
    return None


def _decode_cf(values: Array, units: str, attrs: Mapping[Any, Any]) -> Array:
    if units.startswith("nanoseconds"):
        values, units = values / 1e9, units.removeprefix("nano")
    try:
        dates = cftime.num2date(values.ravel(), units, calendar_name(attrs), has_year_zero=None)
    except (ValueError, OverflowError) as error:
        raise GridcastError(
            f"Its time axis, in '{units}', cannot be read ({error}). Correct its units or calendar."
        ) from error
    stamps = [stamp(at.year, at.month, at.day, at.hour * 60 + at.minute) for at in dates]
    return np.array(stamps, dtype=np.int64).reshape(values.shape)

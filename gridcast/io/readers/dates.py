"""Dates in the cells of a table. One spelling of day and month holds for a whole column."""

import datetime
import re
from contextlib import suppress

import numpy as np
import pandas as pd

from gridcast.conventions import Array, calendar_month
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.readers.cells import distinct, first_with
from gridcast.io.request import Request
from gridcast.io.units import days_in

NO_DATE = -1

_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d)?)?)?")
_ISO_HOURS = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d)?"
_NUMERIC = re.compile(r"\d{3,8}([.,]\d+)?")
_CLOCK = re.compile(r"(?:t|\s+)(\d\d?):(\d\d)(?::[\d.]+)?\s*([ap]m)?\s*(?:z|utc|[-+][\d:]+)?$")
_FILLER = re.compile(r"st|nd|rd|th|of|m|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?")
_EXCEL_DAY_ZERO = np.datetime64("1899-12-30")

# How a text gave its parts: all settled, or day and month in an order still to be found.
_UNREAD, _SETTLED, _EITHER_ORDER = range(3)


def month_of(text: str) -> int:
    """1 to 12 from a month's name or number, and 0 from any other text."""
    try:
        return calendar_month(re.sub(r"[.,]0+$", "", text))
    except GridcastError:
        return 0


def looks_like_date(text: str) -> bool:
    """Whether a cell spells out at least a month and a year."""
    if re.fullmatch(r"[-+]?\d*[.,]?\d*", text.strip()):
        return False
    return _split(text)[0] != _UNREAD


def read_dates(column: pd.Series, request: Request) -> Array:
    """Each cell's stamp; NO_DATE where it is no date."""
    first = column.iloc[:1000].astype(str)
    if len(first) > 999 and first.is_unique and first.str.fullmatch(_ISO_HOURS).all():
        with suppress(
            ValueError
        ):  # hours seldom repeat, so listing the distinct ones gains nothing
            return _read_iso_hours(column)
    codes, texts = distinct(column)
    found = _read_iso(texts)
    if found is None:
        found = _read_numbers(texts, request)
    if found is None:
        found = _read_spelled(texts, codes, column.index, request)
    return found[codes]


def checked_stamps(year: Array, month: Array, day: Array, minute: Array | int = 0) -> Array:
    """Stamps, with NO_DATE for days that no calendar has."""
    real = (year >= stamps.YEARS[0]) & (year <= stamps.YEARS[1]) & (month >= 1) & (month <= 12)
    real &= day >= 1
    late = np.nonzero(real & (day > 28))
    real[late] = day[late] <= days_in(year[late] * 12 + month[late] - 1)
    return np.where(real, stamps.stamp(year, month, day, minute), NO_DATE)


def _read_iso_hours(column: pd.Series) -> Array:
    if getattr(column.dtype, "storage", None) == "pyarrow":  # which parses ten times faster
        column = column.astype("large_string[pyarrow]").astype("timestamp[s][pyarrow]")
    times = column.to_numpy("datetime64[s]", na_value=np.datetime64("NaT"))
    return np.where(np.isnat(times), NO_DATE, stamps.from_datetimes(times))


def _read_iso(texts: list[str]) -> Array | None:
    """The quick way, for the spelling that most large tables have."""
    if not _ISO.fullmatch(texts[0]) or len(set(map(len, texts[:-1]))) > 1:
        return None
    with suppress(ValueError):
        times = np.array(texts[:-1], dtype="datetime64[s]")
        return np.r_[stamps.from_datetimes(times), NO_DATE]
    return None


def _read_numbers(texts: list[str], request: Request) -> Array | None:
    """Dates written as one number: 199001, 19900131, 1990.042, or a spreadsheet's 32874."""
    if not any(map(_NUMERIC.fullmatch, texts[:20])):
        return None
    numeric = np.array([bool(_NUMERIC.fullmatch(text)) for text in texts])
    if numeric.sum() < len(texts) / 2:
        return None
    values = np.array([float(text.replace(",", ".")) for text in np.array(texts)[numeric]])
    hundredths = np.round(values % 1 * 100, 6)
    if values.max() < 3000 and np.isin(hundredths, range(1, 13)).all():  # 1990.01 to 1990.12
        values = values // 1 * 100 + hundredths
    found = np.full(len(texts), NO_DATE)
    if 10_000 <= values.max() < 80_000:
        found[numeric] = stamps.from_datetimes(_EXCEL_DAY_ZERO + values.astype(int))
        request.note(f"dates such as {values[0]:g} are read as a spreadsheet's count of days.")
    elif (read := stamps.from_digits(values)) is not None:
        found[numeric] = read
    else:
        each = (stamps.from_digits(value[None]) for value in values)
        found[numeric] = [NO_DATE if read is None else read[0] for read in each]
    return found


def _split(text: str) -> tuple[int, int, int, int, int]:
    """How a text was read, then its year, month, day and minute. Day comes first if in doubt."""
    text, minute = text.strip().lower(), 0
    if clock := _CLOCK.search(text):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "pm") if clock[3] else int(clock[1])
        text, minute = text[: clock.start()], min(hour * 60 + int(clock[2]), stamps.DAY - 1)
    tokens = re.findall(r"\d+|[^\W\d_]+", text)
    digits = [token for token in tokens if token.isdecimal()]
    names = [month_of(t) for t in tokens if not t.isdecimal() and not _FILLER.fullmatch(t)]
    unread = (_UNREAD, 0, 0, 0, 0)
    if not digits or len(names) > 1 or 0 in names or len(digits) + len(names) not in (2, 3):
        return unread
    year_first = len(digits[0]) == 4
    year, *rest = digits if year_first else (digits[-1], *digits[:-1])
    if len(year) not in (2, 4) or any(len(part) > 2 for part in rest):
        return unread
    parts = [*names, *map(int, rest)]
    if names or year_first or (len(parts) == 1 and len(year) == 4):
        return _SETTLED, int(year), parts[0], [*parts, 1][1], minute
    return (_EITHER_ORDER, int(year), parts[1], parts[0], minute) if len(parts) == 2 else unread


def _split_all(texts: list[str]) -> Array:
    """`_split` of each text, in one pass where all are three plain numbers."""
    lines = "\n".join(texts)
    for pattern, kind, order in (
        (r"(?:\d\d?[-/.]\d\d?[-/.]\d{4}\n)*+", _EITHER_ORDER, [2, 1, 0]),
        (r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?\n)*+", _SETTLED, [0, 1, 2]),
    ):
        if len(texts) > 1 and re.fullmatch(pattern, lines, re.ASCII):
            parts = np.zeros((5, len(texts)), int)
            numbers = np.fromstring(lines.translate(str.maketrans("-/.", "   ")), int, sep=" ")
            parts[0, :-1], parts[1:4, :-1] = kind, numbers.reshape(-1, 3).T[order]
            return parts
    return np.array([_split(text) for text in texts]).T


def _read_spelled(texts: list[str], codes: Array, lines: pd.Index, request: Request) -> Array:
    kind, year, month, day, minute = _split_all(texts)

    def place(wanted: Array) -> str:
        at = first_with(codes, wanted)
        return f"'{texts[codes[at]]}' in line {lines[at]}"

    either = kind == _EITHER_ORDER
    if either.any():
        if (kind == _SETTLED).any():
            # A spreadsheet in another locale converts the dates that it can, and swaps them.
            raise GridcastError(
                f"Its dates are spelled in two ways, as {place(either)} and "
                f"{place(kind == _SETTLED)}, so some may have day and month swapped. "
                "Write them all as 2024-02-01."
            )
        order = request.date_order or _evident_order(year[either], month[either], day[either])
        if order == "both":
            raise GridcastError(
                f"{place(day > 12)} has the day first, but {place(month > 12)} has the month "
                "first. Write them all as 2024-02-01."
            )
        if order is None:
            doubtful = either & (day != month)
            raise GridcastError(
                f"{place(doubtful if doubtful.any() else either)} may have the day or the month "
                'first. State `date_order = "dmy"` or `"mdy"`.'
            )
        if not request.date_order and max(day.max(), month.max()) <= 12:
            request.note(f"dates are read in the order {order}, which makes them monthly.")
        if order == "mdy":
            month, day = day, month
    short = (kind != _UNREAD) & (year < 100)
    if short.any():
        this_year = datetime.date.today().year
        year = np.where(short, this_year - (this_year - year) % 100, year)
        years = year[kind != _UNREAD]
        # Other readings of two digits leave a hole in the years, or jump a year with each row.
        if np.diff(np.unique(years), prepend=years.min()).max() > 10 or (
            np.count_nonzero(np.diff(years)) > years.size / 2
        ):
            raise GridcastError(f"The year of {place(short)} is in doubt. Write all four digits.")
        request.note(f"years of two digits are read as {years.min()} to {years.max()}.")
    return checked_stamps(year, month, day, minute)


def _evident_order(year: Array, second: Array, first: Array) -> str | None:
    if first.max() > 12 or second.max() > 12:
        return "mdy" if first.max() <= 12 else "dmy" if second.max() <= 12 else "both"
    # Nobody keeps only the first twelve days of each January.
    for order, day, month in (("dmy", first, second), ("mdy", second, first)):
        if np.ptp(day) == 0 and np.unique(month).size == 12 and np.ptp(year) > 0:
            return order
    return None

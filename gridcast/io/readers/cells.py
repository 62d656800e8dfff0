"""Numbers, names and dates in the cells of a table, as people type them.

A column is a Series indexed by line number, so that every complaint can name its line.
"""

import datetime
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from gridcast.conventions import Array, calendar_month
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.request import Request

_MISSING = re.compile(
    r"|#?n/?a|n\.a\.?|nan|null|none|missing|m|nd|no data|<na>|[-\u2013\u2014*.?/]+", re.IGNORECASE
)
_TRACE = re.compile(r"t|tr\.?|trace|traces", re.IGNORECASE)
_SPACED = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}(\{other}\d*)?")
    for mark, other in (",.", ".,")
}

NO_DATE = -1
_NUMERIC_DATE = re.compile(r"\d{3,8}([.,]\d+)?")
_CLOCK = re.compile(r"(?<=[t\s])99?:99(:99)?[.9]*(\s*[ap]m)?(?=\s*(z|utc|[-+][9:]+)?$)")
_FILLER = re.compile(r"st|nd|rd|th|of|m|t|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?")
_NINES = str.maketrans("012345678", "9" * 9)
# A date's parts (Y four digits, n one or two, b a month's name), and what each stands for.
_ORDERS = {
    "Ynn": "Ymd", "Yn": "Ym", "nY": "mY", "nnY": "dmY", "nnn": "dmy", "Yb": "Yb", "Ybn": "Ybd",
    "bY": "bY", "bn": "by", "nbY": "dbY", "nbn": "dby", "bnY": "bdY", "bnn": "bdy",
}  # fmt: skip

Locate = Callable[[int], str]
"""Says where the cell at a position of a column is."""


def distinct(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's number in the list of the column's different texts. Blank cells have ""."""
    codes, found = pd.factorize(column)
    if found.dtype.kind == "f":
        texts = [f"{value:.15g}" for value in found]
    else:
        texts = found.astype(str).str.strip().tolist()
    return codes, [*texts, ""]  # a blank has the code -1


def first_with(codes: Array, wanted: Array) -> int:
    """The position of the first cell whose text is one of those `wanted`."""
    return int(wanted[codes].argmax())


def is_number(text: str) -> bool:
    """Whether a cell looks like a number, with a decimal point or comma."""
    return bool(re.fullmatch(r"[-+\u2212]?[.,]?\d+([.,]\d+)*[.,]?([eE][-+]?\d+)?", text.strip()))


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text.strip()))


def read_numbers(
    column: pd.Series, locate: Locate, mark: str | None, request: Request, used: Array | bool = True
) -> Array:
    """A column's values. One decimal mark holds for it all; only `used` cells must be readable.

    `mark` settles numbers such as 1,234 where the others do not. Without it they are an error,
    unless every number of the column has that form.
    """
    if column.dtype.kind in "fiu":
        return column.to_numpy(dtype=np.float64)
    codes, typed = distinct(column)
    texts = [_SPACED.sub("", _plain(text)).lstrip("'") for text in typed]
    if (grouping := _grouping_mark(texts, mark)) is None:
        at = first_with(codes, np.array(["," in text or "." in text for text in texts]))
        raise GridcastError(
            f"In {locate(at)}, '{typed[codes[at]]}' may be a decimal or have a thousands "
            "separator. Save the numbers without thousands separators, or with a decimal point."
        )
    texts = [t.replace(grouping, "") if _GROUPED[grouping].fullmatch(t) else t for t in texts]
    plain = ["" if grouping in text else text.replace(",", ".") for text in texts]
    values = np.array(pd.to_numeric(plain, errors="coerce"), dtype=float)
    wrong = np.isnan(values)
    for number in np.flatnonzero(wrong):
        if trace := _TRACE.fullmatch(texts[number]):
            values[number] = 0
            request.note(f"'{texts[number]}', a trace of rain, is taken as 0.")
        wrong[number] = not trace and not is_missing(texts[number])
    if wrong.any() and (faults := wrong[codes] & used).any():
        at = int(faults.argmax())
        text = typed[codes[at]]
        cause = "has another decimal mark than the rest" if is_number(text) else "is not a number"
        raise GridcastError(
            f"In {locate(at)}, '{text}' {cause}. Correct it, or leave it empty if it is missing."
        )
    return values[codes]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def _grouping_mark(texts: list[str], decimal: str | None) -> str | None:
    """Which of comma and point is not the decimal mark; None if the numbers do not tell."""
    numbers = [text for text in texts if text[-1:].isdigit()]
    commas, points = (
        sum(
            text.rfind(mark) > text.rfind(other) and not _GROUPED[mark].fullmatch(text)
            for text in numbers
        )
        for mark, other in (",.", ".,")
    )
    if commas or points:
        return "." if commas > points else ","
    marks = {mark for mark in ",." if any(mark in text for text in numbers)}
    if len(marks) == 1 and any(text.count(min(marks)) > 1 for text in numbers):  # 1,500,000
        return marks.pop()
    if marks <= {decimal}:
        return "." if decimal == "," else ","
    some_whole = any(text.lstrip("+-").isdigit() and text != "0" for text in numbers)
    return None if some_whole or len(marks) > 1 else ({",", "."} - marks).pop()


def read_names(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's number in a list of names; -1 if blank.

    Case and spacing make no new name: the commonest spelling stands for them all.
    """
    codes, texts = distinct(column)
    numbers = {"": -1}
    keys = (" ".join(_plain(text).casefold().rstrip(".").split()) for text in texts)
    merged = np.array([numbers.setdefault(key, len(numbers) - 1) for key in keys])
    spellings = np.arange(len(numbers) - 1)
    if len(numbers) < len(texts):
        for text in np.argsort(np.bincount(codes % len(texts), minlength=len(texts))):
            if merged[text] >= 0:
                spellings[merged[text]] = text
        codes = merged[codes]
    return codes, [" ".join(unicodedata.normalize("NFC", texts[n]).split()) for n in spellings]


def filled_down(values: Array, blank: Array) -> Array:
    """Blank cells take the value above them, as merged cells of a spreadsheet do."""
    if not blank.any():
        return values
    return values[np.maximum.accumulate(np.where(blank, 0, np.arange(values.size)))]


def month_of(text: str) -> int:
    """1 to 12 from a month's name or number, and 0 from any other text."""
    try:
        return calendar_month(re.sub(r"[.,]0+$", "", text))
    except GridcastError:
        return 0


def looks_like_date(text: str) -> bool:
    """Whether a cell spells out at least a month and a year."""
    shape = text.strip().lower().translate(_NINES)
    return not re.fullmatch(r"[-+]?9*[.,]?9*", shape) and _date_format(shape) is not None


@lru_cache(4096)
def _date_format(shape: str) -> tuple[str, int] | None:
    """The format of dates like '99/99/9999 9:99', day first, and their length without a zone."""
    clock = _CLOCK.search(shape)
    parts = re.split(r"(9+|[^\W\d_]+)", shape[: clock.start()] if clock else shape)
    fields = [n for n in range(1, len(parts), 2) if not _FILLER.fullmatch(parts[n])]
    digits = {"9": "n", "99": "n", "9999": "Y"}
    kinds = (digits.get(parts[n]) or ("b" if month_of(parts[n]) else "?") for n in fields)
    if "%" in shape or not (order := _ORDERS.get("".join(kinds))):
        return None
    for n, letter in zip(fields, order, strict=True):
        parts[n] = f"%{letter}" + (parts[n][3:] if letter == "b" else "")
    if clock:
        time = re.sub("^99?:99", "%I:%M" if clock[2] else "%H:%M", clock[0]).replace(":99", ":%S")
        parts.append(re.sub("[ap]m", "%p", re.sub("9+", "%f", time)))
    return "".join(parts), clock.end() if clock else len(shape)


def read_dates(column: pd.Series, request: Request) -> Array:
    """Each cell's stamp, or NO_DATE. One order of day and month holds for the whole column."""
    if column.dtype.kind == "M":
        return _stamps(column.dt.tz_localize(None).to_numpy())
    codes, texts = distinct(column)
    if np.mean([bool(_NUMERIC_DATE.fullmatch(text)) for text in texts[:20]]) > 1 / 3:
        return _numeric_dates(texts, request)[codes]

    def place(wanted: Array) -> str:
        at = first_with(codes, wanted)
        return f"'{texts[codes[at]]}' in line {column.index[at]}"

    spelled = "\0".join(texts).lower().replace(" 24:00", " 23:59")
    lower = np.array(spelled.split("\0"), dtype=object)
    kinds, shapes = pd.factorize(np.array(spelled.translate(_NINES).split("\0"), dtype=object))
    times, month_first = np.full((2, len(texts)), np.datetime64("NaT", "s"))
    either, short = np.zeros((2, len(texts)), bool)
    for number, shape in enumerate(shapes):
        if found := _date_format(shape):
            form, at = found[0], kinds == number
            dates = lower[at] if found[1] == len(shape) else [t[: found[1]] for t in lower[at]]
            times[at], short[at] = pd.to_datetime(dates, format=form, errors="coerce"), "%y" in form
            if (swapped := re.sub("%d(.*)%m", r"%m\1%d", form)) != form:
                either[at] = True
                days = pd.DatetimeIndex(times[at]).day
                if days.hasnans or days.max() <= 12 or request.date_order:  # else it is settled
                    month_first[at] = pd.to_datetime(dates, format=swapped, errors="coerce")
    if either.any() and (settled := ~either & ~np.isnat(times)).any():
        # A spreadsheet in another locale converts the dates that it can, and swaps them.
        raise GridcastError(
            f"Its dates are spelled in two ways, as {place(either)} and {place(settled)}, "
            "so some may have day and month swapped. Write them all as 2024-02-01."
        )
    if either.any() and (request.date_order or _order(times, month_first, place, request)) == "mdy":
        times = month_first
    moments = _stamps(times)
    if (short := short & ~np.isnat(times)).any():
        future = moments >= stamps.stamp(datetime.date.today().year + 1, 1)
        moments -= 1200 * stamps.MONTH * (short & future)
        years = moments[moments != NO_DATE] // stamps.MONTH // 12
        # Other readings of two digits leave a hole in the years, or jump a year with each row.
        jumps = np.count_nonzero(np.diff(years)) > years.size / 2
        if jumps or np.diff(np.unique(years), prepend=years.min()).max() > 10:
            raise GridcastError(f"The year of {place(short)} is in doubt. Write all four digits.")
        request.note(f"years of two digits are read as {years.min()} to {years.max()}.")
    return moments[codes]


def _stamps(times: Array) -> Array:
    return np.where(np.isnat(times), NO_DATE, stamps.from_datetimes(times))


def _order(dmy: Array, mdy: Array, place: Callable[[Array], str], request: Request) -> str:
    """Which of two readings of a column's dates is evidently right."""
    only_dmy, only_mdy = np.isnat(mdy) & ~np.isnat(dmy), np.isnat(dmy) & ~np.isnat(mdy)
    if only_dmy.any() and only_mdy.any():
        raise GridcastError(
            f"{place(only_dmy)} has the day first, but {place(only_mdy)} has the month first. "
            "Write them all as 2024-02-01."
        )
    if only_dmy.any() or only_mdy.any() or not (doubtful := ~np.isnat(dmy) & (dmy != mdy)).any():
        return "mdy" if only_mdy.any() else "dmy"
    # Nobody keeps only the first twelve days of each January.
    for order, times in (("dmy", dmy), ("mdy", mdy)):
        dates = pd.DatetimeIndex(times).dropna()
        if dates.day.nunique() == 1 and dates.month.nunique() == 12 and dates.year.nunique() > 1:
            request.note(f"dates are read in the order {order}, which makes them monthly.")
            return order
    raise GridcastError(
        f"{place(doubtful)} may have the day or the month first. "
        'State `date_order = "dmy"` or `"mdy"`.'
    )


def _numeric_dates(texts: list[str], request: Request) -> Array:
    """Dates written as one number: 199001, 19900131, 1990.042, or a spreadsheet's 32874."""
    numeric = np.array([bool(_NUMERIC_DATE.fullmatch(text)) for text in texts])
    values = np.array([float(text.replace(",", ".")) for text in np.array(texts)[numeric]])
    hundredths = np.round(values % 1 * 100, 6)
    if values.max() < 3000 and np.isin(hundredths, range(1, 13)).all():  # 1990.01 to 1990.12
        values = values // 1 * 100 + hundredths
    found = np.full(len(texts), NO_DATE)
    if 10_000 <= values.max() < 80_000:
        found[numeric] = stamps.from_datetimes(np.datetime64("1899-12-30") + values.astype(int))
        request.note(f"dates such as {values[0]:g} are read as a spreadsheet's count of days.")
    elif (read := stamps.from_digits(values)) is not None:
        found[numeric] = read
    else:
        each = (stamps.from_digits(value[None]) for value in values)
        found[numeric] = [NO_DATE if read is None else read[0] for read in each]
    return found

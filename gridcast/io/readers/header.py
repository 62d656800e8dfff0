"""Finding a table's header among titles and notes, and what its column names mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from gridcast.conventions import MONTH_NAMES
from gridcast.io.readers.cells import is_missing, is_number
from gridcast.io.readers.dates import looks_like_date, month_of
from gridcast.io.units import QUANTITIES, parse_units
from gridcast.io.variables import bare, words

Row = Sequence[str]

# Patterns over a name's lower-case words. Where several columns could name the place, the first
# of these roles wins.
_ROLES = {
    "date": r"((obs\w*|valid|start) )?(dates?|time|date ?time|time ?stamp)( .*)?|data|fecha|datum"
    r"|period|year ?month|month ?year|yyyy ?mm( ?dd)?|ym",
    "year": r"years?|yr|yyyy|yy|a[nñ]o|ann[ée]e|jahr",
    "month": r"months?( (no|number|name))?|mo|mon|mth|mes|mês|mois|monat",
    "day": r"days?|dy|dd|d[ií]a|jour|tag",
    "day_of_year": r"doy|day of year|julian day",
    "hour": r"hour|hr|hh",
    "season": r"seas|season",
    "parameter": r"parameter|element|variable",
    "lat": r"(station )?(lat|latitude)",
    "lon": r"(station )?(lon|long|lng|longitude)",
    "area": r"area( km2)?",
    "station": r"(station|stn|site|gauge|place|location)s? ?(name)?|name|estaci[oó]n",
    "code": r"(station|stn|site|gauge|wmo) ?(id|code|no|number)|wmo",
    "district": r"(district|sub ?division|city|town|county|basin)( name)?",
    "region": r"(region|province|state|zone|country)( name)?",
    "other": r"(station )?(elev|elevation|alt|altitude)|(\w+ )?(id|code)|s(r|l)? ?no|no|index"
    r"|notes?|remarks?|comments?|units?",
}
_TIME_ROLES = ("date", "year", "month", "day", "day_of_year")
PLACE_ROLES = ("station", "code", "district", "region")


@dataclass(frozen=True)
class Header:
    names: list[str]
    start: int
    """The number of rows before the first row of values."""
    above: str
    """The titles and notes above the names."""
    below: list[Row]
    """Rows between the names and the values: units, latitudes, longitudes."""


@lru_cache(4096)
def role(name: str) -> str | None:
    """What a column with this name says of a value: when, where or what. None for values."""
    text = words(bare(name))
    return next((key for key, usual in _ROLES.items() if re.fullmatch(usual, text)), None)


def month_named(name: str) -> int:
    """1 to 12 for a column such as 'Jan' or 'JANUARY (mm)', otherwise 0."""
    text = words(bare(name))
    return 0 if text.isdigit() else month_of(text)


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(1[789]|2[01])\d\d([.,]0+)?", text.strip()))


def units_in(text: str) -> str | None:
    """The units in a name or title such as 'Rain (mm)', 'rain_mm' or 'Rainfall in inches'."""
    bracketed = re.findall(r"[(\[]([^)\]]+)[)\]]", text)
    endings = [text[gap.end() :] for gap in re.finditer(r"[\s_,]+", text)]
    # Out of brackets, the `m` of `tmax_m` is no unit.
    endings = [end for end in endings if len(end) > 1 or end.upper() in ("C", "F", "K", "%")]
    for candidate in (*bracketed, *(end for end in endings if end.lower() not in ("min", "kt"))):
        units = re.sub("^in ", "", candidate.strip())
        if not units.isdigit() and any(parse_units(units, known) for known in QUANTITIES.values()):
            return units
    return None


def find_header(rows: Sequence[Row]) -> Header | None:
    """The header of the table in these rows, or None if they hold no table."""
    filled = [number for number, row in enumerate(rows) if _has_cells(row)]
    names = start = None
    for number in filled:
        row = rows[number]
        if _has_dates_across(row) or (_is_names(row) and {*map(role, row)} & {*_TIME_ROLES}):
            if start is not None and start < number - 8:
                break  # a header that is repeated further down
            names, start = number, None  # a title may use such words too; the last one counts
        elif names is not None and not _is_annotation(row):
            start = number if start is None else start
            if _is_dated(row):
                break
    if names is not None and start is not None and any(map(_is_values, rows[start:])):
        return _header(rows, names, start)
    # No name is a known one, so go by the first row that has a date.
    for first, start in enumerate(filled):
        if all(_is_dated(rows[number]) for number in filled[first : first + 2]):
            above = [number for number in filled[:first] if not _is_annotation(rows[number])]
            if above and _is_names(rows[above[-1]]) and len(rows[above[-1]]) >= len(rows[start]):
                return _header(rows, above[-1], start)
            return _unnamed(rows, start) if not above else None
    return None


def first_row_header(rows: Sequence[Row]) -> Header | None:
    """The header of a table that has no dates: the row above the first number."""
    filled = [number for number, row in enumerate(rows) if not all(map(is_missing, row))]
    for number, below in pairwise(filled):
        if any(map(is_number, rows[below])):
            return _header(rows, number, number + 1) if _is_names(rows[number]) else None
    return None


def _header(rows: Sequence[Row], number: int, start: int) -> Header:
    names = [name.lstrip("# ") for name in rows[number]]
    return Header(names, start, _text(rows[:number]), list(rows[number + 1 : start]))


def _unnamed(rows: Sequence[Row], start: int) -> Header | None:
    row = rows[start]
    if looks_like_date(row[0]) and len(row) == 2:
        names = ["date", "value"]
    elif is_year(row[0]) and len(row) == 3 and month_of(row[1]):
        names = ["year", "month", "value"]
    elif is_year(row[0]) and len(row) == 13:
        names = ["year", *MONTH_NAMES]
    else:
        return None
    return Header(names, start, _text(rows[:start]), [])


def _text(rows: Sequence[Row]) -> str:
    return "\n".join(" ".join(row).strip() for row in rows)


def _has_cells(row: Row) -> bool:
    """Whether a row could be part of a table, rather than a title or an empty line."""
    return sum(map(bool, row)) > 1 or (len(row) > 1 and _is_values(row))


def _is_names(row: Row) -> bool:
    numbers = [cell for cell in row if is_number(cell)]
    # Columns may be numbered: months, days, or stations by their codes.
    labels = all(cell.isdigit() for cell in numbers) and len(set(numbers)) == len(numbers)
    titled = len(numbers) == 1 and is_year(numbers[0])
    return labels and not titled and not any(map(looks_like_date, row))


def _is_values(row: Row) -> bool:
    return any(is_number(cell) or looks_like_date(cell) for cell in row)


def _is_dated(row: Row) -> bool:
    dated = [is_year(cell) or looks_like_date(cell) or _is_compact_date(cell) for cell in row]
    rest = [cell for cell, date in zip(row, dated, strict=True) if not date]
    numbers = any(is_number(cell) or is_missing(cell) for cell in rest)
    return any(dated) and numbers and not _is_annotation(row)


def _is_compact_date(text: str) -> bool:
    return bool(re.fullmatch(r"(1[89]|20)\d\d(0\d|1[012])([0-3]\d)?", text))


def _is_annotation(row: Row) -> bool:
    """Whether a row gives each column's units or position, or only rules a line."""
    if _is_values(row):
        return role(row[0]) in ("lat", "lon", "area") or "elev" in row[0].lower()
    ruled = not re.search(r"\w", "".join(row))
    return ruled or any(units_in(f"({cell.strip('()[]')})") for cell in row if len(cell) > 1)


def _has_dates_across(row: Row) -> bool:
    """Whether the columns are headed by a run of years or of dates."""
    years = [float(cell[:4]) for cell in row if is_year(cell)]
    consecutive = len(years) >= 3 and all(abs(b - a) == 1 for a, b in pairwise(years))
    dates = {cell for cell in row[:40] if looks_like_date(cell)}
    return not is_number(row[0]) and (consecutive or len(dates) >= 6)

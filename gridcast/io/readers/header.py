"""Finding a table's header among titles and notes, and what its column names mean."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from gridcast.conventions import MONTH_NAMES
from gridcast.errors import GridcastError
from gridcast.io.readers.cells import is_missing, is_number, looks_like_date, month_of
from gridcast.io.request import Request, bare, meaning, words
from gridcast.io.units import QUANTITIES, Quantity, parse_units

Row = Sequence[str]

# Patterns over a name's lower-case words. Where several columns could name the place, the first
# of these roles wins.
_ROLES = {
    "date": r"(?!obs time)((obs\w*|valid|start) )?(dates?|time|date ?time|time ?stamp)( .*)?"
    r"|data|fecha|datum|period|year ?month|month ?year|yyyy ?mm( ?dd)?|ym",
    "year": r"(calendar )?years?|yr|yyyy|yy|a[nñ]o|ann[ée]e|jahr",
    "water_year": r"(water|hyd\w*|crop|rain\w*|fiscal|season\w*) ?(year|yr)|w ?y(ear|r)?"
    r"|year (from|to) \w+",
    "month": r"months?( (no|number|name))?|mo|mon|mth|mes|mês|mois|monat",
    "day": r"days?( ?(no|num|number|of month))?|dy|dd|d[ií]a|jour|tag",
    "day_of_year": r"doy|yday|jday|day ?of ?(the )?year|julian( ?day)?",
    "hour": r"hour|hr|hh",
    "dekad": r"de[kc]ade?",
    "pentad": r"pentad",
    "units": r"(\w+ )?units?|uom",
    "skip": r"skip|ignore",
    "remark": r"week|weekday|obs time|notes?|remarks?|comments?",
    "season": r"seas|season",
    "parameter": r"parameter|element|variable",
    "lat": r"(station )?(lat|latitude)",
    "lon": r"(station )?(lon|long|lng|longitude)",
    "area": r"area( km2)?",
    "station": r"(station|stn|site|gauge|place|location)s? ?(name)?|name|estaci[oó]n",
    "code": r"(station|stn|site|gauge|wmo) ?(id|code|no|number)|wmo",
    "district": r"(district|sub ?division|city|town|county|basin)( name)?",
    "region": r"(region|province|state|zone|country)( name)?",
    "other": r"(station )?(elev|elevation|alt|altitude)|(\w+ )?(id|code)|s(r|l)? ?no|no|index",
}
_TIME_ROLES = ("date", "year", "water_year", "month", "day", "day_of_year")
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
    dated: bool = True


@lru_cache(4096)
def role(name: str) -> str | None:
    """What a column with this name says of a value: when, where or what. None for values."""
    text = words(bare(name))
    return next((key for key, usual in _ROLES.items() if re.fullmatch(usual, text)), None)


def month_named(name: str) -> int:
    """1 to 12 for a column such as 'Jan', 'JANUARY (mm)' or 'rain_jan', otherwise 0."""
    months = [month for part in re.findall(r"[^\W\d_]+", bare(name)) if (month := month_of(part))]
    return months[0] if len(months) == 1 and meaning(name) != "helper" else 0


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(1[789]|2[01])\d\d([.,]0+)?", text.strip()))


def units_in(text: str, quantity: Quantity | None = None) -> str | None:
    """The units in a name or title such as 'Rain (mm)', 'rain_mm' or 'Rainfall in inches'."""
    bracketed = re.findall(r"[(\[]([^)\]]+)[)\]]", text)
    endings = [text[gap.end() :] for gap in re.finditer(r"[\s_,:]+", text)]
    endings += re.findall(r"\bin ([^\s,;]+)", text)
    # Out of brackets, the `m` of `tmax_m` is no unit.
    endings = [end for end in endings if len(end) > 1 or end.upper() in ("C", "F", "K", "%")]
    for candidate in (*bracketed, *(end for end in endings if end.lower() not in ("min", "kt"))):
        units = re.sub("^[- ]*(in )?", "", candidate.strip())
        kinds = [quantity] if quantity else QUANTITIES.values()
        if not units.isdigit() and any(parse_units(units, kind) for kind in kinds):
            return units
    return None


def find_header(splits: Mapping[str, Sequence[Row]], request: Request) -> tuple[str, Header]:
    """Of a file's first rows, split at each separator in turn, the first that hold a table."""
    for finders in ((_by_names, _above_dates), (_above_numbers,)):
        for separator, rows in splits.items():
            header = next(filter(None, (find(rows) for find in finders)), None)
            if header and (len(header.names) > 1 or separator == [*splits][-1]):
                return separator, _named(header, rows[header.start], request)
    raise GridcastError(
        "It holds no table with dates and values. A table needs a row of column names, such as "
        "`date, rain` or `year, jan, feb, ...`, and rows of values under it."
    )


def _named(header: Header, first: Row, request: Request) -> Header:
    """The header with the user's names, or with those that a table without any must have."""
    names = list(header.names)
    if given := list(request.columns or ()):
        given = [*given[:-1], *names[len(given) - 1 :]] if given[-1] == "..." else given
        used = max(n for row in (names, first) for n, cell in enumerate(row, 1) if cell)
        if not used <= len(given) <= len(names):
            raise GridcastError(
                f"`columns` has {len(given)} names, and the table has {used} columns. Name each, "
                'with "skip" for those not wanted, or end with "..." to keep the other headings.'
            )
        for n, name in enumerate(given):  # units in a heading outlive its name
            units = None if role(name) or units_in(name) else units_in(names[n])
            names[n] = f"{name} ({units})" if units and words(name) else name.strip("-_") or "skip"
    elif not any(names):
        if looks_like_date(first[0]) and len(first) == 2:
            names = ["date", "value"]
        elif is_year(first[0]) and len(first) == 3 and month_of(first[1]):
            names = ["year", "month", "value"]
        elif is_year(first[0]) and len(first) == 13:
            names = ["year", *MONTH_NAMES]
        else:
            raise GridcastError(f"Its columns have no headings. {advise_columns(names, first)}")
    return replace(header, names=names)


def advise_columns(names: Sequence[str], row: Row) -> str:
    """A sentence with the `columns` that a row of values suggests."""
    guesses, unnamed = [""], iter(("rain", "tmax", "tmin"))
    for name, cell in zip(names, row, strict=False):
        fits = {
            "date": looks_like_date(cell) or _is_compact_date(cell),
            "year": is_year(cell) and not {"year", "date"} & {*guesses},
            "month": role(guesses[-1]) == "year" and month_of(cell),
            "day": role(guesses[-1]) == "month" and re.fullmatch("0?1", cell),
            "station": len(guesses) == 1 and cell and not (name and is_number(cell)),
        }
        guess = name if role(name) else next((key for key in fits if fits[key]), name)
        guesses.append(guess or next(unnamed, "skip"))
    listed = json.dumps(guesses[1:], ensure_ascii=False)
    return f"Say what each column is, for example `columns = {listed}`."


def _by_names(rows: Sequence[Row]) -> Header | None:
    """The header that has a usual name for a date or a part of one."""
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
    return None


def _above_dates(rows: Sequence[Row]) -> Header | None:
    """The names above the first row that has a date; blank names if there are none."""
    filled = [number for number, row in enumerate(rows) if _has_cells(row)]
    for first, start in enumerate(filled):
        if all(_is_dated(rows[number]) for number in filled[first : first + 2]):
            above = [number for number in filled[:first] if not _is_annotation(rows[number])]
            if above and _is_names(rows[above[-1]]) and len(rows[above[-1]]) >= len(rows[start]):
                return _header(rows, above[-1], start)
            if above and len(rows[above[-1]]) >= len(rows[start]):
                return None
            return Header([""] * len(rows[start]), start, _text(rows[:start]), [])
    return None


def _above_numbers(rows: Sequence[Row]) -> Header | None:
    """The header of a table that has no dates: the row above the first number."""
    filled = [number for number, row in enumerate(rows) if not all(map(is_missing, row))]
    for number, below in pairwise(filled):
        if (
            number == filled[0]
            and len(rows[number]) == 1
            and re.fullmatch(r"-?[\d.]+", rows[number][0])
        ):
            return Header([""] * len(rows[number]), number, "", [], dated=False)
        if any(map(is_number, rows[below])):
            header = replace(_header(rows, number, number + 1), dated=False)
            return header if _is_names(rows[number]) else None
    return None


def _header(rows: Sequence[Row], number: int, start: int) -> Header:
    names = [unicodedata.normalize("NFKC", name).lstrip("# ") for name in rows[number]]
    return Header(names, start, _text(rows[:number]), list(rows[number + 1 : start]))


def _text(rows: Sequence[Row]) -> str:
    return "\n".join(" ".join(row).strip() for row in rows)


def _has_cells(row: Row) -> bool:
    """Whether a row could be part of a table, rather than a title or an empty line."""
    return sum(map(bool, row)) > 1 or (len(row) > 1 and _is_values(row))


def _is_names(row: Row) -> bool:
    numbers = [cell for cell in row if is_number(cell)]
    # Columns may be numbered: months, days, or stations by their codes.
    labels = all(cell.removesuffix(".0").isdigit() for cell in numbers) and len(
        set(numbers)
    ) == len(numbers)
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

"""Where a table keeps its dates: down its rows, across its columns, or both."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from gridcast.conventions import MONTH_NAMES, Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.monthly import season_in_text
from gridcast.io.readers.cells import (
    NO_DATE,
    distinct,
    filled_down,
    is_number,
    looks_like_date,
    month_of,
    read_dates,
)
from gridcast.io.readers.header import Header, advise_columns, is_year, month_named, role
from gridcast.io.request import Request, bare, meaning, words
from gridcast.io.units import days_in

_NUMBERED = re.compile(r"([^\W\d]*)[ _.]?(\d\d?)(\.0)?")
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,2})[.,]\d*[1-9]\d*")
# How months begin in Spanish, Portuguese, French, German and Indonesian.
_FOREIGN_MONTHS = (
    "ene|jan f[eé][bv] m[aä]r a[bvp]r m[ae][iy] jui?n jui?l a[gou] se o[cku]t nov d[eéi]"
)
_SPLIT_YEAR = re.compile(r"(\d{4}) ?[-/\u2013] ?(\d\d)?(\d\d)")


@dataclass(frozen=True)
class Table:
    """Cells by line number and column number."""

    header: Header
    cells: pd.DataFrame
    separator: str

    @cached_property
    def roles(self) -> list[str | None]:
        """Each column's role. No name or part of a date is a number with a fraction."""
        roles = [role(name) for name in self.header.names]
        for n, one in enumerate(roles):
            texts = self.head(n, 400) if one else []
            if one == "season" and _has_split_years(self, n):
                roles[n] = "water_year"
            elif one not in ("year", "lat", "lon", "area", "other", "code", "skip"):
                roles[n] = None if len([*filter(_FRACTION.fullmatch, texts)]) > 1 else one
        return roles

    def columns(self, wanted: str | None) -> list[int]:
        """The columns with a role; with None, those that may hold values."""
        return [n for n, one in enumerate(self.roles) if one == wanted]

    def advice(self, january: int | None = None) -> str:
        """A sentence that suggests `columns`, with the twelve months from the column `january`."""
        names = list(self.header.names)
        if january is not None:
            names[january : january + 12] = [name[:3].title() for name in MONTH_NAMES]
        firsts = [(self.head(column) or [""])[0] for column in range(len(self.roles))]
        return advise_columns(names, firsts)

    def head(self, column: int, count: int = 12) -> list[str]:
        """The first few texts of a column."""
        cells = self.cells[column].iloc[:400].tolist()
        texts = (f"{c:.15g}" if isinstance(c, float) else str(c).strip() for c in cells if c == c)
        return list(islice(filter(None, texts), count))

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        """Whether most of a column's first texts pass a test."""
        texts = self.head(column)
        return sum(bool(test(text)) for text in texts) > len(texts) / 2


@dataclass(frozen=True)
class Layout:
    moments: Array
    """Stamps (row, 1), or (row, column) if dates run across; NO_DATE where there is none."""
    used: list[int]
    """The columns that give the dates."""
    across: list[int] = field(default_factory=list)
    """The columns of values, if their names are part of the date."""
    season_months: int | None = None


def find_layout(table: Table, request: Request) -> Layout | None:
    """The date of each row or cell; None if the table has no dates."""
    names = table.header.names
    year, month, day, day_of_year, hour, season, water_year = (
        next(iter(table.columns(name)), None)
        for name in ("year", "month", "day", "day_of_year", "hour", "season", "water_year")
    )
    dated = _date_column(table)
    if year is None and dated is None:
        unnamed = (n for n in table.columns(None)[:1] if table.mostly(n, is_year))
        year = next(unnamed, None) if water_year is None else water_year
    if month is None and year is not None:
        month = _month_column(table)
    numbered = _numbered(names)
    years = {n: int(name[:4]) for n, name in enumerate(names) if is_year(name)}
    spelled = [n for n, name in enumerate(names) if looks_like_date(name)]

    def part(column: int | None) -> Array:
        return np.ones((1, 1), int) if column is None else _part(table, column, column == month)

    def layout(months: Array, days: Array, across: Iterable[int] = ()) -> Layout:
        moments = _stamps(
            _calendar_years(table, year or 0, part(year), months, request), months, days
        )
        used = [n for n in (year, month, day) if n is not None]
        return Layout(_with_hours(moments, table, hour), used, list(across))

    if len(spelled) > 1:
        labels = pd.Series([names[n] for n in spelled], [table.header.start] * len(spelled))
        totals = table.cells[0].astype(str).str.fullmatch("(?i)total|sum|mean|average")
        rows = (table.cells[spelled].notna().any(axis=1) & ~totals).to_numpy()[:, None]
        return Layout(np.where(rows, read_dates(labels, request), NO_DATE), [], spelled)
    if year is None and dated is None and len(years) > 1:
        month = 0 if month is None else month
        if (first := _first_month(part(month), np.array(0))) > 1:
            raise GridcastError(
                f"Its months run from {MONTH_NAMES[first - 1]}, so the year of each is in doubt. "
                "Put January to December of one year in each column."
            )
        moments = _stamps(np.array([*years.values()]), part(month), part(day))
        return Layout(moments, [n for n in (month, day) if n is not None], list(years))
    if year is not None and month is None:
        twelve = sorted(numbered.values()) == list(range(1, 13))
        months = numbered if twelve else _month_columns(names, request)
        if dated is None and not (request.variable or (request.season and not months)):
            _check_months_are_known(table, year, months)
        if len(months) > (1 if dated is None else 3):
            return layout(np.array([[*months.values()]]), part(day), months)
    if (
        None not in (year, month)
        and day is None
        and len(numbered) > 27
        and max(numbered.values()) == 31
    ):
        if len(numbered) != 31:
            raise GridcastError(f"Its columns for days are not 1 to 31. {table.advice()}")
        return layout(part(month), np.array([*numbered.values()]), numbered)
    if dated is not None and (None in (year, month, day) or dated in (year, month, day)):
        moments = read_dates(table.cells[dated], request)[:, None]
        return Layout(_with_hours(moments, table, hour), [dated])
    if year is None:
        return None
    if month is None and season is not None:
        return _by_season(table, part(year), season, year)
    if day is not None and month is None and part(day).max() > 31:
        day_of_year = day
    if month is None and day_of_year is not None and year != water_year:
        new_years = (part(year) - 1970).astype("datetime64[Y]").astype("datetime64[D]")
        moments = stamps.from_datetimes(new_years + part(day_of_year) - 1)
        real = (moments // stamps.MONTH // 12 == part(year)) & (part(year) >= stamps.YEARS[0])
        moments = _with_hours(np.where(real, moments, NO_DATE), table, hour)
        return Layout(moments, [year, day_of_year])
    for name, length in (("dekad", 10), ("pentad", 5)):
        if day is None and table.columns(name):  # counted in the month, or in the year
            whole, into = np.divmod(part(table.columns(name)[0]) - 1, 30 // length)
            return layout(whole + 1 if month is None else part(month), into * length + 1)
    if month is None and (day is not None or day_of_year is not None):
        raise GridcastError(f"It has years and days but no months. {table.advice()}")
    if month is None and request.season:
        ends = part(year) + (_has_split_years(table, year) and request.season.last < 7)
        return Layout(_stamps(ends, np.array(request.season.last), part(None)), [year])
    return layout(part(month), part(day))


def _stamps(year: Array, month: Array, day: Array) -> Array:
    """Stamps, with NO_DATE for days that no calendar has."""
    year, month, day = np.broadcast_arrays(year, month, day)
    real = (year >= stamps.YEARS[0]) & (year <= stamps.YEARS[1]) & (month >= 1) & (month <= 12)
    real &= day >= 1
    late = np.nonzero(real & (day > 28))
    real[late] = day[late] <= days_in(year[late] * 12 + month[late] - 1)
    return np.where(real, stamps.stamp(year, month, day), NO_DATE)


def _numbered(names: list[str]) -> dict[int, int]:
    """The longest run of columns numbered under one word, as in `1`, `d01` or `Dia 1`."""
    runs: dict[str, dict[int, int]] = {"": {}}
    for column, name in enumerate(names):
        if (match := _NUMBERED.fullmatch(bare(name).strip())) and meaning(match[1]) != "helper":
            runs.setdefault(match[1].lower(), {})[column] = int(match[2])
    return max(runs.values(), key=len)


def _month_columns(names: list[str], request: Request) -> dict[int, int]:
    """The columns named for months; of several sets, that of the variable."""
    months = {n: month for n, name in enumerate(names) if (month := month_named(name))}
    wanted = meaning(request.variable or "") or (request.quantity and request.quantity.name)
    months = {n: month for n, month in months.items() if meaning(names[n]) == wanted} or months
    if repeated := [n for n in months if [*months.values()].count(months[n]) > 1]:
        raise GridcastError(
            f"The month of the column '{names[repeated[-1]]}' appears twice. Name the `variable`, "
            'or mark the columns that are not wanted "skip" in `columns`.'
        )
    return months


def _check_months_are_known(table: Table, year: int, months: dict[int, int]) -> None:
    """Refuse a table of years whose months, across or down, are headed in another language."""
    unknown = [n for n in table.columns(None) if n != year and table.mostly(n, is_number)]
    counted = [
        n
        for name in ("day_of_year", "day", "dekad", "pentad", "season")
        for n in table.columns(name)
    ]
    down = len(unknown) > 1 and table.mostly(unknown[0], month_of) and not (months or counted)
    down = down and len({*table.head(year, 3)}) == 1 and len({*table.head(unknown[0], 400)}) > 3
    between = [
        n
        for n in unknown
        if n not in months and min(months, default=n) < n < max(months, default=n)
    ]
    across = len(months) < 12 and len(unknown) >= 12 and (between or len(months) > 9 or not months)
    if down or (across and (months or not counted)):
        january = next((n - month + 1 for n, month in months.items()), unknown[0])
        raise GridcastError(
            f"Its months are not under known headings. {table.advice(None if down else january)} "
            'If each row is a season, state that, as in `season = "jun-sep"`.'
        )


def _has_split_years(table: Table, column: int) -> bool:
    """Whether years are written as 1991/92."""
    spans = [_SPLIT_YEAR.fullmatch(text) for text in table.head(column, 400)]
    follow = [(int(span[1]) + 1) % 100 == int(span[3]) for span in spans if span]
    return len(follow) > len(spans) / 2 and all(follow)


def _first_month(months: Array, years: Array) -> int:
    """The month that opens a year: January, unless January follows December within one."""
    months, years = (each.flat[:5000] for each in np.broadcast_arrays(months, years))
    same, wraps = years[1:] == years[:-1], (months[:-1] == 12) & (months[1:] == 1)
    if (wraps & same).sum() <= (wraps & ~same).sum():
        return 1
    opens = months[1:][~same & (months[1:] == months[:-1] % 12 + 1)]
    return int(opens[0] if opens.size else months[0])


def _calendar_years(
    table: Table, column: int, years: Array, months: Array, request: Request
) -> Array:
    """The calendar year of each month, where the table's years may begin in another month."""
    name = words(table.header.names[column])
    first, by_start = _first_month(months, years), _has_split_years(table, column)
    if (stated := re.fullmatch(r"year (from|to) (\w+)", name)) and (month := month_of(stated[2])):
        by_start = by_start or stated[1] == "from"
        first = month if stated[1] == "from" else month % 12 + 1
    elif first == 1 and table.roles[column] != "water_year" and not by_start:
        return years
    elif first == 10 and not by_start and re.match("wat|w ?y", name):
        request.note("water years are named for the year in which they end, as the USGS does.")
    elif first == 1 or not by_start:
        opens, closes = (MONTH_NAMES[(first if first > 1 else 10) - n][:3].title() for n in (1, 2))
        given = [*table.header.names[:column], f"year to {closes}", "..."]
        raise GridcastError(
            f"Its years seem to run from {opens} to {closes}, so the calendar year of each month "
            f"is in doubt. State `columns = {json.dumps(given, ensure_ascii=False)}` if a year is "
            f'named for its end, or put "year from {opens}" if for its start.'
        )
    return years + (first > 1) * ((months < first) - np.array(int(not by_start)))


def _with_hours(moments: Array, table: Table, hour: int | None) -> Array:
    if hour is None:
        return moments
    hours = _part(table, hour, False)
    hours = hours - (hours.max() == 24)  # hours 1 to 24 name their ends
    return np.where((moments == NO_DATE) | (hours > 23), NO_DATE, moments + 60 * hours.clip(0))


def _date_column(table: Table) -> int | None:
    def is_date(text: str) -> bool:
        return looks_like_date(text) or bool(re.fullmatch(r"\d{4,8}([.,]\d+)?", text))

    for column in table.columns("date"):
        if table.mostly(column, is_date):
            return column
    years = [n for n in table.columns("year") if not _has_split_years(table, n)]
    for column in (*table.columns("day"), *table.columns("month"), *years):
        if table.mostly(column, lambda text: is_date(text) and not is_year(text)):
            return column
    others = table.columns(None) + table.columns("other") + table.columns("station")
    compact = re.compile(r"(1[89]|20)\d{4}(\d\d)?").fullmatch
    spelled = (n for n in others[:12] if table.mostly(n, looks_like_date))
    has_year = bool(table.columns("year") + table.columns("water_year"))
    misspelt = [n for n in table.columns("date") if table.mostly(n, lambda text: len(text) > 5)]
    last = [] if has_year else [0] if table.mostly(0, compact) else misspelt
    return next(spelled, next(iter(last), None))


def _month_column(table: Table) -> int | None:
    """A column of months under another name: `MM`, or one that holds their names."""
    columns = table.columns(None)
    for column in columns[:12]:
        if table.header.names[column].lower() in ("mm", "m") and len(columns) > 1:
            return column
        if table.mostly(column, lambda text: not is_number(text) and month_of(text.split()[0])):
            return column
    return None


def _part(table: Table, column: int, is_month: bool) -> Array:
    """A column of years, months or days as (row, 1) integers; 0 for any other text."""
    cells = table.cells[column]
    if cells.dtype.kind == "i":
        return cells.to_numpy()[:, None]
    codes, texts = distinct(cells)
    if is_month:
        numbers = [month_of(text.partition(" ")[0]) or _foreign_month(text) for text in texts]
    else:
        whole = (re.fullmatch(r"(\d,?\d{0,3})([.,]0+| ?[-/\u2013] ?\d+)?", text) for text in texts)
        numbers = [int(match[1].replace(",", "")) if match else 0 for match in whole]
    values = np.array(numbers)[codes]
    is_years = table.roles[column] in ("year", "water_year")
    if is_years and (table.columns("month") or table.columns("day")):
        values = filled_down(values, np.array([not text for text in texts])[codes])
    return values[:, None]


def _foreign_month(text: str) -> int:
    starts = (re.match(start, text.casefold()) for start in _FOREIGN_MONTHS.split())
    return next((month for month, found in enumerate(starts, 1) if found and text.isalpha()), 0)


def _by_season(table: Table, years: Array, column: int, year: int) -> Layout:
    """Rows such as CPC's `DJF 1950`, whose year is that of the middle month."""
    codes, texts = distinct(table.cells[column])
    seasons = [season_in_text(text) for text in texts]
    last, length = np.array([(s.last, s.length) if s else (0, 0) for s in seasons]).T
    into_next_year = (last <= length // 2) & (np.count_nonzero(last) > 1)
    moments = _stamps(years[:, 0] + into_next_year[codes], last[codes], np.ones(codes.size, int))
    months = int(length.max()) if np.count_nonzero(last) == 1 else None
    return Layout(moments[:, None], [year, column], season_months=months)

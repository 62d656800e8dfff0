"""Where a table keeps its dates: down its rows, across its columns, or both."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.monthly import season_in_text
from gridcast.io.readers.cells import distinct, filled_down, is_number
from gridcast.io.readers.dates import (
    NO_DATE,
    checked_stamps,
    looks_like_date,
    month_of,
    read_dates,
)
from gridcast.io.readers.header import Header, is_year, month_named, role
from gridcast.io.request import Request


@dataclass(frozen=True)
class Table:
    """Cells by line number and column number."""

    header: Header
    cells: pd.DataFrame
    separator: str

    def columns(self, wanted: str | None) -> list[int]:
        """The columns with a role; with None, those that may hold values."""
        return [n for n, name in enumerate(self.header.names) if role(name) == wanted]

    def head(self, column: int) -> list[str]:
        """The first few texts of a column."""
        cells = self.cells[column].iloc[:400].tolist()
        texts = (f"{c:.15g}" if isinstance(c, float) else str(c).strip() for c in cells if c == c)
        return list(islice(filter(None, texts), 12))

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
    year, month, day, day_of_year, hour, season = (
        next(iter(table.columns(name)), None)
        for name in ("year", "month", "day", "day_of_year", "hour", "season")
    )
    dated = _date_column(table)
    if year is None and dated is None:
        year = next((n for n in table.columns(None)[:1] if table.mostly(n, is_year)), None)
    if month is None and year is not None:
        month = _month_column(table)
    numbered = {n: int(m[1]) for n, name in enumerate(names) if (m := _NUMBERED.fullmatch(name))}
    years = {n: int(name[:4]) for n, name in enumerate(names) if is_year(name)}
    months = {n: month_named(name) for n, name in enumerate(names) if month_named(name)}
    if month is None and sorted(numbered.values()) == list(range(1, 13)):
        months = numbered
    spelled = [n for n, name in enumerate(names) if looks_like_date(name)]

    def part(column: int | None) -> Array:
        return np.ones((1, 1), int) if column is None else _part(table, column, column == month)

    if len(spelled) > 1:
        labels = pd.Series([names[n] for n in spelled], [table.header.start] * len(spelled))
        moments = read_dates(labels, request)
        return Layout(np.tile(moments, (len(table.cells), 1)), [], spelled)
    if year is None and dated is None and len(years) > 1:
        month = 0 if month is None else month
        return _layout(np.array([*years.values()]), part(month), part(day), [month, day], years)
    if year is not None and month is None and len(months) > 1:
        return _layout(part(year), _in_order(months, names), part(day), [year, day], months)
    if None not in (year, month) and day is None and len(numbered) == 31:
        days = np.array([*numbered.values()])
        return _layout(part(year), part(month), days, [year, month], numbered)
    if dated is not None and (None in (year, month, day) or dated in (year, month, day)):
        moments = read_dates(table.cells[dated], request)[:, None]
        return Layout(_with_hours(moments, table, hour), [dated])
    if year is None:
        return None
    if month is None and season is not None:
        return _by_season(table, part(year), season, year)
    if month is None and day_of_year is not None:
        first = (part(year) - 1970).astype("datetime64[Y]")
        moments = stamps.from_datetimes(first.astype("datetime64[D]") + part(day_of_year) - 1)
        real = (moments // stamps.MONTH // 12 == part(year)) & (part(year) >= stamps.YEARS[0])
        return Layout(np.where(real, moments, NO_DATE), [year, day_of_year])
    if month is None and day is not None:
        raise GridcastError("It has years and days but no months. Add a `month` column.")
    if month is None and request.season:
        return _layout(part(year), np.array(request.season.last), part(None), [year], {})
    layout = _layout(part(year), part(month), part(day), [year, month, day], {})
    return Layout(_with_hours(layout.moments, table, hour), layout.used)


_NUMBERED = re.compile(r"(?:d|day|m|month|x)?[ _]?(\d\d?)", re.IGNORECASE)


def _layout(
    year: Array, month: Array, day: Array, used: list[int | None], across: dict[int, int]
) -> Layout:
    moments = checked_stamps(*np.broadcast_arrays(year, month, day))
    return Layout(moments, [column for column in used if column is not None], list(across))


def _with_hours(moments: Array, table: Table, hour: int | None) -> Array:
    if hour is None:
        return moments
    hours = _part(table, hour, False)
    hours = hours - (hours.max() == 24)  # hours 1 to 24 name their ends
    return np.where((moments == NO_DATE) | (hours > 23), NO_DATE, moments + 60 * hours.clip(0))


def _in_order(months: dict[int, int], names: list[str]) -> Array:
    order = np.array([*months.values()])
    if np.unique(order).size < order.size:
        repeated = [names[n] for n in months if (order == months[n]).sum() > 1]
        raise GridcastError(f"The column '{repeated[0]}' appears twice. Keep one of the two.")
    if order[0] > order[-1] and (np.diff(order) % 12 == 1).all():
        raise GridcastError(
            f"Its rows run from {names[min(months)]} to {names[max(months)]}, so the year of each "
            "month is in doubt. Put January to December of one year in each row."
        )
    return order


def _date_column(table: Table) -> int | None:
    def is_date(text: str) -> bool:
        return looks_like_date(text) or bool(re.fullmatch(r"\d{4,8}([.,]\d+)?", text))

    for column in table.columns("date"):
        if table.mostly(column, is_date):
            return column
    for column in (*table.columns("day"), *table.columns("month"), *table.columns("year")):
        if table.mostly(column, lambda text: is_date(text) and not is_year(text)):
            return column
    others = table.columns(None) + table.columns("other") + table.columns("station")
    compact = re.compile(r"(1[89]|20)\d{4}(\d\d)?").fullmatch
    spelled = (n for n in others[:12] if table.mostly(n, looks_like_date))
    has_year = bool(table.columns("year"))
    return next(spelled, 0 if not has_year and table.mostly(0, compact) else None)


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
        numbers = [month_of(text.partition(" ")[0]) for text in texts]
    else:
        whole = (re.fullmatch(r"(\d,?\d{0,3})([.,]0+)?", text) for text in texts)
        numbers = [int(match[1].replace(",", "")) if match else 0 for match in whole]
    values = np.array(numbers)[codes]
    if table.columns("year") == [column] and (table.columns("month") or table.columns("day")):
        values = filled_down(values, np.array([not text for text in texts])[codes])
    return values[:, None]


def _by_season(table: Table, years: Array, column: int, year: int) -> Layout:
    """Rows such as CPC's `DJF 1950`, whose year is that of the middle month."""
    codes, texts = distinct(table.cells[column])
    seasons = [season_in_text(text) for text in texts]
    last, length = np.array([(s.last, s.length) if s else (0, 0) for s in seasons]).T
    into_next_year = (last <= length // 2) & (np.count_nonzero(last) > 1)
    moments = checked_stamps(
        years[:, 0] + into_next_year[codes], last[codes], np.ones(codes.size, int)
    )
    months = int(length.max()) if np.count_nonzero(last) == 1 else None
    return Layout(moments[:, None], [year, column], season_months=months)

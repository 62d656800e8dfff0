"""Tables in text: CSV with any usual separator, NASA POWER, and PSL's and CPC's index tables."""

import csv
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io.readers.cells import is_number
from gridcast.io.readers.header import (
    PLACE_ROLES,
    Header,
    find_header,
    first_row_header,
    month_named,
    role,
)
from gridcast.io.readers.layouts import Table
from gridcast.io.readers.stations import read_stations
from gridcast.io.request import Request

LARGEST_FILE = 2_000_000_000
HEAD_LINES = 120
"""The header must start within this many lines."""

_SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)


def read_text(path: Path) -> str:
    """A text file, with plain line ends."""
    if path.stat().st_size > LARGEST_FILE:
        raise GridcastError("It is over 2 GB, the limit for text. Split it, or use NetCDF.")
    try:
        return path.read_text(encoding="utf-8-sig").replace("\0", "")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GridcastError(
            f"It is in no known format, and line {line} is not UTF-8 text. "
            "If it is a table, save it as 'CSV UTF-8' or as .xlsx."
        ) from error


def read_delimited(path: Path, request: Request) -> xr.DataArray:
    """One variable of a table in a text file."""
    return read_stations(split_table(read_text(path), _SEPARATORS), request)


def split_table(text: str, separators: Sequence[str]) -> Table:
    """The cells under the header, with the first of the separators that shows a table."""
    head = [line[0] for line in islice(re.finditer(r".*\n|.+", text), HEAD_LINES)]
    for find in (find_header, first_row_header):
        for separator in separators:
            rows = _rows(head, separator)
            header = find(rows)
            if header and (len(header.names) > 1 or separator == separators[-1]):
                _check_end(text, header, separator)
                body = text[sum(map(len, head[: header.start])) :]
                cells = _read_cells(body, header, rows[header.start :], separator)
                return Table(header, cells, separator)
    raise GridcastError(
        "It holds no table with dates and values. A table needs a row of column names, such as "
        "`date, rain` or `year, jan, feb, ...`, and rows of values under it."
    )


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    """A row for each line. A quoted cell that runs over several lines leaves empty rows."""
    if separator == _SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            rows += [[]] * (reader.line_num - len(rows) - 1)
            rows.append([cell.strip() for cell in row])
    except csv.Error:
        pass  # what follows is no table with this separator
    return rows


def _read_cells(body: str, header: Header, head: list[list[str]], separator: str) -> pd.DataFrame:
    named = len(header.names)
    width = max(named, *map(len, head))
    # Codes keep their zeros, and with semicolons 1.234 may be a thousand.
    as_text = {
        number: object
        for number, name in enumerate(header.names)
        if role(name) in (*PLACE_ROLES, "date")
        or (separator == ";" and role(name) not in ("year", "month", "day"))
        or not all(is_number(row[number]) for row in head[:5] if any(row[number : number + 1]))
    }
    try:
        cells = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=r"\s+" if separator == _SPACES else separator,
            names=range(width),
            dtype=as_text,
            keep_default_na=False,
            na_values={
                n: ["", "NA", "NaN", "nan"][: 1 if n in as_text else 4] for n in range(width)
            },
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _too_many_cells(header.start + int(found[1]), named) from error
        found = re.search(r"row (\d+)", str(error))
        raise GridcastError(
            f"A quotation mark{f' in line {header.start + int(found[1]) + 1}' if found else ''} "
            "is never closed, so the file may be cut short. Close it, or copy the file again."
        ) from error
    cells.index = pd.RangeIndex(header.start + 1, header.start + 1 + len(cells))
    for line, row in cells[cells.iloc[:, named:].notna().any(axis=1)].iterrows():
        if sum(is_number(str(cell)) for cell in row) > 1:  # otherwise a footnote
            raise _too_many_cells(line, named)
    if separator == _SPACES:
        _check_no_holes(cells, named)
    return cells.iloc[:, :named]


def _too_many_cells(line: object, named: int) -> GridcastError:
    return GridcastError(
        f"Line {line} has more cells than the {named} that the header names. Name every column; "
        "if numbers have decimal commas, separate the cells with semicolons."
    )


def _check_no_holes(cells: pd.DataFrame, named: int) -> None:
    """Between spaces an empty cell cannot be seen, and later values slide into its place."""
    short = cells[named - 1].isna() & cells[min(2, named - 1)].notna()
    for line in cells.index[short & (cells.index < cells[0].last_valid_index())]:
        if is_number(str(cells.loc[line, min(2, named - 1)])):
            raise GridcastError(
                f"Line {line} has fewer values than the header has names. "
                "Write NA for each missing value."
            )


def _check_end(text: str, header: Header, separator: str) -> None:
    """Refuse a file that stops part-way through a row, whose last number may have lost digits."""
    tail = text[-200_000:]
    *earlier, last = _rows(tail.rstrip("\n").split("\n")[-30:], separator) or [[]]
    width = len(header.names)
    earlier = [row for row in earlier[1:] if len(row) > 1 and any(map(is_number, row))]
    if not any(last):
        return
    if not last[0][:1].isdigit() and not any(row[0].startswith(last[0]) for row in earlier):
        return  # a footnote
    ended = tail.endswith("\n")
    by_month = any(map(month_named, header.names))
    short = len(last) < width and all(len(row) >= width for row in earlier)
    short &= not (ended and by_month)  # the year so far
    short &= len(last) > 1 or " " not in last[0]
    decimals = {len(re.sub(r"^[^.,]*", "", row[-1])) for row in earlier if is_number(row[-1])}
    own = len(re.sub(r"^[^.,]*", "", last[-1]))
    clipped = not ended and is_number(last[-1]) and len(earlier) >= 10 and len(decimals) == 1
    clipped = clipped and own < max(decimals) and last[-1] != "0"
    if short or clipped or (not ended and re.search(r"\d[.,]$", last[-1])):
        line = text.count("\n") - (len(tail) - len(tail.rstrip("\n"))) + 1
        raise GridcastError(
            f"It seems cut short: line {line}, the last, stops at '{separator.join(last)[-40:]}'. "
            "Copy the file again, or complete that line."
        )

"""Tables in text: CSV with any usual separator, NASA POWER, and PSL's and CPC's index tables."""

import codecs
import csv
import io
import re
import warnings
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
    return _utf8(path).decode().replace("\r\n", "\n")


def _utf8(path: Path) -> bytes:
    """A text file, left as bytes, since large tables are parsed quickest from those."""
    if path.stat().st_size > LARGEST_FILE:
        raise GridcastError("It is over 2 GB, the limit for text. Split it, or use NetCDF.")
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GridcastError(
            f"It is in no known format, and line {line} is not UTF-8 text. "
            "If it is a table, save it as 'CSV UTF-8' or as .xlsx."
        ) from error
    # Fixed-width exports pad with NUL, and old Macs end lines with CR alone.
    content = content.replace(b"\0", b"") if b"\0" in content else content
    return content if b"\n" in content else content.replace(b"\r", b"\n")


def read_delimited(path: Path, request: Request) -> xr.DataArray:
    """One variable of a table in a text file."""
    return read_stations(split_table(_utf8(path), _SEPARATORS), request)


def split_table(content: bytes, separators: Sequence[str]) -> Table:
    """The cells under the header, with the first of the separators that shows a table."""
    body = io.BytesIO(content)
    lines = list(islice(body, HEAD_LINES))
    head = [line.decode().replace("\r", "") for line in lines]
    for find in (find_header, first_row_header):
        for separator in separators:
            if separator != separators[-1] and not any(separator in line for line in head):
                continue
            rows = _rows(head, separator)
            header = find(rows)
            if header and (len(header.names) > 1 or separator == separators[-1]):
                _check_end(content, header, separator)
                body.seek(sum(map(len, lines[: header.start])))
                padded = any(f"{separator} " in line for line in head[header.start :])
                # A column of numbers with text far down is mixed, which the readers allow for.
                with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                    cells = _read_cells(body, header, rows[header.start :], separator, padded)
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


def _read_cells(
    body: io.BytesIO, header: Header, head: list[list[str]], separator: str, padded: bool
) -> pd.DataFrame:
    named = len(header.names)
    width = max(named, *map(len, head))
    labels = {n for n, name in enumerate(header.names) if role(name) in (*PLACE_ROLES, "date")}
    # Text that pandas would take for numbers: codes keep their zeros, 1990.10 is not 1990.1, and
    # with semicolons 1.234 may be a thousand. Other text is read quickest if left to pandas.
    as_text = {}
    for number, name in enumerate(header.names):
        texts = [row[number] for row in head if any(row[number : number + 1])]
        doubtful = separator == ";" and role(name) not in ("year", "month", "day")
        if number in labels or doubtful:
            pattern = r"[\d.eE+-]+" if number in labels else r"-?\d+(\.\d{3})?"
            if all(re.fullmatch(pattern, text) and "-" not in text[1:] for text in texts):
                as_text[number] = str
    try:
        cells = pd.read_csv(
            body,
            sep=r"\s+" if separator == _SPACES else separator,
            names=range(width),
            dtype=as_text,
            keep_default_na=False,
            na_values={
                n: ["", "NA", "NaN", "nan"][: 1 if n in labels else 4] for n in range(width)
            },
            skip_blank_lines=False,
            skipinitialspace=padded,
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
    extra = cells[cells.iloc[:, named:].notna().any(axis=1)] if width > named else cells[:0]
    for line, row in extra.iterrows():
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


def _check_end(content: bytes, header: Header, separator: str) -> None:
    """Refuse a file that stops part-way through a row, whose last number may have lost digits."""
    tail = content[-200_000:].decode(errors="ignore").replace("\r", "")
    *earlier, last = _rows(tail.rstrip("\n").rsplit("\n", 30)[-30:], separator) or [[]]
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
        line = content.count(b"\n") - (len(tail) - len(tail.rstrip("\n"))) + 1
        raise GridcastError(
            f"It seems cut short: line {line}, the last, stops at '{separator.join(last)[-40:]}'. "
            "Copy the file again, or complete that line."
        )

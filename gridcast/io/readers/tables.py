"""Files that hold a table: text with any usual separator, Excel workbooks, PSL's indices."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import xarray as xr

from gridcast.errors import GridcastError, require, suggest
from gridcast.io import stamps
from gridcast.io.readers.cells import is_number
from gridcast.io.readers.header import PLACE_ROLES, Header, find_header, month_named, role
from gridcast.io.readers.layouts import Table
from gridcast.io.readers.stations import read_stations
from gridcast.io.request import Request, matching

LARGEST_FILE = 2_000_000_000
HEAD_LINES = 120
"""The header must start within this many lines."""

_SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
_ISO_HOUR = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?")
# Fixed-width columns run together where a value fills its width, as in -99.90-99.90.
_PSL_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan", re.IGNORECASE)


def read_text(path: Path) -> str:
    """A text file, in any of the encodings that Excel saves."""
    if path.stat().st_size > LARGEST_FILE:
        raise GridcastError("It is over 2 GB, the limit for text. Split it, or use NetCDF.")
    encodings = ["utf_8", "utf_16", "cp1252"]
    text = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=100).best()
    if text is None:
        raise GridcastError("It is in no known format. If it is a table, save it as CSV or .xlsx.")
    return str(text)


def read_delimited(path: Path, request: Request) -> xr.DataArray:
    """One variable of a table in a text file, split at the first separator that shows a table."""
    text = read_text(path)
    text = text.replace("\0", "") if "\0" in text else text  # fixed-width exports pad with NUL
    text = text if "\n" in text else text.replace("\r", "\n")
    body = io.BytesIO(text.encode())
    head = [body.readline() for _ in range(HEAD_LINES)]
    lines = [line.decode().replace("\r", "") for line in head if line]
    separators = [mark for mark in _SEPARATORS if mark in "".join(lines) + _SPACES]
    splits = {separator: _rows(lines, separator) for separator in separators}
    separator, header = find_header(splits, request)
    _check_end(text, header, separator)
    body.seek(sum(map(len, head[: header.start])))
    padded = f"{separator} " in "".join(lines[header.start :])
    # A column of numbers with text far down is mixed, which the readers allow for.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = _read_cells(body, header, splits[separator][header.start :], separator, padded)
    return read_stations(Table(header, cells, separator), request)


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    """A row for each line. A quoted cell that runs over several lines leaves empty rows."""
    if separator == _SPACES:
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            rows += [[]] * (reader.line_num - len(rows))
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
    as_text, hours = {}, []
    for number, name in enumerate(header.names):
        texts = [row[number] for row in head if any(row[number : number + 1])]
        doubtful = separator == ";" and role(name) not in ("year", "month", "day")
        pattern = r"[\d.eE+]+" if number in labels else r"-?\d+(\.\d{3})?"
        if (number in labels or doubtful) and all(re.fullmatch(pattern, one) for one in texts):
            as_text[number] = str
        elif len(texts) > 99 and all(map(_ISO_HOUR.fullmatch, texts)):
            hours.append(number)
    blanks = {n: ["", "NA", "NaN", "nan"][: 1 if n in labels else 4] for n in range(width)}
    try:
        cells = pd.read_csv(
            body,
            sep=r"\s+" if separator == _SPACES else separator,
            names=range(width),
            dtype=as_text,
            parse_dates=hours,
            date_format="ISO8601",
            cache_dates=False,
            keep_default_na=False,
            na_values=blanks,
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


def _check_end(content: str, header: Header, separator: str) -> None:
    """Refuse a file that stops part-way through a row, whose last number may have lost digits."""
    tail = content[-200_000:].replace("\r", "")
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
        line = content.count("\n") - (len(tail) - len(tail.rstrip("\n"))) + 1
        raise GridcastError(
            f"It seems cut short: line {line}, the last, stops at '{separator.join(last)[-40:]}'. "
            "Copy the file again, or complete that line."
        )


def read_workbook(path: Path, request: Request) -> xr.DataArray:
    """One variable of the sheet that is named, or of the only sheet with a table."""
    if not zipfile.is_zipfile(path):
        raise GridcastError("It is a workbook or archive that is cut short. Copy it again.")
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise GridcastError("It is an archive. Unpack it, or save a spreadsheet as .xlsx.")
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_FILE:
            raise GridcastError("It unpacks to over 2 GB, the limit for a workbook. Split it.")
    require("openpyxl", "excel", "Reading an Excel workbook")
    # openpyxl warns of the styles that it drops.
    with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, "openpyxl") as book:
        names = [str(name) for name in book.sheet_names]
        if (wanted := request.sheet) is not None and not matching(wanted, names):
            raise GridcastError(f"It has no sheet '{wanted}'. {suggest(wanted, names)}")
        names = names if wanted is None else matching(wanted, names)[:1]
        if len(names) > 1:
            names = [name for name in names if _has_dates(book, name, request)] or names[:1]
        if len(names) > 1:
            raise GridcastError(
                f"It has several sheets: {', '.join(names)}. Name one with `sheet`."
            )
        cells, head = _sheet(book, names[0])
    _, header = find_header({"": head}, request)
    cells = cells.set_axis(range(cells.shape[1]), axis=1).set_axis(cells.index + 1)
    return read_stations(Table(header, cells[header.start :].infer_objects(), ""), request)


def _sheet(book: pd.ExcelFile, name: str, rows: int | None = None) -> tuple[pd.DataFrame, list]:
    """A sheet's cells without the empty columns to their left, and its first rows as text."""
    cells = book.parse(name, None, nrows=rows, dtype=object, keep_default_na=False, na_values=[""])
    cells = cells.loc[:, cells.notna().any().cummax()]
    head = cells[:HEAD_LINES].itertuples(index=False)
    return cells, [["" if pd.isna(c) else " ".join(str(c).split()) for c in row] for row in head]


def _has_dates(book: pd.ExcelFile, name: str, request: Request) -> bool:
    try:
        return find_header({"": _sheet(book, name, HEAD_LINES)[1]}, request)[1].dated
    except GridcastError:
        return False


def read_psl(path: Path, request: Request) -> xr.DataArray:
    """NOAA PSL's index text: the first and last year, a line for each year, the missing value."""
    lines = [line for line in read_text(path).splitlines() if line.strip()]
    (first, last, *_), *rows = ([*map(float, _PSL_NUMBER.findall(line))] for line in [*lines, ""])
    years = range(int(first), int(last) + 1)
    for year, row, line in zip(years, rows, [*lines[1:], ""], strict=False):
        if len(row) != 13 or row[0] != year or _PSL_NUMBER.sub("", line).strip():
            raise GridcastError(
                f"It has no line of 12 values for {year}. If it is cut short, download it again."
            )
    values, after = np.array([row[1:] for row in rows[: len(years)]]).ravel(), rows[len(years)]
    if len(after) == 13:
        raise GridcastError(
            f"It has years after {last:g}, the last in its first line. Correct that."
        )
    if after and _PSL_NUMBER.match(lines[len(years) + 1].strip()):
        values[values == after[0]] = np.nan
    times = stamps.stamp(years.start, 1) + np.arange(values.size) * stamps.MONTH
    data = xr.DataArray(values, {"time": ("time", times, {"stamped": True})})
    return data.rename(path.name.partition(".")[0]).assign_attrs(plain=True, in_memory=True)

"""Excel workbooks. A sheet is read as the table that it would be if saved as text."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import xarray as xr

from gridcast.errors import GridcastError, require, suggest
from gridcast.io.readers.delimited import HEAD_LINES, LARGEST_FILE, split_table
from gridcast.io.readers.header import find_header
from gridcast.io.readers.stations import read_stations
from gridcast.io.request import Request
from gridcast.io.variables import matching


def read_spreadsheet(path: Path, request: Request) -> xr.DataArray:
    """One variable of the sheet that is named, or of the only sheet with a table."""
    _check_workbook(path)
    openpyxl = require("openpyxl", "excel", "Reading an Excel workbook")
    text = io.StringIO()
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = _choose_sheet({sheet.title: sheet for sheet in book.worksheets}, request)
            rows = list(_rows(sheet))
    # Empty columns may stand to the left of the table, and cells may be stored for none of a row.
    left = min((next(n for n, c in enumerate(row) if c) for row in rows if any(row)), default=0)
    width = max(map(len, rows), default=0)
    padded = (row[left:] + [""] * (width - max(len(row), left)) for row in rows)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(padded)
    return read_stations(split_table(text.getvalue().encode(), ["\t"]), request)


def _check_workbook(path: Path) -> None:
    if not zipfile.is_zipfile(path):
        raise GridcastError("It is a workbook or archive that is cut short. Copy it again.")
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise GridcastError(
                "It is an archive, not an Excel workbook. Unpack it and name the files inside; "
                "save other spreadsheets as .xlsx."
            )
        if sum(entry.file_size for entry in archive.infolist()) > LARGEST_FILE:
            raise GridcastError("It unpacks to over 2 GB, the limit for a workbook. Split it.")


def _choose_sheet(sheets: dict[str, Any], request: Request) -> Any:
    if request.sheet is not None:
        if not (found := matching(request.sheet, list(sheets))):
            raise GridcastError(
                f"It has no sheet '{request.sheet}'. {suggest(request.sheet, sheets)}"
            )
        return sheets[found[0]]
    tables = [
        name for name, sheet in sheets.items() if find_header([*islice(_rows(sheet), HEAD_LINES)])
    ]
    if len(tables) > 1:
        raise GridcastError(f"It has several sheets: {', '.join(tables)}. Name one with `sheet`.")
    return sheets[(tables or list(sheets))[0]]


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs store the wrong size, which would drop rows
    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else " ".join(str(cell).split()) for cell in row]

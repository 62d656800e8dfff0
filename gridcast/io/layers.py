"""Opening a layer of people, hectares or any other count: a map, or a table of places."""

import csv
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path

import pandas as pd
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io.files import find_files, naming
from gridcast.io.open import open_static
from gridcast.io.readers.cells import is_number, read_numbers
from gridcast.io.readers.tables import read_text
from gridcast.io.request import Request, matching


def open_layer(path: str | Path, variable: str | None = None) -> xr.DataArray:
    """A map of counts, or a table with a first column of places and a column of their counts."""
    if Path(path).suffix.lower() not in (".csv", ".tsv", ".txt"):
        return open_static(path, variable)
    file, *_ = find_files(path)
    with naming(file):
        header, *rows = _rows(read_text(file).lstrip("\ufeff").splitlines())
        table = pd.DataFrame(dict(enumerate(zip_longest(*rows, fillvalue=""))))
        if (table.iloc[:, len(header) :] != "").any(axis=None):
            raise GridcastError(
                "Its rows have more cells than its header names. Name every column, and put "
                "quotes around any cell that holds the separator."
            )
        numeric = {header[n]: n for n in range(1, table.shape[1]) if _has_number(table[n])}
        if len(names := matching(variable, list(numeric)) if variable else list(numeric)) != 1:
            raise GridcastError(f"Name one of its columns as `variable`: {', '.join(numeric)}.")
        column = table[numeric[names[0]]]
        request = Request(file.name)
        counts = read_numbers(column, lambda row: f"the row of {table[0][row]}", None, request)
        return xr.DataArray(counts, {"place": table[0].to_numpy(str)})


def _has_number(cells: Iterable[str]) -> bool:
    return any(is_number("".join(cell.split())) for cell in cells)


def _rows(lines: list[str]) -> list[list[str]]:
    """The header and the rows under it, without any title or empty rows."""
    for separator in "\t;,":
        split = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator))
        rows = [row for row in split if any(row[1:])]
        for start, row in enumerate(rows[1:]):
            if _has_number(row[1:]):
                return rows[start:]
    raise GridcastError(
        "It is no table of counts. Give it a header, a first column of places and a column of "
        "numbers, with commas, semicolons or tabs between them."
    )

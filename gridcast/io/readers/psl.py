"""NOAA PSL's index text: the first and last year, a line for each year, the missing value."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.readers.delimited import read_text
from gridcast.io.request import Request

# Fixed-width columns run together where a value fills its width, as in -99.90-99.90.
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan", re.IGNORECASE)


def read_psl(path: Path, request: Request) -> xr.DataArray:
    """The monthly index in a file such as nina34.data."""
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    first, last = map(int, _NUMBER.findall(lines[0][1])[:2])
    values = np.full((max(last - first + 1, 0), 12), np.nan)
    for position, year in enumerate(range(first, last + 1), start=1):
        if position == len(lines):
            raise GridcastError(
                f"It is cut short: it promises years up to {last} and ends in line "
                f"{lines[-1][0]}, with {year - 1}. Download it again."
            )
        number, line = lines[position]
        row = [float(cell) for cell in _NUMBER.findall(line)]
        if len(row) != 13 or row[0] != year or _NUMBER.sub("", line).strip():
            raise GridcastError(
                f"Line {number} should hold the year {year} and 12 values. "
                "If the file is cut short, download it again."
            )
        values[year - first] = row[1:]
    after = [line.split() for _, line in lines[len(values) + 1 :][:1]]
    if after and len(after[0]) == 13 and all(map(_NUMBER.fullmatch, after[0])):
        raise GridcastError(f"It has years after {last}, the last in its first line. Correct that.")
    if after and _NUMBER.fullmatch(after[0][0]):
        values[values == float(after[0][0])] = np.nan
    times = stamps.stamp(first, 1) + np.arange(values.size) * stamps.MONTH
    return xr.DataArray(
        values.ravel(),
        {"time": ("time", times, {"stamped": True})},
        name=path.name.partition(".")[0],
        attrs={"plain": True, "in_memory": True},
    )

"""The Climate Predictability Tool's text format, version 10: grids, stations and indices."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import month_label, month_number
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.axes import slots
from gridcast.io.readers.tables import read_text
from gridcast.io.request import Request, choose_variable
from gridcast.io.units import MEAN_MONTH_DAYS, QUANTITIES, factor, parse_units

Block = tuple[dict[str, str], pd.DataFrame]
"""Tags, which carry over from the block before, and the table under them."""

_PERIOD = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d))?(?:T[\d:]+)?(?:/(?:(\d{4})-)?(\d\d)(-\d\d)?)?")


def read_cpt(path: Path, request: Request) -> xr.DataArray:
    """One field: observations along `time`, or a model's forecasts along `issue` and `lead`."""
    blocks = list(_blocks(read_text(path).replace("\r", "")))
    name = choose_variable([*dict.fromkeys(tags["field"] for tags, _ in blocks)], request, "field")
    blocks = [block for block in blocks if block[0]["field"] == name]
    tags, first = blocks[0]
    if "C" in tags:
        raise GridcastError("It holds probabilities of categories. Use a file of amounts.")
    along = [0, 1] if tags.get("row") == "Y" else [1]
    if not all(table.axes[n].equals(first.axes[n]) for _, table in blocks for n in along):
        raise GridcastError(f"The blocks of '{name}' have different rows or columns. Use one grid.")
    data, periods, starts = _grid(blocks) if tags.get("row") == "Y" else _stations(blocks)
    ends, lengths = np.array([_period(text) for text in periods]).T
    if np.ptp(lengths):
        raise GridcastError("Its seasons differ in length. Keep one season in each file.")
    data = data.rename(name).assign_attrs(plain=True, in_memory=True)
    if lengths[0]:
        data.attrs["season_months"] = int(lengths[0])
    if "units" in tags:
        data.attrs["units"] = _true_units(tags["units"], data, int(lengths[0]), request)
    if not all(starts):
        return data.assign_coords(time=("time", ends, {"stamped": True}))
    issues = np.array([_period(text)[0] for text in starts]) // stamps.MONTH
    members = [own.get("M", "1") for own, _ in blocks] if "lat" in data.dims else ["1"]
    labels = {"issue": issues * stamps.MONTH, "lead": ends // stamps.MONTH - issues}
    order = slots({**labels, "member": np.resize(members, len(data))}, name)
    return data.isel(time=order).where(order >= 0).assign_attrs(data.attrs)


def _blocks(text: str) -> Iterator[Block]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    heads = [at for at, (_, line) in enumerate(lines) if re.match(r"\s*\w+:\w+=", line)]
    tags = {"field": "value"}
    promised = next((line.split()[1:] for _, line in lines if line.startswith("cpt:T\t")), [])
    seen = set()
    for at, end in pairwise([*heads, len(lines)]):
        own = dict(re.findall(r"cpt:(\w+)=\s*([^,]*[^,\s])", lines[at][1]))
        tags = {**tags, **own}
        if tags.get("nrow", "").isdecimal() and tags.get("ncol", "").isdecimal():
            table = _table(tags, lines[at][0], [line for _, line in lines[at + 1 : end]])
            seen |= {tags.get("T"), *table.index}
            yield tags, table
    if not seen:
        raise GridcastError("It has no block of CPT data. Save it in CPT's version 10 format.")
    if len(seen & set(promised)) and (absent := [t for t in promised if t not in seen]):
        raise GridcastError(f"It is cut short: it ends before {absent[0]}. Download it again.")


def _table(tags: dict[str, str], number: int, lines: list[str]) -> pd.DataFrame:
    height, width = int(tags["nrow"]), int(tags["ncol"])
    lines = [line for line in lines if not re.match(r"cpt:(?![XY]\s)", line)]  # names, heights
    split = (line.split("\t" if "\t" in line else None) for line in lines)
    head, *rows = [[cell.strip() for cell in row if cell.strip()] for row in split] or [[]]
    try:
        values = np.array([row[1:] for row in rows], float).reshape(len(rows), width)
        table = pd.DataFrame(values, pd.Index([row[0] for row in rows], str), head[-width:])
        if (~table.index.str.startswith("cpt:")).sum() != height:
            raise ValueError("rows are missing")
        return table.mask(np.isclose(values, float(tags.get("missing", "nan")), 1e-6, 0))
    except ValueError as error:
        raise GridcastError(
            f"Line {number} promises {height} rows of {width} numbers, and they do not follow. "
            "If the file is cut short, download it again."
        ) from error


def _grid(blocks: list[Block]) -> tuple[xr.DataArray, list[str], list[str]]:
    tags, tables = zip(*blocks, strict=True)
    try:
        axes = {"lat": np.array(tables[0].index, float), "lon": np.array(tables[0].columns, float)}
    except ValueError as error:
        raise GridcastError("Its latitudes or longitudes are not numbers. Correct them.") from error
    data = xr.DataArray(np.stack(tables), axes, ("time", "lat", "lon"))
    return data, [own.get("T", "") for own in tags], [own.get("S", "") for own in tags]


def _stations(blocks: list[Block]) -> tuple[xr.DataArray, list[str], list[str]]:
    first = blocks[0][1]
    keys = {"cpt:Y": "lat", "cpt:X": "lon"}
    coords = {keys[key]: ("place", first.loc[key].to_numpy()) for key in keys if key in first.index}
    tables, starts = [table[~table.index.str.startswith("cpt:")] for _, table in blocks], []
    for (tags, _), table in zip(blocks, tables, strict=True):
        ends = np.array([_period(text)[0] for text in table.index]) // stamps.MONTH
        # A start is given for the first row; the rest have the same lead.
        lead = ends[0] - _period(tags["S"])[0] // stamps.MONTH if "S" in tags else None
        starts += ["" if lead is None else month_label(end - lead) for end in ends]
    values = pd.concat(tables)
    data = xr.DataArray(values.to_numpy(), {"place": [*first.columns], **coords}, ("time", "place"))
    return data, [*values.index], starts


def _period(text: str) -> tuple[int, int]:
    """The stamp of the last month of '1981-06/09' or '1981-11/1982-04', and its months.

    A single day, or a bare year, has no months.
    """
    if re.fullmatch(r"\d{4}", text):
        return stamps.stamp(int(text), 1), 0
    found = _PERIOD.fullmatch(text)
    if not found or not 1 <= int(found[2]) <= 12 or ("/" in text and found[3] and not found[6]):
        raise GridcastError(f"'{text}' is not a CPT month or season, such as 1981-06/09.")
    year, month = int(found[1]), int(found[2])
    if found[5] is None:
        return stamps.stamp(year, month, int(found[3] or 1)), int(found[3] is None)
    first, last = month_number(year, month), month_number(int(found[4] or year), int(found[5]))
    last += 12 * (last < first)
    return last * stamps.MONTH, last - first + 1


def _true_units(units: str, data: xr.DataArray, months: int, request: Request) -> str:
    """The IRI Data Library adds a season's rain up and leaves the label of the rate on it."""
    rain = QUANTITIES["precipitation"]
    conversion = parse_units(units, rain)
    if request.units or months < 2 or not conversion or conversion.per == "step":
        return units
    monthly = data.to_numpy() * factor(conversion, rain, MEAN_MONTH_DAYS)
    typical, most = np.nanmedian(monthly), np.nanmax(monthly)
    if units.startswith("mm") and (typical > 1500 or (typical > 500 and most > 3000)):
        request.note(f"no season is so wet in '{units}', so the values are totals in mm.")
        return "mm"
    if request.quantity and (conversion.per == "month" or typical > 300):
        raise GridcastError(
            f"Its seasons are labelled '{units}', which the IRI Data Library leaves on totals too. "
            f'State `units = "mm"` for totals, or `units = "{units}"` for rates.'
        )
    return units

"""The Climate Predictability Tool's text format, version 10: grids, stations and indices."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import xarray as xr

from gridcast.conventions import Array, month_label, month_number
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.readers.tables import read_text
from gridcast.io.request import Request, choose_variable
from gridcast.io.units import MEAN_MONTH_DAYS, QUANTITIES, factor, parse_units

Line = tuple[int, list[str]]

_PERIOD = re.compile(r"(\d{4})-(\d\d)(?:-(\d\d))?(?:T[\d:]+)?(?:/(?:(\d{4})-)?(\d\d)(-\d\d)?)?")


@dataclass(frozen=True)
class _Block:
    """A line of tags, the column labels, and the rows. Tags carry over from the block before."""

    tags: dict[str, str]
    columns: list[str]
    labels: list[str]
    values: Array
    positions: dict[str, Array]


def read_cpt(path: Path, request: Request) -> xr.DataArray:
    """One field: observations along `time`, or a model's forecasts along `issue` and `lead`."""
    blocks = list(_blocks(read_text(path).replace("\r", "")))
    fields = list(dict.fromkeys(block.tags.get("field", "value") for block in blocks))
    name = choose_variable(fields, request, "field")
    blocks = [block for block in blocks if block.tags.get("field", "value") == name]
    tags = blocks[0].tags
    if "C" in tags:
        raise GridcastError("It holds probabilities of categories. Use a file of amounts.")
    if any(block.columns != blocks[0].columns for block in blocks):
        raise GridcastError(f"The blocks of '{name}' have different columns. Use one grid.")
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
    members = [block.tags.get("M", "1") for block in blocks] if "lat" in data.dims else ["1"]
    return _as_forecasts(data, issues, ends // stamps.MONTH - issues, members)


def _blocks(text: str) -> Iterator[_Block]:
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    heads = [at for at, (_, line) in enumerate(lines) if re.match(r"\s*\w+:\w+=", line)]
    tags: dict[str, str] = {}
    promised = next((line.split()[1:] for _, line in lines if line.startswith("cpt:T\t")), [])
    seen = set()
    for at, end in pairwise([*heads, len(lines)]):
        own = dict(re.findall(r"cpt:(\w+)=\s*([^,]*[^,\s])", lines[at][1]))
        tags = {**tags, **own}
        if tags.get("nrow", "").isdecimal() and tags.get("ncol", "").isdecimal():
            rows = [
                (n, line.split("\t" if "\t" in line else None)) for n, line in lines[at + 1 : end]
            ]
            block = _block(tags, lines[at][0], [(n, [c.strip() for c in row]) for n, row in rows])
            seen |= {tags.get("T"), *block.labels}
            yield block
    if not seen:
        raise GridcastError("It has no block of CPT data. Save it in CPT's version 10 format.")
    if len(seen & set(promised)) and (absent := [t for t in promised if t not in seen]):
        raise GridcastError(f"It is cut short: it ends before {absent[0]}. Download it again.")


def _block(tags: dict[str, str], line: int, rows: list[Line]) -> _Block:
    height, width = int(tags["nrow"]), int(tags["ncol"])
    columns = [cell for cell in rows[0][1] if cell][-width:] if rows else []
    extras = {row[0]: (n, row) for n, row in rows[1:] if row[0].startswith("cpt:")}
    body = [(n, row) for n, row in rows[1:] if not row[0].startswith("cpt:")]
    if not body or len(body) != height or len(columns) != width:
        raise GridcastError(
            f"Line {line} promises {height} rows of {width} values, but {len(body)} rows of "
            f"{len(columns)} follow. If the file is cut short, download it again."
        )
    values = np.array([_numbers(row, width) for row in body])
    if "missing" in tags:
        values[np.isclose(values, _numbers((line, ["", tags["missing"]]), 1), 1e-6, 0)] = np.nan
    keys = {"cpt:Y": "lat", "cpt:X": "lon"}
    positions = {name: _numbers(extras[key], width) for key, name in keys.items() if key in extras}
    return _Block(tags, columns, [row[0] for _, row in body], values, positions)


def _numbers(line: Line, count: int) -> Array:
    number, (_, *cells) = line
    try:
        return np.array([cell for cell in cells if cell], dtype=float).reshape(count)
    except ValueError as error:
        raise GridcastError(
            f"Line {number} should hold a label and {count} numbers. "
            "If the file is cut short, download it again."
        ) from error


def _grid(blocks: list[_Block]) -> tuple[xr.DataArray, list[str], list[str]]:
    first = blocks[0]
    if any(block.labels != first.labels for block in blocks):
        raise GridcastError("Its blocks have different latitudes. Use one grid.")
    try:
        axes = {"lat": np.array(first.labels, float), "lon": np.array(first.columns, float)}
    except ValueError as error:
        raise GridcastError("Its latitudes or longitudes are not numbers. Correct them.") from error
    data = xr.DataArray(np.stack([b.values for b in blocks]), axes, ("time", "lat", "lon"))
    return data, [b.tags.get("T", "") for b in blocks], [b.tags.get("S", "") for b in blocks]


def _stations(blocks: list[_Block]) -> tuple[xr.DataArray, list[str], list[str]]:
    first = blocks[0]
    coords = {name: ("place", values) for name, values in first.positions.items()}
    values = np.concatenate([block.values for block in blocks])
    data = xr.DataArray(values, {"place": first.columns, **coords}, ("time", "place"))
    periods, starts = [], []
    for block in blocks:
        periods += block.labels
        if start := block.tags.get("S"):  # given for the first row; the rest have the same lead
            lead = _period(block.labels[0])[0] // stamps.MONTH - _period(start)[0] // stamps.MONTH
            starts += [month_label(_period(end)[0] // stamps.MONTH - lead) for end in block.labels]
        else:
            starts += [""] * len(block.labels)
    return data, periods, starts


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


def _as_forecasts(
    data: xr.DataArray, issues: Array, leads: Array, members: list[str]
) -> xr.DataArray:
    labels = {
        "issue": issues * stamps.MONTH,
        "lead": leads,
        "member": np.resize(members, len(data)),
    }
    axes = {name: np.unique(values, return_inverse=True) for name, values in labels.items()}
    slots = tuple(positions for _, positions in axes.values())
    if len(set(zip(*slots, strict=True))) < len(data):
        raise GridcastError("It holds the same forecast twice. Keep one of the two.")
    values = np.full((*(axis.size for axis, _ in axes.values()), *data.shape[1:]), np.nan)
    values[slots] = data.to_numpy()
    coords = {name: (name, axis, {"stamped": True}) for name, (axis, _) in axes.items()}
    dims = (*axes, *data.dims[1:])
    return xr.DataArray(values, {**data.coords, **coords}, dims, data.name, data.attrs)

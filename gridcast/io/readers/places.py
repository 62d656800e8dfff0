"""Which place each row of a table is about, and where that place is."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io.readers.cells import filled_down, is_number, read_names, read_numbers
from gridcast.io.readers.header import PLACE_ROLES, role, units_in
from gridcast.io.readers.layouts import Table
from gridcast.io.request import Request, meaning, words

_POSITIONS = ("lat", "lon", "area")


@dataclass(frozen=True)
class Places:
    codes: Array
    """Each row's number in `names`."""
    names: list[str]
    """Empty for a table of one place that it does not name."""
    coords: dict[str, Array] = field(default_factory=dict)
    gridded: bool = False


def find_places(table: Table, moments: Array, spare: list[int], request: Request) -> Places:
    """The places, by name or else by position. If dates repeat, any `spare` text may name them."""
    named = [n for name in PLACE_ROLES for n in table.columns(name) if table.head(n)]
    named = [n for n in named if n not in spare]
    by_position = bool(table.columns("lat") and table.columns("lon"))
    early, names = moments[:200_000], table.header.names
    if not named and not by_position and pd.unique(early).size < 0.7 * early.size:
        texts = [n for n in spare if table.head(n) and not table.mostly(n, is_number)]
        ids = [n for n in table.columns("other") if table.cells[n].nunique() <= moments.size / 2]
        named = [n for n in texts if meaning(names[n]) != "helper"]
        named += [n for n in ids if not re.search("elev|alt|flag|qual|qc", words(names[n]))]
    if named:
        codes, names = _names(table, named[0])
        if named[0] in table.columns("station") and table.columns("code"):
            codes, names = _told_apart(codes, names, *_names(table, table.columns("code")[0]))
        rows = np.bincount(codes)
        if (stray := np.flatnonzero((rows > 0) & (rows < 3) & (rows.max() > 30))).size:
            line = table.cells.index[(codes == stray[0]).argmax()]
            request.note(f"'{names[stray[0]]}' (line {line}) has few rows, and may be a typo.")
        return Places(codes, names, _positions(table, codes, request))
    codes = np.zeros(len(table.cells), int)
    if by_position:
        lat, lon = (_numbers(table, table.columns(name)[0], request) for name in ("lat", "lon"))
        if (blank := np.isnan(lat + lon)).all() or blank[0]:
            return Places(codes, [])
        codes, points = pd.factorize(filled_down(lat + 1j * lon, blank))
        if points.size > 1:
            names = [f"{point.real:g}, {point.imag:g}" for point in points]
            cells = np.unique(points.real).size * np.unique(points.imag).size
            gridded = np.ptp(points.real) > 0 and np.ptp(points.imag) > 0 and cells == points.size
            return Places(codes, names, _positions(table, codes, request), bool(gridded))
    return Places(codes, [], _positions(table, codes, request) or _position_in_title(table))


def column_places(table: Table, columns: list[int], request: Request) -> Places:
    """The places of a table with a column for each, and perhaps rows of their positions."""
    names = [table.header.names[n] for n in columns]
    endings = (rf"[\s_,(\[]+(in )?{re.escape(units_in(name) or '?')}[)\]]?$" for name in names)
    names = [re.sub(ending, "", name) for ending, name in zip(endings, names, strict=True)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise GridcastError(f"The column '{repeated[0]}' appears twice. Keep one of the two.")
    coords = {}
    for row in table.header.below:
        if row and (name := role(row[0])) in _POSITIONS and len(row) > max(columns):
            cells = pd.Series([row[n].replace(",", ".") for n in columns], dtype=object)
            coords[str(name)] = read_numbers(cells, lambda at: f"'{names[at]}'", ".", request)
    return Places(np.arange(len(columns)), names, coords)


def with_places(values: Array, places: Places) -> xr.DataArray:
    """Values (time, place) with the axes that suit the places: none, `place`, or a grid."""
    if not places.names:
        scalars = {name: value[0] for name, value in places.coords.items()}
        return xr.DataArray(values[:, 0], scalars, "time")
    if places.gridded:
        lat, lon = places.coords["lat"], places.coords["lon"]
        axes = {"lat": np.unique(lat), "lon": np.unique(lon)}
        grid = values[:, np.lexsort((lon, lat))].reshape(len(values), axes["lat"].size, -1)
        return xr.DataArray(grid, axes, ("time", "lat", "lon"))
    coords = {name: ("place", value) for name, value in places.coords.items()}
    return xr.DataArray(values, {"place": places.names, **coords}, ("time", "place"))


def _names(table: Table, column: int) -> tuple[Array, list[str]]:
    codes, names = read_names(table.cells[column])
    if not names:
        return codes + 1, [""]
    if codes[0] < 0:
        raise GridcastError(
            f"Line {table.cells.index[0]} has no '{table.header.names[column]}'. Fill it in."
        )
    return filled_down(codes, codes < 0), names


def _told_apart(
    codes: Array, names: list[str], id_codes: Array, ids: list[str]
) -> tuple[Array, list[str]]:
    """Stations that share a name get their codes added to it."""
    if len(ids) <= len(names):
        return codes, names
    name_of = np.empty(len(ids), int)
    name_of[id_codes] = codes
    shared = np.bincount(name_of)[name_of] > 1
    labels = [f"{names[n]} ({ids[i]})" if shared[i] else names[n] for i, n in enumerate(name_of)]
    return id_codes, labels


def _numbers(table: Table, column: int, request: Request) -> Array:
    cells = table.cells[column]
    name = table.header.names[column]
    # Degrees have no thousands, so 31,550 and 31.550 are both decimals.
    mark = "," if table.mostly(column, lambda text: "," in text) else "."
    return read_numbers(cells, lambda at: f"line {cells.index[at]}, column '{name}'", mark, request)


def _positions(table: Table, codes: Array, request: Request) -> dict[str, Array]:
    """Each place's first latitude, longitude and area."""
    coords = {}
    for name in _POSITIONS:
        column = next(iter(table.columns(name)), None)
        if column is None or (name == "area" and not table.mostly(column, is_number)):
            continue
        firsts = pd.Series(_numbers(table, column, request)).groupby(codes).first()
        if firsts.notna().any():
            coords[name] = firsts.reindex(range(codes.max() + 1)).to_numpy()
    return coords


def _position_in_title(table: Table) -> dict[str, Array]:
    """As in NASA POWER's 'Location: Latitude 31.55 Longitude 74.33'."""
    coords = {}
    for name, word in (("lat", "lat(?:itude)?"), ("lon", "lon(?:gitude|g)?")):
        pattern = rf"\b{word}\b[\s:=]*(-?\d+\.\d+)\s*°?\s*([NSEW]\b)?"
        if found := re.search(pattern, table.header.above, re.IGNORECASE):
            sign = -1 if (found[2] or "").upper() in ("S", "W") else 1
            coords[name] = np.array([sign * float(found[1])])
    return coords

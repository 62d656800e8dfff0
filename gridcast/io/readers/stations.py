"""From the cells of a table, long or wide, to an array of time and place."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.quality import FILLS, Screen
from gridcast.io.readers.cells import Locate, is_missing, is_number, read_names, read_numbers
from gridcast.io.readers.dates import NO_DATE
from gridcast.io.readers.header import units_in
from gridcast.io.readers.layouts import Layout, Table, find_layout
from gridcast.io.readers.places import Places, column_places, find_places, with_places
from gridcast.io.request import Request
from gridcast.io.variables import bare, choose_variable, matching, meaning, select_places

LARGEST_TABLE = 250_000_000
"""The most steps times places."""

_SUMMARY = re.compile(
    r"#.*|((grand|sub|annual|long.term) ?)?(totals?|sum|means?|average|avg|normals?|median|annual"
    r"|ann|max(imum)?|min(imum)?|std|sd|count)\b.*",
    re.IGNORECASE,
)
_PSL_NAME = re.compile(r"\s+missing value\s+(-?[\d.]+).*", re.IGNORECASE)


def read_stations(table: Table, request: Request) -> xr.DataArray:
    """One variable of a table, as (time,), (time, place) or (time, lat, lon)."""
    table, parameter = _one_parameter(table, request)
    found = find_layout(table, request)
    if found and found.across and request.variable and not parameter:
        table, found = _beside_the_months(table, found, request)
    if found is None and not request.start:
        raise GridcastError(
            f"It is not a time series: none of its columns ({', '.join(table.header.names[:8])}) "
            'holds dates. Add a `date` column, or state the first month: `start = "1981-01"`.'
        )
    layout = found or _undated(table, request)
    spare = [n for n in table.columns(None) if n not in layout.used and table.header.names[n]]
    table, layout = _dated_rows(table, layout, layout.across or spare)
    spare = [n for n in spare if n not in layout.across]
    moments = layout.moments
    places = find_places(table, moments[:, 0], spare, request)
    if layout.across:
        columns, name = layout.across, parameter or request.variable or "value"
        codes = places.codes[:, None]
    else:
        columns = _value_columns(table, spare, places, parameter, request)
        name = parameter or _PSL_NAME.sub("", table.header.names[columns[0]])
        codes = places.codes[:, None]
        if len(columns) > 1 or (request.places and not places.names):
            places, name = column_places(table, columns, request), "value"
            codes = places.codes[None]
    if request.places and places.names:  # faults at other stations are then no obstacle
        wanted = np.isin(codes, select_places(request.places, places.names))
        if wanted.shape[0] > 1:
            table = replace(table, cells=table.cells[wanted[:, 0]])
            moments, codes = moments[wanted[:, 0]], codes[wanted[:, 0]]
    moments, codes = (
        np.broadcast_to(a, (len(moments), len(columns))).ravel() for a in (moments, codes)
    )

    def locate(at: int) -> str:
        row, column = divmod(at, len(columns))
        about = [stamps.stamp_label(moments[at])] if moments[at] != NO_DATE else []
        about = [places.names[codes[at]], *about] if places.names else about
        label = _PSL_NAME.sub("", table.header.names[columns[column]])
        return f"line {table.cells.index[row]}, column '{label}' ({', '.join(about) or 'no date'})"

    values = _read_values(table, columns, locate, request)
    if declared := _PSL_NAME.search(table.header.names[columns[0]]):
        values = np.where(values == float(declared[1]), np.nan, values)
    if (request.quantity.name if request.quantity else meaning(name)) == "precipitation":
        _refuse_negative_rain(values, locate, request)
    times, grid = _arrange(values, moments, codes, max(len(places.names), 1), locate)
    data = with_places(grid, places).rename(bare(name).strip(" -_") or "value")
    data.attrs = {"plain": True, "in_memory": True}
    if units := _units(table, columns, parameter):
        data.attrs["units"] = units
    if layout.season_months:
        data.attrs["season_months"] = layout.season_months
    return data.assign_coords(time=("time", times, {"stamped": True, "started": not found}))


def _one_parameter(table: Table, request: Request) -> tuple[Table, str | None]:
    """The rows of one variable, where a column such as POWER's PARAMETER tells them apart."""
    if not (columns := table.columns("parameter")):
        return table, None
    codes, names = read_names(table.cells[columns[0]])
    # POWER gives rain as a rate and as a total; the total is the less rounded.
    choices = [name for name in names if request.variable or f"{name}_SUM" not in names]
    name = choose_variable(choices, request, "parameter")
    return replace(table, cells=table.cells[codes == names.index(name)]), name


def _beside_the_months(
    table: Table, layout: Layout, request: Request
) -> tuple[Table, Layout | None]:
    """In a wide table, `variable` names a column such as JJAS, or only says what the values are."""
    names = ["" if n in layout.across else name for n, name in enumerate(table.header.names)]
    variable = str(request.variable)
    if matching(variable, names):
        yearly = replace(table, header=replace(table.header, names=names))
        return yearly, find_layout(yearly, request)
    if not meaning(variable):
        raise GridcastError(
            f"It has no column '{variable}': its columns are dates. Leave `variable` out, "
            "and choose stations with `places`."
        )
    return table, layout


def _undated(table: Table, request: Request) -> Layout:
    rows = table.cells.index.get_loc(table.cells.last_valid_index()) + 1
    moments = np.full((len(table.cells), 1), NO_DATE)
    moments[:rows, 0] = stamps.counted_from(str(request.start), np.arange(rows))
    return Layout(moments, [])


def _dated_rows(table: Table, layout: Layout, columns: list[int]) -> tuple[Table, Layout]:
    """Drop blank rows, notes, totals and repeated headers. Other rows must have a date."""
    dated = (layout.moments != NO_DATE).any(axis=1)
    if dated.all():
        return table, layout
    others = table.cells[~dated].dropna(how="all", subset=columns or None)
    names = [name.casefold() for name in table.header.names]
    for line, *row in others.itertuples():
        texts = ["" if pd.isna(cell) else str(cell).strip() for cell in row]
        labels = [texts[n] for n in (*layout.used, 0)]
        numbers = [texts[n] for n in columns if is_number(texts[n]) and texts[n] != names[n]]
        if all(text.removesuffix(".0") in _NO_VALUE for text in numbers):
            continue
        if not any(map(_SUMMARY.fullmatch, labels)):
            when = " ".join(label.removesuffix(".0") for label in labels[:-1]).strip()
            cause = f"'{when}' is not a date" if when else "there are values but no date"
            raise GridcastError(
                f"In line {line}, {cause}. Write it as 2024-02-01 or 2024-02, with four digits "
                "for the year, or remove the line."
            )
    if not dated.any():
        raise GridcastError("None of its rows has a date. Write dates as 2024-02-01 or 2024-02.")
    return replace(table, cells=table.cells[dated]), replace(layout, moments=layout.moments[dated])


_NO_VALUE = {f"{fill:g}" for fill in FILLS if fill < 0}


def _value_columns(
    table: Table, spare: list[int], places: Places, parameter: str | None, request: Request
) -> list[int]:
    """The column of the variable; or a column for each station, if none is named like one."""
    names = [_PSL_NAME.sub("", name) for name in table.header.names]

    def holds_numbers(column: int) -> bool:
        texts = [text for text in table.head(column) if not is_missing(text)]
        return not texts or any(map(is_number, texts))

    numeric = [n for n in spare if holds_numbers(n)] or spare
    if not places.names and request.variable is None and len(numeric) > 1:
        if [names[n].upper() for n in numeric] == ["TOTAL", "ANOM"]:  # CPC's ONI
            return numeric[1:]
        if request.places or not any(meaning(names[n]) for n in numeric):
            stations = [n for n in numeric if not _SUMMARY.fullmatch(names[n])] or numeric
            request.note(f"each of its {len(stations)} columns is read as a place.")
            return stations
    asked = replace(request, variable=None, quantity=None) if parameter else request
    choices = spare if asked.variable else numeric
    name = choose_variable([names[n] for n in choices], asked, "column")
    return [next(n for n in choices if names[n] == name)]


def _read_values(table: Table, columns: list[int], locate: Locate, request: Request) -> Array:
    """The numbers of these columns, row by row. They share one decimal mark."""
    cells = table.cells[columns]
    values = np.empty(cells.shape)
    parsed = np.array([dtype.kind in "fiu" for dtype in cells.dtypes])
    values[:, parsed] = cells.loc[:, parsed].to_numpy()
    if (typed := np.flatnonzero(~parsed)).size:

        def locate_typed(at: int) -> str:
            column, row = divmod(at, len(cells))
            return locate(row * len(columns) + typed[column])

        texts = pd.concat([cells.iloc[:, n] for n in typed], ignore_index=True)
        mark = None if table.separator == ";" else "."  # semicolons go with decimal commas
        values[:, typed] = (
            read_numbers(texts, locate_typed, mark, request).reshape(typed.size, -1).T
        )
    return values.ravel()


def _refuse_negative_rain(values: Array, locate: Locate, request: Request) -> None:
    negative = np.flatnonzero(values < 0)
    negative = negative[~Screen((*FILLS, request.missing or 0)).is_fill(values[negative])]
    if negative.size:
        value = values[negative[0]]
        raise GridcastError(
            f"In {locate(negative[0])}, the rain is {value:g}, and rain cannot be negative. "
            f"Correct it, or state `missing = {value:g}` if that stands for no reading."
        )


def _arrange(
    values: Array, moments: Array, codes: Array, places: int, locate: Locate
) -> tuple[Array, Array]:
    """The distinct stamps, and the values (time, place)."""
    dated = moments != NO_DATE
    if not dated.all():  # such as 31 February, in a table with a column for each day
        stray = (moments == NO_DATE) & (values > 0) & ~Screen(FILLS).is_fill(values)
        if stray.any():
            raise GridcastError(
                f"In {locate(int(stray.argmax()))}, a day that does not exist has a value."
            )
        values, moments, codes = values[dated], moments[dated], codes[dated]
    steps, times = _ranked(moments)
    if times.size * places > LARGEST_TABLE:
        raise GridcastError(
            f"Its {times.size:,} dates at {places:,} places pass the limit of "
            f"{LARGEST_TABLE:,} values. Split the table by place."
        )
    # Stations may stamp their months on different days, and their days at different hours.
    for unit in (stamps.MONTH, stamps.DAY):
        if (times % unit).any():
            floored = times // unit * unit
            new = np.r_[True, floored[1:] > floored[:-1]]
            merged, coarse = np.cumsum(new) - 1, floored[new]
            if coarse.size * places > 0.75 * steps.size:
                taken = np.zeros(coarse.size * places, bool)
                taken[merged[steps] * places + codes] = True
                if np.count_nonzero(taken) > 0.75 * steps.size:
                    steps, times = merged[steps], coarse
                    break
    slots = steps * places + codes
    taken = np.zeros(times.size * places, bool)
    taken[slots] = True
    if np.count_nonzero(taken) < slots.size:
        repeat = slots[pd.Series(slots).duplicated().argmax()]
        first, second = np.flatnonzero(dated)[slots == repeat][:2]
        raise GridcastError(
            f"A date appears twice: in {locate(first)} and in {locate(second)}. Keep one of the "
            "two; if they are different places, name them in a column called `station`."
        )
    grid = np.full(taken.size, np.nan)
    grid[slots] = values
    return times, grid.reshape(times.size, places)


def _ranked(moments: Array) -> tuple[Array, Array]:
    """Each stamp's position among the distinct ones, and those in order."""
    if (moments[1:] > moments[:-1]).all():
        return np.arange(moments.size), moments
    days = moments // stamps.DAY
    if (days * stamps.DAY == moments).all():  # whole days are few enough to count off
        days -= (first := days.min())
        present = np.zeros(days.max() + 1, bool)
        present[days] = True
        return (np.cumsum(present) - 1)[days], (np.flatnonzero(present) + first) * stamps.DAY
    return pd.factorize(moments, sort=True)


def _units(table: Table, columns: list[int], parameter: str | None) -> str | None:
    """From the column's name, a row of units, its line in POWER's header, or the title."""
    header, column = table.header, columns[0]
    name = parameter or header.names[column]
    lines = header.above.splitlines()
    own = [line for line in lines if line.startswith(f"{name} ")]
    if own and (last := re.search(r"\(([^()]*)\)\s*$", own[0])):
        return last[1]
    below = [f"({row[column].strip('()[]')})" for row in header.below if len(row) > column]
    stated = {
        f"({text})"
        for n in table.columns("other")
        if header.names[n].lower().startswith("unit")
        for text in table.head(n)
    }
    alone = len(columns) > 1 or len(table.columns(None)) == 1
    texts = (name, *below, *(stated if len(stated) == 1 else ()), *(lines if alone else ()))
    # Brackets such as "(mm x 10)" give units, though none that can be read; they are not mm.
    unknown = re.findall(r"[(\[]([^)\]]*(?<![a-z])(?:mm|cm|inch)[^)\]]*)", name, re.IGNORECASE)
    return next(filter(None, (*map(units_in, texts), *unknown)), None)

"""From the cells of a table, long or wide, to an array of time and place."""

import json
import re
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import xarray as xr

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io import stamps
from gridcast.io.readers.cells import (
    NO_DATE,
    Locate,
    distinct,
    is_missing,
    is_number,
    read_names,
    read_numbers,
)
from gridcast.io.readers.header import PLACE_ROLES, is_year, units_in
from gridcast.io.readers.layouts import Layout, Table, find_layout
from gridcast.io.readers.places import column_places, find_places, with_places
from gridcast.io.request import Request, bare, choose_variable, matching, meaning, words
from gridcast.io.screening import FILLS, among, find_fills
from gridcast.io.units import QUANTITIES, days_in, factor, find_conversion, parse_units

LARGEST_TABLE = 250_000_000
"""The most steps times places."""

_SUMMARY = re.compile(
    r"#.*|((grand|sub|annual|long.term) ?)?(totals?|sum|means?|average|avg|normals?|median|annual"
    r"|ann|max(imum)?|min(imum)?|std|sd|count)\b.*",
    re.IGNORECASE,
)
_PSL_NAME = re.compile(r"\s+missing value\s+(-?[\d.]+).*", re.IGNORECASE)
_QUALIFIER = re.compile(
    r"total|sum|mean|avg|average|daily|monthly|obs\w*|amount|depth|m|in|\d+\w?|min(imum)?"
    r"|max(imum)?|speed|relative|solar|point|fall|gauge|station|measured"
)
_FLAG = re.compile(r"\b(\w?flags?|qc|quality|attributes|days$|count$|status)\b|^n ?obs|^num ")
_UNMISTAKABLE = re.compile(r"rainfall|precip|prcp|temperature|^(data )?values?$")
_NO_VALUE = {f"{fill:g}" for fill in FILLS if fill < 0}
_TRACE_CODE = 8888  # Indonesia's BMKG


def read_stations(table: Table, request: Request) -> xr.DataArray:
    """One variable of a table, as (time,), (time, place) or (time, lat, lon)."""
    table, parameter = _one_parameter(table, request)
    found = find_layout(table, request)
    if found and found.across and request.variable and not parameter:
        table, found = _beside_the_months(table, found, request)
    has_years = found is None and any(table.mostly(n, is_year) for n in table.columns(None))
    if has_years or (found is None and not request.start):
        undated = "" if has_years else ' If it has no dates, state the first: `start = "1981-01"`.'
        raise GridcastError(
            f"It is not a time series: none of its columns ({', '.join(table.header.names[:8])}) "
            f"holds dates under a known name. {table.advice()}{undated}"
        )
    layout = found or _undated(table, request)
    spare = [n for n in _spare_columns(table, layout) if n not in (*layout.used, *layout.across)]
    table, layout = _dated_rows(table, layout, layout.across or spare)
    places = find_places(table, layout.moments[:, 0], spare, request)
    codes, columns = places.codes[:, None], layout.across
    name = parameter or request.variable or "value"
    is_open = not (columns or places.names or parameter or request.variable)
    if is_open and (columns := _station_columns(table, spare, request)):
        places = column_places(table, columns, request)
        codes = places.codes[None]
    if not columns:
        columns = [_variable_column(table, spare, parameter, request)]
        name = parameter or _PSL_NAME.sub("", table.header.names[columns[0]])
    shape = (len(table.cells), len(columns))
    moments, codes = (np.broadcast_to(each, shape).ravel() for each in (layout.moments, codes))
    # Faults at the stations that are not asked for are no obstacle.
    asked = {one for place in request.places or () for one in matching(str(place), places.names)}
    used = np.isin(places.names, [*asked])[codes] if asked else np.ones(codes.size, bool)

    def locate(at: int) -> str:
        row, column = divmod(at, len(columns))
        about = [stamps.stamp_label(moments[at])] if moments[at] != NO_DATE else []
        about = [places.names[codes[at]], *about] if places.names else about
        label = _PSL_NAME.sub("", table.header.names[columns[column]])
        return f"line {table.cells.index[row]}, column '{label}' ({', '.join(about) or 'no date'})"

    values = _read_values(table, columns, locate, used, request)
    if declared := _PSL_NAME.search(table.header.names[columns[0]]):
        values = np.where(values == float(declared[1]), np.nan, values)
    values = _without_failed(table, name, values, request) if len(columns) == 1 else values
    if (request.quantity.name if request.quantity else meaning(name)) == "precipitation":
        _refuse_codes(values, used, locate, request)
    values, units = _in_one_unit(table, columns, parameter, values, moments, locate, request)
    times, grid = _arrange(values, moments, codes, used, max(len(places.names), 1), locate, table)
    data = with_places(grid, places).rename(bare(name).strip(" -_") or "value")
    about = f"{table.header.above}\n{' '.join(table.header.names)}"
    attrs = {"plain": True, "in_memory": True, "about": about, "units": units}
    attrs["season_months"] = layout.season_months
    data.attrs = {key: value for key, value in attrs.items() if value}
    if asked:
        data.attrs["evidence"] = values
    return data.assign_coords(time=("time", times, {"stamped": True, "started": not found}))


def _spare_columns(table: Table, layout: Layout) -> list[int]:
    """The columns that may hold values. A station may be called Basin, and a series `index`."""
    spare = [n for n in table.columns(None) if table.header.names[n]]
    first = layout.moments[:400, 0]
    if layout.across or pd.unique(first).size < 0.9 * first.size:
        return spare or [n for n in table.columns("other") if _varies(table, n)][-1:]
    lone = () if table.columns("lat") and table.columns("lon") else ("lat", "lon")
    labels = [n for name in (*PLACE_ROLES, *lone, "area", "other") for n in table.columns(name)]
    return sorted(spare + [n for n in labels if _varies(table, n)]) or table.columns("other")[-1:]


def _varies(table: Table, column: int) -> bool:
    """Whether a column's numbers rise and fall like weather, and not like a code or a count."""
    texts = [text.replace(",", ".") for text in table.head(column, 400)]
    changes = pd.Series(pd.to_numeric(texts, errors="coerce")).dropna().diff()
    is_code = words(table.header.names[column]).endswith((" id", " code"))
    return not is_code and min((changes > 0).sum(), (changes < 0).sum()) > changes.size / 20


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
    if not meaning(variable) and words(variable) not in words(table.header.names[layout.across[0]]):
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
                "for the year, or remove the line. A mistaken column is corrected with `columns`."
            )
    if not dated.any():
        raise GridcastError("None of its rows has a date. Write dates as 2024-02-01 or 2024-02.")
    return replace(table, cells=table.cells[dated]), replace(layout, moments=layout.moments[dated])


def _numeric(table: Table, columns: list[int]) -> list[int]:
    """The columns of numbers, counting those that are empty or that say '12 mm'."""
    heads = {n: [re.sub(" ?(mm|cm|in)$", "", text) for text in table.head(n)] for n in columns}
    fit = [n for n in columns if any(map(is_number, heads[n])) or all(map(is_missing, heads[n]))]
    return fit or columns


def _variable_column(
    table: Table, spare: list[int], parameter: str | None, request: Request
) -> int:
    asked = replace(request, variable=None, quantity=None) if parameter else request
    choices = spare if asked.variable else _numeric(table, spare)
    names = [_PSL_NAME.sub("", table.header.names[n]) for n in choices]
    if [name.upper() for name in names] == ["TOTAL", "ANOM"] and not asked.variable:  # CPC's ONI
        return choices[1]
    name = choose_variable(names, asked, "column")
    if names.count(name) > 1:
        raise GridcastError(f"The column '{name}' appears twice. {table.advice()}")
    return choices[names.index(name)]


def _station_columns(table: Table, spare: list[int], request: Request) -> list[int]:
    """The columns of a table that has one for each station; none if they are variables."""
    names = {n: table.header.names[n] for n in _numeric(table, spare)}
    main = [n for n, name in names.items() if not _FLAG.search(words(name))]
    strict = [n for n in main if _names_a_variable(names[n])]
    known = strict or [n for n in main if _UNMISTAKABLE.search(words(bare(names[n])))]
    loose = [n for n in main if meaning(names[n]) not in ("", "helper")]
    unknown = [n for n in main if n not in loose and n not in known]
    if len(loose) == len(main) and len({meaning(names[n]) for n in main}) == 1:
        are_places = not strict  # as in rain_lahore, rain_multan
    else:
        are_places = not known and len(unknown) > bool(loose)
    if main and (request.places or (are_places and len(main) > 1)):
        stations = [n for n in main if not _sums_up(table, n, main)] or main
        left = ", ".join(name for n, name in names.items() if n not in stations)
        but = f", leaving out {left}" * bool(left)
        request.note(f"each of its {len(stations)} columns is read as a place{but}.")
        return stations
    others = [names[n] for n in unknown if _varies(table, n)]
    if len(loose) == 1 and len(others) > bool(known) and not request.columns:
        name, every = names[loose[0]], json.dumps([names[n] for n in main], ensure_ascii=False)
        wanted = not request.quantity or meaning(name) == request.quantity.name
        if wanted and len({units_in(one) for one in (name, *others)}) == 1:
            raise GridcastError(
                f"Its column '{name}' may be a variable, or a place like '{others[0]}'. "
                f'State `variable = "{name}"` or `places = {every}`.'
            )
    return []


def _names_a_variable(name: str) -> bool:
    """Whether a heading is a variable's name and no more, as 'Rain Forest' is not."""
    rest = {*words(bare(name)).split()} - {*words(units_in(name) or "").split()}
    is_weather = meaning(name) not in ("", "helper")
    return is_weather and all(meaning(word) or _QUALIFIER.fullmatch(word) for word in rest)


def _sums_up(table: Table, column: int, columns: list[int]) -> bool:
    """Whether a column named like a total or a mean follows the others, and so is no station."""
    if not _SUMMARY.fullmatch(table.header.names[column]) or len(columns) < 3:
        return False
    texts = table.cells[columns][:400].astype(str).replace(",", ".", regex=True)
    others = texts.apply(pd.to_numeric, errors="coerce")
    own = others[column]
    others = others[[n for n in columns if not _SUMMARY.fullmatch(table.header.names[n])]]
    summaries = (others.agg(way, axis=1) for way in ("sum", "mean", "median", "min", "max", "std"))
    return any(np.isclose(own, one, 0.01, 0.51).sum() > 0.8 * own.count() for one in summaries)


def _read_values(
    table: Table, columns: list[int], locate: Locate, used: Array, request: Request
) -> Array:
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
        needed = used.reshape(values.shape)[:, typed].T.ravel()
        numbers = read_numbers(texts, locate_typed, mark, request, needed)
        values[:, typed] = numbers.reshape(typed.size, -1).T
    return values.ravel()


def _without_failed(table: Table, name: str, values: Array, request: Request) -> Array:
    """The values without those that failed GHCN's checks of quality, as its flag says."""
    patterns = {f"{words(name)} attributes": "[^,]*,[A-Z],.*", "q flag": "[DGIKLMNORSTWXZ]"}
    for column, heading in enumerate(map(words, table.header.names)):
        if heading in patterns:
            codes, texts = distinct(table.cells[column])
            failed = np.array([bool(re.fullmatch(patterns[heading], text)) for text in texts])[
                codes
            ]
            if failed.any():
                request.note(f"{failed.sum()} values that are flagged as wrong are missing.")
                return np.where(failed, np.nan, values)
    return values


def _refuse_codes(rain: Array, used: Array, locate: Locate, request: Request) -> None:
    odd = np.flatnonzero(((rain < 0) | (rain == _TRACE_CODE)) & used)
    stated = [code for code in (request.missing, request.trace) if code]
    if (odd := odd[~among(rain[odd], [*FILLS, *stated])]).size:
        code = f"{rain[odd[0]]:g}"
        raise GridcastError(
            f"In {locate(odd[0])}, the rain is {code}, which cannot be a reading; "
            f"{np.count_nonzero(rain == rain[odd[0]])} cells have it. State `trace = {code}` if it "
            f"stands for a trace, or `missing = {code}` if for no reading. Otherwise correct it."
        )


def _arrange(
    values: Array,
    moments: Array,
    codes: Array,
    used: Array,
    places: int,
    locate: Locate,
    table: Table,
) -> tuple[Array, Array]:
    """The distinct stamps, and the values (time, place)."""
    dated = (moments != NO_DATE) & used
    if not dated.all():  # such as 31 February, in a table with a column for each day
        stray = (moments == NO_DATE) & used & (values > 0) & ~among(values, [*FILLS, 888, 8888])
        if stray.any():
            raise GridcastError(
                f"In {locate(int(stray.argmax()))}, a day that does not exist has a value."
            )
        values, moments, codes = values[dated], moments[dated], codes[dated]
    if places == 1 and (np.diff(moments) > 0).all() and moments.size > 10_000:
        return moments, values[:, None]
    steps, times = _ranked(moments)
    if times.size * places > LARGEST_TABLE:
        raise GridcastError(
            f"Its {times.size:,} dates at {places:,} places pass the limit of "
            f"{LARGEST_TABLE:,} values. Split the table by place."
        )
    # Stations may stamp their months on different days, and their days at different hours.
    for unit in (stamps.MONTH, stamps.DAY):
        merged, coarse = pd.factorize(times // unit * unit)
        if (times % unit).any() and coarse.size * places > (most := 0.75 * steps.size):
            kept = pd.unique(merged[steps] * places + codes).size
            steps, times = (merged[steps], coarse) if kept > most else (steps, times)
    slots = steps * places + codes
    taken = np.zeros(times.size * places, bool)
    taken[slots] = True
    if np.count_nonzero(taken) < slots.size:
        repeat = slots[pd.Series(slots).duplicated().argmax()]
        first, second = np.flatnonzero(dated)[slots == repeat][:2]
        raise GridcastError(
            f"A date appears twice: in {locate(first)} and in {locate(second)}. Keep one of the "
            f"two, unless a column tells them apart, as `station` or `day` would. {table.advice()}"
        )
    grid = np.full(taken.size, np.nan)
    grid[slots] = values
    return times, grid.reshape(times.size, places)


def _ranked(moments: Array) -> tuple[Array, Array]:
    """Each stamp's position among the distinct ones, and those in order."""
    days = moments // stamps.DAY
    if (days * stamps.DAY != moments).any():
        return pd.factorize(moments, sort=True)
    days -= (first := days.min())  # whole days are few enough to count off
    present = np.zeros(days.max() + 1, bool)
    present[days] = True
    return (np.cumsum(present) - 1)[days], (np.flatnonzero(present) + first) * stamps.DAY


def _in_one_unit(
    table: Table,
    columns: list[int],
    parameter: str | None,
    values: Array,
    moments: Array,
    locate: Locate,
    request: Request,
) -> tuple[Array, str | None]:
    """The values and their units. Columns and rows that state different ones are converted."""
    labels = [_stated_units(table, column, parameter, request) for column in columns]
    codes = np.arange(len(columns))[None]
    if (column := _units_column(table, columns[0])) is not None:
        rows, texts = distinct(table.cells[column])
        blank = np.array([not text for text in texts])[rows, None]
        labels, codes = [*labels, *texts], np.where(blank, codes, rows[:, None] + len(columns))
    if len(set(labels)) == 1:
        return values, labels[0]
    codes = np.broadcast_to(codes, (len(table.cells), len(columns))).ravel()
    values = np.where(among(values, find_fills(values, FILLS, True, True)), np.nan, values)
    stated = [code for code in (request.missing, request.trace) if code is not None]
    measured = ~np.isnan(values) & ~np.isin(values, stated)
    found = {code: labels[code] for code in np.flatnonzero(np.bincount(codes[measured]))}
    if len({*found.values()}) <= 1:
        return values, next(iter(found.values()), None)
    if (lacking := [code for code in found if not found[code]]) and not request.units:
        raise GridcastError(
            f"In {locate(int((measured & (codes == lacking[0])).argmax()))}, there are no units, "
            "though other values have them. State `units` for those that have none."
        )
    units = request.units or str(found[min(found)])
    fitting = (kind for kind in QUANTITIES.values() if parse_units(units, kind))
    quantity = request.quantity or next(fitting, QUANTITIES["precipitation"])
    step = np.median(np.diff(np.unique(moments), append=moments.max() + stamps.MONTH)) / stamps.DAY
    days = days_in(moments // stamps.MONTH)
    period = (days, 1) if step > 20 else (step, step / days)
    target = find_conversion(units, quantity)
    for label in {*found.values()} - {None, units}:
        own = find_conversion(str(label), quantity)
        standard = values * factor(own, quantity, *period) + own.offset - target.offset
        here = measured & np.array([one == label for one in labels])[codes]
        values = np.where(here, standard / factor(target, quantity, *period), values)
    return values, units


def _units_column(table: Table, column: int) -> int | None:
    """The column that gives each row's units: one such as `rain_unit`, else the next `unit`."""
    own = words(bare(table.header.names[column]))
    kinds = {n: words(table.header.names[n]).split()[:-1] for n in table.columns("units")}
    for other, of in kinds.items():
        if of and (of[0] in own.split() or meaning(of[0]) == (meaning(own) or None)):
            return other
    return min((n for n in kinds if not kinds[n]), key=lambda n: (n < column, n), default=None)


def _stated_units(table: Table, column: int, parameter: str | None, request: Request) -> str | None:
    """From the column's name, a row of units, its line in POWER's header, or the title."""
    header = table.header
    name = parameter or header.names[column]
    lines = header.above.splitlines()
    own = [line for line in lines if line.startswith(f"{name} ")]
    if own and (last := re.search(r"\(([^()]*)\)\s*$", own[0])):
        return last[1]
    below = [f"({row[column].strip('()[]')})" for row in header.below if len(row) > column]
    kind = request.quantity or QUANTITIES.get(re.sub("tm(in|ax)", "temperature", meaning(name)))
    alone = kind or len(table.columns(None)) == 1 or not meaning(name)
    titles = [line for line in lines if alone and not re.search("(?i)elev|altit|height|snow", line)]
    # Brackets such as "(mm x 10)" give units, though none that can be read; they are not mm.
    unknown = re.findall(r"[(\[]([^)\]]*(?<![a-z])(?:mm|cm|inch)[^)\]]*)", name, re.IGNORECASE)
    texts = chain(map(units_in, (name, *below)), unknown, (units_in(one, kind) for one in titles))
    return next(filter(None, texts), None)

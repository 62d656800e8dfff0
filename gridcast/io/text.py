"""Keeping users' text as text in tables and file names."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.io.atomic import atomic

# A spreadsheet runs a cell that starts with one of these; a leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r]"
_GUARD = f"^'(?={_FORMULA})"
_ROWS_AT_ONCE = 100_000
_NAMES = ("zone", "season", "series", "category", "predictor", "layer", "years_fired")
_AS_WRITTEN: dict[str, Any] = {
    "dtype": dict.fromkeys(_NAMES, str),
    "keep_default_na": False,
    "na_values": [""],
}


def _replace_in_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        texts = (text for text in table[column].unique() if isinstance(text, str))
        changes = {text: re.sub(pattern, replacement, text) for text in texts}
        if changes := {old: new for old, new in changes.items() if old != new}:
            table[column] = table[column].astype(object).replace(changes)
    return table


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write a CSV file, whole or from pieces, with no cell that a spreadsheet would run."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        for piece in [table] if isinstance(table, pd.DataFrame) else table:
            guarded = _replace_in_text(piece, f"^(?={_FORMULA})", "'")
            guarded.to_csv(file, index=False, header=not file.tell(), float_format="%.6g")


def join_tables(parts: Iterable[Path], path: Path) -> None:
    """Write the rows of tables with the same columns as one."""
    with atomic(path) as partial, partial.open("wb") as whole:
        for part in parts:
            with part.open("rb") as rows:
                header = rows.readline()
                whole.write(b"" if whole.tell() else header)
                shutil.copyfileobj(rows, whole)


def read_result_table(path: Path) -> pd.DataFrame:
    """Read back what `write_table` wrote."""
    return _replace_in_text(pd.read_csv(path, **_AS_WRITTEN), _GUARD, "")


def result_pieces(path: Path) -> Iterator[pd.DataFrame]:
    """`read_result_table` a piece at a time, for tables of millions of rows."""
    with pd.read_csv(path, chunksize=_ROWS_AT_ONCE, low_memory=False, **_AS_WRITTEN) as pieces:
        yield from (_replace_in_text(piece, _GUARD, "") for piece in pieces)


def file_stem(name: str) -> str:
    """A name made safe for a file. Different names give different stems."""
    safe = re.sub(r"[^\w-]+", "_", name).strip("_-")[:60]
    return name if safe == name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"

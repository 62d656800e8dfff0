"""Keeping users' text as text in tables and file names."""

import hashlib
import re
from pathlib import Path

import pandas as pd

from gridcast.io.atomic import atomic

# A spreadsheet runs a cell that starts with one of these; a leading apostrophe makes it text.
_FORMULA = r"'*[=+\-@\t\r]"


def _replace_in_text(table: pd.DataFrame, pattern: str, replacement: str) -> pd.DataFrame:
    table = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        texts = (text for text in table[column].unique() if isinstance(text, str))
        changes = {text: re.sub(pattern, replacement, text) for text in texts}
        if changes := {old: new for old, new in changes.items() if old != new}:
            table[column] = table[column].astype(object).replace(changes)
    return table


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file atomically, with no cell that a spreadsheet would run as a formula."""
    with atomic(path) as partial:
        guarded = _replace_in_text(table, f"^(?={_FORMULA})", "'")
        guarded.to_csv(partial, index=False, float_format="%.6g")


def read_result_table(path: Path) -> pd.DataFrame:
    """Read back what `write_table` wrote."""
    names = dict.fromkeys(("zone", "season", "series", "category", "predictor"), str)
    table = pd.read_csv(path, dtype=names, keep_default_na=False, na_values=[""])
    return _replace_in_text(table, f"^'(?={_FORMULA})", "")


def file_stem(name: str) -> str:
    """A name made safe for a file. Different names give different stems."""
    safe = re.sub(r"[^\w-]+", "_", name).strip("_-")[:60]
    return name if safe == name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"

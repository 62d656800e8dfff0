"""Numbers and names in the cells of a table, as people type them.

A column is a Series indexed by line number, so that every complaint can name its line.
"""

import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from gridcast.conventions import Array
from gridcast.errors import GridcastError
from gridcast.io.request import Request

_MISSING = re.compile(
    r"|#?n/?a|n\.a\.?|nan|null|none|missing|m|nd|no data|<na>|[-\u2013\u2014*.?/]+", re.IGNORECASE
)
_TRACE = re.compile(r"t|tr\.?|trace|traces", re.IGNORECASE)
_SPACED = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}}(\{other}\d*)?")
    for mark, other in (",.", ".,")
}

Locate = Callable[[int], str]
"""Says where the cell at a position of a column is."""


def distinct(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's number in the list of the column's different texts. Blank cells have ""."""
    codes, found = pd.factorize(column)
    if found.dtype.kind == "f":
        texts = [f"{value:.15g}" for value in found]
    else:
        texts = found.astype(str).str.strip().tolist()
    return codes, [*texts, ""]  # a blank has the code -1


def first_with(codes: Array, wanted: Array) -> int:
    """The position of the first cell whose text is one of those `wanted`."""
    return int(wanted[codes].argmax())


def is_number(text: str) -> bool:
    """Whether a cell looks like a number, with a decimal point or comma."""
    return bool(re.fullmatch(r"[-+\u2212]?[.,]?\d+([.,]\d+)*[.,]?([eE][-+]?\d+)?", text.strip()))


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text.strip()))


def read_numbers(column: pd.Series, locate: Locate, mark: str | None, request: Request) -> Array:
    """A column's values. One decimal mark holds for the whole column.

    `mark` settles numbers such as 1,234 where the others do not. Without it they are an error,
    unless every number of the column has that form.
    """
    if column.dtype.kind in "fiu":
        return column.to_numpy(dtype=np.float64)
    codes, typed = distinct(column)
    texts = [text if text.isascii() else _plain(text) for text in typed]
    texts = [_SPACED.sub("", text).lstrip("'") for text in texts]
    grouping = _grouping_mark(texts, mark)
    if grouping is None:
        at = first_with(codes, np.array(["," in text or "." in text for text in texts]))
        raise GridcastError(
            f"In {locate(at)}, '{typed[codes[at]]}' may be a decimal or have a thousands "
            "separator. Save the numbers without thousands separators, or with a decimal point."
        )
    values, wrong = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    for number, text in enumerate(texts):
        if grouping in text and _GROUPED[grouping].fullmatch(text):
            text = text.replace(grouping, "")
        try:
            wrong[number] = grouping in text or "_" in text
            values[number] = float(text.replace(",", "."))
        except ValueError:
            wrong[number] = not _MISSING.fullmatch(text) and not _TRACE.fullmatch(text)
            if _TRACE.fullmatch(text):
                values[number] = 0
                request.note(f"'{text}', a trace of rain, is taken as 0.")
    if wrong.any():
        at = first_with(codes, wrong)
        text = typed[codes[at]]
        cause = "has another decimal mark than the rest" if is_number(text) else "is not a number"
        raise GridcastError(
            f"In {locate(at)}, '{text}' {cause}. Correct it, or leave it empty if it is missing."
        )
    return values[codes]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def _grouping_mark(texts: list[str], decimal: str | None) -> str | None:
    """Which of comma and point is not the decimal mark; None if the numbers do not tell."""
    numbers = [text for text in texts if text[-1:].isdigit()]
    commas, points = (
        sum(
            text.rfind(mark) > text.rfind(other) and not _GROUPED[mark].fullmatch(text)
            for text in numbers
        )
        for mark, other in (",.", ".,")
    )
    if commas or points:
        return "." if commas > points else ","
    marks = {mark for mark in ",." if any(mark in text for text in numbers)}
    if marks <= {decimal}:
        return "." if decimal == "," else ","
    some_whole = any(text.lstrip("+-").isdigit() and text != "0" for text in numbers)
    return None if some_whole or len(marks) > 1 else ({",", "."} - marks).pop()


def read_names(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's number in a list of names; -1 if blank.

    Case and spacing make no new name: the commonest spelling stands for them all.
    """
    codes, texts = distinct(column)
    numbers = {"": -1}
    keys = (" ".join(_plain(text).casefold().rstrip(".").split()) for text in texts)
    merged = np.array([numbers.setdefault(key, len(numbers) - 1) for key in keys])
    spellings = np.arange(len(numbers) - 1)
    if len(numbers) < len(texts):
        for text in np.argsort(np.bincount(codes % len(texts), minlength=len(texts))):
            if merged[text] >= 0:
                spellings[merged[text]] = text
        codes = merged[codes]
    return codes, [" ".join(unicodedata.normalize("NFC", texts[n]).split()) for n in spellings]


def filled_down(values: Array, blank: Array) -> Array:
    """Blank cells take the value above them, as merged cells of a spreadsheet do."""
    if not blank.any():
        return values
    return values[np.maximum.accumulate(np.where(blank, 0, np.arange(values.size)))]

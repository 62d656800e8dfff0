"""Reading a TOML file into checked tables, with one clear message for the first mistake."""

import re
import tomllib
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gridcast.errors import GridcastError, suggest

LARGEST_FILE = 1_000_000
"""Bytes. A real study has a few thousand."""

_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "bool": "true or false",
    "string": "text in quotes",
    "dict": "a table of keys and values",
    "model": "a table of keys and values",
}


class Table(BaseModel):
    """A TOML table. Keys may be in any letter case, and an unknown one is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    shorthand: ClassVar[str | None] = None
    """The key that a bare value in place of the table stands for."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if cls.shorthand and isinstance(table, str | list | Path):
            return {cls.shorthand: table}
        if not isinstance(table, dict):
            return table
        known: dict[str, Any] = {}
        for written, value in table.items():
            key = re.sub(r"[- ]", "_", written.strip().lower())
            if key not in cls.model_fields:
                raise GridcastError(f"'{written}' is not a known key. {cls.advice(key)}")
            if key in known:
                raise GridcastError(f"'{key}' is given twice. Keep one.")
            known[key] = value
        return known

    @classmethod
    def advice(cls, key: str) -> str:
        """Where a wrong key belongs, or what was meant by it."""
        return suggest(key, cls.model_fields)

    @classmethod
    def checked(cls, table: Any, path: Path, within: tuple[str, ...] = ()) -> Self:
        """The table of file `path`, with its paths taken from that file's folder."""
        try:
            return cls.model_validate(table, context={"folder": path.parent})
        except ValidationError as invalid:
            error = invalid.errors(include_url=False)[0]
            keys = [*within, *(key for key in error["loc"] if isinstance(key, str))]
            place = f", at {'.'.join(keys)}" if keys else ""
            raise GridcastError(f"{path}{place}: {_in_words(error)}") from None


def _in_words(error: Any) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return "This is required. Add it."
    if error["type"] in ("string_too_short", "too_short"):
        return "It is empty. Give a value, or leave the key out."
    if expected := _EXPECTED.get(error["type"].split("_")[0]):
        return f"It must be {expected}, not {error['input']!r}."
    return f"{error['msg'].replace('Input should', 'It must')}, not {error['input']!r}."


def read_toml(path: Path) -> tuple[dict[str, Any], str]:
    """A file's tables, and its text."""
    if path.stat().st_size > LARGEST_FILE:
        raise GridcastError(f"{path} is over 1 MB, so it is no TOML file of settings.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text), text
    except UnicodeDecodeError:
        raise GridcastError(f"{path} is not UTF-8 text. Save it as TOML in UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise GridcastError(f"{path} is not valid TOML: {error}.{_hint(text, error)}") from None


def _hint(text: str, error: Exception) -> str:
    at = re.search(r"at line (\d+)", str(error))
    line = (text.split("\n")[int(at[1]) - 1] if at else text.strip().split("\n")[-1]).strip()
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        fix = 'Use straight quotes (").'
    elif re.search("[\u00a0\u200b\u2013\u2212]", line):
        fix = "It holds a special space or dash; type it again."
    elif "\\" in line:
        fix = "Write paths with /."
    elif line.startswith("```"):
        fix = "Remove the lines of backticks."
    elif "twice" in str(error) or "overwrite" in str(error):
        fix = "Give each key and table once."
    else:
        fix = "Write key = value, with text in quotes, decimal points, and true or false."
    return f" The line reads: {line[:200]}  {fix}"

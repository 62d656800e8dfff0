"""The one exception that stands for a user's mistake."""

import difflib
import importlib
import math
from collections.abc import Iterable
from numbers import Integral, Real
from types import ModuleType
from typing import Any


class GridcastError(ValueError):
    """Bad input. The message names the file where there is one, the cause and the fix."""


def suggest(word: str, choices: Iterable[object]) -> str:
    """A sentence that points from a wrong name to the nearest right one, or lists them."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    listed = list(names.values())
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''}."


def check_positive(name: str, value: object, whole: bool = False) -> None:
    """Refuse a setting that is not a finite number above zero."""
    number: Any = value
    if not (isinstance(value, Integral if whole else Real) and 0 < number < math.inf):
        kind = "a whole number" if whole else "a number"
        raise GridcastError(f"'{name}' must be {kind} above zero, not {value!r}.")


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GridcastError(
            f"{purpose} needs the package {module}. "
            f"Install gridcast with its '{extra}' extra, or with 'all'."
        ) from error

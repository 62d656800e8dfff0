"""What kind of thing a caller passed, and naming the argument at fault when it is the wrong one."""

import functools
import inspect
import os
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from gridcast.errors import GridcastError

Public = TypeVar("Public", bound=Callable[..., Any])

_KINDS: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (Integral | np.bool_, "True or False"),
    str: (str, "text"),
    Path: (os.PathLike, "a path"),
    os.PathLike: (os.PathLike, "a path"),
    NoneType: (NoneType, "None"),
    Any: (object, "anything"),
}


def explained(public: Public) -> Public:
    """A function, or a class's methods, that blames an argument of the wrong type for a failure.

    Types are looked at only once a call has failed. So whatever works is allowed, the function's
    own messages come first, and a fault in gridcast keeps its traceback.
    """
    if isinstance(public, type):
        for name, member in list(vars(public).items()):
            if isinstance(member, classmethod):
                setattr(public, name, classmethod(explained(member.__func__)))
            elif inspect.isfunction(member) and (name == "__init__" or name[0] != "_"):
                setattr(public, name, explained(member))
        return public

    @functools.wraps(public)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return public(*arguments, **named)
        except GridcastError:
            raise
        except (TypeError, ValueError, AttributeError, LookupError):
            _check_call(public, arguments, named)
            raise

    return cast(Public, call)


def check_type(name: str, value: Any, hint: Any) -> None:
    """Refuse a value that does not fit an annotation. A list will do for a tuple."""
    if not _fits(value, hint):
        shown = repr(value) if len(repr(value)) < 50 else f"this {type(value).__name__}"
        raise GridcastError(f"'{name}' cannot be {shown}. Give {_in_words(hint)}.")


def is_lone_pair(models: Any, known: Collection[str]) -> bool:
    """Whether `models` is one (name, estimator) pair, and not a `known` model and an estimator."""
    is_two = isinstance(models, tuple) and len(models) == 2 and hasattr(models[1], "fit")
    return is_two and isinstance(models[0], str) and models[0] not in known


def _check_call(function: Callable[..., Any], arguments: Any, named: Any) -> None:
    try:
        given = inspect.signature(function).bind(*arguments, **named).arguments
    except TypeError:  # Python's own message names the missing or unknown argument
        return
    for name, hint in get_type_hints(function).items():
        if name in given:
            check_type(name, given[name], hint)


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        if set(get_args(ArrayLike)) <= set(parts):
            return _is_numbers(value) or (value is None and NoneType in parts)
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str) and value in parts
    if kind in _KINDS or not parts:
        return isinstance(value, _KINDS.get(kind, (kind,))[0])
    if kind is Mapping:
        return isinstance(value, Mapping) and all(_fits(one, parts[1]) for one in value.values())
    if not (isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1):
        return False
    is_pair = kind is tuple and parts[-1] is not ...
    return all(_fits(one, parts[0]) for one in value) and (not is_pair or len(value) == len(parts))


def _is_numbers(value: Any) -> bool:
    try:
        return isinstance(value, Collection) and np.asarray(value, float).ndim > 0
    except (TypeError, ValueError):
        return False


def _in_words(hint: Any) -> str:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        if set(get_args(ArrayLike)) <= set(parts):
            return "an array of numbers"
        return ", or ".join(dict.fromkeys(_in_words(one) for one in parts if one is not NoneType))
    if kind is Literal:
        return " or ".join(map(repr, parts))
    if kind in _KINDS:
        return _KINDS[kind][1]
    if kind is Mapping:
        return f"a dict by name (each {_in_words(parts[1])})"
    if parts:
        many = "a pair" if kind is tuple and parts[-1] is not ... else "a list"
        return f"{many} (each {_in_words(parts[0])})"
    return f"an object of type {kind.__module__.partition('.')[0]}.{kind.__name__}"

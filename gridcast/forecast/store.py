"""Where the engine holds what it has computed, and how such values become named arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from types import NoneType
from typing import Any, Generic, Protocol, TypeVar, get_args, get_origin, get_type_hints
from urllib.parse import quote, unquote

import numpy as np

from gridcast.conventions import Arrays

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Held(Protocol[T_co]):
    """A value that a store holds. It is cheap to pass to a task."""

    def get(self) -> T_co: ...


@dataclass(frozen=True)
class InMemory(Generic[T]):
    value: T

    def get(self) -> T:
        return self.value


class Store:
    """Holds everything in memory, and leaves every task lazy. A study's store is on disk."""

    def hold(self, value: T) -> Held[T]:
        """Hold a value that is quick to make again."""
        return InMemory(value)

    def keep(self, kind: type[T], make: Callable[[], T], *sources: object) -> Held[T]:
        """Hold `make()`, which follows from `sources` alone and so need not be made twice."""
        return InMemory(make())

    def settle(self, tasks: Sequence[Any], label: str, here: bool = False) -> list[Any]:
        """The tasks, or their results. They are quicker `here` than sent to other processes."""
        return list(tasks)


def flatten(value: Any, prefix: str = "") -> Arrays:
    """Nested dataclasses, dictionaries and tuples as arrays under dotted names, for a file."""
    items: Any
    if is_dataclass(value):
        items = ((one.name, getattr(value, one.name)) for one in fields(value))
    elif isinstance(value, Mapping):
        items = ((quote(key, safe="").replace(".", "%2E"), one) for key, one in value.items())
    elif isinstance(value, tuple):
        items = enumerate(value)
    else:
        return {} if value is None else {prefix[:-1]: np.asarray(value)}
    return {
        name: one for key, part in items for name, one in flatten(part, f"{prefix}{key}.").items()
    }


def rebuild(kind: Any, arrays: Arrays) -> Any:
    """The value of type `kind` that `flatten` gave these arrays for."""
    if "" in arrays:
        values = arrays[""]
        return values if get_origin(kind) is np.ndarray else values.item()
    parts: dict[str, Arrays] = {}
    for name, values in arrays.items():
        key, _, rest = name.partition(".")
        parts.setdefault(key, {})[rest] = values
    origin, inner = get_origin(kind), get_args(kind)
    if NoneType in inner:
        return rebuild(inner[0], arrays) if arrays else None
    if origin is dict:
        return {unquote(key): rebuild(inner[1], part) for key, part in parts.items()}
    if origin is tuple:
        return tuple(rebuild(inner[0], parts[str(number)]) for number in range(len(parts)))
    hints = _hints(kind)
    return kind(**{name: rebuild(hint, parts.get(name, {})) for name, hint in hints.items()})


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)

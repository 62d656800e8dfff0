"""dask tasks whose ordinary arguments are passed as they are."""

from collections.abc import Callable
from typing import Any

import dask


class _Call:
    """A function and its settled arguments. Not a dataclass, which dask would take apart."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any], gaps: list[int]) -> None:
        self.function, self.arguments, self.gaps = function, arguments, gaps
        self.__name__ = function.__name__

    def __call__(self, *computed: Any) -> Any:
        filled = dict(enumerate(self.arguments)) | dict(zip(self.gaps, computed, strict=True))
        return self.function(*filled.values())


def _is_lazy(argument: Any) -> bool:
    return any(map(dask.is_dask_collection, argument if isinstance(argument, list) else [argument]))


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    """A delayed call. Arguments that are dask collections, or lists of them, are computed first."""
    gaps = [position for position, argument in enumerate(arguments) if _is_lazy(argument)]
    settled = [None if position in gaps else one for position, one in enumerate(arguments)]
    call = dask.delayed(_Call(function, settled, gaps), pure=False, traverse=False)
    return call(*(arguments[position] for position in gaps))

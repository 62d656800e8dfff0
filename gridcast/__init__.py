"""Seasonal drought forecasts on a grid, with their track record."""

from types import FunctionType

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, which keeps start-up short.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    found = _load(name)
    if isinstance(found, FunctionType):
        from gridcast.arguments import explained

        found = globals()[name] = explained(found)
        found.__module__ = __name__  # where pickle will find it
    return found

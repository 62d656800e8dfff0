"""The decorator that compiles and caches every kernel."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

# Loops may be reordered and so vectorised, but NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}

_digests: dict[str, str] = {}


def _digest(function: Callable[..., Any]) -> str:
    """A hash of a kernel's file and of the files whose kernels it imports.

    numba looks at the kernel's own file only, and would serve stale code after a callee changed.
    """
    module = function.__module__
    if module not in _digests:
        imported = {getattr(value, "__module__", "") for value in function.__globals__.values()}
        callees = sorted(_digests[name] for name in imported if name in _digests)
        source = Path(function.__code__.co_filename).read_bytes()
        _digests[module] = hashlib.sha256(source + repr(callees).encode()).hexdigest()[:16]
    return _digests[module]


def kernel(function: Function) -> Function:
    """Compile on first use, serial and without the GIL, and cache the result where possible."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    home = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("gridcast")
    folder = Path(home) / "kernels" / _digest(function)
    config: Any = numba.config
    others, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    # With nowhere to write, as on many clusters, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    config.CACHE_DIR = others
    return cast(Function, compiled)

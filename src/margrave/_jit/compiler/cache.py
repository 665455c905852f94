"""Keep compiled kernels on disk, keyed on every source file that they could depend on.

Numba's own cache watches one file, so it misses an edit to a callee elsewhere, and it writes
beside the source, which a read-only install forbids.
"""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import caching, config

from margrave._jit.sources import fingerprint

# A kernel's module does not import the compiler, so its own fingerprint leaves that out.
_COMPILER = fingerprint("margrave._jit.compiler") + ("-checked" if config.BOUNDSCHECK else "")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], path: str) -> None:
        self._py_file = path
        self._fingerprint = f"{fingerprint(function.__module__)}-{_COMPILER}"

    def get_cache_path(self) -> str:
        if config.CACHE_DIR:
            return str(Path(config.CACHE_DIR, "margrave"))
        try:  # with no home folder, platformdirs either raises or leaves the ~ in place
            return str(platformdirs.user_cache_path("margrave").expanduser() / "kernels")
        except RuntimeError:
            return os.devnull  # nothing can be read from it or kept in it

    def get_source_stamp(self) -> str:
        return self._fingerprint

    def get_disambiguator(self) -> str:
        # Part of the file name, so that two installed versions do not evict each other.
        return self._fingerprint

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> "_Locator":
        return cls(function, path)


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose failures cost a compilation and nothing more."""

    _impl_class = _Storage
    _damaged = False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Not the public method: it first loads all that compiling needs, for half a second.
            compiled = self._load_overload(signature, context)
        except Exception:  # a damaged entry can fail in any way that unpickling can
            compiled, self._damaged = None, True
        if compiled is None:
            _say_once("compiling for this CPU; later runs reuse the result")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._impl.locator.ensure_cache_path()
            if self._damaged:
                self.flush()
            super().save_overload(signature, compiled)
        except OSError:
            _say_once("cannot keep compiled code; set NUMBA_CACHE_DIR to a writable folder")


@functools.cache
def _say_once(message: str) -> None:
    print(f"margrave: {message}", file=sys.stderr, flush=True)

"""Keep compiled kernels on disk, named after everything that their code depends on.

Numba's own cache watches one source file, so it misses an edit to a callee elsewhere. It writes
beside the source, runs damaged code, and has an index on which two kinds of CPU race.
"""

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize

from margrave._jit import store
from margrave._jit.sources import fingerprint

# A kernel's module does not import the compiler, so its own fingerprint leaves that out.
_COMPILER = fingerprint("margrave._jit.compiler")
_PYTHON = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
_VERSIONS = f"{_PYTHON}-numba{numba.__version__}-llvmlite{llvmlite.__version__}"


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """What a dispatcher asks before and tells after it compiles. A failure costs only time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        if content := store.read(self._name(signature, context)):
            return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        _say_once("compiling for this CPU; later runs reuse the result")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses, which hold only in this process
            return
        name = self._name(signature, compiled.target_context)
        try:
            store.write(name, serialize.dumps(compiled._reduce()))
        except OSError:
            _say_once("cannot keep compiled code; set NUMBA_CACHE_DIR to a writable folder")

    def _name(self, signature: Any, context: Any) -> str:
        function = self.function
        triple, cpu, features = context.codegen().magic_tuple()
        source = fingerprint(function.__module__), function.__code__.co_firstlineno, signature
        options = config.BOUNDSCHECK, int(config.OPT), config.USING_SVML, np.__version__
        key = repr((function.__module__, source, _COMPILER, triple, features, options))
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return f"{function.__name__}-{cpu}-{_VERSIONS}-{digest}.kernel"


@functools.cache
def _say_once(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):  # a closed pipe or file must not end the work
            print(f"margrave: {message}", file=sys.stderr, flush=True)

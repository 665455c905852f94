"""Find a kernel's machine code in the store, or compile it and put it there."""

import functools
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_type_hints

import numpy as np

from margrave._jit import linker, store
from margrave._jit.arrays import DTYPES
from margrave._jit.decorators import Kernel
from margrave._jit.linker import Binary
from margrave._jit.target import Target, host, portable


def load(kernel: Kernel) -> tuple[Callable[..., Any], int]:
    """Link a kernel, as `linker.link` does. Code for this CPU comes before portable code."""
    binary = stored(kernel, host()) or stored(kernel, portable()) or _compile(kernel)
    *hints, _ = get_type_hints(kernel.function).values()
    owner = [kernel.owner] if kernel.owner else []
    return linker.link(binary, (np.ndarray, *owner, *[DTYPES.get(hint, hint) for hint in hints]))


def stored(kernel: Kernel, target: Target) -> Binary | None:
    name = target.name_of(kernel.function)
    content = store.read(name)
    binary = Binary.from_bytes(name, content) if content else None
    return binary if binary and linker.can_link(binary) else None


def _compile(kernel: Kernel) -> Binary:
    _say_once("compiling for this CPU; later runs reuse the result")
    from margrave._jit.compiler import compile_kernel

    binary = compile_kernel(kernel, host())
    if not linker.can_link(binary):
        raise RuntimeError(f"{binary.name} needs a missing symbol, one of {binary.imports}")
    try:
        store.write(binary.name, binary.to_bytes())
    except OSError:
        _say_once("cannot keep compiled code; set NUMBA_CACHE_DIR to a writable folder")
    return binary


@functools.cache
def _say_once(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):  # a closed pipe or file must not end the work
            print(f"margrave: {message}", file=sys.stderr, flush=True)

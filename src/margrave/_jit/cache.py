"""Find a kernel's machine code in the store, or compile it and put it there."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, get_type_hints

import numpy as np

from margrave._jit import linker, store
from margrave._jit.arrays import DTYPES
from margrave._jit.decorators import EXPECTED, Kernel, compiling
from margrave._jit.linker import Binary
from margrave._jit.target import Target, host, names_hold, portable

_MOST_WORKERS = 7  # each takes about 300 MB
_workers: list[Any] = []


def load(kernel: Kernel) -> tuple[Callable[..., Any], int]:
    """Link a kernel, as `linker.link` does."""
    binary = _stored(kernel) or _make(kernel)
    *hints, _ = get_type_hints(kernel.function).values()
    owner = [kernel.owner] if kernel.owner else []
    return linker.link(binary, (np.ndarray, *owner, *[DTYPES.get(hint, hint) for hint in hints]))


def missing(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Return the kernels for which the store has no code made for this CPU."""
    return [kernel for kernel in kernels if not _stored_for(kernel, host())]


def fill(kernels: list[Kernel]) -> Iterator[Kernel]:
    """Compile on all cores, and yield each kernel once it is stored."""
    workers = _start(kernels, _MOST_WORKERS)
    for kernel in reversed(kernels):
        with compiling():
            for other in workers.while_waiting_for(kernel):
                _keep(_compile(other))
            if not _stored_for(kernel, host()):
                _keep(_compile(kernel))
        yield kernel


def _stored(kernel: Kernel) -> Binary | None:
    return _stored_for(kernel, host()) or _stored_for(kernel, portable())


def _stored_for(kernel: Kernel, target: Target) -> Binary | None:
    name = target.name_of(kernel.function)
    content = store.read(name)
    binary = Binary.from_bytes(name, content) if content else None
    return binary if binary and linker.can_link(binary) else None


def _make(kernel: Kernel) -> Binary:
    """Get a missing kernel compiled, and set a worker to those that are expected next."""
    _say_once("compiling for this CPU; later runs reuse the result")
    if wanted := [k for k in list(EXPECTED)[::-1] if not (k is kernel or k.address or _stored(k))]:
        _workers.append(_start(wanted, 1))
    EXPECTED.clear()
    for workers in _workers:
        for other in workers.while_waiting_for(kernel):
            _keep_if_possible(_compile(other))
    if not (binary := _stored(kernel)):
        _keep_if_possible(binary := _compile(kernel))
    return binary


def _start(kernels: list[Kernel], most: int) -> Any:
    import joblib

    from margrave._jit.workers import Workers

    return Workers(kernels, min(joblib.cpu_count() - 1, most))


def _compile(kernel: Kernel) -> Binary:
    from margrave._jit.compiler import compile_kernel

    binary = compile_kernel(kernel, host())
    if not linker.can_link(binary):
        raise RuntimeError(f"{binary.name} needs a missing symbol, one of {binary.imports}")
    return binary


def _keep(binary: Binary) -> None:
    if names_hold():
        store.write(binary.name, binary.to_bytes())


def _keep_if_possible(binary: Binary) -> None:
    try:
        _keep(binary)
    except OSError:
        _say_once("cannot keep compiled code; set NUMBA_CACHE_DIR to a writable folder")


@functools.cache
def _say_once(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError, ValueError):  # a closed pipe or file must not end the work
            print(f"margrave: {message}", file=sys.stderr, flush=True)

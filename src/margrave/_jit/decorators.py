"""The decorators that compile code. Each compiles on first use, so a job pays for what it needs.

Compiled code cannot allocate and counts no references; it borrows arrays from records, and asks a
buffer to grow when it needs room. It checks no bounds, so nothing unchecked may reach it.
"""

import functools
import gc
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from margrave._jit.cache import KernelCache, fingerprint
from margrave._jit.lowering import signature_of
from margrave._jit.records import METHODS_SLOT, Record

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it assumes that there are no infinities, and masks use them.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_compiling_seconds = 0.0


@functools.cache
def _compile(function: Callable[..., Any], nogil: bool, *receiver: Any) -> Any:
    with _compiling():
        dispatcher = numba.njit(nogil=nogil, **_OPTIONS)(function)
        dispatcher._cache = KernelCache(function)
        dispatcher.compile(signature_of(function, *receiver).args)
        dispatcher.disable_compile()
        return dispatcher


@contextmanager
def _compiling() -> Iterator[None]:
    """Stop the working clock, and the garbage collector, which would take a fifth of the time."""
    global _compiling_seconds
    with global_compiler_lock:
        began, collects = time.perf_counter(), gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            _compiling_seconds += time.perf_counter() - began
            if collects:
                gc.enable()


def working_time() -> float:
    """Read a clock that stands still while kernels are compiled or loaded."""
    return time.perf_counter() - _compiling_seconds


def _entry_point(function: Function, nogil: bool) -> Function:
    fingerprint(function.__module__)  # now, while the files still hold the code that was imported

    # Numba's dispatcher works out each record's type in Python, which takes longer than tagging a
    # sentence. So it sees only the first call with each set of types, and refuses a wrong one.
    entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        kinds = tuple(
            [
                (x.dtype, x.strides, x.flags.num) if isinstance(x, np.ndarray) else type(x)
                for x in arguments
            ]
        )
        if entry := entries.get(kinds):
            return entry(*arguments)
        dispatcher = _compile(function, nogil)
        result = dispatcher(*arguments)
        entries[kinds] = next(iter(dispatcher.overloads.values())).entry_point
        return result

    return cast(Function, run)


def kernel(function: Function) -> Function:
    """Compile a function for Python to call, once, for its annotated types; it frees the GIL."""
    return _entry_point(function, nogil=True)


def kernel_with_gil(function: Function) -> Function:
    """Compile a kernel that reads Python objects."""
    return _entry_point(function, nogil=False)


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a helper into each of its callers, for use in their inner loops."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by the LLVM code that it generates; see `numba.extending.intrinsic`."""
    return cast(Callable[..., Any], numba.extending.intrinsic(definition))


def compiled(method: Function) -> Function:
    """Compile a record's method, for both Python and compiled code to call."""

    fingerprint(method.__module__)

    @functools.wraps(method)
    def run(record: Any, *arguments: Any) -> Any:
        # A kernel's first call also lands here; its later ones find the address and skip Python.
        return _link(record.__class__, run)(record, *arguments)

    return cast(Function, run)


@functools.cache
def _link(cls: Any, method: Any) -> Any:
    name = method.__name__
    owner = next(base for base in cls.__mro__ if vars(base).get(name) is method)
    dispatcher = _compile(method.__wrapped__, True, owner)
    _KEPT.append(dispatcher)
    if getattr(cls, name) is method:  # and not reached through an override's super()
        cls._method_addresses[cls._methods[name]] = _address_of(dispatcher)
    return dispatcher


def override(record: Record, name: str, function: Callable[..., Any]) -> None:
    """Compile a method for one record, whose others are in Python; a copy does not inherit it.

    The function may allocate and call users' compiled code, so it is never kept on disk.
    """
    with _compiling():
        if function not in _OVERRIDES:
            dispatcher = numba.njit(signature_of(function))(function)
            table = array("q", [0] * len(record._methods))
            table[record._methods[name]] = _address_of(dispatcher)
            _OVERRIDES[function] = dispatcher, table
    record._slots[METHODS_SLOT] = _OVERRIDES[function][1].buffer_info()[0]


def _address_of(dispatcher: Any) -> Any:
    (code,) = dispatcher.overloads.values()
    return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


_OVERRIDES: dict[Any, tuple[Any, "array[int]"]] = {}  # the code, and a method table that holds it
_KEPT: list[Any] = []  # threads that race to compile may each link a copy, and all must stay alive

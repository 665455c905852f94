"""The decorators that declare compiled code. It is bound on first use, so a job pays for its own.

Compiled code cannot allocate and counts no references; it borrows arrays from records, and asks a
buffer to grow when it needs room. It checks no bounds, so nothing unchecked may reach it.
"""

import functools
import gc
import sys
import threading
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from margrave._jit import signals
from margrave._jit.records import METHODS_SLOT, Record
from margrave._jit.sources import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


class Code(NamedTuple):
    """Three ways into a function's machine code, which lives as long as they do."""

    checked: Callable[..., Any]  # refuses arguments of the wrong types
    unchecked: Callable[..., Any]
    address: int  # for compiled callers


@dataclass(eq=False)
class Kernel:
    """A function that Python calls. A method has an owner, which is the type of its ``self``."""

    function: Callable[..., Any]
    frees_gil: bool = True
    owner: type[Record] | None = None
    code: Code | None = None

    def bind(self) -> Code:
        """Return the machine code, which the first call loads from the cache or compiles."""
        if self.code is None:
            with _compiling() as compiler:  # another thread may have been there first
                self.code = self.code or compiler.compile_kernel(self)
        return self.code


@dataclass(eq=False)
class Helper:
    function: Callable[..., Any]
    is_inline: bool


@dataclass(eq=False)
class Intrinsic:
    function: Callable[..., Any]


KERNELS: list[Kernel] = []
"""The kernels and compiled methods of all modules imported so far."""

_OVERRIDES: dict[Any, tuple[Code, "array[int]"]] = {}  # with a method table that holds the code
_LOCK = threading.RLock()
_compiling_seconds = 0.0


@contextmanager
def _compiling() -> Iterator[Any]:
    """Import the compiler, and stop the working clock and the garbage collector while it runs."""
    global _compiling_seconds
    with _LOCK, signals.held():
        began, collects = time.perf_counter(), gc.isenabled()
        gc.disable()  # it would take a fifth of the time
        try:
            from margrave._jit import compiler

            yield compiler
        finally:
            _compiling_seconds += time.perf_counter() - began
            if collects:
                gc.enable()


def working_time() -> float:
    """Read a clock that stands still while kernels are compiled or loaded."""
    return time.perf_counter() - _compiling_seconds


def _declare(declared: Kernel) -> Callable[..., Any]:
    """List a kernel, and return a Python function that calls it."""
    KERNELS.append(declared)
    fingerprint(declared.function.__module__)  # now, before an upgrade can change the files

    # Checking works out each record's type in Python, which takes longer than tagging a sentence.
    # So only the first call with each set of types is checked.
    entries: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @functools.wraps(declared.function)
    def run(*arguments: Any) -> Any:
        kinds = tuple(
            [
                (x.dtype, x.strides, x.flags.num) if isinstance(x, np.ndarray) else type(x)
                for x in arguments
            ]
        )
        if entry := entries.get(kinds):
            return entry(*arguments)
        code = declared.bind()
        result = code.checked(*arguments)
        entries[kinds] = code.unchecked
        return result

    return run


def kernel(function: Function) -> Function:
    """Declare a function for Python to call, compiled for its annotated types; it frees the GIL."""
    return cast(Function, _declare(Kernel(function)))


def kernel_with_gil(function: Function) -> Function:
    """Declare a kernel that reads Python objects."""
    return cast(Function, _declare(Kernel(function, frees_gil=False)))


def helper(function: Function) -> Function:
    """Declare a function that only compiled code calls."""
    return cast(Function, Helper(function, is_inline=False))


def inline(function: Function) -> Function:
    """Declare a helper that is compiled into each of its callers, for use in their inner loops."""
    return cast(Function, Helper(function, is_inline=True))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation with no body, whose LLVM code `compiler.intrinsics` generates.

    Only this package can add one. To change a record's type, use `records.Downcast`.
    """
    return cast(Callable[..., Any], Intrinsic(function))


def compiled(method: Function) -> Function:
    """Declare a record's method, for both Python and compiled code to call."""
    return cast(Function, _Method(method))


@dataclass
class _Method:
    """Holds a compiled method's place until its class exists."""

    function: Callable[..., Any]

    def __set_name__(self, owner: type[Record], name: str) -> None:
        declared = Kernel(self.function, owner=owner)
        call = _declare(declared)

        @functools.wraps(self.function)
        def run(record: Record, *arguments: Any) -> Any:
            # A kernel's first call also lands here; its later ones find the address and skip this.
            if getattr(type(record), name) is run:  # and not reached through an override's super()
                record._method_addresses[record._methods[name]] = declared.bind().address
            return call(record, *arguments)

        setattr(owner, name, run)


def is_jitted(function: Any) -> bool:
    """Say whether a user compiled this function with Numba, which must then have been imported."""
    extending = sys.modules.get("numba.extending")
    return extending is not None and extending.is_jitted(function)


def override(record: Record, name: str, function: Callable[..., Any]) -> None:
    """Compile a method for one record, whose others are in Python; a copy does not inherit it.

    The function may allocate and call users' compiled code, so it is never kept on disk.
    """
    with _compiling() as compiler:
        if function not in _OVERRIDES:
            code = compiler.compile_override(function)
            table = array("q", [0] * len(record._methods))
            table[record._methods[name]] = code.address
            _OVERRIDES[function] = code, table
    record._slots[METHODS_SLOT] = _OVERRIDES[function][1].buffer_info()[0]

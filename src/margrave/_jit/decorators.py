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
from typing import Any, TypeVar, cast

from margrave._jit import signals
from margrave._jit.records import METHODS_SLOT, Record
from margrave._jit.sources import fingerprint

Function = TypeVar("Function", bound=Callable[..., Any])


class Kernel:
    """A function that Python calls. A method has an owner, which is the type of its ``self``."""

    def __init__(
        self, function: Callable[..., Any], frees_gil: bool = True, owner: Any = None
    ) -> None:
        self.function, self.frees_gil, self.owner = function, frees_gil, owner
        self.call: Callable[..., Any] = lambda *arguments: self.bind().call(*arguments)
        self.address = 0  # for compiled callers
        KERNELS.append(self)
        fingerprint(function.__module__)  # now, before an upgrade can change the files

    @property
    def name(self) -> str:
        return f"{self.function.__module__}:{self.function.__qualname__}"

    def bind(self) -> "Kernel":
        """Load the machine code from the cache, or compile it, unless that is done."""
        if not self.address:
            with compiling():
                from margrave._jit import cache

                if not self.address:  # another thread may have been there first
                    self.call, self.address = cache.load(self)
        return self


class Helper:
    def __init__(self, function: Callable[..., Any], is_inline: bool) -> None:
        self.function, self.is_inline = function, is_inline


class Intrinsic:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function


KERNELS: list[Kernel] = []
"""The kernels and compiled methods of all modules imported so far."""

EXPECTED: dict[Kernel, None] = {}
"""The kernels given to `expect`, the most urgent last."""

_OVERRIDES: dict[Any, tuple[Any, "array[int]"]] = {}  # the code, and a method table with it
_LOCK = threading.RLock()
_compiling_seconds = 0.0
_stopped_at: float | None = None  # the working time, while any thread compiles


@contextmanager
def compiling() -> Iterator[None]:
    """Stop the working clock and the garbage collector, and hold signals back."""
    global _compiling_seconds, _stopped_at
    with _LOCK, signals.held():
        outer, now, collects = _stopped_at, working_time(), gc.isenabled()
        _stopped_at = now
        gc.disable()  # it would take a fifth of the time
        try:
            yield
        finally:
            _compiling_seconds, _stopped_at = time.perf_counter() - now, outer
            if collects:
                gc.enable()


def working_time() -> float:
    """Read a clock that stands still while kernels are compiled or loaded."""
    stopped_at = _stopped_at
    return time.perf_counter() - _compiling_seconds if stopped_at is None else stopped_at


def expect(*functions: Any) -> None:
    """Say that a job will call these kernels, so that a second core can compile them meanwhile.

    It costs nothing unless some kernel is missing from the cache. List the slowest first. Those of
    a later call are needed sooner, so they go ahead of earlier ones.
    """
    EXPECTED.update(dict.fromkeys(function.kernel for function in reversed(functions)))


def _declare(declared: Kernel) -> Callable[..., Any]:
    """Return a Python function that calls a kernel."""

    @functools.wraps(declared.function)
    def run(*arguments: Any) -> Any:
        return declared.call(*arguments)

    vars(run)["kernel"] = declared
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


class _Method:
    """Holds a compiled method's place until its class exists."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __set_name__(self, owner: type[Record], name: str) -> None:
        declared = Kernel(self.function, owner=owner)

        @functools.wraps(self.function)
        def run(record: Record, *arguments: Any) -> Any:
            # A kernel's first call also lands here; its later ones find the address and skip this.
            if getattr(type(record), name) is run:  # and not reached through an override's super()
                record._method_addresses[record._methods[name]] = declared.bind().address
            return declared.call(record, *arguments)

        vars(run)["kernel"] = declared
        setattr(owner, name, run)


def is_jitted(function: Any) -> bool:
    """Say whether a user compiled this function with Numba, which must then have been imported."""
    extending = sys.modules.get("numba.extending")
    return extending is not None and extending.is_jitted(function)


def override(record: Record, name: str, function: Callable[..., Any]) -> None:
    """Compile a method for one record, whose others are in Python; a copy does not inherit it.

    The function may allocate and call users' compiled code, so it is never kept on disk.
    """
    with compiling():
        from margrave._jit.compiler import compile_override

        if function not in _OVERRIDES:
            code, address = compile_override(function)
            table = array("q", [0] * len(record._methods))
            table[record._methods[name]] = address
            _OVERRIDES[function] = code, table
    record._slots[METHODS_SLOT] = _OVERRIDES[function][1].buffer_info()[0]

"""Turn declarations into machine code, with Numba."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import config, event
from numba.extending import typeof_impl

from margrave._jit import signals
from margrave._jit.compiler import intrinsics  # noqa: F401 (registers them with Numba)
from margrave._jit.compiler.cache import KernelCache
from margrave._jit.compiler.lowering import signature_of
from margrave._jit.decorators import Code, Helper, Kernel

# No fastmath: it assumes that there are no infinities, and masks use them.
_jit = functools.partial(numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    """Lets Ctrl-C stop the compiler where an error in the source could."""

    def on_start(self, _: Any) -> None:
        signals.deliver()

    on_end = on_start


@contextmanager
def _numba_at_work() -> Iterator[None]:
    """Let signals in between passes, and set NUMBA_DISABLE_JIT aside: no kernel runs as Python."""
    config.reload_config()  # now, or compiling would notice a changed environment and undo this
    was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        with event.install_listener("numba:run_pass", _BetweenPasses()):
            yield
    finally:
        config.DISABLE_JIT = was_disabled


@_numba_at_work()
def compile_kernel(kernel: Kernel) -> Code:
    dispatcher = _jit(kernel.function, nogil=kernel.frees_gil)
    dispatcher._cache = KernelCache(kernel.function)
    dispatcher.compile(signature_of(kernel.function, kernel.owner).args)
    dispatcher.disable_compile()
    return _code_of(dispatcher)


@_numba_at_work()
def compile_override(function: Callable[..., Any]) -> Code:
    return _code_of(numba.njit(signature_of(function))(function))


def _code_of(dispatcher: Any) -> Code:
    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Code(dispatcher, result.entry_point, address)


@typeof_impl.register(Helper)
def _typeof(helper: Helper, context: Any) -> Any:
    return numba.typeof(_dispatcher(helper))


@functools.cache
def _dispatcher(helper: Helper) -> Any:
    # Left unset, the option is inherited, so what an inline helper calls is inlined as well.
    options = {"forceinline": True} if helper.is_inline else {}
    return _jit(helper.function, no_cpython_wrapper=True, **options)

"""Turn declarations into machine code, with Numba."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.extending import typeof_impl

from margrave._jit.compiler import intrinsics  # noqa: F401 (registers them with Numba)
from margrave._jit.compiler.cache import KernelCache
from margrave._jit.compiler.lowering import signature_of
from margrave._jit.decorators import Code, Helper, Kernel

# No fastmath: it assumes that there are no infinities, and masks use them.
_jit = functools.partial(numba.njit, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


def compile_kernel(kernel: Kernel) -> Code:
    dispatcher = _jit(kernel.function, nogil=kernel.frees_gil)
    dispatcher._cache = KernelCache(kernel.function)
    dispatcher.compile(signature_of(kernel.function, kernel.owner).args)
    dispatcher.disable_compile()
    return _code_of(dispatcher)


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

"""Turn Python functions into LLVM code, which is left unoptimised until a kernel is whole.

Numba's own dispatchers would optimise every helper and make machine code of it, once for each
constant that it is called with, only to do so again in each caller.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba.core import codegen, compiler, registry, types
from numba.core.typing import templates
from numba.extending import lower_builtin, typeof_impl

from margrave._jit.decorators import Helper


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    is_inline = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if self.is_inline else ():
            if not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def translate(
    function: Callable[..., Any], arguments: Any, result: Any = None, is_inline: bool = False
) -> Any:
    """Return Numba's compile result for these types, with no machine code."""
    context = registry.cpu_target.target_context
    library = _Unoptimised(context.codegen(), function.__qualname__)
    library.is_inline = is_inline
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    # No fastmath: it assumes that there are no infinities, and masks use them.
    flags.nrt, flags.error_model = False, "numpy"
    return compiler.compile_extra(
        context.typing_context, context, function, arguments, result, flags, {}, library
    )


@typeof_impl.register(Helper)
def _typeof(helper: Helper, context: Any) -> Any:
    return _type_of(helper)


@functools.cache
def _type_of(helper: Helper) -> Any:
    def translated(arguments: Any) -> Any:
        plain = tuple(map(types.unliteral, arguments))
        return translate(helper.function, plain, None, helper.is_inline)

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = helper

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else translated(arguments).signature

    @lower_builtin(helper, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = translated(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, arguments)

    return types.Function(Typing)

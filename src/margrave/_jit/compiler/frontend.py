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

# Passes for what kernels cannot have: closures, array expressions, `with` and counted references.
_NEEDLESS_PASSES = {
    *("with_lifting", "inline_closure_likes", "make_function_op_code_to_jit_function"),
    *("inline_inlinables", "inline_overloads", "nopython_rewrites", "ir_legalization"),
}


class _Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [own for own in pipeline.passes if own[0].name() not in _NEEDLESS_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """One function's code, and the libraries of those that it calls."""

    is_inline = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if self.is_inline else ():
            if not function.is_declaration:
                function.attributes.add("alwaysinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def whole_module(self) -> Any:
        """Return a new module with this code, and once each that of all that it reaches."""
        module, reached = self._final_module.clone(), [self]
        for own in reached:
            if isinstance(own, _Unoptimised):
                reached += [x for x in dict.fromkeys(own._linking_libraries) if x not in reached]
        for own in reached[1:]:
            is_ours = isinstance(own, _Unoptimised)
            module.link_in(own._final_module if is_ours else own._get_module_for_linking(), True)
        return module

    def _get_module_for_linking(self) -> Any:
        """Serve a function that Numba itself compiles, which may reach a helper in several ways."""
        module = self.whole_module()
        for function in module.functions:
            if not function.is_declaration and function.linkage.name == "external":
                function.linkage = "linkonce_odr"
        return module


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
    pipeline = _Pipeline(context.typing_context, context, library, arguments, result, flags, {})
    return pipeline.compile_extra(function)


def call_translated(context: Any, builder: Any, callee: Any, arguments: Any) -> Any:
    context.add_linking_libs([callee.library])
    return context.call_internal(builder, callee.fndesc, callee.signature, arguments)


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
        return call_translated(context, builder, translated(signature.args), arguments)

    return types.Function(Typing)

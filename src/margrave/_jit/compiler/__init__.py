"""Turn declarations into machine code, with Numba."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import config, event
from numba.core.compiler_lock import global_compiler_lock

from margrave._jit import signals
from margrave._jit.compiler import intrinsics  # noqa: F401 (registers them with Numba)
from margrave._jit.compiler.entry import entry_module
from margrave._jit.compiler.frontend import translate
from margrave._jit.compiler.lowering import signature_of
from margrave._jit.decorators import Kernel
from margrave._jit.linker import Binary, native_entry, python_entry
from margrave._jit.target import Target


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    """Lets Ctrl-C stop the compiler where an error in the source could."""

    def on_start(self, _: Any) -> None:
        signals.deliver()

    on_end = on_start


@contextmanager
def _numba_at_work(**settings: int) -> Iterator[None]:
    """Let signals in between passes, and set NUMBA_DISABLE_JIT aside: no kernel runs as Python."""
    with global_compiler_lock:  # or another thread's functions would get these settings
        config.reload_config()  # now, or compiling would notice a changed environment and undo this
        settings["DISABLE_JIT"] = 0
        before = {name: getattr(config, name) for name in settings}
        vars(config).update(settings)
        try:
            with event.install_listener("numba:run_pass", _BetweenPasses()):
                yield
        finally:
            vars(config).update(before)


def compile_kernel(kernel: Kernel, target: Target) -> Binary:
    name = target.name_of(kernel.function)
    with _numba_at_work(BOUNDSCHECK=int(target.checks_bounds)):
        signature = signature_of(kernel.function, kernel.owner)
        result = translate(kernel.function, signature.args, signature.return_type)
        entry = entry_module(result.target_context, result, python_entry(name), kernel.frees_gil)
        module = result.library.whole_module()
    module.link_in(llvm.parse_assembly(str(entry)))
    for value in *module.functions, *module.global_variables:
        if value.name.startswith("numba.dynamic.globals"):  # as for a large global array
            raise RuntimeError(f"{kernel.name} holds an address, which only this process can use")
        if value.name == result.fndesc.llvm_func_name:
            value.name, value.linkage = native_entry(name), "external"
        elif not (value.is_declaration or value.name == python_entry(name)):
            value.linkage = "internal"  # so that what is inlined or unused goes
    machine, tuning = target.machine(), llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    tuning.loop_interleaving = tuning.loop_unrolling = False  # slow to compile; loops are short
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    values = *module.functions, *module.global_variables
    imports = [x.name for x in values if x.is_declaration and not x.name.startswith("llvm.")]
    return Binary(name, imports, machine.emit_object(module))


def compile_override(function: Callable[..., Any]) -> tuple[Any, int]:
    """Return what owns a function's machine code, and its address."""
    with _numba_at_work():
        dispatcher = numba.njit(signature_of(function))(function)
    (result,) = dispatcher.overloads.values()
    return dispatcher, result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

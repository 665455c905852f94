"""List the kernels that a job could call, to compile them ahead of time."""

import importlib
from collections.abc import Collection, Iterable

from margrave._jit.decorators import KERNELS, Kernel
from margrave._jit.sources import all_modules, imports, source


def kernels_under(roots: Iterable[str] | None, barred: Collection[str] = ()) -> list[Kernel]:
    """Return the kernels of all modules, or of those that these can import, however late.

    Imports are not followed into the ``barred`` packages.
    """
    modules = all_modules() if roots is None else list(roots)
    for module in modules:
        found = imports(module, in_functions=True)
        modules += [x for x in found if x not in modules and not x.startswith(tuple(barred))]
    for module in modules:
        if b"@kernel" in source(module) or b"@compiled" in source(module):
            importlib.import_module(module)
    return [kernel for kernel in KERNELS if kernel.function.__module__ in modules]

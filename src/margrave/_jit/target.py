"""What machine code is made for, and so what its file in the cache is called."""

import functools
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite
from llvmlite import binding as llvm

from margrave._jit.sources import fingerprint, is_unchanged

_COMPILER = "margrave._jit.compiler"


class Target(NamedTuple):
    cpu: str
    features: str
    checks_bounds: bool

    def machine(self) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        architecture = llvm.Target.from_triple(llvm.get_process_triple())
        reloc = "static" if architecture.name.startswith("x86") else "default"  # as MCJIT needs
        return architecture.create_target_machine(self.cpu, self.features, 3, reloc, jit=True)

    def name_of(self, function: Callable[..., Any]) -> str:
        """Name a kernel after all that its code depends on."""
        source = fingerprint(function.__module__), function.__code__.co_firstlineno
        # A kernel's module does not import the compiler, so its own fingerprint leaves that out.
        tools = fingerprint(_COMPILER), llvm.get_process_triple()
        key = repr((function.__module__, function.__qualname__, source, tools, self))
        digest = hashlib.sha256(key.encode()).hexdigest()[:20]
        return f"{function.__name__}-{self.cpu}-{_versions()}-{digest}.kernel"


@functools.cache
def host() -> Target:
    """Return this CPU, or the one that Numba's variables name."""
    cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    own = "" if cpu == "generic" else llvm.get_host_cpu_features().flatten()
    checks_bounds = os.environ.get("NUMBA_BOUNDSCHECK", "0") != "0"
    return Target(cpu, os.environ.get("NUMBA_CPU_FEATURES", own), checks_bounds)


def portable() -> Target:
    """Return what every CPU of this architecture can run."""
    return host()._replace(cpu="generic", features="")


def names_hold() -> bool:
    """Say whether the imported compiler is the one that names speak of, despite any upgrade."""
    modules = [name for name in list(sys.modules) if name.startswith(_COMPILER)]
    is_same_numba = f"-numba{sys.modules['numba'].__version__}-" in _versions()
    return is_same_numba and all(map(is_unchanged, modules))


@functools.cache
def numba_folder() -> str:
    spec = importlib.util.find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    return os.path.dirname(spec.origin)


@functools.cache
def _versions() -> str:
    with open(os.path.join(numba_folder(), "_version.py"), encoding="utf-8") as file:
        numba = re.findall(r'"version": "(.*)"', file.read())[0]
    python = f"{sys.implementation.cache_tag}{getattr(sys, 'abiflags', '')}"
    return f"{python}-numba{numba}-llvmlite{llvmlite.__version__}"

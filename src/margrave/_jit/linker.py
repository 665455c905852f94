"""Load machine code into this process with llvmlite alone, which is far lighter than Numba."""

import builtins
import ctypes
import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from llvmlite import binding as llvm

from margrave._jit.target import numba_folder, portable

_FASTCALL = 0x80  # METH_FASTCALL


class Binary(NamedTuple):
    """A kernel's object file. It defines `python_entry` and `native_entry` of its name."""

    name: str
    imports: list[str]  # the symbols that it needs from the process
    code: bytes

    def to_bytes(self) -> bytes:
        return " ".join(self.imports).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> Self:
        imports, code = content.split(b"\n", 1)
        return cls(name, imports.decode().split(), code)


def python_entry(name: str) -> str:
    return f"python:{name}"


def native_entry(name: str) -> str:
    return f"native:{name}"


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_DEFINITIONS: list[_MethodDef] = []  # a function only points to its definition
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def can_link(binary: Binary) -> bool:
    """LLVM ends the process if a symbol is missing, such as one of a library only Numba loads."""
    _engine()
    return all(map(llvm.address_of_symbol, binary.imports))


def link(binary: Binary, expected: tuple[Any, ...]) -> tuple[Callable[..., Any], int]:
    """Return a function for Python, and an address for compiled callers. Both last for good.

    The function checks its arguments against ``expected``; see `compiler.entry`.
    """
    engine = _engine()
    engine.add_object_file(llvm.ObjectFileRef.from_data(binary.code))
    engine.finalize_object()
    address = engine.get_function_address(python_entry(binary.name))
    _DEFINITIONS.append(definition := _MethodDef(b"kernel", address, _FASTCALL, None))
    function = _new_function(definition, expected, None)
    return function, engine.get_function_address(native_entry(binary.name))


@functools.cache
def _engine() -> Any:
    """Give symbols the meanings that Numba's code expects, which Numba would also give them."""
    for name, address in _numba_helpers().items():
        llvm.add_symbol(f"numba_{name}", address)
    for name, value in vars(builtins).items():
        if isinstance(value, type) and issubclass(value, BaseException):
            llvm.add_symbol(f"PyExc_{name}", id(value))
    llvm.add_symbol("_Py_NoneStruct", id(None))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), portable().machine())
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # a daemon thread may run it at exit
    return engine


def _numba_helpers() -> Any:
    """Load Numba's small C library without its package."""
    name = "numba._helperlib"
    if name in sys.modules:
        return sys.modules[name].c_helpers
    spec: Any = importlib.machinery.PathFinder.find_spec(name, [numba_folder()])
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    if "numba" not in sys.modules:
        sys.modules.pop(name, None)  # so that a later import attaches it to its package
    return module.c_helpers

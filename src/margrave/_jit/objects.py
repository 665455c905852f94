"""Read Python's lists, dicts and strings from compiled code, through its stable C interface.

Handling each string in the interpreter would cost more than all of training. Objects are known by
their ``id``; the caller holds the GIL and keeps them alive.
"""

import math
from ctypes import c_double, c_int, c_ssize_t, c_void_p, cast, py_object
from typing import Any

from margrave._jit.arrays import Bytes, Int64s
from margrave._jit.decorators import inline, intrinsic

LIST, TUPLE, STRING, DICT = 1 << 25, 1 << 26, 1 << 28, 1 << 29  # Py_TPFLAGS_*_SUBCLASS


class CFunction:
    """A function of CPython's, which compiled code calls with integers in place of pointers."""

    def __init__(self, name: str, result: Any, *parameters: Any) -> None:
        self.name, self.result, self.parameters = name, result, parameters


_list_size: Any = CFunction("PyList_Size", c_ssize_t, c_void_p)
_list_item: Any = CFunction("PyList_GetItem", c_void_p, c_void_p, c_ssize_t)
_list_append: Any = CFunction("PyList_Append", c_int, c_void_p, c_void_p)
_tuple_size: Any = CFunction("PyTuple_Size", c_ssize_t, c_void_p)
_tuple_item: Any = CFunction("PyTuple_GetItem", c_void_p, c_void_p, c_ssize_t)
_dict_next: Any = CFunction("PyDict_Next", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
_is_number: Any = CFunction("PyNumber_Check", c_int, c_void_p)
_is_sequence: Any = CFunction("PySequence_Check", c_int, c_void_p)
_as_double: Any = CFunction("PyFloat_AsDouble", c_double, c_void_p)
_pending_error: Any = CFunction("PyErr_Occurred", c_void_p)
_clear_error: Any = CFunction("PyErr_Clear", None)


def object_at(address: int) -> Any:
    """Return the object with this ``id``, from Python."""
    return cast(address, py_object).value


@intrinsic
def kind_of(value: int) -> int:
    """Return LIST, TUPLE, STRING, DICT or 0."""


@intrinsic
def utf8(value: int) -> tuple[bool, Bytes]:
    """Return whether an object is a string that UTF-8 can hold, and a view of its bytes."""


@intrinsic
def word_at(text: Any, at: int) -> int:
    """Read eight bytes as one integer."""


@intrinsic
def prefetch_object(value: int) -> None:
    """Start fetching an object's header and, if it is a short string, its text."""


@inline
def length(items: int, kind: int) -> Any:
    return _list_size(items) if kind == LIST else _tuple_size(items)


@inline
def item(items: int, kind: int, index: int) -> Any:
    found = _list_item(items, index) if kind == LIST else _tuple_item(items, index)
    if found == 0:
        raise RuntimeError("the input was changed while it was being read")
    return found


@inline
def push(items: int, value: int) -> None:
    if _list_append(items, value):
        raise MemoryError


@inline
def next_entry(mapping: int, cursor: Int64s) -> bool:
    """Step through a dict. The cursor holds a position (0 at first), the key and the value."""
    at = cursor.ctypes.data + 0
    return bool(_dict_next(mapping, at, at + 8, at + 16))


@inline
def as_number(value: int) -> Any:
    """Return the value of a single number, or NaN for anything else."""
    if _is_sequence(value) or not _is_number(value):
        return math.nan
    result = _as_double(value)
    if result == -1 and _pending_error():
        _clear_error()
        return math.nan
    return result

"""Read Python's lists, dicts and strings from compiled code, through its stable C interface.

Handling each string in the interpreter would cost more than all of training. Objects are known by
their ``id``, and the caller holds the GIL.

Another thread may change a user's list or dict whenever Python runs, as it does when a buffer
grows, and at any time if there is no GIL. So an item is borrowed only while no Python runs, or from
a copy. `steady_list`, `sorted_list`, `steady_dict` and `hold_entry` keep their objects alive in
``held``, a list from `holder`, which also releases them if the kernel raises.
"""

import math
import sys
from ctypes import c_double, c_int, c_ssize_t, c_void_p, cast, py_object
from typing import Any

from margrave._jit.arrays import Bytes, Int64s, signed
from margrave._jit.decorators import inline, intrinsic

LIST, TUPLE, STRING, DICT = 1 << 25, 1 << 26, 1 << 28, 1 << 29  # Py_TPFLAGS_*_SUBCLASS
SEQUENCE, TOKEN, _KEY, _VALUE, NESTED = range(5)  # places in a holder; one more for each depth

MAY_LACK_GIL = "free-threading" in sys.version
_PAGE = 4096  # bytes, at least
_WHOLE = sys.maxsize
_HEADER = object.__basicsize__
_DENSE = 0x0101  # NumPy's flags for an array that is contiguous and aligned


class CFunction:
    """A function of CPython's, which compiled code calls with integers in place of pointers."""

    def __init__(self, name: str, result: Any, *parameters: Any) -> None:
        self.name, self.result, self.parameters = name, result, parameters


_list_size: Any = CFunction("PyList_Size", c_ssize_t, c_void_p)
_list_item: Any = CFunction("PyList_GetItem", c_void_p, c_void_p, c_ssize_t)
_list_append: Any = CFunction("PyList_Append", c_int, c_void_p, c_void_p)
_list_slice: Any = CFunction("PyList_GetSlice", c_void_p, c_void_p, c_ssize_t, c_ssize_t)
_list_set: Any = CFunction("PyList_SetItem", c_int, c_void_p, c_ssize_t, c_void_p)
_new_list: Any = CFunction("PyList_New", c_void_p, c_ssize_t)
_list_of: Any = CFunction("PySequence_List", c_void_p, c_void_p)
_list_sort: Any = CFunction("PyList_Sort", c_int, c_void_p)
_tuple_size: Any = CFunction("PyTuple_Size", c_ssize_t, c_void_p)
_tuple_item: Any = CFunction("PyTuple_GetItem", c_void_p, c_void_p, c_ssize_t)
_dict_next: Any = CFunction("PyDict_Next", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
_dict_copy: Any = CFunction("PyDict_Copy", c_void_p, c_void_p)
_add_reference: Any = CFunction("Py_IncRef", None, c_void_p)
_as_double: Any = CFunction("PyFloat_AsDouble", c_double, c_void_p)
_pending_error: Any = CFunction("PyErr_Occurred", c_void_p)
_clear_error: Any = CFunction("PyErr_Clear", None)


def object_at(address: int) -> Any:
    """Return the object with this ``id``, from Python."""
    return cast(address, py_object).value


def holder(depth: int = 0) -> list[Any]:
    """Return a list in which a kernel keeps alive the objects that it is reading."""
    return [None] * (NESTED + depth)


@intrinsic
def type_of(value: int) -> int:
    """Return the ``id`` of an object's type."""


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
def copy_text(target: Bytes, at: int, source: Bytes) -> None:
    """Set ``target[at : at + len(source)]``, which must not overlap the source."""


@intrinsic
def view_at(like: Any, address: int, length: int) -> Any:
    """Return the memory at an address, as an array of another's type."""


@intrinsic
def prefetch_object(value: int) -> None:
    """Start fetching an object's header and, if it is a short string, its text."""


@inline
def short_word(text: Bytes) -> Any:
    """Read under eight bytes as one integer: by one load, unless that could leave their page."""
    if len(text) and signed(text.ctypes.data) & _PAGE - 1 <= _PAGE - 8:
        return word_at(text, 0) & (1 << 8 * len(text)) - 1
    word = 0
    for k in range(len(text)):
        word |= signed(text[k]) << 8 * k
    return word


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
def put(items: int, index: int, value: int) -> None:
    """Set an item of a list."""
    _add_reference(value)
    _list_set(items, index, value)


@inline
def put_new_list(items: int, index: int, size: int) -> Any:
    """Replace None by a list, and return that. Its items must all be `put` before Python runs."""
    return _hold(items, index, _new_list(size))


@inline
def _hold(held: int, place: int, copy: int) -> int:
    if copy == 0:
        raise MemoryError
    _list_set(held, place, copy)
    return copy


@inline
def steady_list(items: int, held: int, place: int) -> Any:
    """Return a copy of a list, which lasts until this place in ``held`` is used again."""
    return _hold(held, place, _list_slice(items, 0, _WHOLE))


@inline
def sorted_list(items: int, held: int, place: int) -> Any:
    """Do the same for a sorted copy of any container; return 0 if its items have no order."""
    copy = _hold(held, place, _list_of(items))
    if _list_sort(copy):
        _clear_error()
        return 0
    return copy


@inline
def steady_dict(mapping: int, held: int, place: int) -> Any:
    """Hold what `next_entry` can step through: with the GIL, the dict itself."""
    if MAY_LACK_GIL:
        return _hold(held, place, _dict_copy(mapping))
    _add_reference(mapping)
    return _hold(held, place, mapping)


@inline
def next_entry(mapping: int, cursor: Int64s) -> bool:
    """Step through a dict. The cursor holds a position (0 at first), the key and the value."""
    at = cursor.ctypes.data + 0
    return bool(_dict_next(mapping, at, at + 8, at + 16))


@inline
def hold_entry(cursor: Int64s, held: int) -> None:
    _add_reference(cursor[1])  # both first, as releasing the entry before may run Python
    _add_reference(cursor[2])
    _list_set(held, _KEY, cursor[1])
    _list_set(held, _VALUE, cursor[2])


@inline
def as_number(value: int, types: Int64s) -> Any:
    """Return the value of a number whose type has one of these ids, or NaN for anything else."""
    own = type_of(value)
    for k in range(len(types)):
        if types[k] == own:
            result = _as_double(value)
            if result == -1 and _pending_error():
                _clear_error()
                return math.nan
            return result
    return math.nan


@inline
def vector_in(array: int, dtype: int, like: Any, ints: Int64s) -> tuple[bool, Any]:
    """Say whether a NumPy array is a dense vector of the dtype with this id, and view it so."""
    fields = view_at(ints, array + _HEADER, 7)  # data, nd, dimensions, strides, base, descr, flags
    is_fit = fields[1] & 0xFFFFFFFF == 1 and fields[5] == dtype and fields[6] & _DENSE == _DENSE
    return is_fit, view_at(like, fields[0], view_at(ints, fields[2], 1)[0] if is_fit else 0)

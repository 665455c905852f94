"""Read Python's lists, dicts and strings from compiled code.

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
SHORT = 16  # bytes
_PAGE = 4096  # bytes, at least
_WHOLE = sys.maxsize
_HEADER = object.__basicsize__  # of an object; it ends with the address of its type
_FLAGS, _TUPLE_ITEMS = _HEADER + 152, tuple.__basicsize__  # offsets in a type, and in a tuple
# A string of plain ASCII has both bits in its state, and its characters follow its fields.
_STATE, _PLAIN = _HEADER + 16, 0x60
_CHARACTERS = sys.getsizeof(str(10**9)) - 11  # a new string, as a shared one may hold a wide copy
_DENSE = 0x0101  # NumPy's flags for an array that is contiguous and aligned


class CFunction:
    """A function of CPython's, which compiled code calls with integers in place of pointers."""

    def __init__(self, name: str, result: Any, *parameters: Any) -> None:
        self.name, self.result, self.parameters = name, result, parameters


_list_append: Any = CFunction("PyList_Append", c_int, c_void_p, c_void_p)
_list_slice: Any = CFunction("PyList_GetSlice", c_void_p, c_void_p, c_ssize_t, c_ssize_t)
_list_set: Any = CFunction("PyList_SetItem", c_int, c_void_p, c_ssize_t, c_void_p)
_new_list: Any = CFunction("PyList_New", c_void_p, c_ssize_t)
_list_of: Any = CFunction("PySequence_List", c_void_p, c_void_p)
_list_sort: Any = CFunction("PyList_Sort", c_int, c_void_p)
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
def peek(address: int) -> int:
    """Read the eight bytes at an address."""


@intrinsic
def bytes_at(address: int, length: int) -> Bytes:
    """View the memory at an address."""


@intrinsic
def encoded(value: int) -> tuple[bool, Bytes]:
    """Do `utf8` by a call to CPython."""


@intrinsic
def word_at(text: Any, at: int) -> int:
    """Read eight bytes as one integer."""


@intrinsic
def copy_bytes(target: Bytes, at: int, source: Bytes) -> None:
    """Set ``target[at : at + len(source)]``, which must not overlap the source."""


@intrinsic
def view_at(like: Any, address: int, length: int) -> Any:
    """Return the memory at an address, as an array of another's type."""


@intrinsic
def prefetch_object(value: int) -> None:
    """Start fetching an object's header and, if it is a short string, its text."""


@inline
def type_of(value: int) -> int:
    """Return the ``id`` of an object's type."""
    return peek(value + _HEADER - 8)  # type: ignore[no-any-return]


@inline
def kind_of(value: int) -> Any:
    """Return LIST, TUPLE, STRING, DICT or 0."""
    return peek(type_of(value) + _FLAGS) & (LIST | TUPLE | STRING | DICT)


@inline
def utf8(value: int) -> Any:
    """Return whether an object is a string that UTF-8 can hold, and a view of its bytes."""
    if kind_of(value) == STRING and peek(value + _STATE) & _PLAIN == _PLAIN and not MAY_LACK_GIL:
        return True, bytes_at(value + _CHARACTERS, length(value))
    return encoded(value)


@inline
def is_short(text: Bytes) -> Any:
    """Say whether a text has up to `SHORT` bytes, and so many from its start lie in its page."""
    return 0 < len(text) <= SHORT and signed(text.ctypes.data) & _PAGE - 1 <= _PAGE - SHORT


@inline
def append_text(target: Bytes, at: int, source: Bytes) -> None:
    """Like `copy_bytes`, but it may overwrite what follows. A fixed size needs no call."""
    if is_short(source) and at + SHORT <= len(target):
        copy_bytes(target, at, bytes_at(signed(source.ctypes.data), SHORT))
    else:
        copy_bytes(target, at, source)


@inline
def length(items: int) -> Any:
    """Return that of a list, a tuple or a string."""
    return peek(items + _HEADER)


@inline
def item(items: int, kind: int, index: int) -> Any:
    if index >= length(items):
        raise RuntimeError("the input was changed while it was being read")
    return peek((peek(items + _HEADER + 8) if kind == LIST else items + _TUPLE_ITEMS) + 8 * index)


@inline
def prefetch_items(value: int) -> None:
    """Start fetching what a list or a tuple holds. Any other object is passed over."""
    kind = kind_of(value)
    for k in range(length(value) if kind == TUPLE or (kind == LIST and not MAY_LACK_GIL) else 0):
        prefetch_object(item(value, kind, k))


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
def vector_in(array: int, dtype: int, like: Any) -> tuple[Any]:
    """View a NumPy array that is a dense vector of the dtype with this id; any other is empty.

    Numba returns a view only inside a tuple.
    """
    at = array + _HEADER  # of its data, nd, dimensions, strides, base, descr and flags
    is_vector, is_dense = peek(at + 8) & 0xFFFFFFFF == 1, peek(at + 48) & _DENSE == _DENSE
    is_fit = is_vector and is_dense and peek(at + 40) == dtype
    return (view_at(like, peek(at), peek(peek(at + 16)) if is_fit else 0),)

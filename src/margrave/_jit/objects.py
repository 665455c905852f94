"""Read Python's lists, dicts and strings from compiled code, through its stable C interface.

Handling each string in the interpreter would cost more than all of training. Objects are known by
their ``id``; the caller holds the GIL and keeps them alive.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from margrave._jit.arrays import Int64s
from margrave._jit.decorators import inline, intrinsic
from margrave._jit.lowering import view
from margrave._jit.simd import prefetch_line

_OBJECT, _INT, _SIZE = cgutils.voidptr_t, ir.IntType(32), ir.IntType(64)
_TYPE_OFFSET = object.__basicsize__ - 8
LIST, TUPLE, STRING, DICT = 1 << 25, 1 << 26, 1 << 28, 1 << 29  # Py_TPFLAGS_*_SUBCLASS


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _function(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """Bind a C function, to be called with one tuple of integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        values = [
            builder.inttoptr(value, kind) if kind == _OBJECT else value
            for value, kind in zip(values, parameters, strict=True)
        ]
        value = _call(builder, name, result, *values)
        if result == _OBJECT:
            return builder.ptrtoint(value, _SIZE)
        return builder.sext(value, _SIZE) if result == _INT else value

    returned = types.float64 if result == ir.DoubleType() else types.int64
    given = types.UniTuple(types.int64, len(parameters))
    return intrinsic(lambda typing, values: (returned(given), generate))


_list_size = _function("PyList_Size", _SIZE, _OBJECT)
_list_item = _function("PyList_GetItem", _OBJECT, _OBJECT, _SIZE)
_list_append = _function("PyList_Append", _INT, _OBJECT, _OBJECT)
_tuple_size = _function("PyTuple_Size", _SIZE, _OBJECT)
_tuple_item = _function("PyTuple_GetItem", _OBJECT, _OBJECT, _SIZE)
_dict_next = _function("PyDict_Next", _INT, _OBJECT, _OBJECT, _OBJECT, _OBJECT)
_is_number = _function("PyNumber_Check", _INT, _OBJECT)
_is_sequence = _function("PySequence_Check", _INT, _OBJECT)
_as_double = _function("PyFloat_AsDouble", ir.DoubleType(), _OBJECT)


@intrinsic
def _forget_error(typing: Any) -> Any:
    """Clear Python's pending error, and say whether there was one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        failed = cgutils.is_not_null(builder, _call(builder, "PyErr_Occurred", _OBJECT))
        _call(builder, "PyErr_Clear", ir.VoidType())
        return failed

    return types.boolean(), generate


@intrinsic
def kind_of(typing: Any, value: Any) -> Any:
    """Return LIST, TUPLE, STRING, DICT or 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at = builder.inttoptr(builder.add(arguments[0], _SIZE(_TYPE_OFFSET)), _OBJECT.as_pointer())
        flags = builder.zext(_call(builder, "PyType_GetFlags", _INT, builder.load(at)), _SIZE)
        return builder.and_(flags, _SIZE(LIST | TUPLE | STRING | DICT))

    return types.int64(types.int64), generate


@intrinsic
def utf8(typing: Any, value: Any) -> Any:
    """Return whether an object is a string that UTF-8 can hold, and a view of its bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = cgutils.alloca_once_value(builder, _SIZE(0))
        string = builder.inttoptr(arguments[0], _OBJECT)
        data = _call(builder, "PyUnicode_AsUTF8AndSize", _OBJECT, string, size)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, data)):
            _call(builder, "PyErr_Clear", ir.VoidType())
            builder.store(_SIZE(0), size)
        text = view(context, builder, types.uint8[::1], data, [builder.load(size)])
        valid = cgutils.is_not_null(builder, data)
        return context.make_tuple(builder, signature.return_type, [valid, text])

    return types.Tuple([types.boolean, types.uint8[::1]])(types.int64), generate


@intrinsic
def word_at(typing: Any, text: Any, at: Any) -> Any:
    """Read eight bytes as one integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(text)(context, builder, arguments[0]).data
        word = builder.bitcast(builder.gep(data, [arguments[1]]), _SIZE.as_pointer())
        return builder.load(word, align=1)

    return types.int64(text, types.int64), generate


@intrinsic
def prefetch_object(typing: Any, value: Any) -> Any:
    """Start fetching an object's header and, if it is a short string, its text."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for offset in 0, 56:
            prefetch_line(
                builder, builder.inttoptr(builder.add(arguments[0], _SIZE(offset)), _OBJECT)
            )

    return types.none(types.int64), generate


@inline
def length(items: int, kind: int) -> Any:
    return _list_size((items,)) if kind == LIST else _tuple_size((items,))


@inline
def item(items: int, kind: int, index: int) -> Any:
    found = _list_item((items, index)) if kind == LIST else _tuple_item((items, index))
    if found == 0:
        raise RuntimeError("the input was changed while it was being read")
    return found


@inline
def push(items: int, value: int) -> None:
    if _list_append((items, value)):
        raise MemoryError


@inline
def next_entry(mapping: int, cursor: Int64s) -> bool:
    """Step through a dict. The cursor holds a position (0 at first), the key and the value."""
    at = cursor.ctypes.data + 0
    return bool(_dict_next((mapping, at, at + 8, at + 16)))


@inline
def as_number(value: int) -> Any:
    """Return the value of a single number, or NaN for anything else."""
    if _is_sequence((value,)) or not _is_number((value,)):
        return math.nan
    result = _as_double((value,))
    return math.nan if result == -1 and _forget_error() else result

"""Teach Numba to read, write and call records."""

import functools
import operator
from typing import Any, get_args, get_origin, get_type_hints

import numba
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import (
    NativeValue,
    box,
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from margrave._jit.arrays import DTYPES
from margrave._jit.records import METHODS_SLOT, OBJECT_SLOT, Downcast, Record

_SLOT = ir.IntType(64)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, type(None): types.none}


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, cls: type[Record]) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        if isinstance(other, RecordType) and issubclass(self.cls, other.cls):
            return Conversion.safe
        return None


class RecordTupleType(types.Type):  # type: ignore[misc]
    def __init__(self, item: RecordType) -> None:
        self.item = item
        super().__init__(f"tuple[{item}]")


def numba_type(annotation: Any) -> Any:
    """Translate the annotation of a field or of a kernel's argument."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if annotation in DTYPES:
        return numba.from_dtype(DTYPES[annotation])[::1]
    if get_origin(annotation) is tuple:
        return RecordTupleType(numba_type(get_args(annotation)[0]))
    return RecordType(annotation)


def signature_of(function: Any, owner: type[Record] | None = None) -> Any:
    """Return the Numba signature that a function's annotations declare, with a method's owner."""
    *arguments, result = get_type_hints(function).values()
    return numba_type(result)(*map(numba_type, [owner, *arguments] if owner else arguments))


@register_model(RecordType)
@register_model(RecordTupleType)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _SLOT.as_pointer())


def _slot(builder: Any, record: Any, index: int, content: Any = _SLOT) -> Any:
    return builder.bitcast(builder.gep(record, [_SLOT(index)]), content.as_pointer())


_type_of_class: Any = functools.cache(RecordType)


@typeof_impl.register(Record)
def _typeof(record: Record, context: Any) -> Any:
    return _type_of_class(type(record))


@unbox(RecordType)
def _unbox(kind: RecordType, record: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(record, "_address")
    is_missing = cgutils.is_null(c.builder, address)
    pointer = cgutils.alloca_once(c.builder, _SLOT.as_pointer())
    with c.builder.if_then(c.builder.not_(is_missing), likely=True):
        c.builder.store(
            c.builder.bitcast(c.pyapi.long_as_voidptr(address), _SLOT.as_pointer()), pointer
        )
        c.pyapi.decref(address)
    return NativeValue(c.builder.load(pointer), is_error=is_missing)


@box(RecordType)
def _box(kind: RecordType, record: Any, c: Any) -> Any:
    owner = c.builder.load(_slot(c.builder, record, OBJECT_SLOT, c.pyapi.pyobj))
    c.pyapi.incref(owner)
    return owner


@lower_cast(RecordType, RecordType)
def _upcast(context: Any, builder: Any, source: Any, target: Any, record: Any) -> Any:
    return record


@typeof_impl.register(Downcast)
def _typeof_downcast(downcast: Downcast, context: Any) -> Any:
    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = Downcast

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return RecordType(downcast.cls)(*arguments)

    return types.Function(Typing)


@lower_builtin(Downcast, RecordType)
def _downcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return arguments[0]


@templates.infer_getattr
class _Members(templates.AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        if name in kind.cls._fields:
            return numba_type(kind.cls._fields[name].annotation)
        if name in kind.cls._methods:
            return types.BoundFunction(_method_template(name), kind)
        return None


def view(context: Any, builder: Any, kind: Any, data: Any, length: Any) -> Any:
    """Make a contiguous array that borrows ``data``."""
    array, step = context.make_array(kind)(context, builder), _SLOT(kind.dtype.bitwidth // 8)
    context.populate_array(
        array, data=data, shape=[length], strides=[step], itemsize=step, meminfo=None
    )
    return array._getvalue()


@lower_getattr_generic(RecordType)
def _get(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    field = kind.cls._fields[name]
    content = numba_type(field.annotation)
    if isinstance(content, types.Array):
        pointer = context.get_data_type(content.dtype).as_pointer()
        data = builder.load(_slot(builder, record, field.slot, pointer))
        length = builder.load(_slot(builder, record, field.slot + 1))
        return view(context, builder, content, data, length)
    stored = types.int64 if content == types.boolean else content
    value = builder.load(_slot(builder, record, field.slot, context.get_value_type(stored)))
    return context.cast(builder, value, stored, content)


@lower_setattr_generic(RecordType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, given), (record, value) = signature.args, arguments
    field = kind.cls._fields[name]
    stored = {int: types.int64, bool: types.int64, float: types.float64}[field.annotation]
    value = context.cast(builder, value, given, stored)
    builder.store(value, _slot(builder, record, field.slot, value.type))


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda records: types.int64 if isinstance(records, RecordTupleType) else None


@lower_builtin(len, RecordTupleType)
def _len(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(arguments[0])


@type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    return lambda records, index: records.item if isinstance(records, RecordTupleType) else None


@lower_builtin(operator.getitem, RecordTupleType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    records, index = arguments
    return builder.load(_slot(builder, builder.gep(records, [index]), 1, records.type))


@functools.cache
def _method_template(name: str) -> Any:
    class Method(templates.AbstractTemplate):  # type: ignore[misc]
        key = f"record.{name}"

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return signature_of(getattr(self.this.cls, name)).replace(recvr=self.this)

    @lower_builtin(Method.key, RecordType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        returned, convention = signature.return_type, context.call_conv
        code = convention.get_function_type(returned, signature.args).as_pointer()
        methods = builder.load(_slot(builder, arguments[0], METHODS_SLOT, _SLOT.as_pointer()))
        address = builder.load(_slot(builder, methods, signature.args[0].cls._methods[name], code))
        result = cgutils.alloca_once(builder, context.get_value_type(returned))
        with builder.if_else(cgutils.is_not_null(builder, address), likely=True) as (fast, slow):
            with fast:
                status, value = convention.call_function(
                    builder, address, returned, signature.args, arguments
                )
                with cgutils.if_unlikely(builder, status.is_error):
                    convention.return_status_propagate(builder, status)
                builder.store(value, result)
            with slow:
                builder.store(_call_python(context, builder, name, signature, arguments), result)
        return imputils.impl_ret_untracked(context, builder, returned, builder.load(result))

    return Method


def _call_python(context: Any, builder: Any, name: str, signature: Any, arguments: Any) -> Any:
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    boxed = list(map(python.from_native_value, signature.args, arguments))
    result = python.call_method(boxed[0], name, boxed[1:])
    for argument in boxed:
        python.decref(argument)

    def raise_if(failed: Any) -> None:
        with cgutils.if_unlikely(builder, failed):
            # The exception waits in this thread's state until the outermost kernel returns.
            python.gil_release(gil)
            context.call_conv.return_exc(builder)

    raise_if(cgutils.is_null(builder, result))
    native = python.to_native_value(signature.return_type, result)
    python.decref(result)
    raise_if(native.is_error)
    python.gil_release(gil)
    return native.value

"""The LLVM code of the intrinsics that `simd`, `buffers` and `objects` declare."""

import functools
import operator
from collections.abc import Callable
from ctypes import c_double, c_int, c_ssize_t, c_void_p
from dataclasses import dataclass
from typing import Any, get_type_hints

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model, type_callable

from margrave._jit import buffers, objects, simd
from margrave._jit.arrays import Bytes
from margrave._jit.compiler.frontend import call_translated, translate
from margrave._jit.compiler.lowering import numba_type, view
from margrave._jit.decorators import Intrinsic
from margrave._jit.simd import HALF, LANES

_I32, _I64, _POINTER, _VOID = ir.IntType(32), ir.IntType(64), cgutils.voidptr_t, ir.VoidType()
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_C_TYPES = {c_void_p: _POINTER, c_ssize_t: _I64, c_int: _I32, c_double: ir.DoubleType()}


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, n_lanes: int = LANES) -> None:
        super().__init__(f"{dtype}x{n_lanes}")
        self.dtype, self.n_lanes = dtype, n_lanes


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.n_lanes))


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, _VectorType) and left == right else None

    @lower_builtin(operation, _VectorType, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


for _operation in operator.add, operator.iadd:
    _define_arithmetic(_operation, "fadd")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@dataclass
class _Generator:
    """Writes the code of one call. Each intrinsic has the method of its own name."""

    context: Any
    builder: Any
    signature: Any

    def load(self, array: Any, at: Any) -> Any:
        return self._converted(self.load_stored(array, at), _DOUBLES)

    def load_stored(self, array: Any, at: Any) -> Any:
        return self.builder.load(self._lanes_at(array, at), align=4)

    def load_every(self, array: Any, at: Any, stride: Any) -> Any:
        builder, lanes = self.builder, self._lanes_type()(None)
        for lane in range(LANES):
            index = builder.add(at, builder.mul(stride, _I64(lane)))
            self._check(array, index)
            lanes = builder.insert_element(
                lanes, builder.load(self._item(array, index)), _I32(lane)
            )
        return lanes

    def store(self, array: Any, at: Any, lanes: Any) -> None:
        target = self._lanes_at(array, at, lanes.type.count)
        self.builder.store(self._converted(lanes, target.type.pointee), target, align=4)

    def half(self, lanes: Any) -> Any:
        first = ir.VectorType(_I32, HALF)(list(range(HALF)))
        return self.builder.shuffle_vector(lanes, lanes, first)

    def splat(self, value: Any) -> Any:
        first = self.builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _I32(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))

    def splat_for(self, array: Any, value: Any) -> Any:
        dtype = self.signature.args[0].dtype
        return self.splat(self.context.cast(self.builder, value, types.float64, dtype))

    def rounded_for(self, array: Any, lanes: Any) -> Any:
        return self._converted(lanes, self._lanes_type())

    def is_single(self, array: Any) -> Any:
        return cgutils.bool_t(self.signature.args[0].dtype == types.float32)

    def lane_numbers(self) -> Any:
        return _DOUBLES(list(map(float, range(LANES))))

    def maximum(self, left: Any, right: Any) -> Any:
        return self.where_above(left, right, left, right)

    def where_above(self, left: Any, right: Any, chosen: Any, other: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), chosen, other)

    def bits_reaching(self, lanes: Any, floor: Any) -> Any:
        reaches = self.builder.fcmp_ordered(">=", lanes, floor)
        return self.builder.zext(self.builder.bitcast(reaches, ir.IntType(LANES)), _I64)

    def lowest_bit(self, bits: Any) -> Any:
        return self.builder.cttz(bits, cgutils.true_bit)

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        name = f"llvm.fmuladd.v{left.type.count}{left.type.element.intrinsic_name}"
        return self._call(name, left.type, left, right, addend)

    def shift_into_exponent(self, lanes: Any) -> Any:
        integers = ir.VectorType(_I64, LANES)
        shifted = self.builder.shl(self.builder.bitcast(lanes, integers), integers([52] * LANES))
        return self.builder.bitcast(shifted, _DOUBLES)

    def total(self, lanes: Any) -> Any:
        return self._reduce(self.builder.fadd, lanes)

    def largest(self, lanes: Any) -> Any:
        return self._reduce(self.maximum, lanes)

    def choose(self, condition: Any, chosen: Any, other: Any) -> Any:
        result = self.builder.select(condition, chosen, other)
        result.set_metadata("unpredictable", self.builder.module.add_metadata([]))
        return result

    def prefetch(self, array: Any, at: Any) -> None:
        self._prefetch(self.builder.bitcast(self._item(array, at), _POINTER))

    def prefetch_to_write(self, array: Any, at: Any) -> None:
        self._prefetch(self.builder.bitcast(self._item(array, at), _POINTER), writes=True)

    def fetch_add(self, array: Any, at: Any, amount: Any) -> Any:
        self._check(array, at)
        return self.builder.atomic_rmw("add", self._item(array, at), amount, "acq_rel")

    def replace_if(self, array: Any, at: Any, expected: Any, new: Any) -> Any:
        self._check(array, at)
        result = self.builder.cmpxchg(self._item(array, at), expected, new, "acq_rel", "acquire")
        return self.builder.extract_value(result, 1)

    def acquire(self, array: Any, at: Any) -> Any:
        self._check(array, at)
        return self.builder.load_atomic(self._item(array, at), "acquire", 8)

    def span(self, array: Any, at: Any, length: Any) -> Any:
        context, builder = self.context, self.builder
        if context.enable_boundscheck:
            limit = builder.add(self._unpack(array).nitems, _I64(1))
            for index in at, length, builder.add(at, length):
                cgutils.do_boundscheck(context, builder, index, limit)
        return view(context, builder, self.signature.return_type, self._item(array, at), length)

    def resize(self, buffer: Any, size: Any) -> Any:
        context, builder, kind = self.context, self.builder, self.signature.args[0]
        set_size = translate(_set_size, (kind, types.int64), None, True)
        call_translated(context, builder, set_size, [buffer, size])
        return context.get_getattr(kind, "data")(context, builder, kind, buffer, "data")

    def peek(self, address: Any) -> Any:
        return self.builder.load(self.builder.inttoptr(address, _I64.as_pointer()))

    def bytes_at(self, address: Any, length: Any) -> Any:
        data = self.builder.inttoptr(address, _POINTER)
        return view(self.context, self.builder, self.signature.return_type, data, length)

    def encoded(self, value: Any) -> Any:
        context, builder = self.context, self.builder
        string = builder.inttoptr(value, _POINTER)
        size = cgutils.alloca_once_value(builder, _I64(0))
        data = self._call("PyUnicode_AsUTF8AndSize", _POINTER, string, size)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, data)):
            self._call("PyErr_Clear", _VOID)
            builder.store(_I64(0), size)
        text = view(context, builder, numba_type(Bytes), data, builder.load(size))
        valid = cgutils.is_not_null(builder, data)
        return context.make_tuple(builder, self.signature.return_type, [valid, text])

    def word_at(self, text: Any, at: Any) -> Any:
        word = self.builder.bitcast(self._item(text, at), _I64.as_pointer())
        return self.builder.load(word, align=1)

    def copy_bytes(self, target: Any, at: Any, source: Any) -> None:
        builder = self.builder
        text = self.context.make_array(self.signature.args[2])(self.context, builder, source)
        with builder.if_then(cgutils.is_not_null(builder, text.nitems)):
            self._check(target, builder.add(at, builder.sub(text.nitems, _I64(1))))
        cgutils.raw_memcpy(builder, self._item(target, at), text.data, text.nitems, 1)

    def view_at(self, like: Any, address: Any, length: Any) -> Any:
        data = self.builder.inttoptr(address, self._unpack(like).data.type)
        return view(self.context, self.builder, self.signature.return_type, data, length)

    def prefetch_object(self, value: Any) -> None:
        for offset in 0, 56:
            self._prefetch(self.builder.inttoptr(self.builder.add(value, _I64(offset)), _POINTER))

    def call_c(self, *values: Any, function: objects.CFunction) -> Any:
        arguments = [
            self.builder.inttoptr(value, _POINTER) if kind is c_void_p else value
            for value, kind in zip(values, function.parameters, strict=True)
        ]
        value = self._call(function.name, _C_TYPES.get(function.result, _VOID), *arguments)
        if function.result is c_void_p:
            return self.builder.ptrtoint(value, _I64)
        return self.builder.sext(value, _I64) if function.result is c_int else value

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        value = self.builder.call(function, arguments)
        return None if result == _VOID else value

    def _unpack(self, array: Any) -> Any:
        """Return the fields of the call's first argument, an array."""
        return self.context.make_array(self.signature.args[0])(self.context, self.builder, array)

    def _item(self, array: Any, at: Any) -> Any:
        return self.builder.gep(self._unpack(array).data, [at])

    def _check(self, array: Any, index: Any) -> None:
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, self.builder, index, self._unpack(array).nitems)

    def _lanes_type(self, count: int = LANES) -> Any:
        return ir.VectorType(self.context.get_data_type(self.signature.args[0].dtype), count)

    def _lanes_at(self, array: Any, at: Any, count: int = LANES) -> Any:
        for index in at, self.builder.add(at, _I64(count - 1)):
            self._check(array, index)
        return self.builder.bitcast(self._item(array, at), self._lanes_type(count).as_pointer())

    def _converted(self, lanes: Any, kind: Any) -> Any:
        if lanes.type == kind:
            return lanes
        widens = kind.element == _DOUBLES.element
        return (self.builder.fpext if widens else self.builder.fptrunc)(lanes, kind)

    def _reduce(self, join: Any, lanes: Any) -> Any:
        count = lanes.type.count
        for distance in (4, 2, 1) if count == LANES else (2, 1):
            partners = ir.VectorType(_I32, count)([k ^ distance for k in range(count)])
            lanes = join(lanes, self.builder.shuffle_vector(lanes, lanes, partners))
        return self.builder.extract_element(lanes, _I32(0))

    def _prefetch(self, line: Any, writes: bool = False) -> None:
        keep, data = _I32(3), _I32(1)
        self._call("llvm.prefetch.p0", _VOID, line, _I32(int(writes)), keep, data)


def _set_size(buffer: Any, size: int) -> None:
    if size + LANES > len(buffer.data):
        buffer.grow(size)
    buffer.size = size


_TYPES = {  # of the annotations that only intrinsics use
    np.uint64: types.uint64,
    tuple[bool, Bytes]: types.Tuple([types.boolean, numba_type(Bytes)]),
}


def _infer(declared: Any, given: Any) -> Any:
    """Return a call's signature. An argument annotated ``Any`` keeps the type that it has."""
    if isinstance(declared, objects.CFunction):
        result = {c_double: types.float64, None: types.none}.get(declared.result, types.int64)
        return result(*[types.int64] * len(given))
    *parameters, result = get_type_hints(declared.function).values()
    # The vectors of one call have the type of the first.
    vector = next(
        (own for own in given if isinstance(own, _VectorType)), _VectorType(types.float64)
    )

    def type_of(hint: Any) -> Any:
        if hint is simd.Stored:
            return _VectorType(given[0].dtype)
        if hint is simd.Half:
            return _VectorType(vector.dtype, HALF)
        return vector if hint is simd.Vector else _TYPES.get(hint) or numba_type(hint)

    pairs = zip(parameters, given, strict=True)
    arguments = [own if hint is Any else type_of(hint) for hint, own in pairs]
    return (_array_in(given[0]) if result is Any else type_of(result))(*arguments)


def _array_in(kind: Any) -> Any:
    """Return what a result annotated ``Any`` is: the type of an array, or of a buffer's."""
    is_array = isinstance(kind, types.Array)
    return kind if is_array else numba_type(kind.cls._fields["data"].annotation)


def _define(declared: Any, generate: Callable[..., Any]) -> None:
    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = declared

        def generic(self, given: Any, keywords: Any) -> Any:
            return _infer(declared, given)

    @lower_builtin(declared, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return generate(_Generator(context, builder, signature), *arguments)

    templates.infer_global(declared, types.Function(Typing))


for _name, _member in (vars(simd) | vars(buffers) | vars(objects)).items():
    if isinstance(_member, Intrinsic):
        _define(_member, getattr(_Generator, _name))
    elif isinstance(_member, objects.CFunction):
        _define(_member, functools.partial(_Generator.call_c, function=_member))

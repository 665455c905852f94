"""Vectors of eight float64 lanes, and other operations that Numba lacks.

These are plain LLVM vector types, which it lowers to AVX-512, AVX2 or NEON as the CPU allows.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.decorators import inline, intrinsic
from margrave._jit.lowering import view

LANES = 8
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("float64x8")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _DOUBLES)


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    array = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in at, builder.add(at, _I64(LANES - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    lanes = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(array.data, [at]), lanes.as_pointer())


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """Read ``array[at : at + LANES]``, widening float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = builder.load(_lanes_at(context, builder, array, *arguments), align=4)
        return lanes if array.dtype == types.float64 else builder.fpext(lanes, _DOUBLES)

    return _vector(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write ``array[at : at + LANES]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _lanes_at(context, builder, array, *arguments[:2]), align=8)

    return types.none(types.float64[::1], types.int64, _vector), generate


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Repeat a number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_DOUBLES(None), arguments[0], _I32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_I32, LANES)(None))

    return _vector(types.float64), generate


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """Return 0, 1, ... 7."""
    return _vector(), lambda *_: _DOUBLES(list(map(float, range(LANES))))


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """Take the larger of each pair of lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *arguments)

    return _vector(_vector, _vector), generate


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@intrinsic
def where_above(typing: Any, left: Any, right: Any, chosen: Any, other: Any) -> Any:
    """Take ``chosen`` in the lanes where ``left > right``, and ``other`` in the rest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return _vector(*[_vector] * 4), generate


@intrinsic
def bits_reaching(typing: Any, lanes: Any, floor: Any) -> Any:
    """Return an integer with a bit for each lane that is at least the floor's."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *arguments), ir.IntType(LANES))
        return builder.zext(bits, _I64)

    return types.uint64(_vector, _vector), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set, of which there must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, in one instruction where the CPU has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * 3)
        name = f"llvm.fmuladd.v{LANES}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return _vector(*[_vector] * 3), generate


@intrinsic
def shift_into_exponent(typing: Any, lanes: Any) -> Any:
    """Return the numbers whose exponent fields are the lowest bits of these."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(_I64, LANES)
        shifted = builder.shl(builder.bitcast(arguments[0], integers), integers([52] * LANES))
        return builder.bitcast(shifted, _DOUBLES)

    return _vector(_vector), generate


def _define_arithmetic(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        return lambda left, right: _vector if left == right == _vector else None

    @lower_builtin(operation, _VectorType, _VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


for _operation in operator.add, operator.iadd:
    _define_arithmetic(_operation, "fadd")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


def prefetch_line(builder: Any, pointer: Any) -> None:
    line = builder.bitcast(pointer, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [line.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [line, _I32(0), _I32(3), _I32(1)])  # read, keep, data


@intrinsic
def prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Start fetching the cache line of ``array[at]``; any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        prefetch_line(builder, builder.gep(data, [arguments[1]]))

    return types.none(array, types.int64), generate


@intrinsic
def add_atomically(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """Add to ``array[at]`` so that no other thread's addition is lost."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        builder.atomic_rmw("fadd", builder.gep(data, [arguments[1]]), arguments[2], "monotonic")

    return types.none(types.float64[::1], types.int64, types.float64), generate


@intrinsic
def span(typing: Any, array: Any, at: Any, length: Any) -> Any:
    """Return ``array[at : at + length]`` without the cost of clipping a slice."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(array)(context, builder, arguments[0])
        first, count = arguments[1:]
        if context.enable_boundscheck:
            for index in first, count, builder.add(first, count):
                cgutils.do_boundscheck(context, builder, index, builder.add(whole.nitems, _I64(1)))
        return view(context, builder, array, builder.gep(whole.data, [first]), [count])

    return array(array, types.int64, types.int64), generate


@inline
def padded(size: int) -> int:
    """Round up to whole vectors."""
    return (size + LANES - 1) & -LANES


@inline
def load_some(array: Float64s, at: int, count: int, filler: float) -> Any:
    """Like `load`, with a filler in the lanes past the first ``count``."""
    return where_above(splat(count), lane_numbers(), load(array, at), splat(filler))


def _reduction(join: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        for distance in 4, 2, 1:
            partners = ir.VectorType(_I32, LANES)([k ^ distance for k in range(LANES)])
            lanes = join(builder, lanes, builder.shuffle_vector(lanes, lanes, partners))
        return builder.extract_element(lanes, _I32(0))

    return types.float64(_vector), generate


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """Add up the lanes, pairwise."""
    return _reduction(ir.IRBuilder.fadd)


@intrinsic
def largest(typing: Any, lanes: Any) -> Any:
    """Return the largest lane."""
    return _reduction(_larger)


@inline
def dot(left: Float64s, right: Float64s) -> Any:
    """Multiply ``left`` with as much of ``right``."""
    whole, lanes = len(left) & -LANES, splat(0.0)
    for at in range(0, whole, LANES):
        lanes += load(left, at) * load(right, at)
    result = total(lanes)
    for at in range(whole, len(left)):
        result += left[unsigned(at)] * right[unsigned(at)]
    return result


@inline
def add_scaled(target: Float64s, factor: float, source: Float64s) -> None:
    """Add a multiple of ``source`` to as much of ``target``."""
    for k in range(len(source)):
        target[k] += factor * source[k]

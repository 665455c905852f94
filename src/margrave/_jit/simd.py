"""Vectors of eight lanes, and other operations that Numba lacks.

These are plain LLVM vector types, which it lowers to AVX-512, AVX2 or NEON as the CPU allows.
"""

from typing import Any

import numpy as np

from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.decorators import inline, intrinsic

LANES, HALF = 8, 4


class Vector:
    """Exists only in compiled code, where ``+``, ``*`` and ``/`` work lane by lane.

    Its lanes are float64, unless it comes from `Stored` vectors.
    """


class Stored(Vector):
    """A vector in the precision of an array."""


class Half(Vector):
    """A vector of four lanes. For 9 to 12 labels, it spares a quarter of the work."""


@intrinsic
def half(lanes: Vector) -> Half:
    """Return the first four lanes. The others are never loaded or computed."""


@intrinsic
def load(array: Any, at: int) -> Vector:
    """Read ``array[at : at + LANES]``, widening float32."""


@intrinsic
def load_stored(array: Any, at: int) -> Stored:
    """Read the same in the array's own precision."""


@intrinsic
def load_every(array: Any, at: int, stride: int) -> Stored:
    """Read ``array[at : at + LANES * stride : stride]``."""


@intrinsic
def store(array: Any, at: int, lanes: Vector) -> None:
    """Write the lanes from ``array[at]`` on, in the array's precision."""


@intrinsic
def splat(value: float) -> Vector:
    """Repeat a number in every lane."""


@intrinsic
def splat_for(array: Any, value: float) -> Stored:
    """Do the same in an array's precision."""


@intrinsic
def rounded_for(array: Any, lanes: Vector) -> Stored:
    """Convert a vector to an array's precision."""


@intrinsic
def is_single(array: Any) -> bool:
    """Say whether an array holds float32. That is known when compiling, unlike ``itemsize``."""


@intrinsic
def lane_numbers() -> Vector:
    """Return 0, 1, ... 7."""


@intrinsic
def maximum(left: Vector, right: Vector) -> Vector:
    """Take the larger of each pair of lanes."""


@intrinsic
def where_above(left: Vector, right: Vector, chosen: Vector, other: Vector) -> Vector:
    """Take ``chosen`` in the lanes where ``left > right``, and ``other`` in the rest."""


@intrinsic
def bits_reaching(lanes: Vector, floor: Vector) -> np.uint64:
    """Return an integer with a bit for each lane that is at least the floor's."""


@intrinsic
def lowest_bit(bits: np.uint64) -> int:
    """Return the place of the lowest bit that is set, of which there must be one."""


@intrinsic
def multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
    """Return ``left * right + addend``, in one instruction where the CPU has it."""


@intrinsic
def shift_into_exponent(lanes: Vector) -> Vector:
    """Return the numbers whose exponent fields are the lowest bits of these."""


@intrinsic
def total(lanes: Vector) -> float:
    """Add up float64 lanes, pairwise."""


@intrinsic
def largest(lanes: Vector) -> float:
    """Return the largest of float64 lanes."""


@intrinsic
def choose(condition: bool, chosen: int, other: int) -> int:
    """Return ``chosen if condition else other`` with no branch, for a condition that is erratic."""


@intrinsic
def prefetch(array: Any, at: int) -> None:
    """Start fetching the cache line of ``array[at]``; any index is safe."""


@intrinsic
def prefetch_to_write(array: Any, at: int) -> None:
    """Do the same, and take the line from any other core that has it."""


@intrinsic
def fetch_add(array: Any, at: int, amount: int) -> int:
    """Add to a 64-bit integer as one step, and return what it was.

    A thread that reads the result through this or `acquire` sees all that this one wrote before.
    """


@intrinsic
def replace_if(array: Any, at: int, expected: int, new: int) -> bool:
    """Compare and swap, ordering memory as `fetch_add` does. Say whether it swapped."""


@intrinsic
def acquire(array: Any, at: int) -> int:
    """Read an integer that other threads change through `fetch_add`."""


@intrinsic
def span(array: Any, at: int, length: int) -> Any:
    """Return ``array[at : at + length]`` without the cost of clipping a slice."""


@inline
def padded(size: int) -> int:
    """Round up to whole vectors."""
    return (size + LANES - 1) & -LANES


@inline
def load_for(like: Any, array: Any, at: int) -> Any:
    """Like `load`, in the precision of another array."""
    return rounded_for(like, load_stored(array, at))


@inline
def load_some(array: Float64s, at: int, count: int, filler: float) -> Any:
    """Like `load`, with a filler in the lanes past the first ``count``."""
    return where_above(splat(count), lane_numbers(), load(array, at), splat(filler))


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

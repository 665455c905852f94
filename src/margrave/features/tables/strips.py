"""Sum a *strip* of up to four vectors of a table's columns, in registers.

``left`` counts the columns from the strip's first to the table's last. The vectors past those are
left alone.
"""

from typing import Any

from margrave._jit import inline, simd
from margrave._jit.arrays import Float64s
from margrave._jit.simd import LANES, load, load_stored, store

WIDTH = 4 * LANES
_LINE = 64  # bytes


@inline
def zeros_for(array: Any) -> Any:
    """Return a strip in the array's precision."""
    zeros = simd.splat_for(array, 0.0)
    return zeros, zeros, zeros, zeros


@inline
def plus(sums: Any, weights: Any, at: int, left: int) -> Any:
    """Add a run of weights, in their own precision."""
    a, b, c, d = sums
    a += load_stored(weights, at)
    if left > LANES:
        b += load_stored(weights, at + LANES)
    if left > 2 * LANES:
        c += load_stored(weights, at + 2 * LANES)
    if left > 3 * LANES:
        d += load_stored(weights, at + 3 * LANES)
    return a, b, c, d


@inline
def plus_scaled(sums: Any, value: float, weights: Any, at: int, left: int) -> Any:
    """Add a multiple of a run of weights, in float64."""
    (a, b, c, d), factor = sums, simd.splat(value)
    a += factor * load(weights, at)
    if left > LANES:
        b += factor * load(weights, at + LANES)
    if left > 2 * LANES:
        c += factor * load(weights, at + 2 * LANES)
    if left > 3 * LANES:
        d += factor * load(weights, at + 3 * LANES)
    return a, b, c, d


@inline
def store_strip(scores: Float64s, at: int, sums: Any, left: int) -> None:
    store(scores, at, sums[0])
    if left > LANES:
        store(scores, at + LANES, sums[1])
    if left > 2 * LANES:
        store(scores, at + 2 * LANES, sums[2])
    if left > 3 * LANES:
        store(scores, at + 3 * LANES, sums[3])


@inline
def prefetch_strip(weights: Any, at: int, left: int) -> None:
    size, step = min(left, WIDTH), _LINE // (4 if simd.is_single(weights) else 8)
    simd.prefetch(weights, at)
    simd.prefetch(weights, at + size - 1)
    if size > step:
        simd.prefetch(weights, at + step)
    if size > 2 * step:
        simd.prefetch(weights, at + 2 * step)
    if size > 3 * step:
        simd.prefetch(weights, at + 3 * step)

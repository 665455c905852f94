"""Turn a chain's scores into the factors that sum-product multiplies."""

import math
from typing import Any

from margrave._jit import helper, inline, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.offsets import Offsets

_FLOOR = -250.0  # of exponents: two such factors and LEAST multiply without underflow
LEAST = 1e-85  # far above exp(_FLOOR), so that raising a factor to the floor changes nothing
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number's biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))


@helper
def load_tokens(
    mask: TransitionMask, n_tokens: int, parts: Offsets, scores: Float64s, factors: Float64s
) -> float:
    """Find exp(score − the token's largest), and return the sum of those largest.

    The results lie unpadded, as they are slow to compute.
    """
    n, width, shifts = mask.n_labels, simd.padded(mask.n_labels), 0.0
    for token in range(n_tokens):
        own = simd.span(factors, token * n, width)
        for at in range(0, width, simd.LANES):
            lanes = simd.load_some(scores, token * n + at, n - at, -math.inf)
            if token == 0:
                lanes += simd.load_some(scores, parts.first + at, n - at, 0.0)
                lanes += simd.load(mask.first, at)
            if token == n_tokens - 1:
                lanes += simd.load_some(scores, parts.last + at, n - at, 0.0)
                lanes += simd.load(mask.last, at)
            simd.store(own, at, lanes)
        shifts += _shift(own)
    exponentiate(simd.span(factors, 0, simd.padded(n_tokens * n)))
    return shifts


@helper
def load_pairs(mask: TransitionMask, scores: Float64s, first: int, pairs: Float64s) -> float:
    """Do the same for an edge's pairs, in rows that are padded with zeros."""
    n, width = mask.n_labels, simd.padded(mask.n_labels)
    for source in range(n):
        for at in range(0, width, simd.LANES):
            lanes = simd.load_some(scores, first + source * n + at, n - at, -math.inf)
            simd.store(pairs, source * width + at, lanes + simd.load(mask.pairs, source * n + at))
    top = _shift(pairs)
    exponentiate(pairs)
    return top


@inline
def is_whole(probability: float, n_tokens: int) -> bool:
    """Say whether all probability came back to the start, but for rounding."""
    return abs(probability - 1) < 1e-12 + 1e-15 * n_tokens


@inline
def flip(pairs: Float64s, n: int, flipped: Float64s) -> None:
    """Transpose the pairs."""
    width = simd.padded(n)
    for target in range(n):
        simd.store(flipped, (target + 1) * width - simd.LANES, simd.splat(0.0))
        row = simd.span(flipped, target * width, n)
        for source in range(n):
            row[source] = pairs[unsigned(source * width + target)]


@inline
def _exp(exponents: Any) -> Any:
    """Return exp(x) for x ≤ 0, at least exp(_FLOOR); but 0 for minus infinity."""
    x = simd.maximum(exponents, simd.splat(_FLOOR))
    biased = simd.multiply_add(x, simd.splat(1 / math.log(2)), simd.splat(_ROUNDER))
    rest = simd.multiply_add(biased + simd.splat(-_ROUNDER), simd.splat(-math.log(2)), x)
    square = rest * rest
    fourth = square * square
    high = simd.multiply_add(simd.splat(_TAYLOR[12]), fourth, _cubic(rest, square, 8))
    series = simd.multiply_add(high, fourth, _cubic(rest, square, 4))
    series = simd.multiply_add(series, fourth, _cubic(rest, square, 0))
    return simd.where_above(
        exponents, simd.splat(-math.inf), series * simd.shift_into_exponent(biased), simd.splat(0.0)
    )


@inline
def _cubic(x: Any, square: Any, first: int) -> Any:
    """Sum four terms of the series, over the power of the first, by Estrin's scheme."""
    low = simd.multiply_add(simd.splat(_TAYLOR[first + 1]), x, simd.splat(_TAYLOR[first]))
    high = simd.multiply_add(simd.splat(_TAYLOR[first + 3]), x, simd.splat(_TAYLOR[first + 2]))
    return simd.multiply_add(high, square, low)


@helper
def exponentiate(logs: Float64s) -> None:
    for at in range(0, len(logs), simd.LANES):
        simd.store(logs, at, _exp(simd.load(logs, at)))


@inline
def _shift(logs: Float64s) -> float:
    """Subtract the largest, and return it."""
    lanes = simd.splat(-math.inf)
    for at in range(0, len(logs), simd.LANES):
        lanes = simd.maximum(simd.load(logs, at), lanes)
    top = simd.largest(lanes)
    for at in range(0, len(logs), simd.LANES):
        simd.store(logs, at, simd.load(logs, at) + simd.splat(-top))
    return top  # type: ignore[no-any-return]

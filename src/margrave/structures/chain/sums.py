"""Sum-product on a chain, by multiplying vectors of probabilities.

Each token's forward vector is divided by the sum of the one before, which is ready sooner than its
own. The result is exact to rounding if no possible label's entry falls below `_LEAST`; otherwise
the caller must sum in logarithms.
"""

import math
from typing import Any, NamedTuple

from margrave._core.contract import Workspace
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.buffers import resize
from margrave._jit.decorators import helper, inline
from margrave._jit.simd import (
    LANES,
    largest,
    load,
    load_some,
    maximum,
    multiply_add,
    padded,
    shift_into_exponent,
    span,
    splat,
    store,
    total,
    where_above,
)
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.offsets import Offsets, edge_into, offsets_of

_FLOOR = -250.0  # of exponents: two such factors and _LEAST multiply without underflow
_LEAST = 1e-85  # far above exp(_FLOOR), so that raising a factor to the floor changes nothing
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number's biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_scratch = scratch_for(__name__, Scratch)


class _Tables(NamedTuple):
    """Their rows are padded with zeros to whole vectors."""

    forward: Float64s  # tokens × labels
    backward: Float64s
    factors: Float64s  # what each token multiplies by; later, times its backward vector too
    pairs: Float64s  # exp(score), from × to
    flipped: Float64s
    row: Float64s


@helper
def sum_over_chain(mask: TransitionMask, n_tokens: int, per_edge: bool, work: Workspace) -> float:
    """Do `Structure.marginalise` for at least one token; return NaN if precision would be lost."""
    width, scores = padded(mask.n_labels), work.scores.data
    size, square = n_tokens * width, mask.n_labels * width
    parts = offsets_of(n_tokens, mask.n_labels, per_edge)
    floats = resize(_scratch(work).floats, 3 * size + 2 * square + width)
    tables = _Tables(
        span(floats, 0, size),
        span(floats, size, size),
        span(floats, 2 * size, size),
        span(floats, 3 * size, square),
        span(floats, 3 * size + square, square),
        span(floats, 3 * size + 2 * square, width),
    )
    # The phases are not inline: in one large function, their loops run out of registers.
    log_sum = _load_tokens(mask, n_tokens, parts, scores, tables.factors)
    log_sum += _go_forward(mask, parts, scores, tables)
    if not log_sum > -math.inf:
        return math.nan
    _go_back(mask, parts, scores, tables)
    _write_marginals(mask, parts, tables, work)
    return log_sum


@helper
def _load_tokens(
    mask: TransitionMask, n_tokens: int, parts: Offsets, scores: Float64s, factors: Float64s
) -> float:
    """Set the factors to exp(score − the token's largest), and return the sum of those."""
    n, width, shifts = mask.n_labels, padded(mask.n_labels), 0.0
    for token in range(n_tokens):
        own = span(factors, token * width, width)
        for at in range(0, width, LANES):
            lanes = load_some(scores, token * n + at, n - at, -math.inf)
            if token == 0:
                lanes += load_some(scores, parts.first + at, n - at, 0.0) + load(mask.first, at)
            if token == n_tokens - 1:
                lanes += load_some(scores, parts.last + at, n - at, 0.0) + load(mask.last, at)
            store(own, at, lanes)
        shifts += _shift(own)
    _exponentiate(factors)
    return shifts


@helper
def _go_forward(mask: TransitionMask, parts: Offsets, scores: Float64s, tables: _Tables) -> float:
    """Return the log-sum of the shifted scores, or NaN; start the last backward vector."""
    forward, factors, reached = tables.forward, tables.factors, tables.row
    n, width, n_tokens = mask.n_labels, len(reached), len(forward) // len(reached)
    log_sum, top, product, mass = 0.0, 0.0, 1.0, 1.0
    zeros, negated_least = splat(0.0), splat(-1.0)
    for at in range(0, width, LANES):
        store(reached, at, splat(1.0))
    for token in range(n_tokens):
        if token == 1 or (token and parts.stride):
            top = _load_pairs(mask, scores, edge_into(parts, token), tables.pairs)
        if token:
            _mix(span(forward, (token - 1) * width, n), 1, n, tables.pairs, reached)
        sums, scale = zeros, splat(1 / mass)
        for at in range(0, width, LANES):
            factor = load(factors, token * width + at) * scale
            lanes = load(reached, at) * factor
            store(forward, token * width + at, lanes)
            # The way back must avoid unreachable labels, where it could overflow.
            store(factors, token * width + at, where_above(lanes, zeros, factor, zeros))
            negated = where_above(lanes, zeros, lanes * splat(-1.0), splat(-1.0))
            sums, negated_least = sums + lanes, maximum(negated, negated_least)
        mass = total(sums)
        log_sum, product = log_sum + top, product * mass
        if not 1e-200 < product < 1e200:
            log_sum, product = log_sum + math.log(product), 1.0
    for at in range(0, width, LANES):
        store(tables.backward, len(forward) - width + at, splat(1 / mass))
    return log_sum + math.log(product) if -largest(negated_least) >= _LEAST else math.nan


@helper
def _go_back(mask: TransitionMask, parts: Offsets, scores: Float64s, tables: _Tables) -> None:
    backward, n, width = tables.backward, mask.n_labels, len(tables.row)
    n_tokens = len(backward) // width
    for token in range(n_tokens - 1, 0, -1):
        factor = span(tables.factors, token * width, width)
        for at in range(0, width, LANES):
            store(factor, at, load(factor, at) * load(backward, token * width + at))
        if parts.stride:
            _load_pairs(mask, scores, edge_into(parts, token), tables.pairs)
        if parts.stride or token == n_tokens - 1:
            _flip(tables.pairs, n, tables.flipped)
        _mix(factor, 1, n, tables.flipped, span(backward, (token - 1) * width, width))


@helper
def _write_marginals(
    mask: TransitionMask, parts: Offsets, tables: _Tables, work: Workspace
) -> None:
    forward, n, width = tables.forward, mask.n_labels, len(tables.row)
    marginals, n_tokens = resize(work.marginals, work.scores.size), len(forward) // width
    for token in range(n_tokens):  # each row runs over into the next, which then overwrites it
        for at in range(0, width, LANES):
            lanes = load(forward, token * width + at) * load(tables.backward, token * width + at)
            store(marginals, token * n + at, lanes)
    for label in range(n):
        marginals[parts.first + label] = marginals[label]
        marginals[parts.last + label] = marginals[(n_tokens - 1) * n + label]
    n_tables, n_edges = (n_tokens - 1, 1) if parts.stride else (1, n_tokens - 1)
    for token in range(1, n_tables + 1):
        first = edge_into(parts, token)
        if parts.stride:
            _load_pairs(mask, work.scores.data, first, tables.pairs)
        _sum_pairs(tables, token, n_edges, span(marginals, first, n * n))
    marginals[parts.transitions + n_tables * n * n : work.scores.size] = 0.0


@inline
def _exp(exponents: Any) -> Any:
    """Return exp(x) for x ≤ 0, at least exp(_FLOOR); but 0 for minus infinity."""
    x = maximum(exponents, splat(_FLOOR))
    biased = multiply_add(x, splat(1 / math.log(2)), splat(_ROUNDER))
    rest = multiply_add(biased + splat(-_ROUNDER), splat(-math.log(2)), x)
    series = splat(0.0)
    for coefficient in _TAYLOR:
        series = multiply_add(series, rest, splat(coefficient))
    return where_above(
        exponents, splat(-math.inf), series * shift_into_exponent(biased), splat(0.0)
    )


@helper
def _exponentiate(logs: Float64s) -> None:
    for at in range(0, len(logs), LANES):
        store(logs, at, _exp(load(logs, at)))


@inline
def _shift(logs: Float64s) -> float:
    """Subtract the largest, and return it."""
    lanes = splat(-math.inf)
    for at in range(0, len(logs), LANES):
        lanes = maximum(load(logs, at), lanes)
    top = largest(lanes)
    for at in range(0, len(logs), LANES):
        store(logs, at, load(logs, at) + splat(-top))
    return top  # type: ignore[no-any-return]


@helper
def _load_pairs(mask: TransitionMask, scores: Float64s, first: int, pairs: Float64s) -> float:
    n, width = mask.n_labels, padded(mask.n_labels)
    for source in range(n):
        for at in range(0, width, LANES):
            lanes = load_some(scores, first + source * n + at, n - at, -math.inf)
            store(pairs, source * width + at, lanes + load(mask.pairs, source * n + at))
    top = _shift(pairs)
    _exponentiate(pairs)
    return top


@inline
def _flip(pairs: Float64s, n: int, flipped: Float64s) -> None:
    width = padded(n)
    for target in range(n):
        store(flipped, (target + 1) * width - LANES, splat(0.0))
        row = span(flipped, target * width, n)
        for source in range(n):
            row[source] = pairs[source * width + target]


@inline
def _mix(amounts: Float64s, stride: int, count: int, rows: Float64s, out: Float64s) -> None:
    """Sum rows as wide as ``out``, each times its amount, four vectors at a time."""
    width = len(out)
    for at in range(0, width, 4 * LANES):
        left = width - at
        a = b = c = d = splat(0.0)
        for k in range(count):
            amount, first = splat(amounts[unsigned(k * stride)]), k * width + at
            a = multiply_add(amount, load(rows, first), a)
            if left > LANES:
                b = multiply_add(amount, load(rows, first + LANES), b)
            if left > 2 * LANES:
                c = multiply_add(amount, load(rows, first + 2 * LANES), c)
            if left > 3 * LANES:
                d = multiply_add(amount, load(rows, first + 3 * LANES), d)
        store(out, at, a)
        if left > LANES:
            store(out, at + LANES, b)
        if left > 2 * LANES:
            store(out, at + 2 * LANES, c)
        if left > 3 * LANES:
            store(out, at + 3 * LANES, d)


@inline
def _sum_pairs(tables: _Tables, token: int, n_edges: int, out: Float64s) -> None:
    """Write the pairs' marginals, summed over the edge into this token and those after it."""
    width, n = len(tables.row), len(tables.pairs) // len(tables.row)
    later = span(tables.factors, token * width, n_edges * width)
    for source in range(n):
        first = (token - 1) * width + source
        earlier = span(tables.forward, first, len(tables.forward) - first)
        _mix(earlier, width, n_edges, later, tables.row)
        own, factors = span(out, source * n, n), span(tables.pairs, source * width, n)
        for target in range(n):
            own[target] = tables.row[target] * factors[target] if n_edges else 0.0

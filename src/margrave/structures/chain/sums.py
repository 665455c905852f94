"""Sum-product on a chain, by multiplying vectors of probabilities.

Each token's forward vector is divided by the sum of the one before, which is ready sooner than its
own. What reaches a possible label is raised to at least `LEAST`, so that nothing underflows. The
way back knows nothing of that, so the first token's marginals fall short of 1 just if it mattered.
Then the caller must sum in logarithms.
"""

import math
from typing import NamedTuple

from margrave._core.contract import Workspace
from margrave._core.pulse import Pulse, pulse_of, spend
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.offsets import Offsets, cost_of_step, edge_into, offsets_of
from margrave.structures.chain.potentials import LEAST, flip, is_whole, load_pairs, load_tokens

_MOST_FLIPPED = 128  # labels; longer rows make products that are as fast, and need no copy
_scratch = scratch_for(__name__, Scratch)


class _Tables(NamedTuple):
    """Their rows are padded with zeros to whole vectors."""

    forward: Float64s  # tokens × labels
    backward: Float64s  # at first, the tokens' own factors
    factors: Float64s  # what each token multiplies by; later, times its backward vector too
    pairs: Float64s  # exp(score), from × to
    flipped: Float64s
    row: Float64s
    pulse: Pulse


@helper
def sum_over_chain(
    mask: TransitionMask, n_tokens: int, per_edge: bool, with_pairs: bool, work: Workspace
) -> float:
    """Do `Structure.marginalise` for at least one token; return NaN if precision would be lost."""
    width, scores = simd.padded(mask.n_labels), work.scores.data
    size, square = n_tokens * width, mask.n_labels * width
    parts = offsets_of(n_tokens, mask.n_labels, per_edge)
    n_flipped = square if width <= _MOST_FLIPPED else 0
    floats = resize(_scratch(work).floats, 3 * size + square + n_flipped + width)
    tables = _Tables(
        simd.span(floats, 0, size),
        simd.span(floats, size, size),
        simd.span(floats, 2 * size, size),
        simd.span(floats, 3 * size, square),
        simd.span(floats, 3 * size + square, n_flipped),
        simd.span(floats, 3 * size + square + n_flipped, width),
        pulse_of(work),
    )
    # The phases are not inline: in one large function, their loops run out of registers.
    log_sum = load_tokens(mask, n_tokens, parts, scores, tables.backward)
    log_sum += _go_forward(mask, parts, scores, tables)
    if not log_sum > -math.inf:
        return math.nan
    _go_back(mask, parts, scores, tables)
    _write_labels(mask.n_labels, tables, work)
    if not is_whole(work.marginals.data[: mask.n_labels].sum(), n_tokens):
        return math.nan
    if with_pairs:
        _write_pairs(mask, parts, tables, work)
    return log_sum


@helper
def _go_forward(mask: TransitionMask, parts: Offsets, scores: Float64s, tables: _Tables) -> float:
    """Return the log-sum of the shifted scores, or NaN; start the last backward vector."""
    forward, factors, reached = tables.forward, tables.factors, tables.row
    n, width, n_tokens = mask.n_labels, len(reached), len(forward) // len(reached)
    log_sum, top, product, mass = 0.0, 0.0, 1.0, 1.0
    zeros, least = simd.splat(0.0), simd.splat(LEAST)
    for at in range(0, width, simd.LANES):
        simd.store(reached, at, simd.splat(1.0))
    for token in range(n_tokens):
        spend(tables.pulse, cost_of_step(n))
        if token == 1 or (token and parts.stride):
            top = load_pairs(mask, scores, edge_into(parts, token), tables.pairs)
        if token:
            _mix(simd.span(forward, (token - 1) * width, n), 1, n, tables.pairs, reached)
        sums, scale = zeros, simd.splat(1 / mass)
        for at in range(0, width, simd.LANES):
            factor = simd.load_some(tables.backward, token * n + at, n - at, 0.0) * scale
            lanes = simd.load(reached, at)
            lanes = simd.where_above(lanes, zeros, simd.maximum(lanes, least), zeros) * factor
            simd.store(forward, token * width + at, lanes)
            # The way back must avoid unreachable labels, where it could overflow.
            simd.store(factors, token * width + at, simd.where_above(lanes, zeros, factor, zeros))
            sums += lanes
        mass = simd.total(sums)
        log_sum, product = log_sum + top, product * mass
        if not 1e-200 < product < 1e200:
            log_sum, product = log_sum + math.log(product), 1.0
    for at in range(0, width, simd.LANES):
        simd.store(tables.backward, len(forward) - width + at, simd.splat(1 / mass))
    return log_sum + math.log(product) if mass >= LEAST else math.nan


@helper
def _go_back(mask: TransitionMask, parts: Offsets, scores: Float64s, tables: _Tables) -> None:
    backward, n, width = tables.backward, mask.n_labels, len(tables.row)
    n_tokens = len(backward) // width
    for token in range(n_tokens - 1, 0, -1):
        spend(tables.pulse, cost_of_step(n))
        factor = simd.span(tables.factors, token * width, width)
        for at in range(0, width, simd.LANES):
            simd.store(factor, at, simd.load(factor, at) * simd.load(backward, token * width + at))
        if parts.stride:
            load_pairs(mask, scores, edge_into(parts, token), tables.pairs)
        earlier = simd.span(backward, (token - 1) * width, width)
        if not len(tables.flipped):
            earlier[n:] = 0.0
            for source in range(n):
                earlier[source] = simd.dot(factor, simd.span(tables.pairs, source * width, width))
            continue
        if parts.stride or token == n_tokens - 1:
            flip(tables.pairs, n, tables.flipped)
        _mix(factor, 1, n, tables.flipped, earlier)


@helper
def _write_labels(n: int, tables: _Tables, work: Workspace) -> None:
    forward, width = tables.forward, len(tables.row)
    n_tokens = len(forward) // width
    marginals = resize(work.marginals, n_tokens * n)
    for token in range(n_tokens):  # each row runs over into the next, which then overwrites it
        for at in range(0, width, simd.LANES):
            cell = token * width + at
            lanes = simd.load(forward, cell) * simd.load(tables.backward, cell)
            simd.store(marginals, token * n + at, lanes)


@helper
def _write_pairs(mask: TransitionMask, parts: Offsets, tables: _Tables, work: Workspace) -> None:
    """Write the marginals of the first and last labels too."""
    n, n_tokens = mask.n_labels, len(tables.forward) // len(tables.row)
    marginals = resize(work.marginals, work.scores.size)
    for label in range(n):
        marginals[parts.first + label] = marginals[label]
        marginals[parts.last + label] = marginals[(n_tokens - 1) * n + label]
    n_tables, n_edges = (n_tokens - 1, 1) if parts.stride else (1, n_tokens - 1)
    for token in range(1, n_tables + 1):
        first = edge_into(parts, token)
        if parts.stride:
            load_pairs(mask, work.scores.data, first, tables.pairs)
        _sum_pairs(tables, token, n_edges, simd.span(marginals, first, n * n))
    marginals[parts.transitions + n_tables * n * n : work.scores.size] = 0.0


@inline
def _mix(amounts: Float64s, stride: int, count: int, rows: Float64s, out: Float64s) -> None:
    """Sum rows as wide as ``out``, each times its amount, four vectors at a time."""
    width = len(out)
    for at in range(0, width, 4 * simd.LANES):
        left = width - at
        a = b = c = d = simd.splat(0.0)
        for k in range(count):
            amount, first = simd.splat(amounts[unsigned(k * stride)]), k * width + at
            a = simd.multiply_add(amount, simd.load(rows, first), a)
            if left > simd.LANES:
                b = simd.multiply_add(amount, simd.load(rows, first + simd.LANES), b)
            if left > 2 * simd.LANES:
                c = simd.multiply_add(amount, simd.load(rows, first + 2 * simd.LANES), c)
            if left > 3 * simd.LANES:
                d = simd.multiply_add(amount, simd.load(rows, first + 3 * simd.LANES), d)
        simd.store(out, at, a)
        if left > simd.LANES:
            simd.store(out, at + simd.LANES, b)
        if left > 2 * simd.LANES:
            simd.store(out, at + 2 * simd.LANES, c)
        if left > 3 * simd.LANES:
            simd.store(out, at + 3 * simd.LANES, d)


@inline
def _sum_pairs(tables: _Tables, token: int, n_edges: int, out: Float64s) -> None:
    """Write the pairs' marginals, summed over the edge into this token and those after it."""
    width, n = len(tables.row), len(tables.pairs) // len(tables.row)
    later = simd.span(tables.factors, token * width, n_edges * width)
    for source in range(n):
        spend(tables.pulse, n * (n_edges + 4) // 2)
        first = (token - 1) * width + source
        earlier = simd.span(tables.forward, first, len(tables.forward) - first)
        _mix(earlier, width, n_edges, later, tables.row)
        own, factors = simd.span(out, source * n, n), simd.span(tables.pairs, source * width, n)
        for target in range(n):
            own[target] = tables.row[target] * factors[target] if n_edges else 0.0

"""Sum-product on a chain, by multiplying vectors of probabilities.

Each token's forward vector is scaled to sum to 1. The way back turns it into marginals, with no
second set of messages. The result is exact to rounding if no possible label's share falls below
`_LEAST`; otherwise the caller must sum in logarithms.
"""

import math
from typing import Any

from margrave._core.arrays import Float64s, unsigned
from margrave._core.buffers import resize
from margrave._core.contract import Workspace
from margrave._core.jit import helper, inline
from margrave._core.simd import (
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
from margrave.structures.moves import Moves

_FLOOR = -250.0  # of exponents: two such factors and _LEAST multiply without underflow
_LEAST = 1e-85  # far above exp(_FLOOR), so that raising a factor to the floor changes nothing
_ROUNDER = 1.5 * 2**52 + 1023  # adding it leaves a whole number's biased exponent in the low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@helper
def sum_over_chain(moves: Moves, n_tokens: int, per_edge: bool, work: Workspace) -> float:
    """Do `Structure.marginalise` for at least one token; return NaN if precision would be lost."""
    n, width, scores = moves.n_labels, padded(moves.n_labels), work.scores.data
    ends, pairs_at, stride = n_tokens * n, (n_tokens + 2) * n, n * n * per_edge
    # Rows are padded with zeros to whole vectors.
    floats = resize(work.floats, (2 * n_tokens + 2 * n + 1) * width)
    forward, ratios = (
        span(floats, 0, n_tokens * width),
        span(floats, n_tokens * width, n_tokens * width),
    )
    pairs = span(floats, 2 * n_tokens * width, n * width)
    flipped = span(floats, (2 * n_tokens + n) * width, n * width)
    row = span(floats, 2 * (n_tokens + n) * width, width)

    log_sum = top = 0.0
    for token in range(n_tokens):
        own = span(forward, token * width, width)
        for at in range(0, width, LANES):
            lanes = load_some(scores, token * n + at, n - at, -math.inf)
            if token == 0:
                lanes += load_some(scores, ends + at, n - at, 0.0) + load(moves.first, at)
            if token == n_tokens - 1:
                lanes += load_some(scores, ends + n + at, n - at, 0.0) + load(moves.last, at)
            store(own, at, lanes)
        log_sum += _exponentiate(own)

    product, least = 1.0, splat(-1.0)  # the second is negated
    for token in range(n_tokens):
        own, reached = span(forward, token * width, width), span(ratios, token * width, width)
        if token == 1 or (token and per_edge):
            top = _load_pairs(moves, scores, pairs_at + (token - 1) * stride, pairs)
        if token:
            _mix(span(forward, (token - 1) * width, n), 1, n, pairs, reached)
        sums = splat(0.0)
        for at in range(0, width, LANES):
            lanes = load(own, at) * (load(reached, at) if token else splat(1.0))
            least = maximum(where_above(lanes, splat(0.0), lanes * splat(-1.0), least), least)
            store(own, at, lanes)
            sums += lanes
        mass = total(sums)
        for at in range(0, width, LANES):
            store(own, at, load(own, at) * splat(1 / mass))
        log_sum, product = log_sum + top, product * mass
        if not 1e-200 < product < 1e200:
            log_sum, product = log_sum + math.log(product), 1.0
    if not (product > 0 and log_sum > -math.inf and -largest(least) >= _LEAST):
        return math.nan

    marginals = resize(work.marginals, work.scores.size)
    for at in range(0, width, LANES):
        store(row, at, splat(1.0))
    for token in range(n_tokens - 1, -1, -1):
        own, ratio = span(forward, token * width, width), span(ratios, token * width, width)
        for at in range(0, width, LANES):
            lanes, reached = load(own, at) * load(row, at), load(ratio, at)
            store(row, at, lanes)
            store(ratio, at, where_above(reached, splat(0.0), lanes / reached, splat(0.0)))
        _copy(row, marginals, token * n, n)
        if token and (per_edge or token == n_tokens - 1):
            if per_edge:
                _load_pairs(moves, scores, pairs_at + (token - 1) * stride, pairs)
                out = span(marginals, pairs_at + (token - 1) * stride, n * n)
                _sum_pairs(span(forward, (token - 1) * width, width), ratio, pairs, row, out)
            _flip(pairs, n, flipped)
        if token:
            _mix(ratio, 1, n, flipped, row)
    _copy(marginals, marginals, ends, n)
    _copy(span(marginals, ends - n, n), marginals, ends + n, n)
    if not per_edge:
        out, later = span(marginals, pairs_at, n * n), span(ratios, width, (n_tokens - 1) * width)
        _sum_pairs(forward, later, pairs, row, out)
    for part in range(
        pairs_at + (n * n if not per_edge else (n_tokens - 1) * stride), work.scores.size
    ):
        marginals[part] = 0.0
    return log_sum + math.log(product)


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


@inline
def _exponentiate(logs: Float64s) -> float:
    """Replace whole vectors by exp(them − the largest), and return the largest."""
    lanes = splat(-math.inf)
    for at in range(0, len(logs), LANES):
        lanes = maximum(load(logs, at), lanes)
    top = largest(lanes)
    for at in range(0, len(logs), LANES):
        store(logs, at, _exp(load(logs, at) + splat(-top)))
    return top  # type: ignore[no-any-return]


@helper
def _load_pairs(moves: Moves, scores: Float64s, first: int, pairs: Float64s) -> float:
    n, width = moves.n_labels, padded(moves.n_labels)
    for source in range(n):
        for at in range(0, width, LANES):
            lanes = load_some(scores, first + source * n + at, n - at, -math.inf)
            store(pairs, source * width + at, lanes + load(moves.pairs, source * n + at))
    return _exponentiate(pairs)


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


@helper
def _sum_pairs(
    forward: Float64s, ratios: Float64s, pairs: Float64s, row: Float64s, out: Float64s
) -> None:
    """Write the pairs' marginals, summed over the edges into the tokens that have these ratios."""
    width, n = len(row), len(pairs) // len(row)
    n_edges = len(ratios) // width
    for source in range(n):
        _mix(span(forward, source, len(forward) - source), width, n_edges, ratios, row)
        own, factors = span(out, source * n, n), span(pairs, source * width, n)
        for target in range(n):
            own[target] = row[target] * factors[target] if n_edges else 0.0


@inline
def _copy(source: Float64s, target: Float64s, at: int, count: int) -> None:
    own = span(target, at, count)
    for k in range(count):
        own[k] = source[k]

"""The sum-product of `sums`, for up to twelve labels whose pairs all edges share.

With so few, each token waits for the one before. So a token's row stays in registers, as a vector
and a half, and the pairs' marginals are added up during the wait.
"""

import math
from typing import Any

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, Record, fresh, helper, inline, resize, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, half, load, load_some, multiply_add, span, splat, store
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.offsets import cost_of_step, offsets_of
from margrave.structures.chain.potentials import LEAST, flip, is_whole, load_pairs, load_tokens

_ROW = 2 * LANES  # the room for a token's row; a row of pairs has only whole vectors


class _Pairs(Record):
    """The label pairs of the latest example, which at fixed weights serve the next as well."""

    n_labels: int = 0
    scores: Float64s = fresh(lambda: np.zeros(_ROW * _ROW))  # with the mask
    top: float = 0.0
    factors: Float64s = fresh(lambda: np.zeros(_ROW * _ROW))
    flipped: Float64s = fresh(lambda: np.zeros(_ROW * _ROW))


_scratch, _pairs = scratch_for(__name__, Floats), scratch_for(__name__, _Pairs)


@helper
def narrow_sums(mask: TransitionMask, n_tokens: int, with_pairs: bool, work: Workspace) -> float:
    """Do what `sums.sum_over_chain` does."""
    n, size = mask.n_labels, n_tokens * _ROW
    log_sum, last_mass = _sum_forward(mask, n_tokens, work)
    if not log_sum > -math.inf:
        return math.nan
    at, width, kept = offsets_of(n_tokens, n, False), simd.padded(n), _pairs(work)
    floats = _scratch(work).data
    forward, sums = span(floats, 0, size), span(floats, 3 * size, n * _ROW)
    pairs, flipped = span(kept.factors, 0, n * width), span(kept.flipped, 0, n * width)
    _go_back(n, 1 / last_mass, flipped, forward, span(floats, size, size), sums)
    if not is_whole(forward[:n].sum(), n_tokens):
        return math.nan

    marginals = resize(work.marginals, work.scores.size if with_pairs else n_tokens * n)
    for token in range(n_tokens):  # each row runs over into the next, which then overwrites it
        store(marginals, token * n, load(forward, token * _ROW))
        if n > LANES:
            store(marginals, token * n + LANES, half(load(forward, token * _ROW + LANES)))
    if with_pairs:
        for source in range(n):
            marginals[at.first + source] = forward[source]
            marginals[at.last + source] = forward[size - _ROW + source]
            row = span(marginals, at.transitions + source * n, n)
            for target in range(n):
                pair = pairs[unsigned(source * width + target)] if n_tokens > 1 else 0.0
                row[target] = pair * sums[unsigned(source * _ROW + target)]
        marginals[at.transitions + n * n : work.scores.size] = 0.0
    return log_sum


@helper
def narrow_log_sum(mask: TransitionMask, n_tokens: int, work: Workspace) -> float:
    """Return the log-sum alone, or NaN if only the way back can tell whether a floor mattered."""
    log_sum, size = _sum_forward(mask, n_tokens, work)[0], n_tokens * _ROW
    forward, factors = span(_scratch(work).data, 0, size), span(_scratch(work).data, size, size)
    n_floored = 0
    for token in range(n_tokens):  # with no early exit, so that it runs in vectors
        for lane in range(LANES + LANES // 2):
            k = unsigned(token * _ROW + lane)
            n_floored += (forward[k] > 0) & (forward[k] <= LEAST * max(factors[k], 1.0))
    return log_sum if log_sum > -math.inf and not n_floored else math.nan


@helper
def _sum_forward(mask: TransitionMask, n_tokens: int, work: Workspace) -> tuple[float, float]:
    """Do `_go_forward` on the true scores. Its two tables are the first in the scratch."""
    n, scores, size = mask.n_labels, work.scores.data, n_tokens * _ROW
    at, width, kept = offsets_of(n_tokens, n, False), simd.padded(n), _pairs(work)
    floats = resize(_scratch(work), 3 * size + n * _ROW)
    own, pairs = span(floats, 2 * size, size), span(kept.factors, 0, n * width)

    spend(pulse_of(work), 4 * n_tokens * cost_of_step(n))
    log_sum = load_tokens(mask, n_tokens, at, scores, own)
    if n_tokens > 1:
        if _note_pairs(kept, mask, span(scores, at.transitions, n * n)):
            kept.top = load_pairs(mask, scores, at.transitions, pairs)
            flip(pairs, n, span(kept.flipped, 0, n * width))
        log_sum += (n_tokens - 1) * kept.top
    log_mass, last_mass = _go_forward(
        n, own, pairs, span(floats, 0, size), span(floats, size, size)
    )
    return log_sum + log_mass, last_mass


@inline
def _note_pairs(kept: _Pairs, mask: TransitionMask, scores: Float64s) -> bool:
    """Keep the pairs' scores, and say whether they are new."""
    is_new, before, penalties = kept.n_labels != mask.n_labels, kept.scores, mask.pairs
    for pair in range(len(scores)):
        score = scores[pair] + penalties[pair]
        is_new, before[pair] = is_new | (score != before[pair]), score
    kept.n_labels = mask.n_labels
    return is_new


@helper
def _go_forward(
    n: int, own: Float64s, pairs: Float64s, forward: Float64s, factors: Float64s
) -> tuple[float, float]:
    """Return the log-sum of the shifted scores, or NaN, and the sum of the last forward row."""
    log_mass, product, mass = 0.0, 1.0, 1.0
    reached, least = _splat(1.0), _splat(LEAST)
    for token in range(len(forward) // _ROW):
        if token:
            reached = _splat(0.0)
            for source in range(n):
                amount = forward[unsigned((token - 1) * _ROW + source)]
                reached = _add_row(reached, amount, _row_of_pairs(pairs, n, source))
        low = load_some(own, token * n, n, 0.0)
        high = half(load_some(own, token * n + LANES, n - LANES, 0.0))
        factor = _times((low, high), _splat(1 / mass))
        raised = simd.maximum(reached[0], least[0]), simd.maximum(reached[1], least[1])
        row = _times(_where_reached(reached, raised), factor)
        _store(forward, token, row)
        # The way back must avoid unreachable labels, where it could overflow.
        _store(factors, token, _where_reached(row, factor))
        mass = simd.total(row[0]) + simd.total(row[1])
        product *= mass
        if not 1e-200 < product < 1e200:
            log_mass, product = log_mass + math.log(product), 1.0
    return log_mass + math.log(product) if mass >= LEAST else math.nan, mass


@helper
def _go_back(
    n: int, last: float, flipped: Float64s, forward: Float64s, factors: Float64s, sums: Float64s
) -> None:
    """Turn the forward rows into marginals; sum the pairs' marginals, but for their own factors."""
    for source in range(n):
        _store(sums, source, _splat(0.0))
    backward = _splat(last)
    for token in range(len(forward) // _ROW - 1, 0, -1):
        later = _times(_load(factors, token), backward)
        _store(factors, token, later)
        _store(forward, token, _times(_load(forward, token), backward))
        backward = _splat(0.0)
        for label in range(n):
            amount = factors[unsigned(token * _ROW + label)]
            backward = _add_row(backward, amount, _row_of_pairs(flipped, n, label))
            amount = forward[unsigned((token - 1) * _ROW + label)]
            _store(sums, label, _add_row(_load(sums, label), amount, later))
    _store(forward, 0, _times(_load(forward, 0), backward))


@inline
def _splat(value: float) -> Any:
    return splat(value), half(splat(value))


@inline
def _load(table: Float64s, row: int) -> Any:
    return load(table, row * _ROW), half(load(table, row * _ROW + LANES))


@inline
def _row_of_pairs(pairs: Float64s, n: int, row: int) -> Any:
    return _load(pairs, row) if n > LANES else (load(pairs, row * LANES), half(splat(0.0)))


@inline
def _store(table: Float64s, row: int, lanes: Any) -> None:
    store(table, row * _ROW, lanes[0])
    store(table, row * _ROW + LANES, lanes[1])


@inline
def _times(left: Any, right: Any) -> Any:
    return left[0] * right[0], left[1] * right[1]


@inline
def _add_row(sums: Any, amount: float, row: Any) -> Any:
    low, high = _splat(amount)
    return multiply_add(low, row[0], sums[0]), multiply_add(high, row[1], sums[1])


@inline
def _where_reached(row: Any, chosen: Any) -> Any:
    zeros = _splat(0.0)
    return (
        simd.where_above(row[0], zeros[0], chosen[0], zeros[0]),
        simd.where_above(row[1], zeros[1], chosen[1], zeros[1]),
    )

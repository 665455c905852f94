"""Viterbi's algorithm, in vectors over the labels that each step leads to."""

from typing import Any

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, helper, inline, resize, simd
from margrave._jit.arrays import unsigned
from margrave._jit.buffers import Singles
from margrave._jit.simd import LANES, padded, span, splat_for
from margrave.structures.chain.mask import (
    TransitionMask,
    advance,
    begin_paths,
    best_ending,
    mask_pairs,
)
from margrave.structures.chain.offsets import cost_of_step, edge_into, offsets_of

_BITS = 64
doubles_in, singles_in = scratch_for(__name__, Floats), scratch_for(__name__, Singles)


@helper
def viterbi(
    mask: TransitionMask, n_tokens: int, per_edge: bool, room: Any, work: Workspace
) -> float:
    """Fill ``work.labels``, for at least one token, in a buffer's precision; return their score."""
    width = padded(mask.n_labels)
    scratch = resize(room, (width + n_tokens) * width)
    if width == 2 * LANES:  # the usual widths get loops of their own, with no branch in them
        return _viterbi(mask, n_tokens, per_edge, 2 * LANES, scratch, work)
    if width == 3 * LANES:
        return _viterbi(mask, n_tokens, per_edge, 3 * LANES, scratch, work)
    return _viterbi(mask, n_tokens, per_edge, width, scratch, work)


@inline
def _viterbi(
    mask: TransitionMask, n_tokens: int, per_edge: bool, width: int, scratch: Any, work: Workspace
) -> float:
    n_labels, scores, labels = mask.n_labels, work.scores.data, work.labels.data
    at = offsets_of(n_tokens, n_labels, per_edge)
    # Rows are padded to whole vectors. The extra lanes hold rubbish, which no real lane follows.
    pairs = span(scratch, 0, width * width)
    forward = span(scratch, width * width, n_tokens * width)

    begin_paths(mask, scores, at, forward)
    pulse, cost = pulse_of(work), cost_of_step(n_labels)
    for token in range(1, n_tokens):
        spend(pulse, cost)
        if token == 1 or at.stride:
            mask_pairs(scores, edge_into(at, token), mask, pairs)
        before = span(forward, (token - 1) * width, n_labels)
        advance(before, pairs, scores, token * n_labels, span(forward, token * width, width))

    label, best = best_ending(mask, scores, at, span(forward, (n_tokens - 1) * width, width))
    labels[n_tokens - 1] = label

    # No back-pointers: finding one source a token on the way back is cheaper than noting one for
    # every label on the way out. It is the source whose sum repeats the forward score exactly.
    for token in range(n_tokens - 1, 0, -1):
        if at.stride:
            mask_pairs(scores, edge_into(at, token), mask, pairs)
        before = span(forward, (token - 1) * width, width)
        own, reached = (
            scores[unsigned(token * n_labels + label)],
            forward[unsigned(token * width + label)],
        )
        label = labels[unsigned(token - 1)] = _source_of(
            before, pairs, label, own, reached, n_labels
        )
    return best


@inline
def _source_of(
    before: Any, pairs: Any, label: int, own: float, reached: float, n_labels: int
) -> Any:
    """Try up to 64 sources with no branch, as one that ends the search cannot be predicted."""
    width = len(before)
    for first in range(0, width, _BITS):
        bits = unsigned(0)
        for at in range(first, min(first + _BITS, width), LANES):
            sums = simd.load_stored(before, at) + simd.load_every(pairs, at * width + label, width)
            sums += splat_for(pairs, own)
            bits |= simd.bits_reaching(sums, splat_for(pairs, reached)) << unsigned(at - first)
        if bits:
            return min(first + simd.lowest_bit(bits), n_labels - 1)
    return n_labels - 1  # the scores are not numbers

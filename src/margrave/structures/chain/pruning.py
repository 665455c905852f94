"""Viterbi's algorithm from only the labels that are near the best on each token; still exact.

The other labels count as if they all reached the cut-off and had the best pair scores, so every
forward score is an upper bound. If the way back finds a real source for each score, the path
reaches its bound and is the best. The cut-off lies the range of the pair scores below the best, so
that fails only where transitions are forbidden; the caller must then decode without pruning.
"""

import math
import sys
from typing import Any

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize, simd
from margrave._jit.arrays import Float64s, Int64s, signed, unsigned
from margrave.structures.chain.mask import TransitionMask, best_ending, extend_paths
from margrave.structures.chain.offsets import cost_of_step, offsets_of

FEWEST_LABELS = 33  # with fewer, mispredicted branches cost as much as pruning saves
_BITS = 64
_LOWEST = -sys.float_info.max
_scratch = scratch_for(__name__, Scratch)


@helper
def pruned_viterbi(mask: TransitionMask, n_tokens: int, work: Workspace) -> bool:
    """Fill ``work.labels``, where all edges share their parts; say whether they are the best."""
    n, width, scores = mask.n_labels, simd.padded(mask.n_labels), work.scores.data
    parts, n_words = offsets_of(n_tokens, n, False), (n + _BITS - 1) // _BITS
    floats = resize(_scratch(work).floats, (n + 1 + n_tokens) * width)
    kept = resize(_scratch(work).ints, n_tokens * n_words)
    pairs = simd.span(floats, 0, (n + 1) * width)
    forward = simd.span(floats, len(pairs), n_tokens * width)
    beam = _load_pairs(mask, scores, parts.transitions, pairs)

    best = simd.splat(-math.inf)
    for at in range(0, width, simd.LANES):
        lanes = simd.load_some(scores, at, n - at, -math.inf)
        lanes += simd.load_some(scores, parts.first + at, n - at, 0.0)
        simd.store(forward, at, lanes + simd.load(mask.first, at))
        best = simd.maximum(simd.load(forward, at), best)
    pulse, cost = pulse_of(work), cost_of_step(n) // 2
    spend(pulse, 8 * cost)
    for token in range(1, n_tokens):
        spend(pulse, cost)
        before = simd.span(forward, (token - 1) * width, width)
        sources = simd.span(kept, token * n_words, n_words)
        cut_off = max(simd.largest(best) - beam, _LOWEST)
        _keep(before, cut_off, sources)
        best = simd.splat(-math.inf)
        for at in range(0, width, 4 * simd.LANES):
            to = at
            for reached in _reach(before, sources, cut_off, pairs, at):
                if to < width:
                    lanes = reached + simd.load_some(scores, token * n + to, n - to, -math.inf)
                    simd.store(forward, token * width + to, lanes)
                    best, to = simd.maximum(lanes, best), to + simd.LANES

    label, top = best_ending(mask, scores, parts, simd.span(forward, (n_tokens - 1) * width, width))
    for token in range(n_tokens - 1, -1, -1):
        if label < 0 or top == -math.inf:
            return False
        work.labels.data[token] = label
        if token:
            before = simd.span(forward, (token - 1) * width, width)
            sources = simd.span(kept, token * n_words, n_words)
            own, wanted = scores[token * n + label], forward[token * width + label]
            label = _source_of(before, sources, pairs, label, own, wanted)
    return True


@inline
def _load_pairs(mask: TransitionMask, scores: Float64s, first: int, pairs: Float64s) -> float:
    """Write the pair scores, and then a row of the best into each label; return their range."""
    n, width, never = mask.n_labels, simd.padded(mask.n_labels), simd.splat(-math.inf)
    highest = negated_lowest = never
    for at in range(0, width, simd.LANES):
        best = never
        for source in range(n):
            lanes = simd.load_some(scores, first + source * n + at, n - at, -math.inf)
            lanes += simd.load(mask.pairs, source * n + at)
            simd.store(pairs, source * width + at, lanes)
            best = simd.maximum(lanes, best)
            negated = simd.where_above(lanes, never, lanes * simd.splat(-1.0), never)
            negated_lowest = simd.maximum(negated, negated_lowest)
        simd.store(pairs, n * width + at, best)
        highest = simd.maximum(best, highest)
    return max(simd.largest(highest) + simd.largest(negated_lowest), 0.0)


@inline
def _keep(before: Float64s, cut_off: float, sources: Int64s) -> None:
    """Set a bit for each label that reaches the cut-off."""
    for word in range(len(sources)):
        bits = unsigned(0)
        for at in range(0, min(_BITS, len(before) - word * _BITS), simd.LANES):
            lanes = simd.load(before, word * _BITS + at)
            bits |= simd.bits_reaching(lanes, simd.splat(cut_off)) << unsigned(at)
        sources[word] = signed(bits)


@inline
def _reach(before: Float64s, sources: Int64s, cut_off: float, pairs: Float64s, at: int) -> Any:
    """Return four vectors of bounds on the best path into each label from ``at`` on."""
    width, never = len(before), simd.splat(-math.inf)
    left, best = width - at, (never, never, never, never)
    best = extend_paths(best, cut_off, pairs, len(pairs) - width + at, left)  # all pruned labels
    for word in range(len(sources)):
        bits = unsigned(sources[word])
        while bits:
            source, bits = word * _BITS + simd.lowest_bit(bits), bits & bits - unsigned(1)
            best = extend_paths(best, before[unsigned(source)], pairs, source * width + at, left)
    return best


@inline
def _source_of(
    before: Float64s, sources: Int64s, pairs: Float64s, label: int, own: float, wanted: float
) -> int:
    for word in range(len(sources)):
        bits = unsigned(sources[word])
        while bits:
            source, bits = word * _BITS + simd.lowest_bit(bits), bits & bits - unsigned(1)
            pair = pairs[unsigned(source * len(before) + label)]
            if before[unsigned(source)] + pair + own == wanted:
                return source  # type: ignore[no-any-return]
    return -1

"""Viterbi's algorithm for up to twelve labels, which fit in a vector and a half.

So few leave the CPU waiting on each token, and it can note back-pointers meanwhile.
"""

from typing import Any

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, helper, inline, resize, simd
from margrave._jit.arrays import unsigned
from margrave._jit.objects import word_at
from margrave._jit.simd import HALF, LANES, half, load, span, splat, store
from margrave.structures.chain.mask import TransitionMask, begin_paths, best_ending, mask_pairs
from margrave.structures.chain.offsets import cost_of_step, edge_into, offsets_of

MOST_LABELS = LANES + HALF
_ZERO = 2.0**52  # a whole number that is added to it is its lowest bits, which are quick to read
_scratch = scratch_for(__name__, Floats)


@helper
def narrow_viterbi(mask: TransitionMask, n_tokens: int, per_edge: bool, work: Workspace) -> None:
    """Fill ``work.labels``, for at least one token."""
    n_labels, scores, labels = mask.n_labels, work.scores.data, work.labels.data
    at, width = offsets_of(n_tokens, n_labels, per_edge), simd.padded(n_labels)
    scratch = resize(_scratch(work), (width + 1 + n_tokens) * width)
    pairs, forward = span(scratch, 0, width * width), span(scratch, width * width, width)
    sources = span(scratch, width * width + width, n_tokens * width)

    begin_paths(mask, scores, at, forward)
    pulse, cost = pulse_of(work), cost_of_step(n_labels)
    for token in range(1, n_tokens):
        spend(pulse, cost)
        if token == 1 or at.stride:
            mask_pairs(scores, edge_into(at, token), mask, pairs)
        number = splat(_ZERO)
        low, high = (splat(-np.inf), number), (half(splat(-np.inf)), half(number))
        for source in range(n_labels):
            path = splat(forward[source])
            low = _better(low, path + load(pairs, source * width), number)
            if width > LANES:
                paths = half(path) + half(load(pairs, source * width + LANES))
                high = _better(high, paths, half(number))
            number += splat(1.0)
        store(forward, 0, low[0] + load(scores, token * n_labels))
        store(sources, token * width, low[1])
        if width > LANES:
            store(forward, LANES, high[0] + half(load(scores, token * n_labels + LANES)))
            store(sources, token * width + LANES, high[1])

    label, _ = best_ending(mask, scores, at, forward)
    for token in range(n_tokens - 1, 0, -1):
        labels[unsigned(token)] = label
        label = word_at(span(sources, token * width, width), label) & 0xFFFFFFFF
    labels[0] = label


@inline
def _better(best: Any, paths: Any, source: Any) -> Any:
    """Update the best paths and their sources; of equals, the earlier stays."""
    return simd.maximum(paths, best[0]), simd.where_above(paths, best[0], source, best[1])

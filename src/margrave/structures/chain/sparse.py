"""Viterbi's algorithm for hundreds of labels, few of whose pairs score above 0; still exact.

Training raises only the pairs that occur, so those are listed. On each token the few best labels
pass on their whole rows, and the others their lists. For the rest, the best of those others counts
as reaching every label at no cost, so each forward score is an upper bound. If the way back finds a
real source for each score, the path reaches its bound and is the best. If not, more labels pass on
whole rows, and in the end all do.
"""

import math
from typing import Any

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, Ids, Record, fresh, helper, inline, resize, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, load, load_some, maximum, span, splat, store
from margrave.structures.chain.mask import TransitionMask, best_ending
from margrave.structures.chain.offsets import offsets_of

FEWEST_LABELS = 128
_FIRST_WHOLE, _GROWTH = 3, 4  # of the number of whole rows
_BITS = 64
_SPARSE = 8  # pairs for each that may be listed


class _Lists(Record):
    indptr: Ids = fresh(Ids)  # of each source's pairs
    targets: Ids = fresh(Ids)
    scores: Floats = fresh(Floats)
    highest: Floats = fresh(Floats)  # of each list; infinite if it has a pair of a narrow target
    rivals: Floats = fresh(Floats)  # a token's forward scores, less those that passed on whole rows
    forward: Floats = fresh(Floats)  # tokens × labels, padded with minus infinity


_lists = scratch_for(__name__, _Lists)


@helper
def sparse_viterbi(mask: TransitionMask, n_tokens: int, work: Workspace) -> bool:
    """Fill ``work.labels``, where all edges share their parts, if few pairs are above 0."""
    n, lists, n_whole = mask.n_labels, _lists(work), _FIRST_WHOLE
    pairs = span(work.scores.data, offsets_of(n_tokens, n, False).transitions, n * n + LANES)
    spend(pulse_of(work), n * n // 4)
    if not _list_pairs(lists, mask, pairs):
        return False
    while n_whole < _GROWTH * n:
        _go_forward(lists, mask, pairs, n_tokens, n_whole, work)
        if _go_back(lists, mask, pairs, n_tokens, work):
            return True
        n_whole *= _GROWTH
    return False


@helper
def _list_pairs(lists: _Lists, mask: TransitionMask, pairs: Float64s) -> bool:
    """List the pairs above their target's floor."""
    n, floors, size = mask.n_labels, mask.floors, 0
    indptr, highest = resize(lists.indptr, n + 1), resize(lists.highest, n)
    for source in range(n):
        indptr[source], row, top = size, span(pairs, source * n, n), -math.inf
        targets, scores = resize(lists.targets, size + n), resize(lists.scores, size + n)
        for first in range(0, n, _BITS):
            bits = _bits_above(mask, pairs, source * n, first, min(_BITS, n - first))
            while bits:
                target, bits = unsigned(first + simd.lowest_bit(bits)), bits & bits - unsigned(1)
                targets[unsigned(size)], scores[unsigned(size)] = target, row[target]
                size, top = size + 1, max(top, row[target] - floors[target])
        highest[source] = top
        if _SPARSE * size > n * n:
            return False
    indptr[n] = lists.targets.size = size
    return True


@inline
def _bits_above(mask: TransitionMask, pairs: Float64s, row: int, first: int, count: int) -> Any:
    others = unsigned(0)
    for at in range(0, count, LANES):
        floors = load(mask.floors, first + at)
        others |= simd.bits_reaching(floors, _masked(mask, pairs, row + first + at)) << unsigned(at)
    return ~others & ~unsigned(0) >> unsigned(_BITS - count)


@inline
def _masked(mask: TransitionMask, pairs: Float64s, at: int) -> Any:
    return load(pairs, at) if mask.is_free else load(pairs, at) + load(mask.pairs, at)


@helper
def _go_forward(
    lists: _Lists,
    mask: TransitionMask,
    pairs: Float64s,
    n_tokens: int,
    n_whole: int,
    work: Workspace,
) -> None:
    n, width, scores = mask.n_labels, simd.padded(mask.n_labels), work.scores.data
    forward, first = resize(lists.forward, n_tokens * width), offsets_of(n_tokens, n, False).first
    for token in range(n_tokens):
        after = span(forward, token * width, width)
        if token:
            spend(pulse_of(work), n * n_whole + lists.targets.size)
            _reach(lists, mask, pairs, span(forward, (token - 1) * width, width), n_whole, after)
        for at in range(0, width, LANES):
            own = load(scores, token * n + at)
            lanes = (
                own + load(after, at)
                if token
                else own + load(scores, first + at) + load(mask.first, at)
            )
            store(after, at, lanes)
        after[n:] = -math.inf


@helper
def _reach(
    lists: _Lists,
    mask: TransitionMask,
    pairs: Float64s,
    before: Float64s,
    n_whole: int,
    after: Float64s,
) -> None:
    """Bound the best path into each label."""
    n, rivals = mask.n_labels, span(resize(lists.rivals, len(before)), 0, len(before))
    for at in range(0, len(before), LANES):
        store(rivals, at, load(before, at))
        store(after, at, splat(-math.inf))
    source, best = _best_of(rivals)
    while n_whole and best > -math.inf:
        for at in range(0, n, LANES):
            reached = splat(best) + _masked(mask, pairs, source * n + at)
            store(after, at, maximum(reached, load(after, at)))
        rivals[source], n_whole = -math.inf, n_whole - 1
        source, best = _best_of(rivals)
    for at in range(0, n, LANES):
        store(after, at, maximum(splat(best) + load(mask.floors, at), load(after, at)))
    indptr, targets, scores = lists.indptr.data, lists.targets.data, lists.scores.data
    for at in range(0, n, LANES):
        reach = load(rivals, at) + load_some(lists.highest.data, at, n - at, -math.inf)
        bits = simd.bits_reaching(reach, splat(best)) if best > -math.inf else unsigned(0)
        while bits:
            source, bits = at + simd.lowest_bit(bits), bits & bits - unsigned(1)
            for k in range(unsigned(indptr[source]), unsigned(indptr[source + 1])):
                target = unsigned(targets[k])
                after[target] = max(after[target], rivals[source] + scores[k])


@inline
def _best_of(scores: Float64s) -> tuple[int, float]:
    lanes = splat(-math.inf)
    for at in range(0, len(scores), LANES):
        lanes = maximum(load(scores, at), lanes)
    best = simd.largest(lanes)
    for at in range(0, len(scores), LANES):
        bits = simd.bits_reaching(load(scores, at), splat(best))
        if bits:
            return at + simd.lowest_bit(bits), best
    return 0, -math.inf


@helper
def _go_back(
    lists: _Lists, mask: TransitionMask, pairs: Float64s, n_tokens: int, work: Workspace
) -> bool:
    n, width, scores = mask.n_labels, simd.padded(mask.n_labels), work.scores.data
    forward, at = lists.forward.data, offsets_of(n_tokens, n, False)
    label, top = best_ending(mask, scores, at, span(forward, (n_tokens - 1) * width, width))
    label = label if top > -math.inf else -1
    for token in range(n_tokens - 1, 0, -1):
        if label < 0:
            return False
        target, work.labels.data[token], label = label, label, -1
        before, own = span(forward, (token - 1) * width, n), scores[token * n + target]
        for source in range(n):
            pair = unsigned(source * n + target)
            is_reached = before[source] + pairs[pair] + own == forward[token * width + target]
            if is_reached and mask.pairs[pair] == 0:
                label = source
                break
    work.labels.data[0] = label
    return label >= 0

"""The transitions that a chain allows, and the Viterbi step that its decoders share."""

from typing import Any

import numpy as np

from margrave._jit import Record, inline
from margrave._jit.arrays import Float64s
from margrave._jit.simd import (
    LANES,
    choose,
    load,
    load_for,
    load_stored,
    maximum,
    padded,
    span,
    splat_for,
    store,
)
from margrave.structures.chain.offsets import Offsets

_NARROW = 16  # labels for each that may lead to one


class TransitionMask(Record):
    """What is added to a path for its first label, each label pair and its last label.

    Minus infinity forbids one. Each array has a spare vector at its end.
    """

    n_labels: int
    first: Float64s
    pairs: Float64s
    last: Float64s
    is_free: bool  # all pairs are allowed
    floors: Float64s  # minus infinity for a *narrow* label, which few may lead to; else 0

    @classmethod
    def allowing(cls, first: np.ndarray, pairs: np.ndarray, last: np.ndarray) -> "TransitionMask":
        def penalties(allowed: np.ndarray) -> Float64s:
            own = np.zeros(allowed.size + LANES)  # which takes no memory until it is written
            own[: allowed.size][~allowed.ravel()] = -np.inf
            return own

        return cls(
            n_labels=len(first),
            first=penalties(first),
            pairs=penalties(pairs),
            last=penalties(last),
            is_free=bool(pairs.all()),
            floors=penalties(_NARROW * pairs.sum(axis=0) > len(first)),
        )

    @classmethod
    def free(cls, n_labels: int) -> "TransitionMask":
        anywhere = np.ones(n_labels, bool)
        return cls.allowing(anywhere, np.ones((n_labels, n_labels), bool), anywhere)


@inline
def begin_paths(mask: TransitionMask, scores: Float64s, at: Offsets, forward: Any) -> None:
    """Write the first token's forward scores."""
    for to in range(0, mask.n_labels, LANES):
        store(forward, to, load(scores, to) + load(scores, at.first + to) + load(mask.first, to))


@inline
def best_ending(
    mask: TransitionMask, scores: Float64s, at: Offsets, final: Any
) -> tuple[int, float]:
    """Return the best last label and its path's score, given the last token's forward scores."""
    label, best, endings = 0, -np.inf, span(scores, at.last, mask.n_labels)
    for last in range(len(endings)):
        score = final[last] + endings[last] + mask.last[last]
        label, best = choose(score > best, last, label), score if score > best else best
    return label, best


# These work in the precision of ``pairs``.


@inline
def mask_pairs(scores: Float64s, at: int, mask: TransitionMask, pairs: Any) -> None:
    n_labels, penalties = mask.n_labels, mask.pairs
    for source in range(n_labels):
        for to in range(0, n_labels, LANES):
            pair = source * n_labels + to
            masked = load(scores, at + pair) + load(penalties, pair)
            store(pairs, source * padded(n_labels) + to, masked)


@inline
def advance(before: Any, pairs: Any, scores: Float64s, at: int, after: Any) -> None:
    """Extend the best paths by one token, four vectors of target labels at a time."""
    width, never = len(after), splat_for(pairs, -np.inf)
    for to in range(0, width, 4 * LANES):
        left, best = width - to, (never, never, never, never)
        for source in range(len(before)):
            best = extend_paths(best, before[source], pairs, source * width + to, left)
        a, b, c, d = best
        store(after, to, a + load_for(pairs, scores, at + to))
        if left > LANES:
            store(after, to + LANES, b + load_for(pairs, scores, at + to + LANES))
        if left > 2 * LANES:
            store(after, to + 2 * LANES, c + load_for(pairs, scores, at + to + 2 * LANES))
        if left > 3 * LANES:
            store(after, to + 3 * LANES, d + load_for(pairs, scores, at + to + 3 * LANES))


@inline
def extend_paths(best: Any, score: float, pairs: Any, row: int, left: int) -> Any:
    """Raise four vectors to a score plus a row of pairs, of which ``left`` lanes remain."""
    (a, b, c, d), path = best, splat_for(pairs, score)
    a = maximum(path + load_stored(pairs, row), a)
    if left > LANES:
        b = maximum(path + load_stored(pairs, row + LANES), b)
    if left > 2 * LANES:
        c = maximum(path + load_stored(pairs, row + 2 * LANES), c)
    if left > 3 * LANES:
        d = maximum(path + load_stored(pairs, row + 3 * LANES), d)
    return a, b, c, d

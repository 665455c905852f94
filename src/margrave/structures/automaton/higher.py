"""The parts that a chain may have besides labels and their pairs, and where they lie.

With C contexts, L labels, K kinds of segment and a ``max_segment`` of D, these follow the blocks
of a `Chain`:

- C × L *triples*: a label after its context, which is the two labels before it;
- (D + 1) × K *lengths* of segments, where the last row is for all that are longer than D;
- for each token, K *openings* and K *closings*: a segment begins or ends there;
- for each token, D × K *spans*: a segment of each length ends there.
"""

from typing import Any, NamedTuple

import numpy as np

from margrave._core.blocks import Block, Blocks
from margrave._jit import EMPTY, Record, inline
from margrave._jit.arrays import Bytes, Int32s, Int64s
from margrave.structures.chain.offsets import Offsets, offsets_of

TRIPLES, LENGTHS, SPANS = "triples", "lengths", "spans"
OPENINGS, CLOSINGS = "openings", "closings"


class HigherOrder(Record):
    """By default, it adds no parts."""

    contexts: Int32s = EMPTY  # of each pair of labels, from × to. Context k < L is label k alone
    n_contexts: int = 0
    max_segment: int = 0
    kinds: Int32s = EMPTY  # of each label's segments, or -1 if it is in none
    n_kinds: int = 0
    joined: Bytes = EMPTY  # from × to: the two lie in one segment
    has_openings: bool = False
    has_closings: bool = False
    has_spans: bool = False

    def with_contexts(self, is_known: Any) -> "HigherOrder":
        """Give a context of its own to each of these pairs. Any other has its second label's."""
        n = len(is_known)
        contexts = np.tile(np.arange(n), (n, 1))
        contexts[is_known] = n + np.arange(is_known.sum())
        return self.but(contexts=contexts.ravel(), n_contexts=n + int(is_known.sum()))

    def blocks(self, starts: Int64s, n_labels: int) -> Blocks:
        n_kinds, longest = self.n_kinds, self.max_segment
        every = [
            (self.n_contexts, TRIPLES, Block((self.n_contexts, n_labels))),
            (longest, LENGTHS, Block((longest + 1, n_kinds))),
            (self.has_openings, OPENINGS, Block((n_kinds,), starts)),
            (self.has_closings, CLOSINGS, Block((n_kinds,), starts)),
            (self.has_spans, SPANS, Block((longest, n_kinds), starts)),
        ]
        return {name: block for is_present, name, block in every if is_present}


class Places(NamedTuple):
    """Where each block begins among one sequence's parts."""

    chain: Offsets
    triples: int
    lengths: int
    openings: int
    closings: int
    spans: int


@inline
def places_of(higher: HigherOrder, n_tokens: int, n_labels: int, per_edge: bool) -> Places:
    chain, on_tokens = offsets_of(n_tokens, n_labels, per_edge), n_tokens * higher.n_kinds
    triples = chain.transitions + (max(n_tokens - 1, 0) if per_edge else 1) * n_labels * n_labels
    lengths = triples + higher.n_contexts * n_labels
    openings = lengths + (higher.max_segment + 1) * higher.n_kinds
    closings = openings + on_tokens * higher.has_openings
    spans = closings + on_tokens * higher.has_closings
    return Places(chain, triples, lengths, openings, closings, spans)


@inline
def closing_parts(higher: HigherOrder, at: Places, token: int, segment: int, kind: int) -> Any:
    """Return the three parts of a segment that ends on a token, with -1 for any that it lacks.

    ``segment`` is its cell in the block of lengths.
    """
    n_kinds, n_cells = higher.n_kinds, higher.max_segment * higher.n_kinds
    closing = at.closings + token * n_kinds + kind if higher.has_closings else -1
    whole = at.spans + token * n_cells + segment if higher.has_spans and segment < n_cells else -1
    return at.lengths + segment, closing, whole

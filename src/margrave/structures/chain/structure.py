"""Linear chains, decoded by Viterbi's algorithm.

With T tokens and L labels, the parts are, in order: T × L labels on tokens, L first labels, L last
labels, and L × L label pairs (from × to), either once for all edges or once for each of the T − 1.
"""

from typing import Any

import numpy as np

from margrave._core.blocks import LABELS, Block, Blocks
from margrave._core.contract import Workspace
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import compiled, inline, resize, resize_parts
from margrave._jit.arrays import offsets
from margrave._jit.simd import LANES, span
from margrave.structures.chain import narrow, pruning, sparse
from margrave.structures.chain.counting import states_that_fit, viterbi_with_counters
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.narrow_sums import narrow_log_sum, narrow_sums
from margrave.structures.chain.offsets import edge_into, offsets_of
from margrave.structures.chain.sums import sum_over_chain
from margrave.structures.chain.viterbi import doubles_in, singles_in, viterbi
from margrave.structures.factors import Factors, FactorStructure, factors_in, resize_factors
from margrave.structures.graph.forest_sums import sum_over_forest

FIRST, LAST, TRANSITIONS = "first", "last", "transitions"
BLOCKS = (LABELS, FIRST, LAST, TRANSITIONS)
_MOST_ROUNDED, _LARGEST_ROUNDED = 200, 2.0**15  # tokens and scores, for rounding to be harmless
_scratch = scratch_for(__name__, Scratch)


class Chain(FactorStructure):
    mask: TransitionMask
    pairs_per_edge: bool = False

    def blocks(self) -> Blocks:
        n = self.mask.n_labels
        edges = offsets(np.maximum(np.diff(self.starts) - 1, 0)) if self.pairs_per_edge else None
        blocks = Block((n,), self.starts), Block((n,)), Block((n,)), Block((n, n), edges)
        return dict(zip(BLOCKS, blocks, strict=True))

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        n_tokens = self.starts[example + 1] - self.starts[example]
        resize(work.labels, n_tokens)
        n_labels = 0 if self.pairs_per_edge else self.mask.n_labels
        if n_tokens and self.mask.n_labels <= narrow.MOST_LABELS:
            self.decode_narrow(n_tokens, work)
        elif not (
            n_tokens == 0
            or (n_labels >= sparse.FEWEST_LABELS and self.decode_sparse(n_tokens, work))
            or (n_labels >= pruning.FEWEST_LABELS and self.decode_pruned(n_tokens, work))
            or (
                work.may_round and n_tokens <= _MOST_ROUNDED and self.decode_rounded(n_tokens, work)
            )
        ):
            self.decode_wide(n_tokens, work)
        self.encode(example, work)

    # These are methods, so that each is compiled only for those who need it.

    @compiled
    def decode_narrow(self, n_tokens: int, work: Workspace) -> None:
        narrow.narrow_viterbi(self.mask, n_tokens, self.pairs_per_edge, work)

    @compiled
    def decode_wide(self, n_tokens: int, work: Workspace) -> None:
        viterbi(self.mask, n_tokens, self.pairs_per_edge, doubles_in(work), work)

    @compiled
    def decode_rounded(self, n_tokens: int, work: Workspace) -> bool:
        """Say whether float32 would do. It does not if every path pays a huge penalty."""
        best = viterbi(self.mask, n_tokens, self.pairs_per_edge, singles_in(work), work)
        return abs(best) < _LARGEST_ROUNDED

    @compiled
    def decode_pruned(self, n_tokens: int, work: Workspace) -> bool:
        return pruning.pruned_viterbi(self.mask, n_tokens, work)

    @compiled
    def decode_sparse(self, n_tokens: int, work: Workspace) -> bool:
        return sparse.sparse_viterbi(self.mask, n_tokens, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        n_tokens, n_labels, labels = work.labels.size, self.mask.n_labels, work.labels.data
        ids, amounts = resize_parts(work.output, 2 * n_tokens + 1 if n_tokens else 0)
        if n_tokens == 0:
            return
        for token in range(n_tokens):
            ids[token] = token * n_labels + labels[token]
        at = offsets_of(n_tokens, n_labels, self.pairs_per_edge)
        ids[n_tokens], ids[n_tokens + 1] = at.first + labels[0], at.last + labels[n_tokens - 1]
        edges = span(ids, n_tokens + 2, n_tokens - 1)
        for edge in range(n_tokens - 1):
            edges[edge] = edge_into(at, edge + 1) + labels[edge] * n_labels + labels[edge + 1]
        amounts[: work.output.ids.size] = 1.0

    @compiled
    def describe(self, example: int, factors: Factors) -> None:
        n_tokens, n_labels = self.starts[example + 1] - self.starts[example], self.mask.n_labels
        has_ends, factors.is_symmetric = min(n_tokens, 1), False
        groups, sizes = resize(factors.groups, 5), resize(factors.sizes, n_tokens)
        groups[0], groups[1], groups[2] = 0, n_tokens, n_tokens + has_ends
        groups[3], groups[4] = n_tokens + 2 * has_ends, 2 * n_tokens + has_ends
        lefts, rights, parts = resize_factors(factors, groups[4])
        at = offsets_of(n_tokens, n_labels, self.pairs_per_edge)
        for token in range(n_tokens):
            sizes[token] = n_labels
            lefts[token], rights[token], parts[token] = token, -1, token * n_labels
        if has_ends:
            lefts[groups[1]], rights[groups[1]], parts[groups[1]] = 0, -1, at.first
            lefts[groups[2]], rights[groups[2]], parts[groups[2]] = n_tokens - 1, -1, at.last
        for token in range(1, n_tokens):
            edge = groups[3] + token - 1
            lefts[edge], rights[edge], parts[edge] = token - 1, token, edge_into(at, token)

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        mask, labels, n_tokens = self.mask, work.labels.data, work.labels.size
        total = mask.first[labels[0]] + mask.last[labels[n_tokens - 1]] if n_tokens else 0.0
        for edge in range(n_tokens - 1):
            total += mask.pairs[labels[edge] * mask.n_labels + labels[edge + 1]]
        return bool(total == 0)

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        return _sum_over(self, example, True, work)

    @compiled
    def marginalise_labels(self, example: int, work: Workspace) -> float:
        return _sum_over(self, example, False, work)

    @compiled
    def log_partition(self, example: int, work: Workspace) -> float:
        n_tokens = self.starts[example + 1] - self.starts[example]
        log_sum = (
            narrow_log_sum(self.mask, n_tokens, work) if _is_narrow(self, n_tokens) else np.nan
        )
        return self.marginalise_labels(example, work) if np.isnan(log_sum) else log_sum

    @compiled
    def sum_narrow(self, n_tokens: int, with_pairs: bool, work: Workspace) -> float:
        return narrow_sums(self.mask, n_tokens, with_pairs, work)

    @compiled
    def sum_wide(self, n_tokens: int, with_pairs: bool, work: Workspace) -> float:
        return sum_over_chain(self.mask, n_tokens, self.pairs_per_edge, with_pairs, work)

    @compiled
    def marginalise_in_logs(self, example: int, work: Workspace) -> float:
        """Do the same for any scores, many times more slowly."""
        factors, mask, n_parts = factors_in(work), self.mask, work.scores.size
        self.describe(example, factors)
        masked, n_tokens = resize(_scratch(work).floats, n_parts), factors.sizes.size
        copy(work.scores.data, masked, n_parts)
        for factor in range(n_tokens, factors.parts.size):
            kind, first = factor - n_tokens, factors.parts.data[factor]
            penalties = mask.first if kind == 0 else mask.last if kind == 1 else mask.pairs
            for column in range(len(penalties) - LANES):
                masked[first + column] += penalties[column]
        return sum_over_forest(span(masked, 0, n_parts), work)

    @compiled
    def most_states(self, example: int) -> int:
        return states_that_fit(self.starts[example + 1] - self.starts[example], self.mask.n_labels)

    @compiled
    def decode_counting(self, example: int, work: Workspace) -> None:
        self.describe(example, factors_in(work))
        resize(work.labels, self.starts[example + 1] - self.starts[example])
        if work.labels.size:
            viterbi_with_counters(self.mask, work)
        self.encode(example, work)

    def forbidden(self) -> dict[str, Any]:
        mask = self.mask
        return {FIRST: mask.first < 0, LAST: mask.last < 0, TRANSITIONS: mask.pairs < 0}


@inline
def _is_narrow(chain: Chain, n_tokens: int) -> bool:
    return n_tokens > 0 and chain.mask.n_labels <= narrow.MOST_LABELS and not chain.pairs_per_edge


@inline
def _sum_over(chain: Chain, example: int, with_pairs: bool, work: Workspace) -> float:
    n_tokens, log_sum = chain.starts[example + 1] - chain.starts[example], np.nan
    if _is_narrow(chain, n_tokens):
        log_sum = chain.sum_narrow(n_tokens, with_pairs, work)
    elif n_tokens:
        log_sum = chain.sum_wide(n_tokens, with_pairs, work)
    return chain.marginalise_in_logs(example, work) if np.isnan(log_sum) else log_sum


def kernels_for(n_labels: int) -> tuple[Any, Any]:
    """Return those that are likely to decode and to sum over so many labels, for `expect`."""
    if n_labels <= narrow.MOST_LABELS:
        return Chain.decode_narrow, Chain.sum_narrow
    return Chain.decode_wide, Chain.sum_wide

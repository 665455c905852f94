"""Chains of second order, semi-Markov chains, and chains that obey patterns, as one structure."""

import math
from typing import Any

import numpy as np

from margrave._core.blocks import Blocks
from margrave._core.contract import Workspace
from margrave._core.scratch import copy
from margrave._jit import append, compiled, inline, resize
from margrave._jit.simd import span
from margrave.formats.memory import require_memory
from margrave.structures.automaton.counting import states_that_fit, viterbi_with_counters
from margrave.structures.automaton.higher import HigherOrder, closing_parts, places_of
from margrave.structures.automaton.lattice import lattice_of
from margrave.structures.automaton.machines import ADVICE, DEAD
from margrave.structures.automaton.rings import LOG, PRODUCT
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.sums import load_factors, sum_over_states, tables_in
from margrave.structures.automaton.viterbi import viterbi
from margrave.structures.chain.structure import Chain
from margrave.structures.factors import Factors, FactorStructure

_BYTES_A_CELL = 16  # of tokens × states: a forward value to decode, and one to sum


class StateChain(FactorStructure):
    """A chain's parts and those of `HigherOrder`, over the labels that an automaton accepts.

    Rules see the plain chain's factors.
    """

    plain: Chain
    higher: HigherOrder
    automaton: Automaton

    @classmethod
    def over(cls, plain: Chain, higher: HigherOrder, automaton: Automaton) -> "StateChain":
        longest, size = int(np.diff(plain.starts).max(initial=0)), len(automaton.labels)
        purpose = f"a sequence of {longest:,} tokens, with {size:,} states for each,"
        require_memory(_BYTES_A_CELL * longest * size, purpose, f"split it, or {ADVICE}")
        return cls(
            starts=plain.starts,
            n_hidden=plain.n_hidden,
            plain=plain,
            higher=higher,
            automaton=automaton,
        )

    def blocks(self) -> Blocks:
        return self.plain.blocks() | self.higher.blocks(self.starts, self.automaton.n_labels)

    def forbidden(self) -> dict[str, Any]:
        return self.plain.forbidden()

    @compiled
    def describe(self, example: int, factors: Factors) -> None:
        self.plain.describe(example, factors)

    @compiled
    def is_pairwise(self) -> bool:
        return False

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        n_tokens = _clear_labels(self, example, work)
        if n_tokens:
            viterbi(lattice_of(self, n_tokens, work.scores.data, work), work)
        self.encode(example, work)

    @compiled
    def most_states(self, example: int) -> int:
        n_tokens = self.starts[example + 1] - self.starts[example]
        return states_that_fit(n_tokens, len(self.automaton.labels))

    @compiled
    def decode_counting(self, example: int, work: Workspace) -> None:
        n_tokens = _clear_labels(self, example, work)
        if n_tokens:
            viterbi_with_counters(lattice_of(self, n_tokens, work.scores.data, work), work)
        self.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        self.plain.encode(example, work)
        higher, n = self.higher, self.automaton.n_labels
        labels = span(work.labels.data, 0, work.labels.size)
        at = places_of(higher, len(labels), n, self.plain.pairs_per_edge)
        for token in range(1, len(labels) if higher.n_contexts else 0):
            last = labels[token - 1]
            context = higher.contexts[labels[token - 2] * n + last] if token > 1 else last
            _add_part(at.triples + context * n + labels[token], work)
        first = 0
        for token in range(len(labels) if higher.max_segment else 0):
            if token + 1 < len(labels) and higher.joined[labels[token] * n + labels[token + 1]]:
                continue
            kind = higher.kinds[labels[token]]
            if kind >= 0:
                segment = min(token - first, higher.max_segment) * higher.n_kinds + kind
                for part in closing_parts(higher, at, token, segment, kind):
                    _add_part(part, work)
                if higher.has_openings:
                    _add_part(at.openings + first * higher.n_kinds + kind, work)
            first = token + 1

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        automaton, labels = self.automaton, span(work.labels.data, 0, work.labels.size)
        if not len(labels):
            return True
        state = automaton.begins[labels[0]]
        for label in labels[1:]:
            if state != DEAD:
                state = automaton.moves[state * automaton.n_labels + label]
        return bool(state != DEAD and automaton.accepts[state])

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        return _sum_over(self, example, False, work)

    @compiled
    def marginalise_for_runs(self, example: int, work: Workspace) -> float:
        """Do the same, and leave in ``work`` what `runs.share_of_run` needs."""
        return _sum_over(self, example, True, work)

    # These are methods, so that each is compiled only for those who need it.

    @compiled
    def sum_products(self, n_tokens: int, keeps_backward: bool, work: Workspace) -> float:
        if not load_factors(work):
            return math.nan
        lattice = lattice_of(self, n_tokens, tables_in(work).values.data, work)
        return sum_over_states(PRODUCT, lattice, keeps_backward, work)

    @compiled
    def sum_logs(self, n_tokens: int, keeps_backward: bool, work: Workspace) -> float:
        values = resize(tables_in(work).values, work.scores.size)
        copy(work.scores.data, values, work.scores.size)  # which `share_of_run` reads later
        lattice = lattice_of(self, n_tokens, values, work)
        return sum_over_states(LOG, lattice, keeps_backward, work)


@inline
def _clear_labels(chain: StateChain, example: int, work: Workspace) -> int:
    """Return the number of tokens to decode: none if no label is legal anywhere."""
    n_tokens: int = chain.starts[example + 1] - chain.starts[example]
    resize(work.labels, n_tokens)[:n_tokens] = 0
    return n_tokens if len(chain.automaton.labels) else 0


@inline
def _sum_over(chain: StateChain, example: int, keeps_backward: bool, work: Workspace) -> float:
    n_tokens = chain.starts[example + 1] - chain.starts[example]
    log_sum = chain.sum_products(n_tokens, keeps_backward, work)
    return chain.sum_logs(n_tokens, keeps_backward, work) if math.isnan(log_sum) else log_sum


@inline
def _add_part(part: int, work: Workspace) -> None:
    if part >= 0:
        append(work.output.ids, part)
        append(work.output.amounts, 1.0)

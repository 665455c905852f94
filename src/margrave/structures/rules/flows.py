"""A chain of states in an integer program: one unit of flow through its automaton.

The automaton is deterministic, so the flow is whole wherever the labels are.
"""

from typing import Any

import numpy as np

from margrave._core.blocks import first_parts
from margrave.structures.automaton.higher import CLOSINGS, LENGTHS, OPENINGS, SPANS, TRIPLES
from margrave.structures.automaton.machines import DEAD
from margrave.structures.automaton.structure import StateChain
from margrave.structures.rules.program import Program, Sum


def add_flow(program: Program, chain: StateChain, example: int) -> None:
    """Tie a program's labels to the chain's states, and list the parts that those add."""
    automaton, n_tokens = chain.automaton, len(program.labels)
    if not n_tokens:
        return
    size, n = len(automaton.labels), automaton.n_labels
    sources, labels = np.divmod(moves := np.flatnonzero(automaton.moves != DEAD), n)
    nodes = program.new(n_tokens * size).reshape(n_tokens, size)
    arcs = program.new((n_tokens - 1) * len(moves)).reshape(n_tokens - 1, len(moves))
    program.require_sums(nodes, automaton.labels, np.array(program.labels))
    program.require_sums(arcs, sources, nodes[:-1])
    program.require_sums(arcs, automaton.moves[moves], nodes[1:])
    program.require(Sum(nodes[0], ~np.isin(np.arange(size), automaton.begins)), 0, 0)
    program.require(Sum(nodes[-1], automaton.accepts == 0), 0, 0)

    higher, tokens = chain.higher, np.arange(n_tokens)[:, None]
    firsts = first_parts(chain.blocks(), np.array([example]))

    def add(block: str, variables: Any, places: Any, is_kept: Any = True) -> None:
        if block in firsts:
            own, parts, kept = np.broadcast_arrays(variables, firsts[block] + places, is_kept)
            program.further.append((own[kept], parts[kept]))

    add(TRIPLES, arcs, automaton.contexts[sources] * n + labels)
    add(OPENINGS, nodes, tokens * higher.n_kinds + automaton.kinds, automaton.arrivals >= n)
    if not higher.max_segment:
        return
    closes = higher.joined[automaton.labels[sources] * n + labels] == 0
    n_spans = higher.max_segment * higher.n_kinds
    for variables, states, ends in (
        (arcs[:, closes], sources[closes], tokens[:-1]),
        (nodes[-1:], np.arange(size), tokens[-1:]),
    ):
        kinds, segments = automaton.kinds[states], automaton.segments[states]
        add(LENGTHS, variables, segments, kinds >= 0)
        add(CLOSINGS, variables, ends * higher.n_kinds + kinds, kinds >= 0)
        add(SPANS, variables, ends * n_spans + segments, (kinds >= 0) & (segments < n_spans))

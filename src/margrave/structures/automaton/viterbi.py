"""The best path through a chain of states."""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, inline, resize
from margrave._jit.arrays import Float64s, signed, unsigned
from margrave._jit.simd import span
from margrave.structures.automaton.lattice import Lattice, beginning, ending
from margrave.structures.automaton.rings import MAX
from margrave.structures.automaton.steps import advance, fill_closings
from margrave.structures.chain.offsets import edge_into

_forward = scratch_for(__name__, Floats)


@inline
def viterbi(lattice: Lattice, work: Workspace) -> None:
    """Fill ``work.labels``, for at least one token. If no path is possible, they may be any."""
    automaton, n_tokens, labels = lattice.automaton, lattice.n_tokens, work.labels.data
    size, pulse = len(automaton.labels), pulse_of(work)
    forward = resize(_forward(work), n_tokens * size)
    for state in range(size):
        forward[state] = beginning(MAX, lattice, state)
    for token in range(1, n_tokens):
        spend(pulse, lattice.cost)
        before = span(forward, (token - 1) * size, size)
        advance(MAX, lattice, token, before, span(forward, token * size, size))

    chosen, best = 0, -math.inf
    for state in range(size):
        score = forward[(n_tokens - 1) * size + state] + ending(MAX, lattice, state)
        if score > best:
            chosen, best = state, score
    for token in range(n_tokens - 1, 0, -1):
        labels[token] = automaton.labels[chosen]
        chosen = _source_of(lattice, token, chosen, span(forward, (token - 1) * size, size))
    labels[0] = automaton.labels[chosen]


@inline
def _source_of(lattice: Lattice, token: int, state: int, before: Float64s) -> int:
    """Finding one source a token is cheaper than noting one for every state."""
    automaton, size, chosen, best = lattice.automaton, len(before), 0, -math.inf
    n, contexts, segments = automaton.n_labels, automaton.contexts, automaton.segments
    pairs, label = edge_into(lattice.at.chain, token), automaton.labels[state]
    if lattice.higher.max_segment:
        fill_closings(MAX, lattice, token - 1)
    for k in range(automaton.exit_starts[state], automaton.exit_starts[state + 1]):
        cell, pair = automaton.exit_cells[k], lattice.values[pairs + automaton.exit_pairs[k]]
        outlets = span(automaton.exit_cells, k, 1)
        if cell >= 2 * size:
            junction = (cell - 2 * size) // automaton.n_lanes
            first, end = automaton.entry_starts[junction], automaton.entry_starts[junction + 1]
            outlets = span(automaton.entry_outlets, first, end - first)
        for outlet in outlets:
            source = unsigned(outlet - size if outlet >= size else outlet)
            score = before[source] + pair
            if outlet >= size:
                score += lattice.closings[unsigned(1 + segments[source])]
            if automaton.n_lanes > 1:
                score += lattice.values[unsigned(lattice.at.triples + contexts[source] * n + label)]
            if score > best:
                chosen, best = signed(source), score
    return chosen

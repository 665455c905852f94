"""Viterbi's algorithm on pairs of a chain's state and a state of `Counters`."""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import inline, resize
from margrave._jit.simd import span
from margrave.structures.automaton.lattice import Lattice, arriving, beginning, ending, leaving
from margrave.structures.automaton.machines import DEAD
from margrave.structures.automaton.rings import MAX
from margrave.structures.counters import counters_in, follow, link_ticks

_MOST_STATES = 1024
_MOST_CELLS = 2**23  # tokens × both kinds of state
_scratch = scratch_for(__name__, Scratch)


@inline
def states_that_fit(n_tokens: int, n_states: int) -> int:
    return min(_MOST_STATES, _MOST_CELLS // max(n_tokens * n_states, 1))


@inline
def viterbi_with_counters(lattice: Lattice, work: Workspace) -> None:
    """Fill ``work.labels``, for at least one token. Factors are numbered as a `Chain`'s are."""
    automaton, counters, n_tokens = lattice.automaton, counters_in(work), lattice.n_tokens
    n, size, n_ticks = automaton.n_labels, len(automaton.labels), counters.owners.size
    n_cells = counters.finals.size * size
    floats = resize(_scratch(work).floats, 2 * n_cells)
    before, after = span(floats, 0, n_cells), span(floats, n_cells, n_cells)
    ints = resize(_scratch(work).ints, n * n + n + 2 * n_ticks + n_tokens * n_cells)
    on_edge, on_token = span(ints, 0, n * n), span(ints, n * n, n)
    edge_links, token_links = (
        span(ints, n * n + n, n_ticks),
        span(ints, n * n + n + n_ticks, n_ticks),
    )
    sources = span(ints, n * n + n + 2 * n_ticks, n_tokens * n_cells)
    sources[:], after[:] = 0, -math.inf

    link_ticks(counters, n_tokens, on_edge, edge_links)
    link_ticks(counters, 0, on_token, token_links)
    for state in range(size):
        count, gain = follow(counters, 0, on_edge[automaton.labels[state]], edge_links)
        count, more = follow(counters, count, on_token[automaton.labels[state]], token_links)
        after[count * size + state] = beginning(MAX, lattice, state) + gain + more
    for token in range(1, n_tokens):
        spend(pulse_of(work), 4 * n_cells * n)
        before, after = after, before
        after[:] = -math.inf
        link_ticks(counters, n_tokens + 1 + token, on_edge, edge_links)
        link_ticks(counters, token, on_token, token_links)
        for cell in range(n_cells):
            counted, state = divmod(cell, size)
            for label in range(n if before[cell] > -math.inf else 0):
                target = automaton.moves[state * n + label]
                if target == DEAD:
                    continue
                tick = on_edge[automaton.labels[state] * n + label]
                count, gain = follow(counters, counted, tick, edge_links)
                count, more = follow(counters, count, on_token[label], token_links)
                score = before[cell] + leaving(MAX, lattice, token, state, label) + gain + more
                score += arriving(MAX, lattice, token, target)
                reached = count * size + target
                if score > after[reached]:
                    after[reached], sources[token * n_cells + reached] = score, cell

    link_ticks(counters, n_tokens + 1, on_token, token_links)
    chosen, best = 0, -math.inf
    for cell in range(n_cells):
        counted, state = divmod(cell, size)
        count, gain = follow(counters, counted, on_token[automaton.labels[state]], token_links)
        score = after[cell] + ending(MAX, lattice, state) + gain + counters.finals.data[count]
        if score > best:
            chosen, best = cell, score
    for token in range(n_tokens - 1, -1, -1):
        work.labels.data[token] = automaton.labels[chosen % size]
        chosen = sources[token * n_cells + chosen]

"""The Chu-Liu-Edmonds algorithm, in Tarjan's quadratic form for dense graphs.

A path of best incoming arcs grows until it meets the finished part of the tree, or closes a cycle.
A cycle is contracted into one of its own rows and columns. For a single root, an arc from the root
counts as worse than any other possible arc (Gabow and Tarjan 1984).
"""

import math
from typing import NamedTuple

from margrave._core.contract import Workspace
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span

_FRESH, _ON_PATH, _DONE = range(3)
_scratch = scratch_for(__name__, Scratch)


class _Graph(NamedTuple):
    """Each slot holds a node: at first a word, and later a contracted cycle."""

    scores: Float64s  # slots × slots, dependent × head; minus infinity from a slot that is gone
    arcs: Int64s  # the arc between words that each of those stands for, as such an index
    states: Int64s
    sources: Int64s  # the slot of each slot's best head
    nodes: Int64s  # in each slot
    entries: Int64s  # the best arc into each node
    cycles: Int64s  # the node that each node was contracted into


@helper
def best_arborescence(n_words: int, single_root: bool, work: Workspace) -> None:
    """Set ``work.labels`` to the heads of the best tree."""
    size = n_words + 1
    graph, n_nodes = _lay_out(size, work), size
    states, sources = graph.states, graph.sources
    for first in range(1, size):
        slot = first
        while states[slot] == _FRESH:
            states[slot], row = _ON_PATH, span(graph.scores, slot * size, size)
            source, best = 0, -math.inf if single_root else row[0]
            for head in range(1, size):
                if row[head] > best:
                    source, best = head, row[head]
            sources[slot] = source
            graph.entries[graph.nodes[slot]] = graph.arcs[slot * size + source]
            if states[source] == _ON_PATH:
                _contract(graph, source, n_nodes)
                n_nodes += 1
            slot = source
        slot = first
        while slot and states[slot] == _ON_PATH:
            states[slot], slot = _DONE, sources[slot]

    # Open the cycles from the last: an arc into a word replaces those into the nodes around it.
    for node in range(n_nodes - 1, 0, -1):
        if graph.entries[node] >= 0:
            inner, head = divmod(graph.entries[node], size)
            work.labels.data[inner - 1] = head
            while inner != node:
                graph.entries[inner], inner = -1, graph.cycles[inner]


@inline
def _lay_out(size: int, work: Workspace) -> _Graph:
    n_cells, scratch = size * size, _scratch(work)
    scores, ints = resize(scratch.floats, n_cells), resize(scratch.ints, n_cells + 7 * size)
    for cell in range(size, n_cells):
        scores[cell], ints[cell] = work.scores.data[cell - size], cell
    states, nodes = span(ints, n_cells, size), span(ints, n_cells + 2 * size, size)
    for slot in range(size):
        scores[slot * size + slot], states[slot], nodes[slot] = -math.inf, _FRESH, slot
    states[0] = _DONE
    entries = span(ints, n_cells + 3 * size, 2 * size)
    cycles = span(ints, n_cells + 5 * size, 2 * size)
    return _Graph(scores, ints, states, span(ints, n_cells + size, size), nodes, entries, cycles)


@helper
def _contract(graph: _Graph, kept: int, node: int) -> None:
    """Merge the cycle through a slot into that slot, where the path entered it."""
    scores, arcs, size = graph.scores, graph.arcs, len(graph.states)
    slot = kept
    while True:  # an arc into the cycle scores what it gains over the arc that it would replace
        row = span(scores, slot * size, size)
        replaced = row[graph.sources[slot]]
        for head in range(size):
            row[head] -= replaced
        graph.cycles[graph.nodes[slot]], slot = node, graph.sources[slot]
        if slot == kept:
            break
    slot = graph.sources[kept]
    while slot != kept:
        for other in range(size):
            for gone, stays in (
                (slot * size + other, kept * size + other),
                (other * size + slot, other * size + kept),
            ):
                if scores[gone] > scores[stays] and stays >= size:
                    scores[stays], arcs[stays] = scores[gone], arcs[gone]
        for other in range(size):
            scores[other * size + slot] = -math.inf
        graph.states[slot], slot = _DONE, graph.sources[slot]
    scores[kept * size + kept], graph.states[kept], graph.nodes[kept] = -math.inf, _FRESH, node

"""One step along a chain of states, in any semiring."""

from typing import TYPE_CHECKING, NamedTuple

from margrave._core.contract import Workspace
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Floats, inline, resize, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, span
from margrave.structures.automaton.higher import HigherOrder, Places, closing_parts, places_of
from margrave.structures.automaton.rings import LOG, MAX, one, plus, times, zero
from margrave.structures.automaton.states import Automaton
from margrave.structures.chain.offsets import edge_into

if TYPE_CHECKING:
    from margrave.structures.automaton.structure import StateChain

_room = scratch_for(__name__, Floats)


class Lattice(NamedTuple):
    """One sequence, and room for one step."""

    automaton: Automaton
    higher: HigherOrder
    n_tokens: int
    at: Places
    values: Float64s  # of the parts, in the semiring
    outlets: Float64s
    cells: Float64s
    cost: int  # of a step, in nanoseconds


@inline
def lattice_of(chain: "StateChain", n_tokens: int, values: Float64s, work: Workspace) -> Lattice:
    automaton = chain.automaton
    at = places_of(chain.higher, n_tokens, automaton.n_labels, chain.plain.pairs_per_edge)
    n_outlets = 2 * len(automaton.labels)
    n_cells = (len(automaton.entry_starts) - 1) * automaton.n_lanes
    room = resize(_room(work), n_cells + n_outlets)
    outlets, cells = span(room, n_cells, n_outlets), span(room, 0, n_cells)
    cost = 20 + n_outlets * (2 + automaton.n_lanes // LANES) + len(automaton.exit_cells)
    return Lattice(automaton, chain.higher, n_tokens, at, values, outlets, cells, cost)


@inline
def opening_part(lattice: Lattice, token: int, state: int) -> int:
    """Return the part of the segment that a state opens on a token, or -1."""
    higher = lattice.higher
    if higher.has_openings and 0 <= lattice.automaton.segments[state] < higher.n_kinds:
        kind = lattice.automaton.kinds[state]
        return lattice.at.openings + token * higher.n_kinds + kind  # type: ignore[no-any-return]
    return -1


@inline
def arriving(ring: int, lattice: Lattice, token: int, state: int) -> float:
    """Return the value of being in a state on a token."""
    automaton, values = lattice.automaton, lattice.values
    value = values[unsigned(token * automaton.n_labels + automaton.labels[state])]
    part = opening_part(lattice, token, state)
    return times(ring, value, values[part]) if part >= 0 else value


@inline
def closing(ring: int, lattice: Lattice, token: int, state: int) -> float:
    """Return the value of ending a state's segment on a token."""
    automaton, value = lattice.automaton, one(ring)
    if automaton.kinds[state] >= 0:
        segment, kind = automaton.segments[state], automaton.kinds[state]
        length, end, whole = closing_parts(lattice.higher, lattice.at, token, segment, kind)
        value = lattice.values[unsigned(length)]
        value = times(ring, value, lattice.values[end]) if end >= 0 else value
        value = times(ring, value, lattice.values[whole]) if whole >= 0 else value
    return value


@inline
def beginning(ring: int, lattice: Lattice, state: int) -> float:
    """Return the value of a first token in a state."""
    label = lattice.automaton.labels[state]
    if lattice.automaton.begins[label] != state:
        return zero(ring)
    first = lattice.values[lattice.at.chain.first + label]
    return times(ring, first, arriving(ring, lattice, 0, state))


@inline
def ending(ring: int, lattice: Lattice, state: int) -> float:
    """Return the value of ending the sequence in a state."""
    if not lattice.automaton.accepts[state]:
        return zero(ring)
    last = lattice.values[lattice.at.chain.last + lattice.automaton.labels[state]]
    return times(ring, last, closing(ring, lattice, lattice.n_tokens - 1, state))


@inline
def leaving(ring: int, lattice: Lattice, token: int, state: int, label: int) -> float:
    """Return the value of the edge from a state to a label on a token, but for `arriving`."""
    automaton, higher, values = lattice.automaton, lattice.higher, lattice.values
    pair = automaton.labels[state] * automaton.n_labels + label
    value: float = values[edge_into(lattice.at.chain, token) + pair]
    if higher.n_contexts:
        triple = lattice.at.triples + automaton.contexts[state] * automaton.n_labels + label
        value = times(ring, value, values[triple])
    if higher.max_segment and not higher.joined[pair]:
        value = times(ring, value, closing(ring, lattice, token - 1, state))
    return value


@inline
def fill_cells(ring: int, lattice: Lattice, token: int, before: Float64s) -> None:
    """Take the paths up to the token before this one as far as the junctions."""
    automaton, outlets, cells = lattice.automaton, lattice.outlets, lattice.cells
    copy(before, outlets, len(before))
    for state in range(len(before) if lattice.higher.max_segment else 0):
        closed = times(ring, before[state], closing(ring, lattice, token - 1, state))
        outlets[len(before) + state] = closed
    starts, sources, width = automaton.entry_starts, automaton.entry_outlets, automaton.n_lanes
    if width == 1:
        for junction in range(len(cells)):
            total = zero(ring)
            for entry in range(starts[junction], starts[junction + 1]):
                total = plus(ring, outlets[unsigned(sources[unsigned(entry)])], total)
            cells[junction] = total
        return
    n, contexts = automaton.n_labels, automaton.entry_contexts
    triples = span(lattice.values, lattice.at.triples, lattice.higher.n_contexts * n + LANES)
    cells[:] = zero(ring)
    for junction in range(len(starts) - 1):
        own = span(cells, junction * width, width)
        for entry in range(starts[junction], starts[junction + 1]):
            path, row = outlets[unsigned(sources[unsigned(entry)])], contexts[unsigned(entry)] * n
            _add_row(ring, path, triples, row, n, own)


@inline
def _add_row(ring: int, path: float, rows: Float64s, row: int, n: int, cells: Float64s) -> None:
    """Lanes past the last label take rubbish, which no exit reads."""
    if ring == LOG:
        for label in range(n):
            cells[label] = plus(ring, path + rows[row + label], cells[label])
        return
    lanes = simd.splat(path)
    for at in range(0, n, LANES):
        own, old = simd.load(rows, row + at), simd.load(cells, at)
        if ring == MAX:
            simd.store(cells, at, simd.maximum(lanes + own, old))
        else:
            simd.store(cells, at, simd.multiply_add(lanes, own, old))


@inline
def advance(ring: int, lattice: Lattice, token: int, before: Float64s, after: Float64s) -> None:
    """Extend all paths to a token."""
    fill_cells(ring, lattice, token, before)
    automaton, cells, n = lattice.automaton, lattice.cells, lattice.automaton.n_labels
    starts, sources, steps = automaton.exit_starts, automaton.exit_cells, automaton.exit_pairs
    pairs = span(lattice.values, edge_into(lattice.at.chain, token), n * n)
    for state in range(len(after)):
        total = zero(ring)
        for k in range(starts[state], starts[state + 1]):
            cell, pair = sources[unsigned(k)], steps[unsigned(k)]
            total = plus(ring, times(ring, cells[unsigned(cell)], pairs[unsigned(pair)]), total)
        after[state] = times(ring, total, arriving(ring, lattice, token, state))

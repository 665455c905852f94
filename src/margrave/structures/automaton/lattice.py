"""One sequence's states on each token, and the value of each way between them."""

from typing import TYPE_CHECKING, NamedTuple

from margrave._core.contract import Workspace
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, inline, resize
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, span
from margrave.structures.automaton.higher import HigherOrder, Places, closing_parts, places_of
from margrave.structures.automaton.rings import one, times, zero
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
    cells: Float64s  # the outlets, and then the junctions' own
    arrivals: Float64s
    closings: Float64s
    cost: int  # of a step, in nanoseconds


@inline
def lattice_of(chain: "StateChain", n_tokens: int, values: Float64s, work: Workspace) -> Lattice:
    automaton, higher = chain.automaton, chain.higher
    at = places_of(higher, n_tokens, automaton.n_labels, chain.plain.pairs_per_edge)
    n_cells = 2 * len(automaton.labels) + (len(automaton.entry_starts) - 1) * automaton.n_lanes
    n_arrivals, n_closings = 2 * automaton.n_labels, 1 + (higher.max_segment + 1) * higher.n_kinds
    room = resize(_room(work), n_cells + n_arrivals + n_closings)
    cells, arrivals = span(room, 0, n_cells), span(room, n_cells, n_arrivals)
    closings = span(room, n_cells + n_arrivals, n_closings)
    cost = 20 + len(automaton.labels) * (4 + automaton.n_lanes // LANES) + len(automaton.exit_cells)
    return Lattice(automaton, higher, n_tokens, at, values, cells, arrivals, closings, cost)


@inline
def arriving(ring: int, lattice: Lattice, token: int, state: int) -> float:
    """Return the value of being in a state on a token."""
    automaton, values = lattice.automaton, lattice.values
    value: float = values[unsigned(token * automaton.n_labels + automaton.labels[state])]
    if automaton.arrivals[state] >= automaton.n_labels:
        part = lattice.at.openings + token * lattice.higher.n_kinds + automaton.kinds[state]
        value = times(ring, value, values[part])
    return value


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

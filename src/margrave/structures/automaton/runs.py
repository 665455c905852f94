"""The probability of a run of labels, from the tables that summing over a chain of states left."""

from margrave._core.contract import Workspace
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, inline, kernel, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.simd import span
from margrave.structures.automaton.lattice import Lattice, arriving, lattice_of, leaving
from margrave.structures.automaton.machines import DEAD
from margrave.structures.automaton.rings import as_number, plus, times, zero
from margrave.structures.automaton.structure import StateChain
from margrave.structures.automaton.sums import Tables, tables_in

_room = scratch_for(__name__, Floats)


@kernel
def share_of_run(
    chain: StateChain, labels: Int32s, first: int, end: int, joined: Int64s, work: Workspace
) -> float:
    """Return the probability that these tokens have their labels, and are joined to no others.

    The labels are the user's, and ``joined`` marks pairs of them, from × to.
    """
    tables, size, n_hidden = tables_in(work), len(chain.automaton.labels), chain.n_hidden
    ring, n_labels = tables.ring, chain.automaton.n_labels // n_hidden
    values = tables.values.data
    lattice, room = lattice_of(chain, len(labels), values, work), resize(_room(work), 2 * size)
    before, after, last = span(room, 0, size), span(room, size, size), min(end, len(labels) - 1)
    for state in range(size):
        is_kept = first > 0 or chain.automaton.labels[state] // n_hidden == labels[0]
        value = tables.forward.data[max(first - 1, 0) * size + state]
        after[state] = value if is_kept else zero(ring)
    for token in range(max(first, 1), last + 1):
        before, after = after, before
        after[:] = zero(ring)
        for state in range(size):
            left = chain.automaton.labels[state] // n_hidden
            for right in range(n_labels if before[state] != zero(ring) else 0):
                is_cut = token in (first, end) and joined[left * n_labels + right] != 0
                if (token == end or right == labels[token]) and not is_cut:
                    for label in range(right * n_hidden, (right + 1) * n_hidden):
                        _extend(lattice, tables, token, state, label, before[state], after)
    total = zero(ring)
    for state in range(size):
        later = tables.backward.data[last * size + state]
        total = plus(ring, total, times(ring, after[state], later))
    return min(as_number(ring, total), 1.0)


@inline
def _extend(
    lattice: Lattice,
    tables: Tables,
    token: int,
    state: int,
    label: int,
    value: float,
    after: Float64s,
) -> None:
    ring, automaton = tables.ring, lattice.automaton
    target = automaton.moves[state * automaton.n_labels + label]
    if target != DEAD:
        value = times(ring, value, leaving(ring, lattice, token, state, label))
        value = times(ring, value, arriving(ring, lattice, token, target))
        after[target] = plus(ring, after[target], times(ring, value, tables.scales.data[token]))

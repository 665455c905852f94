"""One step along a chain of states, in any semiring."""

from typing import Any

from margrave._core.scratch import copy
from margrave._jit import inline, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, span
from margrave.structures.automaton.lattice import Lattice
from margrave.structures.automaton.rings import LOG, MAX, one, plus, times, zero
from margrave.structures.chain.offsets import edge_into


@inline
def fill_arrivals(ring: int, lattice: Lattice, token: int) -> None:
    """Set out the value of each label on a token, and then of each as it opens a segment."""
    higher, n, arrivals = lattice.higher, lattice.automaton.n_labels, lattice.arrivals
    copy(span(lattice.values, token * n, n), arrivals, n)
    openings, kinds = lattice.at.openings + token * higher.n_kinds, higher.kinds
    for label in range(n if higher.has_openings else 0):
        opening = lattice.values[unsigned(openings + max(kinds[label], 0))]
        arrivals[unsigned(n + label)] = times(ring, arrivals[label], opening)


@inline
def fill_closings(ring: int, lattice: Lattice, token: int) -> None:
    """Set out the value of each segment that ends on a token, after that of being in none."""
    higher, at, values = lattice.higher, lattice.at, lattice.values
    n_kinds, n_spans = higher.n_kinds, higher.max_segment * higher.n_kinds
    lattice.closings[0], closings = one(ring), span(lattice.closings, 1, n_spans + n_kinds)
    copy(span(values, at.lengths, len(closings)), closings, len(closings))
    ends = span(values, at.closings + token * n_kinds, n_kinds)
    for kind in range(n_kinds if higher.has_closings else 0):
        for depth in range(higher.max_segment + 1):
            cell = unsigned(depth * n_kinds + kind)
            closings[cell] = times(ring, closings[cell], ends[kind])
    spans = span(values, at.spans + token * n_spans, n_spans)
    for cell in range(n_spans if higher.has_spans else 0):
        closings[cell] = times(ring, closings[cell], spans[cell])


@inline
def fill_cells(ring: int, lattice: Lattice, token: int, before: Float64s) -> None:
    """Take the paths up to the token before this one as far as the junctions."""
    automaton, cells, size = lattice.automaton, lattice.cells, len(before)
    copy(before, cells, size)
    if lattice.higher.max_segment:
        fill_closings(ring, lattice, token - 1)
        closed, segments = span(cells, size, size), automaton.segments
        for state in range(size):
            closing = lattice.closings[unsigned(1 + segments[state])]
            closed[state] = times(ring, before[state], closing)
    starts, outlets, width = automaton.entry_starts, automaton.entry_outlets, automaton.n_lanes
    junctions = span(cells, 2 * size, len(cells) - 2 * size)
    for junction in range(len(starts) - 1):
        first, end = starts[junction], starts[junction + 1]
        if width > 1:
            _add_rows(ring, lattice, first, end, span(junctions, junction * width, width))
            continue
        total = zero(ring)
        for entry in range(first, end):
            total = plus(ring, cells[unsigned(outlets[unsigned(entry)])], total)
        junctions[junction] = total


@inline
def _add_rows(ring: int, lattice: Lattice, first: int, end: int, found: Float64s) -> None:
    """Extend some outlets by their contexts' triples. Lanes past the last label take rubbish."""
    automaton, n = lattice.automaton, lattice.automaton.n_labels
    outlets = span(automaton.entry_outlets, first, end - first)
    contexts = span(automaton.entry_contexts, first, end - first)
    triples = span(lattice.values, lattice.at.triples, lattice.higher.n_contexts * n + LANES)
    for label in range(n if ring == LOG else 0):
        found[label] = zero(ring)
        for k in range(len(outlets)):
            value = lattice.cells[outlets[k]] + triples[contexts[k] * n + label]
            found[label] = plus(ring, value, found[label])
    for at in range(0, 0 if ring == LOG else n, 2 * LANES):
        low = high = simd.splat(zero(ring))
        for k in range(len(outlets)):
            path, row = simd.splat(lattice.cells[unsigned(outlets[k])]), contexts[k] * n + at
            low = _add_lanes(ring, path, simd.load(triples, row), low)
            if n - at > LANES:
                high = _add_lanes(ring, path, simd.load(triples, row + LANES), high)
        simd.store(found, at, low)
        if n - at > LANES:
            simd.store(found, at + LANES, high)


@inline
def _add_lanes(ring: int, path: Any, row: Any, total: Any) -> Any:
    return simd.maximum(path + row, total) if ring == MAX else simd.multiply_add(path, row, total)


@inline
def advance(ring: int, lattice: Lattice, token: int, before: Float64s, after: Float64s) -> None:
    """Extend all paths to a token."""
    fill_cells(ring, lattice, token, before)
    fill_arrivals(ring, lattice, token)
    automaton, cells, n = lattice.automaton, lattice.cells, lattice.automaton.n_labels
    starts, sources, steps = automaton.exit_starts, automaton.exit_cells, automaton.exit_pairs
    pairs, arrivals = (
        span(lattice.values, edge_into(lattice.at.chain, token), n * n),
        automaton.arrivals,
    )
    for state in range(len(after)):
        first, end = unsigned(starts[state]), unsigned(starts[state + 1])
        total = zero(ring)
        if first < end:  # most states have one, which then needs no loop
            total = times(ring, cells[unsigned(sources[first])], pairs[unsigned(steps[first])])
        for k in range(first + unsigned(1), end):
            value = times(ring, cells[unsigned(sources[k])], pairs[unsigned(steps[k])])
            total = plus(ring, value, total)
        after[state] = times(ring, total, lattice.arrivals[unsigned(arrivals[state])])

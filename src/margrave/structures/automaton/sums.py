"""Forward-backward over a chain of states.

Each token's forward values are divided by their sum. As products, those of possible states are then
raised to a floor, so that none underflows. The way back knows nothing of that, so the probability
that it brings to the start falls short of 1 just if the floor mattered.
"""

import math
from typing import Any

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Floats, Record, fresh, inline, resize, simd
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import LANES, span
from margrave.structures.automaton.lattice import Lattice, beginning, ending
from margrave.structures.automaton.rings import LOG, PRODUCT, as_number, inverse, plus, times, zero
from margrave.structures.automaton.steps import advance, fill_arrivals, fill_cells
from margrave.structures.chain.offsets import edge_into
from margrave.structures.chain.potentials import exponentiate, is_whole

_FLOOR = 1e-100
_LARGEST_SCORE = 60.0  # a step multiplies the floor by at most seven factors, within float64


class Tables(Record):
    ring: int = PRODUCT
    values: Floats = fresh(Floats)  # of each part, in that ring
    forward: Floats = fresh(Floats)  # tokens × states
    backward: Floats = fresh(Floats)  # the same, or only two rows
    scales: Floats = fresh(Floats)  # what each token's forward values were multiplied by
    cells: Floats = fresh(Floats)  # the backward values of one step
    shares: Floats = fresh(Floats)  # the probabilities of one token's arrivals, or of its closings


tables_in = scratch_for(__name__, Tables)


@inline
def load_factors(work: Workspace) -> bool:
    """Say whether the scores are mild enough to be summed as products."""
    scores, is_mild = span(work.scores.data, 0, work.scores.size), True
    for score in scores:
        is_mild &= (abs(score) <= _LARGEST_SCORE) | (score == -math.inf)
    if is_mild:
        size = simd.padded(len(scores)) + LANES
        factors = span(resize(tables_in(work).values, size), 0, size)
        copy(scores, factors, len(scores))
        factors[len(scores) :] = 0.0
        exponentiate(factors)
    return is_mild


@inline
def sum_over_states(ring: int, lattice: Lattice, keeps_backward: bool, work: Workspace) -> float:
    """Do `Structure.marginalise`; return NaN if precision was lost."""
    resize(work.marginals, work.scores.size)[: work.scores.size + LANES] = 0.0
    if lattice.n_tokens == 0:
        return 0.0
    tables, size, last = tables_in(work), len(lattice.automaton.labels), lattice.n_tokens - 1
    tables.ring, n_rows = ring, lattice.n_tokens if keeps_backward else 2
    log_sum = _go_forward(ring, lattice, tables, work)
    if log_sum == -math.inf:
        return log_sum

    backward, marginals = resize(tables.backward, n_rows * size), work.marginals.data
    final, after = (
        span(tables.forward.data, last * size, size),
        span(backward, last % n_rows * size, size),
    )
    total = zero(ring)
    for state in range(size):
        after[state] = ending(ring, lattice, state)
        total = plus(ring, total, times(ring, final[state], after[state]))
    if total == zero(ring):
        return -math.inf
    shares = _clear(tables.shares, len(lattice.closings))[0]
    for state in range(size):
        is_reached = final[state] != zero(ring)
        after[state] = times(ring, after[state], inverse(ring, total)) if is_reached else zero(ring)
        share = as_number(ring, times(ring, final[state], after[state]))
        marginals[lattice.at.chain.last + lattice.automaton.labels[state]] += share
        shares[1 + lattice.automaton.segments[state]] += share
    _note_closings(lattice, last, shares, marginals)

    for token in range(last, -1, -1):
        spend(pulse_of(work), _cost(ring, lattice))
        after = span(backward, token % n_rows * size, size)
        _note_arrivals(ring, lattice, token, after, tables, marginals)
        if token:
            before = span(backward, (token - 1) % n_rows * size, size)
            _step_back(ring, lattice, token, after, before, tables, marginals)
    arrived = 0.0
    for state in range(size):
        first = times(ring, beginning(ring, lattice, state), tables.scales.data[0])
        share = as_number(ring, times(ring, first, backward[state]))
        marginals[lattice.at.chain.first + lattice.automaton.labels[state]] += share
        arrived += share
    if ring == LOG:
        return log_sum + total
    return log_sum + math.log(total) if is_whole(arrived, last) else math.nan


@inline
def _cost(ring: int, lattice: Lattice) -> int:
    return lattice.cost * (100 if ring == LOG else 3)


@inline
def _go_forward(ring: int, lattice: Lattice, tables: Tables, work: Workspace) -> float:
    """Return the logarithm of all that the forward values were divided by."""
    size, scales, log_sum = len(lattice.automaton.labels), tables.scales, 0.0
    resize(tables.forward, lattice.n_tokens * size)
    resize(scales, lattice.n_tokens)
    for token in range(lattice.n_tokens):
        spend(pulse_of(work), _cost(ring, lattice))
        own, total = span(tables.forward.data, token * size, size), zero(ring)
        if token:
            advance(ring, lattice, token, span(tables.forward.data, (token - 1) * size, size), own)
        for state in range(0 if token else size):
            own[state] = beginning(ring, lattice, state)
        for value in own:
            total = plus(ring, total, value)
        if total == zero(ring):
            return -math.inf
        scale = scales.data[token] = inverse(ring, total)
        for state in range(size):
            value = times(ring, own[state], scale)
            own[state] = max(value, _FLOOR) if ring == PRODUCT and own[state] > 0 else value
        log_sum += total if ring == LOG else math.log(total)
    return log_sum


@inline
def _clear(shares: Floats, size: int) -> Any:
    resize(shares, size)[:size] = 0.0
    return (span(shares.data, 0, size),)  # a helper can return a view only in a tuple


@inline
def _note_arrivals(
    ring: int, lattice: Lattice, token: int, backward: Float64s, tables: Tables, found: Float64s
) -> None:
    higher, n, arrivals = lattice.higher, lattice.automaton.n_labels, lattice.automaton.arrivals
    forward = span(tables.forward.data, token * len(backward), len(backward))
    shares = _clear(tables.shares, 2 * n)[0]
    for state in range(len(forward)):
        share = as_number(ring, times(ring, forward[state], backward[state]))
        shares[unsigned(arrivals[state])] += share
    for label in range(n):
        found[token * n + label] = shares[label] + shares[n + label]
        if higher.has_openings and higher.kinds[label] >= 0:
            part = lattice.at.openings + token * higher.n_kinds + higher.kinds[label]
            found[part] += shares[n + label]


@inline
def _note_closings(lattice: Lattice, token: int, shares: Float64s, found: Float64s) -> None:
    higher, at, n_kinds = lattice.higher, lattice.at, lattice.higher.n_kinds
    own, n_spans = span(shares, 1, len(shares) - 1), higher.max_segment * n_kinds
    simd.add_scaled(span(found, at.lengths, len(own)), 1.0, own)
    if higher.has_spans:
        copy(own, span(found, at.spans + token * n_spans, n_spans), n_spans)
    for kind in range(n_kinds if higher.has_closings else 0):
        total = 0.0
        for depth in range(higher.max_segment + 1):
            total += own[unsigned(depth * n_kinds + kind)]
        found[at.closings + token * n_kinds + kind] = total


@inline
def _step_back(
    ring: int,
    lattice: Lattice,
    token: int,
    after: Float64s,
    before: Float64s,
    tables: Tables,
    found: Float64s,
) -> None:
    """Find the backward values of the token before, and add the marginals of the edge between."""
    size, forward = len(after), span(tables.forward.data, (token - 1) * len(after), len(after))
    cells = span(resize(tables.cells, len(lattice.cells)), 0, len(lattice.cells))
    fill_cells(ring, lattice, token, forward)
    _leave_states(ring, lattice, token, after, tables.scales.data[token], cells, found)
    _leave_junctions(ring, lattice, cells, found)
    if lattice.higher.max_segment:
        shares, segments = (
            _clear(tables.shares, len(lattice.closings))[0],
            lattice.automaton.segments,
        )
        for state in range(size):
            segment, outlet = unsigned(1 + segments[state]), unsigned(size + state)
            shares[segment] += as_number(ring, times(ring, lattice.cells[outlet], cells[outlet]))
            closed = times(ring, cells[outlet], lattice.closings[segment])
            cells[state] = plus(ring, cells[state], closed)
        _note_closings(lattice, token - 1, shares, found)
    for state in range(size):  # one that is not reached could overflow
        before[state] = cells[state] if forward[state] != zero(ring) else zero(ring)


@inline
def _leave_states(
    ring: int,
    lattice: Lattice,
    token: int,
    after: Float64s,
    scale: float,
    cells: Float64s,
    found: Float64s,
) -> None:
    automaton, first = lattice.automaton, edge_into(lattice.at.chain, token)
    starts, sources, steps = automaton.exit_starts, automaton.exit_cells, automaton.exit_pairs
    cells[:], arrivals = zero(ring), automaton.arrivals
    fill_arrivals(ring, lattice, token)
    for state in range(len(after)):
        arrival = lattice.arrivals[unsigned(arrivals[state])]
        later = times(ring, times(ring, after[state], arrival), scale)
        for k in range(unsigned(starts[state]), unsigned(starts[state + 1])):
            cell, part = unsigned(sources[k]), unsigned(first + steps[k])
            value = times(ring, later, lattice.values[part])
            cells[cell] = plus(ring, cells[cell], value)
            found[part] += as_number(ring, times(ring, lattice.cells[cell], value))


@inline
def _leave_junctions(ring: int, lattice: Lattice, cells: Float64s, found: Float64s) -> None:
    automaton, width, n = lattice.automaton, lattice.automaton.n_lanes, lattice.automaton.n_labels
    starts, outlets, contexts = (
        automaton.entry_starts,
        automaton.entry_outlets,
        automaton.entry_contexts,
    )
    for junction in range(len(starts) - 1):
        own = span(cells, 2 * len(automaton.labels) + junction * width, width)
        for entry in range(unsigned(starts[junction]), unsigned(starts[junction + 1])):
            outlet, total = unsigned(outlets[entry]), own[0]
            if width > 1:
                row = lattice.at.triples + contexts[entry] * n
                total = _take_row(ring, lattice.cells[outlet], lattice.values, row, n, own, found)
            cells[outlet] = plus(ring, cells[outlet], total)


@inline
def _take_row(
    ring: int, path: float, values: Float64s, row: int, n: int, cells: Float64s, found: Float64s
) -> float:
    """Return an outlet's backward value, and add the marginals of its context's triples."""
    if ring == LOG:
        total = zero(ring)
        for label in range(n):
            value = values[row + label] + cells[label]
            found[row + label] += math.exp(path + value)
            total = plus(ring, total, value)
        return total
    totals, lanes = simd.splat(0.0), simd.splat(path)
    for at in range(0, n, LANES):  # cells past the last label hold 0
        own = simd.load(values, row + at) * simd.load(cells, at)
        simd.store(found, row + at, simd.multiply_add(lanes, own, simd.load(found, row + at)))
        totals += own
    return simd.total(totals)  # type: ignore[no-any-return]

"""Counters that a decoder carries along, as one automaton whose state holds all their values.

A counter adds up *ticks*: a tick adds an amount whenever one of some factors chooses a column. The
counter stops at its cap, and each unit beyond adds to the score. So does the state at the end.
"""

from typing import NamedTuple

from margrave._core.contract import Workspace
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.buffers import resize
from margrave._jit.decorators import helper, inline
from margrave._jit.simd import span


class _Storage(Scratch):
    n_counters: int = 0
    n_states: int = 0
    n_ticks: int = 0


_storage = scratch_for(__name__, _Storage)


class Counters(NamedTuple):
    caps: Int64s  # of each counter
    strides: Int64s  # what a unit of it adds to the state
    overflows: Float64s  # what a unit beyond the cap adds to the score
    values: Int64s  # states × counters; all are 0 in state 0
    finals: Float64s  # what ending in each state adds to the score
    owners: Int64s  # the counter of each tick
    firsts: Int64s  # the range of factors that it watches
    lasts: Int64s
    columns: Int64s
    amounts: Int64s  # positive, so that the state never falls


@helper
def new_counters(work: Workspace, n_counters: int, n_states: int, n_ticks: int) -> Counters:
    """Make room for counters, for the caller to fill in."""
    own = _storage(work)
    own.n_counters, own.n_states, own.n_ticks = n_counters, n_states, n_ticks
    resize(own.ints, (2 + n_states) * n_counters + 5 * n_ticks)
    resize(own.floats, n_counters + n_states)
    return counters_in(work)


@inline
def counters_in(work: Workspace) -> Counters:
    own = _storage(work)
    ints, floats, n_counters, n_ticks = own.ints.data, own.floats.data, own.n_counters, own.n_ticks
    ticks = (2 + own.n_states) * n_counters
    return Counters(
        span(ints, 0, n_counters),
        span(ints, n_counters, n_counters),
        span(floats, 0, n_counters),
        span(ints, 2 * n_counters, own.n_states * n_counters),
        span(floats, n_counters, own.n_states),
        span(ints, ticks, n_ticks),
        span(ints, ticks + n_ticks, n_ticks),
        span(ints, ticks + 2 * n_ticks, n_ticks),
        span(ints, ticks + 3 * n_ticks, n_ticks),
        span(ints, ticks + 4 * n_ticks, n_ticks),
    )


@inline
def link_ticks(counters: Counters, factor: int, heads: Int64s, links: Int64s) -> None:
    """List a factor's ticks: each column has a head, and each tick links to the next, or is -1."""
    for column in range(len(heads)):
        heads[column] = -1
    for tick in range(len(links)):
        if counters.firsts[tick] <= factor < counters.lasts[tick]:
            links[tick], heads[counters.columns[tick]] = heads[counters.columns[tick]], tick


@inline
def follow(counters: Counters, state: int, tick: int, links: Int64s) -> tuple[int, float]:
    """Return the state after a list of ticks, and what they add to the score."""
    gain = 0.0
    while tick >= 0:
        counter, amount = counters.owners[tick], counters.amounts[tick]
        room = counters.caps[counter] - counters.values[state * len(counters.caps) + counter]
        if amount > room:
            gain += (amount - room) * counters.overflows[counter]
        state, tick = state + min(amount, room) * counters.strides[counter], links[tick]
    return state, gain

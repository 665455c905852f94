"""Counters that a decoder carries along, as one automaton whose state holds all their values.

A counter adds up *ticks*: a tick adds an amount whenever one of some factors chooses a column. The
counter stops at its cap, and each unit beyond adds to the score. So does the state at the end.
"""

from margrave._core.scratch import scratch_for
from margrave._jit import Floats, Ints, Record, fresh, inline
from margrave._jit.arrays import Int64s


class Counters(Record):
    caps: Ints = fresh(Ints)  # of each counter
    strides: Ints = fresh(Ints)  # what a unit of it adds to the state
    overflows: Floats = fresh(Floats)  # what a unit beyond the cap adds to the score
    values: Ints = fresh(Ints)  # states × counters; all are 0 in state 0
    finals: Floats = fresh(Floats)  # what ending in each state adds to the score
    owners: Ints = fresh(Ints)  # the counter of each tick
    firsts: Ints = fresh(Ints)  # the range of factors that it watches
    lasts: Ints = fresh(Ints)
    columns: Ints = fresh(Ints)
    amounts: Ints = fresh(Ints)  # positive, so that the state never falls


counters_in = scratch_for(__name__, Counters)


@inline
def link_ticks(counters: Counters, factor: int, heads: Int64s, links: Int64s) -> None:
    """List a factor's ticks: each column has a head, and each tick links to the next, or is -1."""
    firsts, lasts, columns = counters.firsts.data, counters.lasts.data, counters.columns.data
    heads[:] = -1
    for tick in range(len(links)):
        if firsts[tick] <= factor < lasts[tick]:
            links[tick], heads[columns[tick]] = heads[columns[tick]], tick


@inline
def follow(counters: Counters, state: int, tick: int, links: Int64s) -> tuple[int, float]:
    """Return the state after a list of ticks, and what they add to the score."""
    gain, caps = 0.0, counters.caps
    while tick >= 0:
        counter, amount = counters.owners.data[tick], counters.amounts.data[tick]
        room = caps.data[counter] - counters.values.data[state * caps.size + counter]
        if amount > room:
            gain += (amount - room) * counters.overflows.data[counter]
        state, tick = state + min(amount, room) * counters.strides.data[counter], links[tick]
    return state, gain

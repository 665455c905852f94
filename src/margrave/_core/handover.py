"""Counters through which compiled threads hand each other work, and take turns, without the GIL."""

import time

import numpy as np

from margrave._core.pulse import stop_if_due
from margrave._jit import Record, fresh, inline
from margrave._jit.arrays import Int64s, aligned_zeros
from margrave._jit.simd import acquire, fetch_add, replace_if

_SPINS = 2**21  # about a millisecond, after which the thread waited for may lack a core
_REST_SECONDS = 1e-4


class Counter(Record):
    """A thread that sees its value also sees all that was written before it was advanced."""

    line: Int64s = fresh(lambda: aligned_zeros(8, np.int64))  # a cache line to itself

    def rest(self) -> None:
        """Give up the core, and the wait too if another thread has failed."""
        stop_if_due()
        time.sleep(_REST_SECONDS)


@inline
def advance(counter: Counter, amount: int) -> None:
    fetch_add(counter.line, 0, amount)


@inline
def value_of(counter: Counter) -> int:
    return acquire(counter.line, 0)  # type: ignore[no-any-return]


@inline
def draw(tickets: Counter, end: int) -> int:
    """Return a number below ``end`` that no other thread gets; or -1 if none is left."""
    while True:
        ticket = value_of(tickets)
        if ticket >= end:
            return -1
        if replace_if(tickets.line, 0, ticket, ticket + 1):
            return ticket


@inline
def wait_for(counter: Counter, least: int) -> None:
    n_spins = 0
    while value_of(counter) < least:
        n_spins += 1
        if n_spins > _SPINS:
            counter.rest()


@inline
def lock(holders: Counter) -> None:
    """Wait to be the only holder. Advancing the counter by -1 ends that."""
    n_spins = 0
    while value_of(holders) != 0 or not replace_if(holders.line, 0, 0, 1):
        n_spins += 1
        if n_spins > _SPINS:
            holders.rest()

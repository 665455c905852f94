"""Turn rules into `Counters`, for a decoder to obey by itself.

A range whose sum only rises needs counting no further than its bounds. Past them a plain range is
breached in proportion, and a range in a formula stays as true or false as it is.
"""

import numpy as np

from margrave._core.contract import Workspace
from margrave._jit import append, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave.structures.counters import Counters, counters_in
from margrave.structures.factors import factors_in
from margrave.structures.rules.breaches import (
    factors_of,
    is_formula,
    ranges_of,
    reward_of,
    terms_of,
    worth_of,
)
from margrave.structures.rules.rulebook import Rulebook


@inline
def _cap(book: Rulebook, rule: int, index: int) -> float:
    high = book.highs[index] + is_formula(book, rule)
    return max(0.0, book.lows[index], high if high < np.inf else 0.0)


@helper
def states_of(book: Rulebook, rule: int) -> float:
    """Return how many states a rule's counters have together; infinity if it cannot be counted."""
    n_states = 1.0
    for index in ranges_of(book, rule):
        n_states *= _cap(book, rule, index) + 1 if book.only_rises[index] else np.inf
    return n_states


@helper
def set_counters(book: Rulebook, rules: Int64s, sums: Float64s, work: Workspace) -> None:
    """Set these rules' counters for the decoder. Their ``sums`` are overwritten."""
    counters = counters_in(work)
    n_states = _list_counters(book, rules, work, counters)
    n_counters, caps = counters.caps.size, counters.caps.data
    values = resize(counters.values, n_states * n_counters)
    finals = resize(counters.finals, n_states)
    for state in range(n_states):
        counter, rest, finals[state] = 0, state, 0.0
        for rule in rules:
            for index in ranges_of(book, rule):
                rest, value = divmod(rest, caps[counter] + 1)
                sums[index] = values[state * n_counters + counter] = value
                counter += 1
            finals[state] += worth_of(book, rule, sums, work)


@inline
def _list_counters(book: Rulebook, rules: Int64s, work: Workspace, counters: Counters) -> int:
    """List a counter for each range and a tick for each term; return the number of states."""
    n_states, factors = 1, factors_in(work)
    counters.caps.size = counters.strides.size = counters.overflows.size = 0
    counters.owners.size = counters.firsts.size = counters.lasts.size = 0
    counters.columns.size = counters.amounts.size = 0
    for rule in rules:
        for index in ranges_of(book, rule):
            for term in terms_of(book, index):
                first, last = factors_of(book, term, factors)
                append(counters.owners, counters.caps.size)
                append(counters.firsts, first)
                append(counters.lasts, last)
                append(counters.columns, book.columns[term])
                append(counters.amounts, book.coefficients[term])
            cap = int(_cap(book, rule, index))
            is_breach = book.highs[index] < np.inf and not is_formula(book, rule)
            overflow = reward_of(book, rule, work) * book.units[index]
            append(counters.caps, cap)
            append(counters.strides, n_states)
            append(counters.overflows, overflow if is_breach else 0.0)
            n_states *= cap + 1
    return n_states

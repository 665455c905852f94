"""Turn rules into `Counters`, for a decoder to obey by itself.

A range whose sum only rises needs counting no further than its bounds. Past them a plain range is
breached in proportion, and a range in a formula stays as true or false as it is.
"""

import numpy as np

from margrave._core.contract import Workspace
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import helper, inline
from margrave.structures.counters import Counters, new_counters
from margrave.structures.factors import factors_in
from margrave.structures.rules.breaches import factors_of, is_formula, reward_of, worth_of
from margrave.structures.rules.rulebook import Rulebook


@inline
def _cap(book: Rulebook, rule: int, index: int) -> float:
    high = book.highs[index] + is_formula(book, rule)
    return max(0.0, book.lows[index], high if high < np.inf else 0.0)


@helper
def states_of(book: Rulebook, rule: int) -> float:
    """Return how many states a rule's counters have together; infinity if it cannot be counted."""
    n_states = 1.0
    for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
        n_states *= _cap(book, rule, index) + 1 if book.only_rises[index] else np.inf
    return n_states


@helper
def set_counters(book: Rulebook, rules: Int64s, sums: Float64s, work: Workspace) -> None:
    """Set these rules' counters for the decoder. Their ``sums`` are overwritten."""
    n_counters, n_states, n_ticks = 0, 1, 0
    for rule in rules:
        first, last = book.range_starts[rule], book.range_starts[rule + 1]
        n_counters, n_states = n_counters + last - first, n_states * int(states_of(book, rule))
        n_ticks += book.term_starts[last] - book.term_starts[first]
    counters = new_counters(work, n_counters, n_states, n_ticks)
    _set_ticks(book, rules, work, counters)
    for state in range(n_states):
        counter, rest, counters.finals[state] = 0, state, 0.0
        for rule in rules:
            for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
                rest, value = divmod(rest, counters.caps[counter] + 1)
                sums[index] = counters.values[state * n_counters + counter] = value
                counter += 1
            counters.finals[state] += worth_of(book, rule, sums, work)


@inline
def _set_ticks(book: Rulebook, rules: Int64s, work: Workspace, counters: Counters) -> None:
    counter, tick, stride, factors = 0, 0, 1, factors_in(work)
    for rule in rules:
        for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
            counters.caps[counter], counters.strides[counter] = _cap(book, rule, index), stride
            is_breach = book.highs[index] < np.inf and not is_formula(book, rule)
            overflow = reward_of(book, rule, work) * book.units[index]
            counters.overflows[counter] = overflow if is_breach else 0.0
            for term in range(book.term_starts[index], book.term_starts[index + 1]):
                counters.firsts[tick], counters.lasts[tick] = factors_of(book, term, factors)
                counters.owners[tick], counters.columns[tick] = counter, book.columns[term]
                counters.amounts[tick] = book.coefficients[term]
                tick += 1
            counter, stride = counter + 1, stride * (counters.caps[counter] + 1)

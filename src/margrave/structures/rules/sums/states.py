"""A *state* holds a sum for each slot of a step. Sums with the same future are made equal.

A sum that can no longer come back into its range is charged for the distance at once, and set to
the edge. So is one that can no longer leave it, at no charge.
"""

import math

from margrave._core.contract import Workspace
from margrave._jit import helper, inline
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.rules import breaches
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.sums.steps import Steps, extent


@helper
def follow(
    book: Rulebook,
    steps: Steps,
    step: int,
    move: int,
    before: Int64s,
    after: Int64s,
    sums: Float64s,
    share: float,
    work: Workspace,
) -> float:
    """Make a move from one state to the next, and return what the rules add to the score.

    With a ``share``, add that much of each breach to the marginal of its learned penalty.
    """
    first, n_slots = extent(steps.slot_starts, step)
    ranges, gain = span(steps.ranges.data, first, n_slots), 0.0
    earlier = span(steps.ranges.data, *extent(steps.slot_starts, step - 1))
    additions = steps.additions.values.data[steps.move_starts.data[step] + move * n_slots :]
    for index in ranges:
        sums[index] = 0.0
    for slot in range(len(earlier)):
        sums[earlier[slot]] = before[slot]
    for slot in range(n_slots):
        index, rule = ranges[slot], steps.rules.data[first + slot]
        is_formula, is_last = breaches.is_formula(book, rule), steps.last_steps.data[rule] == step
        sums[index] += additions[slot]
        fall, rise = steps.falls.data[first + slot], steps.rises.data[first + slot]
        breach = _settle(book, index, is_formula, fall, rise, sums) * book.units[index]
        if is_formula:
            is_whole = is_last and index + 1 == book.range_starts[rule + 1]
            breach = breaches.breach_of(book, rule, sums) if is_whole else 0.0
        if breach > 0:
            gain += breach * breaches.reward_of(book, rule, work)
            if share > 0 and book.learned[rule] >= 0:
                work.marginals.data[breaches.learned_part(book, rule, work)] += share * breach
        after[slot] = 0 if is_last else int(sums[index])
    return gain


@inline
def _settle(
    book: Rulebook, index: int, is_formula: bool, fall: float, rise: float, sums: Float64s
) -> float:
    """Bring a sum to where later steps matter; return how much of the way was out of range."""
    low, high = book.lows[index], book.highs[index]
    top = high + is_formula if high < math.inf else low
    bottom = low - is_formula if low > -math.inf else high
    excess = sums[index] + fall - top
    if excess > 0:
        sums[index] -= excess
        return excess if high < math.inf else 0.0
    lack = bottom - sums[index] - rise
    if lack > 0:
        sums[index] += lack
        return lack if low > -math.inf else 0.0
    return 0.0

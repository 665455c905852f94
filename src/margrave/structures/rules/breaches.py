"""How far an output breaks each rule, and what that adds to its score.

Each factor's column looks up the terms that count it, so rules that an output never touches cost
next to nothing.
"""

import math

from margrave._core.contract import Workspace
from margrave._jit import Ints, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, column_of, factors_in
from margrave.structures.rules.names import EVERY
from margrave.structures.rules.rulebook import AND, NOT, Rulebook


@inline
def _count_below(ascending: Int64s, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@inline
def _rules_for(book: Rulebook, example: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return where the rules for all examples begin and end, and where this one's own do."""
    own = _count_below(book.examples, example), _count_below(book.examples, example + 1)
    return (0, _count_below(book.examples, 0)), own


@inline
def list_rules(book: Rulebook, example: int, rules: Ints) -> int:
    """Fill a buffer with an example's rules, and return their number."""
    room, rules.size = resize(rules, len(book.examples)), 0
    for first, last in _rules_for(book, example):
        for rule in range(first, last):
            room[rules.size] = rule
            rules.size += 1
    return rules.size


@inline
def ranges_of(book: Rulebook, rule: int) -> range:
    return range(book.range_starts[rule], book.range_starts[rule + 1])


@inline
def terms_of(book: Rulebook, index: int) -> range:
    return range(book.term_starts[index], book.term_starts[index + 1])


@inline
def is_formula(book: Rulebook, rule: int) -> bool:
    """Say whether a rule is more than one plain range."""
    return bool(book.program_starts[rule + 1] - book.program_starts[rule] > 1)


@inline
def factors_of(book: Rulebook, term: int, factors: Factors) -> tuple[int, int]:
    """Return the range of factors that a term counts over."""
    group, position = book.groups[term], book.positions[term]
    first, last = factors.groups.data[group], factors.groups.data[group + 1]
    if position == EVERY:
        return first, last
    factor = position + (first if position >= 0 else last)
    return (factor, factor + 1) if first <= factor < last else (first, first)


@helper
def add_up(book: Rulebook, example: int, work: Workspace, sums: Float64s) -> None:
    """Set the sum of each range in an example's rules, for `factors_in` and ``work.labels``."""
    for first, last in _rules_for(book, example):
        if first < last:
            _add_up_ranges(book, book.range_starts[first], book.range_starts[last], work, sums)


@inline
def _add_up_ranges(book: Rulebook, first: int, last: int, work: Workspace, sums: Float64s) -> None:
    factors, labels, starts = factors_in(work), work.labels.data, book.by_column_starts
    sums[first:last] = 0.0
    for group in range(min(len(book.column_starts), factors.groups.size) - 1):
        for factor in range(factors.groups.data[group], factors.groups.data[group + 1]):
            place = book.column_starts[group] + column_of(factors, factor, labels)
            terms = span(book.by_column, starts[place], starts[place + 1] - starts[place])
            for k in range(_count_below(terms, book.term_starts[first]), len(terms)):
                if book.ranges[terms[k]] >= last:
                    break
                sums[book.ranges[terms[k]]] += book.coefficients[terms[k]]
    since = _count_below(book.placed, book.term_starts[first])
    for term in book.placed[since : _count_below(book.placed, book.term_starts[last])]:
        factor, end = factors_of(book, term, factors)
        if factor < end and column_of(factors, factor, labels) == book.columns[term]:
            sums[book.ranges[term]] += book.coefficients[term]


@helper
def visit_parts(
    book: Rulebook, index: int, factors: Factors, values: Float64s, reward: float
) -> float:
    """Return a range's sum if each part's amount is its value; then add rewards to the values.

    A part gets the reward times its coefficient. Edges that share a part visit it once.
    """
    parts, total = factors.parts.data, 0.0
    for term in terms_of(book, index):
        first, last = factors_of(book, term, factors)
        is_shared = last - first > 1 and parts[first] == parts[first + 1]
        for factor in range(first, first + 1 if is_shared else last):
            total += book.coefficients[term] * values[parts[factor] + book.columns[term]]
            values[parts[factor] + book.columns[term]] += reward * book.coefficients[term]
    return total


@inline
def _distance(book: Rulebook, index: int, sums: Float64s) -> float:
    below, above = book.lows[index] - sums[index], sums[index] - book.highs[index]
    return max(below, 0.0) + max(above, 0.0)


@inline
def breach_of(book: Rulebook, rule: int, sums: Float64s) -> float:
    """Return how far a range's sum is outside it, or 1 for a false formula; 0 if the rule holds."""
    if is_formula(book, rule):
        return 0.0 if _holds(book, rule, sums) else 1.0
    index = book.range_starts[rule]
    return _distance(book, index, sums) * book.units[index]  # type: ignore[no-any-return]


@helper
def _holds(book: Rulebook, rule: int, sums: Float64s) -> bool:
    first, stack = book.program_starts[rule], 0  # of truth values, the top one in bit 0
    for step in span(book.programs, first, book.program_starts[rule + 1] - first):
        if step >= 0:
            stack = stack << 1 | (_distance(book, step, sums) == 0)
        elif step == NOT:
            stack ^= 1
        else:
            stack = stack >> 1 & (stack | ~1) if step == AND else stack >> 1 | stack & 1
    return bool(stack & 1)


@inline
def learned_part(book: Rulebook, rule: int, work: Workspace) -> int:
    return work.scores.size - book.n_learned + book.learned[rule]  # type: ignore[no-any-return]


@inline
def reward_of(book: Rulebook, rule: int, work: Workspace) -> float:
    """Return what a unit of breach adds to the score: minus infinity, for a hard rule."""
    if book.learned[rule] >= 0:
        return work.scores.data[learned_part(book, rule, work)]  # type: ignore[no-any-return]
    return -book.penalties[rule] * work.bonus_scale  # type: ignore[no-any-return]


@inline
def worth_of(book: Rulebook, rule: int, sums: Float64s, work: Workspace) -> float:
    """Return what a rule adds to the score of an output with these sums."""
    breach = breach_of(book, rule, sums)
    return breach * reward_of(book, rule, work) if breach > 0 else 0.0


@inline
def total_worth(
    book: Rulebook, rules: Int64s, sums: Float64s, work: Workspace
) -> tuple[float, int]:
    """Return what these rules add to that score, and a hard one that is broken, or -1."""
    total = 0.0
    for rule in rules:
        total += worth_of(book, rule, sums, work)
        if total == -math.inf:
            return total, rule
    return total, -1


@inline
def can_reward(book: Rulebook, rules: Int64s, work: Workspace) -> bool:
    """Say whether breaking any of these rules adds to the score, as a learned penalty may."""
    rewards = False
    for rule in rules:
        rewards |= reward_of(book, rule, work) > 0
    return rewards

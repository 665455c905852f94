"""Rules as arrays, and how far an output breaks each.

Rules are not spelled out for each example: a term counts a column over a whole group of factors, so
checking an output takes one tally of its columns.
"""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from margrave._core.arrays import Float64s, Int32s, Int64s, offsets
from margrave._core.contract import Factors
from margrave._core.jit import helper, inline
from margrave._core.records import Record
from margrave._core.simd import span
from margrave.structures.factors import column_of
from margrave.structures.rules.language import Logic, Range, Rule
from margrave.structures.rules.names import EVERY, Names, Term

NOT, AND, OR = -1, -2, -3  # in a rule's program, where other numbers name ranges
_DEEPEST = 60  # the bits of one integer serve as the program's stack


class Rulebook(Record):
    """The rules for all examples come first, then those for single examples, in their order."""

    tally_starts: Int64s  # of each group's columns
    groups: Int64s  # of each term
    positions: Int64s
    columns: Int64s
    coefficients: Float64s  # whole numbers
    term_starts: Int64s  # of each range
    lows: Float64s
    highs: Float64s
    units: Float64s  # what 1 of a range's sum is in the user's terms
    programs: Int64s  # in postfix order
    program_starts: Int64s  # of each rule
    penalties: Float64s  # infinite for a hard rule, and 0 for a learned one
    learned: Int64s  # a rule's place among the learned penalties, or -1
    is_additive: Int64s  # each occurrence of a part breaks it, so it can join that part's score
    examples: Int64s  # -1 for a rule on all
    n_learned: int

    def __init__(self, rules: Sequence[Rule], names: Names) -> None:
        self.rules = sorted(rules, key=lambda rule: -1 if rule._example is None else rule._example)
        ranges: list[tuple[dict[Term, int], float, float, float]] = []
        programs, is_additive = [], []
        for rule in self.rules:
            try:
                programs.append(_program(rule._formula, names, ranges, 0))
            except ValueError as error:
                raise ValueError(f"rule {rule}: {error}") from None
            is_additive.append(len(programs[-1]) == 1 and _is_additive(*ranges[-1][:3]))
        terms = np.array([(*t, c) for r in ranges for t, c in r[0].items()], np.int64).reshape(
            -1, 4
        )
        lows, highs, units = np.array([r[1:] for r in ranges]).reshape(-1, 3).T
        is_learned = np.array([rule._penalty is None for rule in self.rules], bool)
        super().__init__(
            tally_starts=offsets(names.widths),
            groups=terms[:, 0],
            positions=terms[:, 1],
            columns=terms[:, 2],
            coefficients=terms[:, 3],
            term_starts=offsets([len(r[0]) for r in ranges]),
            lows=lows,
            highs=highs,
            units=units,
            programs=[step for program in programs for step in program],
            program_starts=offsets(list(map(len, programs))),
            penalties=[rule._penalty or 0.0 for rule in self.rules],
            learned=is_learned * is_learned.cumsum() - 1,
            is_additive=is_additive,
            examples=[-1 if rule._example is None else rule._example for rule in self.rules],
            n_learned=int(is_learned.sum()),
        )


def _program(formula: Range | Logic, names: Names, ranges: list[Any], depth: int) -> list[int]:
    if depth > _DEEPEST:
        raise ValueError(f"it nests more than {_DEEPEST} deep")
    if isinstance(formula, Range):
        ranges.append(_in_whole_numbers(formula, names))
        return [len(ranges) - 1]
    first, *others = (_program(operand, names, ranges, depth + 1) for operand in formula.operands)
    joiner = AND if formula.operator == "and" else OR
    steps = first + [step for other in others for step in (*other, joiner)]
    return [*steps, NOT] if formula.operator == "not" else steps


def _in_whole_numbers(formula: Range, names: Names) -> tuple[dict[Term, int], float, float, float]:
    """Scale a range to integers, so that it and its negation can be tested without rounding."""
    totals: Counter[Term] = Counter()
    for count, coefficient in formula.terms:
        totals.update(dict.fromkeys(names.terms(count), _fraction(coefficient)))
    scale = math.lcm(*(Fraction(value).denominator for value in totals.values()))
    if any(abs(value * scale) > 10**6 for value in totals.values()):
        raise ValueError("its coefficients need more than six digits: round them")
    low = math.ceil(_fraction(formula.low) * scale) if formula.low > -math.inf else -math.inf
    high = math.floor(_fraction(formula.high) * scale) if formula.high < math.inf else math.inf
    return (
        {term: int(value * scale) for term, value in totals.items() if value},
        low,
        high,
        1 / scale,
    )


def _fraction(value: float) -> Any:
    return Fraction(value).limit_denominator(10**9)


def _is_additive(terms: dict[Term, int], low: float, high: float) -> bool:
    # Edges may share their parts, so a position can be singled out only in group 0.
    is_plain = all(c > 0 and (t.position == EVERY or t.group == 0) for t, c in terms.items())
    return is_plain and low <= 0 and high == 0


@inline
def first_rule_of(book: Rulebook, example: int) -> int:
    """Return how many rules come before those for this example alone."""
    low, high = 0, len(book.examples)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if book.examples[middle] < example else (low, middle)
    return low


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
def tally_columns(book: Rulebook, factors: Factors, labels: Int32s, tally: Float64s) -> None:
    for k in range(len(tally)):
        tally[k] = 0.0
    for group in range(len(book.tally_starts) - 1):
        for factor in range(factors.groups.data[group], factors.groups.data[group + 1]):
            tally[book.tally_starts[group] + column_of(factors, factor, labels)] += 1


@inline
def sum_of(book: Rulebook, index: int, factors: Factors, labels: Int32s, tally: Float64s) -> float:
    """Return the sum that a range bounds."""
    total, positions, columns = 0.0, book.positions, book.columns
    for term in range(book.term_starts[index], book.term_starts[index + 1]):
        if positions[term] == EVERY:
            count = tally[book.tally_starts[book.groups[term]] + columns[term]]
        else:
            first, last = factors_of(book, term, factors)
            count = (
                1.0 if first < last and column_of(factors, first, labels) == columns[term] else 0.0
            )
        total += book.coefficients[term] * count
    return total


@helper
def breach_of(
    book: Rulebook, rule: int, factors: Factors, labels: Int32s, tally: Float64s
) -> float:
    """Return how far a range's sum is outside it, or 1 for a false formula; 0 if the rule holds."""
    first, stack, distance = book.program_starts[rule], 0, 0.0
    program = span(book.programs, first, book.program_starts[rule + 1] - first)
    for step in program:
        if step >= 0:
            total = sum_of(book, step, factors, labels, tally)
            distance = max(book.lows[step] - total, 0.0) + max(total - book.highs[step], 0.0)
            stack, distance = stack << 1 | (distance == 0), distance * book.units[step]
        elif step == NOT:
            stack ^= 1
        else:
            stack = stack >> 1 & (stack | ~1) if step == AND else stack >> 1 | stack & 1
    return distance if len(program) == 1 else 1.0 - (stack & 1)

"""Rules as arrays: a rule is a formula over ranges, and a range bounds a sum of terms.

Rules are not spelled out for each example: a term counts a column over a whole group of factors.
In all the code that reads a book, ``index`` is the number of a range.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from margrave._jit import Record
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave.structures.rules.language import Logic, Pattern, Range, Rule
from margrave.structures.rules.names import EVERY, Names, Term

NOT, AND, OR = -1, -2, -3  # in a rule's program, where other numbers name ranges
_DEEPEST = 60  # the bits of one integer serve as the program's stack


class _WholeRange(NamedTuple):
    """A range scaled to integers, so that it and its negation can be tested without rounding."""

    terms: dict[Term, int]
    low: float
    high: float
    unit: float


class Rulebook(Record):
    """The rules for all examples come first, then those for single examples, in their order.

    Its ``rules`` are those on counts. Any others are its ``patterns``.
    """

    column_starts: Int64s  # of each group's columns, when those of all groups are numbered in a row
    by_column: Int64s  # the terms on whole groups, sorted by that number
    by_column_starts: Int64s
    placed: Int64s  # the other terms, which are on one position

    groups: Int64s  # of each term
    positions: Int64s
    columns: Int64s
    coefficients: Float64s  # whole numbers
    ranges: Int64s

    term_starts: Int64s  # of each range
    lows: Float64s
    highs: Float64s
    units: Float64s  # what 1 of a range's sum is in the user's terms
    only_rises: Int64s  # none of its coefficients is negative
    is_negated: Int64s  # its rule gains from its being false

    range_starts: Int64s  # of each rule
    program_starts: Int64s
    programs: Int64s  # in postfix order
    penalties: Float64s  # infinite for a hard rule, and 0 for a learned one
    learned: Int64s  # a rule's place among the learned penalties, or -1
    is_additive: Int64s  # each occurrence of a part breaks it, so it can join that part's score
    examples: Int64s  # -1 for a rule on all
    n_learned: int
    has_soft_rules: bool
    has_ties: bool  # some rule is not additive, and so ties parts together

    def __init__(self, rules: Sequence[Rule], names: Names) -> None:
        self.rules = sorted((r for r in rules if type(r._formula) is not Pattern), key=_example_of)
        self.patterns, self.given = None, (rules, names)
        if len(self.rules) < len(rules):
            from margrave.structures.rules.patterns import Patterns

            self.patterns = Patterns([r for r in rules if type(r._formula) is Pattern], names)
        ranges: list[_WholeRange] = []
        programs, is_additive, is_negated, range_starts = [], [], [], [0]
        for rule in self.rules:
            whole: Any = rule._formula
            is_measured = rule._penalty != math.inf and isinstance(whole, Range)
            own: list[Range] = []
            try:
                steps = _program(whole, own, 0)
                ranges += [_in_whole_numbers(formula, names, is_measured) for formula in own]
            except ValueError as error:
                raise ValueError(f"rule {rule}: {error}") from None
            programs.append([step + range_starts[-1] if step >= 0 else step for step in steps])
            is_additive.append(len(steps) == 1 and _is_additive(ranges[-1]))
            is_negated += _negations(whole, False)
            range_starts.append(len(ranges))

        terms = [(*term, c, k) for k, each in enumerate(ranges) for term, c in each.terms.items()]
        groups, positions, columns, coefficients, owners = np.array(terms, int).reshape(-1, 5).T
        column_starts = offsets(names.widths)
        on_all = np.flatnonzero(positions == EVERY)
        places = (column_starts[groups] + columns)[on_all]
        is_learned = np.array([rule._penalty is None for rule in self.rules], bool)
        super().__init__(
            column_starts=column_starts,
            by_column=on_all[np.argsort(places, kind="stable")],
            placed=np.flatnonzero(positions != EVERY),
            by_column_starts=offsets(np.bincount(places, minlength=column_starts[-1])),
            groups=groups,
            positions=positions,
            columns=columns,
            coefficients=coefficients,
            ranges=owners,
            term_starts=offsets([len(each.terms) for each in ranges]),
            lows=[each.low for each in ranges],
            highs=[each.high for each in ranges],
            units=[each.unit for each in ranges],
            only_rises=[all(c > 0 for c in each.terms.values()) for each in ranges],
            is_negated=is_negated,
            range_starts=range_starts,
            program_starts=offsets(list(map(len, programs))),
            programs=[step for program in programs for step in program],
            penalties=[rule._penalty or 0.0 for rule in self.rules],
            learned=is_learned * is_learned.cumsum() - 1,
            is_additive=is_additive,
            examples=list(map(_example_of, self.rules)),
            n_learned=int(is_learned.sum()),
            has_soft_rules=any(rule._penalty != math.inf for rule in self.rules),
            has_ties=not all(is_additive),
        )

    def require_examples(self, n_examples: int) -> None:
        if len(self.examples) and self.examples[-1] >= n_examples:
            raise ValueError(f"rule {self.rules[-1]}: there are only {n_examples} examples")

    @functools.cached_property
    def hard(self) -> "Rulebook":
        """The same book without its soft rules."""
        rules, names = self.given
        return Rulebook([rule for rule in rules if rule._penalty == math.inf], names)


def _example_of(rule: Rule) -> int:
    return -1 if rule._example is None else rule._example


def _program(formula: Range | Logic, ranges: list[Range], depth: int) -> list[int]:
    """Return a formula's steps, and add to the list the ranges that they name."""
    if depth > _DEEPEST:
        raise ValueError(f"it nests more than {_DEEPEST} deep")
    if isinstance(formula, Range):
        ranges.append(formula)
        return [len(ranges) - 1]
    first, *others = (_program(operand, ranges, depth + 1) for operand in formula.operands)
    joiner = AND if formula.operator == "and" else OR
    steps = first + [step for other in others for step in (*other, joiner)]
    return [*steps, NOT] if formula.operator == "not" else steps


def _negations(formula: Range | Logic, is_negated: bool) -> list[bool]:
    if isinstance(formula, Range):
        return [is_negated]
    is_negated ^= formula.operator == "not"
    return [each for operand in formula.operands for each in _negations(operand, is_negated)]


def _in_whole_numbers(formula: Range, names: Names, is_measured: bool) -> _WholeRange:
    """Scale a range. Round its bounds inwards, unless the distance to them is measured."""
    totals: defaultdict[Term, Fraction] = defaultdict(Fraction)
    for count, coefficient in formula.terms:
        fraction = _fraction(coefficient)
        for term in names.terms(count):
            totals[term] += fraction
    exact = [bound for bound in (formula.low, formula.high) if is_measured and math.isfinite(bound)]
    scale = math.lcm(*(value.denominator for value in [*totals.values(), *map(_fraction, exact)]))
    terms = {term: int(value * scale) for term, value in totals.items() if value}
    if any(abs(value) > 10**6 for value in terms.values()):
        raise ValueError("its numbers need more than six digits: round them")
    low = math.ceil(_fraction(formula.low) * scale) if formula.low > -math.inf else -math.inf
    high = math.floor(_fraction(formula.high) * scale) if formula.high < math.inf else math.inf
    if all(value < 0 for value in terms.values()):  # the fast paths need sums that rise
        return _WholeRange({term: -value for term, value in terms.items()}, -high, -low, 1 / scale)
    return _WholeRange(terms, low, high, 1 / scale)


def _fraction(value: float) -> Fraction:
    return Fraction(value).limit_denominator(10**9)


def _is_additive(whole: _WholeRange) -> bool:
    # Edges may share their parts, so a position can be singled out only in group 0.
    is_plain = all(c > 0 and (t.position == EVERY or t.group == 0) for t, c in whole.terms.items())
    return is_plain and whole.low <= 0 and whole.high == 0

"""A structure under rules: compiled search first, and HiGHS where that is not enough."""

import math
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.blocks import Block, Blocks
from margrave._core.contract import HEURISTIC, RELAXED, Structure, Workspace
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import EMPTY, append, compiled, helper, kernel, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, FactorStructure, factors_in
from margrave.structures.rules.breaches import add_up, breach_of, learned_part, list_rules, worth_of
from margrave.structures.rules.program import Program, Sum
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.search import (
    BEST,
    IMPOSSIBLE,
    LEGAL,
    NOTHING,
    fold_rules,
    search,
    sum_under_rules,
)

INFERENCES = ("auto", "fast", "exact", "ilp", "lp")
BREACHES = "breaches"  # the block of the rules with learned penalties
_scratch = scratch_for(__name__, Scratch)


class NoOutputError(ValueError):
    """No legal output was found. There is none, unless ``work.quality`` is now heuristic."""


class Constrained(Structure):
    """Its parts are the inner structure's, then the breach of each rule with a learned penalty."""

    inner: FactorStructure
    book: Rulebook
    scales: Float64s  # of each block's scores; empty if all are 1
    first_example: int  # the number that the book gives to example 0
    searches: bool  # in compiled code, before HiGHS
    settles: bool  # for any legal answer of that search
    relaxes: bool
    seconds: float  # that HiGHS may take on an example
    expects_output: bool = True  # so it is worth finding the rules to blame if there is none

    _has_called_highs = False

    @classmethod
    def of(
        cls,
        inner: FactorStructure,
        book: Rulebook,
        inference: str = "exact",
        time_limit: float | None = None,
        scales: Float64s = EMPTY,
        first_example: int = 0,
    ) -> "Constrained":
        return cls(
            starts=inner.starts,
            inner=inner,
            book=book,
            scales=scales,
            first_example=first_example,
            searches=checks.one_of("inference", inference, INFERENCES) not in ("ilp", "lp"),
            settles=inference == "fast",
            relaxes=inference == "lp",
            seconds=math.inf if time_limit is None else checks.positive("time_limit", time_limit),
        )

    def blocks(self) -> Blocks:
        n_learned = self.book.n_learned
        return self.inner.blocks() | ({BREACHES: Block((n_learned,))} if n_learned else {})

    def needs_gil(self) -> bool:
        return self._has_called_highs or not self.searches

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        found = search(self, example, work) if self.searches else NOTHING
        if found > NOTHING:
            self.encode(example, work)
        if found == LEGAL and self.settles:
            work.quality = HEURISTIC
        elif found != BEST:
            self.solve(example, found, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        book, work.bonus = self.book, 0.0
        self.inner.encode(example, work)
        if not book.has_soft_rules:
            return
        rules, sums = _measure(self, example, work)
        for rule in rules:
            breach = breach_of(book, rule, sums) if book.penalties[rule] < np.inf else 0.0
            if breach > 0 and book.learned[rule] >= 0:
                append(work.output.ids, learned_part(book, rule, work))
                append(work.output.amounts, breach)
            elif breach > 0:
                work.bonus -= breach * book.penalties[rule]

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        return self.inner.allows(example, work) and self.broken_rule(example, work) < 0

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        """Sum under the additive rules. Callers must say that the others are left out."""
        return sum_under_rules(self, example, work)

    @compiled
    def broken_rule(self, example: int, work: Workspace) -> int:
        """Return a hard rule that ``work.labels`` break, by its index, or -1."""
        book, (rules, sums) = self.book, _measure(self, example, work)
        for rule in rules:
            if book.penalties[rule] == np.inf and breach_of(book, rule, sums) > 0:
                return rule  # type: ignore[no-any-return]
        return -1

    @compiled
    def fold(self, example: int, work: Workspace) -> bool:
        return fold_rules(self, example, work)

    def worths(self, example: int, work: Workspace) -> Float64s:
        """Return what each of the book's rules adds to the score of ``work.labels``."""
        worths = np.zeros(len(self.book.rules))
        _find_worths(self, example, work, worths)
        return worths

    def solve(self, example: int, found: int, work: Workspace) -> None:
        """Decode with HiGHS. If search found a legal answer, ``work`` holds it to fall back on."""
        if found == IMPOSSIBLE and not self.expects_output:
            raise NoOutputError
        book, rules, self._has_called_highs = self.book, self._rules(example), True
        program = self._program(example, work)
        breaches = {rule: program.add_rule(book, rule) for rule in rules}
        variables, parts = program.parts()
        amounts, bonuses = np.ones(len(parts)), np.zeros(program.n_variables)
        for rule, breach in breaches.items():
            if book.learned[rule] >= 0:
                part = work.scores.size - book.n_learned + book.learned[rule]
                variables, amounts = np.append(variables, breach[0]), np.append(amounts, breach[1])
                parts = np.append(parts, np.full(len(breach[0]), part))
            elif book.penalties[rule] < math.inf:
                np.add.at(bonuses, breach.variables, -book.penalties[rule] * breach.coefficients)
        scores = self._scaled(program, np.nan_to_num(work.scores.used(), neginf=0))
        gains = np.bincount(variables, amounts * scores[parts], program.n_variables)
        values, is_finished = program.maximise(
            gains + work.bonus_scale * bonuses, self.relaxes, self.seconds
        )

        def worth() -> Any:
            output = work.output
            return output.amounts.used() @ scores[output.ids.used()] + work.bonus_scale * work.bonus

        if not is_finished:
            work.quality = HEURISTIC
        if values is None and found != LEGAL:
            raise self._failure(example, is_finished, work)
        if values is not None and self.relaxes and np.abs(values - values.round()).max() > 1e-7:
            is_used = values[variables] > 1e-12
            work.labels.fill([-1] * len(program.labels))
            work.output.ids.fill(parts[is_used])
            work.output.amounts.fill((amounts * values[variables])[is_used])
            work.bonus, work.quality = bonuses @ values[: len(bonuses)], max(work.quality, RELAXED)
        elif values is not None:
            earlier = (worth(), work.labels.used().copy()) if found == LEGAL else None
            work.labels.fill([values[labels].argmax() for labels in program.labels])
            self.encode(example, work)
            if (rule := self.broken_rule(example, work)) >= 0:  # by less than HiGHS's tolerance
                work.quality = HEURISTIC
                if not earlier:
                    raise ValueError(
                        f"example {self._number(example)}: the numbers in {book.rules[rule]} "
                        "have too many digits for the integer solver: round them"
                    )
            if earlier and (rule >= 0 or earlier[0] > worth()):
                work.labels.fill(earlier[1])
                self.encode(example, work)

    def first_breaches(self, labels: Int32s) -> Any:
        """Return for each example a hard rule that its labels break, by its index, or -1."""
        rules = np.full(len(self.starts) - 1, -1, np.int32)
        _find_breaches(self, labels, rules, Workspace())
        return rules

    def _rules(self, example: int) -> Any:
        return np.flatnonzero(np.isin(self.book.examples, (-1, self._number(example))))

    def _number(self, example: int) -> int:
        return self.first_example + example

    def _program(self, example: int, work: Workspace) -> Program:
        self.inner.describe(example, factors := Factors())
        by_block = self.inner.forbidden()
        groups = list(self.inner.blocks()) if by_block else []
        try:
            program = Program(factors, {groups.index(name): by_block[name] for name in by_block})
        except ValueError as error:
            raise ValueError(f"example {self._number(example)}: {error}") from None
        variables, parts = program.parts()
        program.require(Sum(variables, work.scores.used()[parts] == -np.inf), 0, 0)
        return program

    def _scaled(self, program: Program, scores: Float64s) -> Float64s:
        factors = np.ones(len(scores))
        for group, scale in enumerate(self.scales):
            for factor in range(program.groups[group], program.groups[group + 1]):
                factors[program.first_parts[factor] + program.cells[factor][1]] = scale
        return scores * factors

    def _failure(self, example: int, is_finished: bool, work: Workspace) -> ValueError:
        if not self.expects_output:
            return NoOutputError()
        book, place = self.book, f"example {self._number(example)}"
        if not is_finished:
            return ValueError(f"{place}: no legal output was found in time; raise time_limit")
        # Leave out each rule in turn, and keep it out if the rest still cannot be met.
        guilty = [rule for rule in self._rules(example) if book.penalties[rule] == math.inf]
        for suspect in list(guilty):
            program = self._program(example, work)
            for rule in set(guilty) - {suspect}:
                program.add_rule(book, rule)
            values, is_finished = program.maximise(np.zeros(1), False, self.seconds)
            if values is None and is_finished:
                guilty.remove(suspect)
        if not guilty:
            return ValueError(f"{place}: no output is possible without a score of -inf")
        names = " together with ".join(str(book.rules[rule]) for rule in guilty)
        return ValueError(f"{place}: no output can meet the rule {names}")


@helper
def _measure(ruled: Constrained, example: int, work: Workspace) -> tuple[Int64s, Float64s]:
    """Return an example's rules, and the sums of their ranges for ``work.labels``."""
    book, number = ruled.book, ruled.first_example + example
    sums = span(resize(_scratch(work).floats, len(book.lows)), 0, len(book.lows))
    ruled.inner.describe(example, factors_in(work))
    add_up(book, number, work, sums)
    rules = resize(_scratch(work).ints, len(book.examples))
    return rules[: list_rules(book, number, rules)], sums


@kernel
def _find_worths(ruled: Constrained, example: int, work: Workspace, worths: Float64s) -> None:
    rules, sums = _measure(ruled, example, work)
    for rule in rules:
        worths[rule] = worth_of(ruled.book, rule, sums, work)


@kernel
def _find_breaches(structure: Constrained, labels: Int32s, broken: Int32s, work: Workspace) -> None:
    starts = structure.starts
    for example in range(len(broken)):
        size = starts[example + 1] - starts[example]
        copy(labels[starts[example] :], resize(work.labels, size), size)
        broken[example] = structure.broken_rule(example, work)

"""A structure under rules: compiled search first, and HiGHS where that is not enough."""

import math
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.arrays import Float64s, Int32s
from margrave._core.buffers import append, resize
from margrave._core.contract import HEURISTIC, RELAXED, Structure, Workspace
from margrave._core.jit import compiled, helper, kernel
from margrave._core.records import EMPTY
from margrave._core.simd import span
from margrave.structures.factors import FactorStructure
from margrave.structures.rules.program import Program, Sum
from margrave.structures.rules.rulebook import Rulebook, breach_of, tally_columns
from margrave.structures.rules.search import (
    BEST,
    LEGAL,
    NOTHING,
    Setting,
    count_rules,
    nth_rule,
    rules_of,
    search,
)

INFERENCES = ("auto", "fast", "exact", "ilp", "lp")


class Constrained(Structure):
    """Its parts are the inner structure's, then the breach of each rule with a learned penalty."""

    setting: Setting
    searches: bool  # in compiled code, before HiGHS
    settles: bool  # for any legal answer of that search
    relaxes: bool
    seconds: float  # that HiGHS may take on an example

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
            setting=Setting(inner=inner, book=book, scales=scales, first_example=first_example),
            searches=checks.one_of("inference", inference, INFERENCES) not in ("ilp", "lp"),
            settles=inference == "fast",
            relaxes=inference == "lp",
            seconds=math.inf if time_limit is None else checks.positive("time_limit", time_limit),
        )

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        found = search(self.setting, example, work) if self.searches else NOTHING
        if found != NOTHING:
            self.encode(example, work)
        if found == LEGAL and self.settles:
            work.quality = HEURISTIC
        elif found != BEST:
            self.solve(example, found, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        book, rules, work.bonus = self.setting.book, rules_of(self.setting, example), 0.0
        self.setting.inner.encode(example, work)
        is_tallied = False
        for k in range(count_rules(rules)):
            rule = nth_rule(rules, k)
            if book.penalties[rule] < np.inf:
                breach = _breach(self.setting, example, rule, is_tallied, work)
                work.bonus -= breach * book.penalties[rule]
                is_tallied = True
                if breach > 0 and book.learned[rule] >= 0:
                    append(work.output.ids, work.scores.size - book.n_learned + book.learned[rule])
                    append(work.output.amounts, breach)

    def solve(self, example: int, found: int, work: Workspace) -> None:
        """Decode with HiGHS. If ``found``, ``work`` holds a legal answer to fall back on."""
        book, rules = self.setting.book, self._rules(example)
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

        if values is None and not found:
            raise self._failure(example, is_finished, work)
        if values is not None and self.relaxes and np.abs(values - values.round()).max() > 1e-7:
            is_used = values[variables] > 1e-12
            work.labels.fill([-1] * len(program.labels))
            work.output.ids.fill(parts[is_used])
            work.output.amounts.fill((amounts * values[variables])[is_used])
            work.bonus, work.quality = bonuses @ values[: len(bonuses)], max(work.quality, RELAXED)
        elif values is not None:
            earlier = (worth(), work.labels.used().copy()) if found else None
            work.labels.fill([values[labels].argmax() for labels in program.labels])
            self.encode(example, work)
            if earlier and earlier[0] > worth():
                work.labels.fill(earlier[1])
                self.encode(example, work)
        if not is_finished:
            work.quality = HEURISTIC

    def first_breaches(self, labels: Int32s) -> Any:
        """Return for each example a hard rule that its labels break, by its index, or -1."""
        rules = np.full(len(self.starts) - 1, -1, np.int32)
        _find_breaches(self.setting, labels, rules, Workspace())
        return rules

    def _rules(self, example: int) -> Any:
        return np.flatnonzero(np.isin(self.setting.book.examples, (-1, self._number(example))))

    def _number(self, example: int) -> int:
        return self.setting.first_example + example

    def _program(self, example: int, work: Workspace) -> Program:
        self.setting.inner.describe(example, work.factors)
        try:
            program = Program(work.factors, self.setting.inner.forbidden())
        except ValueError as error:
            raise ValueError(f"example {self._number(example)}: {error}") from None
        variables, parts = program.parts()
        program.require(Sum(variables, work.scores.used()[parts] == -np.inf), 0, 0)
        return program

    def _scaled(self, program: Program, scores: Float64s) -> Float64s:
        factors = np.ones(len(scores))
        for group, scale in enumerate(self.setting.scales):
            for factor in range(program.groups[group], program.groups[group + 1]):
                factors[program.first_parts[factor] + program.cells[factor][1]] = scale
        return scores * factors

    def _failure(self, example: int, is_finished: bool, work: Workspace) -> ValueError:
        book, place = self.setting.book, f"example {self._number(example)}"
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
def _breach(setting: Setting, example: int, rule: int, is_tallied: bool, work: Workspace) -> float:
    book = setting.book
    tally = span(resize(work.outer.floats, book.tally_starts[-1]), 0, book.tally_starts[-1])
    if not is_tallied:
        setting.inner.describe(example, work.factors)
        tally_columns(book, work.factors, work.labels.data, tally)
    return breach_of(book, rule, work.factors, work.labels.data, tally)


@kernel
def _find_breaches(setting: Setting, labels: Int32s, broken: Int32s, work: Workspace) -> None:
    starts = setting.inner.starts
    for example in range(len(broken)):
        own = resize(work.labels, starts[example + 1] - starts[example])
        for variable in range(work.labels.size):
            own[variable] = labels[starts[example] + variable]
        rules = rules_of(setting, example)
        for k in range(count_rules(rules)):
            breach = _breach(setting, example, nth_rule(rules, k), k > 0, work)
            if breach > 0 and setting.book.penalties[nth_rule(rules, k)] == np.inf:
                broken[example] = nth_rule(rules, k)
                break

"""Decode with HiGHS. An answer is exact only if, scored again, it reaches the solver's bound."""

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from margrave._core.contract import HEURISTIC, RELAXED, Workspace
from margrave._core.pulse import Pulse
from margrave._jit.arrays import Float64s
from margrave.structures.factors import Factors
from margrave.structures.rules.incumbent import BEST, IMPOSSIBLE, LEGAL, NOTHING
from margrave.structures.rules.program import LARGEST_PROGRAM, Program, Sum, TooLargeError

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

_HEAVIEST_RELAXED = 1e6  # times the largest score; a lighter penalty still gives a bound
_MASK = -1e8  # a lower score only rules a label out, so it must not widen the tolerance
_MOST_NAMED = 10  # rules in a message


class Solving:
    """One example's turn with HiGHS."""

    def __init__(self, ruled: "Constrained", example: int, pulse: Pulse, work: Workspace) -> None:
        self.ruled, self.example, self.pulse, self.work = ruled, example, pulse, work
        number, owners = ruled.first_example + example, ruled.book.examples
        self.rules = np.flatnonzero((owners == -1) | (owners == number)).tolist()
        self.place = f"example {number}"

    def improve(self, found: int) -> int:
        """Put the best answer in ``work``, and say what it is, given what ``work`` held before."""
        try:
            found = self._improve(found == LEGAL)
        except TooLargeError:
            if found != LEGAL:
                raise ValueError(
                    f"{self.place}: its integer program has over {LARGEST_PROGRAM:,} variables: "
                    "split it"
                ) from None
        except TimeoutError:
            pass
        if found in (NOTHING, LEGAL):  # neither is proven
            self.work.quality = HEURISTIC
        return found

    def failure(self, found: int) -> ValueError:
        """Return the error for an example without an answer."""
        if found == NOTHING:
            return ValueError(f"{self.place}: no legal output was found in time; raise time_limit")
        book = self.ruled.book
        guilty = [rule for rule in self.rules if book.penalties[rule] == math.inf]
        patterns = book.patterns.rules if book.patterns else []
        # Leave out ever shorter runs of rules, for good if the rest still cannot be met.
        with contextlib.suppress(TimeoutError, TooLargeError):
            for power in range(max(len(guilty) - 1, 1).bit_length())[::-1]:
                for first in range(0, len(guilty), 2**power)[::-1]:
                    rest = guilty[:first] + guilty[first + 2**power :]
                    guilty = rest if self._clash(rest) else guilty
            if patterns and self._clash(guilty, obeys_patterns=False):
                patterns = []
        if not (rules := [*patterns, *(book.rules[rule] for rule in guilty)]):
            return ValueError(f"{self.place}: no output is possible without a score of -inf")
        names = list(map(str, rules[:_MOST_NAMED]))
        names += [f"{len(rules) - len(names)} more"] * (len(rules) > len(names))
        joined = " together with ".join(names)
        return ValueError(f"{self.place}: no output can meet the rule {joined}")

    def _improve(self, is_legal: bool) -> int:
        ruled, work, program = self.ruled, self.work, self._program(self.ruled.relaxes)
        variables, parts = program.parts()
        learned, learned_parts, bonuses = self._add_rules(program)
        scores = self._scaled(program)
        gains = np.bincount(variables, scores[parts], program.n_variables).astype(float)
        scale = np.abs(gains[gains > _MASK]).max(initial=0) or np.abs(gains).max(initial=0)
        if ruled.relaxes and scale:
            bonuses = bonuses.clip(-_HEAVIEST_RELAXED * scale / work.bonus_scale)
        rewards = work.bonus_scale * bonuses
        np.add.at(rewards, learned.variables, learned.coefficients * scores[learned_parts])
        with self._named_errors():
            values, bound = program.maximise(gains, rewards)

        best, labels = (self._score(scores) if is_legal else -math.inf), work.labels.used().copy()
        if values is not None:
            work.labels.fill([values[own].argmax() for own in program.labels])
            if is_legal and best > self._score(scores):
                work.labels.fill(labels)
            best = self._score(scores)
        if best > -math.inf and abs(bound - best) <= 1e-8 * scale + 1e-12 * abs(best):
            return BEST
        if ruled.relaxes and values is not None:
            amounts = np.append(values[variables], learned.coefficients * values[learned.variables])
            work.labels.fill([-1] * len(program.labels))
            work.output.ids.fill(np.append(parts, learned_parts)[amounts > 1e-12])
            work.output.amounts.fill(amounts[amounts > 1e-12])
            work.bonus, work.quality = bonuses @ values[: len(bonuses)], max(work.quality, RELAXED)
            return BEST  # of the relaxation
        if best > -math.inf:
            return LEGAL
        if values is not None:
            raise ValueError(f"{self.place}: HiGHS's answer breaks a rule; use inference='exact'")
        return NOTHING if bound > -math.inf else IMPOSSIBLE

    def _add_rules(self, program: Program) -> tuple[Sum, Any, Float64s]:
        """Return the breaches that have learned penalties, their parts, and the given bonuses."""
        book = self.ruled.book
        breaches = {rule: program.add_rule(book, rule) for rule in self.rules}
        learned, parts = Sum(np.zeros(0, int), np.zeros(0)), np.zeros(0, int)
        bonuses = np.zeros(program.n_variables)
        for rule, breach in breaches.items():
            if book.learned[rule] >= 0:
                part = self.work.scores.size - book.n_learned + book.learned[rule]
                learned = learned.plus(*breach)
                parts = np.append(parts, np.full(len(breach.variables), part))
            elif book.penalties[rule] < math.inf:
                np.add.at(bonuses, breach.variables, -book.penalties[rule] * breach.coefficients)
        return learned, parts, bonuses

    def _score(self, scores: Float64s) -> float:
        """List the parts of ``work.labels``, and return their score: -inf if they are illegal."""
        work, output = self.work, self.work.output
        self.ruled.encode(self.example, work)
        parts = output.ids.used()
        if not self.ruled.allows(self.example, work) or -np.inf in work.scores.used()[parts]:
            return -math.inf
        return float(output.amounts.used() @ scores[parts] + work.bonus_scale * work.bonus)

    def _clash(self, rules: list[int], obeys_patterns: bool = True) -> bool:
        program = self._program(is_relaxed=False, has_states=obeys_patterns)
        for rule in rules:
            program.add_rule(self.ruled.book, rule)
        nothing = np.zeros(program.n_variables)
        with self._named_errors():
            return program.maximise(nothing, nothing).bound == -math.inf

    def _program(self, is_relaxed: bool, has_states: bool = True) -> Program:
        inner = self.ruled.inner
        inner.describe(self.example, factors := Factors())
        by_block = inner.forbidden()
        groups = list(inner.blocks()) if by_block else []
        forbidden = {groups.index(name): by_block[name] for name in by_block}
        program = Program(factors, forbidden, is_relaxed, self.pulse)
        if has_states and not inner.is_pairwise():
            from margrave.structures.rules.flows import add_flow

            add_flow(program, cast(Any, inner), self.example)
        variables, parts = program.parts()
        program.require(Sum(variables, self.work.scores.used()[parts] == -np.inf), 0, 0)
        return program

    def _scaled(self, program: Program) -> Float64s:
        scores = np.nan_to_num(self.work.scores.used(), neginf=0)
        factors = np.ones(len(scores))
        for group, scale in enumerate(self.ruled.scales):
            for factor in range(program.groups[group], program.groups[group + 1]):
                factors[program.first_parts[factor] + program.cells[factor][1]] = scale
        return np.asarray(scores * factors)

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise MemoryError(
                f"{self.place}: HiGHS ran out of memory: split it, or use inference='fast'"
            ) from None
        except ValueError as error:
            raise ValueError(f"{self.place}: {error}") from None

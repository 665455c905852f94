"""A structure under rules: compiled search first, and HiGHS where that is not enough."""

import math
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.blocks import BREACHES, Block, Blocks
from margrave._core.contract import HEURISTIC, NoMarginalsError, Structure, Workspace
from margrave._core.pulse import Pulse, pulse_of, start_clock
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import EMPTY, Ints, append, compiled, helper, kernel, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import FactorStructure, factors_in
from margrave.structures.rules import breaches
from margrave.structures.rules.folding import fold
from margrave.structures.rules.incumbent import BEST, IMPOSSIBLE, LEGAL, NOTHING, Incumbent
from margrave.structures.rules.prices import price_ties
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.search import search
from margrave.structures.rules.solving import Solving
from margrave.structures.rules.sums.marginals import sum_under_rules
from margrave.structures.rules.sums.steps import lay_out_steps
from margrave.structures.rules.sums.trellis import sum_over_trellis
from margrave.structures.rules.timing import seconds_left

INFERENCES = ("auto", "fast", "exact", "ilp", "lp")
_scratch = scratch_for(__name__, Scratch)


class NoOutputError(ValueError):
    """No legal output was found. There is none, unless ``work.quality`` is now heuristic."""


class Constrained(Structure):
    """Its parts are the inner structure's, then the breach of each rule with a learned penalty.

    `price` and `sum_in_trellis` are methods so that they are compiled only if a job needs them.
    """

    inner: FactorStructure
    book: Rulebook
    scales: Float64s  # of each block's scores; empty if all are 1
    first_example: int  # the number that the book gives to example 0
    searches: bool  # in compiled code, before HiGHS
    settles: bool  # for any legal answer of that search
    relaxes: bool
    seconds: float  # that an example may take
    masks: Float64s  # of each group's columns, for sums under ties; empty if all are allowed
    is_rough: bool = False  # its sums only set a temperature, so they leave out costly ties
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
        inner = book.patterns.over(inner) if book.patterns else inner
        return cls(
            starts=inner.starts,
            n_hidden=inner.n_hidden,
            inner=inner,
            book=book,
            scales=scales,
            first_example=first_example,
            searches=checks.one_of("inference", inference, INFERENCES) not in ("ilp", "lp"),
            settles=inference == "fast",
            relaxes=inference == "lp",
            seconds=math.inf if time_limit is None else checks.positive("time_limit", time_limit),
            masks=_masks(inner, book) if book.has_ties else EMPTY,
        )

    def blocks(self) -> Blocks:
        n_learned = self.book.n_learned
        return self.inner.blocks() | ({BREACHES: Block((n_learned,))} if n_learned else {})

    def needs_gil(self) -> bool:
        return self._has_called_highs or not self.searches

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        start_clock(work, self.seconds)
        found = search(self, example, work) if self.searches else NOTHING
        if found >= LEGAL:
            self.encode(example, work)
        if found == LEGAL and self.settles:
            work.quality = HEURISTIC
        elif found != BEST:
            self.solve(example, found, pulse_of(work), work)

    @compiled
    def price(self, example: int, ties: Ints, best: Incumbent, work: Workspace) -> bool:
        return price_ties(self, example, span(ties.data, 0, ties.size), best, work)

    def solve(self, example: int, found: int, pulse: Pulse, work: Workspace) -> None:
        """Decode with HiGHS. If search found a legal answer, ``work`` holds it to fall back on."""
        solving = Solving(self, example, pulse, work)
        if found != IMPOSSIBLE:
            self._has_called_highs = True
            found = solving.improve(found)
        if found < LEGAL:
            raise solving.failure(found) if self.expects_output else NoOutputError()

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        book, work.bonus = self.book, 0.0
        self.inner.encode(example, work)
        if not book.has_soft_rules:
            return
        rules, sums = _measure(self, example, work)
        for rule in rules:
            breach = breaches.breach_of(book, rule, sums) if book.penalties[rule] < np.inf else 0.0
            if breach > 0 and book.learned[rule] >= 0:
                append(work.output.ids, breaches.learned_part(book, rule, work))
                append(work.output.amounts, breach)
            elif breach > 0:
                work.bonus -= breach * book.penalties[rule]

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        return self.inner.allows(example, work) and self.broken_rule(example, work) < 0

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        return sum_under_rules(self, example, False, work)

    @compiled
    def marginalise_for_runs(self, example: int, work: Workspace) -> float:
        """Do the same, and leave in ``work`` what `runs.share_of_run` needs."""
        return sum_under_rules(self, example, True, work)

    @compiled
    def sum_in_trellis(self, example: int, ties: Ints, work: Workspace) -> float:
        """Sum over folded scores. A rough sum that runs out of room or time is NaN."""
        start_clock(work, self.seconds)
        rules = span(ties.data, 0, ties.size)
        fits = self.inner.is_pairwise() and lay_out_steps(self.book, rules, self.masks, work)
        log_sum = sum_over_trellis(self.book, rules, work) if fits else np.nan
        if np.isnan(log_sum) and not self.is_rough:
            self.refuse_sum(example, ties, pulse_of(work))
        return log_sum

    def refuse_sum(self, example: int, ties: Ints, pulse: Pulse) -> None:
        number = self.first_example + example
        named = f", such as {self.book.rules[ties.data[0]]}," if ties.size else ""
        cause, cure = "have too many states", "use fewer rules, or split the example"
        if not self.inner.is_pairwise():
            cause, cure = (
                "cannot join order=2, max_segment, run_length or a long forbid",
                "drop either",
            )
        elif seconds_left(pulse) <= 0:
            cause, cure = "take too long", f"raise time_limit, {cure}"
        raise NoMarginalsError(
            f"example {number}: the {ties.size} rule(s) that tie its parts together{named} {cause} "
            f"for probabilities or likelihood: {cure}"
        )

    @compiled
    def broken_rule(self, example: int, work: Workspace) -> int:
        """Return a hard rule that ``work.labels`` break, by its index, or -1."""
        book, (rules, sums) = self.book, _measure(self, example, work)
        for rule in rules:
            if book.penalties[rule] == np.inf and breaches.breach_of(book, rule, sums) > 0:
                return rule  # type: ignore[no-any-return]
        return -1

    @compiled
    def fold(self, example: int, work: Workspace) -> bool:
        """Fold the additive rules into ``work.scores``, and say if a tie rewards a breach."""
        ties = fold(self, example, work).ties
        return breaches.can_reward(self.book, span(ties.data, 0, ties.size), work)

    def worths(self, example: int, work: Workspace) -> Float64s:
        """Return what each of the book's rules adds to the score of ``work.labels``."""
        worths = np.zeros(len(self.book.rules))
        _find_worths(self, example, work, worths)
        return worths

    def first_breaches(self, labels: Int32s) -> list[Any]:
        """Return for each example a hard rule that its labels break, or None."""
        broken, is_legal = np.empty(len(self.starts) - 1, np.int32), np.empty_like(self.starts)
        _find_breaches(self, labels, broken, is_legal, Workspace())
        rules: list[Any] = [self.book.rules[k] if k >= 0 else None for k in broken.tolist()]
        if patterns := self.book.patterns:
            suspects = np.flatnonzero((is_legal[:-1] == 0) & (broken < 0)).tolist()
            for k, rule in zip(
                suspects, patterns.broken_by(labels, self.starts, suspects), strict=True
            ):
                rules[k] = rule
        return rules


def _masks(inner: FactorStructure, book: Rulebook) -> Float64s:
    if not (forbidden := inner.forbidden()):
        return EMPTY  # type: ignore[no-any-return]
    masks, starts = np.zeros(book.column_starts[-1]), book.column_starts.tolist()
    for name, first, end in zip(inner.blocks(), starts, starts[1:], strict=False):
        if name in forbidden:
            masks[first:end][forbidden[name][: end - first]] = -np.inf
    return masks


@helper
def _measure(ruled: Constrained, example: int, work: Workspace) -> tuple[Int64s, Float64s]:
    """Return an example's rules, and the sums of their ranges for ``work.labels``."""
    book, number, scratch = ruled.book, ruled.first_example + example, _scratch(work)
    sums = span(resize(scratch.floats, len(book.lows)), 0, len(book.lows))
    ruled.inner.describe(example, factors_in(work))
    breaches.add_up(book, number, work, sums)
    n_rules = breaches.list_rules(book, number, scratch.ints)
    return span(scratch.ints.data, 0, n_rules), sums


@kernel
def _find_worths(ruled: Constrained, example: int, work: Workspace, worths: Float64s) -> None:
    rules, sums = _measure(ruled, example, work)
    for rule in rules:
        worths[rule] = breaches.worth_of(ruled.book, rule, sums, work)


@kernel
def _find_breaches(
    structure: Constrained, labels: Int32s, broken: Int32s, is_legal: Int64s, work: Workspace
) -> None:
    starts = structure.starts
    for example in range(len(broken)):
        size = starts[example + 1] - starts[example]
        copy(labels[starts[example] :], resize(work.labels, size), size)
        broken[example] = structure.broken_rule(example, work)
        is_legal[example] = structure.inner.allows(example, work)

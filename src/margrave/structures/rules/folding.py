"""Fold an example's temperatures and additive rules into its scores, and take them out again."""

from typing import TYPE_CHECKING

from margrave._core.contract import Workspace
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Floats, Ints, Record, append, fresh, inline, resize
from margrave._jit.arrays import Float64s
from margrave.structures.factors import Factors, factors_in, width_of
from margrave.structures.rules.breaches import list_rules, reward_of, visit_parts

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained


class Folded(Record):
    rules: Ints = fresh(Ints)  # of the example
    ties: Ints = fresh(Ints)  # those that could not be folded
    given_scores: Floats = fresh(Floats)


folded_in = scratch_for(__name__, Folded)


@inline
def fold(ruled: "Constrained", example: int, work: Workspace) -> Folded:
    """Change ``work.scores``, and describe the example in `factors_in`."""
    book, folded, factors, scores = ruled.book, folded_in(work), factors_in(work), work.scores
    ruled.inner.describe(example, factors)
    copy(scores.data, resize(folded.given_scores, scores.size), scores.size)
    _scale(ruled.scales, factors, scores.data)
    n_rules, folded.ties.size = list_rules(book, ruled.first_example + example, folded.rules), 0
    for rule in folded.rules.data[:n_rules]:
        if book.is_additive[rule]:
            index = book.range_starts[rule]
            reward = reward_of(book, rule, work) * book.units[index]
            visit_parts(book, index, factors, scores.data, reward)
        else:
            append(folded.ties, rule)
    return folded


@inline
def unfold(folded: Folded, work: Workspace) -> None:
    copy(folded.given_scores.data, work.scores.data, work.scores.size)


@inline
def _scale(scales: Float64s, factors: Factors, scores: Float64s) -> None:
    parts = factors.parts.data
    for group in range(len(scales)):
        first, last = factors.groups.data[group], factors.groups.data[group + 1]
        if first < last:
            for part in range(parts[first], parts[last - 1] + width_of(factors, last - 1)):
                scores[part] *= scales[group]

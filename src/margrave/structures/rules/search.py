"""Find the best output under rules, by best-first search around a decoder that ignores them.

When the decoder's answer breaks a rule, some of its labels must change. The search splits on which
is the first to do so (Lawler 1972), and each branch is one more call of the decoder.
"""

import numpy as np

from margrave._core.arrays import Float64s, Int64s
from margrave._core.buffers import append, resize
from margrave._core.contract import EXACT, Workspace
from margrave._core.jit import helper, inline
from margrave._core.records import Record
from margrave._core.simd import span
from margrave.structures.factors import FactorStructure, column_of, width_of
from margrave.structures.rules.rulebook import (
    Rulebook,
    breach_of,
    factors_of,
    first_rule_of,
    sum_of,
    tally_columns,
)

NOTHING, LEGAL, BEST = 0, 1, 2  # what a search found
_MOST_BRANCHES = 1000


class Setting(Record):
    inner: FactorStructure
    book: Rulebook
    scales: Float64s  # of each group's scores; empty if all are 1
    first_example: int  # the number that the book gives to example 0


@inline
def rules_of(setting: Setting, example: int) -> tuple[int, int, int]:
    """Return how many rules hold for all examples, and the range of this example's own."""
    book, number = setting.book, setting.first_example + example
    return first_rule_of(book, 0), first_rule_of(book, number), first_rule_of(book, number + 1)


@inline
def nth_rule(rules: tuple[int, int, int], k: int) -> int:
    return k if k < rules[0] else k - rules[0] + rules[1]


@inline
def count_rules(rules: tuple[int, int, int]) -> int:
    return rules[0] + rules[2] - rules[1]


@inline
def _reward(book: Rulebook, rule: int, work: Workspace) -> float:
    """Return what a unit of breach adds to the score."""
    if book.learned[rule] >= 0:
        return work.scores.data[work.scores.size - book.n_learned + book.learned[rule]]  # type: ignore[no-any-return]
    return -book.penalties[rule] * work.bonus_scale  # type: ignore[no-any-return]


@helper
def _fold(setting: Setting, rules: tuple[int, int, int], work: Workspace) -> None:
    """Scale the scores, and add to them the rules that can be."""
    book, factors, scores, parts = (
        setting.book,
        work.factors,
        work.scores.data,
        work.factors.parts.data,
    )
    for group in range(len(setting.scales)):
        first, last = factors.groups.data[group], factors.groups.data[group + 1]
        if first < last:
            for part in range(parts[first], parts[last - 1] + width_of(factors, last - 1)):
                scores[part] *= setting.scales[group]
    for k in range(count_rules(rules)):
        rule = nth_rule(rules, k)
        if book.is_additive[rule]:
            index = book.programs[book.program_starts[rule]]
            reward = _reward(book, rule, work) * book.units[index]
            for term in range(book.term_starts[index], book.term_starts[index + 1]):
                first, last = factors_of(book, term, factors)
                for factor in range(first, last):
                    if factor == first or parts[factor] != parts[factor - 1]:
                        scores[parts[factor] + book.columns[term]] += (
                            reward * book.coefficients[term]
                        )


@helper
def _judge(
    book: Rulebook, rules: tuple[int, int, int], work: Workspace, tally: Float64s
) -> tuple[float, int]:
    """Return what the unfolded rules add to the labels' score, and a hard one that is broken."""
    total, is_tallied = 0.0, False
    for k in range(count_rules(rules)):
        rule = nth_rule(rules, k)
        if not book.is_additive[rule]:
            if not is_tallied:
                tally_columns(book, work.factors, work.labels.data, tally)
                is_tallied = True
            breach = breach_of(book, rule, work.factors, work.labels.data, tally)
            if breach > 0:
                if book.penalties[rule] == np.inf:
                    return -np.inf, rule
                total += breach * _reward(book, rule, work)
    return total, -1


@helper
def _blame(book: Rulebook, rule: int, work: Workspace, tally: Float64s, suspects: Float64s) -> None:
    """Mark variables of which one must change: all, unless a sum of counts is too high."""
    factors, labels = work.factors, work.labels.data
    is_excess, index = False, 0
    if rule >= 0 and book.program_starts[rule + 1] - book.program_starts[rule] == 1:
        index = book.programs[book.program_starts[rule]]
        is_excess = sum_of(book, index, factors, labels, tally) > book.highs[index]
        for term in range(book.term_starts[index], book.term_starts[index + 1]):
            is_excess &= book.coefficients[term] > 0
    for variable in range(len(suspects)):
        suspects[variable] = not is_excess
    if is_excess:
        for term in range(book.term_starts[index], book.term_starts[index + 1]):
            first, last = factors_of(book, term, factors)
            for factor in range(first, last):
                if column_of(factors, factor, labels) == book.columns[term]:
                    suspects[factors.lefts.data[factor]] = 1
                    if factors.rights.data[factor] >= 0:
                        suspects[factors.rights.data[factor]] = 1


@inline
def _copy(source: Float64s, target: Float64s) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@helper
def search(setting: Setting, example: int, work: Workspace) -> int:
    """Leave the best labels found in ``work.labels``, and say how good they are."""
    book, factors, rules = setting.book, work.factors, rules_of(setting, example)
    setting.inner.describe(example, factors)
    n, n_scores, n_columns = factors.sizes.size, work.scores.size, book.tally_starts[-1]
    n_unary = factors.parts.data[n - 1] + factors.sizes.data[n - 1] if n else 0
    floats = resize(work.outer.floats, n_scores + n_unary + n_columns + _MOST_BRANCHES + 2 * n)
    scores, saved = span(work.scores.data, 0, n_scores), span(floats, 0, n_scores)
    folded, tally = span(floats, n_scores, n_unary), span(floats, n_scores + n_unary, n_columns)
    at = n_scores + n_unary + n_columns
    bounds, best_labels = span(floats, at, _MOST_BRANCHES), span(floats, at + _MOST_BRANCHES, n)
    suspects = span(floats, at + _MOST_BRANCHES + n, n)
    _copy(scores, saved)
    _fold(setting, rules, work)
    _copy(span(scores, 0, n_unary), folded)
    is_proven, quality = True, work.quality
    for k in range(count_rules(rules)):  # a learned reward for breaking a rule voids the bounds
        is_proven &= (
            book.is_additive[nth_rule(rules, k)] or _reward(book, nth_rule(rules, k), work) <= 0
        )

    # A branch is its parent, the variable that it changes, and then its own answer: each label,
    # which is negated (by ~) if the variable is not one of those that must change.
    branches, stride = work.outer.ints, n + 2
    best, n_branches, parent, changed, branches.size = -np.inf, 0, -1, -1, 0
    for _ in range(_MOST_BRANCHES):
        _restrict(branches.data, stride, parent, changed, folded, work)
        work.quality = EXACT
        setting.inner.decode(example, work)
        is_proven &= work.quality == EXACT
        bound = _score_of(setting, work)
        extra, broken = _judge(book, rules, work, tally)
        if bound + extra > best:
            best = bound + extra
            for variable in range(n):
                best_labels[variable] = work.labels.data[variable]
        if bound > best:
            _blame(book, broken, work, tally, suspects)
            append(branches, parent)
            append(branches, changed)
            for variable in range(n):
                label = work.labels.data[variable]
                append(branches, label if suspects[variable] else ~label)
            bounds[n_branches], n_branches = bound, n_branches + 1
        parent, changed = _next_branch(
            branches.data, stride, span(bounds, 0, n_branches), best, parent, changed
        )
        if parent < 0 or (not is_proven and best > -np.inf):
            break

    _copy(saved, scores)
    work.quality = quality
    if best == -np.inf:
        return NOTHING
    for variable in range(n):
        work.labels.data[variable] = best_labels[variable]
    return BEST if is_proven and parent < 0 else LEGAL


@inline
def _score_of(setting: Setting, work: Workspace) -> float:
    score = 0.0 if setting.inner.allows(work) else -np.inf
    for part in span(work.output.ids.data, 0, work.output.ids.size):
        score += work.scores.data[part]
    return score


@helper
def _restrict(
    branches: Int64s, stride: int, parent: int, changed: int, folded: Float64s, work: Workspace
) -> None:
    """Rule out labels as a branch and its ancestors demand."""
    scores, factors = work.scores.data, work.factors
    _copy(folded, scores)
    while parent >= 0:
        labels = span(branches, parent * stride + 2, stride - 2)
        for variable in range(changed + 1):
            for label in range(factors.sizes.data[variable] if labels[variable] >= 0 else 0):
                if (label == labels[variable]) == (variable == changed):
                    scores[factors.parts.data[variable] + label] = -np.inf
        parent, changed = branches[parent * stride], branches[parent * stride + 1]


@helper
def _next_branch(
    branches: Int64s, stride: int, bounds: Float64s, best: float, parent: int, changed: int
) -> tuple[int, int]:
    """Go on to the parent's next suspect, or else to the most promising parent; -1 if none is."""
    while True:
        if parent >= 0:
            for variable in range(changed + 1, stride - 2 if bounds[parent] > best else 0):
                if branches[parent * stride + 2 + variable] >= 0:
                    return parent, variable
            bounds[parent] = -np.inf
        parent, changed, highest = -1, -1, best
        for branch in range(len(bounds)):
            if bounds[branch] > highest:
                parent, highest = branch, bounds[branch]
        if parent < 0:
            return parent, changed

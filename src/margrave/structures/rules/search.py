"""Find the best output under rules, around a decoder that knows nothing of them.

A rule reaches the decoder in the first of three ways that fits. An additive rule is *folded* into
the scores. Another is *counted*, if the decoder can carry counters, once an answer breaks it. For
the rest the search *branches*, and each branch is one more call of the decoder.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from margrave._core.contract import EXACT, Workspace
from margrave._core.scores import score_of_output
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, FactorStructure, factors_in, width_of
from margrave.structures.rules import branches, breaches
from margrave.structures.rules.counting import set_counters, states_of
from margrave.structures.rules.rulebook import Rulebook

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

IMPOSSIBLE, NOTHING, LEGAL, BEST = -1, 0, 1, 2  # what a search found, or proved
_MOST_CALLS = 1000  # of the decoder
_STATES_A_CALL = 16  # a call with more states of counters counts as several
_MOST_LABELS = 2**21  # in all the answers that the tree holds
_scratch = scratch_for(__name__, Scratch)


class _Search(NamedTuple):
    rules: Int64s  # of the example
    sums: Float64s  # of each range, for the latest answer
    given_scores: Float64s
    label_scores: Float64s  # with rules folded in, and no label ruled out by a branch
    best_labels: Int64s
    tree: branches.SearchTree


@helper
def search(ruled: "Constrained", example: int, work: Workspace) -> int:
    """Leave the best labels found in ``work.labels``, and say how good they are."""
    (state, n_unfolded), quality = _begin(ruled, example, work), work.quality
    copy(work.scores.data, state.label_scores, len(state.label_scores))

    found = _explore(ruled, example, state.rules[:n_unfolded], state, work)

    copy(state.given_scores, work.scores.data, work.scores.size)
    copy(state.best_labels, work.labels.data, len(state.best_labels))
    work.quality = quality
    return found


@helper
def sum_under_rules(ruled: "Constrained", example: int, work: Workspace) -> float:
    """Do `Structure.marginalise` under the additive rules, and no others."""
    book, (state, _) = ruled.book, _begin(ruled, example, work)
    breaches.list_rules(
        book, ruled.first_example + example, state.rules
    )  # undo the folding's order
    log_sum = ruled.inner.marginalise(example, work)
    copy(state.given_scores, work.scores.data, work.scores.size)

    marginals = work.marginals.data
    for rule in state.rules:
        if book.learned[rule] >= 0 and book.is_additive[rule]:
            breach = _visit_parts(book, rule, marginals, 0.0, work)
            marginals[breaches.learned_part(book, rule, work)] = breach
    return log_sum


@helper
def fold_rules(ruled: "Constrained", example: int, work: Workspace) -> bool:
    """Scale ``work.scores`` and add the additive rules; say if another rule rewards a breach."""
    (state, n_unfolded), can_reward = _begin(ruled, example, work), False
    for rule in state.rules[:n_unfolded]:
        can_reward |= breaches.reward_of(ruled.book, rule, work) > 0
    return can_reward


@inline
def _begin(ruled: "Constrained", example: int, work: Workspace) -> tuple[_Search, int]:
    """Keep a copy of the scores, then scale and `_fold` them; count the rules that are left."""
    factors = factors_in(work)
    ruled.inner.describe(example, factors)
    state = _lay_out(ruled, example, factors, work)
    copy(work.scores.data, state.given_scores, work.scores.size)
    _scale(ruled.scales, factors, work)
    return state, _fold(ruled.book, state.rules, work)


@inline
def _explore(
    ruled: "Constrained", example: int, rules: Int64s, state: _Search, work: Workspace
) -> int:
    """Search under the rules that are not folded, of which the first ``n_counted`` are counted."""
    book, tree, factors = ruled.book, state.tree, factors_in(work)
    # A reward for breaking a rule voids the bounds, unless the decoder knows of it.
    n_counted, n_states = _count_more(ruled, example, rules, 0, False, state.sums, work)
    is_proven = True
    for rule in rules[n_counted:]:
        is_proven &= breaches.reward_of(book, rule, work) <= 0

    best, branch, n_answers, n_calls = -np.inf, branches.ROOT, 0, 0
    while n_calls < len(tree.bounds):
        copy(state.label_scores, work.scores.data, len(state.label_scores))
        branches.restrict(tree, branch, factors, work.scores.data)
        bound = _decode(ruled.inner, example, n_counted > 0, work)
        is_proven &= work.quality == EXACT
        n_calls += 1 + n_states // _STATES_A_CALL

        breaches.add_up(book, ruled.first_example + example, work, state.sums)
        bound += _judge(book, rules[:n_counted], state.sums, work)[0]
        worth, broken = _judge(book, rules[n_counted:], state.sums, work)
        if bound + worth > best:
            best = bound + worth
            copy(work.labels.data, state.best_labels, len(state.best_labels))

        if bound > best:  # the branch may hold a better output
            before = n_counted
            n_counted, n_states = _count_more(ruled, example, rules, before, True, state.sums, work)
            if n_counted > before:
                continue
            branches.add_answer(tree, n_answers, branch, bound, work)
            if broken >= 0:
                branches.blame(tree, n_answers, book, broken, state.sums, work)
            n_answers += 1
        branch = branches.next_branch(tree, n_answers, branch, best)
        if branch == branches.ROOT and is_proven:
            return BEST if best > -np.inf else IMPOSSIBLE
        if branch == branches.ROOT or (not is_proven and best > -np.inf):
            break
    return LEGAL if best > -np.inf else NOTHING


@inline
def _decode(inner: FactorStructure, example: int, is_counting: bool, work: Workspace) -> float:
    """Call the decoder, and return the score of its answer's parts."""
    work.quality = EXACT
    if is_counting:
        inner.decode_counting(example, work)
    else:
        inner.decode(example, work)
    return score_of_output(work) if inner.allows(example, work) else -np.inf


@inline
def _judge(book: Rulebook, rules: Int64s, sums: Float64s, work: Workspace) -> tuple[float, int]:
    """Return what these rules add to an answer's score, and a hard one that it breaks, or -1."""
    total = 0.0
    for rule in rules:
        total += breaches.worth_of(book, rule, sums, work)
        if total == -np.inf:
            return total, rule
    return total, -1


@helper
def _count_more(
    ruled: "Constrained",
    example: int,
    rules: Int64s,
    n_counted: int,
    has_answer: bool,
    sums: Float64s,
    work: Workspace,
) -> tuple[int, int]:
    """Count the rules that the answer breaks, or at first those that reward a breach, if they fit.

    Move them to the front, and return the numbers of counted rules and of their states.
    """
    book, before, n_states = ruled.book, n_counted, 1.0
    for rule in rules[:before]:
        n_states *= states_of(book, rule)
    for k in range(before, len(rules)):
        rule = rules[k]
        if has_answer:
            matters = breaches.worth_of(book, rule, sums, work) < 0
        else:
            matters = breaches.reward_of(book, rule, work) > 0
        if matters and n_states * states_of(book, rule) <= ruled.inner.most_states(example):
            rules[k], rules[n_counted] = rules[n_counted], rule
            n_counted, n_states = n_counted + 1, n_states * states_of(book, rule)
    if n_counted > before:
        set_counters(book, rules[:n_counted], sums, work)
    return n_counted, int(n_states)


@inline
def _scale(scales: Float64s, factors: Factors, work: Workspace) -> None:
    parts = factors.parts.data
    for group in range(len(scales)):
        first, last = factors.groups.data[group], factors.groups.data[group + 1]
        if first < last:
            for part in range(parts[first], parts[last - 1] + width_of(factors, last - 1)):
                work.scores.data[part] *= scales[group]


@inline
def _fold(book: Rulebook, rules: Int64s, work: Workspace) -> int:
    """Add additive rules to the scores. Move the others to the front; return their number."""
    n_others = 0
    for rule in rules:
        if book.is_additive[rule]:
            _visit_parts(book, rule, work.scores.data, breaches.reward_of(book, rule, work), work)
        else:
            rules[n_others], n_others = rule, n_others + 1
    return n_others


@helper
def _visit_parts(
    book: Rulebook, rule: int, values: Float64s, reward: float, work: Workspace
) -> float:
    """Reward each part by its breach of an additive rule; return the values' summed breach."""
    factors, index, total = factors_in(work), book.range_starts[rule], 0.0
    parts = factors.parts.data
    for term in range(book.term_starts[index], book.term_starts[index + 1]):
        first, last = breaches.factors_of(book, term, factors)
        breach = book.units[index] * book.coefficients[term]
        for factor in range(first, last):
            if factor == first or parts[factor] != parts[factor - 1]:  # shared parts, once
                total += breach * values[parts[factor] + book.columns[term]]
                values[parts[factor] + book.columns[term]] += reward * breach
    return total


@inline
def _lay_out(ruled: "Constrained", example: int, factors: Factors, work: Workspace) -> _Search:
    book, scratch, n = ruled.book, _scratch(work), factors.sizes.size
    n_rules, n_sums, n_scores = len(book.examples), len(book.lows), work.scores.size
    n_labels = factors.parts.data[n - 1] + factors.sizes.data[n - 1] if n else 0
    n_answers = min(_MOST_CALLS, 1 + _MOST_LABELS // (n + 2))
    ints = resize(scratch.ints, n_rules + n + n_answers * (n + 2))
    floats = resize(scratch.floats, n_sums + n_scores + n_labels + n_answers)
    bounds = span(floats, n_sums + n_scores + n_labels, n_answers)
    return _Search(
        span(ints, 0, breaches.list_rules(book, ruled.first_example + example, ints)),
        span(floats, 0, n_sums),
        span(floats, n_sums, n_scores),
        span(floats, n_sums + n_scores, n_labels),
        span(ints, n_rules, n),
        branches.SearchTree(n, bounds, span(ints, n_rules + n, n_answers * (n + 2))),
    )

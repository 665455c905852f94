"""Find the best output under rules, around a decoder that knows nothing of them.

A rule reaches the decoder in the first of three ways that fits. An additive rule is *folded* into
the scores. Another is *counted*, if the decoder can carry counters, once an answer breaks it. For
the rest the search *branches*, and each branch is one more call of the decoder. If that
does not soon prove an answer, the rules are *priced*.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from margrave._core.contract import EXACT, Workspace
from margrave._core.pulse import pulse_of
from margrave._core.scores import score_of_output
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, FactorStructure, factors_in, width_of
from margrave.structures.rules import branches, breaches
from margrave.structures.rules.counting import set_counters, states_of
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.timing import count_cells, is_late

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

IMPOSSIBLE, NOTHING, LEGAL, BEST = -1, 0, 1, 2  # what a search found, or proved
_PROVEN, _UNPROVABLE, _EXHAUSTED, _PAUSED = range(4)  # how branching ended
_QUICK_CELLS, _QUICK_CALLS = 2**24, 64  # the work before prices are tried: the larger of these
_ROUGH_CELLS = 512  # cells × states for each variable, in a sum that only sets a temperature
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

    best, patience = -np.inf, max(_QUICK_CELLS, _QUICK_CALLS * count_cells(factors_in(work))) + 0.0
    while True:
        best, ending = _explore(
            ruled, example, state.rules[:n_unfolded], state, best, patience, work
        )
        if ending == _PROVEN or patience == np.inf or (ending == _UNPROVABLE and best > -np.inf):
            break
        copy(state.label_scores, work.scores.data, len(state.label_scores))
        copy(state.best_labels, work.labels.data, len(state.best_labels))
        best, patience = ruled.price(example, best, work), np.inf
        copy(work.labels.data, state.best_labels, len(state.best_labels))
        ending = _PROVEN if work.quality == EXACT else ending
        if ending != _PAUSED or (ruled.settles and best > -np.inf):
            break

    copy(state.given_scores, work.scores.data, work.scores.size)
    copy(state.best_labels, work.labels.data, len(state.best_labels))
    work.quality = quality
    if ending == _PROVEN:
        return BEST if best > -np.inf else IMPOSSIBLE
    return LEGAL if best > -np.inf else NOTHING


@helper
def sum_under_rules(ruled: "Constrained", example: int, has_runs: bool, work: Workspace) -> float:
    """Do `Structure.marginalise`, in a trellis if rules tie parts together or runs are wanted."""
    book, (state, n_ties), log_sum = ruled.book, _begin(ruled, example, work), np.nan
    is_tied = n_ties > 0 and not (ruled.is_rough and _is_costly(book, state.rules[:n_ties], work))
    if is_tied or has_runs:
        log_sum = ruled.sum_under_ties(example, work)
    if np.isnan(log_sum):
        log_sum = ruled.inner.marginalise(example, work)
    copy(state.given_scores, work.scores.data, work.scores.size)

    breaches.list_rules(book, ruled.first_example + example, state.rules)  # folding moved them
    marginals = work.marginals.data
    for rule in state.rules:
        if book.learned[rule] >= 0 and book.is_additive[rule]:
            index = book.range_starts[rule]
            total = breaches.visit_parts(book, index, factors_in(work), marginals, 0.0)
            marginals[breaches.learned_part(book, rule, work)] = total * book.units[index]
    return log_sum


@inline
def _is_costly(book: Rulebook, rules: Int64s, work: Workspace) -> bool:
    cells = float(count_cells(factors_in(work)))
    for rule in rules:
        cells *= states_of(book, rule)
    return cells > _ROUGH_CELLS * factors_in(work).sizes.size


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
    ruled: "Constrained",
    example: int,
    rules: Int64s,
    state: _Search,
    best: float,
    patience: float,
    work: Workspace,
) -> tuple[float, int]:
    """Search under the rules that are not folded, of which the first ``n_counted`` are counted.

    Pause rather than visit more cells than ``patience``. Return the best score, and how it ended.
    """
    book, tree, factors = ruled.book, state.tree, factors_in(work)
    # A reward for breaking a rule voids the bounds, unless the decoder knows of it.
    n_counted, n_states = _count_more(ruled, example, rules, 0, False, state.sums, work)
    is_proven = True
    for rule in rules[n_counted:]:
        is_proven &= breaches.reward_of(book, rule, work) <= 0

    branch, n_answers, n_calls, cells = branches.ROOT, 0, 0, count_cells(factors)
    while n_calls < len(tree.bounds):
        patience -= cells * n_states
        if n_calls and patience < 0:
            return best, _PAUSED
        if n_calls and is_late(pulse_of(work), cells + 10 * len(book.ranges)):
            break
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
        if branch == branches.ROOT or (not is_proven and best > -np.inf):
            return best, _PROVEN if is_proven else _UNPROVABLE
    return best, _EXHAUSTED if is_proven else _UNPROVABLE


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
            index = book.range_starts[rule]
            reward = breaches.reward_of(book, rule, work) * book.units[index]
            breaches.visit_parts(book, index, factors_in(work), work.scores.data, reward)
        else:
            rules[n_others], n_others = rule, n_others + 1
    return n_others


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

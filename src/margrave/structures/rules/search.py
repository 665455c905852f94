"""Find the best output under rules, around a decoder that knows nothing of them.

Additive rules are *folded* into the scores. A tie is *counted*, if the decoder can carry counters,
once an answer breaks it. For the rest the search *branches*, and each branch is one more call of
the decoder. If that does not soon prove an answer, the ties are *priced*; and if prices prove
nothing either, branching starts again from their best answer.
"""

import math
from typing import TYPE_CHECKING

from margrave._core.contract import EXACT, Workspace
from margrave._core.pulse import pulse_of
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Floats, Record, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import factors_in
from margrave.structures.rules import branches, breaches
from margrave.structures.rules.counting import set_counters, states_of
from margrave.structures.rules.folding import fold, unfold
from margrave.structures.rules.incumbent import (
    BEST,
    IMPOSSIBLE,
    LEGAL,
    NOTHING,
    Incumbent,
    offer,
    score_if_allowed,
)
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.timing import count_cells, is_late

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

_PROVEN, _UNPROVABLE, _EXHAUSTED, _PAUSED = range(4)  # how branching ended
_QUICK_CELLS, _QUICK_CALLS = 2**24, 64  # the work before prices are tried: the larger of these
_MOST_CALLS = 1000  # of the decoder
_STATES_A_CALL = 16  # a call with more states of counters counts as several
_MOST_LABELS = 2**21  # in all the answers that the tree holds


class _Search(Record):
    best: Incumbent = fresh(Incumbent)
    tree: branches.SearchTree = fresh(branches.SearchTree)
    sums: Floats = fresh(Floats)  # of each range, for the latest answer
    label_scores: Floats = fresh(Floats)  # folded, and with no label ruled out by a branch


_search_in = scratch_for(__name__, _Search)


@helper
def search(ruled: "Constrained", example: int, work: Workspace) -> int:
    """Leave the best labels found in ``work.labels``, and say how good they are."""
    folded, quality = fold(ruled, example, work), work.quality
    ties, state = span(folded.ties.data, 0, folded.ties.size), _begin(ruled.book, work)
    best, quick = state.best, max(_QUICK_CELLS, _QUICK_CALLS * count_cells(factors_in(work)))

    for patience in float(quick), math.inf:  # a loop, so that `_branch` is inlined only once
        ending = _branch(ruled, example, ties, state, patience, work)
        is_settled = ending == _PROVEN or (ending == _UNPROVABLE and best.score > -math.inf)
        if is_settled or patience == math.inf:
            break
        copy(state.label_scores.data, work.scores.data, state.label_scores.size)
        if ruled.price(example, folded.ties, best, work):
            ending = _PROVEN
        if ending != _PAUSED or (ruled.settles and best.score > -math.inf):
            break

    unfold(folded, work)
    copy(best.labels.data, work.labels.data, best.labels.size)
    work.quality = quality
    if ending == _PROVEN:
        return BEST if best.score > -math.inf else IMPOSSIBLE
    return LEGAL if best.score > -math.inf else NOTHING


@inline
def _begin(book: Rulebook, work: Workspace) -> _Search:
    state, factors = _search_in(work), factors_in(work)
    n, state.best.score = factors.sizes.size, -math.inf
    n_labels = factors.parts.data[n - 1] + factors.sizes.data[n - 1] if n else 0
    copy(work.scores.data, resize(state.label_scores, n_labels), n_labels)
    resize(state.sums, len(book.lows))
    resize(state.best.labels, n)
    branches.make_room(state.tree, n, min(_MOST_CALLS, 1 + _MOST_LABELS // (n + 2)))
    return state


@inline
def _branch(
    ruled: "Constrained",
    example: int,
    ties: Int64s,
    state: _Search,
    patience: float,
    work: Workspace,
) -> int:
    """Improve the incumbent, and say how that ended. The first ``n_counted`` ties are counted.

    Pause rather than visit more cells than ``patience``.
    """
    book, best, tree, sums = ruled.book, state.best, state.tree, state.sums.data
    # A reward for breaking a rule voids the bounds, unless the decoder knows of it.
    n_counted, n_states = _count_more(ruled, example, ties, 0, False, sums, work)
    is_proven, factors = not breaches.can_reward(book, ties[n_counted:], work), factors_in(work)

    branch, n_answers, n_calls, cells = branches.ROOT, 0, 0, count_cells(factors)
    while n_calls < tree.bounds.size:
        patience -= cells * n_states
        if n_calls and patience < 0:
            return _PAUSED
        if n_calls and is_late(pulse_of(work), cells + 10 * len(book.ranges)):
            break
        copy(state.label_scores.data, work.scores.data, state.label_scores.size)
        branches.restrict(tree, branch, factors, work.scores.data)
        work.quality = EXACT
        if n_counted:
            ruled.inner.decode_counting(example, work)
        else:
            ruled.inner.decode(example, work)
        is_proven &= work.quality == EXACT
        n_calls += 1 + n_states // _STATES_A_CALL

        bound = score_if_allowed(ruled.inner, example, work)
        breaches.add_up(book, ruled.first_example + example, work, sums)
        bound += breaches.total_worth(book, ties[:n_counted], sums, work)[0]
        worth, broken = breaches.total_worth(book, ties[n_counted:], sums, work)
        offer(best, bound + worth, work)

        if bound > best.score:  # the branch may hold a better output
            before = n_counted
            n_counted, n_states = _count_more(ruled, example, ties, before, True, sums, work)
            if n_counted > before:
                continue
            branches.add_answer(tree, n_answers, branch, bound, work)
            if broken >= 0:
                branches.blame(tree, n_answers, book, broken, sums, work)
            n_answers += 1
        branch = branches.next_branch(tree, n_answers, branch, best.score)
        if branch == branches.ROOT or (not is_proven and best.score > -math.inf):
            return _PROVEN if is_proven else _UNPROVABLE
    return _EXHAUSTED if is_proven else _UNPROVABLE


@helper
def _count_more(
    ruled: "Constrained",
    example: int,
    ties: Int64s,
    n_counted: int,
    has_answer: bool,
    sums: Float64s,
    work: Workspace,
) -> tuple[int, int]:
    """Count the ties that the answer breaks, or at first those that reward a breach, if they fit.

    Move them to the front, and return the numbers of counted ties and of their states.
    """
    book, before, n_states = ruled.book, n_counted, 1.0
    for rule in ties[:before]:
        n_states *= states_of(book, rule)
    for k in range(before, len(ties)):
        rule = ties[k]
        if has_answer:
            matters = breaches.worth_of(book, rule, sums, work) < 0
        else:
            matters = breaches.reward_of(book, rule, work) > 0
        if matters and n_states * states_of(book, rule) <= ruled.inner.most_states(example):
            ties[k], ties[n_counted] = ties[n_counted], rule
            n_counted, n_states = n_counted + 1, n_states * states_of(book, rule)
    if n_counted > before:
        set_counters(book, ties[:n_counted], sums, work)
    return n_counted, int(n_states)

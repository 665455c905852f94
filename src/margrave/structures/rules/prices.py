"""Lagrangian relaxation: put a price on each range's sum, and move it until the rules are met.

This finds good legal outputs where the rules have too many states to count. A price rises while
its rule is broken, and falls only after a legal answer, by a step that halves at every turn.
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
from margrave.structures.rules import breaches
from margrave.structures.rules.incumbent import Incumbent, offer, score_if_allowed
from margrave.structures.rules.names import EVERY
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.timing import count_cells, is_late

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

_MOST_ROUNDS = 200
_GROWTH = 1.5  # of a step, while it keeps its direction
_DEAREST = 1e6  # times a typical score, beside which the scores would lose their digits


class _Prices(Record):
    sums: Floats = fresh(Floats)  # of each range
    values: Floats = fresh(Floats)  # what a unit of its sum takes from the score
    steps: Floats = fresh(Floats)  # the value's latest change
    limits: Floats = fresh(Floats)  # of its magnitude
    scores: Floats = fresh(Floats)  # of the parts, without prices


_prices_in = scratch_for(__name__, _Prices)


@helper
def price_ties(
    ruled: "Constrained", example: int, ties: Int64s, best: Incumbent, work: Workspace
) -> bool:
    """Improve the incumbent for folded scores, and say whether none better can exist."""
    book, prices, n_scores = ruled.book, _prices_in(work), work.scores.size
    for each in prices.sums, prices.values, prices.steps, prices.limits:
        resize(each, len(book.lows))[: len(book.lows)] = 0.0
    scores = span(resize(prices.scores, n_scores), 0, n_scores)
    copy(work.scores.data, scores, n_scores)
    typical, bound, cells = _typical(scores), math.inf, count_cells(factors_in(work))
    _set_limits(book, ties, typical, prices, work)

    for _round in range(_MOST_ROUNDS):
        _charge(book, ties, prices, work)
        work.quality = EXACT
        ruled.inner.decode(example, work)
        copy(scores, work.scores.data, n_scores)
        score = score_if_allowed(ruled.inner, example, work)
        breaches.add_up(book, ruled.first_example + example, work, prices.sums.data)
        worth, _ = breaches.total_worth(book, ties, prices.sums.data, work)
        offer(best, score + worth, work)
        slack = _slack(book, ties, prices, work)
        if work.quality == EXACT and slack < math.inf and _is_precise(prices, score):
            bound = min(bound, score + slack)
        if bound <= best.score or (work.quality != EXACT and best.score > -math.inf):
            break
        has_moved = _move(book, ties, worth > -math.inf, typical, prices)
        if not has_moved or is_late(pulse_of(work), cells + 10 * len(book.ranges)):
            break
    return bound <= best.score


@inline
def _typical(scores: Float64s) -> float:
    """Return the geometric mean of the magnitudes, which a few huge ones do not sway."""
    total, count = 0.0, 0
    for score in scores:
        if 0 < abs(score) < math.inf:
            total, count = total + math.log(abs(score)), count + 1
    return math.exp(total / max(count, 1))


@inline
def _is_precise(prices: _Prices, score: float) -> bool:
    """Say whether the prices left the score its digits; huge penalties may have raised them."""
    dearest = 0.0
    for index in range(prices.values.size):
        dearest = max(dearest, abs(prices.values.data[index]))
    return dearest <= _DEAREST * abs(score)


@helper
def _set_limits(
    book: Rulebook, ties: Int64s, typical: float, prices: _Prices, work: Workspace
) -> None:
    """Limit a price to its rule's penalty; or to 0 if it is on one edge, whose parts are shared."""
    for rule in ties:
        penalty = -breaches.reward_of(book, rule, work)
        for index in breaches.ranges_of(book, rule):
            unit = 1.0 if breaches.is_formula(book, rule) else book.units[index]
            prices.limits.data[index] = max(0.0, min(penalty * unit, _DEAREST * typical))
            for term in breaches.terms_of(book, index):
                if book.groups[term] and book.positions[term] != EVERY:
                    prices.limits.data[index] = 0.0


@inline
def _charge(book: Rulebook, ties: Int64s, prices: _Prices, work: Workspace) -> None:
    for rule in ties:
        for index in breaches.ranges_of(book, rule):
            price = prices.values.data[index]
            if price != 0:
                breaches.visit_parts(book, index, factors_in(work), work.scores.data, -price)


@helper
def _slack(book: Rulebook, ties: Int64s, prices: _Prices, work: Workspace) -> float:
    """Return what to add to the answer's score for the Lagrangian bound; infinity if it is void."""
    slack = math.inf if breaches.can_reward(book, ties, work) else 0.0
    for rule in ties:
        for index in breaches.ranges_of(book, rule):
            price = prices.values.data[index]
            if price != 0:
                end = book.highs[index] if price > 0 else book.lows[index]
                is_bounded = not breaches.is_formula(book, rule)
                slack += price * (end - prices.sums.data[index]) if is_bounded else math.inf
    return slack


@helper
def _move(book: Rulebook, ties: Int64s, is_legal: bool, typical: float, prices: _Prices) -> bool:
    """Change the prices, and say whether any did."""
    has_moved, values, steps, sums = False, prices.values.data, prices.steps.data, prices.sums.data
    for rule in ties:
        is_broken = breaches.breach_of(book, rule, sums) > 0
        for index in breaches.ranges_of(book, rule):
            price, step, total = values[index], steps[index], sums[index]
            end = book.highs[index] if price > 0 else book.lows[index]
            is_slack = price != 0 and (total != end or breaches.is_formula(book, rule))
            if is_broken:
                direction = _push(book, index, total)
            else:
                direction = -math.copysign(1.0, price) if is_legal and is_slack else 0.0
            if direction == 0 or prices.limits.data[index] == 0:
                continue
            if step == 0:
                step = direction * typical / abs(book.coefficients[book.term_starts[index]])
            else:
                step *= _GROWTH if step * direction > 0 else -0.5
            moved = 0.0 if price * (price + step) < 0 else price + step
            moved = max(-prices.limits.data[index], min(moved, prices.limits.data[index]))
            if moved != price:
                values[index], steps[index], has_moved = moved, moved - price, True
    return has_moved


@inline
def _push(book: Rulebook, index: int, total: float) -> float:
    """Return 1 if a broken rule would gain from a lower sum, -1 from a higher one, or else 0."""
    below, above = book.lows[index] - total, total - book.highs[index]
    if book.term_starts[index] == book.term_starts[index + 1]:
        return 0.0
    if not book.is_negated[index]:
        return 1.0 if above > 0 else -1.0 if below > 0 else 0.0
    if below > 0 or above > 0:
        return 0.0
    can_fall = book.lows[index] > 0 or not book.only_rises[index]
    return 1.0 if can_fall and below >= above else -1.0 if above > -math.inf else 0.0

"""Lagrangian relaxation: put a price on each range's sum, and move it until the rules are met.

This finds good legal outputs where the rules have too many states to count. A price rises while
its rule is broken, and falls only after a legal answer, by a step that halves at every turn.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

from margrave._core.contract import EXACT, HEURISTIC, Workspace
from margrave._core.pulse import pulse_of
from margrave._core.scores import score_of_output
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import factors_in
from margrave.structures.rules import breaches
from margrave.structures.rules.names import EVERY
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.timing import count_cells, is_late

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

_MOST_ROUNDS = 200
_GROWTH = 1.5  # of a step, while it keeps its direction
_DEAREST = 1e6  # times a typical score, beside which the scores would lose their digits
_scratch = scratch_for(__name__, Scratch)


class _Prices(NamedTuple):
    """Of each range."""

    sums: Float64s
    values: Float64s  # what a unit of its sum takes from the score
    steps: Float64s  # its latest change
    limits: Float64s  # of the value's magnitude


@helper
def price_rules(ruled: "Constrained", example: int, best: float, work: Workspace) -> float:
    """Improve on ``work.labels``, whose score is ``best``, for scores with additive rules folded.

    Return the new score, and set ``work.quality``.
    """
    book, number, n_scores = ruled.book, ruled.first_example + example, work.scores.size
    n, n_ranges, cells = work.labels.size, len(book.lows), count_cells(factors_in(work))
    ints = resize(_scratch(work).ints, n + len(book.examples))
    floats = resize(_scratch(work).floats, n_scores + 4 * n_ranges)
    rules = span(ints, n, breaches.list_rules(book, number, ints[n:]))
    scores, rest = span(floats, 0, n_scores), span(floats, n_scores, 4 * n_ranges)
    rest[:] = 0.0
    prices = _Prices(rest, rest[n_ranges:], rest[2 * n_ranges :], rest[3 * n_ranges :])
    copy(work.labels.data, ints, n)
    copy(work.scores.data, scores, n_scores)
    typical, bound = _typical(scores), math.inf
    _set_limits(book, rules, typical, prices, work)

    for _ in range(_MOST_ROUNDS):
        _charge(book, rules, prices, work)
        work.quality = EXACT
        ruled.inner.decode(example, work)
        copy(scores, work.scores.data, n_scores)
        score = score_of_output(work) if ruled.inner.allows(example, work) else -math.inf
        breaches.add_up(book, number, work, prices.sums)
        worth, slack = _judge(book, rules, prices, work)
        if score + worth > best:
            best = score + worth
            copy(work.labels.data, ints, n)
        if work.quality == EXACT and slack < math.inf and _is_precise(prices, n_ranges, score):
            bound = min(bound, score + slack)
        if bound <= best or (work.quality != EXACT and best > -math.inf):
            break
        has_moved = _move(book, rules, worth > -math.inf, typical, prices)
        if not has_moved or is_late(pulse_of(work), cells + 10 * len(book.ranges)):
            break
    copy(ints, work.labels.data, n)
    work.quality = EXACT if bound <= best else HEURISTIC
    return best


@inline
def _typical(scores: Float64s) -> float:
    """Return the geometric mean of the magnitudes, which a few huge ones do not sway."""
    total, count = 0.0, 0
    for score in scores:
        if 0 < abs(score) < math.inf:
            total, count = total + math.log(abs(score)), count + 1
    return math.exp(total / max(count, 1))


@inline
def _is_precise(prices: _Prices, n_ranges: int, score: float) -> bool:
    """Say whether the prices left the score its digits; huge penalties may have raised them."""
    dearest = 0.0
    for index in range(n_ranges):
        dearest = max(dearest, abs(prices.values[index]))
    return dearest <= _DEAREST * abs(score)


@helper
def _set_limits(
    book: Rulebook, rules: Int64s, typical: float, prices: _Prices, work: Workspace
) -> None:
    """No unit is priced above its penalty; nor one edge at all, as others may share its parts."""
    for rule in rules:
        penalty = 0.0 if book.is_additive[rule] else -breaches.reward_of(book, rule, work)
        for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
            unit = 1.0 if breaches.is_formula(book, rule) else book.units[index]
            prices.limits[index] = max(0.0, min(penalty * unit, _DEAREST * typical))
            for term in range(book.term_starts[index], book.term_starts[index + 1]):
                if book.groups[term] and book.positions[term] != EVERY:
                    prices.limits[index] = 0.0


@inline
def _charge(book: Rulebook, rules: Int64s, prices: _Prices, work: Workspace) -> None:
    for rule in rules:
        for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
            price = prices.values[index]
            if price != 0:
                breaches.visit_parts(book, index, factors_in(work), work.scores.data, -price)


@helper
def _judge(book: Rulebook, rules: Int64s, prices: _Prices, work: Workspace) -> tuple[float, float]:
    """Return what the rules add to the answer's score, and what the prices add to make a bound."""
    worth = slack = 0.0
    for rule in rules:
        if book.is_additive[rule]:
            continue
        worth += breaches.worth_of(book, rule, prices.sums, work)
        slack += math.inf if breaches.reward_of(book, rule, work) > 0 else 0.0
        for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
            price = prices.values[index]
            if price != 0:
                end = book.highs[index] if price > 0 else book.lows[index]
                is_bounded = not breaches.is_formula(book, rule)
                slack += price * (end - prices.sums[index]) if is_bounded else math.inf
    return worth, slack


@helper
def _move(book: Rulebook, rules: Int64s, is_legal: bool, typical: float, prices: _Prices) -> bool:
    """Change the prices, and say whether any did."""
    has_moved = False
    for rule in rules:
        is_broken = breaches.breach_of(book, rule, prices.sums) > 0
        for index in range(book.range_starts[rule], book.range_starts[rule + 1]):
            price, step, total = prices.values[index], prices.steps[index], prices.sums[index]
            end = book.highs[index] if price > 0 else book.lows[index]
            is_slack = price != 0 and (total != end or breaches.is_formula(book, rule))
            if is_broken:
                direction = _push(book, index, total)
            else:
                direction = -math.copysign(1.0, price) if is_legal and is_slack else 0.0
            if direction == 0 or prices.limits[index] == 0:
                continue
            if step == 0:
                step = direction * typical / abs(book.coefficients[book.term_starts[index]])
            else:
                step *= _GROWTH if step * direction > 0 else -0.5
            moved = 0.0 if price * (price + step) < 0 else price + step
            moved = max(-prices.limits[index], min(moved, prices.limits[index]))
            if moved != price:
                prices.values[index], prices.steps[index], has_moved = moved, moved - price, True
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

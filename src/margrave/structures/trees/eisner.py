"""Eisner's algorithm (1996): the best projective tree, or the sum over all, in cubic time.

The chart has three square tables over positions, with the root at 0. A *complete* item [head, end]
is a head with all its descendants on one side; the second table is its transpose; an *arc* item
[head, dependent] holds what lies between the two. Every rule then joins two contiguous runs.
"""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scores import softmax
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s
from margrave._jit.simd import LANES, largest, load, load_some, maximum, span, splat

_COMPLETE, _TRANSPOSED, _ARC = range(3)
_scratch = scratch_for(__name__, Scratch)


@inline
def _between(left: int, right: int, size: int, single_root: bool) -> tuple[int, int, int]:
    """Return the runs whose sums give the inside of an arc, and their length."""
    count = 1 if single_root and left == 0 else right - left  # the root has no earlier child
    return left * size + left, right * size + left + 1, count


@inline
def _completing(head: int, end: int, size: int) -> tuple[int, int, int]:
    """Return the runs whose sums give a complete item: an arc, and the rest beyond it."""
    first = head + 1 if head < end else end
    arc, rest = (_ARC * size + head) * size, (_TRANSPOSED * size + end) * size
    return arc + first, rest + first, abs(end - head)


@inline
def _join(chart: Float64s, runs: tuple[int, int, int], sums: bool, shares: Float64s) -> float:
    """Return the best or the log-sum of the runs' sums; with ``sums``, also each one's share."""
    first, second, count = runs
    if sums:
        for k in range(count):
            shares[k] = chart[first + k] + chart[second + k]
        return softmax(span(shares, 0, count))
    best = splat(-math.inf)
    for k in range(0, count, LANES):
        # A lane past the end may come to NaN, which `maximum` passes over.
        best = maximum(
            load_some(chart, first + k, count - k, -math.inf) + load(chart, second + k), best
        )
    return largest(best)  # type: ignore[no-any-return]


@helper
def fill_chart(n_words: int, single_root: bool, sums: bool, work: Workspace) -> float:
    """Fill the chart, and return the best tree's score, or the log-sum of all."""
    size, scores = n_words + 1, work.scores.data
    chart = resize(_scratch(work).floats, (6 * size + 1) * size)
    shares = span(chart, 6 * size * size, size)
    for k in range(size):
        chart[k * size + k] = chart[(size + k) * size + k] = 0.0
    for width in range(1, size):
        spend(pulse_of(work), (size - width) * width * (40 if sums else 2))
        for left in range(size - width):
            right = left + width
            inside = _join(chart, _between(left, right, size, single_root), sums, shares)
            for head, end in (left, right), (right, left):
                if end:
                    arc = inside + scores[(end - 1) * size + head]
                    chart[(_ARC * size + head) * size + end] = arc
                    complete = _join(chart, _completing(head, end, size), sums, shares)
                    chart[head * size + end] = chart[(size + end) * size + head] = complete
    return chart[n_words]  # type: ignore[no-any-return]


@helper
def follow_chart(n_words: int, single_root: bool, sums: bool, work: Workspace) -> None:
    """Pass each item's amount down to smaller ones; fill ``work.marginals``, or the labels."""
    size, chart = n_words + 1, _scratch(work).floats.data
    amounts = span(chart, 3 * size * size, 3 * size * size)
    shares = span(chart, 6 * size * size, size)
    amounts[:] = 0.0
    amounts[n_words] = 0.0 if sums and chart[n_words] == -math.inf else 1.0
    marginals = resize(work.marginals, n_words * size * sums)
    marginals[: work.marginals.size] = 0.0
    for width in range(size - 1, 0, -1):
        spend(pulse_of(work), (size - width) * (40 * width if sums else 10))
        for left in range(size - width):
            inside = 0.0
            for head, end in (left, left + width), (left + width, left):
                amount = amounts[head * size + end] + amounts[(size + end) * size + head]
                if amount:
                    _pass_down(chart, _completing(head, end, size), sums, shares, amount, amounts)
                amount = amounts[(_ARC * size + head) * size + end]
                if amount and sums:
                    marginals[(end - 1) * size + head] = amount
                elif amount:
                    work.labels.data[end - 1] = head
                inside += amount
            if inside:
                runs = _between(left, left + width, size, single_root)
                _pass_down(chart, runs, sums, shares, inside, amounts)


@helper
def _pass_down(
    chart: Float64s,
    runs: tuple[int, int, int],
    sums: bool,
    shares: Float64s,
    amount: float,
    amounts: Float64s,
) -> None:
    (first, second, count), best = runs, _join(chart, runs, sums, shares)
    for k in range(count):
        if sums:
            amounts[first + k] += amount * shares[k]
            amounts[second + k] += amount * shares[k]
        elif chart[first + k] + chart[second + k] == best or k == count - 1:
            amounts[first + k] = amounts[second + k] = 1.0
            break

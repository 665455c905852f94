"""The sum over all trees, by the matrix-tree theorem (Koo et al. 2007), in logarithms.

The determinant is a product of pivots. Removing a word joins each of its heads to each of its
dependents, and its pivot is the sum of its incoming arcs, so nothing is ever subtracted. For a
single root, only the last pivot counts the root's arc. Undoing the removals gives the marginals.
"""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scores import add_logs
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span

_scratch = scratch_for(__name__, Scratch)


@helper
def sum_over_arborescences(n_words: int, single_root: bool, work: Workspace) -> float:
    """Do `Structure.marginalise`."""
    size, n_parts, scratch = n_words + 1, n_words * (n_words + 1), _scratch(work)
    floats, order = resize(scratch.floats, 2 * size * size + 2 * size), resize(scratch.ints, size)
    logs, slopes = span(floats, 0, size * size), span(floats, size * size, size * size)
    pivots, flows = span(floats, 2 * size * size, size), span(floats, 2 * size * size + size, size)
    marginals = resize(work.marginals, n_parts)
    for part in range(n_parts):
        logs[size + part], slopes[size + part] = work.scores.data[part], -math.inf
        marginals[part] = 0.0
    for word in range(size):
        order[word], logs[word * size + word] = word, -math.inf

    log_sum = 0.0
    for n_left in range(n_words, 0, -1):  # the words left are order[1 : n_left + 1]
        spend(pulse_of(work), 30 * n_left**2)
        left = span(order, 0, n_left + 1)
        pivot = pivots[n_left] = _remove_one(logs, size, left, single_root and n_left > 1)
        log_sum += pivot
        if log_sum == -math.inf:
            return log_sum
    for n_left in range(1, size):
        spend(pulse_of(work), 30 * n_left**2)
        left = span(order, 0, n_left + 1)
        _put_back(logs, slopes, left, pivots[n_left], single_root and n_left > 1, flows)
    for part in range(n_parts):
        if slopes[size + part] > -math.inf:
            marginals[part] = math.exp(slopes[size + part] + work.scores.data[part])
    return log_sum


@inline
def _remove_one(logs: Float64s, size: int, left: Int64s, skips_root: bool) -> float:
    """Move a word that can have a head to the end, join the others past it; return its pivot."""
    pivot = -math.inf
    for place in range(len(left) - 1, 0, -1):
        left[place], left[-1] = left[-1], left[place]
        for head in left[1 * skips_root : -1]:
            pivot = add_logs(pivot, logs[left[-1] * size + head])
        if pivot > -math.inf:
            break
    word = left[-1]
    for dependent in left[1 : -1 if pivot > -math.inf else 0]:
        onward = logs[dependent * size + word] - pivot
        for head in left[:-1]:
            if head != dependent:
                arc = dependent * size + head
                logs[arc] = add_logs(logs[arc], logs[word * size + head] + onward)
    return pivot


@inline
def _put_back(
    logs: Float64s, slopes: Float64s, left: Int64s, pivot: float, skips_root: bool, flows: Float64s
) -> None:
    """Set the last word's ``slopes``: the logarithm of an arc's marginal over its weight."""
    size, word, total = len(flows), left[-1], 0.0
    for head in left:
        flows[head] = 0.0
    for dependent in left[1:-1]:
        onward, passing = logs[dependent * size + word], 0.0
        for head in left[:-1]:
            through = logs[word * size + head] + onward - pivot
            flow = math.exp(slopes[dependent * size + head] + through)
            flows[head] += flow
            passing += flow
        if passing > 0:
            slopes[dependent * size + word] = math.log(passing) - onward
        total += passing
    for head in left[:-1]:
        own, share = logs[word * size + head], flows[head]
        if head or not skips_root:
            share += (1 - total) * math.exp(own - pivot)
        if share > 0:
            slopes[word * size + head] = math.log(share) - own

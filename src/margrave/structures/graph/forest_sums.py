"""Sum-product on factors that form a forest, in logarithms, so that no score is too large."""

import math
from typing import NamedTuple

from margrave._core.contract import Workspace
from margrave._core.pulse import Pulse, pulse_of, spend
from margrave._core.scores import softmax
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import add_scaled, span
from margrave.structures.factors import Factors, factors_in, pair_column

_ROOT = -1
_scratch = scratch_for(__name__, Scratch)


class _Forest(NamedTuple):
    factors: Factors
    scores: Float64s
    order: Int64s  # of the variables, each before its parent
    edges: Int64s  # the factor that joins each variable to its parent
    below: Float64s  # for each label of a variable, the log-sum over its subtree, less a constant
    shares: Float64s  # room for one variable's labels
    pulse: Pulse


@helper
def sum_over_forest(scores: Float64s, work: Workspace) -> float:
    """Do `Structure.marginalise` for `factors_in`; return NaN if they have a loop."""
    factors, scratch = factors_in(work), _scratch(work)
    parts, sizes, n = factors.parts.data, factors.sizes.data, factors.sizes.size
    n_labels = parts[n - 1] + sizes[n - 1] if n else 0
    ints, floats = resize(scratch.ints, 3 * n), resize(scratch.floats, 2 * n_labels)
    below, shares = span(floats, 0, n_labels), span(floats, n_labels, n_labels)
    order, edges = span(ints, 0, n), span(ints, n, n)
    forest = _Forest(factors, scores, order, edges, below, shares, pulse_of(work))
    if not _peel(factors, order, edges, span(ints, 2 * n, n)):
        return math.nan
    marginals = resize(work.marginals, len(scores))
    marginals[: len(scores)] = 0.0
    copy(scores, below, n_labels)
    for factor in range(n, factors.parts.size):
        if factors.rights.data[factor] < 0:
            own = span(below, *_labels_of(factors, factors.lefts.data[factor]))
            add_scaled(own, 1.0, span(scores, parts[factor], len(own)))

    log_sum = _collect(forest)
    if log_sum == -math.inf:
        return log_sum
    _distribute(forest, marginals)
    for factor in range(n, factors.parts.size):
        if factors.rights.data[factor] < 0:
            own = span(marginals, *_labels_of(factors, factors.lefts.data[factor]))
            add_scaled(span(marginals, parts[factor], len(own)), 1.0, own)
    return log_sum


@inline
def _labels_of(factors: Factors, variable: int) -> tuple[int, int]:
    """Return a variable's first part, and its number of labels."""
    return factors.parts.data[variable], factors.sizes.data[variable]


@inline
def _other_end(factors: Factors, edge: int, variable: int) -> int:
    return factors.lefts.data[edge] + factors.rights.data[edge] - variable  # type: ignore[no-any-return]


@inline
def _peel(factors: Factors, order: Int64s, edges: Int64s, degrees: Int64s) -> bool:
    """Take leaves off until none is left, and say whether that took every variable."""
    edges[:] = degrees[:] = 0
    for factor in range(len(order), factors.parts.size):
        if factors.rights.data[factor] >= 0:
            for end in factors.lefts.data[factor], factors.rights.data[factor]:
                edges[end] += factor  # a leaf's sum names its one edge
                degrees[end] += 1
    n_taken = 0
    for first in range(len(order)):
        variable = first
        while 0 <= degrees[variable] <= 1:
            is_root = degrees[variable] == 0
            order[n_taken], degrees[variable], n_taken = variable, -1, n_taken + 1
            if is_root:
                edges[variable] = _ROOT
            else:
                edge = edges[variable]
                variable = _other_end(factors, edge, variable)
                edges[variable] -= edge
                degrees[variable] -= 1
    return n_taken == len(order)


@inline
def _part_of(factors: Factors, edge: int, variable: int, label: int, above: int) -> int:
    left, right = (label, above) if factors.lefts.data[edge] == variable else (above, label)
    n_right = factors.sizes.data[factors.rights.data[edge]]
    return factors.parts.data[edge] + pair_column(left, right, n_right, factors.is_symmetric)  # type: ignore[no-any-return]


@helper
def _condition(forest: _Forest, variable: int, above: int) -> float:
    """Set the shares of a variable's labels given its parent's, and return their log-sum."""
    own, edge = span(forest.below, *_labels_of(forest.factors, variable)), forest.edges[variable]
    spend(forest.pulse, 20 * len(own))
    for label in range(len(own)):
        forest.shares[label] = own[label]
        if edge != _ROOT:
            part = _part_of(forest.factors, edge, variable, label, above)
            forest.shares[label] += forest.scores[part]
    return softmax(span(forest.shares, 0, len(own)))


@inline
def _collect(forest: _Forest) -> float:
    factors, log_sum = forest.factors, 0.0
    for variable in forest.order:
        own, top = span(forest.below, *_labels_of(factors, variable)), -math.inf
        for value in own:
            top = max(top, value)
        if top == -math.inf:
            return top
        for label in range(len(own)):  # so that long paths lose no precision
            own[label] -= top
        log_sum += top
        if forest.edges[variable] == _ROOT:
            log_sum += _condition(forest, variable, forest.edges[variable])
            continue
        parent = _other_end(factors, forest.edges[variable], variable)
        sums = span(forest.below, *_labels_of(factors, parent))
        for above in range(len(sums)):
            sums[above] += _condition(forest, variable, above)
    return log_sum


@inline
def _distribute(forest: _Forest, marginals: Float64s) -> None:
    factors = forest.factors
    for variable in forest.order[::-1]:
        own, edge = span(marginals, *_labels_of(factors, variable)), forest.edges[variable]
        shares = span(forest.shares, 0, len(own))
        if edge == _ROOT:
            _condition(forest, variable, edge)
            add_scaled(own, 1.0, shares)
            continue
        parent = span(marginals, *_labels_of(factors, _other_end(factors, edge, variable)))
        for above in range(len(parent)):
            if parent[above] > 0:
                _condition(forest, variable, above)
                add_scaled(own, parent[above], shares)
                for label in range(len(own)):
                    part = _part_of(factors, edge, variable, label, above)
                    marginals[part] += parent[above] * shares[label]

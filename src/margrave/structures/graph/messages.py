"""Bound the best score of a graph by sequential message passing on the dual of its relaxation.

This is tree-reweighted message passing (Kolmogorov 2006, 2015). On a forest, one sweep from the
leaves is max-product, and exact. Minus infinity marks a label or a pair as impossible.
"""

from typing import NamedTuple

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.scores import first_best
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import LANES, load, maximum, padded, span, splat, store
from margrave.structures.factors import Factors, factors_in, pair_column

_scratch = scratch_for(__name__, Scratch)


class Net(NamedTuple):
    """A graph laid out for message passing. Edge e has the arcs 2e and 2e + 1, one to each end."""

    width: int  # of every vector over labels
    is_forest: bool
    sizes: Int64s
    order: Int64s  # of the variables, each tree's root last
    ranks: Int64s  # in that order
    first_arcs: Int64s  # into each variable, in ``arcs``
    arcs: Int64s
    sources: Int64s  # of each arc
    table_starts: Int64s  # of each arc's scores, source labels × width
    tables: Float64s
    messages: Float64s  # along each arc; always finite
    unary: Float64s
    beliefs: Float64s
    spare: Float64s


@helper
def build_net(work: Workspace) -> Net:
    """Lay out `factors_in` and ``work.scores``, in memory that the next call takes back."""
    factors, scratch = factors_in(work), _scratch(work)
    n, width = factors.sizes.size, LANES
    sizes, n_arcs, n_rows = span(factors.sizes.data, 0, n), 2 * (factors.parts.size - n), 0
    for size in sizes:
        width = max(width, padded(size))
    for factor in range(n, factors.parts.size):
        n_rows += sizes[factors.lefts.data[factor]] + sizes[factors.rights.data[factor]]
    ints = resize(scratch.ints, 3 * n + 1 + 3 * n_arcs)
    floats = resize(scratch.floats, (n_rows + n_arcs + 2 * n + 1) * width)
    order, ranks, first_arcs = span(ints, 0, n), span(ints, n, n), span(ints, 2 * n, n + 1)
    arcs, sources = span(ints, 3 * n + 1, n_arcs), span(ints, 3 * n + 1 + n_arcs, n_arcs)
    _link(factors, first_arcs, arcs, sources)
    n_trees = _order(first_arcs, arcs, sources, order, ranks)
    vectors = (n_rows + n_arcs) * width
    net = Net(
        width,
        n_arcs == 2 * (n - n_trees),
        sizes,
        order,
        ranks,
        first_arcs,
        arcs,
        sources,
        span(ints, 3 * n + 1 + 2 * n_arcs, n_arcs),
        span(floats, 0, n_rows * width),
        span(floats, n_rows * width, n_arcs * width),
        span(floats, vectors, n * width),
        span(floats, vectors + n * width, n * width),
        span(floats, vectors + 2 * n * width, width),
    )
    floats[: scratch.floats.size] = 0.0
    _copy_scores(factors, work.scores.data, net)
    return net


@inline
def _link(factors: Factors, first_arcs: Int64s, arcs: Int64s, sources: Int64s) -> None:
    n = len(first_arcs) - 1
    first_arcs[:] = 0
    for arc in range(len(arcs)):
        sources[arc] = (factors.rights if arc & 1 else factors.lefts).data[n + arc // 2]
        first_arcs[sources[arc]] += 1
    for variable in range(n):
        first_arcs[variable + 1] += first_arcs[variable]
    for arc in range(len(arcs)):
        first_arcs[sources[arc ^ 1]] -= 1
        arcs[first_arcs[sources[arc ^ 1]]] = arc


@inline
def _order(first_arcs: Int64s, arcs: Int64s, sources: Int64s, order: Int64s, ranks: Int64s) -> int:
    """Search breadth first, filling the order from its end; return the number of components."""
    ranks[:] = -1
    free = done = len(order)
    n_components = 0
    for root in range(len(order)):
        if ranks[root] < 0:
            free, n_components = free - 1, n_components + 1
            order[free], ranks[root] = root, free
        while done > free:
            done -= 1
            for k in range(first_arcs[order[done]], first_arcs[order[done] + 1]):
                if ranks[sources[arcs[k]]] < 0:
                    free -= 1
                    order[free], ranks[sources[arcs[k]]] = sources[arcs[k]], free
    return n_components


@inline
def _copy_scores(factors: Factors, scores: Float64s, net: Net) -> None:
    n, width, parts, at = len(net.sizes), net.width, factors.parts.data, 0
    for variable in range(n):
        for label in range(width):
            score = scores[parts[variable] + label] if label < net.sizes[variable] else -np.inf
            net.unary[variable * width + label] = score
    for arc in range(0, len(net.arcs), 2):
        n_left, n_right = net.sizes[net.sources[arc]], net.sizes[net.sources[arc + 1]]
        back, first = at + n_left * width, parts[n + arc // 2]
        net.table_starts[arc], net.table_starts[arc + 1] = at, back
        for left in range(n_left):
            for right in range(n_right):
                score = scores[first + pair_column(left, right, n_right, factors.is_symmetric)]
                net.tables[at + left * width + right] = score
                net.tables[back + right * width + left] = score
        at = back + n_right * width


@inline
def _pull(net: Net, arc: int, target: int) -> None:
    """Move to a variable the best that an edge offers each of its labels."""
    width, source = net.width, net.sources[arc]
    back = span(net.messages, (arc ^ 1) * width, width)
    alive = span(net.unary, source * width, width)
    for at in range(0, width, LANES):
        best = splat(-np.inf)
        for label in range(net.sizes[source]):
            offer = -back[label] if alive[label] > -np.inf else -np.inf
            row = load(net.tables, net.table_starts[arc] + label * width + at)
            best = maximum(splat(offer) + row, best)
        store(net.messages, arc * width + at, best)
    message = span(net.messages, arc * width, width)
    for label in range(net.sizes[target]):
        if message[label] == -np.inf:
            message[label], net.unary[target * width + label] = 0.0, -np.inf


@helper
def sweep(net: Net, direction: int) -> float:
    """Visit the variables in order (1) or in reverse (-1), and return an upper bound."""
    n, width, bound = len(net.order), net.width, 0.0
    for step in range(n):
        variable = net.order[step if direction > 0 else n - 1 - step]
        first, last = net.first_arcs[variable], net.first_arcs[variable + 1]
        arcs = span(net.arcs, first, last - first)
        n_behind, rank = 0, net.ranks[variable] * direction
        for arc in arcs:
            if net.ranks[net.sources[arc]] * direction < rank:
                _pull(net, arc, variable)
                n_behind += 1
        belief, best = span(net.beliefs, variable * width, net.sizes[variable]), -np.inf
        for at in range(0, width, LANES):
            total = load(net.unary, variable * width + at)
            for arc in arcs:
                total += load(net.messages, arc * width + at)
            store(net.beliefs, variable * width + at, total)
        for value in belief:
            best = max(best, value)
        if best == -np.inf:
            return best

        n_ahead = len(arcs) - n_behind
        share = 1 / max(n_ahead, 1 if net.is_forest else n_behind, 1)
        bound += (1 - share * n_ahead) * best
        for label in range(len(belief)):
            net.spare[label] = share * belief[label] if belief[label] > -np.inf else 0.0
        for arc in arcs:
            if net.ranks[net.sources[arc]] * direction > rank:
                message = span(net.messages, arc * width, len(belief))
                for label in range(len(belief)):
                    message[label] -= net.spare[label]
    return bound


@helper
def read_labels(net: Net, direction: int, labels: Int64s) -> float:
    """After a sweep, choose labels against its direction, and return their score."""
    n, width, score, total = len(net.order), net.width, 0.0, net.spare
    for step in range(n):
        variable = net.order[n - 1 - step if direction > 0 else step]
        first, last = net.first_arcs[variable], net.first_arcs[variable + 1]
        rank = net.ranks[variable] * direction
        for at in range(0, width, LANES):
            lanes = load(net.unary, variable * width + at)
            for arc in span(net.arcs, first, last - first):
                if net.ranks[net.sources[arc]] * direction > rank:
                    row = net.table_starts[arc] + labels[net.sources[arc]] * width
                    lanes += load(net.tables, row + at)
                else:
                    lanes += load(net.messages, arc * width + at)
            store(total, at, lanes)
        best = labels[variable] = first_best(span(total, 0, net.sizes[variable]))
        score += net.unary[variable * width + best]
        for arc in span(net.arcs, first, last - first):
            if net.ranks[net.sources[arc]] * direction > rank:
                score += net.tables[net.table_starts[arc] + labels[net.sources[arc]] * width + best]
    return score

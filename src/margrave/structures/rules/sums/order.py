"""Choose an order of the variables in which few are *open*: labelled, and linked to a later one.

Edges are links, and so are small rules on given positions. A chain keeps its own order.
"""

from margrave._core.contract import Workspace
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Ints, Record, append, fresh, helper, inline, resize
from margrave._jit.arrays import Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, factors_in
from margrave.structures.rules.breaches import factors_of
from margrave.structures.rules.rulebook import Rulebook

_MOST_LINKED = 4  # terms of a rule


class _Links(Record):
    ends: Ints = fresh(Ints)  # two for each link
    nexts: Ints = fresh(Ints)  # the next place in ``ends`` that holds the same variable, or -1
    columns: Ints = fresh(Ints)  # room for some numbers about each variable


_links = scratch_for(__name__, _Links)


@helper
def rank_variables(book: Rulebook, rules: Int64s, ranks: Int64s, work: Workspace) -> None:
    """Set each variable's place in the best of five orders.

    They are the given one, and searches by breadth and by depth, along edges or along all links.
    """
    factors, links, n = factors_in(work), _links(work), len(ranks)
    links.ends.size, is_chain = 0, True
    for factor in range(n, factors.parts.size):
        right = factors.rights.data[factor]
        if right >= 0:
            _link(links, factors.lefts.data[factor], right)
            is_chain &= abs(right - factors.lefts.data[factor]) == 1
    for variable in range(n):
        ranks[variable] = variable
    if is_chain and links.ends.size:
        return
    n_edge_ends = links.ends.size
    _link_rules(book, rules, factors, links)
    columns = resize(links.columns, 7 * n)
    wide, deep, room = span(columns, 0, n), span(columns, n, n), span(columns, 2 * n, 5 * n)
    least = _most_open(links, ranks, room)
    for n_ends in n_edge_ends, links.ends.size:
        _breadth_first(links, n_ends, wide, room)
        _depth_first(deep, room)
        for trial in wide, deep:
            width = _most_open(links, trial, room)
            if width < least:
                least = width
                copy(trial, ranks, n)


@inline
def _link(links: _Links, one: int, other: int) -> None:
    append(links.ends, one)
    append(links.ends, other)


@helper
def _link_rules(book: Rulebook, rules: Int64s, factors: Factors, links: _Links) -> None:
    for rule in rules:
        begin = book.term_starts[book.range_starts[rule]]
        end, earlier = book.term_starts[book.range_starts[rule + 1]], -1
        for term in range(begin, end if end - begin <= _MOST_LINKED else begin):
            first, last = factors_of(book, term, factors)
            if last - first == 1:
                if earlier >= 0:
                    _link(links, earlier, factors.lefts.data[first])
                earlier = factors.lefts.data[first]


@helper
def _most_open(links: _Links, ranks: Int64s, room: Int64s) -> int:
    n, ends = len(ranks), links.ends.data
    closings, counts = span(room, 0, n), span(room, n, n)  # by rank
    room[: 2 * n] = 0
    for end in range(links.ends.size):
        closings[ranks[ends[end]]] = max(closings[ranks[ends[end]]], ranks[ends[end ^ 1]])
    most = n_open = 0
    for rank in range(n):
        n_open += (closings[rank] > rank) - counts[rank]
        counts[closings[rank]] += 1
        most = max(most, n_open)
    return most


@helper
def _breadth_first(links: _Links, n_ends: int, ranks: Int64s, room: Int64s) -> None:
    """Rank breadth first along the leading links; leave the order and the parents in the room."""
    n, ends, nexts = len(ranks), links.ends.data, resize(links.nexts, n_ends)
    order, parents, heads = span(room, 0, n), span(room, n, n), span(room, 2 * n, n)
    ranks[:], room[: 3 * n] = -1, -1
    for end in range(n_ends):
        nexts[end], heads[ends[end]] = heads[ends[end]], end
    n_seen = n_done = 0
    for root in range(n):
        if ranks[root] < 0:
            order[n_seen], ranks[root], n_seen = root, n_seen, n_seen + 1
        while n_done < n_seen:
            variable, n_done = order[n_done], n_done + 1
            end = heads[variable]
            while end >= 0:
                other = ends[end ^ 1]
                if ranks[other] < 0:
                    order[n_seen], ranks[other], n_seen = other, n_seen, n_seen + 1
                    parents[other] = variable
                end = nexts[end]


@helper
def _depth_first(ranks: Int64s, room: Int64s) -> None:
    """Rank the forest of `_breadth_first` depth first, largest subtree last: log₂ n stay open."""
    n = len(ranks)
    order, parents, sizes = span(room, 0, n), span(room, n, n), span(room, 2 * n, n)
    largest, free = span(room, 3 * n, n), span(room, 4 * n, n)
    sizes[:], largest[:] = 1, -1
    for variable in order[::-1]:
        parent = parents[variable]
        if parent >= 0:
            sizes[parent] += sizes[variable]
            if largest[parent] < 0 or sizes[variable] > sizes[largest[parent]]:
                largest[parent] = variable
    n_ranked = 0
    for variable in order:
        parent = parents[variable]
        if parent < 0:
            ranks[variable], n_ranked = n_ranked, n_ranked + sizes[variable]
        elif largest[parent] == variable:
            ranks[variable] = ranks[parent] + sizes[parent] - sizes[variable]
        else:
            ranks[variable], free[parent] = free[parent], free[parent] + sizes[variable]
        free[variable] = ranks[variable] + 1

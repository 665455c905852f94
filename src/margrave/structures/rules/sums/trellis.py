"""Sum-product over the steps, on *nodes*: pairs of a state and a context.

An *arc* leads on from a node by one cell. Its *promise* is the log-sum of the outputs through it,
if the rules cost nothing from there on. Only the states that some output reaches are made. If they
are too many, a beam leaves out the arcs of least promise, which bounds the error, and it widens
until that is negligible.
"""

import math

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, Ids, Ints, Record, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import column_of, factors_in
from margrave.structures.rules.breaches import can_reward
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.sums.rows import RowSet, begin_set, number_row
from margrave.structures.rules.sums.states import follow
from margrave.structures.rules.sums.steps import (
    Steps,
    contexts_before,
    extent,
    label_cell,
    steps_in,
)
from margrave.structures.rules.timing import is_late

_MOST_NODES = 2**24
_FEW_STATES = 2048  # after a step, are summed in full
_FEW_NODES = 2**18
_FINE, _COARSE = math.log(1e-6), math.log(1e-3)  # the probability left out, with few nodes or more
_FIRST_DEPTH = 12.0  # of the beam, below the best node's log-probability
_DEAD, _UNTRIED = -1, -2  # in place of a state


class Trellis(Record):
    """Layer k holds what comes before step k. Layer 0 has one node, and so has the last, if any."""

    states: RowSet = fresh(RowSet)
    state_starts: Ints = fresh(Ints)  # of each layer
    node_starts: Ints = fresh(Ints)
    forward: Floats = fresh(Floats)  # of each node: the log-sum of the paths to it
    shares: Floats = fresh(Floats)  # its probability

    way_starts: Ints = fresh(Ints)  # of each step; a *way* is a state with a move
    targets: Ids = fresh(Ids)  # the state that it leads to
    gains: Floats = fresh(Floats)

    ahead_starts: Ints = fresh(Ints)  # of each layer
    ahead: Floats = fresh(Floats)  # of each context: the log-sum from there on, without the rules
    floors: Floats = fresh(Floats)  # of each step: an arc with less promise is left out
    lost: float = 0.0  # the log-sum of that promise

    sums: Floats = fresh(Floats)  # of each range
    row: Ints = fresh(Ints)  # the state at hand
    tops: Floats = fresh(Floats)  # of the layer being made; see `_gather`
    allowed: Ints = fresh(Ints)  # this and the next two are for `step_back`
    cell_shares: Floats = fresh(Floats)
    way_shares: Floats = fresh(Floats)


trellis_in = scratch_for(__name__, Trellis)


@helper
def sum_over_trellis(book: Rulebook, rules: Int64s, work: Workspace) -> float:
    """Do `Structure.marginalise` for `steps_in`; return NaN if room or time runs out."""
    trellis, steps = trellis_in(work), steps_in(work)
    _look_ahead(trellis, steps)
    depth, most_states = math.inf, _MOST_NODES if can_reward(book, rules, work) else _FEW_STATES
    while True:
        log_sum = _go_forward(book, depth, most_states, work)
        excess = trellis.lost - log_sum - (_FINE if trellis.forward.size < _FEW_NODES else _COARSE)
        if math.isnan(log_sum) and most_states == _FEW_STATES:
            depth, most_states = _FIRST_DEPTH, _MOST_NODES
        elif excess > 0:
            depth += min(excess + 1, depth / 5)
        else:
            break
    resize(work.marginals, work.scores.size)[: work.scores.size] = 0.0
    if log_sum > -math.inf:
        _go_back(book, work)
    return log_sum


@helper
def _look_ahead(trellis: Trellis, steps: Steps) -> None:
    starts = resize(trellis.ahead_starts, steps.count + 2)
    starts[0] = 0
    for layer in range(steps.count + 1):
        starts[layer + 1] = starts[layer] + contexts_before(steps, layer)
    ahead = resize(trellis.ahead, starts[steps.count + 1])
    ahead[starts[steps.count]] = 0.0
    for step in range(steps.count - 1, -1, -1):
        n_labels = steps.n_labels.data[step]
        for context in range(contexts_before(steps, step)):
            first, top, total = steps.cell_starts.data[step] + context * n_labels, -math.inf, 0.0
            for cell in range(first, first + n_labels):
                value = steps.gains.data[cell] + ahead[starts[step + 1] + steps.contexts.data[cell]]
                top, total = _gather(top, total, value)
            ahead[starts[step] + context] = top + math.log(max(total, 1.0))


@inline
def _gather(top: float, total: float, value: float) -> tuple[float, float]:
    """Add exp(value) to a sum that is held as total × exp(top)."""
    if value > top:
        return value, total * math.exp(top - value) + 1
    return top, (total + math.exp(value - top) if value > top - 40 else total)


@helper
def _go_forward(book: Rulebook, depth: float, most_states: int, work: Workspace) -> float:
    trellis, steps, pulse = trellis_in(work), steps_in(work), pulse_of(work)
    for starts in trellis.state_starts, trellis.node_starts, trellis.way_starts:
        resize(starts, steps.count + 2)[:2] = 0
    resize(trellis.floors, steps.count)
    resize(trellis.sums, len(book.lows))
    resize(trellis.row, len(book.lows))
    resize(trellis.forward, 1)[0], trellis.node_starts.data[1] = 0.0, 1
    trellis.states.values.size, trellis.lost, n_states = 0, -math.inf, 1
    for step in range(steps.count):
        n_ways = trellis.way_starts.data[step] + n_states * steps.n_moves.data[step]
        if n_ways > _MOST_NODES:
            return math.nan
        resize(trellis.targets, n_ways)[trellis.way_starts.data[step] : n_ways] = _UNTRIED
        resize(trellis.gains, n_ways)
        trellis.way_starts.data[step + 1], trellis.tops.size = n_ways, 0
        floor = _best_promise(trellis, steps, step) - depth if depth < math.inf else -math.inf
        trellis.floors.data[step] = floor
        begin_set(trellis.states)
        lost, n_cells = 0.0, extent(steps.cell_starts, step)[1]
        for state in range(n_states):
            lost += _leave(book, step, state, work)
            is_full = trellis.forward.size + trellis.states.values.size // 2 > _MOST_NODES
            if is_full or trellis.states.count > most_states or is_late(pulse, 10 * n_cells):
                return math.nan
        if lost > 0:
            trellis.lost = np.logaddexp(trellis.lost, floor + math.log(lost))
        n_states, first = trellis.states.count, trellis.node_starts.data[step + 1]
        for node in range(trellis.tops.size):
            total = trellis.forward.data[first + node]
            trellis.forward.data[first + node] = trellis.tops.data[node] + math.log(max(total, 1.0))
        trellis.node_starts.data[step + 2] = trellis.forward.size
        trellis.state_starts.data[step + 2] = trellis.states.values.size
    return trellis.forward.data[trellis.forward.size - 1] if n_states else -math.inf


@inline
def _best_promise(trellis: Trellis, steps: Steps, layer: int) -> float:
    n, best = contexts_before(steps, layer), -math.inf
    ahead = span(trellis.ahead.data, trellis.ahead_starts.data[layer], n)
    for first in range(trellis.node_starts.data[layer], trellis.node_starts.data[layer + 1], n):
        for context in range(n):
            best = max(best, trellis.forward.data[first + context] + ahead[context])
    return best


@helper
def _leave(book: Rulebook, step: int, state: int, work: Workspace) -> float:
    """Add a state's arcs to the next layer; return the promise left out, over the floor's."""
    trellis, steps, lost = trellis_in(work), steps_in(work), 0.0
    n_before, n_after = contexts_before(steps, step), steps.n_contexts.data[step]
    n_labels, floor = steps.n_labels.data[step], trellis.floors.data[step]
    ahead = span(trellis.ahead.data, trellis.ahead_starts.data[step + 1], n_after)
    ways = trellis.way_starts.data[step] + state * steps.n_moves.data[step]
    nodes = trellis.node_starts.data[step] + state * n_before
    later = trellis.node_starts.data[step + 1]
    gains, contexts, moves = steps.gains.data, steps.contexts.data, steps.moves.data
    for context in range(n_before):
        start = trellis.forward.data[nodes + context]
        first = steps.cell_starts.data[step] + context * n_labels
        for cell in range(first, first + n_labels if start > -math.inf else first):
            value = start + gains[cell]
            promise = value + ahead[contexts[cell]]
            if promise <= floor:
                if promise > -math.inf:  # it may be all there is, so it must not round to 0
                    lost += math.exp(max(promise - floor, -700.0))
                continue
            way = ways + moves[cell]
            if trellis.targets.data[way] == _UNTRIED:
                _try(book, step, state, moves[cell], work)
            target = trellis.targets.data[way]
            if target >= 0:
                node = target * n_after + contexts[cell]
                tops, totals = trellis.tops.data, trellis.forward.data  # `_try` may move them
                value += trellis.gains.data[way]
                tops[node], totals[later + node] = _gather(tops[node], totals[later + node], value)
    return lost


@helper
def _follow(
    book: Rulebook, step: int, state: int, move: int, share: float, work: Workspace
) -> float:
    """`follow` a way, and leave the new state in the trellis's row."""
    trellis, steps = trellis_in(work), steps_in(work)
    width = extent(steps.slot_starts, step - 1)[1]
    first = trellis.state_starts.data[step] + state * width
    before = span(trellis.states.values.data, first, width)
    return follow(book, steps, step, move, before, trellis.row.data, trellis.sums.data, share, work)


@helper
def _try(book: Rulebook, step: int, state: int, move: int, work: Workspace) -> None:
    """Find where a way leads, and make the nodes of a new state."""
    trellis, steps = trellis_in(work), steps_in(work)
    way = trellis.way_starts.data[step] + state * steps.n_moves.data[step] + move
    gain = trellis.gains.data[way] = _follow(book, step, state, move, 0.0, work)
    row = span(trellis.row.data, 0, extent(steps.slot_starts, step)[1])
    trellis.targets.data[way] = number_row(trellis.states, row) if gain > -math.inf else _DEAD
    old, new = trellis.tops.size, trellis.states.count * steps.n_contexts.data[step]
    first = trellis.node_starts.data[step + 1]
    resize(trellis.tops, new)[old:new] = -math.inf
    resize(trellis.forward, first + new)[first + old : first + new] = 0.0


@helper
def _go_back(book: Rulebook, work: Workspace) -> None:
    trellis, steps, factors = trellis_in(work), steps_in(work), factors_in(work)
    shares, starts = resize(trellis.shares, trellis.forward.size), trellis.node_starts.data
    shares[starts[steps.count]] = 1.0
    for step in range(steps.count - 1, -1, -1):
        n_cells = extent(steps.cell_starts, step)[1]
        allowed = resize(trellis.allowed, n_cells)
        allowed[:n_cells] = 1
        step_back(step, allowed, shares[starts[step + 1] :], shares[starts[step] :], work)
        taken = trellis.cell_shares.data
        for cell in range(n_cells):
            factor = steps.factor_heads.data[step] if taken[cell] > 0 else -1
            label_cell(steps, factors, step, cell)
            while factor >= 0:
                part = factors.parts.data[factor] + column_of(factors, factor, steps.labels.data)
                work.marginals.data[part] += taken[cell]
                factor = steps.factor_links.data[factor]
        for way in range(trellis.way_shares.size if book.n_learned else 0):
            share = trellis.way_shares.data[way]
            if share > 0:
                state, move = divmod(way, steps.n_moves.data[step])
                _follow(book, step, state, move, share, work)


@helper
def step_back(
    step: int, allowed: Int64s, after: Float64s, before: Float64s, work: Workspace
) -> None:
    """Share the probabilities of the nodes after a step among the arcs of the allowed cells.

    Set what reaches each node before it, and the step's ``cell_shares`` and ``way_shares``.
    """
    trellis, steps = trellis_in(work), steps_in(work)
    n_before, n_after = contexts_before(steps, step), steps.n_contexts.data[step]
    n_labels, floor = steps.n_labels.data[step], trellis.floors.data[step]
    at, n_cells = extent(steps.cell_starts, step)
    nodes, ways = trellis.node_starts.data, trellis.way_starts.data
    n_nodes, n_ways = nodes[step + 1] - nodes[step], ways[step + 1] - ways[step]
    ahead = span(trellis.ahead.data, trellis.ahead_starts.data[step + 1], n_after)
    earlier, later = trellis.forward.data[nodes[step] :], trellis.forward.data[nodes[step + 1] :]
    targets, worths = trellis.targets.data[ways[step] :], trellis.gains.data[ways[step] :]
    gains, contexts, moves = steps.gains.data[at:], steps.contexts.data[at:], steps.moves.data[at:]
    by_cell, by_way = resize(trellis.cell_shares, n_cells), resize(trellis.way_shares, n_ways)
    by_cell[:n_cells] = by_way[:n_ways] = before[:n_nodes] = 0.0
    for node in range(n_nodes):
        state, context = divmod(node, n_before)
        first = context * n_labels
        for cell in range(first, first + n_labels if earlier[node] > -math.inf else first):
            value, way = earlier[node] + gains[cell], state * steps.n_moves.data[step] + moves[cell]
            if allowed[cell] and value + ahead[contexts[cell]] > floor and targets[way] >= 0:
                target = targets[way] * n_after + contexts[cell]
                share = after[target] * math.exp(value + worths[way] - later[target])
                before[node] += share
                by_cell[cell] += share
                by_way[way] += share
    spend(pulse_of(work), 10 * n_nodes * n_labels)

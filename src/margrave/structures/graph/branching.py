"""Find a graph's best labels by branch and bound, with bounds from message passing."""

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.simd import span
from margrave.structures.graph.messages import Net, build_net, read_labels, sweep

_STALLED = 0.03  # the share of the gap that a sweep must close, or it is time to branch
_BUDGET, _FEWEST_SWEEPS = 2 * 10**9, 20  # in estimated nanoseconds, so that answers are repeatable
_scratch = scratch_for(__name__, Scratch)


@helper
def find_best_labels(work: Workspace, most_sweeps: int) -> bool:
    """Fill ``work.labels`` for `factors_in`; say whether they are proven the best.

    Each component is searched on its own, as otherwise their branches would multiply.
    """
    whole, is_proven, first, budget = build_net(work), True, 0, _BUDGET
    n = len(whole.order)
    resize(work.labels, n)[:n] = 0
    resize(_scratch(work).ints, n)
    while first < n:
        size, n_arcs = (n, len(whole.arcs)) if whole.is_forest else _component(whole, first)
        order, is_forest = span(whole.order, first, size), n_arcs < 2 * size
        net = Net(whole.width, is_forest, whole.sizes, order, *whole[4:])  # Numba has no _replace
        cost = 1 + n_arcs * (100 + whole.width**2 // 2)  # of a sweep
        allowed = min(most_sweeps, max(budget // cost, _FEWEST_SWEEPS))
        n_sweeps, is_best = _search(net, allowed, cost, work)
        is_proven, first, budget = is_proven and is_best, first + size, budget - n_sweeps * cost
    return is_proven


@inline
def _component(net: Net, first: int) -> tuple[int, int]:
    """Count the variables and the arcs of the component that starts at this place in the order."""
    place, last, n_arcs = first, first, 0
    while place <= last:
        variable = net.order[place]
        for k in range(net.first_arcs[variable], net.first_arcs[variable + 1]):
            last, n_arcs = max(last, net.ranks[net.sources[net.arcs[k]]]), n_arcs + 1
        place += 1
    return place - first, n_arcs


@inline
def _search(net: Net, most_sweeps: int, cost: int, work: Workspace) -> tuple[int, bool]:
    """Label the variables in the net's order; return the sweeps taken, and whether it is a proof.

    The search is depth first. A pending branch is a copy of the label scores with some ruled out;
    messages need no saving, as any give a valid bound.
    """
    labels, trial, pulse = work.labels.data, _scratch(work).ints.data, pulse_of(work)
    pending, width = _scratch(work).floats, net.width  # a stack of branches
    best, n_sweeps, pending.size = -np.inf, 0, 0
    while n_sweeps < most_sweeps:
        earlier, direction = np.inf, 1
        while True:
            bound, n_sweeps = sweep(net, direction), n_sweeps + 1
            score = read_labels(net, direction, trial) if bound > best else -np.inf
            if score > best:
                best = score
                for variable in net.order:
                    labels[variable] = trial[variable]
            spend(pulse, cost)
            if pulse.is_late:
                most_sweeps = n_sweeps
            is_open = bound - best > 1e-12 * abs(bound) and not net.is_forest
            is_closing = earlier - bound > _STALLED * (bound - best)
            if not (is_open and is_closing and n_sweeps < most_sweeps):
                break
            earlier, direction = bound, -direction

        choice, size = _most_doubtful(net) if is_open else -1, len(net.order) * width
        if choice >= 0:
            other = span(resize(pending, pending.size + size), pending.size - size, size)
            for place, variable in enumerate(net.order):
                copy(span(net.unary, variable * width, width), other[place * width :], width)
            variable, label = divmod(choice, width)
            other[(net.ranks[variable] - net.ranks[net.order[0]]) * width + label] = -np.inf
            for k in range(choice - label, choice - label + width):
                net.unary[k] = net.unary[k] if k == choice else -np.inf
        elif pending.size:
            pending.size -= size
            for place, variable in enumerate(net.order):
                saved = span(pending.data, pending.size + place * width, width)
                copy(saved, span(net.unary, variable * width, width), width)
        else:
            return n_sweeps, True
    return n_sweeps, False


@inline
def _most_doubtful(net: Net) -> int:
    """Return the place of the best label whose lead, over its variable's degree², is least."""
    choice, least = -1, np.inf
    for variable in net.order:
        first = top = variable * net.width
        runner_up = -np.inf
        for place in range(first + 1, first + net.sizes[variable]):
            runner_up = max(runner_up, min(net.beliefs[place], net.beliefs[top]))
            if net.beliefs[place] > net.beliefs[top]:
                top = place
        degree = net.first_arcs[variable + 1] - net.first_arcs[variable]
        lead = (net.beliefs[top] - runner_up) / degree**2 if degree else np.inf
        if lead < least or (lead == least and top < choice):
            choice, least = top, lead
    return choice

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

    The search is depth first. A pending branch is a copy of the label scores with some ruled out;
    messages need no saving, as any give a valid bound.
    """
    net = build_net(work)
    n, size = len(net.sizes), len(net.unary)
    labels, trial = resize(work.labels, n), resize(_scratch(work).ints, n)
    pending = _scratch(work).floats  # a stack of branches
    labels[:n] = 0
    pulse, cost = pulse_of(work), 1 + 100 * len(net.arcs) + len(net.tables) // 2  # of a sweep
    most_sweeps = min(most_sweeps, max(_BUDGET // cost, _FEWEST_SWEEPS))
    best, n_sweeps, pending.size = -np.inf, 0, 0
    while n_sweeps < most_sweeps:
        earlier, direction = np.inf, 1
        while True:
            bound, n_sweeps = sweep(net, direction), n_sweeps + 1
            score = read_labels(net, direction, trial) if bound > best else -np.inf
            if score > best:
                best = score
                copy(trial, labels, n)
            spend(pulse, cost)
            if pulse.is_late:
                most_sweeps = n_sweeps
            is_open = bound - best > 1e-12 * abs(bound) and not net.is_forest
            is_closing = earlier - bound > _STALLED * (bound - best)
            if not (is_open and is_closing and n_sweeps < most_sweeps):
                break
            earlier, direction = bound, -direction

        choice = _most_doubtful(net) if is_open else -1
        if choice >= 0:
            other = span(resize(pending, pending.size + size), pending.size - size, size)
            copy(net.unary, other, size)
            other[choice], first = -np.inf, choice - choice % net.width
            for k in range(first, first + net.width):
                net.unary[k] = net.unary[k] if k == choice else -np.inf
        elif pending.size:
            pending.size -= size
            copy(span(pending.data, pending.size, size), net.unary, size)
        else:
            return True
    return False


@inline
def _most_doubtful(net: Net) -> int:
    """Return the place of the best label of the variable that leads by least for each edge."""
    choice, least = -1, np.inf
    for variable in range(len(net.sizes)):
        first = top = variable * net.width
        runner_up = -np.inf
        for place in range(first + 1, first + net.sizes[variable]):
            runner_up = max(runner_up, min(net.beliefs[place], net.beliefs[top]))
            if net.beliefs[place] > net.beliefs[top]:
                top = place
        degree = net.first_arcs[variable + 1] - net.first_arcs[variable]
        lead = (net.beliefs[top] - runner_up) / degree**2 if degree else np.inf
        if lead < least:
            choice, least = top, lead
    return choice

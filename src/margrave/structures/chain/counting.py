"""Viterbi's algorithm on pairs of a label and a state of `Counters`.

Each of the chain's factors is a *layer*: the first label, then tokens and edges by turns, then the
last label. Most transitions leave the counters alone, and are taken in vectors as usual.
"""

from typing import NamedTuple

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import padded, span
from margrave.structures.chain.mask import TransitionMask, advance, mask_pairs
from margrave.structures.counters import Counters, counters_in, follow, link_ticks
from margrave.structures.factors import Factors, factors_in

_MOST_STATES = 1024
_MOST_CELLS = 2**23  # of the forward scores of all layers
_scratch = scratch_for(__name__, Scratch)


class _Layer(NamedTuple):
    """Room for the layer at hand."""

    n_labels: int
    scores: Float64s  # of each label, or of each pair in padded rows
    zeros: Float64s
    heads: Int64s  # see `link_ticks`
    links: Int64s
    sources: Int64s  # of the transitions that tick
    targets: Int64s
    ticks: Int64s
    gains: Float64s


@inline
def states_that_fit(n_tokens: int, n_labels: int) -> int:
    n_cells = (2 * n_tokens + 2) * padded(n_labels)
    return min(_MOST_STATES, _MOST_CELLS // n_cells)


@helper
def viterbi_with_counters(mask: TransitionMask, work: Workspace) -> None:
    """Fill ``work.labels`` for the chain that `factors_in` describe."""
    counters, factors, width = counters_in(work), factors_in(work), padded(mask.n_labels)
    finals = span(counters.finals.data, 0, counters.finals.size)
    n_layers, size = 2 * work.labels.size + 1, len(finals) * width
    layer, forward = _lay_out(mask.n_labels, counters.owners.size, (n_layers + 1) * size, work)
    forward[:width], forward[width:size] = 0.0, -np.inf
    for k in range(n_layers):
        is_edge = _load(mask, counters, factors, k, work, layer)
        before, after = span(forward, k * size, size), span(forward, (k + 1) * size, size)
        _step_forward(counters, layer, is_edge, before, after)
        spend(pulse_of(work), size * mask.n_labels // 2 + counters.owners.size)

    state, label, best = 0, 0, -np.inf
    for last_state in range(len(finals)):
        for last in range(mask.n_labels):
            score = forward[n_layers * size + last_state * width + last]
            if score + finals[last_state] > best:
                state, label, best = last_state, last, score + finals[last_state]
    for k in range(n_layers - 1, 0, -1):
        is_edge = _load(mask, counters, factors, k, work, layer)
        before = span(forward, k * size, size)
        state, label = _step_back(counters, layer, is_edge, before, state, label)
        work.labels.data[(k - 1) // 2] = label


@inline
def _lay_out(n_labels: int, n_ticks: int, n_cells: int, work: Workspace) -> tuple[_Layer, Float64s]:
    width = padded(n_labels)
    at = (n_labels + 1) * width
    floats = resize(_scratch(work).floats, at + n_ticks + n_cells)
    ints = resize(_scratch(work).ints, 4 * n_ticks + n_labels**2)
    floats[:width] = 0.0
    layer = _Layer(
        n_labels,
        span(floats, width, n_labels * width),
        span(floats, 0, width),
        span(ints, 4 * n_ticks, n_labels**2),
        span(ints, 0, n_ticks),
        span(ints, n_ticks, n_ticks),
        span(ints, 2 * n_ticks, n_ticks),
        span(ints, 3 * n_ticks, n_ticks),
        span(floats, at, n_ticks),
    )
    return layer, span(floats, at + n_ticks, n_cells)


@helper
def _load(
    mask: TransitionMask,
    counters: Counters,
    factors: Factors,
    k: int,
    work: Workspace,
    layer: _Layer,
) -> bool:
    """Set out the scores and ticks of layer k, and say whether it is an edge."""
    n_tokens, n_labels, is_edge = work.labels.size, mask.n_labels, False
    if k % 2:
        factor, penalties = k // 2, layer.zeros
    elif k == 0:
        factor, penalties = n_tokens, mask.first
    elif k == 2 * n_tokens:
        factor, penalties = n_tokens + 1, mask.last
    else:
        factor, penalties, is_edge = n_tokens + 1 + k // 2, mask.pairs, True
    scores, at = work.scores.data, factors.parts.data[factor]
    if is_edge:
        mask_pairs(scores, at, mask, layer.scores)
    else:
        for label in range(n_labels):
            layer.scores[label] = scores[at + label] + penalties[label]
    heads = span(layer.heads, 0, n_labels**2 if is_edge else n_labels)
    link_ticks(counters, factor, heads, layer.links)
    return is_edge


@inline
def _set_ticking_aside(layer: _Layer, is_edge: bool) -> int:
    """Move the transitions that tick from the layer's scores to its lists; return their number."""
    n_labels, n_ticking = layer.n_labels, 0
    for row in range(n_labels if is_edge else 1):
        heads = span(layer.heads, row * n_labels, n_labels)
        scores = span(layer.scores, row * padded(n_labels), n_labels)
        for label in range(n_labels):
            if heads[label] >= 0 and scores[label] > -np.inf:
                layer.sources[n_ticking] = row if is_edge else label
                layer.targets[n_ticking] = label
                layer.ticks[n_ticking], layer.gains[n_ticking] = heads[label], scores[label]
                scores[label], n_ticking = -np.inf, n_ticking + 1
    return n_ticking


@helper
def _step_forward(
    counters: Counters, layer: _Layer, is_edge: bool, before: Float64s, after: Float64s
) -> None:
    n_labels, width = layer.n_labels, padded(layer.n_labels)
    n_ticking = _set_ticking_aside(layer, is_edge)
    # Ticks lead to higher states, so those are written first.
    for state in range(counters.finals.size - 1, -1, -1):
        paths, longer = span(before, state * width, n_labels), span(after, state * width, width)
        is_reached = False
        for label in range(n_labels):
            is_reached |= paths[label] > -np.inf
        if is_edge and is_reached:
            advance(paths, layer.scores, layer.zeros, 0, longer)
        else:
            for label in range(n_labels):
                longer[label] = paths[label] + layer.scores[label]
        for k in range(n_ticking if is_reached else 0):
            if paths[layer.sources[k]] > -np.inf:
                reached, gain = follow(counters, state, layer.ticks[k], layer.links)
                cell = reached * width + layer.targets[k]
                after[cell] = max(after[cell], paths[layer.sources[k]] + layer.gains[k] + gain)


@helper
def _step_back(
    counters: Counters, layer: _Layer, is_edge: bool, before: Float64s, state: int, label: int
) -> tuple[int, int]:
    """Return the best state and label from which the layer leads to these."""
    width, found, best = padded(layer.n_labels), (state, label), -np.inf
    for row in range(layer.n_labels if is_edge else 1):
        source, tick = row if is_edge else label, layer.heads[row * layer.n_labels + label]
        for earlier in range(0 if tick >= 0 else state, state + 1):
            score = before[earlier * width + source] + layer.scores[row * width + label]
            if score > -np.inf:
                reached, gain = follow(counters, earlier, tick, layer.links)
                if reached == state and score + gain > best:
                    found, best = (earlier, source), score + gain
    return found

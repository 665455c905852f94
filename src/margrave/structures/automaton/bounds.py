"""What `ChainOutputs` needs to list the outputs of a chain of states, from the best down."""

import math

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s, Int32s
from margrave.structures.automaton.lattice import (
    Lattice,
    arriving,
    beginning,
    ending,
    lattice_of,
    leaving,
)
from margrave.structures.automaton.machines import DEAD
from margrave.structures.automaton.rings import MAX
from margrave.structures.automaton.structure import StateChain


class StateBounds:
    """Like `chain.bounds.ChainBounds`."""

    def __init__(self, chain: StateChain, scores: Float64s, n_tokens: int, work: Workspace) -> None:
        self._given = chain, scores, np.empty(n_tokens * len(chain.automaton.labels)), work
        _look_ahead(*self._given, n_tokens)

    def of_leaving(self, labels: Int32s, first: int, mask: Float64s) -> Float64s:
        _bound(*self._given, labels, first, mask, bounds := np.empty(len(labels)))
        return bounds


@inline
def _step(lattice: Lattice, token: int, state: int, label: int) -> tuple[int, float]:
    """Return where a label leads from a state, or on token 0 from the start, and its score."""
    automaton = lattice.automaton
    target = (
        automaton.moves[state * automaton.n_labels + label] if token else automaton.begins[label]
    )
    if target == DEAD:
        return 0, -math.inf
    if token == 0:
        return target, beginning(MAX, lattice, target)
    return target, leaving(MAX, lattice, token, state, label) + arriving(
        MAX, lattice, token, target
    )


@kernel
def _look_ahead(
    chain: StateChain, scores: Float64s, ahead: Float64s, work: Workspace, n_tokens: int
) -> None:
    """Find the best score of the rest of the chain, after each state on each token."""
    lattice, size = lattice_of(chain, n_tokens, scores, work), len(chain.automaton.labels)
    for state in range(size):
        ahead[(n_tokens - 1) * size + state] = ending(MAX, lattice, state)
    for token in range(n_tokens - 1, 0, -1):
        spend(pulse_of(work), 4 * len(chain.automaton.moves))
        for state in range(size):
            best = -math.inf
            for label in range(chain.automaton.n_labels):
                target, score = _step(lattice, token, state, label)
                best = max(best, score + ahead[token * size + target])
            ahead[(token - 1) * size + state] = best


@kernel
def _bound(
    chain: StateChain,
    scores: Float64s,
    ahead: Float64s,
    work: Workspace,
    labels: Int32s,
    first: int,
    mask: Float64s,
    bounds: Float64s,
) -> None:
    lattice, size = lattice_of(chain, len(labels), scores, work), len(chain.automaton.labels)
    state, behind = 0, 0.0
    for token in range(len(labels)):
        best = -math.inf
        for label in range(len(mask) if token >= first else 0):
            if label != labels[token] and (token > first or mask[label] == 0):
                target, score = _step(lattice, token, state, label)
                best = max(best, score + ahead[token * size + target])
        bounds[token] = behind + best
        state, score = _step(lattice, token, state, labels[token])
        behind += score

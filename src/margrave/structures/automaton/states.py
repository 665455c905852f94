"""The states of a chain, wired for dynamic programming.

A step leads from states through *junctions* to states. States that have the same future share a
junction, so that a step costs about states + label pairs, rather than states × labels. A state has
two *outlets*: one to the labels that go on with its run, and one to the others, which closes its
segment. Each outlet is a *cell*. A junction has a further cell for each next label if triples are
scored; and otherwise one, or none if it has only one outlet.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margrave._jit import Record
from margrave._jit.arrays import Bytes, Int32s, Int64s, offsets
from margrave._jit.simd import LANES
from margrave.structures.automaton.higher import HigherOrder
from margrave.structures.automaton.machines import DEAD, MOVES, Machine
from margrave.structures.chain.mask import TransitionMask


class Automaton(Record):
    n_labels: int
    begins: Int32s  # the state after each first label, or DEAD
    moves: Int32s  # states × labels

    labels: Int32s  # of each state: the latest
    contexts: Int32s
    kinds: Int32s  # of its segment, or -1
    segments: Int32s  # that segment's place in the block of lengths, or -1
    arrivals: Int32s  # its label; plus the number of labels, if it has the part of an opening
    accepts: Bytes

    n_lanes: int  # a junction's cells
    entry_starts: Int64s  # of each junction's outlets
    entry_outlets: Int32s  # a state; plus the number of states, if it closes a segment
    entry_contexts: Int32s
    exit_starts: Int64s  # of the cells that lead to each state
    exit_cells: Int32s
    exit_pairs: Int32s  # the labels that the step is from and to

    @classmethod
    def of(
        cls, mask: TransitionMask, higher: HigherOrder, patterns: Sequence[Machine] = ()
    ) -> "Automaton":
        """Make the states that a mask and some patterns allow, and that ``higher`` tells apart."""
        n, history = mask.n_labels, _History(mask, higher)
        machine = Machine.explore(n, history.step, history.accepts)
        for pattern in patterns:
            machine = machine.obeying(pattern)
        moves = (machine.moves - 1).clip(DEAD)  # the start is no state here
        depths, contexts = np.divmod(machine.keys[1:] - 1, len(history.lasts))
        labels: Any = history.lasts[contexts]
        kinds = history.kinds[labels]
        n_lanes = -(-n // LANES) * LANES if higher.n_contexts else 1
        # Triples make an outlet cost as much as all its labels, so have two only if need be.
        is_split = bool(higher.max_segment or not higher.n_contexts)
        goes_on = history.joined[labels] | (not is_split)
        wiring = _wire(moves[1:], labels, goes_on, n_lanes, has_segments=higher.max_segment > 0)
        opens = (depths == 0) & (kinds >= 0) & higher.has_openings
        return cls(
            n_labels=n,
            begins=moves[0],
            moves=moves[1:].ravel(),
            labels=labels,
            contexts=contexts,
            kinds=kinds,
            segments=depths * higher.n_kinds + kinds,
            accepts=machine.accepts[1:].astype(np.uint8),
            n_lanes=n_lanes,
            entry_contexts=np.tile(contexts, 2)[wiring["entry_outlets"]],
            arrivals=labels + n * opens,
            **wiring,
        )


class _History:
    """What scores depend on. A key is 1 + (a segment's length − 1) × contexts + context."""

    def __init__(self, mask: TransitionMask, higher: HigherOrder) -> None:
        n, self.longest = mask.n_labels, higher.max_segment
        MOVES.check(n * max(n, higher.n_contexts, self.longest))
        self.first, self.last = mask.first[:n] == 0, mask.last[:n] == 0
        self.pairs = mask.pairs[: n * n].reshape(n, n) == 0
        self.labels = np.arange(n)
        every = np.tile(self.labels, (n, 1))
        self.contexts = higher.contexts.reshape(n, n) if higher.n_contexts else every
        self.lasts = np.arange(max(n, higher.n_contexts))  # the later label of each context
        self.lasts[self.contexts] = every
        self.kinds = higher.kinds if self.longest else np.full(n, -1)
        self.joined = higher.joined.reshape(n, n) > 0 if self.longest else np.eye(n, dtype=bool)

    def step(self, keys: Any) -> Any:
        if keys.item(0) == 0:
            return np.where(self.first, 1 + self.labels, DEAD)[None]
        depths, contexts = np.divmod(keys - 1, len(self.lasts))
        last = self.lasts[contexts[:, 0]]
        depths = np.minimum(depths + 1, self.longest) * self.joined[last]
        return np.where(self.pairs[last], 1 + depths * len(self.lasts) + self.contexts[last], DEAD)

    def accepts(self, keys: Any) -> Any:
        return self.last[self.lasts[(keys - 1) % len(self.lasts)]]


def _wire(
    moves: Any, labels: Any, goes_on: Any, n_lanes: int, has_segments: bool
) -> dict[str, Any]:
    """Join the outlets that leave one label for the same states."""
    n_states, n_labels = moves.shape
    futures = np.vstack([np.where(goes_on, moves, DEAD), np.where(goes_on, DEAD, moves)])
    outlets = np.flatnonzero((futures != DEAD).any(axis=1))
    rows = np.column_stack([np.tile(labels, 2), futures]).astype(np.int32)[outlets]
    as_bytes = rows.view(f"V{rows.itemsize * (n_labels + 1)}").ravel()
    _, firsts, joined_at = np.unique(as_bytes, return_index=True, return_inverse=True)
    sources, futures, sizes = rows[firsts, 0], rows[firsts, 1:], np.bincount(joined_at)
    outlets = outlets if has_segments else outlets % max(n_states, 1)  # closing then adds nothing
    has_cells = (sizes > 1) | (n_lanes > 1)
    cells = np.where(has_cells, 2 * n_states + (has_cells.cumsum() - 1) * n_lanes, outlets[firsts])
    entries = joined_at.argsort(kind="stable")
    junctions, later = np.nonzero(futures != DEAD)
    targets = futures[junctions, later]
    order = targets.argsort(kind="stable")
    return {
        "entry_starts": offsets(sizes[has_cells]),
        "entry_outlets": outlets[entries[has_cells[joined_at[entries]]]],
        "exit_starts": offsets(np.bincount(targets, minlength=n_states)),
        "exit_cells": (cells[junctions] + later * (n_lanes > 1))[order],
        "exit_pairs": (sources[junctions] * n_labels + later)[order],
    }

"""Deterministic automata that read a chain's labels from left to right."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from margrave._jit.arrays import Int64s
from margrave.formats.limits import Limit

Flags: TypeAlias = NDArray[np.bool_]

ADVICE = "lower order or max_segment, or the lengths in rules"
MOVES = Limit("the number of a chain's states times its labels", 2**24, ADVICE)
DEAD = -1


class Machine(NamedTuple):
    """It starts in state 0."""

    moves: Int64s  # states × labels: the next state, or DEAD
    accepts: Flags  # a chain may end in this state
    keys: Int64s  # what each state stands for

    @classmethod
    def explore(
        cls,
        n_labels: int,
        step: Callable[[Any], Any],
        accepts: Callable[[Any], Any],
        known: Any = (),
    ) -> "Machine":
        """Number the keys that can be reached from 0. ``step`` takes a column of them.

        Keys that are ``known`` beforehand take one step together, not one after another.
        """
        levels, rows = [np.array([0, *known], np.int64)], []
        seen = {DEAD, *levels[0].tolist()}
        while len(levels[-1]):
            rows.append(step(levels[-1][:, None]))
            new = set(np.unique(rows[-1]).tolist()) - seen
            seen |= new
            if len(seen) * n_labels > MOVES.most:
                raise MOVES.error()
            levels.append(np.fromiter(new, np.int64, len(new)))
        keys, targets = np.concatenate(levels), np.concatenate(rows)
        keys, targets = np.sort(keys), targets[keys.argsort()]
        return cls(np.where(targets < 0, DEAD, keys.searchsorted(targets)), accepts(keys), keys)

    def obeying(self, other: "Machine") -> "Machine":
        """Return the machine that accepts what both do. Its states have this one's keys."""
        size = len(other.keys)

        def step(keys: Any) -> Any:
            left, right = self.moves[keys[:, 0] // size], other.moves[keys[:, 0] % size]
            return np.where((left < 0) | (right < 0), DEAD, left * size + right)

        def accepts(keys: Any) -> Any:
            return self.accepts[keys // size] & other.accepts[keys % size]

        both = Machine.explore(self.moves.shape[1], step, accepts)
        return both._replace(keys=self.keys[both.keys // size])

    def takes(self, labels: Sequence[int]) -> bool:
        state = 0
        for label in labels:
            if (state := self.moves.item(state, label)) == DEAD:
                return False
        return bool(self.accepts[state])


def bounding_runs(
    inside: Flags, joined: Flags, least: int, most: int | None, open_ends: bool
) -> Machine:
    """Bound the length of each run of labels that are ``inside``, and ``joined`` from × to.

    With ``open_ends``, a run at an end of the chain may be shorter. A key holds a run's length,
    whether it began the chain and so is exempt, and its latest label.
    """
    n, labels = len(inside), np.arange(len(inside))
    MOVES.check((most or least) * n)

    def step(keys: Any) -> Any:
        length, is_exempt, last = keys // (2 * n), keys // n % 2 == 1, keys % n
        goes_on = (length > 0) & inside & joined[last[:, 0]]
        longer = np.minimum(np.where(goes_on, length + 1, 1), most + 1 if most else least)
        is_short = (length > 0) & (length < least) & ~is_exempt
        is_dead = np.where(goes_on, longer > (most or least), is_short)
        stays_exempt = ((keys == 0) | (goes_on & is_exempt)) & (longer < least) & open_ends
        outside = n * open_ends  # which differs from the start only where that matters
        return np.where(
            is_dead, DEAD, np.where(inside, (2 * longer + stays_exempt) * n + labels, outside)
        )

    def accepts(keys: Any) -> Any:
        return (keys == 0) | (keys >= 2 * n * least) | open_ends

    # One label that repeats gives a run of every length.
    lengths, repeating = np.arange(1, (most or least) + 1), labels[inside & joined.diagonal()]
    return Machine.explore(n, step, accepts, np.add.outer(2 * n * lengths, repeating[:1]).ravel())


def forbidding(places: Sequence[Flags]) -> Machine:
    """Forbid consecutive labels that are each allowed by its place.

    Bit k of a key says that the latest k + 1 labels fill the first places.
    """
    fits = (np.array(places, np.int64) << np.arange(len(places))[:, None]).sum(axis=0)

    def step(keys: Any) -> Any:
        matched = (keys << 1 | 1) & fits
        return np.where(matched >> len(places) - 1, DEAD, matched)

    return Machine.explore(len(fits), step, lambda keys: np.ones(len(keys), bool))

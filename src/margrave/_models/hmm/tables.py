"""An HMM's probability tables, whose rows may sum to less than 1, and their exact repairs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margrave._jit.arrays import Float64s, Int64s
from margrave._models.tables import ROUNDING

_MOST_JOINT_CELLS = 10**7


class Tables(NamedTuple):
    start: Float64s
    transitions: Float64s  # from × to
    emissions: list[Float64s]  # for each stream, states × symbols

    @classmethod
    def of(cls, start: Any, transitions: Any, emissions: Any) -> "Tables":
        """Check a user's tables; ``emissions`` is one matrix, or a list of them."""
        is_several = np.iterable(emissions) and np.ndim(next(iter(emissions), 0)) == 2
        streams = emissions if is_several else [emissions]
        arrays = [np.array(table, np.float64) for table in (start, transitions, *streams)]
        shapes, n = [array.shape for array in arrays], arrays[0].size
        if shapes[:2] != [(n,), (n, n)] or any(len(s) != 2 or s[0] != n for s in shapes[2:]):
            raise ValueError(
                f"the tables have shapes {shapes}, but need (n_states,), (n_states, n_states) "
                "and, for each stream, (n_states, n_symbols)"
            )
        return cls(arrays[0], arrays[1], arrays[2:])

    @classmethod
    def unflatten(cls, values: Float64s, n_states: int, stream_starts: Int64s) -> "Tables":
        """Undo `flatten`, given where each stream's symbols start and where the last end."""
        rows, end = values.reshape(-1, n_states), stream_starts[-1]
        emissions = np.split(rows[:end].T, stream_starts[1:-1], axis=1)
        return cls(rows[end], rows[end + 1 :], emissions)

    def flatten(self) -> Float64s:
        """Return the cells in the order of the weights, which is that of a chain's parts."""
        return np.concatenate([*(e.T for e in self.emissions), self.start, self.transitions], None)

    def tempered(self, temperature: float) -> "Tables":
        """Raise every cell to 1 / temperature, and shrink each table to rows of at most 1."""
        tables = [t ** (1 / temperature) for t in (self.start, self.transitions, *self.emissions)]
        start, transitions, *emissions = (t / max(t.sum(axis=-1).max(), 1) for t in tables)
        return Tables(start, transitions, emissions)

    def proper(self, length: int) -> tuple[Float64s, Iterator[Float64s], list[Float64s]]:
        """Condition on losing no mass in so many steps, which makes transitions vary with time."""
        kept = np.prod([table.sum(axis=1) for table in self.emissions], axis=0)
        ahead = np.tile(kept, (length, 1))  # the mass that a state keeps from here to the end
        for step in range(length - 1, 0, -1):
            ahead[step - 1] = _normalised(kept * (self.transitions @ ahead[step]))
        start = self.start * ahead[0]
        if not start.any():
            raise ValueError(f"no sequence of length {length} is possible")
        steps = (_normalised(self.transitions * row) for row in ahead[1:])
        return _normalised(start), steps, [_normalised(table) for table in self.emissions]

    def at_length(self, length: int) -> tuple[Float64s, Float64s, list[Float64s]]:
        """Return `proper` tables, with all the steps' transitions in one array."""
        start, steps, emissions = self.proper(length)
        return start, np.reshape(list(steps), (length - 1, len(start), len(start))), emissions

    def sample(self, n: int, length: int, rng: "np.random.Generator") -> tuple[list[Any], Any]:
        """Return each stream's symbols, and the states, as numbers: sequences × positions."""
        start, steps, emissions = self.proper(length)
        states = np.empty((n, length), np.int64)
        states[:, 0] = _draw(start[None], np.zeros(n, np.int64), rng)
        for step, transitions in enumerate(steps):
            states[:, step + 1] = _draw(transitions, states[:, step], rng)
        return [_draw(table, states, rng) for table in emissions], states

    def joined(self) -> "Tables":
        """Return the same model with one stream, whose symbols are the streams' combinations."""
        n_states, (joint, *others) = len(self.start), self.emissions
        n_symbols = math.prod(table.shape[1] for table in self.emissions)
        if others and n_states * n_symbols > _MOST_JOINT_CELLS:
            raise ValueError(
                f"the streams have {n_symbols:,} combinations of symbols, too many for one table"
            )
        for table in others:
            joint = (joint[:, :, None] * table[:, None, :]).reshape(n_states, -1)
        return self._replace(emissions=[joint])

    def with_sink(self) -> "Tables":
        """Give missing mass to an extra symbol, and to a state that emits only that and stays."""
        rows = [self.start[None], self.transitions, *self.emissions]
        if all((table.sum(axis=1) >= 1 - ROUNDING).all() for table in rows):
            return self
        rows[1:] = [np.pad(table, [(0, 1), (0, 0)]) for table in rows[1:]]
        start, transitions, *emissions = (
            np.column_stack([table, np.maximum(1 - table.sum(axis=1), 0)]) for table in rows
        )
        return Tables(start[0], transitions, emissions)


def _normalised(table: Float64s) -> Float64s:
    """Divide rows by their sums. One of zeros is never reached, and becomes uniform."""
    table = np.where(table.any(axis=-1, keepdims=True), table, 1.0)
    return np.asarray(table / table.sum(axis=-1, keepdims=True))


def _draw(table: Float64s, rows: Any, rng: "np.random.Generator") -> Any:
    """Draw a column for each of these rows, by one search through all the rows end to end."""
    sums = table.cumsum(axis=1)
    bounds = sums / sums[:, -1:] + np.arange(len(table))[:, None]
    points = np.minimum(rows + rng.random(rows.shape), np.nextafter(rows + 1.0, 0))
    return bounds.ravel().searchsorted(points, side="right") - rows * table.shape[1]

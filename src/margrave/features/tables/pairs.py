"""Which (attribute, column) pairs of a table have weights, and where those lie."""

from typing import Any, Self

import numpy as np

from margrave._jit import Record, inline, kernel
from margrave._jit.arrays import Bytes, Float32s, Int32s, Int64s, aligned_zeros, offsets, unsigned
from margrave._jit.simd import LANES


class Pairs(Record):
    """Gives each pair a *slot* among the table's weights.

    The first attributes, which `Rows.rank` makes the frequent ones, have full rows, since vectors
    are faster than lists. A slot there that has no pair is in no feature vector, and stays 0. One
    row of such slots follows, for kernels to use in place of a later attribute's. Then come the
    lists, with a slot for each pair, in the order of the columns.
    """

    n_pairs: int
    n_rows: int
    width: int
    n_full: int
    stride: int  # the width, rounded up to whole vectors; 0 if no row is full
    n_unmarked: int  # leading rows that have every pair, as the one after them has
    exists: Float32s  # 1 or 0, for each slot after those rows and before the lists
    indptr: Int32s  # of each row's list
    columns: Int32s  # of each pair in a list
    last_row: Bytes  # 1 for each column in which it has a pair

    @classmethod
    def of(
        cls, cells: Any, n_rows: int, width: int, n_complete: int = 0, waste: float = 1 / 3
    ) -> Self:
        """Take each pair as row * width + column, in order. An intercept is the last row.

        The first ``n_complete`` rows have every pair, and are not among the cells. Further full
        rows may add ``waste`` empty slots for each cell.
        """
        cells, stride = np.asarray(cells, np.int64), width + -width % LANES
        if (np.diff(cells, prepend=n_complete * width - 1, append=n_rows * width) <= 0).any():
            raise ValueError(f"pairs must be distinct, sorted cells of a {n_rows} × {width} table")
        n_before = cells.searchsorted(np.arange(n_rows + 1) * width)
        n_empty = (np.arange(n_rows) - n_complete) * stride - n_before[:-1]
        n_full = int(np.count_nonzero(n_empty[1:] <= waste * len(cells)))  # never the last row
        stride *= bool(n_full)
        split, n_unmarked = n_before[n_full], max(n_complete - 1, 0)
        exists = aligned_zeros((n_full + 1 - n_unmarked) * stride, np.float32)
        exists[: width * bool(n_complete)] = 1
        rows, columns = np.divmod(cells[:split], width)
        exists[(rows - n_unmarked) * stride + columns] = 1
        indptr, columns = (n_before - split).clip(0), cells[split:] % width
        last_row = np.zeros(width, np.uint8)
        last_row[columns[slice(*indptr[-2:])] if n_rows else []] = 1
        return cls(
            n_pairs=n_complete * width + len(cells),
            n_rows=n_rows,
            width=width,
            n_full=n_full,
            stride=stride,
            n_unmarked=n_unmarked,
            exists=exists,
            indptr=indptr,
            columns=columns,
            last_row=last_row,
        )

    @classmethod
    def from_state(cls, state: list[Any], n_rows: int, width: int) -> Self:
        """Take each row's number of pairs and then their columns, for a model that predicts."""
        counts, columns = (own.astype(np.int64, casting="safe") for own in state)
        is_sound = (
            counts.shape == (n_rows,)
            and 0 <= counts.min(initial=0) <= counts.max(initial=0) <= width
        )
        if not (
            is_sound and columns.shape == (offsets(counts)[-1],) and not (columns // width).any()
        ):
            raise ValueError("its pairs do not fit its features and labels")
        return cls.of(np.arange(n_rows).repeat(counts) * width + columns, n_rows, width, waste=1)

    @property
    def n_slots(self) -> int:
        return (self.n_full + 1) * self.stride + len(self.columns)

    def locate(self) -> tuple[Int64s, Int64s, Int64s]:
        """Return the row, the column and the slot of each pair."""
        unmarked = np.add.outer(np.arange(self.n_unmarked) * self.stride, np.arange(self.width))
        full = np.append(unmarked, self.n_unmarked * self.stride + np.flatnonzero(self.exists))
        listed = np.arange(self.n_slots - len(self.columns), self.n_slots)
        stride = self.stride or 1
        rows = np.append(full // stride, np.arange(self.n_rows).repeat(np.diff(self.indptr)))
        return rows, np.append(full % stride, self.columns), np.append(full, listed)

    def slots(self, rows: Any, columns: Any) -> Int64s:
        """Return the slot of each of these cells, or -1."""
        rows, columns = (np.array(own, np.int64) for own in np.broadcast_arrays(rows, columns))
        _find_slots(self, slots := rows.flatten(), columns.flatten())
        return np.reshape(slots, rows.shape)


@inline
def marks_of(pairs: Pairs, attribute: int) -> Any:
    """Return where an attribute's full row, or the row in its place, begins in ``exists``."""
    return max(min(attribute, pairs.n_full) - pairs.n_unmarked, 0) * pairs.stride


@inline
def first_listed(pairs: Pairs) -> int:
    """Return the slot at which the lists begin."""
    return (pairs.n_full + 1) * pairs.stride


@inline
def slot_of_pair(pairs: Pairs, attribute: int, column: int) -> Any:
    """Return a pair's slot, or -1 if it has no weight."""
    if attribute < pairs.n_full:
        has_pair = pairs.exists[unsigned(marks_of(pairs, attribute) + column)] > 0
        return attribute * pairs.stride + column if has_pair else -1
    at = pairs.indptr[unsigned(attribute)] + 0
    count = pairs.indptr[unsigned(attribute + 1)] - at
    while count > 1:
        half = count >> 1
        at += half * (pairs.columns[unsigned(at + half)] <= column)
        count -= half
    return first_listed(pairs) + at if count and pairs.columns[unsigned(at)] == column else -1


@kernel
def _find_slots(pairs: Pairs, rows: Int64s, columns: Int64s) -> None:
    for k in range(len(rows)):
        rows[k] = slot_of_pair(pairs, rows[k], columns[k])

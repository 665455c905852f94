"""Which (attribute, column) pairs of a table have weights, and where those lie."""

from typing import Any, Self

import numpy as np

from margrave._jit import Record, inline
from margrave._jit.arrays import Float32s, Int32s, Int64s, aligned_zeros, unsigned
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
    stride: int  # the width, rounded up to whole vectors
    exists: Float32s  # 1 or 0, for each slot before the lists
    indptr: Int32s  # the slot at which each row's list starts
    columns: Int32s  # of each slot in a list
    last_row: Int32s  # the slot of each of its columns, or -1

    @classmethod
    def of(cls, cells: Any, n_rows: int, width: int) -> Self:
        """Take each pair as row * width + column, in order. An intercept is the last row."""
        cells, stride = np.asarray(cells, np.int64), width + -width % LANES
        if (np.diff(cells, prepend=-1, append=n_rows * width) <= 0).any():
            raise ValueError(f"pairs must be distinct, sorted cells of a {n_rows} × {width} table")
        n_before = cells.searchsorted(np.arange(n_rows + 1) * width)
        # Full rows may add one empty slot for every twelve pairs, and the last row is a list.
        n_empty = np.arange(n_rows) * stride - n_before[:-1]
        n_full = int(np.count_nonzero(12 * n_empty[1:] <= len(cells)))
        (rows, columns), split = np.divmod(cells, width), n_before[n_full]
        exists = aligned_zeros((n_full + 1) * stride, np.float32)
        exists[rows[:split] * stride + columns[:split]] = 1
        indptr, last_row = exists.size + (n_before - split).clip(0), np.full(width, -1)
        in_last = columns[rows == n_rows - 1]
        last_row[in_last] = np.arange(indptr[-1] - len(in_last), indptr[-1])
        return cls(
            n_pairs=len(cells),
            n_rows=n_rows,
            width=width,
            n_full=n_full,
            stride=stride,
            exists=exists,
            indptr=indptr,
            columns=np.pad(columns[split:], (exists.size, 0)),
            last_row=last_row,
        )

    @property
    def n_slots(self) -> int:
        return len(self.columns)

    def locate(self) -> tuple[Int64s, Int64s, Int64s]:
        """Return the row, the column and the slot of each pair."""
        full, listed = np.flatnonzero(self.exists), np.arange(len(self.exists), self.n_slots)
        rows = np.append(full // self.stride, np.arange(self.n_rows).repeat(np.diff(self.indptr)))
        return rows, np.append(full % self.stride, self.columns[listed]), np.append(full, listed)


@inline
def slot_of_pair(pairs: Pairs, attribute: int, column: int) -> Any:
    """Return a pair's slot, or -1 if it has no weight."""
    if attribute < pairs.n_full:
        slot = attribute * pairs.stride + column
        return slot if pairs.exists[unsigned(slot)] > 0 else -1
    slot = pairs.indptr[unsigned(attribute)] + 0
    count = pairs.indptr[unsigned(attribute + 1)] - slot
    while count > 1:
        half = count >> 1
        slot += half * (pairs.columns[unsigned(slot + half)] <= column)
        count -= half
    return slot if count and pairs.columns[unsigned(slot)] == column else -1

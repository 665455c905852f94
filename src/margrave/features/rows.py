"""Packed feature rows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from margrave._core.sparse import csr, is_sparse
from margrave._jit import EMPTY, Record, inline, kernel
from margrave._jit.arrays import Float32s, Float64s, Int32s, Int64s, offsets, unsigned
from margrave._jit.simd import span

LARGEST_VALUE = 1e100  # keeps sums of squares far from overflow
VALUE_RULE = f"a value must be a number (not NaN or None) within ±{LARGEST_VALUE:g}"
_LARGEST_SINGLE = 1e15  # likewise for products in float32
_DENSE = 1 / 3  # the share of nonzeros above which 4 bytes a number is less than 12 a nonzero
_SAMPLED_ROWS = 1000


def is_usable(values: Any) -> Any:
    return np.abs(values) <= np.float64(LARGEST_VALUE)


def are_usable(values: Any) -> bool:
    """Judge all at once, with no array as large as theirs."""
    return bool(is_usable([values.min(initial=0), values.max(initial=0)]).all())


class Rows(Record):
    """Compressed sparse rows of attributes. An attribute listed twice counts twice."""

    indptr: Int64s
    indices: Int32s
    values: Float64s = EMPTY  # empty when all are 1
    is_refilled: bool = False  # its content changes between calls; see `Encoder.refiller`

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """Pack a checked two-dimensional array or sparse matrix."""
        if is_sparse(matrix):
            packed = matrix.tocsr()
            return cls._packed(packed.indptr, packed.indices, packed.data)
        (n_rows, width), places = matrix.shape, np.flatnonzero(matrix != 0)
        indptr, values = places.searchsorted(np.arange(n_rows + 1) * width), matrix.take(places)
        places -= (np.arange(n_rows) * width).repeat(np.diff(indptr))
        return cls._packed(indptr, places, values)

    @classmethod
    def joined(cls, pieces: Sequence["Rows"]) -> "Rows":
        indptr = offsets(np.concatenate([np.diff(rows.indptr) for rows in pieces]))
        indices = np.concatenate([rows.indices for rows in pieces])
        return cls._packed(indptr, indices, np.concatenate([rows.amounts() for rows in pieces]))

    @classmethod
    def _packed(cls, indptr: Any, indices: Any, values: Any) -> "Rows":
        return cls(indptr=indptr, indices=indices, values=EMPTY if (values == 1).all() else values)

    @classmethod
    def blank(cls, n_rows: int) -> "Rows":
        return cls(indptr=np.zeros(n_rows + 1, np.int64), indices=EMPTY)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def largest_value(self) -> float:
        return max(1.0, self.values.max(), -self.values.min()) if len(self.values) else 1.0

    def amounts(self) -> Float64s:
        """Return the value of each listed attribute."""
        return self.values if len(self.values) else np.ones(len(self.indices))

    def compressed(self) -> "Rows":
        return self

    def matrix(self, n_attributes: int) -> Any:
        return csr((self.amounts(), self.indices, self.indptr), (len(self), n_attributes))

    def subset(self, rows: Int64s) -> "Rows":
        firsts, sizes = self.indptr[rows], np.diff(self.indptr)[rows]
        indptr = offsets(sizes)
        kept = (firsts - indptr[:-1]).repeat(sizes) + np.arange(indptr[-1])
        return self._packed(indptr, self.indices[kept], self.amounts()[kept])

    def without_zeros(self) -> "Rows":
        if self.values.all():
            return self
        kept = np.flatnonzero(self.values != 0)
        return self._packed(kept.searchsorted(self.indptr), self.indices[kept], self.values[kept])

    def counts(self, n_attributes: int) -> Int32s:
        """Count the uses of each attribute."""
        _count(self, counts := np.zeros(n_attributes, np.int32))
        return counts

    def rank(
        self, n_attributes: int, min_count: int, n_fixed: int = 0, counts: Any = None
    ) -> Int64s:
        """Renumber attributes from the most frequent down, in place; return their old numbers.

        That puts the weights that are read most on few pages of memory. Attributes rarer than
        ``min_count`` are dropped, and the first ``n_fixed`` stay as they are. By default the
        ``counts`` are of their uses in these rows.
        """
        counts = self.counts(n_attributes) if counts is None else counts
        order = np.argsort(-np.minimum(counts[n_fixed:], 2**15 - 1).astype(np.int16), kind="stable")
        order += n_fixed
        kept = np.append(np.arange(n_fixed), order[counts[order] >= min_count])
        numbers = np.full(n_attributes, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        _renumber(self, numbers)
        self.indices, self.values = self.indices[: self.indptr[-1]], self.values[: self.indptr[-1]]
        return kept


class DenseRows:
    """Rows that give every attribute a value, as embeddings do, at four bytes a number."""

    def __init__(self, values: Float32s, largest: float | None = None) -> None:
        self.values = values  # rows × attributes
        self.largest = largest or float(np.maximum(values.max(initial=1), -values.min(initial=0)))

    def __len__(self) -> int:
        return len(self.values)

    def largest_value(self) -> float:
        return self.largest

    def compressed(self) -> Rows:
        return Rows.of(self.values)

    def matrix(self, n_attributes: int) -> Any:
        return csr(self.values, (len(self), n_attributes), np.float64)


AnyRows: TypeAlias = Rows | DenseRows


def is_embedding(matrix: Any) -> bool:
    """Say whether a matrix is smaller as `DenseRows`, judging by a sample of its rows."""
    if not (type(matrix) is np.ndarray and matrix.dtype == np.float32):
        return False
    sample = matrix[:: 1 + len(matrix) // _SAMPLED_ROWS]
    return bool(np.count_nonzero(sample) > _DENSE * sample.size)


def rows_of(matrix: Any) -> AnyRows:
    """Pack a two-dimensional array or sparse matrix. `DenseRows` may share the array's memory."""
    if is_embedding(matrix) and (rows := DenseRows(matrix)).largest < _LARGEST_SINGLE:
        return rows
    return Rows.of(matrix)


@inline
def entries_of(rows: Rows, row: int) -> tuple[Int32s, Float64s]:
    """Return a row's attributes, and their values unless all are 1."""
    begin, count = rows.indptr[row], rows.indptr[row + 1] - rows.indptr[row]
    values = span(rows.values, begin, count) if len(rows.values) else rows.values
    return span(rows.indices, begin, count), values


@kernel
def _count(rows: Rows, counts: Int32s) -> None:
    for attribute in rows.indices:
        counts[unsigned(attribute)] += 1


@kernel
def _renumber(rows: Rows, numbers: Int32s) -> None:
    indptr, indices, values = rows.indptr, rows.indices, rows.values
    size = first = 0
    for row in range(1, len(indptr)):
        for k in range(first, indptr[row]):
            number = indices[unsigned(size)] = numbers[unsigned(indices[unsigned(k)])]
            if len(values):
                values[size] = values[k]
            size += number >= 0
        first, indptr[row] = indptr[row], size

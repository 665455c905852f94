"""Packed feature rows."""

from typing import Any

import numpy as np
import scipy.sparse

from margrave._core.arrays import Float64s, Int32s, Int64s
from margrave._core.jit import kernel
from margrave._core.records import EMPTY, Record

LARGEST_VALUE = 1e100  # keeps sums of squares far from overflow
VALUE_RULE = f"a value must be a number (not NaN or None) within ±{LARGEST_VALUE:g}"


def is_usable(values: Any) -> Any:
    return np.abs(values) <= LARGEST_VALUE


class Rows(Record):
    """Compressed sparse rows of attributes. An attribute listed twice counts twice."""

    indptr: Int64s
    indices: Int32s
    values: Float64s = EMPTY  # empty when all are 1

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        """Pack a checked two-dimensional array or sparse matrix."""
        packed = scipy.sparse.csr_array(matrix)
        values = EMPTY if (packed.data == 1).all() else packed.data
        return cls(indptr=packed.indptr, indices=packed.indices, values=values)

    @classmethod
    def blank(cls, n_rows: int) -> "Rows":
        return cls(indptr=np.zeros(n_rows + 1, np.int64), indices=EMPTY)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def largest_value(self) -> float:
        return max(1.0, self.values.max(), -self.values.min()) if len(self.values) else 1.0

    def matrix(self, n_attributes: int) -> Any:
        values = self.values if len(self.values) else np.ones(len(self.indices))
        return scipy.sparse.csr_array(
            (values, self.indices, self.indptr), (len(self), n_attributes)
        )

    def keep_frequent(self, n_attributes: int, min_count: int) -> Int64s:
        """Drop the rarer attributes and renumber the rest, in place; return their old numbers."""
        kept = np.flatnonzero(np.bincount(self.indices, minlength=n_attributes) >= min_count)
        numbers = np.full(n_attributes, -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        _renumber(self, numbers)
        self.indices, self.values = self.indices[: self.indptr[-1]], self.values[: self.indptr[-1]]
        return kept


@kernel
def _renumber(rows: Rows, numbers: Int32s) -> None:
    indptr, indices, values = rows.indptr, rows.indices, rows.values
    size = first = 0
    for row in range(1, len(indptr)):
        for k in range(first, indptr[row]):
            if numbers[indices[k]] >= 0:
                indices[size] = numbers[indices[k]]
                if len(values):
                    values[size] = values[k]
                size += 1
        first, indptr[row] = indptr[row], size

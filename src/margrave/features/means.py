"""Fill each missing number with the mean of its column in the training data."""

from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.sparse import is_sparse, stored
from margrave._jit.arrays import Float64s, Int64s


class Means(NamedTuple):
    """Matrices are dense or CSR, with NaN for a missing number."""

    n_rows: int = 0  # as in older files, whose models refuse missing numbers
    columns: Int64s = np.zeros(0, np.int64)  # the others are all zeros, as most hashed ones are
    sums: Float64s = np.zeros(0)
    n_missing: Int64s = np.zeros(0, np.int64)

    def including(self, matrix: Any) -> "Means":
        """Return the means with these rows too, which may have more columns."""
        with np.errstate(all="ignore"):  # a number that overflows is refused once it is packed
            sums, n_missing = _column_sums(matrix)
            sums[self.columns] += self.sums
        n_missing[self.columns] += self.n_missing
        used = np.flatnonzero(np.logical_or(sums, n_missing))
        finite = np.nan_to_num(sums[used], posinf=0, neginf=0)
        return Means(self.n_rows + matrix.shape[0], used, finite, n_missing[used])

    def fill(self, matrix: Any) -> Any:
        """Fill a matrix in place, and return it."""
        numbers = stored(matrix)
        if self.n_rows and np.isnan(numbers.min(initial=0)):
            is_missing, means = np.isnan(numbers), np.zeros(matrix.shape[1])
            means[self.columns] = self.sums / np.maximum(self.n_rows - self.n_missing, 1)
            columns = matrix.indices[is_missing] if is_sparse(matrix) else is_missing.nonzero()[1]
            numbers[is_missing] = means[columns]
        return matrix

    def state(self) -> list[Any]:
        return list(self)

    @classmethod
    def from_state(cls, state: list[Any] | None, width: int) -> "Means":
        n_rows, columns, sums, n_missing = state or cls()
        checks.integer("the number of rows in its means", n_rows, 0, 2**53)
        checks.indices("the columns of its means", columns, width)
        checks.indices("its counts of missing numbers", n_missing, n_rows + 1)
        if not (columns.shape == sums.shape == n_missing.shape and np.isfinite(sums).all()):
            raise ValueError("its means do not fit its features")
        return cls(n_rows, columns, sums, n_missing.astype(np.int64))


def _column_sums(matrix: Any) -> tuple[Any, Any]:
    """Return each column's sum, and how many numbers it lacks."""
    width, is_dense = matrix.shape[1], not is_sparse(matrix)
    sums = matrix.sum(axis=0, dtype=np.float64) if is_dense else np.ones(matrix.shape[0]) @ matrix
    if not np.isnan(sums).any():
        return sums, np.zeros(width, np.int64)
    if is_dense:
        return np.nansum(matrix, axis=0, dtype=np.float64), np.isnan(matrix).sum(axis=0)
    is_missing = np.isnan(matrix.data)
    sums = np.bincount(matrix.indices, np.where(is_missing, 0, matrix.data), width)
    return sums, np.bincount(matrix.indices[is_missing], minlength=width)

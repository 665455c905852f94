"""Fill each missing number with the mean of its column in the training data."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from margrave._jit.arrays import Float64s, Int64s


class Means(NamedTuple):
    """Matrices are dense or CSR, with NaN for a missing number."""

    values: Float64s = np.zeros(0)  # none in older files, whose models refuse missing numbers
    counts: Int64s = np.zeros(0, np.int64)  # of the numbers behind each mean

    def including(self, matrix: Any) -> "Means":
        """Return the means with these rows too, which may have more columns."""
        n_rows, width = matrix.shape
        with np.errstate(all="ignore"):  # a number that overflows is refused once it is packed
            sums, n_missing = _column_sums(matrix)
            earlier, n_earlier = (np.pad(array, (0, width - len(array))) for array in self)
            counts = n_earlier + n_rows - n_missing
            values = (earlier * n_earlier + sums) / counts
        return Means(np.where(np.isfinite(values), values, 0.0), counts)

    def fill(self, matrix: Any) -> Any:
        """Fill a matrix in place, and return it."""
        is_sparse = scipy.sparse.issparse(matrix)
        numbers = matrix.data if is_sparse else matrix
        if len(self.values) and (is_missing := np.isnan(numbers)).any():
            columns = matrix.indices[is_missing] if is_sparse else is_missing.nonzero()[1]
            numbers[is_missing] = self.values[columns]
        return matrix

    def state(self) -> list[Any]:
        return list(self)

    @classmethod
    def from_state(cls, state: list[Any] | None, width: int) -> "Means":
        values, counts = state or cls()
        is_whole = values.shape == counts.shape and values.shape in ((0,), (width,))
        if not (is_whole and np.isfinite(values).all() and (counts >= 0).all()):
            raise ValueError("its means do not fit its features")
        return cls(values.astype(np.float64), counts.astype(np.int64))


def _column_sums(matrix: Any) -> tuple[Any, Any]:
    """Return each column's sum, and how many numbers it lacks."""
    if scipy.sparse.issparse(matrix):
        is_missing, width = np.isnan(matrix.data), matrix.shape[1]
        sums = np.bincount(matrix.indices, np.where(is_missing, 0, matrix.data), width)
        return sums, np.bincount(matrix.indices[is_missing], minlength=width)
    if not np.isnan(sums := matrix.sum(axis=0, dtype=np.float64)).any():
        return sums, 0
    return np.nansum(matrix, axis=0, dtype=np.float64), np.isnan(matrix).sum(axis=0)

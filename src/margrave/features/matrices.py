"""Input that is already numbers: dense arrays and sparse matrices."""

import contextlib
import datetime
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.missing import has_mask, is_missing, masked_type
from margrave._core.sparse import csr, is_sparse, stack
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.features.encoder import Batch, Encoder, refilled_by
from margrave.features.means import Means
from margrave.features.rows import (
    VALUE_RULE,
    AnyRows,
    DenseRows,
    Rows,
    are_usable,
    is_usable,
    rows_of,
)

_NUMBERS_AT_ONCE = 2**18
_TIMES = np.datetime64, np.timedelta64, datetime.date, datetime.timedelta


def as_floats(values: Any) -> Any:
    """Return an array of floats with NaN for each missing value, or a checked CSR copy.

    An array of float32 stays as it is. All else becomes float64.
    """
    if type(values) is np.ndarray and values.dtype in (np.float32, np.float64):
        return values
    if hasattr(values, "columns") and hasattr(values, "sparse"):
        values = values if any(t.fill_value != 0 for t in values.dtypes) else values.sparse.to_coo()
    if is_sparse(values):
        _refuse_unreal([values.dtype.type])
        matrix = csr(values.copy(), dtype=np.float64)
        matrix.check_format()
        matrix.sum_duplicates()
        return matrix
    has_masked_rows = type(values) is list and masked_type() in map(type, values)
    is_masked = has_masked_rows or has_mask(values)
    array = np.ma.asarray(values) if is_masked else np.asarray(values)
    kinds = set(map(type, np.asarray(array).flat)) if array.dtype == object else {array.dtype.type}
    _refuse_unreal(kinds)
    if array.dtype == object and not all(issubclass(kind, numbers.Real) for kind in kinds):
        array = array.copy()
        array[np.vectorize(is_missing, [bool])(array)] = np.nan
    array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    return np.ma.filled(array, np.nan) if is_masked else array


def _refuse_unreal(kinds: Collection[type]) -> None:
    """NumPy would cast these, to a number's real part and to ticks of an unstated unit."""
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        raise ValueError("Complex data not supported: give real and imaginary parts a column each")
    if any(issubclass(kind, _TIMES) for kind in kinds):
        raise ValueError("dates and durations are not numbers: convert them, as to a count of days")


def as_matrix(values: Any, what: str) -> Any:
    """Return a two-dimensional float array, or a CSR matrix whose indices can be trusted."""
    try:
        matrix = as_floats(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{what} must have two dimensions, but its shape is {matrix.shape}")
    return matrix


def pack_matrix(matrix: Any, place: Callable[[int], str]) -> AnyRows:
    """Pack a matrix, naming by ``place(row)`` any value that cannot be used."""
    rows = rows_of(matrix)
    if isinstance(rows, Rows) and not are_usable(rows.values):
        at = is_usable(rows.values).argmin()
        row = int(np.searchsorted(rows.indptr, at, side="right")) - 1
        raise ValueError(
            f"{place(row)}, feature {rows.indices[at]} is {rows.values[at]}: {VALUE_RULE}"
        )
    return rows


def owned(matrix: Any) -> Any:
    """Return what `as_floats` gave as a matrix that scaling may change in place."""
    return matrix if is_sparse(matrix) else matrix.copy()


def merge_equal_rows(
    matrix: Any, truth: Int32s, importance: Float64s, is_unitless: bool
) -> tuple[Any, Int32s, Any]:
    """Replace equal examples by one with their summed weight, in an order that is their own.

    The objective stays the same, and the fit no longer depends on how the data was arranged.
    An order that ``is_unitless`` does not depend on the columns' units or order either.
    """
    keys = _times(matrix, np.random.default_rng(0).uniform(1, 2, matrix.shape[1]))
    order = np.lexsort((keys, truth))
    order = order[importance[order] > 0]
    is_repeat = np.append(False, (np.diff(keys[order]) == 0) & (np.diff(truth[order]) == 0))
    for some in _pieces(np.flatnonzero(is_repeat), matrix):
        is_repeat[some] = (matrix[order[some]] != matrix[order[some - 1]]).sum(axis=1) == 0
    firsts = np.flatnonzero(~is_repeat)
    kept, importance = order[firsts], np.add.reduceat(importance[order], firsts)
    if is_unitless:
        order = np.argsort(_standardised_sums(matrix, kept).astype(np.float32), kind="stable")
        kept, importance = kept[order], importance[order]
    return matrix[kept], truth[kept], importance


def _pieces(rows: Int64s, matrix: Any) -> list[Int64s]:
    """Cut some rows into pieces whose copies are small, if the matrix is dense."""
    n_numbers = 0 if is_sparse(matrix) else len(rows) * matrix.shape[1]
    return np.array_split(rows, 1 + n_numbers // _NUMBERS_AT_ONCE)


def _times(matrix: Any, vector: Float64s) -> Float64s:
    """Multiply in float64. Unlike BLAS, einsum gives equal rows equal sums, and copies nothing."""
    return np.asarray(matrix @ vector if is_sparse(matrix) else np.einsum("ij,j", matrix, vector))


def _standardised_sums(matrix: Any, kept: Int64s) -> Float64s:
    n_rows, n_columns = len(kept), matrix.shape[1]
    means: Any
    squares: Any
    if is_sparse(matrix):
        own = matrix[kept]
        means = np.bincount(own.indices, own.data, n_columns) / n_rows
        squares = np.bincount(own.indices, (own.data - means[own.indices]) ** 2, n_columns)
        squares = squares + (n_rows - np.bincount(own.indices, minlength=n_columns)) * means**2
    else:
        pieces = _pieces(kept, matrix)
        means = sum(matrix[some].sum(axis=0, dtype=np.float64) for some in pieces) / n_rows
        squares = sum(np.square(matrix[some] - means).sum(axis=0) for some in pieces)
    varies = squares > (1e-12 * means) ** 2 * n_rows
    factors = varies / np.sqrt(np.where(varies, squares, 1))
    return np.asarray(_times(matrix, factors)[kept] - means @ factors)


class MatrixEncoder(Encoder):
    """Each sequence is a matrix with a row for each token. Its columns are the attributes."""

    kind = "matrices"
    takes_matrices = True

    def __init__(self, n_features: int) -> None:
        self.n_features, self.means = n_features, Means()

    def encode(self, batch: Batch, learn: bool) -> list[AnyRows]:
        stacked = self._stack(batch, learn)
        if learn:
            self.means = self.means.including(stacked)
        return [self._pack(stacked, batch)]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        return refilled_by(lambda batch: self._pack(self._stack(batch, False), batch).compressed())

    def _pack(self, stacked: Any, batch: Batch) -> AnyRows:
        return pack_matrix(self.means.fill(stacked), batch.place_of_row)

    def _stack(self, batch: Batch, learn: bool) -> Any:
        """Copy all tokens' rows into one matrix: float32 if they come in such arrays."""
        filled = {k: batch.sequences[k] for k in np.flatnonzero(np.diff(batch.starts)).tolist()}
        if filled and all(getattr(s, "format", None) == "csr" for s in filled.values()):
            with contextlib.suppress(ValueError):  # checking each takes longer, but says where
                whole = as_matrix(stack(list(filled.values()), self.n_features), "X")
                if whole.shape[1] == self.n_features:
                    return whole
        matrices: list[Any] = []
        for k, sequence in filled.items():
            matrix = as_matrix(sequence, f"sequence {batch.first + k}")
            if learn and not matrices:  # a later batch may bring new columns
                self.n_features = max(self.n_features, matrix.shape[1])
            if matrix.shape[1] != self.n_features:
                raise ValueError(
                    f"sequence {batch.first + k} has {matrix.shape[1]} features a token, "
                    f"but the model has {self.n_features}"
                )
            matrices.append(matrix)
        return stack(matrices, self.n_features)

    def n_attributes(self) -> list[int]:
        return [self.n_features]

    def rank(self, encoded: list[AnyRows], min_count: int, n_fixed: list[int]) -> None:
        # Columns keep their places, so that coef_ still matches the input.
        (rows,) = encoded
        if min_count > 1 and isinstance(rows, DenseRows):
            rows.values[:, np.count_nonzero(rows.values, axis=0) < min_count] = 0
        elif min_count > 1 and isinstance(rows, Rows):
            kept = rows.rank(self.n_features, min_count)
            rows.indices = kept.astype(np.int32)[rows.indices]

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return [f"x{attribute}" for attribute in attributes]

    def state(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "means": self.means.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        self = cls(checks.integer("n_features", state["n_features"], least=0))
        self.means = Means.from_state(state.get("means"), self.n_features)
        return self

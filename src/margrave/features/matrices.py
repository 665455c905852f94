"""Input that is already numbers: dense arrays and sparse matrices."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import scipy.sparse

from margrave._core import checks
from margrave._jit.arrays import Float64s, Int32s
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import VALUE_RULE, AnyRows, DenseRows, Rows, is_usable

_DENSE = 1 / 3  # the share of nonzeros above which 4 bytes a number is less than 12 a nonzero


def as_matrix(values: Any, what: str) -> Any:
    """Return a two-dimensional float array, or a CSR matrix whose indices can be trusted."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("its values are complex")
        if scipy.sparse.issparse(values):
            matrix = scipy.sparse.csr_array(values.copy(), dtype=np.float64)
            matrix.check_format()
        else:
            matrix = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not a matrix of numbers: {error}") from None
    if matrix.ndim != 2:
        raise ValueError(f"{what} must have two dimensions, but its shape is {matrix.shape}")
    return matrix


def pack_matrix(matrix: Any, place: Callable[[int], str]) -> Rows:
    """Pack a matrix, naming by ``place(row)`` any value that cannot be used."""
    rows = Rows.of(matrix)
    usable = is_usable(rows.values)
    if not usable.all():
        at = usable.argmin()
        row = int(np.searchsorted(rows.indptr, at, side="right")) - 1
        raise ValueError(
            f"{place(row)}, feature {rows.indices[at]} is {rows.values[at]}: {VALUE_RULE}"
        )
    return rows


def merge_equal_rows(matrix: Any, truth: Int32s, importance: Float64s) -> tuple[Any, Int32s, Any]:
    """Replace equal examples by one with their summed weight, in an order that is their own.

    The objective stays the same, and the fit no longer depends on how the data was arranged.
    """
    keys = matrix @ np.random.default_rng(0).uniform(1, 2, matrix.shape[1])
    order = np.lexsort((keys, truth))
    order = order[importance[order] > 0]
    is_repeat = np.append(False, (np.diff(keys[order]) == 0) & (np.diff(truth[order]) == 0))
    repeats = np.flatnonzero(is_repeat)
    is_repeat[repeats] = np.diff((matrix[order[repeats]] != matrix[order[repeats - 1]]).indptr) == 0
    firsts = np.flatnonzero(~is_repeat)
    return matrix[order[firsts]], truth[order[firsts]], np.add.reduceat(importance[order], firsts)


class MatrixEncoder(Encoder):
    """Each sequence is a matrix with a row for each token. Its columns are the attributes."""

    def __init__(self, n_features: int) -> None:
        self.n_features = n_features

    def encode(self, batch: Batch, learn: bool) -> list[AnyRows]:
        stacked = self._stack(batch, learn)
        is_dense = stacked.dtype == np.float32 and np.count_nonzero(stacked) > _DENSE * stacked.size
        if is_dense and np.isfinite(stacked).all():
            return [DenseRows(stacked)]
        return [pack_matrix(stacked, batch.place_of_row)]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        rows = Rows.blank(0).but(is_refilled=True)

        def refill(batch: Batch) -> None:
            new = pack_matrix(self._stack(batch, learn=False), batch.place_of_row)
            rows.indptr, rows.indices, rows.values = new.indptr, new.indices, new.values

        return [rows], refill

    def _stack(self, batch: Batch, learn: bool) -> Any:
        """Copy all tokens' rows into one matrix: float32 if they come in such arrays."""
        filled = {k: batch.sequences[k] for k in np.flatnonzero(np.diff(batch.starts)).tolist()}
        is_single = all(type(s) is np.ndarray and s.dtype == np.float32 for s in filled.values())
        matrices: list[Any] = []
        for k, sequence in filled.items():
            matrix = sequence if is_single else as_matrix(sequence, f"sequence {batch.first + k}")
            if learn and not matrices:  # a later batch may bring new columns
                self.n_features = max(self.n_features, matrix.shape[1])
            if matrix.shape[1] != self.n_features:
                raise ValueError(
                    f"sequence {batch.first + k} has {matrix.shape[1]} features a token, "
                    f"but the model has {self.n_features}"
                )
            matrices.append(matrix)
        if any(map(scipy.sparse.issparse, matrices)):
            return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices)))
        return np.concatenate(matrices) if matrices else np.empty((0, self.n_features))

    def n_attributes(self) -> list[int]:
        return [self.n_features]

    def rank(self, encoded: list[AnyRows], min_count: int, n_fixed: list[int]) -> None:
        # Columns keep their places, so that coef_ still matches the input.
        (rows,) = encoded
        if isinstance(rows, DenseRows):
            rows.values[:, np.count_nonzero(rows.values, axis=0) < min_count] = 0
        else:
            kept = rows.rank(self.n_features, min_count)
            rows.indices = kept.astype(np.int32)[rows.indices]

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return [f"x{attribute}" for attribute in attributes]

    def state(self) -> dict[str, Any]:
        return {"n_features": self.n_features}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(checks.integer("n_features", state["n_features"], least=0))

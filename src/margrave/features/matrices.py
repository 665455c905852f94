"""Input that is already numbers: dense arrays and sparse matrices."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import scipy.sparse

from margrave._core import checks
from margrave._jit.arrays import Float64s, Int32s
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import VALUE_RULE, Rows, is_usable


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

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        matrices = [np.empty((0, self.n_features))]
        for k in np.flatnonzero(np.diff(batch.starts)):
            matrices.append(as_matrix(batch.sequences[k], f"sequence {batch.first + k}"))
            if learn and len(matrices) == 2 and matrices[1].shape[1] > self.n_features:
                self.n_features = matrices[1].shape[1]  # a later batch brings new columns
                matrices[0] = np.empty((0, self.n_features))
            if matrices[-1].shape[1] != self.n_features:
                raise ValueError(
                    f"sequence {batch.first + k} has {matrices[-1].shape[1]} features a token, "
                    f"but the model has {self.n_features}"
                )

        if any(map(scipy.sparse.issparse, matrices)):
            stacked = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices)))
        else:
            stacked = np.concatenate(matrices)
        return [pack_matrix(stacked, batch.place_of_row)]

    def n_attributes(self) -> list[int]:
        return [self.n_features]

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        # Columns keep their places, so that coef_ still matches the input.
        (rows,) = encoded
        kept = rows.rank(self.n_features, min_count)
        rows.indices = kept.astype(np.int32)[rows.indices]

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return [f"x{attribute}" for attribute in attributes]

    def state(self) -> dict[str, Any]:
        return {"n_features": self.n_features}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(checks.integer("n_features", state["n_features"], least=0))

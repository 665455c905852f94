"""The columns of a model whose examples are the rows of a matrix.

Its messages hold the phrases that scikit-learn's checks of an estimator look for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.identifiers import ID_NAME
from margrave._core.sparse import csr, is_sparse, stored
from margrave._core.spelling import ENOUGH_TO_DOUBT
from margrave._core.warnings import warn
from margrave._models.arguments import as_importance, rereadable
from margrave._models.base import State
from margrave.features.frames import (
    Name,
    are_text,
    by_name,
    checked_column_names,
    is_from_reader,
    names_of,
)
from margrave.features.matrices import as_floats, pack_matrix
from margrave.features.means import Means
from margrave.features.rows import are_usable, is_embedding
from margrave.features.tables import strongest
from margrave.formats.memory import require_memory

_BYTES_A_COLUMN = 17  # while its mean is found


class Columns(NamedTuple):
    owner: str  # the estimator's name
    size: int
    names: list[Name]  # empty unless X was a data frame, or came from a reader
    is_from_reader: bool  # then users may not know of the names, so they need not give them
    means: Means
    layout: dict[str, Any] | None = None  # how a reader read the training file

    @classmethod
    def learn(
        cls, owner: str, X: Any, earlier: Any = None, sample_weight: Any = None
    ) -> tuple["Columns", Any]:
        """Check training rows. A model that goes on learning may gain columns, but lose none.

        They come back as a CSR copy or, if they are embeddings, perhaps as the caller's own array.
        """
        known = earlier.columns if earlier else cls(owner, 0, [], False, Means())
        layout = known.layout if earlier else getattr(X, "file_layout", None)
        X = by_name(known._restated(X), known.names, "X", keeps_new=True)
        names, matrix = names_of(X, "X"), _as_rows(X, owner)
        if not is_embedding(matrix) or any(ID_NAME.fullmatch(str(name)) for name in names):
            matrix = csr(matrix, dtype=np.float64)
        if (size := matrix.shape[1]) <= known.size:
            known._check(X, size)
        require_memory(
            _BYTES_A_COLUMN * size, f"a model of {size:,} features", "use fewer features"
        )
        is_used = as_importance(sample_weight, matrix.shape[0]) > 0
        means = known.means.including(matrix if is_used.all() else matrix[is_used])
        if earlier and size > known.size:
            layout = None  # the first file's layout does not describe the new columns
        columns = known._replace(size=size, means=means, layout=layout)
        if size > known.size or not known.names:
            columns = columns._replace(names=names, is_from_reader=is_from_reader(X))
        return columns, columns._without_identifiers(columns._filled(matrix))

    def read(self, X: Any) -> Any:
        """Return rows with these columns as a checked dense or CSR matrix, none missing."""
        return self._filled(self._match(X)[1])

    def arrange(self, X: Any) -> Any:
        """Like `read`, for another library's estimator, which gets the kind of table that X is."""
        table, matrix = self._match(X)
        if hasattr(table, "iloc") and are_text(self.names):  # it may be spelled in another way
            table = table.set_axis(self.names, axis=1)
        is_whole = not np.isnan(stored(matrix)).any()
        matrix = self._filled(matrix)
        if is_whole or is_sparse(table):
            return table if is_whole else matrix
        dense = matrix.toarray() if is_sparse(matrix) else matrix
        return type(table)(dense, table.index, table.columns) if hasattr(table, "iloc") else dense

    def feature_names(self) -> NDArray[np.object_]:
        if not are_text(self.names):
            raise AttributeError("feature_names_in_ needs a fit on a data frame")
        return np.array(self.names, object)

    def state(self) -> State:
        names = {"feature_names": self.names, "is_from_reader": self.is_from_reader}
        return {"n_features": self.size, "means": self.means.state()} | names

    @classmethod
    def from_state(cls, owner: str, state: State) -> "Columns":
        count = checks.integer("n_features", state["n_features"])
        names = checked_column_names(state["feature_names"] or [], count)
        layout = state.get("file_layout_") if state.get("is_from_reader") else None
        means = Means.from_state(state.get("means"), count)
        return cls(owner, count, names, bool(state.get("is_from_reader")), means, layout)

    def _without_identifiers(self, matrix: Any) -> Any:
        """Empty a data frame's ``Id`` of whole numbers that never repeat, so it gets no weight."""
        if self.is_from_reader or self.size < 2 or matrix.shape[0] < ENOUGH_TO_DOUBT:
            return matrix  # a reader has left it out, unless the user chose it
        for column in (k for k, name in enumerate(self.names) if ID_NAME.fullmatch(str(name))):
            values = matrix[:, [column]].toarray().ravel()
            if len(np.unique(values)) == len(values) and (values == values.round()).all():
                matrix.data[matrix.indices == column] = 0
                matrix.eliminate_zeros()
        return matrix

    def _restated(self, X: Any) -> Any:
        """Give a reader's matrix the training file's means and scales in place of its own."""
        return X.filled_like(self.layout) if self.layout and is_from_reader(X) else X

    def _match(self, X: Any) -> tuple[Any, Any]:
        table = by_name(self._restated(rereadable(X)), self.names, "X")
        matrix = _as_rows(table, self.owner)
        self._check(table, matrix.shape[1])
        return table, matrix

    def _filled(self, matrix: Any) -> Any:
        if not are_usable(stored(matrix)):
            matrix = self.means.fill(matrix.copy())  # a dense one may be the caller's own
            pack_matrix(matrix, "row {}".format)  # for its checks
        return matrix

    def _check(self, X: Any, count: int) -> None:
        """Check rows whose columns are already matched by name, if they can be."""
        is_named = are_text(names_of(X, "X"))
        if is_named != are_text(self.names) and not (self.is_from_reader or is_from_reader(X)):
            warn(
                f"X has feature names, but {self.owner} was fitted without feature names"
                if is_named
                else f"X does not have valid feature names, but {self.owner} was fitted with "
                "feature names"
            )
        if count != self.size:
            raise ValueError(
                f"X has {count} features, but {self.owner} is expecting {self.size} features as "
                "input."
            )


def strongest_weights(self: Any, n: int = 20) -> list[tuple[str, Any, float]]:
    """Return the weights of largest magnitude.

    Parameters
    ----------
    n : int, default=20

    Returns
    -------
    list of (feature, label, weight)
    """
    columns, labels, weights = strongest((coefficients := self.coef_).T, n)
    classes = self.classes_[-len(coefficients) :]  # one row may stand for the second of two
    is_named = are_text(self.columns.names)
    names = [self.columns.names[k] if is_named else f"x{k}" for k in columns]
    found = zip(names, classes[labels].tolist(), weights, strict=True)
    return sorted(found, key=lambda item: -abs(item[2]))


def _as_rows(X: Any, owner: str) -> Any:
    X = as_floats(rereadable(X))
    if X.ndim != 2:
        raise ValueError(
            f"Expected 2D array, but X has shape {X.shape}. Reshape your data to a row of "
            "numbers for each example: X.reshape(-1, 1) for one feature, or [X] for one row"
        )
    for size, what in zip(X.shape, ("sample", "feature"), strict=True):
        if not size:
            raise ValueError(
                f"X has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required by {owner}."
            )
    return X

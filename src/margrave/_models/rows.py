"""The columns of a model whose examples are the rows of a matrix.

Its messages hold the phrases that scikit-learn's checks of an estimator look for.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.warnings import warn
from margrave._models.arguments import rereadable
from margrave._models.base import State
from margrave.features.frames import (
    Name,
    are_text,
    by_name,
    checked_column_names,
    is_from_reader,
    names_of,
)
from margrave.features.matrices import as_matrix, pack_matrix
from margrave.features.tables import strongest


class Columns(NamedTuple):
    owner: str  # the estimator's name
    size: int
    names: list[Name]  # empty unless X was a data frame, or came from a reader
    is_from_reader: bool  # then users may not know of the names, so they need not give them

    @classmethod
    def learn(cls, owner: str, X: Any, earlier: Any = None) -> tuple["Columns", Any]:
        """Check training rows. A model that goes on learning may gain columns, but lose none."""
        known = earlier and earlier.columns
        X = by_name(X, known.names, "X", keeps_new=True) if known else X
        names, matrix = names_of(X, "X"), _as_rows(X, owner)
        if known and matrix.shape[1] <= known.size:
            known._check(X, matrix.shape[1])
            if known.names:
                return known, matrix
        return cls(owner, matrix.shape[1], names, is_from_reader(X)), matrix

    def read(self, X: Any) -> Any:
        """Return rows with these columns as a checked sparse matrix."""
        X = by_name(X, self.names, "X")
        matrix = _as_rows(X, self.owner)
        self._check(X, matrix.shape[1])
        return matrix

    def feature_names(self) -> NDArray[np.object_]:
        if not are_text(self.names):
            raise AttributeError("feature_names_in_ needs a fit on a data frame")
        return np.array(self.names, object)

    def state(self) -> State:
        names = {"feature_names": self.names, "is_from_reader": self.is_from_reader}
        return {"n_features": self.size} | names

    @classmethod
    def from_state(cls, owner: str, state: State) -> "Columns":
        count = checks.integer("n_features", state["n_features"])
        names = checked_column_names(state["feature_names"] or [], count)
        return cls(owner, count, names, bool(state.get("is_from_reader")))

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
    columns, labels, weights = strongest(self.coef_.T, n)
    names = [self.columns.names[k] if are_text(self.columns.names) else f"x{k}" for k in columns]
    found = zip(names, self.classes_[labels].tolist(), weights, strict=True)
    return sorted(found, key=lambda item: -abs(item[2]))


def _as_rows(X: Any, owner: str) -> Any:
    X = X.sparse.to_coo() if hasattr(X, "columns") and hasattr(X, "sparse") else rereadable(X)
    given, X = X, X if scipy.sparse.issparse(X) else np.asarray(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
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
    if X.dtype == object:  # pandas's own missing value is no number, not even NaN
        X = (np.where(given.isna(), np.nan, X) if hasattr(given, "isna") else X).astype(float)
    matrix = scipy.sparse.csr_array(as_matrix(X, "X"))
    pack_matrix(matrix, "row {}".format)
    return matrix

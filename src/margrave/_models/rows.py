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
from margrave.features.matrices import as_matrix, pack_matrix
from margrave.features.tables import strongest


class Columns(NamedTuple):
    owner: str  # the estimator's name
    size: int
    names: list[str]  # empty unless X was a data frame

    @classmethod
    def learn(cls, owner: str, X: Any, earlier: Any = None) -> tuple["Columns", Any]:
        """Check training rows. A model that goes on learning may gain columns, but lose none."""
        names, matrix = _names_of(X), _as_rows(X, owner)
        if earlier is not None:
            known = earlier.columns
            is_extended = (names or known.names)[: len(known.names)] == known.names
            if not (is_extended and matrix.shape[1] > known.size):
                known._check(names, matrix.shape[1])
        return cls(owner, matrix.shape[1], names), matrix

    def read(self, X: Any) -> Any:
        """Return rows with these columns as a checked sparse matrix."""
        matrix = _as_rows(X, self.owner)
        self._check(_names_of(X), matrix.shape[1])
        return matrix

    def feature_names(self) -> NDArray[np.object_]:
        if not self.names:
            raise AttributeError("feature_names_in_ needs a fit on a data frame")
        return np.array(self.names, object)

    def state(self) -> State:
        return {"n_features": self.size, "feature_names": self.names}

    @classmethod
    def from_state(cls, owner: str, state: State) -> "Columns":
        count, names = checks.integer("n_features", state["n_features"]), state["feature_names"]
        if names and len(names) != count:
            raise ValueError("its feature names do not fit its features")
        return cls(owner, count, list(map(str, names or ())))

    def _check(self, names: list[str], count: int) -> None:
        if names and not self.names:
            warn(f"X has feature names, but {self.owner} was fitted without feature names")
        elif self.names and not names:
            warn(
                f"X does not have valid feature names, but {self.owner} was fitted with feature "
                "names"
            )
        elif names != self.names:
            new, lost = sorted({*names} - {*self.names}), sorted({*self.names} - {*names})
            faults = [f"X {how} {x!r:.200}" for how, x in (("adds", new), ("lacks", lost)) if x]
            raise ValueError(
                "The feature names should match those that were passed during fit: "
                + ("; ".join(faults) or "they must be in the same order")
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
    names = [self.columns.names[k] if self.columns.names else f"x{k}" for k in columns]
    found = zip(names, self.classes_[labels].tolist(), weights, strict=True)
    return sorted(found, key=lambda item: -abs(item[2]))


def _names_of(X: Any) -> list[str]:
    names = list(getattr(X, "columns", ()))
    is_text = [isinstance(name, str) for name in names]
    if any(is_text) and not all(is_text):
        raise TypeError("only some of X's column names are strings: use X.columns.astype(str)")
    if len(set(names)) < len(names):
        raise ValueError(f"X has two columns named {max(names, key=names.count)!r}")
    return list(map(str, names)) if all(is_text) else []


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

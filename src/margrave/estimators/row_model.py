"""What the estimators share whose examples are the rows of a matrix."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from margrave._core import checks
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import rereadable
from margrave.estimators.engine import Layout
from margrave.estimators.linear import LinearModel
from margrave.estimators.saving import checked_weights
from margrave.features.matrices import as_matrix, pack_matrix


class RowModel(LinearModel):
    """Its first table of weights has a row for each column of the input, and a column a label."""

    classes_: NDArray[Any]
    n_features_in_: int
    _layout: Layout

    @property
    def coef_(self) -> NDArray[Any]:
        return self._layout.coefficients(self._weights, 0).T

    @property
    def intercept_(self) -> Float64s:
        return self._layout.intercept(self._weights, 0)

    def strongest_weights(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """Return the weights of largest magnitude.

        Parameters
        ----------
        n : int, default=20

        Returns
        -------
        list of (feature, label, weight)
        """
        self._check_fitted()
        columns, labels, weights = self._strongest(n)
        known = getattr(self, "feature_names_in_", None)
        names = [f"x{k}" if known is None else known[k] for k in columns]
        found = zip(names, self.classes_[labels].tolist(), weights, strict=True)
        return sorted(found, key=lambda item: -abs(item[2]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _strongest(self, n: int) -> tuple[Any, Any, list[float]]:
        return self._layout.strongest(self._weights, 0, n)

    def _learn_rows(self, X: Any, earlier: "RowModel | None") -> Any:
        """Check training rows. A model that goes on learning may gain columns, but lose none."""
        X = rereadable(X)
        if earlier is not None:
            names = list(getattr(earlier, "feature_names_in_", ()))
            is_extended = list(getattr(X, "columns", names))[: len(names)] == names
            if not (is_extended and np.shape(X)[1:] > (earlier.n_features_in_,)):
                earlier._read_rows(X)
        return self._read_rows(X, reset=True)

    def _read_rows(self, X: Any, reset: bool = False) -> Any:
        """Return rows as a checked sparse matrix."""
        X = validate_data(
            self,
            rereadable(X),
            reset=reset,
            accept_sparse=True,
            dtype=np.float64,
            ensure_all_finite=False,
        )
        matrix = scipy.sparse.csr_array(as_matrix(X, "X"))
        pack_matrix(matrix, "row {}".format)
        return matrix

    def _lay_out(self, intercept: bool) -> None:
        raise NotImplementedError

    def _row_state(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features_in_,
            "feature_names": list(getattr(self, "feature_names_in_", ())),
            "intercept": self._layout.shapes[0].intercept,
            "weights": self._weights.values,
        }

    def _restore_rows(self, state: dict[str, Any]) -> None:
        self.n_features_in_ = checks.integer("n_features", state["n_features"])
        if names := state["feature_names"]:
            if len(names) != self.n_features_in_:
                raise ValueError("its feature names do not fit its features")
            self.feature_names_in_ = np.array(list(map(str, names)), object)
        self._lay_out(bool(state["intercept"]))
        self._weights = checked_weights(state["weights"], self._layout.size)

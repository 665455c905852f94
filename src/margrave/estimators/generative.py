"""What the models share whose weights are the logarithms of probability tables."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import FitOptions
from margrave.estimators.linear import LinearModel
from margrave.estimators.saving import checked_weights
from margrave.solvers.loop import Result
from margrave.solvers.regularizers import Divergence, Regularizer, SquaredLogs
from margrave.solvers.rsd.solver import RSD

ROUNDING = 1e-9  # a row whose sum is this near to 1 misses no mass
_ZERO_SHARE = 1e-3  # of its row's mean, for a zero in a user's table: the bound needs c > 0


class GenerativeModel(LinearModel):
    """A subclass's `_prepare` sets ``_distributions`` and ``_counts``, besides making an oracle."""

    regularizer: Any
    smoothing: float

    _distributions: Distributions  # the row of each weight
    _counts: Float64s  # each weight's uses in the training data, by importance; empty without any

    def distance_from_ml(self) -> dict[str, float]:
        """Measure how far training took the tables from the smoothed maximum-likelihood ones.

        Returns
        -------
        dict
            The Euclidean distance over all cells, between "logs" and between "probabilities".
        """
        self._check_fitted()
        if not len(self._counts):
            raise ValueError("this model's tables were given, so it has no counts to compare with")
        ours, counted = self._weights.values, self._ml_weights()
        return {
            "logs": float(np.linalg.norm(ours - counted)),
            "probabilities": float(np.linalg.norm(np.exp(ours) - np.exp(counted))),
        }

    def _flatten_tables(self, tables: Any) -> Float64s:
        """Check the shapes of a user's ``regularizer`` tables; lay them out as the weights are."""
        raise NotImplementedError

    def _ml_weights(self) -> Float64s:
        return np.log(self._distributions.normalised(self._counts))

    def _missing_mass(self) -> Float64s:
        """Return what each row lacks to sum to 1."""
        self._check_fitted()
        missing = 1 - self._distributions.sums(np.exp(self._weights.values))
        return np.where(missing > ROUNDING, missing, 0.0)

    def _learn(self, X: Any, y: Any, sample_weight: Any, options: FitOptions) -> Result:
        if options.client is not None:
            raise ValueError(f"{type(self).__name__} cannot train on a cluster")
        if (
            isinstance(self.solver, RSD)
            or checks.one_of("solver", self.solver, ("rsd", "ml")) != "ml"
        ):
            return super()._learn(X, y, sample_weight, options)
        self._prepare(X, y, sample_weight, None)
        return Result(Weights.of(self._smooth()))

    def _smooth(self) -> Float64s:
        """Add the smoothing to the counts, once in a fit, and return the weights that they give."""
        self._counts = self._counts + checks.positive("smoothing", self.smoothing)
        return self._ml_weights()

    def _regularizer(self) -> Regularizer:
        rows, start = self._distributions, self._smooth()
        if not isinstance(self.regularizer, str):
            return Divergence(rows, start, self._given_counts())
        if checks.one_of("regularizer", self.regularizer, ("uniform", "ml", "l2")) == "l2":
            return SquaredLogs(rows, start)
        is_ml = self.regularizer == "ml"
        return Divergence(
            rows, start, self._counts if is_ml else rows.normalised(np.ones(len(start)))
        )

    def _given_counts(self) -> Float64s:
        rows, counts = self._distributions, self._flatten_tables(self.regularizer)
        if not (np.isfinite(counts) & (counts >= 0)).all():
            raise ValueError("the regularizer's tables must be finite and not negative")
        totals = rows.sums(counts)
        means = np.where(totals > 0, totals, 1)[rows.rows] / rows.sizes[rows.rows]
        return np.where(counts > 0, counts, _ZERO_SHARE * means)

    def _table_state(self) -> dict[str, Any]:
        return {"weights": self._weights.values, "counts": self._counts}

    def _restore_tables(self, state: dict[str, Any]) -> None:
        """Undo `_table_state`, once ``_distributions`` is set."""
        size = len(self._distributions.rows)
        logs, counts = state["weights"].astype(np.float64), state["counts"].astype(np.float64)
        self._weights = checked_weights(np.where(np.isneginf(logs), 0, logs), size)
        self._weights.values[:] = logs  # given tables may hold zeros
        self._counts = checked_weights(counts, size if counts.size else 0).values
        sums = self._distributions.sums(np.exp(np.minimum(self._weights.values, 1)))
        if (sums > 1 + ROUNDING).any() or (self._counts <= 0).any():
            raise ValueError("its tables are not probabilities")

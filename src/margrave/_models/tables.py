"""The counts of a model whose weights are the logarithms of probability tables."""

from typing import Any, NamedTuple

import numpy as np

from margrave._core.distributions import Distributions
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.base import State
from margrave._models.saving import checked_weights

ROUNDING = 1e-9  # a row whose sum is this near to 1 misses no mass


class Counts(NamedTuple):
    rows: Distributions
    values: Float64s  # each weight's uses in training, with the smoothing; empty if there was none

    def ml_weights(self) -> Float64s:
        return np.log(self.rows.normalised(self.values))

    def missing_mass(self, weights: Weights) -> Float64s:
        """Return what each row lacks to sum to 1."""
        missing = 1 - self.rows.sums(np.exp(weights.values))
        return np.where(missing > ROUNDING, missing, 0.0)


def distance_from_ml(self: Any) -> dict[str, float]:
    """Measure how far training took the tables from the smoothed maximum-likelihood ones.

    Returns
    -------
    dict
        The Euclidean distance over all cells, between "logs" and between "probabilities".
    """
    if not len(self.counts.values):
        raise ValueError("this model's tables were given, so it has no counts to compare with")
    ours, counted = self.weights.values, self.counts.ml_weights()
    return {
        "logs": float(np.linalg.norm(ours - counted)),
        "probabilities": float(np.linalg.norm(np.exp(ours) - np.exp(counted))),
    }


def checked_tables(rows: Distributions, state: State) -> tuple[Weights, Counts]:
    """Return the "weights" and the "counts" of a model file, if they are probabilities."""
    logs, counts = state["weights"].astype(np.float64), state["counts"].astype(np.float64)
    weights = checked_weights(np.where(np.isneginf(logs), 0, logs), len(rows.rows))
    weights.values[:] = logs  # given tables may hold zeros
    counts = checked_weights(counts, len(rows.rows) if counts.size else 0).values
    if (rows.sums(np.exp(np.minimum(logs, 1))) > 1 + ROUNDING).any() or (counts <= 0).any():
        raise ValueError("its tables are not probabilities")
    return weights, Counts(rows, counts)

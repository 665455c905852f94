"""What the models whose weights are the logarithms of probability tables have in common."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace
from margrave._core.distributions import Distributions
from margrave._core.oracles.answers import Answers
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.base import State
from margrave._models.saving import checked_weights

ROUNDING = 1e-9  # a row whose sum is this near to 1 misses no mass
_BLOCK = 1 << 16  # weights checked at once, so that loading makes no copy of them all


class Counts(NamedTuple):
    rows: Distributions
    values: Float64s  # each weight's uses in training, with the smoothing; empty if there was none
    recount: Any = None  # only during a fit: from a mask of examples to the values without them

    @classmethod
    def of(
        cls,
        rows: Distributions,
        count: Callable[[Float64s], Float64s],
        importance: Float64s,
        smoothing: Any,
    ) -> Self:
        """Take a function from the examples' weights to each cell's uses."""
        added = checks.positive("smoothing", smoothing)
        return cls(rows, count(importance) + added, lambda out: count(importance * ~out) + added)

    def without(self, held_out: Any) -> Self:
        return self._replace(values=self.recount(held_out))

    def ml_weights(self) -> Float64s:
        return np.log(self.rows.normalised(self.values))

    def slacks(self, oracle: Oracle) -> Float64s:
        """Return each example's slack under the counted tables."""
        return slacks_at(oracle, self.ml_weights())

    def missing_mass(self, weights: Weights) -> Float64s:
        """Return what each row lacks to sum to 1."""
        missing = 1 - self.rows.sums(np.exp(weights.values))
        return np.where(missing > ROUNDING, missing, 0.0)


def slacks_at(oracle: Oracle, weights: Float64s) -> Float64s:
    answers, examples = Answers.room_for(oracle, 1, False), np.arange(oracle.n_examples)
    answers.ask(oracle, Weights.of(weights), examples, Workspace())
    return answers.slacks


# Both models take this function as a method.
def distance_from_ml(self: Any) -> dict[str, float]:
    """Measure how far training took the tables from the smoothed maximum-likelihood ones.

    Returns
    -------
    dict
        The Euclidean distance over all cells, between "logs" and between "probabilities". An HMM
        of Gaussians adds "means", in standard deviations, and "log_scales".
    """
    return distance(self.weights.values, self.counts)


def distance(ours: Float64s, counts: Counts) -> dict[str, float]:
    if not len(counts.values):
        raise ValueError("this model's tables were given, so it has no counts to compare with")
    counted = counts.ml_weights()
    return {
        "logs": float(np.linalg.norm(ours - counted)),
        "probabilities": float(np.linalg.norm(np.exp(ours) - np.exp(counted))),
    }


def temperature_of(model: Any) -> float:
    """Until a temperature is fitted, the tables' own probabilities stand."""
    return (
        1.0 if model.temperature_ is None else checks.positive("temperature_", model.temperature_)
    )


def checked_tables(rows: Distributions, state: State) -> tuple[Weights, Counts]:
    """Return the "weights" and the "counts" of a model file, if they are probabilities."""
    logs = np.require(state["weights"], np.float64, "W")  # a pickle may be mapped read-only
    counts = state["counts"].astype(np.float64, copy=False)
    is_zero = logs == -np.inf  # given tables may hold zeros, which other weights may not
    logs[is_zero] = 0
    weights = checked_weights(logs, len(rows.rows))
    weights.values[is_zero] = -np.inf
    counts = checked_weights(counts, len(rows.rows) if counts.size else 0).values
    sums = np.zeros(len(rows.sizes))
    for first in range(0, len(logs), _BLOCK):
        own = slice(first, first + _BLOCK)
        np.add.at(sums, rows.rows[own], np.exp(np.minimum(weights.values[own], 1)))
    if (sums > 1 + ROUNDING).any() or counts.min(initial=1) <= 0:
        raise ValueError("its tables are not probabilities")
    return weights, Counts(rows, counts)

"""Adaptive regularisation of weights (Crammer, Kulesza and Dredze 2009), with diagonal variances.

After a wrong prediction, whose cost is ℓ = loss − w·δφ, add Σ δφ ℓ / (γ + δφ·Σ δφ) to w, and
δφ² / γ to the inverse of Σ. So the weights that were updated most move least.
"""

from collections.abc import Callable
from typing import Any

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import kernel
from margrave._jit.records import Record, fresh
from margrave.solvers.base import Memory, Problem, Run
from margrave.solvers.online.run import MistakeRun, MistakeSolver
from margrave.solvers.sparse_sum import SparseSum, sum_vectors
from margrave.solvers.state import Keys


class AROW(MistakeSolver):
    """Updates on mistakes that move rarely seen weights most: ``solver="arow"``.

    Parameters
    ----------
    variance : float, default=1.0
        Every weight's variance at the start.
    gamma : float, default=1.0
        A larger one makes smaller updates. An example's weight divides it.
    epsilon : float, default=0
        Stop after a pass in which the margin lacking in an example is below this, on average.
    """

    variance: float = 1.0
    gamma: float = 1.0
    epsilon: float = 0.0

    def _new_run(self, problem: Problem) -> Run:
        precision = _Precision(
            prior=1 / checks.positive("variance", self.variance),
            gamma=checks.positive("gamma", self.gamma),
            added=Weights.zeros(problem.n_weights),
        )
        return _Run(problem, self.epsilon, precision)


class _Precision(Record):
    """The diagonal of Σ's inverse: the prior, plus what the updates have added."""

    prior: float
    gamma: float
    added: Weights
    table: SparseSum = fresh(SparseSum)

    checkpoint_keys = Keys(evidence="added")


class _Run(MistakeRun):
    checkpoint_keys = Keys(MistakeRun.checkpoint_keys, belief="precision")
    memory_kind = "arow 1"

    def __init__(self, problem: Problem, epsilon: float, precision: _Precision) -> None:
        super().__init__(problem, False, epsilon)
        self.precision = precision

    def train(self, examples: Int64s) -> float:
        oracle, importance = self.problem.oracle, self.problem.importance
        return _train(oracle, self.state.vector, self.precision, importance, examples, self.work)

    def memory(self) -> Memory | None:
        shared = super().memory()
        return shared and shared | {"precision": self.precision.added.values}

    def follow(self, memory: Memory, carried: Callable[[Any], Weights]) -> None:
        super().follow(memory, carried)
        self.precision.added = carried(memory["precision"])


@kernel
def _train(
    oracle: Oracle,
    weights: Weights,
    precision: _Precision,
    importance: Float64s,
    examples: Int64s,
    work: Workspace,
) -> float:
    mean, added, prior, total = weights.double, precision.added.double, precision.prior, 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, weights, 0.0, work)
        cost = work.loss - work.margin
        if cost > 0 and work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            keys, values = sum_vectors(precision.table, work.vectors, work.difference.amounts.data)
            divisor = gamma = precision.gamma / importance[example]
            for slot in range(len(keys)):
                if values[slot] != 0:
                    divisor += values[slot] ** 2 / (prior + added[keys[slot]])
            for slot in range(len(keys)):
                if values[slot] != 0:
                    key, value = keys[slot], values[slot]
                    mean[key] += cost / divisor * value / (prior + added[key])
                    added[key] += value**2 / gamma
            total += importance[example] * cost
    return total

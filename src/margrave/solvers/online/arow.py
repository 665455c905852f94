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
from margrave.solvers.base import Problem, Run
from margrave.solvers.dual.sparse_sum import SparseSum, sum_vectors
from margrave.solvers.online.mistakes import MistakeRun, MistakeSolver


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

    name = "arow"

    def __init__(self, *, variance: float = 1.0, gamma: float = 1.0, epsilon: float = 0.0) -> None:
        self.variance = variance
        self.gamma = gamma
        self.epsilon = epsilon

    def _new_run(self, problem: Problem) -> Run:
        belief = _Belief(
            prior=1 / checks.positive("variance", self.variance),
            gamma=checks.positive("gamma", self.gamma),
            evidence=Weights.zeros(problem.n_weights),
        )
        return _Run(problem, self.epsilon, belief)


class _Belief(Record):
    """A weight's variance is 1 / (prior + its evidence)."""

    prior: float
    gamma: float
    evidence: Weights
    table: SparseSum = fresh(SparseSum)

    lasting = ("evidence",)


class _Run(MistakeRun):
    lasting = (*MistakeRun.lasting, "belief")

    def __init__(self, problem: Problem, epsilon: float, belief: _Belief) -> None:
        super().__init__(problem, False, epsilon)
        self.belief = belief

    def train(self, examples: Int64s) -> float:
        oracle, importance = self.problem.oracle, self.problem.importance
        return _train(oracle, self.state.vector, self.belief, importance, examples, self.work)

    def memory(self) -> Any:
        shared = super().memory()
        return shared and (*shared, self.belief.evidence)

    def resume(self, weights: Weights, memory: Any, carry: Callable[[Weights], Weights]) -> None:
        super().resume(weights, memory, carry)
        if self.follows(memory):
            self.belief.evidence = carry(memory[-1])


@kernel
def _train(
    oracle: Oracle,
    weights: Weights,
    belief: _Belief,
    importance: Float64s,
    examples: Int64s,
    work: Workspace,
) -> float:
    mean, evidence, prior, total = weights.double, belief.evidence.double, belief.prior, 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, weights, 0.0, work)
        cost = work.loss - work.margin
        if cost > 0 and work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            keys, values = sum_vectors(belief.table, work.vectors, work.difference.amounts.data)
            divisor = gamma = belief.gamma / importance[example]
            for slot in range(len(keys)):
                if values[slot] != 0:
                    divisor += values[slot] ** 2 / (prior + evidence[keys[slot]])
            for slot in range(len(keys)):
                if values[slot] != 0:
                    key, value = keys[slot], values[slot]
                    mean[key] += cost / divisor * value / (prior + evidence[key])
                    evidence[key] += value**2 / gamma
            total += importance[example] * cost
    return total

"""Adaptive regularisation of weights (Crammer, Kulesza and Dredze 2009), with diagonal variances.

After a wrong prediction, whose cost is ℓ = loss − w·δφ, add Σ δφ ℓ / (γ + δφ·Σ δφ) to w, and
δφ² / γ to the inverse of Σ. So the weights that were updated most move least.
"""

from margrave._core.contract import Workspace, visit
from margrave._core.sparse_sum import SparseSum, sum_vectors
from margrave._core.weights import Weights
from margrave._jit import Record, compiled, fresh
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Carry, Memory, Problem, Run, option
from margrave.solvers.online.run import Learner, MistakeRun, MistakeSolver
from margrave.solvers.state import keys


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
    epsilon: float = option(0.0, or_zero=True)

    def _new_run(self, problem: Problem) -> Run:
        return _Run(problem, self)


class _Precision(Record):
    """The diagonal of Σ's inverse: the prior, plus what the updates have added."""

    prior: float
    added: Weights

    checkpoint_keys = keys(evidence="added")


class _Run(MistakeRun):
    checkpoint_keys = MistakeRun.checkpoint_keys | keys(belief="precision")

    def __init__(self, problem: Problem, options: AROW) -> None:
        added = Weights.zeros(problem.n_weights)
        self.precision = _Precision(prior=1 / options.variance, added=added)
        learner = _Learner.at_zero(problem, False, gamma=options.gamma, precision=self.precision)
        super().__init__(problem, learner, options.epsilon)

    def memory(self) -> Memory | None:
        shared = super().memory()
        return shared and shared | {"precision": self.precision.added.values}

    def follow(self, memory: Memory, carry: Carry) -> None:
        super().follow(memory, carry)
        self.precision.added = carry(Weights.of(memory["precision"]))


class _Learner(Learner):
    gamma: float
    precision: _Precision
    table: SparseSum = fresh(SparseSum)

    memory_kind = "arow 1"

    @compiled
    def learn(self, examples: Int64s, work: Workspace) -> float:
        mean, added, prior = self.vector.double, self.precision.added.double, self.precision.prior
        loss = 0.0
        for position in range(len(examples)):
            example = visit(examples, position, work)
            self.oracle.find(example, self.vector, 0.0, work)
            cost = work.loss - work.margin
            if cost > 0 and work.difference.ids.size:
                self.oracle.features.expand(example, work.difference.ids, work.vectors)
                places, values = sum_vectors(self.table, work.vectors, work.difference.amounts.data)
                divisor = gamma = self.gamma / self.importance[example]
                for slot in range(len(values)):
                    if values[slot] != 0:
                        divisor += values[slot] ** 2 / (prior + added[places[slot]])
                for slot in range(len(values)):
                    if values[slot] != 0:
                        place, value = places[slot], values[slot]
                        mean[place] += cost / divisor * value / (prior + added[place])
                        added[place] += value**2 / gamma
                loss += self.importance[example] * cost
        return loss

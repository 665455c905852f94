"""Prediction-based passive-aggressive updates (Crammer et al. 2006, sections 3 and 8).

After a wrong prediction, whose cost is ℓ = √loss − w·δφ, add τ δφ. Variant 0 takes τ = ℓ / ‖δφ‖²,
the least step that leaves no cost; variant 1 caps that at c; variant 2 adds 1 / 2c to the divisor.
"""

import math

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.weights import add_each
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import kernel
from margrave._jit.records import Record, fresh
from margrave._jit.simd import dot
from margrave.solvers.base import Problem, Run
from margrave.solvers.online.averaging import note_iterate, note_update
from margrave.solvers.online.run import Iterate, MistakeRun, MistakeSolver
from margrave.solvers.sparse_sum import SparseSum, sum_vectors


class PassiveAggressive(MistakeSolver):
    """After each mistake, the least step that corrects it by a margin: ``solver="pa"``.

    Parameters
    ----------
    variant : {0, 1, 2}, default=1
        0 takes the whole step, 1 caps it at ``c``, and 2 damps it by 1 / 2 ``c``.
    c : float, default=1.0
        Aggressiveness. It stands in for the estimator's C, which plays no part.
    error_sensitive : bool, default=True
        Ask for a margin of the square root of the loss, rather than of 1.
    average : bool, default=True
        Return the mean of the weights after each example.
    epsilon : float, default=0
        Stop after a pass in which the margin lacking in an example is below this, on average.
    """

    variant: int = 1
    c: float = 1.0
    error_sensitive: bool = True
    average: bool = True
    epsilon: float = 0.0

    def _new_run(self, problem: Problem) -> Run:
        variant, c = checks.one_of("variant", self.variant, (0, 1, 2)), checks.positive("c", self.c)
        rule = _Rule(
            cap=c if variant == 1 else math.inf,
            damping=0.5 / c if variant == 2 else 0.0,
            is_sensitive=checks.flag("error_sensitive", self.error_sensitive),
        )
        return _Run(problem, checks.flag("average", self.average), self.epsilon, rule)


class _Rule(Record):
    cap: float
    damping: float
    is_sensitive: bool
    table: SparseSum = fresh(SparseSum)


class _Run(MistakeRun):
    memory_kind = "pa 1"

    def __init__(self, problem: Problem, average: bool, epsilon: float, rule: _Rule) -> None:
        super().__init__(problem, average, epsilon)
        self.rule = rule

    def train(self, examples: Int64s) -> float:
        oracle, importance = self.problem.oracle, self.problem.importance
        return _train(oracle, self.state, self.rule, importance, examples, self.work)


@kernel
def _train(
    oracle: Oracle,
    state: Iterate,
    rule: _Rule,
    importance: Float64s,
    examples: Int64s,
    work: Workspace,
) -> float:
    total = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, state.vector, 0.0, work)
        cost = (math.sqrt(max(work.loss, 0.0)) if rule.is_sensitive else 1.0) - work.margin
        if cost > 0 and work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            amounts = work.difference.amounts.data
            difference = sum_vectors(rule.table, work.vectors, amounts)[1]
            norm = dot(difference, difference)
            if norm > 0:
                step = importance[example] * min(rule.cap, cost / (norm + rule.damping))
                add_each(work.vectors, amounts, step, state.vector)
                note_update(state.average, work.vectors, amounts, step)
            total += importance[example] * cost
        note_iterate(state.average, 1.0, 1.0)
    return total

"""Prediction-based passive-aggressive updates (Crammer et al. 2006, sections 3 and 8).

After a wrong prediction, whose cost is ℓ = √loss − w·δφ, add τ δφ. Variant 0 takes τ = ℓ / ‖δφ‖²,
the least step that leaves no cost; variant 1 caps that at c; variant 2 adds 1 / 2c to the divisor.
"""

import math

from margrave._core.contract import Workspace, visit
from margrave._jit import compiled
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Problem, Run, option
from margrave.solvers.online.averaging import note_iterate
from margrave.solvers.online.run import (
    Learner,
    MistakeRun,
    MistakeSolver,
    add_difference,
    difference_norm,
)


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

    variant: int = option(1, choices=(0, 1, 2))
    c: float = 1.0
    error_sensitive: bool = True
    average: bool = True
    epsilon: float = option(0.0, or_zero=True)

    def _new_run(self, problem: Problem) -> Run:
        cap = self.c if self.variant == 1 else math.inf
        damping = 0.5 / self.c if self.variant == 2 else 0.0
        learner = _Learner.at_zero(
            problem, self.average, cap=cap, damping=damping, is_sensitive=self.error_sensitive
        )
        return MistakeRun(problem, learner, self.epsilon)


class _Learner(Learner):
    cap: float
    damping: float
    is_sensitive: bool

    memory_kind = "pa 1"

    @compiled
    def learn(self, examples: Int64s, work: Workspace) -> float:
        loss = 0.0
        for position in range(len(examples)):
            example = visit(examples, position, work)
            self.oracle.find(example, self.vector, 0.0, work)
            cost = (math.sqrt(max(work.loss, 0.0)) if self.is_sensitive else 1.0) - work.margin
            if cost > 0 and work.difference.ids.size:
                self.oracle.features.gather(example, work.difference.ids, work)
                norm = difference_norm(self, work)
                if norm > 0:
                    step = min(self.cap, cost / (norm + self.damping))
                    add_difference(self, example, self.importance[example] * step, work)
                loss += self.importance[example] * cost
            note_iterate(self.average, 1.0, 1.0)
        return loss

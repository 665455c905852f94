"""The structured perceptron (Collins 2002).

Predict ŷ, and add rate × (φ(x, y*) − φ(x, ŷ)). It minimises no objective, and has no certificate.
"""

import numpy as np

from margrave._core.contract import Workspace, visit
from margrave._jit import compiled
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Problem
from margrave.solvers.online.averaging import note_iterate
from margrave.solvers.online.run import Learner, MistakeRun, MistakeSolver, add_difference


class Perceptron(MistakeSolver):
    """The structured perceptron: ``solver="perceptron"``.

    Parameters
    ----------
    average : bool, default=True
        Return the mean of the weights after each example, which generalises better than the last.
    rate : float, default=1.0
        The size of an update.
    """

    bytes_per_weight = 4
    cluster_method = "mixing"

    average: bool = True
    rate: float = 1.0

    def _new_run(self, problem: Problem) -> MistakeRun:
        return _perceptron_run(self, problem)


class MarginPerceptron(MistakeSolver):
    """The perceptron with loss-augmented inference: ``solver="margin-perceptron"``.

    It goes on updating until the truth leads every output by that output's loss.

    Parameters
    ----------
    average : bool, default=True
        Return the mean of the weights after each example.
    rate : float, default=0.1
        The size of an update. A smaller one asks for a wider margin.
    """

    needs_loss = True
    bytes_per_weight = 4
    cluster_method = "mixing"

    average: bool = True
    rate: float = 0.1

    def _new_run(self, problem: Problem) -> MistakeRun:
        return _perceptron_run(self, problem)


def _perceptron_run(solver: Perceptron | MarginPerceptron, problem: Problem) -> MistakeRun:
    # With no certificate to compute, float32 will do, unless it could overflow.
    largest_step = solver.rate * problem.importance.max() * problem.oracle.features.largest_value
    dtype = np.float32 if 1e-12 < largest_step < 1e12 else np.float64
    rule = {"rate": solver.rate, "loss_scale": float(solver.needs_loss)}
    run = MistakeRun(problem, _Learner.at_zero(problem, solver.average, dtype, **rule))
    run.may_round = bool(1e-3 < largest_step < 1e3) and problem.oracle.features.favours_float32()
    return run


class _Learner(Learner):
    rate: float
    loss_scale: float

    memory_kind = "perceptron 1"

    @compiled
    def learn(self, examples: Int64s, work: Workspace) -> float:
        loss = 0.0
        for position in range(len(examples)):
            example = visit(examples, position, work)
            self.oracle.find(example, self.vector, self.loss_scale, work)
            if work.difference.ids.size:
                self.oracle.features.gather(example, work.difference.ids, work)
                add_difference(self, example, self.rate * self.importance[example], work)
                loss += work.loss
            note_iterate(self.average, 1.0, 1.0)
        return loss

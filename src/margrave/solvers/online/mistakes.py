"""What the solvers share that size each update by how badly a prediction went wrong."""

from collections.abc import Iterator

import numpy as np

from margrave._core import checks
from margrave.solvers.base import Problem, Solver
from margrave.solvers.online.run import OnlineRun


class MistakeSolver(Solver):
    default_max_iter = 10
    is_online = True
    is_svm = False
    needs_loss = False


class MistakeRun(OnlineRun):
    """Its training loss sums each mistake's cost: by how much the truth lacks its margin."""

    def __init__(self, problem: Problem, average: bool, epsilon: float) -> None:
        super().__init__(problem, np.float64, average)
        self.epsilon = checks.positive("epsilon", epsilon, or_zero=True)

    def run_pass(self) -> Iterator[None]:
        yield from super().run_pass()
        is_settled = self.training_loss == 0 and not self.state.average.is_on
        self.finished = is_settled or self.training_loss < self.epsilon * self.problem.n_examples

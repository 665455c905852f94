"""The cutting-plane method with a slack for each example (Tsochantaridis et al. 2005).

A pass finds every example's most violated output at the same weights, adds them to the working
sets, and solves the restricted problem again.
"""

import math
from collections.abc import Iterator

from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.dual.run import DualRun

_MOST_SWEEPS = 200


class CuttingPlane(Solver):
    """The n-slack cutting-plane method, with a certified gap: ``solver="cutting-plane"``.

    Parameters
    ----------
    precision : float, default=0.1
        Each restricted problem is solved until its gap is this share of the whole problem's.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    precision: float = 0.1
    cache_mb: float = 256

    def _new_run(self, problem: Problem) -> Run:
        return _CuttingPlaneRun(problem, self)


class _CuttingPlaneRun(DualRun):
    patience = 20

    def run_pass(self) -> Iterator[None]:
        gap = self.measure(self.state.weights, self.answers) - self.state.value
        yield from self.select(self.answers, self.problem.shuffled())
        self.gap = gap
        for _ in range(_MOST_SWEEPS):
            yield from self.sweep(self.state, self.problem.shuffled())
            if self.state.gaps.sum() <= self.options.precision * min(gap, self.state.value):
                break

    def salvage(self) -> None:
        if self.gap == math.inf:  # the first pass has not yet stepped on every example
            self.select_briefly(self.state, self.problem.examples)

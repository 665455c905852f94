"""Dual coordinate descent (Shevade et al. 2011; Chang and Yih 2013).

Each pass selects, by loss-augmented inference, an output for every example's working set, and then
learns by sweeping over the sets. For squared slack a step maximises over one dual:

    d = max(−α, (Δ − w·δφ − Σα / 2C) / (‖δφ‖² + 1 / 2C))

For linear slack it moves mass between two outputs of one example.
"""

from collections.abc import Iterator

import numpy as np

from margrave._core import checks
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.dual.run import DualRun


class DCD(Solver):
    """Dual coordinate descent, with a certified duality gap: ``solver="dcd"``.

    Parameters
    ----------
    sweeps : int, default=4
        Passes over the cached outputs after each pass of inference. More pay off when inference
        is slow.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    name = "dcd"

    def __init__(self, *, sweeps: int = 4, cache_mb: float = 256) -> None:
        self.sweeps = sweeps
        self.cache_mb = cache_mb

    def _new_run(self, problem: Problem) -> Run:
        return self._run(problem, checks.integer("sweeps", self.sweeps, least=0))

    def _run(self, problem: Problem, sweeps: int) -> Run:
        return _DCDRun(problem, sweeps, self.cache_mb)


class _DCDRun(DualRun):
    def __init__(self, problem: Problem, sweeps: int, cache_mb: float) -> None:
        super().__init__(problem, cache_mb, patience=3)
        self.sweeps = sweeps

    def run_pass(self) -> Iterator[None]:
        order = self.problem.shuffled()
        yield from self.select(self.problem.oracle, order, large_gap=2 * self.gap / len(order))
        for _ in range(self.sweeps):
            gaps = self.state.gaps
            active = np.flatnonzero(gaps > abs(gaps.mean()) / 2)  # the others have little to gain
            yield from self.sweep(self.problem.rng.permutation(active))

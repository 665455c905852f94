"""Dual coordinate descent (Shevade et al. 2011; Chang and Yih 2013).

Each pass selects, by loss-augmented inference, an output for every example's working set, and then
learns by sweeping over the sets. For squared slack a step maximises over one dual:

    d = max(−α, (Δ − w·δφ − Σα / 2C) / (‖δφ‖² + 1 / 2C))

For linear slack it moves mass between two outputs of one example.
"""

from collections.abc import Iterator

import numpy as np

from margrave.solvers.base import Problem, Run, Solver, option
from margrave.solvers.dual.run import DualRun, select, sweep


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

    cluster_method = "cocoa"
    kernels = (select, sweep)

    sweeps: int = option(4, least=0)
    cache_mb: float = 256

    def _new_run(self, problem: Problem) -> Run:
        return DCDRun(problem, self)

    def _serial(self) -> Solver:
        return DCD(sweeps=self.sweeps, cache_mb=self.cache_mb)


class DCDRun(DualRun):
    patience = 3

    def run_pass(self) -> Iterator[None]:
        order = self.problem.shuffled()
        yield from self.select(self.problem.oracle, order, large_gap=2 * self.gap / len(order))
        for _ in range(self.options.sweeps):
            gaps = self.state.gaps
            active = np.flatnonzero(gaps > abs(gaps.mean()) / 2)  # the others have little to gain
            yield from self.sweep(self.state, self.problem.rng.permutation(active))

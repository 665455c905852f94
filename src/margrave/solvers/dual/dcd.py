"""Dual coordinate descent (Shevade et al. 2011; Chang and Yih 2013).

Each pass selects, by loss-augmented inference, an output for every example's working set, and then
learns by sweeping over the sets. For squared slack a step maximises over one dual:

    d = max(−α, (Δ − w·δφ − Σα / 2C) / (‖δφ‖² + 1 / 2C))

For linear slack it moves mass between two outputs of one example. Each visit to an example is then
over-relaxed.
"""

import math
from collections.abc import Iterator

import numpy as np

from margrave._jit.arrays import Int64s
from margrave.solvers.base import Problem, Run, Solver, option
from margrave.solvers.dual.run import Dual, DualRun, select, sweep

_MOST_OVERSHOOT, _DECADES = 0.85, 3  # it is reached once the gap has fallen by so many
_FEWEST_RELAXED = 500  # examples; with fewer, one overshoot can sway a prediction
_MOST_SWEEPS = 50
_SETTLED = 0.1  # the share of the gap that is left when the cached outputs have given enough
_LEAST_ROUGH_TOL = 1e-3


class DCD(Solver):
    """Dual coordinate descent, with a certified duality gap: ``solver="dcd"``.

    Parameters
    ----------
    sweeps : int, default=4
        Passes over the cached outputs after each pass of inference. More pay off when inference
        is slow. If they visit under half of the examples, further ones make up for that.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    cluster_method = "consensus"
    kernels = (select, Dual.optimise, sweep)

    sweeps: int = option(4, least=0)
    cache_mb: float = 256

    def _new_run(self, problem: Problem) -> Run:
        return DCDRun(problem, self)

    def _serial(self) -> Solver:
        return DCD(sweeps=self.sweeps, cache_mb=self.cache_mb)


class DCDRun(DualRun):
    patience = 3

    def __init__(self, problem: Problem, options: DCD) -> None:
        """Weights in float32 halve the traffic to memory, and the model.

        The certificate is float64 throughout: the primal is that of the rounded weights.
        """
        self.may_round = bool(_may_be_rough(problem))
        super().__init__(problem, options, np.float32 if self.may_round else np.float64)

    def run_pass(self) -> Iterator[None]:
        for phase in self.phases():
            yield from phase

    def phases(self) -> Iterator[Iterator[None]]:
        """Yield the selection, and then each sweep. Each must be run before the next is taken."""
        yield self.select_all()
        gaps, visits = self.state.gaps, self.options.sweeps * len(self.problem.examples) / 2
        for _ in range(self.options.sweeps):
            active = np.flatnonzero(gaps > abs(gaps.mean()) / 2)  # the others have little to gain
            yield self.sweep_over(self.problem.rng.permutation(active))
            visits -= len(active)
        # Where few examples matter, as in a classifier, sweeps cost far less than the next pass.
        for _ in range(_MOST_SWEEPS):
            visits -= len(active := np.flatnonzero(gaps > 0))
            if visits < 0 or gaps.sum() <= _SETTLED * self.gap:
                break
            yield self.sweep_over(self.problem.rng.permutation(active))

    def select_all(self) -> Iterator[None]:
        order, self.state.relaxation = self.problem.shuffled(), self.relaxation()
        return self.select(self.problem.oracle, order, self.large_gap())

    def large_gap(self) -> float:
        """Return the gap above which an example gets further turns."""
        return 2 * self.gap / self.problem.n_examples

    def sweep_over(self, examples: Int64s) -> Iterator[None]:
        return self.sweep(self.state, examples)

    def relaxation(self) -> float:
        """Over-relax more as the gap closes, and the slowest directions come to be all of it."""
        is_small = self.problem.n_examples < _FEWEST_RELAXED
        if is_small or self.problem.is_shard or not 0 < self.gap < np.inf:
            return 1.0
        return 1 + _MOST_OVERSHOOT * min(-math.log10(self.estimated_gap()) / _DECADES, 1)


def _may_be_rough(problem: Problem) -> bool:
    """Rounded scores leave slacks, whose cost puts a floor of up to 10⁻⁶ C x² under the gap."""
    features, penalty = problem.oracle.features, problem.penalties.max()
    is_mild = penalty > 1e-9 and penalty * features.largest_value**2 <= 1e4 * problem.tol
    is_loose = problem.tol >= _LEAST_ROUGH_TOL and not problem.is_shard
    # An audit would take rounding for a fault.
    return is_mild and is_loose and not problem.oracle.is_audited and features.favours_float32()

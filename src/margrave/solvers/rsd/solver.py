"""Restricted simplicial decomposition of the reparametrised dual (Yu, Bertsekas and Rousu 2008).

Multipliers matter only through the plane that they sum to. A pass of loss-augmented inference gives
each block of examples a new plane, and the master problem mixes the retained ones. A regulariser
that is not strongly convex is wrapped in a proximal point method, whose centre follows the iterate.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from margrave._core.contract import Workspace, is_above, report_fault
from margrave._core.oracles.answers import Answers
from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import dot, span
from margrave.solvers.base import Memory, Problem, Run, Solver, option
from margrave.solvers.rsd.master import Iterate, Master
from margrave.solvers.rsd.points import Points
from margrave.solvers.rsd.sweep import Sweep
from margrave.solvers.state import keys, restore, snapshot
from margrave.solvers.warm_start import WarmRun

_MOST_JOINT_POINTS = 2000  # the master's Hessian has their number squared
_FEWEST_POINTS = 8  # in a block


class RSD(Solver):
    """Restricted simplicial decomposition, with a certified gap: ``solver="rsd"``.

    Parameters
    ----------
    n_blocks : int, default=10
        Working sets, each a share of the examples; at most one for each example.
    schedule : "joint", "coordinate" or "varying", default="joint"
        "joint" solves for all blocks together (250 at a time, if there are more). "coordinate"
        ascends one block after another, with fresh inference for each. "varying" draws new
        subsets in every pass, whose points share one simplex.
    max_points : int, default=200
        Retained in a block; past this the lightest are merged.
    cache_mb : float, default=64
        The size of the retained points past which they are merged.
    """

    bytes_per_weight = 40
    takes_regularizer = True

    n_blocks: int = 10
    schedule: str = option("joint", choices=("joint", "coordinate", "varying"))
    max_points: int = option(200, least=2)
    cache_mb: float = 64

    def _new_run(self, problem: Problem) -> Run:
        return _RSDRun(problem, self)


class _RSDRun(WarmRun):
    checkpoint_keys = Run.checkpoint_keys | keys(
        "points",
        "best",
        "new_pulls",
        "new_offsets",
        "upper",
        "lower",
        "master",
        "centre_objective",
        "inner_gap",
        "least_gamma",
        n_stays="n_null_steps",
    )
    memory_kind = "points 1"

    def __init__(self, problem: Problem, options: RSD) -> None:
        super().__init__(problem)
        self.options, self.examples = options, problem.examples
        self.blocks = np.array_split(self.examples, min(options.n_blocks, len(self.examples)))
        self.is_varying = options.schedule == "varying"
        n_simplices = 1 if self.is_varying else len(self.blocks)
        together = 1 if options.schedule == "coordinate" else _MOST_JOINT_POINTS // _FEWEST_POINTS
        self.groups = np.array_split(np.arange(n_simplices), -(-n_simplices // together))
        self.points = [
            Points(
                len(group),
                problem.n_weights,
                min(options.max_points, _MOST_JOINT_POINTS // len(group)),
                options.cache_mb * 2**20 / len(self.groups),
            )
            for group in self.groups
        ]
        self.sweep = Sweep(problem, self.work, self.is_varying)
        if problem.oracle.is_audited:  # the latest full pass stays whole, for `audit`
            self.earlier = problem.new_answers(keeps_outputs=True)
        # The first group's next points, from the latest full pass.
        self.new_pulls: Any = scipy.sparse.csr_array((0, problem.n_weights))
        self.new_offsets: Float64s = np.zeros(0)
        self.best = Weights.of(problem.regularizer.start(problem.n_weights))
        self.upper, self.lower = np.inf, problem.regularizer.least
        self.master = Master(problem.regularizer, np.zeros(problem.n_weights), 0.0)
        self.centre_objective = self.inner_gap = self.least_gamma = 0.0
        self.n_null_steps = 0  # passes since the centre moved

    def after_loading(self) -> None:
        if self.master.centre.shape != (self.problem.n_weights,):
            raise ValueError("its centre does not fit the weights")
        if {points.pulls.shape[1:] for points in self.points} != {self.master.centre.shape}:
            raise ValueError("its points do not fit the weights")
        n_new = len(self.blocks if self.is_varying else self.groups[0])
        if {self.new_pulls.shape[:1], self.new_offsets.shape} != {(n_new,)}:
            raise ValueError("its next points do not fit its blocks")

    def run_pass(self) -> Iterator[None]:
        master = self.master = self.master if self.master.gamma else self._begin()
        iterate, regularizer = self._iterate(master), self.problem.regularizer
        outer_gap = max(self.upper - self.lower, 0.0)  # rounding or a poor oracle can cross them
        precision = min(self.inner_gap, outer_gap) / 100 if self.inner_gap > 0 else outer_gap / 1000
        for group, points in zip(self.groups, self.points, strict=True):
            pulls, offsets = self.new_pulls, self.new_offsets
            if points is not self.points[0]:
                weights = Weights.of(iterate.proximal.weights)
                examples = np.concatenate([self.blocks[k] for k in group])
                pulls, offsets = self.sweep.planes(weights, examples, self._ends(group))
            points.add(pulls, offsets, np.arange(len(offsets)) * (not self.is_varying))
            iterate = master.solve(points, precision / len(self.groups), iterate)
            points.thin()
            if regularizer.kappa:
                bound = iterate.value
            else:  # Q is no bound on the optimum, because of the proximal term
                bound = regularizer.lower_bound(iterate.pull, iterate.offset)
            self.lower = max(self.lower, bound)
            if self.upper == np.inf:  # better than zeros, should there be no time to measure it
                self.best = Weights.of(iterate.proximal.weights)
            yield

        objective = self._measure(iterate.proximal.weights)
        self.inner_gap = objective - regularizer.value(iterate.proximal.weights) - iterate.plane
        if not regularizer.kappa:
            self._move_centre(master, iterate, objective)

    def salvage(self) -> None:
        """Tables keep their start, which is their counts. Zeros step towards a sample's point."""
        if not self.best.values.any():
            pull, offset = self.sweep.sample_plane(self.best)
            if square := pull.squared_norm():
                self.best = Weights.of(min(offset / square, 1.0) * pull.values)

    def _begin(self) -> Master:
        regularizer, start = self.problem.regularizer, self.best.values.copy()
        self.centre_objective = self._measure(start)
        if regularizer.kappa:
            master = Master(regularizer, np.zeros(len(start)), regularizer.kappa)
        else:
            whole = np.array([len(self.examples)])
            pull = self.sweep.planes(Weights.of(start), self.examples, whole)[0].toarray()[0]
            master = Master(regularizer, start, regularizer.first_gamma(pull))
        self.inner_gap, self.least_gamma = self.upper - self.lower, 1e-6 * master.gamma
        if not start.any():  # zeros can be within tol when C is small, but they predict nothing
            self.upper = np.inf
        return master

    def _iterate(self, master: Master) -> Iterate:
        pull = sum(points.pulls.T @ points.shares for points in self.points)
        offset = sum(points.offsets @ points.shares for points in self.points)
        return master.evaluate(np.asarray(pull), float(offset))

    def _measure(self, values: Float64s) -> float:
        """Make a pass of inference, and keep the weights if they are the best so far."""
        weights, problem, answers = Weights.of(values), self.problem, self.sweep.answers
        if self.is_varying:  # subsets of growing size; without the whole, it could stall
            order = problem.rng.permutation(self.examples)
            ends = self._ends(range(len(self.blocks)))
        else:
            order, ends = self.examples, self._ends(self.groups[0])
        self.new_pulls, self.new_offsets = self.sweep.planes(weights, order, ends)
        if problem.oracle.is_audited:
            self.audit(weights, answers.slacks)
            self.earlier, self.sweep.answers = answers, self.earlier
        objective = problem.objective(weights, answers.slacks)
        self.training_loss = float(answers.losses.sum())
        if objective < self.upper:
            self.upper, self.best = objective, weights
        return objective

    def _move_centre(self, master: Master, iterate: Iterate, objective: float) -> None:
        """Move the centre if the step gave enough of the predicted descent, and adapt γ."""
        predicted = self.centre_objective - iterate.value
        wanted = self.problem.tol * (self.upper - self.problem.regularizer.least)
        if self.inner_gap <= 0.9 * predicted or predicted <= 1e-13 * self.centre_objective:
            master.centre, self.centre_objective = iterate.proximal.weights, objective
            factor, self.n_null_steps = 0.5 if self.n_null_steps <= 2 else 1.0, 0
        else:
            self.n_null_steps += 1
            is_stuck = self.n_null_steps % 20 == 0 and predicted > wanted
            factor = 0.5 if predicted < 0.1 * wanted else 2.0 if is_stuck else 1.0
        master.gamma = max(factor * master.gamma, self.least_gamma)

    def _ends(self, blocks: Any) -> Int64s:
        return np.cumsum([len(self.blocks[k]) for k in blocks])

    def audit(self, weights: Weights, slacks: Float64s) -> None:
        _audit(self.earlier, weights, slacks, self.examples, self.work)

    def weights(self) -> Weights:
        return self.best

    def dual(self) -> float:
        return self.lower

    def estimated_gap(self) -> float:
        return self.problem.regularizer.gap(self.upper, self.lower)

    def conditions(self) -> Memory:
        slacks = {"importance": self.problem.importance.copy(), "squared": self.problem.squared}
        return super().conditions() | slacks | dict(self.options.get_params())

    def memory(self) -> Memory:
        return super().memory() | {"C": self.problem.C, "points": snapshot(self.points)}

    def adopt(self, weights: Weights, memory: Memory) -> None:
        for points in restore(memory["points"], self.points):
            points.scale(self.problem.C / memory["C"])


@kernel
def _audit(
    earlier: Answers, weights: Weights, slacks: Float64s, examples: Int64s, work: Workspace
) -> None:
    for example in examples:
        earlier.find(example, weights, 1.0, work)
        earlier.features.gather(example, work.difference.ids, work)
        earlier.features.score_gathered(weights, work.scores, work)
        margin = dot(span(work.scores.data, 0, work.scores.size), work.difference.amounts.data)
        if is_above(work.loss, margin + max(slacks[example], 0.0)):
            report_fault(example, work)

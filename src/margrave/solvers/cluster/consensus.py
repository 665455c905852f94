"""The structured SVM on a cluster, by consensus ADMM (Boyd et al. 2011) with inexact local steps.

In a round, each group of shards starts from the same weights and makes a pass of `dcd` on its own
duals. It acts as if its penalties and duals were ``scale`` times their true size, which is 1 / ρ.
Its steps are not damped. Instead the consensus follows the sum of all groups' contributions with a
lag: by scale / (scale + k) of the way a round, for a weight that k groups have changed. The next
round starts one more such step ahead. With one group and a scale of 1, that is plain `dcd`.

The duality gap has two parts: the groups' own gaps, and ½‖weights − sum‖². A smaller scale closes
the first sooner, and a larger one the second. So the driver searches for the scale that balances
them, from a few numbers a group. Its moves shrink, as ADMM's convergence needs.

The duals stay feasible, so they give a bound. It may fall from round to round, so the driver keeps
the best point on the line from its earlier best to the latest. That stays true if a shard is lost.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave.solvers.base import Problem
from margrave.solvers.cluster.rounds import ClusterRun, risks
from margrave.solvers.cluster.shard import Change, Report, Shard
from margrave.solvers.cluster.team import Team
from margrave.solvers.dual.run import Dual
from margrave.solvers.dual.working_sets import block_of
from margrave.solvers.limits import countdown, within
from margrave.solvers.state import restore, snapshot

# These were chosen on chunking, OCR, relations and dna, with 2 and 8 groups.
_FIRST_SCALE, _LEAST_SCALE, _MOST_SCALE = 0.3, 0.02, 10.0
_MOST_MOVE, _SETTLING_ROUNDS = 0.35, 100  # of the scale's logarithm, at first
_UNSEEN = 2  # groups see their gaps at weights of their own, which hides about half


class DualShard(Shard):
    def __init__(self, problem: Problem, solver: Any) -> None:
        super().__init__(problem, solver)
        self.run, self.scale = solver._start(problem), 1.0

    def rescale(self, scale: float) -> None:
        _multiply_duals(self.run.state, scale / self.scale)
        self.run.state.penalties, self.scale = scale * self.problem.penalties, scale

    def hand_over(self) -> Any:
        return snapshot(self.run.state.sets), self.scale

    def take_over(self, handed: Any) -> None:
        self.rescale(handed[1])
        restore(handed[0], self.run.state.sets)


class ConsensusRun(ClusterRun):
    def __init__(self, problem: Problem, team: Team, options: Any) -> None:
        super().__init__(problem, team, options)
        self.consensus, self.total, self.best_total = np.zeros((3, problem.n_weights))
        self.n_holders = np.ones(problem.n_weights, np.int16)
        self.best_value = 0.0  # the dual value without its term −½‖total‖²
        self.scale, self.gap, self.n_rounds = _FIRST_SCALE, np.inf, 0
        team.after_settling = self._sum_again

    @staticmethod
    def measure_shards(shards: Sequence[DualShard], weights: Weights) -> list[Report]:
        return risks([shard.run for shard in shards], weights)

    def order(self) -> tuple[Any, ...]:
        return *super().order(), self.scale

    def run_pass(self) -> Iterator[None]:
        reports, scale = self.run_round(_train), self.scale
        self.n_rounds += 1
        n_changing = np.zeros_like(self.n_holders)
        for report in reports:
            report.changes[0].add_to(self.total)
            n_changing[report.changes[0].indices] += 1
        self.training_loss, value, own_gaps = np.sum([r.numbers for r in reports], 0).tolist()
        self._search_line(value)
        step = self.total - self.consensus
        step *= scale / (scale + np.maximum(self.n_holders, n_changing, out=self.n_holders))
        self.consensus += step
        np.add(self.consensus, step, out=self.current.values)
        lag = _squared_norm(np.subtract(self.current.values, self.total, out=step)) / 2
        self.gap = own_gaps + lag
        if len(reports) > 1 and self.n_rounds > 1 and 0 < own_gaps < np.inf and lag:
            most = _MOST_MOVE / (1 + self.n_rounds / _SETTLING_ROUNDS) ** 2
            move = np.clip(np.log(lag / own_gaps) / 4, -most, most)
            self.scale = float(np.clip(scale * np.exp(move), _LEAST_SCALE, _MOST_SCALE))
        yield

    def _search_line(self, value: float) -> None:
        """The value is concave in the duals, so a mix of two points has at least its share."""
        direction, gain = self.total - self.best_total, value - self.best_value
        slope, curvature = float(gain - self.best_total @ direction), _squared_norm(direction)
        share = 1.0 if slope >= curvature else max(slope, 0.0) / (curvature or 1.0)
        self.best_total += np.multiply(direction, share, out=direction)
        self.best_value += share * gain

    def _sum_again(self, n_groups: int) -> None:
        """A lost shard's duals are back at 0. The consensus still leads it to where it was."""
        if self.team.n_tasks:  # even a first round that was lost has changed the others' duals
            reports = self.team.ask_once(self.current, _contribution)
            self.total[:], self.n_holders[:] = 0, 1
            for report in reports:
                report.changes[0].add_to(self.total)
        self.scale = 1.0 if n_groups == 1 else min(self.scale, _FIRST_SCALE)

    def weights(self) -> Weights:
        return self.current

    def dual(self) -> float:
        return float(self.best_value - _squared_norm(self.best_total) / 2)

    def estimated_gap(self) -> float:
        gap = self.gap * (1 if self.scale == 1 else _UNSEEN)
        return 0.0 if gap <= 0 else 1 / (1 + max(self.dual(), 0) / gap)


def _squared_norm(vector: Any) -> float:
    return float(vector @ vector)


def _train(
    shards: Sequence[DualShard], weights: Weights, seed: int, seconds: float, scale: float
) -> list[Report]:
    """The shards take turns in each phase of one pass, so they act as one."""
    own, seconds_left = Weights.of(weights.values), countdown(seconds)
    runs, rng = [shard.run for shard in shards], np.random.default_rng(seed)
    for shard in shards:
        shard.rescale(scale)
        shard.run.state.weights, shard.problem.rng = own, rng
    phases = itertools.zip_longest(*(run.phases() for run in rng.permutation(runs)), fillvalue=())
    with within(seconds_left):
        all(seconds_left() > 0 for each in phases for phase in each for _ in phase)
    value, gap = np.sum([(run.state.value_without_norm(), run.gap) for run in runs], 0) / scale
    change = Change.of(np.subtract(own.values, weights.values, out=own.values), 1 / scale)
    return [Report((change,), (sum(run.training_loss for run in runs), value, gap))]


def _contribution(shards: Sequence[DualShard], weights: Weights) -> list[Report]:
    """Return the weights that the true duals add up to."""
    total = Weights.zeros(len(weights.values))
    for shard in shards:
        shard.rescale(1.0)
        shard.run.add_duals(total)
    return [Report((Change.of(total.values),))]


@kernel
def _multiply_duals(dual: Dual, factor: float) -> None:
    for example in dual.sets.members:
        duals = block_of(dual.sets, example).duals
        for output in range(len(duals)):
            duals[output] *= factor

"""The driver's side of the two cluster methods. A pass of the shared loop is one round."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from margrave._core.pulse import stop_if_due
from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.cluster.shard import DualShard, MixingShard, Report
from margrave.solvers.cluster.team import WORKERS_DIE, Order, Team
from margrave.solvers.cluster.waiting import LostWorkerError
from margrave.solvers.online.parallel_perceptron import mixing_shares
from margrave.solvers.registry import require

_MOST_TRIES = 10  # of one task


def check_solver(solver: Solver) -> None:
    require(solver, lambda one: one.cluster_method, "train on a cluster")


def start_on_cluster(
    client: Any,
    solver: Solver,
    problem: Problem,
    pieces: Sequence[Callable[[], Problem]],
    max_time: float = math.inf,
) -> "ClusterRun":
    """Begin a run on a problem without examples, whose pieces the workers will make."""
    solver = solver._checked(problem)
    methods = {"cocoa": (_DualRun, DualShard), "mixing": (_MixingRun, MixingShard)}
    run, shard = methods[str(solver.cluster_method)]
    makers = [functools.partial(shard, p, solver._serial(), len(pieces)) for p in pieces]
    return run(problem, Team(client, makers, max_time), solver)


class ClusterRun(Run):
    def __init__(self, problem: Problem, team: Team, options: Any) -> None:
        super().__init__(problem)
        self.team, self.options = team, options
        self.current, self.is_settled = Weights.zeros(problem.n_weights), False
        self.least_seconds = team.time_left / 4  # of the first round, however long packing took

    def run_round(self) -> list[Report]:
        """Have every shard train. Each keeps the time limit by its own clock."""
        self.team.time_left = self.seconds_left()
        reports = self.ask("train")
        # Only now are there weights to fall back on. Until then workers may also be compiling.
        self.least_seconds, self.team.while_waiting = 0.0, stop_if_due
        self.team.time_left = self.seconds_left()
        return reports

    def ask(self, task: str, weights: Weights | None = None) -> list[Report]:
        """Run a task on all shards, by default at the current weights, until none is lost."""
        for _ in range(_MOST_TRIES):
            self.team.while_waiting()
            try:
                if not self.is_settled or (task == "train" and self.team.can_spread()):
                    self.team.settle()
                    self.recover()
                    self.is_settled = True
                orders = list(map(self.order, self.team.turns())) if task == "train" else []
                return self.team.ask(weights or self.current, task, orders)
            except LostWorkerError:
                self.is_settled = False
        raise ChildProcessError(WORKERS_DIE)

    def order(self, n_turns: int) -> Order:
        """Return the arguments of ``train``, for a shard whose thread runs so many in turn."""
        seconds = max(self.seconds_left(), self.least_seconds)
        return int(self.problem.rng.integers(2**63)), seconds / n_turns

    def recover(self) -> None:
        """Agree with the shards again, after some were built anew."""

    def primal(self, weights: Weights) -> float:
        reports = self.ask("measure", weights)
        risks, qualities, faults = zip(*(report.numbers for report in reports), strict=True)
        self.work.quality, self.work.faulty_example = int(max(qualities)), int(max(faults))
        return self.problem.regularizer.value(weights.values) + float(sum(risks))

    def details(self) -> dict[str, Any]:
        details = {"bytes": self.team.n_bytes, "worker_seconds": self.team.seconds}
        self.team.n_bytes, self.team.seconds = 0, 0.0
        return details

    def close(self) -> None:
        self.team.close()


class _MixingRun(ClusterRun):
    def __init__(self, problem: Problem, team: Team, options: Any) -> None:
        super().__init__(problem, team, options)
        self.total, self.n_steps = np.zeros(problem.n_weights), 0.0

    def run_pass(self) -> Iterator[None]:
        reports = self.run_round()
        losses, n_mistakes, n_steps = np.transpose([report.numbers for report in reports])
        self.total += n_steps.sum() * self.current.values
        shares = mixing_shares(getattr(self.options, "mixing", "uniform"), n_mistakes)
        for report, share, n in zip(reports, shares, n_steps, strict=True):
            report.changes[0].add_to(self.current.values, share)
            report.changes[1].add_to(self.total, n)
        self.training_loss, self.n_steps = float(losses.sum()), self.n_steps + n_steps.sum()
        yield

    def weights(self) -> Weights:
        is_averaged = self.options.average and self.n_steps
        return Weights.of(self.total / self.n_steps) if is_averaged else self.current


class _DualRun(ClusterRun):
    value = 0.0  # the dual value, without its term −½‖w‖²
    gap = 0.0  # the sum of the shards' gaps
    n_rises = 0  # rounds since the dual value last fell, or a shard was lost

    def run_pass(self) -> Iterator[None]:
        reports, before = self.run_round(), self.dual()
        self._add(reports)
        self.n_rises = self.n_rises + 1 if self.dual() >= before else 0
        yield

    def order(self, n_turns: int) -> Order:
        return *super().order(n_turns), self.n_rises / (self.n_rises + 3)  # Nesterov's momentum

    def recover(self) -> None:
        # A lost shard's duals are back at 0, so the weights are summed again from those that live.
        zeros = Weights.zeros(self.problem.n_weights)
        reports, self.current = self.team.ask(zeros, "contribution"), zeros
        self._add(reports)
        self.n_rises = 0

    def _add(self, reports: list[Report]) -> None:
        for report in reports:
            report.changes[0].add_to(self.current.values)
        self.training_loss, self.value, self.gap = np.sum([r.numbers for r in reports], 0).tolist()

    def weights(self) -> Weights:
        return self.current

    def dual(self) -> float:
        return self.value - self.current.squared_norm() / 2

    def estimated_gap(self) -> float:
        # Shards see their gaps at weights that momentum has pushed apart. Measured on 2 to 16
        # shards, that makes them at least about √K times too large.
        gap = self.gap / math.sqrt(len(self.team.makers))
        return 0.0 if gap <= 0 else 1 / (1 + max(self.dual(), 0) / gap)

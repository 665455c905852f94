"""Iterative parameter mixing, for the perceptrons: a pass on each shard, and then a mean."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from margrave._core.weights import Weights
from margrave.solvers.base import Problem
from margrave.solvers.cluster.rounds import ClusterRun, risks
from margrave.solvers.cluster.shard import Change, Report, Shard
from margrave.solvers.cluster.team import Team
from margrave.solvers.limits import countdown
from margrave.solvers.online.parallel_perceptron import mixing_shares


class MixingRun(ClusterRun):
    def __init__(self, problem: Problem, team: Team, options: Any) -> None:
        super().__init__(problem, team, options)
        self.total, self.n_steps = np.zeros(problem.n_weights), 0.0

    @staticmethod
    def measure_shards(shards: Sequence[Shard], weights: Weights) -> list[Report]:
        return risks([shard.solver._start(shard.problem) for shard in shards], weights)

    def run_pass(self) -> Iterator[None]:
        reports = self.run_round(_train)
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


def _train(shards: Sequence[Shard], weights: Weights, seed: int, seconds: float) -> list[Report]:
    """Return each shard's change in the weights, and in their mean over its steps."""
    reports = []
    for shard in shards:
        shard.problem.rng = np.random.default_rng(seed)
        state = (run := shard.solver._start(shard.problem)).state
        state.vector.values[:] = weights.values
        start = state.vector.values.copy()
        run.run_timed_pass(countdown(seconds / len(shards)))
        changes = tuple(Change.of(end.values - start) for end in (state.vector, run.weights()))
        numbers = run.training_loss, state.n_updates, state.average.share_sum
        reports.append(Report(changes, numbers))
    return reports

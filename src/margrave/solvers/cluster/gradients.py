"""Likelihood on a cluster. Shards sum the gradient, so the driver takes one machine's steps."""

from collections.abc import Sequence
from typing import Any

from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Run
from margrave.solvers.cluster.shard import Change, Report, Shard
from margrave.solvers.cluster.team import Team
from margrave.solvers.likelihood.lbfgs import LBFGS, LBFGSRun
from margrave.solvers.likelihood.risk import ThreadedRisk


def start(problem: Problem, team: Team, options: LBFGS) -> Run:
    return LBFGSRun(problem, options, _ClusterRisk(team))


class _ClusterRisk:
    n_parts = 1

    def __init__(self, team: Team) -> None:
        self.team, self.largest_value = team, 1.0

    def details(self) -> dict[str, Any]:
        return self.team.details()

    def close(self) -> None:
        self.team.close()

    def add_gradient(
        self, weights: Weights, parts: Sequence[Weights], may_be_cut: bool = False
    ) -> tuple[float, float]:
        reports = self.team.ask(weights, _gradient)
        for report in reports:
            report.changes[0].add_to(parts[0].values)
        risks, losses, largest = zip(*(report.numbers for report in reports), strict=True)
        self.largest_value = max(largest)
        return sum(risks), sum(losses)


def _gradient(shards: Sequence[Shard], weights: Weights) -> list[Report]:
    gradient = Weights.zeros(len(weights.values))
    each = [ThreadedRisk(shard.problem) for shard in shards]
    risks, losses = zip(*(own.add_gradient(weights, [gradient]) for own in each), strict=True)
    numbers = sum(risks), sum(losses), max(own.largest_value for own in each)
    return [Report((Change.of(gradient.values),), numbers)]

"""What the methods share in which shards train on their own between messages."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Run
from margrave.solvers.cluster.shard import Report, Task
from margrave.solvers.cluster.team import Team


class ClusterRun(Run):
    """``current`` holds the weights from which the next round starts."""

    def __init__(self, problem: Problem, team: Team, options: Any) -> None:
        super().__init__(problem)
        self.team, self.options, self.current = team, options, Weights.zeros(problem.n_weights)
        self.least_seconds = team.time_left / 4  # of the first round, however long packing took

    def order(self) -> tuple[Any, ...]:
        """Return a round's seed and its time limit, which each group keeps by its own clock."""
        return int(self.problem.rng.integers(2**63)), max(self.seconds_left(), self.least_seconds)

    def run_round(self, task: Task) -> list[Report]:
        self.team.time_left = self.seconds_left()
        reports = self.team.ask(self.current, task, self.order)
        self.least_seconds, self.team.time_left = 0.0, self.seconds_left()
        return reports

    @staticmethod
    @abstractmethod
    def measure_shards(shards: Sequence[Any], weights: Weights) -> list[Report]:
        """On a worker, call `risks` on a run for each shard."""

    def primal(self, weights: Weights) -> float:
        reports = self.team.ask(weights, self.measure_shards)
        shares, qualities, faults = zip(*(report.numbers for report in reports), strict=True)
        self.work.quality, self.work.faulty_example = int(max(qualities)), int(max(faults))
        return self.problem.regularizer.value(weights.values) + float(sum(shares))

    def details(self) -> dict[str, Any]:
        return self.team.details()

    def close(self) -> None:
        self.team.close()


def risks(runs: Sequence[Run], weights: Weights) -> list[Report]:
    """Return each shard's part of the objective, and what its answers were worth."""
    penalty = runs[0].problem.regularizer.value(weights.values)
    return [
        Report((), (run.primal(weights) - penalty, run.work.quality, run.work.faulty_example))
        for run in runs
    ]

"""Working sets split into shards, so that threads can change different ones at the same time."""

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.weights import Weights
from margrave._jit import Floats
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.base import Memory, Problem
from margrave.solvers.dual.dcd import DCD, DCDRun
from margrave.solvers.dual.run import Dual
from margrave.solvers.dual.working_sets import WorkingSets


class ShardedRun(DCDRun):
    """Each shard has an arena of its own. All share the weights, and the arrays over examples."""

    def __init__(self, problem: Problem, options: DCD, n_shards: int, n_threads: int) -> None:
        super().__init__(problem, options)
        order = problem.shuffled()
        self.members = [np.sort(some) for some in np.array_split(order, min(n_shards, len(order)))]
        # Faults noted in these are ignored: sound answers look wrong once the weights have moved.
        self.workspaces = [Workspace() for _ in range(n_threads)]
        self.split()

    def split(self) -> None:
        """Deal out ``state``, which then stands still until `gather`."""
        self.shards: list[Dual] = []
        self.settled_value = self.state.value
        # Examples with no weight are never visited, but a warm start may have left them blocks.
        first = np.union1d(self.members[0], np.flatnonzero(self.problem.importance == 0))
        for sets in self.state.sets.split([first, *self.members[1:]]):
            scratch = {"violations": Floats(), "opening_duals": Floats(), "per_part": Floats()}
            self.shards.append(self.state.but(sets=sets, value=0.0, **scratch))

    def gather(self) -> None:
        """Bring ``state`` up to date. No thread may be at work."""
        self.state.sets = WorkingSets.joined([shard.sets for shard in self.shards])

    before_saving, after_loading = gather, split

    def promising(self, shard: int, rng: np.random.Generator, mean_gap: float) -> Int64s:
        members = self.members[shard]
        return rng.permutation(members[self.state.gaps[members] > abs(mean_gap) / 2])

    def end_round(self) -> None:
        self.state.value = self.settled_value + sum(shard.value for shard in self.shards)
        for shard in self.shards:
            shard.sets.enforce_budget()

    def dual(self) -> float:
        self.gather()
        self.state.value = super().dual()
        self.settled_value = self.state.value - sum(shard.value for shard in self.shards)
        return self.state.value

    def audit(self, weights: Weights, slacks: Float64s) -> None:
        self.gather()
        super().audit(weights, slacks)

    def memory(self) -> Memory:
        self.gather()
        return super().memory()

    def adopt(self, weights: Weights, memory: Memory) -> None:
        super().adopt(weights, memory)
        self.split()

"""Working sets split into shards, so that threads can change different ones at the same time."""

from collections.abc import Iterator

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.threads import run_threads
from margrave._core.weights import Weights
from margrave._jit import Floats
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.base import Memory, Problem
from margrave.solvers.dual.dcd import DCD, DCDRun
from margrave.solvers.dual.run import add_blocks
from margrave.solvers.dual.working_sets import WorkingSets

_A_PAGE = 512  # weights


class ShardedRun(DCDRun):
    """Each shard has an arena of its own. All share the weights, and the arrays over examples."""

    def __init__(self, problem: Problem, options: DCD, n_shards: int, n_threads: int) -> None:
        super().__init__(problem, options)
        order = problem.shuffled()
        self.members = [np.sort(some) for some in np.array_split(order, min(n_shards, len(order)))]
        # Examples with no weight are never visited, but a warm start may have left them blocks.
        self.owners = np.zeros(problem.oracle.n_examples, np.int16)
        for shard, members in enumerate(self.members):
            self.owners[members] = shard
        # Faults noted in these are ignored: sound answers look wrong once the weights have moved.
        self.workspaces = [Workspace(may_round=self.may_round) for _ in range(n_threads)]
        self.split()

    def split(self) -> None:
        """Deal out ``state``, whose sets then stand still until `gather`."""
        sets = self.state.sets.split(self.by_shard(np.arange(len(self.owners))))
        self.shards = tuple(
            self.state.but(
                sets=own, value=0.0, violations=Floats(), opening_duals=Floats(), per_part=Floats()
            )
            for own in sets
        )

    def by_shard(self, examples: Int64s) -> list[Int64s]:
        owners = self.owners[examples]
        ends = np.bincount(owners, minlength=len(self.members)).cumsum()
        return np.split(examples[np.argsort(owners, kind="stable")], ends[:-1])

    def gather(self) -> None:
        """Bring ``state`` up to date. No thread may be at work."""
        self.state.sets = WorkingSets.joined([shard.sets for shard in self.shards])

    before_saving, after_loading = gather, split

    def run_pass(self) -> Iterator[None]:
        for shard in self.shards:
            shard.relaxation = self.relaxation()
        yield from super().run_pass()
        for shard in self.shards:
            self.state.value, shard.value = self.state.value + shard.value, 0.0
            shard.sets.enforce_budget()

    def sweep_over(self, examples: Int64s) -> Iterator[None]:
        for shard, own in zip(self.shards, self.by_shard(examples), strict=True):
            yield from self.sweep(shard, own)

    def add_duals(self, weights: Weights) -> None:
        """Mapping in a new vector's pages can take longer than the sum, so threads share that."""
        pieces = np.array_split(weights.values, len(self.workspaces))
        run_threads(lambda thread: pieces[thread][::_A_PAGE].fill(0), len(pieces))
        for shard in self.shards:
            add_blocks(shard.but(weights=weights), self.work)

    def value_at(self, weights: Weights) -> float:
        value = sum(shard.value_without_norm() for shard in self.shards)
        value -= weights.squared_norm() / 2
        if self.state.weights.is_shared:  # steps at stale weights only estimate their gains
            self.state.value = value
        return value

    def audit(self, weights: Weights, slacks: Float64s) -> None:
        self.gather()
        super().audit(weights, slacks)

    def memory(self) -> Memory:
        self.gather()
        return super().memory()

"""Dual coordinate descent with parallel selection (Chang, Srikumar and Roth 2013).

In each round all threads run inference on their shards at the same weights, and add the answers to
the working sets. When all have finished, one thread learns. Nothing depends on timing.
"""

from collections.abc import Iterator

import numpy as np

from margrave._core.threads import run_threads
from margrave.solvers.base import Problem, Run, chunks
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.run import cache_outputs
from margrave.solvers.dual.sharded import ShardedRun

_ROUNDS = 16  # in a pass; outputs chosen at fresher weights are better ones


class MSDCD(DCD):
    """Dual coordinate descent with parallel inference, and a certified gap: ``solver="ms-dcd"``.

    Parameters
    ----------
    sweeps : int, default=4
        Passes over the cached outputs after each pass of inference.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    is_threaded = True

    def _new_run(self, problem: Problem) -> Run:
        return _MSRun(problem, self)


class _MSRun(ShardedRun):
    def __init__(self, problem: Problem, options: DCD) -> None:
        super().__init__(problem, options, _ROUNDS * problem.n_threads, problem.n_threads)

    def run_pass(self) -> Iterator[None]:
        rng, order = self.problem.rng, self.problem.rng.permutation(len(self.shards))
        for first in range(0, len(order), len(self.workspaces)):
            shards = order[first : first + len(self.workspaces)]
            self._select(shards)
            for shard in shards:
                yield from self.sweep(self.shards[shard], rng.permutation(self.members[shard]))
        self.training_loss = float(self.answers.losses.sum())
        self.gap = float(self.state.gaps.sum())
        for _ in range(self.options.sweeps):
            mean_gap = float(self.state.gaps.mean())
            for shard in rng.permutation(len(self.shards)):
                yield from self.sweep(self.shards[shard], self.promising(shard, rng, mean_gap))
        self.end_round()

    def salvage(self) -> None:
        if not self.state.weights.values.any():
            self.select_briefly(self.shards[0], self.members[0])

    def _select(self, shards: np.ndarray) -> None:
        examples = np.concatenate([self.members[shard] for shard in shards])
        self.answers.ask(self.problem.oracle, self.state.weights, examples, self.work)

        def admit_answers(thread: int) -> None:
            shard, work = shards[thread], self.workspaces[thread]
            for some in chunks(self.members[shard]):
                cache_outputs(self.answers, self.shards[shard], some, work)

        run_threads(admit_answers, len(shards))

"""Dual coordinate descent with parallel selection (Chang, Srikumar and Roth 2013).

In each round all threads run inference on their shards at the same weights, and add the answers to
the working sets. When all have finished, one thread learns. Nothing depends on timing.
"""

import threading
from collections.abc import Iterator

import numpy as np

from margrave._core.oracles.answers import Answers
from margrave._core.threads import run_threads, stretches
from margrave.solvers.base import Problem, Run
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.run import remember, sweep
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

    name = "ms-dcd"
    is_threaded = True

    def _run(self, problem: Problem, sweeps: int) -> Run:
        return _MSRun(problem, sweeps, self.cache_mb)


class _MSRun(ShardedRun):
    def __init__(self, problem: Problem, sweeps: int, cache_mb: float) -> None:
        super().__init__(problem, cache_mb, _ROUNDS * problem.n_threads, problem.n_threads)
        self.sweeps = sweeps
        self.answers = Answers.room_for(problem.oracle, problem.n_threads, keeps_outputs=True)

    def run_pass(self) -> Iterator[None]:
        rng, order = self.problem.rng, self.problem.rng.permutation(len(self.shards))
        for first in range(0, len(order), len(self.spaces)):
            shards = order[first : first + len(self.spaces)]
            self._select(shards)
            for shard in shards:
                yield from self._learn(shard, rng.permutation(self.members[shard]))
        self.training_loss, self.gap = (
            float(self.answers.losses.sum()),
            float(self.state.gaps.sum()),
        )
        for _ in range(self.sweeps):
            mean_gap = float(self.state.gaps.mean())
            for shard in rng.permutation(len(self.shards)):
                yield from self._learn(shard, self.promising(shard, rng, mean_gap))
        self.end_round()

    def _select(self, shards: np.ndarray) -> None:
        examples = np.concatenate([self.members[shard] for shard in shards])
        self.answers.ask(self.problem.oracle, self.state.weights, examples, self.work)

        def admit_answers(thread: int, stop: threading.Event) -> None:
            shard = shards[thread]
            remember(self.answers, self.shards[shard], self.members[shard], self.spaces[thread])

        run_threads(admit_answers, len(shards))

    def _learn(self, shard: int, examples: np.ndarray) -> Iterator[None]:
        for first, last in stretches(0, len(examples)):
            sweep(self.shards[shard], examples[first:last], self.work)
            yield

"""Iterative parameter mixing (McDonald, Hall and Mann 2010).

Each thread runs a perceptron pass on its own shard and its own copy of the weights. Then the copies
are mixed, and all start again from the mix.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.threads import run_threads, share_range
from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Run, chunks, option
from margrave.solvers.online.averaging import Average
from margrave.solvers.online.perceptron import Perceptron
from margrave.solvers.online.run import MistakeSolver
from margrave.solvers.state import keys

_BLOCK = 1 << 15  # weights mixed at once, so that they stay in the cache


class ParallelPerceptron(MistakeSolver):
    """The perceptron on a shard for each thread, mixed after every pass: ``"parallel-perceptron"``.

    Parameters
    ----------
    mixing : "uniform" or "mistakes", default="uniform"
        Count the shards alike, or by how many mistakes each made in the pass.
    average : bool, default=True
        Return the mean of the weights after each example, over all shards.
    rate : float, default=1.0
        The size of an update.
    """

    bytes_per_weight = 4
    is_threaded = True
    is_online = False
    cluster_method = "mixing"

    mixing: str = option("uniform", choices=("uniform", "mistakes"))
    average: bool = True
    rate: float = 1.0

    def _new_run(self, problem: Problem) -> Run:
        return _MixingRun(problem, self)

    def _serial(self) -> Perceptron:
        return Perceptron(average=self.average, rate=self.rate)


def mixing_shares(mixing: str, n_mistakes: Any) -> Any:
    is_uniform = mixing == "uniform" or not np.any(n_mistakes)
    counts = np.ones(len(n_mistakes)) if is_uniform else np.array(n_mistakes, np.float64)
    return counts / counts.sum()


class _MixingRun(Run):
    checkpoint_keys = Run.checkpoint_keys | keys("states")

    def __init__(self, problem: Problem, options: ParallelPerceptron) -> None:
        super().__init__(problem)
        self.mixing, n_shards = options.mixing, min(problem.n_threads, problem.n_examples)
        self.states = [options._serial()._new_run(problem).state for _ in range(n_shards)]
        self.workspaces = [Workspace() for _ in self.states]
        self.is_mixed = True

    def run_pass(self) -> Iterator[None]:
        shards = np.array_split(self.problem.shuffled(), len(self.states))
        losses, self.is_mixed = np.zeros(len(shards)), False

        def train_shard(thread: int) -> None:
            state, work, state.n_updates = self.states[thread], self.workspaces[thread], 0
            for some in chunks(shards[thread]):
                losses[thread] += state.learn(some, work)
                if self.seconds_left() <= 0:
                    break

        run_threads(train_shard, len(shards))
        self._mix()
        self.training_loss = float(losses.sum())
        self.finished = not any(state.n_updates or state.average.is_on for state in self.states)
        yield

    def _mix(self) -> None:
        shares = mixing_shares(self.mixing, [state.n_updates for state in self.states]).tolist()

        def mix_blocks(thread: int, first: int, last: int) -> None:
            for block in (slice(k * _BLOCK, (k + 1) * _BLOCK) for k in range(first, last)):
                vectors = [state.vector.values[block] for state in self.states]
                mixed = sum(share * vector for share, vector in zip(shares, vectors, strict=True))
                for state, vector in zip(self.states, vectors, strict=True):
                    if (average := state.average).is_on:  # the jump to the mix is an update
                        average.correction.values[block] += average.scale_sum * (mixed - vector)
                    vector[:] = mixed

        if len(shares) > 1:
            share_range(mix_blocks, -(-self.problem.n_weights // _BLOCK), len(shares))
        self.is_mixed = True

    def salvage(self) -> None:
        if not self.is_mixed:
            self._mix()

    def weights(self) -> Weights:
        self.salvage()  # after Ctrl-C
        first, *others = self.states
        if not (first.average.is_on and others):
            return first.average.of(first.vector)
        total = Average.beside(first.vector, True)
        for state in self.states:
            total.correction.values[:] += state.average.correction.values
        total.scale_sum = total.share_sum = sum(state.average.share_sum for state in self.states)
        return total.of(first.vector, into=total.correction)

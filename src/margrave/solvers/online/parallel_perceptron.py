"""Iterative parameter mixing (McDonald, Hall and Mann 2010).

Each thread runs a perceptron pass on its own shard and its own copy of the weights. Then the copies
are mixed where any has changed, and all start again from the mix.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.threads import run_threads
from margrave._core.weights import Weights
from margrave._jit import Record, inline, kernel
from margrave._jit.arrays import Float64s
from margrave._jit.simd import LANES, load, prefetch_to_write, span, splat, store
from margrave.solvers.base import Problem, Run, chunks, option
from margrave.solvers.online.averaging import Average
from margrave.solvers.online.perceptron import Perceptron
from margrave.solvers.online.run import Learner, MistakeSolver
from margrave.solvers.state import keys

_BLOCK = 256  # SIMD vectors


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
        runs = [options._serial()._new_run(problem) for _ in range(n_shards)]
        self.states = [run.state for run in runs]
        for state in self.states if n_shards > 1 else ():
            state.changed = np.zeros(-(-problem.n_weights // LANES), np.uint8)
        self.workspaces = [Workspace(may_round=run.may_round) for run in runs]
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
        shares = mixing_shares(self.mixing, [state.n_updates for state in self.states])
        if len(shares) > 1:
            self._share(_mix, shares)
        self.is_mixed = True

    def _share(self, task: Callable[..., None], *arguments: Any) -> None:
        """Run a kernel over the weights, to its end whatever the time."""
        copies, n_threads = _Copies(learners=tuple(self.states)), len(self.states)
        n_vectors = -(-self.problem.n_weights // LANES)
        bounds = [n_vectors * k // n_threads * LANES for k in range(n_threads + 1)]
        run_threads(lambda k: task(copies, *arguments, bounds[k], bounds[k + 1]), n_threads)

    def salvage(self) -> None:
        if not self.is_mixed:
            self._mix()

    def weights(self) -> Weights:
        self.salvage()  # after Ctrl-C
        first = self.states[0]
        if not (first.average.is_on and first.average.share_sum):
            return first.vector
        self._share(_average, mean := Weights.zeros(self.problem.n_weights, first.vector.dtype))
        return mean

    def conclude(self) -> None:
        first = self.states[0]
        if first.average.is_on and first.average.share_sum:  # the mean needs no new vector
            self._share(_average, mean := first.average.correction)
            self.states = [first.but(vector=mean, average=Average.beside(mean, False))]


class _Copies(Record):
    learners: tuple[Learner, ...]


@inline
def _load(weights: Weights, at: int) -> Any:
    return load(weights.single, at) if len(weights.single) else load(weights.double, at)


@inline
def _store(weights: Weights, at: int, lanes: Any) -> None:
    if len(weights.single):
        store(weights.single, at, lanes)
    else:
        store(weights.double, at, lanes)


@inline
def _prefetch(weights: Weights, at: int) -> None:
    if len(weights.single):
        prefetch_to_write(weights.single, at)
    else:
        prefetch_to_write(weights.double, at)


@kernel
def _mix(copies: _Copies, shares: Float64s, first: int, last: int) -> None:
    """Mix the marked weights, a block at a time, so that they are fetched together."""
    learners = copies.learners
    for begin in range(first // LANES, last // LANES, _BLOCK):
        size = min(_BLOCK, last // LANES - begin)
        marks = span(learners[0].changed, begin, size)
        for k in range(1, len(learners)):
            other = span(learners[k].changed, begin, size)
            for place in range(size):
                marks[place], other[place] = marks[place] | other[place], 0
        for place in range(size):
            for k in range(len(learners) if marks[place] else 0):
                _prefetch(learners[k].vector, (begin + place) * LANES)
            if marks[place]:
                _prefetch(learners[0].average.correction, (begin + place) * LANES)
        for place in range(size):
            if marks[place]:
                marks[place] = 0
                _mix_at(copies, shares, (begin + place) * LANES)


@inline
def _mix_at(copies: _Copies, shares: Float64s, at: int) -> None:
    learners, leader = copies.learners, copies.learners[0]
    own = _load(leader.vector, at)
    # As offsets from the first copy, so that a weight on which all agree stays as it is.
    change, behind, n_steps = splat(0.0), splat(0.0), leader.average.scale_sum
    for k in range(1, len(learners)):
        offset = _load(learners[k].vector, at) + splat(-1.0) * own
        change += splat(shares[k]) * offset
        behind += splat(-learners[k].average.scale_sum) * offset
        n_steps += learners[k].average.scale_sum
    for k in range(len(learners)):
        _store(learners[k].vector, at, own + change)
    if leader.average.is_on:  # each jump to the mix is an update; only their sum matters
        correction = leader.average.correction
        _store(correction, at, _load(correction, at) + splat(n_steps) * change + behind)


@kernel
def _average(copies: _Copies, mean: Weights, first: int, last: int) -> None:
    """Take the mean over the steps of all shards, as `Average.of` does for one."""
    learners, n_steps = copies.learners, 0.0
    for k in range(len(learners)):
        n_steps += learners[k].average.share_sum
    for at in range(first, last, LANES):
        total = splat(0.0)
        for k in range(len(learners)):
            total += _load(learners[k].average.correction, at)
        _store(mean, at, _load(learners[0].vector, at) + total / splat(-n_steps))

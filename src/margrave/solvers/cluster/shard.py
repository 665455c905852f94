"""What a worker keeps of one shard, and the tasks that it runs on it.

A shard lives in its worker's memory, outside Dask's task graph, so there is no lineage to replay.
Every task carries a number; one that runs twice gives its first answer again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margrave._core.pulse import stopping_when
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.solvers.base import Problem, Solver
from margrave.solvers.limits import countdown


class Change(NamedTuple):
    """A sparse vector: all that travels, besides a few numbers."""

    indices: Int32s
    values: Float64s

    @classmethod
    def of(cls, dense: Any) -> "Change":
        indices = np.flatnonzero(dense != 0)
        return cls(indices.astype(np.int32 if len(dense) < 2**31 else np.int64), dense[indices])

    def add_to(self, dense: Any, factor: float = 1.0) -> None:
        dense[self.indices] += factor * self.values


class Report(NamedTuple):
    changes: tuple[Change, ...] = ()
    numbers: tuple[float, ...] = ()
    seconds: float = 0.0


class Shard:
    """A subclass's methods are its tasks. ``shared`` holds the driver's weights."""

    scale = 1.0  # of the local penalties, over the true ones

    def __init__(self, piece: Callable[[], Problem], solver: Solver, n_shards: int) -> None:
        self.problem, self.solver = piece(), solver
        self.problem.C *= self.scale
        self.problem.is_shard = True
        self.shared = Weights.zeros(self.problem.n_weights)
        self.run: Any = solver._start(self.problem)
        self.lock, self.latest = threading.Lock(), (-1, Report())
        self.is_wanted = True

    def measure(self) -> Report:
        """Return this shard's part of the objective, and what its answers were worth."""
        total, work = self.run.primal(self.shared), self.run.work
        risk = total - self.problem.regularizer.value(self.shared.values)
        return Report((), (risk / self.scale, work.quality, work.faulty_example))


class MixingShard(Shard):
    def train(self, seed: int, time_left: float) -> Report:
        """Make a perceptron pass. Return the change in the weights, and in their sum over steps."""
        self.problem.rng = np.random.default_rng(seed)
        run = self.solver._start(self.problem)
        state = run.state  # type: ignore[attr-defined]
        state.vector.values[:] = self.shared.values
        start = state.vector.values.copy()
        run.run_timed_pass(countdown(time_left))
        changes = tuple(Change.of(end.values - start) for end in (state.vector, run.weights()))
        return Report(changes, (run.training_loss, state.n_updates, state.average.share_sum))


class DualShard(Shard):
    """CoCoA+ (Ma et al. 2015): a shard acts as if all K shards made the same change as its own.

    That is ordinary dual ascent with penalties and duals K times their true size. The true changes
    of all shards can then be added, and without momentum the dual value never falls.

    Nesterov's momentum starts a round from duals that have gone further in their last direction.
    Those enter a shard's problem only through its opening weights, which go further in the way that
    they differ from what it expected. The duals themselves stay feasible, and so certify the gap.
    """

    def __init__(self, piece: Callable[[], Problem], solver: Solver, n_shards: int) -> None:
        self.scale = n_shards
        super().__init__(piece, solver, n_shards)
        self.expected = self.shared.values.copy()  # had all shards made this one's last change

    def train(self, seed: int, time_left: float, momentum: float) -> Report:
        run, shared, self.problem.rng = self.run, self.shared.values, np.random.default_rng(seed)
        run.state.weights.values[:] = start = shared + momentum * (shared - self.expected)
        run.run_timed_pass(countdown(time_left))
        scaled = run.state.weights.values - start
        self.expected = shared + scaled
        return self._report(scaled)

    def contribution(self) -> Report:
        """Return what a driver needs to start again after another shard was lost."""
        self.run.rebuild()
        return self._report(self.run.state.weights.values)

    def _report(self, scaled: Any) -> Report:
        run, change = self.run, Change.of(scaled)
        change.values[:] /= self.scale
        value, gap = run.state.value_without_norm() / self.scale, run.gap / self.scale
        return Report((change,), (run.training_loss, value, gap))


_SHARDS: dict[tuple[str, int], Shard] = {}  # by job and number
_ENDED: deque[str] = deque(maxlen=100)  # jobs


def build(key: tuple[str, int], make: Callable[[], Shard]) -> None:
    if key not in _SHARDS:
        _SHARDS.setdefault(key, make())  # if it runs twice at once, the first may be in use
    if key[0] in _ENDED:  # another shard failed while this one was being read
        forget(key[0])


def perform(
    key: tuple[str, int], number: int, change: Change, from_zero: bool, task: str, *arguments: Any
) -> Report | None:
    """Apply the driver's change to the weights and run a task; None if the shard is not here."""
    shard = _SHARDS.get(key)
    if shard is None:
        return None
    with shard.lock, stopping_when(lambda: not shard.is_wanted):
        if number > shard.latest[0]:
            if from_zero:
                shard.shared.values[:] = 0
            change.add_to(shard.shared.values)
            began, report = time.perf_counter(), getattr(shard, task)(*arguments)
            shard.latest = number, report._replace(seconds=time.perf_counter() - began)
        return shard.latest[1]
    return None


def drop(key: tuple[str, int]) -> None:
    if shard := _SHARDS.pop(key, None):
        shard.is_wanted = False


def forget(job: str) -> None:
    _ENDED.append(job)
    for key in [key for key in list(_SHARDS) if key[0] == job]:
        drop(key)

"""What a worker keeps of its shards, and how a task reaches them.

A shard lives in its worker's memory, outside Dask's task graph, so there is no lineage to replay.
The shards of one of its threads form a *group*, which has one copy of the driver's weights. Every
task carries a number; one that runs twice gives its first answer again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from margrave._core.pulse import stopping_when
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.solvers.base import Problem


class Change(NamedTuple):
    """A sparse vector: all that travels, besides a few numbers."""

    indices: Int32s
    values: Float64s

    @classmethod
    def of(cls, dense: Any, factor: float = 1.0) -> "Change":
        indices = np.flatnonzero(dense != 0)
        narrow: Any = indices.astype(np.int32 if len(dense) < 2**31 else np.int64)
        return cls(narrow, factor * dense[indices])

    def add_to(self, dense: Any, factor: float = 1.0) -> None:
        dense[self.indices] += factor * self.values


class Report(NamedTuple):
    changes: tuple[Change, ...] = ()
    numbers: tuple[float, ...] = ()


class Shard:
    """Some examples. A method whose shards keep more between rounds overrides the hand-over."""

    def __init__(self, problem: Problem, solver: Any) -> None:
        self.problem, self.solver = problem, solver

    def hand_over(self) -> Any:
        """Return what this shard should take to another worker."""

    def take_over(self, handed: Any) -> None:
        pass


Task = Callable[..., list[Report]]  # of a group's shards, the weights, and its own arguments


class _Group:
    def __init__(self, n_weights: int) -> None:
        self.weights, self.lock = Weights.zeros(n_weights), threading.Lock()
        self.number, self.answer = -1, (list[Report](), 0.0)


_SHARDS: dict[tuple[str, int], Shard] = {}  # by job and number
_GROUPS: dict[tuple[str, int], _Group] = {}  # by job and thread
_ENDED: deque[str] = deque(maxlen=100)  # jobs


def build(job: str, number: int, make: Callable[[], Shard], handed: Any) -> None:
    if (job, number) not in _SHARDS:
        shard = make()
        if handed is not None:
            shard.take_over(handed)
        _SHARDS.setdefault((job, number), shard)  # if this runs twice, the first may be in use
    if job in _ENDED:  # another shard failed while this one was being read
        forget(job)


def perform(
    job: str,
    thread: int,
    members: Sequence[int],
    number: int,
    change: Change,
    from_zero: bool,
    task: Task,
    *arguments: Any,
) -> tuple[list[Report], float] | None:
    """Apply the driver's change to the weights, and run a task; None if a shard is not here.

    Return its seconds too.
    """
    shards = [shard for k in members if (shard := _SHARDS.get((job, k)))]
    if len(shards) < len(members):
        return None
    group = _GROUPS.get((job, thread)) or _Group(shards[0].problem.n_weights)
    group = _GROUPS.setdefault((job, thread), group)
    with group.lock, stopping_when(lambda: job in _ENDED):
        if number > group.number:
            if from_zero:
                group.weights.values[:] = 0
            change.add_to(group.weights.values)
            began, reports = time.perf_counter(), task(shards, group.weights, *arguments)
            group.number, group.answer = number, (reports, time.perf_counter() - began)
        return group.answer
    forget(job)
    return None


def hand_over(job: str, number: int) -> Any:
    shard = _SHARDS.pop((job, number), None)
    return shard and shard.hand_over()


def forget(job: str) -> None:
    _ENDED.append(job)
    for kept in _SHARDS, _GROUPS:
        for key in [key for key in list(kept) if key[0] == job]:
            kept.pop(key, None)

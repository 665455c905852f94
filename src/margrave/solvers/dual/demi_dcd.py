"""Decoupled selection and learning (Chang, Srikumar and Roth 2013).

One thread keeps learning over all the working sets while the others keep selecting, and none waits
for another. So that neither role limits scaling, a selecting thread takes the first steps on the
output that it has just added, and a thread that runs out of its own kind of work takes the other's.
They stop together only for the shared loop.

Who owns what:

- A shard (its arena, its entries in the arrays over examples, its scratch buffers) belongs to the
  one thread that has marked it as taken. Marks and queues change only under one lock. Releasing and
  acquiring it orders memory on every CPU, ARM included, so the next owner sees all that the last
  one wrote.
- A workspace and a random generator belong to one thread.
- The weights are shared and never copied. Each change is an atomic addition, so none is lost and
  they always add up to what the duals give. A read may miss additions under way, but an aligned
  number is read whole on x86-64 and ARM64. A stale read costs a poorer step, never a wrong result:
  the certificate is computed when all threads have been joined.
"""

import functools
import threading
from collections.abc import Iterator

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import stop_if_due
from margrave._core.threads import run_threads
from margrave._jit.decorators import working_time
from margrave.solvers.base import Problem, Run, chunks
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.run import select, sweep
from margrave.solvers.dual.sharded import ShardedRun

_SHARDS_A_THREAD = 16
_SECONDS_AT_ONCE = 0.5  # after which the loop gets to look at its clock


class DEMIDCD(DCD):
    """Dual coordinate descent without barriers, with a certified gap: ``solver="demi-dcd"``.

    It uses at least two threads. Its weights vary a little from run to run, within the gap.

    Parameters
    ----------
    sweeps : int, default=4
        Passes over the cached outputs for each pass of inference.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    def _new_run(self, problem: Problem) -> Run:
        return _DEMIRun(problem, self)


class _DEMIRun(ShardedRun):
    def __init__(self, problem: Problem, options: DCD) -> None:
        n_threads = max(problem.n_threads, 2)
        super().__init__(problem, options, _SHARDS_A_THREAD * n_threads, n_threads)
        self.state.weights.is_shared = True
        self.lock = threading.Lock()
        self.is_taken = [False] * len(self.shards)
        self.to_select: list[int] = []
        self.to_learn: list[int] = []
        self.to_finish: list[int] = []  # sweeps kept for last: a pass should end on settled weights
        self.shard_gaps, self.losses = np.zeros(len(self.shards)), np.zeros(len(self.shards))

    def run_pass(self) -> Iterator[None]:
        rng, n_shards = self.problem.rng, len(self.shards)
        self.to_select = rng.permutation(n_shards).tolist()
        sweeps = [int(k) for _ in range(self.options.sweeps) for k in rng.permutation(n_shards)]
        self.to_learn, self.to_finish = sweeps[: len(sweeps) // 2], sweeps[len(sweeps) // 2 :]
        rngs = list(map(np.random.default_rng, rng.integers(2**63, size=len(self.workspaces))))
        while self.to_select or self.to_learn or self.to_finish:
            run_threads(functools.partial(self._work, rngs), len(self.workspaces))
            yield
        self.gap, self.training_loss = float(self.shard_gaps.sum()), float(self.losses.sum())
        self.end_round()

    def _work(self, rngs: list[np.random.Generator], thread: int) -> None:
        queues = (self.to_select, self.to_learn) if thread else (self.to_learn, self.to_select)
        rng, work = rngs[thread], self.workspaces[thread]
        deadline = working_time() + _SECONDS_AT_ONCE
        while working_time() < deadline and (task := self._take(queues)):
            stop_if_due()
            shard, queue = task
            if queue is self.to_select:
                self._select(shard, rng, work)
            else:
                examples = self.promising(shard, rng, float(self.state.gaps[::8].mean()))
                sweep(self.shards[shard], examples, work)
            with self.lock:
                self.is_taken[shard] = False

    def _take(self, queues: tuple[list[int], ...]) -> tuple[int, list[int]] | None:
        """Take the next free shard from a thread's own queue or, failing that, from another."""
        with self.lock:
            for queue in (*queues, self.to_finish):
                for place, shard in enumerate(queue):
                    if not self.is_taken[shard]:
                        self.is_taken[shard] = True
                        return queue.pop(place), queue
        return None

    def _select(self, shard: int, rng: np.random.Generator, work: Workspace) -> None:
        examples, self.losses[shard] = rng.permutation(self.members[shard]), 0.0
        oracle = self.problem.oracle
        large_gap = 2 * self.gap / oracle.n_examples
        for some in chunks(examples):
            self.losses[shard] += select(oracle, self.shards[shard], large_gap, some, work)
        self.shard_gaps[shard] = self.state.gaps[examples].sum()

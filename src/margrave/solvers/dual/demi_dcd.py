"""Decoupled selection and learning (Chang, Srikumar and Roth 2013).

One thread keeps learning over all the working sets while the others keep selecting, and none waits
for another. So that neither role limits scaling, a selecting thread takes the first steps on the
output that it has just added, and a thread that runs out of its own kind of work takes the other's.
They stop together only for the shared loop.

Who owns what:

- A shard (its arena, its tasks, its entries in the arrays over examples, its scratch buffers)
  belongs to the one thread that has set its mark. Setting and clearing a mark orders memory on
  every CPU, ARM included, so the next owner sees all that the last one wrote.
- A `_Hand` belongs to one thread.
- The weights are shared and never copied. Threads take turns to add to them, so no change is lost.
  That costs less than an atomic addition for each weight, and a visit spends little of its time
  on it. Reads take no lock, and may miss additions under way, but an aligned
  number is read whole on x86-64 and ARM64. A stale read costs a poorer step, never a wrong result:
  the certificate is computed when all threads have stopped.
"""

import functools
import sys
from collections.abc import Iterator

import numpy as np

from margrave._core.contract import Oracle, Workspace
from margrave._core.hashing import mix
from margrave._core.threads import run_threads, stretches
from margrave._jit import Ints, Record, fresh, helper, kernel, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import working_time
from margrave._jit.simd import fetch_add, replace_if, span
from margrave.solvers.base import Problem, Run
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.ms_dcd import RoundsRun
from margrave.solvers.dual.run import Dual, select_each, sweep_each
from margrave.solvers.dual.sharded import ShardedRun

_SHARDS_A_THREAD = 8
_SECONDS_AT_ONCE = 0.5  # after which the loop gets to look at its clock
_NONE = -1


class DEMIDCD(DCD):
    """Dual coordinate descent without barriers, with a certified gap: ``solver="demi-dcd"``.

    It uses at least two threads. Its weights vary a little from run to run, within the gap. If
    inference runs Python, which threads cannot do at once, it works as ``"ms-dcd"`` does.

    Parameters
    ----------
    sweeps : int, default=4
        Passes over the cached outputs for each pass of inference.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    def _new_run(self, problem: Problem) -> Run:
        return (RoundsRun if problem.oracle.needs_gil() else _DEMIRun)(problem, self)


class _Board(Record):
    """The tasks of one pass: to select on each shard, and then to sweep over shards."""

    oracle: Oracle
    shards: tuple[Dual, ...]
    tasks: Int64s  # the shard of each, until it is taken
    n_early: int  # sweeps; the others are kept for last, as a pass should end on settled weights
    large_gap: float
    marks: Int64s  # these three have an entry for each shard
    gaps: Float64s
    losses: Float64s


class _Hand(Record):
    """One thread's task, which it can leave and take up again."""

    work: Workspace
    learns: bool  # by choice
    seed: int
    shard: int = _NONE
    selects: bool = False
    examples: Ints = fresh(Ints)
    n_done: int = 0
    is_finished: bool = False


class _DEMIRun(ShardedRun):
    def __init__(self, problem: Problem, options: DCD) -> None:
        n_threads = max(problem.n_threads, 2)
        super().__init__(problem, options, _SHARDS_A_THREAD * n_threads, n_threads)
        self.state.weights.is_shared = True

    def phases(self) -> Iterator[Iterator[None]]:
        yield self._select_and_learn()

    def _select_and_learn(self) -> Iterator[None]:
        rng, n_shards, n_sweeps = self.problem.rng, len(self.shards), self.options.sweeps
        board = _Board(
            oracle=self.problem.oracle,
            shards=self.shards,
            tasks=np.concatenate([rng.permutation(n_shards) for _ in range(1 + n_sweeps)]),
            n_early=n_shards * n_sweeps // 4,
            large_gap=self.large_gap(),
            marks=np.zeros(n_shards, np.int64),
            gaps=np.zeros(n_shards),
            losses=np.zeros(n_shards),
        )
        self.state.writers.line[0] = 0  # an error may have left it locked
        hands = [
            _Hand(work=work, learns=not thread, seed=int(rng.integers(2**62)))
            for thread, work in enumerate(self.workspaces)
        ]
        while hands := [hand for hand in hands if not hand.is_finished]:
            run_threads(functools.partial(_work_a_while, board, hands), len(hands))
            yield
        self.gap, self.training_loss = float(board.gaps.sum()), float(board.losses.sum())


def _work_a_while(board: _Board, hands: list[_Hand], thread: int) -> None:
    hand, deadline = hands[thread], working_time() + _SECONDS_AT_ONCE
    for first, last in stretches(0, sys.maxsize):
        _work(board, hand, last - first)
        if hand.is_finished or working_time() > deadline:
            break


@kernel
def _work(board: _Board, hand: _Hand, n_visits: int) -> None:
    """Go on for so many visits with inference. Those of a sweep are quick, and count for less."""
    while n_visits > 0 and not hand.is_finished:
        if hand.shard == _NONE:
            hand.is_finished = not _take(board, hand)
            continue
        dual, n_left = board.shards[hand.shard], hand.examples.size - hand.n_done
        some = span(
            hand.examples.data, hand.n_done, min(n_left, n_visits) if hand.selects else n_left
        )
        if hand.selects:
            loss = select_each(board.oracle, dual, board.large_gap, some, hand.work)
            board.losses[hand.shard] += loss
            for example in some:
                board.gaps[hand.shard] += dual.gaps[example]
            n_visits -= len(some)
        else:
            sweep_each(dual, some, hand.work)
            n_visits -= 1 + len(some) // 4
        hand.n_done += len(some)
        if len(some) == n_left:
            fetch_add(board.marks, hand.shard, -1)
            hand.shard = _NONE


@helper
def _take(board: _Board, hand: _Hand) -> bool:
    """Take the next task whose shard is free: of the thread's own kind, or else any.

    The tasks of a shard that is not free are left to its owner, which looks again when it is done.
    """
    n_shards = len(board.shards)
    n_first = board.n_early if hand.learns else 0
    for k in range(n_first + len(board.tasks)):
        task = n_shards + k if k < n_first else k - n_first
        shard = board.tasks[task]
        if shard != _NONE and replace_if(board.marks, shard, 0, 1):
            if board.tasks[task] == shard:  # or its last owner took it
                board.tasks[task], hand.shard, hand.selects = _NONE, shard, task < n_shards
                _draw_examples(board.shards[shard], hand)
                return True
            fetch_add(board.marks, shard, -1)
    return False


@helper
def _draw_examples(dual: Dual, hand: _Hand) -> None:
    """Shuffle those that have any weight; for a sweep, only those with much to gain."""
    members, total = dual.sets.members, 0.0
    for example in members:
        total += dual.gaps[example]
    examples, size, least = resize(hand.examples, len(members)), 0, abs(total) / len(members) / 2
    for example in members:
        if dual.penalties[example] > 0 and (hand.selects or dual.gaps[example] > least):
            hand.seed += 1
            place = (mix(hand.seed) >> 1 & 2**62 - 1) % (size + 1)
            examples[size], size = examples[place], size + 1
            examples[place] = example
    hand.examples.size, hand.n_done = size, 0

"""Dual coordinate descent with parallel selection (Chang, Srikumar and Roth 2013).

In each round all threads run inference on a slice of each shard, at the same weights, and add the
answers to the working sets. When all have finished, one thread learns. Nothing depends on timing.

Outputs chosen at fresher weights are better ones, so rounds are short, and threads hand over in
compiled code. A slice goes to whichever thread draws its ticket, so one that is not running holds
up no other.
"""

import math
from collections.abc import Generator, Iterator

import numpy as np

from margrave._core.contract import Oracle, Workspace
from margrave._core.handover import Counter, advance, draw, value_of, wait_for
from margrave._core.threads import run_threads, stretches
from margrave._jit import Record, fresh, inline, kernel
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave._jit.simd import span
from margrave.solvers.base import Problem, Run
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.run import MOST_TURNS, Dual, cache_each, sweep_each
from margrave.solvers.dual.sharded import ShardedRun

_SHARDS_A_THREAD = 2
_SLICE = 8  # examples
_FEWEST_ROUNDS = 16  # of first turns; no more if inference runs Python, as asking a process is slow
_NEVER = 2**62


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
        return RoundsRun(problem, self)


class _Rounds(Record):
    """A turn for some examples. Task t is a slice of shard t % n_shards, in round t // n_shards."""

    oracle: Oracle
    shards: tuple[Dual, ...]
    order: Int64s  # the examples of each shard in turn
    starts: Int64s  # of each shard's
    n_rounds: int
    losses: Float64s  # of each shard
    opened: Counter = fresh(Counter)  # these three count tasks
    drawn: Counter = fresh(Counter)
    done: Counter = fresh(Counter)


class RoundsRun(ShardedRun):
    def __init__(self, problem: Problem, options: DCD) -> None:
        super().__init__(problem, options, _SHARDS_A_THREAD * problem.n_threads, problem.n_threads)
        self.runs_python = problem.oracle.needs_gil()

    def select_all(self) -> Iterator[None]:
        """Examples with large gaps get further turns, as in `select`, unless those run Python."""
        examples, gaps = self.problem.shuffled(), self.state.gaps
        large_gap = self.large_gap()
        self.training_loss = yield from self._select_on(examples, _FEWEST_ROUNDS)
        first_gaps, self.gap = gaps.copy(), float(gaps.sum())
        for _ in range(0 if self.runs_python else MOST_TURNS - 1):
            if len(examples := examples[gaps[examples] > large_gap]):
                yield from self._select_on(examples, 1)
        gaps[:] = first_gaps

    def _select_on(self, examples: Int64s, n_rounds: int) -> Generator[None, None, float]:
        sizes = list(map(len, shards := self.by_shard(examples)))
        n_short = 0 if self.runs_python else math.ceil(max(sizes) / _SLICE)
        rounds = _Rounds(
            oracle=self.answers if self.runs_python else self.problem.oracle,
            shards=self.shards,
            order=np.concatenate(shards),
            starts=offsets(sizes),
            n_rounds=min(max(n_short, n_rounds), max(sizes)),
            losses=np.zeros(len(self.shards)),
        )
        yield from (self._ask_and_lead if self.runs_python else self._share)(rounds)
        return float(rounds.losses.sum())

    def _share(self, rounds: _Rounds) -> Iterator[None]:
        def work(thread: int) -> None:
            if thread:
                return _follow(rounds, self.workspaces[thread])
            for first, last in stretches(0, rounds.n_rounds):
                _lead(rounds, first, last, self.workspaces[0])
                if self.seconds_left() <= 0:
                    break
            _close(rounds)

        run_threads(work, len(self.workspaces))
        yield

    def _ask_and_lead(self, rounds: _Rounds) -> Iterator[None]:
        shards = np.split(rounds.order, rounds.starts[1:-1])
        for k in range(n := rounds.n_rounds):
            slices = [own[len(own) * k // n : len(own) * (k + 1) // n] for own in shards]
            weights, examples = self.state.weights, np.concatenate(slices)
            self.answers.ask(self.problem.oracle, weights, examples, self.work)
            _lead(rounds, k, k + 1, self.workspaces[0])
            yield

    def salvage(self) -> None:
        if not self.state.weights.values.any():
            self.select_briefly(self.shards[0], self.members[0])


@inline
def _slice_of(rounds: _Rounds, task: int) -> tuple[Int64s]:
    k, shard = divmod(task, len(rounds.shards))
    start, size = rounds.starts[shard], rounds.starts[shard + 1] - rounds.starts[shard]
    first, last = size * k // rounds.n_rounds, size * (k + 1) // rounds.n_rounds
    return (span(rounds.order, start + first, last - first),)


@inline
def _select_while_open(rounds: _Rounds, end: int, work: Workspace) -> None:
    while True:
        task = draw(rounds.drawn, end)
        if task < 0:
            break
        shard, examples = task % len(rounds.shards), _slice_of(rounds, task)[0]
        rounds.losses[shard] += cache_each(rounds.oracle, rounds.shards[shard], examples, work)
        advance(rounds.done, 1)


@kernel
def _lead(rounds: _Rounds, first: int, last: int, work: Workspace) -> None:
    n_shards = len(rounds.shards)
    for k in range(first, last):
        end = (k + 1) * n_shards
        advance(rounds.opened, n_shards)
        _select_while_open(rounds, end, work)
        wait_for(rounds.done, end)
        for task in range(end - n_shards, end):
            sweep_each(rounds.shards[task % n_shards], _slice_of(rounds, task)[0], work)


@kernel
def _close(rounds: _Rounds) -> None:
    advance(rounds.opened, _NEVER)


@kernel
def _follow(rounds: _Rounds, work: Workspace) -> None:
    end = 0
    while end < _NEVER:
        _select_while_open(rounds, end, work)
        wait_for(rounds.opened, end + 1)
        end = value_of(rounds.opened)

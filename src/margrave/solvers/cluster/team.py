"""Place shards on Dask workers, run tasks on them, and rebuild those that are lost."""

import functools
import math
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from margrave._core.weights import Weights
from margrave.solvers.cluster.shard import Change, Report, Shard, build, drop, forget, perform
from margrave.solvers.cluster.waiting import LostWorkerError, gather, running_workers, tidy

Order = tuple[Any, ...]

WORKERS_DIE = "workers keep dying; a shard may be too large for their memory"


def import_distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise ModuleNotFoundError(
            "a cluster needs the extra margrave[cluster]: pip install 'dask[distributed]'"
        ) from None
    return distributed


def check_client(client: Any) -> None:
    if not isinstance(client, import_distributed().Client):
        raise TypeError(f"client must be a distributed.Client, not {client!r:.60}")
    running_workers(client)


def run_anywhere(client: Any, calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run tasks that keep no state, so that Dask itself can repeat those of a dead worker."""
    check_client(client)
    try:
        return gather(client, [_submit(client, call) for call in calls])
    except import_distributed().KilledWorker as error:
        raise ChildProcessError(WORKERS_DIE) from error


def spread(homes: Sequence[str | None], workers: Sequence[str]) -> list[str]:
    """Give each shard a worker, so that loads differ by at most one and few shards move."""
    share, n_extra = divmod(len(homes), len(workers))
    fullest = sorted(workers, key=Counter(homes).__getitem__, reverse=True)
    room = Counter({worker: share + (k < n_extra) for k, worker in enumerate(fullest)})
    staying = {}
    for shard, home in enumerate(homes):
        if home and room[home]:
            staying[shard], room[home] = home, room[home] - 1
    free = room.elements()
    return [staying.get(shard) or next(free) for shard in range(len(homes))]


def _submit(client: Any, call: Callable[[], Any], home: str | None = None) -> Any:
    """Take a call with its arguments bound, so that Dask does not search them for its own tasks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # nothing here is sent in vain
        return client.submit(call, workers=home and [home], pure=False)


class Team:
    """It sends workers only what has changed in the weights since their last task."""

    def __init__(self, client: Any, makers: Sequence[Callable[[], Shard]], max_time: float) -> None:
        self.client, self.makers, self.job = client, makers, uuid.uuid4().hex
        self.sent: Weights | None = None  # what the workers have; None if they may differ
        self.homes: list[str | None] = [None] * len(makers)
        self.n_tasks = self.n_bytes = 0
        self.seconds = 0.0  # that the slowest shard of each task took
        self.time_left = max_time  # which bounds any wait for a worker
        self.while_waiting: Callable[[], None] = lambda: None  # may raise, to give a task up
        self.n_threads: dict[str, int] = {}  # of each worker

    def can_spread(self) -> bool:
        """Say whether shards share a worker while another, new or restarted, has fewer."""
        if len(set(self.homes)) == len(self.homes):
            return False
        return not set(self._running(1)) <= set(self.homes)

    def turns(self) -> list[int]:
        """Count, for each shard, the shards that one thread of its worker must run in turn."""
        homes = Counter(self.homes)
        return [math.ceil(homes[home] / self.n_threads.get(str(home), 1)) for home in self.homes]

    def settle(self) -> None:
        """Build every shard that has no worker, and move those that crowd one."""
        earlier = self.homes
        homes = spread(earlier, workers := self._running(len(set(earlier) - {None}) or 1))
        moving = [shard for shard, home in enumerate(homes) if home != earlier[shard]]
        self.homes = [None if shard in moving else home for shard, home in enumerate(homes)]
        self.sent = None
        tasks: list[Any] = [(earlier[k], drop, k) for k in moving if earlier[k] in workers]
        self._run(tasks + [(homes[k], build, k, self.makers[k]) for k in moving])
        self.homes, self.n_threads = list(homes), self.client.nthreads()

    def ask(self, weights: Weights, task: str, orders: Sequence[Order] = ()) -> list[Report]:
        """Run a task on every shard at these weights, with its own arguments if it takes any."""
        sent, self.sent, self.n_tasks = self.sent, None, self.n_tasks + 1
        change = Change.of(weights.values if sent is None else weights.values - sent.values)
        message = self.n_tasks, change, sent is None, task
        tasks = [
            (home, perform, shard, *message, *(orders[shard] if orders else ()))
            for shard, home in enumerate(self.homes)
        ]
        reports = self._run(tasks)
        if None in reports:  # a worker came back at its old address, without its memory
            self.homes = [report and home for report, home in zip(reports, self.homes, strict=True)]
            raise LostWorkerError
        self.sent = sent or Weights.zeros(len(weights.values))
        change.add_to(self.sent.values)
        moved = [change] * len(reports) + [one for report in reports for one in report.changes]
        self.n_bytes += sum(one.indices.nbytes + one.values.nbytes for one in moved)
        self.seconds += max(report.seconds for report in reports)
        return reports

    def close(self) -> None:
        tidy(lambda: self.client.run(forget, self.job, on_error="ignore"))

    def _running(self, expected: int) -> list[str]:
        return running_workers(self.client, expected, self.time_left)

    def _submit(self, home: Any, function: Any, shard: int, *arguments: Any) -> Any:
        call = functools.partial(function, (self.job, shard), *arguments)
        return _submit(self.client, call, home)

    def _run(self, tasks: Sequence[Order]) -> list[Any]:
        """Run tasks that each begin with their worker, their function and their shard."""
        futures, homes = [self._submit(*task) for task in tasks], [task[0] for task in tasks]
        try:
            return gather(self.client, futures, homes, self.time_left, self.while_waiting)
        except import_distributed().KilledWorker:
            raise LostWorkerError from None

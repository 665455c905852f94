"""Place shards on Dask workers, run tasks on them, and rebuild those that are lost."""

import functools
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from margrave._core.pulse import stop_if_due
from margrave._core.weights import Weights
from margrave.solvers.cluster.shard import (
    Change,
    Report,
    Shard,
    Task,
    build,
    forget,
    hand_over,
    perform,
)
from margrave.solvers.cluster.waiting import LostWorkerError, gather, running_workers, tidy

Seat = tuple[str, int]  # a worker's address, and one of its threads
Home = TypeVar("Home", bound=Hashable)

_MOST_TRIES = 10  # of one task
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


def spread(homes: Sequence[Home | None], workers: Sequence[Home]) -> list[Home]:
    """Give each shard a worker, so that loads differ by at most one and few shards move."""
    share, n_extra = divmod(len(homes), len(workers))
    fullest = sorted(workers, key=Counter(homes).__getitem__, reverse=True)
    room = Counter({worker: share + (k < n_extra) for k, worker in enumerate(fullest)})
    staying = {}
    for shard, home in enumerate(homes):
        if home and room[home]:
            staying[shard], room[home] = home, room[home] - 1
    # In turn, as neighbouring shards tend to be alike, and a group should be a fair sample.
    free = (worker for k in range(share + 1) for worker in fullest if room[worker] > k)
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
        self.homes: list[Seat | None] = [None] * len(makers)
        self.is_settled = self.has_answered = False
        self.after_settling: Callable[[int], None] = lambda n_groups: None
        self.n_tasks = self.n_bytes = 0
        self.seconds = 0.0  # that the slowest group of each task took
        self.time_left = max_time  # which bounds any wait for a worker

    def ask(
        self, weights: Weights, task: Task, arguments: Callable[[], Sequence[Any]] = tuple
    ) -> list[Report]:
        """Run a task on every group at these weights, until none is lost on the way.

        Its arguments are worked out for each try, as they depend on the time and on the groups.
        """
        for _ in range(_MOST_TRIES):
            self._while_waiting()
            try:
                if not self.is_settled or self._can_spread():
                    self.is_settled = False
                    self._settle()
                    self.after_settling(len(set(self.homes)))
                    self.is_settled = True
                reports, self.has_answered = self.ask_once(weights, task, *arguments()), True
                return reports
            except LostWorkerError:
                self.is_settled = False
        raise ChildProcessError(WORKERS_DIE)

    def ask_once(self, weights: Weights, task: Task, *arguments: Any) -> list[Report]:
        sent, self.sent, self.n_tasks = self.sent, None, self.n_tasks + 1
        change = Change.of(weights.values if sent is None else weights.values - sent.values)
        groups: dict[Any, list[int]] = {}
        for shard, seat in enumerate(self.homes):
            groups.setdefault(seat, []).append(shard)
        message = self.n_tasks, change, sent is None, task, *arguments
        answers = self._run(
            [(home, perform, thread, own, *message) for (home, thread), own in groups.items()]
        )
        if None in answers:  # a worker came back at its old address, without its memory
            lost = {seat for seat, answer in zip(groups, answers, strict=True) if not answer}
            self.homes = [None if seat in lost else seat for seat in self.homes]
            raise LostWorkerError
        self.sent = sent or Weights.zeros(len(weights.values))
        change.add_to(self.sent.values)
        reports = [report for own, _ in answers for report in own]
        moved = [change] * len(answers) + [one for report in reports for one in report.changes]
        self.n_bytes += sum(one.indices.nbytes + one.values.nbytes for one in moved)
        self.seconds += max(seconds for _, seconds in answers)
        return reports

    def details(self) -> dict[str, Any]:
        """Return what the tasks since the last call took."""
        details = {"bytes": self.n_bytes, "worker_seconds": self.seconds}
        self.n_bytes, self.seconds = 0, 0.0
        return details

    def close(self) -> None:
        tidy(lambda: self.client.run(forget, self.job, on_error="ignore"))

    def _can_spread(self) -> bool:
        """Say whether shards share a worker while another, new or restarted, has none."""
        used = {seat[0] for seat in self.homes if seat}
        return len(used) < len(self.homes) and not set(self._running(1)) <= used

    def _settle(self) -> None:
        """Build every shard that has no worker, and move those that crowd one."""
        earlier = self.homes
        workers = self._running(len({seat[0] for seat in earlier if seat}) or 1)
        n_threads = self.client.nthreads()
        seats = [(home, k) for home in workers for k in range(n_threads.get(home, 1))]
        seats = sorted(seats, key=lambda seat: seat[1])[: len(earlier)]  # workers before threads
        homes, self.sent = spread(earlier, seats), None
        moving = {k: old for k, old in enumerate(earlier) if not old or old[0] != homes[k][0]}
        self.homes = [None if k in moving else seat for k, seat in enumerate(homes)]
        leaving = {k: old[0] for k, old in moving.items() if old and old[0] in workers}
        handed = self._run([(home, hand_over, k) for k, home in leaving.items()])
        kept = dict(zip(leaving, handed, strict=True))
        self._run([(homes[k][0], build, k, self.makers[k], kept.get(k)) for k in moving])
        self.homes = list(homes)

    def _while_waiting(self) -> None:
        """Before an answer there are no weights to fall back on, and workers may be compiling."""
        if self.has_answered:
            stop_if_due()

    def _running(self, expected: int) -> list[str]:
        return running_workers(self.client, expected, self.time_left)

    def _submit(self, home: str, function: Any, *arguments: Any) -> Any:
        return _submit(self.client, functools.partial(function, self.job, *arguments), home)

    def _run(self, tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run tasks that each begin with their worker and their function."""
        futures, homes = [self._submit(*task) for task in tasks], [task[0] for task in tasks]
        try:
            return gather(self.client, futures, homes, self.time_left, self._while_waiting)
        except import_distributed().KilledWorker:
            raise LostWorkerError from None

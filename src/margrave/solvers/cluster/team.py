"""Place shards on Dask workers, run tasks on them, and rebuild those that are lost."""

import contextlib
import functools
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from margrave._core.weights import Weights
from margrave.solvers.cluster.shard import Change, Report, Shard, build, forget, perform

Order = tuple[Any, ...]

_POLL_SECONDS = 0.5
_WAIT_FOR_WORKERS = 300  # seconds
_MOST_LOSSES = 10  # in a row, without a task that all shards finished


class LostShardError(Exception):
    pass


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
    client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)


def run_anywhere(client: Any, calls: Sequence[Callable[[], Any]]) -> list[Any]:
    """Run tasks that keep no state, so that Dask itself can repeat those of a dead worker."""
    check_client(client)
    futures = [_submit(client, call) for call in calls]
    try:
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


def _submit(client: Any, call: Callable[[], Any], home: str | None = None) -> Any:
    """Take a call with its arguments bound, so that Dask does not search them for its own tasks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # nothing here is sent in vain
        return client.submit(call, workers=home and [home], pure=False)


class Team:
    """It sends workers only what has changed in the weights since their last task."""

    def __init__(self, client: Any, makers: Sequence[Callable[[], Shard]]) -> None:
        self.client, self.makers, self.job = client, makers, uuid.uuid4().hex
        self.sent: Weights | None = None  # what the workers have; None if they may differ
        self.homes: list[str | None] = [None] * len(makers)
        self.n_tasks = self.n_losses = self.n_bytes = 0
        self.seconds = 0.0  # that the slowest shard of each task took

    def settle(self) -> None:
        """Build every shard that has no living worker."""
        self.client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
        workers = sorted(self.client.nthreads())
        homeless = [shard for shard, home in enumerate(self.homes) if home not in workers]
        homes, futures = list(self.homes), []
        for shard in homeless:
            loads = Counter(homes)
            homes[shard] = min(workers, key=loads.__getitem__)
            futures.append(self._submit(homes[shard], build, shard, self.makers[shard]))
        self._collect(futures, [homes[shard] for shard in homeless])
        self.homes = homes

    def ask(self, weights: Weights, task: str, orders: Sequence[Order] = ()) -> list[Report]:
        """Run a task on every shard at these weights, with its own arguments if it takes any."""
        sent, self.sent, self.n_tasks = self.sent, None, self.n_tasks + 1
        change = Change.of(weights.values if sent is None else weights.values - sent.values)
        message = self.n_tasks, change, sent is None, task
        futures = [
            self._submit(home, perform, shard, *message, *(orders[shard] if orders else ()))
            for shard, home in enumerate(self.homes)
        ]
        reports = self._collect(futures, self.homes)
        if None in reports:  # a worker came back at its old address, without its memory
            self.homes = [report and home for report, home in zip(reports, self.homes, strict=True)]
            raise self._loss()
        self.sent, self.n_losses = sent or Weights.zeros(len(weights.values)), 0
        change.add_to(self.sent.values)
        moved = [change] * len(reports) + [one for report in reports for one in report.changes]
        self.n_bytes += sum(one.indices.nbytes + one.values.nbytes for one in moved)
        self.seconds += max(report.seconds for report in reports)
        return reports

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the cluster may be gone, with the shards
            self.client.run(forget, self.job, on_error="ignore")

    def _submit(self, home: Any, function: Any, shard: int, *arguments: Any) -> Any:
        call = functools.partial(function, (self.job, shard), *arguments)
        return _submit(self.client, call, home)

    def _collect(self, futures: list[Any], homes: Sequence[str | None]) -> list[Any]:
        """Wait for tasks that are tied to their workers, and would wait for ever on a dead one."""
        try:
            with ThreadPoolExecutor(1, "margrave") as pool:
                # A worker may also die between ending a task and handing over its result.
                gathering = pool.submit(self.client.gather, futures)
                try:
                    while not wait([gathering], _POLL_SECONDS).done:
                        if not set(homes) <= set(self.client.nthreads()):
                            raise self._loss()
                finally:
                    if not gathering.done() or gathering.exception():
                        self.client.cancel(futures)
                return list(gathering.result())
        except import_distributed().KilledWorker:
            raise self._loss() from None

    def _loss(self) -> Exception:
        self.n_losses += 1
        if self.n_losses > _MOST_LOSSES:
            return RuntimeError("workers keep dying; a shard may be too large for their memory")
        return LostShardError()

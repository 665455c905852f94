"""Wait for a cluster's workers and tasks, never for ever and never deaf to Ctrl-C.

Dask itself waits without end for a worker that has died, or that it has paused for lack of memory.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Any

from margrave._core.threads import in_background

Workers = dict[str, dict[str, Any]]  # what the scheduler knows of each, by address

# In seconds.
_POLL = 0.25
_FOR_A_FIRST_WORKER = 300.0  # a batch system may keep it in a queue
_FOR_A_RESTART = 5.0
_FOR_MEMORY = 10.0  # to be freed or spilled
_AT_LEAST = 2.0  # even when time is up
_TO_TIDY = 0.5

_GONE = "the cluster was closed, or its scheduler was lost"


class LostWorkerError(Exception):
    pass


def running_workers(client: Any, expected: int = 1, time_left: float = math.inf) -> list[str]:
    """Return the workers that take tasks, after a short wait if they are fewer than expected."""
    began = time.monotonic()
    while True:
        workers = _workers(client)
        running = sorted(one for one, facts in workers.items() if facts["status"] == "running")
        is_paused = any(map(_is_stalled, workers.values()))
        usual = _FOR_A_RESTART if running else _FOR_MEMORY if is_paused else _FOR_A_FIRST_WORKER
        if len(running) >= expected or _is_over(began, usual, time_left):
            break
        time.sleep(_POLL)
    if running:
        return running
    if is_paused:
        raise _memory_error(workers, next(one for one in workers if _is_stalled(workers[one])))
    raise TimeoutError(f"the cluster has had no worker for {time.monotonic() - began:.0f} s")


def gather(
    client: Any,
    futures: list[Any],
    homes: Sequence[str] = (),
    time_left: float = math.inf,
    while_waiting: Callable[[], None] = lambda: None,
) -> list[Any]:
    """Return the results of tasks, each tied to a worker if there are ``homes``."""
    # The watch lasts through the transfer: a worker may die before it hands over its result.
    gathering, began = in_background(lambda: client.gather(futures)), time.monotonic()
    stalls: dict[str, float] = {}  # since when
    try:
        while not wait([gathering], _POLL).done:
            while_waiting()
            workers, now = _workers(client), time.monotonic()
            left = time_left - (now - began)
            if not set(homes) <= set(workers):
                raise LostWorkerError
            if homes:
                needed = {home for home, f in zip(homes, futures, strict=True) if not f.done()}
            else:
                running_workers(client, time_left=left)
                keys = {future.key for future in futures}
                needed = {one for one, own in client.processing().items() if keys & set(own)}
            stalls = {
                x: stalls.get(x, now) for x in needed & set(workers) if _is_stalled(workers[x])
            }
            for worker, since in stalls.items():
                if _is_over(since, _FOR_MEMORY, left + now - since):
                    raise _memory_error(workers, worker)
        if gathering.exception() and any(future.cancelled() for future in futures):
            raise ConnectionError(_GONE)
        return list(gathering.result())
    finally:
        if not gathering.done() or gathering.exception():
            tidy(lambda: client.cancel(futures))


def tidy(call: Callable[[], object]) -> None:
    """Ask the cluster to free something. It may be busy or gone, so wait only a moment."""
    wait([in_background(call)], _TO_TIDY)


def _workers(client: Any) -> Workers:
    if client.status != "running":  # it would answer from memory
        raise ConnectionError(_GONE)
    return dict(client.scheduler_info(n_workers=-1).get("workers", {}))


def _is_over(began: float, usual: float, time_left: float) -> bool:
    return time.monotonic() - began >= min(usual, max(time_left, _AT_LEAST))


def _is_stalled(facts: dict[str, Any]) -> bool:
    """A paused worker ends the tasks that it has begun, which may free memory, but begins none."""
    return facts["status"] == "paused" and not facts["metrics"]["task_counts"].get("executing")


def _memory_error(workers: Workers, address: str) -> MemoryError:
    used, limit = workers[address]["metrics"]["memory"], workers[address]["memory_limit"] or 0
    return MemoryError(
        f"Dask has paused worker {address} for memory: it uses {used / 1e6:,.0f} MB, near its "
        f"memory_limit of {limit / 1e6:,.0f} MB. Raise that limit, or use more workers and shards"
    )

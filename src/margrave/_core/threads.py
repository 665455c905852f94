"""Run kernels in stretches short enough for Ctrl-C, on one thread or several."""

import contextlib
import contextvars
import itertools
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from margrave._core.cores import count_cores
from margrave._core.pulse import may_stop, stop_if_due, stopping_when
from margrave._jit.decorators import working_time

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

STRETCH_SECONDS = 0.1
_FIRST_STRETCH = 16
_MOST_THREADS = 2**16  # a crew starts one only when all its others are busy
_crew: "contextvars.ContextVar[list[ThreadPoolExecutor]]" = contextvars.ContextVar("crew")


def count_threads(n_jobs: Any) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is 1, and -1 is every core."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    if int(n_jobs) > 0:
        return int(n_jobs)
    return max(1, count_cores() + 1 + int(n_jobs))


def stretches(first: int, last: int, quick: int = 0) -> Iterator[tuple[int, int]]:
    """Cut a range into pieces that each take the caller's loop about a tenth of a second.

    The caller may know that so many items are ``quick``.
    """
    size = 1 if may_stop() else max(quick, _FIRST_STRETCH)
    while first < last:
        stop_if_due()
        began, end = working_time(), min(first + size, last)
        yield first, end
        seconds = max(working_time() - began, 1e-9)
        first, size = end, max(1, min(16 * size, int(size * STRETCH_SECONDS / seconds)))


@contextlib.contextmanager
def keeping_threads() -> Iterator["list[ThreadPoolExecutor]"]:
    """Let the threads that start within this block, or within an outer one, last to its end."""
    if (crew := _crew.get(None)) is not None:
        yield crew
        return
    token = _crew.set(crew := [])
    try:
        yield crew
    finally:
        _crew.reset(token)
        for pool in crew:
            pool.shutdown()


def run_threads(task: Callable[[int], None], n_threads: int) -> None:
    """Call ``task(thread)`` on each thread, the caller's being number 0.

    An error or Ctrl-C ends the other tasks at their next beat or stretch, and reaches the caller.
    """
    if n_threads == 1:
        return task(0)
    from concurrent.futures import ThreadPoolExecutor, wait  # slow, as it imports logging

    stop, others = threading.Event(), list["Future[None]"]()

    def guarded(thread: int) -> None:
        try:
            with stopping_when(stop.is_set):
                task(thread)
        except BaseException:
            stop.set()
            raise

    with keeping_threads() as crew:
        crew[:] = crew or [ThreadPoolExecutor(_MOST_THREADS, "margrave")]
        try:
            for thread in range(1, n_threads):
                others.append(crew[0].submit(contextvars.copy_context().run, guarded, thread))
            guarded(0)
            for other in others:
                other.result()
        finally:
            stop.set()
            wait(others)


def share_range(task: Callable[[int, int, int], None], size: int, n_threads: int) -> None:
    """Call ``task(thread, first, last)`` on stretches of ``range(size)``, a shard a thread."""
    n_threads = max(1, min(n_threads, size))
    if n_threads == 1 and 0 < size <= _FIRST_STRETCH and not may_stop():  # the same, sooner
        return task(0, 0, size)

    def run_shard(thread: int) -> None:
        for first, last in stretches(size * thread // n_threads, size * (thread + 1) // n_threads):
            task(thread, first, last)

    run_threads(run_shard, n_threads)


def pipeline(calls: Iterator[Callable[[], None]]) -> None:
    """Run each call, which frees the GIL, while another thread holds it to prepare the next.

    The calls get this thread, as no other could start while one is being prepared.
    """

    def step(thread: int) -> None:
        if thread:
            ready.extend(itertools.islice(calls, 1))
        else:
            ready[0]()

    with keeping_threads():
        ready = list(itertools.islice(calls, 1))
        while ready:
            run_threads(step, 2)
            del ready[0]


def share_items(
    task: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> list[Result]:
    """Return a task's result for each item, which the next free thread takes."""
    numbered, lock, results = enumerate(items), threading.Lock(), dict[int, Result]()

    def take() -> tuple[int, Item] | None:
        with lock:
            return next(numbered, None)

    def run(thread: int) -> None:
        for k, item in iter(take, None):
            results[k] = task(item)
            stop_if_due()

    run_threads(run, n_threads)
    return [results[k] for k in sorted(results)]


def in_background(call: Callable[[], Any]) -> "Future[Any]":
    """Unlike an executor's, this thread holds up neither Ctrl-C nor the interpreter's exit."""
    from concurrent.futures import Future

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    future: Future[Any] = Future()
    threading.Thread(target=run, name="margrave-background", daemon=True).start()
    return future

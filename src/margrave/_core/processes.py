"""Share a pass at fixed weights among threads, or among processes if it needs the GIL.

Processes are slow to start. So work begins on threads. If it proves to be long, it goes on there
while they start, and moves once they are ready.
"""

import contextlib
import functools
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from margrave._core.pulse import stop_if_due, stopping_when
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.decorators import working_time

_LEAST_SECONDS = 1.0  # of work, done and to come, that repays workers
_TRIP_SECONDS, _BYTES_A_SECOND = 0.01, 1e8  # what each pass must repay
_IDLE_SECONDS = 300  # for which workers wait for more
_POLL_SECONDS = 0.1
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers:
    """Runs passes over one subject, which has ``needs_gil()`` and must not change between them."""

    def __init__(self, job: Callable[[Any, Weights, Int64s], Any], n_expected: int = 0) -> None:
        """``job(subject, weights, examples)`` is what a process runs.

        So many examples are expected in all, even if they come in short rounds.
        """
        self.n_expected = n_expected
        self.job, self.has_failed, self.lock = job, False, threading.Lock()
        self.seconds, self.n_done = 0.0, 0  # on threads
        self.folder = ""  # which holds the job, once workers are wanted
        self.starting: list[Any] = []  # futures, which are done when the workers are ready

    def share(
        self,
        task: Callable[[int, Int64s], None],
        subject: Any,
        weights: Weights,
        examples: Int64s,
        n_jobs: int,
    ) -> list[tuple[Int64s, Any]]:
        """Call ``task(thread, some)`` here, and return the other examples with the job's result."""
        left: dict[int, Int64s] = {}
        is_starting = not all(future.done() for future in self.starting)
        n_threads = 1 if is_starting else n_jobs  # the other cores are busy with that
        trip = _TRIP_SECONDS + n_jobs * weights.values.nbytes / _BYTES_A_SECOND

        def can_move() -> bool:
            is_long = n_jobs > 1 and subject.needs_gil() and self._is_long(len(examples), trip)
            return is_long and self._are_ready(subject, n_jobs)

        def run_or_leave(thread: int, first: int, last: int) -> None:
            if can_move():
                left[first] = examples[first:last]
                return
            began = working_time()
            task(thread, examples[first:last])
            self.seconds += (working_time() - began) / n_threads
            self.n_done += last - first

        if can_move():
            left[0] = examples
        else:
            share_range(run_or_leave, len(examples), n_threads)
        if not left:
            return []
        rest = np.concatenate([left[first] for first in sorted(left)])
        try:
            return self._send(weights, rest, n_jobs)
        except Exception:  # a worker can fail in any way, and the job's own error will recur here
            self.has_failed = True
        return self.share(task, subject, weights, rest, n_jobs)

    def _is_long(self, n_examples: int, trip: float) -> bool:
        each = self.seconds / max(self.n_done, 1)
        n_all = max(self.n_done + n_examples, self.n_expected)
        return not self.has_failed and n_examples * each >= trip and n_all * each >= _LEAST_SECONDS

    def _are_ready(self, subject: Any, n_jobs: int) -> bool:
        with self.lock:
            try:
                if not self.starting:
                    self.starting = _submit([(_prepare, self._write(subject))] * n_jobs, n_jobs)
            except Exception:  # pickling can fail in any way
                self.has_failed = True
        return not self.has_failed and all(future.done() for future in self.starting)

    def _write(self, subject: Any) -> str:
        """Put the job in a file, so that each worker reads it once for all passes."""
        import shutil
        import tempfile

        import cloudpickle

        self.folder = tempfile.mkdtemp(prefix="margrave-")
        self.remove_folder = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        with open(os.path.join(self.folder, "job"), "wb") as file:
            cloudpickle.dump((self.job, subject), file)
        return self.folder

    def _send(self, weights: Weights, examples: Int64s, n_jobs: int) -> list[Any]:
        from concurrent.futures import wait

        shards = [examples[k::n_jobs].copy() for k in range(min(n_jobs, len(examples)))]
        try:
            calls = [(_run, self.folder, weights.values, some) for some in shards]
            futures = _submit(calls, n_jobs)
            while wait(futures, _POLL_SECONDS).not_done:
                stop_if_due()
            return [(some, own.result()) for some, own in zip(shards, futures, strict=True)]
        except BaseException:
            self.remove_folder()  # which tells the workers to stop
            self.starting = []
            raise


def _submit(calls: Sequence[tuple[Any, ...]], n_jobs: int) -> list[Any]:
    """joblib is built on loky too, but looks for results only every 10 ms."""
    import loky

    pool = loky.get_reusable_executor(n_jobs, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    _end_at_exit(pool)
    return [pool.submit(*call) for call in calls]


@functools.lru_cache(maxsize=1)
def _end_at_exit(pool: Any) -> None:
    """Or a process that is itself a worker, as in a grid search, would wait for the idle ones."""
    from multiprocessing.util import Finalize

    Finalize(pool, pool.shutdown, kwargs={"kill_workers": True}, exitpriority=100)


@functools.lru_cache(maxsize=2)  # training and development data take turns
def _load(folder: str) -> Any:
    with open(os.path.join(folder, "job"), "rb") as file:
        return pickle.load(file)


def _prepare(folder: str) -> None:
    with contextlib.suppress(OSError):  # the work may be over
        _load(folder)


def _run(folder: str, values: Any, examples: Int64s) -> Any:
    with stopping_when(lambda: not os.path.exists(folder)):
        stop_if_due()
        job, subject = _load(folder)
        return job(subject, Weights.of(values), examples)

"""Share a pass at fixed weights among threads, or among processes if it needs the GIL.

Processes are slow to start, so a pass begins on threads, and moves once it has proved to be long.
"""

import functools
import math
import os
import pickle
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.pulse import may_stop, stop_if_due, stopping_when
from margrave._core.threads import in_background, share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.decorators import working_time

_COLD_SECONDS, _WARM_SECONDS = 5.0, 0.3  # the work that repays new workers, and waiting ones
_IDLE_SECONDS = 300  # for which joblib lets its workers wait
_TRIP_SECONDS, _BYTES_A_SECOND = 0.03, 1e8  # what each pass must repay
_POLL_SECONDS = 0.1
_last_used = -math.inf


class Workers:
    """Runs passes over one subject, which has ``needs_gil()`` and must not change between them."""

    def __init__(self, job: Callable[[Any, Weights, Int64s], Any]) -> None:
        """``job(subject, weights, examples)`` is what a process runs."""
        self.job, self.has_failed = job, False
        self.seconds, self.n_done = 0.0, 0  # on threads
        self.folder: Any = None  # a TemporaryDirectory, once work is sent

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
        trip = _TRIP_SECONDS + n_jobs * weights.values.nbytes / _BYTES_A_SECOND

        def run_or_leave(thread: int, first: int, last: int) -> None:
            if n_jobs > 1 and subject.needs_gil() and self._is_worthwhile(len(examples), trip):
                left[first] = examples[first:last]
                return
            began = working_time()
            task(thread, examples[first:last])
            self.seconds += (working_time() - began) / n_jobs
            self.n_done += last - first

        share_range(run_or_leave, len(examples), n_jobs)
        if not left:
            return []
        rest = np.concatenate([left[first] for first in sorted(left)])
        try:
            return self._send(subject, weights, rest, n_jobs)
        except Exception:  # pickling can fail in any way, and the job's own error will recur here
            self.has_failed = True
        return self.share(task, subject, weights, rest, n_jobs)

    def _is_worthwhile(self, n_examples: int, trip: float) -> bool:
        seconds = n_examples * self.seconds / max(self.n_done, 1)
        start = _WARM_SECONDS if time.monotonic() < _last_used + _IDLE_SECONDS else _COLD_SECONDS
        return not self.has_failed and seconds >= trip and self.seconds + seconds >= start

    def _send(self, subject: Any, weights: Weights, examples: Int64s, n_jobs: int) -> list[Any]:
        import tempfile

        import joblib

        global _last_used
        if self.folder is None:  # a file, so that each worker reads it once for all passes
            self.folder = tempfile.TemporaryDirectory(prefix="margrave-")
            by_value = joblib.wrap_non_picklable_objects([self.job, subject], keep_wrapper=False)
            with open(os.path.join(self.folder.name, "job"), "wb") as file:
                pickle.dump(by_value, file)
        shards = [examples[k::n_jobs].copy() for k in range(min(n_jobs, len(examples)))]
        calls = [joblib.delayed(_run)(self.folder.name, weights.values, some) for some in shards]
        parallel = joblib.Parallel(n_jobs, backend="loky", batch_size=1, max_nbytes=None)
        try:
            results = _stoppably(lambda: parallel(calls)) if may_stop() else parallel(calls)
        except BaseException:
            self.folder.cleanup()  # which tells the workers to stop
            self.folder = None
            raise
        _last_used = time.monotonic()
        return list(zip(shards, results, strict=True))


def _stoppably(call: Callable[[], Any]) -> Any:
    """Wait for a call that knows nothing of time limits, and leave it if one falls due."""
    from concurrent.futures import wait

    future = in_background(call)
    while not wait([future], _POLL_SECONDS).done:
        stop_if_due()
    return future.result()


@functools.lru_cache(maxsize=2)  # training and development data take turns
def _load(folder: str) -> Any:
    with open(os.path.join(folder, "job"), "rb") as file:
        return pickle.load(file)


def _run(folder: str, values: Any, examples: Int64s) -> Any:
    with stopping_when(lambda: not os.path.exists(folder)):
        stop_if_due()
        job, subject = _load(folder)
        return job(subject, Weights.of(values), examples)

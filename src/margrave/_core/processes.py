"""Share a pass at fixed weights among threads, or among processes if the GIL is in the way.

Only running an oracle shows whether it calls Python: rules reach HiGHS on some data and not on
other. So a pass starts on threads, and moves once it has proved to be both long and in Python.
"""

import functools
import math
import pickle
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

import joblib
import numpy as np

from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.decorators import working_time

Job = Callable[[Any, Weights, Int64s], Any]

_COLD_SECONDS, _WARM_SECONDS = 5.0, 0.3  # the work that repays new workers, and waiting ones
_IDLE_SECONDS = 300  # for which joblib lets its workers wait
_TRIP_SECONDS, _BYTES_A_SECOND = 0.03, 1e8  # what each pass must repay
_last_used = -math.inf


class Workers:
    """Runs passes over one subject, such as an oracle, which must not change between them."""

    def __init__(self, job: Job) -> None:
        """``job(subject, weights, examples)`` is what a process runs."""
        self.job = job
        self.seconds, self.n_done = 0.0, 0  # on the caller's thread
        self.is_in_python = self.has_failed = False
        self.path: Path | None = None  # of the pickled subject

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
            is_worthwhile = n_jobs > 1 and self._is_worthwhile(len(examples), trip)
            if is_worthwhile and self.is_in_python:
                left[first] = examples[first:last]
            elif thread:
                task(thread, examples[first:last])
            else:
                self._watch(task, examples[first:last], n_jobs, is_worthwhile)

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

    def _watch(self, task: Callable[..., None], some: Int64s, n_jobs: int, looks: bool) -> None:
        began = working_time()
        if looks and sys.getprofile() is None:
            self.is_in_python = _count_python_calls(task, 0, some) > len(some) + 1
        else:
            task(0, some)
        self.seconds += working_time() - began
        self.n_done += n_jobs * len(some)  # the other threads did about as many meanwhile

    def _send(self, subject: Any, weights: Weights, examples: Int64s, n_jobs: int) -> list[Any]:
        global _last_used
        if self.path is None:  # a file, so that each worker reads it once for all passes
            self.folder = tempfile.TemporaryDirectory(prefix="margrave-")
            self.path = Path(self.folder.name, uuid.uuid4().hex)
            by_value = joblib.wrap_non_picklable_objects([self.job, subject], keep_wrapper=False)
            self.path.write_bytes(pickle.dumps(by_value))
        shards = [examples[k::n_jobs] for k in range(min(n_jobs, len(examples)))]
        calls = (joblib.delayed(_run)(self.path, weights.values, shard) for shard in shards)
        results = joblib.Parallel(n_jobs, backend="loky", batch_size=1, max_nbytes=None)(calls)
        _last_used = time.monotonic()
        return list(zip(shards, results, strict=True))


def _count_python_calls(function: Callable[..., None], *arguments: Any) -> int:
    """Count calls of the package's Python code, but for the core's, which kernels need too."""
    n_calls = 0

    def count(frame: FrameType, event: str, _: Any) -> None:
        nonlocal n_calls
        if event == "call":
            module = frame.f_globals.get("__name__", "")
            n_calls += module.startswith("margrave.") and not module.startswith(__package__)

    sys.setprofile(count)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return n_calls


@functools.lru_cache(maxsize=2)  # training and development data take turns
def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _run(path: Path, values: Any, examples: Int64s) -> Any:
    job, subject = _load(path)
    return job(subject, Weights.of(values), examples)

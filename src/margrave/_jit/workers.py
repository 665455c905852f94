"""Compile kernels in other processes, while this one compiles others.

Numba holds the GIL, so threads would gain nothing. A worker reads kernels' names, and leaves their
code in the store. If it fails for any reason, this process finds no code, and compiles it itself.
"""

import atexit
import gc
import importlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from margrave._jit import signals, store
from margrave._jit.decorators import KERNELS, Kernel
from margrave._jit.target import host

# Through PYTHONPATH, the worker would run any sitecustomize.py beside the user's program.
_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Workers:
    """They take kernels from the front of a queue."""

    def __init__(self, kernels: Iterable[Kernel], n_workers: int) -> None:
        self._queue, self._lock = deque(kernels), threading.Lock()
        self._taken: dict[Kernel, threading.Event] = {}
        self._pid = os.getpid()
        # In an embedded or frozen Python, the executable is the user's own program.
        is_python = os.path.basename(sys.executable or "").startswith("python")
        if hasattr(sys, "frozen") or not is_python:
            return
        with suppress(OSError, RuntimeError):  # no thread starts while Python exits
            store.require_writable()
            for _ in range(min(n_workers, len(self._queue))):
                threading.Thread(target=self._feed_one, daemon=True).start()

    def while_waiting_for(self, kernel: Kernel) -> Iterator[Kernel]:
        """Take a kernel off the queue or, while a worker has it, yield others to compile."""
        if os.getpid() != self._pid:  # a fork has no threads, and so no workers
            return
        with self._lock:
            done = self._taken.get(kernel)
            if kernel in self._queue:
                self._queue.remove(kernel)
        while done and not done.is_set():
            with self._lock:
                other = self._queue.pop() if self._queue else None
            if other:
                yield other
            else:
                done.wait(0.1)
                signals.deliver()

    def _feed_one(self) -> None:
        command = [sys.executable, "-Pc", _SCRIPT, *[x for x in sys.path if isinstance(x, str)]]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with suppress(OSError), subprocess.Popen(command, **pipes) as worker:  # type: ignore[call-overload]
            atexit.register(worker.kill)
            while worker.stdout.readline():  # it is ready
                with self._lock:
                    if not self._queue:
                        worker.kill()  # closing its input is not enough, as a fork may hold a copy
                        return
                    kernel = self._queue.popleft()
                    done = self._taken[kernel] = threading.Event()
                try:
                    worker.stdin.write(f"{kernel.name}\n".encode())
                    worker.stdin.flush()
                    worker.stdout.peek(1)
                finally:
                    done.set()


def serve() -> None:
    from margrave._jit.compiler import compile_kernel

    gc.disable()
    print(flush=True)
    for name in map(str.strip, sys.stdin):
        importlib.import_module(name.partition(":")[0])
        binary = compile_kernel(next(k for k in KERNELS if k.name == name), host())
        store.write(binary.name, binary.to_bytes())
        print(flush=True)

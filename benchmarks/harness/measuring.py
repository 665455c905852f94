"""Time and memory, measured in the same way for every side of a comparison.

A trial is a function that prepares its own input, then does the work inside ``with meter:``.
"""

import ctypes
import gc
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

Figures = dict[str, float]


class Meter:
    """Records "seconds". A trial may add figures of its own."""

    def __init__(self) -> None:
        self.figures: Figures = {}

    def __enter__(self) -> None:
        gc.collect()
        self._began = time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.figures["seconds"] = time.perf_counter() - self._began


class _MemoryMeter(Meter):
    """Records "megabytes", the rise of resident memory at its peak. Needs Linux and glibc."""

    def __enter__(self) -> None:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse freed pages unseen
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        self._before = resident("VmRSS")

    def __exit__(self, *error: object) -> None:
        self.figures["megabytes"] = resident("VmHWM") - self._before


def resident(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


Trial = Callable[[Meter], object]


def timing(work: Callable[..., object], *arguments: Any) -> Trial:
    """Return the trial that is just one call."""

    def trial(meter: Meter) -> None:
        with meter:
            work(*arguments)

    return trial


def fit_once(model: Any, X: Any, y: Any) -> float:
    """Fit a model, after a small fit that loads its compiled code, and return the seconds."""
    model.fit(X[:20], y[:20])
    return _run(timing(model.fit, X, y), Meter())["seconds"]


def medians(*trials: Trial, runs: int = 3) -> list[Figures]:
    """Return each trial's median figures. Trials take turns, so that drift affects all alike."""
    rounds = [[_run(trial, Meter()) for trial in trials] for _ in range(runs)]
    return [
        {name: statistics.median(run[name] for run in results) for name in results[0]}
        for results in zip(*rounds, strict=True)
    ]


def added_megabytes(trial: Trial, warm_up: Callable[[], object]) -> float:
    """Return the peak that a trial's work adds to a fresh process. Both arguments must pickle."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), warm_up) as process:
        return process.submit(_run, trial, _MemoryMeter()).result()["megabytes"]


def in_fresh_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def _run(trial: Trial, meter: Meter) -> Figures:
    trial(meter)
    return meter.figures

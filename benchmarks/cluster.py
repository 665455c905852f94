"""The structured SVM on a local Dask cluster, on slices of CoNLL-2000 chunking."""

import contextlib
import functools
import math
import os
import signal
import statistics
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone

from benchmarks.harness.measuring import resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, TIMES, Table
from margrave import SequenceTagger, Templates
from margrave.datasets import load_chunking_template, load_conll2000
from margrave.solvers import DCD

BASE = 200  # sentences
TOL = 0.05
PEERS = ["distributed"]


@contextlib.contextmanager
def _cluster(n_workers: int) -> Iterator[Any]:
    """Start workers that have loaded their compiled code."""
    from distributed import Client, LocalCluster

    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=n_workers, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        _fit(2 * n_workers, client, tol=0.5)
        yield client


def _fit(n: int, client: Any = None, callbacks: Any = (), **options: Any) -> SequenceTagger:
    X, y = _corpus()
    tagger = SequenceTagger(Templates(load_chunking_template()), **{"tol": TOL} | options)
    return tagger.fit(X[:n], y[:n], client=client, callbacks=callbacks)


@functools.cache
def _corpus() -> Any:
    return load_conll2000("train")


def _kill_a_worker(client: Any, model: Any, entry: dict[str, Any]) -> None:
    if entry["pass"] == 5:
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


@section
def cluster_optimum() -> Table:
    best: Any = _fit(BASE, tol=1e-3)
    runs: dict[str, Any] = {"One machine": _fit(BASE)}
    for n in 2, 4:
        with _cluster(n) as client:
            runs[f"{n} workers"] = _fit(BASE, client)
            kill = functools.partial(_kill_a_worker, client)
            runs[f"{n} workers, one killed"] = _fit(BASE, client, kill)
    rows = []
    for name, run in runs.items():
        excess = 1 - best.objective_ / run.objective_
        figures = str(run.n_iter_), SECONDS.format(run.history_[-1]["seconds"])
        shares = map(PERCENT.format, (excess, run.duality_gap_))
        is_met = -best.duality_gap_ <= excess <= run.duality_gap_ <= TOL
        rows.append([name, *figures, *shares, "yes" if is_met else "**no**"])
    header = "Run", "Rounds", "Time", "Above the optimum", "Certified gap", "Within the gap"
    return Table(header, rows, PEERS)


@section
def cluster_scaling() -> Table:
    rows = []
    for n in BASE, 10 * BASE:
        with _cluster(2) as client:
            idle = max(client.run(resident, "VmRSS").values())
            run = _fit(n, client)
            peak = max(client.run(resident, "VmHWM").values())
        sent = statistics.median(entry["bytes"] for entry in run.history_) / 1e6
        sizes = map(MEGABYTES.format, (run.coef_.nbytes / 1e6, sent, idle, peak))
        rows.append([f"{n:,}", str(run.n_iter_), *sizes])
    header = "Sentences", "Rounds", "Weights", "Sent a round", "Idle worker", "Worker's peak"
    return Table(header, rows, PEERS)


def _ten_rounds(model: Any, entry: dict[str, Any]) -> bool:
    return bool(entry["pass"] == 10)


def _round(run: SequenceTagger) -> tuple[float, float]:
    """Return the workers' seconds and all other seconds in a round, after the set-up."""
    first, *later = run.history_
    working = statistics.mean(entry["worker_seconds"] for entry in later)
    return working, (later[-1]["seconds"] - first["seconds"]) / len(later) - working


@section
def cluster_projection() -> Table:
    n = 2 * BASE
    serial = _fit(n)
    with _cluster(2) as client:
        run, bare = _fit(n, client), _fit(n, client, _ten_rounds, solver=DCD(sweeps=0))
        X, y = _corpus()
        quarters = [functools.partial(tuple, (X[k:n:4], y[k:n:4])) for k in range(4)]
        four = clone(run).fit(quarters, client=client)
    working, talking = _round(run)
    inference = min(_round(bare)[0], working)
    growth = math.log2(four.n_iter_ / run.n_iter_)  # rounds ∝ workers ** growth
    rows = []
    for name, workers, scale in (
        ("2 workers, measured", 2, 1),
        ("16 cores, projected", 16, 1),
        ("16 cores, projected", 16, 1000),
        ("100 machines, projected", 100, 1),
        ("100 machines, projected", 100, 1000),
    ):
        share = 2 * scale / workers
        parts = inference * share, (working - inference) * share, talking * workers / 2
        rounds = run.n_iter_ * (workers / 2) ** growth
        speed = serial.history_[-1]["seconds"] * scale / (rounds * sum(parts))
        shares = (f"{part / sum(parts):.0%}" for part in parts)
        rows.append([name, f"{scale:,}×", *shares, f"{rounds:,.0f}", TIMES.format(speed)])
    header = "Cluster", "Work", "Inference", "Learning", "Communication", "Rounds", "Speed-up"
    return Table(header, rows, PEERS)

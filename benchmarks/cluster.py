"""Training on local Dask clusters: rounds, wall time, and data that outgrows a worker."""

import contextlib
import os
import signal
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import python_chain
from benchmarks.harness.measuring import resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, TIMES, Table
from margrave import (
    Classifier,
    EntityRelationExtractor,
    SequenceTagger,
    StructuredPredictor,
    Templates,
)
from margrave.datasets import load_chunking_template, load_conll04, load_conll2000

N_SHARDS, N_ROWS, WIDTH, N_CLASSES = 16, 25_000, 768, 4


@contextlib.contextmanager
def workers(n: int, **options: Any) -> Iterator[Any]:
    """Yield a client, or None for no workers."""
    from distributed import Client, LocalCluster  # slow to import, for other sections

    if not n:
        yield None
        return
    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local["security"] = True  # temporary credentials
    with (
        LocalCluster(n_workers=n, threads_per_worker=1, **local, **options) as own,
        Client(own) as client,
    ):
        yield client


def fit(model: Any, X: Any, y: Any, client: Any, n_shards: int = 0) -> Any:
    model.fit(X[:20], y[:20], client=client)  # loads the compiled code
    shards = [partial(tuple, (X[k::n_shards], y[k::n_shards])) for k in range(n_shards)]
    return model.fit(*([shards] if shards else (X, y)), client=client)


@section
def cluster() -> Table:
    (X, y), features, rows = load_conll2000("train"), Templates(load_chunking_template()), []
    for n_workers, n_shards in (0, 0), (1, 1), (2, 2), (2, 8), (4, 4), (8, 8):
        with workers(n_workers) as client:
            svm, crf = (
                fit(
                    SequenceTagger(features, C=0.1, solver=own),
                    X[:1000],
                    y[:1000],
                    client,
                    n_shards,
                )
                for own in ("dcd", "lbfgs")
            )
        sent = statistics.median(entry.get("bytes", 0) for entry in svm.history_) / 1e6
        figures = SECONDS.format(svm.history_[-1]["seconds"]), MEGABYTES.format(sent)
        rows.append([*map(str, (n_workers, n_shards, svm.n_iter_)), *figures, str(crf.n_iter_)])
    return Table(("Workers", "Shards", "Rounds", "Time", "Sent a round", "Steps of `lbfgs`"), rows)


@section
def cluster_speed() -> Table:
    jobs = {
        "Relations": (EntityRelationExtractor(propose_mentions=False), load_conll04("train")),
        "Chains in Python": (
            StructuredPredictor(python_chain.Chain(), C=0.01),
            python_chain.examples(3000),
        ),
    }
    found: dict[str, list[tuple[int, float]]] = {name: [] for name in jobs}
    for n_workers in 1, 2:
        with workers(n_workers) as client:
            for name, (model, data) in jobs.items():
                fit(model, *data, client)
                found[name].append((model.n_iter_, model.history_[-1]["seconds"]))
    rows = [
        [
            name,
            *(f"{n} rounds, {SECONDS.format(t)}" for n, t in own),
            TIMES.format(own[0][1] / own[1][1]),
        ]
        for name, own in found.items()
    ]
    return Table(("Task", "One worker", "Two workers", "Ratio"), rows)


def _rows(shard: int) -> tuple[Any, Any]:
    means = np.random.default_rng(0).normal(size=(N_CLASSES, WIDTH)).astype(np.float32) / 6
    rng = np.random.default_rng(1 + shard)
    X, y = rng.standard_normal((N_ROWS, WIDTH), np.float32), rng.integers(N_CLASSES, size=N_ROWS)
    return np.add(X, means[y], out=X), y


@section
def cluster_memory() -> Table:
    loaders, rows = [partial(_rows, k) for k in range(N_SHARDS)], []
    size = MEGABYTES.format(4 * N_SHARDS * N_ROWS * WIDTH / 1e6)
    for n_workers in 1, 6:
        with workers(n_workers, memory_limit="1GB") as client:

            def kill(model: Any, entry: dict[str, Any], client: Any = client) -> None:
                if entry["pass"] == 3:
                    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

            try:
                model = Classifier().fit(loaders, client=client, callbacks=kill)
            except (MemoryError, ChildProcessError) as error:
                rows.append([str(n_workers), size, f"`{type(error).__name__}`", "", ""])
                continue
            peak = MEGABYTES.format(max(client.run(resident, "VmHWM").values()))
            took = f"{model.n_iter_} rounds, {SECONDS.format(model.history_[-1]['seconds'])}"
            rows.append([str(n_workers), size, took, PERCENT.format(model.duality_gap_), peak])
    return Table(("Workers", "Data", "Result", "Certified gap", "Worker's peak"), rows)

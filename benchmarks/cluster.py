"""The structured SVM on a local Dask cluster, on a slice of CoNLL-2000 chunking."""

import statistics
from typing import Any

from benchmarks.harness.measuring import resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, Table
from margrave import SequenceTagger, Templates
from margrave.datasets import load_chunking_template, load_conll2000


@section
def cluster() -> Table:
    from distributed import Client, LocalCluster  # slow to import, for other sections

    local: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local["security"] = True  # temporary credentials
    rows = [["none", *_progress(_fit()), "", ""]]
    for n_workers in 2, 4:
        with (
            LocalCluster(n_workers=n_workers, threads_per_worker=1, **local) as workers,
            Client(workers) as client,
        ):
            tagger = _fit(client)
            peak = max(client.run(resident, "VmHWM").values())
        sent = statistics.median(entry["bytes"] for entry in tagger.history_) / 1e6
        rows.append([str(n_workers), *_progress(tagger), *map(MEGABYTES.format, (sent, peak))])
    header = "Workers", "Rounds", "Time", "Sent a round", "Worker's peak"
    return Table(header, rows)


def _fit(client: Any = None) -> SequenceTagger:
    X, y = load_conll2000("train")
    tagger = SequenceTagger(Templates(load_chunking_template()), C=0.1)
    tagger.fit(X[:20], y[:20], client=client)  # loads the compiled code
    return tagger.fit(X[:1000], y[:1000], client=client)


def _progress(tagger: SequenceTagger) -> tuple[str, str]:
    seconds = tagger.history_[-1]["seconds"]
    return str(tagger.n_iter_), SECONDS.format(seconds)

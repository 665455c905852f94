"""What bounds the tagger: the cost of one call, and the memory system under its scoring kernel."""

from functools import partial
from typing import Any

import numba
import numpy as np

from benchmarks.chunking import Job, fresh, warm_up
from benchmarks.crfsuite import PEER, chunking_attributes
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import TIMES, Table, comparison, cost
from margrave._core.contract import Workspace
from margrave._jit.simd import prefetch

_SHORT = 10  # tokens
_LINE = 16  # float32 weights in a cache line
_AHEAD = 64  # rows


@section
def tagger_latency() -> Table:
    warm_up()
    sentences = [tokens[:_SHORT] for tokens in fresh("test")[0] if len(tokens) >= _SHORT]
    lists, peer = list(map(chunking_attributes, sentences)), Job().fit_theirs(Meter())
    raw, ready = (Job(raw).fit_ours(Meter()) for raw in (True, False))

    def call(tag: Any, inputs: list[Any], meter: Meter) -> None:
        with meter:
            for one in inputs:
                tag(one)

    rows = []
    for measure, tagger, tag_theirs, inputs in [
        ("From raw columns", raw, lambda one: peer.tag(chunking_attributes(one)), sentences),
        ("From attribute lists", ready, peer.tag, lists),
    ]:
        trials = (
            partial(call, tagger.predict, [[one] for one in inputs]),
            partial(call, tag_theirs, inputs),
        )
        times = (1e6 * run["seconds"] / len(inputs) for run in medians(*trials, runs=7))
        rows.append(cost(measure, "{:.0f} µs", *times, floor=1))
    return comparison(PEER, rows)


@numba.njit
def _score_all(features: Any, weights: Any, work: Any, n_examples: int) -> None:
    for example in range(n_examples):
        work.upcoming = min(example + 1, n_examples - 1)
        features.score(example, weights, work)


@numba.njit
def _touch_all(attributes: Any, weights: Any, width: int) -> int:
    """Fetch the cache lines of each row, with no arithmetic on them but what keeps the loads."""
    total = 0
    for k in range(len(attributes) - _AHEAD):
        later, row = attributes[k + _AHEAD] * width, np.uint64(attributes[k] * width)
        prefetch(weights, later)
        prefetch(weights, later + min(_LINE, width - 1))
        prefetch(weights, later + width - 1)
        total ^= weights[row] ^ weights[row + np.uint64(width - 1)]
    return total


@section
def tagger_scoring() -> Table:
    tagger, (X, y) = Job().fit_ours(Meter()), fresh()
    features, weights = tagger._labelled(X, y, "")[0], tagger._weights
    attributes, width = features.tables[0].rows.indices, len(tagger.classes_)
    cached = features.tables[0].but(rows=features.tables[0].rows.but(indices=attributes % 256))
    in_cache = features.but(tables=(cached, *features.tables[1:]))

    def timed(kernel: Any, arguments: Any, meter: Meter) -> None:
        kernel(*arguments)  # compiles, and leaves in the cache what fits there
        with meter:
            kernel(*arguments)

    works = {
        "Scoring": (_score_all, (features, weights, Workspace(), len(X))),
        "Only fetching the same rows": (
            _touch_all,
            (attributes, weights.single.view(np.int32), width),
        ),
        "Scoring rows that are all in the cache": (
            _score_all,
            (in_cache, weights, Workspace(), len(X)),
        ),
    }
    runs = medians(*(partial(timed, *work) for work in works.values()), runs=9)
    seconds = [run["seconds"] for run in runs]
    rows = [
        [
            name,
            f"{1e3 * own:.1f} ms",
            f"{1e9 * own / len(attributes):.1f} ns",
            TIMES.format(seconds[0] / own),
        ]
        for name, own in zip(works, seconds, strict=True)
    ]
    return Table(("Work", "A pass", "A row", "Scoring over this"), rows)

"""Predict with features and a structure."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from margrave._core.arrays import Int32s
from margrave._core.contract import EXACT, Features, Structure, Workspace
from margrave._core.jit import kernel
from margrave._core.threads import share_range
from margrave._core.weights import Weights

_LARGEST_KEPT_WORKSPACE = 1 << 20  # parts
_idle = threading.local()


@contextmanager
def borrowed_workspace() -> Iterator[Workspace]:
    """Lend this thread's workspace: building one takes longer than tagging a sentence."""
    work = vars(_idle).pop("work", None) or Workspace()
    yield work
    if len(work.scores.data) <= _LARGEST_KEPT_WORKSPACE:
        _idle.work = work


def check_fit(n_weights: int, weights: Weights) -> None:
    if len(weights.values) != n_weights:
        raise RuntimeError("the model was refitted while it was predicting")


def predict_labels(
    features: Features,
    structure: Structure,
    weights: Weights,
    n_threads: int = 1,
    qualities: Int32s | None = None,
) -> Int32s:
    """Return the best labels of all examples' variables, and fill in each answer's quality."""
    check_fit(features.n_weights, weights)
    labels = np.empty(structure.starts[-1], np.int32)

    qualities = np.empty(len(structure.starts) - 1, np.int32) if qualities is None else qualities

    def predict(thread: int, first: int, last: int) -> None:
        with borrowed_workspace() as work:
            predict_range(features, structure, weights, first, last, work, labels, qualities)

    share_range(predict, len(structure.starts) - 1, n_threads)
    return labels


@kernel
def predict_range(
    features: Features,
    structure: Structure,
    weights: Weights,
    first: int,
    last: int,
    work: Workspace,
    labels: Int32s,
    qualities: Int32s,
) -> None:
    for example in range(first, last):
        work.upcoming = min(example + 1, last - 1)
        features.score(example, weights, work)
        work.quality = EXACT
        structure.decode(example, work)
        qualities[example] = work.quality
        start = structure.starts[example]
        for variable in range(work.labels.size):
            labels[start + variable] = work.labels.data[variable]

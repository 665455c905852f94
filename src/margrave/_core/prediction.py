"""Predict with a structure that may call Python, and so gain from worker processes."""

import numpy as np

from margrave._core.arrays import Int32s, Int64s
from margrave._core.contract import Features, Structure, Workspace
from margrave._core.inference import check_fit, predict_range
from margrave._core.processes import Workers
from margrave._core.weights import Weights


def share_prediction(
    features: Features,
    structure: Structure,
    weights: Weights,
    n_jobs: int,
    qualities: Int32s | None = None,
) -> Int32s:
    """Return what `predict_labels` does, from threads or from processes."""
    check_fit(features.n_weights, weights)
    packed, sizes = (features, structure), np.diff(structure.starts)
    labels = np.empty(sizes.sum(), np.int32)
    qualities = np.empty(len(sizes), np.int32) if qualities is None else qualities

    def predict(thread: int, some: Int64s) -> None:
        _predict_some(packed, weights, some, labels, qualities)

    examples = np.arange(len(sizes))
    for some, found in Workers(_predict_apart).share(predict, packed, weights, examples, n_jobs):
        np.copyto(labels, found[0], where=np.isin(examples, some).repeat(sizes))
        qualities[some] = found[1][some]
    return labels


def _predict_some(
    packed: tuple[Features, Structure],
    weights: Weights,
    examples: Int64s,
    labels: Int32s,
    qualities: Int32s,
) -> None:
    work = Workspace()
    for run in np.split(examples, np.flatnonzero(np.diff(examples) != 1) + 1):
        predict_range(*packed, weights, int(run[0]), int(run[-1]) + 1, work, labels, qualities)


def _predict_apart(
    packed: tuple[Features, Structure], weights: Weights, examples: Int64s
) -> tuple[Int32s, Int32s]:
    starts = packed[1].starts
    found = np.zeros(starts[-1], np.int32), np.zeros(len(starts) - 1, np.int32)
    _predict_some(packed, weights, examples, *found)
    return found

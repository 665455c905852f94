"""The estimators' calls of the predictor and of the layout of weights."""

from typing import Any

import numpy as np

from margrave._core.blocks import Block
from margrave._core.prediction import Packed, Predictor
from margrave._jit.arrays import offsets
from margrave.features import tables

PREDICTOR = Predictor()


def check_fit(n_weights: int, weights: Any) -> None:
    if len(weights.values) != n_weights:
        raise RuntimeError("the model was refitted while it was predicting")


def predict_labels(
    features: Any, structure: Any, weights: Any, n_threads: int = 1, qualities: Any = None
) -> Any:
    check_fit(features.n_weights, weights)
    labels, found = PREDICTOR.best(Packed(features, structure), weights, n_threads)
    if qualities is not None:
        qualities[: len(found)] = found
    return labels


share_prediction = predict_labels


def marginals(
    features: Any,
    structure: Any,
    weights: Any,
    sizes: Any,
    temperature: float = 1.0,
    n_threads: int = 1,
    examples: Any = None,
) -> Any:
    blocks = structure.blocks()
    chosen = np.arange(len(sizes)) if examples is None else examples
    rows, log_sums = PREDICTOR.marginals(
        Packed(features, structure), weights, list(blocks), temperature, n_threads, chosen
    )
    cut = [
        np.split(rows[name].ravel(), offsets(block.sizes(chosen))[1:-1])
        for name, block in blocks.items()
    ]
    found = [np.concatenate(some)[:size] for *some, size in zip(*cut, sizes, strict=False)]
    return np.concatenate([np.zeros(0), *found]), log_sums


class Layout:
    def __init__(self, *shapes: Any) -> None:
        self.inner = tables.Layout({str(k): shape for k, shape in enumerate(shapes)})
        self.shapes, self.size, self.offsets = shapes, self.inner.size, [0]

    def coefficients(self, weights: Any, table: int) -> Any:
        return self.inner.coefficients(weights, str(table))

    def intercept(self, weights: Any, table: int) -> Any:
        return self.inner.intercept(weights, str(table))

    def strongest(self, weights: Any, table: int, n: int) -> Any:
        return self.inner.strongest(weights, str(table), n)

    def carry(self, weights: Any, old: Any, columns: Any) -> Any:
        return self.inner.carry(weights, old.inner, {str(k): c for k, c in enumerate(columns)})

    def features(self, inputs: Any) -> Any:
        blocks = {
            str(k): Block((self.shapes[k].width,), given and given[1])
            for k, given in enumerate(inputs)
        }
        return self.inner.features(blocks, {str(k): x[0] for k, x in enumerate(inputs) if x})

"""A choice of one class: each class is a part."""

import numpy as np

from margrave._core.buffers import resize, resize_parts
from margrave._core.contract import Structure, Workspace
from margrave._core.jit import compiled
from margrave._core.marginals import softmax
from margrave._core.simd import span


class Choice(Structure):
    @classmethod
    def for_rows(cls, n_rows: int) -> "Choice":
        return cls(starts=np.arange(n_rows + 1))

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        scores, best = work.scores.data, 0
        for label in range(work.scores.size):
            if scores[label] > scores[best]:
                best = label
        resize(work.labels, 1)[0] = best
        self.encode(example, work)

    @compiled
    def decode_rescaled(self, example: int, threshold: float, work: Workspace) -> None:
        best, highest = 0, -np.inf
        for label in range(work.scores.size):
            value = work.costs.data[label] * (work.scores.data[label] - threshold)
            if value > highest:
                best, highest = label, value
        resize(work.labels, 1)[0] = best
        self.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        ids, amounts = resize_parts(work.output, 1)
        ids[0], amounts[0] = work.labels.data[0], 1.0

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        shares = span(resize(work.marginals, work.scores.size), 0, work.scores.size)
        for label in range(len(shares)):
            shares[label] = work.scores.data[label]
        return softmax(shares)

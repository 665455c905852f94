"""Independent choices of a class, usually one an example: each class of each choice is a part."""

import numpy as np

from margrave._core.blocks import LABELS, Block, Blocks
from margrave._core.contract import Structure, Workspace
from margrave._core.scores import first_best, softmax
from margrave._core.scratch import copy
from margrave._jit import compiled, resize, resize_parts
from margrave._jit.simd import span


class Choice(Structure):
    n_labels: int

    @classmethod
    def for_rows(cls, n_rows: int, n_labels: int) -> "Choice":
        return cls(starts=np.arange(n_rows + 1), n_labels=n_labels)

    def blocks(self) -> Blocks:
        return {LABELS: Block((self.n_labels,), self.starts)}

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        labels = resize(work.labels, self.starts[example + 1] - self.starts[example])
        for choice in range(work.labels.size):
            scores = span(work.scores.data, choice * self.n_labels, self.n_labels)
            labels[choice] = first_best(scores)
        self.encode(example, work)

    @compiled
    def decode_rescaled(self, example: int, threshold: float, work: Workspace) -> None:
        """Only for one choice an example."""
        best, highest = 0, -np.inf
        for label in range(work.scores.size):
            value = work.costs.data[label] * (work.scores.data[label] - threshold)
            if value > highest:
                best, highest = label, value
        resize(work.labels, 1)[0] = best
        self.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        ids, amounts = resize_parts(work.output, work.labels.size)
        for choice in range(work.labels.size):
            ids[choice], amounts[choice] = choice * self.n_labels + work.labels.data[choice], 1.0

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        shares, log_sum = resize(work.marginals, work.scores.size), 0.0
        copy(work.scores.data, shares, work.scores.size)
        for first in range(0, work.scores.size, self.n_labels):
            log_sum += softmax(span(shares, first, self.n_labels))
        return log_sum

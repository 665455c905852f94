"""Local learning: every part is a binary problem of its own."""

import math

from margrave._core.contract import Features, Oracle, Workspace, answer_with_truth
from margrave._core.weights import Vectors, Weights, add_each, dot_each
from margrave._jit import Ints, compiled, inline, resize, resize_parts
from margrave._jit.arrays import Int32s


class _OnePart(Features):
    """Example k × width + p is part p of the inner example k, which keeps its number."""

    inner: Features
    width: int

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        self.inner.expand(example // self.width, parts, vectors)


class OneVersusAll(Oracle):
    """Asks of each row's true class that its score be 1 or more, and of the others -1 or less.

    Its examples are rows × classes, but it holds nothing of that size.
    """

    width: int  # the number of classes
    truth: Int32s  # each row's class

    @classmethod
    def of(cls, features: Features, truth: Int32s, width: int) -> "OneVersusAll":
        parts = _OnePart(
            n_weights=features.n_weights,
            largest_value=features.largest_value,
            inner=features,
            width=width,
        )
        return cls(n_examples=len(truth) * width, features=parts, width=width, truth=truth)

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        work.loss, work.margin = 1.0, _margin(self, example, weights, work)
        if work.margin > loss_scale:
            answer_with_truth(work)

    @compiled
    def add_gradient(
        self,
        example: int,
        weights: Weights,
        scale: float,
        step: float,
        target: Weights,
        work: Workspace,
    ) -> float:
        margin = scale * _margin(self, example, weights, work)
        add_each(work.vectors, work.difference.amounts.data, -step / (1 + math.exp(margin)), target)
        return max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))


@inline
def _margin(oracle: OneVersusAll, example: int, weights: Weights, work: Workspace) -> float:
    """Return a part's score, signed by its truth; leave it in the difference and the vectors."""
    ids, amounts = resize_parts(work.difference, 1)
    row, part = divmod(example, oracle.width)
    ids[0], amounts[0] = part, 1.0 if oracle.truth[row] == part else -1.0
    oracle.features.expand(example, work.difference.ids, work.vectors)
    score = resize(work.scores, 1)
    dot_each(work.vectors, weights, score)
    return amounts[0] * score[0]  # type: ignore[no-any-return]

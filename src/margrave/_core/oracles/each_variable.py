"""Local learning: every variable is a multiclass problem of its own."""

import numpy as np

from margrave._core.contract import Features, Oracle, Workspace, answer_with_truth
from margrave._core.losses import VariableLoss
from margrave._core.scores import softmax
from margrave._core.scratch import Scratch, scratch_for
from margrave._core.weights import Vectors, Weights, add_each, dot_each
from margrave._jit import Ints, compiled, helper, kernel, resize, resize_parts
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.simd import span

_scratch = scratch_for(__name__, Scratch)


class _OfOwner(Features):
    inner: Features
    owners: Int64s

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        self.inner.expand(self.owners[example], parts, vectors)


class EachVariable(Oracle):
    """Its examples are the variables. Parts on edges never occur, so their weights stay 0."""

    owners: Int64s  # the example that each variable came from
    first_parts: Int64s
    groups: Int64s  # of variables of one kind
    loss: VariableLoss
    truth: Int32s

    @classmethod
    def of(
        cls,
        features: Features,
        loss: VariableLoss,
        first_parts: Int64s,
        groups: Int64s,
        truth: Int32s,
    ) -> "EachVariable":
        owners = np.arange(len(loss.starts) - 1).repeat(np.diff(loss.starts))
        return cls(
            n_examples=len(truth),
            features=_OfOwner(
                n_weights=features.n_weights,
                largest_value=features.largest_value,
                inner=features,
                owners=owners,
            ),
            owners=owners,
            first_parts=first_parts,
            groups=groups,
            loss=loss,
            truth=truth,
        )

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        size, truth = self.loss.sizes[example], self.truth[example]
        scores = resize(work.scores, size)
        _score(self, example, weights, work, scores)
        row = self.loss.matrices[example] + truth * self.loss.row_steps[example]
        costs, best = span(self.loss.costs, row, size), 0
        for label in range(size):
            if scores[label] + loss_scale * costs[label] > scores[best] + loss_scale * costs[best]:
                best = label
        ids, amounts = resize_parts(work.difference, 2)
        ids[0], ids[1] = self.first_parts[example] + truth, self.first_parts[example] + best
        amounts[0], amounts[1] = 1.0, -1.0
        work.loss, work.margin = costs[best], scores[truth] - scores[best]
        if best == truth:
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
        size, truth = self.loss.sizes[example], self.truth[example]
        shares = span(resize(work.scores, size), 0, size)
        _score(self, example, weights, work, shares)
        for label in range(size):
            shares[label] *= scale
        true_score = shares[truth]
        loss = softmax(shares) - true_score
        shares[truth] -= 1
        add_each(work.vectors, shares, step, target)
        return loss  # type: ignore[no-any-return]

    def scores_of(self, variables: Int64s, weights: Weights) -> Float64s:
        """Return the scores of variables of one size, as a matrix."""
        scores = np.empty((len(variables), self.loss.sizes[variables[0]]))
        _score_all(self, variables, weights, Workspace(), scores.ravel())
        return scores


@helper
def _score(
    oracle: EachVariable, variable: int, weights: Weights, work: Workspace, scores: Float64s
) -> None:
    parts = _scratch(work).ints
    ids = resize(parts, oracle.loss.sizes[variable])
    for label in range(parts.size):
        ids[label] = oracle.first_parts[variable] + label
    oracle.features.expand(variable, parts, work.vectors)
    dot_each(work.vectors, weights, scores)


@kernel
def _score_all(
    oracle: EachVariable, variables: Int64s, weights: Weights, work: Workspace, scores: Float64s
) -> None:
    size = len(scores) // len(variables)
    for k in range(len(variables)):
        _score(oracle, variables[k], weights, work, span(scores, k * size, size))

"""The oracle for examples in which some variables have no label."""

import math
from typing import Any

from margrave._core.contract import Loss, Structure, Workspace
from margrave._core.oracles.parts import PartsOracle, find_in_scores, log_loss
from margrave._core.scores import score_scaled
from margrave._core.weights import Weights
from margrave._jit.arrays import Int32s, Int64s
from margrave._jit.buffers import resize
from margrave._jit.decorators import compiled, helper, inline
from margrave._jit.simd import add_scaled, span

UNKNOWN = -1
_OVERRULING = 1e9  # finite, so that there is a completion even where known labels are illegal


class _LossOnKnown(Loss):
    inner: Loss
    known: Int32s
    starts: Int64s
    n_labels: int

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.inner.price(example, work)
        first, n_labels = self.starts[example], self.n_labels
        for variable in range(work.labels.size):
            if self.known[first + variable] == UNKNOWN:
                for part in range(variable * n_labels, (variable + 1) * n_labels):
                    work.costs.data[part] = 0.0


class _CompletedOracle(PartsOracle):
    known: Int32s

    def known_truth(self) -> Int32s:
        return self.known


class PartialOracle(_CompletedOracle):
    """Its truth is the best completion of the known labels, and likelihood sums over them all.

    An unknown variable costs nothing, whatever its label.
    """

    n_labels: int
    completer: Structure  # the structure without any rules, which known labels may break

    @classmethod
    def over(
        cls, oracle: PartsOracle, completer: Structure, known: Int32s, n_labels: int
    ) -> "PartialOracle":
        """Wrap an oracle whose leading parts are labels, and whose truth is some completion."""
        loss = _LossOnKnown(
            inner=oracle.loss, known=known, starts=completer.starts, n_labels=n_labels
        )
        fields: Any = oracle.fields() | {"loss": loss, "is_latent": True}
        return cls(**fields, known=known, n_labels=n_labels, completer=completer)

    def completed(self) -> PartsOracle:
        """Return an ordinary oracle, whose truth is each example's latest completion."""
        fields: Any = {name: getattr(self, name) for name in _CompletedOracle._fields}
        return _CompletedOracle(**fields | {"is_latent": False})

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        self.features.score(example, weights, work)
        if _clamp(self, example, _OVERRULING, work):
            _complete(self, example, work)
            self.features.score(example, weights, work)
        find_in_scores(self, example, loss_scale, work)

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
        work.bonus_scale, known_sum = 1.0, -math.inf
        score_scaled(self.features, example, weights, scale, work)
        if _clamp(self, example, math.inf, work):
            known_sum = self.structure.marginalise(example, work)
            known = resize(work.costs, work.marginals.size)
            for part in range(work.marginals.size):
                known[part] = work.marginals.data[part]
            if known_sum == -math.inf:
                score_scaled(self.features, example, weights, scale, work)
                _clamp(self, example, _OVERRULING, work)
                _complete(self, example, work)
            score_scaled(self.features, example, weights, scale, work)
        if known_sum > -math.inf:
            loss, share = self.structure.marginalise(example, work) - known_sum, 1.0
            add_scaled(work.marginals.data, -1.0, span(work.costs.data, 0, work.costs.size))
        else:
            loss, share = log_loss(self, example, work)
        self.features.spread(example, step * share, target, work)
        return loss


@inline
def _variables_of(oracle: PartialOracle, example: int) -> tuple[int, int]:
    first = oracle.structure.starts[example]
    return first, oracle.structure.starts[example + 1] - first


@helper
def _clamp(oracle: PartialOracle, example: int, penalty: float, work: Workspace) -> bool:
    """If any label is unknown, say so, and lower the scores that contradict the known ones."""
    known, is_partial = span(oracle.known, *_variables_of(oracle, example)), False
    for label in known:
        is_partial |= label == UNKNOWN
    for variable in range(len(known) if is_partial else 0):
        for label in range(oracle.n_labels if known[variable] != UNKNOWN else 0):
            if label != known[variable]:
                work.scores.data[variable * oracle.n_labels + label] -= penalty
    return is_partial


@helper
def _complete(oracle: PartialOracle, example: int, work: Workspace) -> None:
    oracle.completer.decode(example, work)
    first = oracle.structure.starts[example]
    for variable, label in enumerate(span(oracle.known, *_variables_of(oracle, example))):
        if label == UNKNOWN:
            oracle.truth[first + variable] = work.labels.data[variable]

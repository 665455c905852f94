"""The oracle for a truth that is partly open: labels are unknown, or have hidden states."""

import math
from typing import Any

import numpy as np

from margrave._core.blocks import LABELS, first_parts
from margrave._core.contract import Loss, Structure, Workspace
from margrave._core.oracles.parts import PartsOracle, find_in_scores, log_loss
from margrave._core.scores import score_scaled
from margrave._core.scratch import copy, scratch_for
from margrave._core.threads import stretches
from margrave._core.weights import Weights
from margrave._jit import Floats, Record, compiled, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Int32s, Int64s
from margrave._jit.simd import add_scaled, span

UNKNOWN = -1
_OVERRULING = 1e9  # finite, so that there is a completion even where known labels are illegal


class _Copies(Record):
    scores: Floats = fresh(Floats)  # from before they were clamped
    marginals: Floats = fresh(Floats)  # given the known labels


_copies = scratch_for(__name__, _Copies)


class _KnownLabels(Record):
    labels: Int32s  # of all examples' variables, or UNKNOWN
    starts: Int64s
    firsts: Int64s  # where the block of labels begins among each example's parts
    widths: Int64s  # how many labels each example's variables choose from
    n_hidden: int  # so many of those in a row agree with a known label


class _LossOnKnown(Loss):
    inner: Loss
    known: _KnownLabels

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.inner.price(example, work)
        for variable, label in enumerate(span(self.known.labels, *_variables(self.known, example))):
            if label == UNKNOWN:
                span(work.costs.data, *_parts_of(self.known, example, variable))[:] = 0.0


class PartialOracle(PartsOracle):
    """Its truth is the best completion of the known labels, and likelihood sums over them all.

    An unknown variable costs nothing, whatever its label. A known label is the user's, and permits
    each of its hidden states.
    """

    known: _KnownLabels
    completer: Structure  # the structure without any rules, which known labels may break

    @classmethod
    def over(cls, oracle: PartsOracle, completer: Structure, known: Int32s) -> "PartialOracle":
        """Wrap an oracle whose structure has a block of labels, and whose truth is a completion."""
        blocks, starts = completer.blocks(), completer.starts
        examples = np.arange(len(starts) - 1)
        widths = blocks[LABELS].sizes(examples) // np.diff(starts).clip(1)
        firsts = first_parts(blocks, examples)[LABELS]
        given = _KnownLabels(
            labels=known, starts=starts, firsts=firsts, widths=widths, n_hidden=completer.n_hidden
        )
        loss = _LossOnKnown(inner=oracle.loss, known=given)
        fields: Any = oracle.fields() | {"loss": loss, "is_latent": True}
        return cls(**fields, known=given, completer=completer)

    def completed(self) -> PartsOracle:
        """Return an oracle whose truth stays at each example's latest completion."""
        return self.but(is_latent=False)

    def completed_by(self, weights: Weights, work: Workspace) -> PartsOracle:
        """Return an oracle whose truth stays at the best completions under these weights."""
        oracle = self.but(truth=self.truth.copy(), is_latent=False)
        for first, last in stretches(0, self.n_examples):
            _complete_each(oracle, weights, first, last, work)
        return oracle

    def pinned(self, states: Int32s) -> "PartialOracle":
        """Return an oracle that is told the state of each variable whose label is known."""
        known = self.known.but(labels=states, n_hidden=1)
        return self.but(known=known, truth=states.clip(0), is_latent=UNKNOWN in states)

    def known_truth(self) -> Int32s:
        n_alike = self.completer.n_hidden // self.known.n_hidden
        return self.known.labels if n_alike == 1 else self.known.labels // n_alike

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        self.features.score(example, weights, work)
        if _is_open(self, example):
            work.bonus_scale = loss_scale if loss_scale != 0 else 1.0
            _complete(self, example, work)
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
        kept = _copies(work).marginals
        if _is_open(self, example):
            _clamp(self.known, example, math.inf, work)
            known_sum = self.structure.marginalise(example, work)
            copy(work.marginals.data, resize(kept, work.marginals.size), work.marginals.size)
            _unclamp(work)
            if known_sum == -math.inf:
                _complete(self, example, work)
        if known_sum > -math.inf:
            loss, share = self.structure.marginalise(example, work) - known_sum, 1.0
            add_scaled(work.marginals.data, -1.0, span(kept.data, 0, kept.size))
        else:
            loss, share = log_loss(self, example, work)
        self.features.spread(example, step * share, target, work)
        return loss


@inline
def _variables(known: _KnownLabels, example: int) -> tuple[int, int]:
    return known.starts[example], known.starts[example + 1] - known.starts[example]


@inline
def _parts_of(known: _KnownLabels, example: int, variable: int) -> tuple[int, int]:
    return known.firsts[example] + variable * known.widths[example], known.widths[example]


@inline
def _is_open(oracle: PartialOracle, example: int) -> bool:
    """Say whether some of an example's truth is still to be chosen."""
    known = oracle.known
    return oracle.is_latent and (
        known.n_hidden > 1 or UNKNOWN in span(known.labels, *_variables(known, example))
    )


@helper
def _clamp(known: _KnownLabels, example: int, penalty: float, work: Workspace) -> None:
    """Lower the scores that contradict the known labels, until `_unclamp`."""
    copy(work.scores.data, resize(_copies(work).scores, work.scores.size), work.scores.size)
    for variable, label in enumerate(span(known.labels, *_variables(known, example))):
        scores = span(work.scores.data, *_parts_of(known, example, variable))
        for state in range(len(scores) if label != UNKNOWN else 0):
            if not 0 <= state - label * known.n_hidden < known.n_hidden:
                scores[state] -= penalty


@inline
def _unclamp(work: Workspace) -> None:
    copy(_copies(work).scores.data, work.scores.data, work.scores.size)


@inline
def _agrees(known: _KnownLabels, example: int, work: Workspace) -> bool:
    for variable, label in enumerate(span(known.labels, *_variables(known, example))):
        state = work.labels.data[variable]  # which a relaxation leaves at -1
        if state < 0 or (label != UNKNOWN and state // known.n_hidden != label):
            return False
    return True


@helper
def _complete(oracle: PartialOracle, example: int, work: Workspace) -> None:
    """Make the best completion under ``work.scores`` the example's truth.

    It obeys any rules, unless the known labels leave no way to.
    """
    _clamp(oracle.known, example, _OVERRULING, work)
    oracle.structure.decode(example, work)
    if not _agrees(oracle.known, example, work):
        oracle.completer.decode(example, work)
    _unclamp(work)
    first, size = _variables(oracle.known, example)
    n_hidden = oracle.known.n_hidden
    for variable in range(size):
        label, state = oracle.known.labels[first + variable], work.labels.data[variable]
        # A known label stays even if it is illegal, and the decoder has overruled it.
        kept = label * n_hidden + state % n_hidden
        oracle.truth[first + variable] = state if label == UNKNOWN else kept


@kernel
def _complete_each(
    oracle: PartialOracle, weights: Weights, first: int, last: int, work: Workspace
) -> None:
    work.bonus_scale = 1.0
    for example in range(first, last):
        oracle.features.score(example, weights, work)
        _complete(oracle, example, work)

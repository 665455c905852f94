"""The one entry for scores from outside: a batch's best outputs, marginals and losses."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.contract import EXACT, Loss, Structure, Workspace
from margrave._core.oracles.partial import UNKNOWN, PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._core.prediction import SHARED, Packed
from margrave._core.scores import score_of_output
from margrave._core.scratch import copy
from margrave._core.threads import run_threads
from margrave._core.weights import Weights
from margrave._jit import compiled, kernel, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.features.given import GivenScores

NO_WEIGHTS = Weights()  # given scores need none
_NO_LOSS = Loss()


class Found(NamedTuple):
    values: Float64s  # of each example
    qualities: Int32s
    labels: Any = None  # of all variables


class GivenBatch(NamedTuple):
    structure: Structure
    scores: GivenScores
    n_threads: int = 1
    examples: Int64s | None = None  # if not all; any other has a value of 0

    def best(self) -> Found:
        """Decode. A value is the output's score."""
        labels = np.zeros(self.structure.starts[-1], np.int32)
        found = self._each(_decode_each, (self.structure, self.scores, labels))
        self._require_outputs(found.values > -math.inf)
        return found._replace(labels=labels)

    def marginals(self) -> Float64s:
        """Return the probability of each variable's labels."""
        packed = Packed(self.scores, self.structure)
        blocks, log_sums = SHARED.marginals(
            packed, NO_WEIGHTS, n_jobs=self.n_threads, examples=self.examples
        )
        if np.isneginf(log_sums).any():
            self.best()  # which says why
        return np.asarray(blocks[LABELS].clip(0, 1))

    def losses(
        self, truth: Int32s, loss: Loss | None, factor: float, slopes: Weights | None
    ) -> Found:
        """Return each example's hinge loss, or with no ``loss`` its log-loss; and fill any slopes.

        Both are multiplied by ``factor``. The truth may have UNKNOWN labels.
        """
        structure = whole = self.structure
        if not (slopes or loss):
            structure = _LogSums(starts=whole.starts, inner=whole)
        oracle = PartsOracle.of(self.scores, structure, loss or _NO_LOSS, np.maximum(truth, 0))
        if truth.min(initial=0) == UNKNOWN:
            oracle = PartialOracle.over(oracle, getattr(whole, "inner", whole), truth)
        task = _hinge_each if loss else _log_loss_each
        found = self._each(task, (oracle, factor, slopes or NO_WEIGHTS))
        self._require_outputs(~np.isnan(found.values))
        return found

    def _each(self, task: Callable[..., None], given: Any) -> Found:
        size = len(self.structure.starts) - 1
        found = Found(np.zeros(size), np.zeros(size, np.int32))
        chosen = np.arange(size) if self.examples is None else self.examples
        n_threads = max(min(self.n_threads, size), 1)

        def run(thread: int) -> None:
            work, own = SHARED.take(), chosen[thread::n_threads].copy()
            work.bonus = 0.0  # which only rules set
            task(*given, own, NO_WEIGHTS, found.values, found.qualities, work)
            SHARED.give_back(work)

        run_threads(run, n_threads)
        return found

    def _require_outputs(self, has_output: Any) -> None:
        if not has_output.all():
            raise ValueError(
                f"example {has_output.argmin()}: no output is possible without a score of -inf"
            )


class _LogSums(Structure):
    """Spares the marginals, for when no one reads any."""

    inner: Structure

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        log_sum = self.inner.log_partition(example, work)
        resize(work.marginals, work.scores.size)
        return log_sum

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        self.inner.decode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        self.inner.encode(example, work)

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        return self.inner.allows(example, work)


@kernel
def _decode_each(
    structure: Structure,
    scores: GivenScores,
    labels: Int32s,
    examples: Int64s,
    weights: Weights,
    values: Float64s,
    qualities: Int32s,
    work: Workspace,
) -> None:
    for example in examples:
        scores.score(example, weights, work)
        work.quality = EXACT
        structure.decode(example, work)
        values[example], qualities[example] = score_of_output(work) + work.bonus, work.quality
        if work.quality == EXACT and not structure.allows(example, work):  # as it found no other
            values[example] = -math.inf
        copy(work.labels.data, labels[structure.starts[example] :], work.labels.size)


@kernel
def _log_loss_each(
    oracle: PartsOracle,
    factor: float,
    slopes: Weights,
    examples: Int64s,
    weights: Weights,
    values: Float64s,
    qualities: Int32s,
    work: Workspace,
) -> None:
    for example in examples:
        values[example] = factor * oracle.add_gradient(example, weights, 1.0, factor, slopes, work)


@kernel
def _hinge_each(
    oracle: PartsOracle,
    factor: float,
    slopes: Weights,
    examples: Int64s,
    weights: Weights,
    values: Float64s,
    qualities: Int32s,
    work: Workspace,
) -> None:
    for example in examples:
        work.quality = EXACT
        oracle.find(example, weights, 1.0, work)
        values[example], qualities[example] = factor * (work.loss - work.margin), work.quality
        if values[example] < math.inf and score_of_output(work) == -math.inf:
            values[example] = math.nan  # the truth is impossible, and so was the best output
        amounts, difference = resize(work.marginals, work.scores.size), work.difference
        amounts[: work.scores.size] = 0.0
        for k in range(difference.ids.size):
            amounts[difference.ids.data[k]] = difference.amounts.data[k]
        oracle.features.spread(example, -factor, slopes, work)

"""Sum the oracle's answers into planes as they come, so that only a chunk of them is ever held."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from margrave._core.contract import Workspace
from margrave._core.oracles.answers import Answers
from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave.solvers.base import Problem, chunks
from margrave.solvers.limits import briefly

_CHUNK_PARTS = 2**15  # of the answers held for each thread


class Sweep:
    """``answers`` ends with every slack and loss, but with all outputs only if they are audited."""

    def __init__(self, problem: Problem, work: Workspace, is_cumulative: bool) -> None:
        """If cumulative, each plane takes in the examples of those before it."""
        self.problem, self.work, self.is_cumulative = problem, work, is_cumulative
        self.answers = problem.new_answers(keeps_outputs=True)
        self.penalties, self.sum = problem.penalties, Weights.zeros(problem.n_weights)
        self.chunk_size = 16 * problem.n_threads

    def planes(self, weights: Weights, examples: Int64s, ends: Int64s) -> tuple[Any, Float64s]:
        """Ask about all these examples. Return a plane for the stretch of them up to each end.

        It touches their slacks' term. Sums run in order, so chunks and threads change no bit.
        """
        indices, values, total = [], [], self.sum.values
        heights: list[float] = []
        at, height = 0, 0.0
        for n_answered in self._ask(weights, examples):
            while at < min(n_answered, ends[-1]):
                end = ends[len(heights)]
                some = examples[at : min(n_answered, end)]
                height, at = self._add(some, height), at + len(some)
                if at == end:
                    indices.append(np.flatnonzero(total != 0).astype(np.int32))
                    values.append(total[indices[-1]])
                    heights.append(height)
                    if not self.is_cumulative or at == ends[-1]:
                        total[indices[-1]] = height = 0.0
        starts = offsets(list(map(len, indices))).astype(np.int32)
        rows = np.concatenate(values), np.concatenate(indices), starts
        return scipy.sparse.csr_array(rows, (len(ends), len(total))), np.array(heights)

    def sample_plane(self, weights: Weights) -> tuple[Weights, float]:
        """Return the plane of as many random examples as can be asked about `briefly`."""
        self.sum.values[:] = height = 0.0
        with briefly():
            for some in chunks(self.problem.shuffled()):
                self.answers.ask(self.problem.oracle, weights, some, self.work)
                height = self._add(some, height)
        return self.sum, height

    def _add(self, examples: Int64s, height: float) -> float:
        pieces = self.answers, self.penalties, self.problem.squared
        return _add(*pieces, examples, self.sum, height, self.work)

    def _ask(self, weights: Weights, examples: Int64s) -> Iterator[int]:
        """Answer one chunk after another, yielding where each ends."""
        oracle, at = self.problem.oracle, 0
        while at < len(examples):
            chunk = examples if oracle.is_audited else examples[at : at + self.chunk_size]
            self.answers.ask(oracle, weights, chunk, self.work)
            parts_each = 1 + self.answers.sizes[chunk].mean()
            fitting = self.problem.n_threads * (1 + int(_CHUNK_PARTS / parts_each))
            self.chunk_size = min(fitting, 4 * self.chunk_size)
            at += len(chunk)
            yield at


@kernel
def _add(
    answers: Answers,
    penalties: Float64s,
    squared: bool,
    examples: Int64s,
    pull: Weights,
    offset: float,
    work: Workspace,
) -> float:
    for example in examples:
        slack, penalty = answers.slacks[example], penalties[example]
        if slack > 0:
            answers.find(example, pull, 1.0, work)
            answers.features.gather(example, work.difference.ids, work)
            slope = 2 * penalty * slack if squared else penalty
            answers.features.add_gathered(work.difference.amounts, slope, pull, work)
            offset += slope * work.loss - squared * penalty * slack**2
    return offset

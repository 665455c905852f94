"""Scores that come ready made, in place of features and weights."""

import math
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Weights
from margrave._jit import EMPTY, compiled, inline, kernel, resize
from margrave._jit.arrays import Bytes, Float32s, Float64s, Int64s, unsigned
from margrave._jit.simd import span

_MASK = -1e12  # a lower score, such as the least float, is -inf: sums with it would lose all others


class UnusableScoreError(ValueError):
    """Its arguments are the example, row and column of a score that is NaN or plus infinity."""


class GivenScores(Features):
    """Examples × rows × columns, read where they lie; and then scores that all examples share.

    Each variable has a row. In place of weights, `spread` writes to a copy of that layout for each
    example: all its rows, and then the shared scores. So a gradient is by the scores themselves.
    """

    n_weights: int = 0
    largest_value: float = 1.0
    starts: Int64s  # of each example's variables
    rows: Int64s  # of each variable
    n_rows: int
    n_columns: int
    single: Float32s = EMPTY  # one of these two holds the scores
    double: Float64s = EMPTY
    strides: Int64s
    shared: Float64s

    @classmethod
    def padded(cls, scores: Any, mask: Any, shared: Float64s = EMPTY) -> Self:
        """Take float32 or float64 with no negative stride, and say which of its rows count."""
        strides: Any = [stride // scores.itemsize for stride in scores.strides]
        memory = _memory_of(scores)
        starts, rows = np.empty(len(mask) + 1, np.int64), np.empty(mask.size, np.int64)
        n_used = _list_rows(mask.ravel().view(np.uint8), mask.shape[1], starts, rows)
        return cls(
            starts=starts,
            rows=rows[:n_used],
            n_rows=scores.shape[1],
            n_columns=scores.shape[2],
            strides=strides,
            shared=shared,
            single=memory if scores.dtype == np.float32 else EMPTY,
            double=EMPTY if scores.dtype == np.float32 else memory,
        )

    @classmethod
    def packed(cls, scores: Any, starts: Int64s, shared: Float64s) -> Self:
        """Take the rows of all examples, one after another. They are not for `spread`."""
        return cls(
            starts=starts,
            rows=np.arange(len(scores)),
            n_rows=len(scores),
            n_columns=scores.shape[1],
            double=scores.ravel(),
            strides=np.array([0, scores.shape[1], 1]),
            shared=shared,
        )

    def slopes(self) -> Weights:
        """Return zeros for `spread`, in the scores' precision."""
        size = (len(self.starts) - 1) * (self.n_rows * self.n_columns + len(self.shared))
        return Weights.zeros(size, np.float32 if len(self.single) else np.float64)

    def refuse(self, example: int, row: int, column: int) -> None:
        raise UnusableScoreError(example, row, column)

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        rows, n = _rows_of(self, example)[0], self.n_columns
        scores = resize(work.scores, len(rows) * n + len(self.shared))
        for k in range(len(rows)):
            own, first = span(scores, k * n, n), _first_of(self, example, rows[k])
            if len(self.single):
                _read(self.single, first, self.strides[2], own)
            else:
                _read(self.double, first, self.strides[2], own)
        _read(self.shared, 0, 1, span(scores, len(rows) * n, len(self.shared)))
        part = _first_unusable(span(scores, 0, len(rows) * n))
        if part >= 0:
            self.refuse(example, rows[part // n], part % n)

    @compiled
    def spread(self, example: int, step: float, weights: Weights, work: Workspace) -> None:
        rows, n, amounts = _rows_of(self, example)[0], self.n_columns, work.marginals.data
        first = example * (self.n_rows * n + len(self.shared))
        for k in range(len(rows)):
            _write(step, span(amounts, k * n, n), weights, first + rows[k] * n)
        _write(
            step, span(amounts, len(rows) * n, len(self.shared)), weights, first + self.n_rows * n
        )


class GivenArcs(GivenScores):
    """A row is a word, and a column its head: the root, and then each row.

    Only the rows of variables can be heads. No word heads itself, so that score is not read.
    """

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        rows = _rows_of(self, example)[0]
        size = len(rows) + 1
        scores = resize(work.scores, len(rows) * size)
        for word in range(len(rows)):
            for head in range(size):
                at = _first_of(self, example, rows[word]) + _column(rows, head) * self.strides[2]
                score = self.single[at] if len(self.single) else self.double[at]
                scores[word * size + head] = _unmasked(score)
            scores[word * size + word + 1] = 0.0
        part = _first_unusable(span(scores, 0, len(rows) * size))
        if part >= 0:
            self.refuse(example, rows[part // size], _column(rows, part % size))

    @compiled
    def spread(self, example: int, step: float, weights: Weights, work: Workspace) -> None:
        rows = _rows_of(self, example)[0]
        for word in range(len(rows)):
            first = (example * self.n_rows + rows[word]) * self.n_columns
            for head in range(len(rows) + 1):
                amount = span(work.marginals.data, word * (len(rows) + 1) + head, 1)
                _write(step, amount, weights, first + _column(rows, head))


def _memory_of(scores: Any) -> Any:
    """Return a flat view from the first score to the last, with whatever lies between."""
    if scores.flags.c_contiguous:  # as any empty array is
        return scores.ravel()
    last = sum(stride * (n - 1) for stride, n in zip(scores.strides, scores.shape, strict=True))
    return as_strided(scores, (last // scores.itemsize + 1,), (scores.itemsize,))


@kernel
def _list_rows(mask: Bytes, n_rows: int, starts: Int64s, rows: Int64s) -> int:
    """List the rows that count, and where each example's start; return their number."""
    n_used = starts[0] = 0
    for example in range(len(starts) - 1):
        for row in range(n_rows):
            rows[unsigned(n_used)] = row
            n_used += mask[unsigned(example * n_rows + row)] != 0
        starts[example + 1] = n_used
    return n_used


@inline
def _rows_of(given: GivenScores, example: int) -> tuple[Int64s]:
    first = given.starts[example]
    return (span(given.rows, first, given.starts[example + 1] - first),)


@inline
def _first_of(given: GivenScores, example: int, row: int) -> int:
    return example * given.strides[0] + row * given.strides[1]  # type: ignore[no-any-return]


@inline
def _column(rows: Int64s, head: int) -> int:
    return rows[head - 1] + 1 if head else 0


@inline
def _unmasked(score: float) -> float:
    return -math.inf if score < _MASK else score


@inline
def _read(values: Any, first: int, stride: int, scores: Float64s) -> None:
    for column in range(len(scores)):
        scores[column] = _unmasked(values[unsigned(first + column * stride)])


@inline
def _write(step: float, amounts: Float64s, slopes: Weights, first: int) -> None:
    for k in range(len(amounts) if len(slopes.single) else 0):
        slopes.single[unsigned(first + k)] = step * amounts[k]
    for k in range(len(amounts) if len(slopes.double) else 0):
        slopes.double[unsigned(first + k)] = step * amounts[k]


@inline
def _first_unusable(scores: Float64s) -> int:
    n_usable = 0
    for part in range(len(scores)):  # with no early exit, so that it runs in vectors
        n_usable += scores[part] < math.inf
    for part in range(len(scores) if n_usable < len(scores) else 0):
        if not scores[part] < math.inf:
            return part
    return -1

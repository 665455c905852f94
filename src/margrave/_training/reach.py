"""Keep local learning within ``max_time`` when there is no time for even one pass.

Its examples are rows × classes, and merely to shuffle them and set up their state can outlast the
limit. A pass that is cut short visits a random sample anyway, so that sample is drawn beforehand.
"""

import dataclasses

import numpy as np

from margrave._core.contract import Features
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.weights import Vectors
from margrave._jit import Ints, compiled
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Problem

_A_SECOND = 4e6  # examples; about as many as the fastest solver visits on one thread
_FEWEST = 2**22  # examples, which take no time to set up


class _SomeRows(Features):
    inner: Features
    rows: Int64s

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        self.inner.expand(self.rows[example], parts, vectors)


def within_reach(problem: Problem, seconds: float) -> Problem:
    """Return the same problem, or one of as many random rows as could be visited in this time."""
    oracle, most = problem.oracle, max(_A_SECOND * seconds * problem.n_threads, _FEWEST)
    if not isinstance(oracle, OneVersusAll) or oracle.n_examples <= most:
        return problem
    width, whole = oracle.width, oracle.features.fields()["inner"]
    importance = problem.importance[::width]
    rows = problem.rng.permutation(np.flatnonzero(importance))
    if len(rows) <= (n_rows := 1 + int(most / width)):
        return problem
    rows = rows[:n_rows]
    features = _SomeRows(
        n_weights=whole.n_weights, largest_value=whole.largest_value, inner=whole, rows=rows
    )
    oracle = OneVersusAll.of(features, oracle.is_true.reshape(-1, width)[rows])
    return dataclasses.replace(problem, oracle=oracle, importance=importance[rows].repeat(width))

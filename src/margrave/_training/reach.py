"""Give local learning its examples, rows × classes, only as a solver is about to need them.

Merely to weigh them, shuffle them and set up their state can outlast ``max_time``. A pass that is
cut short visits a random sample anyway, so that sample is drawn beforehand.
"""

import dataclasses

import numpy as np

from margrave._core.contract import Features
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.threads import stretches
from margrave._core.weights import Vectors
from margrave._jit import Ints, compiled
from margrave._jit.arrays import Int64s
from margrave.formats.memory import require_memory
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
    rows = problem.rng.permutation(np.flatnonzero(problem.importance))
    if len(rows) <= (n_rows := 1 + int(most / width)):
        return problem
    rows = rows[:n_rows]
    features = _SomeRows(
        n_weights=whole.n_weights, largest_value=whole.largest_value, inner=whole, rows=rows
    )
    oracle = OneVersusAll.of(features, oracle.truth[rows], width)
    return dataclasses.replace(problem, oracle=oracle, importance=problem.importance[rows])


def by_class(problem: Problem) -> Problem:
    """Return the problem for a solver: in local learning, each class has its row's importance."""
    if not isinstance(problem.oracle, OneVersusAll):
        return problem
    n_rows, width = len(problem.importance), problem.oracle.width
    purpose = f"local learning on {n_rows:,} rows of {width:,} classes"
    require_memory(8 * n_rows * width, purpose, "use learning='global'")
    importance = np.empty((n_rows, width))
    for first, last in stretches(0, n_rows):  # so that Ctrl-C works
        importance[first:last] = problem.importance[first:last, None]
    return dataclasses.replace(problem, importance=importance.ravel())

"""Rebuild a run's weights from its working sets."""

import numba
import numpy as np
import scipy.sparse
from numpy.testing import assert_allclose

import margrave._jit.compiler  # noqa: F401  # it teaches Numba records and helpers
from margrave._core.weights import Vectors
from margrave._jit.buffers import Ints
from margrave.solvers.dual.working_sets import block_of


@numba.njit
def copy_block(sets, example):
    block = block_of(sets, example)
    return block.duals.copy(), block.parts.copy(), block.amounts.copy(), block.gram.copy()


def as_dense(vectors, n_weights):
    bounds = vectors.indptr.used()
    rows = vectors.values.used(), vectors.indices.used(), bounds
    return scipy.sparse.csr_array(rows, shape=(len(bounds) - 1, n_weights)).toarray()


def cached_differences(problem, example, parts, amounts):
    ids, vectors = Ints(), Vectors()
    ids.fill(parts)
    problem.oracle.features.expand(example, ids, vectors)
    return amounts @ as_dense(vectors, problem.n_weights)


def assert_weights_match_duals(run):
    run.memory()  # which gathers any shards
    problem, total = run.problem, np.zeros(run.problem.n_weights)
    for example, penalty in enumerate(problem.penalties):
        duals, parts, amounts, gram = copy_block(run.state.sets, example)
        amounts = amounts.reshape(len(duals), len(parts))
        differences = cached_differences(problem, example, parts, amounts)
        total += duals @ differences
        assert (duals >= 0).all()
        assert problem.squared or duals.sum() <= penalty + 1e-12
        assert_allclose(gram, (differences @ differences.T).ravel(), atol=1e-9)
    assert total.any()
    assert_allclose(run.state.weights.values, total, atol=1e-9)

"""Every certified solver on every problem, against a QP solver."""

import functools

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import margrave as mg
from margrave._core.buffers import Ints
from margrave._core.weights import Vectors, Weights
from margrave.solvers.loop import Settings, train
from margrave.solvers.working_sets import block_of
from tests.solvers import judge
from tests.solvers.problems import CASES, case_named

C, PRECISION = 0.5, 1e-6
MERGING = mg.solvers.DCD(cache_mb=1e-6)

# The solver, its slack, and the gap that it must certify.
METHODS = {
    "dcd-squared": (mg.solvers.DCD(), "squared", 1e-5),
    "dcd-linear": (mg.solvers.DCD(), "linear", 1e-4),
    "dcd-no-sweeps": (mg.solvers.DCD(sweeps=0), "squared", 1e-4),
    "dcd-merging-squared": (MERGING, "squared", 1e-2),
    "dcd-merging-linear": (MERGING, "linear", 1e-2),
}

pytestmark = [pytest.mark.parametrize("name", CASES), pytest.mark.parametrize("method", METHODS)]


@functools.cache
def optimum_of(name, slack):
    case = case_named(name)
    return judge.solve(case.examples, C, slack, case.importance)


def start(method, name):
    solver, slack, tol = METHODS[method]
    return solver._start(case_named(name).problem(C, slack, tol))


def test_reaches_the_optimum_within_its_certified_gap(method, name):
    case, (_, slack, tol) = case_named(name), METHODS[method]
    optimum, best_weights = optimum_of(name, slack)
    result = train(start(method, name), Settings(max_iter=3000))
    weights = case.read(result.weights)

    assert result.stop == "tol"
    assert result.gap <= tol
    assert result.objective == pytest.approx(
        judge.objective(case.examples, weights, C, slack, case.importance)
    )
    assert result.objective * (1 - result.gap) - PRECISION <= optimum
    assert optimum <= result.objective + PRECISION
    # The objective is 1-strongly convex, so the gap bounds the distance too.
    assert np.sum((weights - best_weights) ** 2) / 2 <= result.gap * result.objective + PRECISION


def test_the_dual_rises_and_never_passes_the_optimum(method, name):
    optimum, _ = optimum_of(name, METHODS[method][1])
    run = start(method, name)
    duals = [run.dual() for _ in range(30) for _ in run.run_pass()]
    assert 0 < duals[-1] <= optimum + PRECISION
    assert np.diff(duals).min() >= -1e-9


@numba.njit
def copy_block(sets, example):
    block = block_of(sets, example)
    return block.duals.copy(), block.parts.copy(), block.amounts.copy(), block.gram.copy()


def cached_differences(problem, example, parts, amounts):
    ids, vectors = Ints(), Vectors()
    ids.fill(parts)
    problem.oracle.features.expand(example, ids, vectors)
    dense = np.zeros((len(parts), problem.n_weights))
    rows = np.repeat(np.arange(len(parts)), np.diff(vectors.indptr.used()))
    np.add.at(dense, (rows, vectors.indices.used()), vectors.values.used())
    return amounts @ dense


def test_weights_are_the_sum_that_feasible_duals_give(method, name):
    run, case = start(method, name), case_named(name)
    train(run, Settings(max_iter=20))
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
    assert_allclose(case.read(run.weights()), case.read(Weights.of(total)), atol=1e-9)
    if METHODS[method][0] is MERGING:
        assert run.state.sets.n_outputs.max() <= 2

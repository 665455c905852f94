"""Every SVM solver on every problem, against a QP solver."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave._core import contract
from margrave.solvers import BCFW, DCD, DEMIDCD, MSDCD, RSD, SGD, CuttingPlane, OneSlack
from margrave.solvers.dual import dcd
from margrave.solvers.loop import Schedule, train
from tests.solvers import judge
from tests.solvers.dual.duals import as_dense, assert_weights_match_duals
from tests.solvers.problems import CASES, case_named

C, PRECISION = 0.5, 1e-6
TINY = 1e-6  # megabytes, so that all that can be merged is

# The solver, its slack, and the gap that it must certify.
BLOCK_METHODS = {
    "dcd-squared": (DCD(), "squared", 1e-5),
    "dcd-linear": (DCD(), "linear", 1e-4),
    "dcd-no-sweeps": (DCD(sweeps=0), "squared", 1e-4),
    "dcd-merging-squared": (DCD(cache_mb=TINY), "squared", 1e-2),
    "dcd-merging-linear": (DCD(cache_mb=TINY), "linear", 1e-2),
    "ms-dcd-squared": (MSDCD(), "squared", 1e-5),
    "ms-dcd-merging-linear": (MSDCD(cache_mb=TINY), "linear", 2e-2),
    "demi-dcd-squared": (DEMIDCD(), "squared", 1e-4),
    "demi-dcd-linear": (DEMIDCD(), "linear", 1e-3),
    "bcfw": (BCFW(), "linear", 1e-3),
    "bcfw-last-iterate": (BCFW(average=False), "linear", 1e-3),
    "bcfw-plain": (BCFW(pairwise=False), "linear", 1e-2),
    "bcfw-merging": (BCFW(cache_mb=TINY), "linear", 2e-2),
    "cutting-plane-squared": (CuttingPlane(), "squared", 1e-5),
    "cutting-plane-linear": (CuttingPlane(), "linear", 1e-4),
    "cutting-plane-merging": (CuttingPlane(cache_mb=TINY), "linear", 2e-2),
}
PLANE_METHODS = {
    "one-slack": (OneSlack(), "linear", 1e-3),
    "one-slack-merging": (OneSlack(cache_mb=TINY), "linear", 1e-1),
}
POINT_METHODS = {
    "rsd-linear": (RSD(), "linear", 1e-6),
    "rsd-squared": (RSD(), "squared", 1e-5),
    "rsd-one-block": (RSD(n_blocks=1), "linear", 1e-3),
    "rsd-coordinate": (RSD(n_blocks=2, schedule="coordinate"), "squared", 1e-2),
    "rsd-varying": (RSD(n_blocks=3, schedule="varying"), "linear", 1e-3),
    "rsd-few-points": (RSD(max_points=3), "linear", 2e-2),
    "rsd-merging": (RSD(cache_mb=TINY), "squared", 5e-2),
}
METHODS = BLOCK_METHODS | PLANE_METHODS | POINT_METHODS

pytestmark = pytest.mark.parametrize("name", CASES)


@functools.cache
def optimum_of(name, slack):
    case = case_named(name)
    return judge.solve(case.examples, C, slack, case.importance)


def start(method, name):
    solver, slack, tol = METHODS[method]
    n_threads = 2 if isinstance(solver, MSDCD | DEMIDCD) else 1
    return solver._start(case_named(name).problem(C, slack, tol, n_threads))


@pytest.mark.parametrize("method", METHODS)
def test_reaches_the_optimum_within_its_certified_gap(method, name):
    case, (_, slack, tol) = case_named(name), METHODS[method]
    optimum, best_weights = optimum_of(name, slack)
    result = train(start(method, name), Schedule(max_iter=3000))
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


@pytest.mark.parametrize("slack", ["linear", "squared"])
def test_sgd_comes_near_the_optimum(slack, name):
    case, (optimum, _) = case_named(name), optimum_of(name, slack)
    result = train(SGD()._start(case.problem(C, slack)), Schedule(max_iter=300))
    reached = judge.objective(case.examples, case.read(result.weights), C, slack, case.importance)
    assert (result.objective, result.gap) == (pytest.approx(reached), None)
    assert reached <= 1.03 * optimum


# Threads that step at once may overshoot together.
@pytest.mark.parametrize("method", [method for method in METHODS if "demi" not in method])
def test_the_dual_rises_and_never_passes_the_optimum(method, name):
    optimum, _ = optimum_of(name, METHODS[method][1])
    run = start(method, name)
    duals = [run.dual() for _ in range(12) for _ in run.run_pass()]
    assert 0 < duals[-1] <= optimum + PRECISION
    assert np.diff(duals).min() >= -1e-9


@pytest.mark.parametrize("method", BLOCK_METHODS)
def test_weights_are_the_sum_that_feasible_duals_give(method, name):
    run = start(method, name)
    train(run, Schedule(max_iter=12))
    estimate = run.state.value
    assert_weights_match_duals(run)
    assert estimate == pytest.approx(run.dual())
    if METHODS[method][0].cache_mb == TINY:
        assert run.state.sets.most_outputs == 2


@pytest.mark.parametrize("method", PLANE_METHODS)
def test_weights_are_the_sum_that_valid_planes_give(method, name):
    run, case = start(method, name), case_named(name)
    train(run, Schedule(max_iter=12))
    planes, dense = run.planes, as_dense(run.planes.vectors, run.problem.n_weights)
    assert (planes.duals >= 0).all()
    assert 0 < planes.duals.sum() <= C + 1e-12
    assert_allclose(planes.gram, dense @ dense.T, atol=1e-9)
    assert_allclose(run.state.weights.values, planes.duals @ dense, atol=1e-9)
    for probe in run.state.weights, run.weights():  # no plane asks for more than the true slacks
        weights = case.read(probe)
        risk = judge.objective(case.examples, weights, 1, "linear", case.importance)
        assert (planes.losses - dense @ probe.values).max() <= risk - weights @ weights / 2 + 1e-9
    if METHODS[method][0].cache_mb == TINY:
        assert len(planes.duals) <= 3


@pytest.mark.parametrize("slack", ["squared", "linear"])
def test_weights_in_float32_have_a_true_certificate(name, slack, monkeypatch):
    monkeypatch.setattr(contract, "CACHED_WEIGHTS", 0)
    case, (optimum, _) = case_named(name), optimum_of(name, slack)
    run = DCD()._start(case.problem(C, slack, 1e-3, 1))
    result = train(run, Schedule(max_iter=5000))
    assert result.weights.dtype == (np.float64 if run.problem.oracle.is_audited else np.float32)
    exact = run.primal(result.weights.astype(np.float64))
    assert result.objective == pytest.approx(exact, rel=1e-13)
    assert result.gap <= 1e-3
    assert run.dual() - PRECISION <= optimum <= result.objective + PRECISION


@pytest.mark.parametrize("slack", ["squared", "linear"])
def test_over_relaxed_steps_reach_the_optimum(name, slack, monkeypatch):
    monkeypatch.setattr(dcd, "_FEWEST_RELAXED", 0)
    run, (optimum, _) = (
        DCD()._start(case_named(name).problem(C, slack, 1e-4, 1)),
        optimum_of(name, slack),
    )
    result = train(run, Schedule(max_iter=5000))
    assert result.gap <= 1e-4
    assert run.dual() - PRECISION <= optimum <= result.objective + PRECISION
    assert run.state.value == pytest.approx(run.dual())
    assert_weights_match_duals(run)

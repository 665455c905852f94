"""What only `rsd` does. With free weights, it is also in the tables of the other files."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import margrave as mg
from margrave._core.distributions import Distributions
from margrave.solvers import RSD
from margrave.solvers.loop import Schedule, train
from margrave.solvers.regularizers import Divergence, Proximal, Regularizer, project
from margrave.solvers.rsd import points, solver
from margrave.solvers.rsd.simplex_qp import maximise
from tests.solvers import judge
from tests.solvers.problems import blobs, case_named
from tests.solvers.rsd import probability_tables as tiny


@pytest.mark.parametrize("schedule", tiny.SCHEDULES)
@pytest.mark.parametrize("C", tiny.PENALTIES)
@pytest.mark.parametrize("slack", tiny.SLACKS)
@pytest.mark.parametrize("regularizer", tiny.REGULARIZERS)
def test_tables_reach_the_optimum_between_valid_bounds(regularizer, slack, C, schedule):
    verdict = tiny.judged(tiny.Variant("hmm", regularizer, slack, C), schedule)
    assert verdict.error < 1e-6
    assert verdict.is_certified
    assert verdict.n_invalid == 0


@pytest.mark.parametrize(("C", "p", "optimum"), [(0.1, 0.6, 0.773012), (1, 0.731059, 0.813262)])
def test_one_binary_variable_has_its_closed_form(C, p, optimum):
    half = np.full(2, 0.5)
    uniform = Divergence(Distributions(np.zeros(2, int)), np.log(half), half)
    example = judge.Outputs(np.array([[0.0, 0], [1, -1]]), np.array([0.0, 1]))
    result, _ = tiny.fit([example], uniform, C, tol=1e-12)
    assert result.objective == pytest.approx(optimum, abs=1e-6)
    assert_allclose(np.exp(result.weights.values), [p, 1 - p], atol=2e-6)


def test_projection_moves_only_the_rows_that_sum_past_one():
    weights, _ = project(Distributions(np.array([0, 1, 0, 1, 0])), np.array([1.0, -2, 0, -3, -1]))
    assert_allclose(weights, [-0.716407, -2, -1.132348, -3, -1.664844], atol=1e-6)


@pytest.mark.parametrize("size", [1, 1e3, 1e8])
def test_far_points_project_onto_the_boundary(size):
    tables = Distributions(np.arange(40) // 4)
    point = size * np.random.default_rng(0).normal(size=40)
    point[::4] = size
    assert_allclose(tables.sums(np.exp(project(tables, point)[0])), 1, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_curvature_matches_finite_differences(form):
    rng, rows = np.random.default_rng(0), np.array([0, 1, 2, 0, 1, 2, 0, 3])
    tables, matrix = Distributions(rows), rng.normal(size=(5, 8))
    point = rng.normal(size=8) + np.array([1, -4, 9, 2])[rows]  # row 1 is slack
    changes = [
        project(tables, point + step)[0] - project(tables, point - step)[0]
        for step in 1e-5 * matrix
    ]
    assert_allclose(project(tables, point)[1](form(matrix)), changes @ matrix.T / 2e-5, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rank", [2, 20])
@pytest.mark.parametrize("n_simplices", [1, 4, 12])
def test_simplex_qp_matches_cvxpy(n_simplices, rank, seed):
    rng = np.random.default_rng(seed)
    simplices, root = rng.permutation(12) % n_simplices, rng.normal(size=(12, rank))
    hessian, slopes = root @ root.T + 1e-9 * np.eye(12), 3 * rng.normal(size=12)
    start = rng.random(12) * (rng.random(12) < 0.5)
    start[np.unique(simplices, return_index=True)[1]] += 0.1
    start /= np.bincount(simplices, start)[simplices]
    shares = cp.Variable(12, nonneg=True)
    gain = slopes @ (shares - start) - cp.quad_form(shares - start, hessian) / 2
    best = cp.Problem(cp.Maximize(gain), [shares @ np.eye(n_simplices)[simplices] == 1])
    best.solve(cp.CLARABEL)
    optimum, shares.value = best.value, maximise(hessian, slopes, start, simplices, 1e-12)
    assert_allclose(np.bincount(simplices, shares.value), 1)
    assert gain.value == pytest.approx(optimum, abs=1e-6)


class ElasticNet(Regularizer):
    def value(self, weights):
        return super().value(weights) + np.abs(weights).sum()

    def proximal(self, point, gamma):
        weights = np.sign(point) * np.maximum(np.abs(point) - 1 / gamma, 0)
        return Proximal(weights, np.abs(weights).sum(), lambda a: a * (weights != 0) @ a.T)


def test_a_new_regulariser_needs_no_change_to_the_solver():
    examples, weights = case_named("chain").examples, cp.Variable(27)
    risk = sum(cp.max(losses - rows @ weights) for rows, losses in examples)
    program = cp.Problem(cp.Minimize(cp.sum_squares(weights) / 2 + cp.norm1(weights) + risk))
    result, _ = tiny.fit(examples, ElasticNet(), 1)
    assert result.objective == pytest.approx(program.solve(cp.CLARABEL), rel=1e-6)
    assert result.gap <= 1e-7
    assert 0 < np.count_nonzero(result.weights.values) < 27


@pytest.mark.parametrize("max_points", [4, 200])
def test_sparse_points_reach_the_optimum(max_points, monkeypatch):
    monkeypatch.setattr(points, "_LONGEST_DENSE", 0)
    examples, regularizer, optimum = tiny.build(tiny.Variant("network", "uniform", "linear", 0.5))
    result, _ = tiny.fit(examples, regularizer, 0.5, solver=RSD(max_points=max_points))
    assert result.objective == pytest.approx(optimum, rel=1e-6)

    case = case_named("chain")
    run = RSD(max_points=max_points)._start(case.problem(tol=1e-3))
    optimum, _ = judge.solve(case.examples, 1, "linear")
    assert train(run, Schedule(1000)).objective == pytest.approx(optimum, rel=1.1e-3)
    assert scipy.sparse.issparse(run.points[0].pulls)
    assert run.points[0].pulls.indices.dtype == np.int32  # as cache_mb assumes
    assert np.bincount(run.points[0].blocks).max() <= max_points


def test_more_blocks_than_fit_one_master_take_turns(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_JOINT_POINTS", 24)
    examples, regularizer, optimum = tiny.build(tiny.Variant("network", "ml", "linear", 0.5))
    assert tiny.fit(examples, regularizer, 0.5)[0].objective == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("schedule", tiny.SCHEDULES)
def test_passes_after_the_optimum_do_no_harm(schedule):
    examples, regularizer, optimum = tiny.build(tiny.Variant("hmm", "ml", "linear", 0.05))
    problem = tiny.from_lists(examples).problem(0.05)
    problem.regularizer = regularizer
    run = RSD(n_blocks=2, schedule=schedule)._start(problem)
    duals = [run.dual() for _ in range(60) for _ in run.run_pass()]
    assert (duals[-1], run.upper) == pytest.approx((optimum, optimum), rel=1e-7)


@pytest.mark.parametrize("slack", ["linear", "squared"])
def test_a_warm_start_saves_passes_and_survives_new_data(slack):
    (X, y), options = blobs(), {"solver": "rsd", "slack": slack, "tol": 1e-4}
    warm = mg.Classifier(C=0.2, warm_start=True, **options).fit(X, y).set_params(C=0.22)
    for rows, is_faster in (X, True), (X[::-1], False):
        cold = mg.Classifier(C=0.22, **options).fit(rows, y)
        assert warm.fit(rows, y).objective_ == pytest.approx(cold.objective_, rel=1e-4)
        assert (warm.n_iter_ < cold.n_iter_) == is_faster


@pytest.mark.parametrize(
    "option", [{"n_blocks": 0}, {"schedule": "all"}, {"max_points": 1}, {"cache_mb": 0}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        mg.Classifier(solver=RSD(**option)).fit(*blobs())


def test_ocr_brackets_the_known_optimum(data_dir):
    tagger = mg.SequenceTagger(solver="rsd", C=0.1, slack="linear", fit_intercept=False, tol=0.02)
    tagger.fit(*mg.datasets.load_ocr(1))
    assert tagger.duality_gap_ <= 0.02
    assert tagger.objective_ >= 246.09
    assert tagger.objective_ * (1 - tagger.duality_gap_) <= 246.27

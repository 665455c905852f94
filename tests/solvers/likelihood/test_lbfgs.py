"""Likelihood, judged by listing every output: by finite differences and a conic solver."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

import margrave as mg
from margrave._core.contract import Workspace
from margrave._core.weights import Weights
from margrave.constraints import forbid
from margrave.solvers import LBFGS
from margrave.solvers.loop import Schedule, train
from tests.estimators import own_structures
from tests.solvers.problems import TAGS, blobs, case_named, prepare, ruled_chains

NAMES = [
    "chain",
    "chain-binary-features",
    "chain-weighted",
    "chain-illegal-truth",
    "classes-costs-weighted",
    "one-versus-all",
    "own-parts",
]


def rivals(outputs):
    """Return φ(truth) − φ(y) for every output, with the truth among them exactly once."""
    is_truth = (outputs.losses == 0) & ~outputs.differences.any(axis=1)
    return np.vstack([0 * outputs.differences[0], outputs.differences[~is_truth]])


def surprises(case, weights):
    return np.array([logsumexp(-rivals(outputs) @ weights) for outputs in case.examples])


def check_gradient(oracle, value_at):
    rng, work, size = np.random.default_rng(0), Workspace(), oracle.features.n_weights
    point, gradient = rng.normal(size=size), Weights.zeros(size)
    halved = Weights.of(point / 2)
    total = sum(
        oracle.add_gradient(k, halved, 2.0, 3.0, gradient, work) for k in range(oracle.n_examples)
    )
    assert total == pytest.approx(value_at(point), rel=1e-10)
    for direction in rng.normal(size=(3, size)):
        slope = (value_at(point + 1e-6 * direction) - value_at(point - 1e-6 * direction)) / 2e-6
        assert gradient.values @ direction / 3 == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_gradients_match_finite_differences(name):
    case = case_named(name)
    check_gradient(case.oracle, lambda w: surprises(case, case.read(Weights.of(w))).sum())


def test_gradients_take_in_additive_rules():
    with pytest.warns(UserWarning, match="break a hard rule"):
        case = ruled_chains(
            (forbid("c", "b").soft(), lambda y: y.count("cb")),
            (forbid("b", "b"), lambda y: "bb" in y),  # which one truth breaks
        )
    check_gradient(case.oracle, lambda w: surprises(case, case.read(Weights.of(w))).sum())


def test_gradients_sum_over_unknown_labels():
    case, hidden = case_named("chain"), ["a??a", "?", "", "bba", "?b", "???", "cc?b"]
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(len(tags), 3)) for tags in TAGS]
    y = [[None if tag == "?" else tag for tag in tags] for tags in hidden]
    oracle, _ = prepare(mg.SequenceTagger(tag_scheme=None), X, y)

    def value_at(point):
        total, weights = 0, case.read(Weights.of(point))
        for tags, outputs in zip(hidden, case.examples, strict=True):
            scores = (-outputs.differences @ weights).reshape([3] * len(tags))
            agreeing = tuple(slice(None) if tag == "?" else "abc".index(tag) for tag in tags)
            total += logsumexp(scores) - logsumexp(scores[agreeing])
        return total

    check_gradient(oracle, value_at)


@pytest.mark.parametrize(("l1", "l2"), [(0, 1), (0.7, 0.3), (0.7, 0)])
@pytest.mark.parametrize("name", NAMES)
def test_it_reaches_the_optimum_and_its_certificate_holds(name, l1, l2):
    case = case_named(name)
    problem, w = case.problem(2.0, tol=1e-9), cp.Variable(case.examples[0].differences.shape[1])
    risks = cp.hstack([cp.log_sum_exp(-rivals(outputs) @ w) for outputs in case.examples])
    cost = l1 * cp.norm1(w) + l2 * cp.sum_squares(w) / 2 + problem.penalties @ risks
    optimum = cp.Problem(cp.Minimize(cost)).solve(cp.CLARABEL)

    result = train(LBFGS(l1=l1, l2=l2)._start(problem), Schedule(1000, monitor=True))
    w.value = case.read(result.weights)
    assert result.objective == pytest.approx(cost.value, rel=1e-10)
    assert result.objective == pytest.approx(optimum, rel=1e-6)
    assert (result.gap is None) == (l2 == 0)
    assert (result.weights.values == 0).any() or not l1
    for entry in result.history if l2 else ():
        assert entry["objective"] * (1 - entry["duality_gap"]) <= optimum * (1 + 1e-7)


def test_a_classifier_is_logistic_regression():
    X, y = blobs()
    ours = mg.Classifier(solver="lbfgs", C=2, fit_intercept=False, scale=False, tol=1e-12).fit(X, y)
    theirs = LogisticRegression(C=2, fit_intercept=False, tol=1e-10).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("n_jobs", [2, 50])
def test_threads_reach_the_same_weights(n_jobs, monkeypatch):
    monkeypatch.setattr("margrave.solvers.likelihood.lbfgs._LEAST_A_THREAD", 1)
    model = mg.Classifier(solver=LBFGS(l1=0.5), C=2, tol=1e-12)
    serial = model.fit(*blobs()).coef_
    first, second = (model.set_params(n_jobs=n_jobs).fit(*blobs()).coef_ for _ in range(2))
    assert_allclose(first, serial, atol=1e-5)
    assert_array_equal(first, second)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scale", [1e-3, 1e30, 1e90])
def test_features_of_any_size_give_finite_probabilities(scale):
    X, y = blobs()
    model = mg.Classifier(solver="lbfgs", fit_intercept=False, tol=1e-9, max_iter=50).fit(
        X * scale, y
    )
    assert_allclose(model.predict_proba(X * scale).sum(axis=1), 1)
    assert model.score(X * scale, y) > 0.6


def test_a_warm_start_saves_steps():
    model = mg.Classifier(solver="lbfgs", C=5, tol=1e-9, warm_start=True)
    cold = model.fit(*blobs()).n_iter_
    assert model.fit(*blobs()).n_iter_ < cold / 2


def test_what_cannot_be_summed_is_refused():
    with pytest.raises(ValueError, match="made of parts, with marginals"):
        mg.StructuredPredictor(own_structures.Joint(), solver="lbfgs").fit(
            *own_structures.matchings()
        )
    with pytest.raises(ValueError, match="cannot train squared slack"):
        mg.Classifier(solver="lbfgs", slack="squared").fit(*blobs())


def test_a_users_wrong_marginals_are_named():
    class Unnormalised(own_structures.Parts):
        def marginals(self, scores, context):
            return np.exp(scores) + 1, 0.0

    with pytest.raises(ValueError, match=r"marginals, on example \d+ of X: it must return"):
        mg.StructuredPredictor(Unnormalised(), solver="lbfgs").fit(*own_structures.matchings())

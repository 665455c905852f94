"""A user's structure with hidden variables."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import softmax

import margrave as mg
from margrave.solvers.registry import SOLVERS
from tests.estimators.own_structures import LatentJoint, LatentParts, altered, quadrants
from tests.solvers import judge

X, y = quadrants()
WAYS = [LatentJoint, LatentParts]
LABELS = np.arange(4) // 2  # of each state
BY_MARGIN = [name for name, solver in SOLVERS.items() if not solver.is_likelihood]


def by_sign(X, y):
    return [2 * label + (x[0] > 0) for x, label in zip(X, y, strict=True)]


def latent_objective(model):
    scores, is_wrong = X @ model.coef_.reshape(4, 3).T, np.array(y)[:, None] != LABELS
    slacks = (scores + is_wrong).max(axis=1) - np.where(is_wrong, -np.inf, scores).max(axis=1)
    return model.coef_ @ model.coef_ / 2 + model.C * sum(slacks ** (1 + (model.slack == "squared")))


@pytest.mark.parametrize(
    ("way", "solver"), [(LatentJoint, "dcd"), *((LatentParts, name) for name in BY_MARGIN)]
)
def test_the_objective_never_rises(way, solver):
    slack, found = (SOLVERS[solver].slacks or ["auto"])[-1], []
    model = mg.StructuredPredictor(way(), solver=solver, C=1, slack=slack, max_iter=10)
    model.fit(X, y, callbacks=lambda own, _: found.append(latent_objective(own)))
    assert [entry["objective"] for entry in model.history_] == pytest.approx(found, rel=1e-5)
    assert len(found) > 1
    assert all(later <= earlier for earlier, later in itertools.pairwise(found))
    assert (model.objective_, model.duality_gap_) == (pytest.approx(found[-1], rel=1e-5), None)


@pytest.mark.parametrize("way", WAYS)
def test_it_ends_at_the_optimum_for_its_own_completions(way):
    model = mg.StructuredPredictor(way(), C=1, slack="squared", tol=1e-6).fit(X, y)
    listed = []
    for x, label in zip(X, y, strict=True):
        rows = np.kron(np.eye(4), x)
        truth = way().latent(x, label, model.coef_)
        listed.append(judge.Outputs(rows[truth] - rows, 1.0 * (label != LABELS)))
    assert model.objective_ == pytest.approx(judge.solve(listed, 1, "squared")[0], rel=1e-4)
    assert model.objective_ < 0.9 * model.history_[0]["objective"]


@pytest.mark.parametrize("way", WAYS)
def test_it_solves_xor_and_survives_saving(way, tmp_path):
    structure, (X_test, y_test) = altered(way, init_latent=by_sign), quadrants(seed=1)
    mg.check_structure(structure, X[:6], y[:6])
    model = mg.StructuredPredictor(structure, C=[0.1, 1]).fit(X, y, *quadrants(seed=2))
    model.save(path := tmp_path / "model")
    loaded = [load(path, structure=structure) for load in (mg.load, mg.load_predictor)]
    for copy in model, pickle.loads(pickle.dumps(model)), *loaded:
        assert copy.predict(X_test) == y_test
        assert copy.score(X_test, y_test) == 1
        assert copy.score(X_test, [1 - label for label in y_test]) == 0


def test_without_label_from_latent_predictions_are_complete():
    structure = altered(LatentJoint, init_latent=by_sign, label_from_latent=None)
    assert mg.StructuredPredictor(structure).fit(X, y).predict(X) == by_sign(X, y)


def test_probabilities_are_those_of_complete_outputs():
    model = mg.StructuredPredictor(LatentParts(), C="auto").fit(X, y)
    model.calibrate(*quadrants(seed=1))
    scores = X @ model.coef_.reshape(4, 3).T
    np.testing.assert_allclose(model.predict_proba(X), softmax(scores / model.temperature_, axis=1))


def test_an_inexact_search_proves_no_objective():
    model = mg.StructuredPredictor(altered(LatentJoint, exact=False, init_latent=by_sign))
    assert model.fit(X, y).objective_ is None
    assert model.predict(X) == y


@pytest.mark.parametrize(
    ("members", "parameters", "message"),
    [
        ({}, {"solver": "lbfgs"}, "has latent trains by margin only"),
        ({}, {"warm_start": True}, "has latent cannot be trained with warm_start"),
        ({"loss_augmented_inference": None}, {"solver": "perceptron"}, "needs loss_augmented"),
        ({"size_joint_feature": None}, {}, "needs size_joint_feature or init_latent"),
        ({"init_latent": lambda X, y: y[1:]}, {}, "init_latent returned 39 outputs for 40"),
        ({"init_latent": lambda X, y: None}, {}, "result of init_latent must be a list"),
    ],
)
def test_refusals(members, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.StructuredPredictor(altered(LatentJoint, **members), **parameters).fit(X, y)


def test_an_error_in_latent_names_the_example():
    with pytest.raises(IndexError) as caught:
        mg.StructuredPredictor(LatentJoint()).fit(X, [*y[:3], 2, *y[4:]])
    assert caught.value.__notes__ == ["raised by the structure's latent, on example 3 of X"]


def worst(x, y, w):
    return 2 * y + (w.reshape(2, 2, 3)[y] @ x).argmin()


@pytest.mark.parametrize(
    ("way", "members", "message"),
    [
        (LatentJoint, {"latent": worst}, "latent, on example 0 .* does not maximise the score"),
        (LatentJoint, {"latent": lambda x, y, w: 3 - 2 * y}, "latent, .* but the truth is"),
        (LatentJoint, {"init_latent": lambda X, y: y}, "init_latent, .* but the truth is"),
        (LatentJoint, {"loss": np.not_equal}, "hidden variables cost 0"),
        (LatentParts, {"part_costs": None}, "hidden variables cost 0"),
    ],
)
def test_check_structure_names_the_fault(way, members, message):
    with pytest.raises(ValueError, match=message):
        mg.check_structure(altered(way, **members), X[:6], y[:6])

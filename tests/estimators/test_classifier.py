"""The classifier, against scikit-learn's checks, LIBLINEAR and a QP solver."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import margrave as mg
from margrave.solvers.registry import SOLVERS
from tests.solvers import judge
from tests.solvers.problems import COSTS, blobs, class_weights, listed_classes

X, Y = blobs()
EQUIVALENCE = {f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "failing"),
    [
        ({}, set()),
        ({"learning": "local"}, set()),
        ({"learning": "local", "estimator": LogisticRegression()}, set()),
        ({"solver": "bcfw"}, set()),
        ({"solver": "cutting-plane"}, set()),
        ({"solver": "one-slack"}, set()),
        ({"solver": "sgd"}, EQUIVALENCE),  # an online solver takes a step for each repeat
        ({"solver": "perceptron"}, EQUIVALENCE),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_scikit_learn_checks(options, failing):
    results = check_estimator(mg.Classifier(**options), on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 50
    assert failed.keys() == failing, failed


@pytest.mark.parametrize("solver", ["dcd", "bcfw", "cutting-plane"])
def test_reaches_liblinears_objective_on_dna(solver, data_dir):
    train, test = (
        load_svmlight_file(data_dir / "multiclass" / name, n_features=180)
        for name in ("dna.scale.gz", "dna.scale.t.gz")
    )
    model = mg.Classifier(solver=solver, slack="linear", fit_intercept=False, tol=1e-4).fit(*train)
    assert model.objective_ == pytest.approx(18.541, abs=0.003)
    assert model.score(*test) == pytest.approx(0.9469, abs=0.003)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"slack": "linear"}, {"multi_class": "crammer_singer"}),
        ({"learning": "local"}, {"loss": "squared_hinge"}),
        ({"learning": "local", "slack": "linear"}, {"loss": "hinge"}),
    ],
    ids=str,
)
def test_agrees_with_liblinear(ours, theirs):
    model = mg.Classifier(C=0.1, scale=False, tol=1e-8, **ours).fit(X, Y)
    peer = LinearSVC(C=0.1, tol=1e-8, max_iter=10**5, random_state=0, **theirs).fit(X, Y)
    assert_allclose(model.decision_function(X), peer.decision_function(X), atol=3e-3)
    assert_array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))


@pytest.mark.parametrize("rescale", ["margin", "slack"])
def test_costs_and_both_kinds_of_weight_enter_the_objective(rescale):
    weights = np.arange(len(Y)) % 4 / 2
    model = mg.Classifier(loss=COSTS, rescale=rescale, class_weight={0: 3, 2: 0.5}, tol=1e-6)
    model.set_params(C=0.1, scale=False).fit(X, Y, sample_weight=weights)
    importance = weights * np.array([3, 1, 0.5])[Y]
    examples = listed_classes(X, Y, COSTS, rescale=rescale)
    optimum, best = judge.solve(examples, 0.1, "squared", importance)
    assert model.objective_ == pytest.approx(optimum, rel=1e-5)
    assert_allclose(class_weights(model), best, atol=0.01)


@pytest.mark.parametrize("solver", ["dcd", "bcfw", "cutting-plane", "one-slack"])
def test_a_weight_equals_repetition(solver):
    counts = np.arange(len(Y)) % 4
    weighted = mg.Classifier(solver=solver).fit(X, Y, sample_weight=counts)
    repeated = mg.Classifier(solver=solver).fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert_array_equal(class_weights(weighted), class_weights(repeated))


def test_balanced_classes_have_equal_totals():
    balanced = mg.Classifier(class_weight="balanced").fit(X, Y)
    weighted = mg.Classifier().fit(X, Y, sample_weight=len(Y) / 3 / np.bincount(Y)[Y])
    assert_allclose(class_weights(balanced), class_weights(weighted))


def test_class_weight_may_name_a_class_that_a_fold_lacks():
    model = mg.Classifier(class_weight={0: 1, 1: 1, 2: 1, 3: 5}).fit(X, Y)
    assert_array_equal(model.coef_, mg.Classifier().fit(X, Y).coef_)


def test_global_learning_suits_three_classes_in_a_row():
    rows, labels = np.linspace(-1, 1, 9)[:, None], np.repeat([0, 1, 2], 3)
    models = (mg.Classifier(learning=way, C=100).fit(rows, labels) for way in ("global", "local"))
    together, apart = (model.objective_ for model in models)
    assert together < apart / 5


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()], ids=str)
def test_an_outside_estimator_learns_each_class(estimator, tmp_path):
    model = mg.Classifier(learning="local").fit(X, Y).set_params(estimator=estimator)
    model.fit(iter(X), Y)
    expected = OneVsRestClassifier(estimator).fit(X, Y).predict(X)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(iter(X)), expected)
    assert model.score(iter(X), Y) == np.mean(expected == Y)
    assert not hasattr(model, "coef_")
    weighted = model.set_params(class_weight={0: 9}).fit(X, Y).predict(X)
    assert np.sum(weighted == 0) > np.sum(expected == 0)
    with pytest.raises(ValueError, match="use pickle"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="no development data"):
        model.fit(X, Y, X, Y)
    model.set_params(estimator=None, solver="sgd", warm_start=True).fit(X, Y)
    assert model.coef_.shape == (3, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning": "both"}, "learning must be"),
        ({"rescale": "both"}, "rescale must be"),
        ({"estimator": GaussianNB()}, "needs learning='local'"),
        ({"learning": "local", "loss": COSTS}, "need learning='global'"),
        ({"loss": np.ones((2, 2))}, "there are 3 labels"),
        ({"class_weight": {"zero": 2}}, "names 'zero'"),
        ({"class_weight": {0: -1}}, "a class weight must be"),
        ({"class_weight": {0: 0, 1: 0, 2: 0}}, "every row with a weight of zero"),
        ({"class_weight": [1, 2, 3]}, "class_weight must be"),
    ],
)
def test_a_bad_parameter_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        mg.Classifier(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([[1], [2]], [0], "2 rows, but y has 1"),
        ([[1, np.nan], [3, np.inf]], [0, 1], "row 1, feature 1 is inf"),
        (pd.DataFrame({"a": [1, 2], "b": pd.date_range("2020", periods=2)}), [0, 1], "dates"),
        (scipy.sparse.csc_array([[0, np.inf], [1, 0]]), [0, 1], "row 0, feature 1 is inf"),
        ([1, 2], [0, 1], "Expected 2D"),
        (np.empty((0, 2)), [], "0 sample"),
        ([[1], [2]], ["a", b"b"], "row 1: a label must be"),
        ([[1], [2]], [np.nan, None], "every label in y is unknown"),
        ([[1], [2]], np.array([1, 2], "datetime64[ns]"), "y holds dates"),
        ([[1], [2]], [1, 0.5], "row 1: a label must be"),
    ],
)
def test_bad_data_is_explained(rows, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mg.Classifier().fit(rows, labels)


def in_halves(rows):
    """Return a CSR matrix that lists every entry twice."""
    values, columns = np.tile(rows / 2, 2).ravel(), np.tile(np.arange(4), 2 * len(rows))
    return scipy.sparse.csr_array((values, columns, np.arange(len(rows) + 1) * 8))


FORMS = [iter, np.ndarray.tolist, np.asfortranarray, pd.DataFrame, in_halves]
FORMS += [getattr(scipy.sparse, f"{name}_matrix") for name in ("csc", "coo", "lil", "dok")]


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_rows_gives_the_same_model(form):
    model, plain = mg.Classifier().fit(form(X), iter(Y)), mg.Classifier().fit(X, Y)
    assert_allclose(model.decision_function(form(X)), plain.decision_function(X))
    assert model.score(form(X), pd.Series(Y, index=Y)) == plain.score(X, Y)


@pytest.mark.parametrize("labels", [[7, -2, 10**12], ["é", "名", "a\0"], [1, "1", 2], ["x"] * 3])
def test_labels_come_back_as_given(labels, tmp_path):
    mg.Classifier(C=10).fit(np.eye(3), labels).save(tmp_path / "model")
    model = mg.load(tmp_path / "model")
    assert model.predict(np.eye(3)).tolist() == labels
    assert model.score(np.eye(3), [*labels[:2], "new"]) == 2 / 3


def test_the_warning_short_of_tol_points_at_the_caller():
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        mg.Classifier(max_iter=1, tol=1e-9).fit(X, Y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tiny_c_still_learns(solver):
    assert mg.Classifier(solver=solver, C=1e-6, scale=False).fit(X, Y).score(X, Y) > 0.6


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [-1e30, 0])
def test_extreme_values_give_finite_scores(size, solver):
    rows = np.eye(3) * size
    model = mg.Classifier(solver=solver, max_iter=20).fit(rows, [0, 1, 2])
    assert np.isfinite(model.decision_function(rows)).all()
    assert model.score(rows, [0, 1, 2]) == (1 if size else 1 / 3)


def test_a_loaded_model_is_the_saved_one(tmp_path):
    frame = pd.DataFrame(X, columns=["a b", "c:d", "e\n", "f"])
    costs = pd.DataFrame(COSTS).iloc[::-1, ::-1]
    model = mg.Classifier(loss=costs, class_weight={np.int64(1): 2}, solver=mg.solvers.BCFW())
    model.fit(frame, Y).save(tmp_path / "model")
    loaded = mg.load(tmp_path / "model")
    assert_array_equal(loaded.decision_function(frame), model.decision_function(frame))
    assert loaded.strongest_weights(3) == model.strongest_weights(3)
    assert loaded.fit(frame, Y).objective_ == model.objective_
    assert_array_equal(loaded.predict(frame.iloc[:, ::-1]), model.predict(frame))


def test_a_model_without_means_locates_a_missing_number():
    model = mg.load(Path(__file__).parents[1] / "fixtures" / "classifier.margrave")
    rows = np.zeros((2, model.n_features_in_))
    rows[1, 0] = np.nan
    with pytest.raises(ValueError, match="row 1, feature 0 is nan"):
        model.predict(rows)

"""Going on from an earlier model: ``warm_start`` and ``partial_fit``."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import margrave as mg
from margrave.solvers import BCFW, SGD, Perceptron
from tests.solvers.problems import COSTS, blobs, class_weights

X, Y = blobs(90)
CERTIFIED = ["dcd", "ms-dcd", "demi-dcd", "bcfw", "cutting-plane", "one-slack"]
ONLINE = ["perceptron", "margin-perceptron", "sgd"]
TOL = 0.005


def sentences():
    words = [f"w{int(value)}" for value in X[:, :3].argmax(axis=1) * 10 + X[:, 3] * 2]
    return np.reshape(words, (-1, 3)).tolist(), Y.reshape(-1, 3).tolist()


def assert_as_good_as_cold(warm, *data, **options):
    cold = clone(warm).fit(*data, **options)
    assert_array_equal(warm.classes_, cold.classes_)
    for one, other in (warm, cold), (cold, warm):
        assert one.duality_gap_ <= TOL
        assert one.objective_ * (1 - one.duality_gap_) <= other.objective_ * (1 + 1e-9)
    return cold


@pytest.mark.parametrize("solver", CERTIFIED)
@pytest.mark.parametrize(
    ("model", "data"),
    [(mg.Classifier(), (X, Y)), (mg.SequenceTagger(min_count=2), sentences())],
    ids=["classes", "chains"],
)
def test_a_path_over_c_reaches_the_same_optima_in_fewer_passes(model, data, solver):
    warm, saved = clone(model).set_params(solver=solver, warm_start=True, tol=TOL), 0
    for C in 0.2, 0.25, 0.3, 0.35, 0.28:
        warm.set_params(C=C).fit(*data)
        saved += assert_as_good_as_cold(warm, *data).n_iter_ - warm.n_iter_
    assert saved > 0


@pytest.mark.parametrize("solver", CERTIFIED)
@pytest.mark.parametrize(
    ("changes", "data", "weights"),
    [
        ({"C": 0.001}, (X, Y), None),
        ({"slack": "linear"}, (X, Y), None),
        ({"slack": "squared", "solver": "dcd"}, (X, Y), None),
        ({"solver": BCFW(pairwise=False)}, (X, Y), None),
        ({"solver": "one-slack"}, (X, Y), None),
        ({"loss": COSTS}, (X, Y), None),
        ({"learning": "local"}, (X, Y), None),
        ({"fit_intercept": False}, (X, Y), None),
        ({}, (X, Y), np.linspace(0.01, 2, 90)),
        ({}, (X, Y), np.arange(90) % 3),
        ({}, (-X, Y), None),
        ({}, (X, Y[::-1]), None),
        ({}, (X[:, :2], Y % 2), None),
    ],
)
def test_a_warm_start_is_right_whatever_has_changed(changes, data, weights, solver):
    warm = mg.Classifier(solver=solver, warm_start=True, tol=TOL).fit(X, Y)
    warm.set_params(**changes).fit(*data, sample_weight=weights)
    assert_as_good_as_cold(warm, *data, sample_weight=weights)


@pytest.mark.parametrize("solver", CERTIFIED)
def test_a_warm_tagger_follows_new_weights_data_and_counts(solver):
    warm, (words, tags) = mg.SequenceTagger(solver=solver, warm_start=True, tol=TOL), sentences()
    weights = np.arange(len(words)) % 3
    warm = pickle.loads(pickle.dumps(warm.fit(words, tags))).fit(words, tags, sample_weight=weights)
    assert_as_good_as_cold(warm, words, tags, sample_weight=weights)
    assert_as_good_as_cold(warm.set_params(min_count=9).fit(words, tags), words, tags)
    assert_as_good_as_cold(warm.fit(words, np.mod(tags, 2)), words, np.mod(tags, 2))


@pytest.mark.parametrize("solver", ["one-slack", "rsd", "dcd"])
def test_a_swap_of_tokens_with_one_label_gives_no_false_certificate(solver):
    tags = [[0] * 6 + [1], [1] * 6 + [0], [0] * 7, [1] * 7]
    for seed in range(25):
        rng = np.random.default_rng(seed)
        tokens = list(rng.normal(size=(4, 7, 3)))
        warm = mg.SequenceTagger(solver=solver, C=1, tol=TOL, warm_start=True).fit(tokens, tags)
        changed = tokens[rng.integers(4)]
        changed[[1, 4]] = changed[[4, 1]]
        assert_as_good_as_cold(warm.fit(tokens, tags), tokens, tags)


def test_an_online_solver_starts_from_the_weights():
    warm = mg.Classifier(C=10, warm_start=True).fit(np.eye(3), [0, 1, 2])
    before = warm.coef_.copy()
    warm.set_params(solver="perceptron").fit(np.eye(3)[:2], [0, 1])  # with nothing to correct
    assert_allclose(warm.coef_, before)
    assert_as_good_as_cold(warm.set_params(solver="dcd", tol=TOL).fit(X, Y), X, Y)


def test_only_online_solvers_take_batches():
    assert not hasattr(mg.Classifier(), "partial_fit")
    with pytest.raises(ValueError, match=r"online solver: perceptron, .*sgd"):
        mg.SequenceTagger(solver=BCFW()).partial_fit([["a"]], [[0]])


def test_batches_of_one_make_the_plain_averaged_perceptron():
    model, weights, visited = mg.Classifier(solver="perceptron", scale=False), np.zeros((3, 5)), []
    for row, label in zip(X, Y, strict=True):
        model.partial_fit([row], [label], classes=[0, 1, 2])
        row, units = np.append(row, 1), np.eye(3)
        weights = weights + np.outer(units[label] - units[(weights @ row).argmax()], row)
        visited.append(weights)
    assert_allclose(class_weights(model), np.mean(visited, axis=0).ravel(), atol=1e-4)
    assert model.objective_ is None


def test_sgd_over_batches_nears_the_optimum():
    model = mg.Classifier(solver=SGD(n_examples=90), C=0.1)
    best = mg.Classifier(C=0.1, tol=1e-6).fit(X, Y)
    for batch in np.split(np.arange(90), 3) * 30:
        model.partial_fit(X[batch], Y[batch])
    assert_allclose(class_weights(model), class_weights(best), atol=0.02)


@pytest.fixture(params=["kept", "loaded"])
def between(request, tmp_path):
    """What happens to a model between two batches."""

    def reload(model):
        model.save(tmp_path / "model")
        return mg.load(tmp_path / "model")

    return reload if request.param == "loaded" else lambda model: model


@pytest.mark.parametrize("learning", ["global", "local"])
@pytest.mark.parametrize("solver", [*ONLINE, Perceptron(average=False)], ids=str)
def test_a_batch_may_bring_columns_and_classes(solver, learning, between):
    frame, labels = pd.DataFrame(np.eye(3), columns=list("pqr")), np.array(["m", "z", "a"])
    old, new = [0, 1] * 10, [2] * 60
    model = mg.Classifier(solver=solver, learning=learning, fit_intercept=False)
    model = between(model.partial_fit(frame.iloc[old, :2], labels[old]))
    model.partial_fit(frame.iloc[new], labels[new])
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.coef_[1, 0] >= model.coef_[2, 0]  # a perceptron leaves a tie that it wins
    assert model.coef_[2, 1] > model.coef_[1, 1]
    assert not model.coef_[0, :2].any()
    assert model.predict(frame)[2] == "a"


# A plain perceptron stops at a tie that it wins, and its mean then stays just short of that.
@pytest.mark.parametrize("solver", [Perceptron(average=False), "margin-perceptron", "sgd"], ids=str)
@pytest.mark.parametrize("token", [str, lambda word: {word: 1.0}], ids=["words", "dicts"])
def test_a_batch_may_bring_words_and_tags(token, solver, between):
    old, new = [token("cats"), token("sleep")], [token("big"), token("red")]
    tagger = mg.SequenceTagger(solver=solver).partial_fit([old] * 20, [["N", "V"]] * 20)
    tagger = between(tagger).partial_fit([new, old] * 20, [["J", "A"], ["N", "V"]] * 20)
    assert tagger.predict([old, new]) == [["N", "V"], ["J", "A"]]


@pytest.mark.parametrize("solver", ONLINE)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_small_batch_does_not_undo_a_large_one(method, solver, between):
    model = between(getattr(mg.Classifier(solver=solver), method)(*blobs(900)))
    before = class_weights(model)
    model.partial_fit(X[:3], (Y[:3] + 1) % 3)
    assert 0 < np.linalg.norm(class_weights(model) - before) < 0.1 * np.linalg.norm(before)


@pytest.mark.parametrize("solver", ONLINE)
@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X[:, :3], Y, "has 3 features"),
        (np.hstack([X, X * np.inf]), Y, "row 0, feature 4"),
        (np.hstack([X, X]), Y + 1, "there are 4 labels"),
        (X, Y[1:], "89 labels"),
    ],
)
def test_a_failed_batch_leaves_the_model_intact(rows, labels, message, solver):
    model = mg.Classifier(solver=solver, loss=COSTS).partial_fit(X, Y)
    twin = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(rows, labels)
    assert_array_equal(model.decision_function(X), twin.decision_function(X))
    assert_array_equal(model.partial_fit(X, Y).coef_, twin.partial_fit(X, Y).coef_)


def test_a_failed_batch_leaves_no_words_behind():
    tagger = mg.SequenceTagger(solver="sgd").partial_fit([[{"a": 1}, {"b": 1}]], [[0, 1]])
    with pytest.raises(ValueError, match="sequence 0, token 1"):
        tagger.partial_fit([[{"c": 1}, {"d": np.nan}]], [[2, 3]])
    tagger.partial_fit([[{"a": 1}]], [[0]])
    assert (sorted(tagger.get_feature_names_out()), list(tagger.classes_)) == (["a", "b"], [0, 1])


def test_what_the_weights_mean_cannot_change_between_batches(between):
    frame = pd.DataFrame(X, columns=list("pqrs"))
    model = between(mg.Classifier(solver="sgd").partial_fit(frame, Y))
    with pytest.raises(ValueError, match="'s'"):
        model.partial_fit(frame.iloc[:, :3].assign(t=0), Y)
    with pytest.raises(ValueError, match=r"fit_intercept .* cannot change"):
        model.set_params(fit_intercept=False).partial_fit(frame, Y)

"""The inputs that users bring, good and bad."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import margrave as mg
from tests.estimators.forms import FORMS, MAIN_FORMS, data, fitted

SOLVERS = ["dcd", "perceptron", "margin-perceptron"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_learned_and_left_unchanged(form):
    (X, y), (X_new, y_new) = data(form), data(form, seed=1)
    before = pickle.dumps((X, y, X_new))
    tagger = mg.SequenceTagger(FORMS[form][0], min_count=2).fit(X, y)
    assert tagger.predict(X_new) == y_new
    assert pickle.dumps((X, y, X_new)) == before


@pytest.mark.parametrize("form", ["csr", "dok", "strided", "number-lists", "number-frame"])
def test_a_matrix_gives_the_same_model_however_it_is_stored(form):
    assert_allclose(fitted(form).coef_, fitted("dense").coef_)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows: (iter(row) for row in rows),
        lambda rows: tuple(map(tuple, rows)),
        lambda rows: pd.Series(rows, index=range(len(rows), 0, -1)),
        lambda rows: [pd.Series(row, dtype="category") for row in rows],
        lambda rows: np.array(list(map(np.array, rows)), object),
    ],
    ids=["generators", "tuples", "series", "categories", "arrays"],
)
def test_any_iterable_holds_sequences(wrap):
    X, y = data("words")
    tagger = mg.SequenceTagger().fit(wrap(X), wrap(y))
    assert_array_equal(tagger.coef_, fitted("words").coef_)
    assert tagger.predict(wrap(X)) == y
    assert tagger.score(wrap(X), wrap(y)) == 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([["a"], ["b"], ["c"]], [[0], [1]], "X has 3 sequences, but y has 2"),
        ([["a"], ["b", "c"]], [[0], [1, 0, 1]], "sequence 1 has 2 tokens.* 3 labels"),
        ([], [], "no tokens"),
        ([[], []], [[], []], "no tokens"),
        (["Ada", "left"], ["name", "verb"], "list of sequences"),
        ([["Ada", "left"]], ["name", "verb"], "y must be a list of sequences"),
        ([{"w": "a"}, {"w": "b"}], [0, 1], "list of sequences"),
        ([("Ada", "NNP"), ("left", "VBD")], ["name", "verb"], "list of sequences"),
        (np.eye(2), [0, 1], "list of sequences"),
        (np.eye(2), [[0, 1], [1, 0]], "list of sequences"),
        (scipy.sparse.eye(2), [0, 1], "list of sequences"),
        (pd.DataFrame({"word": ["a"]}), [[0]], "list of sequences"),
        ("Ada left", [[0, 1]], "list of sequences"),
        ([["a"]], None, "requires y"),
        ([["a"], ["b", "c"]], [[None], [1, b"c"]], "sequence 1, token 1: a label"),
        ([["a"], ["b", "c"]], [[0], [1, np.inf]], "sequence 1, token 1: a label"),
        ([["a"], ["b", "c"]], [[0], [[1], 0]], "sequence 1, token 0: a label"),
    ],
)
def test_bad_training_data_is_explained(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.SequenceTagger().fit(X, y)


BAD_VALUES = {"nan": np.nan, "inf": np.inf, "-inf": -np.inf, "none": None}
BAD_TOKENS = {
    **{f"value-{k}": ({"k": 1}, {"k": v}, "key 'k'") for k, v in BAD_VALUES.items()},
    **{f"vector-{k}": ({"k": [1, 2]}, {"k": [1, v]}, "key 'k'") for k, v in BAD_VALUES.items()},
    **{f"row-{v}": ([1.0, 2.0], [1.0, v], "feature 1") for v in (np.inf, -np.inf)},
    "nested": ({"k": 1}, {"k": {"j": np.nan}}, "key 'k:j'"),
    "too-large": ({"k": 1}, {"k": 1e200}, "key 'k'"),
    "too-large-for-a-float": ({"k": 1}, {"k": 10**400}, "key 'k'"),
    "complex": ({"k": 1}, {"k": 1j}, "key 'k'"),
    "bytes": ({"k": 1}, {"k": b"word"}, "key 'k'"),
    "matrix-value": ({"k": 1}, {"k": np.eye(2)}, "key 'k'"),
    "none-key": ({"k": 1}, {None: 1}, "name"),
    "none-attribute": (["a"], ["a", None], "name"),
    "surrogate-attribute": (["a"], ["\ud800"], "Unicode"),
    "word-among-dicts": ({"k": 1}, "word", "takes a dict"),
    "none-word": ("a", None, "column 0"),
    "nan-cell": (("a", "b"), ("a", np.nan), "column 1"),
    "surrogate-word": ("a", "\udc80", "Unicode"),
    "dict-among-words": ("a", {"k": 1}, "takes a string"),
    "too-few-columns": (("a", "b"), ("a",), "1 column"),
    "too-many-columns": ("a", ("a", "b"), "2 column"),
}


@pytest.mark.parametrize(("good", "bad", "what"), BAD_TOKENS.values(), ids=BAD_TOKENS)
def test_a_bad_token_is_named(good, bad, what):
    X, y = [[good]] * 600 + [[], [good, good, bad]], [[0]] * 600 + [[], [0, 1, 1]]
    tagger = mg.SequenceTagger(n_jobs=2).fit([[good]], [[0]])
    for use in tagger.fit, tagger.score, lambda X, y: tagger.predict(X):
        with pytest.raises((TypeError, ValueError), match=f"sequence 601, token 2.*{what}"):
            use(X, y)


@pytest.mark.parametrize(
    ("form", "sequence", "message"),
    [
        ("dense", np.ones((2, 7)), "sequence 0 has 7 features.*has 6"),
        ("dense", scipy.sparse.eye(2, 5), "sequence 0 has 5 features.*has 6"),
        ("dense", scipy.sparse.eye(2, 6) * np.inf, "sequence 0, token 0, feature 0"),
        ("dense", np.ones((2, 6), complex), "sequence 0.*Complex"),
        ("dense", ["Ada"], "sequence 0 is not a matrix"),
        ("words", np.ones((2, 6)), "sequence 0 is a matrix"),
        ("dicts", scipy.sparse.eye(2), "sequence 0 is a matrix"),
    ],
)
def test_input_of_another_form_is_refused(form, sequence, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fitted(form).predict([sequence])


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_empty_sequences_change_nothing(form):
    (X, y), tagger = data(form), fitted(form)
    empty = FORMS[form][1](np.arange(0))
    padded = clone(tagger).fit([empty, *X, []], [[], *y, []])
    assert padded.objective_ == pytest.approx(tagger.objective_, rel=tagger.tol)
    assert padded.predict([[], X[0], empty]) == [[], y[0], []]
    assert padded.predict([empty]) == [[]]
    assert padded.predict([]) == []


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("token", ["a", "", {}, [], {"k": 0}, [0.0]], ids=repr)
def test_one_token_and_one_label(token, solver):
    tagger = mg.SequenceTagger(solver=solver).fit([[token]], [["only"]])
    assert tagger.predict([[token] * 3]) == [["only"] * 3]


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_sequence_of_100_000_tokens(solver):
    X, y = [["a", "b", "c", "b"] * 25_000], [[0, 1, 2, 1] * 25_000]
    assert mg.SequenceTagger(solver=solver, tol=0.5).fit(X, y).predict(X) == y


@pytest.mark.parametrize(
    "labels",
    [
        [10, -3, 2],
        [0, 2**40, 7],
        [-1, 2**63 + 1, 0],
        ["名詞", "глагол", "🙂"],
        ["a\0", "a", ""],
        [1, "1", "one"],
        [True, False],
    ],
    ids=ascii,
)
def test_labels_come_back_as_given(labels, tmp_path):
    X = [list("abc"[: len(labels)])]
    tagger = mg.SequenceTagger().fit(X, [labels])
    tagger.save(tmp_path / "model")
    for model in tagger, mg.load(tmp_path / "model"):
        assert repr(model.predict(X)) == repr([labels])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("size", [1.0, 1e5, 1e30, 1e100])
def test_negative_and_huge_values_are_kept(size, solver):
    X, y = [[{"k": size}, {"k": -size}], [{"k": -size}], [{"k": size}]], [[1, 0], [0], [1]]
    tagger = mg.SequenceTagger(solver=solver).fit(X, y)
    assert tagger.predict([[{"k": -size}, {"k": size}]]) == [[0, 1]]
    assert np.isfinite(tagger.coef_).all()
    assert np.isfinite(tagger.objective_)


def test_odd_feature_names_survive_saving_and_inspection(tmp_path):
    names = ["a b", "a\nb", "a:b", "a\0b", "a\0", "a", "", "[bold]é\t"]
    X, y = [[[name]] for name in names], [[k] for k in range(len(names))]
    mg.SequenceTagger().fit(X, y).save(tmp_path / "model")
    tagger = mg.load(tmp_path / "model")
    assert sorted(tagger.get_feature_names_out()) == sorted(names)
    assert {(name, k) for name, k, _ in tagger.strongest_weights(len(names))} == {
        (name, k) for k, name in enumerate(names)
    }
    assert tagger.predict(X) == y


def test_features_first_seen_at_prediction_are_ignored():
    tagger, (X, y) = fitted("embeddings"), data("embeddings", seed=1)
    extra = {"new": 1e9, "word": "new", "other": np.full(4, 1e9)}
    assert tagger.predict([[token | extra for token in sequence] for sequence in X]) == y
    assert len(tagger.get_feature_names_out()) == tagger.n_features_ == 7


def test_a_label_first_seen_at_evaluation_is_an_error():
    assert (
        fitted("words").score([["Ada", "saw", "Paris"], ["Ada"]], [["name", 0, "new"], [0]]) == 0.25
    )


def test_spaces_around_a_label_make_no_other_class():
    X, y = [["a", "b"], ["c", "d"]], [["B-person", "O"], ["B-person ", "O"]]
    model = mg.SequenceTagger().fit(X, y)
    assert model.classes_.tolist() == ["B-person", "O"]
    assert model.predict(X) == [["B-person", "O"]] * 2


def test_tokens_with_no_known_key_are_refused():
    model = mg.SequenceTagger().fit([[{"word": "a"}, {"word": "b"}]], [["A", "B"]])
    for X in [[{"Word": "a"}] * 10], [[{"Word": "a"}] * 5] * 2:
        with pytest.raises(ValueError, match=r"they are 'Word', but it was trained on 'word'"):
            model.predict(X)
    for tokens in [{"word": "new"}] * 10, [{"Word": "a"}] * 9, [{}] * 10:
        assert model.predict([tokens]) == model.predict([[{}] * len(tokens)] * 2)[:1]

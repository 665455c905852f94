import contextlib
import itertools
import pickle
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import margrave as mg
from margrave._core.contract import Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.buffers import Ints
from margrave.features.arcs.heads import RUN, ArcFeatures
from margrave.features.arcs.words import ParserWords
from margrave.features.sequences import as_batch
from margrave.formats.model_file import read_model, write_model
from margrave.formats.tokens.trees import check_heads
from margrave.solvers.registry import SOLVERS
from tests.estimators import tampering
from tests.estimators.fits import EXAMPLES, trees

X, y = trees()
X_TEST, Y_TEST = mg.formats.read_trees(EXAMPLES / "trees-test.conllu")
HEADS = [[head for head, _ in tree] for tree in y]
CROSSING, TWO_ROOTS, CHAIN = [3, 0, 2, 2], [0, 1, 0, 3], [0, 1, 2, 3]


def parser(**parameters):
    return mg.DependencyParser(**{"hash_bits": 13} | parameters)


@pytest.fixture(scope="module")
def model():
    return parser().fit(X, y)


def arc_scores(sentences, example, weights):
    features = ArcFeatures.of(ParserWords(as_batch(sentences), 4), 8, len(weights))
    features.score(example, Weights.of(weights), work := Workspace())
    return features, work.scores.used().copy()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_arc_scores_its_features_times_the_weights(dtype):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=5 + 2**8 + RUN).astype(dtype)
    many_tags = [(f"w{k}", f"T{rng.integers(15)}", "_", "_") for k in range(40)]
    sentences = [X[0][:1], X[2], many_tags, X[7]]
    for example, tokens in enumerate(sentences):
        features, scores = arc_scores(sentences, example, weights)
        arcs = np.flatnonzero(1 - np.eye(len(tokens) + 1)[1:])
        parts, vectors = Ints(), Vectors()
        parts.fill(arcs)
        features.expand(example, parts, vectors)
        rows = vectors.values.used(), vectors.indices.used(), vectors.indptr.used()
        matrix = scipy.sparse.csr_array(rows, shape=(len(arcs), len(weights)))
        matrix.check_format()
        np.testing.assert_allclose(scores[arcs], matrix @ weights.astype(float), atol=1e-9)


def test_scores_do_not_depend_on_the_neighbouring_sentences():
    weights = np.random.default_rng(0).normal(size=5 + 2**8 + RUN)
    for example in range(3):
        alone = arc_scores([X[example]], 0, weights)[1]
        np.testing.assert_array_equal(arc_scores(X[:3], example, weights)[1], alone)


def test_it_fits_and_generalises(model):
    assert model.predict(X) == y
    assert mg.metrics.las(Y_TEST, model.predict(X_TEST)) > 0.9
    assert model.classes_.tolist() == sorted({relation for tree in y for _, relation in tree})


@pytest.mark.parametrize("projective", [True, False])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_trains_it(solver, projective):
    model = parser(solver=solver, projective=projective, n_jobs=2, hash_bits=12).fit(X[:4], y[:4])
    assert mg.metrics.las(y[:4], model.predict(X[:4])) > 0.9


def test_certified_solvers_agree():
    fits = [parser(solver=s, tol=1e-3).fit(X[:4], y[:4]) for s in ("dcd", "demi-dcd", "ms-dcd")]
    assert [fit.objective_ for fit in fits] == pytest.approx([fits[0].objective_] * 3, rel=2e-3)


@pytest.mark.parametrize(
    ("heads", "projective", "single_root"),
    [(CHAIN, True, True), (CROSSING, False, True), (TWO_ROOTS, True, False)],
)
def test_the_decoder_suits_the_treebank(heads, projective, single_root):
    model = parser().fit([list("abcd")], [heads])
    assert (model.projective_, model.single_root_) == (projective, single_root)
    assert model.predict([list("abcd")]) == [heads]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["margin-perceptron", "dcd", "lbfgs"])
@pytest.mark.parametrize("heads", [CROSSING, TWO_ROOTS])
def test_a_tree_that_the_decoder_cannot_give_does_no_harm(solver, heads):
    model = parser(solver=solver, projective=True, single_root=True)
    model.fit([*X[:4], X[8][:4]], [*HEADS[:4], heads])
    assert model.predict([X[8][:4]]) != [heads]
    assert model.score(X[:4], HEADS[:4]) > 0.9


@pytest.mark.parametrize("n_columns", [1, 2, 3])
def test_fewer_columns_and_no_relations(n_columns, tmp_path):
    inputs = [[t[:n_columns] if n_columns > 1 else t[0] for t in tokens] for tokens in X]
    parser().fit(inputs, HEADS).save(tmp_path / "model")
    assert mg.load(tmp_path / "model").predict(inputs) == HEADS


@pytest.mark.parametrize("names", [(7, -2), ("主语", "a:b\0\n"), ("dep", "dep")])
def test_relations_come_back_as_given(names, tmp_path):
    truth = [[(2, names[0]), (0, names[1])], []]
    parser().fit([["a", "b"], []], truth).save(tmp_path / "model")
    assert mg.load(tmp_path / "model").predict([["a", "b"], []]) == truth


def test_empty_short_long_and_unseen_sentences(model):
    assert model.predict([]) == []
    assert model.predict([[]]) == [[]]
    unseen = ("?", "NOUN", "", "=|")
    empty, short, long = model.predict([[], [("?", "", "", "")], [unseen] * 300])
    assert (empty, short) == ([], [(0, "root")])
    assert [head == 0 for head, _ in long] == [relation == "root" for _, relation in long]
    assert sum(head == 0 for head, _ in long) == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows: (iter(row) for row in rows),
        lambda rows: tuple(map(tuple, rows)),
        lambda rows: [np.array(row, object) for row in rows],
        pd.Series,
    ],
)
def test_other_containers_give_the_same_model(model, wrap):
    other = parser().fit(wrap(X), wrap(y))
    np.testing.assert_array_equal(other._model.weights.values, model._model.weights.values)


@pytest.mark.parametrize(
    ("sentences", "truth", "message"),
    [
        ([], [], "no tokens"),
        ([["a"]], [[0], [0]], "1 sequences, but y has 2"),
        ([["a"], ["a", "b"]], [[0], [0]], "sequence 1 has 2 tokens in X, but 1"),
        (["a", "b"], [2, 0], "list of sequences"),
        ([["a", None]], [[2, 0]], "token 1, column 0 is None"),
        ([[("a", np.nan)]], [[0]], "column 1 is nan"),
        ([[{"a": 1}]], [[0]], "a string or a tuple"),
        ([[("a", "X"), ("b",)]], [[2, 0]], "token 1 .* 1 column"),
        ([[tuple("abcde")]], [[0]], "5 columns"),
        ([np.zeros((1, 2))], [[0]], "matrix"),
        ([["a", "b"]], [[0, 3]], "token 1: the head is 3"),
        ([["a", "b"]], [[-1, 0]], "token 0: the head is -1"),
        ([["a"]], [[2**70]], "the head is"),
        ([["a"], list("abcd")], [[0], [0, 3, 4, 3]], "sequence 1, token 2: .* 3 -> 4 -> 3"),
        ([["a"]], [[1]], "cycle, 1 -> 1"),
        ([["a", "b"]], [[None, None]], "every head in y is unknown"),
        ([["a"]], [[("0", "root")]], "a head is an integer"),
        ([["a", "b"]], [[(0, "root"), 1]], "every token a pair"),
        ([list("abc")], [([2, 0, 2], ["x", "y", "z"])], r"2 labels in y; .* list\(zip\(heads"),
        ([list("ab")], ([[2, 0]], [["x", "y"]]), "y has 2; give every token a pair"),
        ([["a"]], [[(0, None)]], "a label must be"),
        ([["a"] * 100_000], [[0] * 100_000], "100,000 words"),
    ],
)
def test_bad_data_is_refused(sentences, truth, message):
    with pytest.raises((TypeError, ValueError), match=message):
        parser().fit(sentences, truth)


@pytest.mark.parametrize(
    "given", [{"projective": "yes"}, {"single_root": None}, {"hash_bits": 7}, {"hash_bits": 40}]
)
def test_bad_parameters_are_refused(given):
    with pytest.raises((TypeError, ValueError), match=next(iter(given))):
        parser(**given).fit(X, y)


def test_copies_and_threads_predict_alike(model, tmp_path):
    mixed = [tokens[::-1] for tokens in X]  # unlike the training data, so that scores are close
    expected = model.predict(mixed)
    model.save(tmp_path / "model")
    refitted = clone(model).fit(X[:2], HEADS[:2]).fit(X, y)
    for other in mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), refitted:
        assert other.set_params(n_jobs=2).predict(mixed) == expected
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda tokens: model.predict([tokens])[0], mixed)) == expected
    with pytest.raises(NotFittedError):
        clone(model).predict(X)


def test_a_changed_model_file_is_refused_or_still_gives_trees(tmp_path):
    parser(hash_bits=8).fit(X[:1], y[:1]).save(path := tmp_path / "model")
    content, n_refused = read_model(path), 0
    for place, value in tampering.places(content["state"], ("state",)):
        for change in (tampering.ANY_VALUE | tampering.CHANGES.get(type(value), {})).values():
            write_model(path, tampering.changed(content, place, change))
            predicted = None
            with contextlib.suppress(ValueError):
                predicted = mg.load(path).predict(X[:2])
            if predicted is None:
                n_refused += 1
            else:
                check_heads([h for h, _ in predicted[1]], [0, 6], str)
    assert n_refused > 60


def test_development_data_picks_the_pass():
    model = parser(hash_bits=8).fit(X, y, X_TEST, Y_TEST)
    best = max(entry["dev_score"] for entry in model.history_)
    assert model.score(X_TEST, Y_TEST) == best == mg.metrics.uas(Y_TEST, model.predict(X_TEST))


def test_batches_bring_new_relations():
    model = parser().partial_fit(X[:1], y[:1])
    assert "advmod" not in model.classes_
    for _, k in itertools.product(range(3), range(0, len(X), 4)):
        model.partial_fit(X[k : k + 4], y[k : k + 4])
    assert mg.metrics.las(y, model.predict(X)) > 0.95
    with pytest.raises(ValueError, match="all trees have relations, or none"):
        model.partial_fit(X, HEADS)


def test_a_tree_may_be_an_array_of_heads_and_numbered_relations():
    tree = np.array([(2, 7), (0, 5), (2, 9)])
    model = parser().fit([list("abc")], [tree])
    assert model.predict([list("abc")]) == [[(2, 7), (0, 5), (2, 9)]]
    assert model.score([list("abc")], tree[None]) == 1


def test_a_sentence_with_no_weight_teaches_neither_heads_nor_relations():
    wrong = [(0, "root"), (1, "det"), (2, "det"), (3, "det"), (4, "det"), (5, "det")]
    data = [X[0]] * 4, [y[0], wrong, wrong, wrong]
    assert parser().fit(*data, sample_weight=[1, 0, 0, 0]).predict(X[:1]) == y[:1]


def test_attachment_scores_count_punctuation_and_ignore_subtypes():
    truth = [[(2, "nmod:poss"), (0, "root"), (2, "obj"), (2, "punct")], []]
    predicted = [[(2, "nmod"), (0, "root"), (2, "obl"), (3, "punct")], []]
    assert mg.metrics.uas(truth, predicted) == mg.metrics.uas(truth, [[2, 0, 2, 3], []]) == 0.75
    assert mg.metrics.las(truth, predicted) == 0.5
    with pytest.raises(TypeError, match=r"y_pred\[0\] has 2; give pairs"):
        mg.metrics.las(truth, [[2, 0, 2, 3], []])
    with pytest.raises(TypeError, match="integers as heads"):
        mg.metrics.uas(truth[0], predicted[0])


def test_latin_gets_the_decoder_for_crossing_arcs(data_dir, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    train, test = (mg.datasets.load_ud("la_perseus", s, trees=True) for s in ("train", "test"))
    model = mg.DependencyParser(max_iter=2).fit(*train)
    assert not model.projective_
    assert mg.metrics.las(test[1], model.predict(test[0])) > 0.55


def retagged(change):
    return [[(word, change(tag), *rest) for word, tag, *rest in tokens] for tokens in X]


def test_later_tags_are_held_to_those_of_training(model, tmp_path):
    model.save(tmp_path / "model")
    for each in model, mg.load(tmp_path / "model"):
        assert each.predict(retagged(str.lower)) == model.predict(X)
        with pytest.raises(ValueError, match=r"tags of X: they are 'x-.* trained on .*'NOUN'"):
            each.predict(retagged("x-{}".format))


def test_padding_makes_no_new_relation_but_case_does(model):
    padded = [[(head, f"{relation} ") for head, relation in y[0]], *y]
    assert parser().fit(X[:1] + X, padded).classes_.tolist() == model.classes_.tolist()
    cased = [[(2, "A0"), (0, "root"), (2, "a0")]]
    assert parser().fit([["x", "y", "z"]], cased).predict([["x", "y", "z"]]) == cased


def test_frames_are_matched_by_name_and_accents_by_their_letters(tmp_path):
    def frames(form, columns):
        spelled = [
            [(unicodedata.normalize(form, word.replace("e", "é")), tag) for word, tag, *_ in tokens]
            for tokens in X
        ]
        return [pd.DataFrame(tokens, columns=["word", "tag"])[columns] for tokens in spelled]

    parser().fit(frames("NFC", ["word", "tag"]), y).save(tmp_path / "model")
    assert mg.load(tmp_path / "model").predict(frames("NFD", ["tag", "word"])) == y
    weights = [parser().fit(frames(f, ["word"]), y)._model.weights.values for f in ("NFC", "NFD")]
    assert np.array_equal(*weights)


def test_a_model_file_holds_no_words(tmp_path):
    planted = [("Zebediah", "PROPN", "_", "_"), ("4417123456789113", "NUM", "_", "_")]
    parser().fit([*X, planted], [*y, [(0, "root"), (1, "nummod")]]).save(tmp_path / "model")
    content = pickle.dumps(read_model(tmp_path / "model"))
    assert b"nummod" in content
    assert b"Zebediah" not in content
    assert b"4417" not in content


def test_score_weighs_sentences(model):
    wrong = [[0] + [1] * (len(X[0]) - 1), HEADS[1]]
    alone = [model.score([x], [heads]) for x, heads in zip(X, wrong, strict=False)]
    assert alone[0] < alone[1]
    expected = np.average(alone, weights=[3 * len(X[0]), len(X[1])])
    assert model.score(X[:2], wrong, sample_weight=[3, 1]) == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["dcd", "perceptron", "lbfgs"])
def test_unknown_heads_are_completed_and_not_learned_as_the_root(solver):
    X, y = mg.formats.read_trees(Path(__file__).parents[2] / "examples/trees-train.conllu")
    hidden = [
        [None if (s + k) % 3 == 0 else arc for k, arc in enumerate(t)] for s, t in enumerate(y)
    ]
    parser = mg.DependencyParser(solver=solver, hash_bits=14, C=1).fit(
        [*X, X[0]], [*hidden, [None] * len(X[0])]
    )
    predicted = parser.predict(X)
    assert parser.score(X, hidden) == mg.metrics.uas(hidden, predicted) > 0.95
    others = [
        [arc if own is None else None for arc, own in zip(*pair, strict=True)]
        for pair in zip(y, hidden, strict=True)
    ]
    assert mg.metrics.uas(others, predicted) > 0.75

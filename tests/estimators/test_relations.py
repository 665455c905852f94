import itertools
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import margrave as mg
from margrave._models.relations.groups import graph_of_groups
from margrave.constraints import arguments, at_most, fix
from margrave.features.mentions import sentences as mentions
from margrave.formats.model_file import read_model, write_model

Extractor = mg.EntityRelationExtractor
EXAMPLES = Path(__file__).parents[2] / "examples"
X, Y = mg.formats.read_relations(EXAMPLES / "relations-train.jsonl")
X_TEST, Y_TEST = mg.formats.read_relations(EXAMPLES / "relations-test.jsonl")
WORDS = ["Ada", "left", "London"]
ONE = [(0, 1, "per"), (2, 3, "loc")], [(0, 1, "left")]


@pytest.fixture(scope="module")
def model():
    return Extractor(C=1).fit(X, Y)


def in_order(y):
    return [(entities, sorted(relations)) for entities, relations in y]


@pytest.mark.parametrize("learning", ["global", "local"])
@pytest.mark.parametrize("solver", ["dcd", "bcfw", "perceptron"])
def test_it_learns_the_sample(learning, solver):
    fitted = Extractor(C=1, learning=learning, solver=solver, propose_mentions=False).fit(X, Y)
    assert mg.metrics.relation_f1(Y, fitted.predict(X)) > 0.9
    assert fitted.score(X_TEST, Y_TEST) > 0.9


def test_a_pair_carries_several_relations_and_a_sentence_none(model):
    assert ("founded", "works_for") in model.relation_labels_
    assert in_order(model.predict(X)) == in_order(Y)
    assert model.predict([([], []), (WORDS, []), []]) == [([], [])] * 3
    assert model.predict([]) == []


def test_the_tagger_proposes_only_where_no_mentions_are_given(model):
    bare = [x["tokens"] for x in X]
    assert in_order(model.predict(bare)) == in_order(Y)
    given, proposed = model.predict([(bare[0], [(1, 2)]), bare[0]])
    assert (given.mentions, proposed.mentions) == ([(1, 2)], X[0]["mentions"])
    with pytest.raises(ValueError, match=r"X\[0\] has no mentions"):
        Extractor(propose_mentions=False).fit(bare, Y).predict(bare)


def random_sentences(rng, n):
    """Sentences of three mentions, with two numbers on each mention and pair."""
    return [
        {
            "tokens": WORDS,
            "mentions": [(0, 1), (1, 2), (0, 3)],
            "mention_features": rng.normal(size=(3, 2)),
            "pair_features": {p: rng.normal(size=2) for p in itertools.permutations(range(3), 2)},
        }
        for _ in range(n)
    ]


@pytest.mark.parametrize("inference", ["auto", "ilp"])
def test_predictions_are_the_best_legal_outputs_by_enumeration(inference):
    rng = np.random.default_rng(0)
    y = [([(0, 1, "a"), (1, 2, "b"), (0, 3, "a")], [(0, 1, "r")])] * 5
    fitted = Extractor(None, propose_mentions=False).fit(random_sentences(rng, 5), y)
    fitted._model.weights.values[:] = rng.normal(size=fitted._model.layout.size)
    on_mention, on_pair, head, tail = np.split(fitted._model.weights.values, [6, 12, 16])
    sentences = random_sentences(rng, 20)
    predicted = fitted.set_params(inference=inference).predict(sentences, at_most(1, "r"))
    assert {len(relations) for _, relations in predicted} == {0, 1}
    for x, (entities, relations) in zip(sentences, predicted, strict=True):
        scores = {}
        for types in itertools.product((0, 1), repeat=3):
            legal = [(h, t) for h, t in x["pair_features"] if (types[h], types[t]) == (0, 1)]
            for linked in [None, *legal]:
                rows = zip(x["mention_features"], types, strict=True)
                score = sum([*row, 1] @ on_mention[kind::2] for row, kind in rows)
                for (h, t), row in x["pair_features"].items():
                    r = int((h, t) == linked)
                    score += [*row, 1] @ on_pair[r::2]
                    score += head[2 * r + types[h]] + tail[2 * r + types[t]]
                scores[types, linked] = score
        types, linked = max(scores, key=scores.get)
        assert [kind for *_, kind in entities] == ["ab"[kind] for kind in types]
        assert relations == ([(*linked, "r")] if linked else [])


def test_argument_types_are_read_declared_or_left_out():
    def linked(**options):
        fitted = Extractor(C=1, learning="local", propose_mentions=False, **options).fit(X, Y)
        assert fitted.arguments_["lives_in"] == (["person"], ["place"])
        return fitted.predict(X[1:2], fix(0, "organisation"))[0].relations == Y[1].relations

    assert not linked()
    assert linked(learn_arguments=False)
    assert linked(constraints=arguments("lives_in", ["person", "organisation"], "place"))


def test_overlapping_mentions_integer_types_and_columns():
    tokens = [("Bank", "N"), ("of", "P"), ("Spain", "N")]
    y = [([(2, 3, 7), (0, 3, 1)], [(1, 0, 5)])]
    fitted = Extractor(C=1).fit([tokens], y)
    assert fitted.predict([(tokens, [(2, 3), (0, 3)])]) == y
    assert fitted.predict([tokens])[0].mentions == [(0, 3)]
    with pytest.raises(ValueError, match="1 columns in a token, but the model takes 2"):
        fitted.predict([WORDS])


@pytest.mark.parametrize("own", [lambda kind: [kind], lambda kind: {kind: 2.5}])
def test_own_features_join_the_built_in_ones(own):
    x = [{"tokens": ["x"], "mentions": [(0, 1)], "mention_features": [own(k)]} for k in "ab"]
    y = [([(0, 1, kind)], []) for kind in "ab"]
    fitted = Extractor().fit(x, y)
    assert fitted.predict(x) == y
    assert {name for name, *_ in fitted.strongest_weights(4)} == {"a", "b"}


def test_packing_in_chunks_changes_nothing(model, monkeypatch):
    x = [*X[:-1], X[-1] | {"pair_features": {(0, 1): {"near": 0.5}}}]
    whole = clone(model).fit(x, Y)
    monkeypatch.setattr(mentions, "_ROWS_AT_ONCE", 10)
    assert clone(model).fit(x, Y).objective_ == whole.objective_


def test_batches_bring_new_types():
    fitted = Extractor(solver="perceptron")
    for _ in range(10):
        fitted.partial_fit(X[1:2], Y[1:2]).partial_fit(X[4:5], Y[4:5]).partial_fit(X, Y)
    assert mg.metrics.relation_f1(Y, fitted.predict([x["tokens"] for x in X])) > 0.9


def test_one_file_holds_the_model_its_rules_and_its_tagger(tmp_path):
    rule = at_most(1, "works_for").soft()
    fitted = Extractor(constraints=rule).fit(X, Y, X_TEST, Y_TEST)
    fitted.save(path := tmp_path / "model")
    inputs = X_TEST + [x["tokens"] for x in X_TEST]
    for copy in mg.load(path), pickle.loads(pickle.dumps(fitted)):
        assert copy.predict(inputs) == fitted.predict(inputs)
        assert (copy.arguments_, copy.penalties_) == (fitted.arguments_, fitted.penalties_)
    content = read_model(path)
    content["state"]["labels"][1].pop()
    write_model(path, content)
    with pytest.raises(ValueError, match="cannot be used"):
        mg.load(path)


def with_own(**features):
    return [{"tokens": WORDS, "mentions": [(0, 1), (2, 3)], **features}]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ("Ada left", [ONE], "must be a list of sentences"),
        ([WORDS], [ONE] * 2, "1 sentences, but y has 2"),
        ([], [], "no tokens"),
        ([WORDS], [([], [])], "no entities"),
        ([["Ada", None, "x"]], [ONE], "token 1"),
        ([WORDS[:2]], [ONE], r"y\[0\]: mention 1 runs from 2 to 3"),
        ([(WORDS, [(0, 1)])], [ONE], "has the mentions"),
        ([WORDS], [(["per", "loc"], [])], r"entity 0 must be \(start, end, type\)"),
        ([WORDS], [(ONE[0], [(0, 0, "r")])], "links 0 to 0"),
        ([WORDS], [(ONE[0], [(0, -1, "r")])], "links 0 to -1"),
        (with_own(mention=[]), [ONE], "the key 'mention'"),
        (with_own(mention_features=[[]]), [ONE], "mention_features for 1"),
        (with_own(pair_features={(0, 2): []}), [ONE], "pair_features must"),
        (with_own(pair_features={(1, 0): {"v": np.nan}}), [ONE], r"pair \(1, 0\), key 'v'"),
        ([WORDS], [([(0, 1, "a")] * 101, [(0, 100, "r")])], r"101 mentions, .* \(0, 100\) would"),
    ],
)
def test_bad_input_is_explained(x, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Extractor().fit(x, y)


def test_metrics_by_a_worked_case():
    true = [([(0, 1, "a"), (2, 3, "b"), (4, 5, "b")], [(0, 1, "r"), (0, 2, "r")])]
    # Another order; a wrong type, which no relation minds; a wrong end; a wrong direction.
    found = [([(2, 3, "a"), (0, 1, "a"), (4, 6, "b")], [(1, 0, "r"), (0, 1, "r"), (1, 2, "r")])]
    assert mg.metrics.entity_f1(true, found) == pytest.approx(1 / 3)
    assert mg.metrics.relation_f1(true, found) == pytest.approx(2 / 5)
    scores = mg.metrics.relation_report(true, found)["entities"]["types"]["a"]
    assert (scores["precision"], scores["recall"], scores["support"]) == (0.5, 1, 1)


def test_iterators_inside_a_sentence_are_read_once(model):
    lazy = [(iter(entities), iter(relations)) for entities, relations in Y]
    fitted = Extractor(C=1).fit(X, lazy)
    assert fitted.relation_labels_ == model.relation_labels_
    assert fitted.predict(X_TEST) == model.predict(X_TEST)


def test_the_tagger_can_be_replaced(model, tmp_path):
    changed = pickle.loads(pickle.dumps(model))
    changed.tagger_ = mg.SequenceTagger(C=10).fit([WORDS], [["O", "B-verb", "O"]])
    assert changed.tagger_.C == 10
    changed.save(tmp_path / "model")
    for each in changed, mg.load(tmp_path / "model"):
        assert each.predict([WORDS])[0].mentions == [(1, 2)]


def pasted(X, Y, gap=("-",) * 30):
    """Join sentences into one text."""
    tokens, entities, relations = [], [], []
    for x, y in zip(X, Y, strict=True):
        relations += [(a + len(entities), b + len(entities), kind) for a, b, kind in y.relations]
        entities += [(a + len(tokens), b + len(tokens), kind) for a, b, kind in y.entities]
        tokens += [*x["tokens"], *gap]
    return tokens, (entities, relations)


def test_a_text_with_more_than_max_mentions_is_answered(model):
    tokens, (entities, relations) = pasted(X * 3, Y * 3)
    assert len(entities) > 120
    (found,) = model.predict([tokens])
    assert len(found.entities) > 100
    (found,) = model.predict([(tokens, [entity[:2] for entity in entities])])
    assert mg.metrics.entity_f1([(entities, relations)], [found]) > 0.9
    assert mg.metrics.relation_report([(entities, relations)], [found])["relations"]["recall"] > 0.5


def test_groups_keep_the_order_of_mentions_their_own_features_and_the_rules():
    rng, order = np.random.default_rng(0), [3, 0, 5, 1, 4, 2]
    starts, types = np.array([0, 1, 2, 7, 8, 9])[order], rng.permutation(list("aabbcc")).tolist()
    relations = sorted((order.index(a), order.index(b), "r") for a, b in [(0, 2), (5, 3)])
    x = {
        "tokens": ["w"] * 10,
        "mentions": [(start, start + 1) for start in starts],
        "mention_features": [[kind] for kind in types],
        "pair_features": {(a, b): ["linked"] for a, b, _ in relations},
    }
    y = [(start, start + 1, kind) for start, kind in zip(starts, types, strict=True)], relations
    fitted = Extractor(None, C=100, max_mentions=4, propose_mentions=False).fit([x], [y])
    assert in_order(fitted.predict([x])) == [y]
    assert len(fitted.predict([x], at_most(1, "r"))[0].relations) == 1
    assert in_order(fitted.set_params(max_mentions=6).predict([x])) == [y]


def retyped(y, change):
    return [[[(a, b, change(kind)) for a, b, kind in rows] for rows in one] for one in y]


def test_types_are_one_despite_padding_and_later_despite_case(model):
    mixed = [*retyped(Y[:2], "{} ".format), *Y[2:]]
    fitted = Extractor(C=1).fit(X, mixed)
    assert fitted.predict(X_TEST) == model.predict(X_TEST)
    assert len(fitted.tagger_.classes_) == len(model.tagger_.classes_)
    assert model.score(X, retyped(Y, str.upper)) == model.score(X, Y)
    with pytest.raises(ValueError, match=r"none of .* 'x-person'.* trained on .*'person'"):
        model.score(X, retyped(Y, "x-{}".format))


def test_training_keeps_types_that_differ_in_case():
    y = [([(0, 1, "Org"), (2, 3, "ORG")], [(0, 1, "r"), (1, 0, "R")])]
    fitted = Extractor(C=1, propose_mentions=False).fit([WORDS], y)
    assert fitted.predict([(WORDS, [(0, 1), (2, 3)])]) == y


def test_default_training_is_certified_where_the_fast_search_proves_nothing(monkeypatch):
    def hurried(*arguments):
        graph = graph_of_groups(*arguments)
        graph.most_sweeps = 8
        return graph

    exact = Extractor(propose_mentions=False, tol=1e-3).fit(X, Y)
    monkeypatch.setattr("margrave._models.relations.model.graph_of_groups", hurried)
    monkeypatch.setattr("margrave.solvers.loop._PROOF_SECONDS", np.inf)
    with pytest.warns(ConvergenceWarning, match="inference='exact'"):
        Extractor(propose_mentions=False, inference="fast").fit(X, Y)
    with warnings.catch_warnings(action="error"):
        fitted = Extractor(propose_mentions=False).fit(X, Y)
    assert fitted.objective_ * (1 - fitted.duality_gap_) <= exact.objective_ <= fitted.objective_
    assert fitted.duality_gap_ <= fitted.tol


def test_score_weighs_sentences(model):
    y = [retyped(Y[:1], lambda kind: "place" if kind == "person" else kind)[0], Y[1]]
    assert model.score(X[:2], y, sample_weight=[1, 0]) == model.score(X[:1], y[:1]) < 1
    assert model.score(X[:2], y, sample_weight=[0, 2]) == 1


def test_a_file_holds_only_weighted_features_and_not_in_the_order_of_the_text(tmp_path):
    planted = [
        "zebediah",
        "quillfeather",
        "holds",
        "account",
        "4417",
        "1234",
        "5678",
        "9113",
        "since",
        "march",
    ]
    entities = [(0, 1, "person"), (11, 12, "place")]
    x, y = ["Ada", *planted, "Oslo"], (entities, [(0, 1, "lives_in")])
    fitted = Extractor(C=1).fit([x, *X], [y, *Y])
    fitted.save(tmp_path / "model")
    for stored in mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted)):
        assert stored.predict(X_TEST) == fitted.predict(X_TEST)
        inner = stored._model
        for table, encoder in zip(("entities", "relations"), inner.encoders, strict=True):
            assert inner.layout.coefficients(inner.weights, table).any(axis=1).all()
            names = encoder.names(0, range(len(encoder.vocabulary)))
        words = [name.removeprefix("> word=") for name in names if name.startswith("> word=")]
        found = [word for word in words if word in planted]
        assert sorted(found) == sorted(planted)
        assert found != planted

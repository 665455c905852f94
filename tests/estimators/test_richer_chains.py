"""A tagger's order, segments, hidden states and decoder, as users meet them."""

import itertools
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import margrave as mg
from margrave.constraints import at_most, forbid, run_length
from margrave.features import Gazetteer, Words
from margrave.solvers.registry import SOLVERS
from tests.estimators import fits, forms

RICH = {
    "order": {"order": 2},
    "segments": {"max_segment": 2},
    "both": {"order": 2, "max_segment": 3},
    "runs": {"constraints": run_length("verb", at_most=2)},
    "all": {"order": 2, "max_segment": 2, "constraints": forbid("name", "verb", "name")},
}
pytestmark = pytest.mark.filterwarnings("ignore:.*break a hard rule")


def cycles(period, lengths):
    """Return tokens that say nothing, under labels that repeat."""
    y = [list(itertools.islice(itertools.cycle(period), length)) for length in lengths]
    return [np.zeros((length, 1)) for length in lengths], y


def fitted(name, form="words", **more):
    return mg.SequenceTagger(forms.FORMS[form][0], **RICH[name], **more).fit(*fits.sentences(form))


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_learns_what_no_first_order_chain_can(solver):
    options = {"solver": solver, "C": 10, "auto_calibrate": False}
    for period, settings in ("aabb", {"order": 2}), ("aaabb", {"max_segment": 4}):
        data = cycles(period, [len(period) * k for k in (2, 3, 4)] * 4)
        with warnings.catch_warnings(action="ignore"):
            assert mg.SequenceTagger(**settings, **options).fit(*data).score(*data) == 1
            assert mg.SequenceTagger(**options).fit(*data).score(*data) < 0.9


@pytest.mark.parametrize("name", RICH)
@pytest.mark.parametrize("form", ["words", "embeddings", "templates"])
def test_probabilities_and_explanations_agree_with_all_the_outputs(name, form):
    tagger, X = fitted(name, form), fits.sentences(form)[0][:3]
    every, confidences = tagger.predict_nbest(X, 100), tagger.predict_confidence(X)
    for x, outputs, shares, sure in zip(
        X, every, tagger.predict_proba(X), confidences, strict=True
    ):
        paths = np.array([own.labels for own in outputs])
        odds = softmax([own.score / tagger.temperature_ for own in outputs])
        assert_allclose(
            shares, np.tensordot(odds, paths[..., None] == tagger.classes_, 1), atol=1e-6
        )
        assert sure.labels == outputs[0].labels == tagger.predict([x])[0]
        assert sure.sequence == pytest.approx(odds[0], abs=1e-6)
        for t, why in enumerate(tagger.explain(x)):
            rival = next(own for own in outputs if own.labels[t] != sure.labels[t])
            assert why.margin == pytest.approx(outputs[0].score - rival.score, abs=1e-5)


@pytest.mark.parametrize("form", ["words", "columns", "dicts", "dense", "embeddings", "csr"])
@pytest.mark.parametrize("settings", [RICH["all"], {"n_hidden": 2, "decoder": "min-risk"}], ids=str)
def test_a_stored_model_is_the_same(form, settings, tmp_path):
    X, y = fits.sentences(form)
    tagger = mg.SequenceTagger(forms.FORMS[form][0], **settings).fit(X, y)
    tagger.save(path := tmp_path / "model")
    for again in mg.load(path), mg.load_predictor(path), pickle.loads(pickle.dumps(tagger)):
        assert again.predict(X) == tagger.predict(X)
        assert_allclose(again.predict_proba(X), tagger.predict_proba(X), atol=1e-6)
    tagger.shrink().save(path)
    assert mg.load(path).score(X, y) > tagger.score(X, y) - 0.1


def test_the_units_of_numbers_do_not_matter_to_a_segments_ends():
    X, y = fits.sentences("words")
    X = (fits.draws(16, 4, 3, below=50) + 100 * (np.array(y) == "verb")[..., None]).astype("f4")
    shares = [
        mg.SequenceTagger(max_segment=2).fit(own, y).predict_proba(own)
        for own in ([x * np.float32(4) for x in X], [x * np.float32(4096) for x in X])
    ]
    assert_allclose(*shares, atol=1e-3)


def test_runs_longer_than_max_segment_train_and_decode():
    y = [["a"] * 150 + ["b"] * 90 + ["a"] * 3 + ["b"] * 200] * 2
    tagger = mg.SequenceTagger(max_segment=2, order=2).fit(y, y)
    assert tagger.predict([["b"] * 500 + ["a"]]) == [["b"] * 500 + ["a"]]


def test_a_whole_span_is_a_feature():
    names = [f"{a} {b} {c}" for a, b, c in itertools.product("pq", "rs", "tu")]
    X = [["at", *name.split(), "now"] for name in names] * 4
    is_name = [k.bit_count() % 2 for k in range(8)] * 4  # which no pair of words decides
    y = [["O", *(["B-X", "I-X", "I-X"] if own else "OOO"), "O"] for own in is_name]
    tagger = mg.SequenceTagger("words", max_segment=3, C=10).fit(X, y)
    assert tagger.score(X, y) == 1
    assert "lower[each]= p r u" in [own.feature for own in tagger.explain(X[1], 1).contributions]


def test_a_gazetteer_marks_every_span_that_is_a_name():
    lists = Gazetteer({"city": ["New York", "York", "New York City"]})
    X, y = [["in", "new", "York", "City"]], [["O", "B-X", "I-X", "I-X"]]
    model = mg.SequenceTagger(Words() + lists, max_segment=2).fit(X, y)._model
    rows = model.encoder.encode(model.read(X), learn=False)[2]
    found = {
        divmod(row, 2): model.names(2, rows.indices[rows.indptr[row] : rows.indptr[row + 1]])
        for row in np.flatnonzero(np.diff(rows.indptr))
    }
    whole = "gazetteer city: whole span"
    assert found == {(2, 0): [whole, f"{whole} as spelled"], (2, 1): [whole]}


def test_a_word_that_came_once_is_in_no_spans_name():
    X, y = [["met", "Secret", "Smith", "and", "Smith"]], [["O", "B-X", "I-X", "O", "B-X"]]
    model = mg.SequenceTagger(max_segment=4, min_count=2).fit(X, y)._model
    assert "secret" not in " ".join(model.names(1, range(model.encoder.n_attributes()[1])))


def test_shrinking_drops_a_feature_from_the_ends_of_segments_too():
    tagger = mg.SequenceTagger(max_segment=3).fit(
        *mg.formats.read_columns(fits.EXAMPLES / "ner-train.txt")
    )
    assert tagger.shrink(0.05).n_features_ <= 0.051 * tagger.n_features_


@pytest.mark.parametrize("penalty", [1, 1000])
def test_confidence_counts_a_soft_rule_however_large(penalty):
    X, y = cycles(["B-X", "B-X", "O"], [3, 4, 5])
    tagger, rule = mg.SequenceTagger(order=2).fit(X, y), forbid("B-X", "B-X").soft(penalty)
    for sure in tagger.predict_confidence(X, rule):
        assert [own.confidence for own in sure.spans] == pytest.approx(
            [sure.tokens[own.start] for own in sure.spans]
        )


def test_entities_have_segments(tmp_path):
    texts, spans = mg.formats.read_spans(fits.EXAMPLES / "entities-train.jsonl")
    ner = mg.EntityRecognizer(max_segment=3, C=1).fit(texts, spans)
    ner.save(tmp_path / "model")
    assert ner.score(texts, spans) == 1
    assert mg.load_predictor(tmp_path / "model").predict(texts) == ner.predict(texts)
    assert "length" in {own.kind for own in ner.explain(texts[0], 0).contributions}


def test_only_the_pairs_that_were_seen_are_contexts_among_many_labels():
    X, y = cycles(range(40), [80, 50])
    chain = mg.SequenceTagger(order=2).fit(X, y)._model.richer
    assert len(chain.automaton.labels) == 40 + 40
    tags = mg.SequenceTagger(order=2).fit([list("abc")], [["B-X", "I-X", "O"]])._model.richer
    assert len(tags.pairs) == 8  # all but O, I-X


@pytest.mark.parametrize("name", ["order", "segments"])
def test_streams_warm_starts_checkpoints_and_unknown_labels(name, tmp_path):
    X, y = fits.sentences("words")
    stream = mg.SequenceTagger(solver="perceptron", **RICH[name])
    for first in [0, 8] * 5:
        stream.partial_fit(X[first : first + 8], y[first : first + 8])
        stream = pickle.loads(pickle.dumps(stream))
    assert stream.score(X, y) > 0.8
    with pytest.raises(ValueError, match="cannot take on new labels"):
        stream.partial_fit([["a"]], [["other"]])

    cold = fitted(name, warm_start=True, C=1, tol=1e-3)
    warm = pickle.loads(pickle.dumps(cold)).fit(X, y)
    assert warm.n_iter_ < cold.n_iter_
    for _ in range(2):
        resumed = mg.SequenceTagger(C=1, tol=1e-3, **RICH[name]).fit(
            X, y, checkpoint=tmp_path / "c"
        )
        assert resumed.objective_ == pytest.approx(cold.objective_, rel=2e-3)
    holed = [
        [None if t == k % 4 else label for t, label in enumerate(own)] for k, own in enumerate(y)
    ]
    for solver in "dcd", "lbfgs":
        assert mg.SequenceTagger(solver=solver, **RICH[name]).fit(X, holed).score(X, y) > 0.75


@pytest.mark.parametrize("settings", [{}, {"order": 2}, {"n_hidden": 2}], ids=str)
def test_min_risk_gives_the_legal_output_of_least_expected_loss(settings):
    rng, tags = np.random.default_rng(0), ["B-X", "I-X", "O"]
    legal = [
        y
        for y in itertools.product(range(3), repeat=5)
        if (2, 1) not in zip((2, *y), y, strict=False)
    ]
    X, y = list(rng.normal(size=(60, 5, 2))), np.array(tags)[rng.choice(legal, 60)].tolist()
    loss = np.array([[0, 1, 3], [1, 0, 3], [1, 1, 0]])
    tagger = mg.SequenceTagger(loss=loss, decoder="min-risk", **settings).fit(X, y)
    rules = [forbid("B-X", "B-X", "B-X"), forbid("I-X", "I-X"), forbid("O", "O").soft(0.01)]
    texts = ["".join(map(str, own)) for own in legal]
    legal = np.array(
        [y for y, s in zip(legal, texts, strict=True) if not ("000" in s or "11" in s)]
    )
    found = tagger.predict(X, rules)
    for labels, shares in zip(found, tagger.predict_proba(X, rules), strict=True):
        risks = (shares @ loss)[np.arange(5), legal].sum(axis=1)
        assert risks[legal.tolist().index(list(map(tags.index, labels)))] == pytest.approx(
            risks.min()
        )
    assert [own.labels for own in tagger.predict_confidence(X, rules)] == found
    assert tagger.score(X, tagger.predict(X)) == 1
    assert tagger.predict(X[:1]) == tagger.predict(X)[:1]
    assert tagger.set_params(decoder="viterbi").predict(X, rules) != found


@pytest.mark.parametrize("rule", [run_length([0, 1, 2], 2), forbid(1, 0)], ids=str)
def test_unknown_labels_are_completed_under_the_rules(rule):
    rng, y = np.random.default_rng(0), np.tile(np.repeat([0, 1, 2], 20), (40, 2))
    X, holed = (
        np.eye(3)[y] + rng.normal(size=(*y.shape, 3)),
        np.where(rng.random(y.shape) < 0.5, -100, y),
    )
    assert mg.SequenceTagger(constraints=rule).fit(X[:20], holed[:20]).score(X[20:], y[20:]) > 0.93


def test_hidden_states_learn_what_no_plain_chain_can():
    corners = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
    ids = np.random.default_rng(0).integers(4, size=(40, 6))
    X, y = list(corners[ids]), np.array(["B-X", "O"])[ids // 2].tolist()
    tagger = mg.SequenceTagger(n_hidden=2, C=1).fit(X, y)
    assert (tagger.score(X, y), tagger.duality_gap_) == (1, None)
    assert mg.SequenceTagger(C=1).fit(X, y).score(X, y) < 0.8
    (sure,), (shares,) = tagger.predict_confidence(X[:1]), tagger.predict_proba(X[:1])
    assert sure.spans
    assert_allclose([span.confidence for span in sure.spans], shares[ids[0] < 2, 0])
    ruled = tagger.predict(X, [run_length("O", at_most=1), at_most(4, "B-X")])
    assert all(("O", "O") not in itertools.pairwise(own) and own.count("O") > 1 for own in ruled)


def test_hidden_states_that_likelihood_trained_are_summed_over():
    rng = np.random.default_rng(0)
    X, y = list(rng.normal(size=(50, 8, 2))), rng.choice(3, (50, 8), p=[0.5, 0.3, 0.2]).tolist()
    tagger = pickle.loads(pickle.dumps(mg.SequenceTagger(n_hidden=3, solver="lbfgs").fit(X, y)))
    likeliest = np.argmax(tagger.predict_proba(X), axis=2).tolist()
    assert tagger.predict(X) == likeliest != tagger.set_params(decoder="viterbi").predict(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 3}, "order must be"),
        ({"max_segment": 0}, "max_segment must be"),
        ({"decoder": "map"}, "decoder must be"),
        ({"order": 2, "n_hidden": 2}, "n_hidden does not work with"),
        ({"order": 2, "rescale": "slack"}, "need rescale='margin'"),
        ({"n_hidden": 2, "rescale": "slack"}, "cannot be trained with rescale"),
        ({"max_segment": 2, "learning": "local"}, "learning='global'"),
        ({"order": 2, "decoder": "min-risk", "constraints": at_most(1, "verb")}, "needs prob"),
        ({"order": 2, "solver": "lbfgs", "constraints": at_most(1, "verb")}, "cannot join"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        mg.SequenceTagger(**settings).fit(*fits.sentences("words"))


def test_other_refusals(tmp_path):
    with pytest.raises(ValueError, match="not a first-order chain"):
        mg.compat.export_model(fitted("order", "dicts"), tmp_path / "model")
    with pytest.raises(ValueError, match="it is for sequences, not for a graph"):
        mg.GraphLabeler(constraints=run_length(0, 2)).fit(*fits.graphs())
    with pytest.raises(ValueError, match="needs decoder='viterbi'"):
        fitted("order", decoder="min-risk").explain(["Ada"])


def test_too_many_states_are_refused_before_training(monkeypatch):
    with pytest.raises(ValueError, match=r"over the limit.*lower order or max_segment"):
        mg.SequenceTagger(order=2, max_segment=9000).fit(*cycles(range(50), [50]))
    monkeypatch.setattr("margrave.formats.memory.available_memory", lambda: 10**8)
    with pytest.raises(ValueError, match=r"states for each, needs.*lower order or max_segment"):
        mg.SequenceTagger(max_segment=1000).fit([np.ones((5000, 1))], [[0, 1] * 2500])

import itertools
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from seqeval.metrics import f1_score
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import margrave as mg
from margrave.constraints import at_most, spans
from margrave.features import Words
from margrave.metrics import span_mistakes, span_report
from tests.estimators.fits import EXAMPLES

TEXTS, SPANS = mg.formats.read_spans(EXAMPLES / "entities-train.jsonl")
TEST = mg.formats.read_spans(EXAMPLES / "entities-test.jsonl")


@pytest.fixture(scope="module")
def ner():
    return mg.EntityRecognizer().fit(TEXTS, SPANS)


def learned(text, given):
    return mg.EntityRecognizer(C=10).fit([text], [given]).predict([text])[0]


def test_it_learns(ner):
    assert ner.score(TEXTS, SPANS) > 0.97
    assert ner.score(*TEST) == pytest.approx(span_report(TEST[1], ner.predict(TEST[0]))["f1"])
    assert ner.score(*TEST) > 0.6
    assert (ner.classes_.tolist(), ner.slack_) == (["LOC", "ORG", "PER"], "linear")
    assert ner.duality_gap_ <= 0.05
    assert ner.predict([]) == []
    assert ner.predict(["", " \n"]) == ner.predict_confidence(["", " \n"]) == [[], []]


@pytest.mark.parametrize("before", ["", "  \t", "🌧🌧.\r\n", "e\u0301\ud800\n"])
def test_offsets_refer_to_the_users_text(ner, before):
    text = before + "Ada  Lovelace left\u00a0London."
    found = [own for own in ner.predict([text])[0] if own.start >= len(before)]
    assert [(text[a:b], label) for a, b, label in found] == [
        ("Ada  Lovelace", "PER"),
        ("London", "LOC"),
    ]


def test_a_document_is_read_as_its_sentences(ner):
    starts = itertools.accumulate((len(text) + 1 for text in TEXTS), initial=0)
    moved = [(at + a, at + b, c) for at, own in zip(starts, SPANS, strict=False) for a, b, c in own]
    assert ner.score([" ".join(TEXTS)], [moved]) > 0.95
    assert mg.EntityRecognizer().fit([" ".join(TEXTS)], [moved]).score(*TEST) > 0.6


def test_a_span_that_cuts_a_token_is_learned_exactly():
    text, given = (
        "a Tokyoite met Ada, Bo, Cy and Di",
        [(2, 7, "L"), (15, 18, "P"), (20, 22, "P"), (24, 26, "P")],
    )
    with warnings.catch_warnings(action="error"):
        assert learned(text, given) == given


@pytest.mark.parametrize(
    ("given", "kept", "message"),
    [
        (
            [(0, 4, "A"), (0, 12, "B"), (8, 12, "A")],
            [(0, 12, "B")],
            "2 of 3 spans left out, as the longest",
        ),
        ([(5, 12, "A"), (0, 7, "B")], [(0, 7, "B")], "1 of 2 spans left out.*'of York' at 5 to 12"),
        ([(7, 13, "A")], [(8, 12, "A")], "1 of 1 span trimmed"),
        ([(0, 4, "A"), (4, 5, "A")], [(0, 4, "A")], "only white space"),
        ([(0, 3, "A"), (8, 11, "A")], [(0, 3, "A"), (8, 11, "A")], "offsets are off"),
    ],
)
def test_no_span_changes_in_silence(given, kept, message):
    with pytest.warns(UserWarning, match=message):
        assert learned("Bank of York fell", given) == kept


def test_integer_labels_and_lists_of_tokens():
    model = mg.EntityRecognizer(C=10).fit([["New York", "is", "big"]], [[(0, 1, 7), (2, 3, 10)]])
    assert model.predict([["New York", "is", "big"]]) == [[(0, 1, 7), (2, 3, 10)]]


def test_unlabelled_stretches_are_not_learned_or_scored():
    texts, given = ["Ada left"] * 4, [[(0, 3, "P")], *[[(0, 3, None)]] * 3]
    model = mg.EntityRecognizer().fit(texts, given)
    assert model.predict(texts[:1]) == given[:1]
    assert model.score(texts, given) == 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ("Ada left", [[]], "put it in a list"),
        (["Ada", None], [[], []], r"X\[1\] must be a text"),
        (["Ada"], [[], []], "1 texts, but y has spans for 2"),
        (["Ada"], [[(0, 4, "P")]], r"y\[0\]: span 0 runs from 0 to 4"),
        (["Ada"], [["B-P"]], r"must be \(start, end, label\)"),
        (["Ada"], [[(0, 3, " ")]], "label of span 0 is empty"),
        (["Ada"], [[]], "no entities"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.EntityRecognizer().fit(X, y)


def test_confidence_is_the_share_of_the_outputs_that_have_the_entity(ner):
    outputs = ner.predict_nbest(["Ada left Oslo"], n=10_000)[0]
    assert len({tuple(own.spans) for own in outputs}) == len(outputs) == 91  # all that are legal
    shares = np.exp(np.array([own.score for own in outputs]) / ner.temperature_)
    rated = ner.predict_confidence(["Ada left Oslo"])[0]
    assert [own[:3] for own in rated] == outputs[0].spans != []
    for *entity, confidence in rated:
        has_it = [tuple(entity) in own.spans for own in outputs]
        assert confidence == pytest.approx(shares[has_it].sum() / shares.sum(), abs=1e-6)


def test_rules_hold_for_a_whole_text(ner):
    text = "Ada Lovelace left London. Alan Turing left Paris."
    assert len(ner.predict([text])[0]) == 4
    labels = [own.label for own in ner.predict([text], at_most(1, spans("LOC")))[0]]
    assert labels.count("LOC") == 1


def test_an_explanation_adds_up(ner):
    text = "Nobody came. Ada left London."
    explained = ner.explain(text, text.index("ndon"), against="O")
    assert (explained.token, explained.label, explained.alternative) == ("London", "S-LOC", "O")
    scores = {tuple(own.spans): own.score for own in ner.predict_nbest([text], 500)[0]}
    without = max(
        score for own, score in scores.items() if all(b < 23 or a > 27 for a, b, _ in own)
    )
    assert explained.margin == pytest.approx(max(scores.values()) - without, abs=1e-5)
    with pytest.raises(ValueError, match="no token"):
        ner.explain(text, 6)


def test_it_is_saved_pickled_and_shrunk(ner, tmp_path):
    ner.save(path := tmp_path / "ner")
    plain, expected = mg.load_predictor(path), ner.predict_confidence(TEST[0])
    for other in mg.load(path), plain, *map(pickle.loads, map(pickle.dumps, (ner, plain))):
        found = other.predict_confidence(TEST[0])
        assert [[own[:3] for own in text] for text in found] == ner.predict(TEST[0])
        assert found[0][0].confidence == pytest.approx(expected[0][0].confidence)
    ner.shrink().save(small := tmp_path / "small")
    assert small.stat().st_size < path.stat().st_size
    assert mg.load(small).score(TEXTS, SPANS) > 0.9
    assert ner.predict_confidence(TEST[0]) == expected


@pytest.mark.parametrize("solver", ["perceptron", "lbfgs", "bcfw", "demi-dcd", "arow"])
def test_other_solvers(solver):
    assert mg.EntityRecognizer(solver=solver).fit(TEXTS, SPANS).score(TEXTS, SPANS) > 0.9


def test_streams_warm_starts_and_checkpoints(tmp_path):
    stream = mg.EntityRecognizer(solver="perceptron").partial_fit(["Ada left"], [[(0, 3, "PER")]])
    for _ in range(5):
        stream = pickle.loads(pickle.dumps(stream.partial_fit(TEXTS, SPANS)))
    assert stream.score(TEXTS, SPANS) > 0.9
    warm = mg.EntityRecognizer(warm_start=True, tol=1e-3).fit(TEXTS, SPANS)
    assert pickle.loads(pickle.dumps(warm)).fit(TEXTS, SPANS).n_iter_ < warm.n_iter_ / 2
    with warnings.catch_warnings(action="ignore"):
        mg.EntityRecognizer(max_iter=2).fit(TEXTS, SPANS, checkpoint=tmp_path / "run")
    seen = []
    mg.EntityRecognizer().fit(
        TEXTS, SPANS, checkpoint=tmp_path / "run", callbacks=lambda _, e: seen.append(e["pass"])
    )
    assert seen[0] == 3


def test_scikit_learns_tools():
    model = clone(mg.EntityRecognizer(Words()))
    assert cross_val_score(model, pd.Series(TEXTS), SPANS, cv=3).min() > 0.3


def test_min_count_leaves_no_trace_of_a_rare_word(tmp_path):
    from margrave.formats.model_file import read_model

    model = mg.EntityRecognizer(min_count=2).fit([*TEXTS, "Zanzibarian"], [*SPANS, [(0, 8, "LOC")]])
    model.save(tmp_path / "ner")
    assert b"anzibar" not in pickle.dumps(read_model(tmp_path / "ner"))


def test_given_tokens_score_as_conlleval_does():
    X, y = mg.formats.read_columns(EXAMPLES / "ner-test.txt")
    texts, given = mg.formats.read_spans(EXAMPLES / "ner-test.txt")
    model = mg.EntityRecognizer().fit(TEXTS[:15], SPANS[:15])
    tags = [["O"] * len(words) for words in X]
    for own, found in zip(tags, model.predict(X), strict=True):
        for start, end, label in found:
            own[start:end] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
    assert 0 < model.score(texts, given) == pytest.approx(f1_score(y, tags))


def test_kinds_of_mistakes():
    true = [[(0, 2, "A"), (3, 5, "A"), (6, 9, "A"), (10, 12, "A")], [(0, 5, None)]]
    found = [[(3, 5, "B"), (6, 7, "A"), (8, 9, "B"), (10, 12, "A"), (13, 14, "A")], [(4, 6, "A")]]
    assert [own[1:4] for own in span_mistakes(true, found)] == [
        ("missed", 0, 2),
        ("wrong type", 3, 5),
        ("wrong boundary", 6, 9),
        ("spurious", 13, 14),
    ]
    report = span_report(true, found)
    assert (report["precision"], report["recall"], report["support"]) == (1 / 5, 1 / 4, 4)


def test_accuracy_and_calibration_on_drugs(data_dir):
    X, y = mg.formats.read_spans(data_dir / "drugs" / "drugs_training.jsonl.gz")
    rated = mg.EntityRecognizer().fit(X[:1000], y[:1000]).predict_confidence(X[1000:])
    report = span_report(y[1000:], rated)
    assert report["f1"] > 0.72
    mean = np.mean([span.confidence for own in rated for span in own])
    assert mean == pytest.approx(report["precision"], abs=0.07)

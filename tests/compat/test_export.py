"""Exported taggers, served by the real python-crfsuite."""

import unicodedata

import numpy as np
import pycrfsuite
import pytest
from numpy.testing import assert_allclose

import margrave as mg
from margrave.compat import CRF, export_model, to_attributes
from margrave.constraints import count

SPANS = {
    "IOB2": [["O"], ["B-X"], ["B-X", "I-X"], ["B-Y", "I-Y", "I-Y"]],
    "BIOES": [["O"], ["S-X"], ["B-X", "E-X"], ["B-Y", "I-Y", "E-Y"]],
}


def corpus(scheme, seed):
    """Return words that hint at their tags, and the tags. Seeds but 0 break the scheme."""
    rng = np.random.default_rng(seed)
    y = [
        [t for k in rng.integers(4, size=rng.integers(1, 4)) for t in SPANS[scheme][k]]
        for _ in range(60)
    ]
    y = [rng.permutation(tags).tolist() for tags in y] if seed else y
    hints = [[tag if rng.random() < 0.7 else "w" for tag in tags] for tags in y]
    return [[f"{hint}{rng.integers(3)}" for hint in own] for own in hints], y


def as_dicts(sequences, markers=()):
    def token(word, position, n):
        marks = {"bias": 1.0, "BOS": position == 0, "EOS": position == n - 1}
        return {"word": word, "long": len(word) > 2} | {name: marks[name] for name in markers}

    return [[token(word, k, len(words)) for k, word in enumerate(words)] for words in sequences]


def assert_served_alike(tagger, path, X, attributes):
    served = pycrfsuite.Tagger()
    served.open(str(path))
    for tokens, tags, shares in zip(
        attributes, tagger.predict(X), tagger.predict_proba(X), strict=True
    ):
        assert served.tag(tokens) == list(map(str, tags))
        found = [[served.marginal(str(y), k) for y in tagger.classes_] for k in range(len(tags))]
        assert_allclose(found, shares, atol=1e-6)


@pytest.mark.parametrize("scheme", SPANS)
@pytest.mark.parametrize("markers", [["bias"], ["BOS"], ["EOS"], ["bias", "BOS", "EOS"]])
def test_a_default_tagger_folds_into_the_markers_that_it_has(scheme, markers, tmp_path):
    (words, y), X = corpus(scheme, 0), as_dicts(corpus(scheme, 1)[0], markers)
    tagger = mg.SequenceTagger().fit(as_dicts(words, markers), y)
    assert tagger.tag_scheme_ == scheme
    export_model(tagger, tmp_path / "model")
    assert_served_alike(tagger, tmp_path / "model", X, X)


def test_a_shrunk_tagger_is_served_alike(tmp_path):
    (words, y), X = corpus("IOB2", 0), as_dicts(corpus("IOB2", 1)[0], ["bias"])
    tagger = mg.SequenceTagger(random_state=0).fit(as_dicts(words, ["bias"]), y).shrink()
    export_model(tagger, tmp_path / "model")
    assert_served_alike(tagger, tmp_path / "model", X, X)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_are_served_in_either_spelling(form, tmp_path):
    words, y = corpus("IOB2", 0)
    X = as_dicts([[unicodedata.normalize(form, f"é{w}") for w in own] for own in words], ["bias"])
    tagger = mg.SequenceTagger().fit(X, y)
    export_model(tagger, tmp_path / "model")
    assert_served_alike(tagger, tmp_path / "model", X, X)


def test_a_bias_that_the_weights_do_not_prove_is_taken_with_a_warning(tmp_path):
    def with_numbers(words):
        return [[t | {"n": ord(t["word"][0])} for t in own] for own in as_dicts(words, ["bias"])]

    (words, y), X = corpus("IOB2", 0), with_numbers(corpus("IOB2", 1)[0])
    tagger = mg.SequenceTagger().fit(with_numbers(words), y)
    with pytest.warns(UserWarning, match="only if every token has the attribute bias"):
        export_model(tagger, tmp_path / "model")
    assert_served_alike(tagger, tmp_path / "model", X, X)


def test_without_markers_it_needs_a_promise_or_no_intercepts(tmp_path):
    (words, y), X, path = corpus("BIOES", 0), as_dicts(corpus("BIOES", 1)[0]), tmp_path / "model"
    tagger = mg.SequenceTagger().fit(as_dicts(words), y)
    with pytest.raises(ValueError, match=r"intercepts or a tag scheme.*mark_ends"):
        export_model(tagger, path)
    assert not path.exists()
    export_model(tagger, path, mark_ends=True)
    marked = [[dict(token) for token in tokens] for tokens in X]
    for tokens in marked:
        tokens[0]["__BOS__"] = tokens[-1]["__EOS__"] = 1
    assert_served_alike(tagger, path, X, marked)
    assert_served_alike(tagger, path, X, to_attributes(tagger, X))
    export_model(
        tagger.set_params(fit_intercept=False, tag_scheme=None).fit(as_dicts(words), y), path
    )
    assert_served_alike(tagger, path, X, X)
    export_model(crf := CRF().fit(as_dicts(words), y), path)
    assert_served_alike(crf.to_tagger(), path, X, X)


def test_templates_need_only_their_own_strings(tmp_path):
    templates = mg.Templates("U0:%x[0,0]\nU1:%x[-1,0]\nU2:%x[0,0]/%x[1,0]\nB")
    tagger, X = mg.SequenceTagger(templates).fit(*corpus("BIOES", 0)), corpus("BIOES", 1)[0]
    with pytest.warns(UserWarning, match="to_attributes"):
        export_model(tagger, tmp_path / "model")
    windows = [zip(["_B-1", *words], words, [*words[1:], "_B+1"], strict=False) for words in X]
    strings = [[[f"U0:{b}", f"U1:{a}", f"U2:{b}/{c}"] for a, b, c in own] for own in windows]
    assert_served_alike(tagger, tmp_path / "model", X, strings)


@pytest.mark.parametrize(
    ("features", "convert"),
    [
        ("auto", list),
        (mg.Templates("U0:%x[0,0]"), list),
        (mg.Templates('u:%X[-1,0]\nu1:%m[0,0,"^."]\nu2:\nb'), list),
        ("auto", lambda words: [(word, len(word) / 3) for word in words]),
        ("auto", lambda words: np.array([[len(w), ord(w[0]) / 50] for w in words], np.float32)),
    ],
)
def test_other_input_is_spelled_out(features, convert, tmp_path):
    (words, y), X = corpus("BIOES", 0), list(map(convert, corpus("BIOES", 1)[0]))
    mg.SequenceTagger(features).fit(list(map(convert, words)), y).save(tmp_path / "saved")
    tagger = mg.load_predictor(tmp_path / "saved")
    with pytest.warns(UserWarning, match="to_attributes"):
        export_model(tagger, tmp_path / "model")
    assert_served_alike(tagger, tmp_path / "model", X, to_attributes(tagger, X))


@pytest.mark.parametrize(
    ("parameters", "words", "reason"),
    [
        ({"hash_bits": 8}, ["a", "b"], "hashed"),
        ({"constraints": count("x") <= 1}, ["a", "b"], "constraints"),
        ({"features": mg.Templates("U:%x[0,0]\nB:%x[0,0]")}, ["a", "b"], "pairs depend"),
        ({"features": mg.Templates("U:%x[0,0]%x[1,0]")}, ["a", "bc", "ab", "c"], "spelled 'U:abc'"),
        ({}, ["a\0", "b"], "NUL"),
    ],
)
def test_what_the_format_cannot_hold_is_refused(parameters, words, reason, tmp_path):
    tagger = mg.SequenceTagger(**parameters).fit([words], [["x", "y"] * (len(words) // 2)])
    with pytest.raises(ValueError, match=reason):
        export_model(tagger, tmp_path / "model")
    assert not list(tmp_path.iterdir())

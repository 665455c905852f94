"""Tokens that hold text and measurements."""

import pickle

import numpy as np
import pandas as pd
import pytest

import margrave as mg
from margrave.cli import main
from margrave.features.choice import Reading, choose_encoder
from margrave.features.sequences import as_batch


def sample(seed, n=40):
    """A token is loud by its level, unless its word is "um"."""
    random = np.random.default_rng(seed)
    X = [
        [(str(random.choice(["um", "so", "well"])), random.uniform(900, 1100)) for _ in range(6)]
        for _ in range(n)
    ]
    y = [["filler" if w == "um" else "loud" if x > 1000 else "soft" for w, x in s] for s in X]
    return X, y


def write(path, X, y, header=""):
    blocks = (
        "".join(f"{word}\t{x}\t{label}\n" for (word, x), label in zip(*each, strict=True))
        for each in zip(X, y, strict=True)
    )
    path.write_text(header + "\n".join(blocks))
    return path


def described(encoder, X):
    (rows,) = encoder.encode(as_batch(X), learn=False)
    names = encoder.names(0, range(encoder.n_attributes()[0]))
    return [
        {names[k]: row[k] for k in row.nonzero()[0]} for row in rows.matrix(len(names)).toarray()
    ]


def learned(X, min_count=1):
    encoder = choose_encoder("auto", batch := as_batch(X), Reading())
    fixed = encoder.n_attributes()
    encoded = encoder.encode(batch, learn=True)
    encoder.rank(encoded, min_count, fixed)
    size = encoder.n_attributes()[0]
    assert not (encoded[0].matrix(size) != encoder.encode(batch, False)[0].matrix(size)).nnz
    return encoder


X, y = sample(0)
X_TEST, Y_TEST = sample(1)


@pytest.mark.parametrize("min_count", [1, 2])
def test_a_token_has_the_features_of_its_text_and_its_numbers(min_count):
    tokens = [(None, "a", 7, 2), (1.5, "b", 8, 0.0), (4.5, "a", 7, np.nan), (pd.NA, "c", 7, 7.0)]
    text = [[token[1:3] for token in tokens]]
    numbers = [(3, 2), (1.5, 0), (4.5, 3), (3, 7)]
    expected = [
        own | {"column0": first} | ({"column3": last} if last else {})
        for own, (first, last) in zip(
            described(learned(text, min_count), text), numbers, strict=True
        )
    ]
    assert described(learned([tokens], min_count), [tokens]) == expected


def test_any_subset_keeps_its_attributes_and_can_learn_the_others_again():
    tokens = [[(1.5, "a", 2.5), (3.0, "b", -1.0)]]
    encoder = learned(tokens)
    whole, (size,) = described(encoder, tokens), encoder.n_attributes()
    kept = np.array([9, 4, 1, size - 1, 2])
    names, part = encoder.names(0, kept), encoder.subset([kept])
    part = type(part).from_state(part.state())
    assert part.names(0, range(5)) == names
    assert part.keys()[0].tolist() == encoder.keys()[0][kept].tolist()
    assert described(part, tokens) == [{k: own[k] for k in names if k in own} for own in whole]
    part.rank(part.encode(as_batch(tokens), learn=True), 1, [5])
    assert part.names(0, range(5)) == names
    assert described(part, tokens) == whole


@pytest.mark.parametrize("hash_bits", [None, 12])
def test_a_tagger_learns_from_both_and_is_stored(hash_bits, tmp_path):
    model = mg.SequenceTagger(hash_bits=hash_bits).fit(X, y)
    assert model.score(X_TEST, Y_TEST) > 0.9
    model.save(tmp_path / "model")
    expected = model.predict(X_TEST)
    for other in mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert other.predict(X_TEST) == [other.predict([s])[0] for s in X_TEST] == expected
        assert other.predict([[], X_TEST[0]]) == [[], expected[0]]
        assert other.predict([[]]) == [[]]
        terms = other.explain([("so", 1090.0)], 0).contributions
        assert [each.value for each in terms if each.feature == "column1"] == [1090]


def test_a_stream_goes_on_after_pickling():
    model = mg.SequenceTagger(solver="perceptron").partial_fit(X[:20], y[:20])
    copied = pickle.loads(pickle.dumps(model))
    both = [each.partial_fit(X[20:], y[20:]) for each in (model, copied)]
    assert both[0].predict(X_TEST) == both[1].predict(X_TEST)


def test_tuples_frames_files_and_the_command_agree(tmp_path):
    expected = mg.SequenceTagger().fit(X, y).predict(X_TEST)
    frames = [pd.DataFrame(s, columns=["word", "level"]) for s in X]
    later = [pd.DataFrame(s, columns=["word", "level"])[["level", "word"]] for s in X_TEST]
    assert mg.SequenceTagger().fit(frames, y).predict(later) == expected
    path = write(tmp_path / "train.tsv", X, y, "word\tlevel\tlabel\n")
    assert mg.formats.read_columns(path) == (X, y)
    assert mg.SequenceTagger().fit(*mg.formats.read_columns(path)).predict(later) == expected
    with pytest.raises(SystemExit) as end:
        main(["train", "tagger", str(path), "-o", str(tmp_path / "model")])
    assert not end.value.code
    assert mg.load(tmp_path / "model").predict(later) == expected


def test_a_short_later_file_of_whole_numbers_is_read_as_measurements(tmp_path):
    tokens = [[("so", 910), ("so", 1090), ("so", "?")]]
    later, _ = mg.formats.read_columns(write(tmp_path / "test.tsv", tokens, [["soft"] * 3]))
    found = [own["column1"] for own in described(learned(X), later)]
    assert found == pytest.approx([910, 1090, np.mean([x for s in X for _, x in s])])


@pytest.mark.parametrize(
    "token", [("a", "loud"), ("a", np.inf), ("a", 10**400), ("a", 1j), ("a",), "ab", (None, 1.0)]
)
def test_a_bad_token_is_named(token):
    with pytest.raises((TypeError, ValueError), match="sequence 1, token 1"):
        described(learned(X), [X[0], [("a", 1.0), token]])


def test_a_measurement_has_the_name_of_its_column():
    frames = [pd.DataFrame(s, columns=["word", "level"]) for s in X]
    assert "level" in mg.SequenceTagger().fit(frames, y).get_feature_names_out()


def test_a_model_of_text_reads_a_files_measurements_as_they_are_spelled(tmp_path):
    spelled = [[(word, f"{x // 50 / 10:.2f}") for word, x in s] for s in X]
    read, _ = mg.formats.read_columns(write(tmp_path / "train.tsv", spelled, y))
    assert isinstance(read[0][0][1], float)
    model = mg.SequenceTagger().fit(spelled, y)
    assert np.array_equal(model.predict_proba(read), model.predict_proba(spelled))
    templates = mg.SequenceTagger(mg.Templates("U:%x[0,1]"))
    assert "U:2.00" in templates.fit(pickle.loads(pickle.dumps(read)), y).get_feature_names_out()


def test_integers_are_measurements_where_a_file_would_make_them_so(tmp_path):
    def whole(X):
        return [[(word, int(1000 * x)) for word, x in s] for s in X]

    def frames(X):
        return [pd.DataFrame(s, columns=["word", "level"]) for s in whole(X)]

    read, _ = mg.formats.read_columns(write(tmp_path / "train.tsv", whole(X), y))
    expected = mg.SequenceTagger().fit(read, y).predict(whole(X_TEST))
    for form in whole, frames:
        model = mg.SequenceTagger().fit(form(X), y)
        assert model.predict(form(X_TEST)) == expected
        assert model.score(form(X_TEST), Y_TEST) > 0.9
    assert "column1" not in mg.SequenceTagger("words").fit(whole(X), y).get_feature_names_out()


def test_a_symbol_that_comes_back_as_a_float_is_the_same():
    codes = [[(word, int(x > 1000)) for word, x in s] for s in X]
    model = mg.SequenceTagger().fit(codes, y)
    floats = [pd.DataFrame(s).astype({1: float}) for s in codes]
    assert "column1" not in model.get_feature_names_out()
    assert np.array_equal(model.predict_proba(floats), model.predict_proba(codes))

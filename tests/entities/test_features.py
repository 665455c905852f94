import gzip
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import margrave as mg
from margrave.features import Gazetteer, Numeric, Transformer, Vectors, Words
from margrave.features.extractors import transformer
from margrave.features.sequences import as_batch, encode
from margrave.formats.word_vectors import read_word_vectors
from tests.cli.conftest import run  # noqa: F401
from tests.estimators.fits import EXAMPLES

X, Y = mg.formats.read_columns(EXAMPLES / "ner-train.txt")
CITIES = Gazetteer({"city": ["new york", ["San", "José"], "York", "Paris"]})
PAIRS = mg.Templates("U:%x[0,0]\nB1:%x[0,0]\nB")
WORDS = sorted({word.lower() for words in X for word in words})
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 6)).astype(np.float32)


def lengths(tokens):
    return [{"length": len(word) / 4, "first": word[0]} for word in tokens]


def rows_of(model, sequences, table=-1):
    model = model._model
    rows = encode(model.encoder, as_batch(sequences), learn=False)[table]
    return rows.matrix(model.encoder.n_attributes()[table]).toarray()


@pytest.fixture(scope="module")
def glove(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "glove.txt"
    path.write_text(
        "".join(f"{w} {' '.join(map(str, v))}\n" for w, v in zip(WORDS, TABLE, strict=True))
    )
    return path


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A folder with a tiny encoder, whose window has 20 pieces."""
    import tokenizers
    import torch
    import transformers

    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = dict.fromkeys(
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS[::2], *letters, *("##" + c for c in letters)]
    )
    folder = tmp_path_factory.mktemp("bert")
    tokenizers.BertWordPieceTokenizer(dict(zip(pieces, range(len(pieces)), strict=True))).save(
        str(folder / "tokenizer.json")
    )
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    config = transformers.BertConfig(vocab_size=len(pieces), max_position_embeddings=24, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def test_words_alone_are_the_default():
    assert np.array_equal(*(mg.SequenceTagger(own).fit(X, Y).coef_ for own in ("auto", Words())))


def test_a_sum_has_the_optimum_of_its_features_side_by_side(glove):
    options = {"C": 0.1, "tol": 1e-4, "scale": False}
    model = mg.SequenceTagger(Words() + CITIES + lengths + Vectors(glove), **options).fit(X, Y)
    stacked = np.hstack([rows_of(model, X, table) for table in range(4)])
    matrices = np.split(stacked, np.cumsum(list(map(len, X)))[:-1])
    plain = mg.SequenceTagger(**options).fit(matrices, Y)
    assert model.objective_ == pytest.approx(plain.objective_, rel=2e-4)
    assert model.coef_ == pytest.approx(plain.coef_, abs=0.02)
    assert len(set(model.get_feature_names_out())) == model.n_features_ == stacked.shape[1]


@pytest.mark.parametrize("solver", ["dcd", "perceptron", "lbfgs"])
def test_a_sum_is_saved_explained_and_shrunk(solver, glove, tmp_path):
    features = lengths + Vectors(glove) + PAIRS + CITIES + Words() + PAIRS
    model = mg.SequenceTagger(features, solver=solver).fit(X, Y)
    model.save(path := tmp_path / "m")
    with pytest.raises(ValueError, match=r"function\(s\) lengths"):
        mg.load(path)
    plain, expected = mg.load_predictor(path, functions=lengths), model.predict_proba(X[:5])
    for other in (
        plain,
        mg.load(path, functions=[lengths]),
        *map(pickle.loads, map(pickle.dumps, (model, plain))),
    ):
        assert np.concatenate(other.predict_proba(X[:5])) == pytest.approx(
            np.concatenate(expected), abs=1e-5
        )
        assert [other.predict([own])[0] for own in X[:5]] == model.predict(X[:5])
    assert mg.load(path, functions=lengths).features == features
    best, *others = model.predict_nbest(X[:1], 200)[0]
    rival = next(own for own in others if own.labels[0] != best.labels[0])
    assert model.explain(X[0], 0).margin == pytest.approx(best.score - rival.score, abs=1e-3)
    assert model.shrink().score(X, Y) > 0.95


def test_sums_in_streams_long_sequences_and_sentences(glove):
    features = Words() + PAIRS + Vectors(glove) + CITIES
    stream = mg.SequenceTagger(features, solver="perceptron").partial_fit([["a"]], [["O"]])
    for _ in range(5):
        stream.partial_fit(X, Y)
    assert stream.score(X, Y) > 0.95
    assert mg.SequenceTagger(features).fit([sum(X, [])], [sum(Y, [])]).score(X, Y) > 0.95  # noqa: RUF017
    text, spans = "Ada left. Tom came.\nYes", [(0, 3, "P"), (10, 13, "P")]
    assert mg.EntityRecognizer(features, C=10).fit([text], [spans]).predict([text]) == [spans]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (Words, r"write Words\(\.\.\.\)"),
        (lambda tokens: [{}], "a dict for each of the"),
        (Numeric(), "no column of numbers"),
        (Gazetteer({"a": ["b"]}, column=1), "no word in column 1"),
        (Vectors("/no/such/file"), "no file or folder"),
    ],
)
def test_refusals(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.SequenceTagger(features).fit(X, Y)


def test_a_gazetteer_takes_the_longest_name_however_it_is_cut():
    model = mg.SequenceTagger(CITIES).fit(X, Y)
    rows = rows_of(
        model, [["in", "NEW", "Yo", "rk", "Paris"], ["San"], ["Jose\u0301", "San", "Jose\u0301"]]
    )
    roles = [name.split(": ")[1] for name in model.get_feature_names_out()]
    assert [" ".join(np.compress(row, roles)) for row in rows] == [
        *("before", "first any", "inside any", "last before any", "alone after any as spelled"),
        *("", "before", "first any as spelled", "last any as spelled"),
    ]


def test_numeric_scales_squares_and_shifts():
    rng = np.random.default_rng(0)
    arrays = [rng.normal([1e6, 0], [1e3, 1e-3], (30, 2)) for _ in range(20)]
    y = [["mid" if abs(value - 1e6) < 700 else "far" for value in own[:, 0]] for own in arrays]
    assert mg.SequenceTagger(Numeric()).fit(arrays, y).score(arrays, y) < 0.7
    model = mg.SequenceTagger(Numeric(squares=True), C=1).fit(arrays, y)
    assert model.score(arrays, y) > 0.9
    stacked = np.concatenate(arrays)
    scores = (stacked - stacked.mean(axis=0)) / stacked.std(axis=0)
    wide = rows_of(mg.SequenceTagger(Numeric(window=1)).fit(arrays, y), arrays[:1])
    assert wide == pytest.approx(
        np.hstack([np.pad(scores[:30], ((1, 1), (0, 0)))[k : k + 30] for k in range(3)]), abs=1e-5
    )
    frames = [pd.DataFrame({"word": "a", "x": own[:, 0]}) for own in arrays]
    frames[0].loc[0, "x"] = np.nan
    for text in Words(), mg.Templates("U:%x[0,0]\nB"):
        mixed = mg.SequenceTagger(text + Numeric(["x"], squares=True), C=1).fit(frames, y)
        assert mixed.score(frames, y) > 0.9
        assert "x²[0]" in mixed.get_feature_names_out()


def test_dicts_take_further_features(glove):
    dicts = [[{"word": word} for word in words] for words in X]
    model = mg.SequenceTagger("auto" + Vectors(glove, column="word")).fit(dicts, Y)
    assert model.score(dicts, Y) > 0.9


@pytest.mark.parametrize("form", ["text", "windows", "binary", "binary with line feeds", "gzip"])
def test_files_of_vectors(form, glove, tmp_path):
    head, text = f"{len(WORDS)} 6\n".encode(), glove.read_bytes()
    records = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, TABLE, strict=True)]
    content = {
        "text": head + text.replace(b"\n", b" \n"),
        "windows": b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        "binary": head + b"".join(records),
        "binary with line feeds": head + b"\n".join(records) + b"\n",
        "gzip": gzip.compress(text),
    }
    (path := tmp_path / "vectors").write_bytes(content[form])
    words, vectors = read_word_vectors(path, 10, {WORDS[-1]})
    assert words == [*WORDS[:10], WORDS[-1]]
    assert np.array_equal(vectors, TABLE[[*range(10), -1]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2\nb 1\n", "line 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2"),
        (b"a 1 2\nb 1 nan\n", "line 2"),
        (b"3 2\na 1 2\n", "counts 3 words"),
        (b"1 2\na \0\0\0", "ends within"),
        (b"", "no words"),
    ],
)
def test_faulty_files_of_vectors(content, message, tmp_path):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_word_vectors(tmp_path / "v", 10, set())


def test_vectors_keep_the_angles_between_words(glove):
    rows = rows_of(
        mg.SequenceTagger(Vectors(glove)).fit(X, Y), [[WORDS[9].upper(), *WORDS[10:20], "qq"]]
    )
    centred = (TABLE - TABLE.mean(axis=0))[9:20]
    centred *= 2 / np.linalg.norm(centred, axis=1, keepdims=True)
    assert rows[:-1, :6] @ rows[:-1, :6].T == pytest.approx(centred @ centred.T, abs=0.05)
    assert not rows[-1, :6].any()
    assert np.array_equal(rows[1:, 6:12], rows[:-1, :6])


def test_vectors_need_neither_their_source_nor_a_runtime(bert, run):  # noqa: F811
    shutil.copytree(bert, "bert")
    run("train entities entities-train.jsonl --vectors bert --gazetteer city=cities.txt -o m")
    shutil.rmtree("bert")
    code = (
        "import sys, margrave as mg; print(mg.load_predictor('m').predict(['Ada Lovelace left']));"
        "assert not {'torch', 'transformers', 'huggingface_hub', 'sklearn'} & set(sys.modules)"
    )
    assert "PER" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_a_hub_model_records_its_commit():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        model = mg.SequenceTagger(Vectors(name)).fit(X, Y)
    except FileNotFoundError:
        if os.environ.get("CI"):
            raise
        pytest.skip("Hugging Face cannot be reached")
    assert len(model.pretrained_[name]) == 40
    oslo, berlin, spoon = rows_of(model, [["Oslo", "Berlin", "spoon"]])[:, :96]
    assert oslo @ berlin > oslo @ spoon + 0.5


def test_the_encoders_states_are_pooled_by_word(bert):
    import torch
    import transformers

    words = [WORDS[0], "qrs", WORDS[2]]
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(bert / "tokenizer.json"))
    given = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        layers = transformers.AutoModel.from_pretrained(bert)(
            **given, output_hidden_states=True
        ).hidden_states
    states, owners = ((layers[3] + layers[4]) / 2)[0].numpy(), np.array(given.word_ids())
    model = mg.SequenceTagger(Transformer(bert)).fit(X, Y)
    expected = np.array([states[owners == k].mean(axis=0) for k in range(3)])
    expected -= model._model.encoder.terms[0].mean
    expected *= 3 / np.linalg.norm(expected, axis=1, keepdims=True)
    assert rows_of(model, [words, X[0], []])[:3] == pytest.approx(expected, abs=0.01)
    long = rows_of(model, [["z" * 60, *WORDS]])
    assert np.linalg.norm(long, axis=1) == pytest.approx(3, abs=1e-3)
    assert len(np.unique(long.round(3), axis=0)) > 0.9 * len(long)  # none was left unread


def test_the_encoder_runs_once_for_each_sentence(bert, monkeypatch, tmp_path):
    seen, states = [], transformer._Network.states
    monkeypatch.setattr(
        transformer._Network, "states", lambda self, own: seen.extend(own) or states(self, own)
    )
    shutil.copytree(bert, folder := tmp_path / "bert")
    model = mg.SequenceTagger(Words() + Transformer(folder), C=[0.01, 0.1], cv=3).fit(
        X, Y, X[:9], Y[:9]
    )
    assert sorted(own for own in seen if own != transformer._PROBE) == sorted(set(map(tuple, X)))
    model.save(tmp_path / "m")
    assert mg.load_predictor(tmp_path / "m").predict(X) == pickle.loads(
        pickle.dumps(model)
    ).predict(X)

    import transformers

    transformers.BertModel(transformers.BertConfig.from_pretrained(folder)).save_pretrained(folder)
    with pytest.raises(ValueError, match="no longer the encoder"):
        mg.load_predictor(tmp_path / "m").predict(X)


def test_features_that_match_nothing_are_reported(tmp_path):
    (path := tmp_path / "other.txt").write_text("zzz 1 2\nqqq 2 1\n")
    with pytest.warns(UserWarning, match="a vector for no word"):
        mg.SequenceTagger(Vectors(path), max_iter=1).fit(X, Y)
    with pytest.warns(UserWarning, match="no name of 'city', such as 'Oslo,NO'"):
        mg.SequenceTagger(Gazetteer({"city": ["Oslo,NO"]}), max_iter=1).fit(X * 3, Y * 3)


def test_another_function_than_trainings_is_reported(tmp_path):
    mg.SequenceTagger(Words() + lengths).fit(X, Y).save(path := tmp_path / "model")
    with pytest.warns(UserWarning, match="trained with lengths, but functions= lists <lambda>"):
        mg.load_predictor(path, functions=lambda tokens: [{}] * len(tokens))

"""A tagger holds later files to its training file."""

import json
import random
from pathlib import Path

import pytest

import margrave as mg
from margrave.formats import read_columns

QUICK = "--solver perceptron --seed 0"


def write(name, rows, columns, header=()):
    lines = ["\t".join(str(row[k]) for k in columns) + "\n" for row in [header, *rows] if row]
    Path(name).write_text("".join(line + "\n" * (k % 10 == 9) for k, line in enumerate(lines)))


def chunks(seed, n=300):
    """Words that say nothing, tags that say all, and labels."""
    rng, tags = random.Random(seed), {"NN": "noun", "VB": "verb", ",": "other"}
    return [
        ("," if tag == "," else f"w{rng.randrange(999)}", tag, tags[tag])
        for tag in rng.choices(list(tags), [5, 4, 1], k=n)
    ]


def readings(seed, n=600):
    """A word and two measurements. The label needs both the word's case and the first of them."""
    rng, rows = random.Random(seed), []
    for _ in range(n):
        is_name, is_high = rng.random() < 0.3, rng.random() < 0.5
        word, level = f"{'wW'[is_name]}{rng.randrange(9999)}", ["low", "high"][is_high]
        x, noise = round(rng.gauss(4 * is_high - 2, 0.5), 4), round(rng.gauss(0, 1), 4)
        rows.append((word, x, noise, "name" if is_name else level, level))
    return rows


@pytest.fixture
def accuracy(run):
    return lambda file: json.loads(run(f"evaluate model {file} --json").out)["accuracy"]


@pytest.fixture
def chunker(run):
    write("train", chunks(0), [0, 1, 2], header=("word", "pos", "chunk"))
    run(f"train tagger train -o model {QUICK}")


def predictions(text):
    return [line.split("\t")[-1] for line in text.split("\n") if line][1:]


@pytest.mark.parametrize("order", [[1, 0, 2], [2, 1, 0], [0, 2, 1], [1, 3, 0, 2], [1, 0]])
def test_columns_are_matched_by_name(run, chunker, accuracy, order):
    rows = [(*row, "x") for row in chunks(1)]
    write("test", rows, order, header=("Word", "POS", "chunk", "note"))
    assert predictions(run("predict model test").out) == [row[2] for row in rows]
    if 2 in order:
        assert accuracy("test") == 1
        assert "3 labels" in run(f"train tagger train test --dev test -o both {QUICK}").err


def test_python_matches_columns_by_name(run, chunker):
    write("test", chunks(1), [1, 0, 2], header=("word", "pos", "chunk"))
    model = mg.SequenceTagger(solver="perceptron").fit(*read_columns("train"))
    assert model.score(*read_columns("test")) == 1
    with pytest.raises(ValueError, match=r"test are \['word'\], but the model needs"):
        model.predict(read_columns("test", columns=["word"])[0])


def test_renamed_columns_go_by_position(run, chunker, accuracy):
    write("test", chunks(1), [0, 1, 2], header=("token", "pos", "tag"))
    assert accuracy("test") == 1


def test_a_missing_input_is_an_error(run, chunker):
    write("test", chunks(1), [0, 2])
    assert "lacks one of its inputs" in run("predict model test", status=1).err
    write("test", chunks(1), [0, 2], header=("word", "pos", "chunk"))
    assert "needs ['pos']" in run("predict model test", status=1).err


def test_an_input_may_hold_the_same_tags_as_the_labels(run):
    write("train", chunks(0), [0, 2, 2])
    run(f"train tagger train -o model {QUICK}")
    assert run("predict model -", "a\tnoun\nb\tverb\n").out == "a\tnoun\tnoun\nb\tverb\tverb\n"


def test_unknown_values_throughout_are_an_error_that_shows_both_sets(run, chunker):
    write("test", [(word, tag, tag) for word, tag, _ in chunks(1)], [0, 1, 2])
    for command in "evaluate model test", "train tagger train --dev test -o other":
        assert "'NN', 'VB', but it was trained on 'noun'," in run(command, status=1).err
    write("test", chunks(1), [1, 0, 2])
    assert "trained on ',', 'NN', 'VB'" in run("predict model test", status=1).err


def test_values_that_differ_only_in_spelling_are_matched(chunker, accuracy):
    write("test", [(w, tag.lower(), f"{y.upper()}\xa0") for w, tag, y in chunks(1)], [0, 1, 2])
    assert accuracy("test") == 1


def test_a_hashed_model_remembers_no_tags(run, chunker):
    run(f"train tagger train -o model --hash-bits 10 {QUICK}")
    assert "NN" not in str(mg.load("model").file_layout_)


@pytest.mark.parametrize("columns", [[1, 4], [1, 2, 4], [0, 1, 2, 3], [2, 0, 1, 3]])
def test_measurements_are_magnitudes(run, accuracy, columns):
    write("train", readings(0), columns)
    write("test", rows := readings(1), columns)
    assert "measurements in column" in run(f"train tagger train -o model {QUICK}").err
    assert accuracy("test") > 0.95
    write("test", [(w, str(x).replace(".", ","), "?", *y) for w, x, _, *y in rows], columns)
    assert accuracy("test") > 0.95
    run(f"train tagger train -o model --categorical {columns.index(1)} {QUICK}")
    assert len(mg.load("model").file_layout_["measurements"]) == (2 in columns)


@pytest.mark.parametrize("columns", [[1, 2, 4], [0, 1, 2, 3]])
def test_the_units_of_measurements_do_not_matter(run, accuracy, columns):
    for seed, name in enumerate(["train", "test"]):
        write(name, [(w, x / 1e4, 1e4 * z + 1e5, *y) for w, x, z, *y in readings(seed)], columns)
    run(f"train tagger train -o model {QUICK}")
    assert accuracy("test") > 0.95
    run(f"train tagger train -o model --no-scale {QUICK}")
    assert accuracy("test") < 0.8


def test_words_without_a_tag_are_neither_learned_nor_counted(run):
    word = "{}\t{}\t_\t{}\t_\t_\t0\t_\t_\t_\n".format
    tagged, untagged = word(1, "dogs", "NOUN") + word(2, "bark", "VERB"), word(1, "dogs", "_")
    Path("data.conllu").write_text("\n".join([tagged, *[untagged + word(2, "bark", "VERB")] * 3]))
    run("train tagger data.conllu --dev data.conllu -o model")
    assert mg.load("model").classes_.tolist() == ["NOUN", "VERB"]
    scores = json.loads(run("evaluate model data.conllu --json").out)
    assert (scores["accuracy"], scores["n_unknown"]) == (1, 3)


@pytest.mark.parametrize("encoding", ["shift_jis", "euc_jp"])
def test_a_detected_encoding_is_remembered(run, encoding):
    words = "は 日本 の 首都 で 多く の 人 が 毎日 電車 で 会社 に 通って います"
    Path("train").write_bytes(
        f"東京 LOC\n{words.replace(' ', ' O' + chr(10))} O\n".encode(encoding)
    )
    run(f"train tagger train -o model {QUICK}")
    Path("test").write_bytes("東京\n".encode(encoding))
    assert run("predict model test").out.split()[0] == "東京"


@pytest.mark.parametrize("mark", ",;")
def test_a_csv_file_is_not_taken_for_words(run, ner, mark):
    text = Path("ner-test.txt").read_text()
    Path("later.csv").write_text(text.replace(f"{mark}\t", f'"{mark}"\t').replace("\t", mark))
    assert run("evaluate ner.margrave later.csv") == run("evaluate ner.margrave ner-test.txt")
    run("predict ner.margrave -", stdin=f"Ada\n{mark}\nthen{mark}O\n")

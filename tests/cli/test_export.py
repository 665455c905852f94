"""`export` writes what the real python-crfsuite serves with the same tags."""

import os
from pathlib import Path

import pycrfsuite
import pytest

import margrave as mg

WORDS, TAGS = mg.formats.read_columns(Path(__file__).parents[2] / "examples" / "ner-test.txt")


def served(sequences):
    with pycrfsuite.Tagger().open("out.crfsuite") as tagger:
        return [tagger.tag(tokens) for tokens in sequences]


@pytest.mark.parametrize("options", ["", "--template ner.template"])
def test_a_tagger_of_columns_is_served_from_its_attributes(run, options):
    run(f"train tagger ner-train.txt -o model {options}")
    result = run("export model -o out.crfsuite")
    assert "to_attributes" in result.err
    assert not result.out
    model = mg.load_predictor("model")
    assert served(mg.compat.to_attributes(model, WORDS)) == model.predict(WORDS)


def test_attributes_without_markers_need_marked_ends(run):
    sequences = (zip(*pair, strict=True) for pair in zip(WORDS, TAGS, strict=True))
    lines = ("".join(f"{tag}\tw={word}\n" for word, tag in pairs) for pairs in sequences)
    Path("data").write_text("\n".join(lines), "utf-8")
    run("train tagger data --format crfsuite -o model")
    assert "--mark-ends" in run("export model -o out.crfsuite", status=1).err
    assert not Path("out.crfsuite").exists()
    assert not run("export model -o out.crfsuite --mark-ends -q").err
    X = [[[f"w={word}"] for word in reversed(words)] for words in WORDS]
    expected = mg.load_predictor("model").predict(X)
    for tokens in X:
        tokens[0].append("__BOS__")
        tokens[-1].append("__EOS__")
    assert served(X) == expected


@pytest.mark.parametrize(
    ("training", "reason"),
    [
        ("tagger ner-train.txt --hash-bits 10", "hashed"),
        ("tagger ner-train.txt --constraints ner.rules", "constraints"),
        ("hmm ner-train.txt --solver ml", "its kind is HMM"),
    ],
)
def test_a_refusal_gives_its_reason_and_writes_nothing(run, training, reason):
    run(f"train {training} -o model --max-iter 1")
    before = os.listdir()
    assert reason in run("export model -o out.crfsuite", status=1).err
    assert os.listdir() == before


def test_only_a_crfsuite_model_is_replaced(run, ner):
    for _ in range(2):
        run("export ner.margrave -o out.crfsuite")
    for name in "ner.margrave", "ner-train.txt":
        before = Path(name).read_bytes()
        assert "would replace" in run(f"export ner.margrave -o {name}", status=1).err
        assert Path(name).read_bytes() == before
    assert "standard output" in run("export ner.margrave -o -", status=1).err

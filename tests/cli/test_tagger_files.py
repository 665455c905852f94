"""The tagger's commands on files of attributes, with unknown labels, and with confidence."""

import json
from pathlib import Path

import numpy as np
import pytest

import margrave as mg

CRFSUITE = "A\tw=a\tn:2\nB:x\tw=b\n\nB:x\tw=b\tn:-1\nA\tw=a\n".replace("B:x", "B\\:x")
SVMHMM = "1 qid:1 1:1 # a\n2 qid:1 4000000000:1\n2 qid:2 4000000000:1\n1 qid:2 1:1\n"


@pytest.mark.parametrize(
    ("text", "blanked"),
    [
        (CRFSUITE, CRFSUITE.replace("A\t", "?\t").replace("B\\:x\t", "?\t")),
        (CRFSUITE, CRFSUITE.replace("A\t", "\t").replace("B\\:x\t", "\t")),
        (CRFSUITE, CRFSUITE.replace("A\t", "").replace("B\\:x\t", "")),
        (SVMHMM, SVMHMM.replace("1 qid", "qid").replace("2 qid", "0 qid")),
    ],
)
def test_train_predict_and_evaluate(run, text, blanked):
    Path("data").write_text(text)
    run("train tagger data data --dev data -o model -C 10")
    assert run("predict model -", blanked).out == text
    assert run("predict model -", "").out == ""
    assert json.loads(run("evaluate model data --json").out)["accuracy"] == 1
    assert Path("model").stat().st_size < 10_000
    assert "do not apply" in run("predict model data --columns 1", status=1).err
    assert "reads attributes" in run("predict model data --format columns", status=1).err


@pytest.mark.parametrize(
    ("reader", "train", "test"),
    [
        ("crfsuite", "train_small.txt.gz", "test_small.txt.gz"),
        ("svmhmm", "declaration_of_independence.dat.gz", "gettysburg_address.dat.gz"),
    ],
)
def test_real_files_score_as_in_python(run, data_dir, reader, train, test):
    train, test = (data_dir / "formats" / reader / name for name in (train, test))
    read = getattr(mg.formats, f"read_{reader}")
    tagger = mg.SequenceTagger(solver="perceptron").fit(*read(train))
    tagger.save("python")
    assert "arning" not in run(f"train tagger {train} -o model --solver perceptron").err
    for model in "python", "model":
        accuracy = json.loads(run(f"evaluate {model} {test} --json").out)["accuracy"]
        assert accuracy > 0.6
        assert accuracy == pytest.approx(tagger.score(*read(test)), abs=0.02 * (model == "model"))


def test_weights_reach_the_solver(run):
    Path("one").write_text("A\tw=a\n\nA\tw=a\n")
    Path("two").write_text("@weight:5\nB\tw=a\n")
    run("train tagger one two -o model --format crfsuite --solver lbfgs")
    expected = mg.SequenceTagger(solver="lbfgs").fit(
        [[["w=a"]]] * 3, [["A"], ["A"], ["B"]], sample_weight=[1, 1, 5]
    )
    np.testing.assert_allclose(mg.load("model").coef_, expected.coef_)
    assert run("predict model two").out == "@weight:5\nB\tw=a\n"


def test_formats_are_not_mixed_up(run, ner):
    Path("svm").write_text(SVMHMM)
    assert "reads columns" in run("predict ner.margrave svm", status=1).err
    assert "need columns" in run("train hmm svm -o model", status=1).err
    assert "its format" in run("train tagger ner-train.txt svm -o model", status=1).err
    assert "svmhmm, conllu, crfsuite" in run("train tagger svm --format x -o model", status=1).err
    bare = "B\tthe\tcap\nI\tdog\nO\tran\tv\tpast\nO\tx\n"
    assert "--format crfsuite" in run("train tagger - -o model", bare, status=1).err
    run("train tagger - -o model", CRFSUITE)
    assert "but it was trained on" in run("predict model -", "Ada\tB-PER\n", status=1).err


def test_unknown_labels_are_not_learned_or_counted(run):
    Path("partial").write_text("Ada B-PER\nleft ?\n\nBob ?\nleft O\n")
    trained = run("train tagger partial --dev partial --unknown-label ? -o model -C 10")
    assert "2 tokens marked unknown" in trained.err
    assert mg.load("model").classes_.tolist() == ["B-PER", "O"]
    scores = json.loads(run("evaluate model - --json", "Ada B-PER\nleft B-PER\nx ?\n").out)
    assert scores == {"accuracy": 0.5, "n_sequences": 1, "n_tokens": 2, "n_unknown": 1}
    assert "not counted" in run("evaluate model partial").out
    assert json.loads(run("evaluate model - --json", "Ada B-PER\nleft O\n").out)["f1"] == 1
    assert "unknown" in run("evaluate model -", "Ada ?\n", status=1).err


def test_l1_sets_weights_to_zero(run):
    for name, flag in ("dense", ""), ("sparse", "--l1 0.1"):
        run(f"train tagger ner-train.txt -o {name} --solver lbfgs {flag}")
    dense, sparse = (np.count_nonzero(mg.load(name).coef_) for name in ("dense", "sparse"))
    assert 0 < sparse < dense / 2
    assert json.loads(run("inspect sparse --json").out)["temperature"] == 1
    assert "needs --solver lbfgs" in run("train tagger ner-train.txt -o m --l1 1", status=1).err


def test_confidence_is_the_probability_of_the_predicted_label(run, ner):
    [found] = mg.load("ner.margrave").predict_confidence([["Ada", "left"]])
    (a, b), (p, q) = found.labels, (f"{share:.4f}" for share in found.tokens)
    command = "predict ner.margrave - --confidence"
    assert run(command, "Ada\nleft\n").out.split() == ["Ada", a, p, "left", b, q]
    conllu = "1\tAda\t_\t{}\t_\t_\t0\t_\t_\t{}\n2\tleft\t_\t{}\t_\t_\t1\t_\t_\t{}\n\n".format
    written = run(command, conllu("_", "_", "_", "Confidence=1|SpaceAfter=No")).out
    assert written == conllu(a, f"Confidence={p}", b, f"SpaceAfter=No|Confidence={q}")
    run("train tagger - -o model --solver lbfgs", CRFSUITE)
    share = mg.load("model").predict_proba([[["w=a"]]])[0].max()
    assert run("predict model - --confidence", "?\tw=a").out == f"A\tw=a\tconfidence:{share:.4f}\n"
    run("train hmm ner-train.txt -o hmm --solver ml")
    assert "for taggers" in run("predict hmm ner-test.txt --confidence", status=1).err

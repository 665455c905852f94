import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import margrave as mg

LIBSVM = "1,3 1:1\n2 2:1\n3:1\n" * 4
HEAD = "@relation 'r: -C -2'\n@attribute a real\n@attribute b real\n"
LABELS = "@attribute 'sea' {0,1}\n@attribute 'sky' {0,1}\n"


def test_a_table_is_learned_predicted_scored_and_shown(run):
    run("train multilabel outings-train.csv -o m --n-labels 4 --graph full --dev outings-test.csv")
    run("predict m outings-test.csv -o out.csv")
    out = pd.read_csv("out.csv")
    is_right = out.iloc[:, 3:7].to_numpy() == out.filter(like="predicted_").to_numpy()
    scores = json.loads(run("evaluate m outings-test.csv --json").out)
    assert scores["accuracy"] == pytest.approx(1 - scores["hamming_loss"])
    assert scores["accuracy"] == is_right.mean() > 0.85
    assert scores["exact_match"] == is_right.all(axis=1).mean()
    assert "Hamming loss" in run("evaluate m outings-test.csv").out
    facts = json.loads(run("inspect m --json").out)
    assert (facts["labels"], facts["n_edges"]) == (list(out.columns[3:7]), 6)
    assert "sky=clear" in run("inspect m").out

    out.iloc[:, :3].to_csv("bare.csv", index=False, header=False)
    rows = [line.split(",")[3:] for line in run("predict m bare.csv").out.split()]
    np.testing.assert_array_equal(np.array(rows, int), out.iloc[:, 7:])
    assert "labels are needed" in run("evaluate m bare.csv", status=1).err

    Path("rules").write_text('excludes("coat", "kite")\n')
    run("predict m outings-test.csv -o ruled.csv --constraints rules")
    assert (out.predicted_coat & out.predicted_kite).any()
    assert not pd.read_csv("ruled.csv").eval("predicted_coat & predicted_kite").any()


@pytest.mark.parametrize(
    ("train", "given", "expected"),
    [
        (LIBSVM, "1:1\n9 3:1\n", "1,3 1:1\n 3:1\n"),
        ("a,b,t\n" + "1,0,x|y\n0,1,\n" * 3, "a,b\n1,0\n0,1\n", "a,b,predicted\n1,0,x|y\n0,1,\n"),
        (
            f"{HEAD}{LABELS}@data\n" + "1,0,1,0\n0,1,0,1\n" * 3,
            f"{HEAD}{LABELS}@data\n1,0,?,? % one\n{{1 1,2 1}}\n",
            f"{HEAD}{LABELS}@data\n1,0,1,0 % one\n{{1 1,3 1}}\n",
        ),
        (
            f"{HEAD}{LABELS}@data\n" + "{0 1,2 1}\n{1 1,3 1}\n" * 3,
            f"{HEAD}@data\n1,0\n{{1 1}}\n",
            f"{HEAD}{LABELS}@data\n1,0,1,0\n{{1 1,3 1}}\n",
        ),
    ],
    ids=["libsvm", "lists", "arff", "arff without labels"],
)
def test_predictions_come_in_the_format_of_the_input(run, train, given, expected):
    run("train multilabel - -o m -C 10", stdin=train)
    assert run("predict m -", stdin=given).out == expected


def test_an_unseen_label_is_an_error(run):
    run("train multilabel - -o m -C 10", stdin=LIBSVM)
    scores = json.loads(run("evaluate m - --json", stdin="1,3,9 1:1\n2 2:1\n").out)
    assert (scores["exact_match"], scores["hamming_loss"]) == (0.5, 1 / 8)


def test_a_model_from_python_reads_files(run):
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 1], "sea": [1, 0], "sky": [0, 1]})
    for X, y in [(frame[["a", "b"]], frame[["sea", "sky"]]), (np.eye(2), np.eye(2))]:
        mg.MultilabelClassifier(C=10).fit(X, y).save("m")
        scores = run("evaluate m - --json", stdin=frame.to_csv(index=False)).out
        assert json.loads(scores)["exact_match"] == 1


def test_a_model_remembers_the_labels_that_python_read(run):
    Path("train").write_text(LIBSVM)
    Path("test").write_text("2 2:1\n")
    model = mg.MultilabelClassifier(C=10).fit(*mg.formats.read_multilabel("train")[:2])
    assert model.score(*mg.formats.read_multilabel("test")[:2]) == 1

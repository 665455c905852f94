import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris

import margrave as mg
from margrave.formats import read_csv


def test_the_command_trains_the_model_that_python_does(run):
    run("train classifier fruit-train.csv -o m --seed 0")
    X, y = read_csv("fruit-test.csv")
    expected = mg.Classifier(random_state=0).fit(*read_csv("fruit-train.csv"))
    run("predict m fruit-test.csv -o out.csv")
    assert pd.read_csv("out.csv")["predicted"].tolist() == expected.predict(X).tolist()
    scores = json.loads(run("evaluate m fruit-test.csv --json").out)
    assert scores["accuracy"] == expected.score(X, y) > 0.8
    assert mg.load("m").score(*read_csv("fruit-test.csv", like=mg.load("m"))) == scores["accuracy"]
    assert "lemon" in run("evaluate m fruit-test.csv").out
    assert "colour=yellow" in run("inspect m").out


def test_scaling_is_the_estimators(run):
    run("train classifier fruit-train.csv -o m")
    run("train classifier fruit-train.csv -o plain --no-scale --max-iter 1")
    assert (mg.load("m").scale, mg.load("plain").scale) == (True, False)
    shown = json.loads(run("inspect m --json").out)["strongest_weights"][0]["weight"]
    assert abs(shown) == pytest.approx(abs(mg.load("m").coef_).max())


def test_columns_are_matched_by_name(run):
    run("train classifier fruit-train.csv -o m --learning local --class-weight balanced")
    assert (mg.load("m").learning, mg.load("m").class_weight) == ("local", "balanced")
    assert "weight_g" in run("inspect m").out
    shuffled = pd.read_csv("fruit-test.csv").iloc[:, -2::-1].to_csv(sep=";", decimal=",")
    plain, other = run("predict m fruit-test.csv").out, run("predict m -", shuffled).out
    assert [n.split(",")[-1] for n in plain.split()] == [n.split(";")[-1] for n in other.split()]
    assert "labels are needed" in run("evaluate m -", shuffled, status=1).err


def test_labels_that_the_model_does_not_know_are_an_error(run):
    run("train classifier fruit-train.csv -o m")
    frame = pd.read_csv("fruit-test.csv")
    upper = frame.assign(fruit=frame.fruit.str.upper(), colour=frame.colour.str.title())
    assert (
        run("evaluate m - --json", upper.to_csv()).out
        == run("evaluate m fruit-test.csv --json").out
    )
    assert "'lemon'" in run("evaluate m -", frame.assign(fruit=1).to_csv(), status=1).err
    assert "no rows" in run("predict m -", frame[:0].to_csv(), status=1).err
    assert "'width_cm'" in run("predict m -", frame.drop(columns="width_cm").to_csv(), status=1).err


def test_libsvm(run):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y, "iris", zero_based=False)
    trained = run("train classifier iris -o m --dev -", "0.0 1:5 2:3.5 3:1.4 9:1\nnew 1:1\n")
    assert "150 rows, 4 features, 3 classes" in trained.err
    assert "best dev accuracy: 50.00%" in trained.err
    predicted = [int(line.split()[0]) for line in run("predict m iris").out.splitlines()]
    assert predicted == mg.load("m").predict(X).tolist()
    assert "feature 4" in run("inspect m").out
    assert "do not apply" in run("train classifier iris -o m --columns 1", status=1).err


def test_models_trained_in_python(run):
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    mg.Classifier().fit(frame, ["A", "B"]).save("named")
    predicted = run("predict named -", "b,a\n1,0\n")
    assert predicted.out == "b,a,predicted\n1,0,B\n"
    assert "warning" not in predicted.err
    assert "line 2" in run("predict named -", "b,a\n?,0\n", status=1).err
    mg.Classifier().fit(np.eye(2), [5, 7]).save("plain")
    assert run("predict plain -", "2:1\n").out == "7 2:1\n"
    assert json.loads(run("evaluate plain - --json", "1,0,5\n0,1,9\n").out)[
        "accuracy"
    ] == pytest.approx(0.5)


def test_a_model_remembers_a_file_that_python_read(run):
    model = mg.Classifier().fit(*read_csv("fruit-train.csv"))
    model.save("m")
    frame = pd.read_csv("fruit-test.csv").assign(weight_g=None)
    frame.to_csv("gaps.csv", index=False)
    expected = model.decision_function(read_csv("gaps.csv", like="fruit-train.csv")[0])
    np.testing.assert_allclose(mg.load("m").decision_function(read_csv("gaps.csv")[0]), expected)
    scores = json.loads(run("evaluate m fruit-test.csv --json").out)
    assert scores["accuracy"] == model.score(*read_csv("fruit-test.csv"))
    dump_svmlight_file(np.eye(2), [5, 7], "sparse")
    mg.Classifier().fit(*mg.formats.read_libsvm("sparse")).save("m")
    assert run("predict m -", "1:1\n").out == "7 1:1\n"


def test_a_development_label_that_training_lacks_is_an_error_of_the_model(run):
    pd.DataFrame({"x": [0.5, 9.5] * 10, "y": [2, 10] * 10}).to_csv("train.csv", index=False)
    dev = "x,y\n0.5,2\n9.5,10\n9.5,other\n0.5,7\n"
    assert "accuracy: 50.00%" in run("train classifier train.csv --dev - -o m", dev).err
    scores = json.loads(run("evaluate m - --json", dev.replace("other", "7")).out)
    assert (scores["accuracy"], list(scores["classes"])) == (0.5, ["2", "7", "10"])

import json

import numpy as np
import pytest
from sklearn.model_selection import KFold, cross_val_score

import margrave as mg
from tests.cli.conftest import run  # noqa: F401
from tests.entities.test_recognizer import SPANS, TEXTS
from tests.estimators import fits

X, Y = mg.formats.read_columns(fits.EXAMPLES / "ner-train.txt")
DEV = mg.formats.read_columns(fits.EXAMPLES / "ner-test.txt")
VALUES = [0.001, 0.03, 1]


@pytest.mark.parametrize("solver", ["dcd", "bcfw", "lbfgs"])
def test_a_path_scores_as_separate_fits_do(solver):
    options = {"solver": solver, "tol": 1e-3, "patience": None}
    model = mg.SequenceTagger(C=VALUES[::-1], **options).fit(X, Y, *DEV)
    apart = [mg.SequenceTagger(C=C, **options).fit(X, Y).score(*DEV) for C in VALUES]
    assert [own["C"] for own in model.C_path_] == VALUES
    assert [own["score"] for own in model.C_path_] == pytest.approx(apart, abs=0.02)
    assert apart[VALUES.index(model.C_)] >= max(apart) - 0.02
    assert model.get_params()["C"] == VALUES[::-1]


def test_the_final_fit_is_the_optimum_on_all_the_data(tmp_path):
    model = mg.SequenceTagger(C="auto", tol=1e-3).fit(X, Y)
    alone = mg.SequenceTagger(C=model.C_, tol=1e-3).fit(X, Y)
    assert model.objective_ == pytest.approx(alone.objective_, rel=2e-3)
    assert len(model.C_path_) >= 5
    model.save(tmp_path / "m")
    assert (mg.load(tmp_path / "m").C, mg.load(tmp_path / "m").C_path_) == ("auto", model.C_path_)


def test_folds_score_as_scikit_learns_do():
    model, splitter = mg.Classifier(C=0.1, tol=1e-4), KFold(3)
    expected = cross_val_score(model, *fits.rows(), cv=splitter).mean()
    [entry] = model.set_params(cv=splitter).fit(*fits.rows()).C_path_
    assert entry == {"C": 0.1, "score": pytest.approx(expected, abs=0.02)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"C": "best"}, "'auto'"),
        ({"C": []}, "empty"),
        ({"C": [1, -1]}, "each C"),
        ({"cv": 1}, "cv must be"),
        ({"cv": 100}, "cannot be divided"),
        ({"C": "auto", "solver": "perceptron"}, "cannot choose among"),
        ({"class_weight": {"PRE": 2, "LOC": 1}}, "'PRE'"),
        ({"class_weight": {"PER": 2}, "solver": "lbfgs"}, "scales the loss"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        mg.SequenceTagger(**options).fit(X, Y)


def test_class_weights_scale_the_rows_of_the_loss():
    model = mg.SequenceTagger(class_weight={"PER": 3, "I-LOC": 2}).fit(X, Y)
    weights = [3 if tag.endswith("PER") else 2 if tag == "I-LOC" else 1 for tag in model.classes_]
    loss = np.array(weights)[:, None] * (1 - np.eye(len(weights)))
    assert np.array_equal(model.coef_, mg.SequenceTagger(loss=loss).fit(X, Y).coef_)
    assert mg.EntityRecognizer(class_weight="balanced").fit(TEXTS, SPANS).score(TEXTS, SPANS) > 0.8


FILES = {
    "entities": "entities-{}.jsonl",
    "tagger": "ner-{}.txt",
    "hmm": "ner-{}.txt",
    "classifier": "fruit-{}.csv",
    "multilabel": "outings-{}.csv --n-labels 4",
    "network": "fruit-{}.csv",
    "relations": "relations-{}.jsonl",
    "parser": "trees-{}.conllu --solver dcd",
}


@pytest.mark.parametrize("task", FILES)
@pytest.mark.parametrize(
    "options", ["-C 0.01,0.1 --dev 0.25", "-C auto --cv 2 --tol 0.1 --max-iter 20"]
)
def test_every_task_chooses_c(run, task, options):  # noqa: F811
    assert (
        run(f"train {task} {FILES[task].format('train')} -o m {options}").err.count("chosen") == 1
    )
    assert len(json.loads(run("inspect m --json").out)["C_path"]) >= 2


@pytest.mark.parametrize("task", list(FILES)[:4])
def test_errors_review_and_suggest(run, task):  # noqa: F811
    train, test = map(FILES[task].format, ("train", "test"))
    run(f"train {task} {train} -o m -C 0.0001 --max-iter 1")
    scores = json.loads(run(f"evaluate m {test} --errors --json").out)
    if task == "classifier":
        assert len(scores["errors"]) == round(scores["n_rows"] * (1 - scores["accuracy"]))
    else:
        n_missed = sum(len(own["given"]) for own in scores["errors"])
        assert n_missed == round(scores["support"] * (1 - scores["recall"])) > 0
        assert scores["errors"][0]["context"].strip() in run(f"evaluate m {test} --errors").out
    suspects = json.loads(run(f"review {task} {train} -n 4 --json").out)["suspects"]
    assert suspects == sorted(suspects, key=lambda own: -own["confidence"]) != []
    lines = list(map(json.loads, run(f"suggest m {test} -n 3").out.splitlines()))
    assert len({own["example"] for own in lines}) == 3


def test_plain_labels_are_scored_one_by_one(run):  # noqa: F811
    run("train tagger trees-train.conllu -o m --max-iter 1")
    scores = json.loads(run("evaluate m trees-test.conllu --json --errors").out)
    right = sum(own["recall"] * own["support"] for own in scores["labels"].values())
    assert right == pytest.approx(scores["n_tokens"] - len(scores["errors"]))
    assert "NOUN" in run("evaluate m trees-test.conllu").out


@pytest.mark.parametrize(
    ("task", "label"), [("entities", "LOC"), ("tagger", "B-LOC"), ("hmm", "B-LOC")]
)
def test_one_labels_weights(run, task, label):  # noqa: F811
    run(f"train {task} {FILES[task].format('train')} -o m")
    rows = json.loads(run(f"inspect m --label {label} --top 5 --json").out)["strongest_weights"]
    assert [own["label"].endswith(label) for own in rows] == [True] * 5
    assert "'nope'" in run("inspect m --label nope", status=1).err


def test_review_puts_planted_errors_first():
    texts, spans = TEXTS * 3, [list(own) for own in SPANS * 3]
    spans[0][0] = spans[0][0]._replace(label="LOC")
    del spans[70][0]
    found = mg.review(mg.EntityRecognizer(), texts, spans, cv=20)
    assert {(0, "wrong type"), (70, "spurious")} <= {own[:2] for own in found[:4]}


def test_suggestions_are_unsure_and_differ():
    ner = mg.EntityRecognizer().fit(TEXTS, SPANS)
    pool = [TEXTS[0], *["Zorg Blix saw Quux Vell"] * 3, "", "Mork Tand met Fipp"]
    assert [own.example for own in mg.suggest(ner, pool, 2)] == [1, 5]
    assert len(mg.suggest(ner, pool)) == 5
    with pytest.raises(ValueError, match="not MultilabelClassifier"):
        mg.suggest(mg.MultilabelClassifier().fit(*fits.label_sets()), pool)

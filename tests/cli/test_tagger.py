import gzip
import json
import re
from pathlib import Path

import conllu
import pytest
from seqeval.metrics import f1_score

import margrave as mg
from margrave.formats import read_columns


def last_column(text):
    return [line.split()[-1] for line in text.split("\n") if line]


def test_the_command_trains_the_model_that_python_does(run, ner):
    X, y = read_columns("ner-test.txt")
    expected = mg.SequenceTagger(random_state=0).fit(*read_columns("ner-train.txt")).predict(X)
    predicted = run("predict ner.margrave ner-test.txt")
    assert last_column(predicted.out) == [label for labels in expected for label in labels]
    scores = json.loads(run("evaluate ner.margrave ner-test.txt --json").out)
    assert scores["f1"] == pytest.approx(f1_score(y, expected))
    assert scores["f1"] > 0.7
    assert f"{100 * scores['f1']:.2f}" in run("evaluate ner.margrave ner-test.txt").out


def test_options_reach_the_estimator(run):
    trained = run(
        "train tagger ner-train.txt -o m --dev ner-test.txt --template ner.template --max-iter 3 "
        "--solver perceptron --no-average --rate 0.5 --tag-scheme none --min-count 2 --seed 4 -q"
    )
    assert trained.out == ""
    assert "Saved" not in trained.err
    model = mg.load("m")
    assert (model.max_iter, model.min_count, model.random_state) == (3, 2, 4)
    assert (model.solver.average, model.solver.rate, model.tag_scheme_) == (False, 0.5, None)
    report = json.loads(run("inspect m --json --top 3").out)
    assert [row["feature"][0] for row in report["strongest_weights"]] == ["U"] * 3


def test_training_reports_what_it_read_and_kept(run):
    assert "1 sequence, 1 token, 1 label (" in run("train tagger - -o m", "a O\n").err
    told = run("train tagger ner-train.txt -o m --dev ner-test.txt --solver perceptron").err
    model = mg.load("m")
    number, accuracy = re.search(r"Kept pass (\d+), .* accuracy: (.*)", told).groups()
    score = model.score(*read_columns("ner-test.txt"))
    assert (model.history_[int(number) - 1]["dev_score"], accuracy) == (score, f"{score:.2%}")


def test_a_file_to_predict_needs_no_labels(run, ner):
    labelled = run("predict ner.margrave ner-test.txt").out
    words = "\n".join(line.split("\t")[0] for line in Path("ner-test.txt").read_text().split("\n"))
    assert last_column(run("predict ner.margrave -", words).out) == last_column(labelled)
    assert run("predict ner.margrave -", "").out == ""
    run("predict ner.margrave ner-test.txt -o out.gz")
    assert gzip.decompress(Path("out.gz").read_bytes()).decode() == labelled


def test_a_model_remembers_its_columns_and_encoding(run):
    Path("ru.txt").write_bytes("B-LOC 1 Москва\nO 2 спит\n\nO 1 и\n".encode("cp1251"))
    run("train tagger ru.txt -o m --label-column 0 --columns 2 --encoding cp1251")
    assert json.loads(run("evaluate m ru.txt --json").out)["accuracy"] == 1
    assert run("predict m ru.txt").out.startswith("B-LOC 1 Москва B-LOC\n")
    assert run("predict m -", "1 Москва\n2 спит\n").out == "1 Москва B-LOC\n2 спит O\n"


def test_conllu_is_filled_in(run):
    rows = ["1-2 dogs' _ _", "1 dogs dog NOUN", "2 bark bark VERB"]
    text = "# id = 1\n" + "".join("\t".join([*row.split(), *"______"]) + "\n" for row in rows)
    run("train tagger - -o m", text)
    blank = text.replace("NOUN", "_").replace("VERB", "_")
    predicted = run("predict m -", blank).out
    assert predicted == text + "\n"
    assert len(conllu.parse(predicted)[0]) == 3
    assert last_column(run("predict m -", "dogs\nbark\n").out) == ["NOUN", "VERB"]
    assert "no labels" in run("evaluate m -", blank, status=1).err


def test_models_trained_in_python(run):
    mg.SequenceTagger().fit([[("a", "x"), ("b", "y")]], [[1, 20]]).save("columns")
    assert run("predict columns -", "a x\nb y\n").out == "a x 1\nb y 20\n"
    scores = json.loads(run("evaluate columns - --json", "a x 1\nb y unseen\n").out)
    assert scores["accuracy"] == 0.5
    assert "lacks one of its inputs" in run("predict columns -", "a 1\nb 20\n", status=1).err
    mg.SequenceTagger().fit([[{"a": 1}, {"b": 1}]], [[1, 2]]).save("dicts")
    assert run("predict dicts -", "a\nb\n").out == "1\ta\n2\tb\n"
    assert "no attributes" in run("predict dicts -", "c\n", status=1).err
    mg.SequenceTagger().fit([[[1.0], [-1.0]]], [[1, 2]]).save("arrays")
    assert "built in Python" in run("predict arrays -", "a\n", status=1).err
    assert json.loads(run("inspect dicts --json").out)["labels"] == [1, 2]


def test_users_text_is_shown_as_text(run):
    text = "[red]x\tB-[/b]\n\x1b[2J\tB-\x1b[1m\n"
    run("train tagger - -o m", text)
    for shown in (run("inspect m --top 999"), run("evaluate m -", text)):
        assert "[/b]" in shown.out
        assert "\\x1b[1m" in shown.out
        assert "\x1b" not in shown.out
    assert run("predict m -", text).out.startswith("[red]x\tB-[/b]\tB-[/b]\n\x1b[2J\t")


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--order 2 --max-segment 3", {"order": 2, "max_segment": 3}),
        ("--n-hidden 2 --decoder min-risk", {"n_hidden": 2, "decoder": "min-risk"}),
    ],
)
def test_richer_chains_are_trained_as_in_python(run, options, settings):
    Path("runs.rules").write_text('run_length("PER", at_most=3)\nforbid("B-ORG", "O", "B-ORG")')
    run(f"train tagger ner-train.txt {options} --constraints runs.rules -o rich.margrave")
    rules = mg.constraints.read("runs.rules")
    tagger = mg.SequenceTagger(random_state=0, constraints=rules, **settings)
    expected = tagger.fit(*read_columns("ner-train.txt")).predict(read_columns("ner-test.txt")[0])
    predicted = run("predict rich.margrave ner-test.txt")
    assert last_column(predicted.out) == [label for labels in expected for label in labels]
    assert settings.items() <= mg.load("rich.margrave").get_params().items()
    assert "run_length" in run("inspect rich.margrave").out

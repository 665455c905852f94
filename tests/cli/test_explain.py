import json
from pathlib import Path

import pytest

import margrave as mg

EXPLAIN = "explain ner.margrave ner-test.txt"
WORDS = ["Frances", "Allen", "worked", "at", "IBM", "for", "decades", "."]


def test_each_form_shows_what_python_does(run, ner):
    tagger = mg.load("ner.margrave")
    assert run(f"{EXPLAIN} --sequence 1").out == f"{tagger.explain(WORDS)}\n"
    expected = tagger.explain(WORDS, 4, against="I-PER")
    command = f"{EXPLAIN} --sequence 1 --token 4 --against I-PER --top 2"
    assert run(command).out == expected.to_text(2) + "\n"
    assert expected.to_html(2) in run(f"{command} --html").out
    (found,) = json.loads(run(f"{command} --json").out)["tokens"]
    assert (found["token"], found["alternative"]) == ("IBM", "I-PER")
    assert found["margin"] == expected.margin
    assert sum(term["amount"] for term in found["contributions"]) == pytest.approx(expected.margin)


def test_a_rule_for_the_sequence_leaves_no_alternative(run, ner):
    Path("rules").write_text("fix(0, 'O').only_in(1)")
    command = f"{EXPLAIN} --sequence 1 --token 0 --constraints rules"
    (found,) = json.loads(run(f"{command} --json").out)["tokens"]
    assert (found["label"], found["alternative"], found["margin"]) == ("O", None, None)
    assert "ruled out" in run(command).out


def test_integer_labels_and_standard_input(run):
    mg.SequenceTagger().fit([["a", "b", "c"]], [[0, 1, 2]]).save("m")
    shown = run("explain m - --against 0", stdin="a\nb\nc\n").out
    assert 'Token 1 "b" is 1 rather than 0' in shown


def test_mistakes_are_named(run, ner):
    run("train classifier fruit-train.csv -o fruit.margrave")
    for command, message in [
        (f"{EXPLAIN} --sequence 999", "no --sequence 999"),
        (f"{EXPLAIN} --token 6", "from -6 to 5, not 6"),
        (f"{EXPLAIN} --against PER", "against must be one of"),
        (f"{EXPLAIN} --json --html", "not both"),
        ("explain fruit.margrave fruit-test.csv", "takes a tagger"),
    ]:
        assert message in run(command, status=1).err

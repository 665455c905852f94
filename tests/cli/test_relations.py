import json
from pathlib import Path

import pytest


@pytest.fixture
def trained(run):
    run("train relations relations-train.jsonl -o m --dev relations-train.jsonl -C 1")


def records(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.mark.usefixtures("trained")
def test_scores_with_given_and_proposed_mentions(run):
    scores = json.loads(run("evaluate m relations-train.jsonl --json").out)
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, 1)
    sentence = records(Path("relations-train.jsonl").read_text())[1]
    sentence["entities"][0]["start"] = 1  # not what the tagger finds
    given, proposed = (
        json.loads(run(f"evaluate m - --json {flag}", json.dumps(sentence)).out)
        for flag in ("", "--end-to-end")
    )
    assert (given["relation_f1"], proposed["relation_f1"], proposed["entity_f1"]) == (1, 0, 0.5)
    assert "lives_in" in run("evaluate m relations-test.jsonl").out
    assert "arguments(" in run("inspect m").out


@pytest.mark.usefixtures("trained")
def test_predict_keeps_the_form_and_other_keys(run):
    truth = records(Path("relations-train.jsonl").read_text())[1] | {"id": "\ud800é"}
    bare = {"tokens": truth["tokens"], "id": truth["id"]}
    assert records(run("predict m -", json.dumps(bare)).out) == [truth]
    untyped = bare | {"entities": [{"start": 3, "end": 4, "id": 9}]}
    [found] = json.loads(run("predict m -", json.dumps([untyped])).out)
    assert found["entities"] == [{"start": 3, "end": 4, "id": 9, "type": "place"}]
    assert json.loads(run("predict m - --end-to-end", json.dumps([untyped])).out) == [truth]
    Path("rules").write_text("at_most(0, 'lives_in')")
    [found] = records(run("predict m - --constraints rules", json.dumps(bare)).out)
    assert "lives_in" not in str(found["relations"])


@pytest.mark.usefixtures("trained")
def test_later_types_are_held_to_those_of_training(run):
    text = Path("relations-train.jsonl").read_text()
    assert '"type": "person"' in text
    scores = json.loads(run("evaluate m - --json", text.replace('"person"', '"Person "')).out)
    assert (scores["entity_f1"], scores["relation_f1"]) == (1, 1)
    error = run("evaluate m -", text.replace('"type": "', '"type": "x-'), status=1).err
    assert "'x-person'" in error
    assert "'person'" in error


@pytest.mark.usefixtures("ner")
def test_mistakes_get_one_message(run):
    assert "not JSON" in run("train relations ner-train.txt -o m", status=1).err
    assert "no --end-to-end" in run("evaluate ner.margrave - --end-to-end", status=1).err

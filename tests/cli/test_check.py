"""`margrave check` says what was read, and what looks wrong."""

import json
import os
from pathlib import Path

import pytest

SOUND = "".join(f"Ada{k} B-PER\nLee I-PER\nleft O\nRome B-LOC\n\n" for k in range(40))


def warnings_of(run, text, arguments="tagger"):
    return json.loads(run(f"check {arguments} - --json", text).out)["warnings"]


def test_it_shows_a_file_and_trains_nothing(run):
    before = os.listdir()
    shown = run("check tagger -", SOUND).out
    rows = [line.split() for line in shown.splitlines()]
    assert ["columns", "40", "160", "80", "IOB2", "4"] in rows
    assert all(row in rows for row in (["0", "word"], ["Ada0", "B-PER"], ["O", "40", "25.00"]))
    assert shown.endswith("Nothing looks wrong.\n")
    assert os.listdir() == before


@pytest.mark.parametrize(
    ("more", "part"),
    [
        ("in O\nRome I-PER\n", "1 span ill-formed in IOB2: 'I-PER' at token 1 of line 201"),
        ("IBM B-ORG\n", "1 rare label, seen under 3 times: 'B-ORG' (1)"),
        ("Oslo B-loc\n", "near-duplicate labels: 'B-loc' (1) and 'B-LOC' (40)"),
        ("Tom B-PERS\n", "near-duplicate labels: 'B-PERS' (1) and 'B-PER' (40)"),
        ("in 0\n", "near-duplicate labels: '0' (1) and 'O' (40)"),
        ("Ada1 O\nLee O\nleft O\nRome O\n", "different labels: line 201 repeats line 6"),
    ],
)
def test_what_looks_wrong(run, more, part):
    assert any(part in warning for warning in warnings_of(run, SOUND + more))


def test_an_input_that_copies_the_label(run):
    leaky = SOUND.replace(" B-PER", " b B-PER").replace(" I-", " i I-")
    leaky = leaky.replace(" O", " - O").replace(" B-LOC", " l B-LOC")
    assert warnings_of(run, leaky) == ["the input 1 copies the label; leave it out of --columns"]
    assert warnings_of(run, leaky, "tagger --columns 0") == []
    table = "size,code,kind\n" + "".join(
        f"{k / 7},{'uv'[k % 2]},{'ab'[k % 2]}\n" for k in range(40)
    )
    for task in ("classifier", "network"):
        [warning] = warnings_of(run, table, task)
        assert "input code copies" in warning


def test_warnings_of_reading_are_listed(run):
    [warning] = warnings_of(run, "# newdoc\nAda B-PER\nleft O\n")
    assert "read as comments" in warning


def test_a_terminal_gets_no_control_characters(run):
    assert "\x1b" not in run("check tagger -", SOUND + "\x1b[2J B-\x1b[2J\n").out


@pytest.mark.parametrize(
    "arguments",
    [
        "tagger ner-train.txt",
        "hmm ner-train.txt",
        "parser trees-train.conllu",
        "relations relations-train.jsonl",
        "multilabel outings-train.csv --n-labels 4",
    ],
)
def test_every_task_counts_as_train_does(run, arguments):
    found = json.loads(run(f"check {arguments} --json").out)
    first, *_ = run(f"train {arguments} -o model --max-iter 1").err.splitlines()
    assert first.startswith(
        f"Read {arguments.split()[1]}: {found.get('n_sequences') or found['n_rows']} "
    )
    assert f"({found['format']}" in first
    assert found["first"][0] in run(f"check {arguments}").out
    assert found["n_labels"] == len(found["labels"]) > 1


def test_train_names_the_columns_that_it_read(run):
    Path("data").write_text("id word pos tag\n1 Ada N B-PER\n2 left V O\n3 it N O\n")
    assert run("train tagger data -o model").err.splitlines()[0] == (
        "Read data: 1 sequence, 3 tokens, 2 labels (columns; label tag; inputs word, pos)"
    )
    assert "pos[0]=" in run("inspect model --top 200").out
    assert "word.suffix1[0]=a" in run("explain model data --top 200").out

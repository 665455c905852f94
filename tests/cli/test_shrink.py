import json
import os
from pathlib import Path

import pytest

import margrave as mg


def table(text):
    return {row[0]: row[-3:] for row in map(str.split, text.splitlines())}


@pytest.mark.usefixtures("ner")
def test_it_reports_what_the_saved_models_score(run):
    rows = table(run("shrink ner.margrave -o small --keep 0.02 --dev ner-test.txt").out)
    for column, path in enumerate(["ner.margrave", "small"]):
        assert rows["Bytes"][column] == f"{os.path.getsize(path):,}"
        assert rows["Features"][column] == f"{mg.load_predictor(path).n_features_:,}"
        scores = json.loads(run(f"evaluate {path} ner-test.txt --json").out)
        assert float(rows["F1"][column]) == pytest.approx(100 * scores["f1"], abs=0.006)
    assert float(rows["F1"][2]) < 0
    dev = Path("ner-test.txt").read_text(encoding="utf-8")
    assert table(run("shrink ner.margrave -o small --keep 0.02 --dev -", dev).out) == rows
    assert "F1" not in run("shrink ner.margrave -o small").out


@pytest.mark.usefixtures("ner")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o ner.margrave", "would replace ner.margrave"),
        ("-o ner-test.txt", "not a Margrave model"),
        ("-o small --keep 10", "at most 1"),
        ("-o small --dev absent.txt", "absent.txt"),
    ],
)
def test_a_mistake_changes_no_file(run, options, message):
    before = {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}
    assert message in run(f"shrink ner.margrave {options}", status=1).err
    assert before == {path: path.read_bytes() for path in Path().glob("*") if path.is_file()}


def test_another_kind_of_model_gets_one_line(run):
    model = Path(__file__).parents[1] / "fixtures" / "hmm.margrave"
    Path("hmm").write_bytes(model.read_bytes())
    (line,) = run("shrink hmm -o small", status=1).err.splitlines()
    assert line.endswith("shrink takes a tagger or an entity model, but the kind of hmm is HMM")

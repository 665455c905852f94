import json
from pathlib import Path

import pytest

import margrave as mg


def test_rules_are_saved_and_shown_with_their_penalties(run):
    options = "--constraints ner.rules --inference exact --time-limit 3"
    assert "warning" not in run(f"train tagger ner-train.txt -o m {options}").err
    model = mg.load("m")
    assert model.constraints == mg.constraints.read("ner.rules")
    assert (model.inference, model.time_limit) == ("exact", 3)
    (learned,) = model.penalties_.values()
    shown = json.loads(run("inspect m --json").out)["rules"]
    assert [row["rule"] for row in shown] == list(map(str, model.constraints))
    kinds = [("hard", None), ("hard", None), ("soft", 0.5), ("learned", learned)]
    assert [(row["kind"], row["penalty"]) for row in shown] == kinds
    assert f"learned {learned:.4f}" in " ".join(run("inspect m").out.split())


def test_rules_at_prediction_add_to_the_models_own(run):
    Path("own").write_text("at_most(9, 'O') | has('O')\nfix(-1, 'O')")
    Path("more").write_bytes(b"\xef\xbb\xbfat_most(0, spans('PER'))\r\nfix(0, 'B-LOC').only_in(0)")
    run("train tagger ner-train.txt -o m --constraints own --learning local")
    assert mg.load("m").local_temperatures_
    lines = run("predict m - --constraints more", "Ada\nleft\nParis\n\nAda\nLovelace\n").out
    assert lines.split()[1:6:2] == ["B-LOC", "O", "O"]
    assert "PER" not in lines
    free, ruled = (
        json.loads(run(f"evaluate m ner-test.txt --json {options}").out)["types"]["PER"]["recall"]
        for options in ("", "--constraints more --inference ilp")
    )
    assert free > ruled == 0


@pytest.mark.usefixtures("ner")
@pytest.mark.parametrize(
    ("command", "rules", "message"),
    [
        ("train tagger ner-train.txt -o m", "\nhas(PER)", "r, line 2"),
        ("train tagger ner-train.txt -o r", "has('O')", "would replace r"),
        ("train classifier fruit-train.csv -o m", "", "takes no --constraints"),
        ("predict ner.margrave ner-test.txt -o r", "has('O')", "would replace r"),
        ("predict ner.margrave ner-test.txt", "has('B-PERS')", "did you mean 'B-PER'"),
        ("evaluate ner.margrave ner-test.txt", "at_least(99, 'O')", "example 0: no output"),
    ],
)
def test_mistakes_get_one_message(run, command, rules, message):
    Path("r").write_text(rules)
    assert message in run(f"{command} --constraints r", status=1).err
    assert Path("r").read_text() == rules

import json
from pathlib import Path

import pytest

import margrave as mg

ROWS = [f"{'red' if k % 2 else 'None'},{k % 2 + k / 100},{'ab'[k % 2]}" for k in range(30)]


def test_a_table_with_missing_values_trains_and_predicts(run):
    Path("t.csv").write_text("\n".join(["colour,size,kind", *ROWS, "?,0.1,a", "red,,b", "red,1,?"]))
    run("train network t.csv -o m --graph naive")
    out = run("predict m -", "size,colour\n1.2,blue\n,red\n0.1,\n").out
    assert [line.split(",")[-1] for line in out.split()] == ["predicted", "b", "b", "a"]
    facts = json.loads(run("inspect m --json").out)
    assert facts["edges"] == ["kind -> colour", "kind -> size"]
    assert "kind=" in run("inspect m").out


def test_yeast_loses_its_names_and_scores_as_in_python(run, data_dir, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    path = data_dir / "yeast/yeast.data.gz"
    assert "column 0 was left out" in run(f"train network {path} -o m --solver ml").err
    X, y = mg.datasets.load_yeast()
    wanted = mg.BayesianNetwork(solver="ml").fit(X, y).score(X, y)
    assert json.loads(run(f"evaluate m {path} --json").out)["accuracy"] == pytest.approx(wanted)


def test_a_bif_file_gives_the_graph(run):
    table = {"a": ["x", "y"] * 9, "b": ["None", "1"] * 9}
    mg.BayesianNetwork([("b", "a")], solver="ml").fit(table).to_bif("g.bif")
    Path("t.csv").write_text("b,a\n" + "None,x\n1,y\n" * 9)
    run("train network t.csv -o m --graph g.bif --dev t.csv")
    assert mg.load("m").edges_ == [("b", "a")]
    assert json.loads(run("evaluate m t.csv --json").out)["accuracy"] == 1


def test_later_tables_are_held_to_the_training_table(run):
    def write(name, red, other, first=1):
        rows = [f"{first + k},{(other, red)[k >= 15]},{k % 2}.5,{'ab'[k >= 15]}" for k in range(30)]
        Path(name).write_text("\n".join(["Id,colour,size,kind", *rows]))

    write("t.csv", "Red", "Blue")
    run("train network t.csv -o m")
    assert mg.load("m").variables_ == ["colour", "size", "kind"]
    write("later.csv", "red", "BLUE", first=100)
    assert json.loads(run("evaluate m later.csv --json").out)["accuracy"] == 1
    write("later.csv", "R", "B")
    assert "'Blue', 'Red'" in run("predict m later.csv", status=1).err

import json
from pathlib import Path

import numpy as np
import pytest

import margrave as mg


@pytest.mark.parametrize("options", ["--solver ml --smoothing 0.1", "--decoder min-risk -C 3"])
def test_the_commands_agree_with_python(run, options):
    run(f"train hmm ner-train.txt -o m --dev ner-test.txt {options}")
    model, (X, y) = mg.load("m"), mg.formats.read_columns("ner-test.txt")
    assert json.loads(run("evaluate m ner-test.txt --json").out)["accuracy"] == model.score(X, y)
    written = [line.split()[-1] for line in run("predict m ner-test.txt").out.split("\n") if line]
    assert written == [state for states in model.predict(X) for state in states]
    assert json.loads(run("inspect m --json").out)["distance_from_ml"] == model.distance_from_ml()
    assert "missing_mass" in run("inspect m").out


def test_a_file_can_spell_integer_symbols(run):
    mg.HMM.from_tables([0.5, 0.5], [[0.5, 0.5]] * 2, [[0, 1], [1, 0]]).save("m")
    Path("in.txt").write_text("0\n1\n0\n")
    assert run("predict m in.txt").out.split() == ["0", "1", "1", "0", "0", "1"]
    assert json.loads(run("inspect m --json").out)["distance_from_ml"] is None


def test_other_solvers_are_refused(run):
    assert "'rsd', 'ml'" in run("train hmm ner-train.txt -o m --solver dcd", status=1).err


def test_columns_of_measurements_are_binned(run):
    rng = np.random.default_rng(0)
    for name in "a", "b":
        states = rng.integers(3, size=300)
        cells = [f"{1000 * (state + rng.uniform(0, 0.7)):.2f}" for state in states]
        lines = [
            f"{x} w{k % 2} s{y}" + "\n" * (k % 30 == 29)
            for k, (x, y) in enumerate(zip(cells, states, strict=True))
        ]
        Path(name).write_text("\n".join(["? w0 s0", *lines]))
    run("train hmm a -o m")
    mg.HMM().fit(
        [[(0.5, "w0"), (1500.5, "w0"), (2500.5, "w0")] * 9], [["s0", "s1", "s2"] * 9]
    ).save("python")
    assert json.loads(run("evaluate m b --json").out)["accuracy"] > 0.99
    assert json.loads(run("evaluate python b --json").out)["n_tokens"] == 301


def test_gaussians_read_every_column_as_numbers(run):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(8, 10))
    X = np.stack([(y + rng.normal(size=y.shape)).round(2), y + rng.integers(3, size=y.shape)], -1)
    X[0, 0, 1] = np.nan
    blocks = (
        "".join(f"{a:g} {b:g} s{state}\n" for (a, b), state in zip(*pair, strict=True))
        for pair in zip(X, y, strict=True)
    )
    Path("a").write_text("\n".join(blocks).replace("nan", "?"))
    run("train hmm a -o m --emissions gaussian --covariance-type full --solver ml")
    model = mg.HMM(emissions="gaussian", covariance_type="full", solver="ml")
    model.fit(X, np.char.add("s", y.astype(str)).tolist()).save("python")
    assert mg.load("m").covars_ == pytest.approx(model.covars_)
    for name in "m", "python":
        written = [line.split()[-1] for line in run(f"predict {name} a").out.split("\n") if line]
        assert written == np.ravel(model.predict(X)).tolist()
    assert json.loads(run("inspect m --json").out)["n_streams"] == 2
    refused = run("train hmm a -o m --emissions gaussian --categorical 1", status=1)
    assert "takes no --categorical" in refused.err
    refused = run("train hmm ner-train.txt -o m --emissions gaussian", status=1)
    assert "reads only numbers" in refused.err

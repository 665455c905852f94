import re
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

from margrave.solvers.registry import SOLVERS


@pytest.mark.parametrize(
    "data",
    ["tagger ner-train.txt --dev ner-test.txt", "classifier fruit-train.csv --dev fruit-test.csv"],
)
def test_every_solver_is_compared(run, data):
    table = run(f"compare {data} --solvers {','.join(SOLVERS)} --max-iter 3 -o c.png -q").out
    assert [line.split()[0] for line in table.splitlines()[2:]] == list(SOLVERS)
    assert imread("c.png").std() > 0


def test_help_names_every_solver(run):
    listed = re.search(r"--solver NAME(.*?)\.", run("train tagger --help").out, re.DOTALL)[1]
    assert re.split(", | or ", " ".join(listed.split()).replace("- ", "-")) == list(SOLVERS)


def test_missing_matplotlib_is_told_before_any_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.delitem(sys.modules, "margrave.plots._figures", raising=False)
    told = run("compare tagger missing.txt --solvers dcd -o c.png", status=1).err
    assert "margrave[plot]" in told
    assert not Path("c.png").exists()

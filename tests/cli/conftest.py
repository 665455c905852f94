import io
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from margrave.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, in a folder that holds the examples."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, stdin="", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stopped:
            main(command.split())
        result = Result(stopped.value.code, *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def ner(run):
    """Train ner.margrave on the example."""
    run("train tagger ner-train.txt -o ner.margrave --seed 0")

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from margrave._jit import cache, sources
from margrave._models.loading import KINDS
from margrave.cli.compile import kernels_for

ROOT = Path(__file__).parents[2]
CLASSIFIER = ROOT / "tests/fixtures/command-classifier.margrave"


def python(*arguments, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_every_kernel_that_a_kind_binds_is_listed(tmp_path):
    python("-m", "tests.cli.binding", tmp_path)
    found = json.loads((tmp_path / "kernels.json").read_text())
    assert set(found) == {*KINDS, "CRFsuite"}
    for kind, (bound, listed) in found.items():
        assert set() < set(bound) <= set(listed), kind
        assert not [name for name in listed if ".solvers." in name or ".oracles." in name], kind
        assert any(".trees." in name for name in listed) == (kind == "DependencyParser"), kind


def test_without_models_every_kernel_is_listed_once():
    texts = [path.read_text("utf-8") for path in Path(sources.__file__).parents[1].rglob("*.py")]
    lines = [line.strip() for text in texts for line in text.splitlines()]
    n_declared = sum(map(lines.count, ("@kernel", "@kernel_with_gil", "@compiled")))
    assert len({kernel.name for kernel in kernels_for(None)}) == n_declared


def test_a_portable_cache_serves_without_numba_or_a_write_after_it_is_moved(tmp_path):
    built, moved = tmp_path / "built", tmp_path / "moved"
    python("-m", "margrave", "compile", CLASSIFIER, "--portable", NUMBA_CACHE_DIR=built)
    before = stamps(built.rename(moved))
    assert all("-generic-" in path.name for path in before if path.is_file())

    predict = "-m", "margrave", "predict", CLASSIFIER, "examples/fruit-test.csv"
    done = python("-X", "importtime", *predict, NUMBA_CACHE_DIR=moved)
    assert done.stdout == CLASSIFIER.with_suffix(".txt").read_text()
    assert "llvmlite" in done.stderr
    assert "numba.core" not in done.stderr
    again = python("-m", "margrave", "compile", CLASSIFIER, "--portable", NUMBA_CACHE_DIR=moved)
    assert "Compiling" not in again.stderr
    assert stamps(moved) == before


@pytest.fixture
def _never_compiling(monkeypatch):
    monkeypatch.setattr(cache, "fill", lambda _: pytest.fail("it began to compile"))


@pytest.mark.usefixtures("_never_compiling")
def test_an_unwritable_cache_is_one_error_before_any_work(run, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "words.txt")  # not even root can make a folder in a file
    assert run("compile", status=1).err == (
        f"error: cannot keep compiled code in {Path('words.txt/margrave')}: Not a directory. "
        "Set NUMBA_CACHE_DIR to a writable folder\n"
    )


@pytest.mark.usefixtures("_never_compiling")
@pytest.mark.parametrize("name", ["missing.margrave", "words.txt", "."])
def test_what_is_not_a_model_is_named_before_any_work(run, name):
    assert run(f"compile {CLASSIFIER} {name}", status=1).err.startswith(f"error: {name}: ")

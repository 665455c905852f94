"""A failure outside the input is told in one line."""

import gzip
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import KilledWorker

from margrave.cli import output

needs_full_disk = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


@needs_full_disk
def test_a_full_disk_names_the_file(run, ner):
    for command in "predict ner.margrave ner-test.txt", "train tagger ner-train.txt -q":
        told = run(f"{command} -o /dev/full", status=1).err
        assert told == "error: /dev/full: No space left on device\n"


@needs_full_disk
def test_a_full_disk_behind_standard_output():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "margrave", "--version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "error: standard output: No space left on device\n",
    )


def test_a_killed_worker(run, monkeypatch):
    class Worker:
        address = "its address"

    def lose_it(*_):
        raise KilledWorker("a task", Worker(), 3)

    monkeypatch.setattr("margrave.cli.train.read_corpus", lose_it)
    [line] = run("train tagger ner-train.txt -o model", status=1).err.splitlines()
    assert line.startswith("error: a worker was lost")


def test_a_lone_surrogate_is_shown_and_nothing_is_written(tmp_path):
    with pytest.raises(ValueError, match=r"cannot write 'b B-\\ud800': .* lone surrogate"):
        output.write_all(["a O\n", "b B-\ud800\n"], str(tmp_path / "out"))
    assert not list(tmp_path.iterdir())


def test_a_compressed_numpy_archive(run):
    np.savez("scene.npz", X=np.eye(2))
    Path("scene.npz.gz").write_bytes(gzip.compress(Path("scene.npz").read_bytes()))
    [line] = run("train multilabel scene.npz.gz -o model", status=1).err.splitlines()
    assert line.startswith("error: scene.npz.gz is not a text file")

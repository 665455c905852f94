"""No slip, signal or broken stream costs a user's file, or the training done so far."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import margrave as mg
from margrave.formats.files import atomic_write
from margrave.solvers import checkpoint

COMMAND = [sys.executable, "-m", "margrave"]
QUICK = "train tagger ner-train.txt --solver perceptron"


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("train tagger -o ner-test.txt ner-train.txt", "ner-test.txt"),
        (f"{QUICK} -o state", "state"),
        ("predict model ner-test.txt -o other", "other"),
        ("predict model ner-test.txt -o state", "state"),
    ],
)
def test_an_output_replaces_only_its_own_kind(run, command, victim):
    run(f"{QUICK} -o model --checkpoint state")
    Path("other").write_bytes(Path("model").read_bytes())
    before = Path(victim).read_bytes()
    assert f"would replace {victim}" in run(command, status=1).err
    assert Path(victim).read_bytes() == before


def test_a_model_replaces_a_model_or_an_empty_file(run):
    Path("model").touch()
    run(f"{QUICK} -o model --max-iter 1")
    Path("damaged").write_bytes(Path("model").read_bytes()[:100])
    for name in "model", "damaged":
        run(f"{QUICK} -o {name} --max-iter 2")
        assert mg.load(name).max_iter == 2


@pytest.mark.parametrize("command", ["train tagger -", "predict ner.margrave -"])
def test_an_output_does_not_replace_standard_input(run, ner, command):
    data = Path("ner-test.txt")
    before = data.read_bytes()
    with data.open() as file:
        words = [*COMMAND, *command.split(), "-o", data]
        done = subprocess.run(words, stdin=file, capture_output=True, text=True)
    assert "would replace standard input" in done.stderr
    assert data.read_bytes() == before


def test_training_outlasts_a_checkpoint_that_cannot_be_written(run, monkeypatch):
    def disk_is_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(checkpoint, "write_model", disk_is_full)
    told = run(f"{QUICK} -o model --checkpoint state --max-iter 2").err
    assert told.count("cannot write state: No space") == 1
    assert mg.load("model").n_iter_ == 2


def test_training_outlasts_a_closed_standard_error(run):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, *QUICK.split(), "-o", "model"], stderr=writer)
    os.close(writer)
    assert done.returncode == 0
    assert mg.load("model").n_iter_ >= 1


def test_without_a_standard_error_no_message_joins_the_results(run):
    def output(command):
        words = [*COMMAND, *command.split()]
        done = subprocess.run(words, stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2))
        return done.returncode, done.stdout

    assert output(f"{QUICK} -o model") == (0, b"")
    assert mg.load("model").n_iter_ >= 1
    assert output("inspect absent") == (1, b"")


def test_a_verbose_fit_needs_no_standard_error(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        model = mg.SequenceTagger(solver="perceptron", verbose=True).fit([["a", "b"]], [["A", "B"]])
    assert model.predict([["a", "b"]]) == [["A", "B"]]
    assert not capsys.readouterr().out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
def test_any_number_of_signals_are_one_ctrl_c(run, number):
    # Contradictory labels, so that the perceptron never finishes.
    Path("endless.txt").write_text("a X\n\na Y\n\nb Z\n\n" * 200)
    words = "train tagger endless.txt -o m --solver perceptron --max-iter 100000000 --max-time 120"
    with subprocess.Popen(
        [*COMMAND, *words.split()],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if line.startswith("pass"))
        os.set_blocking(process.stderr.fileno(), False)
        while process.poll() is None and not Path("m.interrupted").exists():
            process.send_signal(number)
            process.stderr.buffer.read()
    assert mg.load("m.interrupted").predict([["b"]]) == [["Z"]]


def test_the_next_write_clears_the_draft_of_a_killed_process(tmp_path):
    killed = (
        "import os, sys; from margrave.formats.files import atomic_write\n"
        "with atomic_write(sys.argv[1]): os.kill(os.getpid(), 9)"
    )
    for name in "model", "other":
        subprocess.run([sys.executable, "-c", killed, tmp_path / name])
    assert len(list(tmp_path.iterdir())) == 2
    with atomic_write(tmp_path / "model") as first:
        with atomic_write(tmp_path / "model"):  # which must leave a live writer's draft alone
            pass
        first.write(b"whole")
    assert (tmp_path / "model").read_bytes() == b"whole"
    assert len(list(tmp_path.glob(".*"))) == 1

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import margrave as mg

COMMAND = [sys.executable, "-m", "margrave"]
COMPILING = "(.*compiling.*\n)?"  # the notice of a first run
HEAVY = {"numba", "scipy", "sklearn"}
EVERY_HELP = """
import typer
from margrave.cli.app import build_app, main

commands = typer.main.get_command(build_app()).commands
paths = [[a, b] for a, group in commands.items() for b in getattr(group, "commands", ())]
for args in [["--version"], [], *([name] for name in commands), *paths]:
    try:
        main([*args, "--help"])
    except SystemExit as stopped:
        assert not stopped.code
"""


def imports_of(*args):
    """Return the packages that Python imports with these arguments, and its output."""
    command = [sys.executable, "-X", "importtime", *args]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)", done.stderr)), done.stdout


def test_no_help_imports_numpy():
    imported, shown = imports_of("-c", EVERY_HELP)
    assert "typer" in imported
    assert imported.isdisjoint({"numpy", *HEAVY})
    for command in ("predict", "shrink", "compile", "train parser", "compare hmm"):
        assert f"Usage: margrave {command} " in shown


@pytest.mark.parametrize(
    ("task", "file"),
    [
        ("tagger", "ner-train.txt"),
        ("hmm", "ner-train.txt"),
        ("classifier", "fruit-train.csv"),
        ("network", "fruit-train.csv"),
        ("multilabel", "outings-train.csv"),
        ("relations", "relations-train.jsonl"),
        ("parser", "trees-train.conllu"),
    ],
)
def test_using_a_model_imports_nothing_heavy(run, task, file):
    run(f"train {task} {file} -o model --max-iter 2 -q" + " --n-labels 4" * (task == "multilabel"))
    for name in ["predict", "evaluate", "explain"] if task == "tagger" else ["predict", "evaluate"]:
        expected = run(f"{name} model {file}").out  # which also fills the cache
        imported, shown = imports_of("-m", "margrave", name, "model", file)
        assert "numpy" in imported
        assert shown == expected
        assert not imported & (HEAVY if name == "predict" else {"sklearn"}), name


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("train tagger missing.txt -o m", "", "missing.txt: No such file"),
        ("train tagger missing.txt -o nowhere/m", "", "cannot write nowhere/m"),
        ("train tagger ner-train.txt -o .", "", "cannot write"),
        ("train tagger ner-train.txt -o ./ner-train.txt", "", "would replace ner-train.txt"),
        ("train tagger ner-train.txt -o -", "", "standard output"),
        ("train tagger - -o m", "", "standard input holds no tokens"),
        ("train tagger - -o m", "a O\nb\nc O\n", "standard input, line 2"),
        ("train tagger - -o m", "B-PER Ada\nO left\nO early\n", "--label-column 0"),
        ("train tagger ner-train.txt -o m --dev -", "a b O\n", "has 3 columns"),
        ("train tagger ner-train.txt -o m --solver guess", "", "perceptron"),
        ("train tagger ner-train.txt -o m -C -1", "", "C"),
        ("train tagger ner-train.txt -o m --rate 2", "", "need --solver perceptron"),
        ("train tagger ner-train.txt -o m --template -", "U0:%x[0\n", "line 1"),
        ("train tagger ner-train.txt -o m --patience 2", "", "give --dev"),
        ("train tagger ner-train.txt -o m --rescale both", "", "'margin', 'slack'"),
        ("compare tagger ner-train.txt --solvers dcd -o m", "", "must end in .png"),
        ("compare tagger ner-train.txt --solvers dcd,guess -o m.png -q", "", "perceptron"),
        ("predict ner.margrave -", "Ada left London .\n", "one token a line"),
        ("predict ner.margrave -", "Ada left London .\nShe ran .\n", "one token a line"),
        ("predict ner-train.txt ner.margrave", "", "ner-train.txt"),
        ("predict ner.margrave ner.margrave", "", "ner.margrave"),
        ("predict ner.margrave ner-test.txt -o ner.margrave", "", "would replace"),
        ("evaluate ner.margrave -", "Ada\nleft\n", "labels are needed"),
    ],
)
def test_a_mistake_gives_one_line(run, ner, command, stdin, message):
    result = run(command + (" -q" if command.startswith("train") else ""), stdin, status=1)
    assert result.out == ""
    assert re.fullmatch(f"{COMPILING}error: .*{re.escape(message)}.*\n", result.err)
    assert not Path("m").exists()


def test_a_warning_is_one_line(run, ner):
    Path("latin.txt").write_bytes("Málaga\n".encode("latin-1"))
    result = run("predict ner.margrave latin.txt")
    assert re.fullmatch(f"{COMPILING}warning: latin.txt is not UTF-8.*\n{COMPILING}", result.err)
    assert result.out.startswith("Málaga\t")


def test_a_closed_pipe_is_quiet(run, ner):
    Path("long.txt").write_text("word\n\n" * 50_000)
    command = [*COMMAND, "predict", "ner.margrave", "long.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"word\t")
        process.stdout.close()
        assert all(b"compiling" in line for line in process.stderr)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_keeps_both_models(run, ner):
    earlier = Path("ner.margrave").read_bytes()
    Path("ner.interrupted.margrave").write_text("from another day")
    # Contradictory labels, so that the perceptron never finishes.
    Path("endless.txt").write_text("a X\n\na Y\n\nb Z\n\n" * 200)
    args = "train tagger endless.txt -o ner.margrave --solver perceptron --max-iter 100000000"
    with subprocess.Popen(
        [*COMMAND, *args.split(), "--max-time", "120"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "pass" in line.lower())
        process.send_signal(signal.SIGINT)
        told = process.stderr.read()
    assert process.returncode == 130
    assert "saved as ner.interrupted-2.margrave" in told
    assert mg.load("ner.interrupted-2.margrave").predict([["b"]]) == [["Z"]]
    assert Path("ner.margrave").read_bytes() == earlier
    assert Path("ner.interrupted.margrave").read_text() == "from another day"


def test_the_demo_shows_the_chain_winning(run):
    shown = run("demo").out
    alone, chain = (
        float(re.search(rf"^{reader} +[\d.]+ +([\d.]+)$", shown, re.MULTILINE)[1])
        for reader in ("Digit by digit", "Chain")
    )
    assert chain > alone + 5 > 50

"""What a user waits for before any work is done: compiling and importing."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.pages import ROOT
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Table, comparison, cost, fact, value

SAMPLE = ROOT / "examples" / "ner-train.txt"
NOTICE = "compiling"
PEER_SCRIPT = """
import sys
from pathlib import Path
from benchmarks.crfsuite import Perceptron, word_attributes
blocks = Path(sys.argv[1]).read_text("utf-8").strip().split("\\n\\n")
words, labels = zip(*(zip(*map(str.split, block.splitlines())) for block in blocks))
Perceptron().fit(map(word_attributes, words), labels, 10, sys.argv[2])
"""


@section
def startup() -> Table:
    with TemporaryDirectory() as folder:
        cache, model = Path(folder, "cache"), Path(folder, "model")
        python = partial(_python, cache)
        train = partial(python, ["-m", "margrave", "train", "tagger", SAMPLE, "-o", model])
        peer = partial(python, ["-c", PEER_SCRIPT, SAMPLE, Path(folder, "peer")])
        show_help = ["-m", "margrave", "--help"]

        announced = NOTICE in train(cold := Meter())
        compiled = _stamps(cache)
        warm, theirs, helped = medians(train, peer, partial(python, show_help), runs=5)
        recompiled = NOTICE in train(Meter()) or _stamps(cache) != compiled
        imports = python(["-X", "importtime", *show_help], Meter())
    first = cold.figures["seconds"]
    is_heavy = bool(re.search(r"\| +(numba|sklearn)\b", imports))
    rows = [
        cost("First run", SECONDS, first, theirs["seconds"]),
        value("Of which compiling", SECONDS, first - warm["seconds"], target=("<", 30)),
        fact("It says that it is compiling", announced, wanted=True),
        cost("Later runs", SECONDS, warm["seconds"], theirs["seconds"]),
        fact("They compile something", recompiled, wanted=False),
        value("`margrave --help`", SECONDS, helped["seconds"]),
        fact("It imports Numba or scikit-learn", is_heavy, wanted=False),
    ]
    return comparison(PEER, rows)


def _python(cache: Path, arguments: list[object], meter: Meter) -> str:
    """Run a new interpreter, and return its standard error."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    with meter:
        done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stderr


def _stamps(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}

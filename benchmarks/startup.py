"""What a user waits for before any work is done: compiling and importing."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.pages import ROOT
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Table

SAMPLE = ROOT / "examples" / "ner-train.txt"
NOTICE = "compiling"
PREDICTOR_SCRIPT = """
import sys
import margrave
margrave.load_predictor(sys.argv[1]).predict([["Ada", "left", "London"]])
"""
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
        model, other = Path(folder, "model"), Path(folder, "other")
        commands: dict[str, list[object]] = {
            "--help": [],
            "train tagger": [SAMPLE, "-o", model],
            "predict": [model, SAMPLE],
            "demo": [],
        }
        _python(Path(folder), ["-c", "import margrave.cli, margrave.compat"], Meter())  # bytecode
        rows = []
        for k, (name, rest) in enumerate(commands.items()):
            cache = Path(folder, f"cache{k}")
            run = partial(_python, cache, ["-m", "margrave", *name.split(), *rest])
            announced, compiled = NOTICE in run(cold := Meter()), _stamps(cache)
            (warm,) = medians(run)
            if announced != bool(compiled) or _stamps(cache) != compiled:
                raise RuntimeError(f"{name} must compile only on its first run, and say so")
            times = (SECONDS.format(figures["seconds"]) for figures in (cold.figures, warm))
            rows.append([f"`margrave {name}`", *times])
        for name, arguments in {
            "A script that tags with `load_predictor`": ["-c", PREDICTOR_SCRIPT, model],
            "A script that trains CRFsuite": ["-c", PEER_SCRIPT, SAMPLE, other],
        }.items():
            _python(cache, arguments, Meter())  # compiles
            (warm,) = medians(partial(_python, cache, arguments))
            rows.append([name, "", SECONDS.format(warm["seconds"])])
    return Table(("Command", "First run", "Later runs"), rows)


def _python(cache: Path, arguments: list[object], meter: Meter) -> str:
    """Run a new interpreter, and return its standard error."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an install by pip has its bytecode
    with meter:
        done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return done.stderr


def _stamps(folder: Path) -> dict[Path, int]:
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}

"""Whole processes, beside python-crfsuite's: starting, compiling, and streaming large files."""

import gzip
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.measuring import Figures, Meter, medians
from benchmarks.harness.pages import ROOT
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, TIMES, Row, Table

HEADER = (
    *("Process", "Time", "Over NumPy's", "Over CRFsuite's", "Peak memory"),
    *("CRFsuite's time", "CRFsuite's memory"),
)
SAMPLE = ROOT / "examples" / "ner-train.txt"
N_COPIES = 8  # of CoNLL-2000's training file, in the large file

# A process's peak starts at its parent's, so a tiny one starts it.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6, file=sys.stderr)
sys.exit(status != 0)
"""
PREDICTOR = """
import sys, margrave
print(margrave.load_predictor(sys.argv[1]).predict([["Ada", "left", "London"]]))
"""
TAGGER = """
import sys
tagger = pycrfsuite.Tagger()
tagger.open(sys.argv[1])
print(tagger.tag([["word=Ada"], ["word=left"], ["word=London"]]))
"""
# What a user of python-crfsuite writes for `margrave train` and `margrave predict`.
PEER = """
import itertools, sys
from benchmarks.crfsuite import Perceptron, chunking_attributes, open_tagger, word_attributes

def read(path):
    for is_token, rows in itertools.groupby(map(str.split, open(path, encoding="utf-8")), bool):
        if is_token:
            rows = list(rows)
            if len(rows[0]) == 2:
                yield rows, word_attributes([row[0] for row in rows])
            else:
                yield rows, chunking_attributes([row[:2] for row in rows])

command, model, path = sys.argv[1:]
if command == "train":
    X, y = zip(*((x, [row[-1] for row in rows]) for rows, x in read(path)))
    Perceptron().fit(X, y, 10, model)
else:
    tagger = open_tagger(model)
    for rows, x in read(path):
        print("".join(f"{' '.join(row)} {tag}\\n" for row, tag in zip(rows, tagger.tag(x))))
"""


@dataclass
class Process:
    """A trial that runs a new interpreter, and discards its output."""

    arguments: Sequence[object]
    is_first: bool = False  # to run with an empty cache

    def __call__(self, meter: Meter) -> None:
        *notes, figures = self.run().splitlines()
        if any("compiling" in note for note in notes) != self.is_first:
            raise RuntimeError(f"{self} must compile only with an empty cache, and say so")
        meter.figures["seconds"], meter.figures["megabytes"] = map(float, figures.split())

    def run(self) -> str:
        """Return its standard error, which ends with its figures."""
        command = [sys.executable, "-ISc", LAUNCHER, sys.executable, *map(str, self.arguments)]
        with TemporaryDirectory() as cache:
            environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if self.is_first else {})
            environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an install by pip has its bytecode
            done = subprocess.run(
                command,
                env=environment,
                cwd=ROOT,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
        if done.returncode:
            raise RuntimeError(f"{self} failed:\n{done.stderr}")
        return done.stderr


Jobs = dict[str, Sequence[Process]]  # Margrave's process, and any of CRFsuite's for the same job


def _margrave(*arguments: object, is_first: bool = False) -> Process:
    return Process(["-m", "margrave", *arguments], is_first)


def _script(code: str, *arguments: object) -> Process:
    return Process(["-c", code, *arguments])


@section
def startup() -> Table:
    with TemporaryDirectory() as folder:
        return Table(HEADER, [*_starting(Path(folder)), *_streaming(Path(folder))])


def _starting(folder: Path) -> list[Row]:
    ours, theirs = folder / "small.margrave", folder / "small.crfsuite"
    train, predict = ("train", "tagger", SAMPLE, "-o", ours), ("predict", ours, SAMPLE)
    peer_train, peer_predict = (_script(PEER, job, theirs, SAMPLE) for job in ("train", "predict"))
    peer_tag = _script("import pycrfsuite" + TAGGER, theirs)
    stand_in = _script("from margrave.compat import pycrfsuite" + TAGGER, theirs)
    warm: Jobs = {
        "`import numpy`": [_script("import numpy")],
        "`margrave --help`": [_margrave("--help")],
        "`margrave train tagger`, a small file": [_margrave(*train), peer_train],
        "`margrave predict`, a small file": [_margrave(*predict), peer_predict],
        "One prediction by `load_predictor`": [_script(PREDICTOR, ours), peer_tag],
        "One prediction by `compat.pycrfsuite.Tagger`": [stand_in, peer_tag],
    }
    for processes in warm.values():
        for process in processes:
            process.run()  # for its bytecode, kernels and model
    cold: Jobs = {
        "A first fit, with an empty cache": [_margrave(*train, is_first=True), peer_train],
        "A first prediction, likewise": [_margrave(*predict, is_first=True), peer_predict],
    }
    return [*_measure(warm, runs=9), *_measure(cold, runs=3)]


def _streaming(folder: Path) -> list[Row]:
    from margrave.datasets import load_chunking_template
    from margrave.datasets.fetch import fetch_split

    source = fetch_split("conll2000/*.txt", "train")
    text = gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
    once, large, huge = (folder / f"{name}.txt" for name in ("once", "large", "huge"))
    for path, n_copies in (once, 1), (large, N_COPIES), (huge, 10 * N_COPIES):
        path.write_bytes(text * n_copies)
    (template := folder / "template").write_text(load_chunking_template(), "utf-8")
    ours, theirs = folder / "chunker.margrave", folder / "chunker.crfsuite"
    options = "--template", template, "--solver", "perceptron", "--max-iter", 10
    _margrave("train", "tagger", once, "-o", ours, *options).run()
    _margrave("predict", ours, once).run()
    _script(PEER, "train", theirs, once).run()
    name = "`margrave predict`, a file of {:.0f} MB".format
    jobs: Jobs = {
        name(large.stat().st_size / 1e6): [
            _margrave("predict", ours, large),
            _script(PEER, "predict", theirs, large),
        ],
        name(huge.stat().st_size / 1e6): [_margrave("predict", ours, huge)],  # CRFsuite: minutes
    }
    return _measure(jobs, runs=3)


def _measure(jobs: Jobs, runs: int) -> list[Row]:
    """Return a row for each job. All take turns with a bare import of NumPy."""
    processes = [process for sides in jobs.values() for process in sides]
    numpy, *results = medians(_script("import numpy"), *processes, runs=runs)
    return [_row(name, numpy, *[results.pop(0) for _ in sides]) for name, sides in jobs.items()]


def _row(name: str, numpy: Figures, ours: Figures, theirs: Figures | None = None) -> Row:
    seconds = ours["seconds"]
    return (
        name,
        SECONDS.format(seconds),
        TIMES.format(seconds / numpy["seconds"]),
        TIMES.format(seconds / theirs["seconds"]) if theirs else "",
        MEGABYTES.format(ours["megabytes"]),
        SECONDS.format(theirs["seconds"]) if theirs else "",
        MEGABYTES.format(theirs["megabytes"]) if theirs else "",
    )

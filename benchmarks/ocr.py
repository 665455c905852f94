"""Handwritten words: every SVM solver on one objective, and the fastest beside CRFsuite."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pycrfsuite  # type: ignore[import-untyped]

from benchmarks.chunking import Corpus
from benchmarks.crfsuite import PEER, open_tagger
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Row, Table, comparison, cost, value
from margrave import SequenceTagger
from margrave.datasets import load_ocr
from margrave.metrics import token_accuracy
from margrave.plots import compare_solvers, plot_convergence

SOLVERS = "dcd", "bcfw", "cutting-plane", "one-slack", "rsd", "sgd"
CONTENDERS = SOLVERS[:2]  # for the fastest
LOWER_BOUND = 246.09  # on fold 1's optimum, from PyStruct's dual
OBJECTIVE = "{:.2f}"

new_tagger = partial(SequenceTagger, C=0.1, slack="linear", fit_intercept=False)


@section
def ocr_solvers() -> Table:
    (small, large), tol = _split(), 0.005
    histories = compare_solvers(new_tagger(tol=tol), SOLVERS, *small, *large)
    rows = []
    for solver, (*_, last) in histories.items():
        objective, gap = last["objective"], last["duality_gap"]
        if solver == "sgd":
            highest, is_certain, wanted = 1.03 * LOWER_BOUND, True, ""
        else:
            highest, is_certain, wanted = 247.6, gap is not None and gap <= tol, f"{tol:.1%} gap; "
        is_met = is_certain and LOWER_BOUND <= objective <= highest
        rows.append(
            [
                f"`{solver}`",
                SECONDS.format(last["seconds"]),
                str(last["pass"]),
                OBJECTIVE.format(objective),
                "none" if gap is None else PERCENT.format(gap),
                PERCENT.format(last["dev_score"]),
                f"{wanted}{LOWER_BOUND} to {highest:.2f}",
                "yes" if is_met else "**no**",
            ]
        )
    header = "Solver", "Time", "Passes", "Objective", "Certified gap", "Accuracy", "Target", "Met"
    return Table(header, rows, figure=plot_convergence(histories))


@section
def ocr_small() -> Table:
    small, large = _split()
    return _race(small, large, runs=3, floor=4)


@section
def ocr_large() -> Table:
    small, large = _split()
    return _race(large, small, runs=1, floor=None)


def _split() -> tuple[Corpus, Corpus]:
    return load_ocr(1), load_ocr(fold for fold in range(10) if fold != 1)


def _race(train: Corpus, test: Corpus, runs: int, floor: float | None) -> Table:
    tol = 0.01
    for solver in CONTENDERS:  # load the compiled code
        new_tagger(solver=solver, tol=0.5).fit(train[0][:20], train[1][:20])
    fits = [partial(_fit_ours, solver, tol, train, test) for solver in CONTENDERS]
    *results, theirs = medians(*fits, partial(_fit_theirs, train, test), runs=runs)
    fastest = min(ours["seconds"] for ours in results)
    rows: list[Row] = []
    for solver, ours in zip(CONTENDERS, results, strict=True):
        target = floor if ours["seconds"] == fastest else None
        rows += [
            cost(f"`{solver}`, whole fit", SECONDS, ours["seconds"], theirs["seconds"], target),
            value(f"`{solver}`, certified gap", PERCENT, ours["gap"], target=("≤", tol)),
            value(f"`{solver}`, accuracy", PERCENT, ours["accuracy"], theirs["accuracy"]),
        ]
    return comparison(PEER, rows)


def _fit_ours(solver: str, tol: float, train: Corpus, test: Corpus, meter: Meter) -> None:
    with meter:
        tagger = new_tagger(solver=solver, tol=tol).fit(*train)
    gap = np.inf if tagger.duality_gap_ is None else tagger.duality_gap_
    meter.figures |= {"gap": gap, "accuracy": tagger.score(*test)}


def _fit_theirs(train: Corpus, test: Corpus, meter: Meter) -> None:
    trainer = pycrfsuite.Trainer("lbfgs", {"c2": 1}, verbose=False)
    for word, letters in zip(*train, strict=True):
        trainer.append(_inked_pixels(word), letters)
    with TemporaryDirectory() as folder:
        with meter:
            trainer.train(str(model := Path(folder, "model")))
        predicted = list(map(open_tagger(model).tag, map(_inked_pixels, test[0])))
    meter.figures["accuracy"] = token_accuracy(test[1], predicted)


def _inked_pixels(word: Any) -> list[list[str]]:
    return [list(map(str, np.flatnonzero(letter).tolist())) for letter in word]

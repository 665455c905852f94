"""The tagger's speed, accuracy and size, beside CRFsuite's averaged perceptron."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import crfsuite
from benchmarks.chunking import Corpus, Job, warm_up
from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import Meter, added_megabytes, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table, comparison, cost, value
from margrave import SequenceTagger
from margrave.datasets import load_conll2000, load_conll2002
from margrave.metrics import span_f1, token_accuracy


@section
def tagger_from_lists() -> Table:
    return _perceptron(Job(raw=False, scored=True), floor=5)


@section
def tagger_from_columns() -> Table:
    return _perceptron(Job(raw=True, scored=True), floor=25)


def _perceptron(job: Job, floor: float) -> Table:
    warm_up()
    ours, theirs = medians(job.fit_ours, job.fit_theirs)
    our_peak, their_peak = (added_megabytes(fit, warm_up) for fit in (job.fit_ours, job.fit_theirs))
    rows = [
        cost("One pass", SECONDS, ours["pass"], theirs["pass"], 15),
        cost(f"Whole fit, {job.passes} passes", SECONDS, ours["seconds"], theirs["seconds"], floor),
        value("Test F1", PERCENT, ours["f1"], theirs["f1"], ("≥", 0.934)),
        cost("Memory that the fit adds", MEGABYTES, our_peak, their_peak, 1),
        cost("Model file", MEGABYTES, ours["model"], theirs["model"], 1),
    ]
    return comparison(PEER, rows)


@section
def tagger_prediction() -> Table:
    warm_up()
    rows, peer = [], Job().fit_theirs(Meter())
    for measure, raw, floor in ("From raw columns", True, 25), ("From attribute lists", False, 1.3):
        job = Job(raw)
        trials = partial(job.tag_ours, job.fit_ours(Meter())), partial(job.tag_theirs, peer)
        ours, theirs = medians(*trials, runs=7)
        rows.append(cost(measure, SECONDS, ours["seconds"], theirs["seconds"], floor))
    return comparison(PEER, rows)


@section
def tagger_dcd() -> Table:
    warm_up()
    job, tol = Job(scored=True), 0.02
    ours, theirs = medians(partial(job.fit_ours, solver="dcd", C=0.1, tol=tol), job.fit_theirs)
    rows = [
        cost("Solver, against the 10 passes alone", SECONDS, ours["solver"], theirs["solver"], 1),
        cost("Whole fit, against the `train` call", SECONDS, ours["seconds"], theirs["train"], 1),
        value("Certified gap", PERCENT, ours["gap"], target=("≤", tol)),
        value("Test F1", PERCENT, ours["f1"], theirs["f1"], ("≥", 0.935)),
    ]
    return comparison(PEER, rows)


@section
def tagger_defaults() -> Table:
    chunks = _accuracies(load_conll2000, "test", span_f1, crfsuite.chunking_attributes)
    entities = _accuracies(load_conll2002, "testb", span_f1, crfsuite.entity_attributes)
    tags = _accuracies(_parts_of_speech, "test", token_accuracy, crfsuite.word_attributes)
    rows = [
        value("CoNLL-2000 chunks, F1", PERCENT, *chunks, ("≥", 0.937)),
        value("CoNLL-2002 Spanish entities, `testb` F1", PERCENT, *entities, ("≥", 0.79)),
        value("Parts of speech of the CoNLL-2000 words, accuracy", PERCENT, *tags, ("≥", 0.98)),
    ]
    return comparison(PEER, rows)


def _accuracies(
    load: Callable[[str], Corpus],
    test_split: str,
    metric: Callable[[Any, Any], float],
    attributes: Callable[[Any], crfsuite.Attributes],
) -> tuple[float, float]:
    (X, y), (X_test, y_test) = load("train"), load(test_split)
    with TemporaryDirectory() as folder:
        crfsuite.Perceptron().fit(map(attributes, X), y, 10, model := Path(folder, "model"))
        theirs = list(map(crfsuite.open_tagger(model).tag, map(attributes, X_test)))
    return metric(y_test, SequenceTagger().fit(X, y).predict(X_test)), metric(y_test, theirs)


def _parts_of_speech(split: str) -> Corpus:
    X, _ = load_conll2000(split)
    words, tags = ([[token[k] for token in tokens] for tokens in X] for k in (0, 1))
    return words, tags

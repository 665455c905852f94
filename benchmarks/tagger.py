"""The tagger's speed, accuracy and size, beside CRFsuite's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import crfsuite
from benchmarks.chunking import Corpus, Job, fresh, warm_up
from benchmarks.crfsuite import PEER, chunking_attributes
from benchmarks.harness.measuring import Meter, added_megabytes, fit_once, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table, comparison, cost, value
from margrave import SequenceTagger
from margrave.datasets import load_conll2000, load_conll2002
from margrave.metrics import span_f1, token_accuracy

SHORT = 10  # tokens
LBFGS = {
    "L-BFGS": {},
    "L-BFGS, as in the tutorial": {
        "c1": 0.1,
        "c2": 0.1,
        "max_iterations": 100,
        "feature.possible_transitions": True,
    },
}


@section
def tagger_training() -> Table:
    warm_up()
    job, ready = Job(scored=True), Job(raw=False)
    ours, theirs = medians(job.fit_ours, job.fit_theirs)
    peaks = [added_megabytes(fit, warm_up) for fit in (job.fit_ours, job.fit_theirs)]
    bare = partial(ready.fit_ours, solver="perceptron", max_iter=ready.passes, auto_calibrate=False)
    on_lists = medians(ready.fit_ours, bare, ready.fit_theirs, runs=5)
    whole, uncalibrated, peer = (run["seconds"] for run in on_lists)
    rows = [
        cost("Whole fit, from raw columns", SECONDS, ours["seconds"], theirs["seconds"]),
        cost("Whole fit, from attribute lists", SECONDS, whole, peer),
        cost("The same without calibration, as the peer does none", SECONDS, uncalibrated, peer),
        cost("One pass", SECONDS, ours["pass"], theirs["pass"]),
        value("Test F1", PERCENT, ours["f1"], theirs["f1"]),
        cost("Memory that the fit adds", MEGABYTES, *peaks),
        cost("Model file, both compressed", MEGABYTES, ours["packed"], theirs["packed"]),
        cost("Model file, neither compressed", MEGABYTES, ours["plain"], theirs["plain"]),
    ]
    return comparison(PEER, rows)


@section
def tagger_prediction() -> Table:
    warm_up()
    peer = Job().fit_theirs(Meter())
    sentences = [tokens[:SHORT] for tokens in fresh("test")[0] if len(tokens) >= SHORT]
    lists, rows = list(map(chunking_attributes, sentences)), []
    for form, job, inputs, tag_theirs in [
        ("raw columns", Job(), sentences, lambda one: peer.tag(chunking_attributes(one))),
        ("attribute lists", Job(raw=False), lists, peer.tag),
    ]:
        tagger = job.fit_ours(Meter())
        runs = medians(partial(job.tag_ours, tagger), partial(job.tag_theirs, peer), runs=7)
        rows.append(cost(f"The test file, from {form}", SECONDS, *(r["seconds"] for r in runs)))
        ours = partial(_call_each, tagger.predict, [[one] for one in inputs])
        runs = medians(ours, partial(_call_each, tag_theirs, inputs), runs=7)
        times = (1e6 * run["seconds"] / len(inputs) for run in runs)
        rows.append(cost(f"One sentence, from {form}", "{:.1f} µs", *times))
    return comparison(PEER, rows)


def _call_each(tag: Callable[[Any], object], inputs: list[Any], meter: Meter) -> None:
    with meter:
        for one in inputs:
            tag(one)


@section
def tagger_svm() -> Table:
    warm_up()
    job, ready, solver = Job(scored=True), Job(raw=False), SequenceTagger().solver
    ours, theirs = medians(partial(job.fit_ours, solver=solver), job.fit_theirs)
    from_lists = medians(partial(ready.fit_ours, solver=solver), ready.fit_theirs)
    tight, tight_lists = medians(
        *(partial(own.fit_ours, solver=solver, C=0.1, tol=0.02) for own in (job, ready))
    )
    rows = [
        cost("Whole fit, from raw columns", SECONDS, ours["seconds"], theirs["seconds"]),
        cost("Whole fit, from attribute lists", SECONDS, *(run["seconds"] for run in from_lists)),
        cost("Solver, against the passes", SECONDS, ours["solver"], theirs["solver"]),
        value("Certified gap", PERCENT, ours["gap"]),
        value("Test F1", PERCENT, ours["f1"], theirs["f1"]),
        cost("To a 2% gap, from raw columns", SECONDS, tight["seconds"], theirs["seconds"]),
        cost("To a 2% gap, from lists", SECONDS, tight_lists["seconds"], from_lists[1]["seconds"]),
        cost("To a 2% gap, the solver", SECONDS, tight["solver"], theirs["solver"]),
        value("Test F1 at a 2% gap", PERCENT, tight["f1"]),
    ]
    return comparison(PEER, rows)


@section
def tagger_defaults() -> Table:
    rows = []
    for name, load, split, metric, attributes in [
        ("Chunks, F1", load_conll2000, "test", span_f1, chunking_attributes),
        ("Entities, F1", load_conll2002, "testb", span_f1, crfsuite.entity_attributes),
        ("Parts of speech", _parts_of_speech, "test", token_accuracy, crfsuite.word_attributes),
    ]:
        (X, y), (X_test, y_test) = load("train"), load(split)
        seconds = fit_once(tagger := SequenceTagger(), X, y)
        results = [(metric(y_test, tagger.predict(X_test)), seconds)]
        for settings in LBFGS.values():
            with TemporaryDirectory() as folder:
                with (meter := Meter()):
                    crfsuite.fit_lbfgs(map(attributes, X), y, model := Path(folder, "m"), settings)
                theirs = list(map(crfsuite.open_tagger(model).tag, map(attributes, X_test)))
            results.append((metric(y_test, theirs), meter.figures["seconds"]))
        rows.append([name, *(f"{PERCENT.format(a)} in {SECONDS.format(b)}" for a, b in results)])
    return Table(("Task", "Margrave", *(f"{PEER}'s {setting}" for setting in LBFGS)), rows)


def _parts_of_speech(split: str) -> Corpus:
    X, _ = load_conll2000(split)
    words, tags = ([[token[k] for token in tokens] for tokens in X] for k in (0, 1))
    return words, tags

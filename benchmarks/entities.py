"""Entities in raw text: accuracy, speed beside spaCy, and the loop around training."""

import os
import random
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import margrave as mg
from benchmarks.calibration import calibration_error
from benchmarks.harness.measuring import Meter, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, TIMES, Table
from margrave.features import Transformer, Vectors, Words
from margrave.metrics import span_report

Corpus = tuple[list[Any], list[Any]]

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "distilbert/distilbert-base-multilingual-cased"
CORPORA = {  # the files to train on and to test on, and the pretrained model
    "Spanish": (["conll2002/esp.train"], "conll2002/esp.testb", MULTILINGUAL),
    "BTC": ([f"btc/{part}.conll" for part in "abeg"], "btc/f.conll", ENGLISH),
    "Drugs": (["drugs/drugs_training.jsonl"], "drugs/drugs_eval.jsonl", ENGLISH),
}
SPACY_EPOCHS = 10


@cache
def read(*names: str) -> Corpus:
    """These files are not all among `margrave.datasets`, so MARGRAVE_DATA must hold them."""
    with warnings.catch_warnings(action="ignore"):
        parts = [mg.formats.read_spans(Path(os.environ["MARGRAVE_DATA"], f"{n}.gz")) for n in names]
    return [x for X, _ in parts for x in X], [own for _, y in parts for own in y]


def corpus(name: str) -> tuple[Corpus, Corpus]:
    return read(*CORPORA[name][0]), read(CORPORA[name][1])


def tag_afresh(path: Path, texts: Sequence[str], meter: Meter, earlier: Sequence[str] = ()) -> None:
    """Tag plain strings with a model that has seen only the earlier ones since it was loaded."""
    model, raw = mg.load_predictor(path), [str.__str__(text) for text in texts]
    model.predict(["a", *map(str.__str__, earlier)])
    with meter:
        model.predict(raw)


def words_in(texts: Sequence[str]) -> int:
    return sum(len(text.split()) for text in texts)


def row_of(name: str, title: str, model: Any, seconds: float, is_timed: bool = True) -> list[str]:
    (earlier, _), (X, y) = corpus(name)
    rated = model.predict_confidence(X)
    judged = [
        (s.confidence, s[:3] in true) for own, true in zip(rated, y, strict=True) for s in own
    ]
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        trials = [partial(tag_afresh, path, X, earlier=own) for own in ([], earlier)]
        times = medians(*trials, runs=5) if is_timed else []
        size = path.stat().st_size / 1e6
    figures = PERCENT.format(span_report(y, rated)["f1"]), f"{calibration_error(judged):.3f}"
    speed = "; ".join(f"{words_in(X) / own['seconds'] / 1000:,.0f}" for own in times)
    return [name, title, *figures, SECONDS.format(seconds), *[speed] * is_timed, f"{size:.1f} MB"]


HEADER = [
    "Corpus",
    "Features",
    "F1",
    "Calibration error",
    "Fit",
    "Thousand words a second",
    "Model",
]


@section
def entities() -> Table:
    rows = []
    for name, (_, _, pretrained) in CORPORA.items():
        (X, y), _ = corpus(name)
        models = mg.EntityRecognizer(), mg.EntityRecognizer(Words() + Vectors(pretrained))
        for model in models:
            model.fit(X[:100], y[:100])
        fits = medians(*(timing(model.fit, X, y) for model in models), runs=5)
        for title, model, fit in zip(("Built in", "With `Vectors`"), models, fits, strict=True):
            rows.append(row_of(name, title, model, fit["seconds"]))
    return Table(HEADER, rows)


@section
def entities_transformer() -> Table:
    rows = []
    for name, (_, _, pretrained) in CORPORA.items():
        model = mg.EntityRecognizer(Words() + Transformer(pretrained))
        [fit] = medians(timing(model.fit, *corpus(name)[0]), runs=1)
        rows.append(row_of(name, "With `Transformer`", model, fit["seconds"], is_timed=False))
    return Table([title for title in HEADER if "second" not in title], rows)


def train_spacy(X: Sequence[str], y: Sequence[Any]) -> Any:
    import spacy
    from spacy.training import Example

    spacy.util.fix_random_seed(0)
    (nlp := spacy.blank("en")).add_pipe("ner")
    pairs = zip(X, y, strict=True)
    examples = [Example.from_dict(nlp.make_doc(str(x)), {"entities": own}) for x, own in pairs]
    optimizer, order = nlp.initialize(lambda: examples), random.Random(0)
    for _ in range(SPACY_EPOCHS):
        order.shuffle(examples)
        for batch in spacy.util.minibatch(examples, 16):
            nlp.update(batch, sgd=optimizer, drop=0.1)
    return nlp


@section
def entities_spacy() -> Table:
    (X, y), (X_test, y_test) = corpus("Drugs")
    ours, theirs = mg.EntityRecognizer().fit(X, y), []
    [our_fit] = medians(timing(ours.fit, X, y))
    with warnings.catch_warnings(action="ignore"):
        [their_fit] = medians(timing(lambda: theirs.append(train_spacy(X, y))), runs=1)

    def tag_theirs() -> list[Any]:
        docs = theirs[0].pipe(X_test)
        return [[(e.start_char, e.end_char, e.label_) for e in doc.ents] for doc in docs]

    with tempfile.TemporaryDirectory() as folder:
        ours.save(path := Path(folder, "model"))
        times = medians(partial(tag_afresh, path, X_test), timing(tag_theirs), runs=5)
    fits = our_fit["seconds"], their_fit["seconds"]
    speeds = [words_in(X_test) / own["seconds"] for own in times]
    scores = (span_report(y_test, found)["f1"] for found in (ours.predict(X_test), tag_theirs()))
    rows = [
        ["F1", *map(PERCENT.format, scores), ""],
        ["Training", *map(SECONDS.format, fits), TIMES.format(fits[1] / fits[0])],
        ["Words a second", *(f"{own:,.0f}" for own in speeds), TIMES.format(speeds[0] / speeds[1])],
    ]
    return Table(["Measure", "Margrave", "spaCy", "Ratio"], rows)


def with_planted_errors(y: Sequence[Any], share: float) -> tuple[list[Any], set[tuple[int, int]]]:
    """Drop or retype some spans. Return the new labels, and each error's text and start."""
    rng, labels = random.Random(0), sorted({span.label for own in y for span in own})
    changed, planted = [[] for _ in y], set()
    for k, own in enumerate(y):
        for start, end, label in own:
            if rng.random() < share:
                planted.add((k, start))
                others = [other for other in labels if other != label]
                label = rng.choice(others) if others and rng.random() < 0.5 else None
            changed[k] += [(start, end, label)] * (label is not None)
    return changed, planted


@section
def entities_review() -> Table:
    rows = []
    for name in CORPORA:
        (X, y), _ = corpus(name)
        changed, planted = with_planted_errors(y, 0.05)
        found = mg.review(mg.EntityRecognizer(), X, changed)
        is_planted = [
            any((m.example, at) in planted for at in range(m.start, m.end)) for m in found
        ]
        shares = np.mean(is_planted[:50]), np.mean(is_planted[: len(planted)])
        listed = f"{sum(is_planted) / len(planted):.0%} of them, in {len(found):,}"
        rows.append([name, f"{len(planted):,}", *(f"{own:.0%}" for own in shares), listed])
    header = ["Corpus", "Planted", "Among the first 50", "Among as many as planted", "Whole list"]
    return Table(header, rows)


def f1_by_budget(name: str, seed: int, how: str, test: Corpus, budgets: list[int]) -> list[float]:
    """Label in rounds, from 50 random texts, until each budget of texts or of words is spent."""
    (X, y), _ = corpus(name)
    order = random.Random(seed).sample(range(len(X)), len(X))
    chosen, pool, scores = order[:50], order[50:], []
    cost = (lambda k: len(X[k].split())) if how.endswith("words") else (lambda k: 1)
    model = mg.EntityRecognizer()
    for budget in budgets:
        if how.startswith("suggest"):
            model.fit([X[k] for k in chosen], [y[k] for k in chosen])
            ranked = [pool[own.example] for own in mg.suggest(model, [X[k] for k in pool], 1000)]
            pool = list(dict.fromkeys([*ranked, *pool]))
        left = budget - sum(map(cost, chosen))
        n_new = int(np.searchsorted(np.cumsum(list(map(cost, pool))), left, "right"))
        chosen, pool = chosen + pool[:n_new], pool[n_new:]
        scores.append(model.fit([X[k] for k in chosen], [y[k] for k in chosen]).score(*test))
    return scores


@section
def entities_suggest() -> Table:
    rows = []
    for name in CORPORA:
        (X, _), test = corpus(name)
        texts = [100, 200, 300, 400]
        words = [n * words_in(X) // len(X) for n in texts]
        ways = {"random": texts, "suggest": texts, "suggest, by words": words}
        means = [
            np.mean([f1_by_budget(name, seed, how, test, own)[-1] for seed in range(3)])
            for how, own in ways.items()
        ]
        rows.append([name, *map(PERCENT.format, means)])
    return Table(["Corpus", "400 at random", "400 suggested", "As many words, suggested"], rows)


@section
def entities_path() -> Table:
    (X, y), held_out = corpus("Spanish")[0], read("conll2002/esp.testa")
    values = [0.003, 0.01, 0.03, 0.1]
    jobs = {
        "One fit, at C = 0.1": timing(mg.EntityRecognizer(C=0.1).fit, X, y, *held_out),
        "Four values up to that": timing(mg.EntityRecognizer(C=values).fit, X, y, *held_out),
        '`C="auto"`': timing(mg.EntityRecognizer(C="auto").fit, X, y, *held_out),
        '`C="auto"`, with no development data': timing(mg.EntityRecognizer(C="auto").fit, X, y),
    }
    seconds = [own["seconds"] for own in medians(*jobs.values())]
    rows = [
        [k, SECONDS.format(t), TIMES.format(t / seconds[0])]
        for k, t in zip(jobs, seconds, strict=True)
    ]
    return Table(["Job", "Time", "Over one fit"], rows)

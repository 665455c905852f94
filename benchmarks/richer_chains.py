"""What a second order, segments, hidden states and least risk buy a tagger, and what they cost."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
from sklearn.model_selection import KFold

from benchmarks.harness.measuring import fit_once, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Row, Table
from margrave import SequenceTagger
from margrave.constraints import decode_chain, forbid, run_length
from margrave.datasets import load_addresses, load_conll2002, load_ocr, load_protein

N_RESAMPLES = 2000
Judge = Callable[[list[str], list[str]], tuple[float, float]]  # a score's two terms, for a sequence


def _tokens(true: list[str], given: list[str]) -> tuple[float, float]:
    return sum(a == b for a, b in zip(true, given, strict=True)), len(true)


def _wholes(true: list[str], given: list[str]) -> tuple[float, float]:
    return true == given, 1


def _spans(true: list[str], given: list[str]) -> tuple[float, float]:
    from seqeval.metrics.sequence_labeling import get_entities

    left, right = set(get_entities(true)), set(get_entities(given))
    return 2 * len(left & right), len(left) + len(right)


def _runs(labels: list[str]) -> Iterator[tuple[str, int, int]]:
    end = 0
    for label, run in groupby(labels):
        first, end = end, end + len(list(run))
        yield label, first, end


def _overlap(true: list[str], given: list[str]) -> tuple[float, float]:
    """Segment overlap, as Zemla and others defined it in 1999."""
    total = weight = 0.0
    for label, a, b in _runs(true):
        met = [(c, d) for own, c, d in _runs(given) if own == label and c < b and a < d]
        weight += (b - a) * max(len(met), 1)
        for c, d in met:
            shared, extent = min(b, d) - max(a, c), max(b, d) - min(a, c)
            allowance = min(extent - shared, shared, (b - a) // 2, (d - c) // 2)
            total += (shared + allowance) / extent * (b - a)
    return total, weight


def _column(judge: Judge, true: Any, each: list[Any]) -> list[str]:
    """Score each model. The first has an interval, and the others one for their gain over it."""
    terms = np.array([list(map(judge, true, given)) for given in each], float)
    draws = np.random.default_rng(0).multinomial(
        len(true), [1 / len(true)] * len(true), N_RESAMPLES
    )
    scores, resampled = (100 * np.divide(*own.T) for own in (terms.sum(axis=1), draws @ terms))
    gains = resampled - resampled[:, :1] * (np.arange(len(each)) > 0)
    halves = np.ptp(np.percentile(gains, [2.5, 97.5], axis=0), axis=0) / 2
    others = zip(scores[1:], halves[1:], strict=True)
    return [
        f"{scores[0]:.1f} ± {halves[0]:.1f}",
        *(f"{score:.1f} ({score - scores[0]:+.1f} ± {half:.1f})" for score, half in others),
    ]


def _title(settings: dict[str, Any]) -> str:
    spelled = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    return f"`{spelled}`".replace("'", '"') if settings else "First order"


def _held_out(settings: dict[str, Any], X: Any, y: Any, folds: KFold) -> list[Any]:
    found = {}
    for train, test in folds.split(X):
        tagger = SequenceTagger(**settings).fit([X[k] for k in train], [y[k] for k in train])
        found |= zip(test, tagger.predict([X[k] for k in test]), strict=True)
    return [found[k] for k in range(len(X))]


def _tested(models: list[dict[str, Any]], train: Any, X: Any) -> tuple[list[Any], list[str]]:
    taggers = [SequenceTagger(**settings) for settings in models]
    seconds = [SECONDS.format(fit_once(tagger, *train)) for tagger in taggers]
    return [tagger.predict(X) for tagger in taggers], seconds


def _table(models: list[dict[str, Any]], columns: dict[str, list[str]]) -> Table:
    return Table(
        ("Model", *columns), list(zip(map(_title, models), *columns.values(), strict=True))
    )


@section
def richer_protein() -> Table:
    crf = {"solver": "lbfgs", "C": 0.03}
    runs = [run_length("h", at_least=4), run_length("e", at_least=2)]
    models: list[dict[str, Any]] = [
        *({}, {"order": 2}, {"max_segment": 12}, {"decoder": "min-risk"}),
        *(crf, crf | {"decoder": "min-risk"}, crf | {"n_hidden": 3}, {"n_hidden": 3}),
    ]
    train, (X, y) = load_protein("train", window=13), load_protein("test", window=13)
    held_out = [_held_out(settings, *train, KFold(4)) for settings in models]
    found, seconds = _tested(models, train, X)
    ruled = SequenceTagger(**models[-1]).fit(*train).predict(X, runs)
    table = _table(
        models,
        {
            "Accuracy, folds of `train`": _column(_tokens, train[1], held_out),
            "Accuracy, `test`": (tested := _column(_tokens, y, [*found, ruled]))[:-1],
            "Segment overlap, `test`": (overlaps := _column(_overlap, y, [*found, ruled]))[:-1],
            "Fit": seconds,
        },
    )
    last = "The same, predicting under the rules", "", tested[-1], overlaps[-1], ""
    return Table(table.header, [*table.rows, last])


@section
def richer_ocr() -> Table:
    models: list[dict[str, Any]] = [{}, {"order": 2}, {"n_hidden": 3}, {"decoder": "min-risk"}]
    small, large, columns = load_ocr(0), load_ocr(range(1, 10)), {}
    for title, train, (X, y) in ("one fold", small, large), ("nine", large, small):
        found, seconds = _tested(models, train, X)
        columns |= {
            f"Accuracy, from {title}": _column(_tokens, y, found),
            f"Fit on {title}": seconds,
        }
    return _table(models, columns)


@section
def richer_text() -> Table:
    models: list[dict[str, Any]] = [{}, {"order": 2}, {"max_segment": 6}]
    X, y = load_addresses("train")
    folds = KFold(10, shuffle=True, random_state=0)
    held_out = [_held_out(settings, X, y, folds) for settings in models]
    X_test, y_test = load_conll2002("testb")
    found, seconds = _tested(models, load_conll2002("train"), X_test)
    return _table(
        models,
        {
            "Addresses wholly right": _column(_wholes, y, held_out),
            "Spanish F1": _column(_spans, y_test, found),
            "Fit on Spanish": seconds,
        },
    )


@section
def richer_decoders() -> Table:
    rng, rows = np.random.default_rng(0), list[Row]()
    models: dict[str, dict[str, Any]] = {
        "First order": {},
        "`order=2`": {"order": 2},
        "`max_segment=8`": {"max_segment": 8},
        "`n_hidden=3`": {"n_hidden": 3},
        "`run_length(0, 4, 40)`": {"constraints": run_length(0, 4, 40)},
        "`forbid(0, 1, 0)`": {"constraints": forbid(0, 1, 0)},
        '`decoder="min-risk"`': {"decoder": "min-risk"},
    }
    cells: dict[str, list[str]] = {name: [] for name in models}
    X = [rng.normal(size=(100, 4)) for _ in range(500)]
    for n_labels in 3, 9, 26:
        y = rng.integers(n_labels, size=(100, 100)).tolist()
        taggers = [
            SequenceTagger(solver="perceptron", max_iter=1, **settings | {"constraints": None})
            .fit(X[:100], y)
            .set_params(**settings)
            for settings in models.values()
        ]
        for way in "predict", "predict_proba":
            runs = medians(*(timing(getattr(own, way), X) for own in taggers), runs=9)
            for own, run in zip(cells.values(), runs, strict=True):
                ratio = run["seconds"] / runs[0]["seconds"]
                own.append(
                    f"{1e9 * run['seconds'] / 50_000:.0f} ns" if ratio == 1 else f"{ratio:.1f}×"
                )
    rows += [(name, *own) for name, own in cells.items()]
    ways = (f"{way}, {n} labels" for n in (3, 9, 26) for way in ("Labels", "Marginals"))
    return Table(("Model", *ways), rows)


@section
def richer_runs() -> Table:
    scores, rows = np.random.default_rng(0).normal(size=(5000, 2)), list[Row]()
    decode_chain(scores, run_length(0, 2))  # loads the compiled code
    for rule in None, run_length([0, 1], 10), run_length([0, 1], 10, 100), forbid(0, 1, 0):
        (first,) = medians(timing(decode_chain, scores, rule), runs=1)
        (later,) = medians(timing(decode_chain, scores, rule), runs=9)
        times = (f"{1e3 * run['seconds']:.2f} ms" for run in (first, later))
        rows.append((f"`{rule}`" if rule is not None else "None", *times))
    return Table(("Rule", "First call", "Later calls"), rows)

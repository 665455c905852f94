"""Entities and relations on CoNLL04, by each way of learning, each with its own best C."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness.measuring import fit_once
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Row, Table
from margrave import EntityRelationExtractor
from margrave.datasets import load_conll04
from margrave.metrics import relation_report

SIZES = 50, 100, 200, 400, 922
CS = 0.003, 0.01, 0.03, 0.1, 0.3, 1.0
N_DRAWS, N_RESAMPLES = 5, 2000
# The argument types of the corpus, as a judge that owes nothing to the model.
ARGUMENTS = {
    "Kill": ("Peop", "Peop"),
    "Live_In": ("Peop", "Loc"),
    "Located_In": ("Loc", "Loc"),
    "OrgBased_In": ("Org", "Loc"),
    "Work_For": ("Peop", "Org"),
}
WAYS = {"Local (L+I)": "local", "Global (IBT)": "global"}

Data = tuple[Any, Any]

with_mentions = partial(EntityRelationExtractor, propose_mentions=False)


class Tuned(NamedTuple):
    C: float
    seconds: float
    predicted: Any  # for the test file


@section
def relations() -> Table:
    train, dev, test = map(load_conll04, ("train", "dev", "test"))
    results = {
        "Local, no rules": _tune(train, dev, test, learning="local", learn_arguments=False),
        **{way: _tune(train, dev, test, learning=learning) for way, learning in WAYS.items()},
    }
    seconds = fit_once(model := EntityRelationExtractor(C=results["Global (IBT)"].C), *train)
    predicted = model.predict([sentence["tokens"] for sentence in test[0]])
    results["Global, end to end"] = Tuned(model.C, seconds, predicted)
    rows = []
    for way, (C, seconds, predicted) in results.items():
        report = relation_report(test[1], predicted)
        scores = (PERCENT.format(report[key]) for key in ("entity_f1", "relation_f1"))
        rows.append(
            [way, f"{C:g}", *scores, str(_count_broken(predicted)), SECONDS.format(seconds)]
        )
    return Table(("Learning", "C", "Entity F1", "Relation F1", "Broken rules", "Fit"), rows)


@section
def relations_curves() -> Table:
    (X, y), dev, test = map(load_conll04, ("train", "dev", "test"))
    rows: list[Row] = []
    curves = []
    for size in SIZES:
        seeds = range(N_DRAWS if size < len(X) else 1)
        draws = [np.random.default_rng(seed).permutation(len(X))[:size] for seed in seeds]
        samples = [([X[k] for k in draw], [y[k] for k in draw]) for draw in draws]
        fits = [[_tune(one, dev, test, learning=way) for one in samples] for way in WAYS.values()]
        counts = np.array([[_counts(test[1], fit.predicted) for fit in own] for own in fits])
        scores, resampled = _mean_f1(counts), _bootstrap(counts)
        curves.append([scores, *np.percentile(resampled, [2.5, 97.5], axis=0)])
        low, high = np.percentile(np.diff(resampled), [2.5, 97.5])
        chosen = (np.percentile([fit.C for fit in own], 50, method="lower") for own in fits)
        cells = (f"{f1:.1f} (C = {C:g})" for f1, C in zip(scores, chosen, strict=True))
        lead = f"{scores[1] - scores[0]:+.1f} ({low:+.1f} to {high:+.1f})"
        rows.append((str(size), *cells, lead))
    return Table(("Sentences", *WAYS, "IBT's lead"), rows, _plot(np.array(curves)))


def _tune(train: Data, dev: Data, test: Data, **options: Any) -> Tuned:
    """Fit with each C, and test the model with the best relation F1 on the development data."""
    best: Any = (-1.0,)
    for C in CS:
        seconds = fit_once(model := with_mentions(C=C, **options), *train)
        if (f1 := relation_report(dev[1], model.predict(dev[0]))["relation_f1"]) > best[0]:
            best = f1, model, seconds
    _, model, seconds = best
    return Tuned(model.C, seconds, model.predict(test[0]))


def _count_broken(y: Any) -> int:
    return sum(
        (entities[head][2], entities[tail][2]) != ARGUMENTS[kind]
        for entities, relations in y
        for head, tail, kind in relations
    )


def _counts(y: Any, predicted: Any) -> list[tuple[int, int]]:
    """Return the numerator and denominator that each sentence adds to relation F1."""
    counts = []
    for truth, guess in zip(y, predicted, strict=True):
        report = relation_report([truth], [guess])["relations"]
        n_right = round(report["recall"] * report["support"])
        counts.append((2 * n_right, report["support"] + len(guess[1])))
    return counts


def _mean_f1(counts: Any) -> Any:
    """Take counts by way, draw and sentence; return each way's F1 in percent, over the draws."""
    totals = counts.sum(axis=2)
    return 100 * np.mean(totals[..., 0] / totals[..., 1], axis=1)


def _bootstrap(counts: Any) -> Any:
    """Resample the draws and the test sentences, alike for both ways."""
    rng = np.random.default_rng(0)
    picks = ([rng.integers(n, size=n) for n in counts.shape[1:3]] for _ in range(N_RESAMPLES))
    return np.array([_mean_f1(counts[:, draws][:, :, sentences]) for draws, sentences in picks])


def _plot(curves: Any) -> Any:
    figure = Figure((5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for way, marker, (scores, low, high) in zip(WAYS, "os", curves.T, strict=True):
        axes.plot(SIZES, scores, marker=marker, label=way)
        axes.fill_between(SIZES, low, high, alpha=0.15)
    axes.set(xscale="log", xlabel="Training sentences", ylabel="Relation F1 (%)")
    axes.set_xticks(SIZES, list(map(str, SIZES)))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    return figure

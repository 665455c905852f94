"""Entities and relations on CoNLL04: ways of learning, the defaults, and exact inference."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost, fact, value
from benchmarks.relations_milp import Milp
from margrave import EntityRelationExtractor
from margrave.datasets import load_conll04
from margrave.datasets.fetch import fetch
from margrave.features.mentions.sentences import as_sentences
from margrave.formats import read_relations
from margrave.metrics import relation_report
from margrave.plots import new_figure

SIZES = 50, 100, 200, 400, 922
# The argument types of the corpus, as a judge that owes nothing to the model.
ARGUMENTS = {
    "Kill": ("Peop", "Peop"),
    "Live_In": ("Peop", "Loc"),
    "Located_In": ("Loc", "Loc"),
    "OrgBased_In": ("Org", "Loc"),
    "Work_For": ("Peop", "Org"),
}
WAYS: dict[str, dict[str, Any]] = {
    "Local": {"learning": "local", "learn_arguments": False},
    "L+I": {"learning": "local"},
    "IBT": {"learning": "global"},
}


@section
def relations_defaults() -> Table:
    train, test = (fetch(f"conll04/conll04_{split}.json") for split in ("train", "test"))
    with TemporaryDirectory() as folder:
        model, predicted = Path(folder, "model"), Path(folder, "predicted.json")

        def fit(meter: Meter) -> None:
            with meter:
                _command("train", "relations", train, "-o", model, "-q")

        (timing,) = medians(fit)
        _command("predict", model, test, "-o", predicted)
        n_broken = _count_broken(read_relations(predicted)[1])
        given = json.loads(_command("evaluate", model, test, "--json"))
        proposed = json.loads(_command("evaluate", model, test, "--json", "--end-to-end"))
    rows = [
        value("Entity F1", PERCENT, given["entity_f1"], target=("≥", 0.92)),
        value("Relation F1", PERCENT, given["relation_f1"], target=("≥", 0.66)),
        value("Broken rules", "{:d}", n_broken, target=("≤", 0)),
        value("The whole `train` command, with the tagger", SECONDS, timing["seconds"]),
        value("Entity F1, end to end", PERCENT, proposed["entity_f1"]),
        value("Relation F1, end to end", PERCENT, proposed["relation_f1"]),
    ]
    return Table(("Measure", "Margrave", "Target", "Met"), [[*r[:2], *r[4:]] for r in rows])


@section
def relations_learning() -> Table:
    (X, y), test = load_conll04("train"), load_conll04("test")
    curves: dict[str, list[Any]] = {way: [] for way in WAYS}
    for size in SIZES:
        draws = [np.random.default_rng(seed).permutation(len(X))[:size] for seed in range(3)]
        samples = [([X[k] for k in draw], [y[k] for k in draw]) for draw in draws]
        for way, options in WAYS.items():
            trial = partial(_fit_and_test, options, iter(samples), test)
            curves[way] += medians(trial, runs=len(samples))
    rows = [
        [
            way,
            *(PERCENT.format(last[key]) for key in ("accuracy", "relation_f1")),
            f"{last['broken']:.0f}",
            *(SECONDS.format(last[key]) for key in ("seconds", "predicting")),
        ]
        for way, (*_, last) in curves.items()
    ]
    header = "Learning", "Entity accuracy", "Relation F1", "Broken rules", "Fit", "Predict"
    return Table(header, rows, figure=_plot(curves))


@section
def relations_inference() -> Table:
    model = EntityRelationExtractor(propose_mentions=False).fit(*load_conll04("train"))
    sentences = as_sentences(load_conll04("test")[0])
    features, graph = model._pack(sentences)
    peer = Milp(model, sentences)
    labels, qualities = model._infer(features, graph, model._weights)

    def ours(meter: Meter) -> None:
        with meter:
            model._infer(features, graph, model._weights)

    def theirs(meter: Meter) -> None:
        with meter:
            optima = peer.optima()
        meter.figures["equal"] = np.isclose(peer.scores_of(labels), optima, 0, 1e-6).mean()

    fast, slow = medians(ours, theirs)
    rows = [
        cost(f"All {len(sentences)} sentences", SECONDS, fast["seconds"], slow["seconds"], 20),
        value("Sentences with the same optimum", PERCENT, slow["equal"], target=("≥", 1)),
        fact("Every answer is marked exact", set(qualities) == {"exact"}, True),
    ]
    return comparison("scipy", rows)


def _command(*arguments: Any) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "margrave", *arguments])


def _count_broken(y: Any) -> int:
    return sum(
        (entities[head][2], entities[tail][2]) != ARGUMENTS[kind]
        for entities, relations in y
        for head, tail, kind in relations
    )


def _fit_and_test(options: dict[str, Any], samples: Any, test: Any, meter: Meter) -> None:
    with meter:
        model = EntityRelationExtractor(propose_mentions=False, **options).fit(*next(samples))
    predicting = Meter()
    with predicting:
        predicted = model.predict(test[0])
    report = relation_report(test[1], predicted)
    meter.figures |= {key: report[key] for key in ("accuracy", "relation_f1")}
    meter.figures |= {"broken": _count_broken(predicted)}
    meter.figures |= {"predicting": predicting.figures["seconds"]}


def _plot(curves: dict[str, list[Any]]) -> Any:
    figure = new_figure(8, 3.4)
    titles = {"accuracy": "Entity accuracy (%)", "relation_f1": "Relation F1 (%)"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for (way, points), marker in zip(curves.items(), "os^", strict=True):
            axes.plot(SIZES, [100 * point[key] for point in points], marker=marker, label=way)
        axes.set(xscale="log", xlabel="Training sentences", ylabel=title)
        axes.set_xticks(SIZES, list(map(str, SIZES)))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    return figure

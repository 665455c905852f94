"""Entities and relations on CoNLL04, by each way of learning."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table
from margrave import EntityRelationExtractor
from margrave.datasets import load_conll04
from margrave.metrics import relation_report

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
    "Local, no rules": {"learning": "local", "learn_arguments": False},
    "Local (L+I)": {"learning": "local"},
    "Global (IBT)": {"learning": "global"},
}


@section
def relations() -> Table:
    (X, y), test = load_conll04("train"), load_conll04("test")
    curves: dict[str, list[Any]] = {way: [] for way in WAYS}
    for size in SIZES:
        draws = [np.random.default_rng(seed).permutation(len(X))[:size] for seed in range(3)]
        samples = [([X[k] for k in draw], [y[k] for k in draw]) for draw in draws]
        for way, options in WAYS.items():
            model = EntityRelationExtractor(propose_mentions=False, **options)
            curves[way] += medians(partial(_fit_and_test, model, iter(samples), test))
    results = {way: points[-1] for way, points in curves.items()}
    words = [sentence["tokens"] for sentence in test[0]], test[1]
    trial = partial(_fit_and_test, EntityRelationExtractor(), iter(samples), words)
    (results["Global, end to end"],) = medians(trial)
    rows = [
        [
            way,
            *(PERCENT.format(run[key]) for key in ("entity_f1", "relation_f1")),
            f"{run['broken']:.0f}",
            SECONDS.format(run["seconds"]),
        ]
        for way, run in results.items()
    ]
    header = "Learning", "Entity F1", "Relation F1", "Broken rules", "Fit"
    return Table(header, rows, _plot(curves))


def _count_broken(y: Any) -> int:
    return sum(
        (entities[head][2], entities[tail][2]) != ARGUMENTS[kind]
        for entities, relations in y
        for head, tail, kind in relations
    )


def _fit_and_test(model: Any, samples: Any, test: Any, meter: Meter) -> None:
    with meter:
        model.fit(*next(samples))
    predicted = model.predict(test[0])
    report = relation_report(test[1], predicted)
    meter.figures |= {key: report[key] for key in ("entity_f1", "relation_f1")}
    meter.figures |= {"broken": _count_broken(predicted)}


def _plot(curves: dict[str, list[Any]]) -> Any:
    figure = Figure((8, 3.4), layout="constrained")
    titles = {"entity_f1": "Entity F1 (%)", "relation_f1": "Relation F1 (%)"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for (way, points), marker in zip(curves.items(), "os^", strict=True):
            axes.plot(SIZES, [100 * point[key] for point in points], marker=marker, label=way)
        axes.set(xscale="log", xlabel="Training sentences", ylabel=title)
        axes.set_xticks(SIZES, list(map(str, SIZES)))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend()
    return figure

"""Graph labelling on Snakes, and multilabel classification on Scene."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table
from margrave import GraphLabeler, MultilabelClassifier, grid_edges
from margrave.datasets import load_scene, load_snakes

Data = tuple[Any, Any]


@section
def graphs_snakes() -> Table:
    def fit(train: Data, test: Data, meter: Meter) -> None:
        with meter:
            model = GraphLabeler().fit(*train)
        meter.figures |= {"accuracy": model.score(*test)}

    rows = []
    for name, load in ("Direction", _with_directions), ("Colours by direction", load_snakes):
        (run,) = medians(partial(fit, load("train"), load("test")))
        rows.append((name, PERCENT.format(run["accuracy"]), SECONDS.format(run["seconds"])))
    return Table(("Edge features", "Accuracy", "Fit"), rows)


@section
def multilabel_scene() -> Table:
    train, (X, y) = load_scene("train"), load_scene("test")

    def fit(model: Any, meter: Meter) -> None:
        with meter:
            model.fit(*train)
        is_right = model.predict(X) == y
        meter.figures |= {"loss": np.mean(~is_right), "exact": is_right.all(axis=1).mean()}

    graphs = "independent", "tree", "full"
    models = {f'`graph="{graph}"`': MultilabelClassifier(graph) for graph in graphs}
    models["A `LinearSVC(C=0.1)` for each label"] = OneVsRestClassifier(LinearSVC(C=0.1))
    MultilabelClassifier().fit(X[:9], y[:9])
    results = medians(*(partial(fit, model) for model in models.values()))
    rows = [
        (name, PERCENT.format(r["loss"]), PERCENT.format(r["exact"]), SECONDS.format(r["seconds"]))
        for name, r in zip(models, results, strict=True)
    ]
    return Table(("Model", "Hamming loss", "Exact match", "Fit"), rows)


def _with_directions(split: str) -> Data:
    (graphs, y), (_, grids) = load_snakes(split), load_snakes(split, as_graphs=False)
    return [(g[0], *grid_edges(grid.shape)) for g, grid in zip(graphs, grids, strict=True)], y

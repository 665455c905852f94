"""The dependency parser on two treebanks, and its decoder against NetworkX."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

from benchmarks.harness.measuring import Figures, Meter, medians, resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table, comparison, cost, value
from margrave import DependencyParser, SequenceTagger, decode_tree
from margrave.datasets import load_ud
from margrave.metrics import las, uas

N_TREES = 10


@section
def parser_english() -> Table:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        parser, training = process.submit(_train, "en_ewt").result()
    X, y = load_ud("en_ewt", "test", trees=True)
    predicted, from_words = parser.predict(X), parser.predict(_tagged(X))

    def parse(meter: Meter) -> None:
        sentences, _ = load_ud("en_ewt", "test", trees=True)
        with meter:
            parser.predict(sentences)

    speed = sum(map(len, X)) / medians(parse, runs=5)[0]["seconds"]
    rows = [
        value("UAS", PERCENT, uas(y, predicted), target=("≥", 0.865)),
        value("LAS", PERCENT, las(y, predicted), target=("≥", 0.835)),
        value("UAS from words, through `SequenceTagger`", PERCENT, uas(y, from_words)),
        value("LAS from words, through `SequenceTagger`", PERCENT, las(y, from_words)),
        value("Training time", SECONDS, training["seconds"], target=("<", 60)),
        value("Training memory", MEGABYTES, training["megabytes"], target=("≤", 1000)),
        value("Tokens parsed a second", "{:,.0f}", speed, target=("≥", 100_000)),
    ]
    return Table(("Measure", "Margrave", "Target", "Met"), [(*r[:2], *r[-2:]) for r in rows])


@section
def parser_latin() -> Table:
    X, y = load_ud("la_perseus", "test", trees=True)
    rows = []
    for projective in "auto", True:
        parser, training = _train("la_perseus", projective=projective)
        decoder = "Eisner" if parser.projective_ else "Chu-Liu-Edmonds"
        scores = (PERCENT.format(score(y, parser.predict(X))) for score in (uas, las))
        rows.append([f"`{projective!r}`", decoder, *scores, SECONDS.format(training["seconds"])])
    return Table(("`projective`", "Decoder", "UAS", "LAS", "Training time"), rows)


@section
def parser_decoder() -> Table:
    rows = []
    for n_words in 10, 25, 50:
        scores = np.random.default_rng(0).normal(size=(N_TREES, n_words + 1, n_words + 1))
        trials = partial(_decode, scores), partial(_decode_by_networkx, scores)
        if trials[0](Meter()) != trials[1](Meter()):
            raise AssertionError("the decoders disagree")
        ours, theirs = (1000 * run["seconds"] / N_TREES for run in medians(*trials))
        rows.append(cost(f"A tree of {n_words} words", "{:.3g} ms", ours, theirs, 100))
    return comparison("networkx", rows)


def _train(treebank: str, **options: Any) -> tuple[DependencyParser, Figures]:
    X, y = load_ud(treebank, "train", trees=True)
    DependencyParser(**options).fit(X[:20], y[:20])  # loads the compiled code
    meter = Meter()
    with meter:
        parser = DependencyParser(**options).fit(X, y)
    return parser, meter.figures | {"megabytes": resident("VmHWM")}


def _tagged(X: list[list[Any]]) -> list[list[Any]]:
    words = [[token[0] for token in tokens] for tokens in X]
    tags = SequenceTagger().fit(*load_ud("en_ewt", "train")).predict(words)
    return [
        [(word, tag, "_", "_") for word, tag in zip(*sentence, strict=True)]
        for sentence in zip(words, tags, strict=True)
    ]


def _decode(scores: Any, meter: Meter) -> list[list[int]]:
    with meter:
        trees = [decode_tree(matrix, single_root=False) for matrix in scores]
    return [heads.tolist() for heads in trees]


def _decode_by_networkx(scores: Any, meter: Meter) -> list[list[int]]:
    words = range(1, scores.shape[1])
    arcs = [(head, word) for word in words for head in (0, *words) if head != word]
    graphs = [nx.DiGraph([(*arc, {"weight": float(s[arc])}) for arc in arcs]) for s in scores]
    with meter:
        trees = [nx.maximum_spanning_arborescence(graph) for graph in graphs]
    return [[next(tree.predecessors(word)) for word in words] for tree in trees]

"""The dependency parser on two treebanks."""

from functools import partial
from typing import Any

from benchmarks.harness.measuring import Meter, fit_once, in_fresh_process, medians, resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table
from margrave import DependencyParser, SequenceTagger
from margrave.datasets import load_ud
from margrave.metrics import las, uas


@section
def parser() -> Table:
    rows, models = [], {}
    for name, treebank, projective in [
        ("English", "en_ewt", "auto"),
        ("Latin", "la_perseus", "auto"),
        ("Latin, `projective=True`", "la_perseus", True),
    ]:
        X, y = load_ud(treebank, "test", trees=True)
        DependencyParser(projective=projective).fit(X[:20], y[:20])  # the child need not compile
        models[name], *costs = in_fresh_process(_train, treebank, projective)
        (run,) = medians(partial(_parse, models[name], treebank), runs=5)
        speed = f"{sum(map(len, X)) / run['seconds']:,.0f}"
        rows.append([name, *_scores(y, models[name].predict(X)), *costs, speed])
    X, y = load_ud("en_ewt", "test", trees=True)
    from_words = _scores(y, models["English"].predict(_tagged(X)))
    rows.insert(1, ["English, from words", *from_words, "", "", ""])
    return Table(("Treebank", "UAS", "LAS", "Fit", "Peak memory", "Tokens a second"), rows)


def _train(treebank: str, projective: Any) -> tuple[DependencyParser, str, str]:
    model = DependencyParser(projective=projective)
    seconds = fit_once(model, *load_ud(treebank, "train", trees=True))
    return model, SECONDS.format(seconds), MEGABYTES.format(resident("VmHWM"))


def _parse(model: DependencyParser, treebank: str, meter: Meter) -> None:
    X, _ = load_ud(treebank, "test", trees=True)
    with meter:
        model.predict(X)


def _scores(y: Any, predicted: Any) -> list[str]:
    return [PERCENT.format(score(y, predicted)) for score in (uas, las)]


def _tagged(X: list[list[Any]]) -> list[list[Any]]:
    words = [[token[0] for token in tokens] for tokens in X]
    tags = SequenceTagger().fit(*load_ud("en_ewt", "train")).predict(words)
    return [
        [(word, tag, "_", "_") for word, tag in zip(*sentence, strict=True)]
        for sentence in zip(words, tags, strict=True)
    ]

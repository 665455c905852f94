"""Entities in raw text."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from margrave.cli.options import Reading, given, option
from margrave.cli.output import percent, score_grid, sizes, totals_grid
from margrave.cli.tasks.base import Examples, Judged, Report, Tally, Task
from margrave.cli.tasks.entity_files import EntityFile, read_entities
from margrave.cli.tasks.feature_options import FeatureOptions
from margrave.formats.spans.brat import is_brat
from margrave.formats.spans.texts import Entity


@dataclass(frozen=True)
class Options(FeatureOptions):
    """Train a recogniser of entities in raw text.

    It reads the exports of Prodigy, doccano and Label Studio, brat's .ann files or a folder of
    them, and every file of tokens and tags that `train tagger` reads.
    """

    min_count: int | None = option("N", "Drop features seen fewer times than this.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    first = _examples(read_entities(reading, path, None, None, labelled=True))
    return [first] if dev is None else [first, read_like(reading, first.layout, dev)]


def read_like(reading: Reading, layout: dict[str, Any], path: str) -> Examples:
    return _examples(read_entities(reading, path, layout, None, labelled=True))._replace(
        layout=layout
    )


def _examples(file: EntityFile) -> Examples:
    labels = [span.label for own in file.y or () for span in own if span.label is not None]
    summary = sizes({"text": len(file.X), "span": len(labels), "label": len(set(labels))})
    return file.describe(Examples(file.X, file.y, file.layout, summary, file.weights))


def read_later(model: Any, reading: Reading, path: str, *, labelled: bool) -> EntityFile:
    return read_entities(
        reading, path, getattr(model, "file_layout_", {}), model, labelled=labelled
    )


def predict(model: Any, reading: Reading, path: str) -> str:
    file = read_later(model, reading, path, labelled=False)
    return file.with_predictions(model.predict(file.X), False)


def predict_confidence(model: Any, reading: Reading, path: str) -> str:
    file = read_later(model, reading, path, labelled=False)
    return file.with_predictions(model.predict_confidence(file.X), True)


def predict_html(model: Any, reading: Reading, path: str) -> str:
    from margrave.cli.pages import marked_text

    X, labels = read_later(model, reading, path, labelled=False).X, model.classes_.tolist()
    pairs = zip(X, model.predict_confidence(X), strict=True)
    return "".join(marked_text(text, spans, labels) for text, spans in pairs if text)


def judge(model: Any, reading: Reading, path: str) -> Judged:
    from margrave._models.base import Data
    from margrave.metrics.spans import span_mistakes, tally_spans

    file = read_later(model, reading, path, labelled=True)
    true: list[list[Entity]] = model.respelled(Data(file.X, file.y), f"the labels of {path}")[1]
    predicted = model.predict(file.X)
    tally = tally_spans(true, predicted) + Counter(texts=len(true))
    return Judged(
        tally, file.describe(Examples(file.X, true, {}, "")), lambda: span_mistakes(true, predicted)
    )


def report(model: Any, tally: Tally, name: str) -> Report:
    from margrave.metrics.counts import fact_scores

    scores = fact_scores(tally)
    totals = totals_grid({"Texts": tally["texts"], "F1 %": percent(scores["f1"])})
    named = [*scores["types"].items(), ("(all)", scores)]
    return scores | {"n_texts": tally["texts"]}, [totals, score_grid("Entities", named)]


def unlabelled(model: Any, reading: Reading, path: str) -> Examples:
    file = read_later(model, reading, path, labelled=False)
    return file.describe(Examples(file.X, None, {}, ""))


def describe(model: Any) -> dict[str, Any]:
    return {"n_features": model.n_features_, "pretrained": model.pretrained_}


TASK = Task(
    "entities",
    "EntityRecognizer",
    Options,
    read_training,
    predict,
    lambda *given: judge(*given).tally,
    report,
    describe,
    parameters=lambda options: given(options) | options.parameters(),
    sources=Options.files,
    predict_confidence=predict_confidence,
    predict_html=predict_html,
    judge=judge,
    unlabelled=unlabelled,
    weights_of=lambda model, n, label: model.strongest_weights(n, label),
    is_whole=is_brat,
    score_name="F1",
    findings="in_texts",
    reads_many=True,
    read_like=read_like,
)

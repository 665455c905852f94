"""The multiclass classifier, on tables and LIBSVM files."""

import warnings
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import Grid, percent, score_grid
from margrave.cli.tasks.base import Examples
from margrave.cli.tasks.rows import RowTask, label_scores, predict_rows, summarise
from margrave.formats.tabular.rows import (
    RowFile,
    RowLayout,
    layout_of,
    read_rows,
    read_training_rows,
)
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.values import as_labels, label_text
from margrave.formats.text import display_name
from margrave.formats.wording import count_of


@dataclass(frozen=True)
class ClassifierTask(RowTask):
    """Train a classifier on a table (CSV, TSV or spaces) or a LIBSVM file.

    A table has one example a row, with its label in the last column. Columns of text become
    0/1 features.
    """

    name = "classifier"
    estimator = "Classifier"

    class_weight: Annotated[
        str | None, option(metavar="NAME", help="balanced makes rare classes count for more.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        return {} if self.class_weight is None else {"class_weight": self.class_weight}

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        training = read_training_rows(
            path,
            reading.label,
            reading.inputs,
            reading.format,
            reading.encoding,
            header=self.header,
            categorical=parse_columns(self.categorical) or (),
            scale=self.scale,
        )
        y = as_labels(training.labels())
        examples = [_examples(training, y)]
        if dev is not None:
            held_out = read_rows(dev, training.layout, None, None, reading.format, reading.encoding)
            # Its labels must have the training labels' type; an unseen one is wrong as any type.
            known: dict[str, Any] = {str(label): label for label in set(y)}
            unseen = min(y) - 1 if isinstance(y[0], int) else ""
            labels = [known.get(label_text(cell), unseen) for cell in held_out.labels()]
            examples.append(_examples(held_out, labels))
        return examples

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        file = _read(path, layout_of(model), reading)
        return file.with_predictions(_predict(model, file))

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        return score_classes(model, _read(path, layout_of(model), reading), path)

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        return class_grids(scores)

    def describe(self, model: Any) -> dict[str, Any]:
        facts = {"n_features": model.n_features_in_}
        if hasattr(model, "file_layout_") and isinstance(layout := layout_of(model), Schema):
            return facts | {"file_layout": layout.summary()}
        return facts

    def inputs_of(self, model: Any) -> RowLayout:
        return layout_of(model)


def score_classes(model: Any, file: RowFile, path: str) -> dict[str, Any]:
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

    truth = list(map(label_text, file.labels()))
    predicted = list(map(label_text, _predict(model, file)))
    if set(truth).isdisjoint(label_text(str(label)) for label in model.classes_):
        warnings.warn(f"the model knows none of the labels in {display_name(path)}", stacklevel=2)
    labels = list(map(str, sorted(as_labels(list({*truth, *predicted})))))
    figures = precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    return {
        "accuracy": accuracy_score(truth, predicted),
        "macro_f1": figures[2].mean(),
        "n_rows": len(truth),
        "classes": label_scores(labels, figures),
    }


def class_grids(scores: dict[str, Any]) -> list[Grid]:
    totals = [scores["n_rows"], percent(scores["accuracy"]), percent(scores["macro_f1"])]
    return [
        Grid(["Rows", "Accuracy %", "Macro F1 %"], [totals]),
        score_grid("Class", scores["classes"].items()),
    ]


def _read(path: str, layout: RowLayout, reading: Reading) -> RowFile:
    return read_rows(path, layout, reading.label, reading.inputs, reading.format, reading.encoding)


def _predict(model: Any, file: RowFile) -> list[str]:
    return list(map(str, predict_rows(model, file.X)))


def _examples(file: RowFile, y: list[Any]) -> Examples:
    summary = summarise(file.X, count_of(len(set(y)), "class"), file.layout)
    return Examples(file.X, y, asdict(file.layout), summary)

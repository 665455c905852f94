"""The multiclass classifier, on tables and LIBSVM files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import percent, score_grid, totals_grid
from margrave.cli.tasks.base import Examples, Judged, Report, Tally, Task
from margrave.cli.tasks.rows import TableOptions, examples_of, predict_rows, strongest_columns
from margrave.formats.tabular.rows import RowFile, layout_of, read_rows, read_training_rows
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.values import as_labels, label_text, labels_like
from margrave.formats.text import display_name

Reader = Callable[[Any, Reading, str], RowFile]


@dataclass(frozen=True)
class Options(TableOptions):
    """Train a classifier on a table (CSV, TSV or spaces) or a LIBSVM file.

    A table has one example a row, with its label in the last column. Columns of text become
    0/1 features.
    """

    class_weight: str | None = option("NAME", "balanced makes rare classes count for more.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    training = read_training_rows(
        path,
        reading.label,
        reading.inputs,
        reading.format,
        reading.encoding,
        header=options.header,
        categorical=parse_columns(options.categorical) or (),
        decimal=options.decimal,
    )
    y: list[Any] = as_labels(training.labels())
    files = [(training, y)]
    if dev is not None:
        held_out = read_rows(dev, training.layout, None, None, reading.format, reading.encoding)
        files.append((held_out, labels_like(held_out.labels(), set(y), display_name(dev))))
    return [examples_of(file, labels, {"class": len(set(y))}) for file, labels in files]


def _read(model: Any, reading: Reading, path: str) -> RowFile:
    layout = layout_of(model)
    return read_rows(path, layout, reading.label, reading.inputs, reading.format, reading.encoding)


def predict(model: Any, reading: Reading, path: str, read: Reader = _read) -> str:
    file = read(model, reading, path)
    return file.with_predictions(list(map(str, predict_rows(model, file.X))))


def judge(model: Any, reading: Reading, path: str, read: Reader = _read) -> Judged:
    from margrave.metrics.classes import tally_classes

    file = read(model, reading, path)
    labels = labels_like(file.labels(), model.classes_.tolist(), display_name(path))
    truth = [label_text(str(label)) for label in labels]
    predicted = [label_text(str(label)) for label in predict_rows(model, file.X)]

    def mistakes() -> list[Any]:
        from margrave.metrics.spans import plain_mistakes

        return plain_mistakes([[label] for label in truth], [[label] for label in predicted])

    return Judged(tally_classes(truth, predicted), Examples(file.X, truth, {}, ""), mistakes)


def tally(model: Any, reading: Reading, path: str, read: Reader = _read) -> Tally:
    return judge(model, reading, path, read).tally


def unlabelled(model: Any, reading: Reading, path: str) -> Examples:
    file = _read(model, reading, path)
    predict_rows(model, file.X[:1])  # which tells the model that its reader matched the columns
    return Examples(file.X, None, {}, "")


def report(model: Any, tally: Tally, name: str) -> Report:
    from margrave.metrics.classes import class_scores

    scores = class_scores(tally)
    shares = {"Accuracy %": percent(scores["accuracy"]), "Macro F1 %": percent(scores["macro_f1"])}
    totals = totals_grid({"Rows": scores["n_rows"]} | shares)
    return scores, [totals, score_grid("Class", scores["classes"].items())]


def describe(model: Any) -> dict[str, Any]:
    facts = {"n_features": model.n_features_in_}
    if hasattr(model, "file_layout_") and isinstance(layout := layout_of(model), Schema):
        facts["file_layout"] = layout.summary()
    return facts


TASK = Task(
    "classifier",
    "Classifier",
    Options,
    read_training,
    predict,
    tally,
    report,
    describe,
    strongest=partial(strongest_columns, layout_of),
    judge=judge,
    unlabelled=unlabelled,
)

"""The multilabel classifier, on LIBSVM files, tables and ARFF."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from margrave._core.warnings import warn
from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import percent, score_grid, totals_grid
from margrave.cli.tasks.base import Examples, Report, Tally, Task
from margrave.cli.tasks.rows import TableOptions, examples_of, predict_rows, strongest_columns
from margrave.formats.detection import is_named
from margrave.formats.tabular.label_sets import LabelSets
from margrave.formats.tabular.multilabel import (
    Choices,
    SetFile,
    SetLayout,
    read_sets,
    read_training_sets,
)
from margrave.formats.tabular.schema import Schema
from margrave.formats.text import display_name
from margrave.formats.wording import count_of

_HEADINGS = {
    "hamming_loss": "Hamming loss %",
    "exact_match": "Exact match %",
    "f1": "F1 %",
    "macro_f1": "Macro F1 %",
}


@dataclass(frozen=True)
class Options(TableOptions):
    """Train a multilabel classifier on a LIBSVM file, a table or an ARFF file.

    A table has a 0/1 column for each label, or one column of lists such as sea;sky.
    """

    graph: str | None = option("NAME", "Which labels interact: independent, tree or full.")
    labels: str | None = option(
        "LIST", "The 0/1 label columns, such as sea,sky or 0-5; or FILE.xml."
    )
    n_labels: int | None = option("N", "The labels are the last N columns.")
    label_separator: str | None = option("TEXT", "What separates the labels listed in one cell.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    if options.labels is not None and options.n_labels is not None:
        raise ValueError("give --labels or --n-labels, but not both")
    choices = Choices(
        _xml_file(options) or parse_columns(options.labels) or options.n_labels,
        reading.label,
        reading.inputs,
        options.label_separator,
        options.header,
        parse_columns(options.categorical),
        options.decimal,
    )
    training = read_training_sets(path, choices, reading.format, reading.encoding)
    layout, y = training.layout, training.labels()
    files = [(training, y)]
    if dev is not None:
        held_out = read_sets(dev, layout, y.columns, Choices(), reading.format, reading.encoding)
        found = held_out.labels().spelled_like(y.columns, display_name(dev))
        files.append((held_out, found.select(y.columns)))
    return [examples_of(file, y, {"label": len(y.columns)}) for file, y in files]


def predict(model: Any, reading: Reading, path: str) -> str:
    file = _read(model, reading, path)
    return file.with_predictions(_predict(model, file))


def tally(model: Any, reading: Reading, path: str) -> Tally:
    from margrave.metrics.classes import tally_label_sets

    file = _read(model, reading, path)
    known = list(map(str, model.classes_))
    found = file.labels().spelled_like(known, display_name(path))
    names = list(dict.fromkeys([*known, *map(str, found.columns)]))
    truth, predicted = (sets.select(names).flags for sets in (found, _predict(model, file)))
    return tally_label_sets(truth, predicted, names)


def report(model: Any, tally: Tally, name: str) -> Report:
    from margrave.metrics.classes import label_set_scores

    known = list(map(str, model.classes_))
    if unseen := sorted({key[1] for key in tally if type(key) is tuple} - set(known)):
        warn(
            f"{name} has {count_of(len(unseen), 'label')} that the model cannot give, such as "
            f"{unseen[0]!r}; each use counts as an error"
        )
    scores = label_set_scores(tally, known + unseen)
    shares = {heading: percent(scores[key]) for key, heading in _HEADINGS.items()}
    totals = totals_grid({"Rows": scores["n_rows"]} | shares)
    return scores, [totals, score_grid("Label", scores["labels"].items())]


def describe(model: Any) -> dict[str, Any]:
    facts = {"n_features": model.n_features_in_, "n_edges": len(model.edges_)}
    if len(model.edges_) < len(model.classes_):
        facts["edges"] = model.classes_[model.edges_]
    if hasattr(model, "file_layout_"):
        layout = SetLayout.of(model)
        if isinstance(layout.inputs, Schema):
            facts["file_layout"] = summary = layout.inputs.summary()
            if layout.label_columns:
                del summary["label_column"]
                summary["label_columns"] = layout.label_columns
        else:
            facts["file_layout"] = asdict(layout.inputs)
    return facts


def _xml_file(options: Options) -> str | None:
    return options.labels if is_named(options.labels or "", ".xml") else None


def _read(model: Any, reading: Reading, path: str) -> SetFile:
    choices, names = Choices(None, reading.label, reading.inputs), model.classes_.tolist()
    return read_sets(path, SetLayout.of(model), names, choices, reading.format, reading.encoding)


def _predict(model: Any, file: SetFile) -> LabelSets:
    return LabelSets(predict_rows(model, file.X), model.classes_.tolist())


TASK = Task(
    "multilabel",
    "MultilabelClassifier",
    Options,
    read_training,
    predict,
    tally,
    report,
    describe,
    strongest=partial(strongest_columns, lambda model: SetLayout.of(model).inputs),
    sources=lambda options: [_xml_file(options)],
)

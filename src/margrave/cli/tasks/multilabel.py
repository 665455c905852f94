"""The multilabel classifier, on LIBSVM files, tables and ARFF."""

import warnings
from dataclasses import asdict, dataclass
from typing import Annotated, Any

from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import Grid, percent, score_grid
from margrave.cli.tasks.base import Examples
from margrave.cli.tasks.rows import RowTask, label_scores, predict_rows, summarise
from margrave.formats.detection import is_named
from margrave.formats.tabular.label_sets import LabelSets
from margrave.formats.tabular.multilabel import (
    Choices,
    SetFile,
    SetLayout,
    read_sets,
    read_training_sets,
)
from margrave.formats.tabular.rows import RowLayout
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
class MultilabelTask(RowTask):
    """Train a multilabel classifier on a LIBSVM file, a table or an ARFF file.

    A table has a 0/1 column for each label, or one column of lists such as sea;sky.
    """

    name = "multilabel"
    estimator = "MultilabelClassifier"

    graph: Annotated[
        str | None, option(metavar="NAME", help="Which labels interact: independent, tree or full.")
    ] = None
    labels: Annotated[
        str | None,
        option(metavar="LIST", help="The 0/1 label columns, such as sea,sky or 0-5; or FILE.xml."),
    ] = None
    n_labels: Annotated[
        int | None, option(metavar="N", help="The labels are the last N columns.")
    ] = None
    label_separator: Annotated[
        str | None, option(metavar="TEXT", help="What separates the labels listed in one cell.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        return {} if self.graph is None else {"graph": self.graph}

    def sources(self) -> list[str | None]:
        return [self._xml]

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        if self.labels is not None and self.n_labels is not None:
            raise ValueError("give --labels or --n-labels, but not both")
        choices = Choices(
            self._xml or parse_columns(self.labels) or self.n_labels,
            reading.label,
            reading.inputs,
            self.label_separator,
            self.header,
            parse_columns(self.categorical),
            self.scale,
        )
        training = read_training_sets(path, choices, reading.format, reading.encoding)
        y = training.labels()
        examples = [_examples(training, y)]
        if dev is not None:
            file = read_sets(
                dev, training.layout, y.columns, Choices(), reading.format, reading.encoding
            )
            examples.append(_examples(file, file.labels().select(y.columns)))
        return examples

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        file = _read(model, path, reading)
        return file.with_predictions(_predict(model, file))

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        file = _read(model, path, reading)
        found, known = file.labels(), list(map(str, model.classes_))
        unseen = sorted(set(map(str, found.columns)) - set(known))
        if unseen:
            warnings.warn(
                f"{display_name(path)} has {count_of(len(unseen), 'label')} that the model cannot "
                f"give, such as {unseen[0]!r}; each use counts as an error",
                stacklevel=2,
            )
        names = known + unseen
        return _scores(found.select(names).flags, _predict(model, file).select(names).flags, names)

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        totals = [scores["n_rows"], *(percent(scores[key]) for key in _HEADINGS)]
        return [
            Grid(["Rows", *_HEADINGS.values()], [totals]),
            score_grid("Label", scores["labels"].items()),
        ]

    def describe(self, model: Any) -> dict[str, Any]:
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

    def inputs_of(self, model: Any) -> RowLayout:
        return SetLayout.of(model).inputs

    @property
    def _xml(self) -> str | None:
        is_xml = is_named(self.labels or "", ".xml")
        return self.labels if is_xml else None


def _read(model: Any, path: str, reading: Reading) -> SetFile:
    choices, names = Choices(None, reading.label, reading.inputs), model.classes_.tolist()
    return read_sets(path, SetLayout.of(model), names, choices, reading.format, reading.encoding)


def _predict(model: Any, file: SetFile) -> LabelSets:
    return LabelSets(predict_rows(model, file.X), model.classes_.tolist())


def _examples(file: SetFile, y: LabelSets) -> Examples:
    summary = summarise(file.X, count_of(len(y.columns), "label"), file.layout.inputs)
    return Examples(file.X, y, asdict(file.layout), summary)


def _scores(truth: Any, predicted: Any, names: list[str]) -> dict[str, Any]:
    from sklearn.metrics import f1_score, precision_recall_fscore_support

    # scikit-learn takes a single column for two classes, of which 1 is then the label.
    labels = [1] if len(names) == 1 else None
    figures = precision_recall_fscore_support(truth, predicted, labels=labels, zero_division=0)
    is_right = truth == predicted
    return {
        "accuracy": is_right.mean(),
        "hamming_loss": (~is_right).mean(),
        "exact_match": is_right.all(axis=1).mean(),
        "f1": f1_score(truth.ravel(), predicted.ravel(), zero_division=0),
        "macro_f1": figures[2].mean(),
        "n_rows": len(truth),
        "labels": label_scores(names, figures),
    }

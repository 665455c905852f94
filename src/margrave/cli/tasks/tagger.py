"""The sequence tagger, on column files and CoNLL-U."""

import re
import warnings
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Annotated, Any

import margrave as mg
from margrave.cli.options import Reading, option
from margrave.cli.output import Grid, percent, score_grid
from margrave.cli.tasks.base import Examples, Task
from margrave.formats.layout import Layout, locate_chosen, locate_inputs, read_table
from margrave.formats.table import Table
from margrave.formats.text import display_name, read_text
from margrave.formats.wording import count_of


class SequenceTask(Task):
    """A model that labels each token of a column file."""

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        tables = [read_table(path, reading.format, reading.encoding)]
        layout = Layout.of(tables[0], reading.label, reading.inputs, reading.encoding)
        if dev is not None:
            tables.append(read_table(dev, reading.format, reading.encoding, layout))
        return [_examples(table, layout) for table in tables]

    def inputs(self, model: Any, path: str, reading: Reading) -> list[Any]:
        """Return a file's sequences as the model takes them. The file may have labels or not."""
        table = read_table(path, reading.format, reading.encoding, _saved_layout(model))
        table.require_tokens()
        return table.tokens(_locate(model, table, reading, labelled=False)[1])

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        table = read_table(path, reading.format, reading.encoding, _saved_layout(model))
        if not table.token_lines:
            return table.with_predictions([], None)
        label, inputs = _locate(model, table, reading, labelled=False)
        if any(re.search("[\t\r\n]", str(name)) for name in model.classes_):
            raise ValueError(
                "the model has a label with a tab or a line end, which no file can hold"
            )
        _warn_if_labels_are_inputs(model, table, inputs)
        # One value throughout is a placeholder for the labels.
        if label is not None and len(set(table.columns[label])) > 1:
            _warn_if_labels_are_unknown(model, table, label)
        predicted = self.tag(model, table.tokens(inputs))
        return table.with_predictions(list(map(str, chain.from_iterable(predicted))), label)

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        from margrave.metrics import tagging_report

        table = read_table(path, reading.format, reading.encoding, _saved_layout(model))
        table.require_tokens()
        label, inputs = _locate(model, table, reading, labelled=True)
        assert label is not None
        truth = table.labels(label)
        _warn_if_labels_are_unknown(model, table, label)
        # A model trained in Python may have integer labels, which a file spells as text.
        predicted = [list(map(str, labels)) for labels in self.tag(model, table.tokens(inputs))]
        sizes = {"n_sequences": len(truth), "n_tokens": len(table.token_lines)}
        return tagging_report(truth, predicted) | sizes

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        totals = [scores["n_sequences"], scores["n_tokens"], percent(scores["accuracy"])]
        grids = [Grid(["Sequences", "Tokens", "Accuracy %"], [totals])]
        if "f1" in scores:
            named = [*scores["types"].items(), ("(all)", scores), ("(strict)", scores["strict"])]
            grids.append(score_grid("Spans", named))
        return grids

    def tag(self, model: Any, X: list[list[Any]]) -> Any:
        """Return the labels of sequences that were read as text."""
        return model.predict(X)


@dataclass(frozen=True)
class Tagger(SequenceTask):
    """Train a sequence tagger on a column file or CoNLL-U.

    A column file has one token a line, its label in the last column, and a blank line between
    sequences. On CoNLL-U the tagger learns UPOS from FORM.
    """

    name = "tagger"
    estimator = "SequenceTagger"
    reads_many = True

    template: Annotated[
        str | None, option(metavar="FILE", help="CRF++ templates, in place of the word features.")
    ] = None
    min_count: Annotated[
        int | None, option(metavar="N", help="Drop features seen fewer times than this.")
    ] = None
    hash_bits: Annotated[
        int | None, option(metavar="N", help="Hash the features into 2^N slots.")
    ] = None
    tag_scheme: Annotated[
        str | None,
        option(metavar="NAME", help="IOB1, IOB2, BIOES, BILOU or none, if not the one detected."),
    ] = None

    def parameters(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.tag_scheme is not None:
            special = {"none": None, "auto": "auto"}
            given["tag_scheme"] = special.get(self.tag_scheme.lower(), self.tag_scheme.upper())
        if self.template is not None:
            text = read_text(given.pop("template"))
            try:
                given["features"] = mg.Templates(text)
            except ValueError as error:
                raise ValueError(f"{display_name(self.template)}: {error}") from None
        return given

    def sources(self) -> list[str | None]:
        return [self.template]

    def describe(self, model: Any) -> dict[str, Any]:
        return {"n_features": model.n_features_, "tag_scheme": model.tag_scheme_}


def _examples(table: Table, layout: Layout) -> Examples:
    table.require_tokens()
    label, inputs = layout.locate(table, labelled=True)
    assert label is not None
    y = table.labels(label)
    sizes = {
        "sequence": len(y),
        "token": len(table.token_lines),
        "label": len(set(table.columns[label])),
    }
    summary = ", ".join(count_of(size, noun) for noun, size in sizes.items())
    return Examples(table.tokens(inputs), y, asdict(layout), summary)


def _saved_layout(model: Any) -> Layout | None:
    saved = getattr(model, "file_layout_", None)
    return None if saved is None else Layout.from_dict(saved)


def _locate(
    model: Any, table: Table, reading: Reading, *, labelled: bool
) -> tuple[int | None, list[int]]:
    """Return the label's column and the inputs': the user's choice, else the model's."""
    layout = _saved_layout(model)
    n_inputs = model.n_columns_ if layout is None else len(layout.columns)
    if n_inputs is None:
        raise ValueError(
            "this model was trained on features built in Python, so it cannot read a file; "
            "use margrave.load and its predict method"
        )
    if reading.label is not None or reading.inputs is not None:
        label, inputs = locate_chosen(
            table, layout, reading.label, reading.inputs, labelled=labelled
        )
    elif layout is not None:
        label, inputs = layout.locate(table, labelled=labelled)
    else:
        label, inputs = locate_inputs(table, n_inputs, labelled=labelled)
    if len(inputs) != n_inputs:
        raise ValueError(
            f"the model reads {n_inputs} of a file's columns, not {len(inputs)}; "
            "name them with --columns"
        )
    return label, inputs


def _warn_if_labels_are_unknown(model: Any, table: Table, label: int) -> None:
    """Catch a file that has the expected width but other things in its columns."""
    if set(table.columns[label]).isdisjoint(map(str, model.classes_)):
        warnings.warn(
            f"the model knows none of the labels in column {label} of {table.name}; "
            "if the file is laid out otherwise, pass --columns and --label-column",
            stacklevel=2,
        )


def _warn_if_labels_are_inputs(model: Any, table: Table, inputs: list[int]) -> None:
    """Catch a file that has lost an input column rather than its label column."""
    layout = _saved_layout(model)
    if len(inputs) < 2 or (layout and layout.matches(table)):
        return
    last = table.width - 1
    if last in inputs and set(table.columns[last]) <= set(map(str, model.classes_)):
        warnings.warn(
            f"column {last} of {table.name} looks like labels, but was read as an input: "
            f"the model needs {len(inputs)} input columns",
            stacklevel=2,
        )

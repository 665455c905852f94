"""Read a file of sequences, whatever its format: to train on it, or as a model takes it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from margrave._core.doubts import doubt
from margrave._core.spelling import match, none_known
from margrave._core.warnings import warn
from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.tasks.base import Examples, roles_of
from margrave.formats.layout import FileLayout, choose_labels, locate_chosen, locate_inputs
from margrave.formats.pieces import held, is_first
from margrave.formats.text import decode_file, display_name, read_text
from margrave.formats.tokens import agreement, roles
from margrave.formats.tokens.attribute_file import AttributeFile
from margrave.formats.tokens.crfsuite import first_fields, parse_crfsuite
from margrave.formats.tokens.label_cells import LabelCells
from margrave.formats.tokens.measurements import find_measurements, read_numbers, require_numbers
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, as_tokens, restore
from margrave.formats.tokens.parsing import parse_table, token_format
from margrave.formats.tokens.svmhmm import parse_svmhmm

_PARSERS: dict[str, Callable[[str, str], AttributeFile]] = {
    "crfsuite": parse_crfsuite,
    "svmhmm": parse_svmhmm,
}
_SAMPLED_SEQUENCES = 200


@dataclass(frozen=True)
class AttributeLayout:
    """How a training file of attributes was read. Its fields are plain JSON."""

    format: str
    encoding: str | None = None


@dataclass(frozen=True)
class ColumnKinds:
    """The options of a task that tells measurements from symbols."""

    categorical: str | None = option("LIST", "Columns of numbers to read as symbols.")
    numeric: str | None = option("LIST", "Columns of whole numbers to read as measurements.")

    @property
    def are_all_numeric(self) -> bool:
        return False


class TokenFile(NamedTuple):
    """A file's sequences, with the means to get its labels and to write it back."""

    X: list[Any]  # the sequences; a measurement is a float, and NaN if it is missing
    labels: Callable[[], list[list[Any]]]  # raises if there are none; None is an unknown one
    with_predictions: Callable[[Sequence[str], Sequence[str] | None], str]  # and confidences
    describe: Callable[[Examples], Examples]  # adds the format, the columns' roles and the lines
    weights: list[float] | None = None


def read_training(
    reading: Reading,
    path: str,
    dev: str | None,
    *,
    takes_attributes: bool,
    kinds: ColumnKinds | None = None,
    words_alone: bool = False,
) -> tuple[list[TokenFile], dict[str, Any]]:
    """Return the training file and any development file, and the layout that they share.

    Without `kinds`, every column holds symbols. With `words_alone`, the tags beside words are no
    inputs unless the user names them.
    """
    name, (text, encoding) = display_name(path), decode_file(path, reading.encoding)
    has_columns = not takes_attributes or reading.names_columns
    unlikely = ["crfsuite"] if has_columns else []
    hints = Hints(sequence_column=reading.group)
    format = token_format(text, path, reading.format, hints, unlikely)
    layout: FileLayout | AttributeLayout
    if format in _PARSERS:
        _refuse_columns(name, format, reading)
        if not takes_attributes:
            raise ValueError(
                f"{name} lists attributes ({format}), but templates and HMMs need columns"
            )
        layout = AttributeLayout(format, encoding)
        file = _of_attributes(_PARSERS[format](text, name), format)
    else:
        try:
            table = parse_table(text, path, format, hints)
        except ValueError as error:
            if takes_attributes and format == "columns" != reading.format and "\t" in text:
                raise ValueError(f"{error}. For CRFsuite's files, pass --format crfsuite") from None
            raise
        label, inputs = table.choose(reading.label, reading.inputs)
        if kinds is None and reading.inputs is None and format == "columns":
            inputs = [k for k in range(table.width) if k != label]  # templates choose among them
        table = choose_labels(table, reading.label, reading.label_names)
        layout = FileLayout.of(table, label, inputs, encoding)
        layout = _with_kinds(layout, table, kinds)
        if words_alone and reading.inputs is None and not layout.measurements:
            layout = replace(layout, columns=layout.columns[:1], tags={})
        file = _of_table(table, layout.label_column, layout.columns, layout)
    files, saved = [file], asdict(layout)
    if dev is not None:
        known = list(set(chain.from_iterable(file.labels())) - {None})
        files.append(_with_labels(read_like(saved, reading, dev), known, dev))
    return files, saved


def read_like(saved: dict[str, Any], reading: Reading, path: str) -> TokenFile:
    """Read a further labelled file as the training file with this layout was read."""
    layout, name = _restore(saved), display_name(path)
    text = read_text(path, reading.encoding, fallback=layout.encoding)
    hints = _hints(layout, reading)
    format = token_format(text, path, reading.format, hints, unlikely=["crfsuite"])
    if format in _PARSERS and format != layout.format:
        raise ValueError(f"{name} is not like the training file: its format is {format}")
    if isinstance(layout, AttributeLayout):
        return _of_attributes(_PARSERS[layout.format](text, name), layout.format)
    table = parse_table(text, path, format, hints)
    table.require_tokens()
    table = replace(table, cells=_usual_cells(table, layout))
    return _of_table(table, *layout.locate(table, labelled=True), layout)


def read_later(model: Any, reading: Reading, path: str, *, labelled: bool) -> TokenFile:
    """Read a file for a fitted model. Unless it is `labelled`, it may lack labels or be empty."""
    saved = getattr(model, "file_layout_", None)
    layout = None if saved is None else _restore(saved)
    text = read_text(path, reading.encoding, fallback=layout.encoding if layout else None)
    hints = _hints(layout, reading)
    format = token_format(text, path, reading.format, hints, unlikely=["crfsuite"])
    trained_on = layout if isinstance(layout, FileLayout) else None
    if model.n_columns_ is None and trained_on is None:
        if reading.format is None and format not in _PARSERS:
            format = layout.format if layout else "crfsuite"
        file = _later_attributes(model, text, display_name(path), format, reading)
    elif format in _PARSERS:
        raise ValueError(f"{display_name(path)} lists attributes, but the model reads columns")
    else:
        table = parse_table(text, path, format, hints)
        file = _later_table(model, table, trained_on, reading, labelled)
    return _with_labels(file, model.classes_.tolist(), path, (saved or {}).get("unknown_label"))


def _hints(layout: FileLayout | AttributeLayout | None, reading: Reading) -> Hints:
    known = layout.hints() if isinstance(layout, FileLayout) else Hints()
    return known._replace(sequence_column=reading.group)


def _usual_cells(table: ParsedFile, layout: FileLayout | None) -> LabelCells:
    """Return how training's cells spelled labels. A key is only in a file of that format."""
    if layout is None:
        return LabelCells()
    return layout.cells if table.format == layout.format else replace(layout.cells, key=None)


def _with_kinds(layout: FileLayout, table: ParsedFile, kinds: ColumnKinds | None) -> FileLayout:
    """Add to a layout which inputs are measurements, and the values of those that are tags."""
    measurements = []
    if kinds is not None:
        categorical, numeric = (
            set(map(table.index, parse_columns(text) or ()))
            for text in (kinds.categorical, kinds.numeric)
        )
        label, inputs = layout.label_column, layout.columns
        if kinds.are_all_numeric:
            require_numbers(table, inputs)
            numeric = set(inputs)
        measurements = find_measurements(table, label, inputs, categorical, numeric)
    measured = {each.input for each in measurements}
    texts = [k for k in range(len(layout.columns)) if k not in measured]  # the first has the words
    tags = {str(k): agreement.tags_in(table.columns[layout.columns[k]]) for k in texts[1:]}
    kind = agreement.token_kind(table.columns[layout.columns[0]]) * (texts[:1] == [0])
    tags = {k: values for k, values in tags.items() if values}
    return replace(layout, measurements=measurements, tags=tags, token_kind=kind)


def _of_table(
    table: ParsedFile, label: int | None, inputs: list[int], layout: FileLayout | None
) -> TokenFile:
    def labels() -> list[list[Any]]:
        assert label is not None
        return table.labels(label)

    def write(predictions: Sequence[str], confidences: Sequence[str] | None) -> str:
        old = [] if label is None else table.columns[label]
        cells = table.cells.write(predictions, old, is_in_place=table.has_keys)
        return table.with_predictions(cells, label, confidences)

    def describe(examples: Examples) -> Examples:
        if label is None:
            return examples._replace(format=table.format, places=table.sequence_lines())
        names = [roles.title(table, column) for column in range(table.width)]
        names[label] += f":{table.cells.key}" * bool(table.cells.key)
        own = {k: role for k in range(table.width) if (role := roles.role_of_no_input(table, k))}
        measured = {inputs[each.input] for each in layout.measurements} if layout else set()
        texts = [column for column in inputs if column not in measured]
        own |= dict.fromkeys(measured, "measurement") | dict.fromkeys(texts, "input")
        own |= dict.fromkeys(texts[:1], "word") | {label: "label"}
        return examples._replace(
            format=table.format,
            roles=roles_of(names, own),
            inputs=[names[column] for column in inputs],
            places=table.sequence_lines(),
        )

    columns: list[list[Any]] = [table.columns[column] for column in inputs]
    if layout is not None:
        for k, column in enumerate(inputs):
            if tags := layout.tags.get(str(k)):
                columns[k] = agreement.as_trained_tags(table, column, tags)
        for each in layout.measurements:
            columns[each.input] = read_numbers(table, inputs[each.input], each.decimal)
    return TokenFile(as_tokens(columns, table.bounds), labels, write, describe)


def _of_attributes(file: AttributeFile, format: str) -> TokenFile:
    def describe(examples: Examples) -> Examples:
        lines = [file.token_lines[first] + 1 for first in file.bounds[:-1]]
        return examples._replace(format=format, places=lines)

    return TokenFile(file.tokens(), file.labels, file.with_predictions, describe, file.weights)


def _with_labels(
    file: TokenFile, known: list[Any], path: str, mark: str | None = None
) -> TokenFile:
    """Have a file's labels spelled as the `known` ones, and None where they are the `mark`."""

    def labels() -> list[list[Any]]:
        y = [[None if label == mark else label for label in own] for own in file.labels()]
        return agreement.as_trained_labels(y, known, f"the labels of {display_name(path)}")

    return file._replace(labels=labels)


def _refuse_columns(name: str, format: str, reading: Reading) -> None:
    if reading.names_columns or reading.sequence_column or reading.label_names:
        raise ValueError(f"{name} is read as {format}, so the options for columns do not apply")


def _restore(saved: dict[str, Any]) -> FileLayout | AttributeLayout:
    if saved.get("format") in list(_PARSERS):
        return restore(AttributeLayout, saved)
    return restore(FileLayout, saved)


def _later_attributes(model: Any, text: str, name: str, format: str, reading: Reading) -> TokenFile:
    from margrave.features.attributes import AttributeEncoder
    from margrave.features.sequences import as_batch

    if not isinstance(model.encoder, AttributeEncoder):
        raise ValueError(
            "this model was trained on arrays built in Python, so it cannot read a file; "
            "use margrave.load and its predict method"
        )
    if format not in _PARSERS:
        raise ValueError(f"the model reads attributes, in a crfsuite or svmhmm file, not {format}")
    _refuse_columns(name, format, reading)

    def knows_any(X: list[list[Any]]) -> bool:
        return bool(model.encoder.encode(as_batch(X), learn=False)[0].indptr[-1])

    def has_labels() -> bool:
        firsts = first_fields(text)
        return not (firsts.isdisjoint(map(str, model.classes_)) and knows_any([[list(firsts)]]))

    parse = _PARSERS[format]
    if format == "crfsuite":
        parse = functools.partial(
            parse_crfsuite, has_label_field=held(name, "labelled", has_labels)
        )
    file = _of_attributes(parse(text, name), format)
    if file.X and not knows_any(file.X[:_SAMPLED_SEQUENCES]):
        error = none_known(
            f"the attributes at the start of {name}, read as {format}",
            [attribute for token in file.X[0] for attribute in token],
            model.encoder.names(0, range(min(model.n_features_, _SAMPLED_SEQUENCES))),
        )
        doubt(error)
    return file


def _later_table(
    model: Any, table: ParsedFile, layout: FileLayout | None, reading: Reading, labelled: bool
) -> TokenFile:
    if not (labelled or table.token_lines):
        return _of_table(table, None, [], None)
    table.require_tokens()
    label, inputs = held(
        table.name, "roles", lambda: _locate(model, table, layout, reading, labelled)
    )
    table = choose_labels(table, reading.label, reading.label_names, _usual_cells(table, layout))
    classes = model.classes_.tolist()
    if table.format == "columns" and any(
        " " in str(name) for name in classes
    ):  # any piece may get such a label
        table = replace(table, separator="\t")
    is_by_name = reading.names_columns or bool(layout and layout.names and table.header)
    is_by_name |= table.format != "columns"
    if label is None and len(inputs) > 1 and not is_by_name:
        at = layout.label_column if layout else table.width
        for k, column in enumerate(inputs):
            if column in (at - 1, at):  # where the labels would be
                tags = layout.tags.get(str(k), []) if layout else []
                agreement.refuse_labels_as_input(table, column, classes, tags)
    if layout is not None and not reading.names_columns:
        agreement.refuse_sentences(table, inputs[0], layout.token_kind)
    file = _of_table(table, label, inputs, layout)
    is_checked = labelled or not is_first(table.name) or table.cells != LabelCells()
    ignored = set(() if is_checked or label is None else table.columns[label])
    # A single value throughout is a placeholder for the labels.
    if len(ignored) > 1 and max(match(ignored, classes).values()) < 0:
        warn(
            f"the model knows none of the labels in column {label} of {table.name}; "
            "if the file is laid out otherwise, pass --columns and --label-column"
        )
    return file


def _locate(
    model: Any, table: ParsedFile, layout: FileLayout | None, reading: Reading, labelled: bool
) -> tuple[int | None, list[int]]:
    """Return the label's column and the inputs': the user's choice, else the model's."""
    n_inputs = model.n_columns_ if layout is None else len(layout.columns)
    if reading.names_columns:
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

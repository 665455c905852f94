"""Read a file of sequences, whatever its format: to train on it, or as a model takes it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from margrave._core.warnings import warn
from margrave.cli.options import Reading
from margrave.formats.detection import choose_format
from margrave.formats.layout import (
    TABLE_FORMATS,
    FileLayout,
    locate_chosen,
    locate_inputs,
    parse_table,
)
from margrave.formats.text import display_name, read_text
from margrave.formats.tokens.attribute_file import AttributeFile
from margrave.formats.tokens.crfsuite import first_fields, parse_crfsuite
from margrave.formats.tokens.parsed_file import ParsedFile, restore
from margrave.formats.tokens.svmhmm import parse_svmhmm

_PARSERS: dict[str, Callable[[str, str], AttributeFile]] = {
    "crfsuite": parse_crfsuite,
    "svmhmm": parse_svmhmm,
}
_FORMATS = (*TABLE_FORMATS, *_PARSERS)
_SAMPLED_SEQUENCES = 200


@dataclass(frozen=True)
class AttributeLayout:
    """How a training file of attributes was read. Its fields are plain JSON."""

    format: str
    encoding: str | None = None


class TokenFile(NamedTuple):
    """A file's sequences, with the means to get its labels and to write it back."""

    X: list[list[Any]]
    labels: Callable[[], list[list[str]]]  # raises if there are none
    with_predictions: Callable[[Sequence[str], Sequence[str] | None], str]  # and confidences
    weights: list[float] | None = None


def read_training(
    reading: Reading, path: str, dev: str | None, *, takes_attributes: bool
) -> tuple[list[TokenFile], dict[str, Any]]:
    """Return the training file and any development file, and the layout that they share."""
    name, text = display_name(path), read_text(path, reading.encoding)
    has_columns = not takes_attributes or reading.names_columns
    format = choose_format(path, text, reading.format, _FORMATS, ["crfsuite"] * has_columns)
    if format not in _PARSERS:
        try:
            tables = [parse_table(text, path, reading.format)]
        except ValueError as error:
            if takes_attributes and reading.format is None and "\t" in text:
                raise ValueError(f"{error}. For CRFsuite's files, pass --format crfsuite") from None
            raise
        layout = FileLayout.of(tables[0], reading.label, reading.inputs, reading.encoding)
        if dev is not None:
            dev_text = read_text(dev, reading.encoding)
            tables.append(parse_table(dev_text, dev, reading.format, layout))
            tables[1].require_tokens()
        return [_of_table(t, *layout.locate(t, labelled=True)) for t in tables], asdict(layout)
    _refuse_columns(name, format, reading)
    if not takes_attributes:
        raise ValueError(f"{name} lists attributes ({format}), but templates and HMMs need columns")
    files = [_PARSERS[format](text, name)]
    if dev is not None:
        files.append(_PARSERS[format](read_text(dev, reading.encoding), display_name(dev)))
    return list(map(_of_attributes, files)), asdict(AttributeLayout(format, reading.encoding))


def read_later(model: Any, reading: Reading, path: str, *, labelled: bool) -> TokenFile:
    """Read a file for a fitted model. Unless it is `labelled`, it may lack labels or be empty."""
    layout = _saved_layout(model)
    text = read_text(path, reading.encoding, fallback=layout.encoding if layout else None)
    format = choose_format(path, text, reading.format, _FORMATS, unlikely=["crfsuite"])
    if model.n_columns_ is None:
        if reading.format is None and format not in _PARSERS:
            format = layout.format if layout else "crfsuite"
        return _later_attributes(model, text, display_name(path), format, reading)
    trained_on = layout if isinstance(layout, FileLayout) else None
    if format in _PARSERS:
        raise ValueError(f"{display_name(path)} lists attributes, but the model reads columns")
    table = parse_table(text, path, reading.format, trained_on)
    if not (labelled or table.token_lines):
        return _of_table(table, None, [])
    table.require_tokens()
    label, inputs = _locate(model, table, trained_on, reading, labelled)
    if not labelled:
        _warn_if_labels_are_inputs(model, table, trained_on, inputs)
    # One value throughout is a placeholder for the labels.
    if label is not None and (labelled or len(set(table.columns[label])) > 1):
        _warn_if_labels_are_unknown(model, table, label)
    return _of_table(table, label, inputs)


def _of_table(table: ParsedFile, label: int | None, inputs: list[int]) -> TokenFile:
    def labels() -> list[list[str]]:
        assert label is not None
        return table.labels(label)

    def write(predictions: Sequence[str], confidences: Sequence[str] | None) -> str:
        return table.with_predictions(predictions, label, confidences)

    return TokenFile(table.tokens(inputs), labels, write)


def _of_attributes(file: AttributeFile) -> TokenFile:
    return TokenFile(file.tokens(), file.labels, file.with_predictions, file.weights)


def _refuse_columns(name: str, format: str, reading: Reading) -> None:
    if reading.names_columns:
        raise ValueError(
            f"{name} is read as {format}, so --label-column and --columns do not apply"
        )


def _saved_layout(model: Any) -> FileLayout | AttributeLayout | None:
    saved = getattr(model, "file_layout_", None)
    if saved is None:
        return None
    saved = {key: value for key, value in saved.items() if key != "unknown_label"}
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

    parse = _PARSERS[format]
    if format == "crfsuite":
        firsts = first_fields(text)
        if firsts.isdisjoint(map(str, model.classes_)) and knows_any([[list(firsts)]]):
            parse = functools.partial(parse_crfsuite, has_label_field=False)
    file = _of_attributes(parse(text, name))
    if file.X and not knows_any(file.X[:_SAMPLED_SEQUENCES]):
        warn(f"the model knows none of the attributes at the start of {name}, read as {format}")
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


def _warn_if_labels_are_unknown(model: Any, table: ParsedFile, label: int) -> None:
    """Catch a file that has the expected width but other things in its columns."""
    if set(table.columns[label]).isdisjoint(map(str, model.classes_)):
        warn(
            f"the model knows none of the labels in column {label} of {table.name}; "
            "if the file is laid out otherwise, pass --columns and --label-column"
        )


def _warn_if_labels_are_inputs(
    model: Any, table: ParsedFile, layout: FileLayout | None, inputs: list[int]
) -> None:
    """Catch a file that has lost an input column rather than its label column."""
    if len(inputs) < 2 or (layout and layout.matches(table)):
        return
    last = table.width - 1
    if last in inputs and set(table.columns[last]) <= set(map(str, model.classes_)):
        warn(
            f"column {last} of {table.name} looks like labels, but was read as an input: "
            f"the model needs {len(inputs)} input columns"
        )

"""Files whose rows have sets of labels: LIBSVM, tables and ARFF."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from margrave.formats.files import Source, is_source
from margrave.formats.positions import Column, choose_inputs, match_names, match_positions
from margrave.formats.tabular.arff import Arff
from margrave.formats.tabular.label_sets import (
    LabelChoice,
    LabelSets,
    find_separator,
    label_columns,
)
from margrave.formats.tabular.libsvm import Indexing, LibsvmFile
from margrave.formats.tabular.moments import column_moments
from margrave.formats.tabular.roles import without_identifiers
from margrave.formats.tabular.rows import (
    RowLayout,
    as_schema,
    layout_of,
    libsvm_rows,
    named_matrix,
    parse_rows,
)
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.sheet import Sheet
from margrave.formats.text import display_name
from margrave.formats.tokens.parsed_file import Count, restore
from margrave.formats.wording import count_of


@dataclass(frozen=True)
class SetLayout:
    """How a training file was read. `dataclasses.asdict` turns it into plain JSON."""

    inputs: RowLayout
    label_columns: list[int]  # one for each label; empty if one cell lists a row's labels
    separator: str = ","  # in such a cell

    @classmethod
    def of(cls, model: Any) -> Self:
        """Return how a fitted model reads files, even if it was trained on none."""
        inputs, saved = layout_of(model), getattr(model, "file_layout_", {})
        if "inputs" in saved:
            flags = restore(list[Count], saved.get("label_columns"))
            if len(flags) in (0, len(model.classes_)):  # it may have learned only some
                return cls(inputs, flags, restore(str, saved.get("separator")))
        first = max(inputs.inputs) + 1 if isinstance(inputs, Schema) else inputs.n_features
        return cls(inputs, list(range(first, first + len(model.classes_))))


class SetFile(NamedTuple):
    """A file's features, with the means to get its labels and to write it back."""

    X: Any
    layout: SetLayout
    labels: Callable[[], LabelSets]  # raises if there are none
    with_predictions: Callable[[LabelSets], str]
    format: str


class Choices(NamedTuple):
    """What a user says of a file. None leaves the choice to the file or the model."""

    labels: LabelChoice = None
    label_column: Column | None = None
    columns: Sequence[Column] | None = None
    separator: str | None = None
    header: bool | None = None
    categorical: Sequence[Column] | None = None
    decimal: str | None = None
    scale: bool | None = None


def read_multilabel(
    path: Source,
    labels: LabelChoice = None,
    *,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    label_separator: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    scale: bool = False,
    encoding: str | None = None,
    like: Any = None,
) -> tuple[Any, Any, list[Any]]:
    """Read a LIBSVM, CSV or ARFF file as training or test data for a multilabel classifier.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    labels : int, list of int or str, or path-like, optional
        The labels' 0/1 columns: how many of the last, which, or Mulan's XML file that names them.
        By default MEKA's ``-C``, or the XML file beside `path`, or the 0/1 columns at the end if
        the file shows where they begin.
    label_column : int or str, optional
        In place of `labels`, a column whose cells list labels, such as ``sea;sky``.
    columns : sequence of int or str, optional
        The input columns, by default all the others.
    label_separator : str, optional
        What separates the labels in such a cell, detected by default.
    header : bool, optional
        Whether a table's first row names the columns, detected by default.
    decimal : {".", ","}, optional
        The decimal mark, for a table that does not show it.
    scale : bool, default=False
        Give each training column of numbers mean 0 and variance 1. Margrave's estimators do not
        need it.
    encoding : str, optional
        The file's encoding, detected by default.
    like : str, path-like or MultilabelClassifier, optional
        For test data: the training file, which the other arguments then describe, or a model.
        The result has its features and its labels.

    Returns
    -------
    X : ndarray or sparse array of shape (n_rows, n_features)
        It carries ``feature_names``, by which a model matches its columns to the training file's.
    y : ndarray of 0 and 1, of shape (n_rows, n_labels)
    label_names : list
    """
    from margrave.formats.tabular.named import named

    choices = Choices(labels, label_column, columns)
    if like is None or is_source(like):
        choices = Choices(labels, label_column, columns, label_separator, header, None, decimal)
        file = read_training_sets(like or path, choices._replace(scale=scale), None, encoding)
        names, layout, choices = file.labels().columns, file.layout, Choices()
    else:
        names, layout = like.classes_.tolist(), SetLayout.of(like)
    if like is not None:
        file = read_sets(path, layout, names, choices, None, encoding)
    y = file.labels().spelled_like(names, display_name(path)).select(names).flags
    return file.X, named(y, [], {"label_names": names}), names


def read_training_sets(
    path: Source, choices: Choices, format: str | None, encoding: str | None
) -> SetFile:
    """Read a training file, and learn its layout."""
    options = choices._replace(scale=None, label_column=choices.label_column or None)
    listed = choices.labels if isinstance(choices.labels, list | tuple) else []
    known = [*(c for c in listed if "-" not in str(c)), choices.label_column or 0]
    said: dict[str, Any] = {"header": choices.header, "decimal": choices.decimal, "names": known}
    sheet = parse_rows(path, format, encoding, options, takes_arff=True, **said)
    if isinstance(sheet, LibsvmFile):
        if choices.label_column is None and not any("," in cell for cell in sheet.label_cells):
            sheet.require_classes()
        return _from_libsvm(sheet, SetLayout(Indexing.of(sheet, encoding), []))
    if choices.label_column is not None and choices.labels is not None:
        raise ValueError("labels are in 0/1 columns or listed in one column, but not both")
    is_listed = choices.label_column is not None or choices.separator is not None
    flags = [] if is_listed and not choices.labels else label_columns(sheet, choices.labels)
    schema = replace(_schema(sheet, flags, choices), encoding=sheet.encoding)
    separator = "," if flags else choices.separator or find_separator(sheet, schema.label_column)
    names = [sheet.column_names[i] for i in flags] if sheet.header else list(range(len(flags)))
    layout = SetLayout(schema, flags, separator)
    return _from_sheet(sheet, layout, names, flags or [schema.label_column], schema.inputs)


def read_sets(
    path: Source,
    layout: SetLayout,
    names: list[Any],
    choices: Choices,
    format: str | None,
    encoding: str | None,
) -> SetFile:
    """Read a later file, with or without labels, into the features of a training file."""
    sheet = parse_rows(path, format, encoding, choices, layout.inputs, takes_arff=True)
    if isinstance(sheet, LibsvmFile):
        return _from_libsvm(sheet, layout)
    if layout.label_columns and choices.label_column is None:
        return _from_sheet(sheet, layout, names, *_locate(sheet, layout, names, choices.columns))
    label, inputs = as_schema(layout.inputs).locate(sheet, choices.label_column, choices.columns)
    places = [] if label is None else [label]
    return _from_sheet(sheet, replace(layout, label_columns=[]), names, places, inputs)


def _schema(sheet: Sheet, flags: list[int], choices: Choices) -> Schema:
    categorical, scale = set(map(sheet.index, choices.categorical or ())), bool(choices.scale)
    label = flags[0] if flags else choices.label_column
    label = sheet.index(-1 if label is None else label)
    others = sorted(set(sheet.data_columns) - {label, *flags})
    if choices.columns is None:
        others = sheet.without_texts(others) if isinstance(sheet, Arff) else others
        others = without_identifiers(sheet, others, categorical)
    inputs = choose_inputs(sheet.name, sheet.index, label, choices.columns, others)
    if both := set(inputs) & set(flags):
        raise ValueError(f"{sheet.name}: column {min(both)} cannot be both a label and an input")
    if isinstance(sheet, Arff):
        return sheet.schema(label, inputs, categorical, scale)
    schema = Schema.of(sheet, label, inputs, categorical=list(categorical), scale=scale)
    return replace(schema, moments=column_moments(sheet, [*inputs, *flags]))


def _locate(
    sheet: Sheet, layout: SetLayout, names: list[Any], columns: Sequence[Column] | None
) -> tuple[list[int], list[int]]:
    """Return a later table's label columns (none unless it has them all) and its inputs."""
    schema, flags = as_schema(layout.inputs), layout.label_columns
    width, full_width = len(sheet.columns), max(schema.n_columns, flags[-1] + 1)
    by_name = bool(sheet.header and schema.names and sheet.column_names != schema.names)
    inputs = match_positions(schema.inputs, flags, full_width, width)
    if columns is not None or by_name:
        inputs = schema.locate(sheet, None, columns)[1]
    if inputs is None:
        raise ValueError(
            f"{sheet.name} has {count_of(width, 'column')}, but the model reads "
            f"{count_of(len(schema.fields), 'input')} and {count_of(len(flags), 'label')} from a "
            f"table with {full_width}. For a file laid out otherwise, pass --columns"
        )
    if columns is None and not by_name:
        schema.check_positions(sheet, inputs, flags if width < full_width else [])
    is_named = all(isinstance(name, str) for name in names)
    if sheet.header and is_named and sheet.column_names != schema.names:
        if -1 not in (places := match_names(names, sheet.column_names)):
            return places, inputs
        if by_name:
            return [], inputs
    return (flags if width == full_width and set(flags).isdisjoint(inputs) else []), inputs


def _from_libsvm(file: LibsvmFile, layout: SetLayout) -> SetFile:
    return SetFile(
        libsvm_rows(file, layout.inputs, layout).X,
        layout,
        lambda: LabelSets.of_cells(file.label_cells, ",", file.name),
        lambda sets: file.with_predictions(sets.cells(","), may_be_empty=True),
        "libsvm",
    )


def _from_sheet(
    sheet: Sheet, layout: SetLayout, names: list[Any], places: list[int], inputs: list[int]
) -> SetFile:
    """`places` are the columns of this file's labels, and are empty if it has none."""

    def labels() -> LabelSets:
        if not places:
            raise ValueError(
                f"labels are needed here, but {sheet.name} lacks the training file's label columns"
            )
        if layout.label_columns:
            return LabelSets.of_columns(sheet, places, names)
        return LabelSets.of_cells(sheet.columns[places[0]], layout.separator, sheet.name)

    def with_predictions(sets: LabelSets) -> str:
        if isinstance(sheet, Arff):
            replaced = places if layout.label_columns else []
            return sheet.with_flags(list(map(str, sets.columns)), replaced, sets.flags)
        if not layout.label_columns:
            return sheet.with_predictions(sets.cells(layout.separator))
        headings = [f"predicted_{name}" for name in sets.columns]
        return sheet.with_columns(headings, sets.flags.T.astype(str).tolist())

    X = named_matrix(sheet, layout.inputs, inputs, layout)
    return SetFile(
        X, layout, labels, with_predictions, "arff" if isinstance(sheet, Arff) else "csv"
    )

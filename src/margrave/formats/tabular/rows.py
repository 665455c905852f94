"""Files with one example a row, tables or LIBSVM, as features and labels."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from margrave.formats.detection import ROW_FORMATS, choose_format
from margrave.formats.files import Source, is_source
from margrave.formats.pieces import Piece
from margrave.formats.positions import Column, require_rows
from margrave.formats.tabular.arff import Arff, parse_arff
from margrave.formats.tabular.libsvm import Indexing, LibsvmFile, parse_libsvm
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.sheet import Sheet, parse_sheet
from margrave.formats.tabular.values import as_labels, labels_like
from margrave.formats.text import decode_file, display_name
from margrave.formats.tokens.parsed_file import restore

RowLayout = Schema | Indexing


class RowFile(NamedTuple):
    """A file's features, with the means to get its labels and to write it back."""

    X: Any
    layout: RowLayout
    labels: Callable[[], list[str]]  # raises if there are none
    with_predictions: Callable[[Sequence[str]], str]
    format: str = "csv"


def read_csv(
    path: Source,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    *,
    encoding: str | None = None,
    header: bool | None = None,
    categorical: Sequence[Column] = (),
    decimal: str | None = None,
    scale: bool = False,
    like: Any = None,
) -> tuple[Any, list[int] | list[str]]:
    """Read a CSV, TSV or whitespace table as training or test data for a classifier.

    A column of text becomes one 0/1 feature for each value. A missing number becomes the mean
    of its training column; a missing or unseen category sets no feature.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    label_column : int or str, optional
        The column that holds the labels, counted from 0 or named; by default the last.
    columns : sequence of int or str, optional
        The input columns, by default all but the label and identifiers such as ``Id``.
    encoding : str, optional
        The file's encoding, detected by default.
    header : bool, optional
        Whether the first row names the columns, detected by default.
    categorical : sequence of int or str, default=()
        Columns to read as categories even if they hold numbers.
    decimal : {".", ","}, optional
        The decimal mark, for a file that does not show it.
    scale : bool, default=False
        Give each training column of numbers mean 0 and variance 1. Margrave's estimators do not
        need it.
    like : str, path-like or Classifier, optional
        For test data: the training file, which the other arguments then describe, or a model.
        The result has its features. Margrave's estimators do not need it.

    Returns
    -------
    X : ndarray or sparse array of shape (n_rows, n_features)
        Sparse if any column holds categories. It carries ``feature_names``, by which a model
        matches its columns to the training file's.
    y : list of int or str
        Integers if every label is a whole number.
    """
    if like is None or is_source(like):
        options: dict[str, Any] = {"header": header, "categorical": categorical, "decimal": decimal}
        file = read_training_rows(
            like or path, label_column, columns, "csv", encoding, scale=scale, **options
        )
        known: list[Any] = as_labels(file.labels())
        if like is None:
            return file.X, known
        file = read_rows(path, file.layout, format="csv", encoding=encoding)
    else:
        file = read_rows(path, layout_of(like), label_column, columns, "csv", encoding)
        known = like.classes_.tolist()
    labels = labels_like(file.labels(), dict.fromkeys(known), display_name(path))
    return file.X, labels if len(set(map(type, labels))) == 1 else as_labels(list(map(str, labels)))


def read_training_rows(
    path: Source,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    format: str | None = None,
    encoding: str | None = None,
    *,
    header: bool | None = None,
    categorical: Sequence[Column] = (),
    decimal: str | None = None,
    scale: bool = False,
) -> RowFile:
    """Read a training file, and learn its layout."""
    # A LIBSVM file's label is first. To say so confirms that its labels are classes.
    options = label_column or None, columns, header, categorical or None, decimal
    names = [label_column or 0, *([columns] if isinstance(columns, str) else columns or ())]
    file = parse_rows(path, format, encoding, options, header=header, decimal=decimal, names=names)
    if isinstance(file, LibsvmFile):
        if label_column is None:
            file.require_classes()
        return libsvm_rows(file, Indexing.of(file, encoding))
    schema = Schema.of(
        file, label_column, columns, categorical=categorical, scale=scale, encoding=file.encoding
    )
    X = named_matrix(file, schema, schema.inputs)
    return RowFile(X, schema, partial(file.labels, schema.label_column), file.with_predictions)


def read_rows(
    path: Source,
    layout: RowLayout,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    format: str | None = None,
    encoding: str | None = None,
) -> RowFile:
    """Read a later file, with or without labels, into the features of a training file."""
    file = parse_rows(path, format, encoding, (label_column or None, columns), layout)
    if isinstance(file, LibsvmFile):
        return libsvm_rows(file, layout)
    schema = as_schema(layout)
    label, inputs = schema.locate(file, label_column, columns)
    X = named_matrix(file, layout, inputs)
    return RowFile(X, layout, partial(file.labels, label), file.with_predictions)


def parse_rows(
    path: Source,
    format: str | None,
    encoding: str | None,
    table_options: Sequence[object],  # all that the user may say of a table; None if unsaid
    trained_on: RowLayout | None = None,
    *,
    header: bool | None = None,
    decimal: str | None = None,
    names: Sequence[Column] = (),  # the columns that the user has named
    takes_arff: bool = False,
) -> Sheet | LibsvmFile:
    """Parse a file of any of the formats. What it leaves in doubt is settled by `trained_on`."""
    name = display_name(path)
    fallback = trained_on.encoding if trained_on else None
    text, encoding = decode_file(path, encoding, fallback=fallback)
    formats = {k: own for k, own in ROW_FORMATS.items() if k != "arff" or takes_arff or not format}
    format = choose_format(path, text, format, formats)
    if format == "libsvm":
        if any(option is not None for option in table_options):
            raise ValueError(f"{name} is a LIBSVM file, so the options for tables do not apply")
        return parse_libsvm(text, name)
    if format == "arff":
        if takes_arff:
            return replace(parse_arff(text, name), encoding=encoding)
        raise ValueError(
            f"{name} is an ARFF file, which only the multilabel task reads; save it as CSV"
        )
    if trained_on is None:
        sheet = parse_sheet(text, name, header=header, decimal=decimal, known_names=names)
    else:
        sheet = as_schema(trained_on).parse(text, name)
    require_rows(name, sheet.row_lines)
    return replace(sheet, encoding=encoding)


def as_schema(layout: RowLayout) -> Schema:
    """Return how to read a table, even for a model that was trained on a LIBSVM file."""
    return layout if isinstance(layout, Schema) else Schema.of_numbers(layout.n_features)


def named_matrix(sheet: Sheet, layout: RowLayout, inputs: Sequence[int], record: Any = None) -> Any:
    """Return a table's features, with their names and a record of the layout.

    A piece's features go straight to the model whose layout this is, so they need neither.
    """
    schema = as_schema(layout)
    X = sheet.matrix(schema, inputs) if isinstance(sheet, Arff) else schema.matrix(sheet, inputs)
    if isinstance(sheet.name, Piece):
        return X
    from margrave.formats.tabular.named import find_gaps, named

    gaps = find_gaps(sheet, schema, inputs)
    return named(X, layout.feature_names(), asdict(record or layout), gaps)


def libsvm_rows(file: LibsvmFile, layout: RowLayout, record: Any = None) -> RowFile:
    """Return a LIBSVM file's rows with the features of a training file."""
    if isinstance(layout, Schema):
        raise ValueError(f"{file.name} is a LIBSVM file, but the model was trained on a table")
    X = layout.matrix(file.entries, file.name)
    if not isinstance(file.name, Piece):
        from margrave.formats.tabular.named import named

        X = named(X, layout.feature_names(), asdict(record or layout))
    return RowFile(X, layout, file.labels, file.with_predictions, "libsvm")


def layout_of(model: Any) -> RowLayout:
    """Return how a fitted model reads files, even if it was trained on none."""
    if saved := getattr(model, "file_layout_", None):
        return restore_layout(saved)
    if not hasattr(model, "n_features_in_"):
        raise TypeError(f"like must be a path or a fitted classifier, not {model!r:.60}")
    if hasattr(model, "feature_names_in_"):
        return Schema.of_numbers(model.n_features_in_, list(model.feature_names_in_))
    return Indexing(model.n_features_in_, None)


def restore_layout(saved: Any) -> RowLayout:
    """Return how a file's inputs were read, given the record of a file with any labels."""
    saved = saved.get("inputs", saved) if isinstance(saved, dict) else saved
    is_table = isinstance(saved, dict) and saved.get("format") == "csv"
    return restore(Schema, saved) if is_table else restore(Indexing, saved)

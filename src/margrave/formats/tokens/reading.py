"""The readers of files of tokens for use in Python."""

from collections.abc import Sequence
from typing import Any

from margrave.formats.files import Source
from margrave.formats.layout import choose_labels
from margrave.formats.positions import Column
from margrave.formats.text import read_text
from margrave.formats.tokens.label_cells import LabelNames
from margrave.formats.tokens.measurements import find_measurements, read_spelled
from margrave.formats.tokens.named import NamedTokens
from margrave.formats.tokens.parsed_file import Hints, LabelledSequences, cut
from margrave.formats.tokens.parsing import parse_table


def read_columns(
    path: Source,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    *,
    encoding: str | None = None,
    categorical: Sequence[Column] = (),
    numeric: Sequence[Column] = (),
    format: str | None = None,
    sequence_column: Column | None = None,
    label_names: LabelNames | None = None,
) -> LabelledSequences:
    """Read a file of tokens and their labels as training or test data for a tagger.

    It is read as ``margrave train tagger`` reads it, in any format but CRFsuite's and SVM-hmm's.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    label_column : int or str, optional
        The column that holds the labels, counted from 0 or named; ``"MISC:name"`` takes one key
        of its cells. By default the column of span tags, or else the last.
    columns : sequence of int or str, optional
        The input columns. By default the words and what stands between them and the label.
    encoding : str, optional
        The file's encoding, detected by default.
    categorical, numeric : sequence of int or str, optional
        Columns of numbers that hold symbols, and those that hold measurements, where the file
        does not show it.
    format : str, optional
        "columns", "csv", "conllu", "json", "word-tag", "lines", "webanno", "fasta", "xml" or
        "segmented". All but the last are detected.
    sequence_column : int or str, optional
        The column whose value changes where a sequence begins, if it is not detected.
    label_names : list, dict, str or path-like, optional
        The labels that integers stand for, or a file that holds them.

    Returns
    -------
    X : list of list of str or tuple
        The tokens of each sequence: strings for one column of text, and otherwise tuples, in
        which measurements are floats, and NaN if they are missing. A model matches the columns
        of files with a header by their names.
    y : list of list of str
        Their labels; None where one is not known.
    """
    hints = Hints(sequence_column=sequence_column)
    table = parse_table(read_text(path, encoding), path, format, hints)
    label, inputs = table.choose(label_column, columns)
    table = choose_labels(table, label_column, label_names)
    kinds = (set(map(table.index, named)) for named in (categorical, numeric))
    X: list[Any]
    if measurements := find_measurements(table, label, inputs, *kinds):
        cells: list[list[Any]] = [table.columns[column] for column in inputs]
        for each in measurements:
            cells[each.input] = read_spelled(table, inputs[each.input], each.decimal)
        X = cut(list(zip(*cells, strict=True)), table.bounds)
    else:
        X = table.tokens(inputs)
    if len(set(table.header)) == table.width:
        names = [table.header[column] for column in inputs]
        X = [NamedTokens(tokens, names, table.name) for tokens in X]
    return X, table.labels(label)


def read_conllu(
    path: Source,
    label_column: Column = "UPOS",
    columns: Sequence[Column] | None = None,
    *,
    encoding: str | None = None,
) -> LabelledSequences:
    """Read a CoNLL-U file as training or test data for a tagger.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    label_column : str or int, default="UPOS"
        The field that holds the labels, by name or counted from 0; ``"MISC:name"`` takes one key.
    columns : sequence of str or int, optional
        The input fields. By default FORM alone, so that no other annotation leaks in.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : list of list of str or tuple
        The words of each sentence: strings for one input field, tuples for several.
    y : list of list of str or None
        Their labels. ``_`` is None, an unknown label, except in FEATS, DEPS and MISC.
    """
    table = parse_table(read_text(path, encoding), path, "conllu")
    label, inputs = table.choose(label_column, columns)
    return table.tokens(inputs), choose_labels(table, label_column, None).labels(label)

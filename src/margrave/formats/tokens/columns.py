"""Column files, as in the CoNLL tasks: one token a line, a blank line between sequences."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from margrave._core.spelling import match
from margrave.formats.files import StrPath
from margrave.formats.pieces import held, is_first, require_evidence, take
from margrave.formats.positions import Column
from margrave.formats.text import display_name, read_text, rewritten, split_lines
from margrave.formats.tokens.column_rows import SPAN_TAG, RowReader
from margrave.formats.tokens.measurements import find_measurements, read_spelled
from margrave.formats.tokens.named import NamedTokens
from margrave.formats.tokens.parsed_file import (
    LabelledSequences,
    ParsedFile,
    cut,
    sequences_end,
    split_columns,
)
from margrave.formats.wording import inert, unguarded

_QUOTED = re.compile(r'"([^"]|"")+"')


@dataclass(frozen=True)
class ColumnFile(ParsedFile):
    """A column file. Predictions go in a new last column, as conlleval expects."""

    format = "columns"
    no_label = ""

    header_line: int | None

    @property
    def header(self) -> list[str]:
        return list(self.column_names)

    def default_label(self) -> int:
        last = self.width - 1
        if (named := match(["label"], self.header)["label"]) >= 0:
            return named
        likelier = _likelier_label(self.columns)
        if likelier is not None:
            raise ValueError(
                f"{self.name}: the last column has {len(set(self.columns[last])):,} different "
                f"values and does not look like labels. If they are in column {likelier}, pass "
                f"--label-column {likelier} (label_column={likelier} in Python); "
                f"--label-column {last} keeps the last. For CRFsuite's attributes, pass "
                "--format crfsuite"
            )
        return last

    def default_inputs(self, label: int) -> list[int]:
        return [column for column in range(self.width) if column != label]

    def label_in(self, column: int, cell: str) -> str:
        return unguarded(cell.strip() or cell)

    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        # A label that holds a space would read back as two columns.
        separator = "\t" if any(" " in name for name in set(predictions)) else self.separator
        if separator == "\t":  # which a spreadsheet opens
            predictions = list(map(cache(inert), predictions))
        added = {"predicted": predictions} | ({"confidence": confidences} if confidences else {})
        rows = list(map(separator.join, zip(*self.columns, *added.values(), strict=True)))
        if self.header_line is None:
            return rewritten(self.lines, self.token_lines, rows)
        header = separator.join([*self.column_names, *added])
        return rewritten(self.lines, [self.header_line, *self.token_lines], [header, *rows])


def read_columns(
    path: StrPath,
    label_column: Column | None = None,
    columns: Sequence[Column] | None = None,
    *,
    encoding: str | None = None,
    categorical: Sequence[Column] = (),
    numeric: Sequence[Column] = (),
) -> LabelledSequences:
    """Read a column file as training or test data for a tagger.

    The file has one token a line, tabs or spaces between columns and a blank line between
    sequences. Comments and ``-DOCSTART-`` lines are skipped.

    Parameters
    ----------
    path : str or path-like
        The file, plain or compressed; ``"-"`` is standard input.
    label_column : int or str, optional
        The column that holds the labels, counted from 0 or named by the file's header. With
        the default, a last column that does not look like labels is an error.
    columns : sequence of int or str, optional
        The input columns, by default all but the label.
    encoding : str, optional
        The file's encoding, detected by default.
    categorical, numeric : sequence of int or str, optional
        Columns of numbers that hold symbols, and those that hold measurements, where the file
        does not show it.

    Returns
    -------
    X : list of list of str or tuple
        The tokens of each sequence: strings for one column of text, and otherwise tuples, in
        which measurements are floats, and NaN if they are missing. A model matches the columns
        of files with a header by their names.
    y : list of list of str
        Their labels.
    """
    table = parse_columns(read_text(path, encoding), display_name(path))
    label, inputs = table.choose(label_column, columns)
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


def parse_columns(
    text: str, name: str, *, spaces_in_tokens: bool = False, known_names: Collection[str] = ()
) -> ColumnFile:
    """Parse the text of a column file; `name` is what messages call it.

    With `spaces_in_tokens`, a file that is mostly one word a line has one column, even where
    a line holds a space. `known_names` are those in the training file's header.
    """
    text = take(name, text, sequences_end)
    lines = split_lines(text, name)
    reader = RowReader(name, lines, spaces_in_tokens)
    header = reader.find_header(known_names) if is_first(name) else None
    own = [] if header is None else [n.strip('"') for n in reader.rows[header].split("\t")]
    names = held(name, "header", lambda: own)

    token_lines, bounds = reader.find_tokens(header)
    require_evidence(name, token_lines)
    columns = split_columns(list(map(reader.rows.__getitem__, token_lines)), reader.width)
    if reader.separator == "\t" and '"' in text:
        columns = _unquote(columns, name)
    return ColumnFile(name, lines, token_lines, bounds, columns, names, reader.separator, header)


def _unquote(columns: list[list[str]], name: str) -> list[list[str]]:
    """Undo a spreadsheet's quoting, unless a quote could be part of a token."""
    quoted = {cell for cell in set().union(*columns) if '"' in cell}
    plain = {cell: cell[1:-1].replace('""', '"') for cell in filter(_QUOTED.fullmatch, quoted)}
    had_to = all(re.search('[",;]', cell) for cell in plain.values())
    is_quoting = len(plain) == len(quoted) and (had_to or quoted.issuperset(columns[0]))
    if not held(name, "is quoted", lambda: is_quoting if quoted else None):
        return columns
    return [[plain.get(cell, cell) for cell in column] for column in columns]


def _likelier_label(columns: list[list[str]]) -> int | None:
    """Return the column that holds the labels, if the last one looks like words instead."""
    first, last = set(columns[0]), set(columns[-1])
    if len(last) <= len(first) and len(last) <= 1000:
        return None
    if all(map(SPAN_TAG.fullmatch, first)) and not all(map(SPAN_TAG.fullmatch, last)):
        return 0
    # Words rarely repeat in a small file, and run to hundreds in a large one.
    if len(last) > 2 * len(first) and len(last) > min(len(columns[0]) / 5, 200):
        return 0
    if len(last) > 1000:
        return min(range(len(columns) - 1), key=lambda column: len(set(columns[column])))
    return None

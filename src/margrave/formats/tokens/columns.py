"""Column files, as in the CoNLL tasks: one token a line, a blank line between sequences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from margrave.formats.pieces import held, is_first, require_evidence
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens.column_rows import DOCUMENT_START, RowReader
from margrave.formats.tokens.grouping import regroup, whole_sequences
from margrave.formats.tokens.parsed_file import (
    Hints,
    ParsedFile,
    new_columns,
    split_columns,
    unquoted,
    words_of,
)
from margrave.formats.wording import inert


@dataclass(frozen=True)
class ColumnFile(ParsedFile):
    """A column file. Predictions go in a new last column, as conlleval expects."""

    header_line: int | None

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
        added = new_columns(predictions, confidences)
        rows = list(map(separator.join, zip(*self.columns, *added.values(), strict=True)))
        others = {
            index: separator.join([*self._marker(line), *["O", "1.0000"][: len(added)]])
            for index, line in enumerate(self.lines)
            if DOCUMENT_START in line
        }
        if self.header_line is not None:
            others[self.header_line] = separator.join([*self.column_names, *added])
        return rewritten(self.lines, [*others, *self.token_lines], [*others.values(), *rows])

    def _marker(self, line: str) -> list[str]:
        """Return a document's marker with a cell for each column, as conlleval needs."""
        return [*words_of(line), *["O"] * self.width][: max(self.width, len(words_of(line)))]


def parse(text: str, name: str, hints: Hints = Hints()) -> ColumnFile:  # noqa: B008
    """Parse the text of a column file; `name` is what messages call it.

    After training on tabs, a file that is mostly one word a line has one column, even where a line
    holds a space.
    """
    text = whole_sequences(text, name)
    lines = split_lines(text, name)
    reader = RowReader(name, lines, spaces_in_tokens=hints.separator == "\t")
    header = reader.find_header(hints.names) if is_first(name) else None
    own = [] if header is None else [n.strip('"') for n in reader.rows[header].split("\t")]
    names = held(name, "header", lambda: own)

    token_lines, bounds = reader.find_tokens(header)
    require_evidence(name, token_lines)
    columns = split_columns(list(map(reader.rows.__getitem__, token_lines)), reader.width)
    if reader.separator == "\t" and '"' in text:
        columns = _unquote(columns, name)
    found = token_lines, bounds, columns, names, reader.separator, header
    return regroup(ColumnFile(name, lines, *found, format="columns"), text, hints)


def _unquote(columns: list[list[str]], name: str) -> list[list[str]]:
    """Undo a spreadsheet's quoting, unless a quote could be part of a token."""
    quoted = {cell for cell in set().union(*columns) if '"' in cell}
    plain = {cell: unquoted(cell) for cell in quoted if unquoted(cell) != cell}
    had_to = all(re.search('[",;]', cell) for cell in plain.values())
    is_quoting = len(plain) == len(quoted) and (had_to or quoted.issuperset(columns[0]))
    if not held(name, "is quoted", lambda: is_quoting if quoted else None):
        return columns
    return [[plain.get(cell, cell) for cell in column] for column in columns]

"""CSV with a token a row. A column of ids, or an empty row, says where a sequence ends."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from margrave.formats.detection import LIKELY, SURE, first_lines, is_named
from margrave.formats.pieces import Piece, is_first, require_evidence
from margrave.formats.tabular.values import is_number
from margrave.formats.tokens import headers, roles
from margrave.formats.tokens.grouping import regroup
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, new_columns, words_of

if TYPE_CHECKING:
    from margrave.formats.tabular.sheet import Sheet

_ENDS_IN_A_CELL = re.compile(r'[,;] *("[^"]*"|[^\s,;]*) *$')
_ENDS_IN_TAGS = re.compile(r"[,;]((O|[BI]-[^\s,;]+) )++(O|[BI]-[^\s,;]+)$")
_QUOTED_OR_PADDING = re.compile(r'"[^"]*"|(?<=[,;]) +|(?<! ) ++(?=[,;])')
_ROWS_OF_TITLES, _ROWS_UNDER_HEADER = 10, 2000
_MOSTLY = 0.9


@dataclass(frozen=True)
class CsvFile(ParsedFile):
    """Predictions go in a new last column."""

    sheet: "Sheet"

    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        sheet = self.sheet
        if len(sheet.row_lines) > len(predictions):  # the last sequence went to the next piece
            sheet = sheet.until(len(predictions), "\n".join(self.lines))
        added = new_columns(predictions, confidences)
        return sheet.with_columns(list(added), list(added.values()))


def sureness(text: str, name: str) -> float:
    """Be sure of a header between commas or semicolons; without one, rows must end in a cell."""
    rows = [line for line in first_lines(text) if line.strip(" ,;")]
    if not rows or 2 * sum("\t" in row for row in rows) > len(rows):
        return 0
    for mark in ",;":
        for cells in split_rows(rows[:_ROWS_OF_TITLES], mark):
            if sum(roles.is_heading(cell.strip()) for cell in cells) > 1:
                return SURE
        first, *below = split_rows(rows, mark) or [[]]
        below = [row for row in below if len(row) == len(first) > 1]
        if len(below) >= _MOSTLY * (len(rows) - 1) and headers.is_likely_header(first, below):
            return SURE if " " not in rows[0] else LIKELY
    rows = rows[min(len(rows) // 4, _ROWS_OF_TITLES) :]
    if 2 * sum(bool(_ENDS_IN_TAGS.search(row)) for row in rows) > len(rows):
        return LIKELY
    n_ended = sum(bool(_ENDS_IN_A_CELL.search(row[-1000:])) and not is_number(row) for row in rows)
    if n_ended < _MOSTLY * len(rows):
        return 0
    n_spaced = sum(len(words_of(_QUOTED_OR_PADDING.sub("", row))) > 1 for row in rows)
    return SURE if is_named(name, ".csv") else LIKELY * (2 * n_spaced < len(rows) > 1)


def split_rows(lines: list[str], mark: str) -> list[list[str]]:
    """Return the cells of a sample's rows, or none if it is no CSV."""
    try:
        return list(csv.reader(lines, delimiter=mark, skipinitialspace=True))
    except csv.Error:
        return []


def parse(text: str, name: str, hints: Hints) -> CsvFile:
    sheet = read_sheet(text, name, hints)
    lines, rows = sheet.text.split("\n"), list(map(int, sheet.row_lines))
    require_evidence(name, rows)
    starts = [
        k
        for k, (before, row) in enumerate(pairwise([-1, *rows]))
        if not k or (row > before + 1 and not lines[row - 1].strip(f' \t"{sheet.separator}'))
    ]
    found = [*starts, len(rows)], list(map(list, sheet.columns)), sheet.column_names
    table = CsvFile(name, lines, rows, *found, sheet.separator, sheet, format="csv")
    return regroup(table, sheet.text, hints)


def read_sheet(text: str, name: str, hints: Hints) -> "Sheet":
    """Parse a table of tokens or of sequences, under any titles."""
    from margrave.formats.tabular.sheet import continue_sheet, parse_sheet

    if isinstance(name, Piece) and not is_first(name):
        return continue_sheet(text, name)
    mark = separator_of(text) or (hints.separator if hints.separator in (",", ";") else ",")
    sheet = parse_sheet(text, name, header=True, separator=mark)
    first = sheet.column_names
    below = list(map(list, zip(*(c[:_ROWS_UNDER_HEADER] for c in sheet.columns), strict=True)))
    if not first or headers.is_header(first, below, hints.names):
        return sheet
    if not hints.format and headers.is_likely_header(first, below):
        return sheet
    return parse_sheet(text, name, header=False, separator=mark)


def separator_of(text: str) -> str | None:
    """Return the mark that most rows have. Words have both, and so mislead a sniffer."""
    rows = [_QUOTED_OR_PADDING.sub("", line) for line in first_lines(text) if line.strip()]
    counts = {mark: sum(mark in row for row in rows) for mark in ";,\t"}
    mark = max(counts, key=counts.__getitem__)
    return mark if 2 * counts[mark] > len(rows) else None

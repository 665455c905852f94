"""Cut a CSV, TSV or whitespace table into cells. What the cells mean is for `schema` to say."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from margrave._core.warnings import warn
from margrave.formats import limits
from margrave.formats.tabular.values import as_number, decimal_mark, is_missing, is_number
from margrave.formats.tokens.parsed_file import Column, commonest, find_column
from margrave.formats.wording import count_of

_SEPARATORS = "\t;,| "
# What would mislead the sniffer: comments, quoted text, runs of spaces, and padding.
_NOISE = ((r"(?m)^#.*\n(?=.)", ""), (r'"[^"\n]*"', "x"), (" +", " "), (r" ?([\t;,|\n]) ?", r"\1"))
_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 1 << 16


class Row(NamedTuple):
    lines: range  # several, if a quoted cell holds a line end
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """A table with one example a row. It keeps its lines, to be written back with predictions."""

    name: str
    lines: list[str]
    separator: str
    header: Row | None
    row_lines: list[range]
    columns: Sequence[Sequence[str]]

    @property
    def column_names(self) -> list[str]:
        return self.header.cells if self.header else []

    @property
    def data_columns(self) -> range:
        """All columns but row numbers, which pandas and R write first, under no name."""
        return range(self.column_names[:1] == [""], len(self.columns))

    def where(self, row: int) -> str:
        """Return the file and line of a row, for a message."""
        return f"{self.name}, line {self.row_lines[row].start + 1}"

    def title(self, column: int) -> str:
        """Return what messages call a column."""
        return f"column {self.column_names[column]!r}" if self.header else f"column {column}"

    def index(self, column: Column) -> int:
        return find_column(self.name, column, len(self.columns), self.column_names)

    def numbers(self, column: int) -> list[float]:
        """Return a column as numbers, with NaN for what is missing."""
        cells = self.columns[column]
        decimal = decimal_mark(cells) or self._decimal or self._guess_decimal(column)
        values = {}
        for cell in dict.fromkeys(cells):
            value = math.nan if is_missing(cell) else as_number(cell, decimal)
            if value is None or math.isinf(value):
                mark = f" with {decimal!r} as its decimal mark" if is_number(cell) else ""
                fault = "finite" if value else f"a number{mark}"
                raise ValueError(
                    f"{self.where(cells.index(cell))}: {cell[:40]!r} in {self.title(column)} is "
                    f"not {fault}; mend it, leave it empty, or train with the column in "
                    "--categorical"
                )
            values[cell] = value
        return [values[cell] for cell in cells]

    def labels(self, column: int | None) -> list[str]:
        """Return a column in which every row must have a value. "NA" can be a label."""
        if column is None:
            raise ValueError(
                f"labels are needed here; if {self.name} has them, pass --label-column"
            )
        cells = list(self.columns[column])
        for row, cell in enumerate(cells):
            if cell in ("", "?"):
                raise ValueError(f"{self.where(row)}: the label is missing in {self.title(column)}")
        return cells

    def with_predictions(self, predictions: Sequence[str]) -> str:
        """Return the file's text with a new last column."""
        return self.with_columns(["predicted"], [predictions])

    def with_columns(self, names: Sequence[str], columns: Sequence[Sequence[str]]) -> str:
        """Return the file's text with these columns after its own."""
        cells = zip(*self.columns, *columns, strict=True)
        rows = [Row(at, list(row)) for at, row in zip(self.row_lines, cells, strict=True)]
        if self.header:
            rows.insert(0, Row(self.header.lines, [*self.header.cells, *names]))
        text, done = io.StringIO(), 0
        writer = csv.writer(text, delimiter=self.separator, lineterminator="\n")
        for row in rows:
            text.writelines(line + "\n" for line in self.lines[done : row.lines.start])
            writer.writerow(row.cells)
            done = row.lines.stop
        return text.getvalue() + "\n".join(self.lines[done:])

    @cached_property
    def _decimal(self) -> str | None:
        return decimal_mark(chain.from_iterable(self.columns))

    def _guess_decimal(self, column: int) -> str:
        """Choose for a file whose numbers are all whole, or like 1,234 and 1.234."""
        cells = self.columns[column]
        row = next((i for i, cell in enumerate(cells) if "," in cell and is_number(cell)), None)
        if row is None:
            return "."
        decimal = "." if self.separator == "," else ","
        warn(
            f"{self.where(row)}: {cells[row]!r} was read as {as_number(cells[row], decimal)}; if "
            "that is wrong, save the file with decimal points and no thousands separators"
        )
        return decimal


def parse_sheet(
    text: str,
    name: str,
    *,
    header: bool | None = None,
    separator: str | None = None,
    known_names: Iterable[str] = (),
) -> Sheet:
    """Parse the text of a table; `name` is what messages call it.

    The separator, and whether there is a header, are judged from the text unless they are given.
    A first row that holds all of `known_names` is a header.
    """
    lines = text.split("\n")
    separator = separator or _sniff_separator(text)
    rows = list(_split(lines, separator, name))
    width, _ = commonest(len(row.cells) for row in rows)
    limits.COLUMNS.check(width, name)
    rows = [row for row in rows if not _is_comment(row, width)]
    if not rows:
        return Sheet(name, lines, separator, None, [], [])
    start = _count_titles(rows, width)
    titles, rows = rows[:start], _fit(rows[start:], width, name)

    known = {known.casefold() for known in known_names}
    if header is None:
        is_known = bool(known) and known <= {cell.casefold() for cell in rows[0].cells}
        header = is_known or _is_header(rows, name)
    if not header:  # then what looked like a title may be a short or damaged row
        rows = _fit([row for row in titles if _may_be_data(row, separator)], width, name) + rows
    first = rows[0] if header else None
    if first:  # files that were joined repeat their header
        rows = [row for row in rows if row.cells != first.cells]
    columns = list(zip(*(row.cells for row in rows), strict=True)) or [()] * width
    while len(columns) > 1 and not any(columns[-1]) and not (first and first.cells[-1]):
        columns.pop()  # a separator at the end of each line
        if first:
            first.cells.pop()
    return Sheet(name, lines, separator, first, [row.lines for row in rows], columns)


def _split(lines: list[str], separator: str, name: str) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    source = (line.replace("\t", " ").strip(" ") for line in lines) if separator == " " else lines
    ended = (line.rstrip(" ") + "\n" for line in source)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True)
    start = 0
    try:
        for cells in reader:
            cells = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
            if any(cells):
                yield Row(range(start, reader.line_num), cells)
            start = reader.line_num
    except csv.Error as error:
        is_long = "field limit" in str(error)
        raise ValueError(
            f"{name}, line {start + 1}: {'a cell is too long, or ' * is_long}a quoted cell "
            f"does not end properly ({error})"
        ) from None


def _sniff_separator(text: str) -> str:
    """Return the separator that CleverCSV finds in the first rows; a tab for a single column."""
    import clevercsv

    sample = text[:_SAMPLE_CHARACTERS]
    for pattern, plain in _NOISE:
        sample = re.sub(pattern, plain, sample)
    rows = [row for row in sample.strip(" ").split("\n") if row][:_SAMPLE_ROWS]
    if _is_aligned(rows):
        return " "
    dialect = clevercsv.Detector().detect("\n".join(rows), _SEPARATORS)
    return (dialect and dialect.delimiter) or "\t"


def _is_aligned(rows: list[str]) -> bool:
    """Tell whether numbers are set apart by any mix of blanks, which is no dialect of CSV."""
    words = [word for row in rows for word in row.split()]
    cells = [cell for row in rows for cell in row.split("\t")]
    return (
        len({len(row.split()) for row in rows}) == 1
        and sum(map(is_number, words)) > sum(map(is_number, cells))
        and all(is_number(word) or not re.search("[;,|]", word) for word in words)
    )


def _is_comment(row: Row, width: int) -> bool:
    return (
        row.cells[0].startswith("#")
        and (len(row.cells) != width or not any(row.cells[1:]))
        and width > 1
    )


def _count_titles(rows: list[Row], width: int) -> int:
    """Count the rows above the table. A spreadsheet pads them to its width with empty cells."""
    fullest = max(sum(map(bool, row.cells)) for row in rows[:_SAMPLE_ROWS])
    for position, row in enumerate(rows):
        filled = sum(map(bool, row.cells))
        if _fits(row, width) and (filled > fullest / 2 or not row.cells[0]):
            return position
    return 0


def _may_be_data(row: Row, separator: str) -> bool:
    is_cut = separator != " " and sum(map(bool, row.cells)) > 1
    return is_cut or 2 * sum(map(is_number, row.cells)) >= sum(map(bool, row.cells))


def _fits(row: Row, width: int) -> bool:
    return len(row.cells) >= width and not any(row.cells[width:])


def _fit(rows: list[Row], width: int, name: str) -> list[Row]:
    """Return the rows without surplus empty cells, or raise if one has another width."""
    for row in rows:
        if not _fits(row, width):
            raise ValueError(
                f"{name}, line {row.lines.start + 1}: found {count_of(len(row.cells), 'column')}, "
                f"but other lines have {width}"
            )
        del row.cells[width:]
    return rows


def _is_header(rows: list[Row], name: str) -> bool:
    """Tell whether the first row differs in kind from those below it."""
    first, *rest = (row.cells for row in rows[: 10 * _SAMPLE_ROWS])
    if len(first) > 2 and first[:-1] == list(map(str, range(len(first) - 1))):
        return True  # the names that pandas gives
    is_new = []  # for each column of categories, whether its first cell is not among them
    for cell, *below in zip(first, *rest, strict=True):
        values = [value for value in below if not is_missing(value)]
        if 2 * sum(map(is_number, values)) > len(values):
            if not is_number(cell) and not is_missing(cell):
                return True
        elif 2 * len(set(values)) <= len(values) and values:
            is_new.append(cell not in values)
    has_numbers = any(map(is_number, first))
    if not all(is_new) or (not is_new and (has_numbers or len(rest) < 2)):
        return False
    if has_numbers or not is_new:
        warn(
            f"{name}, line {rows[0].lines.start + 1} was read as an example, though it may be a "
            "header; if it names the columns, train with --header"
        )
        return False
    return True

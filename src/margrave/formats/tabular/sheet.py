"""A CSV, TSV or whitespace table as columns of cells. What they mean is for `schema` to say."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from margrave._core import checks
from margrave.formats import limits
from margrave.formats.faults import Faults, refuse
from margrave.formats.pieces import Piece, at_line, decisions_of, held
from margrave.formats.positions import Column, commonest, find_column
from margrave.formats.tabular import dialect
from margrave.formats.tabular.values import (
    as_number,
    decimal_mark,
    held_mark,
    is_missing,
    is_number,
    mark_beside_thousands,
    tidy,
)
from margrave.formats.wording import inert

if TYPE_CHECKING:  # the command starts without NumPy
    from margrave.formats.tabular.grid import Grid

_HEAD_ROWS = 2000  # enough to meet a rare category
_HEAD_CELLS = 20_000
EARLIER = range(-1, 0)  # the lines of a header that was in another piece


class _Shape(NamedTuple):
    separator: str
    header: list[str]  # as the file spells it
    names: list[str]
    width: int
    n_columns: int  # without any empty ones at the end


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table with one example a row. It keeps its text, to be written back with predictions."""

    name: str
    text: str
    separator: str
    header: range | None  # its lines
    column_names: list[str]  # empty without a header
    row_lines: Sequence[int]  # each example's first
    columns: Sequence[Sequence[str]]
    given_decimal: str | None  # for columns that do not show their own mark
    encoding: str | None = field(default=None, kw_only=True)  # for a model to remember
    _texts: dict[int, list[str]] = field(default_factory=dict, init=False, repr=False)
    _counts: dict[int, Counter[str]] = field(default_factory=dict, init=False, repr=False)

    @property
    def data_columns(self) -> range:
        """All columns but row numbers, which pandas and R write first, under no name."""
        return range(self.column_names[:1] == [""], len(self.columns))

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark that was given or shown, or else the one that whole numbers imply."""
        if self.shown_decimal or not self._has_marks:
            return self.shown_decimal
        return next(filter(None, map(mark_beside_thousands, self.columns)), None)

    @cached_property
    def shown_decimal(self) -> str | None:
        """The decimal mark that was given, or the only one with which some number can be read."""
        samples = chain.from_iterable(map(self.sample, range(len(self.columns))))
        if mark := self.given_decimal or decimal_mark(samples):
            return mark
        if self._grid.source.separator == ",":  # then no cell holds a comma
            return "."
        return decimal_mark(chain.from_iterable(self.columns)) if self._has_marks else None

    def with_decimal(self, assume: Callable[[], str | None]) -> "Sheet":
        """Return a later table with the mark that its file has shown, or else the one assumed."""
        mark = decisions_of(self.name).get("mark of the table") or self.shown_decimal
        assumed = None if mark else held(self.name, "implied mark", assume)
        cells = chain.from_iterable(self.columns) if not mark and self._has_marks else ()
        mark = held_mark(self.name, "the table", mark, assumed, cells)
        return replace(self, given_decimal=mark or assumed)

    def where(self, row: int) -> str:
        """Return the file and line of a row, for a message."""
        return at_line(self.name, self.row_lines[row])

    def title(self, column: int) -> str:
        """Return what messages call a column."""
        return f"column {self.column_names[column]!r}" if self.header else f"column {column}"

    def index(self, column: Column) -> int:
        """Return a column's position. A number that is no position may be a name, such as 2020."""
        width = len(self.columns)
        is_name = str(column) in self.column_names and column not in range(-width, width)
        return find_column(self.name, str(column) if is_name else column, width, self.column_names)

    def texts(self, column: int) -> list[str]:
        """Return a column of labels or categories, which is kept, as it is read several times."""
        if column not in self._texts:
            self._texts[column] = list(self.columns[column])
        return self._texts[column]

    def counts(self, column: int) -> Counter[str]:
        """Return how often each cell occurs in a column of labels or categories."""
        if column not in self._counts:
            self._counts[column] = Counter(self.texts(column))
        return self._counts[column]

    def sample(self, column: int) -> list[str]:
        """Return some cells of a column, spread over the whole file."""
        return list(self.columns[column][:: len(self.row_lines) // dialect.SAMPLE_ROWS + 1])

    def is_plain(self, column: int) -> bool:
        """Tell whether a column holds only numbers as programs write them, and missing values."""
        return column in self._plain

    def numbers(self, column: int) -> Any:
        """Return a column as an array of numbers, with NaN for what is missing."""
        import numpy as np

        if self.is_plain(column):
            return self._plain[column]
        cells = list(self.columns[column])
        shown = held(self.name, f"mark of column {column}", lambda: decimal_mark(cells))
        decimal = shown or self.decimal or self._assume_point(column)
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
        return np.fromiter(map(values.__getitem__, cells), float, len(cells))

    def gaps(self, column: int) -> Any:
        """Return the rows in which a column of numbers has no value."""
        import numpy as np

        if self.is_plain(column):
            return np.flatnonzero(np.isnan(self._plain[column]))
        return [row for row, cell in enumerate(self.columns[column]) if is_missing(cell)]

    def labels(self, column: int | None) -> list[str]:
        """Return a column in which every row must have a value. "NA" can be a label."""
        if column is None:
            raise ValueError(
                f"labels are needed here; if {self.name} has them, pass --label-column"
            )
        cells = self.texts(column)
        if not self.counts(column).keys().isdisjoint(("", "?")):
            places = (self.where(row) for row, cell in enumerate(cells) if cell in ("", "?"))
            refuse(
                self.name, (f"{at}: the label is missing in {self.title(column)}" for at in places)
            )
        return cells

    def with_predictions(self, predictions: Sequence[str]) -> str:
        """Return the file's text with a new last column."""
        return self.with_columns(["predicted"], [predictions])

    def with_columns(self, names: Sequence[str], columns: Sequence[Sequence[str]]) -> str:
        """Return the file's text with these columns after its own."""
        lines, text, done = self.text.split("\n"), io.StringIO(), 0
        rows = zip(self._grid.rows(), zip(*columns, strict=True), strict=True)
        heads = (row for row in self._grid.source.rows() if row.lines == self.header)
        has_header = self.header not in (None, EARLIER)
        writer = csv.writer(text, delimiter=self.separator, lineterminator="\n")
        for row, added in chain([(next(heads), names)] if has_header else [], rows):
            text.writelines(line + "\n" for line in lines[done : row.lines.start])
            writer.writerow([*row.cells[: len(self.columns)], *map(inert, added)])
            done = row.lines.stop
        return text.getvalue() + "\n".join(lines[done:])

    def until(self, n_rows: int, text: str) -> "Sheet":
        """Return the first rows, given the text that holds them."""
        grid = replace(
            self._grid, lines=self._grid.lines[:n_rows], starts=self._grid.starts[:n_rows]
        )
        return replace(self, text=text, row_lines=grid.lines, columns=grid)

    @cached_property
    def _has_marks(self) -> bool:
        return any(re.search(rf"\{mark}[0-9]", self._grid.source.text) for mark in ".,")

    @property
    def _grid(self) -> "Grid":
        return cast("Grid", self.columns)

    @cached_property
    def _plain(self) -> dict[int, Any]:
        """The columns of plain numbers, read in bulk."""

        def starts_with_number(column: int) -> bool:
            return all(is_number(cell) or is_missing(cell) for cell in self.columns[column][:3])

        found: dict[int, Any] = {}
        for is_likely, run in groupby(range(len(self.columns)), starts_with_number):
            columns = list(run)
            found |= self._read_plain(range(columns[0], columns[-1] + 1)) if is_likely else {}
        return found

    def _read_plain(self, columns: range) -> dict[int, Any]:
        # As a closure that calls itself, this would keep every piece of a long file in a cycle.
        numbers = self._grid.plain_numbers(columns, self.decimal or ".")
        if numbers is not None:
            return dict(zip(columns, numbers.T, strict=True))
        half = len(columns) // 2
        return self._read_plain(columns[:half]) | self._read_plain(columns[half:]) if half else {}

    def _assume_point(self, column: int) -> str:
        """Choose for a file whose numbers are all whole, or like 1,234 and 1.234."""
        if self.separator != ",":  # or else its commas group thousands, as in English
            for row, cell in enumerate(self.columns[column]):
                if "," in cell and is_number(cell):
                    raise ValueError(
                        f"{self.where(row)}: {cell!r} in {self.title(column)} may be "
                        f"{as_number(cell, ',')} or {as_number(cell, '.'):.0f}; train with "
                        "--decimal , for the first or --decimal . for the second (decimal= in "
                        "Python), or write it without the comma"
                    )
        return "."


def parse_sheet(
    text: str,
    name: str,
    *,
    header: bool | None = None,
    separator: str | None = None,
    known_names: Iterable[Column] = (),
    decimal: str | None = None,
    header_if_in_doubt: bool | None = None,
) -> Sheet:
    """Parse the text of a table; `name` is what messages call it.

    The separator, the decimal mark and whether there is a header are judged from the text unless
    they are given. A first row that holds `known_names` is a header; positions among those count
    for nothing.
    """
    from margrave.formats.tabular.grid import Unquoted, fits, is_comment

    if decimal is not None:
        checks.one_of("decimal", decimal, (".", ","))
    separator = separator or dialect.sniff_separator(text)
    source = Unquoted.of(text, separator, name)
    text = name.text if isinstance(name, Piece) else text  # less any unfinished row
    is_wide = source.separator in source.text
    rows = (
        row for row in source.rows() if not (len(row.cells) == 1 and is_comment(row, 1 + is_wide))
    )
    head = list(islice(rows, 20))
    n_rows = _HEAD_CELLS // max([1, *(len(row.cells) for row in head)])
    n_rows = min(max(n_rows, dialect.SAMPLE_ROWS), _HEAD_ROWS)
    head += islice(rows, n_rows)
    width, _ = commonest(len(row.cells) for row in head)
    limits.COLUMNS.check(width, name)
    if not (head := [row for row in head if not is_comment(row, width)]):
        return Sheet(name, text, separator, None, [], [], [], decimal or ".")
    fullest = max(sum(map(bool, row.cells)) for row in head[: dialect.SAMPLE_ROWS])
    is_row = (fits(row, width) and not dialect.is_title(row.cells, fullest) for row in head)
    start = next((position for position, found in enumerate(is_row) if found), 0)
    titles, first = head[:start], head[start]
    with Faults(name) as faults:
        rows = (row for row in head[start:] if source.is_example(row, width, faults))
        examples = [row.cells[:width] for row in rows]
    names, *rest = examples

    if header is None:
        known = [str(known) for known in known_names if known not in range(-width, width)]
        header = dialect.has_names(names, known) or dialect.is_header(names, rest)
    if header is None and (header := header_if_in_doubt) is None:
        raise ValueError(
            f"{at_line(name, first.lines.start)} may be a header or an example; pass --header "
            "or --no-header (header= in Python)"
        )
    if not header:  # then what looked like a title may be a short or damaged row
        first = next((row for row in titles if dialect.may_be_data(row.cells, separator)), first)
    spelled = source.spelling(first) if header else []
    grid, names = source.grid(first, width, spelled), list(map(tidy, names)) if header else []
    while len(grid) > 1 and not any(names[-1:]) and not any(grid[-1]):
        grid, names = grid.without_last(), names[:-1]  # a separator at the end of each line
    decisions_of(name)["table"] = _Shape(separator, spelled, names, width, len(grid))
    lines = first.lines if header else None
    return Sheet(name, text, separator, lines, names, grid.lines, grid, decimal)


def continue_sheet(text: str, name: Piece) -> Sheet:
    """Parse a later piece of a table as the first was parsed."""
    from margrave.formats.tabular.grid import Row, Unquoted

    shape: _Shape = name.decisions["table"]
    source, start = Unquoted.of(text, shape.separator, name), Row(range(1), [])
    grid = source.grid(start, shape.width, shape.header)
    while len(grid) > shape.n_columns and not any(grid[-1]):
        grid = grid.without_last()
    if len(grid) > shape.n_columns:
        grid = source.grid(start, shape.n_columns, shape.header)  # to name the line
    header = EARLIER if shape.header else None
    return Sheet(name, name.text, shape.separator, header, shape.names, grid.lines, grid, None)

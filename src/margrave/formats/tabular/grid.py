"""Cut a table's text into cells, which stay in the text until someone asks for them.

A string for every cell would take twenty times the file's size, and most of the time.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from margrave.formats.faults import Faults
from margrave.formats.memory import require_memory
from margrave.formats.pieces import at_line, is_last, take
from margrave.formats.tabular.values import MISSING, tidy
from margrave.formats.wording import count_of

_BLOCK_CHARACTERS = 1 << 18
_BLOCK_CELLS = 1 << 15
_CELL_BYTES = 32  # its offset, its number, its feature, and its share of the row's label and line
# Text that has been read holds neither, so they stand for what quotes would have to protect.
_SEPARATOR, _LINE_END = "\0", "\r"


class Row(NamedTuple):
    lines: range  # several, if a quoted cell holds a line end
    cells: list[str]
    start: int = 0  # its offset in the unquoted text


@dataclass(frozen=True)
class Unquoted:
    """A table's text in which every separator ends a cell. Rows keep their lines' numbers."""

    name: str
    text: str
    separator: str

    @classmethod
    def of(cls, text: str, separator: str, name: str) -> "Unquoted":
        if separator != " " and '"' in text:  # most quotes protect nothing
            edge = f"[^{separator}\n]"
            bare = re.sub(f'"(?<!{edge}")([^"{separator}\n]*)"(?!{edge})', r"\1", text)
            text = text if '"' in bare else bare
        if separator != " " and '"' not in text:
            return cls(name, text, separator)
        return cls(name, _without_quotes(text, separator, name), _SEPARATOR)

    def rows(self) -> Iterator[Row]:
        """Yield the rows that are not empty. This is slow, and meant for the first few."""
        filled, start, stop, line = re.compile(rf"[^\s{self.separator}]"), 0, 0, 0
        while found := filled.search(self.text, stop):
            before, start = start, self.text.rfind("\n", 0, found.start()) + 1
            line, stop = line + self.text.count("\n", before, start), _next_line(self.text, start)
            yield self.row(start, line)

    def row(self, start: int, line: int) -> Row:
        """Return the row at an offset, with its cells as the file spells them."""
        text = self.text[start : _next_line(self.text, start)]
        cells = text.replace(_LINE_END, "\n").split(self.separator)
        lines = range(line, line + text.count(_LINE_END) + 1)
        return Row(lines, list(map(str.strip, cells)), start)

    def is_example(self, row: Row, width: int, faults: Faults) -> bool:
        """Tell an example from a comment or an empty row. One of another width is a fault."""
        if is_comment(row, width) or not any(row.cells):
            return False
        if not (is_sound := fits(row, width)):
            faults.add(
                f"{at_line(self.name, row.lines.start)}: found "
                f"{count_of(len(row.cells), 'column')}, but other lines have {width}"
            )
        return is_sound

    def spelling(self, row: Row) -> list[str]:
        """Return a row's cells with their padding."""
        line = self.text[row.start : _next_line(self.text, row.start)]
        return line.removesuffix("\n").split(self.separator)

    def grid(self, first: Row, width: int, names: list[str]) -> "Grid":
        """Find the examples from a row on, given the `spelling` of any header."""
        mark = ord(self.separator if width > 1 else "\n")  # NumPy counts faster than str does
        n_marks = sum(int(np.count_nonzero(_codes(b) == mark)) for _, b in _blocks(self.text))
        n_rows = n_marks // max(width - 1, 1) + 1
        require_memory(_CELL_BYTES * n_rows * width, f"reading {self.name}", "split the file")
        kind = np.int32 if len(self.text) < 2**31 - 1 else np.int64
        lines, starts = np.empty(n_rows, kind), np.empty((n_rows, width + 1), kind)
        header = self.separator.join(names)
        line, done = first.lines.start, 0
        with Faults(self.name) as faults:
            for start, block in _blocks(self.text, first.start):
                if block.isspace():
                    line += block.count("\n")
                    continue
                kept, offsets, n_lines = self._scan(block, start, line, width, header, faults)
                rows = slice(done, done := done + len(kept))
                lines[rows], starts[rows], line = line + kept, offsets, line + n_lines
                starts[rows] += start
        return Grid(self, lines[:done], starts[:done])

    def _scan(
        self, block: str, start: int, line: int, width: int, header: str, faults: Faults
    ) -> Any:
        """Return a block's lines that are examples, their cells' offsets, and its line count."""
        # After a leading line end, each break's index is the offset in the block of the next cell.
        block = block if block.endswith("\n") else block + "\n"
        codes = _codes("\n" + block)
        is_end = codes == ord("\n")
        is_break = is_end | (codes == ord(self.separator))
        cells = np.flatnonzero(is_break)
        bounds = np.flatnonzero(is_end.take(cells))
        begins = cells[bounds[:-1]]
        initials = codes[begins + 1]
        is_kept = _is_ink(initials) & (initials != ord(self.separator))
        if not is_kept.all():
            is_kept = np.logical_or.reduceat(_is_ink(codes) & ~is_break, begins)
        if header and _codes(header)[0] in initials and header in block:  # joined files repeat it
            is_kept &= [text != header for text in block.split("\n")[:-1]]
        is_odd = (np.diff(bounds) != width) | (initials == ord("#"))
        for k in np.flatnonzero(is_kept & is_odd).tolist():
            is_kept[k] = self.is_example(self.row(start + int(begins[k]), line + k), width, faults)
        if not (kept := np.flatnonzero(is_kept)).size:
            return kept, 0, len(begins)
        windows = np.lib.stride_tricks.sliding_window_view(cells, width + 1)
        return kept, windows[bounds[kept]], len(begins)


@dataclass(frozen=True, eq=False)
class Cells(Sequence[str]):
    """A column's cells, tidied; or the text of several adjacent columns in each row."""

    text: str
    starts: Any
    next_starts: Any

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return Cells(self.text, self.starts[rows], self.next_starts[rows])
        return _tidy(self.text[self.starts[rows] : self.next_starts[rows] - 1])

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(cache(_tidy), cells) for cells in self.blocks(_BLOCK_CELLS))

    def blocks(self, size: int) -> Iterator[list[str]]:
        """Yield the cells as the file spells them, so many at a time."""
        text = self.text
        for first in range(0, len(self), size):
            rows = slice(first, first + size)
            starts, stops = self.starts[rows].tolist(), (self.next_starts[rows] - 1).tolist()
            yield [text[start:stop] for start, stop in zip(starts, stops, strict=True)]


@dataclass(frozen=True, eq=False)
class Grid(Sequence[Cells]):
    """A table's columns."""

    source: Unquoted
    lines: Any  # each row's first
    starts: Any  # the offsets of each row's cells, and of what follows them

    def __len__(self) -> int:
        return int(self.starts.shape[1]) - 1

    def __getitem__(self, column: Any) -> Any:
        column = range(len(self))[column]
        return Cells(self.source.text, self.starts[:, column], self.starts[:, column + 1])

    def without_last(self) -> "Grid":
        return Grid(self.source, self.lines, self.starts[:, :-1])

    def rows(self) -> Iterator[Row]:
        return map(self.source.row, self.starts[:, 0].tolist(), self.lines.tolist())

    def plain_numbers(self, columns: range, decimal: str) -> Any:
        """Return adjacent columns as an array, or None unless each cell is plain or missing.

        A plain number is one that JSON could hold. msgspec reads those several times faster than
        NumPy does, and as exactly.
        """
        numbers = np.empty((len(self.lines), len(columns)), order="F")
        size = _BLOCK_CELLS // len(columns) + 1
        spans = Cells(self.source.text, self.starts[:, columns.start], self.starts[:, columns.stop])
        for k, block in enumerate(spans.blocks(size)):
            text = self.source.separator.join(block)
            if self.source.separator != ",":
                if ("," if decimal == "." else ".") in text:
                    return None
                text = text.replace(",", ".").replace(self.source.separator, ",")
            if (found := _decode(text)) is None or len(found) != len(block) * len(columns):
                return None
            numbers[k * size : (k + 1) * size] = found.reshape(len(block), -1)
        return numbers


def is_comment(row: Row, width: int) -> bool:
    is_marked = width > 1 and row.cells[0].startswith("#")
    return is_marked and (len(row.cells) != width or not any(row.cells[1:]))


def fits(row: Row, width: int) -> bool:
    return len(row.cells) >= width and not any(row.cells[width:])


def _codes(text: str) -> Any:
    return np.frombuffer(text.encode("latin-1", "replace"), np.uint8)  # a byte a character


def _is_ink(codes: Any) -> Any:
    return (codes > ord(" ")) & (codes != 0xA0)  # nor a no-break space


def _tidy(cell: str) -> str:
    return tidy(cell.replace(_LINE_END, "\n"))


def _decode(text: str) -> Any:
    """Return the numbers between commas, with NaN for the missing; or None."""
    try:
        numbers = msgspec.json.decode(f"[{text}]", type=list[float]) or [np.nan]
        # MessagePack writes a float as a mark and eight bytes, at six times np.array's speed.
        packed = msgspec.msgpack.encode(numbers)
        return np.ndarray(len(numbers), ">f8", packed, len(packed) - 9 * len(numbers) + 1, (9,))
    except (msgspec.DecodeError, UnicodeError):
        text = f",{text},"
    for mark in (mark for mark in MISSING if mark[:1] in text):  # twice: neighbours share a comma
        text = text.replace(f",{mark},", ",null,").replace(f",{mark},", ",null,")
    try:
        return np.array(msgspec.json.decode(f"[{text[1:-1]}]", type=list[float | None]), float)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _next_line(text: str, offset: int) -> int:
    return text.find("\n", offset) + 1 or len(text)


def _blocks(text: str, start: int = 0, stop: int | None = None) -> Iterator[tuple[int, str]]:
    """Yield blocks of whole lines, each with its offset."""
    stop = len(text) if stop is None else stop
    while start < stop:
        end = min(_next_line(text, start + _BLOCK_CHARACTERS), stop)
        yield start, text[start:end]
        start = end


def _without_quotes(text: str, separator: str, name: str) -> str:
    """Rewrite a table with our own separator. Only rows with quotes need the CSV reader."""
    written, done = io.StringIO(), 0

    def lines() -> Iterator[str]:
        nonlocal done
        while done < len(text):
            line = text[done : (done := _next_line(text, done))].removesuffix("\n")
            yield (
                line.replace("\t", " ").strip(" ") if separator == " " else line.rstrip(" ")
            ) + "\n"

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        quote = text.find('"', done)
        start = len(text) if quote < 0 else text.rfind("\n", 0, quote) + 1
        for _, block in _blocks(text, done, start):
            written.write(
                (_squeezed(block) if separator == " " else block).replace(separator, "\0")
            )
        if quote < 0:
            return written.getvalue()
        done = start
        try:
            row = _SEPARATOR.join(next(reader))
        except csv.Error as error:
            if "end of data" in str(error) and not is_last(name):  # the cell goes on
                take(name, text, lambda _: start)  # noqa: B023
                return written.getvalue()
            line, is_long = text.count("\n", 0, start), "field limit" in str(error)
            raise ValueError(
                f"{at_line(name, line)}: {'a cell is too long, or ' * is_long}a quoted cell "
                f"does not end properly ({error})"
            ) from None
        written.write(row.replace("\n", _LINE_END) + "\n" * (row.count("\n") + 1))


def _squeezed(block: str) -> str:
    """Return lines with one space for each run of blanks, and none at their ends."""
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace(" \n", "\n").replace("\n ", "\n").strip(" ")

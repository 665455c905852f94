"""Weka's ARFF files, dense and sparse, as tables whose columns have declared types."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from margrave._core.warnings import warn
from margrave.formats.faults import Faults
from margrave.formats.memory import require_memory
from margrave.formats.pieces import at_line, decisions_of
from margrave.formats.positions import require_rows
from margrave.formats.tabular.schema import (
    Field,
    Schema,
    category_fields,
    field_entries,
    number_fields,
)
from margrave.formats.tabular.sheet import EARLIER, Sheet
from margrave.formats.tabular.values import as_flag, finite_number, is_missing
from margrave.formats.text import rewritten
from margrave.formats.wording import count_of

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+")
_CELL = re.compile(rf"(?:^|,)\s*((?:(?:[0-9]+\s+)?(?:{_QUOTED}))?[^,]*)")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|([a-z]+)\b.*)")
_ENTRY = re.compile(r"([0-9]{1,9})\s+(.+)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")  # to Weka, a comma is white space
_LINE_BYTES, _CELL_BYTES = 100, 50
_NUMERIC = ("numeric", "real", "integer")


@dataclass
class Attribute(Sequence[str]):
    """A column. It stores only the cells that differ from what a sparse row leaves out."""

    name: str
    kind: str  # "numeric", "nominal", "string" or "date"
    values: dict[str, None]  # of a nominal attribute, in order
    n_rows: int = 0
    cells: dict[int, str] = field(default_factory=dict)

    @property
    def omitted(self) -> str:
        return next(iter(self.values), "0")

    @property
    def holds_numbers(self) -> bool:
        return self.kind == "numeric" or list(self.values) == ["0", "1"]

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row: Any) -> Any:
        rows = range(self.n_rows)[row]
        return (
            [self[k] for k in rows]
            if isinstance(rows, range)
            else self.cells.get(rows, self.omitted)
        )

    def __iter__(self) -> Iterator[str]:
        omitted = self.omitted
        return (self.cells.get(row, omitted) for row in range(self.n_rows))

    def stored_numbers(self, fill: float) -> list[float]:
        return [fill if cell == "?" else float(cell) for cell in self.cells.values()]

    def mean(self) -> float:
        n_known = self.n_rows - list(self.cells.values()).count("?")
        return sum(value / max(n_known, 1) for value in self.stored_numbers(0))


@dataclass(frozen=True, eq=False)
class Arff(Sheet):
    """A parsed file. Its header's lines are those of the attributes' declarations."""

    columns: list[Attribute]
    relation: str
    is_sparse: bool

    @property
    def meka_labels(self) -> list[int]:
        """The columns that ``-C n`` in the relation's name marks: the first n, or the last -n."""
        found = re.search(r"(?:^|[\s:])-C\s+(-?[0-9]{1,9})\b", self.relation)
        count, columns = int(found[1]) if found else 0, list(range(len(self.columns)))
        return columns[:count] if count >= 0 else columns[count:]

    def is_plain(self, column: int) -> bool:
        return self.columns[column].holds_numbers

    def gaps(self, column: int) -> Any:
        return [row for row, cell in self.columns[column].cells.items() if cell == "?"]

    def numbers(self, column: int) -> Any:
        import numpy as np

        if not self.columns[column].holds_numbers:
            return super().numbers(column)
        return np.array([math.nan if c == "?" else float(c) for c in self.columns[column]])

    def without_texts(self, columns: list[int]) -> list[int]:
        """Leave out strings and dates, which are seldom categories."""
        texts = [i for i in columns if self.columns[i].kind in ("string", "date")]
        if texts:
            warn(
                f"{self.name}: strings and dates, such as {self.title(texts[0])}, were left "
                "out; list them in --columns to read them as categories"
            )
        return [i for i in columns if i not in texts]

    def schema(self, label: int, inputs: list[int], categorical: set[int], scale: bool) -> Schema:
        """Learn from a training file."""
        numbers = [i for i in inputs if self.columns[i].holds_numbers and i not in categorical]
        if self.is_sparse and not scale:
            fields = {i: Field(i, None, self.columns[i].mean()) for i in numbers}
        else:
            fields = number_fields(self, numbers, scale)
        fields |= category_fields(self, set(inputs) - set(numbers))
        chosen = [fields[i] for i in inputs]
        return Schema(len(self.columns), self.column_names, label, chosen, ",", decimal=".")

    def matrix(self, schema: Schema, inputs: Sequence[int]) -> Any:
        """Return what `Schema.matrix` does, but never write out the zeros of sparse rows."""
        import numpy as np

        from margrave.formats.tabular.entries import Entries

        def entries(wanted: Field, column: int) -> Entries:
            attribute = self.columns[column]
            is_number = wanted.categories is None and attribute.holds_numbers
            if not is_number or wanted.fill is None or wanted.is_scaled:
                return field_entries(self, column, wanted)  # type: ignore[no-any-return]
            rows = np.fromiter(attribute.cells, np.int32)
            values = np.array(attribute.stored_numbers(wanted.fill))
            return Entries(rows, np.zeros_like(rows), values, (len(attribute), 1))

        return Entries.side_by_side(list(map(entries, schema.fields, inputs))).matrix(self.name)

    def with_flags(self, names: Sequence[str], columns: Sequence[int], flags: Any) -> str:
        """Return the file's text with 0/1 rows in these columns, or if none, in new ones."""
        lines, width = self.text.split("\n"), len(self.columns)
        if not columns:
            assert self.header is not None
            declared = (f"\n@attribute {_quote(name)} {{0,1}}" for name in names)
            if self.header != EARLIER:
                lines[self.header[-1]] += "".join(declared)
            columns = range(width, width + len(names))
        spellings = [self._spellings(column) for column in columns]
        indices, rows = self.row_lines, []
        for index, row in zip(indices, flags.tolist(), strict=True):
            code = _uncommented(lines[index])
            cells = _cells(code, width, "")
            for column, words, flag in zip(columns, spellings, row, strict=True):
                cells[column] = words[flag]
                if code[0] == "{" and words[flag] == words[2]:
                    del cells[column]
            if code[0] == "{":
                new = "{" + ",".join(f"{k} {cells[k]}" for k in sorted(cells)) + "}"
            else:
                new = ",".join(cells.values())
            rows.append(lines[index].replace(code, new, 1))
        return rewritten(lines, indices, rows)

    def _spellings(self, column: int) -> tuple[str, str, str]:
        """Return how a column writes 0 and 1, and what a sparse row leaves out."""
        values = self.columns[column].values if column < len(self.columns) else {}
        words = {as_flag(value): value for value in values}
        return words.get(0, "0"), words.get(1, "1"), next(iter(values), "0")


def sureness(text: str, name: str = "") -> bool:
    return re.search(r"(?im)^[ \t]*@relation\s", text[: 1 << 16]) is not None


def parse_arff(text: str, name: str) -> Arff:
    size = _LINE_BYTES * text.count("\n") + _CELL_BYTES * (text.count(",") - text.count(",0,"))
    require_memory(size, f"reading {name}", "split the file")
    lines = text.split("\n")
    content = ((index, code) for index, line in enumerate(lines) if (code := _uncommented(line)))
    relation, earlier = decisions_of(name).get("declarations", ("", []))
    attributes, declared = [replace(each, cells={}) for each in earlier], []
    for index, code in () if earlier else content:
        keyword = code.split()[0].lower()
        if code.lower() == "@data":
            break
        if keyword == "@relation":
            relation = code
        else:
            attributes.append(_declare(code, at_line(name, index)))
            declared.append(index)
    require_rows(name, attributes)
    decisions_of(name)["declarations"] = relation, [replace(each, cells={}) for each in attributes]

    row_lines: list[int] = []
    is_sparse = False
    with Faults(name) as faults:
        for index, code in content:
            place, is_sparse = at_line(name, index), is_sparse or code[0] == "{"
            try:
                for column, cell in _cells(code, len(attributes), place).items():
                    _store(attributes[column], len(row_lines), cell, place)
            except ValueError as error:
                faults.add(error)
            row_lines.append(index)
    require_rows(name, row_lines)
    for attribute in attributes:
        attribute.n_rows = len(row_lines)
    header = range(declared[0], declared[-1] + 1) if declared else EARLIER
    names = [attribute.name for attribute in attributes]
    return Arff(name, text, ",", header, names, row_lines, attributes, ".", relation, is_sparse)


def _uncommented(line: str) -> str:
    found = _BEFORE_COMMENT.match(line) if "%" in line else None
    return (found[0] if found else line).strip()


def _split(text: str) -> list[str]:
    has_quotes = "'" in text or '"' in text
    return [cell.strip() for cell in (_CELL.findall(text) if has_quotes else text.split(","))]


def _unquote(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] in "'\"":
        escapes = {"n": "\n", "r": "\r", "t": "\t"}
        cell = re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), cell[1:-1])
    return unicodedata.normalize("NFC", cell)


def _value(cell: str) -> str:
    """Return a category. One that a table would take for missing, such as NA, keeps quotes."""
    return f"'{text}'" if is_missing(text := _unquote(cell)) else text


def _quote(text: str) -> str:
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text).replace("\n", r"\n") + "'"


def _declare(code: str, place: str) -> Attribute:
    found = _ATTRIBUTE.fullmatch(code)
    kind = (found[3] or "nominal").lower() if found else ""
    if not found or (found[3] and kind not in (*_NUMERIC, "string", "date")):
        raise ValueError(
            f"{place}: expected @data, or @attribute with a name and a type (numeric, string, date "
            f"or values in braces), but found {code[:60]!r}"
        )
    listed = _split(found[2]) if kind == "nominal" else []
    values = dict.fromkeys(map(_value, _WORD.findall(listed[0]) if len(listed) == 1 else listed))
    return Attribute(_unquote(found[1]), "numeric" if kind in _NUMERIC else kind, values)


def _cells(code: str, width: int, place: str) -> dict[int, str]:
    """Return a dense or sparse row's cells by their columns, with any quotes."""
    if re.search(r",\s*\{[^{}]*\}$", code):
        raise ValueError(f"{place}: a weight in braces after a row is not supported")
    if code[0] != "{":
        cells = _split(code)
        cells = cells if len(cells) > 1 else _WORD.findall(code)
        if len(cells) < width or any(cells[width:]):
            found, declared = count_of(len(cells), "value"), count_of(width, "attribute")
            raise ValueError(f"{place}: found {found}, but the file declares {declared}")
        return dict(enumerate(cells[:width]))
    if code[-1] != "}":
        raise ValueError(f"{place}: a sparse row must end with }}")
    entries: dict[int, str] = {}
    words = _WORD.findall(code[1:-1])
    are_pairs = len(words) % 2 == 0 and all(map(str.isdigit, words[::2]))
    pairs = map(" ".join, zip(words[::2], words[1::2], strict=False))
    for text in pairs if are_pairs else filter(None, _split(code[1:-1])):  # a value with spaces
        entry = _ENTRY.fullmatch(text)
        if not entry or int(entry[1]) >= width or int(entry[1]) in entries:
            raise ValueError(
                f"{place}: expected an index from 0 to {width - 1}, given once, and a value, but "
                f"found {text[:40]!r}"
            )
        entries[int(entry[1])] = entry[2]
    return entries


def _store(attribute: Attribute, row: int, cell: str, place: str) -> None:
    if cell != "?":  # only a bare one is missing
        cell = _unquote(cell) if attribute.kind == "numeric" else _value(cell)
    if attribute.kind == "numeric":
        is_valid = finite_number(cell) is not None
    else:
        is_valid = attribute.kind != "nominal" or cell in attribute.values
    if not is_valid and cell != "?":
        wanted = "one of its declared values" if attribute.values else "a finite number"
        raise ValueError(
            f"{place}: {cell[:40]!r} in attribute {attribute.name!r} is not {wanted}; ? stands for "
            "a missing value"
        )
    if cell != attribute.omitted:
        attribute.cells[row] = cell

"""A sequence a line: one field has its tokens, and another their labels.

A field lists them between spaces or commas, in brackets as pandas writes a list, or a character
each. Other fields, such as an id, are only written back.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from margrave.formats.detection import first_lines
from margrave.formats.faults import Faults
from margrave.formats.pieces import at_line, held, is_first, require_evidence
from margrave.formats.positions import commonest
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens import delimited, headers, roles
from margrave.formats.tokens.fields import (
    UNITS,
    agree,
    are_lists,
    are_span_tags,
    lengths_of,
    parallel_fields,
    tagged_fields,
)
from margrave.formats.tokens.parsed_file import Hints, new_columns, unquoted, words_of
from margrave.formats.tokens.sequence_file import Cells, SequenceFile, require_writable
from margrave.formats.wording import count_of, inert, unguarded

_SAMPLED_ROWS = 50


class _Rows(NamedTuple):
    names: list[str]
    lines: list[int]
    cells: list[list[str]]
    # (a cell for each row under each heading, the field that the first replaces) -> the text
    write: Callable[[dict[str, Sequence[str]], int | None], str]


def sureness(text: str, name: str) -> bool:
    lines = first_lines(text)
    mark = _separator(text, name, Hints())
    filled = [line for line in lines if line.strip()][:_SAMPLED_ROWS]
    rows = delimited.split_rows(filled, mark) if mark in ",;" else [_cut(x, mark) for x in filled]
    width, _ = commonest(map(len, rows))
    rows = [row for row in rows if 2 * sum(map(bool, row)) > width == len(row)]  # not titles
    has_blocks = len(filled) < len(lines) < 2 * len(filled) - 1 or len(lines) > len(filled) + 50
    names = rows.pop(0) if rows and _is_header(rows, Hints()) else []
    has_lists = any(map(are_lists, zip(*rows, strict=True)))
    return bool(
        parallel_fields(rows, names, has_blocks)
        or (mark != " " and (has_lists or tagged_fields(rows)))
    )


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    mark = held(name, "separator of fields", lambda: _separator(text, name, hints))
    rows = _sheet_rows(text, name, hints) if mark in (",", ";") else _rows(text, name, mark, hints)
    require_evidence(name, rows.lines)
    units = held(name, "units", lambda: _units(rows, hints)) if rows.lines else {}

    def sequences() -> Iterator[tuple[int, list[Sequence[str]]]]:
        with Faults(name) as faults:
            for line, row in zip(rows.lines, rows.cells, strict=True):
                try:
                    yield line, _split(row, units)
                except ValueError as error:
                    faults.add(f"{at_line(name, line)}: {error}")

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        field = None if label is None else list(units)[label]
        usual = "characters" if hints.format == "fasta" else "words"
        known = hints.units[-1] if hints.format == "lines" else usual
        unit = UNITS[known if field is None else units[field]]
        require_writable(predicted, unit.label, f"a field of {name}")
        shares = list(map(" ".join, confidences or ()))
        return rows.write(new_columns(list(map(unit.join, predicted)), shares), field)

    names = [rows.names[k] for k in units] if rows.names else []
    fields: dict[str, Any] = {"format": "lines", "has_confidence": mark != " "}
    return SequenceFile.of(
        name, sequences(), names, mark, units=list(units.values()), write=write, **fields
    )


def _separator(text: str, name: str, hints: Hints) -> str:
    """Return what separates the fields, which is nothing for lines of plain text."""
    rows = [line for line in first_lines(text) if line.strip()]
    for mark in ("\t", " ||| "):
        if 2 * sum(mark in row.strip() for row in rows) > len(rows):
            return mark
    sure = delimited.sureness(text, name)
    is_known = hints.separator in (",", ";") and any(n in "".join(rows[:1]) for n in hints.names)
    if sure == 1 or is_known or (sure and (not hints.format or hints.separator in (",", ";"))):
        return delimited.separator_of(text) or ","
    has_ids = not hints.units or (hints.units[0] == "characters" and hints.separator in " ")
    return " " if has_ids else "\n"


def _cut(line: str, mark: str) -> list[str]:
    cells = words_of(line) if mark == " " else [x.strip(" ") for x in line.strip(" \t").split(mark)]
    cells = list(map(unguarded, cells)) if mark == "\t" else cells
    # A spreadsheet or pandas quotes a cell that holds quotes, or else every cell.
    are_all = len(cells) > 1 and all(unquoted(cell) != cell for cell in cells)
    return [unquoted(cell) if are_all or '""' in cell else cell for cell in cells]


def _is_header(rows: list[list[str]], hints: Hints) -> bool:
    first, *rest = rows[:_SAMPLED_ROWS]
    below = [row for row in rest if len(row) == len(first)]
    if len(first) == 1 or any(" " in cell for cell in first):
        return set(first) <= set(hints.names)
    is_likely = not hints.format and headers.is_likely_header(first, below)
    return is_likely or headers.is_header(first, below, hints.names)


def _rows(text: str, name: str, mark: str, hints: Hints) -> _Rows:
    lines = split_lines(text, name)
    indices = [k for k, line in enumerate(lines) if line.strip()]
    cells = [_cut(lines[k], mark) for k in indices]
    is_headed = bool(cells) and is_first(name) and _is_header(cells, hints)
    names = held(name, "names of fields", lambda: cells[0] if is_headed else [])

    def write(added: dict[str, Sequence[str]], field: int | None) -> str:
        rows = []
        own = zip(*([*[key] * is_headed, *values] for key, values in added.items()), strict=True)
        for k, (index, (first, *rest)) in enumerate(zip(indices, own, strict=True)):
            row = words_of(lines[index]) if mark == " " else lines[index].strip(" \t").split(mark)
            first = inert(first) if mark in "\t\n" else first  # as a spreadsheet opens the file
            if field is None:
                row.append(first)
            elif k or not is_headed:
                row[field] = first
            rows.append((mark if mark != "\n" else "\t").join([*row, *rest]))
        return rewritten(lines, indices, rows)

    return _Rows(names, indices[is_headed:], cells[is_headed:], write)


def _sheet_rows(text: str, name: str, hints: Hints) -> _Rows:
    sheet = delimited.read_sheet(text, name, hints)
    cells = list(map(list, zip(*sheet.columns, strict=True)))

    def write(added: dict[str, Sequence[str]], field: int | None) -> str:
        return sheet.with_columns(list(added), list(added.values()))

    return _Rows(sheet.column_names, list(map(int, sheet.row_lines)), cells, write)


def _units(rows: _Rows, hints: Hints) -> dict[int, str]:
    """Return the unit of each field that has an item for every token, the words' first."""
    width, _ = commonest(map(len, rows.cells[:_SAMPLED_ROWS]))
    sample = [row for row in rows.cells[:_SAMPLED_ROWS] if len(row) == width]
    if found := parallel_fields(sample, rows.names, has_blocks=False) or tagged_fields(sample):

        def rank(field: int) -> int:  # the words come first, wherever they stand
            if rows.names and roles.WORDS.fullmatch(rows.names[field]):
                return 0
            return 1 + are_span_tags([row[field] for row in sample])

        return {field: found[field] for field in sorted(found, key=rank)}
    known = list(hints.units) or ["words"]
    if width > 1:  # too few or too short to be evidence, unless training had the like
        last_two = {width - 2: known[0], width - 1: known[-1]}
        if agree(*(lengths_of(sample, *each) for each in last_two.items())):
            return last_two
    named = [k for k, x in enumerate(rows.names[:width]) if x in hints.names[:1]]
    longest = max(range(width), key=lambda k: sum(len(row[k]) for row in sample))
    field = (named or [longest])[0]
    has_lists = all(lengths_of(sample, field, "lists"))
    return {field: "lists" if has_lists else "words" if known[0] == "lists" else known[0]}


def _split(row: list[str], units: dict[int, str]) -> list[Sequence[str]]:
    if len(row) <= max(units):
        raise ValueError(f"found {len(row)} of the {max(units) + 1} fields that other lines have")
    parts = [UNITS[unit].split(row[field]) for field, unit in units.items()]
    for part in parts:
        if len(part) != len(parts[0]):
            raise ValueError(
                f"found {count_of(len(parts[0]), 'token')}, but {count_of(len(part), 'label')}"
            )
    return parts

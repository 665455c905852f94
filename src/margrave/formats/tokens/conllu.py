"""CoNLL-U, the format of Universal Dependencies: https://universaldependencies.org/format.html.

CoNLL-U Plus names its own fields in a first comment, and CoNLL-X may lack the last two.
"""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from margrave.formats.detection import first_lines
from margrave.formats.faults import Faults
from margrave.formats.pieces import at_line, held, is_last, require_evidence, take
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens import evidence, roles
from margrave.formats.tokens.label_cells import with_value
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, sequences_end, split_columns
from margrave.formats.wording import count_of

FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
FIELDS_OF_TREES = FIELDS[:8]

_MAY_BE_UNKNOWN = frozenset(FIELDS) - {"FEATS", "DEPS", "MISC"}  # elsewhere "_" says there are none
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
_FIRST_ROW = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)
_DECLARATION = re.compile(r"\s*(?:#.*\n\s*){0,20}?#\s*global\.columns\s*=(.*)")


@dataclass(frozen=True)
class ConlluFile(ParsedFile):
    """A CoNLL-U file. Its tokens are the words: multiword ranges and empty nodes are not."""

    learned: str = ""  # the field that held the labels in training

    def default_label(self) -> int:
        own = [k for k, name in enumerate(self.column_names) if name not in FIELDS]
        spans = [k for k in own if evidence.span_types(self.columns[k])]
        usual = [self.index("UPOS")] if "UPOS" in self.column_names else own
        return roles.only_one(self, spans or usual or [self.width - 1])

    def default_inputs(self, label: int | None) -> list[int]:
        return [self.index("FORM")]  # the other fields are annotation, absent from new text

    def label_in(self, column: int, cell: str) -> str | None:
        is_unknown = cell == "_" and self.column_names[column] in _MAY_BE_UNKNOWN
        return None if is_unknown else cell.strip() or cell

    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        columns: list[Sequence[str]] = list(self.columns)
        notes = {"Confidence": confidences} if confidences else {}
        if label is None and self.learned:  # a field that this file lacks
            notes = {self.learned: predictions} | notes
        else:
            columns[self.default_label() if label is None else label] = predictions
        for key, values in notes.items():
            cells = zip(values, columns[misc := self.index("MISC")], strict=True)
            columns[misc] = [with_value(key, new, with_value(key, "_", old)) for new, old in cells]
        rows = map("\t".join, zip(*columns, strict=True))
        text = rewritten(self.lines, self.token_lines, rows)
        if not is_last(self.name):
            return text
        return text.rstrip("\n") + "\n\n" if text.strip("\n") else ""


def sureness(text: str, name: str = "") -> bool:
    """Tell whether fields are declared, or the first row has those of a word or a range."""
    if _DECLARATION.match(text):
        return True
    cells = first_row(text)
    if len(cells) == len(FIELDS_OF_TREES):  # as a column file could, so ask for a root too
        rows = (_split_fields(line) for line in first_lines(text))
        has_root = any(row[6:7] == ["0"] and not row[7][-1:].isdigit() for row in rows if row[7:])
        return has_root and cells[0] == "1" and cells[6].isdigit() and not cells[1][-1:].isdigit()
    return (
        len(cells) == len(FIELDS)
        and re.fullmatch(r"1|1-[0-9]+|0\.1", cells[0]) is not None
        and re.fullmatch(r"_|[0-9]+", cells[FIELDS.index("HEAD")]) is not None
    )


def first_row(text: str) -> list[str]:
    return _split_fields(row[1]) if (row := _FIRST_ROW.search(text)) else []


def parse(text: str, name: str, hints: Hints = Hints()) -> ConlluFile:  # noqa: B008
    lines = split_lines(text := take(name, text, sequences_end), name)
    fields = held(name, "fields", lambda: _fields(text, name))
    rows: list[str] = []
    token_lines = array("q")
    bounds: list[int] = []
    n_words, n_tabs, has_ids = 0, len(fields) - 1, fields[0] == "ID"  # words so far in a sentence
    with Faults(name) as faults:
        for index, line in enumerate(lines):
            row = line.strip(" \t")
            if not row or row.isspace():
                n_words = 0
                continue
            if row[0] == "#" and (has_ids or row.count("\t") != n_tabs):
                continue
            if row.count("\t") != n_tabs or " " in row:
                row = "\t".join(cells := _split_fields(row))
                if len(cells) != len(fields):
                    faults.add(
                        f"{at_line(name, index)}: found {count_of(len(cells), 'column')}, but "
                        f"CoNLL-U has {len(fields)}, separated by tabs"
                    )
            word_id = row.partition("\t")[0]
            if has_ids and word_id != str(n_words + 1):
                if _RANGE_OR_EMPTY_NODE.fullmatch(word_id):
                    continue
                faults.add(
                    f"{at_line(name, index)}: expected word {n_words + 1} but found the ID "
                    f"{word_id[:40]!r}; words count from 1, with a blank line between sentences"
                )
                n_words = int(word_id) - 1 if re.fullmatch("[0-9]{1,9}", word_id) else n_words
            if not n_words:
                bounds.append(len(rows))
            n_words += 1
            rows.append(row)
            token_lines.append(index)
    require_evidence(name, token_lines)
    found = token_lines, [*bounds, len(rows)], split_columns(rows, len(fields)), fields, "\t"
    learned = hints.label_name * (hints.format == "conllu")
    return ConlluFile(name, lines, *found, learned, format="conllu", has_keys=True)


def _fields(text: str, name: str) -> Sequence[str]:
    if not (declared := _DECLARATION.match(text)):
        return FIELDS_OF_TREES if len(first_row(text)) == len(FIELDS_OF_TREES) else FIELDS
    if "FORM" not in (fields := declared[1].split()):
        raise ValueError(f"{name}: global.columns does not name FORM, the field of the words")
    return fields


def _split_fields(row: str) -> list[str]:
    """Split at tabs, or at spaces where an editor has replaced them."""
    row = row.strip(" \t")
    return [cell.strip(" ") for cell in row.split("\t")] if "\t" in row else re.split(" +", row)

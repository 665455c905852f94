"""Parse a file of tokens in whichever format it has."""

import re
from collections.abc import Collection

from margrave.formats.detection import (
    ATTRIBUTE_FORMATS,
    TOKEN_FORMATS,
    check_format,
    choose_format,
    first_lines,
    is_named,
)
from margrave.formats.files import Source
from margrave.formats.positions import commonest
from margrave.formats.text import display_name
from margrave.formats.tokens.column_rows import DOCUMENT_START
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, words_of
from margrave.formats.tokens.tags import SPAN_TAG

_WHOLE_SEQUENCES = ("text", "seq", "sequence")  # as names of columns
_ROWS_OF_TOKENS = ("columns", "csv")


def token_format(
    text: str, path: Source, given: str | None, hints: Hints, unlikely: Collection[str] = ()
) -> str:
    """Return a file's format. Plain text is read as the training file cut its own into tokens."""
    if given is not None:
        return check_format(given, TOKEN_FORMATS)
    expected = None
    if hints.format == "columns" and hints.width in (8, 10):  # it was declared not to be CoNLL-U
        unlikely = [*unlikely, "conllu"]
    elif hints.format == "csv" and is_named(display_name(path), ".csv"):
        expected = "csv"
    elif hints.format == "fasta" and text.lstrip().startswith(">"):
        expected = "fasta"
    elif hints.units and not _has_a_token_a_line(text, hints.units[0]):
        expected = hints.format if hints.format in ("word-tag", "segmented") else "lines"
        headings = re.split("[,;]", "".join(first_lines(text)[:1]))
        if any(name.lower() in _WHOLE_SEQUENCES or name in hints.names[:1] for name in headings):
            unlikely = [*unlikely, "csv"]
    return choose_format(path, text, given, TOKEN_FORMATS, unlikely, expected)


def parse_table(
    text: str,
    path: Source,
    format: str | None = None,
    hints: Hints = Hints(),  # noqa: B008
) -> ParsedFile:
    """Parse a file of any format that has columns, which is detected unless it is given."""
    name = display_name(path)
    format = token_format(text, path, format, hints, unlikely=["crfsuite"])
    if format in ATTRIBUTE_FORMATS:
        raise ValueError(f"{name} lists attributes, not columns; read it with read_{format}")
    if hints.sequence_column is not None and format not in _ROWS_OF_TOKENS:
        raise ValueError(f"{name} is read as {format}, so --sequence-column does not apply")
    table: ParsedFile = TOKEN_FORMATS[format].module.parse(text, name, hints)
    return table


def _has_a_token_a_line(text: str, unit: str) -> bool:
    lines = [line for line in first_lines(text) if not line.startswith(("#", DOCUMENT_START))]
    rows = [words for words in map(words_of, lines) if words]
    width, share = commonest(map(len, rows))
    n_tagged = sum(sum(bool(SPAN_TAG.fullmatch(word)) for word in row[-2:]) == 1 for row in rows)
    if len(rows) < 2 or share < 0.9:
        return n_tagged > max(0.9 * len(rows), 1)
    if unit == "characters":
        return all(len(row[0]) == 1 for row in rows)
    has_blocks = len(rows) < len(lines) < 2 * len(rows) - 1
    return has_blocks or width == 1 or n_tagged == len(rows)

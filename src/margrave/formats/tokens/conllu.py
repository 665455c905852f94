"""CoNLL-U, the format of Universal Dependencies: https://universaldependencies.org/format.html."""

import re
from array import array
from collections.abc import Sequence

from margrave.formats.files import StrPath
from margrave.formats.pieces import at_line, is_last, require_evidence, take
from margrave.formats.positions import Column
from margrave.formats.text import display_name, read_text, rewritten, split_lines
from margrave.formats.tokens.parsed_file import (
    LabelledSequences,
    ParsedFile,
    sequences_end,
    split_columns,
)
from margrave.formats.wording import count_of

FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_MAY_BE_EMPTY = ("FEATS", "DEPS", "MISC")  # "_" says that a word has none; elsewhere, not known
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
_FIRST_ROW = re.compile(r"^[ \t]*([^#\s].*)", re.MULTILINE)


class ConlluFile(ParsedFile):
    """A CoNLL-U file. Its tokens are the words: multiword ranges and empty nodes are not."""

    format = "conllu"
    no_label = "_"

    def default_label(self) -> int:
        return FIELDS.index("UPOS")

    def default_inputs(self, label: int) -> list[int]:
        return [FIELDS.index("FORM")]  # the other fields are annotation, absent from new text

    def label_in(self, column: int, cell: str) -> str | None:
        is_unknown = cell == self.no_label and FIELDS[column] not in _MAY_BE_EMPTY
        return None if is_unknown else cell.strip() or cell

    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        columns: list[Sequence[str]] = list(self.columns)
        columns[self.default_label() if label is None else label] = predictions
        if confidences:
            columns[-1] = list(map(_with_confidence, columns[-1], confidences))
        rows = map("\t".join, zip(*columns, strict=True))
        text = rewritten(self.lines, self.token_lines, rows)
        if not is_last(self.name):
            return text
        return text.rstrip("\n") + "\n\n" if text.strip("\n") else ""


def read_conllu(
    path: StrPath,
    label_column: Column = "UPOS",
    columns: Sequence[Column] | None = None,
    *,
    encoding: str | None = None,
) -> LabelledSequences:
    """Read a CoNLL-U file as training or test data for a tagger.

    Parameters
    ----------
    path : str or path-like
        The file, plain or compressed; ``"-"`` is standard input.
    label_column : str or int, default="UPOS"
        The field that holds the labels, by name or counted from 0.
    columns : sequence of str or int, optional
        The input fields. By default FORM alone, so that no other annotation leaks in.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : list of list of str or tuple
        The words of each sentence: strings for one input field, tuples for several.
    y : list of list of str or None
        Their labels. ``_`` is None, an unknown label, except in FEATS, DEPS and MISC.
    """
    table = parse_conllu(read_text(path, encoding), display_name(path))
    label, inputs = table.choose(label_column, columns)
    return table.tokens(inputs), table.labels(label)


def looks_like_conllu(text: str, name: str = "") -> bool:
    """Tell whether the first row has the fields of a CoNLL-U word or range."""
    row = _FIRST_ROW.search(text)
    cells = _split_fields(row[1]) if row else []
    return (
        len(cells) == len(FIELDS)
        and re.fullmatch(r"1|1-[0-9]+|0\.1", cells[0]) is not None
        and re.fullmatch(r"_|[0-9]+", cells[FIELDS.index("HEAD")]) is not None
    )


def parse_conllu(text: str, name: str) -> ConlluFile:
    lines = split_lines(take(name, text, sequences_end), name)
    rows: list[str] = []
    token_lines = array("q")
    bounds: list[int] = []
    n_words = 0  # so far in this sentence
    for index, line in enumerate(lines):
        row = line.strip(" \t")
        if not row or row.isspace():
            n_words = 0
            continue
        if row[0] == "#":
            continue
        if row.count("\t") != len(FIELDS) - 1 or " " in row:
            row = _tidy_row(row, at_line(name, index))
        word_id = row[: row.index("\t")]
        if word_id != str(n_words + 1):
            if _RANGE_OR_EMPTY_NODE.fullmatch(word_id):
                continue
            raise ValueError(
                f"{at_line(name, index)}: expected word {n_words + 1} but found the ID "
                f"{word_id[:40]!r}; words count from 1, with a blank line between sentences"
            )
        if not n_words:
            bounds.append(len(rows))
        n_words += 1
        rows.append(row)
        token_lines.append(index)
    require_evidence(name, token_lines)
    columns = split_columns(rows, len(FIELDS))
    return ConlluFile(name, lines, token_lines, [*bounds, len(rows)], columns, FIELDS, "\t")


def _with_confidence(misc: str, confidence: str) -> str:
    kept = [item for item in misc.split("|") if item != "_" and not item.startswith("Confidence=")]
    return "|".join([*kept, f"Confidence={confidence}"])


def _split_fields(row: str) -> list[str]:
    """Split at tabs, or at spaces where an editor has replaced them."""
    row = row.strip(" \t")
    return [cell.strip(" ") for cell in row.split("\t")] if "\t" in row else re.split(" +", row)


def _tidy_row(row: str, where: str) -> str:
    cells = _split_fields(row)
    if len(cells) != len(FIELDS):
        raise ValueError(
            f"{where}: found {count_of(len(cells), 'column')}, but CoNLL-U has {len(FIELDS)}, "
            "separated by tabs"
        )
    return "\t".join(cells)

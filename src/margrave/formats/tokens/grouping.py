"""Find where the sequences of a file with a token a row end, when blank lines do not say so."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

from margrave.formats.pieces import held, is_last, take
from margrave.formats.tokens import evidence, roles
from margrave.formats.tokens.parsed_file import Hints, ParsedFile, sequences_end
from margrave.formats.tokens.tags import continues, split_tags

_File = TypeVar("_File", bound=ParsedFile)

_STOPS = frozenset(".!?。！？।؟")
_LONG_TEXT = 1 << 19  # characters; with no blank line so far, a file has none
_LONG, _FEW_STOPS = 100, 2  # tokens; fewer, with so few stops, may be one sentence
_WORD = re.compile(r"[^\W\d]{2}|[^\0-\u07ff]")  # unlike a residue, a base or a reading


def whole_sequences(text: str, name: str) -> str:
    """Return a piece's text up to its last blank line, or all of it if the file has none."""
    is_long = len(text) > _LONG_TEXT
    if held(name, "has no blank lines", lambda: is_long and not sequences_end(text[:_LONG_TEXT])):
        return text
    return take(name, text, sequences_end)


def regroup(table: _File, text: str, hints: Hints) -> _File:
    """Return a table with its sequences: by a column of their ids, of tokens' numbers, or of words.

    The last sequence of a piece may go on, so it is left for the next.
    """
    if not table.token_lines:
        return table
    groups = held(table.name, "groups", lambda: _groups(table, hints))
    table = replace(table, groups=groups)
    sign = held(table.name, "ends of sequences", lambda: _choose_sign(table, hints))
    starts = [0] if sign == "ids of sentences" else table.bounds[:-1]
    if sign.startswith("ids"):
        starts += _changes(table)
    elif sign == "numbers":
        first = held(table.name, "first number", lambda: table.columns[0][0])
        starts += [k for k, number in enumerate(table.columns[0]) if number == first]
    elif sign == "stops":
        starts += _sentence_starts(table)
    starts = sorted(set(starts))
    table = replace(table, bounds=[*starts, len(table.token_lines)])
    last_line = text[text.rfind("\n", 0, -1) + 1 :]
    is_closed = sign != "ids of sentences" and not last_line.strip(" \t\n,;")
    if is_closed or is_last(table.name):
        return table
    n_tokens, n_lines = starts[-1], table.token_lines[starts[-1]] if len(starts) > 1 else 0
    lines = text.split("\n", n_lines)
    take(table.name, text, lambda _: len(text) - len(lines[-1]))
    return replace(
        table,
        lines=[*lines[:-1], ""],
        token_lines=table.token_lines[:n_tokens],
        bounds=starts,
        columns=[cells[:n_tokens] for cells in table.columns],
    )


def _groups(table: ParsedFile, hints: Hints) -> list[int]:
    if hints.sequence_column is not None:
        return [table.index(hints.sequence_column)]
    if table.column_names and hints.names:
        named = {hints.names[k] for k in hints.groups}
        found = [k for k, name in enumerate(table.column_names) if name in named]
    else:  # the file may lack its labels, or the ids
        found = list(hints.groups) * (table.width >= hints.width - 1 > max(hints.groups, default=0))
        found = [k for k in found if evidence.could_group(table.columns[k])]
    return found or roles.find_groups(table)


def _choose_sign(table: ParsedFile, hints: Hints) -> str:
    has_blank_lines = len(table.bounds) > 2
    if table.groups:
        names = [table.column_names[k] for k in table.groups if table.column_names]
        if any(map(roles.SENTENCE_ID.fullmatch, names)):  # so an empty row is an accident
            return "ids of sentences"
        is_sure = names or hints.groups or hints.sequence_column is not None
        return "ids" if is_sure or not has_blank_lines else "blank lines"
    if has_blank_lines or (not is_last(table.name) and table.lines[-2:] == ["", ""]):
        return "blank lines"
    if table.width > 1 and evidence.numbers_tokens(table.columns[0]):
        return "numbers"
    words = _words(table)
    is_long = len(words) > _LONG or sum(map(_STOPS.__contains__, words)) > _FEW_STOPS
    is_text = 4 * sum(bool(_WORD.search(word)) for word in words[:_LONG]) > len(words[:_LONG])
    return "stops" if is_long and is_text else "blank lines"


def _changes(table: ParsedFile) -> list[int]:
    """Return the rows in which a group's id changes. An empty cell goes on with the one above."""
    starts = {0}
    for cells in (table.columns[k] for k in table.groups):
        filled = ((k, cell) for k, cell in enumerate(cells) if cell)
        starts.update(k for (_, before), (k, cell) in pairwise(filled) if cell != before)
    return sorted(starts)


def _words(table: ParsedFile) -> list[str]:
    return table.columns[held(table.name, "words", lambda: roles.find_inputs(table, None)[0])]


def _sentence_starts(table: ParsedFile) -> list[int]:
    """Return the tokens that follow a sentence's last stop, but lie in no span with it."""
    words = _words(table)
    starts = [k for k in range(1, len(words)) if words[k - 1] in _STOPS and words[k] not in _STOPS]
    for cells in filter(evidence.holds_tags, table.columns):
        labels = list(set(cells))
        tags = dict(zip(labels, split_tags(labels), strict=True))
        starts = [k for k in starts if not continues(tags[cells[k - 1]], tags[cells[k]])]
    return starts

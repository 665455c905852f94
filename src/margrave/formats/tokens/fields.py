"""Cut the fields of a line into tokens, and find the fields that have as many."""

import ast
import json
import math
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from margrave.formats.tokens.parsed_file import words_of
from margrave.formats.tokens.tags import SPAN_TAG

_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,]+""")
_MOST_FIELDS, _MOST_SYMBOLS = 12, 16  # the latter among labels of one character
_LONG = 15  # characters, more than the average word has


def _items(cell: str) -> list[str]:
    """Return the items of a list that Python, NumPy or JSON wrote."""
    if cell[:1] + cell[-1:] != "[]":
        return []
    if "..." in (items := _ITEM.findall(cell[1:-1])):
        raise ValueError("the list was cut short with ... when it was written")
    return [_unescaped(x) if x[0] == x[-1] and x[0] in "'\"" and x[1:] else x for x in items]


def _unescaped(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted[1:-1]
    try:
        return str(json.loads(quoted) if "\\ud" in quoted[:-1] else ast.literal_eval(quoted))
    except (ValueError, SyntaxError):
        return quoted[1:-1]


class _Unit(NamedTuple):
    split: Callable[[str], Sequence[str]]
    join: Callable[[list[str]], str]
    label: str  # the pattern of those that it can hold


UNITS = {
    "lists": _Unit(_items, lambda labels: json.dumps(labels, ensure_ascii=False), "(?s).*"),
    "words": _Unit(words_of, " ".join, r"\S+"),
    "commas": _Unit(lambda cell: list(map(str.strip, cell.split(","))), ",".join, r"[^,\s]+"),
    "characters": _Unit(str, "".join, r"\S"),
}

# In the average row, for a field to pass for tokens. A word or a label has a few characters too.
_LEAST_ITEMS = {"lists": 1, "words": 1.5, "commas": math.inf, "characters": 4}


def parallel_fields(
    rows: list[list[str]], names: Sequence[str], has_blocks: bool
) -> dict[int, str]:
    """Find fields whose items are as many. `has_blocks` if blank lines group the rows."""
    width = len(rows[0]) if rows and len(rows[0]) <= _MOST_FIELDS else 0
    lengths = {(k, unit): lengths_of(rows, k, unit) for k, unit in product(range(width), UNITS)}
    for (first, unit), own in lengths.items():
        mean, found = sum(own) / len(own), {first: unit}
        is_named = "".join(names[first : first + 1]).lower() in ("seq", "sequence")
        if mean < (2 if is_named and unit == "characters" else _LEAST_ITEMS[unit]):
            continue
        cells = [row[first] for row in rows]
        if (unit == "characters" and not _are_letters(cells)) or (
            unit != "lists" and cells[0][:2] == "['"
        ):
            continue
        for (k, other), theirs in lengths.items():
            if k <= first or k in found or not agree(own, theirs):
                continue
            is_long = is_named or mean >= _LONG or (k == width - 1 and not has_blocks)
            if other != "characters" or (is_long and _are_symbols([x[k] for x in rows], is_named)):
                found[k] = other
        if len(found) > 1:
            return found
    return {}


def tagged_fields(rows: list[list[str]]) -> dict[int, str]:
    """Find sentences beside lists of span tags, even if these are not as many as the words."""
    fields = list(enumerate(zip(*rows, strict=True)))
    long = [
        (k, cells) for k, cells in fields if sum(map(len, map(words_of, cells))) > 2 * len(cells)
    ]
    tags = [k for k, cells in long if are_span_tags(cells)]
    texts = [k for k, _ in long if k not in tags]
    return {texts[0]: "words", tags[-1]: "words"} if texts and tags else {}


def are_span_tags(cells: Sequence[str]) -> bool:
    items = [item.strip("[]'\",") for cell in cells for item in words_of(cell)]
    return sum(bool(SPAN_TAG.fullmatch(item)) for item in items) > 0.75 * len(items)


def lengths_of(rows: list[list[str]], field: int, unit: str) -> list[int]:
    try:
        return [len(UNITS[unit].split(row[field])) for row in rows]
    except ValueError:  # which reading the rows will report
        return [row[field].count(" ") + 1 for row in rows]


def agree(own: list[int], others: list[int]) -> bool:
    """Allow a few faulty rows. Rows of one token prove nothing, unless all are such."""
    pairs = [pair for pair in zip(own, others, strict=True) if pair != (1, 1)]
    n_faults = sum(a != b or not a for a, b in pairs)
    return n_faults <= max(len(pairs) / 10, len(pairs) > 2)


def are_lists(cells: Sequence[str]) -> bool:
    return 2 * sum(cell[:2] in ("['", '["') and cell[-1] == "]" for cell in cells) > len(cells)


def _are_letters(cells: list[str]) -> bool:
    text = "".join(cells)
    return 2 * sum(map(str.isalpha, text)) > len(text) and not text.startswith("[")


def _are_symbols(cells: list[str], may_repeat: bool) -> bool:
    """Tell strings of labels from labels: they seldom repeat, and use few characters often."""
    text = "".join(cells)
    n_symbols, are_labels = len(set(text)), any(map(SPAN_TAG.fullmatch, cells))
    are_varied = may_repeat or 2 * len(set(cells)) > len(cells) or len(text) > _LONG * len(cells)
    return n_symbols <= min(_MOST_SYMBOLS, len(text) / 4) and are_varied and not are_labels

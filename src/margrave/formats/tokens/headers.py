"""Tell the names of a token file's columns from its first row of data."""

import re
from collections.abc import Collection, Sequence

from margrave._core.spelling import match
from margrave.formats.tabular.values import MISSING, is_number
from margrave.formats.tokens.evidence import holds_tags, span_types
from margrave.formats.tokens.roles import is_heading
from margrave.formats.tokens.tags import SPAN_TAG

Rows = Sequence[Sequence[str]]

_NAME = re.compile(r"(?=.*[^A-Z])[^\W\d][-\w. #]{0,29}|")  # unlike a protein, or a sentence
_ITEM = re.compile(r"""[^\s,\[\]'"]+""")
_LONG = 15  # characters, more than the average word has


def is_header(first: Sequence[str], below: Rows, known: Collection[str] = ()) -> bool:
    """Go by the `known` names; by two that are usual or stand above span tags; or by numbers."""
    n_known = sum(k >= 0 for k in match(first, known).values())
    if set(first) <= set(known) or n_known > 1 or (n_known and is_likely_header(first, below)):
        return True
    columns = list(zip(*below, strict=True)) or [()] * len(first)
    if first[-1] in columns[-1] and is_heading(first[-1]):  # a label such as "tag"
        return False
    pairs = list(zip(first, columns, strict=True))
    n_signs = sum(is_heading(top) or (holds_tags(own) and not _is_tag(top)) for top, own in pairs)
    tops = [top for top, own in pairs if _are_numbers(own)]
    return n_signs > 1 or (bool(tops) and not any(is_number(x) or x in MISSING for x in tops))


def is_likely_header(first: Sequence[str], below: Rows) -> bool:
    """Ask less of a format that usually has one: names, of which the last is no label."""
    labels = [row[-1] for row in below]
    if not (labels and all(map(_NAME.fullmatch, first))) or _is_tag(first[-1]):
        return False
    if any(first[-1] in (cell, *_ITEM.findall(cell)) for cell in set(labels)):
        return False
    are_lists = 2 * sum(" " in cell or len(cell) > _LONG for cell in labels) > len(labels)
    if are_lists:
        return not any(" " in name for name in first)
    is_closed = len(labels) >= 10 * len(set(labels))
    return is_closed or bool(span_types(labels)) or any(map(is_heading, first))


def _is_tag(cell: str) -> bool:
    return bool(SPAN_TAG.fullmatch(cell) or span_types([cell])) or cell == "o"


def _are_numbers(cells: Sequence[str]) -> bool:
    return sum(map(is_number, cells)) >= 4 and all(is_number(c) or c in MISSING for c in cells)

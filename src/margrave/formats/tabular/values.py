"""What a table's cell holds: a number, however it was spelled; a label; or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"  # as programs write it

_PADDED_NUMBER = re.compile(rf" *{PLAIN_NUMBER} *")
_GROUP_MARKS = " \u00a0\u202f\u2009'’"
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]00?)?")
_FLAGS = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


def _number_pattern(decimal: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{other}{_GROUP_MARKS}][0-9]{{3}})+|[0-9]+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    return re.compile(rf"[-+−]?(?:{digits}|(?i:inf|infinity))")


# Both are keyed by the decimal mark; the other mark may group thousands.
_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_PLAIN = {
    ".": str.maketrans("−", "-", "," + _GROUP_MARKS),
    ",": str.maketrans("−,", "-.", "." + _GROUP_MARKS),
}


def is_missing(cell: str) -> bool:
    return cell in MISSING


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number, with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def as_number(cell: str, decimal: str) -> float | None:
    """Return the number that a cell spells with this decimal mark, if it does."""
    return float(cell.translate(_PLAIN[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def finite_number(text: str) -> float | None:
    """Return the number that a program's output spells, if it does."""
    is_plain = _PADDED_NUMBER.fullmatch(text)
    return number if is_plain and math.isfinite(number := float(text)) else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark of the first cell that is a number with only one of the two."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None


def lookalikes(values: Iterable[str]) -> tuple[str, str] | None:
    """Return two of these distinct values that differ only in case, width or a final stop."""
    seen: dict[str, str] = {}
    for value in values:
        key = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
        if len(key) > 1 and seen.setdefault(key, value) != value:  # "a" and "A" are often codes
            return seen[key], value
    return None


def label_text(cell: str) -> str:
    """Return a label with one spelling for each whole number: "+1" and "1.0" are "1"."""
    whole = _WHOLE.fullmatch(cell)
    return str(int(whole[1])) if whole else cell


def as_flag(cell: str) -> int | None:
    """Return the 0 or 1 that a cell spells, if it does."""
    return _FLAGS.get(label_text(cell).lower())


def as_labels(cells: list[str]) -> list[int] | list[str]:
    """Return labels as integers if they all are, and otherwise as text."""
    distinct = {cell: label_text(cell) for cell in set(cells)}
    labels = [distinct[cell] for cell in cells]
    return list(map(int, labels)) if all(map(_WHOLE.fullmatch, distinct)) else labels

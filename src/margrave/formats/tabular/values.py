"""What a table's cell holds: a number, however it was spelled; a label; or nothing."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import Any

from margrave._core import spelling
from margrave._core.doubts import doubt
from margrave.formats.pieces import at_line, held, is_last
from margrave.formats.wording import unguarded

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
PLAIN_NUMBER = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"  # as programs write it

MANY_VALUES = 20  # more than a column of categories usually has

_RARE = 0.2  # a slip's count, at most, as a share of the usual spelling's
_PADDED_NUMBER = re.compile(rf" *{PLAIN_NUMBER} *")
_GROUP_MARKS = " \u00a0\u202f\u2009'’"
_WHOLE = re.compile(r"([+-]?(?:0|[1-9][0-9]{0,17}))(?:[.,]00?)?")
_MARKED = re.compile(r"^[-+−]?[0-9]{1,3}[.,][0-9]{3}$")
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


def tidy(cell: str) -> str:
    """Return a cell without its padding or a formula's guard, in one Unicode form."""
    return unguarded(unicodedata.normalize("NFC", cell.strip()))


def is_missing(cell: str) -> bool:
    return cell in MISSING


def count_values(cells: Iterable[str]) -> Counter[str]:
    """Count the cells that are not missing."""
    return Counter({cell: n for cell, n in Counter(cells).items() if not is_missing(cell)})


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


def held_mark(
    name: str, part: str, shown: str | None, assumed: str | None, cells: Iterable[str]
) -> str | None:
    """Return the decimal mark that part of a file first showed, in this piece or an earlier one.

    Until it shows one, cells such as 1.234 are read by the `assumed` mark, which must prove right.
    """
    mark = held(name, f"mark of {part}", lambda: shown)
    is_assumed = not (mark or is_last(name)) and any(map(_MARKED.search, cells))
    used = held(name, f"mark assumed of {part}", lambda: (assumed or ".") if is_assumed else None)
    if mark and used and mark != used:
        raise ValueError(
            f"{at_line(name, 0)} and those after it show that {mark!r} is the decimal mark of "
            f"{part}, but earlier lines were read with {used!r}; write no marks for thousands, or "
            "move one of the later lines to the top"
        )
    return mark


def mark_beside_thousands(cells: Iterable[str]) -> str | None:
    """Return the decimal mark, if numbers such as 950 and 1,870 show that the other one groups.

    Decimals would be written as 950,000 beside 1,870, or as 950 beside 1,87.
    """
    distinct = set(cells)
    if any(re.fullmatch("-?[1-9][0-9]{2}", cell) for cell in distinct):
        for group, decimal in (",.", ".,"):
            grouped = [cell for cell in distinct if group in cell and is_number(cell)]
            if len(grouped) >= spelling.ENOUGH_TO_DOUBT or any(c[-1] == "0" for c in grouped):
                return decimal
    return None


def one_spelling(counts: Counter[str]) -> dict[str, str]:
    """Give values that differ only in spaces, a final stop or a slip of case one spelling.

    A slip is rare beside the usual spelling: "polish" and "Polish" may both be meant. Case is also
    kept where it may be a code, as in "a" and "A". Only spaces may leave a single value.
    """
    alike = _commonest(counts, lambda cell: _spaced(cell.removesuffix(".")) or cell)
    totals = Counter[str]()
    for cell, count in counts.items():
        totals[alike[cell]] += count
    usual = {
        cell: other if totals[cell] <= max(1, _RARE * totals[other]) < totals[other] else cell
        for cell, other in _commonest(totals, _likeness).items()
    }
    if len(set(usual.values())) == 1:
        return _commonest(counts, _spaced)
    return {cell: usual[alike[cell]] for cell in counts}


def _commonest(counts: Counter[str], key: Callable[[str], str]) -> dict[str, str]:
    """Give each value the spelling of the commonest one that has its key."""
    usual: dict[str, str] = {}
    return {
        cell: usual.setdefault(key(cell), label_text(cell))
        for cell in sorted(counts, key=lambda cell: (-counts[cell], cell))
    }


def _spaced(cell: str) -> str:
    return label_text(" ".join(cell.split()))


def _likeness(cell: str) -> str:
    if is_number(cell):
        return label_text(cell)  # "007" is not "7"
    text = " ".join(cell.removesuffix(".").split())
    is_cased = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    is_word = sum(map(str.isalpha, text)) > 2 or text.lower() in _FLAGS
    return spelling.loosely(text) if is_cased and is_word else text or cell


def match_cells(cells: Iterable[str], known: Iterable[Any]) -> dict[str, int]:
    """Give each distinct cell its index among a model's values, or -1."""
    texts = list(map(str, known))
    found = spelling.match(cells, texts)
    bare = {cell: label_text(cell).removesuffix(".") for cell, k in found.items() if k < 0}
    again = spelling.match(bare.values(), (text.removesuffix(".") for text in texts))
    return found | {cell: again[text] for cell, text in bare.items()}


def require_known(place: str, counts: Counter[str], known: Collection[str]) -> None:
    """Raise for a column none of whose values is known, unless they may all be new by chance."""
    are_names = len(known) > MANY_VALUES and 2 * len(counts) > counts.total()
    if known and counts.total() >= spelling.ENOUGH_TO_DOUBT and not are_names:
        doubt(spelling.none_known(place, counts, known))


def labels_like(cells: list[str], known: Iterable[Any], file: str) -> list[Any]:
    """Return a later file's labels as a model spells them. The unseen stay text."""
    known = list(known)
    places = match_cells(cells, known)
    if max(places.values()) < 0:
        doubt(spelling.none_known(f"the labels of {file}", places, known))
    labels = {cell: label_text(cell) if k < 0 else known[k] for cell, k in places.items()}
    return list(map(labels.__getitem__, cells))


def are_measurements(counts: Counter[str]) -> bool:
    """Tell the targets of a regression from classes, which repeat or are numbered in a row."""
    if not all(map(is_number, counts)):
        return False
    numbers = [as_number(cell, decimal_mark([cell]) or ".") or 0.0 for cell in counts]
    if not all(number.is_integer() for number in numbers):
        return len(counts) > MANY_VALUES or 2 * len(counts) > counts.total() > 4
    has_gaps = len(counts) < 0.9 * (max(numbers) - min(numbers))
    return has_gaps and len(counts) > max(MANY_VALUES, counts.total() / 10)


def label_text(cell: str) -> str:
    """Return a label with one spelling for each whole number: "+1" and "1.0" are "1"."""
    whole = _WHOLE.fullmatch(cell)
    return str(int(whole[1])) if whole else cell


def as_flag(cell: str) -> int | None:
    """Return the 0 or 1 that a cell spells, if it does."""
    return _FLAGS.get(label_text(cell).lower())


def as_labels(cells: list[str]) -> list[int] | list[str]:
    """Return labels, each in one spelling: as integers if they all are, and otherwise as text."""
    labels: dict[str, Any] = one_spelling(Counter(cells))
    if all(map(_WHOLE.fullmatch, labels)):
        labels = {cell: int(label) for cell, label in labels.items()}
    return cells.copy() if list(labels) == list(labels.values()) else [labels[c] for c in cells]

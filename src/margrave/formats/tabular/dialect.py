"""What a table's first rows show: its separator, the titles above it, and its header."""

import re
from collections import Counter
from itertools import pairwise

from margrave._core.spelling import loosely
from margrave.formats.tabular.values import as_number, decimal_mark, is_missing, is_number

SAMPLE_ROWS = 200

_SEPARATORS = "\t;,| "
# What would mislead the sniffer: comments, quoted text, runs of spaces, and padding.
_NOISE = ((r"(?m)^#.*\n(?=.)", ""), (r'"[^"\n]*"', "x"), (" +", " "), (r" ?([\t;,|\n]) ?", r"\1"))
_FEW_NUMBERS = 4
_SAMPLE_CHARACTERS = 1 << 16
_FEW_ROWS, _FEW_CHARACTERS = 40, 1 << 12  # CleverCSV gets no more long rows than this


def sniff_separator(text: str) -> str:
    """Return the separator that CleverCSV finds in the first rows; a tab for a single column."""
    sample = text[:_SAMPLE_CHARACTERS]
    if len(present := [mark for mark in _SEPARATORS if mark in sample]) == 1:
        lines = sample.split("\n")[:SAMPLE_ROWS]
        if '"' not in sample and all(present[0] in line.strip(" ") for line in lines if line):
            return present[0]  # nothing to weigh, and CleverCSV is slow
    import clevercsv

    for pattern, plain in _NOISE:
        sample = re.sub(pattern, plain, sample)
    n_rows = min(max(sample.count("\n", 0, _FEW_CHARACTERS), _FEW_ROWS), SAMPLE_ROWS)
    rows = [row for row in sample.strip(" ").split("\n") if row][:n_rows]
    if _is_aligned(rows):
        return " "
    dialect = clevercsv.Detector().detect("\n".join(rows), _SEPARATORS)
    return (dialect and dialect.delimiter) or "\t"


def is_title(cells: list[str], fullest: int) -> bool:
    """Tell a title that a spreadsheet padded with empty cells, given the most that a row fills."""
    return bool(cells[0]) and sum(map(bool, cells)) <= fullest / 2


def may_be_data(cells: list[str], separator: str) -> bool:
    """Tell a short or damaged row from a title."""
    is_cut = separator != " " and sum(map(bool, cells)) > 1
    return is_cut or 2 * sum(map(is_number, cells)) >= sum(map(bool, cells))


def has_names(cells: list[str], names: list[str]) -> bool:
    """Tell whether a row holds all these names of columns, or mostly such names."""
    own, known = set(map(loosely, cells)), set(map(loosely, names))
    words = [name for name in own & known if not is_number(name)]
    is_data = not words and len(own) < len(cells)  # numbers that repeat name nothing
    return bool(known) and not is_data and (known <= own or len(words) > len(cells) / 2)


def is_header(first: list[str], rest: list[list[str]]) -> bool | None:
    """Tell whether the first row differs in kind from those below it. None means in doubt."""
    if len(first) > 2 and first[:-1] == list(map(str, range(len(first) - 1))):
        return True  # the names that pandas gives
    numbers, categories = [], []  # the first cell of each such column, with those below it
    for cell, *below in zip(first, *rest, strict=True):
        values = [value for value in below if not is_missing(value)]
        if 2 * sum(map(is_number, sample := values[:SAMPLE_ROWS])) > len(sample):
            if not is_number(cell) and not is_missing(cell):
                return True
            numbers.append((cell, values))
        elif 2 * len(set(values)) <= len(values) and values:
            categories.append((cell, Counter(values)))
    if any(cell in counts for cell, counts in categories):
        return False
    if not any(map(is_number, first)):
        return True if categories or not rest else None if len(rest) > 1 and not numbers else False
    if not numbers or any(is_missing(cell) for cell, _ in numbers):
        return False
    # Numbers name columns too: wavelengths, years or doses. They then come in order.
    names = [_value(cell, decimal_mark([cell])) for cell, _ in numbers]
    is_ordered = len({(a > b) - (a < b) for a, b in pairwise(names)} | {0}) == 2
    is_ordered = is_ordered and len(set(names)) == len(names)
    if not (categories or (is_ordered and len(rest) > 4)):
        return False
    n_strange = sum(_stands_out(*column) for column in numbers)
    if n_strange == len(numbers) or (categories and 2 * n_strange > len(numbers)):
        return True
    has_rare = any(1 in counts.values() for _, counts in categories)
    # A few fractions are often in order by chance.
    may_name = n_strange or len(names) > _FEW_NUMBERS or all(map(float.is_integer, names))
    return None if categories and is_ordered and may_name and not has_rare else False


def _stands_out(cell: str, below: list[str]) -> bool:
    """Tell whether a number is far from those below it, or is whole above fractions."""
    mark = decimal_mark([cell, *below])
    values = [_value(value, mark) for value in below if is_number(value)]
    first, least, most = _value(cell, mark), min(values), max(values)
    is_far = max(least - first, first - most) > most - least
    return is_far or (cell.isdigit() and len(below) > 9 and not any(map(str.isdigit, below)))


def _value(cell: str, mark: str | None) -> float:
    return as_number(cell, mark or ".") or 0.0


def _is_aligned(rows: list[str]) -> bool:
    """Tell whether numbers are set apart by any mix of blanks, which is no dialect of CSV."""
    words = [word for row in rows for word in row.split()]
    cells = [cell for row in rows for cell in row.split("\t")]
    return (
        len({len(row.split()) for row in rows}) == 1
        and sum(map(is_number, words)) > sum(map(is_number, cells))
        and all(is_number(word) or not re.search("[;,|]", word) for word in words)
    )

"""Tell a token file's measurements from its symbols, and read them as numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from margrave.formats.tabular.values import MISSING, as_number, decimal_mark, is_number
from margrave.formats.tokens.parsed_file import Count, ParsedFile

BLANKS = frozenset({*MISSING, "_"})
_PLAIN = re.compile(r"[-+.0-9eE]*")
_FRACTION, _DIGIT = re.compile(r"[0-9]+[.,][0-9]+"), re.compile("[0-9]")
_MOSTLY = 0.9  # of a column's cells; a stray word among so many numbers is a mistake
_SAMPLED_CELLS = 1000
_MOST_CODES = 20  # so few whole numbers are learned well as symbols, whatever they mean


class SpelledNumber(float):
    """A measurement with the text of its cell, for a model that reads the column as symbols."""

    __slots__ = ("text",)
    text: str


@dataclass(frozen=True)
class Measurement:
    """An input that holds magnitudes. Its fields are plain JSON."""

    input: Count  # its place among the inputs
    decimal: str

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"a decimal mark is a point or a comma, not {self.decimal!r:.20}")


def find_measurements(
    table: ParsedFile,
    label: int,
    inputs: Sequence[int],
    categorical: Collection[int] = (),
    numeric: Collection[int] = (),
) -> list[Measurement]:
    """Return a training file's measurements. The user has named the kind of some columns.

    Numbers with fractions are measurements. Whole numbers are codes unless their size says
    something of the label.
    """
    if both := set(categorical) & set(numeric):
        raise ValueError(f"{table.name}: column {min(both)} cannot be both categorical and numeric")
    found = []
    for k, column in enumerate(inputs):
        if column in numeric or (column not in categorical and _measures(table, column, label)):
            found.append(Measurement(k, _decimal(table, column)))
    return found


def read_numbers(table: ParsedFile, column: int, decimal: str) -> list[float]:
    """Return a column as numbers, with NaN for those that are missing.

    `decimal` is the mark, unless the column itself shows the other.
    """
    cells = table.columns[column]
    decimal = decimal_mark(cells) or decimal
    if decimal == "." and _PLAIN.fullmatch("".join(cells)):  # the usual case, ten times as fast
        with suppress(ValueError):
            if all(map(math.isfinite, plain := list(map(float, cells)))):
                return plain
    numbers = {}
    for cell in dict.fromkeys(cells):
        number = math.nan if cell in BLANKS else as_number(cell, decimal)
        if number is None or math.isinf(number):
            raise ValueError(
                f"{table.where(cells.index(cell))}: column {column} holds measurements, but "
                f"{cell!r:.40} is not a finite number. Write ? for a missing one; or to read the "
                f"column as symbols, train with --categorical {column} (categorical= in Python)"
            )
        numbers[cell] = number
    return list(map(numbers.__getitem__, cells))


def read_spelled(table: ParsedFile, column: int, decimal: str) -> list[SpelledNumber]:
    numbers = list(map(SpelledNumber, read_numbers(table, column, decimal)))
    for number, cell in zip(numbers, table.columns[column], strict=True):
        number.text = cell
    return numbers


def _measures(table: ParsedFile, column: int, label: int) -> bool:
    cells = table.columns[column]
    sample = list(islice((cell for cell in cells if cell not in BLANKS), _SAMPLED_CELLS))
    # A column such as "1.5", "(2.5)" is no text, and `read_numbers` will say what is wrong with it.
    has_fractions = 4 * sum(map(bool, map(_FRACTION.fullmatch, sample))) > len(sample)
    looks_numeric = _DIGIT.search if has_fractions else is_number
    if sum(bool(looks_numeric(cell)) for cell in sample) <= _MOSTLY * len(sample):
        return False
    decimal = decimal_mark(sample) or ("," if "," in "".join(sample) else ".")
    numbers: dict[str, float] = {}
    for cell in dict.fromkeys(cells):
        if (number := as_number(cell, decimal)) is not None:
            if not number.is_integer():
                return True
            numbers[cell] = number
    is_padded = any(cell[0] == "0" and cell[1:].isdigit() for cell in numbers)  # "007", "0110"
    if len(numbers) <= _MOST_CODES or is_padded or _counts(table, cells, numbers):
        return False
    return sum(x < 0 for x in numbers.values()) > 1 or _size_matters(  # one may be a code for none
        [(numbers[c], y) for c, y in zip(cells, table.columns[label], strict=True) if c in numbers]
    )


def _counts(table: ParsedFile, cells: list[str], numbers: dict[str, float]) -> bool:
    """Tell whether a column never falls within a sequence, as indices and offsets do not."""
    runs = ([numbers.get(cell, 0) for cell in cells[a:b]] for a, b in pairwise(table.bounds))
    return len(table.bounds) <= len(cells) and all(run == sorted(run) for run in runs)


def _size_matters(tokens: list[tuple[float, str]]) -> bool:
    """Tell whether tokens with neighbouring values share labels about as often as equal ones."""
    by_value: dict[float, Counter[str]] = defaultdict(Counter)
    for (value, label), count in Counter(tokens).items():
        by_value[value][label] = count
    groups = [by_value[value] for value in sorted(by_value)]
    near = [_agreement(a, b) for a, b in pairwise(groups)]
    # Each value counts once, so that a few frequent ones cannot decide.
    shares: dict[str, float] = defaultdict(float)
    for group in groups:
        for label, count in group.items():
            shares[label] += count / group.total() / len(groups)
    chance = sum(share**2 for share in shares.values())
    same = [(_agreement(g, g) * n - 1) / (n - 1) for g in groups if (n := g.total()) > 1]
    gains = [share - chance for share in near]
    gain, error = sum(gains) / len(gains), math.hypot(*gains) / len(gains)
    return gain > 3 * error and (not same or gain > (sum(same) / len(same) - chance) / 2)


def _agreement(a: Counter[str], b: Counter[str]) -> float:
    """Return the chance that a label drawn from each is the same."""
    return sum(count * b[label] for label, count in a.items()) / (a.total() * b.total())


def _decimal(table: ParsedFile, column: int) -> str:
    """Return the decimal mark that a column shows, or failing that, the rest of its file."""
    cells = table.columns[column]
    if mark := next(filter(None, map(decimal_mark, [cells, *table.columns])), None):
        return mark
    if doubtful := next((cell for cell in cells if "," in cell), None):
        raise ValueError(
            f"{table.where(cells.index(doubtful))}: nothing shows whether the comma in "
            f"{doubtful!r:.40} marks decimals or thousands; write a point for decimals, and no "
            f"mark for thousands; or to read the column as symbols, pass --categorical {column}"
        )
    return "."

"""Tell a token file's measurements from its symbols, and read them as numbers."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from margrave.formats.tabular.values import MISSING, as_number, decimal_mark, held_mark, is_number
from margrave.formats.tokens.parsed_file import Count, ParsedFile
from margrave.formats.tokens.spelled import SpelledNumber

BLANKS = frozenset({*MISSING, "_"})
_PLAIN = re.compile(r"[-+.0-9eE]*")
_FRACTION, _DIGIT = re.compile(r"[0-9]+[.,][0-9]+"), re.compile("[0-9]")
_MOSTLY = 0.9  # of a column's cells; a stray word among so many numbers is a mistake
_MOSTLY_WHOLE = 0.75  # of an index's cells
_STRAY = 0.01  # the share of words that may be mistakes
_REPEATS = 10  # of the average symbol
_SAMPLED_CELLS = 1000
_MOST_CODES = 20  # so few whole numbers are learned well as symbols, whatever they mean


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
    found = [
        k
        for k, column in enumerate(inputs)
        if column in numeric or (column not in categorical and _measures(table, column, label))
    ]
    if found == [0] and inputs[0] not in numeric and _are_words(table.columns[inputs[0]]):
        return []
    return [Measurement(k, _decimal(table, inputs[k])) for k in found]


def require_numbers(table: ParsedFile, columns: Sequence[int]) -> None:
    """Refuse text, for a model that reads no symbols."""
    for column in columns:
        for cell in dict.fromkeys(cells := table.columns[column]):
            if cell not in BLANKS and not is_number(cell):
                raise ValueError(
                    f"{table.where(cells.index(cell))}: column {column} has {cell!r:.40}, but this "
                    "model reads only numbers. Write ? for a missing one, or choose the inputs "
                    "with --columns"
                )


def are_magnitudes(
    values: Sequence[float | None], labels: Sequence[Hashable], bounds: Sequence[int]
) -> bool:
    """Tell whether tokens' whole numbers, with None for the missing, measure rather than name."""
    distinct = {x for x in set(values) if x is not None}
    if len(distinct) <= _MOST_CODES or _counts(values, bounds):
        return False
    return sum(x < 0 for x in distinct) > 1 or _size_matters(  # one may be a code for none
        [(x, y) for x, y in zip(values, labels, strict=True) if x is not None]
    )


def read_numbers(table: ParsedFile, column: int, decimal: str) -> list[float]:
    """Return a column as numbers, with NaN for those that are missing.

    `decimal` is the mark, unless the column itself shows the other.
    """
    cells = table.columns[column]
    decimal = (
        held_mark(table.name, f"column {column}", decimal_mark(cells), decimal, cells) or decimal
    )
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
    wholes = [x for cell in sample if (x := as_number(cell, decimal)) is not None and x % 1 == 0]
    if len(wholes) <= _MOSTLY_WHOLE * len(sample) and any(
        (as_number(cell, decimal) or 0) % 1 for cell in sample
    ):
        return not _are_sections(set(sample))
    numbers = {cell: as_number(cell, decimal) for cell in set(cells)}
    values = list(map(numbers.__getitem__, cells))
    if any(x % 1 for x in numbers.values() if x):
        return not _counts(values, table.bounds)  # an index may have an odd "4.1"
    is_padded = any(cell[:1] == "0" and cell[1:].isdigit() for cell in numbers)  # "007", "0110"
    return not is_padded and are_magnitudes(values, table.columns[label], table.bounds)


def _are_sections(cells: Collection[str]) -> bool:
    """Tell a few numbers such as 1.1 and 2.10, whose last zero no format for magnitudes wrote."""
    fractions = {cell.replace(",", ".").partition(".")[2] for cell in cells}
    has_zero = any(len(digits) > 1 and digits[-1] == "0" for digits in fractions)
    is_ragged = len({len(digits) for digits in fractions if digits}) > 1
    return len(cells) <= _MOST_CODES and has_zero and is_ragged


def _are_words(cells: list[str]) -> bool:
    """Tell whether numbers in the words' place are text: few and repeated, or among other words."""
    counts = Counter(cell for cell in cells if cell not in BLANKS)
    words = [n for cell, n in counts.items() if not (_DIGIT.search(cell) or is_number(cell))]
    are_few = len(counts) <= min(_MOST_CODES, counts.total() / _REPEATS)
    return are_few or (len(words) > 1 and sum(words) > _STRAY * counts.total())


def _counts(values: Sequence[float | None], bounds: Sequence[int]) -> bool:
    """Tell whether a column never falls within a sequence, as indices and offsets do not."""
    runs = ([x for x in values[a:b] if x is not None] for a, b in pairwise(bounds))
    return len(bounds) <= len(values) and all(run == sorted(run) for run in runs)


def _size_matters(tokens: list[tuple[float, Hashable]]) -> bool:
    """Tell whether tokens with neighbouring values share labels about as often as equal ones."""
    by_value: dict[float, Counter[Hashable]] = defaultdict(Counter)
    for (value, label), count in Counter(tokens).items():
        by_value[value][label] = count
    groups = [by_value[value] for value in sorted(by_value)]
    near = [_agreement(a, b) for a, b in pairwise(groups)]
    # Each value counts once, so that a few frequent ones cannot decide.
    shares: dict[Hashable, float] = defaultdict(float)
    for group in groups:
        for label, count in group.items():
            shares[label] += count / group.total() / len(groups)
    chance = sum(share**2 for share in shares.values())
    same = [(_agreement(g, g) * n - 1) / (n - 1) for g in groups if (n := g.total()) > 1]
    gains = [share - chance for share in near]
    gain, error = sum(gains) / len(gains), math.hypot(*gains) / len(gains)
    return gain > 3 * error and (not same or gain > (sum(same) / len(same) - chance) / 2)


def _agreement(a: Counter[Hashable], b: Counter[Hashable]) -> float:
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

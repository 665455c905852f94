"""Some of an example's parts, grouped by the rows that score them."""

from typing import NamedTuple

from margrave._jit import Floats, Ints, Record, fresh, inline, resize
from margrave._jit.arrays import Int64s, signed, unsigned
from margrave._jit.simd import span

_NUMBERS = 4  # of a run


class Run(NamedTuple):
    """Neighbours among the gathered parts that are columns of one row."""

    row: int
    base: int  # the part of the row's column 0
    first: int  # position among the gathered parts
    parts: Int64s


class Runs(Record):
    parts: Ints = fresh(Ints)
    numbers: Ints = fresh(Ints)
    ends: Ints = fresh(Ints)  # of each table's runs
    first: int = 0  # the runs of the table in hand
    end: int = 0
    zeros: Floats = fresh(Floats)  # scratch for that table, which it leaves as it was


@inline
def list_runs(runs: Runs, first_row: int, n_rows: int, width: int, first_part: int) -> int:
    """List the runs of a table's rows, and return how many all tables now have."""
    parts, at = span(runs.parts.data, 0, runs.parts.size), runs.numbers.size
    numbers, position = resize(runs.numbers, at + _NUMBERS * len(parts)), 0
    while position < len(parts):
        cell, first = unsigned(parts[unsigned(position)] - first_part), position
        position += 1
        if cell < unsigned(n_rows * width):
            row = signed(cell // unsigned(width)) if n_rows > 1 else 0
            base = first_part + row * width
            while position < len(parts) and 0 <= parts[unsigned(position)] - base < width:
                position += 1
            own = span(numbers, at, _NUMBERS)
            own[0], own[1], own[2], own[3] = first_row + row, base, first, position - first
            at += _NUMBERS
    runs.numbers.size = at
    return at // _NUMBERS


@inline
def take_up(runs: Runs, table: int) -> bool:
    """Make a table's runs those in hand, and say whether it has any."""
    runs.first, runs.end = runs.ends.data[table], runs.ends.data[table + 1]
    return bool(runs.first < runs.end)


@inline
def run_at(runs: Runs, place: int) -> Run:
    own = span(runs.numbers.data, _NUMBERS * place, _NUMBERS)
    return Run(own[0], own[1], own[2], span(runs.parts.data, own[2], own[3]))

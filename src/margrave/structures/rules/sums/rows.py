"""Number the distinct rows of integers, in one set after another."""

from margrave._jit import Ints, Record, fresh, helper, inline, resize
from margrave._jit.arrays import Int64s, signed, unsigned
from margrave._jit.simd import span

_MIXER = 0x1E3779B97F4A7C15


class RowSet(Record):
    values: Ints = fresh(Ints)  # the rows of earlier sets, then of this one
    first: int = 0  # where this one's begin
    count: int = 0
    slots: Ints = fresh(Ints)  # a hash table of their numbers, with -1 for none


@inline
def begin_set(rows: RowSet) -> None:
    rows.first, rows.count = rows.values.size, 0
    resize(rows.slots, 16)[:16] = -1


@helper
def number_row(rows: RowSet, row: Int64s) -> int:
    """Return a row's number in the latest set, to which it is added if it is new."""
    slot, width = _slot_of(rows, row), len(row)
    if rows.slots.data[slot] >= 0:
        return rows.slots.data[slot]  # type: ignore[no-any-return]
    values = resize(rows.values, rows.values.size + width)
    for k in range(width):
        values[rows.values.size - width + k] = row[k]
    rows.slots.data[slot] = rows.count
    rows.count += 1
    if 2 * rows.count > rows.slots.size:
        resize(rows.slots, 4 * rows.slots.size)[: rows.slots.size] = -1
        for number in range(rows.count):
            own = span(values, rows.first + number * width, width)
            rows.slots.data[_slot_of(rows, own)] = number
    return rows.count - 1


@helper
def _slot_of(rows: RowSet, row: Int64s) -> int:
    """Return the slot that holds a row, or the empty one where it belongs."""
    code, slots, last = unsigned(0), rows.slots.data, rows.slots.size - 1
    for value in row:
        code = (code + unsigned(value)) * unsigned(_MIXER)
        code ^= code >> unsigned(32)
    slot = signed(code & unsigned(last))
    while slots[slot] >= 0:
        other, is_same = span(rows.values.data, rows.first + slots[slot] * len(row), len(row)), True
        for k in range(len(row)):
            is_same &= row[k] == other[k]
        if is_same:
            break
        slot = (slot + 1) & last
    return slot

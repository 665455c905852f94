"""Multiply a sum of gathered parts' feature vectors with each one's, for a row of a Gram matrix.

Parts of different columns have no weight in common. So the sum is kept by attribute, with a lane
for each column, and a row's attributes are looked up once for all its parts.
"""

from typing import Any

from margrave._core.sparse_sum import slot_of, table_size
from margrave._jit import Floats, Ids, Ints, Record, append, fresh, helper, inline, resize
from margrave._jit.arrays import Bytes, Float64s, Int64s, unsigned
from margrave._jit.simd import (
    LANES,
    lane_numbers,
    load,
    multiply_add,
    span,
    splat,
    store,
    where_above,
)
from margrave.features.rows import Rows, entries_of
from margrave.features.tables.runs import Run, Runs, run_at


class Sums(Record):
    columns: Ints = fresh(Ints)  # those with an amount, of which LANES are summed at a time
    places: Ids = fresh(Ids)  # 1 + each column's place among them; 0 between calls
    attributes: Ints = fresh(Ints)  # a hash table; -1 in an empty slot
    starts: Ints = fresh(Ints)  # of each slot's lanes; an empty one has the first, which are 0
    lanes: Floats = fresh(Floats)


@helper
def overlap_intercepts(
    runs: Runs, width: int, present: Bytes, amounts: Float64s, products: Float64s
) -> None:
    """Add the share of an attribute that every row has, in all columns or those ``present``."""
    totals = resize(runs.zeros, width)
    for step in range(3):
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            for k in range(len(run.parts)):
                column, at = unsigned(run.parts[k] - run.base), unsigned(run.first + k)
                if step == 1:
                    products[at] += 0.0 if len(present) and not present[column] else totals[column]
                else:
                    totals[column] = totals[column] + amounts[at] if step == 0 else 0.0


@helper
def list_columns(sums: Sums, runs: Runs, width: int, amounts: Float64s) -> int:
    """Find the columns that have an amount, and return their number."""
    places = resize(sums.places, width)
    for column in span(sums.columns.data, 0, sums.columns.size):
        places[unsigned(column)] = 0
    sums.columns.size = 0
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        for k in range(len(run.parts)):
            column = run.parts[k] - run.base
            if amounts[unsigned(run.first + k)] != 0 and not places[unsigned(column)]:
                append(sums.columns, column)
                places[unsigned(column)] = sums.columns.size
    return sums.columns.size


@helper
def sum_rows(sums: Sums, runs: Runs, rows: Rows, first: int, amounts: Float64s) -> None:
    """Sum the rows, times their amounts of the listed columns from this one on."""
    n_entries = 0
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        if _has_amounts(sums, run, first, amounts):
            n_entries += len(entries_of(rows, run.row)[0])
    keys, starts = _cleared(sums, n_entries)
    lanes, end = resize(sums.lanes, LANES * (n_entries + 2)), LANES
    store(lanes, 0, splat(0.0))
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        if not _has_amounts(sums, run, first, amounts):
            continue
        own, (attributes, values) = splat(0.0), entries_of(rows, run.row)
        for k in range(len(run.parts)):
            distance = lane_numbers() + splat(first - place_of(sums, run, k))
            own += where_above(
                distance * distance, splat(0), splat(0), splat(amounts[run.first + k])
            )
        for k in range(len(attributes)):
            slot = unsigned(slot_of(keys, attributes[k]))
            old, value = starts[slot], splat(values[k] if len(values) else 1.0)
            keys[slot], starts[slot] = attributes[k], old if old else end
            store(lanes, starts[slot], multiply_add(value, own, load(lanes, old)))
            end += LANES * (old == 0)


@helper
def multiply_rows(sums: Sums, runs: Runs, rows: Rows, first: int, products: Float64s) -> None:
    """Add each part's product with what `sum_rows` left."""
    keys = span(sums.attributes.data, 0, sums.attributes.size)
    starts, lanes, spare = sums.starts.data, sums.lanes.data, sums.lanes.size - LANES
    for place in range(runs.first, runs.end):
        run, is_summed = run_at(runs, place), False
        for part in range(len(run.parts)):
            lane = place_of(sums, run, part) - first
            if not 0 <= lane < LANES:
                continue
            if not is_summed:
                total, (attributes, values) = splat(0.0), entries_of(rows, run.row)
                for k in range(len(attributes)):
                    own = load(lanes, starts[unsigned(slot_of(keys, attributes[k]))])
                    total += splat(values[k]) * own if len(values) else own
                store(lanes, spare, total)
                is_summed = True
            products[unsigned(run.first + part)] += lanes[unsigned(spare + lane)]


@inline
def place_of(sums: Sums, run: Run, part: int) -> Any:
    """Return the place of a part's column among the listed ones, or -1."""
    return sums.places.data[unsigned(run.parts[part] - run.base)] - 1


@inline
def _has_amounts(sums: Sums, run: Run, first: int, amounts: Float64s) -> bool:
    found = False
    for k in range(len(run.parts)):
        found |= (amounts[unsigned(run.first + k)] != 0) & (
            0 <= place_of(sums, run, k) - first < LANES
        )
    return found


@inline
def _cleared(sums: Sums, n_keys: int) -> tuple[Int64s, Int64s]:
    size = table_size(n_keys)
    keys, starts = span(resize(sums.attributes, size), 0, size), resize(sums.starts, size)
    for slot in range(size):
        keys[slot], starts[slot] = -1, 0
    return keys, starts

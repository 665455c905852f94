"""The table in which only some (attribute, column) pairs have weights."""

from typing import Any

import numpy as np

from margrave._core.weights import Vectors, Weights, add_at, storage_of, weight_at
from margrave._jit import Floats, Ids, Ints, append, compiled, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int32s, unsigned
from margrave._jit.simd import (
    HALF,
    LANES,
    half,
    load,
    load_some,
    load_stored,
    multiply_add,
    prefetch,
    span,
    splat,
    store,
)
from margrave.features.rows import Rows, entries_of
from margrave.features.tables import overlaps, strips
from margrave.features.tables.pairs import Pairs, first_listed, marks_of, slot_of_pair
from margrave.features.tables.runs import Runs, run_at
from margrave.features.tables.table import Table

_NARROW = 16  # columns; such lists are noted pair by pair, as their lengths defy prediction


class PairedTable(Table):
    """Kernels take the full rows with no branch, and then the lists that were noted beforehand.

    Looking for the lists on every pass would take a fifth longer.
    """

    pairs: Pairs
    list_starts: Ints = fresh(Ints)  # of each row's lists, in the two buffers below
    lists: Ids = fresh(Ids)  # for each: the row that has its attribute, and its two ends
    list_values: Floats = fresh(Floats)  # empty if the rows have none

    def take(self, rows: Rows) -> None:
        self.rows, self.list_starts, self.lists, self.list_values = rows, Ints(), Ids(), Floats()
        n_lists = np.count_nonzero(rows.indices >= self.pairs.n_full) + len(rows)
        n_lists *= 2 if self.width <= _NARROW else 1
        self.lists.grow(3 * int(n_lists))  # mostly at once, as doubling would leave much unused
        self.note_lists(len(rows))

    def mop_up(self, weights: Weights) -> None:
        first, exists = self.offset + self.pairs.n_unmarked * self.pairs.stride, self.pairs.exists
        weights.values[first : first + len(exists)] *= exists

    @compiled
    def note_lists(self, n_rows: int) -> None:
        """Find the attributes of the first rows that have lists, the intercept among them."""
        starts, n_full, indptr = (
            resize(self.list_starts, n_rows + 1),
            self.pairs.n_full,
            self.pairs.indptr,
        )
        starts[0] = self.lists.size = self.list_values.size = 0
        for row in range(n_rows):
            attributes, values = entries_of(self.rows, row)
            for k in range(len(attributes) + (self.intercept >= 0)):
                attribute = attributes[k] if k < len(attributes) else self.intercept
                if attribute < n_full:
                    continue
                head, end = indptr[attribute], indptr[attribute + 1]
                while head < end:
                    tail = head + 1 if self.width <= _NARROW and k < len(attributes) else end
                    own = span(resize(self.lists, self.lists.size + 3), self.lists.size - 3, 3)
                    own[0], own[1], own[2], head = row, head, tail, tail
                    if len(self.rows.values):
                        append(self.list_values, values[k] if k < len(attributes) else 1.0)
            starts[row + 1] = self.lists.size // 3

    @compiled
    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        own = span(scores.data, at, n_rows * self.width + LANES)
        if len(weights.single):
            _score(self, first, n_rows, weights.single[self.offset :], weights.is_precise, own)
        else:
            _score(self, first, n_rows, weights.double[self.offset :], False, own)

    @compiled
    def prefetch(self, first: int, n_rows: int) -> None:
        if not self.rows.is_refilled:  # or the lists are yet to be noted
            begin, end = self.list_starts.data[first], self.list_starts.data[first + n_rows]
            for k in range(begin, end, 5):
                prefetch(self.lists.data, 3 * k)
                prefetch(self.list_values.data, k if self.list_values.size else 0)

    @compiled
    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        pairs, width, target = self.pairs, self.width, weights.double[self.offset :]
        exists, columns, n_full, stride = pairs.exists, pairs.columns, pairs.n_full, pairs.stride
        own, listed = span(amounts.data, at, n_rows * width + LANES), target[first_listed(pairs) :]
        begin, end = _fetch_lists(self, first, n_rows, listed)
        is_narrow = _is_narrow(self) and weights.takes_spills
        if is_narrow:
            _spill_narrow(self, first, n_rows, step, own, target)
        for row in range(n_rows if n_full and not is_narrow else 0):
            attributes, values = entries_of(self.rows, first + row)
            for column in range(0, width, 2 * LANES):
                part, left = row * width + column, width - column
                low = splat(step) * load_some(own, part, left, 0.0)
                high = splat(step) * load_some(own, part + min(left, LANES), left - LANES, 0.0)
                if weights.takes_spills and not len(values):
                    for attribute in attributes:
                        run = min(attribute, n_full) * stride + column
                        store(target, run, load(target, run) + low)
                        if left > LANES:
                            store(target, run + LANES, load(target, run + LANES) + high)
                    continue
                for k in range(len(attributes)):
                    run = min(attributes[k], n_full) * stride + column
                    mark = marks_of(pairs, attributes[k]) + column
                    factor = splat(values[k] if len(values) else 1.0)
                    _add_where(load(exists, mark), target, run, factor, low)
                    if left > LANES:
                        _add_where(load(exists, mark + LANES), target, run + LANES, factor, high)
        for k in range(begin, end):
            row, head, tail, value = _list_at(self, k)
            parts = span(own, (row - first) * width, width)
            for pair in range(head, tail):
                listed[pair] += step * value * parts[unsigned(columns[pair])]

    @compiled
    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        attributes, values = entries_of(self.rows, row)
        for k in range(-(self.intercept >= 0), len(attributes)):
            slot, value = _entry(self, attributes, values, k, column)
            if slot >= 0:
                append(vectors.indices, self.offset + slot)
                append(vectors.values, value)

    @compiled
    def score_runs(self, runs: Runs, weights: Weights, scores: Floats) -> None:
        storage = storage_of(weights)
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            attributes, values = entries_of(self.rows, run.row)
            own = span(scores.data, run.first, len(run.parts))
            for part in range(len(own)):
                for k in range(-(self.intercept >= 0), len(attributes)):
                    slot, value = _entry(self, attributes, values, k, run.parts[part] - run.base)
                    own[part] += value * weight_at(storage, self.offset + slot) if slot >= 0 else 0

    @compiled
    def add_runs(self, runs: Runs, amounts: Floats, step: float, weights: Weights) -> None:
        storage = storage_of(weights)
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            attributes, values = entries_of(self.rows, run.row)
            own = span(amounts.data, run.first, len(run.parts))
            for part in range(len(own)):
                for k in range(-(self.intercept >= 0), len(attributes) if own[part] != 0 else -1):
                    slot, value = _entry(self, attributes, values, k, run.parts[part] - run.base)
                    if slot >= 0:
                        add_at(storage, self.offset + slot, step * own[part] * value)

    @compiled
    def drop_absent(self, sums: overlaps.Sums, first: int) -> None:
        columns = span(sums.columns.data, first, min(sums.columns.size - first, LANES))
        for slot in range(sums.attributes.size):
            attribute, start = sums.attributes.data[slot], sums.starts.data[slot]
            lanes = span(sums.lanes.data, start, LANES)
            for lane in range(len(columns) if start else 0):
                if lanes[lane] and slot_of_pair(self.pairs, attribute, columns[lane]) < 0:
                    lanes[lane] = 0.0


@inline
def _entry(table: PairedTable, attributes: Int32s, values: Float64s, k: int, column: int) -> Any:
    """Return the slot and value of a row's k-th attribute, or for -1 of the intercept."""
    attribute = attributes[unsigned(k)] + 0 if k >= 0 else table.intercept
    value = values[unsigned(k)] if k >= 0 and len(values) else 1.0
    return slot_of_pair(table.pairs, attribute, column), value


@helper
def _score(
    table: PairedTable, first: int, n_rows: int, weights: Any, widens: bool, scores: Float64s
) -> None:
    pairs, width = table.pairs, table.width
    columns, n_full, stride = pairs.columns, pairs.n_full, pairs.stride
    listed = weights[first_listed(pairs) :]
    begin, end = _fetch_lists(table, first, n_rows, listed)
    scores[: 0 if n_full else n_rows * width] = 0.0
    is_narrow = _is_narrow(table) and not widens
    if is_narrow:
        _score_narrow(table, first, n_rows, weights, scores)
    for row in range(n_rows if n_full and not is_narrow else 0):
        attributes, values = entries_of(table.rows, first + row)
        for column in range(0, width, strips.WIDTH):
            left, at = width - column, row * width + column
            sums, scaled = strips.zeros_for(weights), strips.zeros_for(values)
            for k in range(len(attributes)):
                # A wide row repeats its branches for each strip, so there they are predicted.
                if width > strips.WIDTH and attributes[k] >= n_full:
                    continue
                run = min(attributes[k], n_full) * stride + column
                if widens or len(values):
                    value = values[k] if len(values) else 1.0
                    scaled = strips.plus_scaled(scaled, value, weights, run, left)
                else:
                    sums = strips.plus(sums, weights, run, left)
            if widens or len(values):
                strips.store_strip(scores, at, scaled, left)
            else:
                strips.store_strip(scores, at, sums, left)
    for k in range(begin, end):
        row, head, tail, value = _list_at(table, k)
        parts = span(scores, (row - first) * width, width)
        for pair in range(head, tail):
            parts[unsigned(columns[pair])] += value * listed[pair]


@inline
def _is_narrow(table: PairedTable) -> bool:
    """Four or five types of entity have tags for a vector and a half, which get their own loops."""
    is_fit = LANES < table.width <= LANES + HALF
    return is_fit and table.pairs.n_full > 0 and not len(table.rows.values)


@inline
def _score_narrow(
    table: PairedTable, first: int, n_rows: int, weights: Any, scores: Float64s
) -> None:
    n_full, width, indices = table.pairs.n_full, table.width, table.rows.indices
    bounds = span(table.rows.indptr, first, n_rows + 1)
    for row in range(n_rows):
        low = strips.zeros_for(weights)[0]
        high = half(low)
        for attribute in span(indices, bounds[row], bounds[row + 1] - bounds[row]):
            run = min(attribute, n_full) * 2 * LANES
            low += load_stored(weights, run)
            high += half(load_stored(weights, run + LANES))
        store(scores, row * width, low)
        store(scores, row * width + LANES, high)


@inline
def _spill_narrow(
    table: PairedTable, first: int, n_rows: int, step: float, amounts: Float64s, weights: Float64s
) -> None:
    n_full, width, indices = table.pairs.n_full, table.width, table.rows.indices
    bounds = span(table.rows.indptr, first, n_rows + 1)
    for row in range(n_rows):
        low = splat(step) * load(amounts, row * width)
        high = half(splat(step) * load_some(amounts, row * width + LANES, width - LANES, 0.0))
        for attribute in span(indices, bounds[row], bounds[row + 1] - bounds[row]):
            run = min(attribute, n_full) * 2 * LANES
            store(weights, run, load(weights, run) + low)
            store(weights, run + LANES, half(load(weights, run + LANES)) + high)


@inline
def _add_where(exists: Any, weights: Float64s, at: int, factor: Any, lanes: Any) -> None:
    store(weights, at, multiply_add(factor * exists, lanes, load(weights, at)))


@inline
def _list_at(table: PairedTable, k: int) -> tuple[int, int, int, float]:
    """Return a noted list's row, its two ends, and its attribute's value."""
    own, values = span(table.lists.data, 3 * k, 3), table.list_values
    value = values.data[unsigned(k)] if values.size else 1.0
    return own[0], unsigned(own[1]), unsigned(own[2]), value


@inline
def _fetch_lists(table: PairedTable, first: int, n_rows: int, listed: Any) -> tuple[int, int]:
    """Return the range of some rows' lists, and start fetching them: few are in the cache."""
    if table.rows.is_refilled:
        table.note_lists(first + n_rows)
    begin, end = table.list_starts.data[first], table.list_starts.data[first + n_rows]
    for k in range(begin, end):
        prefetch(table.pairs.columns, table.lists.data[unsigned(3 * k + 1)])
        prefetch(listed, table.lists.data[unsigned(3 * k + 1)])
    return begin, end

"""The table in which only some (attribute, column) pairs have weights."""

from typing import Any

import numpy as np

from margrave._core.weights import Vectors, Weights, add_at, storage_of, weight_at
from margrave._jit import EMPTY, Floats, compiled, helper, inline, resize
from margrave._jit.arrays import Float32s, Float64s, Int32s, Int64s, unsigned
from margrave._jit.simd import LANES, load, load_some, multiply_add, prefetch, span, splat, store
from margrave.features.rows import entries_of
from margrave.features.tables import overlaps
from margrave.features.tables.pairs import Pairs, slot_of_pair
from margrave.features.tables.runs import Runs, run_at
from margrave.features.tables.table import Table


class PairedTable(Table):
    """Kernels take the full rows with no branch, and then the lists that were noted beforehand.

    Looking for the lists on every pass would take a fifth longer.
    """

    pairs: Pairs
    list_starts: Int64s = EMPTY  # of each row's lists, in the four arrays below
    owners: Int32s = EMPTY  # the row that has a list's attribute
    begins: Int32s = EMPTY  # the list's slots
    ends: Int32s = EMPTY
    list_values: Float64s = EMPTY

    def note_lists(self, n_rows: int) -> None:
        """Find the attributes of the first rows that have lists, the intercept among them."""
        rows, indptr = self.rows, self.rows.indptr[: n_rows + 1]
        entries = np.flatnonzero(rows.indices[: indptr[-1]] >= self.pairs.n_full)
        starts, attributes = entries.searchsorted(indptr), rows.indices[entries]
        values = rows.values[entries] if len(rows.values) else np.ones(len(entries))
        if self.intercept >= 0:
            attributes = np.insert(attributes, starts[1:], self.intercept)
            values = np.insert(values, starts[1:], 1)
            starts += np.arange(n_rows + 1)
        self.list_starts, self.list_values = starts, values
        self.owners = np.arange(n_rows, dtype=np.int32).repeat(np.diff(starts))
        self.begins, self.ends = self.pairs.indptr[attributes], self.pairs.indptr[attributes + 1]

    @compiled
    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        own = span(scores.data, at, n_rows * self.width + LANES)
        if len(weights.single):
            _score(self, first, n_rows, weights.single[self.offset :], own)
        else:
            _score(self, first, n_rows, weights.double[self.offset :], own)

    @compiled
    def prefetch(self, first: int, n_rows: int) -> None:
        if not self.rows.is_refilled:  # or the lists are yet to be noted
            for k in range(self.list_starts[first], self.list_starts[first + n_rows], 8):
                prefetch(self.owners, k)
                prefetch(self.begins, k)
                prefetch(self.ends, k)
                prefetch(self.list_values, k)

    @compiled
    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        pairs, width, target = self.pairs, self.width, weights.double[self.offset :]
        exists, columns, n_full, stride = pairs.exists, pairs.columns, pairs.n_full, pairs.stride
        own = span(amounts.data, at, n_rows * width + LANES)
        begin, end = _fetch_lists(self, first, n_rows, target)
        for row in range(n_rows):
            attributes, values = entries_of(self.rows, first + row)
            for column in range(0, width, 2 * LANES):
                part, left = row * width + column, width - column
                low = splat(step) * load_some(own, part, left, 0.0)
                high = splat(step) * load_some(own, part + min(left, LANES), left - LANES, 0.0)
                for k in range(len(attributes)):
                    run = min(attributes[k], n_full) * stride + column
                    factor = splat(values[k] if len(values) else 1.0)
                    _add_where(exists, target, run, factor, low)
                    if left > LANES:
                        _add_where(exists, target, run + LANES, factor, high)
        for k in range(begin, end):
            parts = span(own, (self.owners[k] - first) * width, width)
            factor = step * self.list_values[k]
            for slot in range(unsigned(self.begins[k]), unsigned(self.ends[k])):
                target[slot] += factor * parts[unsigned(columns[slot])]

    @compiled
    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        begin, end = _lists_of(self, row, 1)
        (attributes, given), at = entries_of(self.rows, row), vectors.indices.size
        indices = resize(vectors.indices, at + len(attributes) + 1)
        values = resize(vectors.values, at + len(attributes) + 1)
        pairs, offset, has_intercept = self.pairs, self.offset, self.intercept >= 0
        exists, columns, n_full, stride = pairs.exists, pairs.columns, pairs.n_full, pairs.stride
        for k in range(len(attributes)):  # absent pairs are written too, and then overwritten
            run = min(attributes[k], n_full) * stride + column
            indices[unsigned(at)] = offset + run
            values[unsigned(at)] = given[k] if len(given) else 1.0
            at += exists[unsigned(run)] > 0
        for k in range(begin, end - unsigned(has_intercept)):
            value = self.list_values[k]
            for slot in range(self.begins[k], self.ends[k]):
                indices[unsigned(at)], values[unsigned(at)] = offset + slot, value
                at += columns[unsigned(slot)] == column
        if has_intercept:  # its list is not searched, as it may hold all of a chain's transitions
            slot = pairs.last_row[unsigned(column)]
            indices[unsigned(at)], values[unsigned(at)] = offset + slot, 1.0
            at += slot >= 0
        vectors.indices.size = vectors.values.size = at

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
    def overlap_runs(
        self, runs: Runs, amounts: Floats, products: Floats, sums: overlaps.Sums
    ) -> None:
        if self.intercept >= 0:
            present = self.pairs.last_row
            overlaps.overlap_intercepts(runs, self.width, present, amounts.data, products.data)
        if len(self.rows.indices):
            for first in range(
                0, overlaps.list_columns(sums, runs, self.width, amounts.data), LANES
            ):
                overlaps.sum_rows(sums, runs, self.rows, first, amounts.data)
                _drop_absent(self.pairs, sums, first)
                overlaps.multiply_rows(sums, runs, self.rows, first, products.data)


@inline
def _entry(table: PairedTable, attributes: Int32s, values: Float64s, k: int, column: int) -> Any:
    """Return the slot and value of a row's k-th attribute, or for -1 of the intercept."""
    if k < 0:
        return table.pairs.last_row[unsigned(column)] + 0, 1.0
    value = values[unsigned(k)] if len(values) else 1.0
    return slot_of_pair(table.pairs, attributes[unsigned(k)], column), value


@helper
def _drop_absent(pairs: Pairs, sums: overlaps.Sums, first: int) -> None:
    columns = span(sums.columns.data, first, min(sums.columns.size - first, LANES))
    for slot in range(sums.attributes.size):
        if sums.starts.data[slot]:
            lanes = span(sums.lanes.data, sums.starts.data[slot], LANES)
            for lane in range(len(columns)):
                if (
                    lanes[lane]
                    and slot_of_pair(pairs, sums.attributes.data[slot], columns[lane]) < 0
                ):
                    lanes[lane] = 0.0


@helper
def _score(table: PairedTable, first: int, n_rows: int, weights: Any, scores: Float64s) -> None:
    pairs, width = table.pairs, table.width
    columns, n_full, stride = pairs.columns, pairs.n_full, pairs.stride
    begin, end = _fetch_lists(table, first, n_rows, weights)
    for row in range(n_rows):
        attributes, values = entries_of(table.rows, first + row)
        for column in range(0, width, 2 * LANES):
            low = high = splat(0.0)
            for k in range(len(attributes)):
                run = min(attributes[k], n_full) * stride + column
                factor = splat(values[k] if len(values) else 1.0)
                low += factor * load(weights, run)
                high += factor * load(weights, run + LANES)
            store(scores, row * width + column, low)
            if column + LANES < width:
                store(scores, row * width + column + LANES, high)
    for k in range(begin, end):
        parts, value = span(scores, (table.owners[k] - first) * width, width), table.list_values[k]
        for slot in range(unsigned(table.begins[k]), unsigned(table.ends[k])):
            parts[unsigned(columns[slot])] += value * weights[slot]


@inline
def _add_where(exists: Float32s, weights: Float64s, at: int, factor: Any, lanes: Any) -> None:
    store(weights, at, multiply_add(factor * load(exists, at), lanes, load(weights, at)))


@inline
def _lists_of(table: PairedTable, first: int, n_rows: int) -> tuple[int, int]:
    if table.rows.is_refilled:
        table.note_lists(first + n_rows)
    return unsigned(table.list_starts[first]), unsigned(table.list_starts[first + n_rows])


@inline
def _fetch_lists(table: PairedTable, first: int, n_rows: int, weights: Any) -> tuple[int, int]:
    """Like `_lists_of`, and start fetching the lists, which rarely are in the cache."""
    begin, end = _lists_of(table, first, n_rows)
    for slot in table.begins[begin:end]:
        prefetch(table.pairs.columns, slot)
        prefetch(weights, slot)
    return begin, end

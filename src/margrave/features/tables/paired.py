"""The table in which only some (attribute, column) pairs have weights."""

from typing import Any

from margrave._core.weights import Vectors, Weights
from margrave._jit.arrays import Float64s, Int32s, unsigned
from margrave._jit.buffers import Floats, resize
from margrave._jit.decorators import compiled, helper, inline
from margrave._jit.simd import LANES, load, load_some, multiply_add, span, splat, store
from margrave.features.tables.pairs import Pairs
from margrave.features.tables.table import Table


class PairedTable(Table):
    """Each kernel first takes the full rows, with no branch, and then the lists."""

    pairs: Pairs

    @compiled
    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        own = span(scores.data, at, n_rows * self.width + LANES)
        if len(weights.single):
            _score(self, first, n_rows, weights.single[self.offset :], own)
        else:
            _score(self, first, n_rows, weights.double[self.offset :], own)

    @compiled
    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        pairs, width, target = self.pairs, self.width, weights.double[self.offset :]
        exists, n_full, stride = pairs.exists, pairs.n_full, pairs.stride
        for row in range(n_rows):
            attributes, values = _entries(self, first + row)
            own = span(amounts.data, at + row * width, width + LANES)
            for column in range(0, width, LANES):
                lanes = splat(step) * load_some(own, column, width - column, 0.0)
                for k in range(len(attributes)):
                    run = min(attributes[k], n_full) * stride + column
                    factors = splat(values[k] if len(values) else 1.0) * load(exists, run)
                    store(target, run, multiply_add(factors, lanes, load(target, run)))
            for k in range(len(attributes)):
                if attributes[k] >= n_full:
                    value = values[k] if len(values) else 1.0
                    _spread_list(pairs, attributes[k], step * value, own, target)
            if self.intercept >= 0:
                _spread_list(pairs, self.intercept, step, own, target)

    @compiled
    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        (attributes, given), at = _entries(self, row), vectors.indices.size
        indices = resize(vectors.indices, at + len(attributes) + 1)
        values = resize(vectors.values, at + len(attributes) + 1)
        pairs, offset = self.pairs, self.offset
        exists, n_full, stride = pairs.exists, pairs.n_full, pairs.stride
        for k in range(len(attributes)):  # copies absent pairs too, to avoid a branch
            slot = attributes[k] * stride + column
            if attributes[k] < n_full:
                is_present = exists[unsigned(slot)] != 0
            else:
                slot, is_present = _find(pairs, attributes[k], column)
            indices[unsigned(at)] = offset + slot
            values[unsigned(at)] = given[k] if len(given) else 1.0
            at += is_present
        if self.intercept >= 0:
            slot, is_present = _find(pairs, self.intercept, column)
            indices[at], values[at], at = offset + slot, 1.0, at + is_present
        vectors.indices.size = vectors.values.size = at


@helper
def _score(table: PairedTable, first: int, n_rows: int, weights: Any, scores: Float64s) -> None:
    pairs, width, n_full, stride = table.pairs, table.width, table.pairs.n_full, table.pairs.stride
    for row in range(n_rows):
        (attributes, values), own = _entries(table, first + row), span(scores, row * width, stride)
        for column in range(0, width, 2 * LANES):
            low = high = splat(0.0)
            for k in range(len(attributes)):
                run = min(attributes[k], n_full) * stride + column
                factor = splat(values[k] if len(values) else 1.0)
                low += factor * load(weights, run)
                high += factor * load(weights, run + LANES)
            store(own, column, low)
            if column + LANES < width:
                store(own, column + LANES, high)
        for k in range(len(attributes)):
            if attributes[k] >= n_full:
                _score_list(pairs, attributes[k], values[k] if len(values) else 1.0, weights, own)
        if table.intercept >= 0:
            _score_list(pairs, table.intercept, 1.0, weights, own)


@inline
def _entries(table: PairedTable, row: int) -> tuple[Int32s, Float64s]:
    """Return a row's attributes, and their values unless all are 1."""
    rows = table.rows
    begin, count = rows.indptr[row], rows.indptr[row + 1] - rows.indptr[row]
    values = span(rows.values, begin, count) if len(rows.values) else rows.values
    return span(rows.indices, begin, count), values


@inline
def _find(pairs: Pairs, row: int, column: int) -> tuple[int, bool]:
    """Return a column's slot in a list, and whether it is there."""
    for slot in range(pairs.indptr[row], pairs.indptr[row + 1]):
        if pairs.columns[unsigned(slot)] == column:
            return slot, True
    return 0, False


@inline
def _score_list(pairs: Pairs, row: int, value: float, weights: Any, scores: Float64s) -> None:
    for slot in range(unsigned(pairs.indptr[row]), unsigned(pairs.indptr[row + 1])):
        scores[unsigned(pairs.columns[slot])] += value * weights[slot]


@inline
def _spread_list(pairs: Pairs, row: int, step: float, amounts: Float64s, weights: Float64s) -> None:
    for slot in range(unsigned(pairs.indptr[row]), unsigned(pairs.indptr[row + 1])):
        weights[slot] += step * amounts[unsigned(pairs.columns[slot])]

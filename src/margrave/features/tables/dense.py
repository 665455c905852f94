"""The table of dense float32 rows, such as embeddings."""

from typing import Any

import numpy as np

from margrave._core.weights import Storage, Vectors, Weights, add_at, storage_of
from margrave._jit import Floats, compiled, helper, inline, resize
from margrave._jit.arrays import Float32s, Float64s, unsigned
from margrave._jit.simd import (
    LANES,
    add_scaled,
    dot,
    load,
    load_for,
    load_some,
    multiply_add,
    prefetch,
    span,
    splat,
    splat_for,
    store,
)
from margrave.features.tables import overlaps
from margrave.features.tables.runs import Runs, run_at
from margrave.features.tables.table import Table

_A_LINE = 16  # numbers in a line of the cache


class DenseTable(Table):
    """Its sparse rows are blank."""

    values: Float32s  # rows × attributes
    n_attributes: int

    @compiled
    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        own = span(scores.data, at, n_rows * self.width + LANES)
        single, double = weights.single, weights.double
        if not len(single):
            _multiply(self, first, n_rows, double, double, own)
        elif weights.is_precise:
            _multiply(self, first, n_rows, single, double, own)
        else:
            _multiply(self, first, n_rows, single, single, own)

    @compiled
    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        size, width, target = self.n_attributes, self.width, weights.double
        apart = (LANES + width - 1) // width
        for column in range(0, width, LANES):  # lanes past the last column add 0
            for top in range(0, n_rows, 4):  # four rows share each change of the weights
                x0, a = _row_and_amounts(self, first, top, n_rows, column, step, amounts, at)
                x1, b = _row_and_amounts(self, first, top + 1, n_rows, column, step, amounts, at)
                x2, c = _row_and_amounts(self, first, top + 2, n_rows, column, step, amounts, at)
                x3, d = _row_and_amounts(self, first, top + 3, n_rows, column, step, amounts, at)
                # Narrow runs overlap, and a load would wait long for the store just before it.
                for start in range(apart):
                    for k in range(start, size, apart):
                        run, own = self.offset + column + k * width, unsigned(k)
                        sums = multiply_add(splat(x0[own]), a, load(target, run))
                        sums = multiply_add(splat(x1[own]), b, sums)
                        sums = multiply_add(splat(x2[own]), c, sums)
                        store(target, run, multiply_add(splat(x3[own]), d, sums))
                if self.intercept >= 0:
                    run = self.offset + column + size * width
                    store(target, run, load(target, run) + (a + b) + (c + d))

    @compiled
    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        size, at = self.n_attributes, vectors.indices.size
        indices = span(resize(vectors.indices, at + size + 1), at, size + 1)
        values = span(resize(vectors.values, at + size + 1), at, size + 1)
        index, width, count = self.offset + column, self.width, 0
        for value in span(self.values, row * size, size):  # copies zeros too, to avoid a branch
            indices[unsigned(count)], values[unsigned(count)] = index, value
            index, count = index + width, count + (value != 0)
        indices[count], values[count] = index, 1.0
        vectors.indices.size = vectors.values.size = at + count + (self.intercept >= 0)

    @compiled
    def score_runs(self, runs: Runs, weights: Weights, scores: Floats) -> None:
        if len(weights.single):
            _score_runs(self, runs, weights.single, scores.data)
        else:
            _score_runs(self, runs, weights.double, scores.data)

    @compiled
    def add_runs(self, runs: Runs, amounts: Floats, step: float, weights: Weights) -> None:
        storage, width, size = storage_of(weights), self.width, self.n_attributes
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            values = span(self.values, run.row * size, size)
            own = span(amounts.data, run.first, len(run.parts))
            for part in range(len(own)):
                if own[part] != 0:
                    amount, base = step * own[part], self.offset + run.parts[part] - run.base
                    _add_column(storage, base, width, values, amount)
                    if self.intercept >= 0:
                        add_at(storage, base + self.intercept * width, amount)

    @compiled
    def prefetch_runs(self, runs: Runs, weights: Weights) -> None:
        for place in range(runs.first, runs.end):
            first = run_at(runs, place).row * self.n_attributes
            for at in range(first, first + self.n_attributes, _A_LINE):
                prefetch(self.values, at)

    @compiled
    def overlap_runs(
        self, runs: Runs, amounts: Floats, products: Floats, sums: overlaps.Sums
    ) -> None:
        size, present = self.n_attributes, self.has_intercept
        if self.intercept >= 0:
            overlaps.overlap_intercepts(runs, self.width, present, amounts.data, products.data)
        n_columns = overlaps.list_columns(sums, runs, self.width, amounts.data)
        totals = span(resize(sums.lanes, n_columns * size), 0, n_columns * size)
        for k in range(len(totals)):
            totals[k] = 0.0
        for is_summed in False, True:
            for place in range(runs.first, runs.end):
                run = run_at(runs, place)
                values = span(self.values, run.row * size, size)
                for part in range(len(run.parts)):
                    column, at = overlaps.place_of(sums, run, part), run.first + part
                    if column >= 0 and is_summed:
                        total = span(totals, column * size, size)
                        products.data[at] += dot(total, values)
                    elif column >= 0 and amounts.data[at] != 0:
                        total = span(totals, column * size, size)
                        add_scaled(total, amounts.data[at], values)


@inline
def _row_and_amounts(
    table: DenseTable,
    first: int,
    row: int,
    n_rows: int,
    column: int,
    step: float,
    amounts: Floats,
    at: int,
) -> Any:
    """Past the last row, return that one with amounts of 0."""
    own, size, width = min(row, n_rows - 1), table.n_attributes, table.width
    lanes = load_some(amounts.data, at + own * width + column, width - column, 0.0)
    return span(table.values, (first + own) * size, size), splat(step * (row < n_rows)) * lanes


@inline
def _add_column(storage: Storage, base: int, width: int, values: Float32s, amount: float) -> None:
    single, _ = storage
    if len(single):
        for k in range(len(values)):
            single[unsigned(base + k * width)] += np.float32(amount) * values[k]
    else:
        for k in range(len(values)):
            add_at(storage, base + k * width, amount * values[k])


@helper
def _score_runs(table: DenseTable, runs: Runs, weights: Any, scores: Float64s) -> None:
    """Score a vector of columns at a time, from the first that a run needs."""
    sums = resize(runs.zeros, LANES)
    for place in range(runs.first, runs.end):
        run, first = run_at(runs, place), -LANES
        for part in range(len(run.parts)):
            column = run.parts[part] - run.base
            if not 0 <= column - first < LANES:
                first = column
                store(sums, 0, _multiply_one(table, run.row, column, weights, weights))
            scores[run.first + part] += sums[column - first]
    store(sums, 0, splat(0.0))


@helper
def _multiply(
    table: DenseTable, first: int, n_rows: int, weights: Any, like: Any, scores: Float64s
) -> None:
    """Score four rows at a time, so that they share each load of weights; sum as in ``like``.

    Three vectors of columns share each load of a row's number, and keep twelve sums under way.
    The last columns come first, since their vector runs over into the next row.
    """
    size, width, n_grouped = table.n_attributes, table.width, n_rows & -4
    for top in range(0, n_grouped, 4):
        x = span(table.values, (first + top) * size, 4 * size)
        for at in range(0, 4 * size, _A_LINE):
            prefetch(x, 4 * size + at)
        column = (width - 1) & -LANES
        while column >= 0:
            base, at = table.offset + column, top * width + column
            a = _four_of(_intercepts(table, base, weights, like))
            if column < 2 * LANES:
                for k in range(size):
                    a = _plus_four(a, x, k, size, like, load_for(like, weights, base + k * width))
                _store_four(scores, at, width, a)
                column -= LANES
                continue
            b = _four_of(_intercepts(table, base - LANES, weights, like))
            c = _four_of(_intercepts(table, base - 2 * LANES, weights, like))
            for k in range(size):
                run = base + k * width
                a = _plus_four(a, x, k, size, like, load_for(like, weights, run))
                b = _plus_four(b, x, k, size, like, load_for(like, weights, run - LANES))
                c = _plus_four(c, x, k, size, like, load_for(like, weights, run - 2 * LANES))
            _store_four(scores, at, width, a)
            _store_four(scores, at - LANES, width, b)
            _store_four(scores, at - 2 * LANES, width, c)
            column -= 3 * LANES
    for row in range(n_grouped, n_rows):
        for column in range(0, width, LANES):
            store(
                scores,
                row * width + column,
                _multiply_one(table, first + row, column, weights, like),
            )


@inline
def _four_of(lanes: Any) -> Any:
    return lanes, lanes, lanes, lanes


@inline
def _plus_four(sums: Any, x: Float32s, k: int, size: int, like: Any, run: Any) -> Any:
    return (
        multiply_add(splat_for(like, x[unsigned(k)]), run, sums[0]),
        multiply_add(splat_for(like, x[unsigned(k + size)]), run, sums[1]),
        multiply_add(splat_for(like, x[unsigned(k + 2 * size)]), run, sums[2]),
        multiply_add(splat_for(like, x[unsigned(k + 3 * size)]), run, sums[3]),
    )


@inline
def _store_four(scores: Float64s, at: int, width: int, sums: Any) -> None:
    for k, own in enumerate(sums):
        store(scores, at + k * width, own)


@helper
def _multiply_one(table: DenseTable, row: int, column: int, weights: Any, like: Any) -> Any:
    """Return a row's scores for a vector of columns, in four sums that wait for no other."""
    size, width, base = table.n_attributes, table.width, table.offset + column
    x, a = span(table.values, row * size, size), _intercepts(table, base, weights, like)
    b = c = d = splat_for(like, 0.0)
    for k in range(0, size & -4, 4):
        a = _plus_term(a, x, k, weights, like, base, width)
        b = _plus_term(b, x, k + 1, weights, like, base, width)
        c = _plus_term(c, x, k + 2, weights, like, base, width)
        d = _plus_term(d, x, k + 3, weights, like, base, width)
    for k in range(size & -4, size):
        a = _plus_term(a, x, k, weights, like, base, width)
    return (a + b) + (c + d)


@inline
def _plus_term(
    sums: Any, x: Float32s, k: int, weights: Any, like: Any, base: int, width: int
) -> Any:
    factor = splat_for(like, x[unsigned(k)])
    return multiply_add(factor, load_for(like, weights, base + k * width), sums)


@inline
def _intercepts(table: DenseTable, base: int, weights: Any, like: Any) -> Any:
    if table.intercept < 0:
        return splat_for(like, 0.0)
    return load_for(like, weights, base + table.intercept * table.width)

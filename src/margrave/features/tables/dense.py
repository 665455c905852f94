"""The table of dense float32 rows, such as embeddings."""

from typing import Any

from margrave._core.weights import Vectors, Weights, add_at, storage_of
from margrave._jit import Floats, compiled, helper, resize
from margrave._jit.arrays import Float32s, Float64s, unsigned
from margrave._jit.simd import (
    LANES,
    add_scaled,
    dot,
    load,
    load_some,
    multiply_add,
    span,
    splat,
    store,
)
from margrave.features.tables import overlaps
from margrave.features.tables.runs import Runs, run_at
from margrave.features.tables.table import Table


class DenseTable(Table):
    """Its sparse rows are blank. Sums run in a plain table's order, so the results are equal."""

    values: Float32s  # rows × attributes
    n_attributes: int

    @compiled
    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        own = span(scores.data, at, n_rows * self.width + LANES)
        if len(weights.single):
            _multiply(self, first, n_rows, weights.single, own)
        else:
            _multiply(self, first, n_rows, weights.double, own)

    @compiled
    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        size, width, target = self.n_attributes, self.width, weights.double
        for row in range(n_rows):
            values = span(self.values, (first + row) * size, size)
            for column in range(0, width, LANES):  # lanes past the last column add 0
                own = load_some(amounts.data, at + row * width + column, width - column, 0.0)
                lanes, run = splat(step) * own, self.offset + column
                for value in values:
                    store(target, run, multiply_add(splat(value), lanes, load(target, run)))
                    run += width
                if self.intercept >= 0:
                    store(target, run, load(target, run) + lanes)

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
                    for k in range(len(values)):
                        add_at(storage, base + k * width, amount * values[k])
                    if self.intercept >= 0:
                        add_at(storage, base + self.intercept * width, amount)

    @compiled
    def overlap_runs(
        self, runs: Runs, amounts: Floats, products: Floats, sums: overlaps.Sums
    ) -> None:
        size, no_slots = self.n_attributes, self.rows.indices
        if self.intercept >= 0:
            overlaps.overlap_intercepts(runs, self.width, no_slots, amounts.data, products.data)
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


@helper
def _score_runs(table: DenseTable, runs: Runs, weights: Any, scores: Float64s) -> None:
    """Score a vector of columns at a time, from the first that a run needs."""
    width, sums = table.width, resize(runs.zeros, LANES)
    for place in range(runs.first, runs.end):
        run, first = run_at(runs, place), -LANES
        values = span(table.values, run.row * table.n_attributes, table.n_attributes)
        for part in range(len(run.parts)):
            column = run.parts[part] - run.base
            if not 0 <= column - first < LANES:
                first, base, even, odd = column, table.offset + column, splat(0.0), splat(0.0)
                for k in range(1, len(values), 2):
                    even += splat(values[k - 1]) * load(weights, base + (k - 1) * width)
                    odd += splat(values[k]) * load(weights, base + k * width)
                if len(values) & 1:
                    even += splat(values[-1]) * load(weights, base + (len(values) - 1) * width)
                if table.intercept >= 0:
                    odd += load(weights, base + table.intercept * width)
                store(sums, 0, even + odd)
            scores[run.first + part] += sums[column - first]
    store(sums, 0, splat(0.0))


@helper
def _multiply(table: DenseTable, first: int, n_rows: int, weights: Any, scores: Float64s) -> None:
    """Score four rows at a time, so that they share each load of weights.

    The last row fills up the last four. The last columns come first, since their vector runs over
    into the next row.
    """
    size, width = table.n_attributes, table.width
    for top in range(0, n_rows, 4):
        rows = top, min(top + 1, n_rows - 1), min(top + 2, n_rows - 1), min(top + 3, n_rows - 1)
        x0 = span(table.values, (first + rows[0]) * size, size)
        x1 = span(table.values, (first + rows[1]) * size, size)
        x2 = span(table.values, (first + rows[2]) * size, size)
        x3 = span(table.values, (first + rows[3]) * size, size)
        for column in range((width - 1) & -LANES, -1, -LANES):
            base = table.offset + column
            a = b = c = d = load(weights, base + size * width) if table.intercept >= 0 else splat(0)
            for k in range(size):
                run = load(weights, base + k * width)
                a, b = a + splat(x0[k]) * run, b + splat(x1[k]) * run
                c, d = c + splat(x2[k]) * run, d + splat(x3[k]) * run
            for k, sums in enumerate((a, b, c, d)):
                store(scores, rows[k] * width + column, sums)

"""The table of dense float32 rows, such as embeddings."""

from typing import Any

from margrave._core.weights import Vectors, Weights
from margrave._jit import Floats, compiled, helper, resize
from margrave._jit.arrays import Float32s, Float64s, unsigned
from margrave._jit.simd import LANES, load, load_some, multiply_add, span, splat, store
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

"""Features in which a part pairs a row of attributes with a column of weights.

A token's row meets the column of a label, an edge's row that of a label pair. Weights are stored
attribute by attribute, so that scoring a row sums a few contiguous runs of them.
"""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.blocks import Blocks
from margrave._core.contract import Features, Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.arrays import Float64s, Int64s, signed, unsigned
from margrave._jit.buffers import Ints, resize
from margrave._jit.decorators import compiled, helper, inline
from margrave._jit.records import EMPTY, Record
from margrave._jit.simd import LANES, load, load_some, multiply_add, prefetch, span, splat, store
from margrave.features.rows import Rows

_LOOK_AHEAD = 64  # attributes


class Shape(NamedTuple):
    """A table's weights: a row for each attribute, then one for the intercept if it has one."""

    n_attributes: int
    width: int
    intercept: bool

    @property
    def size(self) -> int:
        return (self.n_attributes + self.intercept) * self.width


class Layout:
    """Where the weights of each table lie in the one weight vector.

    A table is named after the block of parts that it scores.
    """

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes = dict(shapes)
        *firsts, self.size = accumulate((shape.size for shape in shapes.values()), initial=0)
        self.offsets = dict(zip(shapes, firsts, strict=True))
        self._constant = {name: self._table(name, Rows.blank(1), EMPTY) for name in shapes}

    def coefficients(self, weights: Weights, table: str) -> NDArray[Any]:
        """Return a view of a table's weights, attributes × columns."""
        return self._matrix(weights, table)[: self.shapes[table].n_attributes]

    def intercept(self, weights: Weights, table: str) -> Float64s:
        """Return a copy of a table's intercept; zeros if it has none."""
        shape = self.shapes[table]
        values = self._matrix(weights, table)[-1] if shape.intercept else [0] * shape.width
        return np.array(values, np.float64)

    def strongest(self, weights: Weights, table: str, n: int) -> tuple[Any, Any, list[float]]:
        """Return the attributes, columns and values of up to n weights of largest magnitude."""
        return strongest(self.coefficients(weights, table), n)

    def carry(self, weights: Weights, old: "Layout", columns: Mapping[str, Any]) -> Weights:
        """Copy weights from an older layout, given where the columns now lie in wider tables."""
        carried = Weights.zeros(self.size, weights.dtype)
        for table, shape in old.shapes.items():
            before, now = old._matrix(weights, table), self._matrix(carried, table)
            if shape.n_attributes > self.shapes[table].n_attributes:
                raise ValueError("a model cannot go on learning with fewer features than it has")
            places = slice(None) if shape.width == self.shapes[table].width else columns[table]
            now[: shape.n_attributes, places] = before[: shape.n_attributes]
            if shape.intercept:
                now[-1, places] = before[-1]
        return carried

    def features(self, blocks: Blocks, rows: Mapping[str, Rows]) -> "TableFeatures":
        """Score these blocks from each table's rows of attributes; one without has only a bias.

        A table that is wider than its block scores several of the block's rows from one of its own.
        """
        tables = []
        for name, block in blocks.items():
            starts, width = block.starts, self.shapes[name].width
            if starts is None:
                tables.append(self._constant[name])
                continue
            starts = starts if width == block.width else starts * block.width // width
            own = rows[name] if name in rows else Rows.blank(starts[-1])
            tables.append(self._table(name, own, starts))
        largest = max((own.largest_value() for own in rows.values()), default=1.0)
        return TableFeatures(n_weights=self.size, largest_value=largest, tables=tuple(tables))

    def _matrix(self, weights: Weights, table: str) -> NDArray[Any]:
        shape, first = self.shapes[table], self.offsets[table]
        return weights.values[first : first + shape.size].reshape(-1, shape.width)

    def _table(self, table: str, rows: Rows, starts: Int64s) -> "Table":
        shape, offset = self.shapes[table], self.offsets[table]
        intercept = offset + shape.size - shape.width if shape.intercept else -1
        return Table(
            rows=rows, starts=starts, width=shape.width, offset=offset, intercept=intercept
        )


def strongest(matrix: NDArray[Any], n: int) -> tuple[Any, Any, list[float]]:
    """Return the rows, columns and values of up to n cells of largest magnitude."""
    values = matrix.ravel()
    places = np.flatnonzero(values)
    if 0 < n < len(places):
        places = places[np.argpartition(-np.abs(values[places]), n)]
    rows, columns = np.divmod(places[:n], matrix.shape[1])
    return rows, columns, values[places[:n]].tolist()


class Table(Record):
    rows: Rows
    starts: Int64s  # of each example's rows; empty when all examples share row 0
    width: int
    offset: int  # of its weights
    intercept: int  # where the weights are that every row adds, or -1


class TableFeatures(Features):
    """An example's parts are the cells of its rows × columns, one table after another."""

    tables: tuple[Table, ...]

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        upcoming, at = example, 0
        if work.upcoming >= 0:
            upcoming = work.upcoming
            self.prefetch(upcoming)
        for k in range(len(self.tables)):
            table = self.tables[k]
            size = _rows_of(table, example)[1] * table.width
            scores = span(resize(work.scores, at + size), at, size + LANES)
            if len(weights.single):
                _score_rows(table, example, upcoming, weights.single, scores)
            else:
                _score_rows(table, example, upcoming, weights.double, scores)
            at += size

    @compiled
    def prefetch(self, example: int) -> None:
        for k in range(len(self.tables)):
            rows, (first, n_rows) = self.tables[k].rows, _rows_of(self.tables[k], example)
            for at in range(rows.indptr[first], rows.indptr[first + n_rows], 16):
                prefetch(rows.indices, at)

    @compiled
    def spread(self, example: int, step: float, weights: Weights, work: Workspace) -> None:
        at = 0
        for k in range(len(self.tables)):
            table = self.tables[k]
            size = _rows_of(table, example)[1] * table.width
            amounts = span(work.marginals.data, at, size + LANES)
            _spread_rows(table, example, step, amounts, weights.double)
            at += size

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        indptr = resize(vectors.indptr, parts.size + 1)
        indptr[0] = vectors.indices.size = vectors.values.size = 0
        for position in range(parts.size):
            part = parts.data[position]
            for k in range(len(self.tables)):
                table = self.tables[k]
                first, n_rows = _rows_of(table, example)
                if part < n_rows * table.width:
                    row = signed(unsigned(part) // unsigned(table.width))
                    _append_vector(table, first + row, part - row * table.width, vectors)
                    break
                part -= n_rows * table.width
            indptr[position + 1] = vectors.indices.size


@inline
def _rows_of(table: Table, example: int) -> tuple[int, int]:
    if len(table.starts) == 0:
        return 0, 1
    return table.starts[example], table.starts[example + 1] - table.starts[example]


@inline
def _append_vector(table: Table, row: int, column: int, vectors: Vectors) -> None:
    rows, at = table.rows, vectors.indices.size
    first = rows.indptr[row]
    count = rows.indptr[row + 1] - first
    size = count + (table.intercept >= 0)
    indices = span(resize(vectors.indices, at + size), at, count + 1)
    values = span(resize(vectors.values, at + size), at, count + LANES)
    attributes, width, offset = span(rows.indices, first, count), table.width, table.offset + column
    for k in range(count):
        indices[k] = offset + attributes[k] * width
    if len(rows.values):
        given = span(rows.values, first, count)
        for k in range(count):
            values[k] = given[k]
    else:
        for k in range(0, count, LANES):
            store(values, k, splat(1.0))
    indices[count], values[count] = table.intercept + column, 1.0  # past the end if there is none


@helper
def _score_rows(
    table: Table, example: int, upcoming: int, weights: NDArray[Any], scores: Float64s
) -> None:
    """Sum each row's weights in registers, four vectors of columns at a time.

    Rows are not padded: the last vector runs over into the next row, which then overwrites it.
    """
    indptr, indices, values = table.rows.indptr, table.rows.indices, table.rows.values
    width, intercept, (first, n_rows) = table.width, table.intercept, _rows_of(table, example)
    end, upcoming_begin, at = indptr[first + n_rows], indptr[_rows_of(table, upcoming)[0]], 0
    for row in range(first, first + n_rows):
        begin, count = indptr[row], indptr[row + 1] - indptr[row]
        attributes = span(indices, begin, count)
        # Rare attributes miss the cache, so fetching runs a few rows ahead, into the next example.
        lead = begin + _LOOK_AHEAD
        lead = lead if lead < end else upcoming_begin + lead - end
        ahead = span(indices, min(lead, len(indices) - count), count)
        for column in range(0, width, 4 * LANES):
            left, base = min(width - column, 4 * LANES), table.offset + column
            sums = (splat(0.0), splat(0.0), splat(0.0), splat(0.0))
            if intercept >= 0:
                sums = _add_run(sums, weights, intercept + column, left, 1.0)
            for k in range(count):
                later = base + ahead[k] * width
                prefetch(weights, later)
                prefetch(weights, later + (left >> 1))
                prefetch(weights, later + left - 1)
                run = base + attributes[k] * width
                if len(values):
                    sums = _add_run(sums, weights, run, left, values[unsigned(begin + k)])
                else:
                    sums = _add_run(sums, weights, run, left, 1.0)
            store(scores, at + column, sums[0])
            if left > LANES:
                store(scores, at + column + LANES, sums[1])
            if left > 2 * LANES:
                store(scores, at + column + 2 * LANES, sums[2])
            if left > 3 * LANES:
                store(scores, at + column + 3 * LANES, sums[3])
        at += width


@inline
def _add_run(sums: Any, weights: NDArray[Any], at: int, left: int, value: float) -> Any:
    a, b, c, d = sums
    factor = splat(value)
    a += factor * load(weights, at)
    if left > LANES:
        b += factor * load(weights, at + LANES)
    if left > 2 * LANES:
        c += factor * load(weights, at + 2 * LANES)
    if left > 3 * LANES:
        d += factor * load(weights, at + 3 * LANES)
    return a, b, c, d


@helper
def _spread_rows(
    table: Table, example: int, step: float, amounts: Float64s, weights: Float64s
) -> None:
    """Do the reverse of `_score_rows`. Lanes that run over into the next row add 0 to it."""
    indptr, indices, values = table.rows.indptr, table.rows.indices, table.rows.values
    width, intercept, (first, n_rows) = table.width, table.intercept, _rows_of(table, example)
    for row in range(n_rows):
        begin, count = indptr[first + row], indptr[first + row + 1] - indptr[first + row]
        attributes = span(indices, begin, count)
        for attribute in span(indices, min(begin + _LOOK_AHEAD, len(indices) - count), count):
            later = table.offset + attribute * width
            prefetch(weights, later)
            prefetch(weights, later + (width >> 1))
            prefetch(weights, later + width - 1)
        for column in range(0, width, LANES):
            lanes = splat(step) * load_some(amounts, row * width + column, width - column, 0.0)
            if intercept >= 0:
                store(weights, intercept + column, load(weights, intercept + column) + lanes)
            for k in range(count):
                at = table.offset + column + attributes[k] * width
                value = values[unsigned(begin + k)] if len(values) else 1.0
                store(weights, at, multiply_add(splat(value), lanes, load(weights, at)))

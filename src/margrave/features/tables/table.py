"""What all kinds of table have in common, and the kernels of the plain kind."""

from typing import Any

from margrave._core.weights import Vectors, Weights
from margrave._jit import EMPTY, Floats, Record, compiled, helper, inline, resize
from margrave._jit.arrays import Bytes, Float64s, Int32s, Int64s, unsigned
from margrave._jit.simd import (
    LANES,
    load,
    load_some,
    multiply_add,
    prefetch,
    prefetch_to_write,
    span,
    splat,
    store,
)
from margrave.features.rows import Rows, entries_of
from margrave.features.tables import overlaps, strips
from margrave.features.tables.runs import Run, Runs, run_at

_LOOK_AHEAD = 64  # attributes


class Table(Record):
    """Rows of attributes, and the place of their weights.

    A *plain* table has sparse rows and every weight. It is the hot case, so its kernels are called
    directly. Other kinds override these methods, which work on ``n_rows`` rows from ``first``,
    whose parts are numbered from ``at``.
    """

    is_plain: bool = False
    rows: Rows
    starts: Int64s  # of each example's rows; empty when all examples share row 0
    width: int
    offset: int  # of its weights
    intercept: int  # the attribute that every row has, after all the others; or -1
    has_intercept: Bytes = EMPTY  # for each column; empty if all have one
    ends_block: bool  # or the next table adds to the same parts

    def take(self, rows: Rows) -> None:
        """Replace the rows."""
        self.rows = rows

    def mop_up(self, weights: Weights) -> None:
        """Do this table's share of `Features.mop_up`."""

    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        """Write the parts' scores, and perhaps a vector past them."""
        raise NotImplementedError

    @compiled
    def prefetch(self, first: int, n_rows: int) -> None:
        """Start fetching what these rows need besides their attributes."""

    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        """Add each part's feature vector, times ``step`` and its amount, to float64 weights."""
        raise NotImplementedError

    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        """Append the indices and values of one part's features."""
        raise NotImplementedError

    @compiled
    def prefetch_runs(self, runs: Runs, weights: Weights) -> None:
        """Start fetching the weights of the parts in hand."""
        if self.is_plain and len(weights.single):
            _prefetch_runs(self, runs, weights.single[self.offset :], weights.is_shared)
        elif self.is_plain:
            _prefetch_runs(self, runs, weights.double[self.offset :], weights.is_shared)

    @compiled
    def score_runs(self, runs: Runs, weights: Weights, scores: Floats) -> None:
        """Add to the scores of the parts in hand."""
        if len(weights.single):
            _score_runs(self, runs, weights.single[self.offset :], scores.data)
        else:
            _score_runs(self, runs, weights.double[self.offset :], scores.data)

    @compiled
    def add_runs(self, runs: Runs, amounts: Floats, step: float, weights: Weights) -> None:
        """Add the vectors of the parts in hand, times ``step`` and their amounts."""
        if len(weights.single):
            _add_runs(self, runs, amounts.data, step, weights.single[self.offset :])
        else:
            _add_runs(self, runs, amounts.data, step, weights.double[self.offset :])

    @compiled
    def overlap_runs(
        self, runs: Runs, amounts: Floats, products: Floats, sums: overlaps.Sums
    ) -> None:
        """Add this table's share of `Features.overlap_gathered`."""
        if self.intercept >= 0:
            overlaps.overlap_intercepts(
                runs, self.width, self.has_intercept, amounts.data, products.data
            )
        if len(self.rows.indices):
            for first in range(
                0, overlaps.list_columns(sums, runs, self.width, amounts.data), LANES
            ):
                overlaps.sum_rows(sums, runs, self.rows, first, amounts.data)
                self.drop_absent(sums, first)
                overlaps.multiply_rows(sums, runs, self.rows, first, products.data)

    @compiled
    def drop_absent(self, sums: overlaps.Sums, first: int) -> None:
        """Clear what `overlaps.sum_rows` summed for pairs that have no weight."""


@inline
def _prefetch_runs(table: Table, runs: Runs, weights: Any, is_shared: bool) -> None:
    for place in range(runs.first, runs.end):
        run, width = run_at(runs, place), table.width
        low, high = run.parts[0] - run.base, run.parts[unsigned(len(run.parts) - 1)] - run.base
        for attribute in entries_of(table.rows, run.row)[0]:
            for at in attribute * width + low, attribute * width + high:
                if is_shared:
                    prefetch_to_write(weights, at)
                else:
                    prefetch(weights, at)


@helper
def _score_runs(table: Table, runs: Runs, weights: Any, scores: Float64s) -> None:
    """Four parts at a time share the loads of their row, and their sums wait for no other."""
    width, intercept = table.width, table.intercept
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        attributes, values = entries_of(table.rows, run.row)
        for part in range(0, len(run.parts), 4):
            columns, sums = _four_columns(run, part), (0.0, 0.0, 0.0, 0.0)
            if intercept >= 0:
                sums = _plus_four(sums, 1.0, weights, intercept * width, columns)
            for k in range(len(values)):
                sums = _plus_four(sums, values[k], weights, attributes[k] * width, columns)
            zero, one = weights.dtype.type(0), weights.dtype.type(1)
            plain = zero, zero, zero, zero
            for k in range(0 if len(values) else len(attributes)):
                plain = _plus_four(plain, one, weights, attributes[k] * width, columns)
            own, left = span(scores, run.first + part, 4), len(run.parts) - part
            own[0] += sums[0] + plain[0]
            own[1] += sums[1] + plain[1] if left > 1 else 0.0
            own[2] += sums[2] + plain[2] if left > 2 else 0.0
            own[3] += sums[3] + plain[3] if left > 3 else 0.0


@inline
def _four_columns(run: Run, part: int) -> Any:
    """Return those of this part and the next three, or in their place that of the run's last."""
    parts, last = run.parts, len(run.parts) - 1
    a, b = parts[unsigned(part)], parts[unsigned(min(part + 1, last))]
    c, d = parts[unsigned(min(part + 2, last))], parts[unsigned(min(part + 3, last))]
    return a - run.base, b - run.base, c - run.base, d - run.base


@inline
def _plus_four(sums: Any, value: Any, weights: Any, row: int, columns: Any) -> Any:
    return (
        sums[0] + value * weights[unsigned(row + columns[0])],
        sums[1] + value * weights[unsigned(row + columns[1])],
        sums[2] + value * weights[unsigned(row + columns[2])],
        sums[3] + value * weights[unsigned(row + columns[3])],
    )


@helper
def _add_runs(table: Table, runs: Runs, amounts: Float64s, step: float, weights: Any) -> None:
    width, intercept = table.width, table.intercept
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        attributes, values = entries_of(table.rows, run.row)
        own = span(amounts, run.first, len(run.parts))
        for part in range(len(own)):
            amount, column = step * own[part], run.parts[part] - run.base
            if intercept >= 0:
                _add(weights, intercept * width + column, amount)
            for k in range(len(values) if amount else 0):
                _add(weights, attributes[k] * width + column, amount * values[k])
            for k in range(len(attributes) if amount and not len(values) else 0):
                _add(weights, attributes[k] * width + column, amount)


@inline
def _add(weights: Any, at: int, amount: float) -> None:
    weights[unsigned(at)] += weights.dtype.type(amount)


@helper
def score_plain(
    table: Table,
    first: int,
    n_rows: int,
    upcoming: int,
    weights: Any,
    widens: bool,
    scores: Float64s,
) -> None:
    """Sum each row's weights in registers, a strip of columns at a time.

    Sums are in the weights' precision, unless it ``widens`` them.
    Rows are not padded, so the last strip comes first: its last vector runs over into the next row.
    """
    if n_rows == 0:
        return
    if not len(table.starts) and table.intercept == 0:  # as for a chain's label pairs
        for column in range(0, table.width, LANES):
            store(scores, column, load(weights, table.offset + column))
        return
    width, rows = table.width, (first, n_rows, table.rows.indptr[upcoming])
    for column in range((width - 1) & -strips.WIDTH, -1, -strips.WIDTH):
        left, base = width - column, table.offset + column
        own = weights[base:]  # empty if the table has no weights
        target = span(scores, column, len(scores) - column)
        if widens or len(table.rows.values):
            _score_strip(table, rows, own, left, True, target)
        elif left > 3 * LANES:  # each constant gets a loop of its own, with no branch in it
            _score_strip(table, rows, own, 4 * LANES, False, target)
        elif left > 2 * LANES:
            _score_strip(table, rows, own, 3 * LANES, False, target)
        elif left > LANES:
            _score_strip(table, rows, own, 2 * LANES, False, target)
        else:
            _score_strip(table, rows, own, LANES, False, target)


@inline
def _score_strip(
    table: Table,
    rows: tuple[int, int, int],
    weights: Any,
    left: int,
    is_scaled: bool,
    scores: Float64s,
) -> None:
    indptr, indices, values = table.rows.indptr, table.rows.indices, table.rows.values
    (first, n_rows, upcoming), width, intercept = rows, table.width, table.intercept
    bounds = span(indptr, first, n_rows + 1)
    for row in range(n_rows):
        begin, count, end = bounds[row], bounds[row + 1] - bounds[row], bounds[unsigned(n_rows)]
        attributes = span(indices, begin, count)
        # Rare attributes miss the cache, so fetching runs a few rows ahead, into the next example.
        lead = begin + _LOOK_AHEAD
        lead = lead if lead < end else upcoming + lead - end
        ahead = span(indices, min(lead, len(indices) - count), count)
        if is_scaled:  # in float64, as values may be beyond float32's range
            given = span(values, begin, count) if len(values) else values
            scaled = _sum_scaled(weights, width, intercept, attributes, given, ahead, left)
            strips.store_strip(scores, row * width, scaled, left)
        else:
            sums = _sum(weights, width, intercept, attributes, ahead, left)
            strips.store_strip(scores, row * width, sums, left)


@inline
def _sum(
    weights: Any, width: int, intercept: int, attributes: Int32s, ahead: Int32s, left: int
) -> Any:
    sums = strips.zeros_for(weights)
    if intercept >= 0:
        sums = strips.plus(sums, weights, intercept * width, left)
    for k in range(len(attributes)):
        strips.prefetch_strip(weights, ahead[k] * width, left)
        sums = strips.plus(sums, weights, attributes[k] * width, left)
    return sums


@inline
def _sum_scaled(
    weights: Any,
    width: int,
    intercept: int,
    attributes: Int32s,
    values: Float64s,
    ahead: Int32s,
    left: int,
) -> Any:
    sums = strips.zeros_for(values)
    if intercept >= 0:
        sums = strips.plus_scaled(sums, 1.0, weights, intercept * width, left)
    for k in range(len(attributes)):
        strips.prefetch_strip(weights, ahead[k] * width, left)
        sums = strips.plus_scaled(
            sums, values[k] if len(values) else 1.0, weights, attributes[k] * width, left
        )
    return sums


@helper
def spread_plain(
    table: Table, first: int, n_rows: int, step: float, amounts: Float64s, weights: Float64s
) -> None:
    """Do the reverse of `score_plain`."""
    indptr, indices, values = table.rows.indptr, table.rows.indices, table.rows.values
    width, offset, intercept = table.width, table.offset, table.intercept
    for row in range(n_rows):
        begin, count = indptr[first + row], indptr[first + row + 1] - indptr[first + row]
        attributes = span(indices, begin, count)
        for attribute in span(indices, min(begin + _LOOK_AHEAD, len(indices) - count), count):
            later = offset + attribute * width
            prefetch(weights, later)
            prefetch(weights, later + (width >> 1))
            prefetch(weights, later + width - 1)
        for column in range(0, width, LANES):  # lanes past the last column add 0
            lanes = splat(step) * load_some(amounts, row * width + column, width - column, 0.0)
            if intercept >= 0:
                run = offset + column + intercept * width
                store(weights, run, load(weights, run) + lanes)
            for k in range(count):
                run = offset + column + attributes[k] * width
                value = values[unsigned(begin + k)] if len(values) else 1.0
                store(weights, run, multiply_add(splat(value), lanes, load(weights, run)))


@inline
def extend_plain(table: Table, row: int, column: int, vectors: Vectors) -> None:
    rows, at = table.rows, vectors.indices.size
    first = rows.indptr[row]
    count = rows.indptr[row + 1] - first
    size = count + (table.intercept >= 0)
    indices = span(resize(vectors.indices, at + size), at, count + 1)
    values = span(resize(vectors.values, at + size), at, count + LANES)
    attributes, width, base = span(rows.indices, first, count), table.width, table.offset + column
    for k in range(count):
        indices[k] = base + attributes[k] * width
    if len(rows.values):
        given = span(rows.values, first, count)
        for k in range(count):
            values[k] = given[k]
    else:
        for k in range(0, count, LANES):
            store(values, k, splat(1.0))
    # This lies past the end if there is no intercept.
    indices[count], values[count] = base + table.intercept * width, 1.0

"""What all kinds of table have in common, and the kernels of the plain kind."""

from typing import Any

import numpy as np

from margrave._core.weights import Storage, Vectors, Weights, add_at, storage_of
from margrave._jit import Floats, Record, compiled, helper, inline, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s, unsigned
from margrave._jit.simd import LANES, load, load_some, multiply_add, prefetch, span, splat, store
from margrave.features.rows import Rows, entries_of
from margrave.features.tables import overlaps, strips
from margrave.features.tables.runs import Runs, run_at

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
    def score_runs(self, runs: Runs, weights: Weights, scores: Floats) -> None:
        """Add to the scores of the parts in hand."""
        if len(weights.single):
            _score_runs(self, runs, weights.single[self.offset :], scores.data)
        else:
            _score_runs(self, runs, weights.double[self.offset :], scores.data)

    @compiled
    def add_runs(self, runs: Runs, amounts: Floats, step: float, weights: Weights) -> None:
        """Add the vectors of the parts in hand, times ``step`` and their amounts."""
        storage, width, intercept = storage_of(weights), self.width, self.intercept
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            attributes, values = entries_of(self.rows, run.row)
            own = span(amounts.data, run.first, len(run.parts))
            for part in range(len(own)):
                if own[part] != 0:
                    amount, base = step * own[part], self.offset + run.parts[part] - run.base
                    _add_column(storage, base, width, attributes, values, amount)
                    if intercept >= 0:
                        add_at(storage, base + intercept * width, amount)

    @compiled
    def overlap_runs(
        self, runs: Runs, amounts: Floats, products: Floats, sums: overlaps.Sums
    ) -> None:
        """Add this table's share of `Features.overlap_gathered`."""
        if self.intercept >= 0:
            no_slots = span(self.rows.indices, 0, 0)
            overlaps.overlap_intercepts(runs, self.width, no_slots, amounts.data, products.data)
        if len(self.rows.indices):
            for first in range(
                0, overlaps.list_columns(sums, runs, self.width, amounts.data), LANES
            ):
                overlaps.sum_rows(sums, runs, self.rows, first, amounts.data)
                overlaps.multiply_rows(sums, runs, self.rows, first, products.data)


@helper
def _score_runs(table: Table, runs: Runs, weights: Any, scores: Float64s) -> None:
    """Two parts at a time share the loads of their row."""
    width, intercept = table.width, table.intercept
    for place in range(runs.first, runs.end if runs.is_cold else 0):
        run = run_at(runs, place)
        low, high = run.parts[0] - run.base, run.parts[len(run.parts) - 1] - run.base
        for attribute in entries_of(table.rows, run.row)[0]:
            prefetch(weights, attribute * width + low)
            prefetch(weights, attribute * width + high)
    for place in range(runs.first, runs.end):
        run = run_at(runs, place)
        attributes, values = entries_of(table.rows, run.row)
        own = span(scores, run.first, len(run.parts))
        for part in range(0, len(own), 2):
            other = min(part + 1, len(own) - 1)
            left, right = (
                run.parts[unsigned(part)] - run.base,
                run.parts[unsigned(other)] - run.base,
            )
            a, b = own[unsigned(part)], own[unsigned(other)]
            if intercept >= 0:
                a += weights[unsigned(intercept * width + left)]
                b += weights[unsigned(intercept * width + right)]
            for k in range(len(values)):
                a += values[k] * weights[unsigned(attributes[k] * width + left)]
                b += values[k] * weights[unsigned(attributes[k] * width + right)]
            c = d = weights.dtype.type(0)
            for k in range(len(values), len(attributes)):
                c += weights[unsigned(attributes[k] * width + left)]
                d += weights[unsigned(attributes[k] * width + right)]
            own[unsigned(part)], own[unsigned(other)] = a + c, b + d


@inline
def _add_column(
    storage: Storage, base: int, width: int, attributes: Int32s, values: Float64s, amount: float
) -> None:
    single, _, _ = storage
    if len(single) and not len(values):
        for attribute in attributes:
            single[unsigned(base + attribute * width)] += np.float32(amount)
    else:
        for k in range(len(attributes)):
            add_at(
                storage, base + attributes[k] * width, amount * values[k] if len(values) else amount
            )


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

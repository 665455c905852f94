"""What all kinds of table have in common, and the kernels of the plain kind."""

from typing import Any

from margrave._core.weights import Vectors, Weights, add_at, storage_of, weight_at
from margrave._jit import Floats, Record, compiled, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s, unsigned
from margrave._jit.simd import LANES, load, load_some, multiply_add, prefetch, span, splat, store
from margrave.features.rows import Rows, entries_of
from margrave.features.tables import overlaps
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
        """Add to the scores of the parts in hand. Two at a time share the loads of their row."""
        storage, width, intercept = storage_of(weights), self.width, self.intercept
        for place in range(runs.first, runs.end):
            run = run_at(runs, place)
            attributes, values = entries_of(self.rows, run.row)
            own = span(scores.data, run.first, len(run.parts))
            for part in range(0, len(own), 2):
                other = min(part + 1, len(own) - 1)
                left = self.offset + run.parts[unsigned(part)] - run.base
                right = self.offset + run.parts[unsigned(other)] - run.base
                a, b = own[unsigned(part)], own[unsigned(other)]
                if intercept >= 0:
                    a += weight_at(storage, left + intercept * width)
                    b += weight_at(storage, right + intercept * width)
                for k in range(len(attributes)):
                    at, value = attributes[k] * width, values[k] if len(values) else 1.0
                    a += value * weight_at(storage, left + at)
                    b += value * weight_at(storage, right + at)
                own[unsigned(part)], own[unsigned(other)] = a, b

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
                    for k in range(len(attributes)):
                        value = amount * values[k] if len(values) else amount
                        add_at(storage, base + attributes[k] * width, value)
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
def score_plain(
    table: Table, first: int, n_rows: int, upcoming: int, weights: Any, scores: Float64s
) -> None:
    """Sum each row's weights in registers, four vectors of columns at a time.

    Rows are not padded: the last vector runs over into the next row, which then overwrites it.
    """
    indptr, indices, values = table.rows.indptr, table.rows.indices, table.rows.values
    width, intercept = table.width, table.intercept
    end, upcoming_begin, at = indptr[first + n_rows], indptr[upcoming], 0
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
                sums = _add_run(sums, weights, base + intercept * width, left, 1.0)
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
def _add_run(sums: Any, weights: Any, at: int, left: int, value: float) -> Any:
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

"""The kernels of a plain table: sparse rows, and a weight for every attribute and column."""

from typing import Any

from numpy.typing import NDArray

from margrave._core.weights import Vectors
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.buffers import resize
from margrave._jit.decorators import helper, inline
from margrave._jit.simd import LANES, load, load_some, multiply_add, prefetch, span, splat, store
from margrave.features.tables.table import Table

_LOOK_AHEAD = 64  # attributes


@helper
def score(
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
def spread(
    table: Table, first: int, n_rows: int, step: float, amounts: Float64s, weights: Float64s
) -> None:
    """Do the reverse of `score`."""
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
def extend_vector(table: Table, row: int, column: int, vectors: Vectors) -> None:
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

"""The features that tables make together."""

from typing import Any

import numpy as np

from margrave._core.contract import CACHED_WEIGHTS, Features, Workspace
from margrave._core.scratch import copy, scratch_for
from margrave._core.weights import Vectors, Weights
from margrave._jit import Floats, Ints, compiled, inline, resize
from margrave._jit.arrays import signed, unsigned
from margrave._jit.simd import LANES, is_single, prefetch, span, splat, store
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.overlaps import Sums
from margrave.features.tables.runs import Runs, list_runs, take_up
from margrave.features.tables.table import Table, extend_plain, score_plain, spread_plain

_runs, _sums = scratch_for(__name__, Runs), scratch_for(__name__, Sums)


class TableFeatures(Features):
    """An example's parts are the cells of its rows × columns, one block after another."""

    tables: tuple[Table, ...]

    def favours_float32(self) -> bool:
        return super().favours_float32() or any(type(own) is DenseTable for own in self.tables)

    def mop_up(self, weights: Weights) -> None:
        for table in self.tables:
            table.mop_up(weights)

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        if len(weights.single):
            self.score_single(example, weights, work)
        else:
            self.score_double(example, weights, work)

    # These two are methods, so that a job compiles only the one that it needs.

    @compiled
    def score_single(self, example: int, weights: Weights, work: Workspace) -> None:
        _score(self, example, weights, weights.single, work)

    @compiled
    def score_double(self, example: int, weights: Weights, work: Workspace) -> None:
        _score(self, example, weights, weights.double, work)

    @compiled
    def prefetch(self, work: Workspace) -> None:
        for k in range(len(self.tables)):
            table = self.tables[k]
            if not len(table.starts):
                continue
            prefetch(table.starts, work.far_ahead)
            rows, (first, n_rows) = table.rows, _rows_of(table, work.upcoming)
            for at in range(rows.indptr[first], rows.indptr[first + n_rows], 16):
                prefetch(rows.indices, at)
            if not table.is_plain:
                table.prefetch(first, n_rows)
            if work.after_upcoming >= 0:  # the loop above will wait for these
                first, n_rows = _rows_of(table, work.after_upcoming)
                for at in range(first, first + n_rows + 8, 8):
                    prefetch(rows.indptr, at)

    @compiled
    def spread(self, example: int, step: float, weights: Weights, work: Workspace) -> None:
        at = 0
        for k in range(len(self.tables)):
            table = self.tables[k]
            first, n_rows = _rows_of(table, example)
            if table.is_plain:
                amounts = span(work.marginals.data, at, n_rows * table.width + LANES)
                spread_plain(table, first, n_rows, step, amounts, weights.double)
            else:
                table.spread(first, n_rows, step, weights, work.marginals, at)
            at += n_rows * table.width * table.ends_block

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
                    if table.is_plain:
                        extend_plain(table, first + row, part - row * table.width, vectors)
                    else:
                        table.extend_vector(first + row, part - row * table.width, vectors)
                    if table.ends_block:
                        break
                elif table.ends_block:
                    part -= n_rows * table.width
            indptr[position + 1] = vectors.indices.size

    @compiled
    def gather(self, example: int, parts: Ints, work: Workspace) -> None:
        runs, first_part = _runs(work), 0
        copy(parts.data, resize(runs.parts, parts.size), parts.size)
        ends = resize(runs.ends, len(self.tables) + 1)
        ends[0] = runs.numbers.size = 0
        for k in range(len(self.tables)):
            table = self.tables[k]
            first, n_rows = _rows_of(table, example)
            ends[k + 1] = list_runs(runs, first, n_rows, table.width, first_part)
            first_part += n_rows * table.width * table.ends_block

    @compiled
    def prefetch_gathered(self, weights: Weights, work: Workspace) -> None:
        runs = _runs(work)
        for k in range(len(self.tables) if self.n_weights > CACHED_WEIGHTS else 0):
            if len(self.tables[k].starts) and take_up(runs, k):
                self.tables[k].prefetch_runs(runs, weights)

    @compiled
    def score_gathered(self, weights: Weights, scores: Floats, work: Workspace) -> None:
        runs = _runs(work)
        _zero(scores, runs.parts.size)
        for k in range(len(self.tables)):
            if take_up(runs, k):
                self.tables[k].score_runs(runs, weights, scores)

    @compiled
    def add_gathered(self, amounts: Floats, step: float, weights: Weights, work: Workspace) -> None:
        runs = _runs(work)
        for k in range(len(self.tables)):
            if take_up(runs, k):
                self.tables[k].add_runs(runs, amounts, step, weights)

    @compiled
    def overlap_gathered(self, amounts: Floats, products: Floats, work: Workspace) -> None:
        runs, sums = _runs(work), _sums(work)
        _zero(products, runs.parts.size)
        for k in range(len(self.tables)):
            if take_up(runs, k):
                self.tables[k].overlap_runs(runs, amounts, products, sums)


def scorer_of(dtype: Any) -> Any:
    """Return the kernel that scores weights of this type, for `expect`."""
    return TableFeatures.score_single if dtype == np.float32 else TableFeatures.score_double


TRAINING_KERNELS = (
    *(TableFeatures.score_double, TableFeatures.gather),
    *(Table.overlap_runs, Table.score_runs, Table.add_runs),
)
"""Those that take long to compile, and that the default solver calls."""


@inline
def _score(
    features: TableFeatures, example: int, weights: Weights, values: Any, work: Workspace
) -> None:
    upcoming, end, begins_block = example, 0, True
    if work.upcoming >= 0:
        upcoming = work.upcoming
        features.prefetch(work)
    for k in range(len(features.tables)):
        table = features.tables[k]
        first, n_rows = _rows_of(table, example)
        size = n_rows * table.width
        scores = resize(work.scores, end + size)
        own, next_row = span(scores, end, size + LANES), _rows_of(table, upcoming)[0]
        if table.is_plain:
            widens = weights.is_precise and is_single(values)
            score_plain(table, first, n_rows, next_row, values, widens, own)
        else:
            table.score(first, n_rows, weights, work.scores, end)
        if begins_block:
            end += size
        else:
            for part in range(end - size, end):
                scores[unsigned(part)] += scores[unsigned(part + size)]
        begins_block = table.ends_block
    work.scores.size = end


@inline
def _zero(values: Floats, size: int) -> None:
    data = resize(values, size)
    for at in range(0, size, LANES):
        store(data, at, splat(0.0))


@inline
def _rows_of(table: Table, example: int) -> tuple[int, int]:
    if len(table.starts) == 0:
        return 0, 1
    return table.starts[example], table.starts[example + 1] - table.starts[example]

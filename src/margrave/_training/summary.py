"""Sum up a training set, for the scaling of its numbers and for the default objective.

A summary grows by one part of the data at a time: a stream's batch, or a cluster's shard.
"""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse

from margrave._core.blocks import LABELS
from margrave._core.threads import stretches
from margrave._jit import EMPTY, inline, kernel
from margrave._jit.arrays import Float32s, Float64s, Int32s, offsets, unsigned
from margrave._jit.simd import span
from margrave._models.base import Model, TrainingSet
from margrave._training import evidence
from margrave._training.whole import Whole
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.table import Table

_NUMBERS_AT_ONCE = 2**20


@dataclass
class Moments:
    """Of one table's rows, each counted by its example's weight."""

    n_rows: float = 0.0
    n_entries: float = 0.0  # while all are 1; the sum of their squares, if they come scaled
    share_a_unit: bool = True  # its attributes do, as far as all rows so far show
    # Three numbers for each attribute's nonzero values: their count, their mean and their sum of
    # squared deviations. It stays empty while all are 1, which spares text the time.
    nonzero: Float64s = field(default_factory=lambda: np.zeros(0))
    by_label: Any = None  # sparse, labels × attributes: the sum over the rows with that label
    n_by_label: Any = 0.0  # the number of those rows

    @property
    def by_attribute(self) -> Float64s:
        return self.nonzero.reshape(-1, 3)

    def add(self, table: Table, shape: Shape, weights: Float64s, truth: Int32s) -> None:
        is_dense, n_attributes = isinstance(table, DenseTable), shape.n_attributes
        if shape.is_scaled and isinstance(table, DenseTable):  # a sample shows its rows' norm
            step = 1 + len(table.values) // _NUMBERS_AT_ONCE
            rows = table.values.reshape(len(weights), n_attributes)[::step]
            self.n_rows += float(weights.sum())
            self.n_entries += float(weights.sum() * np.square(rows, dtype=float).sum(axis=1).mean())
            return
        if not (is_dense or len(table.rows.values) or len(self.nonzero)):
            self.n_rows += float(weights.sum())
            self.n_entries += float(weights @ np.diff(table.rows.indptr))
            return
        self.n_rows = self.n_rows * bool(len(self.nonzero)) + float(weights.sum())
        self.nonzero = np.pad(self.nonzero, (0, 3 * n_attributes - len(self.nonzero)))
        if isinstance(table, DenseTable):
            matrix = table.values.reshape(len(weights), n_attributes)
        else:
            matrix = table.rows.matrix(n_attributes)
        sample = evidence.sample_of(matrix, weights)
        self.share_a_unit = self.share_a_unit and evidence.share_a_unit(matrix, sample)
        fences = evidence.fences(sample)
        moments = np.ascontiguousarray(self.by_attribute.T) if is_dense else self.nonzero
        for first, last in stretches(0, len(weights)):
            if is_dense:
                some = matrix[first:last].ravel()
                _add_dense(some, weights[first:last], fences.T.ravel(), moments.ravel())
            else:
                _add_rows(table.rows, first, weights[first:last], fences.ravel(), moments)
        self.nonzero = moments.T.ravel()
        if len(truth):
            labels = _labels_of(truth, len(weights)).matrix(shape.width).T * weights
            self._add_by_label(labels.tocsc(), matrix)

    def _add_by_label(self, labels: Any, matrix: Any) -> None:
        sums = scipy.sparse.csc_array((labels.shape[0], matrix.shape[1]))
        step = 1 + _NUMBERS_AT_ONCE * matrix.shape[0] // max(matrix.size, 1)
        for first in range(0, matrix.shape[0], step):  # a product copies float32 rows
            some = slice(first, first + step)
            sums += scipy.sparse.csc_array(labels[:, some] @ matrix[some])
        if self.by_label is not None:
            self.by_label.resize(sums.shape)
            sums += self.by_label
        self.by_label, self.n_by_label = sums, self.n_by_label + labels.sum(axis=1)


@dataclass
class Summary:
    tables: dict[str, Moments] = field(default_factory=dict)
    n_variables: float = 0.0
    squared_lengths: float = 0.0  # the sum over examples

    @property
    def length(self) -> float:
        """Return the number of variables in the example that a variable is in, on average."""
        return self.squared_lengths / self.n_variables if self.n_variables else 1.0

    def extended(self, model: Model, examples: TrainingSet, weighs_labels: bool = False) -> Self:
        """Add some examples. A stream does not weigh labels, as it would have to store the sums."""
        summary, whole = copy.deepcopy(self), Whole.of(examples.oracle, examples.importance)
        for name, table in whole.tables(model).items():
            shape, counts = model.layout.shapes[name], np.diff(table.starts)
            weights = np.pad(whole.importance, (0, len(counts) - len(whole.importance)))
            is_labelled = (
                weighs_labels and model.settings.C is None and (shape.block or name) == LABELS
            )
            truth = whole.truth if is_labelled else EMPTY
            moments = summary.tables.setdefault(name, Moments())
            moments.add(table, shape, weights.repeat(counts), truth)
        if whole.structure is None:  # each of the oracle's examples counts as one variable
            summary.n_variables += float(examples.importance.sum())
            summary.squared_lengths = summary.n_variables
        else:
            lengths = np.diff(whole.structure.starts)
            summary.n_variables += float(whole.importance @ lengths)
            summary.squared_lengths += float(whole.importance @ lengths**2)
        return summary

    def plain(self) -> dict[str, Any]:
        """Return what a stream needs to go on, for a file."""
        tables = {
            name: {key: value for key, value in vars(own).items() if "label" not in key}
            for name, own in self.tables.items()
        }
        return vars(self) | {"tables": tables}

    @classmethod
    def from_plain(cls, plain: dict[str, Any] | None) -> Self:
        """Undo `plain`, after a trip through a file."""
        if not plain:
            return cls()
        tables = {
            name: Moments(**own | {"nonzero": np.array(own["nonzero"], float)})
            for name, own in plain["tables"].items()
        }
        return cls(tables, float(plain["n_variables"]), float(plain["squared_lengths"]))


def _labels_of(truth: Int32s, n_rows: int) -> Rows:
    """List each row's label or, if it has several yes-or-no variables, those that are on."""
    if len(truth) == n_rows:
        return Rows(indptr=offsets((truth >= 0).astype(int)), indices=truth[truth >= 0])
    is_even = n_rows and len(truth) % n_rows == 0
    return Rows.of(truth.reshape(n_rows, -1) == 1) if is_even else Rows.blank(n_rows)


@kernel
def _add_rows(
    rows: Rows, first: int, weights: Float64s, fences: Float64s, nonzero: Float64s
) -> None:
    for row in range(len(weights)):
        for k in range(rows.indptr[first + row], rows.indptr[first + row + 1]):
            value, at = rows.values[unsigned(k)] if len(rows.values) else 1.0, 3 * rows.indices[k]
            if value != 0 and weights[row] > 0:
                value = value if fences[at] <= value <= fences[at + 1] else fences[at + 2]
                own = _with(nonzero[at], nonzero[at + 1], nonzero[at + 2], value, weights[row])
                nonzero[at], nonzero[at + 1], nonzero[at + 2] = own


@kernel
def _add_dense(values: Float32s, weights: Float64s, fences: Float64s, nonzero: Float64s) -> None:
    """Take fences and moments by kind rather than by attribute, which suits vectors."""
    n = len(nonzero) // 3
    lows, highs, medians = span(fences, 0, n), span(fences, n, n), span(fences, 2 * n, n)
    counts, means, deviations = span(nonzero, 0, n), span(nonzero, n, n), span(nonzero, 2 * n, n)
    for row in range(len(weights)):
        own, weight = span(values, row * n, n), weights[row]
        for k in range(n if weight > 0 else 0):
            value = own[k] if (lows[k] <= own[k]) & (own[k] <= highs[k]) else medians[k]
            old = counts[k], means[k], deviations[k]
            new = _with(old[0], old[1], old[2], value, weight)
            counts[k], means[k], deviations[k] = new if own[k] != 0 else old


@inline
def _with(count: float, mean: float, deviations: float, value: float, weight: float) -> Any:
    """Update moments as Welford does, which is exact for a constant and sound for timestamps."""
    new_mean = mean + (value - mean) * (weight / (count + weight))
    return count + weight, new_mean, deviations + weight * abs((value - mean) * (value - new_mean))

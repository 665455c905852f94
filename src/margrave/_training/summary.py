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
from margrave._jit import EMPTY, kernel
from margrave._jit.arrays import Float64s, Int32s, offsets, unsigned
from margrave._models.base import Model, TrainingSet
from margrave._training import evidence
from margrave._training.whole import Whole
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.table import Table

_ROWS_AT_ONCE = 2**13


@dataclass
class Moments:
    """Of one table's rows, each counted by its example's weight."""

    n_rows: float = 0.0
    n_entries: float = 0.0  # while all are 1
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
        for first, last in stretches(0, len(weights)):
            rows, at = (Rows.of(matrix[first:last]), 0) if is_dense else (table.rows, first)
            _add_rows(rows, at, weights[first:last], fences, self.nonzero)
        if len(truth):
            labels = _labels_of(truth, len(weights)).matrix(shape.width).T * weights
            self._add_by_label(labels.tocsc(), matrix)

    def _add_by_label(self, labels: Any, matrix: Any) -> None:
        sums = scipy.sparse.csc_array((labels.shape[0], matrix.shape[1]))
        for first in range(0, matrix.shape[0], _ROWS_AT_ONCE):  # a product copies float32 rows
            some = slice(first, first + _ROWS_AT_ONCE)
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
    """Update moments as Welford does, which is exact for a constant and sound for timestamps."""
    for row in range(len(weights)):
        for k in range(rows.indptr[first + row], rows.indptr[first + row + 1]):
            value = rows.values[unsigned(k)] if len(rows.values) else 1.0
            if value != 0 and weights[row] > 0:
                at = 3 * rows.indices[unsigned(k)]
                value = value if fences[at] <= value <= fences[at + 1] else fences[at + 2]
                count, deviation = nonzero[at] + weights[row], value - nonzero[at + 1]
                mean = nonzero[at + 1] + deviation * (weights[row] / count)
                nonzero[at], nonzero[at + 1] = count, mean
                nonzero[at + 2] += weights[row] * abs(deviation * (value - mean))

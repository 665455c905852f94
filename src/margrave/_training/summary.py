"""Sum up a training set, for the scaling of its numbers and for the default objective.

A summary grows by one part of the data at a time: a stream's batch, or a cluster's shard.
"""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from margrave._core.contract import Features, Oracle
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.threads import stretches
from margrave._jit import kernel
from margrave._jit.arrays import Float64s, unsigned
from margrave._models.base import Model, TrainingSet
from margrave._training import evidence
from margrave.features.rows import Rows
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.table import Table


@dataclass
class Moments:
    """Of one table's rows, each counted by its example's weight."""

    n_rows: float = 0.0
    n_entries: float = 0.0  # while all are 1
    share_a_unit: bool = True  # its attributes do, as far as all rows so far show
    # Three numbers for each attribute's nonzero values: their count, their mean and their sum of
    # squared deviations. It stays empty while all are 1, which spares text the time.
    nonzero: Float64s = field(default_factory=lambda: np.zeros(0))

    @property
    def by_attribute(self) -> Float64s:
        return self.nonzero.reshape(-1, 3)

    def add(self, table: Table, n_attributes: int, weights: Float64s) -> None:
        is_dense = isinstance(table, DenseTable)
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


@dataclass
class Summary:
    tables: dict[str, Moments] = field(default_factory=dict)
    n_variables: float = 0.0
    squared_lengths: float = 0.0  # the sum over examples

    @property
    def length(self) -> float:
        """Return the number of variables in the example that a variable is in, on average."""
        return self.squared_lengths / self.n_variables if self.n_variables else 1.0

    def extended(self, model: Model, examples: TrainingSet) -> Self:
        summary, oracle = copy.deepcopy(self), examples.oracle
        weights = _weights_of(examples)
        for name, table in tables_of(model, oracle).items():
            counts = np.diff(table.starts)
            of_rows = np.pad(weights, (0, len(counts) - len(weights))).repeat(counts)
            moments = summary.tables.setdefault(name, Moments())
            moments.add(table, model.layout.shapes[name].n_attributes, of_rows)
        structure = getattr(oracle, "structure", None)
        if structure is None:  # each of its examples is one variable, or one user's example
            summary.n_variables += float(
                weights.sum() if isinstance(oracle, OneVersusAll) else examples.importance.sum()
            )
            summary.squared_lengths = summary.n_variables
        else:
            lengths = np.diff(structure.starts)
            summary.n_variables += float(weights @ lengths)
            summary.squared_lengths += float(weights @ lengths**2)
        return summary

    @classmethod
    def from_plain(cls, plain: dict[str, Any] | None) -> Self:
        """Undo `dataclasses.asdict`, after a trip through a file."""
        if not plain:
            return cls()
        tables = {
            name: Moments(**own | {"nonzero": np.array(own["nonzero"], float)})
            for name, own in plain["tables"].items()
        }
        return cls(tables, float(plain["n_variables"]), float(plain["squared_lengths"]))


def _weights_of(examples: TrainingSet) -> Float64s:
    """Return the weight of each of the user's examples."""
    oracle, importance = examples.oracle, examples.importance
    if isinstance(oracle, EachVariable):
        return np.asarray(
            np.bincount(oracle.owners, importance) / np.bincount(oracle.owners).clip(1)
        )
    return importance[:: oracle.width].copy() if isinstance(oracle, OneVersusAll) else importance


def features_of(oracle: Oracle) -> Features:
    """Return the features of the user's examples, which local learning splits into many."""
    is_local = isinstance(oracle, EachVariable | OneVersusAll)
    return oracle.features.fields()["inner"] if is_local else oracle.features


def tables_of(model: Model, oracle: Oracle) -> dict[str, Table]:
    """Return the tables that have attributes, by name. Not every model is made of tables."""
    tables = getattr(features_of(oracle), "tables", ())
    return model.layout.with_attributes(tables) if tables and hasattr(model, "layout") else {}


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

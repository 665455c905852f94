"""Guess the truth's hidden states, by k-means among the variables that have each label."""

from typing import Any

import numpy as np
import scipy.sparse

from margrave._core.blocks import LABELS
from margrave._core.oracles.partial import PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._jit.arrays import Int32s
from margrave._models.base import Model
from margrave._training.whole import Whole
from margrave.features.tables.dense import DenseTable
from margrave.solvers.base import Problem

_MOST_CLUSTERED = 2000  # variables of a label; the others join the nearest centre
_RESTARTS = 3
_JITTER = 1e-3  # parts variables whose rows are equal, so that every state gets some


def first_states(model: Model, oracle: PartialOracle, problem: Problem) -> Int32s:
    """Return a state for each variable, or -1 if its label is unknown."""
    labels, n_hidden = oracle.known_truth(), oracle.structure.n_hidden
    is_used = (problem.importance > 0).repeat(np.diff(oracle.structure.starts))
    states, matrices = (labels * n_hidden).clip(-1), _matrices(model, oracle, problem)
    for label in np.unique(labels[labels >= 0]):
        own = np.flatnonzero((labels == label) & is_used)
        if len(own) >= n_hidden:
            jitter = problem.rng.normal(0, _JITTER, (len(own), 1))
            rows = _joined([*(matrix[own] for matrix in matrices), jitter])
            states[own] += _clusters(rows, n_hidden, problem.rng)
    return states


def _matrices(model: Model, oracle: PartsOracle, problem: Problem) -> list[Any]:
    """Return the variables' scaled rows in each table that scores their labels."""
    found = []
    for name, table in Whole.of(oracle, problem.importance).tables(model).items():
        if ((shape := model.layout.shapes[name]).block or name) == LABELS:
            if isinstance(table, DenseTable):
                found.append(table.values.reshape(-1, shape.n_attributes))
            else:
                found.append(table.rows.matrix(shape.n_attributes))
    return found


def _joined(matrices: list[Any]) -> Any:
    """Put rows side by side, without the columns that none of them uses."""
    if not any(map(scipy.sparse.issparse, matrices)):
        return np.hstack(matrices, dtype=np.float32)
    rows = scipy.sparse.hstack(list(map(scipy.sparse.csr_array, matrices)), "csr", np.float64)
    rows.sum_duplicates()
    used, columns = np.unique(rows.indices, return_inverse=True)
    # scikit-learn takes only 32-bit indices.
    packed = rows.data, columns.astype(np.int32), rows.indptr.astype(np.int32)
    return scipy.sparse.csr_array(packed, (rows.shape[0], len(used)))


def _clusters(rows: Any, n_clusters: int, rng: np.random.Generator) -> Int32s:
    from sklearn.cluster import KMeans

    sample = rng.permutation(rows.shape[0])[: max(_MOST_CLUSTERED, n_clusters)]
    means = KMeans(n_clusters, n_init=_RESTARTS, random_state=int(rng.integers(2**31)))
    return np.asarray(means.fit(rows[sample]).predict(rows), np.int32)

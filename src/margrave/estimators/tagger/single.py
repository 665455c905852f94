"""Tag one short sequence at a time, as a server does, in memory that is set up once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.contract import Structure, Workspace
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave.estimators.engine import PREDICTOR
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import Rows
from margrave.features.sequences import FEW_SCORES
from margrave.features.tables import TableFeatures

MOST_TOKENS = 256


def longest_at_desk(n_scores_each: int) -> int:
    """Return how many tokens a desk may take: it keeps its memory, and checks no limit on it."""
    return min(MOST_TOKENS, FEW_SCORES // n_scores_each)


class Desk:
    """All that one thread needs to tag a sequence."""

    def __init__(
        self,
        encoder: Encoder,
        join: Callable[[list[Rows], Int64s], tuple[TableFeatures, Structure]],
        classes: list[Any],
    ) -> None:
        rows, self.refill = encoder.refiller(MOST_TOKENS)
        self.batch = Batch([None], np.zeros(2, np.int64))
        self.features, self.structure = join(rows, self.batch.starts)
        on_edges = [table for table in self.features.tables if table.rows in rows[1:]]
        self.edge_starts = on_edges[0].starts if on_edges else np.zeros(2, np.int64)
        self.labels, self.qualities = np.empty(MOST_TOKENS, np.int32), np.empty(1, np.int32)
        self.work, self.classes = Workspace(), classes

    def tag(self, tokens: list[Any], weights: Weights) -> list[Any]:
        """Take from 1 to MOST_TOKENS tokens; leave the answer's quality in ``qualities``."""
        batch, n_tokens, classes = self.batch, len(tokens), self.classes
        batch.sequences[0], batch.starts[1], self.edge_starts[1] = tokens, n_tokens, n_tokens - 1
        self.refill(batch)
        self.labels, self.qualities = PREDICTOR.best(Packed(self.features, self.structure), weights)
        return [classes[label] for label in self.labels[:n_tokens].tolist()]


class Desks(list[Desk]):
    """The idle desks for one state of a model. A thread takes one; a copy starts with none."""

    def __init__(self, state: Any = None) -> None:
        self.state = state

    def __reduce__(self) -> tuple[Any, ...]:
        return Desks, ()

"""Inference on one sequence at a time, in memory that is set up once."""

import math
from typing import Any

import numpy as np

from margrave._core.contract import Features, Structure, Workspace
from margrave._core.scores import score_of_output
from margrave._core.weights import Weights
from margrave._jit.decorators import kernel_with_gil
from margrave._models.tagger.model import TaggerModel
from margrave.features.encoder import TOKENS, Batch
from margrave.features.keys import require_known_keys


class Lattice:
    """The scores of a sequence of up to so many tokens, for a model with no rules or intercepts."""

    def __init__(self, model: TaggerModel, most_tokens: int) -> None:
        self.batch = Batch([[]], np.array([0, most_tokens], np.int64))
        chain, self.work = model.chain(self.batch.starts), Workspace()
        rows, self.refill = model.encoder.refiller(most_tokens)
        self.features = model.features(rows, chain.blocks())
        self.encoder, self.rows = model.encoder, rows[TOKENS]
        self.chain, self.weights, self.n_labels = chain, model.weights, len(model.classes_)
        self.fill([])

    def fill(self, tokens: list[Any]) -> None:
        """Read these tokens. If that fails, the sequence is empty."""
        batch = self.batch
        self.n_tokens, self.log_sum = 0, math.nan
        self.marginals: Any = None  # of tokens × labels, once they are asked for
        batch.sequences[0], batch.starts[1] = tokens, len(tokens)
        self.refill(batch)
        self.n_tokens = len(tokens)

    def require_known_keys(self) -> None:
        if not self.rows.indptr[self.n_tokens]:
            require_known_keys(self.encoder, self.batch)

    def best(self) -> list[int]:
        if not self.n_tokens:
            return []
        _decode(self.features, self.chain, self.weights, self.work)
        return self.work.labels.used().tolist()  # type: ignore[no-any-return]

    def marginalise(self) -> Any:
        self.log_sum = _sum(self.features, self.chain, self.weights, self.work)
        self.marginals = self.work.marginals.data.data  # a memoryview, which gives plain floats
        return self.marginals

    def probability(self, labels: list[int]) -> float:
        if not labels:
            return 1.0
        if self.marginals is None:
            self.marginalise()
        self.work.labels.fill(labels)
        return math.exp(_score_labels(self.chain, self.work) - self.log_sum)


@kernel_with_gil
def _decode(features: Features, chain: Structure, weights: Weights, work: Workspace) -> None:
    features.score(0, weights, work)
    chain.decode(0, work)


@kernel_with_gil
def _sum(features: Features, chain: Structure, weights: Weights, work: Workspace) -> float:
    features.score(0, weights, work)
    return chain.marginalise_labels(0, work)


@kernel_with_gil
def _score_labels(chain: Structure, work: Workspace) -> float:
    chain.encode(0, work)
    return score_of_output(work)

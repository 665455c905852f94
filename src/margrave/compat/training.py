"""Train on the features that CRFsuite would make, and on no others."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.contract import Loss, Oracle, Workspace
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.parts import PartsOracle
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.decorators import compiled
from margrave.compat.models import BARE, rearranged
from margrave.compat.settings import Settings
from margrave.compat.tokens import as_tokens
from margrave.estimators.labels import learn_classes, number_labels
from margrave.estimators.tagger.training import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.restricted import RestrictedFeatures
from margrave.features.rows import Rows
from margrave.features.sequences import as_batch, encode, flat_labels
from margrave.features.vocabulary import Vocabulary
from margrave.solvers.loop import Entry


def train(
    settings: Settings, X: Any, y: Any, n_jobs: int | None, watch: Callable[[Any, Entry], None]
) -> SequenceTagger:
    """Return a tagger with labels and attributes in order of first sight, as CRFsuite has them."""
    history: list[Entry] = []

    def after_pass(trainer: Any, entry: Entry) -> bool:
        history.append(entry)
        watch(trainer, entry)
        return settings.says_stop(history, trainer.n_sequences)

    solver = settings.solver()
    trainer = _Trainer(solver=solver, C=1, tol=0, max_iter=sys.maxsize, n_jobs=n_jobs, **BARE)
    trainer.settings = settings
    trainer.fit(as_tokens(X), y, callbacks=after_pass)
    used = np.flatnonzero(trainer.coef_.any(axis=0))
    used = used[np.argsort(trainer.first_sights[used])]
    n_steps = trainer.n_iter_ * trainer.n_sequences  # CRFsuite's mean also counts the start, at 0
    scale = n_steps / (n_steps + 1) if getattr(solver, "average", False) else 1.0
    return rearranged(trainer, used, np.arange(len(trainer.classes_)), scale)


class _Trainer(SequenceTagger):
    settings: Settings

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        batch, settings = as_batch(X), self.settings
        labels = flat_labels(batch, y, "")
        known = learn_classes(labels, batch.place_of_row).tolist()
        plain = dict(zip(known, known, strict=True))
        self.classes_ = np.array([plain[label] for label in dict.fromkeys(labels)], object)
        truth, n_labels = number_labels(labels, self.classes_), len(known)

        # An attribute that is 0 or False on a token still makes a feature with that token's label.
        encoder = self._encoder = AttributeEncoder(Vocabulary(), {})
        encoder.keeps_zeros = True
        (rows,) = encode(encoder, batch, learn=True)
        shape = len(encoder.vocabulary), n_labels
        states = self._made(rows, truth, shape, settings["all_possible_states"])
        pairs = _labels_before(truth, batch.starts)
        transitions = self._made(
            pairs, truth, (n_labels, n_labels), settings["all_possible_transitions"]
        )
        self.n_made = int(states.sum() + transitions.sum())

        rows = rows.without_zeros()
        self.first_sights = rows.rank(len(encoder.vocabulary), 1)
        encoder.vocabulary = encoder.vocabulary.subset(self.first_sights)
        self.tag_scheme_, self.n_sequences = None, len(batch.sequences)
        self._lay_out(intercept=False)
        is_free = np.append(states[self.first_sights], transitions)
        self.free = np.flatnonzero(is_free)
        features, chain = self._join([rows], batch.starts)
        if not is_free.all():
            features = RestrictedFeatures.of(features, is_free)
        loss: Loss = LabelLoss.of(cost_matrix("hamming", known))
        if settings.algorithm == "ap":
            loss = _ShareOfTokens(count=loss)
        return PartsOracle.of(features, chain, loss, truth), np.ones(self.n_sequences)

    def _made(self, rows: Rows, truth: Int32s, shape: tuple[int, int], takes_all: bool) -> Any:
        """Say which (attribute, label) occur, or may, and have values that sum to ``min_freq``."""
        cells = rows.indices * np.int64(shape[1]) + truth.repeat(np.diff(rows.indptr))
        sums = np.bincount(cells, rows.values if len(rows.values) else None, shape[0] * shape[1])
        is_made = np.full(len(sums), takes_all)
        is_made[cells] = True
        return (is_made & (sums >= self.settings["min_freq"])).reshape(shape)


def _labels_before(truth: Int32s, starts: Int64s) -> Rows:
    """Give each token but a sequence's first one attribute: the label before it."""
    follows = np.ones(len(truth) + 1, bool)
    follows[starts] = False
    indptr = np.append(0, follows[:-1].cumsum())
    return Rows(indptr=indptr, indices=truth[np.flatnonzero(follows) - 1])


class _ShareOfTokens(Loss):
    """The loss that CRFsuite's perceptron reports, and compares with ``epsilon``."""

    count: Loss

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.count.price(example, work)
        for part in range(work.costs.size):
            work.costs.data[part] /= work.labels.size

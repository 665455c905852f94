"""Train on the features that CRFsuite would make, and on no others."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from margrave._core.contract import Loss, Workspace
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.parts import PartsOracle
from margrave._jit import compiled
from margrave._jit.arrays import Int32s, Int64s, followers
from margrave._models.base import TrainingSet
from margrave._models.labels import learn_classes, number_labels
from margrave._models.tagger.model import TaggerModel
from margrave._training.fit import Options, fit
from margrave.compat.models import BARE, bare_model, rearranged
from margrave.compat.parameters import Parameters
from margrave.compat.tokens import as_tokens
from margrave.estimators.sequence_tagger import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import Batch
from margrave.features.rows import Rows
from margrave.features.sequences import as_batch, encode, flat_labels
from margrave.features.tables import Pairs
from margrave.features.vocabulary import Vocabulary
from margrave.solvers.loop import Entry


def train(
    parameters: Parameters,
    X: Any,
    y: Any,
    n_jobs: int | None,
    begin: Callable[[TaggerModel, int], None],
    watch: Callable[[TaggerModel, Entry], None],
    labels: Sequence[Any] = (),
    composes: bool = True,
) -> TaggerModel:
    """Call ``begin`` with the number of features that were made, and ``watch`` after each pass.

    The model's attributes are in order of first sight, as CRFsuite has them. So are its labels,
    unless those are given.
    """
    solver, batch = parameters.solver(), as_batch(as_tokens(X))
    tags, n_sequences = flat_labels(batch, y, ""), len(batch.sequences)
    plain = {label: label for label in learn_classes(tags, batch.place_of_row).tolist()}
    labels = list(labels) or [plain[tag] for tag in dict.fromkeys(tags)]
    endless = SequenceTagger(**BARE, solver=solver, C=1, tol=0, max_iter=sys.maxsize, n_jobs=n_jobs)
    model = bare_model(labels, AttributeEncoder(Vocabulary(), {}, composes), endless._settings())
    truth = number_labels(tags, model.classes_)
    rows, first_sights, n_made = _make_features(model, batch, truth, parameters)
    begin(model, n_made)

    chain, loss = model.chain(batch.starts), LabelLoss.of(cost_matrix("hamming", labels))
    counted = _ShareOfTokens(count=loss) if parameters.algorithm == "ap" else loss
    oracle = PartsOracle.of(model.features([rows], chain.blocks()), chain, counted, truth)
    history: list[Entry] = []

    def after_pass(entry: Entry) -> bool:
        history.append(entry)
        watch(model, entry)
        return parameters.says_stop(history, n_sequences)

    fit(model, TrainingSet(oracle, np.ones(n_sequences)), Options(callbacks=[after_pass]))
    used = np.flatnonzero(model.coef_.any(axis=0))
    used = used[np.argsort(first_sights[used])]
    n_steps = model.n_iter_ * n_sequences  # CRFsuite's mean also counts the start, at 0
    scale = n_steps / (n_steps + 1) if getattr(solver, "average", False) else 1.0
    return rearranged(model, used, np.arange(len(labels)), scale)


def _make_features(
    model: Any, batch: Batch, truth: Int32s, parameters: Parameters
) -> tuple[Rows, Int64s, int]:
    """Lay out the model. Return its rows, each attribute's place by first sight, and the count."""
    encoder, n_labels = model.encoder, len(model.classes_)

    def made(rows: Rows, n_attributes: int, takes_all: bool) -> Any:
        """Say which (attribute, label) occur, or may, and have values that sum to ``min_freq``."""
        cells = rows.indices * np.int64(n_labels) + truth.repeat(np.diff(rows.indptr))
        sums = np.bincount(
            cells, rows.values if len(rows.values) else None, n_attributes * n_labels
        )
        is_made = np.full(len(sums), takes_all)
        is_made[cells] = True
        return (is_made & (sums >= parameters["min_freq"])).reshape(-1, n_labels)

    encoder.keeps_zeros = True  # an attribute that is 0 or False still makes a feature
    (rows,) = encode(encoder, batch, learn=True)
    states = made(rows, len(encoder.vocabulary), parameters["all_possible_states"])
    before = _labels_before(truth, batch.starts)
    transitions = made(before, n_labels, parameters["all_possible_transitions"])
    rows = rows.without_zeros()
    first_sights = rows.rank(len(encoder.vocabulary), 1)
    encoder.vocabulary = encoder.vocabulary.subset(first_sights)
    on_tokens = Pairs.of(np.flatnonzero(states[first_sights]), len(first_sights), n_labels)
    on_edges = Pairs.of(np.flatnonzero(transitions), 1, n_labels**2)
    model.lay_out(intercept=False, labels=on_tokens, transitions=on_edges)
    return rows, first_sights, int(states.sum() + transitions.sum())


def _labels_before(truth: Int32s, starts: Int64s) -> Rows:
    """Give each token but a sequence's first one attribute: the label before it."""
    ends = followers(starts)
    return Rows(indptr=ends.searchsorted(np.arange(len(truth) + 1)), indices=truth[ends - 1])


class _ShareOfTokens(Loss):
    """The loss that CRFsuite's perceptron reports, and compares with ``epsilon``."""

    count: Loss

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.count.price(example, work)
        for part in range(work.costs.size):
            work.costs.data[part] /= work.labels.size
